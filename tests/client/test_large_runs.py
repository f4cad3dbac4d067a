import json

import pytest

from workflow_engine.client.spec import resolve_config
from workflow_engine.core.limits import Limits
from workflow_engine.core.settings import Settings

FAN_OUT = "return (await pipeline([...Array(args).keys()], n => agent(`${n}`))).length"


def config_of(earlier=None, **limits):
    return resolve_config(Settings(limits=limits), {}, earlier)


def test_limits_grow_with_the_cap_and_stay_valid():
    assert config_of(max_total_agents=4096).limits == Limits(max_total_agents=4096)
    limits = config_of(max_total_agents=8192).limits
    assert (limits.max_items_per_call, limits.sync_timeout_ms) == (8192, 10_000)
    assert Limits.model_validate(config_of(max_total_agents=10**13).limits.model_dump())


@pytest.mark.parametrize("items", [10, 4096])
def test_a_limit_that_is_set_does_not_grow(items):
    limits = config_of(max_total_agents=50_000, max_items_per_call=items).limits
    assert limits.max_items_per_call == items


def test_a_resume_keeps_the_limits_or_sizes_them_for_its_own_cap():
    earlier = config_of(max_total_agents=9000, sync_timeout_ms=77)
    assert config_of(earlier).limits == earlier.limits
    for cap, items in [(20_000, 20_000), (10, 4096)]:
        limits = config_of(earlier, max_total_agents=cap).limits
        assert (limits.max_items_per_call, limits.sync_timeout_ms) == (items, 77)


@pytest.mark.parametrize(
    ("items", "code", "hint"),
    [(1500, "AGENT_CAP", "asked for 1500"), (5000, "ITEM_CAP", "--max-total-agents 5000")],
)
def test_a_fan_out_over_a_cap_spends_nothing(lab, model, items, code, hint):
    result = json.loads(lab.run(FAN_OUT, "--args", items, "--json").stdout)
    assert (result["errorCode"], result["agentsStarted"]) == (code, 0)
    assert hint in result["error"] and "--max-total-agents" in result["error"]
    assert not model.stats()["prompts"]


@pytest.mark.long
def test_the_one_flag_is_enough(lab):
    done = lab.run(FAN_OUT, "--args", 4100, "--max-total-agents", 4100, "--provider", "echo")
    assert done.stdout == "4100\n"

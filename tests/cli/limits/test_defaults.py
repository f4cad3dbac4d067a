"""The documented limits at their default values, through a real Redis and worker."""

import pytest

from tests.support.lab import META
from tests.support.waiting import event_of
from workflow_engine import WorkflowError
from workflow_engine.core.limits import Limits

MIB = 1024 * 1024
QUOTES = 2


async def result_of(engine, script, **options):
    return await (await engine.start(script, meta=META, **options)).result()


def nested(levels):
    return [nested(levels - 1)] if levels else 0


async def test_a_script_may_be_one_mebibyte_and_no_more(engine):
    assert (await result_of(engine, "return 1 //".ljust(MIB))).value == 1
    with pytest.raises(WorkflowError, match="max_script_bytes"):
        await engine.start("return 1 //é".ljust(MIB), meta=META)


async def test_args_and_a_result_may_be_sixteen_mebibytes_and_no_more(engine):
    text = "x" * (16 * MIB - QUOTES)
    is_unchanged = (await result_of(engine, "return args", args=text)).value == text
    assert is_unchanged
    with pytest.raises(WorkflowError, match="max_value_bytes"):
        await engine.start("", meta=META, args=text + "x")


async def test_args_and_a_result_may_be_two_hundred_levels_deep_and_no_more(engine):
    assert (await result_of(engine, "return args", args=nested(200))).value == nested(200)
    assert "max_value_depth" in (await result_of(engine, "return [args]", args=nested(200))).error
    with pytest.raises(WorkflowError, match="max_value_depth"):
        await engine.start("", meta=META, args=nested(201))


async def test_a_pipeline_may_have_4096_items_and_no_more(engine):
    script = "return (await pipeline(Array(args).fill(1), item => item)).length"
    assert (await result_of(engine, script, args=4096)).value == 4096
    assert (await result_of(engine, script, args=4097)).error_code == "ITEM_CAP"


async def test_the_call_after_the_thousandth_is_the_first_to_be_refused(engine):
    script = """for (let i = 0; i < 1000; i++) agent('x')
        return await agent('x').catch(error => error.code)"""
    result = await result_of(engine, script)
    assert (result.value, result.agents_started) == ("AGENT_CAP", 1000)


@pytest.mark.parametrize(
    ("script", "setting"),
    [
        (f"return 'x'.repeat({16 * MIB - QUOTES + 1})", "max_value_bytes"),
        (f"await agent('x'.repeat({16 * MIB + 1}))", "max_value_bytes"),
        (f"new ArrayBuffer({1024 * MIB})", "script_memory_bytes"),
    ],
)
async def test_a_script_that_goes_past_a_limit_ends_and_names_it(engine, script, setting):
    result = await result_of(engine, script)
    assert (result.stop_reason, result.error_code) == ("error", "RESOURCE_LIMIT")
    assert f"limits.{setting}" in result.error


@pytest.mark.long
async def test_a_script_may_narrate_100000_times_and_no_more(engine):
    script = "for (let i = 0; i < args; i++) log('')"
    assert (await result_of(engine, script, args=100_000)).stop_reason == "completed"
    assert "max_narration_events" in (await result_of(engine, script, args=100_001)).error


async def test_a_script_that_spins_is_stopped_after_five_seconds_of_computing(engine):
    assert "more than 5000 ms" in (await result_of(engine, "for (;;);")).error


async def test_a_run_works_with_every_limit_at_its_largest(shared_fleet):
    rules = Limits.model_json_schema()["properties"]
    async with shared_fleet.engine(**{name: rules[name]["maximum"] for name in rules}) as engine:
        assert (await result_of(engine, "return agent('x')", budget=10**13)).value == "x"
        run = await engine.start("await agent('sleep 60')", meta=META, subagent_provider="sh")
        await event_of(run, "agent-start")
        await run.dispose()
        assert (await run.result()).stop_reason == "cancelled"

"""Cases whose expected results were recorded from other engines.

Those in contract.jsonl are from DeepSeek Harness's dsh-workflow 0.1.0-rc.8, and those in
saved.jsonl from Claude Code 2.1.358.
"""

import json
from pathlib import Path

import pytest
from pydantic.alias_generators import to_snake

from tests.support.fleet import Fleet
from tests.support.lab import META, mock_settings
from tests.support.model_server import MockModel
from tests.support.waiting import events_of
from workflow_engine import WorkflowError

FILES = [Path(__file__).parents[1] / "support" / name for name in ("contract.jsonl", "saved.jsonl")]
CASES = [json.loads(line) for file in FILES for line in file.read_bytes().splitlines()]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with MockModel() as model, Fleet(folder, mock_settings(model)) as fleet:
        fleet.add_workers("runs", "agents")
        yield fleet


async def observe(run):
    ends = sorted(await events_of(run, "agent-end"), key=lambda end: end.seq)
    narration = [
        ["phase", event.title] if event.type == "workflow/phase" else ["log", event.message]
        async for event in run.events()
        if event.type in ("workflow/phase", "workflow/log")
    ]
    fields = {"seq", "label", "phase", "outcome"}
    agents = [end.model_dump(include=fields, exclude_none=True) for end in ends]
    return {"agents": agents, "narration": narration}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
async def test_recorded_case(fleet, case):
    limits = {to_snake(name): value for name, value in case.get("limits", {}).items()}
    options = {"meta": META} | {name: case[name] for name in ("meta", "args") if name in case}
    async with fleet.engine(**limits) as engine:
        try:
            run = await engine.start(case["script"], **options)
        except WorkflowError as error:
            seen = {"refused": error.code, "error": error.message}
        else:
            seen = (await run.result()).to_json() | await observe(run)

    expected = dict(case["expect"])
    for text in expected.pop("mentions", []):
        assert text in seen["error"]
    # As text, because Python takes 0 for False.
    assert json.dumps({key: seen.get(key) for key in expected}) == json.dumps(expected)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("await agent('a'); for (;;) {}", "sync_timeout_ms"),
        ("for (;;) await null", "sync_timeout_ms"),
        ("const f = () => f() + 1; f()", "RangeError"),
        ("await parallel([() => { const a = []; for (;;) a.push(Array(1e6).fill(1)) }])", "memory"),
        ("await new Promise(() => {})", "promise"),
    ],
)
async def test_a_runaway_script_is_an_error_and_its_worker_carries_on(fleet, script, cause):
    async with fleet.engine(sync_timeout_ms=1000, script_memory_bytes=32 << 20) as engine:
        result = await (await engine.start(script, meta=META)).result()
        assert result.stop_reason == "error"
        assert cause in result.error
        assert (await (await engine.start("return 2", meta=META)).result()).value == 2


async def test_values_too_large_to_publish_arrive_whole(fleet):
    script = "return (await agent(args)) + (await agent('😀'.repeat(500_000)))"
    text = 'a\0"\n/é' * 300_000
    async with fleet.engine() as engine:
        run = await engine.start(script, meta=META, args=text, subagent_provider="echo")
        assert (await run.result()).value == text + "😀" * 500_000


async def test_one_invalid_answer_among_many_is_null_and_the_others_stand(fleet):
    script = """
        const schema = {type: 'object', properties: {n: {type: 'integer'}}, required: ['n']}
        return await parallel(Array.from({length: 75}, (_, n) => () =>
            agent(n === 7 ? '[[say "no JSON"]]' : `[[json {"n": ${n}}]]`, {schema})))"""
    async with fleet.engine() as engine:
        run = await engine.start(script, meta=META)
        result = await run.result()
    assert result.value == [None if n == 7 else {"n": n} for n in range(75)]
    assert fleet.lab.json("show", run.id, 8)["raw"] == "no JSON"
    assert result.usage.output_tokens == 5 * (74 + 3)

"""The plain object, on one fleet."""

import asyncio
import json
import re
from pathlib import Path

import pytest

from tests.support.fleet import Fleet
from tests.support.gates import SHELL_PROVIDER
from tests.support.lab import META, mock_settings
from tests.support.model_server import MockModel
from tests.support.waiting import until
from workflow_engine import WorkflowTools
from workflow_engine.core.errors import ErrorCode, WorkflowError

DOCS = Path(__file__).parents[2] / "docs" / "mcp.md"
GRANTS = 'allow = ["write", "shell"]\nworkspaces = ["*"]\n'


@pytest.fixture(scope="module")
def model():
    with MockModel() as model:
        yield model


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, model):
    settings = GRANTS + mock_settings(model) + SHELL_PROVIDER
    with Fleet(tmp_path_factory.mktemp("fleet"), settings) as fleet:
        fleet.add_worker()
        yield fleet


@pytest.fixture
def tools(engine):
    return WorkflowTools(engine)


def run(tools, script, tool="workflow", **arguments):
    return tools.call(tool, {"meta": META, "script": script, **arguments})


async def run_ids(engine):
    return {summary.run_id async for summary in engine.runs()}


async def test_the_example_in_the_guide_runs(engine):
    tools = WorkflowTools(engine, subagent_provider="echo")
    guide = (await tools.definitions())[0].description
    args, script = re.search(r"with args (.*?):\n```js\n(.*?)```", guide, re.DOTALL).groups()
    reply = await run(tools, script, args=json.loads(args))
    assert [review["file"] for review in reply.data["result"]] == ["a.py", "b.py"]
    assert "have no workspace. Their rights: none." in guide


async def test_the_hooks_do_what_the_guide_says(engine, tmp_path):
    script = """
        const fail = () => { throw new Error("no") };
        return [
            await pipeline(["a"], () => null, (...given) => given),
            await pipeline(["a"], fail, () => 1),
            await parallel([() => 1, fail]),
            await agent("[[fail]]", {label: "doomed"}),
            await shell("echo hi"),
            [budget.total, budget.remaining() + budget.spent()],
        ]"""
    tools = WorkflowTools(engine, workspace=tmp_path, allow=["shell"], budget=9000)
    data = (await run(tools, script)).data
    said = {"exitCode": 0, "stdout": "hi\n", "stderr": ""}
    assert data["result"] == [[[None, "a", 0]], [None], [1, None], None, said, [9000, 9000]]
    assert (data["agentsFailed"], data["itemsDropped"], len(data["dropped"])) == (1, 2, 2)
    assert data["failures"][0].startswith("#1 doomed: ")


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("await parallel([() => log(args)])", "INVALID_ARGUMENT"),
        ("await parallel([Promise.resolve(args)])", "INVALID_ARGUMENT"),
        ("return {at: new Date()}", "RESULT_UNSERIALIZABLE"),
        ("return {gone: undefined}", "RESULT_UNSERIALIZABLE"),
    ],
)
async def test_what_the_guide_warns_of_is_a_tool_error(tools, script, code):
    reply = await run(tools, script, args=1)
    assert (reply.is_error, reply.data["errorCode"]) == (True, code)


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ({"args": '{"files": []}'}, "pass the object or array itself"),
        ({"args": " [1]"}, "pass the object or array itself"),
        ({"script": "\nreturn )"}, "(line 2)"),
        ({"script": "await shell('id')"}, "needs --allow shell"),
        ({"meta": {"name": "x"}}, "description: required"),
        ({"name": "ralph"}, "give either"),
        ({"script": None, "name": str(DOCS)}, "use one of migrate, ralph"),
        ({"allow": ["shell"], "budget": 1}, "allow: unknown key; budget: unknown key"),
        ({"maxTotalAgents": 1001}, "above the configured 1000"),
        ({"x" * 60_000: 1}, "(cut)"),
    ],
)
async def test_a_bad_call_is_refused_before_a_run_exists(engine, tools, arguments, fix):
    before = await run_ids(engine)
    reply = await tools.call("workflow", {"meta": META, "script": "return 1"} | arguments)
    assert reply.is_error
    assert fix in reply.text
    assert len(reply.text) <= 50_000
    assert await run_ids(engine) == before


@pytest.mark.parametrize(
    ("tool", "arguments", "is_for_the_user"),
    [
        ("workflow", {"script": "await shell('id')"}, True),
        ("workflow", {"script": "await parallel(Array(5000))"}, True),
        ("workflow_status", {"runId": "0" * 16}, True),
        ("workflow", {"script": "return )"}, False),
        ("workflow", {"script": "log(1)"}, False),
    ],
)
async def test_a_fix_that_needs_a_command_line_is_said_to_be_the_users(
    tools, tool, arguments, is_for_the_user
):
    reply = await tools.call(tool, arguments | ({"meta": META} if "script" in arguments else {}))
    assert reply.is_error
    assert ("pass that fix on to the user" in reply.text) == is_for_the_user
    assert ("note" in reply.data) == is_for_the_user


async def test_a_model_is_told_to_ask_before_it_resumes_past_a_budget(engine):
    reply = await run(WorkflowTools(engine, budget=1), "await agent('a'); await agent('b')")
    assert reply.data["errorCode"] == "BUDGET_EXCEEDED"
    assert "ask the user first" in reply.text


async def test_text_that_only_looks_like_json_is_good_args(tools):
    assert (await run(tools, "return args", args="[bug] x")).data["result"] == "[bug] x"


async def test_a_run_that_fails_is_resumed_without_paying_twice(tools, model):
    script = "const first = await agent('paid once');\nreturn first.nope.nope"
    failed = await run(tools, script)
    assert failed.is_error
    assert "line 2" in failed.text
    assert "ask the user" not in failed.text
    assert f'workflow_resume with runId "{failed.data["runId"]}"' in failed.text
    fix = {"runId": failed.data["runId"], "script": script.replace(".nope", "")}
    assert (await tools.call("workflow_resume", fix)).data["result"] == "re: paid once"
    assert model.stats()["prompts"]["paid once"] == 1


async def test_the_servers_pause_after_gives_a_forecast_at_each_step(engine):
    tools = WorkflowTools(engine, pause_after=2)
    paused = (await run(tools, "await parallel([...'abcde'].map(x => () => agent(x)))")).data
    assert (paused["status"], paused["forecast"]["usage"]["outputTokens"]) == ("paused", 25)
    again = (await tools.call("workflow_resume", {"runId": paused["runId"]})).data
    assert (again["runId"], again["counts"]["done"]) == (paused["runId"], 4)


async def test_a_call_may_lower_the_agent_cap(tools):
    reply = await run(tools, "await agent('a'); await agent('b')", maxTotalAgents=1)
    assert reply.data["errorCode"] == "AGENT_CAP"


async def test_the_pages_of_a_long_result_join_into_all_of_it(tools):
    reply = await run(tools, "return ['é\"😀'.repeat(30000), '😀'[0]]")
    parts = [reply.data["result"]]
    while offset := reply.data["page"].get("nextOffset"):
        assert len(reply.text) <= 50_000
        assert f"offset {offset}" in reply.text
        reply = await tools.call(
            "workflow_result", {"runId": reply.data["runId"], "offset": offset}
        )
        parts.append(reply.data["result"])
    assert json.loads("".join(parts)) == ['é"😀' * 30000, "\ud83d"]


async def test_a_background_run_is_watched_and_cancelled(engine, gates):
    tools = WorkflowTools(engine, subagent_provider="sh")
    which = (await run(tools, gates.prelude + "await gated('a')", "workflow_start")).data
    await gates.reached("a")
    assert '"wait": true' in (await tools.call("workflow_result", which)).text

    following = asyncio.Queue()
    waiting = asyncio.create_task(
        tools.call("workflow_result", which | {"wait": True}, following.put)
    )
    await following.get()
    waiting.cancel()
    await asyncio.wait([waiting])
    status = (await tools.call("workflow_status", which)).data
    assert (status["status"], status["running"]) == ("running", ["#1 a"])

    assert (await tools.call("workflow_cancel", which)).data["status"] == "cancelled"
    ended = await tools.call("workflow_result", which | {"wait": True})
    assert (ended.is_error, ended.data["stopReason"]) == (True, "cancelled")
    assert "ask the user first" in ended.text


async def test_a_call_cancelled_while_it_starts_leaves_no_run_going(engine, tools):
    before = await run_ids(engine)
    call = asyncio.create_task(run(tools, "await new Promise(go => setTimeout(go, 1e6))"))
    await asyncio.sleep(0)
    call.cancel()
    await asyncio.wait([call])
    [run_id] = await run_ids(engine) - before
    assert (await (await engine.attach(run_id)).result()).stop_reason == "cancelled"


async def test_a_run_that_outlasts_the_wait_gives_its_id_and_goes_on(engine, tools, gates):
    hasty = WorkflowTools(engine, max_wait=2, subagent_provider="sh")
    reply = await run(hasty, gates.prelude + "return await gated('a')")
    assert not reply.is_error
    assert f'workflow_result with runId "{reply.data["runId"]}"' in reply.text
    gates.open()
    done = await tools.call("workflow_result", {"runId": reply.data["runId"], "wait": True})
    assert done.data["result"] == "a"


async def test_a_slow_start_returns_in_time_and_its_refusal_is_listed(engine, monkeypatch):
    go_on, ended = asyncio.Event(), []

    async def start(*_, **__):
        await go_on.wait()
        ended.append(True)
        raise WorkflowError(ErrorCode.INVALID_ARGUMENT, "cannot read the remote")

    async def check(*_, **__):
        return []

    async def no_runs():
        for summary in ():
            yield summary

    for name, stand_in in {"start": start, "check": check, "runs": no_runs}.items():
        monkeypatch.setattr(engine, name, stand_in)
    tools = WorkflowTools(engine, max_wait=0.05)
    assert (await run(tools, "return 1")).data["status"] == "starting"
    assert (await tools.call("workflow_status", {})).data["starting"] == 1
    go_on.set()
    await until(lambda: ended, "the start to end")
    listing = (await tools.call("workflow_status", {})).data
    assert listing == {"runs": [], "refused": {"error": "cannot read the remote"}}


@pytest.mark.parametrize("tool", ["workflow_result", "workflow_cancel"])
async def test_a_call_returns_while_redis_is_silent(engine, tool, monkeypatch):
    monkeypatch.setattr("workflow_engine.mcp.tools._STATUS_SECONDS", 0.01)
    monkeypatch.setattr(engine, "attach", lambda _: asyncio.Event().wait())
    reply = await WorkflowTools(engine, max_wait=0.01).call(tool, {"runId": "0" * 16})
    assert (reply.is_error, reply.data["errorCode"]) == (True, "STORE_UNAVAILABLE")


@pytest.mark.parametrize(
    ("code", "shown"),
    [(ErrorCode.RUN_NOT_FOUND, None), (ErrorCode.STORE_UNAVAILABLE, "STORE_UNAVAILABLE")],
)
async def test_a_listing_skips_a_pruned_run_but_shows_an_outage(
    engine, tools, code, shown, monkeypatch
):
    async def fail(*_):
        raise WorkflowError(code, "injected")

    await run(tools, "return 1")
    monkeypatch.setattr(type(engine.store.runs), "config", fail)
    assert (await tools.call("workflow_status", {})).data.get("errorCode") == shown


async def test_ralph_goes_round_until_its_limit(tools):
    report = {"status": "continue", "summary": "s", "evidence": [], "nextSteps": ["n"]}
    objective = f"[[json {json.dumps(report | {'blocker': ''})}]]"
    result = (await tools.call("ralph", {"objective": objective, "maxRounds": 2})).data["result"]
    assert (result["status"], result["rounds"]) == ("budget-limited", 2)


@pytest.mark.parametrize(
    ("limits", "options", "excess"),
    [
        ({}, {"allow": ["shell"]}, "--allow shell"),
        ({}, {"workspace": "."}, "--workspace /"),
        ({}, {"subagent_provider": "sh"}, "--provider sh"),
        ({"max_items_per_call": 5000}, {}, "a higher max_items_per_call"),
    ],
)
async def test_resume_refuses_a_run_that_had_more(fleet, tools, limits, options, excess):
    async with fleet.engine(**limits) as elsewhere:
        earlier = await (await elsewhere.start("return 1", meta=META, **options)).result()
    reply = await tools.call("workflow_resume", {"runId": earlier.run_id})
    assert reply.is_error
    assert excess in reply.text
    assert earlier.run_id not in (await tools.call("workflow_status", {})).text


async def test_resume_gives_the_granted_budget_and_cap(fleet, engine):
    async with fleet.engine(max_total_agents=5000) as elsewhere:
        more = {"budget": 10**6, "subagent_provider": "sh"}
        earlier = await (await elsewhere.start("return budget.total", meta=META, **more)).result()
    tools = WorkflowTools(engine, budget=50, subagent_provider="sh")
    data = (await tools.call("workflow_resume", {"runId": earlier.run_id})).data
    config = await engine.store.runs.config(data["runId"])
    assert data["result"] == 50
    assert (config.provider, config.limits.max_total_agents) == ("sh", 1000)


async def test_the_agent_loop_in_the_docs_runs(fleet, model, monkeypatch):
    from openai import AsyncOpenAI

    monkeypatch.setenv("WFE_REDIS_URL", fleet.redis.url)
    page = {}
    exec(re.search(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[1], page)
    use = ["workflow", {"meta": META, "script": "return 6 * 7"}]
    async with AsyncOpenAI(base_url=model.base_url, api_key="dummy") as client:
        assert await page["chat"](client, "mock", f"[[use {json.dumps(use)}]]")
    assert model.last_request()["body"]["messages"][-1]["content"].endswith("Result:\n42")

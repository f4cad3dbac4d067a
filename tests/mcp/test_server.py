"""The official client, over stdio to the real `wfe mcp`."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.types import INVALID_PARAMS, ElicitResult

from tests.support.lab import META
from tests.support.nodes import WFE
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def connect(lab, *flags, stderr=sys.stderr, **options):
    server = StdioServerParameters(command=WFE, args=["mcp", *flags], env=lab.env, cwd=lab.folder)
    return Client(stdio_client(server, stderr), **options)


async def data_of(client, name, **arguments):
    reply = await client.call_tool(name, arguments)
    assert not reply.is_error, reply.content
    return reply.structured_content


async def test_a_model_fixes_a_refused_script_sees_progress_and_gets_awkward_results(lab, model):
    lab.write(".wfe/workflows/hi.js", 'export const meta = {name: "hi", description: "Greets"}')
    seen = []

    async def on_progress(progress, total, message):
        seen.append((progress, message))

    async with connect(lab, "--workspace", ".", "--allow", "write", "--budget", "900") as client:
        tool = (await client.list_tools()).tools[0]
        guide = tool.description
        assert f"work in {lab.folder}. Their rights: read, write." in guide
        assert "900 output tokens" in guide
        assert len(guide.replace(str(lab.folder), "x" * 100)) <= 2048  # where some hosts cut it
        assert "- hi: Greets" in tool.input_schema["properties"]["name"]["description"]
        with pytest.raises(MCPError) as unknown:
            await client.call_tool("workflows", {})
        assert unknown.value.code == INVALID_PARAMS

        script = 'phase("Ask"); await agent("one");\nreturn await agent("two", {labl: "x"})'
        refused = await client.call_tool("workflow", {"meta": META, "script": script})
        assert refused.is_error
        assert "workflow:2" in refused.content[0].text
        assert "labl" in refused.content[0].text
        assert not model.stats()["prompts"]

        fixed = {"meta": META, "script": script.replace("labl", "label")}
        reply = await client.call_tool("workflow", fixed, progress_callback=on_progress)
        data = reply.structured_content
        assert (data["result"], data["agentsStarted"], data["agentsFailed"]) == ("re: two", 2, 0)
        assert data["usage"]["outputTokens"] == 10
        last = f"run {data['runId']}; Ask; 2 done, 0 running, 0 queued"
        await until(lambda: (len(seen), last) in seen, "the last progress")

        for script, text in [
            ('log("😀"[0]); return {["😀"[0]]: "😀"[1]}', r'{"\ud83d":"\ude00"}'),
            (
                "let v = 1; for (let i = 0; i < 199; i++) v = [v]; return v",
                f"{'[' * 199}1{']' * 199}",
            ),
        ]:
            assert (await data_of(client, "workflow", meta=META, script=script))["result"] == text

        huge = await client.call_tool(
            "workflow", {"meta": META, "script": "return 'x'.repeat(1e7)"}
        )
        assert len(huge.content[0].text) <= 50_000
        assert "was cut" in huge.content[0].text
        assert huge.structured_content["page"]["totalChars"] == 10_000_002


async def test_escape_codes_reach_neither_stderr_nor_the_line_of_progress(lab):
    script = "phase(args); log(args); await agent(args, {label: args}); throw args"
    arguments = {"meta": META, "script": script, "args": "a\x1b[2J\x9b2J\nb"}
    lines = []

    async def on_progress(progress, total, message):
        lines.append(message)

    with (lab.folder / "stderr").open("w") as stderr:
        async with connect(lab, "--provider", "echo", stderr=stderr) as client:
            await client.call_tool("workflow", arguments, progress_callback=on_progress)
            await until(lambda: any(line.endswith("; a [2J 2J b") for line in lines), "the log")
    assert all(map(str.isprintable, lines))
    assert (lab.folder / "stderr").read_text() == ""


async def test_a_host_that_times_out_loses_no_work(lab, gates):
    async with connect(lab, "--provider", "sh") as client:
        arguments = {"meta": META, "script": gates.prelude + "return await gated('a')"}
        call = asyncio.create_task(client.call_tool("workflow", arguments))
        await gates.reached("a")
        call.cancel()
        await asyncio.wait([call])
        [run] = (await data_of(client, "workflow_status"))["runs"]
        gates.open()
        done = await data_of(client, "workflow_result", runId=run["runId"], wait=True)
    assert (done["result"], gates.counts()) == ("a", {"a": 1})


async def test_a_long_run_gives_its_id_and_is_waited_for_in_further_calls(lab, gates):
    async with connect(lab, "--provider", "sh", "--max-wait", "1") as client:
        script = gates.prelude + "return await gated('a')"
        first = await data_of(client, "workflow", meta=META, script=script)
        assert "Do not start it again" in first["advice"]
        await gates.reached("a")
        [run] = (await data_of(client, "workflow_status"))["runs"]
        wait = {"runId": run["runId"], "wait": True}
        data = await data_of(client, "workflow_result", **wait)
        assert (data["runId"], data["status"]) == (run["runId"], "running")
        gates.open()
        while "result" not in data:
            data = await data_of(client, "workflow_result", **wait)
    assert (data["result"], gates.counts()) == ("a", {"a": 1})


@pytest.mark.parametrize(
    ("where", "how"),
    [pytest.param("lab", "close", marks=pytest.mark.long), ("lab", "kill"), ("fleet", "close")],
)
async def test_runs_outlive_the_server_and_the_next_one_finds_them(request, gates, where, how):
    lab = request.getfixturevalue(where)
    if where == "fleet":
        lab.add_worker()
        lab = lab.lab
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    messages = [
        {"id": 0, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
    ]
    for tool in ("workflow", "workflow_start"):
        arguments = {"meta": META, "script": f"{gates.prelude} return await gated('{tool}')"}
        params = {"name": tool, "arguments": arguments}
        messages.append({"id": tool, "method": "tools/call", "params": params})

    with lab.spawn("mcp", "--provider", "sh", stdin=subprocess.PIPE) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        await gates.reached("workflow", "workflow_start")
        if how == "kill":
            server.kill()
        stdout, stderr = server.communicate()  # It ends although the gates are shut.
    assert (server.returncode, stderr) == (-signal.SIGKILL if how == "kill" else 0, "")
    assert {json.loads(line)["jsonrpc"] for line in stdout.splitlines()} == {"2.0"}

    gates.open()
    async with connect(lab) as client:
        results = {
            (await data_of(client, "workflow_result", runId=run["runId"], wait=True))["result"]
            for run in (await data_of(client, "workflow_status"))["runs"]
        }
    assert results == {"workflow", "workflow_start"}
    assert gates.counts() == {"workflow": 1, "workflow_start": 1}


def test_an_unknown_right_is_refused_before_serving(lab):
    done = lab.wfe("mcp", "--allow", "everything", stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stdout) == (2, "")
    assert "'write', 'shell'" in done.stderr


ASKING = "await agent('a'); return await ask('Which?', {schema: {type: 'array'}})"


@pytest.mark.parametrize("mode", [pytest.param("legacy", marks=pytest.mark.long), "auto"])
async def test_a_question_goes_to_the_hosts_user_until_the_answer_fits(lab, model, mode):
    entries, messages = iter(["none", "[1, 2]"]), []

    async def fill_in(context, form):
        messages.append(form.message)
        return ElicitResult(action="accept", content={"answer": next(entries)})

    async with connect(lab, mode=mode, elicitation_callback=fill_in) as client:
        assert (await data_of(client, "workflow", meta=META, script=ASKING))["result"] == [1, 2]
    assert messages[0] == "Which?" and "does not fit" in messages[1]
    assert model.stats()["prompts"] == {"a": 1}


async def test_a_model_is_told_of_a_question_and_can_pause_and_resume(lab):
    async with connect(lab) as client:
        waiting = await data_of(client, "workflow", meta=META, script=ASKING)
        assert waiting["questions"] == [{"seq": 2, "question": "Which?"}]
        which = {"runId": waiting["runId"]}
        assert (await data_of(client, "workflow_pause", **which))["status"] == "paused"
        assert (await data_of(client, "workflow_resume", **which))["status"] == "waiting"
        lab.wfe("answer", waiting["runId"], 2, "[]")
        assert (await data_of(client, "workflow_result", wait=True, **which))["result"] == []

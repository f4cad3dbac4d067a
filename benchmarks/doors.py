"""Every MCP tool and every HTTP route, on a small input and on large ones.

    python -m benchmarks.doors

Both doors serve one warm worker on the `echo` provider, and each answer is checked. A figure is
the median of up to nine tries, or a single try if it is slow or cannot be repeated. What does not
depend on a run is timed with few runs stored, and then with many.
"""

import asyncio
import inspect
import json
import re
import statistics
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.mcp.test_server import connect, data_of
from tests.support.fleet import Fleet
from tests.support.lab import META
from tests.support.waiting import until
from tests.web.serving import Server, messages, open_browser

MAX_CALLS = 10_000
STORED_RUNS, SCHEDULES = 1000, 100
REPEATS, ENOUGH_SECONDS = 9, 1
FLAGS = ["--provider", "echo", "--workspace", "none", "--max-total-agents", str(MAX_CALLS + 1)]
FAN_OUT = "return await Promise.all(args.map((prompt) => agent(prompt)))"
WAIT = "await new Promise((end) => setTimeout(end, 1e9))"
THEN_WAIT = FAN_OUT.replace("return", "") + f"; {WAIT}"
THEN_ASK = FAN_OUT.replace("return", "") + f"; await ask('Go on?'); {WAIT}"

# `echo` cannot write a report that ralph accepts, so a command gives this one.
REPORT = {"status": "complete", "summary": "s", "evidence": ["e"], "nextSteps": [], "blocker": ""}
REPORTER = f"""[providers.reporter]
kind = "command"
command = ["sh", "-c", 'cat > /dev/null; echo "$0"', '{json.dumps(REPORT)}']"""


@dataclass
class Size:
    name: str
    prompts: list[str]

    def start(self, script=FAN_OUT):
        return {"meta": META, "script": script, "args": self.prompts}


SIZES = [
    Size("1 call", ["item 1"]),
    Size(f"{MAX_CALLS:,} calls", [f"item {seq}" for seq in range(1, MAX_CALLS + 1)]),
    Size("A 1 MB value", ["item 1\n".ljust(10**6, "x")]),
]
FEW, MANY = "Few runs", f"{STORED_RUNS:,} runs, {SCHEDULES} schedules"


class Table:
    def __init__(self, title):
        self._title = title
        self._rows = defaultdict(dict)
        self.column = None

    async def time(self, row, ask, repeats=REPEATS):
        """Gives the last answer. What is slow is repeated less."""
        seconds = []
        while len(seconds) < repeats and sum(seconds) < ENOUGH_SECONDS:
            began = time.perf_counter()
            answer = await asked if inspect.isawaitable(asked := ask()) else asked
            seconds.append(time.perf_counter() - began)
        self._rows[row][self.column] = f"{statistics.median(seconds) * 1000:,.1f}"
        return answer

    def __str__(self):
        columns = [*(size.name for size in SIZES), FEW, MANY]
        lines = [[f"{self._title}, in ms", *columns], ["---"] * (len(columns) + 1)]
        lines += [[row, *(ms.get(name, "") for name in columns)] for row, ms in self._rows.items()]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


class McpDoor:
    def __init__(self, client, ralph_client):
        self.table = Table("MCP")
        self._client = client
        self._ralph_client = ralph_client

    async def time_store(self):
        listed = await self.table.time("`tools/list`", self._client.list_tools)
        assert len(listed.tools) == 8
        latest = await data_of(self._client, "workflow", **SIZES[0].start())
        runs = (await self._time("workflow_status", ", with no id"))["runs"]
        assert runs[0]["runId"] == latest["runId"]

    async def time_run(self, size):
        calls = len(size.prompts)
        done = await self._time("workflow", **size.start())
        which = {"runId": done["runId"]}
        assert (done["stopReason"], done["agentsStarted"]) == ("completed", calls)
        assert (await self._time("workflow_status", **which))["agentsEnded"] == calls
        resumed = await self._time("workflow_resume", **which)
        assert resumed["result"] == done["result"]
        # Once only, since the server keeps the latest result.
        value = await self.table.time("`workflow_result`, all pages", lambda: self._read(which), 1)
        assert value == size.prompts
        if calls == 1:
            ralph = partial(data_of, self._ralph_client, "ralph", objective=size.prompts[0])
            assert (await self.table.time("`ralph`", ralph))["result"]["report"] == REPORT
        started = await self._time("workflow_start", repeats=1, **size.start())
        await data_of(self._client, "workflow_cancel", **started)

        resume = which | {"script": THEN_WAIT, "background": True}
        going = await data_of(self._client, "workflow_resume", **resume)
        await until(lambda: self._has_ended_calls(going, calls))
        assert (await self._time("workflow_pause", repeats=1, **going))["status"] == "paused"
        assert (await self._time("workflow_cancel", repeats=1, **going))["status"] == "cancelled"

    async def _has_ended_calls(self, which, calls):
        return (await data_of(self._client, "workflow_status", **which))["agentsEnded"] == calls

    async def _read(self, which):
        pages = [await data_of(self._client, "workflow_result", **which)]
        while offset := pages[-1].get("page", {}).get("nextOffset"):
            pages.append(await data_of(self._client, "workflow_result", **which, offset=offset))
        parts = [page["result"] for page in pages]
        return json.loads("".join(parts)) if "page" in pages[0] else parts[0]

    def _time(self, tool, remark="", repeats=REPEATS, **arguments):
        row = f"`{tool}`{remark}"
        return self.table.time(row, lambda: data_of(self._client, tool, **arguments), repeats)


class HttpDoor:
    def __init__(self, server, browser):
        self.table = Table("HTTP")
        self._server = server
        self._browser = browser

    async def time_store(self):
        assert (await self._get("/api/runs")).json()["runs"]
        assert not (await self._get("/api/runs?status=error")).json()["runs"]
        assert len((await self._get("/api/schedules")).json()) in (0, SCHEDULES)
        assert (await self._get("/api/links")).json() == {}
        assert (await self._get("/healthz")).text == "ok\n"
        assert "wfe_workers 1.0" in (await self._get("/metrics")).text
        assert "/api/runs" in (await self._get("/openapi.json")).json()["paths"]
        for path in ("/", "/runs/RUN", "/static/run.js"):
            assert (await self._get(path)).text

    async def time_run(self, size):
        calls = len(size.prompts)
        run_id = (await self._post("/api/runs", "", size.start()))["runId"]
        self._server.result(run_id)
        assert (await self._get("/api/runs/RUN/result", run_id)).json()["value"] == size.prompts
        assert (await self._get("/api/runs/RUN/status", run_id)).json()["status"] == "completed"
        assert len((await self._get("/api/runs/RUN", run_id)).json()["calls"]) == calls
        assert len((await self._get("/api/runs/RUN/progress", run_id)).json()["calls"]) == calls
        assert (await self._get("/api/runs/RUN/calls/1", run_id)).json()["answer"] in size.prompts
        assert len([*messages(await self._get("/api/runs/RUN/events", run_id))]) == 2 * calls + 2
        await self.table.time(
            "The run's page in Chromium, until its last call is open",
            lambda: self._open_last_call(run_id, calls),
        )

        resumed = await self._post("/api/runs/RUN/resume", run_id, {"script": THEN_ASK})
        status = f"/runs/{resumed['runId']}/status"
        await until(lambda: self._server.get(status)["status"] == "waiting")
        answer = f"/api/runs/RUN/questions/{calls + 1}/answer"
        await self._post(answer, resumed["runId"], {"value": "yes"})
        assert (await self._post("/api/runs/RUN/pause", resumed["runId"], {}))["status"] == "paused"
        cancelled = await self._post("/api/runs/RUN/cancel", resumed["runId"], {})
        assert (cancelled["resumedFrom"], cancelled["status"]) == (run_id, "cancelled")

    async def _open_last_call(self, run_id, calls):
        async with await self._browser.new_page() as page:
            await page.goto(self._server.page_of(run_id))
            await page.locator("#phases", has_text=f"{calls:,} of {calls:,}").wait_for()
            await page.locator("#search").fill(f"item {calls}")
            await page.locator(f"#call-{calls}").press("Enter")
            await page.locator("#call h3", has_text="Answer").wait_for()

    def _get(self, route, run_id="RUN"):
        path = route.replace("RUN", run_id)
        http = self._server.http
        return self.table.time(f"`GET {route}`", lambda: http.get(path).raise_for_status())

    async def _post(self, route, run_id, body):
        path = route.replace("RUN", run_id)
        http = self._server.http
        row = re.sub(r"\d+", "SEQ", f"`POST {route}`")
        reply = await self.table.time(row, lambda: http.post(path, json=body), 1)
        return reply.raise_for_status().json()


async def fill_store(fleet):
    options = {"meta": META, "subagent_provider": "echo", "workspace": "none"}
    async with fleet.engine() as engine:
        for _ in range(STORED_RUNS):
            await (await engine.start("return 1", **options)).result()
        for number in range(SCHEDULES):
            await engine.schedules.add(f"s{number}", "return 1", cron="0 0 29 2 *", **options)


async def remove_schedules(fleet):
    async with fleet.engine() as engine:
        for schedule in await engine.schedules.list():
            await engine.schedules.remove(schedule.name)


async def time_doors(fleet, server):
    async with (
        connect(fleet.lab, *FLAGS) as client,
        connect(fleet.lab, "--provider", "reporter", "--workspace", "none") as ralph_client,
        open_browser() as browser,
    ):
        for door in (doors := [McpDoor(client, ralph_client), HttpDoor(server, browser)]):
            await door.time_run(SIZES[0])  # only warms up, as it is in no column
            for size in SIZES:
                door.table.column = size.name
                await door.time_run(size)
            door.table.column = FEW
            await door.time_store()
        await fill_store(fleet)
        for door in doors:
            door.table.column = MANY
            await door.time_store()
            print(door.table, end="\n\n")
    await remove_schedules(fleet)


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Fleet(Path(folder), REPORTER) as fleet,
    ):
        fleet.add_worker()
        with Server(fleet.lab, fleet.folder / "server", *FLAGS) as server:
            asyncio.run(time_doors(fleet, server))


if __name__ == "__main__":
    main()

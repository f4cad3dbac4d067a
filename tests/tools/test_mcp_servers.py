import asyncio
import re
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import pytest
from pydantic import ValidationError

from tests.tools.hands import Hands
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.settings import McpServer, Settings
from workflow_engine.tools import mcp_servers
from workflow_engine.tools.bounds import MAX_OUTPUT
from workflow_engine.tools.toolbox import Toolbox

pytestmark = pytest.mark.slow

WEATHER = [sys.executable, str(Path(__file__).with_name("weather_server.py"))]


def toolbox_with(**table: Any) -> aclosing[Toolbox]:
    return aclosing(Toolbox(Settings(mcp={"w": McpServer(**table)})))


@pytest.fixture
def listener() -> Iterator[socket.socket]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@asynccontextmanager
async def weather_over_http(listener: socket.socket) -> AsyncIterator[str]:
    number = listener.fileno()
    server = await asyncio.create_subprocess_exec(*WEATHER, str(number), pass_fds=[number])
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    finally:
        server.kill()
        await server.wait()


async def test_one_server_serves_every_call_until_the_toolbox_closes() -> None:
    async with toolbox_with(command=WEATHER) as toolbox:
        impatient = asyncio.create_task(Hands.of(toolbox))
        asyncio.get_running_loop().call_soon(impatient.cancel)
        calls = await asyncio.gather(*(Hands.of(toolbox) for _ in range(3)))
        [pid] = {await hands.use("mcp__w__process_id") for hands in calls}

        assert "structured content" in await calls[0].refusal("mcp__w__garble")
        assert await calls[1].use("mcp__w__process_id") == pid
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in calls[0].bound_tools)

        for spelling in ("mcp__w__process.id", "mcp__w__process_id"):
            narrowed = await Hands.of(toolbox, tools={spelling, "mcp__other__fail"})
            assert narrowed.bound_tools.keys() == {"mcp__w__process_id"}
        assert (await Hands.of(toolbox, tools={"mcp__w"})).bound_tools.keys() == calls[
            0
        ].bound_tools.keys()
    assert not psutil.pid_exists(int(pid))


async def test_a_server_gets_only_the_secrets_that_its_table_names(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    monkeypatch.setenv("NAMED_KEY", "named")
    monkeypatch.setenv("OTHER_KEY", "other")
    async with toolbox_with(command=WEATHER, pass_env=["NAMED_KEY"], env={"UNIT": "C"}) as toolbox:
        hands = await Hands.of(toolbox)

        for name, value in {"NAMED_KEY": "named", "OTHER_KEY": "unset", "UNIT": "C"}.items():
            assert await hands.use("mcp__w__variable", name=name) == value


async def test_results_are_bounded_errors_are_text_and_a_crashed_server_starts_again() -> None:
    async with toolbox_with(command=WEATHER) as toolbox:
        hands = await Hands.of(toolbox)

        assert len(await hands.use("mcp__w__forecast", city="Oslo", times=99_999)) <= MAX_OUTPUT
        assert "the barometer is broken" in await hands.refusal("mcp__w__fail")
        assert "crash failed" in await hands.refusal("mcp__w__crash")
        assert await hands.use("mcp__w__forecast", city="Oslo") == "Rain in Oslo"


async def test_a_server_at_a_url_gets_its_token_and_a_slow_tool_is_stopped(
    monkeypatch: pytest.MonkeyPatch, listener: socket.socket
) -> None:
    monkeypatch.setenv("WEATHER_KEY", "dummy\n")
    async with weather_over_http(listener) as url:
        async with toolbox_with(url=url, api_key_env="WEATHER_KEY") as toolbox:
            assert await (await Hands.of(toolbox)).use("mcp__w__authorization") == "Bearer dummy"
        async with toolbox_with(url=url, timeout_ms=2000) as toolbox:
            assert "more than 2 seconds" in await (await Hands.of(toolbox)).refusal("mcp__w__hang")


@pytest.mark.long
async def test_a_server_that_forgot_its_session_is_given_a_new_one(
    monkeypatch: pytest.MonkeyPatch, listener: socket.socket
) -> None:
    # Only the protocol's older versions have sessions.
    monkeypatch.setattr(mcp_servers, "Client", partial(mcp_servers.Client, mode="legacy"))
    async with toolbox_with(url=f"http://127.0.0.1:{listener.getsockname()[1]}/mcp") as toolbox:
        async with weather_over_http(listener):
            hands = await Hands.of(toolbox)
        async with weather_over_http(listener):
            await hands.refusal("mcp__w__forecast", city="Oslo")
            assert await hands.use("mcp__w__forecast", city="Oslo") == "Rain in Oslo"


@pytest.mark.parametrize(
    "table",
    [
        {"command": ["./no-such-program"]},
        {"command": ["false"]},
        {"command": ["sh", "-c", "cat >/dev/null"], "timeout_ms": 100},
        {"url": "http://127.0.0.1:1", "api_key_env": "UNSET_KEY"},
    ],
)
async def test_a_server_that_cannot_start_stops_only_the_calls_that_could_use_it(
    table: dict[str, Any],
) -> None:
    async with toolbox_with(**table) as toolbox:
        assert (await Hands.of(toolbox, tools={"Read"})).bound_tools == {}
        with pytest.raises(WorkflowError, match=r"check \[mcp.w\]") as raised:
            await Hands.of(toolbox)

    assert raised.value.code == ErrorCode.AGENT_START


@pytest.mark.parametrize(
    "table",
    [
        {},
        {"command": []},
        {"command": ["a"], "url": "http://a"},
        {"command": ["a"], "api_key_env": "A"},
        {"url": "http://a", "env": {"A": "b"}},
    ],
)
def test_a_table_names_one_way_to_reach_its_server(table: dict[str, Any]) -> None:
    with pytest.raises(ValidationError):
        McpServer(**table)

"""The web tools. Requests go to a replaced connection layer, or to a server of the test itself."""

import asyncio
import socket

import httpx2
import pytest
from ddgs.ddgs import DDGS

from tests.tools.hands import Hands
from workflow_engine.core.settings import Settings
from workflow_engine.tools.toolbox import Toolbox

SEND = httpx2.AsyncHTTPTransport.handle_async_request
PUBLIC, METADATA = "93.184.215.14", "169.254.169.254"
NAMES = {"site.test": PUBLIC, "wiki.test": "10.0.0.1", "db.test": "10.0.0.2", "meta.test": METADATA}


@pytest.fixture(autouse=True)
def reached(monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """The addresses that requests were meant for. `/?to=URL` redirects."""
    addresses: list[str] = []

    async def answer(transport, request: httpx2.Request) -> httpx2.Response:
        addresses.append(request.url.host)
        if target := request.url.params.get("to"):
            return httpx2.Response(302, headers={"location": target})
        page = httpx2.ByteStream(b"<title>Guide</title><p>Be <b>bold</b></p>")
        status = 404 if request.url.path == "/gone" else 200
        return httpx2.Response(status, headers={"content-type": "text/html"}, stream=page)

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", answer)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_: [(2, 1, 6, "", (NAMES[host], 0))])
    return addresses


async def online(*private_hosts: str) -> Hands:
    toolbox = Toolbox(Settings(web_private_hosts=list(private_hosts)))
    return await Hands.of(toolbox, rights={"network"})


@pytest.mark.parametrize(
    ("rights", "tools", "expected"),
    [
        ({"network"}, None, {"web_fetch", "web_search"}),
        ({"network"}, {"WebFetch"}, {"web_fetch"}),
        ({"network"}, {"*", "!WebFetch"}, {"web_search"}),
        ({"write", "shell"}, {"WebFetch", "WebSearch"}, set()),
    ],
)
async def test_the_right_gives_them_and_a_type_narrows_them(rights, tools, expected):
    assert (await Hands.of(rights=rights, tools=tools)).bound_tools.keys() == expected


async def test_a_page_comes_as_markdown_and_an_error_with_its_status(reached):
    hands = await online()

    page = await hands.use("web_fetch", url="http://site.test/?to=/page")

    assert page.startswith("Guide\n")
    assert page.endswith("Be **bold**")
    assert reached == [PUBLIC, PUBLIC]
    assert "404" in await hands.refusal("web_fetch", url="http://site.test/gone")
    assert "not allowed" in await hands.refusal("web_fetch", url="file:///a")


@pytest.mark.parametrize("way", ["", "http://site.test/?to="])
@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]", "[::ffff:7f00:1]", "db.test", METADATA])
async def test_no_address_name_or_redirect_leads_inside(reached, way, host):
    refusal = await (await online("wiki.test")).refusal("web_fetch", url=f"{way}http://{host}/")

    assert ("metadata" if host == METADATA else "web_private_hosts") in refusal
    assert reached == ([PUBLIC] if way else [])


async def test_a_named_host_is_reached_and_opens_no_other(reached):
    hands = await online("Wiki.test", "meta.test")

    assert "bold" in await hands.use("web_fetch", url="http://wiki.test/")
    assert "db.test" in await hands.refusal("web_fetch", url="http://wiki.test/?to=//db.test/")
    assert "metadata" in await hands.refusal("web_fetch", url="http://meta.test/")
    assert set(reached) == {NAMES["wiki.test"]}


async def test_a_search_gives_titles_addresses_and_excerpts(monkeypatch):
    def search(client, query, max_results):
        return [{"title": query, "href": "https://site.test", "body": "An excerpt"}]

    monkeypatch.setattr(DDGS, "text", search)

    found = await (await online()).use("web_search", query="owls")

    assert found == "owls\nhttps://site.test\nAn excerpt"


async def test_a_real_server_on_loopback_is_reached_only_when_named(monkeypatch):
    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", SEND)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "*")
    requests = []

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nmine")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        assert "web_private_hosts" in await (await online()).refusal("web_fetch", url=url)
        assert await (await online("127.0.0.1")).use("web_fetch", url=url) == "mine"

    assert len(requests) == 1

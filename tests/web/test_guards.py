import socket
import tomllib

import httpx2
import pytest

from tests.support.gates import SHELL_PROVIDER
from tests.support.lab import META

START = {"script": "return 1", "meta": META}


@pytest.fixture
async def engine(shared_fleet):
    limits = {"max_total_agents": 5000, "max_items_per_call": 9000}
    async with shared_fleet.engine(**limits, **tomllib.loads(SHELL_PROVIDER)) as engine:
        yield engine


async def ended_run(engine, **options):
    run = await engine.start("return 1", meta=META, **{"subagent_provider": "sh", **options})
    await run.result()
    return run.id


@pytest.mark.parametrize("path", ["/api/runs", "/api/schedules", "/api/links", "/metrics"])
@pytest.mark.parametrize("given", [b"", b"Bearer wrong", b"Bearer \xe9"])
def test_data_needs_the_token(server, path, given):
    reply = server.http.get(path, headers={"Authorization": given})
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("path", ["/", "/static/run.js", "/healthz", "/openapi.json"])
def test_what_holds_no_data_needs_no_token_and_loads_nothing_from_elsewhere(server, path):
    reply = httpx2.get(server.url + path, trust_env=False)
    assert reply.status_code == 200
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'self';")
    assert reply.headers["Referrer-Policy"] == "no-referrer"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 201),
        ({"Host": "[::1]:1", "Sec-Fetch-Site": "same-origin"}, 201),
    ],
    ids=str,
)
def test_only_its_own_name_and_pages_reach_the_api(server, headers, status):
    assert server.post("/runs", START, **headers).status_code == status


def test_an_oversized_body_is_refused_before_any_of_it_is_sent(server):
    url = httpx2.URL(server.url)
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(
            f"POST /api/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: {10**10}\r\n"
            f"Authorization: Bearer {server.token}\r\n\r\n".encode()
        )
        assert connection.recv(1024).startswith(b"HTTP/1.1 413")


def test_an_oversized_body_of_undeclared_length_is_refused(server):
    reply = server.http.post("/api/runs", content=(b" " * 2**20 for _ in range(18)))
    assert (reply.status_code, reply.json()["errorCode"]) == (413, "RESOURCE_LIMIT")


@pytest.mark.parametrize("field", ["allow", "workspace", "provider", "model", "maxTotalAgents"])
def test_a_request_cannot_choose_its_terms(server, field):
    reply = server.post("/runs", START | {field: "shell"})
    assert reply.status_code == 400
    assert field in reply.json()["error"]


@pytest.mark.parametrize(
    ("options", "excess"),
    [
        ({"allow": ["shell"]}, "--allow shell"),
        ({"subagent_provider": "echo"}, "--provider echo"),
        ({"model": "dear"}, "--model dear"),
        ({"pool": "gpu"}, "--pool gpu"),
        ({"workspace": "."}, "--workspace /"),
    ],
)
async def test_a_run_that_had_more_than_the_server_grants_is_not_resumed(
    server, engine, options, excess
):
    reply = server.post(f"/runs/{await ended_run(engine, **options)}/resume", {})
    assert reply.status_code == 403
    assert excess in reply.json()["error"]


async def test_a_resumed_run_has_the_limits_of_the_server(server, engine):
    resumed = server.post(f"/runs/{await ended_run(engine)}/resume", {}).json()["runId"]

    limits = (await engine.store.runs.config(resumed)).limits
    assert (limits.max_total_agents, limits.max_items_per_call) == (150, 4096)

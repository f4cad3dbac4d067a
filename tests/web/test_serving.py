import asyncio
import shutil
import signal
import socket

import httpx2
import pytest

from tests.support.lab import META
from tests.support.waiting import PATIENCE
from tests.web.serving import Server, messages
from workflow_engine.web.server import _listen


async def test_ctrl_c_stops_it_with_a_stream_open_and_an_embedded_run_goes_on(lab, gates):
    with Server(lab, lab.folder / "server", "--provider", "sh") as server:
        run_id = server.begin(gates.prelude + "return await gated('one')")
        await gates.reached("one")
        with server.http.stream("GET", f"/api/runs/{run_id}/events"):
            server.send(signal.SIGINT)
            assert server.process.wait(PATIENCE) == 0
        assert server.logs() == f"{server.link}\n"

    gates.open()
    assert lab.json("result", run_id, "--wait")["value"] == "one"
    assert gates.counts() == {"one": 1}


def test_a_run_in_the_folder_and_with_the_rights_of_the_server_is_resumed(lab):
    lab.write("project/notes.txt", "kept")
    flags = ["--provider", "echo", "--allow", "shell", "--workspace", lab.folder / "project"]
    with Server(lab, lab.folder / "server", *flags, token="a-token-of-our-own") as server:
        run_id = server.begin("throw new Error('not yet')")
        server.result(run_id)
        script = "return (await shell('cat notes.txt')).stdout"
        resumed = server.post(f"/runs/{run_id}/resume", {"script": script}).json()

        assert server.token not in server.logs()
        assert server.result(resumed["runId"])["value"] == "kept"
        assert server.get("/schedules") == []


async def test_requests_get_503_while_redis_is_away_and_a_repeated_start_makes_one_run(fleet):
    start = {"script": "return 1", "meta": META}
    with Server(fleet.lab, fleet.folder / "server", "--no-token", "--provider", "echo") as server:
        run = f"/api/runs/{server.begin('return 0')}"
        gets = ["/healthz", "/metrics", "/api/runs", run, f"{run}/events"]
        posts = [("/api/runs", start), (f"{run}/resume", {}), (f"{run}/cancel", {})]
        fleet.redis.freeze()
        async with httpx2.AsyncClient(base_url=server.url, timeout=None, trust_env=False) as http:
            replies = await asyncio.gather(
                *map(http.get, gets), *(http.post(path, json=body) for path, body in posts)
            )
        fleet.redis.thaw()

        answers = {(reply.status_code, reply.json()["errorCode"]) for reply in replies}
        assert answers == {(503, "STORE_UNAVAILABLE")}
        assert server.post("/runs", start).status_code == 201
        assert len(server.get("/runs")["runs"]) == 2
        assert server.http.get("/healthz").status_code == 200


def test_a_stream_begins_again_once_redis_has_lost_what_it_sent(fleet):
    with Server(fleet.lab, fleet.folder / "server", "--provider", "echo") as server:
        run_id = server.begin("log('one'); log('two')")
        path = f"/api/runs/{run_id}/events"
        data = fleet.redis.folder / "appendonlydir"
        backup = shutil.copytree(data, fleet.folder / "backup")
        server.post(f"/runs/{run_id}/cancel", {})
        *_, (lost_id, _) = messages(server.http.get(path))

        fleet.redis.kill()
        shutil.copytree(backup, data, dirs_exist_ok=True)
        fleet.redis.start()
        fleet.add_worker()
        again = messages(server.http.get(path, headers={"Last-Event-ID": lost_id}))

        said = [event.get("message", event["type"]) for _, event in again]
        assert said == ["workflow/start", "one", "two", "workflow/end"]


def test_a_reply_is_not_held_back_for_the_last_one_to_be_acknowledged():
    with (
        _listen("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as connection,
    ):
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--no-token --host 0.0.0.0", "needs a loopback --host"),
        ("--allow everything", "invalid options: allow"),
    ],
)
def test_bad_flags_are_refused_before_it_listens(lab, flags, complaint):
    done = lab.wfe("serve", *flags.split())
    assert done.returncode == 2
    assert complaint in done.stderr

import signal

import pytest

from tests.support.waiting import PATIENCE
from tests.web.serving import Server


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


def test_the_health_check_fails_while_redis_does_not_answer(fleet):
    with Server(fleet.lab, fleet.folder / "server", "--no-token") as server:
        assert server.get("/runs") == {"runs": []}
        fleet.redis.freeze()
        reply = server.http.get("/healthz")
        fleet.redis.thaw()

        assert (reply.status_code, reply.json()["errorCode"]) == (503, "STORE_UNAVAILABLE")
        assert server.http.get("/healthz").status_code == 200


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

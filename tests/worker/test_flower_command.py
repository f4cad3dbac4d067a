"""`wfe flower`: who may reach it, and what it refuses."""

import os
import socket

import psutil
import pytest

from tests.support.lab import Lab
from tests.support.nodes import WFE, free_port
from tests.worker.dashboard import Dashboard
from workflow_engine.worker.flower_access import is_own_socket

pytestmark = pytest.mark.slow


def start_flower(fleet, *words):
    return fleet.new_worker(f"--port={free_port()}", *words, command=(WFE, "flower"))


def refusal(lab, *words):
    done = lab.wfe("flower", *words)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "hunter2" not in done.stderr
    return done.stderr


def test_by_default_it_listens_on_loopback_and_runs_no_file_from_the_folder(fleet):
    flower = start_flower(fleet)
    (flower.folder / "flowerconfig.py").write_text("raise SystemExit('it ran')")
    dashboard = Dashboard(flower.start())

    sockets = psutil.Process(flower.process.pid).net_connections()
    assert [found.laddr.ip for found in sockets if found.status == "LISTEN"] == ["127.0.0.1"]
    assert 'data-column="kwargs"' in dashboard.get("/tasks").text
    assert dashboard.get("/api/tasks").status_code == 401


def test_a_connection_is_the_owners_only_if_their_user_holds_it(monkeypatch):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        ends = client.getsockname(), client.getpeername()
        assert is_own_socket(*ends)
        someone_else = os.geteuid() + 1
        monkeypatch.setattr(os, "geteuid", lambda: someone_else)
        assert not is_own_socket(*ends)


def test_a_login_guards_the_pages_the_api_and_the_metrics(fleet):
    flower = start_flower(fleet, "--basic-auth=me:open").start()
    for path in ("/", "/api/tasks", "/metrics"):
        assert Dashboard(flower, ("me", "open")).get(path).status_code == 200
        assert Dashboard(flower, ("me", "wrong")).get(path).status_code == 401
    assert Dashboard(flower).get("/healthcheck").status_code == 200


@pytest.mark.parametrize(
    ("words", "variables", "message"),
    [
        ("", {"WFE_REDIS_URL": ""}, "set WFE_REDIS_URL"),
        ("", {}, "cannot use Redis at unix:///nowhere"),
        ("--address=0.0.0.0", {}, "needs a login to listen on 0.0.0.0"),
        ("", {"FLOWER_ADDRESS": ""}, "needs a login to listen on every address"),
        ("", {"FLOWER_BASIC_AUTH": "admin:"}, "has no password"),
        ("--basic-auht=me:hunter2", {}, "does not take --basic-auht"),
        ("--basic-auth me:hunter2", {}, "--NAME=VALUE"),
        ("--port=many", {}, "invalid options"),
    ],
)
def test_it_refuses_in_one_line(words, variables, message, tmp_path):
    lab = Lab(tmp_path, **{"WFE_REDIS_URL": "unix://:hunter2@/nowhere"} | variables)
    assert message in refusal(lab, *words.split())


def test_it_says_when_its_port_is_taken(fleet):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in refusal(fleet.lab, f"--port={taken.getsockname()[1]}")

"""Compose, Kubernetes and systemd: what their files say, and what their commands do."""

import os
import shutil

import httpx2
import kubernetes_validate
import pytest
import redis

from tests.deploy import recipes
from tests.deploy.site import Site
from tests.support.invariant import check_ledger
from tests.support.lab import mock_settings
from tests.support.waiting import wait_until
from tests.worker.dashboard import Dashboard
from workflow_engine.core.settings import Settings

pytestmark = pytest.mark.slow

KINDS = [recipes.compose, recipes.kubernetes, recipes.systemd]


@pytest.fixture
def project(tmp_path):
    return recipes.copy_project(tmp_path / "project")


@pytest.mark.parametrize(
    "kind", [KINDS[0], *(pytest.param(kind, marks=pytest.mark.long) for kind in KINDS[1:])]
)
def test_its_commands_make_a_monitored_fleet_that_completes_a_run(kind, project, tmp_path, model):
    settings = (project / "deploy/wfe.toml").read_text() + mock_settings(model)
    with Site(tmp_path, kind(project), settings) as site:
        site.start("runs", "agents", "flower")
        dashboard = Dashboard(site.nodes["flower"], ("admin", recipes.FLOWER_PASSWORD))
        dashboard.wait_for_workers(2)

        script = site.client.write(
            "ask.js", "return await parallel([1, 2].map(n => () => agent('hi')))"
        )
        result = site.client.json("run", script)

        assert (result["stopReason"], result["agentsFailed"]) == ("completed", 0)
        check_ledger(site.client.events(result["runId"]))
        dashboard.wait_for_successes(3)
        assert Dashboard(site.nodes["flower"]).get("/tasks").status_code == 401
        with redis.from_url(site.client.env["WFE_REDIS_URL"]) as client:
            assert client.config_get(
                "appendonly", "appendfsync", "maxmemory", "maxmemory-policy"
            ) == {
                "appendonly": "yes",
                "appendfsync": "always",
                "maxmemory": str(2**30),
                "maxmemory-policy": "noeviction",
            }
        with pytest.raises(redis.AuthenticationError):
            redis.from_url(site.localize("redis://redis:6379")).ping()
        for name in ("runs", "agents", "flower"):
            assert site.nodes[name].stop() == 0
            assert "secret" not in site.nodes[name].logs()


@pytest.mark.parametrize("kind", [recipes.compose, recipes.kubernetes])
def test_the_probe_fails_a_frozen_worker_but_not_one_whose_redis_is_away(kind, project, tmp_path):
    def age_the_last_sign():
        os.utime(worker.env["WFE_HEALTH_FILE"], (0, 0))
        return not site.passes_probe("agents")

    with Site(tmp_path, kind(project), "") as site:
        worker = site.nodes["agents"]
        assert not site.passes_probe("agents")
        site.start("agents")
        wait_until(lambda: site.passes_probe("agents"))
        assert site.passes_probe("redis")

        site.nodes["redis"].kill()
        worker.freeze()
        wait_until(age_the_last_sign)
        assert not site.passes_probe("redis")

        worker.thaw()
        wait_until(lambda: site.passes_probe("agents"))


@pytest.mark.long
def test_the_autoscalers_metric_counts_every_open_call_and_is_zero_when_idle(project, tmp_path):
    def open_calls():
        bearer = {"Authorization": f"Bearer {recipes.API_TOKEN}"}
        page = httpx2.get(site.localize(source["url"]), headers=bearer, timeout=60, trust_env=False)
        return page.text.partition(source["valueLocation"])[2].partition("\n")[0].strip()

    [scaler] = [item for item in recipes.manifests(project) if item["kind"] == "ScaledObject"]
    source = scaler["spec"]["triggers"][0]["metadata"]
    with Site(tmp_path, recipes.kubernetes(project), "") as site:
        site.start("runs", "api")
        script = site.client.write("wide.js", "await parallel(Array(100).fill(() => agent('hi')))")
        run_id = site.client.json("run", script, "--provider=echo", "--detach")["runId"]
        wait_until(lambda: open_calls() == "100.0")

        site.start("agents")
        assert site.client.json("result", run_id, "--wait")["agentsStarted"] == 100
        # KEDA takes a missing series for an error, and would never scale down.
        assert open_calls() == "0.0"


@pytest.mark.parametrize("kind", KINDS)
def test_secrets_reach_only_those_that_need_them_and_calls_get_time_to_finish(kind, project):
    services = kind(project)

    def holders(variable):
        return {name for name, service in services.items() if variable in service.env}

    assert holders("MOCK_KEY") == {"agents"}
    assert holders("WFE_ARCHIVE_URL") - {"api"} == {"runs"}
    assert holders("GIT_ASKPASS") == {"agents", "runs"}
    assert holders("FLOWER_BASIC_AUTH") | holders("FLOWER_PASSWORD") == {"flower"}
    assert services["agents"].grace_seconds * 1000 > Settings().shutdown_grace_ms


def test_compose_has_no_default_password(project):
    shutil.copy(recipes.ROOT / ".env.example", project / ".env")
    done = recipes.run_tool("docker-compose", "config", folder=project)
    assert done.returncode != 0
    assert "set it in .env" in done.stderr


def test_compose_needs_no_keys_and_publishes_on_loopback_only(project):
    shutil.rmtree(project / "deploy/secrets")
    services = recipes.compose_file(project)["services"].values()
    ports = [port for service in services for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_manifests_fit_kubernetes_schemas(project):
    built_in = [item for item in recipes.manifests(project) if "keda.sh" not in item["apiVersion"]]
    assert {"Deployment", "StatefulSet", "Service"} <= {item["kind"] for item in built_in}
    for item in built_in:
        kubernetes_validate.validate(item, "1.33", strict=True)

"""Reads what each kind of deployment would run, from a copy that is filled in as the docs say."""

import asyncio
import json
import re
import shlex
import shutil
import subprocess
from base64 import b64decode
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.lab import clean_environment
from workflow_engine.machine.programs import find_or_install

ROOT = Path(__file__).parents[2]
REDIS_PASSWORD, FLOWER_PASSWORD = "redis0secret", "flower0secret"
API_TOKEN = "api0secret0of0some0length"
PASSWORDS = f"REDIS_PASSWORD={REDIS_PASSWORD}\nFLOWER_PASSWORD={FLOWER_PASSWORD}\n"
SECRETS = {
    "agents.env": "MOCK_KEY=dummy\n",
    "workers.env": "GIT_ASKPASS=true\n",
    "archive.env": "WFE_ARCHIVE_URL=/var/lib/wfe/archive\n",
}


@dataclass(frozen=True)
class Service:
    command: list[str]
    env: dict[str, str]
    probe: list[str] | None = None
    grace_seconds: int | None = None


def copy_project(folder):
    shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=shutil.ignore_patterns("secrets"))
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / ".env").write_text(PASSWORDS)
    (folder / "deploy/secrets").mkdir()
    files = SECRETS | {"passwords.env": PASSWORDS, "api.env": f"API_TOKEN={API_TOKEN}"}
    for name, text in files.items():
        (folder / "deploy/secrets" / name).write_text(text)
    return folder


def run_tool(name, *words, folder):
    program = asyncio.run(find_or_install([name], name, print))
    return subprocess.run(
        [program, *words], cwd=folder, env=clean_environment(), capture_output=True, text=True
    )


def compose_file(folder):
    done = run_tool("docker-compose", "config", "--format=json", folder=folder)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def manifests(folder):
    done = run_tool("kustomize", "build", "deploy", folder=folder)
    assert (done.returncode, done.stderr) == (0, "")
    return list(yaml.safe_load_all(done.stdout))


def compose(folder):
    return {name: _composed(service) for name, service in compose_file(folder)["services"].items()}


def _composed(service):
    check = service.get("healthcheck")
    grace = re.findall(r"(\d+)([hms])", service.get("stop_grace_period", "10s"))
    return Service(
        service["command"],
        service["environment"],
        check and ["sh", "-c", check["test"][1]],
        sum(int(count) * {"h": 3600, "m": 60, "s": 1}[unit] for count, unit in grace),
    )


def kubernetes(folder):
    objects = manifests(folder)
    secrets = {
        item["metadata"]["name"]: {key: b64decode(v).decode() for key, v in item["data"].items()}
        for item in objects
        if item["kind"] == "Secret"
    }
    return {
        item["metadata"]["name"]: _pod(item["spec"]["template"]["spec"], secrets)
        for item in objects
        if item["kind"] in ("Deployment", "StatefulSet")
    }


def _pod(pod, secrets):
    def expand(text):
        return re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], text)

    [container], env = pod["containers"], {}
    for source in container.get("envFrom", ()):
        env |= secrets[source["secretRef"]["name"]]
    for variable in container["env"]:
        if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
            env[variable["name"]] = secrets[secret["name"]][secret["key"]]
        else:
            env[variable["name"]] = expand(variable["value"])
    probe = container.get("livenessProbe") or container["readinessProbe"]
    return Service(
        list(map(expand, container["args"])),
        env,
        probe.get("exec", {}).get("command"),
        pod.get("terminationGracePeriodSeconds"),
    )


def systemd(folder):
    """The units come with no Redis, so they borrow Compose's."""
    files = SECRETS | {
        "redis.env": f"WFE_REDIS_URL=redis://:{REDIS_PASSWORD}@redis:6379/0",
        "flower.env": f"FLOWER_BASIC_AUTH=admin:{FLOWER_PASSWORD}",
    }
    units = (folder / "deploy/systemd").iterdir()
    services = {unit.stem.removeprefix("wfe-").rstrip("@"): _unit(unit, files) for unit in units}
    return services | {"redis": compose(folder)["redis"]}


def _unit(path, files):
    text = path.read_text().replace("%i", "default").replace("%H", "host")
    lines = re.findall(r"^(\w+)=(.*)", text, re.MULTILINE)
    variables = [value for key, value in lines if key == "Environment"]
    variables += [files[Path(value).name] for key, value in lines if key == "EnvironmentFile"]
    return Service(
        shlex.split(dict(lines)["ExecStart"]),
        dict(variable.strip().split("=", 1) for variable in variables),
        grace_seconds=int(dict(lines).get("TimeoutStopSec", 90)),
    )

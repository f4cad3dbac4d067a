"""A deployment's own commands, as local processes. Only their addresses and paths are changed."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.deploy.recipes import API_TOKEN, REDIS_PASSWORD, ROOT
from tests.support.lab import Lab, clean_environment
from tests.support.nodes import WFE, Node, free_port, redis_program


class _Server(Node):
    def is_ready(self):
        return re.search(r" ready|Ready to accept|^http://", self.logs(), re.MULTILINE)


class Site:
    def __init__(self, folder, services, settings):
        self.services = services
        self._folder = folder
        self._ports = {port: str(free_port()) for port in ("6379", "5555", "8377")}
        etc = Lab(folder / "etc", settings)
        self._settings, self._token = etc.config, etc.write("token", API_TOKEN)
        redis_url = self.localize(f"redis://:{REDIS_PASSWORD}@redis:6379/0")
        self.client = Lab(folder / "client", WFE_REDIS_URL=redis_url)
        self.nodes = {name: self._node(name) for name in services}

    def __enter__(self):
        self.nodes["redis"].start()
        return self

    def __exit__(self, *_):
        for node in self.nodes.values():
            if node.is_running:
                node.kill()

    def start(self, *names):
        for node in [self.nodes[name].spawn() for name in names]:
            node.ready()

    def passes_probe(self, name):
        command = [self.localize(word, name) for word in self.services[name].probe]
        return subprocess.run(command, env=self.nodes[name].env).returncode == 0

    def localize(self, text, name=""):
        changes = {
            "/opt/wfe/.venv/bin/": "",
            "/etc/wfe/wfe.toml": str(self._settings),
            "/run/api/API_TOKEN": str(self._token),
            "/var/lib/wfe/archive": str(self._folder / "archive"),
            "/tmp/health": str(self._folder / name / "health"),
            "redis:6379": f"127.0.0.1:{self._ports['6379']}",
            "api.wfe": "127.0.0.1",
            "redis-cli": f"redis-cli -p {self._ports['6379']}",
            "0.0.0.0": "127.0.0.1",
            **self._ports,
        }
        return re.sub("|".join(map(re.escape, changes)), lambda found: changes[found[0]], text)

    def _node(self, name):
        service, folder = self.services[name], self._folder / name
        shutil.copytree(ROOT / "workers", folder / "workers")
        command = [self.localize(word, name) for word in service.command]
        if name == "redis":
            command += ["--bind", "127.0.0.1", "--port", self._ports["6379"]]
        env = clean_environment() | {"HOME": str(folder)}
        env["PATH"] = f"{Path(WFE).parent}:{redis_program().parent}:{env['PATH']}"
        env |= {key: self.localize(value, name) for key, value in service.env.items()}
        return _Server(command, folder, env)

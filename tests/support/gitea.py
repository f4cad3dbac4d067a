"""A real Gitea on loopback, with SQLite. It reaches out to nothing."""

import asyncio
import base64
import os
import pwd
import secrets
import subprocess
from dataclasses import dataclass

import httpx2
import psutil

from tests.support.nodes import Node, free_port
from tests.support.repositories import git
from tests.support.waiting import PATIENCE, wait_until
from workflow_engine.machine.programs import find_or_install

TOKEN_ENV = "FORGE_TOKEN"
_PASSWORD = "a-dummy-password"
_SETTINGS = """
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$2$16
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[mirror]
ENABLED = false
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
"""
_FILTERED_HOOK = """#!/bin/sh
refs=$(grep -E '{}') || exit 0
echo "$refs" | {}/post-receive.d/gitea
"""


class GiteaServer:
    """Use it in a `with`. Its administrator, `team`, owns the repositories and has `token`."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.table = {"kind": "gitea", "api_url": f"{self.origin}/api/v1", "token_env": TOKEN_ENV}
        self.settings = '\n[forges."127.0.0.1"]\n' + "".join(
            f'{name} = "{value}"\n' for name, value in self.table.items()
        )

    def __enter__(self):
        program = asyncio.run(find_or_install(["gitea"], "gitea=1.25", print))
        self.folder.mkdir(parents=True, exist_ok=True)
        user, config = pwd.getpwuid(os.getuid()).pw_name, self.folder / "app.ini"
        config.write_text(_SETTINGS.format(user=user, port=self.port))
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "USER": user}
        command = [str(program), "--work-path", str(self.folder), "--config", str(config)]
        admin = f"admin user create --admin --username team --password {_PASSWORD}"
        for words in ("migrate", f"{admin} --email team@example.com --must-change-password=false"):
            done = subprocess.run([*command, *words.split()], env=env, capture_output=True)
            assert done.returncode == 0, done.stdout + done.stderr
        self._node = Node([*command, "web"], self.folder, env).spawn()
        self._client = httpx2.Client(
            base_url=self.table["api_url"], timeout=PATIENCE, trust_env=False
        )
        try:
            wait_until(self._is_listening, "Gitea to start")
            self.token = self.create_token("team", "all")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._client.close()
        self._node.kill()

    def request(self, method, path, body=None, *, user="team"):
        response = self._client.request(method, path, json=body, auth=(user, _PASSWORD))
        response.raise_for_status()
        return response.json() if response.content else None

    def create_user(self, name):
        fields = {"username": name, "email": f"{name}@example.com", "password": _PASSWORD}
        self.request("POST", "admin/users", fields | {"must_change_password": False})
        return name

    def create_token(self, user, *scopes):
        fields = {"name": secrets.token_hex(4), "scopes": scopes}
        return self.request("POST", f"users/{user}/tokens", fields, user=user)["sha1"]

    def create_repository(self, files=None, name=None, watching=None):
        """A public repository whose branch main has a README.md and `files`.

        Gitea's hooks start the whole program four times for each push. With `watching`, a pattern,
        only the hook that tells it of a push is kept, and only for the refs that match.
        """
        name = name or f"app-{secrets.token_hex(4)}"
        self.request(
            "POST", "user/repos", {"name": name, "default_branch": "main", "auto_init": True}
        )
        repository = GiteaRepository(self, f"team/{name}")
        if watching:
            hooks = repository.remote / "hooks"
            for unneeded in ("pre-receive", "update"):
                (hooks / unneeded).unlink()
            (hooks / "post-receive").write_text(_FILTERED_HOOK.format(watching, hooks))
        if files:
            repository.push(files)
        return repository

    def git_environment(self):
        """The variables with which git may push here."""
        login = base64.b64encode(f"team:{_PASSWORD}".encode()).decode()
        return {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"http.{self.origin}/.extraHeader",
            "GIT_CONFIG_VALUE_0": f"Authorization: Basic {login}",
        }

    def _is_listening(self):
        """Asks the process itself, so that no other program's port is mistaken for it."""
        assert self._node.process.poll() is None, self._node.logs()
        sockets = psutil.Process(self._node.process.pid).net_connections()
        return any(each.status == "LISTEN" and each.laddr.port == self.port for each in sockets)


@dataclass(frozen=True)
class GiteaRepository:
    server: GiteaServer
    path: str

    @property
    def url(self):
        return f"{self.server.origin}/{self.path}.git"

    @property
    def remote(self):
        """The bare repository on disk, for reading with `repositories.git`."""
        return self.server.folder / "data/gitea-repositories" / f"{self.path}.git"

    def request(self, method, path, body=None):
        return self.server.request(method, f"repos/{self.path}/{path}", body)

    def push(self, files, branch="main"):
        """Commits these texts, and returns the commit. A new branch starts from main."""
        exists = bool(git(self.remote, "for-each-ref", f"refs/heads/{branch}"))
        start = branch if exists else "main"
        changes = []
        for path, text in files.items():
            old = git(self.remote, "ls-tree", "--format=%(objectname)", start, "--", path)
            change = {"path": path, "content": base64.b64encode(text.encode()).decode(), "sha": old}
            changes.append(change | {"operation": "update" if old else "create"})
        fields = {"branch": start, "new_branch": branch, "files": changes}
        return self.request("POST", "contents", fields)["commit"]["sha"]

    def pull_requests(self):
        """The newest 50, as Gitea's API gives them, oldest first."""
        pulls = self.request("GET", "pulls?state=all&limit=50")
        return sorted(pulls, key=lambda pull: pull["number"])

    def merge(self, number, method="merge", delete_branch=False):
        """`method` is merge, squash or rebase. Gitea never sees a push made while it was closed."""

        def is_merged():
            try:
                fields = {"Do": method, "delete_branch_after_merge": delete_branch}
                self.request("POST", f"pulls/{number}/merge", fields)
            except httpx2.HTTPStatusError as error:
                assert error.response.status_code == 405, error.response.text
                return False  # Gitea has yet to work out whether it can be merged.
            return True

        wait_until(lambda: self._has_seen_pushes(number), "Gitea to see the branch's last push")
        wait_until(is_merged, f"pull request {number} to be merged")

    def squash(self, number, delete_branch=False):
        self.merge(number, "squash", delete_branch)

    def close(self, number):
        self.request("PATCH", f"pulls/{number}", {"state": "closed"})

    def _has_seen_pushes(self, number):
        branch = self.request("GET", f"pulls/{number}")["head"]["label"]
        refs = (f"refs/pull/{number}/head", f"refs/heads/{branch}")
        return len(set(git(self.remote, "rev-parse", *refs).split())) == 1

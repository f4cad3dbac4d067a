"""Serves a test's remote over HTTP on loopback. Anyone may read, and a push needs the password."""

import os
import subprocess
from base64 import b64encode
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from tests.support.loopback import LoopbackServer

PASSWORD = "s3cret"
_AUTHORIZATION = f"Basic {b64encode(f'me:{PASSWORD}'.encode()).decode()}"


class GitServer(LoopbackServer):
    def __init__(self, remote: Path) -> None:
        super().__init__(_Handler)
        self.remote = remote
        self.url += f"/{remote.name}"
        self.url_with_password = self.url.replace("://", f"://me:{PASSWORD}@")
        self.is_private = False
        """Whether reading needs the password too."""
        self.posts_to_fail = 0

    def log_in(self, home: Path) -> None:
        """Gives the user at `home` a credential helper that knows the password."""
        (home / ".gitconfig").write_text("[credential]\nhelper = store\n")
        (home / ".git-credentials").write_text(f"{self.url_with_password.rpartition('/')[0]}\n")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(b"")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.posts_to_fail:
            self.server.posts_to_fail -= 1
            self.send_error(502)
        else:
            self._answer(body)

    def _answer(self, body):
        is_guarded = self.server.is_private or "receive-pack" in self.path
        if is_guarded and self.headers["Authorization"] != _AUTHORIZATION:
            self.wfile.write(b"HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic\r\n\r\n")
            return
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.server.remote.parent,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        backend = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + backend.stdout)

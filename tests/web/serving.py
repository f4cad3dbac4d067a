"""`wfe serve` as a process, and the browser that opens its pages."""

import json
import re
import shutil
from contextlib import asynccontextmanager

import httpx2
from playwright.async_api import async_playwright

from tests.support.lab import META
from tests.support.nodes import WFE, Node
from tests.support.waiting import PATIENCE, wait_until

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"

_BROWSERS = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
)
_LINK = re.compile(r"((http://\S+?)/(?:#token=(\S+))?)\n")


class Server(Node):
    """It serves the lab's runs. `http` is a client that has its token."""

    def __init__(self, lab, folder, *flags, token=None):
        super().__init__([WFE, "serve", "--port", "0", *map(str, flags)], folder, lab.env)
        self.token = token
        if token:
            (folder / "token").write_text(f"{token}\n")
            self.command += ["--token-file", "token"]

    def __enter__(self):
        self.link, self.url, printed = _LINK.search(self.start().logs()).groups()
        self.token = self.token or printed
        self.headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        self.http = httpx2.Client(
            base_url=self.url, headers=self.headers, timeout=PATIENCE, trust_env=False
        )
        return self

    def __exit__(self, *_):
        self.http.close()
        self.stop()
        assert "Traceback" not in self.logs(), self.logs()

    def is_ready(self):
        return _LINK.search(self.logs())

    def get(self, path, **params):
        return self.http.get(f"/api{path}", params=params).raise_for_status().json()

    def post(self, path, body, **headers):
        headers = {"Content-Type": "application/json", **headers}
        return self.http.post(f"/api{path}", content=json.dumps(body), headers=headers)

    def begin(self, script, **fields):
        reply = self.post("/runs", {"script": script, "meta": META, **fields})
        assert reply.status_code == 201, reply.text
        return reply.json()["runId"]

    def result(self, run_id):
        wait_until(lambda: "endedAt" in self.get(f"/runs/{run_id}/status"), "the run to end")
        return self.get(f"/runs/{run_id}/result")

    def page_of(self, run_id):
        return f"{self.url}/runs/{run_id}#token={self.token}"


def messages(reply):
    """Each message of a stream, as its id and its event."""
    for line in reply.iter_lines():
        if line.startswith("id: "):
            last_id = line.removeprefix("id: ")
        elif line.startswith("data: "):
            yield last_id, json.loads(line.removeprefix("data: "))


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


@asynccontextmanager
async def open_browser():
    # With none on PATH, `make test` has installed Playwright's own.
    program = next(filter(None, map(shutil.which, _BROWSERS)), None)
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program) as browser,
    ):
        yield browser

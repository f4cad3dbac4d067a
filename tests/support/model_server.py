"""Runs the mock model for a test."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, Self
from urllib.request import ProxyHandler, build_opener

OPENER = build_opener(ProxyHandler({}))  # once, since it loads every certificate


class MockModel:
    """A context manager. mock_model.py lists the directives that steer the answers."""

    base_url: str

    def __init__(self, host: str = "127.0.0.1") -> None:
        self._host = host

    def __enter__(self) -> Self:
        program = Path(__file__).with_name("mock_model.py")
        self._process = subprocess.Popen(
            [sys.executable, "-I", program, self._host], stdout=subprocess.PIPE, text=True
        )
        assert self._process.stdout
        self.base_url = self._process.stdout.readline().strip()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def stats(self) -> dict[str, Any]:
        return self._get("/stats")

    def set_quota(self, requests: int) -> None:
        self._get(f"/quota/{requests}")

    def set_outage(self, status: int) -> None:
        """0 ends it."""
        self._get(f"/outage/{status}")

    def set_rate(self, requests_per_minute: int) -> None:
        self._get(f"/rate/{requests_per_minute}")

    def last_request(self) -> dict[str, Any]:
        """Its `headers` and `body`."""
        return self._get("/last")

    def _get(self, path: str) -> dict[str, Any]:
        url = self.base_url.removesuffix("/v1") + path
        with OPENER.open(url) as response:
            found: dict[str, Any] = json.load(response)
        return found

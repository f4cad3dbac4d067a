"""The mock model in the test's own process, so that a function can script its answers."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

from tests.support import mock_model
from tests.support.lab import mock_settings


@asynccontextmanager
async def scripted_model(monkeypatch, message_for):
    """Yields the settings that use it. `message_for` takes a request and its first prompt."""
    monkeypatch.setattr(mock_model, "message_for", message_for)
    server = await asyncio.start_server(mock_model.serve, "127.0.0.1", 0)
    try:
        port = server.sockets[0].getsockname()[1]
        yield mock_settings(SimpleNamespace(base_url=f"http://127.0.0.1:{port}/v1"))
    finally:
        server.close()

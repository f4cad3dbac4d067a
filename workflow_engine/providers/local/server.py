"""One llama-server, on loopback and behind a random key, that dies with this process."""

import asyncio
import logging
import secrets
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import httpx2

from workflow_engine.core.errors import WorkflowError, cannot_start
from workflow_engine.machine.processes import Finished, run_process
from workflow_engine.providers.local.prepare import find_server, find_weights

logger = logging.getLogger(__name__)

_HOST = "127.0.0.1"
_POLL_SECONDS = 0.05
# llama-server's own variables, so that the worker's environment can overrule them.
_DEFAULTS = {"LLAMA_ARG_CTX_SIZE": "8192", "LLAMA_ARG_CACHE_RAM": "0"}


@dataclass(frozen=True)
class LocalServer:
    url: str
    key: str = field(repr=False)
    process: asyncio.Task[Finished]

    @classmethod
    async def start(cls, name: str, env: Mapping[str, str]) -> Self:
        try:
            weights = await find_weights(name, logger.info)
            program = await find_server(logger.info)
        except WorkflowError as error:
            raise cannot_start(error.message) from None
        port, key = _free_port(), secrets.token_urlsafe()
        argv: list[str | Path] = [program, "-m", weights, "--host", _HOST, "--port", str(port)]
        # The key is no argument, since every user of the machine can read those.
        env = {**_DEFAULTS, **env, "LLAMA_API_KEY": key}
        process = asyncio.create_task(run_process(argv, env=env, max_output_bytes=2000))
        server = cls(f"http://{_HOST}:{port}", key, process)
        try:
            await server._loaded(weights)
        except BaseException:
            await server.stop()
            raise
        return server

    async def stop(self) -> None:
        self.process.cancel()
        await asyncio.gather(self.process, return_exceptions=True)

    async def _loaded(self, weights: Path) -> None:
        async with httpx2.AsyncClient(trust_env=False) as client:
            while not self.process.done():
                try:
                    if (await client.get(f"{self.url}/health")).is_success:
                        return
                except httpx2.TransportError:
                    pass  # It is not listening yet.
                await asyncio.wait([self.process], timeout=_POLL_SECONDS)
        log = self.process.result().stderr.decode(errors="replace").splitlines()
        raise cannot_start(f"llama-server could not serve {weights}: {' / '.join(log[-3:])}")


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as listener:
        return int(listener.getsockname()[1])

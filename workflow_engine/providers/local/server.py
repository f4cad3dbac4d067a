"""One llama-server, on loopback and behind a random key, that dies with this process."""

import asyncio
import logging
import secrets
import socket
from collections.abc import Mapping
from contextlib import suppress

import httpx2

from workflow_engine.core.errors import WorkflowError, cannot_start
from workflow_engine.machine.processes import Finished, run_process
from workflow_engine.providers.local.prepare import find_server, find_weights

logger = logging.getLogger(__name__)

_HOST = "127.0.0.1"
_POLL_SECONDS = 0.05
_RESTART_SECONDS = 0.5
# llama-server's own variables, so that the worker's environment can overrule them.
_DEFAULTS = {
    "LLAMA_ARG_CTX_SIZE": "8192",
    "LLAMA_ARG_N_PARALLEL": "1",  # More would share the context, and all fail when it fills.
    "LLAMA_ARG_CACHE_RAM": "0",  # It would keep up to 8 GB of old prompts.
    "LLAMA_ARG_TOP_K": "1",  # A model this small is right most often with its first choice.
}


class LocalServer:
    def __init__(self, name: str, env: Mapping[str, str]) -> None:
        self._name = name
        self._port = _free_port()
        self.url = f"http://{_HOST}:{self._port}"
        self.key = secrets.token_urlsafe()
        # The key is no argument, since every user of the machine can read those.
        self._env = {**_DEFAULTS, **env, "LLAMA_API_KEY": self.key}
        self._loaded = asyncio.Event()
        self._serving = asyncio.create_task(self._serve())

    @property
    def has_failed(self) -> bool:
        return self._serving.done()

    async def ready(self) -> None:
        await self._loaded.wait()
        if self.has_failed:
            self._serving.result()

    async def stop(self) -> None:
        self._serving.cancel()
        await asyncio.gather(self._serving, return_exceptions=True)

    async def _serve(self) -> None:
        """Runs the server.

        If it dies, it starts again at the same address, where retries find it.
        """
        try:
            weights = await find_weights(self._name, logger.info)
            program = await find_server(logger.info)
            argv = [str(program), "-m", str(weights), "--host", _HOST, "--port", str(self._port)]
            while True:
                said = _last_words(await self._serve_once(argv))
                if not self._loaded.is_set():
                    raise ChildProcessError(f"llama-server could not serve {weights}: {said}")
                logger.warning("llama-server stopped, and is being started again: %s", said)
                await asyncio.sleep(_RESTART_SECONDS)
        except (WorkflowError, OSError) as error:
            raise cannot_start(str(error)) from None
        finally:
            self._loaded.set()

    async def _serve_once(self, argv: list[str]) -> Finished:
        health = asyncio.create_task(self._until_healthy())
        try:
            return await run_process(argv, env=self._env, max_output_bytes=2000)
        finally:
            health.cancel()

    async def _until_healthy(self) -> None:
        async with httpx2.AsyncClient(trust_env=False) as client:
            while True:
                with suppress(httpx2.TransportError):  # It is not listening yet.
                    if (await client.get(f"{self.url}/health")).is_success:
                        self._loaded.set()
                        return
                await asyncio.sleep(_POLL_SECONDS)


def _last_words(finished: Finished) -> str:
    return " / ".join(finished.stderr.decode(errors="replace").splitlines()[-3:])


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as listener:
        return int(listener.getsockname()[1])

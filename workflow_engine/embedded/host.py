"""Serves an engine's runs on this machine, with the same Redis and Celery code as a fleet."""

import asyncio
import json
import logging
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import BinaryIO, get_args

from workflow_engine.client.host import Candidates
from workflow_engine.core.archive_urls import archive_folder
from workflow_engine.core.calls import needs_sandbox
from workflow_engine.core.options import Permission
from workflow_engine.core.runs import RunConfig, new_id
from workflow_engine.core.settings import Settings
from workflow_engine.embedded.plug_ins import PlugIns
from workflow_engine.embedded.server import EmbeddedRedis, cannot_keep_runs, compact
from workflow_engine.embedded.worker_process import WorkerProcess, take_worker
from workflow_engine.machine.folders import data_folder
from workflow_engine.machine.locks import is_free, new_lock
from workflow_engine.machine.otel import span_exporters
from workflow_engine.policy.eligibility import capabilities_of, find_sandbox, sandbox_warning
from workflow_engine.providers.models import is_local, resolve_model
from workflow_engine.store.archive import Archive
from workflow_engine.store.fleet import FleetStore
from workflow_engine.store.store import Store
lazy from workflow_engine.providers.local.prepare import prepare_local_model
lazy from workflow_engine.tools.toolbox import python_tools_of

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.25
_CLOSE_SECONDS = 3


class PrivatePools:
    """The pools of embedded engines. Each lives for as long as a process holds its lock."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)

    def create(self, pool: str) -> BinaryIO:
        return new_lock(self._lock(pool))

    async def clear_dead(self, fleet: FleetStore) -> None:
        pools = {*await fleet.active_pools(), *(path.stem for path in self._folder.glob("*.lock"))}
        for pool in pools:
            if is_free(self._lock(pool)):
                await fleet.abandon(pool, "the run was interrupted: its process is gone")
                self._lock(pool).unlink(missing_ok=True)

    def _lock(self, pool: str) -> Path:
        return self._folder / f"{pool}.lock"


class EmbeddedHost:
    is_embedded = True
    default_concurrency = 16

    def __init__(self, settings: Settings) -> None:
        self.pool = new_id()
        # The one who starts a run here is the worker's owner, and so grants it what it asks for.
        grants = {"allow": list(get_args(Permission)), "workspaces": ["*"], "shutdown_grace_ms": 0}
        self._settings = settings.model_copy(update=grants | {"sandbox_probe": False})
        self._archive = Archive.of(settings)
        self._folder = data_folder(settings)
        self._redis = EmbeddedRedis(self._folder / "redis")
        self._resources = AsyncExitStack()
        self._pool_lock: BinaryIO | None = None
        self._worker: WorkerProcess | None = None
        self._plug_ins: PlugIns | None = None
        self._is_detached = False

    async def open(self) -> Store:
        async with AsyncExitStack() as resources:
            resources.push_async_callback(self._redis.leave)
            try:
                self._url = await self._redis.join()
                self._pools = PrivatePools(self._folder / "pools")
            except OSError as error:
                raise cannot_keep_runs(self._folder, error) from None
            self._store = await resources.enter_async_context(Store(self._url))
            await self._pools.clear_dead(self._store.fleet)
            resources.push_async_callback(compact, self._url)
            resources.push_async_callback(self._drain_to_archive)
            resources.push_async_callback(self._close_pool)
            for watch in (self._watch, self._watch_disk):
                resources.callback(asyncio.create_task(watch()).cancel)
            self._resources = resources.pop_all()
        return self._store

    async def close(self) -> None:
        await self._resources.aclose()

    async def workers(self, pool: str) -> Candidates:
        return Candidates([capabilities_of(self._settings)])

    async def accept(self, config: RunConfig, *, detach: bool) -> None:
        await self._check_plug_ins(config)
        await self._prepare_model(config)
        if needs_sandbox(config.rights) and config.runs_commands:
            sandbox = await asyncio.to_thread(find_sandbox, self._settings)
            if warning := sandbox_warning(config, sandbox):
                logger.warning("warning: %s", warning)
        self._is_detached |= detach
        if self._worker is None:
            span_exporters()  # for its warnings, since nobody sees the worker's log
            self._start_worker()
        elif detach:
            self._worker.detach()

    async def _check_plug_ins(self, config: RunConfig) -> None:
        if self._settings.tools and not config.dry_run:
            await asyncio.to_thread(python_tools_of, self._settings)
        if self._worker is None or self._plug_ins is None:
            self._plug_ins = PlugIns()
        name = config.provider or self._settings.provider
        table = self._settings.providers.get(name)
        self._plug_ins.check(table.kind if table else name)

    async def _prepare_model(self, config: RunConfig) -> None:
        """Downloads a local model here, where the user can see why the first call is slow."""
        name = config.force_model or config.model
        if name and capabilities_of(self._settings).features_for(config).uses_aliases:
            model_id = resolve_model(self._settings, name).id
            if is_local(model_id):
                await prepare_local_model(model_id, logger.warning)

    def _start_worker(self) -> None:
        self._pool_lock = self._pool_lock or self._pools.create(self.pool)
        locks = [lock.fileno() for lock in (self._pool_lock, self._redis.share) if lock]
        urls = {"redis_url": self._url, "archive_url": self._archive and self._archive.url}
        settings = self._settings.model_copy(update=urls)
        self._worker = take_worker()
        settings_json = json.dumps(settings.model_dump(exclude_unset=True), default=str)
        plug_ins = self._plug_ins or PlugIns()
        self._worker.assign([self.pool, settings_json, plug_ins.as_json], locks)
        if self._is_detached:
            self._worker.detach()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            if self._worker and (exit_code := self._worker.exit_code) is not None:
                cause = f"the embedded worker failed: {self._worker.last_words()}"
                self._worker.let_go()
                self._worker = None
                if exit_code <= 0:  # it was stopped, which is not the same as failing
                    self._start_worker()
                else:
                    await self._store.fleet.abandon(self.pool, cause)
            await self._pools.clear_dead(self._store.fleet)

    async def _watch_disk(self) -> None:
        """Warns when the disk is full, since Redis then exits and only seems to be away."""
        was_full = False
        with suppress(OSError):  # the folder has been deleted
            while True:
                await asyncio.sleep(_WATCH_SECONDS)
                if (is_full := self._redis.is_disk_full()) and not was_full:
                    logger.warning(
                        "the disk of %s is full; runs go on once it has room", self._folder
                    )
                was_full = is_full

    async def _drain_to_archive(self) -> None:
        """Does what the worker had no time for, and what `wfe prune` has no worker for."""
        if self._archive:
            draining = self._store.archiver(self._archive).drain(even_leased=True)
            try:
                await asyncio.wait_for(draining, _CLOSE_SECONDS)
            except TimeoutError:
                if not archive_folder(url := self._archive.url):
                    logger.warning("the archive at %s is slow; the next command goes on", url)

    async def _close_pool(self) -> None:
        if self._worker:
            if not self._is_detached:
                await asyncio.to_thread(self._worker.stop)
            self._worker.let_go()
        if self._pool_lock:
            self._pool_lock.close()
            with suppress(TimeoutError):  # With Redis away, its next user does this.
                await asyncio.wait_for(self._pools.clear_dead(self._store.fleet), _CLOSE_SECONDS)

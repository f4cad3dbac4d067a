"""Frees the disk of checkouts and mirrors that have fallen out of use."""

import time
from pathlib import Path

from workflow_engine.core.settings import Settings
from workflow_engine.workspace.lending import checkouts
from workflow_engine.workspace.locks import lock, lock_if_free
from workflow_engine.workspace.mirror import Mirror, mirrors_folder
from workflow_engine.workspace.removal import remove_folder

CHECKOUTS_KEPT = 8
SPARE_SECONDS = 10 * 60
"""How long a checkout beyond those may lie idle: a wide run should not lose its own."""
UNUSED_SECONDS = 7 * 24 * 3600


async def tidy(settings: Settings) -> None:
    """Safe at any time and in any process: what is in use is left alone."""
    for use_lock in list(mirrors_folder(settings).glob("*.lock")):
        mirror = Mirror(use_lock.with_suffix(""))
        unused = _idle_seconds(use_lock) > UNUSED_SECONDS
        with lock_if_free(use_lock, shared=not unused) as held:
            if held and unused:
                await _remove(mirror)
            elif held and mirror.folder.exists():
                await _trim_checkouts(mirror)
                await _compact(mirror)


async def _remove(mirror: Mirror) -> None:
    for checkout in checkouts(mirror):
        await checkout.remove()
    if mirror.folder.exists():
        # Out of the way first, so that a half-deleted mirror is never taken for a whole one.
        mirror.folder.rename(mirror.draft)
    if mirror.home.exists():
        await remove_folder(mirror.home)


async def _trim_checkouts(mirror: Mirror) -> None:
    for checkout in checkouts(mirror):
        patience = UNUSED_SECONDS if checkout.number < CHECKOUTS_KEPT else SPARE_SECONDS
        if _idle_seconds(checkout.lock) > patience:
            with lock_if_free(checkout.lock) as held:
                if held:
                    await checkout.remove()


async def _compact(mirror: Mirror) -> None:
    async with lock(mirror.fetch_lock):
        for ref in mirror.whole_refs.glob("*"):
            if _idle_seconds(ref) > UNUSED_SECONDS:
                ref.unlink()
        await mirror.git.ask("-c", "gc.packRefs=false", "-c", "gc.autoDetach=false", "gc", "--auto")


def _idle_seconds(path: Path) -> float:
    return time.time() - path.stat().st_mtime

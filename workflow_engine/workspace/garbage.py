"""Frees the disk of checkouts and mirrors that have fallen out of use."""

import time
from pathlib import Path

from workflow_engine.core.settings import Settings
from workflow_engine.machine.files import remove_folder
from workflow_engine.machine.locks import lock_if_free
from workflow_engine.workspace.checkout_pool import checkouts
from workflow_engine.workspace.mirror import Mirror, mirrors_folder

CHECKOUTS_KEPT = 8
SPARE_SECONDS = 10 * 60
"""How long a checkout beyond those may lie idle: a wide run should not lose its own."""
UNUSED_SECONDS = 7 * 24 * 3600


async def collect_garbage(settings: Settings) -> None:
    """Deletes unused checkouts and mirrors. It is safe at any time and in any process."""
    folder = mirrors_folder(settings)
    with lock_if_free(folder / "tidying") as alone:
        if alone:
            for use_lock in folder.glob("*.lock"):
                await _collect(Mirror(use_lock.with_suffix("")))


async def _collect(mirror: Mirror) -> None:
    unused = _idle_seconds(mirror.use_lock) > UNUSED_SECONDS
    with lock_if_free(mirror.use_lock, shared=not unused) as held:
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
    # Every ref slows every fetch, and one that a later commit builds on keeps nothing alive.
    history = await mirror.git.ask("rev-list", "--all", "--parents", "--max-count=20000") or ""
    ancestors = {parent for line in history.splitlines() for parent in line.split()[1:]}
    for ref in mirror.whole_refs.glob("*"):
        patience = SPARE_SECONDS if ref.name in ancestors else UNUSED_SECONDS
        if _idle_seconds(ref) > patience:
            ref.unlink()
    await mirror.git.ask("-c", "gc.packRefs=false", "-c", "gc.autoDetach=false", "gc", "--auto")


def _idle_seconds(path: Path) -> float:
    return time.time() - path.stat().st_mtime

"""Moves a run's commits between this machine's mirror, the store and the remote.

A commit goes to other workers as a bundle in the store, so a run pushes only when it ends. One
that is too large for the store is pushed under refs/wfe/.
"""

from dataclasses import dataclass

from workflow_engine.core.limits import MIB
from workflow_engine.workspace.bundles import Bundle, BundleStore, unpack
from workflow_engine.workspace.mirror import Mirror
from workflow_engine.workspace.remote import Remote, attempt_ref

MAX_BUNDLE_BYTES = 16 * MIB


@dataclass(frozen=True)
class RunHistory:
    mirror: Mirror
    remote: Remote
    base: str
    run_id: str
    bundles: BundleStore | None
    """None for a folder workspace, whose own repository takes each push at once."""

    async def obtain(self, commit: str) -> None:
        """Brings a commit and all its history into the mirror."""
        missing, oldest = [], commit
        while not self.mirror.has(oldest) and (bundle := await self._load(oldest)):
            missing.append(bundle)
            oldest = bundle.parents[0]
        merged = [parent for bundle in missing for parent in bundle.parents[1:]]
        await self.mirror.obtain(self.remote, oldest, *merged)
        if missing:
            await unpack(self.mirror.git, missing[::-1])
            self.mirror.mark_whole(commit)

    async def share(self, commit: str, ref: str | None = None) -> None:
        """Lets any worker obtain a commit. With `ref`, the remote gets it by the run's end."""
        self.mirror.mark_whole(commit)
        if self.bundles:
            bundle = await Bundle.create(self.mirror.git, commit)
            if len(bundle.pack) <= MAX_BUNDLE_BYTES:
                await self.bundles.save(commit, bundle.encode(), ref)
                return
        await self.remote.push({ref or attempt_ref(self.run_id, commit): commit})

    async def inherit(self, commit: str) -> None:
        """Makes an earlier run's head this run's too, so that the earlier one can be pruned."""
        while self.bundles and (bundle := await self._load(commit)):
            await self.bundles.save(commit, bundle.encode())
            commit = bundle.parents[0]
        if commit != self.base:
            await self.obtain(commit)
            await self.remote.push({attempt_ref(self.run_id, commit): commit})

    async def _load(self, commit: str) -> Bundle | None:
        data = await self.bundles.load(commit) if self.bundles and commit != self.base else None
        return Bundle.decode(data) if data else None

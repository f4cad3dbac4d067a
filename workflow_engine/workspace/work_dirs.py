"""What an attempt is given to work in, and the commit that it leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workflow_engine.core.calls import Call
from workflow_engine.machine.git import GitError
from workflow_engine.workspace.checkout import Checkout
from workflow_engine.workspace.checkpoints import Checkpoints
from workflow_engine.workspace.mirror import Mirror


@dataclass(frozen=True)
class Edit:
    """A call's edits as one commit, which so far only this machine has."""

    seq: int
    commit: str
    parent: str


@dataclass(frozen=True)
class WorkDir:
    """The folder that an attempt works in. This base class has nothing to commit."""

    folder: Path | None

    async def commit(self) -> Edit | None:
        return None

    async def checkpoint(self, paths: Sequence[str] | None) -> bytes | None:
        """Returns a binary patch from the last checkpoint, or the commit, to the present files.

        `paths` are the only files that can have changed, and None stands for all that git does not
        ignore. The result is None if nothing changed, or if the folder is shared.
        """
        return None

    async def restore(self, patches: Sequence[bytes]) -> None:
        """Applies checkpoints, in order, to a fresh checkout of the commit that they began at."""


@dataclass(frozen=True)
class PrivateWorkDir(WorkDir):
    checkout: Checkout
    mirror: Mirror
    parent: str
    call: Call
    run_id: str
    checkpoints: Checkpoints

    async def checkpoint(self, paths: Sequence[str] | None) -> bytes | None:
        assert self.folder
        files = None if paths is None else [self.folder / path for path in paths]
        return await self.checkpoints.save(files)

    async def restore(self, patches: Sequence[bytes]) -> None:
        if patches:
            await self.checkpoints.restore(patches)

    async def commit(self) -> Edit | None:
        try:
            tree = await self.checkout.snapshot()
        except OSError as error:
            raise GitError(f"the call's edits could not be read: {error}") from None
        if tree == await self.mirror.git.text("rev-parse", f"{self.parent}^{{tree}}"):
            return None
        subject = " ".join(self.call.label.replace("\0", " ").split()) or f"Call {self.call.seq}"
        message = f"{subject}\n\nWfe-Run: {self.run_id}\nWfe-Call: {self.call.seq}\n"
        return Edit(
            self.call.seq, await self.mirror.commit(tree, self.parent, message), self.parent
        )

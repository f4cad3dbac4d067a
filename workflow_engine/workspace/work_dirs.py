"""What an attempt is given to work in, and the commit that it leaves."""

from dataclasses import dataclass
from pathlib import Path

from workflow_engine.core.calls import Call
from workflow_engine.machine.git import GitError
from workflow_engine.workspace.checkout import Checkout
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


@dataclass(frozen=True)
class PrivateWorkDir(WorkDir):
    checkout: Checkout
    mirror: Mirror
    parent: str
    call: Call
    run_id: str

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

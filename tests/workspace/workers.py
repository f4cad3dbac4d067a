"""A run's workspace on one machine, with short ways to play its agents."""

import asyncio
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.support.repositories import Files, write
from workflow_engine.core.calls import Call
from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import Landed, Workspace
from workflow_engine.store.bundles import RunBundles
from workflow_engine.workspace import Edit, RunWorkspace, resolve_workspace

FILES = {"a.txt": "a", "b.txt": "b", ".gitignore": "build/"}
CALL = Call(seq=1, prompt="Edit", label="Edit the files")
ISOLATED = Call(seq=2, prompt="Try", label="Try a thing", isolation="worktree")


class Worker(RunWorkspace):
    def __init__(
        self,
        workspace: Workspace | None,
        /,
        home: Path,
        run_id: str = "run",
        bundles: RunBundles | None = None,
        **settings: object,
    ) -> None:
        self.settings = Settings(home=home, **settings)
        super().__init__(workspace, run_id, self.settings, bundles)

    async def edit(self, work: Files | str, head: str | None = None, call: Call = CALL) -> Edit:
        """Writes some files, or runs a shell command."""
        async with self.open(call, head, writes=True) as work_dir:
            if isinstance(work, str):
                sh(work_dir.folder, work)
            else:
                write(work_dir.folder, work)
            edit = await work_dir.commit()
        assert edit
        return edit

    async def change(self, work: Files | str, head: str | None = None) -> Landed:
        landed = await self.land(await self.edit(work, head), head)
        assert isinstance(landed, Landed)
        return landed


async def choose(option, cwd, *, fleet=False, branch=None, writes=False):
    return await resolve_workspace(option, cwd=cwd, fleet=fleet, branch=branch, writes=writes)


async def refusal(option, cwd, **options):
    with pytest.raises(WorkflowError) as refused:
        await choose(option, cwd, **options)
    assert refused.value.code == ErrorCode.INVALID_ARGUMENT
    return str(refused.value)


def sh(folder: Path, command: str) -> str:
    done = subprocess.run(["sh", "-ec", command], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)

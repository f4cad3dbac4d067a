"""Takes an answered call's edit through its check and any conflict, until it lands or is kept.

The run's turn to land is taken once the check has passed, and is held while a conflict is resolved.
Otherwise each of many calls that edit one file would conflict with every other.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from workflow_engine.core.calls import Call, FailureKind, can_edit
from workflow_engine.core.runs import RunConfig
from workflow_engine.runtime.calls import feedback
from workflow_engine.runtime.calls.context import WorkerContext
from workflow_engine.runtime.calls.journal import Journal
from workflow_engine.runtime.calls.results import failed
from workflow_engine.store.entries import CallResult
from workflow_engine.store.records import Claim
from workflow_engine.tools.bounds import MAX_OUTPUT
from workflow_engine.tools.commands import run_shell
from workflow_engine.workspace import (
    Conflict,
    Edit,
    GitError,
    PrivateWorkDir,
    RunWorkspace,
    WorkDir,
)

AskAgain = Callable[[CallResult, str], Awaitable[CallResult]]
"""Gives an agent its earlier result and some feedback, or runs a command again."""

_DEFAULT_ATTEMPTS = 3
_MAX_CONFLICT_ROUNDS = 5
_MAX_OUTPUT_IN_CAUSE = 2000
_MAX_CAUSE_LENGTH = 3000  # which leaves room in the call's error to say where its edits are


@dataclass(frozen=True)
class _Setback:
    """Why an edit cannot land yet."""

    kind: FailureKind
    cause: str
    feedback: str = ""
    conflict: Conflict | None = None


class Landing:
    def __init__(
        self,
        context: WorkerContext,
        claim: Claim,
        call: Call,
        config: RunConfig,
        workspace: RunWorkspace,
        journal: Journal,
    ) -> None:
        self._context = context
        self._claim = claim
        self._call = call
        self._config = config
        self._workspace = workspace
        self._journal = journal
        self._edit: Edit | None = None
        self._conflicted: Edit | None = None

    async def see_through(
        self, work_dir: WorkDir, result: CallResult, ask_again: AskAgain
    ) -> CallResult:
        """Returns the call's result, once its edit is ready for the call's end to name."""
        # What an earlier attempt was told counts, or a lost worker would renew the tries.
        checks = (self._call.attempts or _DEFAULT_ATTEMPTS) - self._journal.feedback_count
        tries = {"verify": checks, "conflict": _MAX_CONFLICT_ROUNDS}
        while result.outcome == "completed" and not self._is_failed_command(result):
            self._edit = await work_dir.commit()
            if self._edit and not can_edit(self._config.rights_of(self._call)):
                return failed("it edited files, but may not; pass --allow write", result.value)
            if not (setback := await self._inspect(work_dir) or await self._land(work_dir, result)):
                break
            tries[setback.kind] = tries.get(setback.kind, 0) - 1
            if tries[setback.kind] <= 0:
                return await self._give_up(setback, result)
            await self._prepare_to_go_on(work_dir, setback)
            result = await ask_again(result, setback.feedback)
            if result.outcome != "completed":
                return await self._give_up(setback, result)
        return result

    async def land_again(self, result: CallResult) -> CallResult:
        """Merges once more, for an attempt that lost its turn when it was taken for dead."""
        setback = await self._land(WorkDir(None), result)
        return await self._give_up(setback, result) if setback else result

    def _is_failed_command(self, result: CallResult) -> bool:
        return self._call.kind == "shell" and json.loads(result.value or "")["exitCode"] != 0

    async def _inspect(self, work_dir: WorkDir) -> _Setback | None:
        if not isinstance(work_dir, PrivateWorkDir):
            return await self._verify(work_dir)
        if self._edit and (files := await work_dir.unresolved_files(self._edit)):
            cause = f"merge conflict: conflict markers are left in {feedback.named(files)}"
            return _Setback("conflict", cause, feedback.markers_left(files))
        if not self._call.verify:
            return None
        work_dir.reopen()
        setback = await self._verify(work_dir)
        await work_dir.go_back_to(self._edit)
        return setback

    async def _verify(self, work_dir: WorkDir) -> _Setback | None:
        command, config = self._call.verify, self._config
        if not command:
            return None
        timeout_ms = min(filter(None, [self._call.timeout_ms, config.limits.agent_timeout_ms]))
        try:
            async with asyncio.timeout(timeout_ms / 1000):
                # It is the script's command, so the call's `allow` does not narrow its rights.
                check = await run_shell(
                    command, work_dir.folder, self._context.settings, MAX_OUTPUT // 2, config.rights
                )
            if not check.exit_code:
                return None
            ending = feedback.ending_of(check)
        except TimeoutError:
            ending = f"timed out after {timeout_ms:,} ms"
        first_line, _, output = ending.partition("\n")
        cause = f"verify {first_line} {output[-_MAX_OUTPUT_IN_CAUSE:]}".strip()
        return _Setback("verify", cause, feedback.check_failed(command, ending))

    async def _land(self, work_dir: WorkDir, result: CallResult) -> _Setback | None:
        if self._call.isolation:
            result.branch = await self._workspace.set_aside(self._edit) if self._edit else None
            await self._workspace.export_branches(work_dir)
        elif self._edit:
            head = await self._context.jobs.take_turn(self._claim)
            try:
                landed = await self._workspace.land(self._edit, head)
            except GitError as error:
                return _Setback("refused", f"its edits could not land: {error}")
            if isinstance(landed, Conflict):
                cause = f"merge conflict: {feedback.named(landed.files)} changed meanwhile"
                return _Setback("conflict", cause, feedback.merge_conflict(landed.files), landed)
            result.landed = landed
        return None

    async def _prepare_to_go_on(self, work_dir: WorkDir, setback: _Setback) -> None:
        if not isinstance(work_dir, PrivateWorkDir):
            return
        work_dir.reopen()
        if self._call.kind == "shell":
            await work_dir.move_to(setback.conflict.head if setback.conflict else work_dir.parent)
        elif setback.conflict and self._edit:
            self._conflicted = self._edit
            await work_dir.show_conflict(self._edit, setback.conflict)
            await self._journal.move_to(setback.conflict.head)

    async def _give_up(self, setback: _Setback, last: CallResult) -> CallResult:
        """Fails the call, and keeps its edit under a ref. A conflict's is kept without markers."""
        edit = (self._conflicted if setback.kind == "conflict" else None) or self._edit
        cause, kind = setback.cause, setback.kind
        if last.outcome != "completed":
            cause = f"{cause}; asked again, it failed: {last.error}"
            kind = last.kind if last.kind in ("timeout", "limit") else kind
        if edit:
            cause = f"{cause[:_MAX_CAUSE_LENGTH]}\n{await self._keep(edit)}"
        result = failed(cause, last.value or last.raw, kind)
        result.error_code = last.error_code
        return result

    async def _keep(self, edit: Edit) -> str:
        try:
            fetch = await self._workspace.keep(edit)
        except (GitError, OSError) as error:
            return f"Its edits could not be kept: {error}"
        return f"Its edits are kept. Once the run has ended: {fetch}"

"""One attempt at one call: from its claim to its fenced finish."""

import errno
import json
import logging
import shutil
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec

from workflow_engine.core.calls import can_edit
from workflow_engine.core.errors import (
    LimitExceededError,
    WorkflowError,
    cannot_start,
    provider_broken,
)
from workflow_engine.core.limits import MIB
from workflow_engine.core.queues import task_id
from workflow_engine.core.results import Usage
from workflow_engine.core.runs import RunConfig
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import FolderWorkspace, Workspace
from workflow_engine.machine.folders import data_folder
from workflow_engine.providers.protocol import Answer, Assignment, Failure, Provider
from workflow_engine.runtime.calls.context import WorkerContext
from workflow_engine.runtime.calls.feedback import prompt_with
from workflow_engine.runtime.calls.landing import Landing
from workflow_engine.runtime.calls.recorder import AttemptRecorder
from workflow_engine.runtime.calls.results import failed, fatal, result_of
from workflow_engine.runtime.fleet.claims import ActiveClaim
from workflow_engine.store.bundles import RunBundles
from workflow_engine.store.entries import CallResult
from workflow_engine.store.jobs import ClaimedCall, FencedError, HeadMovedError, ParkedError
from workflow_engine.store.ledger import RewoundError
from workflow_engine.store.pushes import PushCounter
from workflow_engine.store.records import FolderState, Parking, RateLimit
from workflow_engine.tools.commands import run_shell
from workflow_engine.workspace import (
    GitError,
    PrivateWorkDir,
    RunWorkspace,
    WorkDir,
    fingerprint,
    is_allowed_here,
)

logger = logging.getLogger(__name__)

_MIN_FREE_BYTES = 16 * 1024 * 1024
_MAX_SHELL_JSON_BYTES = 384 * MIB  # under the 512 MiB that Redis takes in one piece
_INTERRUPTIONS = (FencedError, RewoundError, ParkedError)


class Attempt:
    def __init__(
        self,
        context: WorkerContext,
        active: ActiveClaim,
        claimed: ClaimedCall,
        config: RunConfig,
        rate_limit: RateLimit | None,
    ) -> None:
        self._context = context
        self._active = active
        self._call = config.with_defaults(claimed.call)
        self._config = config
        self._rights = config.rights_of(claimed.call)
        run_id = active.claim.run_id
        self._workspace = RunWorkspace(
            config.workspace,
            run_id,
            context.settings,
            RunBundles(context.jobs, run_id),
            is_sandboxed="host" not in self._rights,
            push_limit=PushCounter(context.jobs, context.settings),
        )
        self._recorder = AttemptRecorder(context, active.claim, claimed, config, rate_limit)
        self._journal = self._recorder.journal
        self._landing = Landing(
            context, active.claim, self._call, config, self._workspace, self._journal
        )
        self._prompt = self._call.prompt
        self.is_workers_fault = False
        """Whether it failed in a way that another worker might not, as with a wrong key."""
        self._folder: FolderState | None = None

    @property
    def usage(self) -> Usage | None:
        return self._recorder.usage

    async def make(self, refusal: WorkflowError | None) -> CallResult:
        """Does the call's work. With a `refusal`, the call fails untried."""
        with closing(self._recorder):
            return self._fatal(refusal) if refusal else await self._active.until_revoked(self._work)

    async def finish(self, result: CallResult) -> CallResult:
        """Writes the call's end, from which moment its edit counts."""
        while True:
            try:
                return await self._finish(result)
            except HeadMovedError:
                result = await self._active.until_revoked(partial(self._landing.land_again, result))

    async def park(self, parking: Parking) -> None:
        claim, piece = self._active.claim, self._journal.unsent()
        await self._context.jobs.park_call(
            claim, parking, self.usage, piece, await self.folder_state()
        )

    async def folder_state(self) -> FolderState | None:
        """Returns a folder workspace as this call leaves it, if its journal accounts for that."""
        if self._recorder.saves_turns and self._journal.has_acted:
            await self._look_at_folder()
            return self._folder
        return None

    def _fatal(self, error: WorkflowError) -> CallResult:
        self.is_workers_fault = not isinstance(error, LimitExceededError)
        return fatal(error)

    async def _work(self) -> CallResult:
        try:
            workspace = self._config.workspace
            if self._config.dry_run:
                return await self._rehearse()
            return await (self._work_in(workspace) if workspace else self._complete(WorkDir(None)))
        except WorkflowError as error:
            return self._fatal(error)
        except _INTERRUPTIONS:
            raise
        except Exception as error:  # Another attempt would be paid for, and fail in the same way.
            if full := _full_disk(self._context.settings):
                return self._fatal(full)
            if isinstance(error, GitError):
                return failed(f"its edits could not be committed: {error}")
            logger.exception("the attempt failed")
            return failed(f"its worker failed with {error!r}")

    async def _rehearse(self) -> CallResult:
        """Makes a dry run's call. A command gets a copy of the workspace, and nothing lands."""
        if self._call.kind != "shell" or not (workspace := self._config.workspace):
            return await self._within_deadline(None)
        self._check_allowed(workspace)
        async with self._workspace.open(self._call, None, writes=True, is_copy=True) as work_dir:
            return await self._within_deadline(work_dir.folder)

    def _check_allowed(self, workspace: Workspace) -> None:
        if not is_allowed_here(workspace, self._context.settings.workspaces):
            raise cannot_start(
                f"a link leads {workspace.address} out of this worker's `workspaces`"
            )

    async def _work_in(self, workspace: Workspace) -> CallResult:
        self._check_allowed(workspace)
        writes = self._can_write()
        is_private = self._call.isolation or self._call.verify
        has_checkout = is_private or not isinstance(workspace, FolderWorkspace)
        if has_checkout and (full := _full_disk(self._context.settings)):
            raise full
        async with self._workspace.open(self._call, self._journal.head, writes=writes) as work_dir:
            if isinstance(work_dir, PrivateWorkDir):
                self._journal.head = work_dir.parent  # In a folder, only its copy has a commit.
            await self._journal.restore(work_dir)
            if self._call.merge and isinstance(work_dir, PrivateWorkDir):
                await self._begin_merge(work_dir, self._call.merge)
            had_acted = self._journal.has_acted
            before = await self._look_at_folder() if writes else None
            result = await self._complete(work_dir)
            result.wrote = before is not None and (
                before != await self._look_at_folder() or had_acted
            )
        return result

    async def _begin_merge(self, work_dir: PrivateWorkDir, commit: str) -> None:
        await work_dir.count_as_merged(commit)
        if not self._journal.saved:
            await work_dir.show_merge(commit)
            await self._journal.move_to(work_dir.parent)

    async def _complete(self, work_dir: WorkDir) -> CallResult:
        result = await self._within_deadline(work_dir.folder)
        ask_again = partial(self._ask_again, work_dir.folder)
        return await self._landing.see_through(work_dir, result, ask_again)

    async def _ask_again(self, folder: Path | None, last: CallResult, feedback: str) -> CallResult:
        if self._recorder.saves_turns:
            await self._journal.add_feedback(feedback)
        elif self._call.kind != "shell":
            answer = last.value or ""
            answer = json.loads(answer) if self._call.schema is None else answer
            self._prompt = prompt_with(self._call.prompt, answer, feedback)
            self._recorder.note("engine", feedback)
        return await self._within_deadline(folder)

    async def _finish(self, result: CallResult) -> CallResult:
        recorder = self._recorder
        result.model, result.usage = recorder.model, recorder.usage
        if recorder.saves_turns and result.kind != "timeout":  # which may have cut a tool off
            result.acted = self._journal.has_acted
        await self._context.jobs.finish(
            self._active.claim, result, self._journal.unsent(), self._folder
        )
        return result

    async def _within_deadline(self, folder: Path | None) -> CallResult:
        call, limits = self._call, self._config.limits
        timeout_ms = min(filter(None, [call.timeout_ms, limits.agent_timeout_ms]))
        work = self._run if call.kind == "shell" else partial(self._ask, await self._provider())
        deadline = self._recorder.start_deadline(timeout_ms)
        try:
            async with deadline:
                reply = await work(folder)
        except (WorkflowError, *_INTERRUPTIONS):
            raise
        except Exception as error:
            if deadline.expired():
                setting = "timeoutMs" if timeout_ms == call.timeout_ms else "agent_timeout_ms"
                return failed(f"timed out after {timeout_ms:,} ms ({setting})", kind="timeout")
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise cannot_start(f"{error}; make room") from None
            logger.exception("the provider raised")
            return fatal(provider_broken(f"its provider raised {error!r}"))
        if call.kind == "shell":  # The limit was on each of its streams, before they were escaped.
            limits = limits.model_copy(update={"max_value_bytes": _MAX_SHELL_JSON_BYTES})
        return result_of(reply, call, limits)

    async def _run(self, folder: Path | None) -> Answer | Failure:
        if not self._config.runs_commands:
            return Answer({"exitCode": 0, "stdout": "", "stderr": ""})
        max_bytes, settings = self._config.limits.max_value_bytes, self._context.settings
        result = await run_shell(self._call.prompt, folder, settings, max_bytes, self._rights)
        if result.cut:
            return Failure(
                f"the command exited with {result.exit_code}, but printed more than {max_bytes:,} "
                "bytes to one stream (max_value_bytes); filter its output, or send it to a file"
            )
        return Answer(result.to_json())

    async def _provider(self) -> Provider:
        name = self._context.capabilities.provider_for(self._config)
        return await self._context.providers.get(name)

    async def _ask(self, provider: Provider, folder: Path | None) -> Answer | Failure:
        call, config, capabilities = self._call, self._config, self._context.capabilities
        agent_type = config.agent_type_of(call)
        if agent_type is None:
            raise cannot_start(f"unknown agent type {call.agent_type!r}; define it in .wfe/agents/")
        if call.attachments and not capabilities.features_for(config).takes_attachments:
            return Failure(
                "its provider takes no attachments; name the files in the prompt instead"
            )
        if config.force_model or capabilities.force_model:
            call = msgspec.structs.replace(call, provider=None)
        await self._recorder.check_budget()
        assignment = Assignment(
            call=msgspec.structs.replace(call, prompt=self._prompt),
            run_id=self._active.claim.run_id,
            child_id=task_id(self._active.claim.run_id, call.seq),
            recorder=self._recorder,
            parent=config.parent,
            model=capabilities.model_for(config, config.model_asked_by(call)),
            folder=folder,
            project_path=config.workspace.local_path if config.workspace else None,
            run_started=config.first_started,
            rights=self._rights,
            instructions=agent_type.instructions,
            tools=None if agent_type.tools is None else frozenset(agent_type.tools),
            skills=tuple(agent_type.skills or ()),
            is_batched=config.batch,
            max_answer_bytes=config.limits.max_value_bytes,
            tracer_provider=self._context.tracer_provider,
        )
        return await provider.answer(assignment)

    def _can_write(self) -> bool:
        features = self._context.capabilities.features_for(self._config)
        return can_edit(self._rights) or bool(self._call.verify) or not features.obeys_rights

    async def _look_at_folder(self) -> str | None:
        """Records the folder's fingerprint, so that a resume can tell our edits from others'."""
        workspace = self._config.workspace
        if not isinstance(workspace, FolderWorkspace) or self._call.isolation:
            return None
        began = time.time_ns() // 1_000_000
        seen = await fingerprint(workspace, [Path(path) for path in self._config.inputs])
        self._folder = FolderState(fingerprint=seen, time=began)
        return seen


def _full_disk(settings: Settings) -> WorkflowError | None:
    """Returns the error to raise if the disk of this worker's checkouts is full."""
    folder = data_folder(settings)
    if folder.exists() and shutil.disk_usage(folder).free < _MIN_FREE_BYTES:
        return cannot_start(f"the disk of {folder} is full; make room")
    return None

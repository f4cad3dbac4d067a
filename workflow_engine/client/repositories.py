"""Checks each repository of a run that has many, and makes the spec of their parent."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from workflow_engine.client.host import Candidates, Host
from workflow_engine.client.repository_lists import Listed, listed_in, refuse
from workflow_engine.client.spec import (
    build_spec,
    check_unchanged,
    look_at_folder,
    with_workspace,
)
from workflow_engine.core.errors import WorkflowError, invalid_argument
from workflow_engine.core.options import StartOptions
from workflow_engine.core.repositories import Repository
from workflow_engine.core.runs import RunConfig, RunSpec
from workflow_engine.core.schedules import WorkspaceSource
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import GitWorkspace, Workspace
from workflow_engine.policy.children import children_of
from workflow_engine.store.pushes import PushCounter
from workflow_engine.store.records import RunRecord
from workflow_engine.store.runs import RunStore

SourceOf = Callable[[Workspace, StartOptions], Awaitable[WorkspaceSource]]

_CHECKS_AT_ONCE = 8


def has_many(options: StartOptions, earlier: RunSpec | None = None) -> bool:
    is_listed = options.get("workspaces") is not None or options.get("workspaces_file") is not None
    return is_listed or bool(earlier and earlier.config.repositories)


@dataclass
class ParentPlanner:
    settings: Settings
    host: Host
    runs: RunStore
    options: StartOptions
    force: bool = False
    source_of: SourceOf | None = None
    """Set for a schedule, whose fires resolve each repository again."""

    async def plan(
        self, script: str | None, earlier: RunSpec | None = None, resumed: str | None = None
    ) -> RunSpec:
        """Makes every check of a start for each repository. What is not given anew is kept."""
        before = earlier.config.repositories if earlier else []
        if resumed and not before:
            raise invalid_argument(
                f"run {resumed} has one workspace, which a resume keeps; "
                "start a run of many with `wfe run`"
            )
        listed = self._listed(before)
        spec = await build_spec(
            script,
            self.options,
            self.settings,
            self.host,
            earlier,
            force=self.force,
            is_parent=True,
        )
        branch = self.options.get("branch") or (
            earlier.config.branch if earlier and resumed else None
        )
        spec = RunSpec(spec.bundle, spec.config.model_copy(update={"branch": branch}))
        if earlier:  # The rights are settled, and a resume's dry run must try no command.
            self.options = self.options | {"allow": None}
        workers = await self.host.workers(spec.config.pool)
        children = await children_of(self.runs, resumed) if resumed else []
        past = {Listed(old.address, "").identity: (old, child) for old, child in children}
        turns = asyncio.Semaphore(_CHECKS_AT_ONCE)
        inputs = {*spec.config.inputs}

        async def check(each: Listed) -> Repository | WorkflowError:
            async with turns:
                try:
                    return await self._check(
                        each, spec, workers, inputs, *past.get(each.identity, ())
                    )
                except WorkflowError as error:
                    return error

        found = list(zip(listed, await asyncio.gather(*map(check, listed)), strict=True))
        refuse([(each, error) for each, error in found if isinstance(error, WorkflowError)])
        planned = {"repositories": [each for _, each in found], "inputs": sorted(inputs)}
        config = spec.config.model_copy(update=planned)
        if self.source_of and (error := workers.refusal(config)):
            raise error
        return RunSpec(spec.bundle, config)

    def _listed(self, before: list[Repository]) -> list[Listed]:
        is_one = self.options.get("workspace") and not has_many(self.options)
        listed = listed_in(self.options | {"workspaces": []} if is_one else self.options)
        return listed or [Listed(old.address, f"workspace {n}") for n, old in enumerate(before, 1)]

    async def _check(
        self,
        listed: Listed,
        parent: RunSpec,
        workers: Candidates,
        inputs: set[str],
        old: Repository | None = None,
        child: RunRecord | None = None,
    ) -> Repository:
        """Plans one repository, and adds the files that its folder may ignore to `inputs`."""
        repository = Repository(address=listed.stored)
        options = self.options | {"workspace": listed.address, "branch": parent.config.branch}
        child, earlier = await self._to_resume(child)
        if old and child and earlier:
            if listed.stored.partition("#")[2] != old.address.partition("#")[2]:
                raise invalid_argument(f"a resume keeps the ref of {old.address}; list it so")
            repository.earlier = child.run_id
            if _is_done(child, earlier, parent):
                repository.is_done = True
                return repository
            options["workspace"] = None
        elif old and old.source:  # Its fire never got to it.
            return old.model_copy(update={"earlier": None})
        limit = PushCounter(self.runs, self.settings)
        config = await with_workspace(
            parent.config, options, self.settings, workers, earlier, limit
        )
        if child and earlier and not self.force:
            await check_unchanged(config, earlier.config, child)
        inputs.update(config.inputs)
        repository.workspace, repository.start_ref = config.workspace, config.start_ref
        if self.source_of and config.workspace:
            options["workspace"] = repository.address
            repository.source = await self.source_of(config.workspace, options)
        elif folder := await look_at_folder(config):
            repository.fingerprint = folder.fingerprint
        return repository

    async def _to_resume(self, child: RunRecord | None) -> tuple[RunRecord | None, RunSpec | None]:
        """Follows a child that was resumed on its own. One that never started counts as none."""
        if child is None:
            return None, None
        child = await self.runs.newest_successor(child.run_id)
        if not child.settled:
            raise invalid_argument(
                f"run {child.run_id} is still {child.status} there; wait for it, or cancel it"
            )
        spec = await self.runs.spec(child.run_id)
        return (child, spec) if spec.config.workspace else (None, None)


def _is_done(child: RunRecord, spec: RunSpec, parent: RunSpec) -> bool:
    """Returns whether a child did all that the new parent would ask of it."""
    problem = child.changes and child.changes.problem
    if child.status != "completed" or child.agents_failed or child.items_dropped or problem:
        return False
    is_same_branch = parent.config.branch in (None, _branch(spec.config))
    return is_same_branch and _task(spec) == _task(parent)


def _task(spec: RunSpec) -> object:
    bundle, config = spec.bundle, spec.config
    return bundle.script.text, bundle.args, bundle.workflows, config.rights, config.pr


def _branch(config: RunConfig) -> str | None:
    return config.workspace.branch if isinstance(config.workspace, GitWorkspace) else None

"""`engine.schedules`: adds and steers schedules. Workers fire them."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Unpack, get_args

from workflow_engine.client.repositories import ParentPlanner, has_many
from workflow_engine.client.spec import build_spec
from workflow_engine.core.calls import can_edit
from workflow_engine.core.errors import ErrorCode, WorkflowError, invalid_argument
from workflow_engine.core.options import StartOptions, check_options
from workflow_engine.core.runs import RunSpec, new_id
from workflow_engine.core.schedules import (
    Occurrence,
    Overlap,
    Schedule,
    ScheduleSummary,
    WorkspaceSource,
    check_name,
    schedule_not_found,
)
from workflow_engine.core.settings import Settings
from workflow_engine.core.timing import Cron, Interval, Timing, check_timing
from workflow_engine.core.webhooks import check_webhook
from workflow_engine.core.workspaces import FolderWorkspace, GitWorkspace, Workspace
from workflow_engine.machine.git import Git
from workflow_engine.policy.schedules import read_schedule
from workflow_engine.store.pushes import PushCounter
from workflow_engine.store.schedules import ScheduleDraft
from workflow_engine.workspace import resolve_workspace
lazy from workflow_engine.client.engine import BaseEngine

_FOR_ONE_RUN = ("key", "signal", "detach")
_CAPS = ("max_concurrent_agents", "max_total_agents")
_POLL_SECONDS = 0.1
_TRIGGER_PATIENCE_MS = 30_000


class Schedules:
    def __init__(self, engine: BaseEngine) -> None:
        self._engine = engine
        self._store = engine.store

    async def add(
        self,
        name: str,
        script: str,
        *,
        cron: str | None = None,
        tz: str | None = None,
        every: str | None = None,
        overlap: Overlap = "skip",
        **options: Unpack[StartOptions],
    ) -> ScheduleSummary:
        """Makes every check of a start, and stores the script as it is now."""
        require_fleet(self._engine.settings)
        webhook = options.pop("webhook", None)
        _check_choices(name, overlap, options)
        now = await self._store.runs.now()
        timing = check_timing(cron, tz, every, now)
        options["parent"] = options.get("parent") or f"schedule:{name}"
        spec = await self._plan(name, script, check_options(options))
        workspace = spec.config.workspace
        schedule = Schedule(
            name=name,
            workflow=spec.bundle.meta.name,
            timing=timing,
            overlap=overlap,
            source=await _source(name, workspace, options) if workspace else None,
            webhook=None if webhook is None else check_webhook(webhook),
            workspaces=_addresses(spec),
            added_at=now,
        )
        schedule.resume(now)
        if not await self._store.schedules.add(ScheduleDraft(schedule, now), spec):
            raise invalid_argument(
                f"there is a schedule {name!r} already; change it with `wfe schedule update`"
            )
        return schedule.summary()

    async def update(
        self,
        name: str,
        script: str | None = None,
        *,
        cron: str | None = None,
        tz: str | None = None,
        every: str | None = None,
        overlap: Overlap | None = None,
        **options: Unpack[StartOptions],
    ) -> ScheduleSummary:
        """Changes what is given, with every check of `add`, and keeps the rest and the history.

        `pr=False` turns pull requests off, and `webhook=""` removes the webhook.
        """
        options, planned_for = check_options(options), None
        webhook = options.pop("webhook", None)
        while True:
            draft = await self._read(name)
            schedule = draft.schedule
            # Planning is slow, so it is repeated after another update, but not after a mere fire.
            if planned_for != (version := (schedule.added_at, schedule.revision)):
                schedule.overlap = overlap or schedule.overlap
                spec, source = await self._plan_again(schedule, script, options)
                planned_for = version
                continue
            schedule.retime(_new_timing(schedule.timing, cron, tz, every, draft.now), draft.now)
            if webhook is not None:
                schedule.report_to(check_webhook(webhook) if webhook else None)
            schedule.workflow, schedule.source = spec.bundle.meta.name, source
            schedule.workspaces = _addresses(spec)
            schedule.overlap = overlap or schedule.overlap
            schedule.revision = new_id()
            if await self._store.schedules.add(draft, spec):
                return schedule.summary()

    async def list(self) -> list[ScheduleSummary]:
        """Returns the schedules in order of name. An embedded engine has none."""
        names = await self._store.schedules.names()
        drafts = await asyncio.gather(*(read_schedule(self._store, name) for name in names))
        return [draft.schedule.summary() for draft in drafts if draft]

    async def get(self, name: str) -> ScheduleSummary:
        return (await self._read(name)).schedule.summary()

    async def pause(self, name: str) -> ScheduleSummary:
        """Stops the schedule firing. A run that is going goes on."""
        return await self._change(name, lambda draft: draft.schedule.pause())

    async def resume(self, name: str) -> ScheduleSummary:
        """Lets the schedule fire again, without catching up for the pause."""
        return await self._change(name, lambda draft: draft.schedule.resume(draft.now))

    async def trigger(self, name: str) -> Occurrence:
        """Fires now, even if paused, under the overlap policy.

        The fire that it returns is still waiting if an earlier run is in its way, or no worker
        takes it up in time.
        """
        fire_id = new_id()

        def admit(draft: ScheduleDraft) -> None:
            if all(fire.id != fire_id for fire in draft.schedule.fires):  # a reply can be lost
                draft.schedule.admit(Occurrence(id=fire_id, time=draft.now, cause="trigger"))

        await self._change(name, admit)
        while True:
            draft = await self._read(name)
            fire = next((fire for fire in draft.schedule.fires if fire.id == fire_id), None)
            if fire is None:  # another schedule has taken its name
                raise schedule_not_found(name)
            is_about_to_start = fire.status == "waiting" and draft.schedule.startable
            is_in_time = draft.now < fire.time + _TRIGGER_PATIENCE_MS
            if not (is_about_to_start and is_in_time and await self._store.fleet.workers()):
                return fire
            await asyncio.sleep(_POLL_SECONDS)

    async def remove(self, name: str) -> None:
        """Deletes the schedule. Its runs go on, and its branch stays."""
        await self._read(name)
        await self._store.schedules.remove(name)

    async def _read(self, name: str) -> ScheduleDraft:
        if draft := await read_schedule(self._store, check_name(name)):
            return draft
        raise schedule_not_found(name)

    async def _plan(
        self, name: str, script: str | None, options: StartOptions, earlier: RunSpec | None = None
    ) -> RunSpec:
        settings, host = self._engine.settings, self._engine.host
        if not has_many(options, earlier):
            return await build_spec(
                script,
                options,
                settings,
                host,
                earlier,
                push_limit=PushCounter(self._store.runs, settings),
            )
        source_of = partial(_source, name)
        planner = ParentPlanner(settings, host, self._store.runs, options, source_of=source_of)
        return await planner.plan(script, earlier)

    async def _plan_again(
        self, schedule: Schedule, script: str | None, given: StartOptions
    ) -> tuple[RunSpec, WorkspaceSource | None]:
        """Plans as a resume does, which keeps whatever is not given anew."""
        if not (old := await self._store.schedules.spec(schedule.name)):
            raise schedule_not_found(schedule.name)
        options, workspace = await _with_kept_options(given, schedule.source, old)
        _check_choices(schedule.name, schedule.overlap, options)
        switches = {"pr": options["pr"], "cache": options.get("cache", old.config.cache)}
        config = old.config.model_copy(update={"workspace": workspace, **switches})
        if script is not None:  # What a new script can reach is read anew.
            bundle = old.bundle.model_copy(update={"workflows": {}})
            earlier = RunSpec(bundle, config.model_copy(update={"agent_types": {}}))
        else:
            earlier = RunSpec(old.bundle, config)
        spec = await self._plan(schedule.name, script, options, earlier)
        caps = {cap: getattr(old.config.limits, cap) for cap in _CAPS if given.get(cap) is None}
        limits = spec.config.limits.model_copy(update=caps)
        spec = RunSpec(spec.bundle, spec.config.model_copy(update={"limits": limits}))
        workspace = spec.config.workspace
        return spec, await _source(schedule.name, workspace, options) if workspace else None

    async def _change(self, name: str, edit: Callable[[ScheduleDraft], None]) -> ScheduleSummary:
        while True:
            edit(draft := await self._read(name))
            if await self._store.schedules.save(draft):
                return draft.schedule.summary()


def require_fleet(settings: Settings) -> None:
    if not settings.redis_url:
        raise WorkflowError(
            ErrorCode.SETTINGS_INVALID,
            "schedules need WFE_REDIS_URL, since something must be running to fire them; "
            "set it, and start a `wfe worker`",
        )


def _addresses(spec: RunSpec) -> list[str] | None:
    return [repository.address for repository in spec.config.repositories] or None


def _check_choices(name: str, overlap: Overlap, options: StartOptions) -> None:
    check_name(name)
    if overlap not in get_args(Overlap):
        raise invalid_argument(f"overlap is one of {', '.join(get_args(Overlap))}, not {overlap!r}")
    if given := [option for option in _FOR_ONE_RUN if options.get(option)]:
        raise invalid_argument(f"{given[0]} is for a single run; leave it out of a schedule")
    if options.get("branch") and not can_edit(options.get("allow")):
        raise invalid_argument(
            "--branch is for a schedule that writes; add --allow, or read a branch with "
            "--workspace URL#BRANCH"
        )


def _new_timing(
    old: Timing, cron: str | None, tz: str | None, every: str | None, now: int
) -> Timing:
    if isinstance(old, Cron) and every is None:
        cron, tz = old.cron if cron is None else cron, old.tz if tz is None else tz
    elif isinstance(old, Interval) and cron is None and every in (None, old.every):
        every, now = old.every, old.since
    return check_timing(cron, tz, every, now)


async def _with_kept_options(
    given: StartOptions, source: WorkspaceSource | None, old: RunSpec
) -> tuple[StartOptions, Workspace | None]:
    """Fills in the options that a resume would not keep, and returns the workspace too."""
    options = given.copy()
    if options.setdefault("dry_run", old.config.dry_run) != old.config.dry_run:
        raise invalid_argument(
            "a dry run keeps no workspace, rights or provider, so a schedule cannot change to or "
            "from one; remove it, and add it again"
        )
    options.setdefault("pr", old.config.pr)
    options.setdefault("pause_after", old.config.pause_after)
    if options.get("allow") is None:
        options["allow"] = old.config.rights
    if has_many(options, old):
        kept = source.branch if source else old.config.branch
        options["branch"] = options.get("branch") or (kept if can_edit(options["allow"]) else None)
        return options, None
    asked = str(options.get("workspace") or (source.address if source else "none"))
    workspace = await resolve_workspace(
        asked, cwd=Path.cwd(), fleet=True, branch=None, writes=False
    )
    options["workspace"] = asked
    if source and isinstance(workspace, GitWorkspace) and can_edit(options["allow"]):
        options["branch"] = options.get("branch") or source.branch
    return options, workspace


async def _source(name: str, workspace: Workspace, options: StartOptions) -> WorkspaceSource:
    if isinstance(workspace, FolderWorkspace):
        return WorkspaceSource(workspace=workspace, address=workspace.path)
    if not (asked := str(options.get("workspace") or "")):
        current = await Git.as_user(Path.cwd()).ask("branch", "--show-current")
        asked = f"{workspace.url}#{current or ''}"
    branch = (workspace.branch or f"wfe/schedule/{name}") if workspace.writable else None
    # The plan's checks did not cover the ref and the branch that were filled in here.
    await resolve_workspace(asked, cwd=Path.cwd(), fleet=True, branch=branch, writes=False)
    ref = asked.partition("#")[2] or "HEAD"
    return WorkspaceSource(workspace=workspace, address=f"{workspace.url}#{ref}", branch=branch)

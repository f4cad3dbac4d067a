"""Changing a schedule."""

import asyncio

import pytest

from tests.runtime.schedules.history import YEARLY, fires_of, result_of
from tests.support.lab import META
from tests.support.repositories import Repository
from workflow_engine import WorkflowError

ECHO = {"meta": META, "subagent_provider": "echo"}


async def test_what_is_not_given_stays_and_so_does_the_history(fleet, engine, schedules):
    fleet.add_worker()
    options = {"args": 7, "budget": 50, "max_total_agents": 3, **ECHO}
    added = await schedules.add("n", "return args", cron=YEARLY, tz="Asia/Tokyo", **options)
    await schedules.trigger("n")
    await fires_of(schedules, "n", "completed")

    script = fleet.lab.write("double.js", "return args * 2")
    updated = fleet.lab.json("schedule", "update", "n", script, "--overlap", "queue")
    assert (updated["nextTimes"], updated["overlap"]) == (added.next_times, "queue")
    assert (await result_of(engine, await schedules.trigger("n"))).value == 14
    await schedules.update("n", args=8, cron="0 0 2 1 *")
    assert (await result_of(engine, await schedules.trigger("n"))).value == 16

    summary, config = await schedules.get("n"), (await engine.store.schedules.spec("n")).config
    assert (summary.when, summary.overlap) == ("At 00:00 on January 2 (Asia/Tokyo)", "queue")
    assert len(summary.fires) == 3 and summary.next_times != added.next_times
    assert (config.budget, config.limits.max_total_agents, config.parent) == (50, 3, "schedule:n")


async def test_a_refused_update_changes_nothing(engine, schedules):
    added = await schedules.add("n", "return 1", every="9w", **ECHO)
    spec = await engine.store.schedules.spec("n")
    for options, message in [
        ({"script": "return ("}, "does not parse"),
        ({"cron": "nightly"}, "no cron expression"),
        ({"tz": "UTC"}, "--tz goes with --cron"),
        ({"overlap": "stack"}, "overlap is one of"),
        ({"webhook": "https://example.com"}, "and no URL"),
        ({"key": "k"}, "for a single run"),
        ({"subagent_provider": "nobody"}, "unknown provider"),
        ({"pr": True}, "--pr needs"),
        ({"dry_run": True}, "add it again"),
        ({"name": "other"}, "no schedule 'other'"),
    ]:
        with pytest.raises(WorkflowError, match=message):
            await schedules.update(**{"name": "n", "args": 1} | options)
    assert (await schedules.update("n"), await engine.store.schedules.spec("n")) == (added, spec)


async def test_updates_at_once_all_count_and_a_pause_stays(engine, schedules):
    await schedules.add("n", "return 1", every="9w", webhook="ops", **ECHO)
    await schedules.pause("n")
    changes = [{"budget": 5}, {"args": 2}, {"every": "1d", "webhook": ""}]
    await asyncio.gather(*(schedules.update("n", **change) for change in changes))
    summary, spec = await schedules.get("n"), await engine.store.schedules.spec("n")
    assert (summary.paused, summary.when, summary.webhook) == (True, "Every 1d", None)
    assert (spec.config.budget, spec.bundle.args) == (5, "2")


async def test_the_workspace_and_branch_change_apart(fleet, schedules, tmp_path):
    fleet.add_worker(settings='workspaces = ["*"]\nallow = ["write"]')
    one, two = (Repository.create(tmp_path / name, {"a": "a"}) for name in ("one", "two"))
    options = {"workspace": f"{one.url}#main", "allow": ["write"], "branch": "work", **ECHO}
    await schedules.add("n", "return 1", cron=YEARLY, **options)
    for change, expected in [
        ({"args": 1}, (f"{one.url}#main", "work")),
        ({"workspace": two.url}, (f"{two.url}#HEAD", "work")),
        ({"allow": []}, (f"{two.url}#HEAD", None)),
        ({"allow": ["write"]}, (f"{two.url}#HEAD", "wfe/schedule/n")),
        ({"allow": [], "workspace": "none"}, (None, None)),
    ]:
        summary = await schedules.update("n", **change)
        assert (summary.workspace, summary.branch) == expected

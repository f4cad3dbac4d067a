"""`wfe schedule`, and what it refuses."""

import pytest

from tests.runtime.schedules.history import YEARLY
from tests.support.lab import META
from workflow_engine import WorkflowError

REFUSALS = [
    ({"cron": "61 * * * *"}, "no cron expression .bad minute"),
    ({"cron": "0 0 30 2 *"}, "no cron expression"),
    ({"cron": "nightly"}, "no cron expression"),
    ({"cron": YEARLY, "tz": "Mars/Olympus"}, "no time zone"),
    ({"cron": YEARLY, "tz": "../zone"}, "no time zone"),
    ({}, "either --cron"),
    ({"cron": YEARLY, "every": "5s"}, "either --cron"),
    ({"every": "0s"}, "no interval"),
    ({"every": "5s", "tz": "UTC"}, "--tz goes with --cron"),
    ({"every": "5s", "name": "a/../{b}"}, "no schedule name"),
    ({"every": "5s", "script": "return ("}, "does not parse"),
    ({"every": "5s", "overlap": "stack"}, "overlap is one of"),
    ({"every": "5s", "key": "k"}, "for a single run"),
    ({"every": "5s", "branch": "b"}, "a schedule that writes"),
    ({"every": "5s", "subagent_provider": "nobody"}, "unknown provider"),
    ({"every": "5s", "webhook": "https://example.com/s3cret"}, "^(?!.*s3cret).*and no URL"),
]


async def test_bad_input_is_refused_when_it_is_added_and_leaves_nothing(fleet, schedules):
    good = {"name": "n", "script": "return 1", "meta": META, "subagent_provider": "echo"}
    for options, message in REFUSALS:
        with pytest.raises(WorkflowError, match=message):
            await schedules.add(**good | options)
    assert not fleet.leaked_keys()


def test_schedules_need_a_fleet(lab):
    done = lab.wfe("schedule", "list")
    assert done.returncode == 2 and "schedules need WFE_REDIS_URL" in done.stderr


def test_a_schedule_is_added_paused_triggered_resumed_and_removed(fleet):
    fleet.add_worker()
    lab = fleet.lab
    script = lab.write("report.js", "return [args, Date.now()]")
    add = ["schedule", "add", "report", script, "--cron", YEARLY, "--tz", "Asia/Tokyo"]
    added = lab.json(*add, "--args", "7")
    assert added["when"] == "At 00:00 on January 1 (Asia/Tokyo)"
    assert "already" in lab.json(*add)["error"]
    assert "paused" in lab.wfe("schedule", "pause", "report").stdout

    fire = lab.json("schedule", "trigger", "report")
    assert lab.json("result", fire["runId"], "--wait")["value"] == [7, fire["time"]]
    assert f"trigger  completed  {fire['runId']}" in lab.wfe("schedule", "show", "report").stdout
    assert lab.json("schedule", "resume", "report")["nextTimes"] == added["nextTimes"]
    assert lab.wfe("schedule", "list").stdout.split()[-1] == "completed"

    assert lab.json("schedule", "remove", "report") == {"removed": "report"}
    assert "there is no schedule 'report'" in lab.wfe("schedule", "trigger", "report").stderr

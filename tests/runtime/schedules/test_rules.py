"""When schedules fire and what each fire does, with no Redis."""

from datetime import datetime
from itertools import islice, pairwise
from typing import get_args
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workflow_engine.core.schedules import FIRES_KEPT, Occurrence, Overlap, Schedule
from workflow_engine.core.timing import Cron, Interval, latest

BERLIN = "Europe/Berlin"
HOUR = 3_600_000


def at(text):
    return int(datetime.fromisoformat(text).timestamp()) * 1000


def next_three(cron, after):
    times = islice(Cron(cron=cron, tz=BERLIN).after(at(after)), 3)
    return [f"{datetime.fromtimestamp(t / 1000, ZoneInfo(BERLIN)):%d %H:%M%z}" for t in times]


def schedule_of(timing, now, overlap="allow"):
    schedule = Schedule(name="s", workflow="w", timing=timing, overlap=overlap, added_at=now)
    schedule.resume(now)
    return schedule


def test_a_time_that_spring_leaves_out_fires_once_when_the_clocks_have_jumped():
    expected = ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]
    assert next_three("30 2 * * *", "2027-03-27T00:00+01:00") == expected


def test_a_time_that_autumn_repeats_fires_only_the_first_time():
    expected = ["30 02:30+0200", "31 02:30+0200", "01 02:30+0100"]
    assert next_three("30 2 * * *", "2027-10-30T00:00+02:00") == expected
    assert next_three("30 2 * * *", "2027-10-31T02:10+01:00")[0] == "01 02:30+0100"


def test_an_hourly_schedule_fires_in_both_passes_of_the_repeated_hour():
    expected = ["31 02:00+0200", "31 02:00+0100", "31 03:00+0100"]
    assert next_three("0 * * * *", "2027-10-31T01:30+02:00") == expected


def test_a_year_of_missed_minutes_gives_one_catch_up_for_the_latest():
    schedule = schedule_of(Cron(cron="* * * * *", tz=BERLIN), at("2027-01-01T00:00Z"))
    schedule.come_due(at("2028-01-01T12:00:30Z"), "id")
    assert [(f.cause, f.time) for f in schedule.fires] == [("catch-up", at("2028-01-01T12:00Z"))]
    assert schedule.next_time == at("2028-01-01T12:01Z")


def test_a_webhook_that_stays_down_is_given_up_after_six_tries():
    schedule = schedule_of(Interval(every="1d", since=0), 0)
    schedule.webhook, schedule.fires = (
        "ops",
        [Occurrence(id="f", time=0, cause="due", status="failed")],
    )
    seconds = []
    while schedule.unreported:
        [fire] = schedule.unreported
        seconds.append((fire.webhook_due or 0) // 1000)
        fire.note_report("HTTP 500", seconds[-1] * 1000)
    assert (seconds, fire.webhook) == ([0, 1, 11, 71, 671, 4271], "not delivered: HTTP 500")


@settings(max_examples=60)
@given(
    cron=st.sampled_from(["30 2 * * *", "0,30 1-3 * * *", "*/20 * * * *", "0 0 * * *"]),
    change=st.sampled_from(
        [
            (BERLIN, "2027-03-28T01:00Z"),
            (BERLIN, "2027-10-31T01:00Z"),
            ("America/Santiago", "2027-09-05T04:00Z"),
            ("America/New_York", "2027-11-07T06:00Z"),
        ]
    ),
    gaps=st.lists(st.integers(0, 2 * HOUR), max_size=12),
)
def test_whenever_workers_look_around_a_clock_change_no_time_fires_twice(cron, change, gaps):
    timing, now = Cron(cron=cron, tz=change[0]), at(change[1]) - 4 * HOUR
    times, schedule = list(islice(timing.after(now), 100)), schedule_of(timing, now)
    for gap in gaps:
        schedule.come_due(now := now + gap, "id")
        assert schedule.next_time == min(time for time in times if time > now)
        if passed := [time for time in times if time <= now]:
            assert schedule.fires[-1].time == passed[-1] == latest(timing, now)
    assert all(first.time < second.time for first, second in pairwise(schedule.fires))


@pytest.mark.parametrize("overlap", [word for word in get_args(Overlap) if word != "allow"])
def test_behind_a_long_run_at_most_one_fire_waits_and_the_history_stays_short(overlap):
    schedule = schedule_of(Interval(every="1s", since=0), 0, overlap)
    schedule.admit(Occurrence(id="long", time=0, cause="trigger", status="running", run_id="long"))
    for second in range(1, 201):
        schedule.come_due(second * 1000, str(second))
    waiting = {"skip": [], "queue": ["1"], "replace": ["200"]}[overlap]
    assert [fire.id for fire in schedule.waiting] == waiting
    assert [fire.id for fire in schedule.running] == ["long"] and not schedule.startable
    assert len(schedule.fires) <= FIRES_KEPT + 2

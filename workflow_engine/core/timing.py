"""When a schedule fires. Times are milliseconds since the epoch."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import count, takewhile
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.models import JsonModel

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds_in(span: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}[smhdw]", span):
        raise invalid_argument(
            f"{span!r} is no length of time; write a number and s, m, h, d or w, such as 30d"
        )
    return int(span[:-1]) * _SECONDS[span[-1]]


class Cron(JsonModel):
    cron: str
    tz: str

    def __str__(self) -> str:
        return f"{CronSim(self.cron, datetime.min).explain()} ({self.tz})"

    def after(self, time: int) -> Iterator[int]:
        for moment in CronSim(self.cron, datetime.fromtimestamp(time // 1000, ZoneInfo(self.tz))):
            # From within a repeated hour, cronsim also gives the times of its first pass.
            if (later := int(moment.timestamp()) * 1000) > time:
                yield (time := later)


class Interval(JsonModel):
    every: str
    since: int

    def __str__(self) -> str:
        return f"Every {self.every}"

    def after(self, time: int) -> Iterator[int]:
        step = seconds_in(self.every) * 1000
        return count(time + step - (time - self.since) % step, step)


Timing = Cron | Interval


def latest(timing: Timing, now: int) -> int:
    """Returns the last time up to `now`. It doubles its search, so a long outage costs little."""
    span = 1000
    while not (times := list(takewhile(lambda time: time <= now, timing.after(now - span)))):
        span *= 2
    return times[-1]


def check_timing(cron: str | None, tz: str | None, every: str | None, now: int) -> Timing:
    if cron is not None and every is None:
        return _check_cron(Cron(cron=cron, tz="UTC" if tz is None else tz), now)
    if cron is not None or every is None:
        raise invalid_argument("say when with either --cron '0 2 * * *' or --every 30m")
    if tz is not None:
        raise invalid_argument("--tz goes with --cron; an interval is the same in every zone")
    if not re.fullmatch(r"[1-9][0-9]{0,5}[smh]|[1-9][0-9]{0,2}[dw]", every):
        raise invalid_argument(
            f"{every!r} is no interval; write a number above 0 and s, m, h, d or w, such as 30m"
        )
    return Interval(every=every, since=now)


def _check_cron(timing: Cron, now: int) -> Cron:
    # `localtime` is among the names, and would differ from one worker to the next.
    if timing.tz not in available_timezones() - {"localtime"}:
        raise invalid_argument(f"{timing.tz!r} is no time zone; use a name such as Europe/Berlin")
    try:
        next(timing.after(now))
    except (CronSimError, ValueError, StopIteration) as error:
        raise invalid_argument(
            f"{timing.cron!r} is no cron expression ({str(error).lower() or 'it never matches'}); "
            "write minute, hour, day, month and weekday, such as '0 2 * * *'"
        ) from None
    return timing

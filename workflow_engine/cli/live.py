"""The view of a run on a terminal: phases and running agents below, news scrolling above."""

import asyncio
import sys
import time
from collections import Counter
from itertools import islice

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from workflow_engine.api import Run
from workflow_engine.cli import wording
from workflow_engine.cli.terminal import one_line, printable
from workflow_engine.core import events
from workflow_engine.core.results import Usage

_FRAME_SECONDS = 0.1
_MAX_ROWS = 8
_NO_PHASE = "agents"
_STYLES = {
    "running": "cyan",
    "completed": "green",
    "reused": "green",
    "failed": "red",
    "cancelled": "yellow",
}


async def show_live(run: Run) -> None:
    board = _Board(run)
    console = Console(file=sys.stderr, highlight=False)
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:

        def draw() -> None:
            if news := board.take_news():
                console.print(Group(*news))
            live.update(board.render(), refresh=True)

        async def keep_drawing() -> None:
            while True:
                draw()
                await asyncio.sleep(_FRAME_SECONDS)

        drawing = asyncio.create_task(keep_drawing())
        try:
            async for event in run.events():
                board.add(event)
        finally:
            drawing.cancel()
        draw()


class _Board:
    def __init__(self, run: Run) -> None:
        self._title = one_line(run.meta.name), run.id
        self._phases = {phase.title: Counter[str]() for phase in run.meta.phases or ()}
        self._running: dict[int, events.AgentStart] = {}
        self._usage = Usage()
        self._started_at = time.time() * 1000
        self._ended_at: int | None = None
        self._news: list[Text] = []

    def add(self, event: events.Event) -> None:
        match event:
            case events.Start():
                self._started_at = event.time
                self._news.append(Text(printable(wording.workspace_line(event)), "dim"))
            case events.PhaseChange():
                self._counts(event.title)
            case events.Log():
                self._news.append(Text(printable(event.message)))
            case events.AgentStart():
                self._running[event.seq] = event
                self._counts(event.phase)["running"] += 1
            case events.AgentRetry():
                self._news.append(Text(wording.event_line(event), "yellow"))
            case events.AgentEnd():
                self._end_call(event)
            case events.End():
                self._ended_at = event.time

    def take_news(self) -> list[Text]:
        news, self._news = self._news, []
        return news

    def render(self) -> Group:
        now = self._ended_at or time.time() * 1000
        name, run_id = self._title
        figures = [run_id, wording.duration(now - self._started_at), str(self._usage)]
        heading = Text.assemble((name, "bold"), "  ", (" · ".join(filter(None, figures)), "dim"))
        phases = Table.grid(padding=(0, 2), pad_edge=True)
        for title, counts in list(self._phases.items())[-_MAX_ROWS:]:
            states = (
                Text(f"{counts[s]:,} {s}", style) for s, style in _STYLES.items() if counts[s]
            )
            label = Text(one_line(title, 40), "" if counts else "dim")
            phases.add_row(label, Text(" · ").join(states))
        return Group(heading, phases, *self._running_lines(now))

    def _running_lines(self, now: float) -> list[Text]:
        lines = [
            f"    #{start.seq} {one_line(start.label, 60)}  {wording.duration(now - start.time)}"
            for start in islice(self._running.values(), _MAX_ROWS)
        ]
        if len(self._running) > _MAX_ROWS:
            lines.append(f"    and {len(self._running) - _MAX_ROWS:,} more")
        return [Text(line, "dim", no_wrap=True, overflow="ellipsis") for line in lines]

    def _end_call(self, end: events.AgentEnd) -> None:
        self._running.pop(end.seq, None)
        counts = self._counts(end.phase)
        counts["running"] -= 1
        counts["reused" if end.reused else end.outcome] += 1
        if not end.reused:
            self._usage += end.usage
        if end.error or end.branch:
            self._news.append(Text(wording.event_line(end), _STYLES[end.outcome]))

    def _counts(self, phase: str | None) -> Counter[str]:
        return self._phases.setdefault(phase or _NO_PHASE, Counter())

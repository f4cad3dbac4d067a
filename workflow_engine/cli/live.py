"""The view of a run on a terminal: phases and running agents below, news scrolling above."""

import asyncio
import sys
import time
from collections.abc import Callable
from itertools import islice

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from workflow_engine.api import Run
from workflow_engine.cli import wording
from workflow_engine.cli.terminal import one_line, printable
from workflow_engine.client.progress import Progress
from workflow_engine.core import events

_FRAME_SECONDS = 0.1
_COUNT_SECONDS = 0.5
_MAX_ROWS = 8
_NO_PHASE = "agents"
_STYLES = {
    "running": "cyan",
    "completed": "green",
    "reused": "green",
    "exited": "yellow",
    "failed": "red",
    "cancelled": "yellow",
}


async def show_live(run: Run, is_prompting: Callable[[], bool]) -> None:
    """Shows the run until it ends, and makes way while the person types an answer."""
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
                if is_prompting():
                    live.update(Group(), refresh=True)
                    console.show_cursor()
                    while is_prompting():  # noqa: ASYNC110 (it keeps to its frames)
                        await asyncio.sleep(_FRAME_SECONDS)

        async def keep_counting() -> None:
            while True:
                board.counts = str((await run.status()).counts)
                await asyncio.sleep(_COUNT_SECONDS)

        tasks = [asyncio.create_task(keep_drawing()), asyncio.create_task(keep_counting())]
        try:
            async for event in run.events():
                board.add(event)
        finally:
            for task in tasks:
                task.cancel()
        draw()


class _Board:
    def __init__(self, run: Run) -> None:
        self._title = one_line(run.meta.name), run.id
        self._progress = Progress()
        self.counts = ""
        self._news: list[Text] = []

    def add(self, event: events.Event) -> None:
        self._progress.add(event)
        match event:
            case events.Start():
                self._news.append(Text(printable(wording.workspace_line(event)), "dim"))
            case events.Log():
                self._news.append(Text(printable(event.message)))
            case events.AgentRetry():
                self._news.append(Text(wording.event_line(event), "yellow"))
            case events.AgentEnd() if event.exit_code:
                self._news.append(Text(wording.event_line(event), _STYLES["exited"]))
            case events.AgentEnd() if event.error or event.branch:
                self._news.append(Text(wording.event_line(event), _STYLES[event.outcome]))

    def take_news(self) -> list[Text]:
        news, self._news = self._news, []
        return news

    def render(self) -> Group:
        progress = self._progress
        now = progress.ended_at or time.time() * 1000
        name, run_id = self._title
        figures = [
            run_id,
            wording.duration(now - progress.start.time if progress.start else 0),
            "" if progress.ended_at else self.counts,
            str(progress.usage),
        ]
        heading = Text.assemble((name, "bold"), "  ", (" · ".join(filter(None, figures)), "dim"))
        phases = Table.grid(padding=(0, 2), pad_edge=True)
        for title, counts in list(progress.states.items())[-_MAX_ROWS:]:
            states = (
                Text(f"{counts[s]:,} {s}", style) for s, style in _STYLES.items() if counts[s]
            )
            label = Text(one_line(title or _NO_PHASE, 40), "" if counts else "dim")
            phases.add_row(label, Text(" · ").join(states))
        return Group(heading, phases, *self._running_lines(now))

    def _running_lines(self, now: float) -> list[Text]:
        running = self._progress.open
        lines = [
            f"    #{call.seq} {one_line(call.label, 60)}  "
            + wording.duration(now - (call.started_at or now))
            for call in islice(running.values(), _MAX_ROWS)
        ]
        if len(running) > _MAX_ROWS:
            lines.append(f"    and {len(running) - _MAX_ROWS:,} more")
        return [Text(line, "dim", no_wrap=True, overflow="ellipsis") for line in lines]

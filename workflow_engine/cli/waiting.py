"""Tells the person at the terminal what a run waits for, and takes their answers."""

import asyncio
import json
import os
import sys
from contextlib import suppress

from workflow_engine.api import Run
from workflow_engine.cli.terminal import one_line, say
from workflow_engine.client.answers import typed_answer
from workflow_engine.core.errors import WorkflowError
from workflow_engine.core.results import Question, RunSummary

_POLL_SECONDS = 0.5
_POLLS_BEFORE_HOLDUP = 6  # most holdups pass before they are worth a line
_MAX_SCHEMA_LENGTH = 300


class Attendant:
    def __init__(self, run: Run) -> None:
        self.is_prompting = False
        self._run = run
        self._shown: set[int] = set()
        self._holdup: str | None = None
        self._can_read = _is_in_foreground()

    async def attend(self) -> None:
        """Goes on until it is cancelled."""
        polls = 0
        while True:
            summary = await self._run.status()
            polls += 1
            if summary.status == "paused" or polls % _POLLS_BEFORE_HOLDUP == 0:
                self._tell_holdup(summary)
            self.is_prompting = bool(summary.questions) and self._can_read
            if self.is_prompting:
                await self._prompt(summary.questions[0])
            else:
                for question in summary.questions:
                    self._show(
                        question, f"Answer with: wfe answer {self._run.id} {question.seq} ANSWER"
                    )
                await asyncio.sleep(_POLL_SECONDS)

    def _tell_holdup(self, summary: RunSummary) -> None:
        if summary.holdup not in (None, self._holdup) and summary.status != "waiting":
            say(f"waiting: {summary.holdup}")
        self._holdup = summary.holdup

    def _show(self, question: Question, how: str) -> None:
        if question.seq not in self._shown:
            self._shown.add(question.seq)
            say(f"Question {question.seq}: {question.question}")
            if question.answer_schema is not None:
                schema = one_line(json.dumps(question.answer_schema), _MAX_SCHEMA_LENGTH)
                say(f"Its schema: {schema}")
            say(how)

    async def _prompt(self, question: Question) -> None:
        if question.seq not in self._shown:
            await asyncio.sleep(_POLL_SECONDS)  # for the live view to make way
            self._show(question, "Type your answer, and press Enter.")
        line = await _typed_line(_POLL_SECONDS)
        if line == "":
            self._can_read = False
            self._shown.remove(question.seq)
        elif line and line.strip():
            try:
                await self._run.answer(
                    question.seq, typed_answer(line.strip(), question.answer_schema)
                )
            except WorkflowError as error:
                say(error.message)


def _is_in_foreground() -> bool:
    """Returns whether stdin is a terminal that can be read without stopping this process."""
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return False


async def _typed_line(seconds: float) -> str | None:
    """Returns the next line, an empty string at the end of input, or None if the time passes."""
    loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, is_ready.set)
    try:
        await asyncio.wait_for(is_ready.wait(), seconds)
    except TimeoutError:
        return None
    finally:
        loop.remove_reader(sys.stdin)
    return sys.stdin.readline()

"""One attempt's side of its call's journal: what earlier attempts saved, and what it adds."""

import json
from collections.abc import Sequence
from typing import Any

from workflow_engine.core.values import well_formed
from workflow_engine.providers.protocol import Feedback
from workflow_engine.store.journal import JournalEntry, JournalPiece
from workflow_engine.store.records import TranscriptStep
from workflow_engine.workspace import GitError, PrivateWorkDir, WorkDir

_MAX_STEP_LENGTH = 20_000
_MAX_STEPS_LENGTH = 1_000_000
_IGNORED_FILES_ARE_GONE = (
    "Your work has moved to a fresh checkout. Your edits are there, uncommitted, but git-ignored "
    "files that you made, such as build output, are not. Make them again if you need them."
)


class Journal:
    def __init__(self, entries: Sequence[JournalEntry], head: str | None) -> None:
        self.saved: list[Any] = []
        self.head = head
        """The commit to check out: the one that the saved edits start from, or else the run's."""
        self.has_acted = False
        self.feedback_count = 0
        """How often the agent's answer has been sent back to it."""
        self.is_whole = True
        """Whether another worker could go on from the last turn."""
        self._work_dir: WorkDir | None = None
        self._patches: list[bytes] = []
        self._merged: tuple[str, ...] = ()
        self._turns = 0
        self._has_head = False
        self._is_answered = self._has_ignored_files = False
        self._stored = len(entries)
        self._unsent: list[JournalEntry] = []
        self._room = _MAX_STEPS_LENGTH
        for entry in entries:
            if not entry.is_only_for_reading:
                self._take_in(entry)

    async def restore(self, work_dir: WorkDir) -> None:
        """Brings a fresh checkout of `head` to where the last turn left its files."""
        self._work_dir = work_dir
        if isinstance(work_dir, PrivateWorkDir):
            await work_dir.restore(self._patches, self._merged)
            if self._has_ignored_files and not self._is_answered:
                self._add(JournalEntry(feedback=_IGNORED_FILES_ARE_GONE))

    async def add_turn(self, turn: Any, paths: Sequence[str], acted: bool, is_answer: bool) -> None:
        entry = JournalEntry(turn=json.dumps(turn), is_answer=is_answer, acted=acted or bool(paths))
        if not self._has_head:
            entry.head = self.head
        if entry.acted:
            await self._add_patch(entry, None if acted else paths)
            entry.may_have_ignored_files = acted or entry.patch is None
        self._add(entry)

    async def add_feedback(self, text: str) -> None:
        """Adds what the agent is told when it is asked again. The next request stores it."""
        self._add(JournalEntry(feedback=well_formed(text)))

    async def move_to(self, head: str) -> None:
        """Notes that the checkout now starts from `head`, with whatever edits it holds."""
        entry = JournalEntry(head=head)
        await self._add_patch(entry, None)
        self._add(entry)

    def add_step(self, role: str, text: str) -> None:
        """Adds a step that is only for the transcript, within bounds."""
        if self._room <= 0:
            return
        if len(text) > _MAX_STEP_LENGTH:
            text = f"{text[:_MAX_STEP_LENGTH]}… ({len(text) - _MAX_STEP_LENGTH:,} more characters)"
        self._add(JournalEntry(step=TranscriptStep(role=role, text=well_formed(text))))
        self._room -= len(role) + len(text)
        if self._room <= 0:
            self._add(
                JournalEntry(step=TranscriptStep(role="engine", text="Later steps were not kept."))
            )

    def unsent(self) -> JournalPiece | None:
        """Returns the entries that Redis is not known to have."""
        if not self._unsent:
            return None
        entries = [entry.packed() for entry in self._unsent]
        return JournalPiece(index=self._stored, entries=entries, turns=self._turns, head=self.head)

    def mark_sent(self, piece: JournalPiece | None) -> None:
        if piece and (count := piece.index + len(piece.entries) - self._stored) > 0:
            self._stored += count
            del self._unsent[:count]

    async def _add_patch(self, entry: JournalEntry, paths: Sequence[str] | None) -> None:
        if not (self._work_dir and self.is_whole):
            return
        try:
            entry.patch = await self._work_dir.checkpoint(paths)
            if (merged := await self._work_dir.merged()) != self._merged:
                entry.merged = merged
        except (GitError, OSError) as error:  # The agent may yet tidy up, and finish.
            entry.patch, self.is_whole = None, False
            self.add_step(
                "engine",
                f"This turn's edits are not saved: {error}. "
                "If the worker is lost, the call goes on from the turn before.",
            )

    def _add(self, entry: JournalEntry) -> None:
        entry.is_only_for_reading = not self.is_whole
        self._unsent.append(entry)
        self._take_in(entry)

    def _take_in(self, entry: JournalEntry) -> None:
        if entry.head and not entry.is_only_for_reading:
            self.head, self._patches, self._has_head = entry.head, [], True
        if entry.patch and not self._work_dir:
            self._patches.append(entry.patch)
        if entry.merged is not None:
            self._merged = entry.merged
        if entry.turn is not None:
            self.saved.append(json.loads(entry.turn))
            self._turns += 1
            self._is_answered = entry.is_answer
            self.has_acted |= entry.acted
            self._has_ignored_files |= entry.may_have_ignored_files
        elif entry.feedback == _IGNORED_FILES_ARE_GONE:
            self.saved.append(Feedback(entry.feedback))
            self._has_ignored_files = False
        elif entry.feedback is not None:
            self.saved.append(Feedback(entry.feedback))
            self.feedback_count += 1
            self._is_answered = False

"""A call's journal as it is stored: its turns, their edits and its other steps, in order."""

import zlib

import msgspec

from workflow_engine.core.archive_urls import archive_folder
from workflow_engine.core.settings import Settings
from workflow_engine.store.archive import Archive, ArchiveError
from workflow_engine.store.codec import Record, as_binary
from workflow_engine.store.link import Link
from workflow_engine.store.records import TranscriptStep


class JournalEntry(Record, kw_only=True):
    turn: str | None = None
    """A turn, as JSON that only its provider reads."""
    is_answer: bool = False
    acted: bool = False
    """Whether the turn edited a file, or used a tool with effects of its own."""
    may_have_ignored_files: bool = False
    """Whether the turn may have made files that no patch holds."""
    patch: bytes | None = None
    """The changes to the checkout since the previous patch."""
    head: str | None = None
    """The commit that this and later patches apply to."""
    merged: tuple[str, ...] | None = None
    """The commits of other branches that the call has merged, if this entry changes them."""
    feedback: str | None = None
    step: TranscriptStep | None = None
    is_only_for_reading: bool = False
    """Whether it came after edits that were not saved, so that no call can continue from it."""

    def packed(self) -> msgspec.Raw:
        return as_binary(zlib.compress(msgspec.msgpack.encode(self), 1))


class JournalPiece(Record, kw_only=True):
    """Entries to append. `index` is the first one's, so that a repeat appends nothing."""

    index: int
    entries: list[msgspec.Raw]
    turns: int
    head: str | None = None


def unpack_entry(packed: bytes) -> JournalEntry:
    return msgspec.msgpack.decode(zlib.decompress(packed), type=JournalEntry)


async def read_journal(link: Link, run_id: str, seq: int) -> list[bytes]:
    entries: list[bytes] = []
    while page := await link.request(
        "read_journal", {"runId": run_id, "seq": seq, "first": len(entries)}
    ):
        entries += page
    return entries


async def read_archived(url: str, run_id: str, seq: int, settings: Settings) -> list[JournalEntry]:
    """Reads a journal that was written to the archive at `url`, or says in a step why not.

    The reader's own archive comes first, since an archive can be moved or mounted elsewhere.
    A bucket that the reader's settings do not name is never contacted.
    """
    own = Archive.of(settings)
    archives, problems = [own] if own else [], []
    is_elsewhere = not own or own.url != url
    if is_elsewhere and archive_folder(url):
        archives.append(Archive(url, settings))
    for archive in archives:
        try:
            entries = await archive.read(run_id, seq)
            return [msgspec.msgpack.decode(entry, type=JournalEntry) for entry in entries]
        except ArchiveError as error:
            problems.append(str(error))
    text = f"The transcript is in the archive at {url}"
    text += f", but this process {'; '.join(problems)}." if problems else "."
    if is_elsewhere:
        text += " To read it, set archive_url to that archive, as this machine reaches it."
    return [JournalEntry(step=TranscriptStep(role="engine", text=text))]

"""The archive: a folder or a bucket with one object, `RUN/SEQ.journal`, for each journal."""

import asyncio
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec
lazy from obstore.store import LocalStore, ObjectStore, from_url

from workflow_engine.core.addresses import without_credentials
from workflow_engine.core.archive_urls import archive_folder
from workflow_engine.core.settings import Settings
from workflow_engine.machine.folders import data_folder
from workflow_engine.machine.secrets import mask_secrets

_MAX_CAUSE_LENGTH = 300
_S3_ENDPOINTS = ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
_S3_HEADERS = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")


class ArchiveError(Exception):
    """Says what could not be done to which object, and why. It holds no credentials."""


class Archive:
    def __init__(self, url: str, settings: Settings) -> None:
        self._folder = archive_folder(url)
        self._settings = settings
        self.url = str(self._folder or url)

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        """Returns the archive that the settings name, or the embedded engine's own."""
        if settings.archive_url:
            return cls(settings.archive_url, settings)
        return None if settings.redis_url else cls(str(data_folder(settings) / "archive"), settings)

    async def write(self, run_id: str, seq: int, entries: list[bytes]) -> None:
        """Takes entries as Redis has them, and returns once they would outlive a power failure."""
        name = _object_name(run_id, seq)
        with self._explaining("write", name):
            if self._folder:
                await asyncio.to_thread(self._folder.mkdir, 0o700, parents=True, exist_ok=True)
            await self._objects.put_async(name, await asyncio.to_thread(_as_object, entries))
            if self._folder:
                await asyncio.to_thread(_flush, self._folder / name)

    async def read(self, run_id: str, seq: int) -> list[bytes]:
        """Returns the entries, no longer compressed."""
        name = _object_name(run_id, seq)
        with self._explaining("read", name):
            if self._folder and not await asyncio.to_thread(self._folder.exists):
                raise FileNotFoundError
            response = await self._objects.get_async(name)
            content = await asyncio.to_thread(zlib.decompress, await response.bytes_async())
            return msgspec.msgpack.decode(content, type=list[bytes])

    async def delete(self, run_id: str) -> None:
        with self._explaining("delete", run_id):
            if self._folder:  # obstore would leave the temporary files of a writer that died
                with suppress(FileNotFoundError):
                    await asyncio.to_thread(shutil.rmtree, self._folder / run_id)
                return
            async for page in self._objects.list(run_id, chunk_size=1000):
                await self._objects.delete_async([found["path"] for found in page])

    @cached_property
    def _objects(self) -> ObjectStore:
        if self._folder:
            return LocalStore(self._folder)
        if self.url.startswith("s3:"):
            _check_s3_variables()
        return from_url(
            self.url,
            # Plain HTTP is used only for an endpoint that is written with http://.
            client_options={"allow_http": True, "connect_timeout": timedelta(seconds=3)},
            retry_config={"max_retries": 1, "retry_timeout": timedelta(seconds=10)},
        )

    @contextmanager
    def _explaining(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # obstore raises its own classes and several built-in ones
            cause = _cause_of(mask_secrets(str(error), self._settings))
            if isinstance(error, msgspec.DecodeError | zlib.error):
                cause = "it is damaged"
            elif isinstance(error, FileNotFoundError) and verb == "read":
                cause = "there is no such object"
            raise ArchiveError(f"cannot {verb} {self.url}/{name}: {cause}") from None


def _object_name(run_id: str, seq: int) -> str:
    return f"{run_id}/{seq}.journal"


def _as_object(entries: list[bytes]) -> bytes:
    """Compresses the entries as one, since turns repeat much of each other."""
    return zlib.compress(msgspec.msgpack.encode(list(map(zlib.decompress, entries))))


def _check_s3_variables() -> None:
    """Refuses what obstore would panic at, with no word of the cause."""
    for name, value in os.environ.items():
        if name in _S3_ENDPOINTS and not re.fullmatch(r"https?://[!-~]+", value):
            raise ValueError(f"{name} is no URL; write it as https://HOST")
        if name in _S3_HEADERS and not (value.isascii() and value.isprintable()):
            raise ValueError(f"{name} holds an odd character, such as a line break")


def _cause_of(text: str) -> str:
    """Leaves out a server's reply but for its code, since it may quote the request's signature."""
    if code := re.search(r"<Code>(\w+)</Code>", text):
        return f"the server answered {code[1]}"
    line = re.sub(r"\?\S+|<.*| in [\d.]+[µm]?s\b.*?(?= - )", "", text.partition("\n")[0])
    if reason := re.search(r'kind: \w+,\s+message: "([\w ]+)"', text):  # the system's own words
        line += f" ({reason[1]})"
    return without_credentials(line).strip()[:_MAX_CAUSE_LENGTH]


def _flush(file: Path) -> None:
    """Flushes a file and the folders that lead to it, which obstore does not do."""
    for path in (file, file.parent, file.parent.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

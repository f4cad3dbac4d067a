"""Runs git, either as the user has set it up or sealed off from all of that."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from workflow_engine.core.addresses import without_credentials
from workflow_engine.core.limits import MIB
from workflow_engine.machine.processes import Finished, run_process

MIN_VERSION = (2, 38)  # for `merge-tree --write-tree`
AUTHOR_NAME, AUTHOR_EMAIL = "wfe", "wfe@localhost"

_SEALED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_DEFAULT_REF_FORMAT": "files",
    "GIT_AUTHOR_NAME": AUTHOR_NAME,
    "GIT_AUTHOR_EMAIL": AUTHOR_EMAIL,
    "GIT_COMMITTER_NAME": AUTHOR_NAME,
    "GIT_COMMITTER_EMAIL": AUTHOR_EMAIL,
}
_UNOBTRUSIVE = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS": "",  # Git would open this dialog for any password.
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_OPTIONAL_LOCKS": "0",  # or `git status` would rewrite the user's index
    "LC_ALL": "C",
}
# Set when the engine is started from a git hook, and meant for that hook's repository.
_REPOSITORY_VARIABLE = re.compile(
    r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|NAMESPACE|QUARANTINE_PATH|\w*OBJECT_DIRECTOR\w+)"
)
_OVERRIDES = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.fsync=objects,reference",  # or a power cut could leave a mirror with empty objects
    "core.fsyncMethod=batch",
    "core.quotePath=false",
    "protocol.ext.allow=never",
)


class GitError(Exception):
    """Work in a repository failed. The message holds no credentials."""

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str]
    config: tuple[str, ...] = ()

    @classmethod
    def sealed(cls, folder: Path, *config: str, **env: str) -> Self:
        """For checkouts and commits, which must come out the same on every machine."""
        return cls(folder, {"PATH": os.environ.get("PATH", os.defpath), **_SEALED, **env}, config)

    @classmethod
    def as_user(cls, folder: Path, *config: str, **env: str) -> Self:
        """For remotes, which need the user's credentials, and for the user's own repository."""
        inherited = {k: v for k, v in os.environ.items() if not _REPOSITORY_VARIABLE.fullmatch(k)}
        return cls(folder, {**inherited, **_UNOBTRUSIVE, **env}, config)

    @classmethod
    def offline(cls, folder: Path) -> Self:
        """For reading a repository whose settings a command may have written.

        A partial clone would fetch what it lacks with whatever program those settings name.
        """
        return cls.as_user(folder, GIT_NO_LAZY_FETCH="1", GIT_ALLOW_PROTOCOL="")

    async def text(self, *args: str, stdin: str = "") -> str:
        finished = await self.run(*args, stdin=stdin)
        return finished.stdout.decode(errors="replace").removesuffix("\n")

    async def paths(self, command: str, *args: str) -> list[str]:
        finished = await self.run(command, "-z", *args)
        return os.fsdecode(finished.stdout).split("\0")[:-1]

    async def submodules(self) -> list[str]:
        """Returns their paths from the index, since a command may have deleted `.gitmodules`."""
        entries = await self.paths("ls-files", "--stage")
        return [entry.partition("\t")[2] for entry in entries if entry.startswith("160000")]

    async def ask(self, *args: str) -> str | None:
        """The output of a command that says no by failing."""
        try:
            return await self.text(*args)
        except GitError:
            return None

    async def run(self, *args: str, stdin: str = "", accept: tuple[int, ...] = (0,)) -> Finished:
        config = [word for setting in _OVERRIDES + self.config for word in ("-c", setting)]
        try:
            finished = await run_process(
                ["git", *config, *args],
                cwd=self.folder,
                env=self.env,
                stdin=stdin.encode(errors="replace"),
                max_output_bytes=512 * MIB,
            )
        except OSError as error:
            raise GitError(f"git could not be run: {error}") from None
        if finished.exit_code not in accept or finished.cut:
            said = " ".join(finished.stderr.decode(errors="replace").split())
            raise GitError(f"git {args[0]} failed: {said}")
        return finished


async def create_bare(folder: Path, like: str = "") -> None:
    """Makes an empty repository that can hold the commit `like`."""
    git = Git.sealed(folder)
    version = await git.text("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < MIN_VERSION:
        least = ".".join(map(str, MIN_VERSION))
        raise GitError(f"this is {version}; install git {least} or newer")
    hashing = "sha256" if len(like) == 64 else "sha1"
    await git.run("init", "--bare", "--template=", f"--object-format={hashing}")

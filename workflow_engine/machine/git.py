"""Runs git: as the user has set it up, sealed off from that, or on an untrusted repository."""

import os
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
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
_READ_ONLY = (
    "diff.autoRefreshIndex=false",
    f"diff.orderFile={os.devnull}",
    "i18n.logOutputEncoding=UTF-8",
    "log.showRoot=true",
    "log.showSignature=false",
    "safe.bareRepository=explicit",  # or files that an agent wrote could pass for a repository
)
# A partial clone would fetch what it lacks, with whatever program its settings name.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_FINDS_SETTINGS = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")


class GitError(Exception):
    """Work in a repository failed. The message holds no credentials."""

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str]
    config: tuple[str, ...] = ()
    max_bytes: int = 512 * MIB
    is_sealed: bool = False
    """Whether no setting can make it start a program, such as a credential daemon."""

    @classmethod
    def sealed(cls, folder: Path, *config: str, **env: str) -> Self:
        """Ignores all settings, so that checkouts and commits are the same on every machine."""
        env = {"PATH": os.environ.get("PATH", os.defpath), **_SEALED, **env}
        return cls(folder, env, config, is_sealed=True)

    @classmethod
    def as_user(cls, folder: Path, *config: str, **env: str) -> Self:
        """Uses the user's settings and credentials, as remotes and their own repository need."""
        inherited = {k: v for k, v in os.environ.items() if not _REPOSITORY_VARIABLE.fullmatch(k)}
        return cls(folder, {**inherited, **_UNOBTRUSIVE, **env}, config)

    @classmethod
    def offline(cls, folder: Path) -> Self:
        """Fetches nothing, for a repository whose settings a command may have written."""
        return cls.as_user(folder, **_OFFLINE)

    @classmethod
    def read_only(cls, folder: Path, *config: str, **env: str) -> Self:
        """Has no keys, and no setting can make it write or start a program. Tools use it."""
        inherited = {name: os.environ[name] for name in _FINDS_SETTINGS if name in os.environ}
        env = {**inherited, **_UNOBTRUSIVE, **_OFFLINE, **env}
        return cls(folder, env, _READ_ONLY + config, 16 * MIB)

    async def without_filters(self) -> Self:
        """Returns a copy that runs no content filters when it compares working files."""
        found = await self.paths("config", "--name-only", "--get-regexp", r"^filter\.")
        filters = {key.rpartition(".")[0] for key in found}
        keys = [f"{f}.{key}" for f in filters for key in ("clean", "smudge", "process", "required")]
        # These are variables, because `-c` would split a filter's name at an equals sign.
        env = {**self.env, "GIT_CONFIG_COUNT": str(len(keys))}
        for index, key in enumerate(keys):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": ""}
        return replace(self, env=env)

    async def text(self, *args: str, stdin: str = "") -> str:
        finished = await self.run(*args, stdin=stdin.encode(errors="replace"))
        return finished.stdout.decode(errors="replace").removesuffix("\n")

    async def paths(self, command: str, *args: str, stdin: bytes = b"") -> list[str]:
        """Returns the names that a command prints. It may exit with 1 if there are none."""
        finished = await self.run(command, "-z", *args, stdin=stdin, accept=(0, 1))
        return os.fsdecode(finished.stdout).split("\0")[:-1]

    async def submodules(self) -> list[str]:
        """Returns their paths from the index, since a command may have deleted `.gitmodules`."""
        entries = await self.paths("ls-files", "--stage")
        return [entry.partition("\t")[2] for entry in entries if entry.startswith("160000")]

    async def ask(self, *args: str) -> str | None:
        """Returns a command's output, or None if the command fails."""
        try:
            return await self.text(*args)
        except GitError:
            return None

    async def run(
        self, *args: str, stdin: bytes = b"", accept: Container[int] = (0,), may_cut: bool = False
    ) -> Finished:
        config = [word for setting in _OVERRIDES + self.config for word in ("-c", setting)]
        try:
            finished = await run_process(
                ["git", *config, *args],
                cwd=self.folder,
                env=self.env,
                stdin=stdin,
                max_output_bytes=self.max_bytes,
                leaves_nothing=self.is_sealed,
            )
        except OSError as error:
            raise GitError(f"git could not be run: {error}") from None
        if finished.cut and not may_cut:
            raise GitError(f"git {args[0]} printed too much; name a narrower path")
        if finished.exit_code not in accept:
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

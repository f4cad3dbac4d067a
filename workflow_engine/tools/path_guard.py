"""Decides which paths the file tools may touch. Git itself says what is ignored."""

import asyncio
import fnmatch
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workflow_engine.machine.folders import cached
from workflow_engine.machine.git import Git
from workflow_engine.machine.secrets import CREDENTIAL_FILES
from workflow_engine.tools.bounds import MAX_ENTRIES, ToolError
from workflow_engine.tools.file_kinds import (
    creation_time,
    is_agent_configuration,
    is_agent_file,
    is_dependency,
)

# File systems take all of these for `.git`: any case, trailing dots, a short name, a stream.
_PRIVATE = re.compile(
    r"(^|[/\\])((\.git|git~1)[. ]*(:[^/]*)?|\.env(?![^/]*\.(example|sample|template)$)[^/]*)"
    r"($|[/\\])",
    re.IGNORECASE,
)
_CREDENTIAL_FILE = re.compile("|".join(map(fnmatch.translate, CREDENTIAL_FILES)), re.IGNORECASE)
_EXAMPLE = re.compile(
    r"\.(example|sample|template)$|^\.?(example|sample|template)\.env$", re.IGNORECASE
)
# Their names alone, such as `config`, are too common to hide.
_CREDENTIAL_PATH = re.compile(
    r"(^|/)(\.ssh|\.gnupg|\.aws|\.azure|\.kube/config|\.docker/config\.json|\.codex/auth\.json"
    r"|\.(cargo|gem)/credentials|\.config/(gcloud|gh/hosts\.yml))($|/)",
    re.IGNORECASE,
)
_SUBMODULE_MODE = "160000 "
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
"""HFS+ skips these when it compares names."""


@dataclass(frozen=True)
class _Rules:
    git: Git
    git_folder: Path | None
    """None where the workspace is no part of a repository."""


class PathGuard:
    """Checks paths as the model gave them. Its `names` are relative to the workspace."""

    def __init__(
        self, folder: Path, *, project_path: str | None = None, made_since: float | None = None
    ) -> None:
        """Paths under `project_path` mean the workspace's, and ignored files that were created
        at or after `made_since` are within reach."""
        self.root = folder.resolve()
        self._project_path = project_path
        self._made_since = made_since
        self._found: _Rules | None = None
        self._submodules: set[str] | None = None

    async def admit(self, path: str) -> Path:
        """Returns where `path` really is, or refuses to have it read. It need not exist."""
        real = await self._locate(path)
        if real != self.root and not await self._readable([self.name(real)]):
            raise _off_limits(path)
        return real

    async def admit_to_write(self, path: str) -> Path:
        real = await self.admit(path)
        name = self.name(real)
        spelled = self._spelled(path)
        if any(is_agent_configuration(_INVISIBLE.sub("", each)) for each in (name, spelled)):
            raise ToolError(
                f"{path} is off limits for writing, as are all settings, hooks, skills and agent "
                "definitions; keep notes in a folder such as .agents/work/"
            )
        if is_dependency(name) and not await self.visible([name]):
            raise ToolError(f"{path} is part of an installed dependency, which may only be read")
        return real

    async def admit_from_history(self, path: str) -> Path:
        real = await self._locate(path)
        if real != self.root and not await self.visible([self.name(real)], are_files=True):
            raise _off_limits(path)
        return real

    async def _locate(self, path: str) -> Path:
        real = await asyncio.to_thread(_without_links, self._in_workspace(path))
        if real is None or not real.is_relative_to(self.root):
            raise ToolError(f"{path} is outside the workspace; give a path relative to it")
        return real

    def _in_workspace(self, path: str) -> Path:
        given, project = Path(path), self._project_path
        # A checkout may itself be inside the project.
        if project and given.is_relative_to(project) and not given.is_relative_to(self.root):
            return self.root / given.relative_to(project)
        return self.root / given

    def _spelled(self, path: str) -> str:
        """Returns the name that `path` has before links are followed."""
        return os.path.relpath(self._in_workspace(path), self.root)

    async def _readable(self, names: Sequence[str]) -> list[str]:
        """Returns the visible names, and those of the ignored ones that are within reach."""
        rules = await self._rules()
        public = await asyncio.to_thread(self._public, names, rules, False)
        ignored = await _ignored(rules.git, public)
        closed = {name for name in ignored if not (is_dependency(name) or is_agent_file(name))}
        if closed and self._made_since is not None:
            # A checkout gives a new date to a file that was committed in spite of a rule.
            committed = await rules.git.paths("ls-files", "-ci", "--exclude-standard")
            closed -= await asyncio.to_thread(
                _new_files, self.root, closed.difference(committed), self._made_since
            )
        return [name for name in public if name not in closed]

    async def submodule_around(self, real: Path) -> str | None:
        """Returns the name of the submodule that `real` is in, whether it is filled or empty."""
        if not (folders := list(map(str, real.relative_to(self.root).parents))[:-1]):
            return None
        if self._submodules is None:
            git = (await self._rules()).git
            listed = await git.run("ls-tree", "-rdz", "HEAD", accept=range(256))
            entries = (entry.partition("\t") for entry in os.fsdecode(listed.stdout).split("\0"))
            self._submodules = {
                name for info, _, name in entries if info.startswith(_SUBMODULE_MODE)
            }
        return next((folder for folder in folders if folder in self._submodules), None)

    def name(self, real: Path) -> str:
        return str(real.relative_to(self.root))

    async def visible(self, names: Sequence[str], *, are_files: bool = False) -> list[str]:
        """Returns the names that are neither private nor ignored.

        `are_files` is for names from history, where a folder of today may have been a file.
        """
        rules = await self._rules()
        public = await asyncio.to_thread(self._public, names, rules, are_files)
        ignored = await _ignored(rules.git, public)
        return [name for name in public if name not in ignored]

    async def files(self, start: Path) -> list[str]:
        """Returns the visible files at or under an admitted path. Links are not followed."""
        if not await asyncio.to_thread(start.is_dir):
            await asyncio.to_thread(start.stat)
            return [self.name(start)]
        first = self.name(start)
        with_ignored = first != "." and (is_agent_file(first) or not await self.visible([first]))
        keep = self._readable if with_ignored else self.visible
        # Level by level, so that an ignored folder is never entered.
        files: list[str] = []
        folders, room = [first], MAX_ENTRIES
        while folders:
            is_folder = await asyncio.to_thread(self._entries, folders, room)
            room -= len(is_folder)
            names = await keep(list(is_folder))
            folders = [name for name in names if is_folder[name]]
            files += [name for name in names if not is_folder[name]]
        return sorted(files)

    async def repository(self) -> Git:
        rules = await self._rules()
        if rules.git_folder is None:
            raise ToolError("the workspace is not a git repository")
        return rules.git

    def _public(self, names: Sequence[str], rules: _Rules, are_files: bool) -> list[str]:
        # A repository can keep its data under any name.
        git_data = f"{rules.git_folder}/".casefold()
        return [
            name
            for name in names
            if not _PRIVATE.search(_INVISIBLE.sub("", name))
            and not f"{self.root}/{name}/".casefold().startswith(git_data)
            and not self._holds_credentials(name, are_files)
        ]

    def _holds_credentials(self, name: str, is_file: bool) -> bool:
        plain = _INVISIBLE.sub("", name)
        if _CREDENTIAL_PATH.search(plain):
            return True
        last = plain.rpartition("/")[2]
        if not _CREDENTIAL_FILE.match(last) or _EXAMPLE.search(last):
            return False
        return is_file or not (self.root / name).is_dir()  # `pkg/kubeconfig/` is source code.

    def _entries(self, folders: list[str], room: int) -> dict[str, bool]:
        is_folder: dict[str, bool] = {}
        for folder in folders:
            if not os.access(self.root / folder, os.R_OK | os.X_OK):
                continue
            prefix = "" if folder == "." else f"{folder}/"
            with os.scandir(self.root / folder) as entries:
                for entry in entries:
                    is_folder[prefix + entry.name] = entry.is_dir(follow_symlinks=False)
                    if len(is_folder) > room:
                        raise ToolError(f"there are over {MAX_ENTRIES} files; name a narrower path")
        return is_folder

    async def _rules(self) -> _Rules:
        self._found = self._found or await _find_rules(self.root)
        return self._found


def _off_limits(path: str) -> ToolError:
    return ToolError(
        f"{path} is off limits: it is a credential file, part of .git, or git-ignored and not "
        "made by this run"
    )


def _new_files(root: Path, names: set[str], since: float) -> set[str]:
    """Also returns what does not exist yet, and folders, whose files are judged one by one."""
    return {
        name for name in names if not (root / name).is_file() or creation_time(root / name) >= since
    }


def _without_links(path: Path) -> Path | None:
    real = Path(os.path.realpath(path))
    # At a loop of links `realpath` gives up, and leaves the links after it in place.
    return None if any(map(os.path.islink, (real, *real.parents))) else real


async def _find_rules(root: Path) -> _Rules:
    git = Git.read_only(root)
    found = await git.run(
        "rev-parse", "--is-inside-work-tree", "--show-cdup", "--git-common-dir", accept=range(256)
    )
    if found.exit_code == 0 and found.stdout.startswith(b"true\n"):
        _, way_up, git_folder = os.fsdecode(found.stdout).removesuffix("\n").split("\n", 2)
        # A folder that the repository around it ignores is no part of that repository.
        if not way_up or not await _ignored(git, [f"../{root.name}"]):
            return _Rules(git, await asyncio.to_thread((root / git_folder).resolve))
    # Git reads .gitignore files only for a repository, so lend the folder an empty one.
    empty = await cached("git", "empty", _create_repository)
    ignore_case = f"core.ignoreCase={sys.platform == 'darwin'}"
    return _Rules(Git.read_only(root, ignore_case, GIT_DIR=str(empty), GIT_WORK_TREE="."), None)


async def _create_repository(folder: Path) -> None:
    await Git.read_only(folder).text("init", "--bare", "--template=")


async def _ignored(git: Git, names: Sequence[str]) -> set[str]:
    if not names:
        return set()
    # Without the ./ a name that starts with a colon would be read as pathspec magic.
    asked = os.fsencode("".join(f"./{name}\0" for name in names))
    ignored = await git.paths("check-ignore", "--no-index", "--stdin", stdin=asked)
    return {name.removeprefix("./") for name in ignored}

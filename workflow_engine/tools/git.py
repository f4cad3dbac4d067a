"""Runs git so that nothing in a repository's config can make it write or start a program."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from workflow_engine.machine.processes import Finished, run_process
from workflow_engine.tools.bounds import MAX_FILE_BYTES, ToolError
from workflow_engine.tools.text_files import as_text

_CONFIG = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "diff.autoRefreshIndex": "false",
    "diff.orderFile": os.devnull,
    "i18n.logOutputEncoding": "UTF-8",
    "log.showRoot": "true",
    "log.showSignature": "false",
    # Files that an agent wrote could otherwise pass for a bare repository.
    "safe.bareRepository": "explicit",
}
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone fetches what it lacks, with whatever program its config names.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
}
_INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")


@dataclass(frozen=True)
class Git:
    folder: Path
    options: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    """The content filters to switch off."""

    async def without_filters(self) -> "Git":
        """Comparing working files runs their filters, and no one option turns them all off."""
        keys = await self.names("config", "-z", "--name-only", "--get-regexp", r"^filter\.")
        return replace(self, filters=tuple({key.rpartition(".")[0] for key in keys}))

    async def text(self, *arguments: str) -> str:
        finished = await self.run(*arguments)  # It is cut later, once its secrets are masked.
        if finished.exit_code:
            raise _failed(finished)
        return as_text(finished.stdout)

    async def names(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        """For commands that print names with `-z`, and may exit with 1 when there are none."""
        finished = await self.run(*arguments, stdin=stdin)
        if finished.exit_code not in (0, 1):
            raise _failed(finished)
        if finished.cut:
            raise ToolError("there are too many files; name a narrower path")
        return os.fsdecode(finished.stdout).split("\0")[:-1]

    async def run(self, *arguments: str, stdin: bytes = b"") -> Finished:
        return await run_process(
            ["git", *self.options, *arguments],
            cwd=self.folder,
            env=self._environment(),
            stdin=stdin,
            max_output_bytes=MAX_FILE_BYTES,
        )

    def _environment(self) -> dict[str, str]:
        config = dict(_CONFIG)
        for name in self.filters:
            config |= {f"{name}.{key}": "" for key in ("clean", "smudge", "process", "required")}
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return inherited | _VARIABLES | _as_variables(config)


def _as_variables(config: Mapping[str, str]) -> dict[str, str]:
    # `-c` would split a filter's name at an equals sign.
    variables = {"GIT_CONFIG_COUNT": str(len(config))}
    for index, (key, value) in enumerate(config.items()):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables


def _failed(finished: Finished) -> ToolError:
    return ToolError(f"git failed: {finished.stderr.decode(errors='replace').strip()}")

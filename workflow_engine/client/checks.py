"""Reads a script and all that it can reach, and finds what would fail once it is being paid for."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from workflow_engine.client.catalog import Catalog
from workflow_engine.core.agent_types import AgentType
from workflow_engine.core.errors import ErrorCode, WorkflowError, cannot_start, invalid_argument
from workflow_engine.core.limits import Limits
from workflow_engine.core.runs import Script, validate_meta
from workflow_engine.script.source import check_syntax, read_header

if TYPE_CHECKING:
    from workflow_engine.script.analysis import Analysis, Use

_MAY_CALL = re.compile(r"\b(agent|shell|ask|workflow)\b")


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    code: ErrorCode
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


@dataclass
class Dependencies:
    """The workflows and agent types that are stored with a run, so that workers need no files."""

    workflows: dict[str, Script] = field(default_factory=dict)
    agent_types: dict[str, AgentType] = field(default_factory=dict)


@dataclass
class ScriptChecker:
    catalog: Catalog
    limits: Limits
    stored: Dependencies
    """The earlier run's dependencies, which stand in for files that are not on this machine."""
    model_refusal: Callable[[str], WorkflowError | None]
    may_shell: bool
    dependencies: Dependencies = field(default_factory=Dependencies)
    problems: list[Problem] = field(default_factory=list)

    def inspect(self, script: Script) -> None:
        """Collects the problems and dependencies of a script that has passed `check_script`."""
        if not _MAY_CALL.search(script.text):
            return
        found = _analyse(script.text)
        self.problems += [Problem(script.file, f.line, f.code, f.message) for f in found.faults]
        for what, line in (("shell()", found.shell_line), ("`verify`", found.verify_line)):
            if line and not self.may_shell:
                message = f"{what} needs --allow shell"
                self.problems.append(
                    Problem(script.file, line, ErrorCode.INVALID_ARGUMENT, message)
                )
        checks: list[tuple[list[Use], Callable[[str], object]]] = [
            (found.models, self._check_model),
            (found.agent_types, lambda name: self._check_model(self._add_agent_type(name).model)),
            (found.workflows, self._add_workflow),
            (found.script_paths, self._add_script_path),
        ]
        for uses, check in checks:
            for use in uses:
                try:
                    check(use.value)
                except WorkflowError as error:
                    self.problems.append(Problem(script.file, use.line, error.code, error.message))
        if found.computes_agent_type:
            self._add_all(
                [*self.catalog.agent_type_names(), *self.stored.agent_types], self._add_agent_type
            )
        if found.computes_workflow:
            self._add_all([*self.catalog.workflows, *self.stored.workflows], self._add_workflow)

    def sorted_problems(self) -> list[Problem]:
        return sorted(self.problems, key=lambda problem: (problem.file, problem.line))

    def _add_all(self, names: list[str], add: Callable[[str], object]) -> None:
        """Adds dependencies that the script may never use, and so ignores their faults."""
        problems = list(self.problems)
        for name in names:
            with suppress(WorkflowError):
                add(name)
        self.problems = problems

    def _check_model(self, name: str | None) -> None:
        if name and (error := self.model_refusal(name)):
            raise error

    def _add_agent_type(self, name: str) -> AgentType:
        found = self.dependencies.agent_types.get(name) or self.catalog.agent_type(name)
        if not (found := found or self.stored.agent_types.get(name)):
            known = ", ".join(self.catalog.agent_type_names())
            raise cannot_start(
                f"unknown agent type {name!r}; use one of {known}, or define it in .wfe/agents/"
            )
        self.dependencies.agent_types[name] = found
        return found

    def _add_workflow(self, name: str) -> None:
        missing = f"there is no workflow {name!r}; `wfe workflows` lists those there are"
        self._add_script(name, self.catalog.workflows.get(name), missing)

    def _add_script_path(self, path: str) -> None:
        missing = f"scriptPath {path!r} is no .js file inside the project; check the path"
        self._add_script(path, self.catalog.script_at(path), missing)

    def _add_script(self, key: str, path: Path | None, missing: str) -> None:
        if key in self.dependencies.workflows:
            return
        script = self.catalog.read(path) if path else self.stored.workflows.get(key)
        if script is None:
            raise invalid_argument(missing)
        try:
            if (header := check_script(script, self.limits)) is not None:
                validate_meta(header)
        except WorkflowError as error:
            raise WorkflowError(error.code, f"in {script.file}: {error}") from None
        self.dependencies.workflows[key] = script
        self.inspect(script)


def check_script(script: Script, limits: Limits) -> object | None:
    """Refuses a script that is too large or does not parse. Returns its header, if it has one."""
    if len(script.text.encode()) > limits.max_script_bytes:
        raise WorkflowError(
            ErrorCode.RESOURCE_LIMIT,
            f"the script is over the limit of {limits.max_script_bytes:,} bytes; "
            "move its data to args, or raise limits.max_script_bytes",
        )
    check_syntax(script.text)
    return read_header(script.text)


@lru_cache(64)
def _analyse(text: str) -> "Analysis":
    from workflow_engine.script.analysis import analyse  # Slow to import.

    return analyse(text)

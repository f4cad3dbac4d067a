"""Reads a script and all that it can reach, and finds what would fail once it is being paid for."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from workflow_engine.client.agent_files import BUILT_IN_TYPES
from workflow_engine.client.catalog import Catalog
from workflow_engine.client.host import Candidates
from workflow_engine.client.needs import line_of, unmet_by_prompts, unmet_by_type
from workflow_engine.core.agent_types import AgentType
from workflow_engine.core.calls import can_edit
from workflow_engine.core.errors import ErrorCode, WorkflowError, cannot_start, invalid_argument
from workflow_engine.core.limits import Limits
from workflow_engine.core.runs import RunConfig, Script, read_meta
from workflow_engine.script.source import check_syntax, is_saved, read_header
lazy from workflow_engine.script.analysis import Analysis, Use, analyse

_MAY_CALL = re.compile(r"\b(agent|shell|ask|workflow)\b")
_QUOTED_MODEL = re.compile(
    r"""["'`]((?:claude-(?:\d-)*)?(?:sonnet|opus|haiku|fable)(?:-\d+|-latest)*(?:\[1m\])?)["'`]"""
)
_QUOTED_TYPE = re.compile(r"""agentType["']?: *["']([\w:.-]+)["']""")
_MAX_COLUMNS_LISTED = 20
NEEDS_SHELL = "needs --allow shell"


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    code: ErrorCode
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class Findings(list[Problem]):
    """A script's problems, with the `notices` of what it asks for and will not get."""

    def __init__(self, problems: list[Problem], notices: list[str]) -> None:
        super().__init__(problems)
        self.notices = notices


@dataclass
class Dependencies:
    """The workflows and agent types that are stored with a run, so that workers need no files."""

    workflows: dict[str, Script] = field(default_factory=dict)
    agent_types: dict[str, AgentType] = field(default_factory=dict)


@dataclass
class ScriptChecker:
    catalog: Catalog
    config: RunConfig
    """For a dry run, that of the real run which it stands for, but with `dry_run` set."""
    workers: Candidates
    stored: Dependencies
    """The earlier run's dependencies, which stand in for files that are not on this machine."""
    dependencies: Dependencies = field(default_factory=Dependencies)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What the script asks for and will not get, although it can run."""
    stand_ins: dict[str, str] = field(default_factory=dict)
    """The model that serves each Claude model's name."""

    def inspect(self, script: Script) -> None:
        """Collects the problems and dependencies of a script that has passed `check_script`."""
        if is_saved(script.text) and (ignored := read_meta(_read_header(script.text))[1]):
            self._warn(script, 1, f"ignored: {', '.join(ignored)}")
        if not _MAY_CALL.search(script.text):
            return
        found = _analyse(script.text)
        self.problems += [Problem(script.file, f.line, f.code, f.message) for f in found.faults]
        for what, line in (("shell()", found.shell_line), ("`verify`", found.verify_line)):
            if line and "shell" not in self.config.rights:
                self._fail_real_run(script, line, invalid_argument(f"{what} {NEEDS_SHELL}"))
        for use in found.models:
            self._check_model(script, use.line, use.value)
        checks: list[tuple[list[Use], Callable[[str], object]]] = [
            (found.agent_types, self._add_agent_type),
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
        self._check_agent_types(script, found)
        self._check_needs(script, found)

    def check_columns(self, script: Script, rows: object) -> None:
        """Warns of a column that the script needs and no row has, before every row is paid for."""
        if not (rows and isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
            return
        columns = _analyse(script.text).columns if _MAY_CALL.search(script.text) else {}
        for name, line in columns.items():
            if not any(name in row for row in rows):
                known = ", ".join(map(repr, list(rows[0])[:_MAX_COLUMNS_LISTED]))
                cause = f"no row of args has {name!r}, so it will be undefined"
                self._warn(script, line, f"{cause}; the first row has {known}")

    def note_models_in(self, text: str) -> None:
        """Notes the Claude models that a text quotes, which a script may pass on to its calls."""
        for name in _QUOTED_MODEL.findall(text):
            self._note_stand_in(name)

    def notices(self) -> list[str]:
        """Returns the lines that a check, a dry run and a run all begin with."""
        lines = [f"warning: {warning}" for warning in dict.fromkeys(self.warnings)]
        features = [worker.features_for(self.config) for worker in self.workers.agents]
        if self.config.cache and features and not any(each.caches_answers for each in features):
            lines.append("warning: --cache does nothing with this provider; use --provider model")
        if self.stand_ins:
            meanings = ", ".join(f"{name} means {model}" for name, model in self.stand_ins.items())
            lines.append(f"models: {meanings}; to choose another, add [models.NAME] to wfe.toml")
        return lines

    def sorted_problems(self) -> list[Problem]:
        return sorted(self.problems, key=lambda problem: (problem.file, problem.line))

    def _add_all(self, names: list[str], add: Callable[[str], object]) -> None:
        """Adds dependencies that the script may never use, and so ignores their faults."""
        problems, warnings, stand_ins = [*self.problems], [*self.warnings], {**self.stand_ins}
        for name in names:
            with suppress(WorkflowError):
                add(name)
        self.problems, self.warnings, self.stand_ins = problems, warnings, stand_ins

    def _check_agent_types(self, script: Script, found: Analysis) -> None:
        """Checks the types that the script names, or quotes if it computes their names."""
        lines = {use.value: use.line for use in reversed(found.agent_types)}
        known = {*lines, *self.dependencies.agent_types}
        if found.computes_agent_type:  # A table of options may hold a name that does not exist.
            for name, match in {m[1]: m for m in _QUOTED_TYPE.finditer(script.text)}.items():
                if name not in known:
                    self._warn(script, line_of(match), self._unknown_type(name).message)
        for name, agent_type in self.dependencies.agent_types.items():
            is_named = name in lines
            line = lines.get(name) or (found.computes_agent_type and _line_quoting(name, script))
            if not line:
                continue
            self._check_model(script, line, agent_type.model, is_certain=is_named)
            if name not in BUILT_IN_TYPES:
                rights, servers = self.config.rights, self.workers.mcp_servers
                for warning in unmet_by_type(name, agent_type, rights, servers):
                    self._warn(script, line, warning)

    def _check_needs(self, script: Script, found: Analysis) -> None:
        self.note_models_in(script.text)
        for fault in found.ignored:
            self._warn(script, fault.line, f"ignored: {fault.message}")
        if found.isolations and not can_edit(self.config.rights):
            message = "`isolation` is for edits, but agents cannot edit without --allow write"
            self._warn(script, found.isolations[0].line, message)
        for right, line in found.rights.items():
            if right not in self.config.rights:
                self._warn(script, line, f"`allow` only narrows; the run needs --allow {right}")
        if found.clamp_line:
            message = "`bashCommandClamp` cannot be enforced, so that call runs no commands"
            self._warn(script, found.clamp_line, f"{message}; leave it out to give it them all")
        if is_saved(script.text):  # It was written for agents that have every tool.
            rights, servers = self.config.rights, self.workers.mcp_servers
            for line, warning in unmet_by_prompts(script.text, rights, servers):
                self._warn(script, line, warning)

    def _check_model(
        self, script: Script, line: int, name: str | None, *, is_certain: bool = True
    ) -> None:
        if not name:
            return
        if (error := self.workers.model_refusal(self.config, name)) is None:
            self._note_stand_in(name)
        elif is_certain:
            self._fail_real_run(script, line, error)
        else:
            self._warn(script, line, error.message)

    def _note_stand_in(self, name: str) -> None:
        if model := self.workers.stand_in_for(self.config, name):
            self.stand_ins[name] = model

    def _fail_real_run(self, script: Script, line: int, error: WorkflowError) -> None:
        if self.config.dry_run:
            self._warn(script, line, error.message)
        else:
            self.problems.append(Problem(script.file, line, error.code, error.message))

    def _warn(self, script: Script, line: int, message: str) -> None:
        self.warnings.append(f"{script.file}:{line}: {message}")

    def _add_agent_type(self, name: str) -> AgentType:
        found = self.dependencies.agent_types.get(name) or self.catalog.agent_type(name)
        if found is BUILT_IN_TYPES.get(name):  # A new release's must not cost a resume its results.
            found = self.stored.agent_types.get(name, found)
        if not (found := found or self.stored.agent_types.get(name)):
            raise self._unknown_type(name)
        self.dependencies.agent_types[name] = found
        return found

    def _unknown_type(self, name: str) -> WorkflowError:
        known = ", ".join(self.catalog.agent_type_names())
        fix = "install its plug-in" if ":" in name else "define it in .wfe/agents/"
        return cannot_start(f"unknown agent type {name!r}; use one of {known}, or {fix}")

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
            if (header := check_script(script, self.config.limits)) is not None:
                read_meta(header)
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
    _check_syntax(script.text)
    return _read_header(script.text)


def _line_quoting(name: str, script: Script) -> int | None:
    """Returns the first line with a string that is this name, with or without its plug-in's."""
    found = re.search(rf"""["'`:]{re.escape(name.rpartition(":")[2])}["'`]""", script.text)
    return line_of(found) if found else None


_check_syntax = lru_cache(64)(check_syntax)
_read_header = lru_cache(64)(read_header)


@lru_cache(64)
def _analyse(text: str) -> Analysis:
    return analyse(text)

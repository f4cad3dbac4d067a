"""Static analysis: what can be told about a script without running it."""

import json
from dataclasses import dataclass, field

from tree_sitter import Node

from workflow_engine.core.errors import ErrorCode
from workflow_engine.core.limits import Limits
from workflow_engine.script import syntax_tree as tree
from workflow_engine.script.binding import Context
from workflow_engine.script.columns import columns_needed
from workflow_engine.script.names import HOOKS, Names
from workflow_engine.script.prelude import Prelude
from workflow_engine.script.source import is_saved

_COMPUTED = object()


@dataclass(frozen=True)
class OptionError:
    line: int
    code: ErrorCode
    message: str


@dataclass(frozen=True)
class Use:
    line: int
    value: str


@dataclass
class Analysis:
    """Facts about every call written in a script, whether or not a run would reach it."""

    faults: list[OptionError] = field(default_factory=list)
    """The faults in the options of `agent()`, `shell()` and `ask()`."""
    ignored: list[OptionError] = field(default_factory=list)
    """Those faults of a saved script that only leave the option without effect."""
    isolations: list[Use] = field(default_factory=list)
    models: list[Use] = field(default_factory=list)
    agent_types: list[Use] = field(default_factory=list)
    pools: list[Use] = field(default_factory=list)
    workflows: list[Use] = field(default_factory=list)
    script_paths: list[Use] = field(default_factory=list)
    computes_agent_type: bool = False
    """A run may use agent types that `agent_types` lacks."""
    computes_workflow: bool = False
    """A run may use workflows that `workflows` and `script_paths` lack."""
    shell_line: int | None = None
    """The line of a call of `shell()`, if there is one."""
    verify_line: int | None = None
    """The line of a `verify` option that is sure to be given, if there is one."""
    rights: dict[str, int] = field(default_factory=dict)
    """The rights that `allow` options list, each with a line."""
    clamp_line: int | None = None
    """The line of a `bashCommandClamp` option, if there is one."""
    columns: dict[str, int] = field(default_factory=dict)
    """The keys that each item of `args` is taken to have, each with a line."""


def analyse(text: str) -> Analysis:
    """Analyses a script that has passed `check_syntax`."""
    return _Analyser(text).run()


class _Analyser:
    def __init__(self, text: str) -> None:
        self._names = Names(tree.parse(text))
        self._lenient = is_saved(text)
        self._found = Analysis()
        self._limits = Limits().model_dump()
        self._option_fault = Prelude(Context()).export("analysis", "optionFault")

    def run(self) -> Analysis:
        for hook in HOOKS:
            for mention in self._names.mentions_of_global(hook):
                arguments = _arguments_given_to(mention)
                if hook == "shell" and arguments is not None:
                    self._found.shell_line = self._found.shell_line or tree.line_of(mention)
                if hook == "workflow":
                    self._workflow_call(arguments)
                else:
                    self._call(hook, arguments)
        self._found.faults.sort(key=lambda fault: fault.line)
        self._found.columns = columns_needed(self._names)
        return self._found

    def _workflow_call(self, arguments: list[Node] | None) -> None:
        target, uses = arguments[0] if arguments else None, self._found.workflows
        if target and (members := self._members(target)[0]):
            target, uses = members.get("scriptPath"), self._found.script_paths
        if target and isinstance(value := self._value(target), str):
            uses.append(Use(tree.line_of(target), value))
        else:
            self._found.computes_workflow = True

    def _call(self, hook: str, arguments: list[Node] | None) -> None:
        if arguments is None:
            options, complete = dict[str, Node](), False
        else:
            options, complete = self._members(arguments[1]) if arguments[1:] else ({}, True)
        values = {key: self._value(node) for key, node in options.items()}
        if hook == "agent" and (not complete or values.get("agentType") is _COMPUTED):
            self._found.computes_agent_type = True
        for key, node in options.items():
            # Beside a vendor, a model's name means something else.
            if not (key == "model" and "provider" in options):
                self._option(hook, key, values[key], node)

    def _members(self, node: Node) -> tuple[dict[str, Node], bool]:
        """Returns the members that an object literal spells out, and whether it has no others."""
        node = self._names.resolve(node)
        if node.type != "object":
            return {}, False
        members, complete = {}, True
        for member in tree.parts(node):
            try:
                members[tree.key_of(member)] = member.child_by_field_name("value") or member
            except tree.NotLiteral:
                complete = False
        return members, complete

    def _option(self, hook: str, key: str, value: object, node: Node) -> None:
        question = {"hook": hook, "key": key, "limits": self._limits, "relaxed": self._lenient}
        if value is not _COMPUTED:
            question["value"] = value
        if self._lenient and (node.type == "undefined" or value == ""):
            return
        line = tree.line_of(node)
        found = self._found
        uses = {"model": found.models, "agentType": found.agent_types, "pool": found.pools}
        uses["isolation"] = found.isolations
        if fault := json.loads(self._option_fault(json.dumps(question))):
            faults = found.ignored if fault["isIgnored"] else found.faults
            faults.append(OptionError(line, ErrorCode(fault["code"]), fault["message"]))
        elif key == "verify" and (isinstance(value, str) or node.type == "template_string"):
            found.verify_line = found.verify_line or line
        elif key == "allow" and isinstance(value, list):
            found.rights |= dict.fromkeys(value, line)
        elif key == "bashCommandClamp":
            found.clamp_line = found.clamp_line or line
        elif key in uses and isinstance(value, str) and (key, value) != ("model", "inherit"):
            uses[key].append(Use(line, value))

    def _value(self, node: Node) -> object:
        try:
            return tree.literal(self._names.resolve(node))
        except tree.NotLiteral:
            return _COMPUTED


def _arguments_given_to(hook: Node) -> list[Node] | None:
    """Returns a hook's arguments, or None if they are spread or the hook is not called here."""
    call = hook.parent
    if call is None or call.type != "call_expression":
        return None
    given = tree.field(call, "arguments")
    arguments = tree.parts(given)
    if given.type != "arguments" or any(item.type == "spread_element" for item in arguments[:2]):
        return None
    return arguments

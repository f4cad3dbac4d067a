"""Puts any JSON Schema into the form that model APIs take: an object, with plain references."""

import copy
import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from typing import Any, Self

import jsonschema_rs
from pydantic_ai import ModelRetry
from pydantic_ai.models import ModelRequestParameters

from workflow_engine.core.schemas import Schema, mismatch

_URI = "json-schema:///"
FIELD = "value"
_PLAIN_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")  # Anthropic's rule for a tool's parameters.
_ENVELOPES = {
    *(FIELD, "answer", "final_result", "result", "response", "output", "data", "json"),
    *("arguments", "parameters", "input", "properties", "items"),
}
_NOT_AT_THE_ROOT = {"$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const"}
_NAMING = {"$schema", "$id", "$anchor", "$dynamicAnchor", "$defs", "definitions"}
_SCHEMAS_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "propertyNames"),
    *("items", "prefixItems", "contains"),
}
_SCHEMAS_OR_FLAGS = {
    *("additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems"),
}


@dataclass(frozen=True)
class OutputSchema:
    schema: Schema
    """What the script asked for, and what answers are checked against."""
    shown: dict[str, Any]
    """What the model is asked for."""
    wrapped: bool

    @classmethod
    def of(cls, schema: Schema) -> Self:
        definitions = _Definitions()
        resolver = jsonschema_rs.Registry([(_URI, schema)]).resolver(_URI)
        root = definitions.plain(schema, resolver.lookup(_URI).resolver)
        if wrapped := needs_wrapping(root):
            root = {"properties": {FIELD: root}, "required": [FIELD]}
        named = {"$defs": definitions.named} if definitions.named else {}
        return cls(schema, {"type": "object", **root, **named}, wrapped)

    def ask(self, parameters: ModelRequestParameters, vendor: str) -> ModelRequestParameters:
        """Puts the schema in the request as it is, since pydantic's types cannot hold every one."""
        tools = [
            replace(tool, parameters_json_schema=self.shown, strict=False)
            for tool in parameters.output_tools
        ]
        # Strict modes close open objects and refuse many schemas, but Anthropic has no other.
        strict = None if vendor == "anthropic" else False
        wanted = parameters.output_object
        wanted = wanted and replace(wanted, json_schema=self.shown, strict=strict)
        return replace(parameters, output_tools=tools, output_object=wanted)

    def accept(self, given: Any) -> Any:
        """Returns the value in the model's answer, or raises `ModelRetry` with its faults.

        An answer that fits as it stands is never changed. One that does not is taken out of a
        needless outer object, and its objects and arrays that came as strings of JSON are parsed.
        """
        is_boxed = self.wrapped and isinstance(given, dict) and FIELD in given
        value = given[FIELD] if is_boxed else given
        if not (fault := self._fault(value)):
            return value
        for reading in (value, *self._contents(value)):
            if not self._fault(parsed := self._with_strings_parsed(reading)):
                return parsed
        advice = f' Give it as {{"{FIELD}": ...}}.' if self.wrapped and not is_boxed else ""
        raise ModelRetry(f"The answer does not fit the schema: {fault}{advice}")

    def _fault(self, value: Any) -> str | None:
        try:
            json.dumps(value, allow_nan=False)
        except ValueError:
            return "JSON has no NaN or Infinity."
        return mismatch(self.schema, value)

    def _contents(self, value: Any) -> list[Any]:
        """Returns what is inside an object such as `{"answer": ...}`, if `value` is one."""
        match value:
            case {"name": str(), "arguments": arguments, **others} if not others:
                is_boxed = self.wrapped and isinstance(arguments, dict) and FIELD in arguments
                return [arguments[FIELD] if is_boxed else arguments]
            case dict() if len(value) == 1 and _ENVELOPES.issuperset(value):
                # With a name that the schema uses, it may be a wrong answer and no wrapping.
                fields = self.schema.get("properties", {}) if isinstance(self.schema, dict) else {}
                return [inner for name, inner in value.items() if name not in fields]
        return []

    def _with_strings_parsed(self, value: Any) -> Any:
        """Parses each string that the schema refuses and that holds an object or an array."""
        root = [copy.deepcopy(value)]
        validator = jsonschema_rs.validator_for(self.schema)
        with suppress(ValueError):  # The validator cannot read half of a surrogate pair.
            while [e for e in validator.iter_errors(root[0]) if _parse_at(root, e.instance_path)]:
                pass  # What was parsed may hold more such strings.
        return root[0]


def needs_wrapping(schema: dict[str, Any]) -> bool:
    """Returns whether some vendor would refuse this as the parameters of a tool."""
    kind = schema.get("type", "object" if "properties" in schema else None)
    has_plain_keys = all(map(_PLAIN_KEY.fullmatch, schema.get("properties", ())))
    return kind != "object" or not _NOT_AT_THE_ROOT.isdisjoint(schema) or not has_plain_keys


def _parse_at(root: list[Any], path: list[str | int]) -> bool:
    """Replaces the string at `path` in `root[0]` with its object or array, if it holds one."""
    *parents, key = 0, *path
    holder: Any = reduce(getitem, parents, root)
    if not isinstance(holder[key], str) or not holder[key].lstrip().startswith(("{", "[")):
        return False
    try:
        holder[key] = json.loads(holder[key])
    except ValueError, RecursionError:
        return False
    return True


class _Definitions:
    """Gathers whatever a schema refers to, by pointer, anchor or id, into one `$defs`."""

    def __init__(self) -> None:
        self.named: dict[str, Any] = {}
        self._names: dict[str, str] = {}

    def plain(self, schema: Any, resolver: jsonschema_rs.Resolver) -> Any:
        if isinstance(schema, bool):
            return {} if schema else {"not": {}}
        if isinstance(schema, list):
            return [self.plain(member, resolver) for member in schema]
        if not isinstance(schema, dict):  # Old drafts put other things under these keywords.
            return schema
        if "$id" in schema and not resolver.base_uri.endswith(schema["$id"]):
            resolver = resolver.lookup(schema["$id"]).resolver
        plain: dict[str, Any] = {}
        for key, value in schema.items():
            if key in ("$ref", "$dynamicRef"):
                plain["$ref"] = f"#/$defs/{self._name(resolver.lookup(value))}"
            elif key in _SCHEMAS_BY_NAME:
                plain[key] = {name: self.plain(part, resolver) for name, part in value.items()}
            elif key in _SCHEMAS or (key in _SCHEMAS_OR_FLAGS and isinstance(value, dict)):
                plain[key] = self.plain(value, resolver)
            elif key not in _NAMING:
                plain[key] = value
        return plain

    def _name(self, target: jsonschema_rs.Resolved) -> str:
        text = json.dumps(target.contents, sort_keys=True)
        if text not in self._names:
            name = self._names[text] = f"part{len(self._names) + 1}"
            self.named[name] = self.plain(target.contents, target.resolver)
        return self._names[text]

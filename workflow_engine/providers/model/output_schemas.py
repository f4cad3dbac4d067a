"""Puts any JSON Schema into the form that model APIs take: an object, with plain references."""

import json
from dataclasses import dataclass, replace
from typing import Any, Self

import jsonschema_rs
from pydantic_ai import ModelRetry
from pydantic_ai.models import ModelRequestParameters

from workflow_engine.core.schemas import Schema, mismatch

_URI = "json-schema:///"
_FIELD = "value"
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
        kind = root.get("type", "object" if "properties" in root else None)
        if wrapped := kind != "object" or not _NOT_AT_THE_ROOT.isdisjoint(root):
            root = {"properties": {_FIELD: root}, "required": [_FIELD]}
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

    def accept(self, given: dict[str, Any]) -> Any:
        """Returns the value in the model's answer, or asks the model to try again."""
        if self.wrapped and _FIELD not in given:
            raise ModelRetry(f'Give the answer as {{"{_FIELD}": ...}}.')
        value = given[_FIELD] if self.wrapped else given
        try:
            json.dumps(value, allow_nan=False)
        except ValueError:
            raise ModelRetry("JSON has no NaN or Infinity.") from None
        if fault := mismatch(self.schema, value):
            raise ModelRetry(f"The answer does not fit the schema: {fault}")
        return value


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

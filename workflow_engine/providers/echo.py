"""The provider that needs no model. It answers with the prompt, or a value that fits the schema."""

import json
import math
import random
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any

import jsonschema_rs
from rstr.xeger import Xeger

from workflow_engine.core.calls import Call
from workflow_engine.core.schemas import Schema, mismatch
from workflow_engine.core.settings import Settings
from workflow_engine.providers.protocol import Answer, Assignment, Failure

_URI = "json-schema:///"
_TRIES = 20
_MAX_VALUES = 50_000
_KEYWORDS_OF_TYPE = {
    "object": {"properties", "required"},
    "array": {"items", "prefixItems", "minItems"},
    "integer": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_FORMATS = {
    "date-time": "2{n:03}-01-01T00:00:00Z",
    "date": "2{n:03}-01-01",
    "time": "00:00:00.{n}Z",
    "duration": "P{n}D",
    "email": "user{n}@example.com",
    "hostname": "host{n}.example.com",
    "ipv4": "192.0.2.{n}",
    "ipv6": "2001:db8::{n}",
    "uri": "https://example.com/{n}",
    "uuid": "00000000-0000-4000-8000-{n:012}",
}

_Refs = tuple[str, ...]
"""The references that were followed to reach a schema."""


class Echo:
    def __init__(self, settings: Settings, options: Mapping[str, Any]) -> None:
        pass

    async def answer(self, assignment: Assignment) -> Answer | Failure:
        return echo(assignment.call)

    async def aclose(self) -> None:
        pass


def echo(call: Call) -> Answer | Failure:
    if call.schema is None:
        return Answer(call.prompt)
    if (found := _placeholder(json.dumps(call.schema))) is None:
        return Failure("echo found no value that fits the schema")
    return Answer(json.loads(found))


@lru_cache(maxsize=256)
def _placeholder(schema_json: str) -> str | None:
    """Takes and returns JSON text, so that no two calls share a mutable value."""
    schema = json.loads(schema_json)
    for variant in range(_TRIES):
        with suppress(RecursionError, OverflowError, re.error, jsonschema_rs.ReferencingError):
            if mismatch(schema, value := _Builder(schema).build(schema, variant=variant)) is None:
                return json.dumps(value)
    return None


class _Builder:
    """Builds a full value, so that a dry run goes through the script's loops.

    It reads only the usual keywords. A higher `variant` makes other choices.
    """

    def __init__(self, root: Schema) -> None:
        self._resolver = jsonschema_rs.Registry([(_URI, root)]).resolver(_URI).lookup(_URI).resolver
        self._built = count()

    def build(
        self, given: Schema, name: str = "placeholder", *, variant: int, refs: _Refs = ("#",)
    ) -> Any:
        if next(self._built) > _MAX_VALUES:
            raise OverflowError
        schema, refs = self._flatten(given, variant, refs)
        if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
            return _choose(sorted(choices, key=lambda choice: choice is None), variant)
        # Optional parts are left out once the schema has recursed, and on the last tries.
        is_lean = len(set(refs)) < len(refs) or variant >= _TRIES - 2
        match _type_of(schema, variant):
            case "object":
                known = {
                    key: part
                    for key, part in schema.get("properties", {}).items()
                    if part is not False
                }
                keys = dict.fromkeys([*(() if is_lean else known), *schema.get("required", ())])
                missing = min(schema.get("minProperties", 0) - len(keys), _MAX_VALUES)
                keys |= dict.fromkeys(f"key{number + 1}" for number in range(missing))
                other = schema.get("additionalProperties", True)
                return {
                    key: self.build(known.get(key, other), key, variant=variant, refs=refs)
                    for key in keys
                }
            case "array":
                first, rest = schema.get("prefixItems", []), schema.get("items", True)
                first, rest = (rest, True) if isinstance(rest, list) else (first, rest)
                size = max(schema.get("minItems", 0), len(first), not is_lean)
                return [
                    self.build(
                        first[i] if i < len(first) else rest, name, variant=variant + i, refs=refs
                    )
                    for i in range(min(size, schema.get("maxItems", size)))
                ]
            case "integer" | "number" as kind:
                return _number(schema, kind == "integer", variant)
            case "string":
                return _string(schema, name, variant)
            case kind:
                return variant % 2 == 0 if kind == "boolean" else None

    def _flatten(self, given: Schema, variant: int, refs: _Refs) -> tuple[dict[str, Any], _Refs]:
        """Merges what a schema refers to, all of its `allOf`, and one of its alternatives."""
        schema = dict(given) if isinstance(given, dict) else {}
        parts = list(schema.pop("allOf", ()))
        if reference := schema.pop("$ref", None):
            parts.append(self._resolver.lookup(reference).contents)
            refs += (reference,)
        for key in schema.keys() & {"anyOf", "oneOf"}:
            usable = [part for part in schema.pop(key) if part is not False]
            parts.append(
                _choose(sorted(usable, key=lambda p: p == {"type": "null"}) or [{}], variant)
            )
        for part in parts:
            flat, refs = self._flatten(part, variant, refs)
            properties = flat.get("properties", {}) | schema.get("properties", {})
            required = [*flat.get("required", ()), *schema.get("required", ())]
            joined = {"properties": properties, "required": required}
            schema = flat | schema | {key: value for key, value in joined.items() if value}
        return schema, refs


def _choose(choices: list[Any], variant: int) -> Any:
    return choices[variant % len(choices)]


def _type_of(schema: dict[str, Any], variant: int) -> str:
    implied = [kind for kind, keywords in _KEYWORDS_OF_TYPE.items() if keywords & schema.keys()]
    named = schema.get("type") or implied or "string"
    return (
        named if isinstance(named, str) else str(_choose(sorted(named, key="null".__eq__), variant))
    )


def _number(schema: dict[str, Any], is_whole: bool, variant: int) -> float:
    """Returns the number nearest to 1 that is within the bounds."""
    step = schema.get("multipleOf", 1)
    low = schema.get("minimum", schema.get("exclusiveMinimum", -1e15))
    high = schema.get("maximum", schema.get("exclusiveMaximum", 1e15))
    first = math.floor(low / step) + 1 if "exclusiveMinimum" in schema else math.ceil(low / step)
    last = math.ceil(high / step) - 1 if "exclusiveMaximum" in schema else math.floor(high / step)
    if first > last and not is_whole:
        return float(low + high) / 2
    number: float = round(min(max(first, 1) + variant, last) * step, 12)
    return number


def _string(schema: dict[str, Any], name: str, variant: int) -> str:
    if template := _FORMATS.get(schema.get("format", "")):
        return template.format(n=variant + 1)
    text = f"{name}{variant + 1}" if variant else name
    if not re.search(schema.get("pattern", ""), text):
        text = Xeger(_FewRepeats(variant)).xeger(schema["pattern"])
    length = min(schema.get("minLength", 0), _MAX_VALUES)
    return text.ljust(length, text[-1:] or "x")[: schema.get("maxLength")]


class _FewRepeats(random.Random):
    """Repeats each part of a pattern seldom, because nested repeats multiply."""

    def randint(self, a: int, b: int) -> int:
        return super().randint(a, min(b, a + 2))

"""Finds values that fit a JSON Schema.

It proposes values and keeps those that the validator accepts, so it may miss but is never wrong.
The first is as full as the schema allows, so that a dry run goes through the script's loops.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, islice
from typing import Any

from workflow_engine.core.schemas import Schema
from workflow_engine.providers.echo import scalars
from workflow_engine.providers.echo.rules import Document, Rules

_MOST_STEPS = 50_000
_STEPS_FOR_OPTIONAL_PARTS = 5_000
_MOST_MISSES = 40
# Each type with the keywords that suggest it. Null is last: a script learns least from it.
_TYPES = {
    "object": ("properties", "required", "additionalProperties", "minProperties"),
    "array": ("items", "prefixItems", "minItems", "contains"),
    "string": ("pattern", "format", "minLength", "maxLength"),
    "integer": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    "number": (),
    "boolean": (),
    "null": (),
}

Trail = tuple[frozenset[int], ...]
"""The rules of the values that hold this one, which show when a schema has recursed."""


class _GaveUp(Exception):
    pass


def placeholders(schema: Schema) -> Iterator[Any]:
    with suppress(_GaveUp, RecursionError):
        yield from _Search(schema).values([schema], "placeholder", ())


class _Search:
    def __init__(self, root: Schema) -> None:
        self._document = Document(root)
        self._steps = 0

    def values(self, parts: Sequence[Schema], name: str, trail: Trail) -> Iterator[Any]:
        for rules in self._document.alternatives(parts):
            self._step()
            if listed := [[const] for const in rules.every("const")] + rules.every("enum"):
                options = sorted(listed[0], key=lambda option: option is None)
                yield from (option for option in options if self._fits(parts, option))
                continue
            for kind in _types(rules):
                for series in self._proposals(kind, rules, name, trail):
                    yield from self._while_fitting(parts, series)

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise _GaveUp

    def _fits(self, parts: Sequence[Schema], value: object) -> bool:
        self._step()
        return all(self._document.fits(part, value) for part in parts)

    def _while_fitting(self, parts: Sequence[Schema], series: Iterable[Any]) -> Iterator[Any]:
        misses = 0
        for value in series:
            if self._fits(parts, value):
                yield value
            elif (misses := misses + 1) == _MOST_MISSES:
                return

    def _proposals(
        self, kind: str, rules: Rules, name: str, trail: Trail
    ) -> Iterable[Iterable[Any]]:
        match kind:
            case "null":
                return [[None]]
            case "boolean":
                return [[True, False]]
            case "integer" | "number":
                return scalars.numbers(rules, whole=kind == "integer")
            case "string":
                return scalars.strings(rules, name)
        here = frozenset(map(id, rules.parts))
        if (repeats := trail.count(here) if here else 0) > 1:
            return []
        lean = repeats > 0 or self._steps > _STEPS_FOR_OPTIONAL_PARTS
        if kind == "array":
            return (self._arrays(rules, size, name, (*trail, here)) for size in _sizes(rules, lean))
        return (self._objects(rules, keys, (*trail, here)) for keys in self._key_sets(rules, lean))

    def _arrays(self, rules: Rules, size: int, name: str, trail: Trail) -> Iterator[list[Any]]:
        unique = any(rules.every("uniqueItems"))
        sources: dict[tuple[int, ...], Iterator[Any]] = {}
        items: list[Any] = []
        seen: set[str] = set()
        for index in range(size):
            self._step()
            parts = _item_parts(rules, index)
            key = tuple(map(id, parts))
            source = sources.setdefault(key, self.values(parts, name, trail))
            # Items differ where they can, and repeat only where they may.
            fresh = (value for value in source if not unique or repr(value) not in seen)
            repeats = () if unique else self.values(parts, name, trail)
            items += islice(chain(fresh, repeats), 1)
            if len(items) == index:
                return
            seen.add(repr(items[-1]))
        yield items
        if items:
            yield from ([*items[:-1], other] for other in source)

    def _key_sets(self, rules: Rules, lean: bool) -> Iterator[list[str]]:
        required = _with_dependents(rules, chain(*rules.every("required")))
        declared = list(dict.fromkeys(chain(*rules.every("properties"), required)))
        optional = [key for key in declared if key not in required]
        if not lean:
            yield _with_dependents(rules, declared)
        if optional or lean:
            yield required
        if (missing := min(rules.least("minProperties"), _MOST_STEPS) - len(required)) > 0:
            spare = chain(optional, self._invented_keys(rules))
            yield required + list(islice((key for key in spare if key not in required), missing))
        if not lean:
            yield from (_with_dependents(rules, [*required, key]) for key in optional)

    def _invented_keys(self, rules: Rules) -> Iterator[str]:
        for pattern in chain(*rules.every("patternProperties")):
            yield from scalars.matches(pattern)
        if names := rules.every("propertyNames"):
            yield from (key for key in self.values(names, "key", ()) if isinstance(key, str))
        yield from (f"key{number}" for number in count(1))

    def _objects(self, rules: Rules, keys: list[str], trail: Trail) -> Iterator[dict[str, Any]]:
        sources = {key: self.values(_property_parts(rules, key), key, trail) for key in keys}
        first = {key: value for key, source in sources.items() for value in islice(source, 1)}
        yield first
        for key, source in sources.items():
            yield from (first | {key: other} for other in source)


def _types(rules: Rules) -> list[str]:
    allowed = set(_TYPES)
    for named in rules.every("type"):
        kinds = {named} if isinstance(named, str) else set(named)
        allowed &= kinds | ({"integer"} if "number" in kinds else set())
    suggested = [kind for kind, keywords in _TYPES.items() if any(map(rules.every, keywords))]
    return [kind for kind in dict.fromkeys([*suggested, "string", *_TYPES]) if kind in allowed]


def _sizes(rules: Rules, lean: bool) -> list[int]:
    least = max(rules.least("minItems"), rules.least("minContains"))
    full = max(least, 1, *(len(_split_items(part)[0]) for part in rules.parts))
    full = min(full, rules.most("maxItems", full))
    return list(dict.fromkeys([least, full] if lean else [full, least, full + 1]))


def _split_items(part: dict[str, Any]) -> tuple[list[Schema], Schema]:
    """The schemas of the first items, and that of the rest."""
    if isinstance(part.get("items"), list):  # As drafts before 2020 write it.
        return part["items"], part.get("additionalItems", True)
    return part.get("prefixItems", []), part.get("items", True)


def _item_parts(rules: Rules, index: int) -> list[Schema]:
    parts = []
    for part in rules.parts:
        first, rest = _split_items(part)
        parts.append(first[index] if index < len(first) else rest)
        if "contains" in part and 0 <= index - len(first) < part.get("minContains", 1):
            parts.append(part["contains"])
    return parts


def _property_parts(rules: Rules, key: str) -> list[Schema]:
    parts = []
    for part in rules.parts:
        own = [part["properties"][key]] if key in part.get("properties", {}) else []
        with suppress(re.error):
            patterns = part.get("patternProperties", {})
            own += [schema for pattern, schema in patterns.items() if re.search(pattern, key)]
        parts += own or [part.get("additionalProperties", True)]
    return parts


def _with_dependents(rules: Rules, keys: Iterable[str]) -> list[str]:
    found = list(dict.fromkeys(keys))
    for key in found:  # It grows as it is read, which follows chains of dependents.
        for table in rules.every("dependentRequired"):
            found += [other for other in table.get(key, []) if other not in found]
    return found

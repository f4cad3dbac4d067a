"""Reads a schema as plain alternatives, with its references and combinators worked out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jsonschema_rs

from workflow_engine.core.schemas import Schema

_URI = "json-schema:///"


@dataclass(frozen=True)
class Rules:
    """Schemas that all apply to one value."""

    parts: tuple[dict[str, Any], ...] = ()

    def every(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def least(self, keyword: str) -> int:
        return int(max(self.every(keyword), default=0))

    def most(self, keyword: str, default: int) -> int:
        return int(min(self.every(keyword), default=default))


class Document:
    """A whole schema, against any part of which a value can be checked."""

    def __init__(self, root: Schema) -> None:
        self._registry = jsonschema_rs.Registry([(_URI, root)])
        self._places = {id(part): (part, pointer) for part, pointer in _objects(root, "")}
        self._validators: dict[int, jsonschema_rs.Validator] = {}

    def fits(self, part: Schema, value: object) -> bool:
        if isinstance(part, bool):
            return part
        if id(part) not in self._validators:
            self._validators[id(part)] = jsonschema_rs.validator_at(
                _URI, self._places[id(part)][1], registry=self._registry, offline=True
            )
        return self._validators[id(part)].is_valid(value)

    def alternatives(self, parts: Sequence[Schema]) -> Iterator[Rules]:
        """One set of rules for each way through the choices that `parts` hold."""
        return self._choose([[part] for part in parts], ())

    def _choose(
        self, choices: list[list[Schema]], taken: tuple[dict[str, Any], ...]
    ) -> Iterator[Rules]:
        if not choices:
            yield Rules(taken)
            return
        for part in choices[0]:
            if part is True or any(part is earlier for earlier in taken):
                yield from self._choose(choices[1:], taken)
            elif part is not False:
                yield from self._choose(self._choices(part) + choices[1:], (*taken, part))

    def _choices(self, part: dict[str, Any]) -> list[list[Schema]]:
        choices = [[member] for member in part.get("allOf", [])]
        choices += [[self._target(part[key])] for key in ("$ref", "$dynamicRef") if key in part]
        choices += [part[key] for key in ("anyOf", "oneOf") if key in part]
        if "if" in part:
            then = {"allOf": [part["if"], part.get("then", True)]}
            choices.append([then, part.get("else", True)])
        return choices

    def _target(self, reference: str) -> Schema:
        try:
            found = self._registry.resolver(_URI).lookup(_URI).resolver.lookup(reference).contents
        except jsonschema_rs.ReferencingError:
            return True  # It is relative to an inner $id. The check still follows it.
        return next((part for part, _ in self._places.values() if part == found), bool(found))


def _objects(node: object, pointer: str) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(node, dict):
        yield node, pointer
        for key, child in node.items():
            yield from _objects(child, f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}")
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from _objects(child, f"{pointer}/{index}")

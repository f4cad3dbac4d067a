import asyncio
from typing import Any

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.providers.assignments import assign
from workflow_engine.core.schemas import Schema, mismatch
from workflow_engine.core.settings import Settings
from workflow_engine.providers.echo import Echo
from workflow_engine.providers.protocol import Answer, Failure

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
TREE = {
    "type": "object",
    "properties": {"name": STRING, "children": {"type": "array", "items": {"$ref": "#"}}},
    "required": ["name", "children"],
}


async def echo(prompt: str = "hello", **given: Any) -> Answer | Failure:
    return await Echo(Settings(), {}).answer(assign(prompt, **given))


async def test_without_a_schema_the_answer_is_the_prompt() -> None:
    assert await echo("ü\n") == Answer("ü\n")


async def test_optional_properties_are_filled_and_arrays_get_an_item() -> None:
    bug = {"properties": {"title": {"type": ["null", "string"]}, "line": INTEGER}}
    schema = {"properties": {"bugs": {"type": "array", "items": bug}, "ok": {"type": "boolean"}}}
    assert await echo(schema=schema) == Answer(
        {"bugs": [{"title": "title", "line": 1}], "ok": True}
    )


async def test_a_recursive_schema_is_followed_once() -> None:
    leaf = {"name": "name", "children": []}
    assert await echo(schema=TREE) == Answer({"name": "name", "children": [leaf]})


@pytest.mark.parametrize(
    "schema",
    [
        True,
        {},
        {"enum": ["low", "high"]},
        {"type": "integer", "enum": ["one", 2]},
        {"const": None},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001},
        {"type": "integer", "maximum": -7, "multipleOf": 5},
        {"type": "number", "minimum": 0.25, "maximum": 0.35, "multipleOf": 0.1},
        {"type": "string", "pattern": r"^[A-Z]{2,4}-\d+$", "maxLength": 8},
        {"type": "string", "pattern": "^[a-f0-9]+$", "minLength": 40, "maxLength": 40},
        {"type": "string", "pattern": r"\.py$"},
        {"type": "string", "pattern": "^((([a-z]+-)+/)+;)+$"},
        {"type": "array", "items": INTEGER, "minItems": 2000, "uniqueItems": True},
        {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": True},
        {"type": "array", "items": TREE, "minItems": 3, "uniqueItems": True},
        {"type": "array", "prefixItems": [STRING, INTEGER], "items": False, "minItems": 2},
        {"type": "object", "minProperties": 2, "additionalProperties": INTEGER},
        {"type": "object", "properties": {"no": False, "a/b~ %41": INTEGER}},
        {"allOf": [{"type": "integer", "minimum": 3}, {"multipleOf": 4}, {"not": {"const": 4}}]},
        {"oneOf": [INTEGER, STRING]},
        {"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"$defs": {"a": {"$anchor": "it", "const": 5}}, "$ref": "#it"},
        {"$id": "https://example.com/s", "$defs": {"a": {"const": 5}}, "$ref": "#/$defs/a"},
        {"$id": "forms/s.json", "$defs": {"a": {"const": 5}}, "$ref": "#/$defs/a"},
        {"required": ["next"], "properties": {"next": {"anyOf": [{"$ref": "#"}, {"const": 0}]}}},
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "definitions": {"day": {"type": "string", "format": "date"}},
            "type": "array",
            "items": [{"$ref": "#/definitions/day"}, INTEGER],
            "minItems": 2,
        },
    ],
    ids=str,
)
async def test_the_answer_fits_the_schema(schema: Schema) -> None:
    answer = await echo(schema=schema)
    assert isinstance(answer, Answer)
    assert mismatch(schema, answer.value) is None


@pytest.mark.parametrize(
    "name", ["date-time", "date", "time", "duration", "email", "hostname", "ipv6", "uri", "uuid"]
)
async def test_formats_are_honoured(name: str) -> None:
    schema = {"type": "string", "format": name}
    assert jsonschema_rs.is_valid(schema, (await echo(schema=schema)).value, validate_formats=True)


@pytest.mark.parametrize(
    "schema",
    [
        False,
        {"type": "integer", "minimum": 2, "maximum": 1},
        {"type": "object", "required": ["again"], "properties": {"again": {"$ref": "#"}}},
        {"type": "array", "minItems": 10**9, "items": {"const": 1}},
    ],
    ids=str,
)
async def test_a_schema_out_of_reach_is_a_failure(schema: Schema) -> None:
    assert await echo(schema=schema) == Failure("echo found no value that fits the schema")


def bounded(kind: str, low: str, high: str, least: int) -> st.SearchStrategy[dict[str, Any]]:
    return st.builds(
        lambda start, width: {"type": kind, low: start, high: start + width},
        st.integers(least, 30),
        st.integers(0, 5),
    )


def around(inner: st.SearchStrategy[Any]) -> st.SearchStrategy[dict[str, Any]]:
    return st.one_of(
        st.builds(
            lambda item, size: {"type": "array", "items": item, "minItems": size, "maxItems": size},
            inner,
            st.integers(0, 3),
        ),
        st.builds(
            lambda fields, required, more: {
                "type": "object",
                "properties": fields,
                "required": list(fields)[:required],
                "additionalProperties": more,
            },
            st.dictionaries(st.text(max_size=4), inner, max_size=3),
            st.integers(0, 3),
            st.booleans(),
        ),
        inner.map(lambda schema: {"anyOf": [False, schema]}),
        inner.map(lambda schema: {"allOf": [schema, {}]}),
    )


satisfiable_schemas = st.recursive(
    st.one_of(
        bounded("integer", "minimum", "maximum", -30),
        bounded("number", "minimum", "maximum", -30),
        bounded("string", "minLength", "maxLength", 0),
        st.lists(st.integers() | st.text() | st.none(), min_size=1).map(lambda e: {"enum": e}),
        st.sampled_from([{"type": "boolean"}, {"type": ["null", "array"]}, {}]),
    ),
    around,
    max_leaves=8,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(satisfiable_schemas)
def test_a_value_is_found_for_any_satisfiable_everyday_schema(schema: dict[str, Any]) -> None:
    referring = {"$defs": {"it": schema}, "$ref": "#/$defs/it"}
    assert mismatch(referring, asyncio.run(echo(schema=referring)).value) is None

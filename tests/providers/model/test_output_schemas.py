from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workflow_engine.core.schemas import Schema, mismatch
from workflow_engine.providers.model.output_schemas import OutputSchema

LISTS = {"type": "array", "items": {"$ref": "#"}}
SCHEMAS: list[Schema] = [
    True,
    LISTS,
    {"$id": "https://example.com/lists", **LISTS},
    {"$id": "lists/all.json", **LISTS},
    {"type": "object", "additionalProperties": {"$ref": "#"}},
    {"type": "object", "properties": {"$ref": {"type": "integer"}, "definitions": False}},
    {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"$ref": "#/properties/a"}}},
    {"definitions": {"n": {"type": "integer"}}, "items": {"$ref": "#/definitions/n"}},
    {"$defs": {"n": {"$anchor": "n", "type": "integer"}}, "not": {"$ref": "#n"}},
    {"$id": "https://example.com/a", "items": {"$id": "inner/b", **LISTS}},
    {"$id": "https://example.com/a", "$defs": {"b": {"$id": "in/b", **LISTS}}, "$ref": "in/b"},
    {"$schema": "http://json-schema.org/draft-07/schema#", "items": {"$id": "#one", **LISTS}},
    {"definitions": {"no": False}, "dependencies": {"a": ["b"], "b": {"$ref": "#/definitions/no"}}},
    {"enum": [{"$ref": 1}, 0]},
]
values = st.recursive(
    st.integers(0, 1) | st.none(),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["a", "b", "$ref", "definitions"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("schema", SCHEMAS, ids=str)
@settings(derandomize=True, max_examples=40, deadline=None)
@given(value=values)
def test_the_schema_shown_accepts_what_the_scripts_does(schema: Schema, value: Any) -> None:
    shape = OutputSchema.of(schema)
    answer = {"value": value} if shape.wrapped else value
    assert shape.shown["type"] == "object"
    assert (mismatch(shape.shown, answer) is None) == (mismatch(schema, value) is None)

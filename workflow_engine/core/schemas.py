"""JSON Schema, as `agent()` takes it."""

from typing import Any

import jsonschema_rs

Schema = dict[str, Any] | bool

_MAX_VIOLATIONS = 10
_MAX_VIOLATION_LENGTH = 300


def schema_fault(schema: Schema) -> str | None:
    """Returns why `schema` cannot be used, or None if it can."""
    try:
        _validator(schema)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return str(error).partition("\n")[0]
    return None


def mismatch(schema: Schema, value: object) -> str | None:
    """Returns how `value` fails to fit `schema`, or None if it fits."""
    found = []
    try:
        errors = _validator(schema).iter_errors(value)
    except UnicodeEncodeError:
        return "it holds half of a surrogate pair, which is no character"
    for error in errors:
        path = "/".join(map(str, error.instance_path))
        found.append(f"at /{path}: {error.message[-_MAX_VIOLATION_LENGTH:]}")
        if len(found) == _MAX_VIOLATIONS:
            break
    return "; ".join(found) or None


def _validator(schema: Schema) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, retriever=_refuse_reference)


def _refuse_reference(uri: str) -> Any:
    raise ValueError(f"$ref may not leave the schema, but names {uri}")

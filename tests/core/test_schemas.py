import pytest

from workflow_engine.core.schemas import mismatch, schema_fault


@pytest.mark.parametrize("value", ["a\ud83d", {"a\ud83d": 1}])
def test_half_a_surrogate_pair_is_a_mismatch_and_no_crash(value):
    schema = {"maxLength": 5, "additionalProperties": False}
    assert "surrogate" in mismatch(schema, value)


def test_a_reference_may_not_leave_the_schema(tmp_path):
    (other := tmp_path / "other.json").write_text("{}")
    assert "may not leave" in schema_fault({"$ref": other.as_uri()})
    assert schema_fault({"$defs": {"a": {}}, "$ref": "#/$defs/a"}) is None

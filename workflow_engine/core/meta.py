"""A workflow's description of itself."""

from pydantic import ConfigDict, ValidationError

from workflow_engine.core.errors import ErrorCode, WorkflowError
from workflow_engine.core.models import JsonModel, NonEmpty, violations

# Only a string with a constraint is checked for half a surrogate pair, which cannot be stored.
_STRICT = ConfigDict(extra="forbid", str_min_length=0)


class Phase(JsonModel):
    model_config = _STRICT

    title: NonEmpty
    detail: str | None = None
    provider: str | None = None
    model: str | None = None


class Meta(JsonModel):
    model_config = _STRICT

    name: NonEmpty
    description: NonEmpty
    when_to_use: str | None = None
    phases: list[Phase] | None = None


def validate_meta(value: object) -> Meta:
    try:
        return Meta.model_validate(value)
    except ValidationError as error:
        raise WorkflowError(ErrorCode.META_INVALID, f"invalid meta: {violations(error)}") from None

"""What the pydantic models at every boundary have in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

NonEmpty = Annotated[str, Field(min_length=1)]


class JsonModel(BaseModel):
    """A model whose fields are snake_case in Python and camelCase in JSON."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class SettingsTable(BaseModel):
    """A table of wfe.toml."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def violations(error: ValidationError) -> str:
    """Returns every violation on one line, without the values, which may be secrets."""
    wording = {"extra_forbidden": "unknown key", "missing": "required"}
    found = []
    for item in error.errors():
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in item["loc"])
        problem = wording.get(item["type"], item["msg"].removeprefix("Value error, "))
        found.append(f"{path.removeprefix('.')}: {problem}" if path else problem)
    return "; ".join(found)

"""JSON as the transitions read and write it."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from workflow_engine.core.models import JsonModel

_T = TypeVar("_T")


class Record(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    """Lua takes JSON's null for a value, so an absent field must be left out."""


def _build(model: type[JsonModel], fields: Any) -> JsonModel:
    return model.model_validate(fields)


encode = msgspec.json.Encoder(enc_hook=JsonModel.to_json).encode


def as_text(value: object) -> str:
    """JSON that Lua stores without parsing it, which would lose digits and empty arrays."""
    return encode(value).decode()


def decode(text: bytes, kind: type[_T]) -> _T:
    return msgspec.json.decode(text, type=kind, dec_hook=_build)


def present(fields: Mapping[str, object]) -> dict[str, object]:
    """`fields` without those that are None, for the same reason as in `Record`."""
    return {name: value for name, value in fields.items() if value is not None}


def as_dict(flat: list[bytes]) -> dict[str, str]:
    """A hash, from the list that Redis gives."""
    return {key.decode(): value.decode() for key, value in zip(flat[::2], flat[1::2], strict=True)}

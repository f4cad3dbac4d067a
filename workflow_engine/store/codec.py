"""Requests go to the transitions as MessagePack, and what they store is JSON."""

from typing import Any, TypeVar

import msgspec

from workflow_engine.core.models import JsonModel

_T = TypeVar("_T")


class Record(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    """camelCase outside Python, and without the fields that have their defaults."""


def _build(model: type[JsonModel], fields: Any) -> JsonModel:
    return model.model_validate(fields)


pack = msgspec.msgpack.Encoder(enc_hook=JsonModel.to_json).encode
"""Lua takes a large text out of this far sooner than out of JSON, and reads None as absent."""

encode = msgspec.json.Encoder(enc_hook=JsonModel.to_json).encode


def as_text(value: object) -> str:
    """JSON that Lua stores without parsing it, which would lose digits and empty arrays."""
    return encode(value).decode()


def decode(text: bytes, kind: type[_T]) -> _T:
    return msgspec.json.decode(text, type=kind, dec_hook=_build)


def as_dict(flat: list[bytes]) -> dict[str, str]:
    """A hash, from the list that Redis gives."""
    return {key.decode(): value.decode() for key, value in zip(flat[::2], flat[1::2], strict=True)}

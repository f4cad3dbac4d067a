"""Requests go to the transitions as MessagePack, and what they store is JSON."""

from typing import Any

import msgspec

from workflow_engine.core.models import JsonModel


class Record(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    """A struct that is camelCase outside Python, and leaves out fields that have their defaults."""


def build_model(model: type[JsonModel], fields: Any) -> JsonModel:
    return model.model_validate(fields)


pack = msgspec.msgpack.Encoder(enc_hook=JsonModel.to_json).encode
"""Encodes a request. Lua unpacks large text far faster than it parses JSON, and drops None."""

encode = msgspec.json.Encoder(enc_hook=JsonModel.to_json).encode


def as_text(value: object) -> str:
    """Returns JSON for Lua to store unparsed, since parsing would lose digits and empty arrays."""
    return encode(value).decode()


def as_binary(data: bytes) -> msgspec.Raw:
    """Returns bytes as a MessagePack string, since Redis's Lua cannot unpack the binary type."""
    return msgspec.Raw(b"\xdb" + len(data).to_bytes(4) + data)


def decode[T](text: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(text, type=kind, dec_hook=build_model)


def as_dict(flat: list[bytes]) -> dict[str, str]:
    """Turns the flat list that Redis returns for a hash into a dictionary."""
    return {key.decode(): value.decode() for key, value in zip(flat[::2], flat[1::2], strict=True)}

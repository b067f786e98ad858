"""JSON serialization of the dataclasses in the record. Their stored keys never change."""

import json
from dataclasses import fields
from typing import Any

import msgspec

_STORED_KEYS: dict[type, dict[str, str]] = {}  # by dataclass and attribute name


def stored_as(stored_key: str) -> dict[str, str]:
    """Return dataclass field metadata that serializes a top-level attribute under ``stored_key``."""
    return {"stored_key": stored_key}


def encode_entry(entry: Any) -> str:
    """Serialize a dataclass instance as ASCII JSON, which preserves path bytes that are not UTF-8."""
    stored_keys = _get_stored_keys(type(entry))
    values = {stored_keys[name]: value for name, value in msgspec.to_builtins(entry, str_keys=True).items()}
    return json.dumps(values, separators=(",", ":"))


def decode_entry[T](text: str, entry_type: type[T]) -> T:
    """Deserialize the JSON ``text`` as the dataclass ``entry_type``."""
    stored = msgspec.convert(json.loads(text), dict)
    values = {name: stored[key] for name, key in _get_stored_keys(entry_type).items() if key in stored}
    return msgspec.convert(values, entry_type, str_keys=True)


def _get_stored_keys(entry_type: Any) -> dict[str, str]:
    if entry_type not in _STORED_KEYS:
        _STORED_KEYS[entry_type] = {
            field.name: field.metadata.get("stored_key", field.name) for field in fields(entry_type)
        }
    return _STORED_KEYS[entry_type]

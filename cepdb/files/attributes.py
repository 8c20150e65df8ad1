"""Attributes as JSON that PostgreSQL accepts."""

import re
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import msgspec

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """The text without NUL padding, and with U+FFFD for other NULs and half surrogates: PostgreSQL holds neither."""
    return _UNSTORABLE.sub("\ufffd", text.rstrip("\x00"))


def rows(names: Sequence[str], columns: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
    """The attributes of each row of some columns, less those that are missing."""
    found: list[dict[str, Any]] = [{} for _ in columns[0]]
    for name, column in zip(names, columns, strict=True):
        for row, value in zip(found, column, strict=True):
            if value is not None:
                row[name] = value
    return found


def cells_of(rows: Sequence[dict[str, Any]], name: str) -> list[Any]:
    return list(map(dict.get, rows, repeat(name)))


def to_json(rows: Sequence[dict[str, Any]]) -> list[bytes]:
    """Integers stay exact at any size; NaN and infinity become null. Raises ValueError."""
    try:
        if b"".join(dumped := list(map(msgspec.json.encode, rows))).find(b"\\u0000") < 0:
            return dumped
    except (UnicodeEncodeError, RecursionError):
        pass  # A `with suppress` would cost as much as the encoding.
    try:
        return [msgspec.json.encode(_mended(attrs)) for attrs in rows]
    except RecursionError:
        raise ValueError("the attributes are nested too deeply") from None


def _mended(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_mended(item) for item in value]
    return storable(value) if isinstance(value, str) else value

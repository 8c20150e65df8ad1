"""Attributes as JSON that PostgreSQL accepts."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import msgspec

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_NUL = re.compile(rb"\\u0000")  # `find` would stop at every zero.
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')


def storable(text: str) -> str:
    """The text without NUL padding, and with U+FFFD for other NULs and half surrogates: PostgreSQL holds neither."""
    return _UNSTORABLE.sub("\ufffd", text.rstrip("\x00"))


def rows(names: Iterable[str], columns: Iterable[Iterable[Any]], count: int) -> list[dict[str, Any]]:
    """The attributes of so many rows of some columns, less those that are missing."""
    found: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, column in zip(names, columns, strict=True):
        for row, value in zip(found, column, strict=False):
            if value is not None:
                row[name] = value
    return found


def without(attrs: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in attrs.items() if name not in names}


def cells_of(rows: Sequence[dict[Any, Any]], name: str) -> list[Any]:
    return list(map(dict.get, rows, repeat(name)))


def to_json(rows: Sequence[dict[str, Any]]) -> list[bytes]:
    """Integers stay exact at any size; NaN and infinity become null. Raises ValueError."""
    try:
        with suppress(UnicodeEncodeError):
            if not _NUL.search(b"".join(dumped := list(map(msgspec.json.encode, rows)))):
                return dumped
        texts = (json.dumps(msgspec.to_builtins(attrs)) for attrs in rows)
        mended = (_STRING.sub(lambda string: json.dumps(storable(json.loads(string[0]))), text) for text in texts)
        return [msgspec.json.encode(json.loads(text)) for text in mended]
    except RecursionError:
        raise ValueError("the attributes are nested too deeply") from None

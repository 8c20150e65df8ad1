"""Decoding the text of jsonb attributes. PostgreSQL holds JSON that Python cannot, and no event may stop the worker."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from cepdb.engine.values import finite

_DEEPEST = 100
_MOST_DIGITS = 4000
_PIECES = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]|[^"\[\]{}]+')


def decode(texts: Sequence[str]) -> list[dict[str, Any]]:
    return decode_lines(",\n".join(texts))


def decode_lines(lines: str) -> list[dict[str, Any]]:
    """Objects with a comma and a line break between them. All at once, unless some need care."""
    is_flat = "[" not in lines and ": {" not in lines
    if is_flat or not any(map(_may_be_deep, lines.split(",\n"))):
        with suppress(msgspec.DecodeError, ValueError):
            return msgspec.json.decode(f"[{lines}]")  # type: ignore[no-any-return]
    return [
        json.loads(_shallow(text), parse_int=_integer, parse_float=lambda n: finite(float(n)))
        for text in lines.split(",\n")
    ]


def _may_be_deep(text: str) -> bool:
    return len(text) > 2 * _DEEPEST and text.count("[") + text.count("{") > _DEEPEST


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) <= _MOST_DIGITS else digits


def _shallow(text: str) -> str:
    """The same JSON, with null for whatever is nested too deep."""
    if not _may_be_deep(text):
        return text
    kept, depth = [], 0
    for piece in _PIECES.findall(text):
        opens, closes = piece in "[{", piece in "]}"
        depth += opens
        if depth <= _DEEPEST:
            kept.append(piece)
        elif depth == _DEEPEST + 1 and opens:
            kept.append("null")
        depth -= closes
    return "".join(kept)

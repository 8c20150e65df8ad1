"""Decoding stored attributes. PostgreSQL holds JSON that Python cannot, and no event may stop the worker."""

import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from cepdb.engine.values import finite

_DEEPEST = 100
_MOST_DIGITS = 4000
_PIECES = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]|[^"\[\]{}]+')


def decode(texts: Sequence[str]) -> list[dict[str, Any]]:
    """A whole batch at once, unless some of it needs care."""
    if max(map(len, texts), default=0) <= 2 * _DEEPEST or not any(map(_may_be_deep, texts)):
        try:
            return msgspec.json.decode(f"[{','.join(texts)}]")  # type: ignore[no-any-return]
        except (msgspec.DecodeError, ValueError):
            pass
    return [json.loads(_shallow(text), parse_int=_integer, parse_float=lambda n: finite(float(n))) for text in texts]


def _may_be_deep(text: str) -> bool:
    return text.count("[") + text.count("{") > _DEEPEST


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

"""The functions of text. No pattern takes longer than its length times that of the text."""

import json
import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

from cepdb.cdl.numbers import Number
from cepdb.cdl.patterns import compiled
from cepdb.engine.model.values import Time, finite, number, plain

_NUMERIC = re.compile(r"\s*([-+]?(?:[0-9]{1,4000}(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]+)?)\s*", re.ASCII)


def digits(value: Any) -> Any:
    """Text for a whole number, since ids often come as numbers. A frame with gaps has them as floats."""
    is_whole = type(value) is int or (type(value) is float and value.is_integer() and abs(value) < 2**53)
    return str(int(value)) if is_whole else value


def trim(value: Any) -> str | None:
    return text.strip() if type(text := digits(value)) is str else None


def char_length(value: Any) -> int | None:
    return len(text) if type(text := digits(value)) is str else None


def like(text: Any, pattern: Any) -> bool | None:
    """SQL's LIKE. Each piece between two % is found once, at its first place, so nothing backtracks."""
    if type(text := digits(text)) is not str or type(pattern) is not str:
        return None
    (first, size), *others = _pieces(pattern)
    if not others:
        return first.fullmatch(text) is not None
    if not first.match(text):
        return False
    *middle, (last, last_size) = others
    for piece, _ in middle:
        if not (found := piece.search(text, size)):
            return False
        size = found.end()
    return len(text) - last_size >= size and last.match(text, len(text) - last_size) is not None


@lru_cache(maxsize=1024)
def _pieces(pattern: str) -> list[tuple[re.Pattern[str], int]]:
    pieces: list[list[str]] = [[]]
    for symbol in re.findall(r"\\.|.", pattern, re.DOTALL):
        if symbol == "%":
            pieces.append([])
        else:
            pieces[-1].append("." if symbol == "_" else re.escape(symbol[-1]))
    return [(re.compile("".join(piece), re.DOTALL), len(piece)) for piece in pieces]


def matches(text: Any, pattern: Any) -> bool | None:
    found = _search(digits(text), pattern)
    return None if found is None else bool(found)


def substring(text: Any, start: Any, *count: Any) -> str | None:
    """From a position that counts from 1. Or, given a pattern, what that or its first group matches."""
    if type(text := digits(text)) is not str:
        return None
    if number(start) is None and not count:
        return found.group(min(1, found.re.groups)) if (found := _search(text, start)) else None
    first, *length = whole = [
        int(n) if (n := number(value)) is not None and n % 1 == 0 else None for value in (start, *count)
    ]
    if first is None or None in whole or min(filter(None, length), default=0) < 0:
        return None
    return text[max(first - 1, 0) : max(first - 1 + (length[0] or 0), 0) if length else None]


def _search(text: Any, pattern: Any) -> Any:
    """The first match, False if there is none, or None if either is unfit."""
    try:
        return (compiled(pattern).search(text) or False) if type(text) is type(pattern) is str else None
    except ValueError:
        return None


def to_text(value: Any) -> str | None:
    if type(value) is float:
        return format(Decimal(repr(value)), "f")
    if isinstance(value, str | Time):
        return str(plain(value))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, int | list | dict) else None


def concat(values: list[Any]) -> str:
    """NULLs are left out, and booleans are `t` and `f`."""
    return "".join("ft"[value] if type(value) is bool else to_text(digits(value)) or "" for value in values)


def to_number(value: Any) -> Number | None:
    """Unlike a comparison, it takes leading zeros and blanks."""
    if type(value) is str and (spelled := _NUMERIC.fullmatch(value)):
        return finite(float(spelled[1])) if any(spelled.groups()[1:]) else int(spelled[1])
    return number(value)

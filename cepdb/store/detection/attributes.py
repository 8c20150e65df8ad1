"""Decoding stored attributes. PostgreSQL holds JSON that Python cannot, and no event may stop the worker."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from cepdb.engine import Column
from cepdb.engine.model.columns import Coded
from cepdb.engine.model.values import finite

_DEEPEST = 100
_MOST_DIGITS = 4000
_WORTH_AN_ARRAY = 4000
"""In bytes of JSON."""
_MOST_NAMES = 8
_CODES = bytes(range(_MOST_NAMES))
_NAME = re.compile(rb'"([^"\\,]+)", ')
"""Without a comma it cannot begin at the quote that closes another."""
_PIECES = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]|[^"\[\]{}]+')
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


def decode(texts: Iterable[str]) -> list[dict[str, Any]]:
    return decode_sent("".join(f"\x01{text}" for text in texts).encode())


def decode_sent(sent: bytes) -> list[Any]:
    """Decode the results of `jsonb_send`, run together. Each is JSON after a byte 1, which JSON never holds raw.

    One call decodes them all, unless a value is nested too deeply for Python, or a number is too large.
    """
    is_flat = b"[" not in sent and b": {" not in sent
    if is_flat or not any(map(_may_be_deep, _texts(sent))):
        with suppress(msgspec.DecodeError, ValueError):
            return msgspec.json.decode(b"[%b]" % sent[1:].replace(b"\x01", b","))  # type: ignore[no-any-return]
    return list(map(_decode_slowly, _texts(sent)))


def decode_column(sent: bytes) -> Column:
    """The same for the values of one attribute."""
    return decode_sent(sent) if (numbers := _whole_numbers(sent[1:], "\x01")) is None else numbers


def decode_arrays(arrays: Iterable[bytes]) -> Column:
    """The elements of JSON arrays, one after another. Each array is the result of `jsonb_send`, and is not empty."""
    elements = b",".join([sent[2:-1] for sent in arrays])
    if (numbers := _whole_numbers(elements, ",")) is not None:
        return numbers
    whole = b"[%b]" % elements
    if b"[" not in elements and b"{" not in elements:
        with suppress(msgspec.DecodeError, ValueError):
            return msgspec.json.decode(whole)  # type: ignore[no-any-return]
    try:
        return decode_sent(b"\x01" + b"\x01".join(_split(whole)))
    except RecursionError:
        return _decode_slowly(whole.decode())  # type: ignore[no-any-return]


def decode_names(arrays: Sequence[bytes]) -> Column:
    """The same for arrays of a few short texts, such as types. It makes no object for each element.

    Each name in turn is replaced by a byte that JSON never holds raw, so `"IN", "OUT", "IN", ` becomes 0, 1, 0.
    """
    rest = b"".join([sent[2:-1] + b", " for sent in arrays])
    names: list[str] = []
    while len(names) < _MOST_NAMES and (found := _NAME.match(rest.lstrip(_CODES))):
        rest = rest.replace(found[0], _CODES[len(names) : len(names) + 1])
        names.append(found[1].decode())
    return decode_arrays(arrays) if rest.lstrip(_CODES) else Coded(np.frombuffer(rest, np.uint8), names)


def _whole_numbers(text: bytes, separator: str) -> Column | None:
    """As an array, if there are many and nothing else. Most keys are, and a sieve then needs no object for each."""
    allowed = b"0123456789- " + separator.encode()
    if len(text) < _WORTH_AN_ARRAY or text[0] not in allowed or text.translate(None, allowed):
        return None
    numbers = np.fromstring(text, np.int64, sep=separator)
    return numbers if numbers.min() > -(10**18) and numbers.max() < 10**18 else None  # It clamps what overflows.


def _decode_slowly(text: str) -> Any:
    return json.loads(_shallow(text), parse_int=_integer, parse_float=_float)


def _texts(sent: bytes) -> list[str]:
    return sent.decode().split("\x01")[1:]


def _float(digits: str) -> float | None:
    return finite(float(digits))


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

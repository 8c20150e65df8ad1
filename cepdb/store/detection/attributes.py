"""Decoding stored attributes. PostgreSQL holds JSON that Python cannot, and no event may stop the worker."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import ge
from types import GenericAlias
from typing import Any, TypedDict

import msgspec

from cepdb.engine.model.values import finite
from cepdb.net import canonical_name
from cepdb.net.specs import HIDDEN_ATTRIBUTES

_BATCHES_OF_REST = 20
_DEEPEST = 100
_MOST_DIGITS = 4000
_PIECES = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]|[^"\[\]{}]+')


def decode(texts: Iterable[str]) -> list[dict[str, Any]]:
    return decode_sent("".join(f"\x01{text}" for text in texts).encode())


class NarrowDecoder:
    """Decodes only the attributes that rules read, where every event of a batch has them under just those names."""

    def __init__(self, reads: Mapping[str, set[str]]) -> None:
        self._reads = {name: attributes - {*HIDDEN_ATTRIBUTES.values()} for name, attributes in reads.items()}
        make: Any = TypedDict
        narrow = make("Narrow", dict.fromkeys(set().union(*self._reads.values()), Any), total=False)
        self._decoder = msgspec.json.Decoder(GenericAlias(list, narrow))
        self._rest = 0

    def __call__(self, sent: bytes, types: Sequence[str]) -> tuple[list[dict[str, Any]], bool]:
        """The attributes, and whether they are narrow."""
        self._rest -= 1
        if self._rest < 0:
            rows = decode_sent(sent, self._decoder.decode)
            wanted = {kind: self._reads.get(canonical_name(kind), set()) for kind in set(types)}
            if all(map(ge, map(dict.keys, rows), map(wanted.__getitem__, types))):
                return rows, True
            self._rest = _BATCHES_OF_REST  # One that is missing may be there in another case.
        return decode_sent(sent), False


def decode_sent(sent: bytes, decode_all: Callable[[bytes], Any] = msgspec.json.decode) -> list[dict[str, Any]]:
    """The results of `jsonb_send`, run together. All at once, unless some need care.

    Each is JSON after a byte 1, which JSON never holds raw.
    """
    is_flat = b"[" not in sent and b": {" not in sent
    if is_flat or not any(map(_may_be_deep, _texts(sent))):
        with suppress(msgspec.DecodeError, ValueError):
            return decode_all(b"[%b]" % sent[1:].replace(b"\x01", b","))  # type: ignore[no-any-return]
    return [json.loads(_shallow(text), parse_int=_integer, parse_float=_float) for text in _texts(sent)]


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

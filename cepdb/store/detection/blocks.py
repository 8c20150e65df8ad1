"""Reading a batch of packed events as the columns that they are stored in.

The server only decompresses blocks and sends them whole. The events that are not the batch's, or not the shard's, are
left out here, with NumPy. So its work for an event hardly grows with the number of shards.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from cepdb.engine import Column, Events
from cepdb.engine.model.values import find
from cepdb.space import Space
from cepdb.store.connection import ARRAY_HEADER, POSTGRES_EPOCH, Connection
from cepdb.store.detection import attributes, columns
from cepdb.store.public.values import as_text

_READ_FOR_EACH, _READ_ANYWAY = 4, 4000
"""How many events a batch's blocks may hold: so many for each of its own, and so many more for those at its ends."""
_INTEGER = np.dtype([("length", ">i4"), ("value", ">i8")])
_FLOAT = np.dtype([("length", ">i4"), ("value", ">f8")])
_NO_POINT = np.array([(8, np.nan)], _FLOAT).tobytes()
_RUN = np.dtype([("header", "V9"), ("lower", ">i8"), ("length", ">i4"), ("upper", ">i8")])
"""A range in the result of `multirange_send`, which begins with their number."""


class Block(NamedTuple):
    """A row of `cepdb._batch_blocks`. Arrays are as `array_send` gives them, and JSON as `jsonb_send` does."""

    size: int
    first_id: int
    op: str | None
    type: str | None
    ids: bytes | None
    times: bytes
    xs: bytes | None
    ys: bytes | None
    types: bytes | None
    names: list[str]
    sent: list[bytes]
    """The column under each of those names."""
    runs: bytes | None
    """The batch's ids, in one of its blocks."""


class Blocks:
    """Those that have a batch's events. They may have others too."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks, self._ids = blocks, _ids(blocks)
        runs = np.frombuffer(next(block.runs for block in blocks if block.runs), _RUN, offset=4)
        begun, ended = (np.searchsorted(runs[bound], self._ids, "right") for bound in ("lower", "upper"))
        self.in_batch = np.flatnonzero(begun > ended)
        """The positions of the batch's events."""

    def count_bytes(self) -> int:
        return sum(len(column or "") for block in self._blocks for column in (*block.sent, block.types))

    def decode(self, names: Iterable[str], batch: int, space: Space) -> Events:
        """All their events, block after block."""
        blocks, points = self._blocks, None
        times = _numbers((block.times[ARRAY_HEADER:] for block in blocks), _INTEGER) + POSTGRES_EPOCH
        if any(block.xs for block in blocks):
            xs = _numbers((_coordinates(block.xs, block.size) for block in blocks), _FLOAT)
            points = space.points(xs, _numbers((_coordinates(block.ys, block.size) for block in blocks), _FLOAT))
        attrs: dict[str, Any] = {name: _attribute(blocks, name) for name in names}
        return Events(times, self._ids, batch, _types(blocks), attrs, points, _ops(blocks))


def fetch(connection: Connection, batch: int, size: int, names: Sequence[str]) -> Blocks | None:
    """With the attributes of some names, in any letter case.

    None if the batch is better read event by event: its events are large, are not points, or are spread thinly over
    many blocks, as when a backlog is not in order of time.
    """
    folded = [folded for name in names if (folded := name.casefold()).isascii()] if names else None
    query = "SELECT * FROM cepdb._batch_blocks(%s::bigint, %s::text[], %s::integer, %s::bigint)"
    parameters = batch, as_text(folded), _READ_FOR_EACH * size + _READ_ANYWAY, columns.MOST_BYTES
    blocks = list(map(Block._make, connection.execute(query, parameters, binary=True, prepare=True).fetchall()))
    return Blocks(blocks) if blocks and all(block.sent is not None for block in blocks) else None


def _coordinates(array: bytes | None, size: int) -> bytes:
    return array[ARRAY_HEADER:] if array else _NO_POINT * size


def _numbers(arrays: Iterable[bytes], element: np.dtype[np.void]) -> NDArray[Any]:
    values = np.frombuffer(b"".join(arrays), element)["value"]
    return values.astype(values.dtype.newbyteorder("="))


def _ids(blocks: Sequence[Block]) -> NDArray[np.int64]:
    return np.concatenate(
        [
            _numbers([block.ids[ARRAY_HEADER:]], _INTEGER)
            if block.ids
            else np.arange(block.first_id, block.first_id + block.size)
            for block in blocks
        ]
    )


def _attribute(blocks: Sequence[Block], name: str) -> Column:
    found = [find(dict(sorted(zip(b.names, b.sent, strict=True), key=_as_in_jsonb)), name) for b in blocks]
    return attributes.decode_arrays(
        column or _repeated(None, block.size) for block, column in zip(blocks, found, strict=True)
    )


def _as_in_jsonb(column: tuple[str, bytes]) -> tuple[int, str]:
    """The order of a row's attributes. It decides between names that differ only in letter case."""
    return len(column[0].encode()), column[0]


def _types(blocks: Sequence[Block]) -> str | Column:
    if (first := blocks[0].type) is not None and all(block.type == first for block in blocks):
        return first
    return attributes.decode_names([block.types or _repeated(block.type, block.size) for block in blocks])


def _repeated(value: str | None, size: int) -> bytes:
    """An array, as `jsonb_send` would give it."""
    return b"\x01[%b]" % b", ".join(repeat(msgspec.json.encode(value), size))


def _ops(blocks: Sequence[Block]) -> str | list[str | None] | None:
    if all(block.op == blocks[0].op for block in blocks):
        return blocks[0].op
    return list(chain.from_iterable(repeat(block.op, block.size) for block in blocks))

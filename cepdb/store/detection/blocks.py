"""Reading a batch of packed events as the columns that they are stored in.

The server only decompresses blocks and sends them whole. The events that are not the batch's, or not the shard's, are
left out here, with NumPy. So its work for an event hardly grows with the number of shards.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cepdb.engine import Events
from cepdb.engine.model.values import find
from cepdb.space import Space
from cepdb.store.connection import POSTGRES_EPOCH, Connection
from cepdb.store.detection import attributes, columns
from cepdb.store.public.values import as_text

_ARRAY_HEADER = 20
_INTEGER = np.dtype([("length", ">i4"), ("value", ">i8")])
_FLOAT = np.dtype([("length", ">i4"), ("value", ">f8")])
_NO_POINT = np.array([(8, np.nan)], _FLOAT).tobytes()
_RUN = np.dtype([("header", "V9"), ("lower", ">i8"), ("length", ">i4"), ("upper", ">i8")])
"""A range in the result of `multirange_send`, which begins with their number."""

# Only Python knows how it folds other scripts, so names that are not ASCII are always sent.
_QUERY = """
    SELECT size, first_id, op, type, array_send(ids), array_send(times), array_send(xs), array_send(ys),
           jsonb_send(types), names, CASE WHEN bytes <= %(room)s::bigint * size / total THEN sent END, runs
    FROM (SELECT k.*, sum(k.size) OVER () AS total, count(k.shapes) OVER () AS with_shapes,
                 CASE WHEN row_number() OVER () = 1 THEN multirange_send(b.ids) END AS runs
          FROM cepdb._batches b, cepdb._blocks_with(b.ids) k WHERE b.n = %(n)s::bigint) k,
    LATERAL (
        SELECT coalesce(array_agg(name), '{}') AS names, coalesce(array_agg(sent), '{}') AS sent,
               coalesce(sum(length(sent)), 0) AS bytes
        FROM (SELECT name, jsonb_send(coalesce(content, (
                  SELECT jsonb_agg(cepdb._spelled_time(at)) FROM unnest(times) at)))
              FROM (SELECT * FROM jsonb_each(attrs) UNION ALL SELECT time_attribute, NULL) each (name, content)
              WHERE lower(name COLLATE "C") = ANY (%(names)s::text[])
                 OR octet_length(convert_to(name, 'UTF8')) <> length(name) OFFSET 0) read (name, sent)) read
    WHERE total <= %(most)s::integer AND with_shapes = 0 ORDER BY last_id"""


class Block(NamedTuple):
    """Arrays are as `array_send` gives them, and JSON as `jsonb_send` does."""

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

    def decode(self, names: Iterable[str], batch: int, space: Space) -> Events:
        """All their events, block after block."""
        blocks, points = self._blocks, None
        times = _numbers((block.times[_ARRAY_HEADER:] for block in blocks), _INTEGER) + POSTGRES_EPOCH
        if any(block.xs for block in blocks):
            xs = _numbers((_coordinates(block.xs, block.size) for block in blocks), _FLOAT)
            points = space.points(xs, _numbers((_coordinates(block.ys, block.size) for block in blocks), _FLOAT))
        attrs: dict[str, Any] = {name: _attribute(blocks, name) for name in names}
        return Events(times, self._ids, batch, _types(blocks), attrs, points, _ops(blocks))


def fetch(connection: Connection, batch: int, size: int, names: Iterable[str]) -> Blocks | None:
    """With the attributes of some names, in any letter case.

    None if the batch is better read event by event: its events are large, are not points, or are spread thinly over
    many blocks, as when a backlog is not in order of time.
    """
    folded = [folded for name in names if (folded := name.casefold()).isascii()]
    parameters = {"n": batch, "names": as_text(folded), "most": 4 * size + 4000, "room": columns.MOST_BYTES}
    blocks = list(map(Block._make, connection.execute(_QUERY, parameters, binary=True, prepare=True).fetchall()))
    return Blocks(blocks) if blocks and all(block.sent is not None for block in blocks) else None


def _coordinates(array: bytes | None, size: int) -> bytes:
    return array[_ARRAY_HEADER:] if array else _NO_POINT * size


def _numbers(arrays: Iterable[bytes], element: np.dtype[np.void]) -> NDArray[Any]:
    values = np.frombuffer(b"".join(arrays), element)["value"]
    return values.astype(values.dtype.newbyteorder("="))


def _ids(blocks: Sequence[Block]) -> NDArray[np.int64]:
    return np.concatenate(
        [
            _numbers([block.ids[_ARRAY_HEADER:]], _INTEGER)
            if block.ids
            else np.arange(block.first_id, block.first_id + block.size)
            for block in blocks
        ]
    )


def _attribute(blocks: Sequence[Block], name: str) -> list[Any]:
    found = [find(dict(zip(block.names, block.sent, strict=True)), name) for block in blocks]
    return attributes.decode_arrays(
        column or b"\x01[%b]" % b",".join(repeat(b"null", block.size))
        for block, column in zip(blocks, found, strict=True)
    )


def _types(blocks: Sequence[Block]) -> str | list[Any]:
    if (first := blocks[0].type) is not None and all(block.type == first for block in blocks):
        return first
    each = (attributes.decode_arrays([block.types]) if block.types else [block.type] * block.size for block in blocks)
    return list(chain.from_iterable(each))


def _ops(blocks: Sequence[Block]) -> str | list[str | None] | None:
    if all(block.op == blocks[0].op for block in blocks):
        return blocks[0].op
    return list(chain.from_iterable(repeat(block.op, block.size) for block in blocks))

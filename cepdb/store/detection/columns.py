"""Events on their way from PostgreSQL to the engine: a batch as one row of columns, or else row by row.

Columns spare the worker, which is the limit, an object for each row. But they must all be in memory at once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cepdb.engine import Events
from cepdb.space import Space
from cepdb.store.connection import POSTGRES_EPOCH
from cepdb.store.detection import attributes

ROW = "e.occurred_at, e.id, {batch} AS batch, e.type, jsonb_send(e.attrs) AS attrs, e.geom::bytea, e.op"
"""What `from_rows` decodes, for events `e`."""

# The limit also keeps the planner's estimate low, and with it JIT compilation away.
COLUMNS = """
    SELECT bool_and(fits), string_agg(timestamptz_send(occurred_at) || int8send(id), ''),
           array_agg(type) FILTER (WHERE fits), string_agg(attrs, '') FILTER (WHERE fits),
           array_agg(geom) FILTER (WHERE fits), array_agg(op) FILTER (WHERE %(wants_ops)s)
    FROM ({rows} LIMIT %(size)s::integer) e,
    LATERAL (SELECT octet_length(type) + octet_length(attrs) + coalesce(octet_length(geom), 0) <= %(room)s::integer)
        judged (fits)"""
"""Given a query for ROW: whether each event has at most `room` bytes, and if so what `from_columns` decodes."""
MOST_BYTES = 32_000_000


def from_rows(rows: Sequence[Any], space: Space) -> Events:
    if not rows:
        return Events()
    times, ids, batches, types, sent, blobs, ops = zip(*rows, strict=True)
    attrs, geoms = attributes.decode_sent(b"".join(sent)), space.read(blobs) if any(blobs) else blobs
    return Events([time + POSTGRES_EPOCH for time in times], ids, batches, types, attrs, geoms, ops)


def from_columns(row: Sequence[Any], batch: int, decode: attributes.NarrowDecoder, space: Space) -> Events:
    """In order of time and id."""
    numbers, types, sent, blobs, ops = row
    times, ids = np.frombuffer(numbers, ">i8").reshape(-1, 2).T
    geoms = space.read(blobs) if any(blobs) else blobs
    attrs, is_narrow = decode(sent, types)
    columns: list[Any] = [types, attrs, geoms, ops or []]
    order = np.lexsort((ids, times))
    if (order[1:] < order[:-1]).any():
        positions = order.tolist()
        columns = [column and [*map(column.__getitem__, positions)] for column in columns]
    counted = (times[order] + POSTGRES_EPOCH).tolist(), ids[order].tolist(), [batch] * len(order)
    return Events._make([*counted, *columns, is_narrow])

"""Events on their way from PostgreSQL to the engine: a batch as one row of columns, or the past row by row.

Columns cost the server a little more than rows do, and save the worker, which is the limit, about twice that.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from cepdb.engine import Events
from cepdb.space import Space
from cepdb.store import attributes
from cepdb.store.connection import POSTGRES_EPOCH

ROW = "e.occurred_at, e.id, {batch} AS batch, e.type, e.attrs::text, e.geom::bytea, e.op"
"""What `from_rows` decodes, for events `e`."""

# No value may pass 1 GB, so each large event has a row of its own. JSON text holds no raw line break.
COLUMNS = r"""
    SELECT string_agg(timestamptz_send(occurred_at) || int8send(id), ''), array_agg(type), string_agg(attrs, E',\n'),
           array_agg(geom), array_agg(op) FILTER (WHERE %(wants_ops)s)
    FROM ({rows} OFFSET 0) e
    GROUP BY CASE WHEN octet_length(type) + octet_length(attrs) + coalesce(octet_length(geom), 0) > 16000 THEN id END"""
"""What `from_columns` decodes, given a query for ROW."""


def from_rows(rows: Sequence[Any], space: Space) -> Events:
    times, ids, batches, types, texts, blobs, ops = zip(*rows, strict=True)
    geoms = space.read(blobs) if any(blobs) else blobs
    return Events([time + POSTGRES_EPOCH for time in times], ids, batches, types, attributes.decode(texts), geoms, ops)


def from_columns(rows: Sequence[Any], batch: int, space: Space) -> Events:
    """In order of time and id."""
    if not rows:
        return Events()
    numbers, types, texts, blobs, ops = zip(*rows, strict=True)
    times, ids = np.frombuffer(b"".join(numbers), ">i8").reshape(-1, 2).T
    geoms = [*chain(*blobs)]
    columns: list[list[Any]] = [
        [*chain(*types)],
        attributes.decode_lines(",\n".join(texts)),
        space.read(geoms) if any(geoms) else geoms,
        [*chain(*filter(None, ops))],
    ]
    order = np.lexsort((ids, times))
    if (order[1:] < order[:-1]).any():
        positions = order.tolist()
        columns = [column and [*map(column.__getitem__, positions)] for column in columns]
    return Events((times[order] + POSTGRES_EPOCH).tolist(), ids[order].tolist(), [batch] * len(order), *columns)

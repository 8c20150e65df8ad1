"""Events on their way from PostgreSQL to the engine: a batch as one row of columns, or else row by row.

Columns spare the worker, which is the limit, an object for each row. But they must all be in memory at once.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cepdb.engine import Column, Events
from cepdb.engine.model.columns import concatenated
from cepdb.engine.model.tokens import OP, TYPE
from cepdb.net import ANY_TYPE, canonical_name
from cepdb.net.specs import HIDDEN_ATTRIBUTES
from cepdb.space import Geom, Points, Space
from cepdb.store.connection import ARRAY_HEADER, POSTGRES_EPOCH, Connection
from cepdb.store.detection import attributes

ROW = "e.occurred_at, e.id, {batch} AS batch, e.type, jsonb_send(e.attrs) AS attrs, e.geom::bytea, e.op"
"""What `from_rows` decodes, for events `e`."""
MOST_BYTES = 32_000_000

_MOST_NAMES = 6
"""With more than this, whole objects are cheaper to send."""
_BATCHES_SENT_WHOLE = 20
"""After an event has lacked an attribute, or has had a shape, so many batches are fetched the slower way."""
_POINT_BYTES = 25
_POINT = np.dtype([("length", ">i4"), ("x", ">f8"), ("y", ">f8")])
_SMALL = 1000
"""For so few events, planning would take longer than reading."""


class Columns(NamedTuple):
    numbers: bytes
    types: str | list[str]
    """One for all, or one for each."""
    blobs: bytes | list[bytes | None]
    """The geometries as EWKB, or PostgreSQL's own points as `array_send` gives them."""
    ops: list[str | None]
    names: Sequence[str] | None
    sent: Sequence[bytes]
    """The values under each of those names, or else whole objects."""

    def count_bytes(self) -> int:
        """Of its attributes, and of the geometries that are more than points."""
        blobs = [] if isinstance(self.blobs, bytes) else self.blobs
        return sum(map(len, self.sent)) + sum(len(blob) for blob in blobs if blob and len(blob) > _POINT_BYTES)


class ColumnReader:
    """Has the server send only the attributes that rules read, where every event has them under just those names."""

    def __init__(self, reads: Mapping[str, set[str]]) -> None:
        self.wants_ops = any(OP in names for names in reads.values())
        self._reads = {name: attributes - {*HIDDEN_ATTRIBUTES.values()} for name, attributes in reads.items()}
        self.names = sorted(set().union(*self._reads.values()))
        self._whole_left = self._shapes_left = 0

    def fetch(self, connection: Connection, rows: str, parameters: dict[str, Any], size: int) -> Columns | None:
        """`rows` is SQL for at most `size` events `e`, from FROM on. None if they are too large to be read so."""
        self._whole_left, self._shapes_left = self._whole_left - 1, self._shapes_left - 1
        has_shapes = self._shapes_left >= 0
        names = self.names if self._whole_left < 0 and len(self.names) <= _MOST_NAMES else None
        given: dict[str, object] = {f"read{k}": name for k, name in enumerate(names or ())}
        given |= {"room": MOST_BYTES // max(size, _SMALL), **parameters}
        query = self._query(rows, names, has_shapes, max(size, _SMALL))
        ((count, all_fit, *row),) = connection.execute(query, given, binary=True, prepare=size < _SMALL).fetchall()
        if not count:
            return Columns(b"", [], [], [], names, [])
        if not (all_fit or has_shapes):
            self._shapes_left = _BATCHES_SENT_WHOLE
            return self.fetch(connection, rows, parameters, size)
        numbers, types, blobs, ops, *sent = row
        if not all_fit or types.count("\x01") >= count:  # A type that holds the separator would count as two.
            return None
        for name, lacking in zip(names or (), sent[1::2], strict=False):
            if lacking and any(name in self._reads.get(kind, ()) for kind in (ANY_TYPE, *map(canonical_name, lacking))):
                self._whole_left = _BATCHES_SENT_WHOLE  # Its name may be in other letter case.
                return self.fetch(connection, rows, parameters, size)
        return Columns(numbers, _types(types, count), blobs or [], ops or [], names, sent[::2])

    def decode(self, columns: Columns, batch: int, space: Space) -> Events:
        """In order of time and id."""
        if not columns.numbers:
            return Events()
        times, ids = np.frombuffer(columns.numbers, ">i8").reshape(-1, 2).T
        blobs = columns.blobs
        geoms = _points(blobs, space) if isinstance(blobs, bytes) else _geometries(blobs, space)
        if columns.names is None:
            attrs: Any = attributes.decode_sent(columns.sent[0])
        else:
            attrs = dict(zip(columns.names, map(attributes.decode_column, columns.sent), strict=True))
        events = Events(times + POSTGRES_EPOCH, ids, batch, columns.types, attrs, geoms, columns.ops or None)
        events.types = events.sole_type() or columns.types
        return events.in_order()

    def _query(self, rows: str, names: Sequence[str] | None, has_shapes: bool, most: int) -> str:
        values = ["e.attrs"] if names is None else [f"e.attrs -> %(read{k})s::text" for k in range(len(names))]
        each = range(len(values))
        sent = "".join(  # Values come as `jsonb_send` would give them.
            f", textsend(chr(1) || string_agg(coalesce(v{k}, 'null'), chr(1)) FILTER (WHERE fits))"
            f", ARRAY(SELECT DISTINCT unnest(array_agg(type) FILTER (WHERE v{k} IS NULL AND fits)))"
            for k in each
        )
        size = "octet_length(type)" + "".join(f" + coalesce(octet_length(v{k}), 0)" for k in each)
        if has_shapes:
            geom, fits = "e.geom::bytea", f"{size} + coalesce(octet_length(geom), 0) <= %(room)s::integer"
            geoms = "array_agg(geom) FILTER (WHERE fits)"
        else:  # Of the geometries that can be stored, only a point is so small.
            geom, fits = "e.geom", f"{size} <= %(room)s::integer AND (pg_column_size(geom) > 32) IS NOT TRUE"
            geoms = "array_send(array_agg(coalesce(geom::point, '(NaN,NaN)')) FILTER (WHERE fits))"
        # An aggregate with DISTINCT would have all the rows sorted. The limit keeps the planner's estimate low.
        return f"""
            SELECT count(*), bool_and(fits), string_agg(timestamptz_send(occurred_at) || int8send(id), ''),
                   string_agg(type, chr(1)) FILTER (WHERE fits), CASE WHEN count(geom) > 0 THEN {geoms} END,
                   {"array_agg(op)" if self.wants_ops else "NULL"} {sent}
            FROM (SELECT *, {fits} AS fits
                  FROM (SELECT e.occurred_at, e.id, e.type, {geom}, e.op
                               {"".join(f", ({values[k]})::text AS v{k}" for k in each)} {rows} OFFSET 0) e
                  LIMIT {most}) judged"""


def from_rows(rows: Sequence[Any], space: Space) -> Events:
    if not rows:
        return Events()
    times, ids, batches, types, sent, blobs, ops = zip(*rows, strict=True)
    attrs, geoms = attributes.decode_sent(b"".join(sent)), _geometries(blobs, space)
    return Events(np.array(times) + POSTGRES_EPOCH, ids, batches, types, attrs, geoms, ops)


def joined(parts: Sequence[Events], names: Sequence[str]) -> Events:
    """The events of several parts, each of which is in order, in one order and with the attributes of some names."""
    if len(parts := list(filter(len, parts))) <= 1:
        return parts[0] if parts else Events()

    def column(name: str) -> Column:
        return concatenated([part.column(name) for part in parts])

    times, ids = np.concatenate([part.times for part in parts]), np.concatenate([part.ids for part in parts])
    batches = np.concatenate([np.broadcast_to(part.batches, len(part)) for part in parts])
    points = [part.geoms for part in parts if isinstance(part.geoms, Points)]
    geoms: Points | list[Geom | None]
    if len(points) == len(parts):
        geoms = Points(np.concatenate([each.xs for each in points]), np.concatenate([each.ys for each in points]))
    else:
        geoms = [geom for part in parts for geom in part.each_geom()]
    attrs = {name: column(name) for name in names}
    return Events(times, ids, batches, column(TYPE), attrs, geoms, column(OP)).in_order()


def _types(joined: str, count: int) -> str | list[str]:
    first = joined.partition("\x01")[0]
    return first if joined + "\x01" == f"{first}\x01" * count else joined.split("\x01")


def _points(sent: bytes, space: Space) -> Points:
    rows = np.frombuffer(sent, _POINT, offset=ARRAY_HEADER)
    return space.points(rows["x"].astype(float), rows["y"].astype(float))


def _geometries(blobs: Sequence[bytes | None], space: Space) -> Points | Sequence[Geom | None] | None:
    return space.read_batch(blobs) if any(blobs) else None

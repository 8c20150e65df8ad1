"""Filling the engine's lookups, and keeping them up with the log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from cepdb.engine import Mark, Zones
from cepdb.engine.expressions.lookups import Lookup
from cepdb.space import Space
from cepdb.store.connection import Connection
from cepdb.store.detection import attributes

AT_ONCE = 10_000
_LEAST_ROOM = 100_000

# Each table is reached by its index, since just after a load the planner knows nothing of their sizes.
_CHANGED = """
    SELECT array_agg(id ORDER BY id)::text FROM (
        SELECT id, (row_number() OVER (ORDER BY id) - 1) / %(size)s AS piece FROM cepdb._marks m (mark), LATERAL (
            SELECT id, lookup FROM cepdb._lookup_rows WHERE created = mark
            UNION ALL SELECT id, lookup FROM cepdb._lookup_rows WHERE retired = mark OFFSET 0) r
        WHERE m.sealed > %(after)s AND m.sealed <= %(until)s AND lookup = %(name)s GROUP BY id) changed
    GROUP BY piece ORDER BY piece"""
_ROWS = """
    SELECT r.key, r.attrs::text, r.shapes::text, c.event_id, c.sealed, c.sealed > %(after)s, e.event_id, e.sealed
    FROM unnest(%(ids)s::text::bigint[]) wanted (id)
    CROSS JOIN LATERAL (SELECT * FROM cepdb._lookup_rows WHERE id = wanted.id OFFSET 0) r
    JOIN cepdb._marks c ON c.id = r.created LEFT JOIN cepdb._marks e ON e.id = r.retired AND e.sealed <= %(until)s
    ORDER BY r.id"""


@dataclass
class _Filled:
    lookup: Lookup
    batch: int = 0
    """Up to which it has the changes."""
    room: int = 0
    """For how many more, before it is filled afresh. Only the database knows which former rows are still needed."""


_FILLED: WeakKeyDictionary[Connection, dict[str, _Filled]] = WeakKeyDictionary()
"""A worker's shards take turns on one connection and move from net to net together, so they share their rows."""


def catch_up(connection: Connection, zones: Zones, batch: int | None = None) -> None:
    """Give each lookup the changes that the log knows of, unless it has those up to `batch`."""
    known = _FILLED.setdefault(connection, {})
    for name in list(known):
        if name not in zones.lookups or zones.lookups[name].columns != known[name].lookup.columns:
            known.pop(name).lookup.clear()  # The engine that read it may long await the garbage collector.
    for name, lookup in zones.lookups.items():
        filled = known.setdefault(name, _Filled(lookup))
        lookup.share(filled.lookup)
        if batch is not None and filled.batch >= batch:
            continue
        after, filled.batch = filled.batch if filled.room > 0 else 0, 0
        if not after:
            lookup.clear()
        [(until,)] = connection.execute("SELECT coalesce(max(n), 0) FROM cepdb._sequencer").fetchall()
        taken = _read(connection, {"name": name, "after": after, "until": until}, lookup, zones.space)
        filled.batch, filled.room = until, filled.room - taken if after else max(_LEAST_ROOM, taken // 4)


def decoded(stored: Sequence[Sequence[Any]], lookup: Lookup, space: Space) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The key and the row, for each result that starts with the JSON of a key, of attributes and of shapes."""
    keys = attributes.decode(f'{{"key": {row[0]}}}' for row in stored)
    rows, wanted = attributes.decode(row[1] for row in stored), {column.casefold() for column in lookup.columns}
    shapes = [
        (row, column, bytes.fromhex(ewkb))
        for row, by_column in zip(rows, attributes.decode(row[2] for row in stored), strict=True)
        for column, ewkb in by_column.items()
        if ewkb and column.casefold() in wanted
    ]
    for (row, column, _), geom in zip(shapes, space.read([ewkb for _, _, ewkb in shapes]), strict=True):
        row[column] = geom
    return zip((key["key"] for key in keys), rows, strict=True)


def _read(connection: Connection, bounds: dict[str, object], lookup: Lookup, space: Space) -> int:
    """Returns how many rows it took."""
    taken, mark = 0, lru_cache(maxsize=4096)(Mark)
    for (ids,) in connection.execute(_CHANGED, bounds | {"size": AT_ONCE}).fetchall():
        stored = connection.execute(_ROWS, bounds | {"ids": ids}, binary=True).fetchall()
        for (key, row), result in zip(decoded(stored, lookup, space), stored, strict=True):
            *_, created_id, created_batch, is_new, retired_id, retired_batch = result
            if is_new:
                taken += lookup.put(key, row, mark(created_id, created_batch))
            if retired_id is not None:
                lookup.put(key, None, mark(retired_id, retired_batch))
    return taken

"""Filling the engine's lookups, and keeping them up with the log."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from cepdb.engine import Mark, Zones
from cepdb.engine.expressions.lookups import Lookup
from cepdb.space import Space
from cepdb.store.connection import Connection
from cepdb.store.detection import attributes

AT_ONCE = 10_000
_LEAST_GROWTH = 100_000

# Each table is reached by its index, since just after a load the planner knows nothing of their sizes.
_CHANGED = """
    SELECT array_agg(id ORDER BY id)::text FROM (
        SELECT id, (row_number() OVER (ORDER BY id) - 1) / %(size)s AS piece FROM cepdb._marks m (mark), LATERAL (
            SELECT id, lookup FROM cepdb._lookup_rows WHERE created = mark
            UNION ALL SELECT id, lookup FROM cepdb._lookup_rows WHERE retired = mark OFFSET 0) r
        WHERE m.sealed > %(after)s AND m.sealed <= %(until)s AND lookup = %(name)s GROUP BY id) changed
    GROUP BY piece ORDER BY piece"""
_ROWS = """
    SELECT r.key, r.attrs::text, r.shapes::text, c.event_id, c.batch, c.sealed > %(after)s, e.event_id, e.batch
    FROM unnest(%(ids)s::text::bigint[]) wanted (id)
    CROSS JOIN LATERAL (SELECT * FROM cepdb._lookup_rows WHERE id = wanted.id OFFSET 0) r
    JOIN cepdb._marks c ON c.id = r.created LEFT JOIN cepdb._marks e ON e.id = r.retired AND e.sealed <= %(until)s
    ORDER BY r.id"""


def catch_up(connection: Connection, zones: Zones, batch: int | None = None) -> None:
    """Give each lookup the changes that the log knows of, unless it has those up to `batch`."""
    for name, lookup in zones.lookups.items():
        if batch is not None and lookup.batch >= batch:
            continue
        if lookup.growth > 0:  # Only the database knows which former rows are still needed.
            lookup.clear()
        is_fresh = lookup.batch == 0
        [(until,)] = connection.execute("SELECT coalesce(max(n), 0) FROM cepdb._sequencer").fetchall()
        _read(connection, name, lookup, zones.space, until)
        lookup.batch = until
        if is_fresh:
            lookup.growth = -max(_LEAST_GROWTH, lookup.growth // 2)


def decoded(stored: Sequence[Sequence[Any]], lookup: Lookup, space: Space) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The key and the row, for each result that starts with the JSON of a key, of attributes and of shapes."""
    keys = attributes.decode(f'{{"key": {row[0]}}}' for row in stored)
    rows, wanted = attributes.decode(row[1] for row in stored), {column.casefold() for column in lookup.columns}
    shapes = [
        (row, column, bytes.fromhex(ewkb))
        for row, own in zip(rows, attributes.decode(row[2] for row in stored), strict=True)
        for column, ewkb in own.items()
        if ewkb and column.casefold() in wanted
    ]
    for (row, column, _), geom in zip(shapes, space.read([ewkb for _, _, ewkb in shapes]), strict=True):
        row[column] = geom
    return zip((key["key"] for key in keys), rows, strict=True)


def _read(connection: Connection, name: str, lookup: Lookup, space: Space, until: int) -> None:
    bounds, mark = {"name": name, "after": lookup.batch, "until": until}, lru_cache(maxsize=4096)(Mark)
    for (ids,) in connection.execute(_CHANGED, bounds | {"size": AT_ONCE}).fetchall():
        stored = connection.execute(_ROWS, bounds | {"ids": ids}, binary=True).fetchall()
        for (key, row), own in zip(decoded(stored, lookup, space), stored, strict=True):
            if own[5]:
                lookup.put(key, row, mark(own[3], own[4]))
            if own[6] is not None:
                lookup.put(key, None, mark(own[6], own[7]))

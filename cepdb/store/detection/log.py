"""Reading the log: batch by batch for a shard, and by time for replay."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb

from cepdb.engine import Events, Share
from cepdb.engine.model.events import Correction
from cepdb.engine.model.values import FOREVER, SECOND, Key, to_datetime
from cepdb.engine.repair.stores import EVERY_KEY, KeyedBy, Period
from cepdb.space import Space
from cepdb.store import session
from cepdb.store.connection import POSTGRES_EPOCH, Connection, micros, raw_cursor
from cepdb.store.detection import attributes, blocks, choosing, columns
from cepdb.store.detection.corrections import told
from cepdb.store.detection.periods import PERIODS, period_bounds, span
from cepdb.store.detection.recent import Recent
from cepdb.store.detection.rows import RowReader

# The functions are those of sql/17_reading.sql.
_ROWS = "FROM cepdb._batches b, cepdb._row_events(b.ids, attribute => %(sought)s::text) e"
_ALL = "FROM cepdb._batches b, cepdb._events_in(b.ids, attribute => %(sought)s::text, are_batched => true) e"
_PERIOD = "%(start)s::timestamptz, %(end)s::timestamptz, %(sought)s::text"
_PIECE = 10_000
_CELLS_A_PERIOD = 8
_FEW = 50
"""A batch of up to so many events is read in the round trip that sequences it."""


class Fetched(NamedTuple):
    decode: Callable[[Connection, Space], Iterable[Events]]
    """Gives a batch in pieces. That is left to the thread that detects."""
    needs_connection: bool = False


class Batch(NamedTuple):
    n: int
    size: int
    clock: int | None
    earliest: int | None
    rules_change: bool
    zones_change: bool
    pruned_until: int | None
    has_blocks: bool
    """Whether some of its events may be packed."""
    corrects: int
    """How many corrections it tells of, to the events of earlier batches."""
    events: columns.Columns | None = None
    """All of them, if they came with it."""


_BATCH = f"""
    n, size, {micros("clock")}, {micros("earliest")}, rules_change, zones_change,
    {micros("pruned_until")}, has_blocks, corrects"""


class Round(NamedTuple):
    last_batch: int
    due_in: float | None
    """The seconds until another round is due, if that is known."""
    batches: list[Batch]


class Wants:
    """Which events a shard needs, and what of them."""

    def __init__(self, keyed_by: KeyedBy, reads: Mapping[str, set[str]], share: Share) -> None:
        self.is_empty = not keyed_by
        is_ours = f"mod(cepdb._bucket({{key}}), {share.shards}) = {share.shard}" if share.shards > 1 else None
        self.test, self.parameters = choosing.wanted(keyed_by, is_ours)
        self.columns = columns.ColumnReader(reads)
        self.own_keys = choosing.OwnKeys(keyed_by, share)
        self.recent = Recent(self.columns.names)
        self.keeps_recent = False

    def decode(
        self, batch: Batch, packed: blocks.Blocks | None, others: columns.Columns | None, space: Space
    ) -> Events:
        events = self.columns.decode(others, batch.n, space) if others else Events()
        if packed:
            whole = packed.decode(self.columns.names, batch.n, space)
            own = self.own_keys.among(whole, packed.in_batch)
            unpacked = whole if len(own) == len(whole) else whole.take(own)
            events = columns.joined([unpacked.in_order(), events], self.columns.names)
        if self.keeps_recent:
            self.recent.add(batch.n, batch.size, events, sum(part.count_bytes() for part in (packed, others) if part))
        return events


def sequence(connection: Connection, after: int = 0, most: int = 0) -> Round:
    """Put what is due into batches, and in the same round trip list up to `most` batches after some number."""
    query = f"""
        SELECT s.*, {_BATCH}, numbers, types, geoms, ops, objects FROM cepdb._sequence() s LEFT JOIN LATERAL (
            SELECT * FROM cepdb._batches_after(%(after)s::bigint, %(most)s::integer, {_FEW})
            WHERE s.last_batch > %(after)s::bigint OFFSET 0) b ON true"""
    rows = connection.execute(query, {"after": after, "most": most}, binary=True, prepare=True).fetchall()
    batches = [
        Batch(*row, numbers and columns.Columns(numbers, types, geoms, ops, None, [objects]))  # type: ignore[call-arg]
        for _, _, *row, numbers, types, geoms, ops, objects in rows
        if row[0] is not None
    ]
    return Round(rows[0][0], rows[0][1], batches)


def listen(connection: Connection) -> None:
    session.listen(connection, "cepdb_wakeup")


def sleep(connection: Connection, seconds: float) -> None:
    """Until a writer notifies, or the time is up."""
    for _ in connection.notifies(timeout=seconds, stop_after=1):
        pass


def batches_after(connection: Connection, n: int, most: int = 100) -> list[Batch]:
    query = f"SELECT {_BATCH} FROM cepdb._batches_after(%s::bigint, %s::integer, 0)"
    return [Batch(*row) for row in connection.execute(query, (n, most), prepare=True)]


def extent(connection: Connection) -> tuple[int | None, int | None]:
    """The time of the earliest event in the log, and that up to which retention has removed events."""
    query = f"SELECT {micros('earliest')}, {micros('pruned_until')} FROM cepdb._sequencer"
    return connection.execute(query).fetchone() or (None, None)


def fetch(wants: Wants, reader: RowReader, connection: Connection, batch: Batch) -> Fetched:
    """The events of one batch that a shard needs, in order."""
    if wants.is_empty or not batch.size:
        return Fetched(partial(reader.pieces, []))
    if batch.events and not reader.care:
        return Fetched(lambda _, space: [wants.decode(batch, None, batch.events, space)])
    test, parameters = f"WHERE b.n = %(n)s::bigint AND {wants.test}", wants.parameters | {"n": batch.n}
    every = f"{_ALL if batch.has_blocks else _ROWS} {test}"
    if not reader.care:
        packed = blocks.fetch(connection, batch.n, batch.size, wants.columns.names) if batch.has_blocks else None
        if packed and len(packed.in_batch) == batch.size:
            return Fetched(lambda _, space: [wants.decode(batch, packed, None, space)])
        if others := wants.columns.fetch(connection, f"{_ROWS} {test}" if packed else every, parameters, batch.size):
            return Fetched(lambda _, space: [wants.decode(batch, packed, others, space)])
    with raw_cursor(connection) as cursor:
        query = reader.query(f"SELECT {columns.ROW.format(batch='b.n')} {every}")
        return Fetched(partial(reader.pieces, cursor.execute(query, parameters).fetchall()), needs_connection=True)


def goal(connection: Connection) -> Any:
    """What `cepdb.wait` would wait for now."""
    return connection.execute("SELECT cepdb._goal()").fetchall()[0][0]


def remaining(connection: Connection, goal: Any) -> Any:
    """None once the goal is reached, else the goal to ask about next."""
    return connection.execute("SELECT cepdb._remaining(%s)", [Jsonb(goal)]).fetchall()[0][0]


@dataclass
class History:
    """The stored past, for a replay. It must be read inside a transaction."""

    connection: Connection
    space: Space
    earliest: int | None
    up_to: int | None
    """The last batch to read. None reads all stored events, in the log or not, as if in batch FOREVER."""
    reader: RowReader = field(default_factory=RowReader, kw_only=True)
    recent: Recent | None = field(default=None, kw_only=True)

    def corrections(self, batch: int) -> Iterator[Correction]:
        return told(self.connection, batch)

    def events(self, keyed_by: KeyedBy, periods: Mapping[Key, Sequence[Period]]) -> Iterator[Events]:
        floor = -FOREVER if self.earliest is None else self.earliest
        keyed = [(key, max(start, floor), end) for key, own in periods.items() for start, end in own]
        keyed = [(key, start, end) for key, start, end in keyed if start < end]
        if not keyed:
            return iter(())
        if not self.recent or self.reader.care:
            return self._from_server(keyed_by, keyed, "{}")
        at_hand, found = self.recent.find(self.connection, choosing.KeyedPeriods(keyed_by, keyed))
        return self.recent.merged(found, self._from_server(keyed_by, keyed, at_hand))

    def _from_server(self, keyed_by: KeyedBy, keyed: Sequence[tuple[Key, int, int]], but_for: str) -> Iterator[Events]:
        every, keys = list({(start, end) for _, start, end in keyed}), {key for key, _, _ in keyed}
        if EVERY_KEY in keys:
            return self._read(every, but_for, *choosing.wanted(keyed_by, None))
        if len(every) == 1:
            wanted, parameters = choosing.wanted(keyed_by, "{key} = ANY (%(keys)s)")
            return self._read(every, but_for, wanted, parameters | {"keys": list(map(choosing.key_text, keys))})
        # Time is cut into cells, so that one hash lookup tests an event's key and time together. A subquery would be
        # tested only after a packed event's attributes had been put together.
        size = max(SECOND, sum(end - start for _, start, end in keyed) // (len(keyed) * _CELLS_A_PERIOD))
        cells = [
            cell.to_bytes(8, signed=True) + choosing.key_text(key).encode()
            for key, start, end in keyed
            for cell in range((start - POSTGRES_EPOCH) // size * size, end - POSTGRES_EPOCH, size)
        ]
        cell = "timestamptz_send(date_bin(%(size)s, e.occurred_at, '2000-01-01Z'))"
        wanted, parameters = choosing.wanted(keyed_by, f"{cell} || textsend({{key}}) = ANY (%(cells)b::bytea[])")
        return self._read(every, but_for, wanted, parameters | {"size": timedelta(microseconds=size), "cells": cells})

    def time_after(self, start: int, least: int, warming_from: int) -> int:
        query = f"""
            SELECT {micros("last_at")} FROM (
                SELECT last_at, sum(size) OVER (ORDER BY last_at) AS events
                FROM cepdb._batches WHERE last_at >= %(start)s) counted
            WHERE events > greatest(%(least)s, (
                SELECT 3 * sum(size) FROM cepdb._batches WHERE last_at >= %(from)s AND last_at < %(start)s))
            LIMIT 1"""
        parameters = {"start": to_datetime(start), "from": to_datetime(warming_from), "least": least}
        return int((self.connection.execute(query, parameters).fetchone() or [FOREVER])[0])

    def attributes(self, event_ids: Collection[int]) -> dict[int, dict[str, Any]]:
        query = "SELECT id, attrs::text FROM cepdb._events_by_id(%b::bigint[])"
        texts = dict(self.connection.execute(query, [list(event_ids)]).fetchall())
        return dict(zip(texts, attributes.decode(texts.values()), strict=True))

    def _read(
        self, periods: Sequence[Period], but_for: str, wanted: str, parameters: dict[str, Any]
    ) -> Iterator[Events]:
        whole = span(min(start for start, _ in periods), max(end for _, end in periods))
        batches, test = "n <= %(n)s AND last_at >= %(start)s AND first_at < %(end)s", "e.occurred_at < %(end)s"
        if len(periods) > 1:
            batches += f" AND tstzrange(first_at, last_at, '[]') && {PERIODS}"
            test += f" AND e.occurred_at <@ {PERIODS}"
        # Batches may be tiny, or interleave. Their ids together are a few long runs, which are much quicker to read.
        batch = "b.numbers[width_bucket(e.id, b.firsts)]"
        source = f"""
            (SELECT range_agg(run) - %(but_for)s::int8multirange AS ids, array_agg(lower(run)) AS firsts,
                    array_agg(n) AS numbers
             FROM (SELECT n, run FROM cepdb._batches, unnest(ids) run WHERE {batches} ORDER BY lower(run)) runs) b,
            cepdb._events_in(b.ids, {_PERIOD}, true)"""
        if self.up_to is None:
            batch, source = f"{FOREVER}::bigint", f"cepdb._events_between({_PERIOD})"
        query = f"SELECT {columns.ROW.format(batch=batch)} FROM {source} e WHERE {test} AND {wanted}"
        self.connection.execute("SET LOCAL work_mem = '64MB'; SET LOCAL jit = off")
        with raw_cursor(self.connection, "history") as cursor:
            given = {**parameters, **whole, **period_bounds(periods), "n": self.up_to, "but_for": but_for}
            cursor.execute(self.reader.query(query), given)
            while rows := cursor.fetchmany(_PIECE):
                yield from self.reader.pieces(rows, self.connection, self.space)

"""What `explain`, `backtest` and `why` read. The `read` level is enough for all of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from cepdb.engine import Events, Mark, Zone, Zones
from cepdb.engine.model.values import Key, exact_key, to_datetime, to_micros
from cepdb.engine.repair.stores import EVERY_KEY, KeyedBy, Period
from cepdb.space import Space, wkb
from cepdb.store.connection import Connection, connect, micros
from cepdb.store.detection import attributes, log, lookups
from cepdb.store.link import Link
from cepdb.store.public.records import Event

_EVENT = f"type, {micros('occurred_at')}, attrs::text, geom::bytea"


class StoredVersion(NamedTuple):
    name: str
    version: int
    source: str
    status: str
    error: str | None
    timezone: str


class Extent(NamedTuple):
    last_id: int
    earliest: int | None
    now: int | None
    """The clock, or the time of the last event that is due if that is later."""


class Correction(NamedTuple):
    event_id: int
    change: str
    at: datetime
    before: Event
    after: Event | None
    """None if it was withdrawn, or retention has removed it."""


class ZonedComposite(NamedTuple):
    id: int
    ended_at: datetime
    phase: str | None
    event_ids: list[int]
    zones: list[str]
    deleted_zones: list[str]


class Past(log.History):
    """All stored events."""

    def events(self, keyed_by: KeyedBy, periods: Mapping[Key, Sequence[Period]]) -> Iterator[Events]:
        # Leaving out other keys in SQL only saves time, and takes a function that the `read` level may lack.
        query = "SELECT pg_catalog.has_function_privilege('cepdb._key_text(jsonb)', 'EXECUTE')"
        if self.connection.execute(query).fetchone() != (True,):
            periods = {EVERY_KEY: [period for own in periods.values() for period in own]}
        return super().events(keyed_by, periods)


@contextmanager
def snapshot(dsn: str) -> Iterator[Connection]:
    """A connection of its own that sees one instant of the database, and cannot change it."""
    with connect(dsn) as connection, connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL jit = off")
        yield connection


def rule_versions(link: Link) -> list[StoredVersion]:
    """The newest version of each rule, and the earlier ones that run or are about to. Newest first."""
    statement = """
        SELECT name, version, source, status, error, timezone FROM cepdb.rule_versions
        WHERE status IN ('pending', 'active', 'paused') OR (name, version) IN (SELECT name, version FROM cepdb.rules)
        ORDER BY version DESC, name"""
    return [StoredVersion(*row) for row in link.send(statement, {}).rows]


def rule_text(connection: Connection, name: str, version: int) -> tuple[str, str]:
    """A version's source, and the time zone of its clocks."""
    query = "SELECT source, timezone FROM cepdb.rule_versions WHERE name = %s AND version = %s"
    source, zone = connection.execute(query, (name, version)).fetchall()[0]
    return source, zone


def has_more_events_than(connection: Connection, count: int) -> bool:
    query = "SELECT FROM cepdb._events_between() OFFSET %s LIMIT 1"
    return bool(connection.execute(query, [count]).rowcount)


def timezone(link: Link) -> str:
    """That of the clocks in a rule that is defined now."""
    return str(link.send("SELECT value FROM cepdb.settings WHERE name = 'timezone'", {}).rows[0][0])


def instant(connection: Connection, time: datetime) -> int:
    """A time without a zone is read in the session's, as in the client's other calls."""
    return int(connection.execute(f"SELECT {micros('%s::timestamptz')}", [time]).fetchall()[0][0])


def extent(connection: Connection) -> Extent:
    """Events that wait, being dated far in the future, do not make it later. See `cepdb._horizon`."""
    query = f"""
        WITH bounds AS (
            SELECT clock, statement_timestamp() AS wall, statement_timestamp() + value::interval AS horizon
            FROM cepdb.status, cepdb.settings WHERE name = 'future_limit'
        ), stored AS (
            SELECT max(id) AS last_id, min(occurred_at) AS earliest, max(occurred_at) AS latest,
                   max(occurred_at) FILTER (WHERE occurred_at <= (SELECT horizon FROM bounds)) AS latest_due
            FROM cepdb._events_between())
        SELECT coalesce(last_id, 0), {micros("earliest")},
               {micros("CASE WHEN greatest(earliest, clock) > wall THEN latest ELSE latest_due END")},
               {micros("clock")}, {micros("wall")}, (SELECT value = 'live' FROM cepdb.settings WHERE name = 'clock')
        FROM bounds, stored"""
    last_id, earliest, latest, clock, now, is_live = connection.execute(query).fetchall()[0]
    return Extent(last_id, earliest, now if is_live else max({latest, clock} - {None}, default=None))


def zones(connection: Connection, space: Space) -> list[Zone]:
    """Today's zones, as if they had always been there."""
    rows = connection.execute("SELECT id, name, geom, attrs::text FROM cepdb.zones ORDER BY id", binary=True).fetchall()
    geoms, attrs = space.read([row[2] for row in rows]), attributes.decode([row[3] for row in rows])
    return [
        Zone(row[0], row[0], row[1], geom, own)
        for row, geom, own in zip(rows, geoms, attrs, strict=True)
        if geom is not None
    ]


def uncopied_columns(connection: Connection) -> list[tuple[str, str | None, str, list[str]]]:
    """Each lookup with its table, its key column, and the columns that rules may read and `lookup_rows` lacks."""
    query = """
        SELECT name, source::text, key_column,
               ARRAY(SELECT unnest(columns) EXCEPT SELECT unnest(copied_columns) ORDER BY 1)
        FROM cepdb.lookups"""
    return connection.execute(query).fetchall()


def unfilled_watches(link: Link) -> list[tuple[str, str | None]]:
    """The tables that had rows before they were watched and were never backfilled, each with its type if it has one."""
    statement = """
        SELECT source::text, CASE WHEN type_column IS NULL THEN type END
        FROM cepdb.watches WHERE awaits_backfill ORDER BY 1"""
    return link.send(statement, {}).rows


def fill_lookups(connection: Connection, zones: Zones, more: Mapping[str, Mapping[Key, Mapping[str, Any]]]) -> None:
    """With today's rows, as if they had always been there. `more` has further columns, by lookup and key."""
    query, always = "SELECT key::text, attrs::text, shapes::text FROM cepdb.lookup_rows WHERE lookup = %s", Mark()
    for name, lookup in zones.lookups.items():
        with connection.transaction(), connection.cursor("lookup_rows") as cursor:
            cursor.execute(query, [name])
            while stored := cursor.fetchmany(lookups.AT_ONCE):
                for key, row in lookups.decoded(stored, lookup, zones.space):
                    lookup.put(key, {**more[name].get(exact_key(key), {}), **row} if name in more else row, always)


def events_by_id(connection: Connection, ids: Iterable[int]) -> dict[int, Event]:
    query = f"SELECT id, {_EVENT} FROM cepdb._events_by_id(%s::bigint[])"
    return _events(connection.execute(query, [sorted(set(ids))]).fetchall())


def corrections(connection: Connection) -> Iterator[Correction]:
    """All that are kept, by event, and of each the latest first."""
    query = f"""
        SELECT event_id, change, {micros("corrected_at")}, {_EVENT} FROM cepdb.corrections
        ORDER BY event_id, corrected_at DESC"""
    later: dict[int, Event] = {}
    with connection.cursor("corrections") as cursor:
        cursor.execute(query)
        while rows := cursor.fetchmany(2000):
            carried = {first: later[first]} if (first := rows[0][0]) in later else {}
            later = events_by_id(connection, (row[0] for row in rows)) | carried
            befores = _events([(n, *row[3:]) for n, row in enumerate(rows)]).values()
            for (number, change, at, *_), before in zip(rows, befores, strict=True):
                yield Correction(number, change, to_datetime(at), before, later.get(number))
                later[number] = before


def _events(rows: Sequence[Any]) -> dict[int, Event]:
    attrs, shapes = attributes.decode([row[3] for row in rows]), wkb.read_any([row[4] for row in rows])
    return {row[0]: Event(row[1], to_datetime(row[2]), attrs[n], shapes[n]) for n, row in enumerate(rows)}


def zoned_composites(connection: Connection, rule: str, event_ids: Iterable[int]) -> list[ZonedComposite]:
    """A rule's composite events that bound a zone and have one of some events, by time."""
    query = """
        SELECT id, ended_at, phase, event_ids, zones, ARRAY(SELECT unnest(zones) EXCEPT SELECT name FROM cepdb.zones)
        FROM cepdb.composite_events
        WHERE rule = %s AND zone IS NOT NULL
          AND id IN (SELECT id FROM cepdb.composite_events, unnest(event_ids) event_id
                     WHERE rule = %s AND event_id IN (SELECT unnest(%s::bigint[])))
        ORDER BY ended_at, id"""
    return [ZonedComposite(*row) for row in connection.execute(query, (rule, rule, list(event_ids)))]


def composite_ids(connection: Connection, rule: str, ends: Iterable[int]) -> dict[tuple[object, ...], int]:
    """The ids of a rule's composite events that ended at some times, by that time, their phase and set of events."""
    query = "SELECT ended_at, phase, event_ids, id FROM cepdb.composite_events WHERE rule = %s AND ended_at = ANY (%s)"
    rows = connection.execute(query, (rule, list(map(to_datetime, ends))), binary=True)
    return {(to_micros(ended), phase, frozenset(event_ids)): number for ended, phase, event_ids, number in rows}

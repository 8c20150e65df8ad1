"""Reading what a run found, for the command line's reports."""

import json
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any, NamedTuple

import shapely
from psycopg.types.json import Jsonb
from shapely.geometry.base import BaseGeometry

from cepdb.store.connection import Connection as Connection
from cepdb.store.connection import connect as connect_plainly

Choice = tuple[str, Mapping[str, Any]]
"""A condition on `cepdb.composite_events`, and its parameters."""
_ALL: Choice = ("true", {})

_MATCHES = """
SELECT c.id, c.rule, c.started_at, c.ended_at, c.geom::bytea, c.attrs::text,
       ARRAY(SELECT DISTINCT p.zone FROM cepdb.composite_parts p
             WHERE p.composite_id = c.id AND p.zone IS NOT NULL ORDER BY 1),
       c.phase, c.episode, e.types, e.times, e.attrs
FROM (SELECT * FROM cepdb.composite_events WHERE {test}) c
CROSS JOIN LATERAL (
    SELECT array_agg(e.type ORDER BY i.n) AS types, array_agg(e.occurred_at ORDER BY i.n) AS times,
           array_agg(e.attrs::text ORDER BY i.n) AS attrs
    FROM unnest(c.event_ids) WITH ORDINALITY i (id, n) JOIN cepdb.events e ON e.id = i.id
) e
WHERE %(each)s::bigint IS NULL OR c.id IN (
    SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY rule ORDER BY ended_at, id) AS n
                    FROM cepdb.composite_events) ranked
    WHERE n <= %(each)s)
ORDER BY c.ended_at, c.id
"""

_POSITIONS = """
SELECT track, date_part('epoch', occurred_at), geom::bytea
FROM (
    SELECT track, occurred_at, id, geom, row_number() OVER (PARTITION BY track ORDER BY occurred_at, id) AS n
    FROM (
        SELECT e.occurred_at, e.id, e.geom,
               (SELECT string_agg(e.attrs ->> key, ', ')
                FROM jsonb_array_elements_text(%(keys)s -> e.type) key) AS track
        FROM cepdb.events e WHERE e.geom IS NOT NULL
    ) keyed
) numbered
WHERE mod(n - 1, %(step)s) = 0
ORDER BY track, occurred_at, id
"""


class Part(NamedTuple):
    """A primitive event of a match."""

    type: str
    occurred_at: datetime
    attrs: dict[str, Any]


@dataclass(frozen=True)
class Match:
    """A composite event with its primitive events."""

    id: int
    rule: str
    started_at: datetime
    ended_at: datetime
    geom: BaseGeometry | None
    attrs: dict[str, Any]
    zones: list[str]
    events: list[Part]
    _: KW_ONLY  # So that the fields of a subclass keep their positions.
    phase: str | None = None
    """`start` or `end` for the report of an episode, and `open` for one that had not ended."""
    episode: str | None = None


class Stored(NamedTuple):
    """How many events are stored, how many have a geometry, and the times of the first and last."""

    events: int
    located: int
    first: datetime | None
    last: datetime | None


def connect(dsn: str) -> Connection:
    """A connection that gives times in UTC and text in UTF-8, whatever the server's defaults. For reports only."""
    connection = connect_plainly(dsn)
    connection.execute("SET timezone = 'UTC'; SET datestyle = 'ISO'; SET jit = off")
    return connection


def analyze(connection: Connection) -> None:
    """Give the planner statistics, which a database filled seconds ago lacks."""
    connection.execute("ANALYZE")


def stored(connection: Connection) -> Stored:
    """The extent of the stored events."""
    query = "SELECT count(*), count(geom), min(occurred_at), max(occurred_at) FROM cepdb.events"
    return Stored(*connection.execute(query).fetchall()[0])


def has_events(connection: Connection) -> bool:
    """Whether any event is stored."""
    return bool(connection.execute("SELECT 1 FROM cepdb.events LIMIT 1").fetchall())


def attributes_by_type(connection: Connection) -> dict[str, set[str]]:
    """Each stored type, with the attributes that any of its events has."""
    rows = connection.execute(
        "SELECT DISTINCT type, key FROM cepdb.events LEFT JOIN LATERAL jsonb_object_keys(attrs) key ON true"
    )
    found: dict[str, set[str]] = {}
    for kind, key in rows:
        found.setdefault(kind, set()).update([] if key is None else [key])
    return found


def zones(connection: Connection) -> list[tuple[str, BaseGeometry, dict[str, Any]]]:
    """Each zone's name, shape and attributes."""
    rows = connection.execute("SELECT name, geom::bytea, attrs::text FROM cepdb.zones ORDER BY name")
    return [(name, shapely.from_wkb(geom), json.loads(attrs)) for name, geom, attrs in rows]


def zone_names(connection: Connection) -> list[str]:
    """The name of each zone."""
    return [name for (name,) in connection.execute("SELECT name FROM cepdb.zones ORDER BY name")]


def match_counts(connection: Connection) -> dict[str, int]:
    """The number of matches of each rule that has any."""
    return dict(connection.execute("SELECT rule, count(*) FROM cepdb.composite_events GROUP BY rule").fetchall())


def match_attributes(connection: Connection, choice: Choice = _ALL) -> list[str]:
    """The name of every attribute that some match has, rule by rule."""
    query = (
        "SELECT key FROM cepdb.composite_events, jsonb_object_keys(attrs) key WHERE {} GROUP BY 1 ORDER BY min(rule), 1"
    )
    rows = connection.execute(query.format(choice[0]), choice[1])
    return [key for (key,) in rows]


def has_matches(connection: Connection, choice: Choice, of_episodes: bool = False) -> bool:
    query = f"SELECT 1 FROM cepdb.composite_events WHERE {choice[0]} {'AND phase IS NOT NULL' * of_episodes} LIMIT 1"
    return bool(connection.execute(query, choice[1]).fetchall())


def matches(connection: Connection, each: int | None = None, choice: Choice = _ALL) -> Generator[Match, None, None]:
    """Streams the matches in the order they were decided: all, or the first so many of each rule."""
    query, parameters = _MATCHES.format(test=choice[0]), {"each": each, **choice[1]}
    for *row, types, times, parts in _streamed(connection, query, parameters):
        # The standard decoder, because it keeps integers of any size exact.
        events = [Part(*part) for part in zip(types or (), times or (), map(json.loads, parts or ()), strict=True)]
        yield _match(row, events)


def open_episodes(connection: Connection) -> Iterator[Match]:
    """Streams them as matches that have no id, list no events, and end with their latest match."""
    query = """
        SELECT 0, rule, started_at, last_at, geom::bytea, attrs::text, array_remove(ARRAY[zone], NULL), 'open', episode
        FROM cepdb.episodes ORDER BY last_at, episode"""
    return (_match(row, []) for row in _streamed(connection, query, {}))


def open_episode_counts(connection: Connection) -> dict[str, int]:
    """The number of open episodes of each rule that has any."""
    return dict(connection.execute("SELECT rule, count(*) FROM cepdb.episodes GROUP BY rule").fetchall())


def positions(
    connection: Connection, keys: dict[str, Sequence[str]], step: int
) -> Iterator[tuple[str | None, float, bytes]]:
    """Every `step`th located event of each track, as its track, epoch time and EWKB.

    `keys` gives, for each type, the attributes that tell its tracks apart.
    """
    return _streamed(connection, _POSITIONS, {"keys": Jsonb(keys), "step": step})


def open_deadlines(connection: Connection) -> list[tuple[str, int, datetime, datetime]]:
    """For each rule that still waits for an absence: how many, and the first and last time due."""
    query = "SELECT rule, count(*), min(due_at), max(due_at) FROM cepdb.deadlines GROUP BY rule ORDER BY rule"
    return connection.execute(query).fetchall()


def failed_rules(connection: Connection) -> list[tuple[str, str]]:
    """The name and error of each rule that the worker could not run."""
    return connection.execute("SELECT name, error FROM cepdb.rules WHERE status = 'failed' ORDER BY name").fetchall()


def _match(row: Sequence[Any], events: list[Part]) -> Match:
    number, rule, started_at, ended_at, geom, attrs, zones, phase, episode = row
    shape, values = shapely.from_wkb(geom), json.loads(attrs)
    return Match(number, rule, started_at, ended_at, shape, values, zones, events, phase=phase, episode=episode)


def _streamed(connection: Connection, query: str, parameters: dict[str, Any]) -> Iterator[Any]:
    with connection.transaction(), connection.cursor("results", binary=True) as cursor:
        cursor.itersize = 2000
        yield from cursor.execute(query, parameters)

"""Reading stored matches with their events, and counting rows, for reports."""

import json
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import shapely

from cepdb.store.connection import Connection as Connection
from cepdb.store.connection import connect as connect_plainly
from cepdb.store.link import PsycopgLink
from cepdb.store.public import api
from cepdb.store.public.records import Event, Match

Choice = tuple[str, Mapping[str, Any]]
"""A condition on `cepdb.composite_events`, and its parameters."""
_ALL: Choice = ("true", {})

_MATCHES = """
SELECT c.rule, c.started_at, c.ended_at, c.attrs::text, c.geom::bytea, c.event_ids,
       (SELECT json_agg(json_build_array(p.variable, p.event_id, p.zone))::text
        FROM cepdb.composite_parts p WHERE p.composite_id = c.id),
       c.phase, c.episode, e.types, e.times, e.attrs
FROM (SELECT * FROM cepdb.composite_events WHERE {test}) c
CROSS JOIN LATERAL (
    SELECT array_agg(e.type ORDER BY i.n) AS types, array_agg(e.occurred_at ORDER BY i.n) AS times,
           array_agg(e.attrs::text ORDER BY i.n) AS attrs
    FROM unnest(c.event_ids) WITH ORDINALITY i (id, n) JOIN cepdb.events e ON e.id = i.id
) e
ORDER BY c.ended_at, c.id
"""


def connect(dsn: str) -> Connection:
    """A connection that gives times in UTC and text in UTF-8, whatever the server's defaults. For reports only."""
    connection = connect_plainly(dsn)
    connection.execute("SET timezone = 'UTC'; SET datestyle = 'ISO'; SET jit = off")
    return connection


def analyze(connection: Connection) -> None:
    """Give the planner statistics, which a database filled seconds ago lacks."""
    connection.execute("ANALYZE")


def has_events(connection: Connection) -> bool:
    """Whether any event is stored."""
    return bool(connection.execute("SELECT 1 FROM cepdb._id_bounds WHERE highest IS NOT NULL").fetchall())


def match_attributes(connection: Connection, choice: Choice) -> list[str]:
    """The name of every attribute that some match has, rule by rule."""
    query = (
        "SELECT key FROM cepdb.composite_events, jsonb_object_keys(attrs) key WHERE {} GROUP BY 1 ORDER BY min(rule), 1"
    )
    rows = connection.execute(query.format(choice[0]), choice[1])
    return [key for (key,) in rows]


def has_matches(connection: Connection, choice: Choice, of_episodes: bool = False) -> bool:
    test = f"{choice[0]} AND phase IS NOT NULL" if of_episodes else choice[0]
    query = f"SELECT 1 FROM cepdb.composite_events WHERE {test} LIMIT 1"
    return bool(connection.execute(query, choice[1]).fetchall())


def matches(connection: Connection, choice: Choice = _ALL) -> Generator[Match, None, None]:
    """Streams them in the order they were decided. No report shows calls or events' shapes, so those are not read."""
    with connection.transaction(), connection.cursor("results", binary=True) as cursor:
        cursor.itersize = 2000
        for row in cursor.execute(_MATCHES.format(test=choice[0]), choice[1]):
            rule, started, ended, attrs, geom, event_ids, parts, phase, episode, types, times, of_events = row
            # The standard decoder, because it keeps integers of any size exact.
            events = list(map(Event, types or (), times or (), map(json.loads, of_events or ())))
            shape, parts = shapely.from_wkb(geom), list(map(tuple, json.loads(parts or "[]")))
            yield Match(rule, started, ended, json.loads(attrs), shape, events, event_ids, parts, [], phase, episode)


def open_episodes(connection: Connection) -> Iterator[Match]:
    """Each as a match with the phase `open`, up to its latest match. Of its parts, only the zone is known."""
    for row in api.episodes(PsycopgLink(connection), None):
        content = row.rule, row.started_at, row.last_at, row.attrs, row.geom
        yield Match(*content, [], [], [(None, 0, row.zone)], [], "open", row.episode)


def counts(connection: Connection, view: str, column: str) -> dict[str, int]:
    """How many rows of a public view have each value in a column."""
    return dict(connection.execute(f"SELECT {column}, count(*) FROM cepdb.{view} GROUP BY 1 ORDER BY 1").fetchall())

"""Give the product the same rules and feed as the brute force: in memory, or through a database."""

from collections import defaultdict
from random import Random

import shapely
from psycopg.types.json import Jsonb

from cepdb import Event, detect
from cepdb.cdl.parser import parse
from cepdb.worker import drain
from tests.reference.feed import Found, instant, seconds

STEPS = 6


def in_memory(text, feed, **options):
    options = {"open_episodes": False, **options, "zone_edges": "short", "until": instant(feed.until)}
    events = [Event(item["type"], instant(item["t"]), item.get("attrs", {}), item.get("geom")) for item in feed.events]
    zones = [(zone["name"], shapely.from_wkt(zone["geom"]), zone.get("attrs", {})) for zone in feed.zones]
    return [
        Found(
            match.rule,
            seconds(match.ended_at),
            tuple(position - 1 for position in match.event_ids),
            seconds(match.started_at),
            dict(match.attrs),
            tuple((variable, position - 1, zone) for variable, position, zone in match.parts),
            match.geom,
            match.phase,
            tuple(match.calls),
        )
        for match in detect(text, events, zones=zones, lookups=feed.lookups, **options)
    ]


def deliveries(feed, arrival, seed=0):
    """The indexes of the events stored before each new worker. Equal times stay together, and so keep their order.

    `once` is one delivery, `steps` is several in order, and `late` is several out of order.
    """
    times = sorted({event["t"] for event in feed.events})
    if arrival == "late":
        Random(seed).shuffle(times)
    size = len(times) if arrival == "once" else -(-len(times) // STEPS)
    chunks = (times[start : start + size] for start in range(0, len(times), size))
    return [[index for index, event in enumerate(feed.events) if event["t"] in chunk] for chunk in chunks]


def in_database(db, dsn, text, feed, arrival, seed=0):
    for name, rows in feed.lookups.items():
        watch(db, name, rows)
    define(db, text, feed.zones)
    return composite_events(db, deliver(db, dsn, feed, arrival, seed))


def watch(db, name, rows):
    """Every column is JSON, so that each value keeps its kind."""
    columns = "".join(f", {column} jsonb" for column in sorted(set().union(*rows.values())))
    db.execute(f"CREATE TABLE {name} (key text PRIMARY KEY {columns})")
    given = Jsonb([{"key": key, **row} for key, row in rows.items()])
    db.execute(f"INSERT INTO {name} SELECT * FROM jsonb_populate_recordset(NULL::{name}, %s)", [given])
    db.execute("SELECT cepdb.watch_lookup(%s, %s)", [name, name])


def define(db, text, zones):
    db.execute("SELECT cepdb.configure('clock', 'events'), cepdb.configure('timezone', 'UTC')")
    with db.transaction():
        for zone in zones:
            values = (zone["name"], zone["geom"], Jsonb(zone.get("attrs", {})))
            db.execute("SELECT cepdb.define_zone(%s, ST_GeomFromText(%s, 4326), %s)", values)
        for statement, source in parse(text):
            db.execute("SELECT cepdb.define_rule(%s, %s)", (statement.name.text, source))


def deliver(db, dsn, feed, arrival, seed=0):
    """Store and detect the feed. Return the index of each event id."""
    index_of = {}
    for delivery in deliveries(feed, arrival, seed):
        with db.transaction():
            index_of |= {emit(db, feed.events[index]): index for index in delivery}
        drain(dsn)
    db.execute("SELECT cepdb.advance(%s)", (instant(feed.until),))
    drain(dsn)
    assert db.execute("SELECT name, error FROM cepdb.rules WHERE status <> 'active'").fetchall() == []
    return index_of


def emit(db, event):
    values = (event["type"], Jsonb(event.get("attrs", {})), event.get("geom"), instant(event["t"]))
    return db.execute("SELECT cepdb.emit(%s, %s, ST_GeomFromText(%s::text, 4326), %s)", values).fetchone()[0]


def composite_events(db, index_of):
    parts, calls = defaultdict(list), defaultdict(list)
    for match, name, event, zone in db.execute(
        "SELECT composite_id, variable, event_id, zone FROM cepdb.composite_parts"
    ):
        parts[match].append((name, index_of[event], zone))
    for match, *call in db.execute("SELECT composite_id, action, arguments FROM cepdb.action_calls ORDER BY id"):
        calls[match].append(tuple(call))
    rows = db.execute(
        "SELECT id, rule, ended_at, event_ids, started_at, attrs, ST_AsBinary(geom), phase FROM cepdb.composite_events"
    )
    return [
        Found(
            rule,
            seconds(ended),
            tuple(map(index_of.get, ids)),
            seconds(started),
            attrs,
            tuple(parts[match]),
            shapely.from_wkb(geom),
            phase,
            tuple(calls[match]),
        )
        for match, rule, ended, ids, started, attrs, geom, phase in rows
    ]

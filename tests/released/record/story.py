"""What happens to the database, as steps of SQL. Each step is one transaction, and is detected before the next.

No event is held back across a change of a rule that reads it, or of a zone or a lookup. So the story must end as it
does when every event arrives in order.
"""

from psycopg.sql import quote

from tests.released.record import feed
from tests.released.record.feed import HOURS, at
from tests.released.record.rules import FIRST, LATER

SAVED_HOUR = 36
"""The saved marking stands here: at noon, inside the daily windows."""

SHARDS = 3

_FEED = feed.events()


def _events(start, end, late=False):
    """The events of some hours that are on time, or those that are held back."""
    return "\n".join(event.statement for event in _FEED if start <= event.hour < end and event.is_late == late)


def in_order(step):
    """The step as it would be if no event were held back."""
    replaced, on_time = {}, None
    for event in _FEED:
        replaced[event.statement] = []
        on_time = on_time if event.is_late else event.statement
        replaced[on_time].append(event.statement)
    return "\n".join(statement for line in step.splitlines() for statement in replaced.get(line, [line]))


def _define(name, text, since="NULL"):
    return f"SELECT cepdb.define_rule('{name}', {quote(text)}, {since});"


def _box(west, east):
    return f"ST_MakeEnvelope({west}, 50, {east}, 50.01, 4326)"


def _step(*parts):
    return "\n".join(parts)


_SET_UP = f"""
    CREATE TABLE positions (n integer PRIMARY KEY, k text, v integer, at timestamptz, geom geometry(Point, 4326));
    CREATE TABLE berths (id integer PRIMARY KEY, name text, top integer, geom geometry(Polygon, 4326));
    CREATE TABLE craft (k text PRIMARY KEY, top integer, home geometry(Point, 4326));
    CREATE TABLE effects (call_id bigint, retracts bigint, action text, rule text, ended_at text, arguments jsonb);
    CREATE FUNCTION take_effect(call jsonb) RETURNS void LANGUAGE sql AS $$
        INSERT INTO effects VALUES ((call ->> 'id')::bigint, (call ->> 'retracts')::bigint, call ->> 'action',
                                    call ->> 'rule', call ->> 'ended_at', call -> 'arguments') $$;
    CREATE FUNCTION refuse(call jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused'; END $$;

    SELECT cepdb.configure('clock', 'events');
    SELECT cepdb.configure('lateness', '2 s');
    SELECT cepdb.configure('max_rule_matches', '50');
    SELECT cepdb.advance({at(-1)});
    SELECT cepdb.define_action('undo', 'sql', 'take_effect');
    SELECT cepdb.define_action('act', 'sql', 'take_effect', '{{"on_retract": "undo", "timeout": "5 min"}}');
    SELECT cepdb.define_action('fail', 'sql', 'refuse', '{{"retries": 0}}');
    SELECT cepdb.define_zone('yard', {_box(10, 10.01)}, '{{"top": 1}}');
    INSERT INTO berths VALUES (1, 'berth', 2, {_box(10.02, 10.03)});
    SELECT cepdb.watch_zones('berths', 'name', 'geom');
    INSERT INTO craft SELECT k, 1, 'SRID=4326;POINT(10.005 50.005)' FROM unnest(ARRAY['1', '2', 'tug']) k;
    SELECT cepdb.watch_lookup('craft', 'craft');
    SELECT cepdb.watch('positions', 'P', time_column => 'at', condition => 'n >= 0');"""

_SLIVER = '{"type": "Polygon", "coordinates": [[[4.4, 51.2], [4.5, 51.2], [4.4, 51.2]]]}'
# The worker cannot read the first, and PostGIS refuses the shape of the second's match.
_SPOIL = f"""
    UPDATE cepdb.events SET attrs = '7' WHERE type = 'GARBLED' AND occurred_at = {at(34.01)};
    UPDATE cepdb.events SET geom = ST_GeomFromGeoJSON('{_SLIVER}') WHERE type = 'SLIVER';"""
_RETRY = """
    UPDATE cepdb.events SET attrs = '{"n": -2, "k": 1, "v": 1}' WHERE attrs = '7';
    UPDATE cepdb.events SET geom = NULL WHERE type = 'SLIVER';
    SELECT cepdb.configure('max_rule_matches', '1000');
    SELECT cepdb.retry_set_aside();"""

# By their events, since the ids of matches may differ from run to run.
_REVIEW = """
    UPDATE cepdb.composite_events SET acknowledged_at = '2024-05-02 12:00Z', note = 'seen: ' || rule || ' ✓'
    WHERE event_ids[1] % 7 = 0;
    DELETE FROM cepdb.composite_events WHERE rule = 'successive' AND event_ids[1] % 7 = 1;"""

SAVED = [
    _step(_SET_UP, *(_define(name, text) for name, text in FIRST.items()), _events(0, 16)),
    _step(
        _events(0, 16, late=True),
        _define("looking_back", LATER["looking_back"], since=at(10)),
        _define("mistaken", "EVENT ORDER(A a, B b) WHERE c.v > 1"),
        _events(16, 24),
    ),
    _events(16, 24, late=True),
    _step(
        f"SELECT cepdb.define_zone('yard', {_box(10, 10.011)}, '{{\"top\": 2}}');",
        "UPDATE craft SET top = 2 WHERE k = 'tug'; DELETE FROM craft WHERE k = '2';",
        *(_define(name, LATER[name]) for name in ("revised", "inherited", "regrouped")),
        "SELECT cepdb.drop_rule('dropped');",
        _events(24, 32),
    ),
    _step(
        _events(24, 27, late=True),
        "SELECT cepdb.pause_rule('paused'), cepdb.pause_rule('paused_episode');",
        _events(32, SAVED_HOUR),
        _SPOIL,
    ),
    _REVIEW,
]
"""Steps that end in a saved marking."""

UNSAVED = [_events(SAVED_HOUR, 36.25), _events(36.25, 36.5)]
"""Steps whose matches are committed, but whose calls are not made and whose marking is not saved."""

BACKLOG = _step(_events(36.5, 37), _define("pending", LATER["pending"]), _events(37, 37.5))
"""Stored after the worker's death, just before the dump."""

# None is late yet: a repair reads the log again, and so would hide a half match that the upgrade had lost.
RESUMED = _step(
    "SELECT cepdb.resume_rule('paused'), cepdb.resume_rule('paused_episode');",
    """SELECT cepdb.define_action('page', 'sql', 'take_effect', '{"on_retract": "undo"}');""",
    _events(37.5, 48),
)

ENDING = [
    _events(27, 48, late=True),
    _step(
        _RETRY,
        "INSERT INTO craft VALUES ('Fähre', 0, NULL);",
        f"UPDATE berths SET geom = {_box(10.02, 10.04)};",
        f"INSERT INTO berths VALUES (2, 'pier', 0, {_box(10.014, 10.016)});",
        _define("newcomer", LATER["newcomer"]),
        _events(48, HOURS),
    ),
    _step(
        _events(48, HOURS, late=True),
        "INSERT INTO positions (n) VALUES (-1); -- The watch's condition leaves it out.",
        next(event.statement for event in _FEED if "emit" in event.statement) + " -- Its dedup_key is stored.",
        f"SELECT cepdb.advance({at(HOURS + 24)});",
    ),
]

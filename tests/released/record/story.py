"""What happens to the database, as steps of SQL. Each step is one transaction, and is detected before the next."""

from psycopg.sql import quote

from tests.released.record import feed
from tests.released.record.feed import EVENTS_AN_HOUR, HOURS, at
from tests.released.record.rules import FIRST, LATER

SAVED_HOUR = 36
"""The saved marking stands here: at noon, inside the daily windows."""

_STATEMENTS = list(feed.statements())
_LATE = {n for n in range(len(_STATEMENTS)) if n % 13 == 5}


def _events(start, end, late=False):
    """The events of some hours that are on time, or those that are held back."""
    numbers = range(round(start * EVENTS_AN_HOUR), round(end * EVENTS_AN_HOUR))
    return "\n".join(_STATEMENTS[n] for n in numbers if (n in _LATE) == late)


def _define(name, text, since="NULL"):
    return f"SELECT cepdb.define_rule('{name}', {quote(text)}, {since});"


def _box(west, east):
    return f"ST_MakeEnvelope({west}, 50, {east}, 50.01, 4326)"


def _step(*parts):
    return "\n".join(parts)


_SET_UP = f"""
    CREATE TABLE positions (n integer PRIMARY KEY, k text, v integer, at timestamptz, geom geometry(Point, 4326));
    CREATE TABLE berths (id integer PRIMARY KEY, name text, top integer, geom geometry(Polygon, 4326));
    CREATE TABLE effects (call_id bigint, retracts bigint, action text, rule text, ended_at text, arguments jsonb);
    CREATE FUNCTION take_effect(call jsonb) RETURNS void LANGUAGE sql AS $$
        INSERT INTO effects VALUES ((call ->> 'id')::bigint, (call ->> 'retracts')::bigint, call ->> 'action',
                                    call ->> 'rule', call ->> 'ended_at', call -> 'arguments') $$;
    CREATE FUNCTION refuse(call jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused'; END $$;

    SELECT cepdb.configure('clock', 'events');
    SELECT cepdb.configure('lateness', '2 s');
    SELECT cepdb.advance({at(-1)});
    SELECT cepdb.define_action('undo', 'sql', 'take_effect');
    SELECT cepdb.define_action('act', 'sql', 'take_effect', '{{"on_retract": "undo", "timeout": "5 min"}}');
    SELECT cepdb.define_action('fail', 'sql', 'refuse', '{{"retries": 0}}');
    SELECT cepdb.define_zone('yard', {_box(10, 10.01)}, '{{"top": 1}}');
    INSERT INTO berths VALUES (1, 'berth', 2, {_box(10.02, 10.03)});
    SELECT cepdb.watch_zones('berths', 'name', 'geom');
    SELECT cepdb.watch('positions', 'P', time_column => 'at', condition => 'n >= 0');"""

# By their events, since the ids of matches may differ from run to run.
_REVIEW = """
    UPDATE cepdb.composite_events SET acknowledged_at = '2024-05-02 12:00Z', note = 'seen: ' || rule || ' ✓'
    WHERE event_ids[1] % 7 = 0;
    DELETE FROM cepdb.composite_events WHERE rule = 'successive' AND event_ids[1] % 7 = 1;"""

SAVED = [
    _step(_SET_UP, *(_define(name, text) for name, text in FIRST.items()), _events(0, 20)),
    _step(
        _events(0, 20, late=True),
        _define("looking_back", LATER["looking_back"], since=at(10)),
        _define("mistaken", "EVENT ORDER(A a, B b) WHERE c.v > 1"),
        _events(20, 30),
    ),
    _step(_events(20, 28, late=True), _events(30, 33)),
    _step(
        f"SELECT cepdb.define_zone('yard', {_box(10, 10.011)}, '{{\"top\": 2}}');",
        _define("revised", LATER["revised"]),
        "SELECT cepdb.pause_rule('paused'), cepdb.drop_rule('dropped');",
        _events(33, SAVED_HOUR),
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
    "SELECT cepdb.resume_rule('paused');",
    """SELECT cepdb.define_action('page', 'sql', 'take_effect', '{"on_retract": "undo"}');""",
    _events(37.5, 48),
)

ENDING = [
    _step(
        _events(28, 48, late=True),
        f"UPDATE berths SET geom = {_box(10.02, 10.04)};",
        f"INSERT INTO berths VALUES (2, 'pier', 0, {_box(10.014, 10.016)});",
        _define("newcomer", LATER["newcomer"]),
        _events(48, HOURS),
    ),
    _step(
        _events(48, HOURS, late=True),
        "INSERT INTO positions (n) VALUES (-1); -- The watch's condition leaves it out.",
        next(statement for statement in _STATEMENTS if "emit" in statement) + " -- Its dedup_key is stored.",
        f"SELECT cepdb.advance({at(HOURS + 24)});",
    ),
]

"""Calls that are made inside the database."""

import json

import psycopg
import pytest

from tests.actions.scene import until
from tests.sql.queries import column, value


def test_a_call_holds_the_match_and_its_events(scene):
    scene.define("sql", "record")
    event = value(scene.db, """SELECT cepdb.emit('PING', '{"n": "it''s"}', 'POINT(1.5 2)', '2024-01-01 12:00Z')""")
    scene.drain()
    at, point, attrs = "2024-01-01T12:00:00+00:00", {"type": "Point", "coordinates": [1.5, 2]}, {"n": "it's"}
    expected = {
        "id": scene.calls("id")[0],
        "action": "alert",
        "arguments": ["it's"],
        "rule": "Pinged",
        "composite_id": value(scene.db, "SELECT id FROM cepdb.composite_events"),
        "started_at": at,
        "ended_at": at,
        "attrs": attrs,
        "geom": point,
        "zone": None,
        "zones": [],
        "phase": None,
        "episode": None,
        "events": [{"id": event, "type": "PING", "occurred_at": at, "attrs": attrs, "geom": point}],
        "retracts": None,
        "reminder": 0,
    }
    assert scene.recorded() == [expected]
    assert scene.calls("status, attempts, call") == [("done", 1, expected)]


def test_a_failed_call_has_no_effect_and_backs_off_until_it_is_retried_by_hand(scene):
    scene.function("fussy", "PERFORM record(call); IF call->'arguments' = '[2]' THEN RAISE 'not two'; END IF")
    scene.define("sql", "fussy", retries=3)
    scene.ping(3)
    for attempt, seconds in enumerate([1, 2, 4], 1):
        before = value(scene.db, "SELECT clock_timestamp()")
        scene.drain()
        status, attempts, due_at, after = scene.calls("status, attempts, due_at, clock_timestamp()")[1]
        assert (status, attempts) == ("pending", attempt)
        assert (due_at - before).total_seconds() >= seconds >= (due_at - after).total_seconds() / 1.2
        scene.skip_waits()
    scene.drain()
    assert scene.calls("status, last_error") == [("done", None), ("failed", "not two"), ("done", None)]
    assert value(scene.db, "SELECT failed_calls FROM cepdb.status") == 1

    scene.function("fussy", "PERFORM record(call)")
    scene.db.execute("SELECT cepdb.retry_call(id) FROM cepdb.action_calls WHERE status = 'failed'")
    scene.drain()
    assert [call["arguments"] for call in scene.recorded()] == [[1], [3], [2]]
    with pytest.raises(psycopg.Error, match="is done"):
        scene.db.execute("SELECT cepdb.retry_call(id) FROM cepdb.action_calls")


def test_every_way_that_a_function_can_fail_is_counted(scene):
    scene.db.execute("CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    scene.function(
        "frail",
        """PERFORM record(call);
        CASE call->'arguments'->>0 WHEN '1' THEN PERFORM pg_sleep(600);
                                   WHEN '2' THEN INSERT INTO once VALUES (1), (1);
                                   WHEN '3' THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(600);
                                   ELSE NULL; END CASE""",
    )
    scene.define("sql", "frail", retries=0, timeout=1)
    scene.ping(4)
    scene.drain()
    assert scene.calls() == ["failed", "failed", "failed", "done"]
    for error, cause in zip(scene.calls("last_error"), ["timeout", "duplicate key", "terminating"], strict=False):
        assert cause in error
    assert len(scene.recorded()) == 1


def test_competing_dispatchers_whose_connections_are_cut_take_effect_exactly_once(scene, dispatch):
    scene.leave_calls(1000)
    scene.define("sql", "record", retries=100)
    dispatch(), dispatch()
    for made in (50, 200, 350):
        until(lambda made=made: value(scene.db, "SELECT count(*) FROM recorded") >= made)
        scene.db.execute("""
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND application_name = 'cepdb actions'
        """)
    until(lambda: set(scene.calls()) == {"done"})
    assert column(scene.db, "SELECT (call->'id')::bigint FROM recorded ORDER BY 1") == scene.calls("id")


def test_stopping_rolls_back_a_slow_function_and_counts_no_attempt(scene, dispatch):
    scene.leave_calls()
    scene.function("slow", "PERFORM record(call), pg_sleep(600)")
    scene.define("sql", "slow", timeout=600)
    sleepers = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
    dispatcher = dispatch()
    until(lambda: value(scene.db, sleepers))
    dispatcher.stop()
    until(lambda: not value(scene.db, sleepers))
    assert (scene.calls("status, attempts"), scene.recorded()) == ([("pending", 0)], [])


def test_a_notification_too_large_to_send_loses_its_largest_parts(scene):
    scene.define("notify", "Odd; channel")
    scene.db.execute('LISTEN "Odd; channel"')
    with psycopg.connect(scene.dsn) as writer:
        for size in (10, 5000):
            writer.execute("SELECT cepdb.emit('PING', jsonb_build_object('n', 1, 'text', repeat('é', %s)))", [size])
    scene.drain()
    small, large = (json.loads(note.payload) for note in scene.db.notifies(timeout=60, stop_after=2))
    whole = scene.calls("call")
    assert small == whole[0]
    assert large == {**whole[1], "events": None, "truncated": True}


def test_what_one_action_leaves_in_its_session_harms_no_other(scene, dispatch):
    scene.db.execute("SELECT cepdb.define_rule('also', 'EVENT PING p TODO other')")
    scene.function("spoil", "SET default_transaction_read_only = on")
    scene.leave_calls()
    scene.define("sql", "spoil")
    dispatch()
    until(lambda: "done" in scene.calls())
    scene.define("sql", "record", name="other")
    until(lambda: scene.calls("status, attempts") == [("done", 1)] * 2)

"""Calls for matches that are old, or that a late event retracts."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cepdb.worker.actions import ActionSettings, Dispatcher
from tests.actions.scene import until
from tests.sql.queries import value


@pytest.fixture
def absence(scene):
    """Stores an A with no B after it, which calls `alert`. Calling the fixture stores the B, late."""
    scene.db.execute("""
        SELECT cepdb.define_rule('unanswered', 'EVENT ORDER(A a, !(B b)) WITHIN 1 minute TODO alert(a.n)');
        SELECT cepdb.emit('A', '{"n": 7}', occurred_at => '2024-01-01 12:00Z'), cepdb.advance('2024-01-01 13:00Z');
    """)
    scene.define("sql", "record", name="undo")
    return lambda: scene.db.execute("SELECT cepdb.emit('B', occurred_at => '2024-01-01 12:00:30Z')")


def test_a_retraction_cancels_a_delayed_call(scene, absence):
    scene.define("sql", "record", delay="1 hour", on_retract="undo")
    scene.drain()
    assert scene.calls("status, (due_at - created_at)::text") == [("pending", "01:00:00")]
    absence()
    scene.drain()
    assert (scene.calls(), scene.recorded()) == (["cancelled"], [])


def test_a_retraction_takes_back_a_call_that_was_made(scene, absence):
    scene.define("sql", "record", on_retract="Undo")
    scene.drain()
    absence()
    scene.drain()
    made, undone = scene.recorded()
    assert undone == {**made, "id": undone["id"], "action": "Undo", "retracts": made["id"]}


def test_taking_back_waits_for_the_running_call(scene, absence, dispatch):
    gate = threading.Event()
    scene.drain()
    scene.define("python", "handle", on_retract="undo", timeout=600)
    dispatch(ActionSettings({"handle": lambda call: gate.wait()}))
    until(lambda: scene.calls() == ["running"])
    retract_all(scene.db)
    until(lambda: scene.calls("due_at > created_at + '0.5 s'")[1])
    assert scene.recorded() == []
    gate.set()
    until(lambda: scene.calls() == ["done", "done"])


def test_a_drain_takes_back_a_call_that_another_drain_was_still_making(scene, absence, dsn):
    gate = threading.Event()
    scene.drain()
    scene.define("python", "handle", on_retract="undo", timeout=600)
    settings = ActionSettings({"handle": lambda call: gate.wait(60)})
    with ThreadPoolExecutor() as pool:
        first = pool.submit(Dispatcher(dsn, settings).drain)
        until(lambda: scene.calls() == ["running"])
        retract_all(scene.db)
        second = pool.submit(Dispatcher(dsn, settings).drain)
        until(lambda: scene.calls("due_at > created_at + '0.5 s'")[1])
        gate.set()
        first.result()
        second.result()
    assert scene.calls() == ["done", "done"]


def test_a_drain_does_not_wait_to_take_back_a_call_that_a_program_has_claimed(scene, absence):
    scene.drain()
    scene.db.execute("SELECT cepdb.claim_calls('alert', lease => '1 hour')")
    scene.define("sql", "record", on_retract="undo")
    retract_all(scene.db)
    scene.db.execute("SELECT cepdb.drop_action('alert')")
    scene.drain()
    assert scene.calls() == ["running", "pending"]


def test_a_retraction_does_not_wait_for_a_function_and_takes_back_nothing_if_that_fails(scene, absence, dispatch):
    scene.drain()
    scene.function("blocked", "PERFORM pg_advisory_xact_lock(1); RAISE 'no'")
    scene.define("sql", "blocked", on_retract="undo", timeout=600)
    scene.db.execute("SELECT pg_advisory_lock(1)")
    dispatch()
    until(lambda: value(scene.db, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
    retract_all(scene.db)
    scene.db.execute("SELECT pg_advisory_unlock(1)")
    until(lambda: scene.calls() == ["cancelled", "cancelled"])
    assert scene.recorded() == []


def retract_all(db):
    """What repair does, without a drain, which would wait for the running call."""
    db.execute("SELECT cepdb._retract(array_agg((id, NULL, 'late', '{}')::cepdb._held_changes)) FROM cepdb._matches")


def test_old_and_backfilled_matches_call_nothing(scene):
    scene.define("sql", "record", max_age="1 day")
    scene.db.execute("""
        CREATE TABLE ping (n int, at timestamptz);
        INSERT INTO ping VALUES (1, now() - interval '2 hours');
        SELECT cepdb.watch('ping', time_column => 'at');
        INSERT INTO ping VALUES (2, now() - interval '2 days'), (3, now() - interval '1 hour');
    """)
    scene.db.execute("CALL cepdb.backfill('ping')")
    scene.drain()
    assert value(scene.db, "SELECT count(*) FROM cepdb.composite_events") == 3
    assert scene.calls("arguments") == [[3]]


def test_only_finished_calls_are_pruned(scene):
    scene.leave_calls(4)
    scene.db.execute("SELECT cepdb.finish_call(id) FROM cepdb.claim_calls('alert', 3)")
    assert scene.calls("cepdb._has_open_calls(composite_id)") == [False, False, False, True]
    assert value(scene.db, "SELECT cepdb._prune_calls(now() - interval '1 hour', 9)") == 0
    assert [value(scene.db, "SELECT cepdb._prune_calls('infinity', 2)") for _ in range(3)] == [2, 1, 0]
    assert scene.calls() == ["pending"]

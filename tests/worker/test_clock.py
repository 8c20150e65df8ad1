"""The two clocks, `advance`, `wait`, `status` and the announcement of matches."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest

from tests.actions.scene import until
from tests.sql.queries import events, value
from tests.worker.stage import PAIR, UNANSWERED, at


def emit_in(stage, kind, interval):
    return value(
        stage.db, """SELECT cepdb.emit(%s, '{"k": 1}', NULL, clock_timestamp() + %s::interval)""", kind, interval
    )


def test_events_within_the_lateness_are_put_in_order_and_wait_sits_it_out(live):
    live.define(r=PAIR)
    with live.worker():
        with live.db.transaction():
            b, a = live.emit("B"), emit_in(live, "A", "-100 ms")
        assert live.found() == [[a, b]]
    assert events(live.db, "late") == [False, False]
    assert live.listed("detected_at >= ended_at + interval '1 s'") == [True]


def test_an_event_is_held_until_it_is_as_old_as_the_lateness_and_old_ones_go_at_once(live):
    live.call("configure", "lateness", "1 h")
    live.define(r="EVENT A a")
    with live.worker():
        young, old = live.emit("A"), emit_in(live, "A", "-2 h")
        assert until(lambda: live.listed("event_ids")) == [[old]]
        live.call("configure", "lateness", "0")
        assert live.found() == [[old], [young]]


def test_old_events_are_sorted(live):
    live.define(r="EVENT NEXT(A a, A b) PER k")
    third, first, second = (live.emit("A", seconds) for seconds in (3, 1, 2))
    assert live.found() == [[first, second], [second, third]]
    assert live.status("late_events") == 0


def test_a_future_event_waits_for_its_time_and_holds_nothing_back(live):
    live.call("configure", "lateness", "0")
    live.define(r="EVENT A a")
    with live.worker():
        live.db.execute(
            "INSERT INTO cepdb.events (type, occurred_at) VALUES "
            "('A', now() + interval '1 year'), ('A', now() + interval '500 ms'), ('A', now())"
        )
        found = live.found()
        assert [3] in found
        assert until(lambda: live.listed("event_ids")[1:]) == [[2]]
        last = live.emit("A")
        assert live.found() == [[3], [2], [last]]
    assert all(live.listed("detected_at >= ended_at"))
    assert live.status("late_events") == 0


def test_an_absence_is_reported_on_a_silent_feed(live):
    live.call("configure", "lateness", "100 ms")
    live.define(r="EVENT ORDER(A a, !(B b)) PER k WITHIN 300 ms", quiet="EVENT !(C c) WITHIN 300 ms")
    with live.worker():
        a = live.emit("A")
        assert until(lambda: live.listed("event_ids, ended_at - started_at")) == [([a], timedelta(milliseconds=300))]
        assert until(lambda: live.listed("event_ids", "quiet")) == [[]]
    assert live.listed("detected_at >= ended_at + interval '100 ms'") == [True]


def test_a_worker_that_was_down_reports_no_false_absence(live):
    live.call("configure", "lateness", "0")
    live.define(r="EVENT ORDER(A a, !(B b)) PER k WITHIN 1500 ms TODO alert")
    live.settle()
    with live.db.transaction():
        live.emit("A")
        unanswered = live.emit("A", k=2)
        emit_in(live, "B", "1400 ms")
    live.settle()
    live.db.execute("SELECT pg_sleep_until(max(occurred_at) + interval '200 ms') FROM cepdb.events_between()")
    assert live.found() == live.called() == [[unanswered]]
    assert live.retracted() == []
    assert live.status("late_events") == 0


def test_a_backlog_of_many_batches_goes_before_its_deadlines(live):
    live.define(r="EVENT ORDER(A a, !(B b)) PER k WITHIN 1 h")
    live.db.execute(
        """INSERT INTO cepdb.events (type, occurred_at, attrs)
           SELECT type, %s + delay + k * interval '1 ms', jsonb_build_object('k', k)
           FROM (VALUES ('B', interval '1 min'), ('A', '0')) kinds (type, delay), generate_series(1, 15000) k""",
        [at(0)],
    )
    assert live.found() == live.retracted() == []


def test_only_events_and_advance_move_the_events_clock_and_never_back(stage):
    stage.define(r=UNANSWERED)
    first = stage.emit("A", 0)
    assert stage.found(until=9.999999) == []
    assert stage.found(until=10) == [[first]]
    stage.settle(until=5)
    assert stage.status("clock") == at(10)
    second = stage.emit("A", 20)
    stage.emit("OTHER", 31)
    assert stage.found() == [[first], [second]]
    assert stage.listed("started_at, ended_at") == [(at(0), at(10)), (at(20), at(30))]
    assert stage.status("clock") == at(31)


def test_an_event_leaves_the_deadlines_of_its_own_instant_open(stage):
    stage.define(r=UNANSWERED)
    stage.emit("A", 0)
    stage.emit("OTHER", 10)
    assert stage.found() == []
    stage.emit("B", 10)
    assert stage.found(until=99) == stage.retracted() == []
    assert stage.status("late_events") == 0


def test_nothing_waits_under_the_events_clock(idle):
    idle.define(r="EVENT A a")
    future = emit_in(idle, "A", "10 years")
    assert idle.found() == [[future]]


def test_advance_cuts_the_lateness_short_but_refuses_the_future(live):
    live.call("configure", "lateness", "1 h")
    live.define(r=UNANSWERED)
    a = emit_in(live, "A", "-1 min")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="future"):
        live.db.execute("SELECT cepdb.advance(now() + interval '1 min')")
    live.db.execute("SELECT cepdb.advance(now())")
    assert live.found() == [[a]]


def test_wait_returns_at_once_when_there_is_nothing_to_do(live):
    live.db.execute("CALL cepdb.wait('0')")
    emit_in(live, "A", "1 day")
    live.db.execute("CALL cepdb.wait('0')")
    assert live.status("workers") == 0


def test_wait_refuses_a_transaction_that_has_written(idle):
    with pytest.raises(psycopg.errors.ActiveSqlTransaction, match="has written"), idle.db.transaction():
        idle.emit("A", 0)
        idle.db.execute("CALL cepdb.wait()")


def test_wait_says_on_timeout_whether_a_worker_runs(live):
    live.call("configure", "lateness", "1 h")
    live.emit("A")
    with pytest.raises(psycopg.Error, match="no worker is running"):
        live.db.execute("CALL cepdb.wait('10 ms')")
    with live.worker():
        until(lambda: live.status("workers"))
        with pytest.raises(psycopg.Error, match="a worker is running"):
            live.db.execute("CALL cepdb.wait('10 ms')")


def test_wait_raises_the_error_of_a_rule_that_was_pending_and_only_then(idle):
    idle.define(r="EVENT ORDER(A a,")
    with psycopg.connect(idle.dsn, autocommit=True) as waiter, ThreadPoolExecutor() as threads:
        activity = f"SELECT wait_event FROM pg_stat_activity WHERE pid = {waiter.info.backend_pid}"
        waiting = threads.submit(waiter.execute, "CALL cepdb.wait()")
        until(lambda: value(idle.db, activity) == "PgSleep")
        idle.settle()
        message = str(waiting.exception())
    assert 'rule "r" failed' in message
    assert idle.rule("error") in message
    idle.db.execute("CALL cepdb.wait('0')")


def test_wait_is_not_held_by_an_open_writer_and_polling_needs_no_notification(idle):
    idle.call("configure", "wakeup", "poll")
    idle.define(r="EVENT A a")
    with idle.worker(), psycopg.connect(idle.dsn) as writer:
        writer.execute("SELECT cepdb.emit('A', occurred_at => %s)", [at(0)])
        committed = idle.emit("A", 1)
        assert idle.found() == [[committed]]


def test_status_shows_the_backlog_the_workers_and_what_needs_attention(idle):
    everything = "ARRAY[backlog, workers, late_events, bad_rows, failed_rules, failed_calls]"
    assert idle.status(everything) == [0, 0, 0, 0, 0, 0]
    idle.define(r=PAIR, broken="EVENT")
    idle.emit("A", 5)
    idle.emit("A", 6, "POINT(999 999)")
    assert idle.status(everything) == [2, 0, 0, 1, 0, 0]
    assert idle.status("lag") > timedelta()
    idle.settle()
    with idle.worker():
        idle.emit("A", 1)
        idle.settle()
        assert idle.status(everything) == [0, 1, 1, 1, 1, 0]
        assert idle.status("lag") == timedelta()
    assert idle.status("workers") == 0


def test_the_live_clock_follows_now_on_a_silent_feed(live):
    with live.worker():
        now = value(live.db, "SELECT now()")
        live.call("configure", "lateness", "0")
        until(lambda: live.status("clock IS NOT NULL") and live.status("clock") > now)
        assert live.status("clock <= clock_timestamp()")


def test_matches_are_announced_once_they_can_be_read_and_repairs_too(idle):
    idle.define(r=PAIR)
    with idle.worker(), psycopg.connect(idle.dsn, autocommit=True) as listener:
        listener.execute("LISTEN cepdb_composite")
        a, b = idle.emit("A", 1), idle.emit("B", 2)
        assert list(listener.notifies(timeout=30, stop_after=1))
        assert idle.listed("event_ids") == [[a, b]]
        late = idle.emit("A", 0)
        assert list(listener.notifies(timeout=30, stop_after=1))
        assert idle.listed("event_ids") == [[a, b], [late, b]]

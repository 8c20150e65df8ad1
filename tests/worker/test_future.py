"""A wrong device clock is that device's problem, and the clock can be set back."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest

import cepdb
from cepdb.worker import layout
from tests.actions.scene import until
from tests.sql.queries import column, events, rows, value
from tests.worker.stage import INSIDE, ORIGIN, OUTSIDE, PAIR, SQUARE, UNANSWERED, at

HOUR, DAY = 3600, 86_400
NOW = (datetime.now(UTC) - ORIGIN).total_seconds()
WRONG = NOW + 20_000 * DAY


def warned(stage):
    return column(stage.db, "SELECT kind FROM cepdb.warnings WHERE kind <> 'rule'")


def test_an_event_far_in_the_future_waits_is_counted_and_holds_nothing_back(stage):
    with stage.db.transaction():
        stage.emit("A", WRONG, k=9)
        stage.define(r=UNANSWERED)
        stage.emit("A", 0)
    stage.settle()
    stage.db.execute(
        """INSERT INTO cepdb.events (type, occurred_at, attrs) VALUES ('B', %s, '{"k": 1}'), ('A', %s, '{}')""",
        [at(5), at(WRONG)],
    )
    stage.define(r=UNANSWERED.replace("10 s", "20 s"))
    unanswered = stage.emit("A", 30)
    assert (stage.found(), stage.status("clock"), stage.status("future_events")) == ([], at(30), 2)
    assert (stage.found(until=60), stage.status("late_events"), warned(stage)) == ([[unanswered]], 0, ["future_events"])
    assert stage.status("lag") == timedelta()
    assert value(stage.db, "SELECT cepdb.drop_future_events()") == 2
    assert (warned(stage), stage.status("backlog"), len(events(stage.db, "id"))) == ([], 0, 3)


def test_a_backtest_does_not_run_the_clock_on_to_it(idle):
    idle.emit("A", 0)
    idle.settle()
    idle.emit("A", WRONG, k=9)
    with cepdb.connect(idle.dsn) as client:
        assert list(client.backtest(UNANSWERED)) == []
        assert len(list(client.backtest(UNANSWERED, end=at(60)))) == 1


def test_wait_passes_over_it_even_with_no_worker(idle):
    idle.emit("A", 0)
    idle.settle()
    idle.emit("A", WRONG)
    idle.db.execute("CALL cepdb.wait('0')")
    assert (idle.status("future_events"), idle.status("lag")) == (1, timedelta())


def test_a_slightly_fast_device_does_not_let_a_very_wrong_one_through(idle):
    idle.define(r="EVENT A a")
    first, beyond, fast = idle.emit("A", 0), idle.emit("A", NOW + 25 * HOUR), idle.emit("A", NOW + 23 * HOUR)
    idle.settle()
    idle.emit("A", WRONG)
    assert (idle.found(), warned(idle)) == ([[first], [fast]], ["clock_ahead", "future_events"])
    idle.call("configure", "future_limit", "2 days")
    assert idle.found() == [[first], [fast], [beyond]]


def test_an_event_stops_waiting_when_the_wall_clock_comes_near(idle):
    idle.call("configure", "future_limit", "1 h")
    idle.define(r="EVENT A a")
    with idle.worker():
        idle.emit("A", 0)
        idle.db.execute("SELECT cepdb.emit('A', occurred_at => now() + interval '1 h 1 s')")
        until(lambda: len(idle.listed("id")) == 2)
        assert value(idle.db, "SELECT max(ended_at - detected_at) FROM cepdb.composite_events") <= timedelta(hours=1)


def test_a_first_event_in_the_future_starts_a_simulation(stage):
    stage.define(r="EVENT A a")
    first = stage.emit("A", NOW + HOUR)
    stage.settle()
    assert stage.found() == [[first]]
    assert (stage.emit("A", WRONG), stage.found()) == (first + 1, [[first], [first + 1]])


def test_advance_does_too_and_takes_the_waiting_events_that_it_passes_in_their_order(stage):
    stage.define(r=PAIR)
    stage.emit("OTHER", 0)
    a = stage.emit("A", WRONG)
    stage.settle(until=NOW + HOUR)
    b = stage.emit("B", WRONG + 5)
    assert (stage.found(), stage.status("late_events")) == ([[a, b]], 0)


def test_under_the_live_clock_future_events_are_kept_out_of_the_inbox(live):
    live.define(r="EVENT A a")
    live.emit("A", WRONG)
    assert rows(live.db, "TABLE cepdb._inbox") == []
    live.db.execute("INSERT INTO cepdb.events (type, occurred_at) VALUES ('A', %s), ('A', %s)", [at(0), at(WRONG)])
    assert (live.found(), rows(live.db, "TABLE cepdb._inbox"), live.status("backlog")) == ([[2]], [], 2)


@pytest.mark.parametrize("shards", [1, 2])
def test_rewinding_takes_back_false_absences_and_keeps_half_matches_and_stays(idle, shards):
    idle.call("define_zone", "z", SQUARE)
    idle.define(
        r=UNANSWERED, pair=PAIR, exits="EVENT EXIT(P p, ZONE z) PER k", chained="EVENT ORDER(exits e, A a) PER k"
    )
    idle.emit("P", -DAY, INSIDE)
    old, _, open_one = idle.emit("A", -100, k=3), idle.emit("A", 0), idle.emit("A", 1, k=2)
    idle.emit("A", WRONG, k=9)
    layout.resize(idle.dsn, shards)
    with idle.worker(supervised=True):
        assert (len(idle.found(until=WRONG + 60)), warned(idle)) == (4, ["clock_ahead"])
        idle.call("rewind")
        answer = idle.emit("B", 5)
        left, last = idle.emit("P", 6, OUTSIDE), idle.emit("A", 7)
        assert (idle.found(), idle.status("clock"), warned(idle)) == ([[old]], at(7), ["future_events"])
        assert len(idle.retracted()) == 3
        assert idle.found(until=12) == [[old], [open_one]]
    assert [len(ids) for ids in idle.found("pair")] == [2] and idle.listed("event_ids[2]", "pair") == [answer]
    assert (idle.found("exits"), idle.found("chained"), idle.status("late_events")) == ([[left]], [[left, last]], 0)


def test_after_rewinding_to_a_time_later_events_wait_for_the_clock(idle):
    idle.define(r=PAIR)
    a, stray = idle.emit("A", 0), idle.emit("A", 30 * DAY)
    idle.settle()
    idle.call("rewind", at(1))
    b = idle.emit("B", 2)
    assert (idle.found(), idle.status("clock")) == ([[a, b]], at(2))
    later = idle.emit("B", 30 * DAY + 1)
    assert (idle.found(), idle.status("late_events")) == ([[a, b], [stray, later]], 0)


def test_rewinding_revives_detection_after_retention_has_removed_the_future(idle):
    idle.define(r=PAIR)
    idle.call("configure", "retention", "0")
    idle.emit("OTHER", WRONG)
    idle.settle(until=WRONG + HOUR)
    idle.settle()
    assert events(idle.db, "id") == []
    idle.call("configure", "retention", "all")
    idle.call("configure", "clock", "live")
    with pytest.raises(psycopg.Error, match="only to now"):
        idle.call("rewind", at(0))
    idle.call("configure", "lateness", "0")
    idle.call("rewind")
    a, b = idle.emit("A"), idle.emit("B")
    assert (idle.found(), warned(idle)) == ([[a, b]], [])


@pytest.mark.parametrize("shards", [1, 2])
def test_rewinding_opens_again_the_episodes_and_absences_that_a_wrong_advance_ended(idle, shards):
    idle.define(
        warm="EVENT (T t) PER k WHERE t.c > 8 EPISODE UNTIL (T ok IF ok.c < 6) REPORT START, END",
        gap="EVENT (T t) PER k EPISODE GAP 1 h RETURN COUNT() AS n",
        within="EVENT ORDER(T t, !(FIX f)) PER k WHERE t.c = 9 WITHIN 2 h",
        computed="EVENT ORDER(T t, !(FIX f) FOR t.c * 800 s) PER k WHERE t.c = 9",
    )
    idle.emit("T", 0, c=9), idle.emit("T", 600, c=10)
    layout.resize(idle.dsn, shards)
    with idle.worker(supervised=True):
        idle.settle(DAY)
        idle.call("rewind")
        idle.settle()
        assert value(idle.db, "SELECT count(*) FROM cepdb.episodes") == 2
        idle.emit("T", 1200, c=3)
        idle.settle(10 * HOUR)
    assert idle.listed("phase, started_at, ended_at", "warm") == [("start", at(0), at(0)), ("end", at(0), at(1200))]
    assert idle.listed("started_at, attrs -> 'n'", "gap") == [(at(0), 3)]
    assert idle.listed("ended_at", "within") == idle.listed("ended_at", "computed") == [at(2 * HOUR)]


def test_a_far_event_is_counted_and_dropped_though_its_statement_had_a_nearer_one(stage):
    stage.db.execute("SELECT cepdb.configure('clock', 'live')")
    stage.db.execute(
        "INSERT INTO cepdb.events (type, occurred_at) VALUES ('NEAR', now() + '1 h'), ('FAR', now() + '3 days')"
    )
    stage.db.execute("SELECT cepdb._sequence()")
    assert value(stage.db, "SELECT future_events FROM cepdb.status") == 1
    assert value(stage.db, "SELECT cepdb.drop_future_events()") == 1
    assert column(stage.db, "SELECT type FROM cepdb.events_between()") == ["NEAR"]
    assert rows(stage.db, "SELECT future_events, backlog FROM cepdb.status") == [(0, 1)]

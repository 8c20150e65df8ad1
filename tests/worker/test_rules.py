"""Defining, replacing, pausing and dropping rules, and which events each then sees."""

import psycopg
import pytest

from tests.sql.queries import column, rows
from tests.worker.stage import INSIDE, OUTSIDE, PAIR, SQUARE, UNANSWERED, Stage, at


def test_a_rule_is_pending_until_a_worker_compiles_it_and_the_same_text_changes_nothing(idle):
    text = "event (A a)  -- as written\n"
    idle.call("define_rule", "My rule", text)
    assert idle.rule("version, source, status, error", "My rule") == (1, text, "pending", None)
    a = idle.emit("a", 0)
    assert idle.found("My rule") == [[a]]
    idle.call("define_rule", "MY-RULE", text)
    assert idle.rule("version, status", "My rule") == (1, "active")


def test_a_failed_rule_disturbs_no_other(idle):
    idle.define(r=PAIR, bad="EVENT ORDER(A a, B b) WITHN 5 s", after=PAIR)
    pair = [idle.emit("A", 0), idle.emit("B", 1)]
    assert idle.found() == idle.found("after") == [pair]
    assert idle.rule("status", "bad") == "failed"
    assert "WITHIN" in idle.rule("error", "bad")


def test_a_failed_version_leaves_the_one_before_running(idle):
    idle.define(r=PAIR)
    a = idle.emit("A", 0)
    idle.settle()
    idle.define(r="EVENT ORDER(")
    first = idle.emit("B", 1)
    assert idle.found() == [[a, first]]
    assert idle.rule("version, status") == (2, "failed")
    idle.define(r=f"{PAIR} RETURN a.k AS again")
    second = idle.emit("B", 2)
    idle.settle()
    assert idle.listed("event_ids, rule_version") == [([a, first], 1), ([a, second], 3)]
    assert column(idle.db, "SELECT version FROM cepdb.rule_versions ORDER BY 1") == [1, 2, 3]


def test_cycles_are_refused(idle):
    idle.define(own="EVENT OWN o", one="EVENT (A a) || (THREE t)", two="EVENT ONE o", three="EVENT TWO t")
    a = idle.emit("A", 0)
    assert idle.found("two") == [[a]]
    idle.define(one="EVENT TWO t")
    b = idle.emit("A", 1)
    assert idle.found("two") == [[a], [b]]
    failed = "SELECT name FROM cepdb.rules WHERE status = 'failed' AND error ~* 'cycle|itself' ORDER BY name"
    assert column(idle.db, failed) == ["one", "own", "three"]


def test_a_rule_sees_what_is_stored_after_it_in_its_own_transaction_whatever_the_time(stage):
    with stage.db.transaction():
        stage.emit("A", 5)
        stage.emit("B", 6, k=2)
        stage.define(r="EVENT A a", absent=UNANSWERED)
        after = stage.emit("A", 1, k=2)
    assert stage.found(until=99) == stage.found("absent") == [[after]]


def test_a_rolled_back_rule_is_no_rule(idle):
    with idle.db.transaction(force_rollback=True):
        idle.define(r="EVENT A a")
    idle.emit("A", 0)
    assert idle.found() == rows(idle.db, "TABLE cepdb.rules") == []


@pytest.mark.parametrize("open_one", ["definition", "event"])
def test_a_concurrent_event_falls_on_one_side_for_good(stage, open_one):
    stage.define(other=PAIR)
    with psycopg.connect(stage.dsn) as connection:
        slow = Stage(connection, stage.dsn)
        if open_one == "event":
            concurrent = slow.emit("A", 5)
        (slow if open_one == "definition" else stage).define(r=PAIR)
        if open_one == "definition":
            concurrent = stage.emit("A", 5)
        stage.settle()
    a, b = stage.emit("A", 6), stage.emit("B", 7)
    before = stage.found()
    assert before in ([[a, b]], [[concurrent, b], [a, b]])
    late = stage.emit("A", 1)
    assert sorted(stage.found()) == sorted([*before, [late, b]])
    assert stage.retracted() == []


def test_a_new_version_keeps_half_matches_and_repeats_nothing(stage):
    stage.define(r=f"{PAIR} TODO alert")
    a, b = stage.emit("A", 0, v=7), stage.emit("B", 1)
    stage.settle()
    stage.define(r="EVENT ORDER(A x, B y) WHERE x.v = 7 PER k WITHIN 20 s TODO alert")
    c = stage.emit("B", 15)
    assert stage.found() == stage.called() == [[a, b], [a, c]]
    assert stage.listed("rule_version") == [1, 2]


def test_a_new_version_takes_over_open_deadlines(stage):
    stage.define(r=UNANSWERED)
    decided, waiting = stage.emit("A", 0), stage.emit("A", 8, k=2)
    stage.emit("A", 9, k=3)
    stage.settle(until=12)
    stage.define(r="EVENT ORDER(A a, !(B b)) PER k WITHIN 11 s")
    stage.emit("B", 13, k=3)
    stage.settle(until=99)
    assert stage.listed("event_ids, ended_at, rule_version") == [([decided], at(10), 1), ([waiting], at(19), 2)]


def test_a_new_version_knows_where_each_track_stands(stage):
    stage.call("define_zone", "z", SQUARE)
    fences = "EVENT ENTER(P p, ZONE z) || EXIT(P p, ZONE z) || DWELL(P p, ZONE z, 30 days) PER k"
    stage.define(r=fences)
    entry = stage.emit("P", 0, INSIDE)
    stage.emit("P", 86_400, INSIDE)
    stage.emit("OTHER", 20 * 86_400)
    stage.settle()
    stage.define(r=f"{fences} RETURN z.name AS zone")
    _, dwell, leaving = (
        stage.emit("P", day * 86_400, geom) for day, geom in [(21, INSIDE), (30, INSIDE), (31, OUTSIDE)]
    )
    assert stage.found() == [[entry], [dwell], [leaving]]


def test_a_new_version_does_not_use_consumed_events_again_nor_break_the_quiet(stage):
    rules = {"r": f"{PAIR} POLICY CHRONICLE", "calm": "EVENT B b PER k QUIET 1 min"}
    stage.define(**rules)
    first, second, b = stage.emit("A", 0), stage.emit("A", 1), stage.emit("B", 2)
    stage.settle()
    stage.define(**{name: f"{text} RETURN b.k AS again" for name, text in rules.items()})
    c = stage.emit("B", 3)
    assert stage.found() == [[first, b], [second, c]]
    assert stage.found("calm") == [[b]]


@pytest.mark.parametrize("clock", ["events", "live"])
def test_changes_made_while_no_worker_runs_each_take_effect_in_their_place(live, clock):
    live.call("configure", "clock", clock)
    live.emit("A", 0)
    live.define(r=PAIR)
    a, one = live.emit("A", 1), live.emit("B", 2)
    live.define(r=f"{PAIR} RETURN a.k AS two")
    two = live.emit("B", 3)
    live.define(r="EVENT broken(")
    still_two = live.emit("B", 4)
    live.call("pause_rule", "r")
    live.emit("B", 5)
    live.call("resume_rule", "r")
    live.define(r=f"{PAIR} RETURN a.k AS four")
    four = live.emit("B", 6)
    live.call("drop_rule", "r")
    live.emit("B", 7)
    live.define(r=PAIR)
    again = [live.emit("A", 8), live.emit("B", 9)]
    live.settle()
    expected = [([a, one], 1), ([a, two], 2), ([a, still_two], 2), ([a, four], 4), (again, 5)]
    assert live.listed("event_ids, rule_version") == expected


def test_a_new_version_under_the_live_clock_reports_each_event_once(live):
    live.call("configure", "lateness", "200 ms")
    stored = []
    with live.worker():
        for version in range(1, 5):
            live.define(r=f"EVENT A a RETURN {version} AS v")
            stored.append(([live.emit("A")], version))
        live.settle()
    assert live.listed("event_ids, rule_version") == stored


def test_a_dropped_rule_keeps_its_matches_and_decides_no_more(stage):
    stage.define(r=UNANSWERED)
    decided = stage.emit("A", 0)
    stage.emit("A", 11)
    stage.call("drop_rule", "r")
    stage.emit("A", 12)
    assert stage.found(until=99) == [[decided]]
    for view in ("rules", "places", "transitions", "arcs", "tokens", "deadlines"):
        assert rows(stage.db, f"TABLE cepdb.{view}") == []


@pytest.mark.parametrize("compiled", [False, True])
def test_a_rule_that_another_uses_cannot_be_dropped(idle, compiled):
    idle.define(inner_rule="EVENT A a", outer="EVENT ORDER(INNER-RULE i, B b) WITHIN 1 s")
    if compiled:
        idle.settle()
    with pytest.raises(psycopg.errors.DependentObjectsStillExist, match="outer"):
        idle.call("drop_rule", "inner_rule")
    idle.call("drop_rule", "outer")
    idle.call("drop_rule", "inner_rule")
    for function in ("drop_rule", "pause_rule", "resume_rule"):
        with pytest.raises(psycopg.errors.UndefinedObject, match="outer"):
            idle.call(function, "outer")


def test_what_is_decided_during_a_pause_is_skipped_and_half_matches_stay(stage):
    stage.define(r=PAIR, absent="EVENT ORDER(A a, !(C c)) PER k WITHIN 3 s")
    before = stage.emit("A", 0)
    stage.settle()
    for name in ("r", "absent"):
        stage.call("pause_rule", name)
    stage.emit("B", 1)
    during = stage.emit("A", 4)
    assert stage.found() == []
    assert stage.rule("status") == "paused"
    for name in ("r", "absent"):
        stage.call("resume_rule", name)
    b = stage.emit("B", 5)
    assert stage.found(until=99) == [[before, b], [during, b]]
    assert stage.found("absent") == [[during]]


@pytest.mark.parametrize("detected_before", [False, True])
def test_since_reaches_stored_events_from_that_time_and_calls_no_actions_for_them(stage, detected_before):
    stage.emit("A", 0)
    a, b = stage.emit("A", 1), stage.emit("B", 2)
    if detected_before:
        stage.settle()
    stage.call("define_rule", "r", f"{PAIR} TODO alert", at(1))
    assert stage.found() == [[a, b]]
    new = stage.emit("B", 3)
    assert stage.found() == [[a, b], [a, new]]
    assert stage.called() == [[a, new]]


def test_since_judges_old_reports_against_the_zones_of_today(live):
    old = live.emit("P", 0, INSIDE)
    live.settle()
    live.call("define_zone", "z", SQUARE)
    live.call("define_rule", "r", "EVENT ENTER(P p, ZONE z) PER k", at(0))
    live.call("define_rule", "gone", "EVENT !(P p) PER k WITHIN 1 min TODO alert", at(0))
    assert live.found() == live.found("gone") == [[old]]
    assert live.called() == []


def test_a_new_version_with_since_does_not_repeat_what_the_old_one_reported(stage):
    old = stage.emit("A", 0)
    stage.define(r="EVENT A a")
    reported = stage.emit("A", 1)
    stage.settle()
    stage.call("define_rule", "r", "EVENT A a RETURN a.k AS k", at(0))
    assert stage.found() == [[old], [reported]]


def test_backfilled_rows_match_once_and_call_no_actions(stage):
    stage.db.execute("CREATE TABLE a (n int PRIMARY KEY, k int, at timestamptz)")
    stage.db.execute("INSERT INTO a VALUES (1, 1, %s), (2, 1, %s)", (at(0), at(1)))
    stage.db.execute("SELECT cepdb.watch('a', time_column => 'at')")
    stage.define(r="EVENT NEXT(A x, A y) PER k RETURN x.n AS x, y.n AS y TODO alert")
    stage.db.execute("INSERT INTO a VALUES (3, 1, %s)", [at(2)])
    stage.settle()
    for _ in range(2):
        stage.db.execute("CALL cepdb.backfill('a')")
        stage.settle()
    assert stage.listed("attrs -> 'x', attrs -> 'y'") == [(1, 2), (2, 3)]
    assert stage.called() == stage.listed("event_ids")[1:]


def test_a_rule_sees_the_matches_decided_after_it_of_an_older_rule(stage):
    stage.define(pair=PAIR)
    a = stage.emit("A", 0)
    stage.emit("B", 1)
    stage.settle()
    stage.define(r="EVENT ORDER(PAIR p, C c) PER k WITHIN 10 s")
    b, c = stage.emit("B", 2), stage.emit("C", 3)
    assert stage.found() == [[a, b, c]]


def test_a_rule_sees_the_matches_of_a_hidden_rule_defined_later_and_of_its_next_version(stage):
    stage.define(r="EVENT ORDER(PAIR p, C c) PER k WITHIN 10 s")
    stage.emit("A", 0)
    stage.settle()
    stage.define(pair=f"{PAIR} HIDDEN")
    a, b = stage.emit("A", 2), stage.emit("B", 3)
    stage.settle()
    stage.define(pair="EVENT D d PER k HIDDEN")
    d, c = stage.emit("D", 4), stage.emit("C", 5)
    assert sorted(stage.found()) == [[a, b, c], [d, c]]
    late = stage.emit("C", 3.5)
    assert sorted(stage.found()) == [[a, b, c], [a, b, late], [d, c]]
    assert stage.found("pair") == []


@pytest.mark.parametrize("change", ["pause_rule", "drop_rule"])
def test_an_event_that_is_sitting_out_the_lateness_still_meets_the_rule_it_was_stored_under(live, change):
    live.call("configure", "lateness", "300 ms")
    live.define(r=PAIR)
    with live.worker():
        pair = [live.emit("A"), live.emit("B")]
        live.call(change, "r")
        live.emit("B")
        assert live.found() == [pair]

"""Where repair meets rule changes, restarts and retention."""

from cepdb.store.detection.retention import give_up_history
from tests.sql.queries import column, remove_events
from tests.worker.stage import INSIDE, OUTSIDE, PAIR, SQUARE, UNANSWERED, at

QUEUE = "EVENT ORDER(A a, B b) PER k WITHIN 60 s POLICY CHRONICLE"


def test_a_key_keeps_its_match_when_it_is_replayed_with_an_earlier_key(stage):
    stage.define(r=QUEUE)
    a, _, b = stage.emit("A", 95, k=2), stage.emit("A", 101), stage.emit("B", 105, k=2)
    stage.settle()
    stage.emit("A", 120, k=2)
    stage.settle()
    stage.emit("A", 100)
    stage.emit("A", 118, k=2)
    assert (stage.found(), stage.retracted()) == ([[a, b]], [])


def test_a_named_zone_is_found_at_a_deadline(stage):
    stage.emit("X", 0)
    stage.call("define_zone", "z", SQUARE)
    stage.define(r=f"{UNANSWERED} RETURN INSIDE(a, ZONE('z')) AS inside")
    stage.emit("A", 1, INSIDE)
    stage.settle()
    stage.settle(100)
    assert stage.listed("attrs") == [{"k": 1, "inside": True}]


def test_a_deadline_at_the_latest_instant_outlasts_a_new_rule_on_top(stage):
    stage.define(r=UNANSWERED)
    first, second = stage.emit("A", 0), stage.emit("A", 10, k=2)
    stage.settle()
    stage.define(u="EVENT R x PER k")
    stage.settle()
    assert stage.found(until=100) == [[first], [second]]


def test_a_version_with_since_does_not_feed_other_rules_twice(stage):
    stage.define(r="EVENT A a", u="EVENT R x TODO alert")
    a = stage.emit("A", 1)
    stage.settle()
    stage.call("define_rule", "r", "EVENT A a RETURN 1 AS v", at(0))
    assert (stage.found("u"), stage.called()) == ([[a]], [[a]])


def test_a_late_event_stored_before_a_new_version_is_repaired_by_the_old_one(idle):
    idle.define(r=QUEUE)
    a, b = idle.emit("A", 1), idle.emit("B", 5)
    idle.settle()
    late = idle.emit("A", 0)
    idle.define(r=QUEUE.replace("60", "61"))
    assert (idle.found(), idle.retracted()) == ([[late, b]], [[a, b]])


def test_a_new_policy_consumes_nothing_from_a_backlog(idle):
    idle.define(r=PAIR)
    a, b, _ = idle.emit("A", 0), idle.emit("B", 1), idle.emit("A", 2)
    idle.define(r=QUEUE)
    later = idle.emit("B", 3)
    assert idle.found() == [[a, b], [a, later]]


def test_repair_meets_what_a_retired_version_made_of_other_rules_and_keys(stage):
    stage.define(q="EVENT A a", r="EVENT Q a RETURN 1 AS k", u="EVENT ORDER(R x, B b) PER k WITHIN 60 s")
    a = stage.emit("A", 1)
    stage.settle()
    stage.define(r="EVENT C c PER k")
    b = stage.emit("B", 5)
    stage.settle()
    stage.emit("B", 6, k=9)
    stage.settle()
    late = stage.emit("B", 3)
    assert (stage.found("u"), stage.retracted("u")) == ([[a, late], [a, b]], [])


def test_a_version_that_gains_a_fence_knows_where_tracks_stand(stage):
    stage.call("define_zone", "z", SQUARE)
    stage.define(r="EVENT (P p) WHERE p.never")
    stage.emit("P", 0, INSIDE)
    stage.emit("P", 1000, OUTSIDE, k=2)
    stage.settle()
    stage.define(r="EVENT EXIT(P p, ZONE z) PER k")
    out = stage.emit("P", 1001, OUTSIDE)
    assert stage.found() == [[out]]


def test_a_dropped_rules_pause_does_not_pass_to_its_namesake(stage):
    stage.define(r="EVENT A a")
    stage.call("pause_rule", "r")
    a = stage.emit("A", 1)
    stage.call("drop_rule", "r")
    stage.settle()
    stage.call("define_rule", "r", "EVENT A b", at(0))
    assert stage.found() == [[a]]


def test_a_late_event_that_comes_in_a_pause_corrects_a_match_from_before_it(stage):
    stage.define(r=QUEUE)
    a, b = stage.emit("A", 1), stage.emit("B", 5)
    stage.settle()
    stage.call("pause_rule", "r")
    late = stage.emit("A", 0)
    assert (stage.found(), stage.retracted()) == ([[late, b]], [[a, b]])


def test_a_late_event_of_a_new_key_has_its_deadline_decided(stage, monkeypatch):
    monkeypatch.setattr("cepdb.engine.run.engine._BETWEEN_SWEEPS", 0)
    stage.define(r=UNANSWERED)
    stage.emit("A", 1000)
    stage.settle()
    late = stage.emit("A", 0, k=2)
    assert stage.found() == [[late]]


def test_a_late_event_does_not_break_a_quiet_whose_match_was_pruned(idle):
    idle.define(r="EVENT A a PER k QUIET 24 h")
    idle.emit("A", 0)
    idle.emit("X", 1)
    idle.settle()
    idle.call("configure", "retention", "0")
    idle.settle()
    assert column(idle.db, "SELECT id FROM cepdb.events_between()") == []
    idle.call("configure", "retention", "all")
    idle.emit("A", 100)
    idle.settle()
    idle.emit("A", 99)
    assert idle.found() == []


def test_an_event_before_a_since_that_is_still_to_come_has_its_deadline_decided(stage):
    stage.emit("C", 0)
    stage.settle()
    stage.db.execute("SELECT cepdb.define_rule('r', %s, since => %s)", [UNANSWERED, at(1000)])
    stage.settle()
    a = stage.emit("A", 100)
    stage.settle()
    assert stage.found(until=200) == [[a]]


def test_a_late_report_is_repaired_in_a_fence_over_another_rules_matches(stage):
    stage.call("define_zone", "z", SQUARE)
    stage.define(fix="EVENT ORDER(P p, !(X x)) PER k WITHIN 100 s HIDDEN", r="EVENT ENTER(FIX f, ZONE z) PER k")
    stage.emit("P", 0, OUTSIDE)
    wrong = stage.emit("P", 1000, INSIDE)
    assert stage.found(until=2000) == [[wrong]]
    late = stage.emit("P", 90, INSIDE)
    assert stage.found() == [[late]]
    stage.emit("P", 1500, INSIDE)
    assert stage.found() == [[late]]


def test_a_late_event_makes_no_match_of_what_retention_left_without_its_blocker(idle):
    idle.define(r="EVENT ORDER(A a, !(X x), C c) PER k WITHIN 10 s")
    kept = [idle.emit("A", 0), idle.emit("C", 1)]
    blocker = idle.emit("X", 2)
    idle.emit("A", 3, k=2)
    idle.settle()
    give_up_history(idle.db, at(2))
    remove_events(idle.db, blocker)
    with idle.worker():
        idle.emit("A", 100)
        idle.settle()
        idle.emit("C", 5)
        assert idle.found() == [kept]


def test_a_stopped_rule_stops_no_other_once_retention_has_pruned(idle):
    idle.call("configure", "max_rule_matches", "5")
    idle.define(runaway="EVENT ORDER(A a, B b) WITHIN 1000 s", r="EVENT C c")
    first = idle.emit("C", 0)
    idle.settle()
    give_up_history(idle.db, at(0))
    for second in range(10, 20):
        idle.emit("A", second)
    idle.emit("B", 30)
    idle.settle()
    second = idle.emit("C", 40)
    assert (idle.found(), idle.rule("status", "runaway")) == ([[first], [second]], "failed")

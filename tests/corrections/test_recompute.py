"""`recompute` makes a rule's past results those of its present text, zones and lookups."""

import pytest

from cepdb.engine.repair import replay
from cepdb.worker import shard
from cepdb.worker.overseer import Overseer
from tests.sql.queries import column, rows
from tests.worker.stage import AROUND_OUTSIDE, INSIDE, OUTSIDE, SQUARE, at

HOT = "EVENT (T t) PER k WHERE t.c > {0} EPISODE UNTIL (T u IF u.c <= {0}) REPORT START, END TODO alert ON START"


def test_a_mended_zone_retracts_the_wrong_match_keeps_what_holds_and_calls_nothing(stage):
    stage.call("define_zone", "yard", SQUARE)
    stage.call("define_zone", "gate", "POLYGON((8 8, 9 8, 9 9, 8 9, 8 8))")
    stage.define(r="EVENT INSIDE(P p, ZONE z) TODO alert", s="EVENT (R r) TODO alert")
    early, wrong, right = stage.emit("P", 0, INSIDE), stage.emit("P", 10, INSIDE), stage.emit("P", 20, OUTSIDE)
    holding = stage.emit("P", 30, "POINT(8.5 8.5)")
    stage.settle(until=40)
    stage.db.execute("UPDATE cepdb.composite_events SET note = 'seen'")
    calls = rows(stage.db, "SELECT id FROM cepdb.action_calls ORDER BY id")
    stage.call("define_zone", "yard", AROUND_OUTSIDE)
    stage.call("recompute", "r", at(5))
    stage.settle()
    for rule in "rs":
        assert stage.listed("event_ids, note", rule) == [([early], "seen"), ([right], None), ([holding], "seen")]
        assert stage.listed("event_ids, cause", rule, "retractions") == [([wrong], "recompute")]
    assert rows(stage.db, "SELECT id FROM cepdb.action_calls ORDER BY id") == calls


def test_later_repairs_use_the_zones_of_the_recompute(stage):
    stage.call("define_zone", "yard", SQUARE)
    stage.define(r="EVENT ENTER(P p, ZONE z) PER k")
    first, second = stage.emit("P", 10, OUTSIDE), stage.emit("P", 20, OUTSIDE)
    stage.settle(until=40)
    stage.call("define_zone", "yard", AROUND_OUTSIDE)
    stage.call("recompute", "r")
    assert stage.found() == [[first]]
    stage.call("withdraw", first)
    assert stage.found() == [[second]]


def test_only_an_episode_that_is_still_open_is_called(stage):
    stage.define(r=HOT.format(50))
    ids = [stage.emit("T", time, c=c) for time, c in enumerate([20, 4, 20, 20])]
    stage.settle(until=10)
    stage.define(r=HOT.format(8))
    stage.call("recompute", "r")
    stage.settle()
    assert stage.listed("phase") == ["start", "end", "start"]
    assert stage.called() == [[ids[2]]]
    stage.emit("T", 20, c=4)
    stage.settle(until=30)
    first, _, second, _ = episodes = stage.listed("episode")
    assert episodes == [first, first, second, second]


def test_an_alarm_that_a_new_threshold_moves_stays_the_same_alarm(stage):
    stage.define(r=HOT.format(8))
    for time, c in enumerate([9, 20, 20]):
        stage.emit("T", time, c=c)
    stage.settle(until=10)
    raised = stage.listed("id, episode")
    stage.define(r=HOT.format(10))
    stage.call("recompute", "r")
    stage.settle()
    assert (stage.listed("id, episode"), stage.listed("started_at"), len(stage.called())) == (raised, [at(1)], 1)


@pytest.mark.parametrize(
    "text",
    [HOT.replace("START, END", "START"), "EVENT DWELL(T t, t.c > {0}, 1 s) PER k TODO alert"],
    ids=["start", "dwell"],
)
def test_a_report_that_does_not_tell_its_length_is_revised_only_if_the_two_overlap(stage, text):
    stage.define(r=text.format(8))
    for time, c in enumerate([9, 9, 20, 20, 4, 9, 9, 4, 7, 7, 4]):
        stage.emit("T", 10 * time, c=c)
    stage.settle(until=200)
    moved, false = stage.listed("id")
    with stage.db.transaction():
        stage.define(r=text.replace("t.c > {0}", "(t.c > 10 OR t.c = 7)").replace("u.c <= {0}", "u.c = 4"))
        stage.call("recompute", "r")
    stage.settle()
    (first, started), (second, _) = stage.listed("id, started_at")
    assert (first, started >= at(20), stage.listed("id", view="retractions")) == (moved, True, [false])
    assert second > false


def test_an_episode_that_since_falls_into_is_not_taken_for_one_that_is_open(stage):
    stage.define(r=HOT.format(8))
    for time, c in enumerate([9, 9, 12, 1, 9]):
        stage.emit("T", 10 * time, c=c)
    stage.settle(until=50)
    *true, false = stage.listed("id")
    with stage.db.transaction():
        stage.define(r=HOT.format(10))
        stage.call("recompute", "r", at(15))
    stage.settle()
    assert (stage.listed("id"), stage.listed("id", view="retractions")) == (true, [false])


@pytest.mark.parametrize("part", ["attrs => '{\"n\": 2}'", f"occurred_at => '{at(5)}'"], ids=["values", "time"])
def test_a_zone_that_changes_after_a_recompute_is_not_used_for_a_correction(stage, part):
    stage.call("define_zone", "yard", SQUARE)
    stage.define(r="EVENT INSIDE(P p, ZONE z) RETURN p.n AS n")
    p = stage.emit("P", 10, OUTSIDE)
    stage.settle(until=40)
    stage.call("define_zone", "yard", AROUND_OUTSIDE)
    stage.call("recompute", "r")
    stage.settle()
    stage.call("define_zone", "yard", SQUARE)
    stage.settle()
    stage.db.execute(f"SELECT cepdb.amend({p}, {part})")
    assert stage.found() == [[p]]


def test_a_correction_that_is_made_while_a_recompute_waits_calls_as_usual(idle):
    idle.define(r="EVENT (T t) PER k WHERE t.c > 8 TODO alert")
    t = idle.emit("T", 0, c=4)
    idle.settle(until=40)
    idle.call("recompute", "r")
    idle.call("amend", t, '{"k": 1, "c": 50}')
    assert idle.found() == idle.called() == [[t]]


def test_a_recompute_that_is_paused_half_way_goes_on_when_it_is_resumed_and_calls_nothing(idle, monkeypatch):
    monkeypatch.setattr(replay, "EVENTS_A_TURN", 5)
    monkeypatch.setattr(shard, "_TURN", 0)
    idle.define(r="EVENT (T t) PER k WHERE t.c > 50 TODO alert", s="EVENT (R r) PER k TODO alert")
    for time in range(60):
        idle.emit("T", time, c=20)
    idle.settle(until=100)
    idle.define(r="EVENT (T t) PER k WHERE t.c > 8 TODO alert")
    idle.call("recompute", "r")
    idle.call("pause_rule", "r")
    paused = set(column(idle.db, "TABLE cepdb._unwanted"))
    with monkeypatch.context() as noticed:  # A worker looks only now and then.
        noticed.setattr(Overseer, "attending", lambda _, limits: limits._replace(unwanted=paused))
        idle.settle()
    assert column(idle.db, "SELECT kind FROM cepdb._set_aside") == ["rule"]
    idle.call("resume_rule", "r")
    assert (len(idle.found()), len(idle.found("s")), idle.called()) == (60, 60, [])


@pytest.mark.parametrize("since", [None, 15])
def test_a_recompute_that_changes_nothing_leaves_every_row_as_it_is(stage, since):
    stage.define(r=HOT.format(8))
    for time, c in enumerate([20, 20, 20, 4, 20]):
        stage.emit("T", 10 * time, c=c)
    stage.settle(until=50)
    before = stage.listed("id, episode, revised_at")
    stage.call("recompute", "r", *([at(since)] if since else []))
    stage.settle()
    assert (stage.listed("id, episode, revised_at"), stage.retracted(), len(stage.called())) == (before, [], 2)

"""Correcting an event by its id."""

import psycopg
import pytest
from psycopg.types.json import Jsonb

from tests.sql.queries import events, rows
from tests.worker.stage import INSIDE, OUTSIDE, PAIR, SQUARE, UNANSWERED, at


def amend(stage, event_id, **parts):
    named = "".join(f", {name} => %s" for name in parts)
    stage.db.execute(f"SELECT cepdb.amend(%s{named})", [event_id, *parts.values()])


def test_a_withdrawn_event_takes_its_matches_with_it_through_rules_that_read_rules(stage):
    stage.define(r=PAIR, s="EVENT (R r)", t=UNANSWERED)
    a, b = stage.emit("A", 0), stage.emit("B", 5)
    assert stage.found("s", until=60) == [[a, b]]
    stage.call("withdraw", b)
    assert events(stage.db, "id") == [a]
    assert (stage.found(), stage.found("s"), stage.found("t")) == ([], [], [[a]])
    for rule in "rs":
        assert stage.listed("cause, cause_event_ids", rule, "retractions") == [("correction", [b])]
    assert rows(stage.db, "SELECT event_id, change, type FROM cepdb.corrections") == [(b, "withdrawn", "B")]


@pytest.mark.parametrize("part", [{"attrs": Jsonb({"k": 2})}, {"type": "C"}, {"occurred_at": at(30)}], ids=list)
def test_an_event_is_amended_out_of_a_match_and_back_into_it(stage, part):
    stage.define(r=PAIR)
    a, b = stage.emit("A", 0), stage.emit("B", 5)
    stage.settle(until=60)
    amend(stage, b, **part)
    assert stage.found() == []
    amend(stage, b, attrs=Jsonb({"k": 1}), type="B", occurred_at=at(5))
    assert stage.found() == stage.retracted() == [[a, b]]


def test_a_match_that_still_holds_is_revised_and_keeps_its_note(stage):
    stage.define(r=f"{PAIR} RETURN b.v AS v TODO alert")
    stage.emit("A", 0)
    b = stage.emit("B", 5, v=1)
    stage.settle()
    stage.db.execute("UPDATE cepdb.composite_events SET note = 'seen'")
    amend(stage, b, attrs=Jsonb({"k": 1, "v": 2}))
    stage.settle()
    assert stage.listed("attrs -> 'v', note, revised_at IS NOT NULL") == [(2, "seen", True)]
    assert (len(stage.called()), stage.retracted()) == (1, [])


def test_an_amended_event_keeps_the_zones_of_when_it_was_stored_and_an_empty_geometry_clears(stage):
    stage.call("define_zone", "yard", SQUARE)
    stage.define(r="EVENT INSIDE(P p, ZONE z)")
    p = stage.emit("P", 0, OUTSIDE)
    stage.settle()
    stage.call("drop_zone", "yard")
    amend(stage, p, geom=INSIDE)
    assert stage.found() == [[p]]
    amend(stage, p, geom="POINT EMPTY")
    assert (stage.found(), events(stage.db, "geom")) == ([], [None])


def test_an_event_that_is_corrected_before_it_is_detected_is_only_seen_as_corrected(idle):
    idle.define(r=PAIR)
    a, b, gone = idle.emit("A", 50), idle.emit("B", 5), idle.emit("B", 6)
    amend(idle, a, occurred_at=at(0))
    idle.call("withdraw", gone)
    assert (idle.found(), idle.retracted()) == ([[a, b]], [])


def test_a_future_date_that_is_amended_is_detected_at_once(live):
    live.define(r="EVENT (A a)")
    a = live.emit("A", 10**9)
    assert live.found() == []
    amend(live, a, occurred_at=at(0))
    assert (live.found(), live.status("future_events")) == ([[a]], 0)


def test_a_correction_that_is_rolled_back_changes_nothing(idle):
    idle.define(r="EVENT (A a)")
    a = idle.emit("A", 0)
    with idle.db.transaction(force_rollback=True):
        idle.call("withdraw", a)
    assert idle.found() == [[a]]


def test_an_open_transaction_that_corrects_holds_up_no_detection(stage):
    stage.define(r="EVENT (A a)")
    a = stage.emit("A", 0)
    stage.settle()
    with psycopg.connect(stage.dsn) as other:
        other.execute("SELECT cepdb.withdraw(%s)", [a])
        b = stage.emit("A", 1)
        assert stage.found() == [[a], [b]]
    assert stage.found() == [[b]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("withdraw(99)", "there is no event with the id 99"),
        ("withdraw(NULL)", "there is no event with the id NULL"),
        ("withdraw(1), cepdb.amend(1, '{}')", "there is no event with the id 1"),
        ("amend(1)", "needs at least one of"),
        ("amend(1, type => ' ')", "needs a type"),
        ("amend(1, '[]')", "object"),
        ("amend(1, geom => 'POINT(0 95)')", "impossible coordinates"),
        ("amend(1, occurred_at => 'infinity')", "1 to 9999"),
        ("recompute('nothing')", "nothing"),
    ],
)
def test_a_wrong_call_is_told_why_and_changes_nothing(idle, call, message):
    idle.emit("A", 0, INSIDE)
    before = events(idle.db, "*")
    with pytest.raises(psycopg.Error, match=message):
        idle.db.execute(f"SELECT cepdb.{call}")
    idle.settle()
    assert [row[:5] for row in events(idle.db, "*")] == [row[:5] for row in before]


@pytest.mark.parametrize("correction", ["withdraw(1)", """amend(1, '{"name": "Eva"}')"""], ids=["withdrawn", "amended"])
@pytest.mark.parametrize("is_dropped", [False, True], ids=["running", "dropped"])
def test_forget_finds_what_came_of_an_event_before_it_was_corrected(idle, correction, is_dropped):
    idle.define(r="EVENT (A a) RETURN a.name AS who TODO alert(a.name)")
    idle.emit("A", 0, name="Ida")
    idle.settle(until=10)
    idle.db.execute("SELECT cepdb.finish_call(id) FROM cepdb.claim_calls('alert')")
    idle.db.execute("SELECT cepdb.drop_rule('r') WHERE %s", [is_dropped])
    idle.settle()
    idle.db.execute(f"SELECT cepdb.{correction}")
    idle.settle()
    idle.call("forget", "name", "Ida")
    views = ["composite_events", "retractions", "action_calls", "corrections"]
    assert "Ida" not in repr([rows(idle.db, f"TABLE cepdb.{view}") for view in views])


def test_forget_spares_the_match_of_the_customer_whose_event_it_has_become(idle):
    idle.define(r="EVENT (A a) TODO alert")
    a = idle.emit("A", 0, name="Ida")
    idle.settle()
    before = idle.listed("id")
    amend(idle, a, attrs=Jsonb({"name": "Eva"}))
    idle.call("forget", "name", "Ida")
    assert (idle.found(), idle.listed("id")) == ([[a]], before)


def test_forget_leaves_nothing_of_an_event_as_it_was_before_it_was_amended(stage):
    stage.define(r="EVENT (A a) RETURN a.name AS name")
    a = stage.emit("A", 0, name="Ida")
    stage.settle()
    amend(stage, a, attrs=Jsonb({"name": "Eva"}))
    stage.call("forget", "name", "Ida")
    stage.settle()
    assert stage.listed("attrs ->> 'name'") == ["Eva"]
    assert rows(stage.db, "TABLE cepdb.corrections") == stage.retracted() == []

"""One bad event, match or rule harms only itself, is listed, and can be retried."""

import math

import psycopg
import pytest

from cepdb.engine.expressions import functions
from tests.actions.scene import until
from tests.sql.queries import rows, value
from tests.worker.stage import PAIR, at

SLIVER = '{"type": "Polygon", "coordinates": [[[4.4, 51.2], [4.5, 51.2], [4.4, 51.2]]]}'
FRAIL = "EVENT ORDER(A a, B b) PER k WHERE SQRT(a.v + b.v) >= 0 WITHIN 10 s"


def aside(stage):
    return rows(stage.db, "SELECT kind, rule, event_ids FROM cepdb.set_aside ORDER BY id")


@pytest.fixture
def bug(monkeypatch):
    """A fault in the engine: SQRT raises for the numbers in this set."""
    numbers, strict = {13}, functions.strict

    def root(number):
        assert number not in numbers, "unlucky"
        return math.sqrt(number)

    monkeypatch.setattr(functions, "strict", lambda *arguments: strict(*arguments) | {"SQRT": root})
    return numbers


@pytest.mark.unpacked
def test_a_shape_that_an_earlier_release_stored_and_postgis_refuses_costs_only_its_match(stage):
    stage.define(r="EVENT A a TODO act()")
    stage.settle()
    with stage.db.transaction():
        before, bad, after = (stage.emit("A", second, "POINT(1 1)") for second in range(3))
        stage.db.execute("UPDATE cepdb.events SET geom = ST_GeomFromGeoJSON(%s::text) WHERE id = %s", (SLIVER, bad))
    assert stage.found() == stage.called() == [[before], [after]]
    assert aside(stage) == [("match", "r", [bad])]
    assert (stage.status("set_aside"), stage.status("stalled")) == (1, None)
    assert "matches are set aside, 1 of them" in " ".join(stage.status("warnings"))

    assert stage.call("retry_set_aside") == 1
    assert stage.found() == [[before], [after]]
    assert aside(stage) == [("match", "r", [bad])]
    stage.db.execute("UPDATE cepdb.events SET geom = NULL WHERE id = %s", [bad])
    stage.call("retry_set_aside")
    assert stage.found() == stage.called() == [[before], [bad], [after]]
    assert (aside(stage), "set aside" in " ".join(stage.status("warnings"))) == ([], False)


@pytest.mark.parametrize("is_late", [False, True], ids=["in order", "late"])
def test_an_event_that_the_engine_fails_on_is_set_aside_and_detected_when_retried(stage, bug, is_late):
    stage.define(r=FRAIL, other=PAIR)
    first, good = stage.emit("A", 0, v=0), stage.emit("B", 2, v=1)
    if is_late:
        stage.settle()
    bad = stage.emit("B", 1, v=13)
    assert stage.found() == [[first, good]]
    assert aside(stage) == [("event", "r", [bad])]
    assert "unlucky" in value(stage.db, "SELECT error FROM cepdb.set_aside")

    stage.call("retry_set_aside")
    stage.settle()
    assert aside(stage) == [("event", "r", [bad])]
    bug.clear()
    stage.call("retry_set_aside")
    assert stage.found() == stage.found("other") == [[first, bad], [first, good]]
    assert aside(stage) == stage.retracted() == []


def test_a_rule_that_fails_on_many_events_is_stopped_and_the_others_get_them_back(idle, bug):
    idle.define(r=FRAIL, other=PAIR)
    first = idle.emit("A", 0, v=0)
    pairs = [[first, idle.emit("B", 1 + k / 10, v=13)] for k in range(14)]
    idle.settle()
    assert idle.found("other") == pairs
    assert aside(idle) == [("rule", "r", [])]
    bug.clear()
    idle.call("resume_rule", "r")
    assert idle.found() == pairs
    assert idle.rule("status, version") == ("active", 1)


def test_a_fault_at_a_deadline_stops_its_rule_and_no_event(idle, bug):
    idle.define(r="EVENT ORDER(A a, !(B b)) PER k WITHIN 1 s RETURN SQRT(a.v) AS root", other=PAIR)
    pair = [idle.emit("A", 0, v=13), idle.emit("B", 5)]
    assert idle.found("other") == [pair]
    assert aside(idle) == [("rule", "r", [])]


def test_a_new_rule_that_fails_on_the_past_holds_no_other_up(idle, bug):
    idle.define(other=PAIR)
    pair = [idle.emit("A", 0, v=13), idle.emit("B", 5)]
    idle.settle()
    idle.call("define_rule", "r", "EVENT ORDER(A a, !(B b)) PER k WITHIN 1 s RETURN SQRT(a.v) AS root", at(0))
    later = idle.emit("B", 6)
    assert idle.found("other") == [pair, [pair[0], later]]
    assert "unlucky" in idle.rule("error")


@pytest.mark.unpacked
def test_an_event_that_cannot_even_be_read_is_found(idle):
    idle.define(r="EVENT A a WHERE a.k = 1")
    good, bad = idle.emit("A", 0), idle.emit("A", 1)
    idle.db.execute("UPDATE cepdb.events SET attrs = '7' WHERE id = %s", [bad])
    assert idle.found() == [[good]]
    ((number, kind, events),) = rows(idle.db, "SELECT id, kind, event_ids FROM cepdb.set_aside")
    assert (kind, events) == ("event", [bad])
    idle.call("discard_set_aside", number)
    assert (aside(idle), value(idle.db, "SELECT count(*) FROM cepdb.events_between()")) == ([], 1)
    with pytest.raises(psycopg.errors.UndefinedObject, match="nothing with the id"):
        idle.call("retry_set_aside", number)


def test_a_stopped_rule_and_its_users_catch_up_once_the_limit_is_raised(stage):
    stage.call("configure", "max_rule_matches", "3")
    stage.define(r=f"{PAIR} TODO act()", user="EVENT r x")
    firsts = [stage.emit("A", second) for second in range(5)]
    stage.settle()
    ends = [stage.emit("B", 6)]
    assert stage.found() == []
    warned = " ".join(stage.status("warnings"))
    assert "user: it reads the matches of r, which is stopped" in warned and "1 of them: in r, stopped" in warned
    firsts.append(stage.emit("A", 5.5))
    ends.append(stage.emit("B", 7))
    stage.settle()
    stage.call("configure", "max_rule_matches", "100")
    stage.call("retry_set_aside")
    stage.settle()
    ends.append(stage.emit("B", 8))
    assert stage.found() == stage.found("user") == stage.called() == [[a, b] for b in ends for a in firsts]


@pytest.mark.parametrize(
    "edit", ["UPDATE cepdb.composite_events SET note = 'mine'", "TABLE cepdb.composite_events FOR SHARE"]
)
def test_an_open_transaction_on_results_puts_off_only_their_correction(stage, dsn, edit):
    stage.define(
        r="EVENT ORDER(A a, !(B b), C c) PER k WITHIN 1 h",
        count="EVENT (P p) PER k EPISODE GAP 9 s RETURN COUNT(p) AS n",
    )
    wrong = [stage.emit("A", 0), stage.emit("C", 4)]
    stage.emit("P", 0), stage.emit("P", 4)
    stage.settle(100)
    with psycopg.connect(dsn) as person:
        person.execute(edit)
        stage.emit("B", 2), stage.emit("P", 2)
        stage.settle()
        stage.emit("P", 3)
        right = [stage.emit("A", 3), wrong[1]]
        assert stage.found() == [wrong, right]
        assert "an open transaction holds matches" in " ".join(stage.status("warnings"))
    stage.settle()
    until(lambda: not stage.status("warnings"))
    assert (stage.found(), stage.retracted(), stage.listed("attrs -> 'n'", "count")) == ([right], [wrong], [4])

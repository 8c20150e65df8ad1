"""What a match tells of its zones, and acknowledgements as events."""

import re
from pathlib import Path

import psycopg

from cepdb.cdl import compile_file
from tests.sql.queries import column, events, rows
from tests.worker.stage import AROUND_OUTSIDE, INSIDE, OUTSIDE, SQUARE, at

ACKNOWLEDGE = "UPDATE cepdb.composite_events SET acknowledged_at = now(), note = 'mine' WHERE id = 1"
PAGE = Path(__file__).parents[2] / "docs" / "rules.md"


def test_matches_retractions_and_their_calls_name_their_zones(idle):
    idle.call("define_zone", "west", SQUARE)
    idle.call("define_zone", "east", AROUND_OUTSIDE)
    idle.define(
        r="EVENT ORDER(ENTER(P p, ZONE a), ENTER(P q, ZONE b), !(B x)) PER k WITHIN 5 s TODO page", s="EVENT B b"
    )
    idle.emit("P", 0, INSIDE)
    idle.emit("P", 1, OUTSIDE)
    idle.settle(until=10)
    assert idle.listed("zone, zones") == [("west", ["west", "east"])]
    idle.emit("B", 2)
    idle.settle()
    in_call = rows(idle.db, "SELECT call -> 'zone', call -> 'zones' FROM cepdb.action_calls")
    assert idle.listed("zone, zones", view="retractions") == in_call == [("west", ["west", "east"])]
    assert idle.listed("zone, zones", "s") == [(None, [])]


def test_the_manuals_rules_escalate_an_alarm_that_no_one_takes(idle):
    (example,) = re.findall(r"```cdl\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    idle.call("configure", "ack_type", "ACK")
    idle.define(**{rule.name: rule.source for rule in compile_file(example, "rules.md")})
    idle.emit("TEMP", 0, box=1, celsius=9)
    ignored = idle.emit("TEMP", 1, box=2, celsius=9)
    idle.settle()
    idle.db.execute(f"{ACKNOWLEDGE}; {ACKNOWLEDGE}")
    told = {"box": 1, "rule": "too_hot", "composite_id": 1, "note": "mine"}
    assert events(idle.db, "type, attrs")[2:] == [("ACK", told)]
    assert (idle.found("ignored"), idle.status("clock") < at(2)) == ([], True)
    assert idle.found("ignored", until=700) == [[ignored]]


def test_an_acknowledgement_is_no_event_unless_asked_for_and_none_if_rolled_back(idle):
    idle.define(r="EVENT HOT h PER k")
    idle.emit("HOT", 0)
    idle.settle()
    idle.db.execute(f"{ACKNOWLEDGE}; UPDATE cepdb.composite_events SET acknowledged_at = NULL")
    idle.call("configure", "ack_type", "ACK")
    with psycopg.connect(idle.dsn) as person:
        person.execute(ACKNOWLEDGE)
        person.rollback()
    assert column(idle.db, "SELECT type FROM cepdb.events_between()") == ["HOT"]

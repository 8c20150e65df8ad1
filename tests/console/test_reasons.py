"""What the console says of why a match holds, or was retracted."""

from datetime import datetime

from shapely import box

from cepdb.client.browse import Selection
from cepdb.worker import drain
from tests.console.asking import ask
from tests.console.scenes import NOON, at, emit

# With A at minute 0 and C at minute 2: whether any B would block, and the stretch in minutes.
STRETCHES = {
    "ORDER(A a, !B, C c) PER k WITHIN 5 min": [(True, 0, 2)],
    "ORDER(A, !B, C) WITHIN 5 min": [(True, 0, 2)],
    "ORDER(A a, C c, !B) WITHIN 5 min": [(True, 2, 5)],
    "ORDER(!B, A a, C c) WITHIN 5 min": [(True, -3, 0)],
    "(A a) && (C c) && !(B b) WHERE b.v > 1 WITHIN 5 min": [(False, -3, 5)],
    "ORDER(A a, !(B b), C c, !(B d)) WHERE b.k = a.k WITHIN 5 min": [(False, 0, 2), (True, 2, 5)],
    "ORDER(A a, !B) || ORDER(D a, !E) WITHIN 5 min": [(True, 0, 5)],
    "!(A a) PER k WITHIN 7 min": [(True, 0, 7)],
    "!B BETWEEN (12:10, 12:20)": [(True, 10, 20)],
    "ORDER(!B, A a) BETWEEN (11:00, 13:00)": [(True, None, 0)],
    "ORDER(waited w, !B) WITHIN 5 min": [(True, 1, 6)],
    "ORDER(waited w, !B, C c) WITHIN 5 min": [(True, None, 2)],
    "ORDER(A a, C c) WITHIN 5 min": [],
}


def minute(text):
    return text and (datetime.fromisoformat(text) - NOON).total_seconds() / 60


def test_the_stretch_in_which_nothing_came_is_told_as_far_as_it_is_known(serve, client, dsn):
    client.define_rule("waited", "EVENT ORDER(A a, !B) WITHIN 1 min HIDDEN")
    for number, pattern in enumerate(STRETCHES):
        client.define_rule(f"r{number}", f"EVENT {pattern}")
    for kind, when in [("START", -30), ("A", 0), ("C", 2), ("END", 30)]:
        emit(client, kind, when, 4, 52, k=1)
    drain(dsn)
    url = serve(dsn)

    def told(rule):
        absences = ask(url, "match", id=client.composite_events(rule)[0].id)["absences"]
        return [(each["is_any"], minute(each["start"]), minute(each["end"])) for each in absences]

    assert {pattern: told(f"r{number}") for number, pattern in enumerate(STRETCHES)} == STRETCHES


def test_a_retraction_shows_its_recorded_cause(serve, client, db, dsn, reader):
    client.define_rule("unpaid", "EVENT ORDER(BILL b, !(PAID p)) PER bill WITHIN 5 min")
    client.define_rule("warm", "EVENT TEMP t WHERE t.c > 8")
    client.define_zone("dock", box(0, 0, 1, 1))
    client.define_rule("docked", "EVENT INSIDE(PING p, ZONE z)")
    emit(client, "BILL", 10, 0, 0, bill=7)
    emit(client, "PING", 10, 0.5, 0.5)
    mistaken = emit(client, "TEMP", 10, 0, 0, c=40)
    emit(client, "END", 30, 0, 0)
    drain(dsn)
    paid, _ = (emit(client, "PAID", 12, 0, 0, bill=bill) for bill in (7, 8))
    client.amend(mistaken, {"c": 4})
    client.drop_zone("dock")
    client.recompute("docked")
    drain(dsn)
    url = serve(reader)

    def told(number):
        cause = ask(url, "reasons", id=number)["cause"]
        return cause["kind"], [(event["id"], event.get("change"), event["attrs"]) for event in cause["events"]]

    assert {rule: told(number) for number, rule in db.execute("SELECT id, rule FROM cepdb.retractions")} == {
        "unpaid": ("late", [(paid, None, [["bill", "7"]])]),
        "warm": ("correction", [(mistaken, "amended", [["c", "40"]])]),
        "docked": ("recompute", []),
    }
    assert [event.id for event in client.browse.late_events("PAID", Selection(attrs={"bill": "7"}))] == [paid]


def test_a_rewind_is_not_blamed_on_late_events(serve, client, db, dsn):
    client.define_rule("unpaid", "EVENT ORDER(BILL b, !(PAID p)) PER bill WITHIN 5 min")
    emit(client, "BILL", 10, 0, 0, bill=7)
    client.advance(at(30))
    drain(dsn)
    db.execute("SELECT cepdb.rewind(%s)", [at(11)])
    drain(dsn)
    cause = ask(serve(dsn), "reasons", id=1)["cause"]
    assert (cause["kind"], cause["events"], cause["unshown"]) == ("rewind", [], 0)

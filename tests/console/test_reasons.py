"""What the console says of why a match holds, or was retracted."""

from datetime import datetime

from shapely import box

from cepdb.worker import drain
from tests.console.asking import ask
from tests.console.scenes import NOON, emit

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


def test_a_retraction_lists_the_late_events_of_its_key_and_says_if_they_lie_inside_it(serve, client, db, dsn, reader):
    client.define_zone("dock", box(0, 0, 1, 1))
    client.define_rule("entered", "EVENT ENTER(PING p, ZONE z) PER ship")
    client.define_rule("unpaid", "EVENT ORDER(BILL b, !(PAID p)) WHERE b.id = p.bill WITHIN 5 min")
    client.define_rule("checked", "EVENT CHECK c PER ship HIDDEN")
    client.define_rule("unchecked", "EVENT ORDER(BILL b, !checked) PER ship WITHIN 5 min")
    emit(client, "PING", 10, 0.5, 0.5, ship=1)
    emit(client, "BILL", 10, 0, 0, ship=1, id=7)
    emit(client, "END", 30, 0, 0)
    drain(dsn)
    inside_before = emit(client, "PING", 5, 0.5, 0.5, ship="1")
    paid, checked = emit(client, "PAID", 12, 0, 0, bill=7), emit(client, "CHECK", 13, 0, 0, ship=1)
    for kind, when, attrs in [("PING", 6, {"ship": 2}), ("PAID", 12, {"bill": 8}), ("PAID", 16, {"bill": 7})]:
        emit(client, kind, when, 5, 5, **attrs)
    emit(client, "CHECK", 13, 0, 0, ship=2)
    drain(dsn)
    url = serve(reader)
    told = {
        rule: ask(url, "reasons", id=n)["suspects"] for n, rule in db.execute("SELECT id, rule FROM cepdb.retractions")
    }
    assert {rule: ([event["id"] for event in it["events"]], it["inside"]) for rule, it in told.items()} == {
        "entered": ([inside_before], False),
        "unpaid": ([paid], True),
        "unchecked": ([checked], True),
    }

"""What a rule's page says under its counts is true of them."""

from cepdb.worker import drain
from tests.console.scenes import at, emit

RISING = "EVENT ORDER(P p, P q) PER k WHERE p.v > 1 AND q.v > p.v WITHIN 1 h"


def test_a_late_event_is_counted_once_by_its_own_tests_and_events_read_again_are_not(client, dsn):
    client.define_rule("rising", RISING)
    for minutes in [(0, 10, 20), (5,)]:
        for minute in minutes:
            emit(client, "P", minute, 4, 52, k=1, v=minute + 2)
        drain(dsn)
    client.define_rule("past", "EVENT (P p) WHERE p.v > 3", since=at(0))
    drain(dsn)
    passed = {counted.what or counted.kind: counted.passed for counted in client.browse.counts("rising")}
    assert passed == {"P": 4, "e.v > 1": 4, "e1.v < e2.v": 3, "matches": 3}
    assert client.browse.counts("past") == []
    assert [len(list(client.composite_events(rule=rule))) for rule in ("rising", "past")] == [6, 3]

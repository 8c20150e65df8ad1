"""What the console says ended an episode, and up to when it lasted."""

from cepdb.worker import drain
from tests.console.asking import ask
from tests.console.scenes import at, emit

# With an A at minutes 0 and 5, and a B at minute 8.
ENDINGS = {
    "(A a) PER k EPISODE UNTIL (B b) GAP 30 min": ("UNTIL, at B #3", 5),
    "(A a) PER k EPISODE UNTIL (B)": ("UNTIL, at B #3", 5),
    "(A a) PER k EPISODE UNTIL (C c) GAP 30 min": ("GAP: no match for 30 min", 5),
    "(A a) PER k EPISODE GAP a.k * 600": ("GAP a.k * 600, unless the rule was changed then", 5),
    "(A a) PER k EPISODE EVERY 1 h GAP 2 h": ("EVERY 1 h", 5),
    "ORDER(A a, !C) PER k WITHIN 1 min EPISODE GAP 30 min": ("GAP: no match for 30 min", 6),
    "ORDER(A a, !C) PER k WITHIN 1 min EPISODE UNTIL (B b)": ("UNTIL, at B #3", None),
}


def test_an_end_tells_what_ended_it_and_the_time_of_its_latest_match(serve, client, dsn):
    for number, text in enumerate(ENDINGS):
        client.define_rule(f"r{number}", f"EVENT {text}")
    for kind, minute in [("A", 0), ("A", 5), ("B", 8), ("END", 90)]:
        emit(client, kind, minute, 4, 52, k=1)
    drain(dsn)
    url = serve(dsn)
    for number, (by, minute) in enumerate(ENDINGS.values()):
        (match,) = client.composite_events(f"r{number}")
        assert ask(url, "match", id=match.id)["ending"] == {"by": by, "last_at": minute and at(minute).isoformat()}

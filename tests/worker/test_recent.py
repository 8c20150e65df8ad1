"""A repair that finds a key's events among the batches in memory ends as one that reads them from the server."""

import pytest

from cepdb.store.detection import recent
from tests.packed.twins import TABLE, reports
from tests.worker.stage import SQUARE

CROSSINGS = "EVENT ENTER(P p, ZONE z) || EXIT(P p, ZONE z) PER van"


@pytest.fixture
def found_in_memory(monkeypatch):
    counts, find = [], recent.Recent.find

    def counting(*arguments):
        ids, events = find(*arguments)
        counts.append(len(events))
        return ids, events

    monkeypatch.setattr(recent, "_FEWEST", 1)
    monkeypatch.setattr(recent.Recent, "find", counting)
    return counts


def feed_with_stragglers(stage, key, meanwhile=None):
    """Six lots of 200 reports. Each eleventh comes a lot later."""
    for lot in range(7):
        now, before = (reports(200 * each + 1, min(200 * each + 200, 1200)) for each in (lot, lot - 1))
        for statement, test in [(now, "<>"), (before, "=")][: lot + 1]:
            statement = statement.replace(" ORDER BY", f" WHERE mod(n, 11) {test} 0 ORDER BY")
            stage.db.execute(statement.replace("mod(n, 7)", key))
            stage.settle()
        if meanwhile and lot == 4:
            stage.db.execute(meanwhile)


def assert_as_a_fresh_run(stage):
    repaired = stage.found()
    stage.call("define_rule", "fresh", CROSSINGS, "2023-01-01Z")
    assert repaired == stage.found("fresh") != []
    assert any(stage.listed("revised_at"))


def watch(stage, column_type="int", packed=False):
    stage.db.execute(TABLE.replace("van int", f"van {column_type}"))
    stage.db.execute("SELECT cepdb.watch('pos', 'P', time_column => 'at', packed => %s)", [packed])
    stage.call("define_zone", "square", SQUARE)
    stage.define(r=CROSSINGS)


@pytest.mark.parametrize("packed", [False, True], ids=["rows", "packed"])
@pytest.mark.parametrize(
    ("column_type", "key"),
    [
        ("int", "mod(n, 7)"),
        ("text", "'van ' || mod(n, 7)"),
        ("jsonb", """(ARRAY['1', '1.0', '"1"', 'true', '"01"', '2.5', 'null']::jsonb[])[mod(n, 7) + 1]"""),
    ],
    ids=["numbers", "texts", "spellings"],
)
def test_however_keys_are_spelled(idle, found_in_memory, packed, column_type, key):
    watch(idle, column_type, packed)
    with idle.worker():
        feed_with_stragglers(idle, key)
        assert sum(found_in_memory) > 100
        assert_as_a_fresh_run(idle)


def test_when_only_the_latest_batches_fit(idle, found_in_memory, monkeypatch):
    monkeypatch.setattr(recent, "_MOST_BYTES", 20_000)
    watch(idle)
    with idle.worker():
        feed_with_stragglers(idle, "mod(n, 7)")
        assert sum(found_in_memory)
        assert_as_a_fresh_run(idle)


def test_nothing_that_was_forgotten_comes_back_from_memory(idle, found_in_memory):
    watch(idle)
    with idle.worker():
        feed_with_stragglers(idle, "mod(n, 7)", meanwhile="SELECT cepdb.forget('van', '3')")
        listed = {event for events in idle.found() for event in events}
    stored = {event for (event,) in idle.db.execute("SELECT id FROM cepdb.events_between()")}
    assert sum(found_in_memory)
    assert listed <= stored

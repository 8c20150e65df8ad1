"""Rules of every kind over one feed: however they came to see it, they find the same matches."""

from collections import Counter

import pytest

from cepdb.store.detection import columns, log
from cepdb.worker import reading
from tests.servers import scratch_database
from tests.worker.stage import at
from tests.worker.workload import NO_DIFFERENCES, RULES, Workload, differences, outcome

STEPS = 8
IN_ORDER = Workload(STEPS, late=0)


def matches(found):
    """Without the effects of their actions."""
    return Counter(match[:-1] for match in found.elements())


@pytest.fixture(scope="module")
def expected(cluster, cepdb_template):
    with scratch_database(cluster, cepdb_template) as dsn:
        return matches(IN_ORDER.undisturbed(dsn, redefining=False))


def assert_ends_as(expected, stage):
    stage.settle(until=IN_ORDER.end)
    assert differences(matches(outcome(stage.db)), expected) == NO_DIFFERENCES


@pytest.mark.parametrize("settling", [True, False], ids=["step by step", "with no worker"])
def test_new_versions_that_mean_the_same_change_nothing(idle, expected, settling):
    IN_ORDER.prepare(idle.db)
    for step in range(STEPS):
        IN_ORDER.store(idle.db, step)
        if step % 3 == 1:
            if settling:
                idle.settle()
            idle.define(**{name: f"{text} -- after step {step}" for name, text in RULES.items()})
    assert_ends_as(expected, idle)


def test_rules_defined_with_since_find_what_they_would_have_found(idle, expected):
    IN_ORDER.prepare(idle.db, rules={})
    for step in range(STEPS):
        IN_ORDER.store(idle.db, step)
        if step == 4:
            idle.settle()
            for name, text in RULES.items():
                idle.call("define_rule", name, text, at(0))
    assert_ends_as(expected, idle)


def test_an_old_feed_stored_in_any_order_under_the_live_clock_is_repaired_to_the_same(live, expected):
    IN_ORDER.prepare(live.db, rules={})
    live.call("configure", "clock", "live")
    live.define(**RULES)
    with live.worker():
        for step in (2, 0, 1, 7, 5, 6, 3, 4):
            IN_ORDER.store(live.db, step)
            live.settle()
        assert_ends_as(expected, live)


def test_a_pause_in_which_nothing_is_decided_changes_nothing(idle, expected):
    IN_ORDER.prepare(idle.db, rules={})
    idle.define(**RULES)
    for step in range(STEPS):
        IN_ORDER.store(idle.db, step)
        for change in ("pause_rule", "resume_rule") if step % 3 == 1 else ():
            for name in RULES:
                idle.call(change, name)
            idle.settle()
    assert_ends_as(expected, idle)


def test_the_settings_of_the_database_change_nothing(idle, expected):
    settings = {
        "default_transaction_isolation": "serializable",
        "search_path": "pg_catalog",
        "TimeZone": "Asia/Kathmandu",
        "DateStyle": "SQL, DMY",
        "IntervalStyle": "sql_standard",
        "bytea_output": "escape",
        "extra_float_digits": "-10",
        "standard_conforming_strings": "off",
    }
    for name, setting in settings.items():
        idle.db.execute(f"ALTER DATABASE {idle.db.info.dbname} SET {name} = '{setting}'")
    IN_ORDER.prepare(idle.db)
    for steps in ([0, 1, 3], [2, 4, 5, 6, 7]):
        for step in steps:
            IN_ORDER.store(idle.db, step)
        idle.settle()
    assert_ends_as(expected, idle)


@pytest.mark.parametrize("most_bytes", [columns.MOST_BYTES, 10_000], ids=["as columns", "as rows"])
def test_large_deep_and_unsorted_events_share_a_batch(idle, monkeypatch, most_bytes):
    monkeypatch.setattr(columns, "MOST_BYTES", most_bytes)
    idle.define(r="EVENT NEXT(A a, A b) PER k RETURN a.n AS a, b.n AS b")
    deep = {"x": 1}
    for _ in range(150):
        deep = {"x": deep}
    extras = {
        3: {"text": "é,\x01" * 20_000},
        1: {"deep": deep},
        4: {},
        0: {"list": ["[", ": {"]},
        2: {"text": "y" * 20_000},
    }
    with idle.db.transaction():
        for n, extra in extras.items():
            idle.emit("A", n, n=n, **extra)
    idle.settle()
    assert idle.listed("attrs") == [{"k": 1, "a": n, "b": n + 1} for n in range(4)]


@pytest.mark.parametrize("odd_type", ["A", "a", "A\x01A"])
@pytest.mark.parametrize("odd_place", ["POINT(7 7)", None, "LINESTRING(7 7,8 8)"])
def test_one_odd_event_leaves_the_others_of_a_large_batch_as_they_are(idle, odd_type, odd_place):
    idle.define(r="EVENT (A a) RETURN a.n AS n")
    sent = [(odd_type, odd_place) if n == 40 else ("A", f"POINT({n} 1)") for n in range(80)]
    with idle.db.transaction():
        for n, (kind, place) in enumerate(sent):
            idle.emit(kind, n, place, n=n)
    idle.settle()
    expected = [({"n": n}, place) for n, (kind, place) in enumerate(sent) if kind.upper() == "A"]
    assert idle.listed("attrs, ST_AsText(geom)") == expected


def test_reading_ahead_stops_at_a_change_of_rules(idle, monkeypatch):
    def sequence_after_more_is_stored(connection, *arguments):
        is_second = connection.info.parameter_status("application_name") != "cepdb detection"
        if is_second and not later:
            idle.define(second="EVENT A a")
            later.append(idle.emit("A", 1))
        return sequence(connection, *arguments)

    sequence, later = log.sequence, []
    monkeypatch.setattr(log, "sequence", sequence_after_more_is_stored)
    monkeypatch.setattr(reading, "_WORTH_A_CONNECTION", 1)
    idle.define(r="EVENT A a")
    first = idle.emit("A", 0)
    idle.settle()
    assert (idle.found(), idle.found("second")) == ([[first], later], [later])
    assert later

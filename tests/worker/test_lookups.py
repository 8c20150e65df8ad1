"""Rules that read a watched table."""

import psycopg
import pytest

from cepdb.store.detection import lookups
from cepdb.worker import layout
from tests.sql.queries import column, rows
from tests.worker.ageing import expire
from tests.worker.stage import INSIDE, OUTSIDE, at

SPEEDING = "EVENT (P p) PER k WHERE p.kmh > LOOKUP('vehicles', p.k).max_kmh"


@pytest.fixture
def vehicles(db):
    db.execute("CREATE TABLE vehicles (id int PRIMARY KEY, max_kmh int, driver text, depot geometry)")
    db.execute("INSERT INTO vehicles VALUES (1, 90, 'a', 'POINT(0.5 0.5)'), (2, 50, 'b', NULL)")
    db.execute("SELECT cepdb.watch_lookup('vehicles', 'vehicles')")


def test_an_event_meets_the_row_of_the_moment_it_was_stored(stage, vehicles):
    stage.define(r=SPEEDING)
    stage.emit("P", 1, kmh=80)
    second = stage.emit("P", 2, kmh=80, k="2")
    stage.db.execute("UPDATE vehicles SET max_kmh = 140 - max_kmh")
    third = stage.emit("P", 3, kmh=80)
    stage.emit("P", 4, kmh=80, k=2)
    assert stage.found() == [[second], [third]]
    stage.db.execute("DELETE FROM vehicles WHERE id = 1; INSERT INTO vehicles VALUES (3, 10)")
    stage.emit("P", 5, kmh=80)
    last = stage.emit("P", 6, kmh=80, k=3)
    assert stage.found() == [[second], [third], [last]]
    assert rows(stage.db, "SELECT name, key_column, columns FROM cepdb.lookups") == [
        ("vehicles", "id", ["depot", "driver", "id", "max_kmh"])
    ]


def test_a_lookup_has_no_rows_before_it_is_watched_or_after(stage):
    stage.define(r="EVENT (P p) WHERE LOOKUP('listed', p.k) IS NULL")
    stage.db.execute("CREATE TABLE listed (k text); INSERT INTO listed VALUES ('1')")
    before = stage.emit("P", 1)
    stage.settle()
    stage.call("watch_lookup", "listed", "listed", "k")
    stage.emit("P", 2)
    stage.call("unwatch_lookup", "listed")
    after = stage.emit("P", 3)
    assert stage.found() == [[before], [after]]


def test_repair_judges_each_event_as_it_was_first_judged(stage, vehicles):
    stage.define(r="EVENT ORDER(A a, B b) PER k WHERE b.kmh > LOOKUP('vehicles', a.k).max_kmh WITHIN 10 s")
    stage.emit("A", 2)
    stage.db.execute("UPDATE vehicles SET max_kmh = 10")
    stage.emit("B", 3, kmh=80)
    assert stage.found() == []
    late = stage.emit("A", 1)
    assert stage.found() == [[late, late - 1]]


def test_a_refill_changes_nothing_even_for_the_events_stored_meanwhile(stage, vehicles):
    stage.define(r="EVENT (P p) RETURN LOOKUP('vehicles', p.k).max_kmh AS max")
    with psycopg.connect(stage.dsn) as loader:
        loader.execute("TRUNCATE vehicles")
        for key in (1, 2):
            stage.emit("P", 1, k=key)
        loader.execute("INSERT INTO vehicles VALUES (1, 90, 'a', 'POINT(0.5 0.5)'), (2, 55, 'b', NULL)")
    stage.emit("P", 2, k=2)
    stage.settle()
    assert stage.listed("attrs -> 'max'") == [90, 50, 55]


def test_a_new_version_reads_other_columns_and_a_geometry_is_a_shape(stage, vehicles):
    stage.define(r=SPEEDING)
    fast = stage.emit("P", 1, kmh=100)
    stage.settle()
    stage.define(r="EVENT (P p) PER k WHERE FAR(p, LOOKUP('vehicles', p.k).DEPOT, 1 km)")
    stage.emit("P", 2, INSIDE, kmh=100)
    away = stage.emit("P", 3, OUTSIDE)
    stage.emit("P", 4, OUTSIDE, k=2)
    assert stage.found() == [[fast], [away]]


def test_since_gives_earlier_events_the_rows_of_the_rules_day(stage, vehicles):
    earlier = stage.emit("P", 1, kmh=80)
    stage.settle()
    stage.db.execute("UPDATE vehicles SET max_kmh = 70")
    stage.call("define_rule", "r", SPEEDING, at(0))
    assert stage.found() == [[earlier]]


def test_since_sees_a_change_that_committed_while_events_came(idle, vehicles):
    earlier = idle.emit("P", 1, kmh=80)
    with psycopg.connect(idle.dsn) as slow:
        slow.execute("UPDATE vehicles SET max_kmh = 70")
        idle.emit("Q", 2)
        idle.settle()
    idle.settle()
    idle.call("define_rule", "r", SPEEDING, at(0))
    assert idle.found() == [[earlier]]


def test_shards_share_a_lookup_that_is_filled_afresh_as_it_changes(idle, vehicles, monkeypatch):
    monkeypatch.setattr(lookups, "_LEAST_ROOM", 3)
    monkeypatch.setattr(lookups, "AT_ONCE", 3)
    layout.resize(idle.dsn, 3)
    idle.define(r="EVENT (P p) PER k RETURN LOOKUP('vehicles', p.k).max_kmh AS max")
    idle.db.execute("INSERT INTO vehicles SELECT generate_series(3, 8)")
    with idle.worker():
        for turn in range(4):
            idle.db.execute("UPDATE vehicles SET max_kmh = 100 * %s + id", [turn])
            for key in range(1, 9):
                idle.emit("P", turn, k=key)
            idle.settle()
            if turn == 1:
                idle.define(other="EVENT (P p) PER k RETURN LOOKUP('vehicles', p.k).driver AS driver")
    assert idle.listed("attrs -> 'max'") == [100 * turn + key for turn in range(4) for key in range(1, 9)]


def test_retention_keeps_a_former_row_only_for_the_held_events_that_met_it(idle, vehicles):
    stored = "SELECT attrs -> 'max_kmh' FROM cepdb._lookup_rows WHERE key = '1' ORDER BY id"
    idle.define(r="EVENT ORDER(A a, B b) PER k WITHIN 1 h POLICY CHRONICLE RETURN LOOKUP('vehicles', a.k).max_kmh AS m")
    for second, kind in enumerate("QAQ"):
        idle.emit(kind, second)
        idle.db.execute("UPDATE vehicles SET max_kmh = max_kmh + 1")
    idle.emit("Q", 5)
    expire(idle)
    assert column(idle.db, stored) == [91, 93]
    idle.emit("B", 6)
    idle.settle()
    assert idle.listed("attrs -> 'm'") == [91]
    expire(idle)
    assert column(idle.db, stored) == [93]

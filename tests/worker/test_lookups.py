"""Rules that read a watched table."""

import pytest

from tests.sql.queries import rows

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

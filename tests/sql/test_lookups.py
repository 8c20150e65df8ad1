"""A lookup follows its table, and never fails a write to it."""

import random

import psycopg
import pytest

from cepdb.store.install import schema
from tests.servers import scratch_database
from tests.sql.queries import bad_rows, column, copy_database, define_reader, rows, value


@pytest.fixture(autouse=True)
def reading_rules(db):
    define_reader(db, "vans", "kmh", "depot", "home", "unit", "top", "colour")
    define_reader(db, "by speed", "id")
    define_reader(db, "it's 100%", "kmh")


@pytest.fixture
def vans(db):
    db.execute("CREATE TABLE vans (id int, kmh int); INSERT INTO vans VALUES (1, 90), (2, 50)")
    db.execute("SELECT cepdb.watch_lookup('vans', 'vans', 'id')")
    return db


def today(db, expression="attrs -> 'kmh'", name="vans"):
    return dict(rows(db, f"SELECT key, {expression} FROM cepdb.lookup_rows WHERE lookup = %s", name))


def problem(db):
    return value(db, "SELECT problem FROM cepdb.watches")


def test_keys_may_change_and_swap(vans):
    vans.execute("UPDATE vans SET id = 3 - id")
    assert (today(vans), problem(vans)) == ({1: 50, 2: 90}, None)
    vans.execute("UPDATE vans SET id = id + 1")
    assert today(vans) == {2: 50, 3: 90}
    vans.execute("TRUNCATE vans")
    assert today(vans) == {}


def test_of_rows_with_one_key_the_first_counts_until_it_goes(vans):
    vans.execute("INSERT INTO vans VALUES (1, 10), (1, 20); UPDATE vans SET kmh = kmh + 1")
    assert (today(vans), problem(vans)) == ({1: 91, 2: 51}, "several rows have the key 1")
    vans.execute("DELETE FROM vans WHERE kmh IN (11, 91)")
    assert (today(vans), problem(vans)) == ({1: 21, 2: 51}, None)


def test_any_writes_leave_each_key_with_one_of_its_rows(vans):
    rng = random.Random(1)
    writes = [
        "INSERT INTO vans VALUES ({0}, {1})",
        "INSERT INTO vans VALUES ({0}, {1}), ({1}, {0}), (NULL, 1)",
        "UPDATE vans SET kmh = {1} WHERE id = {0}",
        "UPDATE vans SET id = nullif(mod(coalesce(id, 0) + {0}, 5), 4) WHERE kmh = {1}",
        "DELETE FROM vans WHERE id = {0} OR kmh = {1}",
        "CREATE TEMP TABLE kept AS TABLE vans; TRUNCATE vans; INSERT INTO vans TABLE kept; DROP TABLE kept",
    ]
    for _ in range(60):
        vans.execute("; ".join(rng.choice(writes).format(*rng.choices(range(4), k=2)) for _ in range(3)))
        table = rows(vans, "SELECT * FROM vans WHERE id IS NOT NULL")
        assert today(vans).keys() == dict(table).keys()
        assert today(vans).items() <= set(table)
        assert (problem(vans) is None) == (len(table) == len(dict(table)))


@pytest.mark.parametrize("emptying", ["TRUNCATE vans", "DELETE FROM vans"])
def test_a_refill_or_watching_again_stores_only_what_differs(vans, emptying):
    vans.execute(f"{emptying}; INSERT INTO vans VALUES (2, 55), (1, 90)")
    vans.execute("SELECT cepdb.watch_lookup('vans', 'vans', 'id')")
    assert column(vans, "SELECT attrs -> 'kmh' FROM cepdb._lookup_rows ORDER BY id") == [90, 50, 55]


def test_a_row_without_a_key_or_a_usable_shape_is_counted(db):
    db.execute("CREATE TABLE vans (id text, depot geometry, home geography)")
    db.execute("SELECT cepdb.watch_lookup('vans', 'vans', 'id')")
    db.execute(
        """INSERT INTO vans VALUES (NULL, NULL, NULL), (repeat('x', 3000), NULL, NULL),
           ('a', 'POINT(500 0)', 'POINT(1 2)'), ('b', 'POLYGON((0 0, 1 1, 1 0, 0 1, 0 0))', NULL),
           ('c', 'SRID=3857;POINT(0 0)', NULL)"""
    )
    shapes = "ARRAY[ST_AsEWKT((shapes ->> 'depot')::geometry), ST_AsText((shapes ->> 'home')::geometry)]"
    assert today(db, shapes) == {"a": [None, "POINT(1 2)"], "b": [None, None], "c": ["SRID=4326;POINT(0 0)", None]}
    assert (bad_rows(db), problem(db)) == (4, None)


def test_writes_go_on_when_columns_and_the_table_change(vans):
    vans.execute("ALTER TABLE vans RENAME id TO unit; ALTER TABLE vans RENAME kmh TO top")
    vans.execute("ALTER TABLE vans ADD colour text; ALTER TABLE vans RENAME TO fleet")
    vans.execute("UPDATE fleet SET top = 70, colour = 'red' WHERE unit = 1")
    assert today(vans, "attrs")[1] == {"id": 1, "unit": 1, "kmh": 70, "top": 70, "colour": "red"}
    assert rows(vans, "SELECT kind, lookup, stale FROM cepdb.watches") == [("lookup", "vans", True)]
    assert value(vans, "SELECT columns FROM cepdb.lookups") == ["colour", "id", "kmh", "top", "unit"]
    vans.execute("ALTER TABLE fleet DROP unit; INSERT INTO fleet VALUES (5); DELETE FROM fleet")
    assert problem(vans) == 'another column is now named "top"; its key column was dropped'


def test_a_table_serves_several_watches_and_a_name_moves_to_another_table(vans):
    vans.execute("ALTER TABLE vans ADD geom geometry DEFAULT 'POINT(1 1)'")
    vans.execute("SELECT cepdb.watch_lookup('by speed', 'vans', 'kmh'), cepdb.watch_zones('vans', 'id', 'geom', 'id')")
    vans.execute("SELECT cepdb.unwatch_zones('vans'); INSERT INTO vans VALUES (3, 30)")
    vans.execute("CREATE TABLE cars (id int PRIMARY KEY, kmh int) PARTITION BY HASH (id)")
    vans.execute("CREATE TABLE some_cars PARTITION OF cars FOR VALUES WITH (MODULUS 1, REMAINDER 0)")
    vans.execute("SELECT cepdb.watch_lookup('vans', 'cars'); INSERT INTO some_cars VALUES (7, 200)")
    vans.execute("DELETE FROM vans WHERE id = 1")
    assert (today(vans), today(vans, "attrs -> 'id'", "by speed")) == ({7: 200}, {50: 2, 30: 3})
    vans.execute("DROP TABLE cars")
    assert today(vans) == {7: 200}
    vans.execute("SELECT cepdb.unwatch_lookup('vans')")
    assert (today(vans), column(vans, "SELECT name FROM cepdb.lookups")) == ({}, ["by speed"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("watch_lookup('', 'vans', 'id')", "needs a name"),
        ("watch_lookup('v', 'vans')", "no primary key of one column"),
        ("watch_lookup('v', 'vans', 'plate')", 'no column "plate"'),
        ("watch_lookup('v', 'vans', 'geom')", "is a geometry"),
        ("watch_lookup('v', 'vans', 'kmh')", "several rows of public.vans have the key 5"),
        ("unwatch_lookup('v')", 'no lookup named "v"'),
    ],
)
def test_a_mistake_is_named(db, call, message):
    db.execute("CREATE TABLE vans (id int, kmh numeric, geom geometry); INSERT INTO vans VALUES (1, 5), (2, 5.0)")
    with pytest.raises(psycopg.Error, match=message):
        db.execute(f"SELECT cepdb.{call}")


def test_it_needs_no_rights_of_the_owner_or_the_writer_and_a_reader_sees_it(db, dsn, new_role, connect):
    owner, heir, reader = new_role(), new_role(), new_role()
    db.execute("CREATE TABLE vans (id int PRIMARY KEY, kmh int, geom geometry); INSERT INTO vans VALUES (1, 90)")
    db.execute(f"ALTER TABLE vans OWNER TO {owner}; SELECT cepdb.grant_access('{reader}', 'read')")
    db.execute("SELECT cepdb.watch_lookup('it''s 100%', 'vans')")
    connect(dsn, owner).execute("INSERT INTO vans VALUES (2, 50, 'POINT(1 1)'); UPDATE vans SET kmh = kmh + 1")
    db.execute(f"ALTER TABLE vans OWNER TO {heir}")
    connect(dsn, heir).execute("DELETE FROM vans WHERE id = 1")
    reading = connect(dsn, reader)
    assert today(reading, name="it's 100%") == {2: 51}
    assert "no longer owns the table" in problem(reading)
    assert value(reading, "SELECT columns FROM cepdb.lookups") == ["geom", "id", "kmh"]


def test_a_writer_whose_snapshot_is_older_than_the_watch_is_reported(db, dsn, connect):
    db.execute("CREATE TABLE vans (id int PRIMARY KEY, kmh int); INSERT INTO vans VALUES (1, 90)")
    old = connect(dsn)
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("SELECT cepdb.watch_lookup('vans', 'vans')")
    old.execute("UPDATE vans SET kmh = 5; COMMIT")
    assert problem(db).startswith("writes were missed")
    db.execute("SELECT cepdb.watch_lookup('vans', 'vans')")
    assert (today(db), problem(db)) == ({1: 5}, None)


def test_it_goes_on_under_a_publication_and_after_a_restore_and_uninstalls(vans, dsn, cluster, connect):
    vans.execute("ALTER TABLE vans REPLICA IDENTITY FULL; CREATE PUBLICATION everything FOR ALL TABLES")
    with scratch_database(cluster) as copy:
        copy_database(cluster, dsn, copy)
        restored = connect(copy)
        restored.execute("UPDATE vans SET kmh = 1 WHERE id = 1; DELETE FROM vans WHERE id = 2")
        assert (today(restored), problem(restored)) == ({1: 1}, None)
        restored.execute(schema.uninstall_script())
        restored.execute("INSERT INTO vans VALUES (3, 3)")
        assert value(restored, "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'vans'::regclass") == 0

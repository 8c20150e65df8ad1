"""A logical copy of the whole database keeps up, has each row of cepdb's once, and can take over."""

import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.servers import scratch_database
from tests.sql.queries import column, events, queued, rows, value

SET_UP = """
    CREATE TABLE pos (id int PRIMARY KEY, van int, at timestamptz, kmh int, geom geometry(Point, 4326));
    CREATE TABLE vans (id int PRIMARY KEY, top int);
    CREATE TABLE sites (name text PRIMARY KEY, geom geometry);
    SELECT cepdb.configure('clock', 'events'), cepdb.watch('pos', 'P', '{insert,update,delete}', 'at'),
           cepdb.watch_lookup('vans', 'vans'), cepdb.watch_zones('sites');
    SELECT cepdb.define_rule('fast', $$EVENT (P p) WHERE p.kmh > LOOKUP('vans', p.van).top$$),
           cepdb.define_rule('entry', 'EVENT ENTER(P p, ZONE z) PER van'),
           cepdb.define_rule('trip', 'EVENT (P p) PER van EPISODE GAP 1 h')"""
FIRST = """
    INSERT INTO vans VALUES (1, 50), (2, 90); INSERT INTO sites VALUES ('yard', ST_MakeEnvelope(0, 0, 1, 1));
    INSERT INTO pos VALUES (1, 1, '2001-01-01 10:00Z', 60, 'POINT(2 2)'),
                           (2, 1, '2001-01-01 10:02Z', 0, 'POINT(0.5 0.5)')"""
LATER = """
    UPDATE vans SET top = 70; DELETE FROM vans WHERE id = 2; TRUNCATE sites;
    INSERT INTO sites VALUES ('yard', ST_MakeEnvelope(0, 0, 3, 3)); UPDATE sites SET name = 'depot';
    INSERT INTO pos VALUES (3, 1, '2001-01-01 10:01Z', 80, 'POINT(0.5 0.5)'),
                           (4, 2, '2001-01-01 10:03Z', 0, 'POINT(1 91)');
    UPDATE pos SET at = '2001-01-01 10:04Z' WHERE id = 4;
    SELECT cepdb.emit('DIRECT', occurred_at => '2001-01-01 10:05Z');
    INSERT INTO pos VALUES (5, 2, '2999-01-01Z')"""
PUBLISHED = """
    SELECT format('%I.%I', schemaname, tablename) FROM pg_publication_tables WHERE tablename <> 'spatial_ref_sys'"""


def contents(db, tables):
    return {table: column(db, f"SELECT t::text FROM {table} t ORDER BY 1") for table in tables}


def assert_catches_up(copy, original):
    tables = column(original, PUBLISHED)
    assert {"cepdb.events", "public.pos"} < set(tables)
    expected, deadline = contents(original, tables), time.monotonic() + 60
    while contents(copy, tables) != expected and time.monotonic() < deadline:
        time.sleep(0.1)
    assert contents(copy, tables) == expected
    errors = "SELECT apply_error_count, sync_error_count FROM pg_stat_subscription_stats WHERE subname = 'everything'"
    assert rows(copy, errors) == [(0, 0)]


@contextmanager
def subscription(copy, original, original_dsn, copies_data):
    original.execute("SELECT pg_create_logical_replication_slot('everything', 'pgoutput')")
    options = f"create_slot = false, copy_data = {copies_data}"
    copy.execute(f"CREATE SUBSCRIPTION everything CONNECTION '{original_dsn}' PUBLICATION everything WITH ({options})")
    try:
        yield
    finally:
        copy.execute("DROP SUBSCRIPTION everything")


@pytest.mark.parametrize("start", ["with its data", "empty"])
def test_a_copy_has_what_the_original_has_and_can_take_over(db, dsn, cluster, connect, cli, start):
    def drain(target):
        done = cli("worker", "--drain", "--dsn", target)
        assert done.returncode == 0, done.stderr

    def restore(*options):
        dump = subprocess.check_output([cluster.program("pg_dump"), "--no-publications", *options, dsn])
        subprocess.run([cluster.program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", copy_dsn], input=dump, check=True)

    db.execute(f"{SET_UP}; {FIRST}; CREATE PUBLICATION everything FOR ALL TABLES")
    drain(dsn)
    db.execute("SELECT cepdb.emit('QUEUED', occurred_at => '2001-01-01 10:02Z')")
    with scratch_database(cluster) as copy_dsn:
        restore(*(["--schema-only"] if start == "empty" else []))
        copy = connect(copy_dsn)
        copy.execute("DELETE FROM spatial_ref_sys WHERE %s", [start == "empty"])
        with subscription(copy, db, dsn, copies_data=start == "empty"):
            assert_catches_up(copy, db)
            db.execute(LATER)
            drain(dsn)
            assert_catches_up(copy, db)

        for sequence, last in rows(db, "SELECT schemaname || '.' || sequencename, last_value FROM pg_sequences"):
            copy.execute("SELECT setval(%s, %s)", [sequence, last])
        for each, each_dsn in [(db, dsn), (copy, copy_dsn)]:
            each.execute("INSERT INTO pos VALUES (6, 1, '2001-01-01 12:00Z', 99, 'POINT(9 9)')")
            assert len(queued(each)) == 1
            drain(each_dsn)
        matches = "SELECT rule, event_ids FROM cepdb.composite_events ORDER BY 1, 2"
        assert rows(copy, matches) == rows(db, matches)
        assert events(copy, "id, attrs") == events(db, "id, attrs")
        assert value(copy, "SELECT count(DISTINCT rule) FROM cepdb.composite_events") == 3

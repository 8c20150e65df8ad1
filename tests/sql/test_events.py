"""What is stored, and what is refused, when events come in directly."""

import psycopg
import pytest

from cepdb.store.install import schema
from tests.servers import create_database
from tests.sql.queries import bad_rows, events, queued, rows, value


def copy(db, text):
    with db.cursor().copy("COPY cepdb.events (type, occurred_at, geom, attrs) FROM STDIN (FORMAT csv)") as stream:
        stream.write(text)


def test_a_repeated_dedup_key_returns_the_first_id(db):
    first = value(db, "SELECT cepdb.emit('A', dedup_key => 'k')")
    assert value(db, "SELECT cepdb.emit('B', dedup_key => 'k')") == first
    assert events(db, "id, type, attrs") == [(first, "A", {})]
    assert queued(db) == [first]


def test_a_statement_is_one_inbox_row_that_spans_its_times(db):
    copy(db, "A,2002-01-01Z,,{}\nB,2001-01-01Z,POINT(1 2),{}\nC,,,\n")
    db.execute("INSERT INTO cepdb.events (type) SELECT 'none' WHERE false")
    assert events(db, "type, attrs") == [("A", {}), ("B", {}), ("C", {})]
    assert rows(db, "SELECT first_at, last_at, ids FROM cepdb._inbox") == rows(
        db, "SELECT min(occurred_at), max(occurred_at), array_agg(id ORDER BY id) FROM cepdb.events_between()"
    )
    assert events(db, "occurred_at > now() - interval '1 h'") == [False, False, True]
    assert bad_rows(db) == 0


def test_geometry_is_stored_flat_and_linear_in_longitude_and_latitude(db):
    stored = {
        "POINT(1 2)": "SRID=4326;POINT(1 2)",
        "SRID=4326;POINT Z(1 2 3)": "SRID=4326;POINT(1 2)",
        "SRID=4326;POINT M(1 2 3)": "SRID=4326;POINT(1 2)",
        "SRID=4326;POINT(-180 90)": "SRID=4326;POINT(-180 90)",
        "SRID=3857;POINT(111319.4908 0)": "SRID=4326;POINT(1 0)",
        "COMPOUNDCURVE((0 0, 1 1))": "SRID=4326;LINESTRING(0 0,1 1)",
        "SRID=4326;POINT EMPTY": None,
    }
    impossible = ["SRID=4326;POINT(1 91)", "POINT(181 0)", "SRID=4326;POINT(NaN 1)", "LINESTRING(0 0, NaN 1, 2 2)"]
    stored |= dict.fromkeys([*impossible, "SRID=9999;POINT(1 1)"])
    for given in stored:
        copy(db, f'A,2001-01-01Z,"{given}",{{}}\n')
    assert events(db, "ST_AsEWKT(geom, 6)") == list(stored.values())
    assert bad_rows(db) == 5


def test_a_plane_transforms_nothing_and_cannot_be_left(db, dsn, connect):
    writer, emit = connect(dsn), "SELECT cepdb.emit('A', geom => 'SRID=3857;POINT(500 900)')"
    writer.execute(f"BEGIN; {emit}; ROLLBACK")  # Its plans now know the old space.
    db.execute("SELECT cepdb.configure('space', 'plane')")
    writer.execute(emit)
    assert events(db, "ST_AsEWKT(geom)") == ["POINT(500 900)"]
    db.execute("SELECT cepdb.configure('space', 'plane')")
    with pytest.raises(psycopg.Error, match="before the first event"):
        db.execute("SELECT cepdb.configure('space', 'wgs84')")


def test_what_cannot_be_detected_is_refused_whole(db):
    db.execute("SELECT cepdb.configure('max_event_bytes', '2000')")
    for line, message in {
        "A,infinity,,{}": "years 1 to 9999",
        "A,0044-03-15 BC,,{}": "years 1 to 9999",
        "A,,,[]": "JSON object",
        'A,2001-01-01Z,,"{""a"": ""' + "x" * 2000 + '""}"': "over the limit of 2000",
    }.items():
        with pytest.raises(psycopg.Error, match=message):
            copy(db, f"GOOD,,,\n{line}\n")
    with pytest.raises(psycopg.Error, match="needs a type"):
        db.execute("SELECT cepdb.emit('')")
    assert events(db, "id") == queued(db) == []


def test_open_writers_count_bad_rows_without_waiting_for_each_other(db, dsn, connect):
    bad = "SELECT cepdb.emit('A', geom => 'POINT(0 100)')"
    db.execute(bad)
    writers = [connect(dsn) for _ in range(3)]
    for writer in writers:
        writer.execute(f"SET lock_timeout = '5 s'; BEGIN; {bad}")
    for writer, end in zip(writers, ["COMMIT", "ROLLBACK", "COMMIT"], strict=True):
        writer.execute(end)
    assert bad_rows(db) == 3


def test_writers_wake_the_worker_unless_it_polls(db):
    db.execute("SELECT cepdb.configure('wakeup', 'poll'); LISTEN cepdb_wakeup; LISTEN marker")
    heard = []
    db.add_notify_handler(lambda notice: heard.append((notice.channel, notice.payload)))
    db.execute("SELECT cepdb.emit('A'); NOTIFY marker")
    assert heard == [("marker", "")]
    db.execute("SELECT cepdb.configure('wakeup', 'notify')")
    heard.clear()
    db.execute("SELECT cepdb.emit('A')")
    assert heard == [("cepdb_wakeup", "")]


def test_a_write_can_be_prepared_where_two_phase_commit_is_enabled(own_cluster):
    dsn = create_database(own_cluster, "prepared")
    schema.install(dsn)
    with psycopg.connect(dsn, autocommit=True) as db:
        db.execute("ALTER SYSTEM SET max_prepared_transactions = 2")
    own_cluster.stop()
    own_cluster.start()
    with psycopg.connect(dsn, autocommit=True) as db:
        db.execute("BEGIN; SELECT cepdb.emit('A'); PREPARE TRANSACTION 'one'")
        db.execute("COMMIT PREPARED 'one'")
        assert events(db, "type") == ["A"]


def test_settings_are_checked_and_stored_in_a_form_that_sql_reads(db):
    for name, given, stored in [
        ("lateness", "0", "0 s"),
        ("lateness", "1.5", "1.5 s"),
        ("lateness", "500 ms", "500 ms"),
        ("Clock", "EVENTS", "events"),
        ("timezone", "europe/paris", "Europe/Paris"),
        ("retention", "30 days", "30 days"),
        ("retention", "all", "all"),
        ("max_rule_tokens", "10", "10"),
    ]:
        db.execute("SELECT cepdb.configure(%s, %s)", [name, given])
        assert value(db, "SELECT value FROM cepdb.settings WHERE name = lower(%s)", name) == stored
    for name, given in [
        ("lateness", "-1 s"),
        ("lateness", "soon"),
        ("lateness", None),
        ("clock", "live or events"),
        ("timezone", "+02"),
        ("max_rule_tokens", "0"),
        ("max_event_bytes", "1e9"),
        ("latency", "1"),
    ]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=name):
            db.execute("SELECT cepdb.configure(%s, %s)", [name, given])

"""A watched table's earlier rows are stored once each."""

import psycopg
import pytest

from tests.sql.queries import events, queued


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_rows_are_stored_once_however_often_it_is_called(db, key):
    db.execute(f"""
        CREATE TABLE pos (id int {key}, at timestamptz, speed int);
        INSERT INTO pos VALUES (3, '2003-01-01Z'), (1, '2001-01-01Z'), (2, '2002-01-01Z'), (4, NULL), (-1, now());
        SELECT cepdb.watch('pos', time_column => 'at', condition => 'id > 0');
        INSERT INTO pos VALUES (5, '2002-01-01Z'), (6, '2006-01-01Z'), (7, NULL);
        UPDATE pos SET speed = 1 WHERE id IN (3, 6)
    """)
    db.execute("CALL cepdb.backfill('pos', since => '2002-01-01Z', until => '2002-12-31Z')")
    db.execute("CALL cepdb.backfill('pos')")
    db.execute("SELECT cepdb.unwatch('pos'), cepdb.watch('pos', time_column => 'at', condition => 'id > 0')")
    db.execute("ALTER TABLE pos ADD extra int; CALL cepdb.backfill('pos')")
    assert events(db, "attrs->'id'") == [5, 6, 7, 2, 1, 3, 4]
    assert events(db, "backfilled") == [False] * 3 + [True] * 4
    assert queued(db) == events(db, "id")


def test_identical_rows_each_get_an_event(db):
    db.execute("CREATE TABLE reads (tag text); INSERT INTO reads VALUES ('a'), ('a'), ('b')")
    db.execute("SELECT cepdb.watch('reads'); INSERT INTO reads VALUES ('a')")
    db.execute("CALL cepdb.backfill('reads'); CALL cepdb.backfill('reads')")
    assert events(db, "attrs->>'tag'") == ["a", "a", "a", "b"]


def test_it_needs_a_watch_and_a_time_to_select_by(db):
    db.execute("CREATE TABLE reads (tag text)")
    with pytest.raises(psycopg.Error, match="not watched"):
        db.execute("CALL cepdb.backfill('reads')")
    db.execute("SELECT cepdb.watch('reads')")
    with pytest.raises(psycopg.Error, match="need a time_column"):
        db.execute("CALL cepdb.backfill('reads', now())")

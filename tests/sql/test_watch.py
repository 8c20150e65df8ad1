"""Rows of a user's table become events."""

import time

import psycopg
import pytest

from tests.servers import scratch_database
from tests.sql.queries import bad_rows, copy_database, events, queued, rows, value

TABLE = "CREATE TABLE pos (id int PRIMARY KEY, at timestamptz, speed int, geom geometry)"
ALL_CHANGES = "SELECT cepdb.watch('pos', 'PING', '{insert,update,delete}', time_column => 'at')"
YEAR = "CASE WHEN occurred_at > now() - interval '1 h' THEN 'now' ELSE to_char(occurred_at, 'YYYY') END"


def test_inserts_updates_and_deletes_become_events(db):
    db.execute(f"{TABLE}; {ALL_CHANGES}")
    db.execute("INSERT INTO pos VALUES (1, '2001-06-01Z', 5, 'POINT(1 2)')")
    db.execute("UPDATE pos SET speed = 6; UPDATE pos SET at = '2002-06-01Z'; DELETE FROM pos")
    assert events(db, f"op, {YEAR}, attrs->'speed', attrs#>'{{old,speed}}'") == [
        ("insert", "2001", 5, None),
        ("update", "now", 6, 5),
        ("update", "2002", 6, 6),
        ("delete", "now", 6, None),
    ]
    assert events(db, "attrs")[0] == {"id": 1, "at": "2001-06-01T00:00:00+00:00", "speed": 5}
    assert set(events(db, "type, ST_AsEWKT(geom)")) == {("PING", "SRID=4326;POINT(1 2)")}
    assert queued(db) == events(db, "id")
    assert bad_rows(db) == 0


def test_a_copy_keeps_its_order_and_a_rollback_leaves_nothing(db):
    db.execute(f"{TABLE}; SELECT cepdb.watch('pos')")
    with db.cursor().copy("COPY pos (id) FROM STDIN") as copy:
        copy.write("3\n1\n2\n")
    with db.transaction(force_rollback=True):
        db.execute("INSERT INTO pos VALUES (4)")
    assert events(db, "type, attrs->'id'") == [("pos", 3), ("pos", 1), ("pos", 2)]
    assert len(queued(db)) == 3


def test_options_choose_the_type_place_and_attributes(db):
    db.execute("""
        CREATE TABLE reads (tag text, station text, x numeric, y text, seen timestamp, secret text);
        SELECT cepdb.configure('timezone', 'Asia/Tokyo');
        SELECT cepdb.watch('reads', type_column => 'station', lon_column => 'X', lat_column => 'y',
                           time_column => 'seen', columns => '{tag}');
        INSERT INTO reads VALUES ('a', 'GATE', 1.5, '2', '2001-01-01 09:00', 's'),
                                 ('b', NULL, 1, NULL, '2001-01-01', '')
    """)
    assert events(db, "type, attrs, ST_AsText(geom), (occurred_at AT TIME ZONE 'UTC')::text") == [
        ("GATE", {"tag": "a"}, "POINT(1.5 2)", "2001-01-01 00:00:00"),
        ("reads", {"tag": "b"}, None, "2000-12-31 15:00:00"),
    ]


def test_no_content_fails_a_write(db):
    db.execute(r"""
        CREATE DOMAIN place AS geography NOT NULL;
        CREATE TABLE odd (at text, geom place, other geometry, doc json, lon numeric, lat text, note text);
        SELECT cepdb.configure('max_event_bytes', '2000');
        SELECT cepdb.watch('odd', 'A', time_column => 'at', geom_column => 'geom');
        SELECT cepdb.watch('odd', 'B', lon_column => 'lon', lat_column => 'lat', columns => '{}');
        INSERT INTO odd VALUES
            ('junk', 'POINT(1 2)', 'CIRCULARSTRING(0 0, 1 1, 2 0)', '"\u0000"', 1e400, '1', NULL),
            ('infinity', 'POINT(1 2)', NULL, NULL, 1, 'north', NULL),
            ('991353600', 'POINT(1 2)', NULL, '[1]', 1, '91', repeat('x', 5000))
    """)
    assert events(db, f"type, {YEAR}, ST_AsText(geom), attrs ? 'note'") == [
        ("A", "now", "POINT(1 2)", True),
        ("A", "now", "POINT(1 2)", True),
        ("A", "2001", "POINT(1 2)", False),
        *[("B", "now", None, False)] * 3,
    ]
    assert bad_rows(db) == 6


def test_a_condition_is_read_on_the_callers_path_and_cannot_fail_a_write(db):
    db.execute(f"""{TABLE};
        CREATE SCHEMA mine; CREATE FUNCTION mine.ratio(n int) RETURNS int LANGUAGE sql RETURN 100 / n;
        SET search_path = mine, public;
        SELECT cepdb.watch('pos', on_change => '{{insert,delete}}',
                           condition => 'ratio(speed) > 5 AND pos.id > 0 -- ok');
        SET search_path = '';
        INSERT INTO public.pos (id, speed) VALUES (1, 10), (2, 50), (3, NULL);
        INSERT INTO public.pos (id, speed) VALUES (4, 0), (5, 1);
        ALTER TABLE public.pos RENAME speed TO knots;
        DELETE FROM public.pos
    """)
    assert events(db, "op, attrs->'id'") == [("insert", 1), ("insert", 5), ("delete", 1), ("delete", 5)]
    assert bad_rows(db) == 2


@pytest.mark.parametrize("partitioned", [False, True])
def test_writes_go_on_whatever_is_done_to_the_columns(db, dsn, connect, partitioned):
    db.execute(f"{TABLE} PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF pos DEFAULT" if partitioned else TABLE)
    db.execute(ALL_CHANGES)
    writer = connect(dsn)
    point = "POINT(1 2)"
    steps = [
        ("", "2001", point, {"speed": 5}),
        ("ADD extra text DEFAULT 'e'", "2001", point, {"speed": 5, "extra": "e"}),
        ("DROP extra", "2001", point, {"speed": 5}),
        ("ALTER speed TYPE text", "2001", point, {"speed": "5"}),
        ("RENAME speed TO knots", "2001", point, {"speed": "5", "knots": "5"}),
        ("RENAME geom TO place", "2001", point, {"speed": "5", "knots": "5"}),
        ("ALTER place TYPE text", "2001", point, {"speed": "5", "knots": "5"}),
        ("RENAME at TO seen", "2001", point, {"speed": "5", "knots": "5"}),
        ("ALTER seen TYPE date", "2001", point, {"speed": "5", "knots": "5"}),
        ("DROP place", "2001", None, {"speed": "5", "knots": "5"}),
        ("DROP knots", "2001", None, {}),
        ("DROP seen", "now", None, {}),
    ]
    values = ["'2001-06-01Z'", "5", f"'{point}'"]
    for n, (change, *expected) in enumerate(steps):
        # The writer's plans are warm, and its snapshot is older than the change.
        writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        if change:
            db.execute(f"ALTER TABLE pos {change}")
        if change.startswith("DROP") and change != "DROP extra":
            values.pop()
        writer.execute(f"INSERT INTO pos VALUES ({', '.join([str(n), *values])}); COMMIT")
        assert events(db, f"{YEAR}, ST_AsText(geom), attrs - 'id' - 'at' - 'seen'")[n:] == [tuple(expected)], change
    writer.execute("UPDATE pos SET id = -1 WHERE id = 1; DELETE FROM pos WHERE id = 0")
    assert events(db, "attrs")[-2:] == [{"id": -1, "old": {"id": 1}}, {"id": 0}]


def test_a_renamed_table_is_still_captured_and_listed_as_stale_until_watched_again(db):
    db.execute(f"{TABLE}; SELECT cepdb.watch('pos', 'P'); INSERT INTO pos VALUES (1)")
    assert rows(db, "SELECT source::text, type, geom_column, stale FROM cepdb.watches") == [("pos", "P", "geom", False)]
    db.execute("ALTER TABLE pos RENAME TO moved; INSERT INTO moved VALUES (2); CREATE TABLE pos (other text)")
    db.execute("INSERT INTO moved VALUES (3)")
    assert rows(db, "SELECT source::text, stale FROM cepdb.watches") == [("moved", True)]
    db.execute("SELECT cepdb.watch('moved', 'P'); INSERT INTO moved VALUES (4)")
    assert rows(db, "SELECT source::text, stale FROM cepdb.watches") == [("moved", False)]
    assert events(db, "attrs->'id'") == [1, 2, 3, 4]


def test_odd_names_and_wide_tables_stay_data(db):
    table = '''"a'b $$ %s"."new"'''
    many = ", ".join(f"c{n} int" for n in range(120))
    db.execute(f"""
        CREATE SCHEMA "a'b $$ %s";
        CREATE TABLE {table} ("x"" %I\\ $body$" int, a int, r int, "old" int, passing int, tg_op int, {many});
        SELECT cepdb.watch($t${table}$t$, $t$it's$t$, '{{insert,update}}', condition => 'passing > r AND tg_op = 6');
        INSERT INTO {table} VALUES (1, 2, 3, 4, 5, 6);
        UPDATE {table} SET c119 = 7
    """)
    found = events(db, "type, jsonb_strip_nulls(attrs)")
    attributes = {'x" %I\\ $body$': 1, "a": 2, "r": 3, "old": 4, "passing": 5, "tg_op": 6}
    assert found == [("it's", attributes), ("it's", attributes | {"c119": 7})]


def test_a_partitioned_table_is_seen_by_every_way_in(db):
    db.execute(f"""{TABLE} PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF pos FOR VALUES FROM (0) TO (10);
        {ALL_CHANGES};
        CREATE TABLE high (geom geometry, speed int, at timestamptz, id int NOT NULL);
        ALTER TABLE pos ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
        INSERT INTO pos (id) VALUES (1); INSERT INTO low (id) VALUES (2); INSERT INTO high (id) VALUES (11);
        UPDATE pos SET id = 12 WHERE id = 2;
        SELECT cepdb.unwatch('pos'), cepdb.watch('low');
        INSERT INTO pos (id) VALUES (3), (13)
    """)
    moved = [("delete", 2), ("insert", 12)]
    assert events(db, "op, attrs->'id'") == [("insert", 1), ("insert", 2), ("insert", 11), *moved, ("insert", 3)]


def test_rows_applied_by_logical_replication_are_captured_once(db, cluster, empty_dsn, connect):
    def wait_for(count):
        deadline = time.monotonic() + 60
        while len(queued(db)) < count and time.monotonic() < deadline:
            time.sleep(0.02)

    publisher = connect(empty_dsn)
    publisher.execute(f"{TABLE}; INSERT INTO pos VALUES (1); CREATE PUBLICATION feed FOR TABLE pos")
    publisher.execute("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
    db.execute(f"{TABLE}; {ALL_CHANGES}")
    db.execute(f"CREATE SUBSCRIPTION feed CONNECTION '{empty_dsn}' PUBLICATION feed WITH (create_slot = false)")
    try:
        wait_for(1)
        publisher.execute(
            "INSERT INTO pos VALUES (2); UPDATE pos SET speed = 1 WHERE id = 2; DELETE FROM pos WHERE id = 1"
        )
        wait_for(4)
    finally:
        db.execute("DROP SUBSCRIPTION feed")
    assert events(db, "op, attrs->'id'") == [("insert", 1), ("insert", 2), ("update", 2), ("delete", 1)]
    assert queued(db) == events(db, "id")


def test_enabling_all_triggers_captures_nothing_twice(db):
    db.execute(f"{TABLE}; {ALL_CHANGES}; ALTER TABLE pos ENABLE TRIGGER ALL; INSERT INTO pos VALUES (1)")
    assert len(queued(db)) == 1


def test_unwatching_and_dropping_leave_nothing_behind(db):
    db.execute(f"{TABLE}; CREATE TABLE gone (id int); SELECT cepdb.watch('gone'); DROP TABLE gone")
    assert rows(db, "TABLE cepdb.watches") == []
    db.execute("SELECT cepdb.watch('pos', 'A'), cepdb.watch('pos', 'B'), cepdb.unwatch('pos', 'A')")
    db.execute("INSERT INTO pos VALUES (1); SELECT cepdb.unwatch('pos'); INSERT INTO pos VALUES (2)")
    assert events(db, "type") == ["B"]
    assert value(db, r"SELECT count(*) FROM pg_proc WHERE proname ~ '^_watch_\d'") == 0


def test_a_mistaken_watch_is_refused_with_its_cause(db):
    db.execute(f"{TABLE}; CREATE VIEW seen AS TABLE pos; CREATE TABLE two (a geometry, b geography)")
    for call, message in {
        "watch('seen')": "not a permanent table",
        "watch('cepdb.events')": "own tables",
        "watch('two')": "several geometry columns: a, b",
        "watch('pos', time_column => 'when')": 'no column "when"',
        "watch('pos', time_column => 'geom')": "not a time",
        "watch('pos', geom_column => 'speed')": "not a geometry",
        "watch('pos', columns => '{id,nope}')": 'no column "nope"',
        "watch('pos', lon_column => 'speed')": "both lon_column and lat_column",
        "watch('pos', on_change => '{upsert}')": "insert, update and delete",
        "watch('pos', condition => 'nope > 1')": '"nope" does not exist',
        "watch('pos', condition => 'speed')": "boolean",
        "watch('pos', condition => 'true) IS TRUE FROM pos; DROP TABLE two; SELECT (true')": "not a test",
        "unwatch('pos')": "not watched",
    }.items():
        with pytest.raises(psycopg.Error, match=message):
            db.execute(f"SELECT cepdb.{call}")
    assert rows(db, "TABLE cepdb.watches") == rows(db, "TABLE two") == []


def test_watches_survive_dump_and_restore(db, dsn, cluster, connect):
    db.execute(f"""
        CREATE TABLE pos (junk int, id int PRIMARY KEY, at timestamptz, geom geometry);
        ALTER TABLE pos DROP junk;
        INSERT INTO pos VALUES (1, '2001-06-01Z');
        {ALL_CHANGES};
        INSERT INTO pos VALUES (2, '2002-06-01Z')
    """)
    with scratch_database(cluster) as target:
        copy_database(cluster, dsn, target)
        restored = connect(target)
        assert rows(restored, "SELECT source::text, stale FROM cepdb.watches") == [("pos", False)]
        restored.execute("ALTER TABLE pos RENAME at TO seen; INSERT INTO pos VALUES (3, '2003-06-01Z')")
        restored.execute("CALL cepdb.backfill('pos')")
        assert events(restored, YEAR) == ["2002", "2003", "2001"]
        assert queued(restored) == events(restored, "id")

"""A packed watch stores the very events that an ordinary one does, in blocks."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cepdb.worker.housekeeping import Housekeeper
from tests.packed.twins import EVENTS, TABLE, reports
from tests.servers import scratch_database
from tests.sql.queries import column, copy_database, events, queued, rows, value
from tests.sql.test_capture import subtransaction_ids
from tests.sql.test_sequencer import peak_megabytes
from tests.worker.stage import at

pytestmark = pytest.mark.unpacked

WATCH = "SELECT cepdb.watch('pos', 'P', time_column => 'at', packed => true)"
BAD_ROWS = "SELECT bad_rows FROM cepdb.status"
KINDS = """
    CREATE TYPE mood AS ENUM ('calm', 'cross'); CREATE DOMAIN codes AS int[];
    CREATE TABLE pos (id int, at timestamptz, kind text, geom geometry, "100% 'odd'" char(4), exact numeric, rough real,
                      flag boolean, doc jsonb, raw json, bits bytea, list text[], codes codes, span interval, day date,
                      mood mood)"""
ROWS_OF_KINDS = """
    INSERT INTO pos
    SELECT n, timestamptz '2024-01-01Z' + n * interval '1.25 s', (ARRAY['A', '', NULL])[1 + mod(n, 3)],
           CASE WHEN mod(n, 5) > 0 THEN ST_Point(n / 100.0, 1) END, 'é', n / 8.0,
           (ARRAY['NaN', '1e30', '0.1'])[1 + mod(n, 3)]::real, nullif(mod(n, 3), 2) = 1,
           (ARRAY['null', '{{"a": [1]}}', '7', NULL])[1 + mod(n, 4)]::jsonb, '{{"b": 1, "b": 2}}', '\\x00ff',
           CASE WHEN mod(n, 2) = 0 THEN array_fill('x'::text, ARRAY[mod(n, 3)]) END, ARRAY[n, NULL], '1 day',
           '2024-02-29', 'calm'
    FROM generate_series({}, {}) n"""


def blocks(db):
    return column(db, "SELECT size FROM cepdb._blocks ORDER BY last_id")


@pytest.mark.parametrize(
    ("shape", "arguments", "change"),
    [
        ("", "", ""),
        ("", ", type_column => 'kind', condition => 'mod(id, 7) > 0'", ""),
        ("", ", columns => '{}', lon_column => 'exact', lat_column => 'rough'", ""),
        ("", "", "ALTER TABLE pos ADD old int DEFAULT 1; ALTER TABLE pos RENAME flag TO sign"),
        ("; SELECT cepdb.configure('timezone', 'Asia/Tokyo')", "", ""),
        ("PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF pos DEFAULT", "", ""),
    ],
    ids=["plain", "a condition and types", "no attributes", "altered", "another zone", "partitioned"],
)
def test_every_kind_of_value_and_change_gives_the_same_events(twins, shape, arguments, change):
    twins.execute(f"{KINDS} {shape}")
    twins.watch(f"'P', '{{insert,update,delete}}', 'at'{arguments}")
    twins.execute(f"SET timezone = 'America/Lima'; {change}")
    twins.execute("; ".join(ROWS_OF_KINDS.format(*ids) for ids in [(1, 1), (2, 3), (4, 100)]))
    twins.execute("UPDATE pos SET at = at + '1 h' WHERE id = 1; UPDATE pos SET exact = 0 WHERE id < 10")
    twins.execute("DELETE FROM pos WHERE id < 4")
    captured = twins.same(EVENTS)
    twins.same(BAD_ROWS)
    assert {event[-1] for event in captured} == {"insert", "update", "delete"}

    twins.packed.settle()
    assert rows(twins.packed.db, EVENTS) == captured
    assert (sum(blocks(twins.packed.db)), rows(twins.packed.db, "TABLE cepdb.events")) == (len(captured), [])


@pytest.mark.parametrize(
    ("name", "values", "bad"),
    [
        ("at", [None, "infinity", "0001-01-01 BC"], 3),
        ("geom", ["POINT(1 91)", "POINT(NaN 1)", "POINT(180.0000000001 0)", "POINT EMPTY", "POINT Z(1 2 3)", None], 2),
        ("geom", ["SRID=3857;POINT(55660 55661)", "LINESTRING(0 0, 1 1)", "CIRCULARSTRING(0 0, 1 1, 2 0)"], 0),
        ("geom", ['{"type": "Polygon", "coordinates": [[[0, 0], [1, 1], [0, 0]]]}', "SRID=999;POINT(1 2)"], 2),
        ("note", ["x" * 1500, "y" * 3000, "z" * 900_000], 2),
    ],
)
def test_odd_rows_among_good_ones_are_mended_and_counted_as_ever(twins, name, values, bad):
    twins.execute(f"{TABLE}; ALTER TABLE pos ADD note text, ALTER at SET DEFAULT '2024-01-01Z'")
    twins.execute("SELECT cepdb.configure('max_event_bytes', '2000')")
    twins.watch()
    good = {"at": "2024-01-02Z", "geom": "POINT(1 2)", "note": "fine"}[name]
    for some in [[good, *values, good], *([odd] for odd in values), *([good, odd] for odd in values)]:
        given = json.dumps([{name: each} for each in some]).replace("'", "''")
        twins.execute(f"INSERT INTO pos ({name}) SELECT {name} FROM json_populate_recordset(NULL::pos, '{given}')")
    twins.packed.settle()
    assert len(twins.same(EVENTS.replace("late", "false"))) == 2 + 4 * len(values)
    assert twins.same(BAD_ROWS) == [(3 * bad,)]


@pytest.mark.parametrize("kind", ["text", "varchar(9)", "char(3)"])
@pytest.mark.parametrize("odd", ["'B', 1", "'', 1", "NULL, 1", "'B', 1e4000"], ids=["none", "empty", "null", "large"])
def test_the_type_column_is_an_attribute_as_ever(twins, kind, odd):
    twins.execute(f"CREATE TABLE pos (at timestamptz DEFAULT '2024-01-01Z', kind {kind}, n numeric)")
    twins.execute("SELECT cepdb.configure('max_event_bytes', '2000')")
    twins.watch("'P', time_column => 'at', type_column => 'kind'")
    twins.execute(f"INSERT INTO pos (kind, n) VALUES ('A', 1), ({odd}), ('A', 2)")
    assert len(twins.same(EVENTS)) == 3
    twins.same(BAD_ROWS)
    twins.packed.define(r="EVENT ORDER(A a, A b) PER kind WHERE a.kind = 'A' WITHIN 1 h")
    twins.packed.db.execute("INSERT INTO pos (kind, n) VALUES ('A', 3), ('A', 4)")
    assert twins.packed.found() == [[4, 5]]
    assert column(twins.packed.db, "SELECT attrs ->> 'kind' FROM cepdb.events") == ["A", "A"]
    is_left_out = value(twins.packed.db, "SELECT NOT attrs ? 'kind' FROM cepdb._blocks WHERE last_id = 5")
    assert is_left_out == (kind != "char(3)")


def test_of_two_names_that_differ_in_case_a_rule_reads_the_same_one(twins):
    twins.execute('CREATE TABLE pos (at timestamptz, "KIND" text, "Kind" text)')
    twins.watch("'P', time_column => 'at', type_column => 'KIND'")
    twins.packed.define(r="EVENT (A a) WHERE a.kind = 'A'")
    twins.execute("INSERT INTO pos SELECT '2024-01-01Z', 'A', 'other' FROM generate_series(1, 200)")
    assert len(twins.packed.found()) == 200


def test_a_table_of_more_columns_than_a_function_takes_arguments_is_packed(twins):
    twins.execute(f"CREATE TABLE pos (at timestamptz, {', '.join(f'c{n} int DEFAULT {n}' for n in range(120))})")
    twins.watch()
    twins.execute("INSERT INTO pos (at) VALUES ('2024-01-01Z'), ('2024-01-02Z')")
    assert [len(json.loads(event[6])) for event in twins.same(EVENTS)] == [121, 121]
    assert blocks(twins.packed.db) == [2]


@pytest.mark.parametrize("count", [10_000, 25_000])
def test_a_large_statement_keeps_its_order_in_full_blocks_of_under_50_bytes_an_event(db, count):
    db.execute(f"{TABLE}; {WATCH}; SET work_mem = '64kB'; {reports(1, count, order='n DESC')}")
    assert events(db, "id, (attrs -> 'id')::int") == [(n, n) for n in range(1, count + 1)]
    assert (blocks(db)[:5], queued(db)) == ([2000] * 5, list(range(1, count + 1)))
    assert value(db, "SELECT pg_total_relation_size('cepdb._blocks')") < 50 * count


def test_large_rows_make_small_blocks(db):
    db.execute("CREATE TABLE pos (at timestamptz, note text); ALTER TABLE pos ALTER note SET STORAGE EXTERNAL")
    db.execute(f"{WATCH}; INSERT INTO pos SELECT now(), repeat('x', 1000000) FROM generate_series(1, 20)")
    assert max(blocks(db)) <= 8
    assert events(db, "length(attrs ->> 'note')") == [1_000_000] * 20


def test_small_statements_use_up_no_subtransaction_ids(db):
    db.execute(f"{TABLE}; {WATCH}")
    statements = f"DO $$ BEGIN FOR i IN 1..100 LOOP {reports(1, 1)}; {reports(1, 3)}; END LOOP; END $$"
    assert subtransaction_ids(db, statements) < 50
    assert len(queued(db)) == 400


@pytest.mark.parametrize("step", [3, 100], ids=["interleaved", "far apart"])
def test_events_are_found_by_id_although_other_writers_drew_ids_in_between(db, step):
    db.execute(f"{TABLE}; {WATCH}; ALTER SEQUENCE cepdb.events_id_seq INCREMENT {step}; {reports(1, 500)}")
    db.execute(f"ALTER SEQUENCE cepdb.events_id_seq RESTART 2; {reports(501, 1000)}")
    stored = dict(events(db, "id, attrs -> 'id'"))
    assert list(stored.values()) == [row for n in range(1, 501) for row in (n, n + 500)]
    asked = [0, 2**63 - 1, *(event + offset for event in [*list(stored)[::83], max(stored)] for offset in (-1, 0, 1))]
    found = "SELECT n, (SELECT attrs -> 'id' FROM cepdb.event(n)) FROM unnest(%s::bigint[]) n"
    assert dict(rows(db, found, asked)) == {event: stored.get(event) for event in asked}
    assert value(db, "SELECT max(last_id - first_id) < cepdb._block_span() FROM cepdb._blocks")


def test_concurrent_writers_lose_and_repeat_nothing(packed, connect):
    packed.db.execute(f"{TABLE}; {WATCH}")
    packed.define(r="EVENT (P p) WHERE p.kmh = 0")

    def write(size):
        writer = connect(packed.dsn)
        for first in range(0, 12 * size, size):
            writer.execute(reports(first, first + size - 1))
            if size == 1:
                Housekeeper(packed.dsn).run_once()

    with packed.worker(), ThreadPoolExecutor() as pool:
        list(pool.map(write, [1, 60, 60, 900, 900]))
        packed.settle()
    assert sorted(events(packed.db, "(attrs -> 'id')::int")) == column(packed.db, "SELECT id FROM pos ORDER BY 1")
    listed = column(packed.db, "SELECT (attrs -> 'id')::int FROM cepdb.events ORDER BY 1")
    assert listed == column(packed.db, "SELECT id FROM pos WHERE kmh = 0 ORDER BY 1")
    assert len(packed.listed("id")) == len(listed)


def test_a_period_includes_both_ends_and_every_kind_of_event(packed):
    db = packed.db
    db.execute(f"{TABLE}; {WATCH}; {reports(0, 4)}; {reports(5, 5)}")
    packed.emit("DIRECT", 3)
    between = "SELECT id FROM cepdb.events_between(%s, %s) ORDER BY id"
    assert column(db, between, at(3), at(5)) == [4, 5, 6, 7]
    assert (column(db, between, None, at(0)), column(db, between, at(5), None)) == ([1], [6])
    assert rows(db, "SELECT type, op, ST_AsEWKT(geom), attrs FROM cepdb.event(6)") == [
        ("P", "insert", "SRID=4326;POINT(0.25 0.5)", {"id": 6, "van": 5, "kmh": 84, "at": "2024-01-01T00:00:05+00:00"})
    ]
    assert column(db, "SELECT packed FROM cepdb.watches") == [True]


@pytest.mark.parametrize("count", [1, 2])
def test_the_space_cannot_change_once_a_packed_event_is_stored(db, count):
    db.execute(f"{TABLE}; {WATCH}; {reports(1, count)}")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        db.execute("SELECT cepdb.configure('space', 'plane')")


def test_points_on_a_plane_keep_their_coordinates(twins):
    twins.execute(f"SELECT cepdb.configure('space', 'plane'); {TABLE}")
    twins.watch()
    twins.execute(
        "INSERT INTO pos (at, geom) SELECT '2024-01-01Z', ST_Point(500 * n, 1e16 * n) FROM generate_series(0, 1) n"
    )
    twins.execute(
        "INSERT INTO pos (at, geom) SELECT '2024-01-01Z', ST_Point(500, n, 4326) FROM generate_series(0, 1) n"
    )
    twins.same(EVENTS)
    assert events(twins.packed.db, "ST_AsEWKT(geom)") == ["POINT(0 0)", None, "POINT(500 0)", "POINT(500 1)"]


def test_small_blocks_are_merged_once_and_keep_all_that_they_hold(packed):
    db = packed.db
    db.execute(f"{TABLE}; {WATCH}; {reports(2000, 2000)}")
    packed.settle()
    db.execute("; ".join(reports(first, first + 9) for first in range(0, 1500, 10)))
    db.execute("SELECT cepdb._sequence()")
    whole = "SELECT (id, occurred_at, late, type, geom, attrs, op, row_key)::text FROM cepdb._events_between()"
    before = set(column(db, whole))
    assert len(blocks(db)) == 151
    Housekeeper(packed.dsn).run_once()
    assert (blocks(db), set(column(db, whole))) == ([1501], before)
    assert (sum(events(db, "late")), value(db, "SELECT awaits_merging FROM cepdb._blocks")) == (1500, False)


@pytest.mark.parametrize("key", ["", "; ALTER TABLE pos DROP CONSTRAINT pos_pkey"], ids=["a key", "no key"])
def test_backfill_knows_its_rows_however_they_were_stored(twins, key):
    twins.execute(f"{TABLE}{key}; {reports(1, 2500, order='n DESC')}")
    twins.execute(f"SELECT cepdb.watch('pos', 'P', time_column => 'at'); {reports(3000, 3001)}")
    twins.watch()
    twins.execute(f"{reports(3002, 3005)}; {reports(3006, 3006)}")
    twins.execute("CALL cepdb.backfill('pos'); CALL cepdb.backfill('pos')")
    assert len(twins.same(EVENTS)) == 2507
    assert blocks(twins.packed.db) == [4, 2000, 500]


def test_a_reader_sees_packed_events_without_the_right_to_use_postgis(db, dsn, new_role, connect):
    reader, emitter = connect(dsn, new_role()), connect(dsn, new_role())
    db.execute(f"{TABLE}; {WATCH}; {reports(1, 2)}; {reports(3, 3)}; REVOKE USAGE ON SCHEMA public FROM PUBLIC")
    for role, level in [(reader, "read"), (emitter, "emit")]:
        db.execute("SELECT cepdb.grant_access(%s, %s)", [role.info.user, level])
    assert rows(reader, EVENTS) == rows(db, EVENTS)
    assert value(reader, "SELECT count(geom) FROM cepdb.event(2)") == 1
    for query in [EVENTS, "SELECT cepdb.event(1)"]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            emitter.execute(query)


def test_an_ordinary_owner_captures_by_every_way_and_reads_nothing(db, dsn, new_role, connect):
    owner = connect(dsn, new_role())
    db.execute(f"{TABLE}; ALTER TABLE pos OWNER TO {owner.info.user}")
    db.execute("SELECT cepdb.watch('pos', 'P', '{insert,update,delete}', 'at', packed => true)")
    for change in ["", "ALTER TABLE pos ADD extra jsonb"]:
        owner.execute(f"{change}; {reports(1, 1)}; {reports(2, 3)}; UPDATE pos SET kmh = 0; DELETE FROM pos")
    assert (len(queued(db)), blocks(db)) == (18, [2, 3, 2, 3])
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        owner.execute(EVENTS)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="same length"):
        owner.execute("""SELECT cepdb._store_block('insert', 'P', NULL, ARRAY[now()], NULL, NULL, NULL, '{"a": [1, 2]}',
                                                   NULL, NULL, NULL)""")


def test_a_restored_database_has_each_event_once_and_goes_on(packed, cluster, connect, cli):
    packed.db.execute(f"{TABLE}; {WATCH}")
    packed.define(r="EVENT ORDER(P a, P b) PER van WHERE a.kmh = 37 WITHIN 8 s")
    packed.db.execute(reports(1, 104))
    assert packed.found() == [[1, 8]]
    packed.db.execute(reports(105, 105))
    with scratch_database(cluster) as target:
        copy_database(cluster, packed.dsn, target)
        restored = connect(target)
        assert (rows(restored, EVENTS), queued(restored)) == (rows(packed.db, EVENTS), [105])
        restored.execute(reports(106, 110))
        cli("worker", "--drain", "--dsn", target, check=True)
        assert column(restored, "SELECT id FROM cepdb.events ORDER BY id") == [1, 8, 102, 109]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_packing_a_backlog_of_lone_events_takes_little_memory(db, dsn, connect):
    sequencer = connect(dsn)
    db.execute(f"{TABLE}; {WATCH}; {reports(1, 1)}")
    sequencer.execute("SET work_mem = '1GB'; SELECT cepdb._sequence()")
    # As if each had been stored by a statement of its own, which would take much longer.
    db.execute("""
        INSERT INTO cepdb._inbox (first_at, last_at, ids, type, attrs, op)
        SELECT at, at, ARRAY[nextval('cepdb.events_id_seq')], 'P', jsonb_build_object('n', repeat('x', 900)), 'insert'
        FROM generate_series(1, 100000) n, LATERAL (SELECT timestamptz '2024-01-02Z' + n * interval '1 s') t (at)""")
    before = peak_megabytes(sequencer)
    sequencer.execute("SELECT cepdb._sequence()")
    assert peak_megabytes(sequencer) - before < 80
    assert (sum(blocks(db)), max(blocks(db)), queued(db)) == (100_001, 2000, [])


def test_the_table_of_events_cannot_be_truncated_under_packed_ones(db):
    db.execute(f"{TABLE}; {WATCH}; {reports(1, 50)}")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="packed watches"):
        db.execute("TRUNCATE cepdb.events RESTART IDENTITY CASCADE")

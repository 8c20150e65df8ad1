"""Rules over a user's own tables, in a database that has no cepdb."""

import json
from datetime import UTC, datetime

import geopandas
import psycopg
import pytest
import shapely
from psycopg.conninfo import make_conninfo

import cepdb
from cepdb.console import authoring
from tests.pages import blocks, read
from tests.sql.queries import column, rows, value

RULE = "EVENT ENTER(PING p, ZONE z) PER boat WHERE p.knots > LOOKUP('boats', p.boat).top RETURN p.knots AS knots"
TABLES = """
    CREATE TABLE positions (id int PRIMARY KEY, boat int, at timestamptz, knots real, geom geometry(Point, 4326));
    INSERT INTO positions
    SELECT n, mod(n, 7), '2024-05-01Z'::timestamptz + mod(n * 37, 100) * interval '1 min', nullif(mod(n, 11), 3) + 0.1,
           CASE WHEN mod(n, 50) > 0 THEN ST_Point(4 + mod(n * 13, 10) / 10.0 + 0.05, 52.5, 4326) END
    FROM generate_series(300, 1, -1) n;
    CREATE TABLE harbours AS SELECT 'Dock' AS name, ST_Transform(ST_MakeEnvelope(4, 52, 4.5, 53, 4326), 3857) AS shape;
    CREATE TABLE boats (top int, boat int PRIMARY KEY); INSERT INTO boats SELECT 4, generate_series(0, 6)"""
TYPES = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'found'::regclass"

pytestmark = pytest.mark.filterwarnings("ignore:.*equal times")


@pytest.fixture
def db(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        connection.execute(TABLES)
        yield connection


@pytest.fixture
def expected(db):
    """What a frame of the same rows gives."""
    listed = rows(db, "SELECT boat, at, knots, ST_AsText(geom) FROM positions ORDER BY id")
    frame = geopandas.GeoDataFrame([row[:3] for row in listed], columns=["boat", "at", "knots"])
    frame = frame.set_geometry(shapely.from_wkt([row[3] for row in listed]))
    zones, boats = {"Dock": shapely.box(4, 52, 4.5, 53)}, {boat: {"top": 4} for boat in range(7)}
    found = summary(cepdb.detect(RULE, frame, zones=zones, lookups={"boats": boats}))
    assert len(found) > 20
    return found


def summary(matches):
    return [(m.ended_at, m.attrs, m.zones, [(e.occurred_at, e.attrs["boat"]) for e in m.events]) for m in matches]


def ask(dsn, events, **options):
    context = {"zones": cepdb.Table(dsn, "harbours"), "lookups": {"boats": cepdb.Table(dsn, "boats")}}
    return cepdb.detect(RULE, events, **context, **options)


def test_a_table_or_a_query_gives_what_a_frame_gives_however_it_spells_time_and_place(db, empty_dsn, expected):
    assert summary(ask(empty_dsn, cepdb.Table(empty_dsn, "public.positions"), batch_size=16)) == expected
    for time, place in [
        ("at AT TIME ZONE 'UTC' AS at", "ST_X(geom) AS lon, ST_Y(geom)::numeric AS lat"),
        ("extract(epoch FROM at)::bigint * 1000 AS ts", 'ST_Force3D(ST_Transform(geom, 32631)) AS "the %s place"'),
        (
            "to_char(at AT TIME ZONE 'UTC', 'FMHH24:MI') AS time, (at AT TIME ZONE 'UTC')::date AS date",
            "geom::geography",
        ),
    ]:
        query = f"SELECT boat, knots, {time}, {place}, 'PING'::char(9) AS type FROM positions ORDER BY id; "
        assert summary(ask(empty_dsn, cepdb.Query(empty_dsn, query), batch_size=64)) == expected


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE positions SET at = at + id * interval '1 us' WHERE at < '2024-05-01 01:00Z'",
        "UPDATE positions SET geom = ST_Point(4, 52, 4326), knots = 1 WHERE geom IS NULL OR knots IS NULL",
        "ALTER TABLE positions DROP CONSTRAINT positions_pkey, ALTER at TYPE timestamp USING at AT TIME ZONE 'UTC'",
        "ALTER TABLE positions ALTER at TYPE int USING extract(epoch FROM at), ALTER geom TYPE geography",
        "UPDATE positions SET at = '2024-05-01 00:50Z' WHERE id < 100",
        "UPDATE positions SET name = repeat('x', 300) WHERE id = 2",
        "UPDATE positions SET small = nullif(mod(id, 2), 0), flag = NULL, wide = NULL WHERE at > '2024-05-01 00:30Z'",
        "CREATE DOMAIN few AS int; ALTER TABLE positions ALTER small TYPE few USING nullif(mod(id, 7), 0)",
        "ALTER TABLE positions ALTER geom TYPE geometry USING ST_Point(id / 9.0, 1), ALTER boat TYPE bigint",
        "ALTER TABLE positions ALTER geom TYPE geometry; UPDATE positions SET geom = ST_Buffer(geom, 1) WHERE id = 2",
    ],
)
def test_a_table_that_is_read_in_pages_by_its_index_gives_what_a_query_gives(db, empty_dsn, change):
    db.execute(f"""ALTER TABLE positions ADD name text, ADD flag bool, ADD small int2 DEFAULT -3, ADD wide float8;
        UPDATE positions SET name = 'b' || nullif(boat, 1), flag = boat > 2, wide = id / 7.0;
        CREATE INDEX ON positions (at); {change}""")
    dsn = make_conninfo(empty_dsn, options="-c enable_sort=off")
    ties = "ctid" if "pkey" in change else "id"
    paged, whole = (
        [(match.event_ids, match.events) for match in cepdb.detect("EVENT (A a)", events, batch_size=8)]
        for events in (cepdb.Table(dsn, "positions"), cepdb.Query(dsn, f"SELECT * FROM positions ORDER BY {ties}"))
    )
    assert (len(paged), paged) == (300, whole)
    db.execute("UPDATE positions SET at = NULL WHERE id = 200")
    with pytest.raises(cepdb.CepdbError, match="row 300: the time is missing"):
        cepdb.detect("EVENT (A a)", cepdb.Table(dsn, "positions"), batch_size=8)


def test_values_keep_their_types(db, empty_dsn):
    db.execute("CREATE TYPE mood AS ENUM ('calm')")
    query = """SELECT now() AS time, 9007199254740993 AS big, 1.50 AS price, NULL::int AS none, true AS flag,
        'calm'::mood, '{"a": [1]}'::jsonb AS doc, ARRAY[1, 2] AS list, interval '1 min' AS span,
        date '2024-05-01' AS due"""
    [match] = cepdb.detect("EVENT (A a)", cepdb.Query(empty_dsn, query), time_column="time")
    plain = {"big": 2**53 + 1, "price": 1.5, "flag": True, "mood": "calm", "doc": {"a": [1]}, "list": [1, 2]}
    assert {**plain, "span": 60, "due": "2024-05-01"}.items() <= match.events[0].attrs.items()
    assert cepdb.detect("EVENT (A a)", cepdb.Query(empty_dsn, f"{query} WHERE false"), time_column="time") == []


def test_a_mistake_is_named_and_nothing_can_be_written(db, empty_dsn):
    db.execute("CREATE SEQUENCE s")
    for events, message in {
        cepdb.Table(empty_dsn, "nowhere"): 'relation "nowhere" does not exist',
        cepdb.Table(empty_dsn, "20240501"): "needs double quotes",
        cepdb.Table(empty_dsn, "boats"): "no time column",
        cepdb.Query(empty_dsn, "SELECT at, at FROM positions"): "two columns are named 'at'",
        cepdb.Query(
            empty_dsn, "SELECT nullif(at, '2024-05-01Z') AS time FROM positions"
        ): "row 298: the time is missing",
        cepdb.Query(empty_dsn, "SELECT at, nextval('s') FROM positions"): "read-only transaction",
        cepdb.Query(empty_dsn, "SELECT 1) r; COMMIT; DROP TABLE boats; SELECT * FROM (SELECT 1"): "multiple commands",
    }.items():
        with pytest.raises(cepdb.CepdbError, match=message):
            cepdb.detect("EVENT (A a)", events, batch_size=100)
    assert value(db, "SELECT count(*) FROM boats") == 7


def test_a_server_that_cannot_be_reached_gives_up_or_goes_away_is_named_as_the_cause(db, empty_dsn, tmp_path):
    positions, absent = cepdb.Table(empty_dsn, "positions"), make_conninfo(empty_dsn, host=str(tmp_path))
    hasty = make_conninfo(empty_dsn, options="-c statement_timeout=300")
    late = "SELECT to_timestamp(n) AS at, CASE WHEN n = 200 THEN {}::text END AS v FROM generate_series(1, 200) n"
    ending = late.format("pg_terminate_backend(pg_backend_pid())")
    for arguments, message in [
        ({"events": cepdb.Table(absent, "positions")}, "events: there is no connection to its database"),
        ({"events": cepdb.Table(make_conninfo(empty_dsn, dbname="none"), "t")}, 'database "none" does not exist'),
        ({"events": cepdb.Query(hasty, late.format("pg_sleep(9)"))}, "statement timeout. To allow longer"),
        ({"events": cepdb.Query(empty_dsn, ending)}, "events: .*(terminating|no) connection"),
        ({"events": positions, "zones": cepdb.Table(absent, "harbours")}, "zones: there is no connection"),
        ({"events": positions, "lookups": {"boats": cepdb.Table(absent, "boats")}}, "boats.*there is no connection"),
        ({"events": positions, "into": cepdb.Table(absent, "found")}, "found: there is no connection"),
        ({"events": positions, "into": cepdb.Table(empty_dsn, "none.found")}, 'schema "none" does not exist'),
    ]:
        with pytest.raises(cepdb.CepdbError, match=message) as raised:
            cepdb.detect("EVENT (A a) RETURN a.v AS v", **arguments)
        assert isinstance(raised.value.__cause__, psycopg.Error)
    with pytest.raises(cepdb.CepdbError, match="the dsn of a Table is text, and not a Connection"):
        cepdb.Table(db, "positions")


def test_into_writes_typed_columns_and_an_existing_table_only_when_told(db, empty_dsn, expected):
    events, found = cepdb.Table(empty_dsn, "positions"), cepdb.Table(empty_dsn, "found")
    assert ask(empty_dsn, events, into=found) == len(expected)
    types = dict(rows(db, TYPES))
    assert (types["boat"], types["knots"], types["geom"]) == ("bigint", "double precision", "geometry(Geometry,4326)")
    stored = rows(db, "SELECT ended_at, jsonb_build_object('boat', boat, 'knots', knots), zones FROM found")
    assert stored == [match[:3] for match in expected]
    assert value(db, "SELECT bool_and(ST_X(geom) < 4.5) FROM found")
    with pytest.raises(cepdb.CepdbError, match="Replace it with if_exists='replace'"):
        ask(empty_dsn, events, into=found)
    for if_exists, times in [("append", 2), ("replace", 1)]:
        ask(empty_dsn, events, into=found, if_exists=if_exists)
        assert value(db, "SELECT count(*) FROM found") == times * len(expected)
    with pytest.raises(cepdb.CepdbError, match="the rules read this table"):
        ask(empty_dsn, events, into=cepdb.Table(empty_dsn, "public.boats"), if_exists="replace")


def test_a_run_without_matches_types_its_columns_by_those_that_it_reads(db, empty_dsn):
    rule = "EVENT (PING p) PER boat WHERE p.knots > {} RETURN p.Knots AS speed, p.knots > 5 AS fast"
    events, found = cepdb.Table(empty_dsn, "positions"), cepdb.Table(empty_dsn, "found")
    assert cepdb.detect(rule.format(99), events, into=found) == 0
    cepdb.detect(rule.format(10), events, into=found, if_exists="append")
    assert rows(db, "SELECT min(boat), max(speed), bool_and(fast) FROM found") == [(0, 10.1, True)]


def test_an_array_is_jsonb_even_without_matches(db, empty_dsn):
    events = cepdb.Query(empty_dsn, "SELECT at, boat, ARRAY[boat] AS boats FROM positions")
    cepdb.detect("EVENT (A a) WHERE a.boat > 99 RETURN a.boats AS boats", events, into=cepdb.Table(empty_dsn, "found"))
    cepdb.detect(
        "EVENT (A a) RETURN a.boats AS boats", events, into=cepdb.Table(empty_dsn, "found"), if_exists="append"
    )
    assert rows(db, "SELECT DISTINCT jsonb_typeof(boats) FROM found") == [("array",)]


def test_a_columns_type_does_not_depend_on_one_runs_values(db, empty_dsn):
    rule = """EVENT (T t) RETURN t.celsius AS peak, t.n * 2 AS twice, t.n AS n, t.said AS said, t.due + 1 h AS later,
        t.code AS code"""
    query = """SELECT now() AS at, {}::numeric(4, 1) AS celsius, 1 AS n, '{}'::text AS said, now() AS due,
        '7'::text AS code"""
    options = {"into": cepdb.Table(empty_dsn, "found"), "if_exists": "append", "column_types": {"code": "number"}}
    for values in [(13.0, "2024-05-01T12:00:00Z"), (10.5, "soon")]:
        cepdb.detect(rule, cepdb.Query(empty_dsn, query.format(*values)), time_column="at", **options)
    types = {"peak": "numeric", "twice": "numeric", "n": "bigint", "said": "text", "code": "numeric"}
    assert {**types, "later": "timestamp with time zone"}.items() <= dict(rows(db, TYPES)).items()
    assert column(db, "SELECT peak FROM found") == [13, 10.5]


def test_an_append_that_does_not_fit_names_the_column_and_a_remedy_that_works(db, empty_dsn):
    def append(values, returned="t.v AS Peak"):
        events, found = cepdb.Query(empty_dsn, f"SELECT now() AS at, {values}"), cepdb.Table(empty_dsn, "found")
        return cepdb.detect(f"EVENT (T t) RETURN {returned}", events, into=found, if_exists="append")

    append("13 AS v")
    for arguments, message in [
        (["10.5 AS v"], 'column "Peak" of type bigint cannot hold .*10.5.* TYPE numeric'),
        (["'high' AS v"], 'column "Peak" of type numeric cannot hold .*high.* TYPE text'),
        (["1 AS v", "t.v AS low"], 'column "low" is missing.* bigint'),
    ]:
        with pytest.raises(cepdb.CepdbError, match=f"{message}, or replace it with if_exists='replace'") as raised:
            append(*arguments)
        db.execute(str(raised.value).partition(". Run ")[2].partition(", or")[0])
        assert append(*arguments) == 1
    assert value(db, "SELECT count(*) FROM found") == 4


def test_only_a_column_that_is_null_in_every_piece_is_warned_of(empty_dsn, recwarn):
    query = "SELECT to_timestamp(n) AS at, CASE WHEN n > {} THEN n END AS v FROM generate_series(1, 50) n"
    for last_null, found, warned in [(49, 1, False), (50, 0, True)]:
        matches = cepdb.detect(
            "EVENT (A a) WHERE a.v > 0", cepdb.Query(empty_dsn, query.format(last_null)), batch_size=8
        )
        assert (len(matches), bool(recwarn.list)) == (found, warned)


def test_a_query_may_end_with_a_semicolon_and_a_comment(empty_dsn):
    for query, text in [("'x' AS v; -- all\n-- of it\n", "x"), ("'; --' AS v", "; --")]:
        [match] = cepdb.detect("EVENT (A a) RETURN a.v AS v", cepdb.Query(empty_dsn, f"SELECT now() AS at, {query}"))
        assert match.attrs == {"v": text}


def test_into_never_replaces_a_table_that_the_run_reads_in_some_other_way(db, empty_dsn):
    db.execute("""CREATE VIEW seen AS TABLE positions; CREATE TABLE parted (LIKE positions) PARTITION BY LIST (boat);
        CREATE TABLE part PARTITION OF parted DEFAULT; INSERT INTO parted TABLE positions""")
    for events, name in [
        (cepdb.Query(empty_dsn, "SELECT * FROM positions WHERE boat = 1"), "positions"),
        (cepdb.Table(empty_dsn, "seen"), "positions"),
        (cepdb.Table(make_conninfo(empty_dsn, application_name="other"), "positions"), "positions"),
        (cepdb.Table(empty_dsn, "parted"), "part"),
        (cepdb.Table(empty_dsn, "part"), "parted"),
    ]:
        with pytest.raises(cepdb.CepdbError, match="the rules read this table"):
            cepdb.detect("EVENT (A a)", events, into=cepdb.Table(empty_dsn, name), if_exists="replace")
        assert value(db, f"SELECT count(knots) FROM {name}") > 200


def test_an_endless_date_the_end_of_a_day_and_a_system_columns_name_fail_no_run(db, empty_dsn):
    query = "SELECT now() AS at, date 'infinity' AS until, time '24:00' AS closes, 3 AS x, interval '9000000 years'"
    events = cepdb.Query(empty_dsn, query)
    rule = "EVENT (A a) RETURN a.until AS last_day, a.closes AS closes, a.x AS xmin"
    cepdb.detect(rule, events, time_column="at", into=cepdb.Table(empty_dsn, "found"))
    assert rows(db, 'SELECT last_day, closes, "attrs.xmin" FROM found') == [(None, "24:00:00", 3)]


@pytest.mark.parametrize("settling", [55, 300])
def test_one_date_in_any_piece_settles_the_order_of_day_and_month_for_all(db, empty_dsn, settling):
    query = f"""SELECT to_timestamp(n) AS at, due, jsonb_build_object('due', due) AS doc FROM generate_series(1, 300) n,
        LATERAL (SELECT CASE n WHEN {settling} THEN '25/01/2024' ELSE '02/01/2024' END) dates (due)"""
    for path in ("a.due", "a.doc.due"):
        found = cepdb.detect(f"EVENT (A a) RETURN {path} AS due", cepdb.Query(empty_dsn, query), batch_size=50)
        assert {match.attrs["due"] for match in found} == {"2024-01-02", "2024-01-25"}
        assert {match.events[0].attrs["due"] for match in found} == {"2024-01-02", "2024-01-25"}


def test_the_command_reads_tables_and_queries_and_prints_or_stores(db, empty_dsn, expected, cli, tmp_path):
    (rules := tmp_path / "r.cdl").write_text(RULE)
    command = ["detect", rules, "--dsn", empty_dsn, "--zones-table", "harbours"]
    done = cli(*command, "--table", "positions", "--lookup-table", "boats=boats:boat", "--format", "jsonl")
    assert [json.loads(line)["attrs"] for line in done.stdout.splitlines()] == [match[1] for match in expected], (
        done.stderr
    )
    query = "SELECT boat, knots, geom, at AT TIME ZONE 'Asia/Tokyo' AS at FROM positions ORDER BY id"
    more = ["--lookup-query", "boats=SELECT boat, top FROM boats", "--timezone", "Asia/Tokyo"]
    done = cli(*command, "--query", query, *more, "--into", "found", "--map", tmp_path / "map.html")
    assert (done.stdout, f"r: {len(expected)} matches" in done.stderr) == ("", True), done.stderr
    assert column(db, "SELECT ended_at FROM found") == [match[0] for match in expected]
    assert "in one way" in cli(*command).stderr


def test_the_manuals_examples_run(db, empty_dsn):
    names = {"dsn": empty_dsn}
    for example in blocks(read("docs/tables.md"), "python"):
        exec(example, names)
    assert len(names["fast"]) == value(db, "SELECT count(*) FROM positions WHERE knots > 10") > 0
    assert value(db, "SELECT count(*) FROM arrivals") == names["written"] > 0


def test_a_backtest_says_that_a_table_was_never_backfilled(dsn, cli):
    with cepdb.connect(dsn) as client, psycopg.connect(dsn, autocommit=True) as own:
        own.execute("CREATE TABLE t AS SELECT %s::timestamptz AS at", [datetime(2024, 5, 1, tzinfo=UTC)])
        client.watch("t", "PING", time_column="at")
        said = cli("backtest", "EVENT (PING p)", "--dsn", dsn).stderr
        assert ("t was never backfilled" in said, "0 matches" in said) == (True, False)
        with pytest.warns(UserWarning, match="never backfilled"):
            client.backtest("EVENT (PING p)")
        assert "never backfilled" in str(authoring.check(client, "draft", "EVENT (PING p)"))
        client.backfill("t")
        assert column(own, "SELECT awaits_backfill FROM cepdb.watches") == [False]
        assert len(list(client.backtest("EVENT (PING p)"))) == 1


def test_hemispheres_count_though_the_first_rows_have_no_fix(db, empty_dsn):
    db.execute("""
        CREATE TABLE fixes AS SELECT '2024-05-01Z'::timestamptz + n * interval '1 s' AS at, fix.*
        FROM generate_series(1, 151) n LEFT JOIN (VALUES (33.5, 'S', 70.5, 'W')) fix (lat, a, lon, b) ON n = 151
        ORDER BY n""")
    found = cepdb.detect("EVENT (P p) WHERE p.lat > 0", cepdb.Table(empty_dsn, "fixes"))
    assert [match.geom.wkt for match in found] == ["POINT (-70.5 -33.5)"]

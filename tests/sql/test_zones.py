"""Zones, defined one by one or kept in step with a table."""

import psycopg
import pytest

from tests.sql.queries import bad_rows, column, rows, value

BOW_TIE = "POLYGON((0 0, 1 1, 1 0, 0 1, 0 0))"
SQUARE = "ST_MakeEnvelope(0, 0, 1, 1)"
VERSIONS = "SELECT count(*) FROM cepdb._zone_versions"


def zones(db):
    return rows(db, "SELECT name, ST_XMax(geom), attrs FROM cepdb.zones ORDER BY id")


def test_a_reshaped_zone_keeps_its_id_and_an_unchanged_one_its_version(db):
    db.execute(f"SELECT cepdb.define_zone('a', {SQUARE}) FROM generate_series(1, 2)")
    assert value(db, VERSIONS) == 1
    first = value(db, "SELECT id FROM cepdb.zones")
    db.execute("""SELECT cepdb.define_zone('a', ST_MakeEnvelope(0, 0, 2, 2), '{"kind": "port"}')""")
    assert zones(db) == [("a", 2, {"kind": "port"})]
    assert rows(db, "SELECT id, ST_SRID(geom) FROM cepdb.zones") == [(first, 4326)]
    db.execute("SELECT cepdb.drop_zone('a')")
    assert zones(db) == []
    assert value(db, f"{VERSIONS} WHERE retired > created") == 2


def test_a_zone_is_judged_the_short_way_across_the_antimeridian(db):
    notched = "POLYGON((170 0, -170 0, -170 10, 160 10, 160 -5, 170 0))"
    assert not value(db, "SELECT ST_IsValid(%s::geometry)", notched)
    db.execute("SELECT cepdb.define_zone('pacific', %s::geometry)", [notched])
    assert column(db, "SELECT name FROM cepdb.zones") == ["pacific"]


def test_a_mistaken_zone_is_refused_with_its_cause(db):
    db.execute("SELECT cepdb.configure('max_zone_vertices', '10')")
    for call, message in {
        f"define_zone('a', '{BOW_TIE}')": "Self-intersection",
        "define_zone('a', ST_MakeEnvelope(0, 100, 1, 101))": "impossible",
        "define_zone('a', ST_Buffer(ST_Point(0, 0), 1))": "33 vertices",
        "define_zone('a', NULL)": "no shape",
        f"define_zone('', {SQUARE})": "needs a name",
        f"define_zone('a', {SQUARE}, '[]')": "JSON object",
        "drop_zone('a')": "no zone named",
    }.items():
        with pytest.raises(psycopg.Error, match=message):
            db.execute(f"SELECT cepdb.{call}")
    assert zones(db) == []


def test_zones_follow_their_table(db):
    db.execute(f"""
        CREATE TABLE area (id int PRIMARY KEY, label text, shape geometry, max int);
        INSERT INTO area VALUES (1, 'a', {SQUARE}, 5), (2, 'a', {SQUARE}, 6), (3, 'bad', '{BOW_TIE}', 7);
        SELECT cepdb.watch_zones('area', 'label', 'shape'), cepdb.watch_zones('area', 'label', 'shape')
    """)
    assert zones(db) == [("a", 1, {"id": 1, "max": 5}), ("a", 1, {"id": 2, "max": 6})]
    assert bad_rows(db) == 2
    db.execute("UPDATE area SET max = max WHERE id < 3")
    assert value(db, VERSIONS) == 2

    db.execute(f"""
        UPDATE area SET shape = ST_MakeEnvelope(0, 0, 2, 2), label = 'b' WHERE id = 1;
        DELETE FROM area WHERE id = 2;
        ALTER TABLE area RENAME shape TO outline;
        INSERT INTO area VALUES (4, 'c', {SQUARE}, 8);
        UPDATE area SET id = 5 WHERE id = 4
    """)
    assert zones(db) == [("b", 2, {"id": 1, "max": 5}), ("c", 1, {"id": 5, "max": 8})]
    with pytest.raises(psycopg.Error, match="comes from a watched table"):
        db.execute("SELECT cepdb.drop_zone('b')")

    db.execute(f"SELECT cepdb.define_zone('mine', {SQUARE}); TRUNCATE area")
    assert zones(db) == [("mine", 1, {})]
    db.execute(f"INSERT INTO area VALUES (1, 'a', {SQUARE}); SELECT cepdb.unwatch_zones('area')")
    db.execute(f"INSERT INTO area VALUES (2, 'b', {SQUARE})")
    assert zones(db) == [("mine", 1, {})]


def test_a_table_of_zones_needs_a_key(db):
    db.execute(f"CREATE TABLE area AS SELECT n, 'a' AS name, {SQUARE} AS geom FROM generate_series(1, 2) n")
    with pytest.raises(psycopg.Error, match="no primary key"):
        db.execute("SELECT cepdb.watch_zones('area', 'name', 'geom')")
    with pytest.raises(psycopg.Error, match="several rows"):
        db.execute("SELECT cepdb.watch_zones('area', 'name', 'geom', 'name')")
    db.execute("SELECT cepdb.watch_zones('area', 'name', 'geom', 'n')")
    assert len(zones(db)) == 2


def test_the_zones_of_a_dropped_table_stay_until_they_are_dropped_or_replaced(db):
    create = f"CREATE TABLE area AS SELECT name, {SQUARE} AS geom FROM unnest('{{a,b}}'::text[]) name"
    watch = "SELECT cepdb.watch_zones('area', key_column => 'name')"
    db.execute(f"{create}; {watch}; DROP TABLE area; SELECT cepdb.drop_zone('a')")
    assert zones(db) == [("b", 1, {})]
    db.execute(f"{create}; {watch}")
    assert zones(db) == [("b", 1, {}), ("a", 1, {})]  # The zone that was there all along keeps its id.


def warnings_of(db, statement):
    found = []
    db.add_notice_handler(listener := lambda notice: found.append(notice.message_primary))
    db.execute(statement)
    db.remove_notice_handler(listener)
    return " ".join(found)


def test_a_geography_zone_is_warned_of_and_can_have_great_circles_for_edges(db):
    db.execute("CREATE TABLE seas (id int PRIMARY KEY, name text, area geography)")
    db.execute("INSERT INTO seas VALUES (1, 'sea', 'POLYGON((-60 40, -10 40, -10 50, -60 50, -60 40))')")
    covered = (
        "SELECT lat FROM cepdb.zones, unnest('{41,51}'::int[]) lat WHERE ST_Covers(geom, ST_Point(-35, lat, 4326))"
    )
    assert "are geography" in warnings_of(db, "SELECT cepdb.watch_zones('seas')")
    assert column(db, covered) == [41]
    assert warnings_of(db, "SELECT cepdb.watch_zones('seas', edges => 'spherical')") == ""
    db.execute("UPDATE seas SET name = 'ocean'")
    assert column(db, covered) == [51]
    with pytest.raises(psycopg.Error, match="short, straight or spherical"):
        db.execute("SELECT cepdb.watch_zones('seas', edges => 'round')")


def test_a_wide_box_is_warned_of_and_can_be_read_as_a_flat_map_shows_it(db):
    db.execute("CREATE TABLE bands AS SELECT 'tropics' AS name, ST_MakeEnvelope(-170, -23, 170, 23) AS geom")
    assert "short way" in warnings_of(db, "SELECT cepdb.watch_zones('bands', key_column => 'name')")
    assert warnings_of(db, "SELECT cepdb.watch_zones('bands', key_column => 'name', edges => 'straight')") == ""
    assert value(db, "SELECT max(ST_Length(edge.geom)) FROM cepdb.zones, ST_DumpSegments(geom) edge") <= 90


def test_a_circle_saved_as_a_point_is_warned_of_and_can_be_given_its_radius(db):
    db.execute("CREATE TABLE depots (name text PRIMARY KEY, radius numeric, geom geometry)")
    db.execute(f"INSERT INTO depots VALUES ('circle', 250, 'POINT(4.15 52.05)'), ('square', NULL, {SQUARE})")
    assert "no area" in warnings_of(db, "SELECT cepdb.watch_zones('depots')")
    assert warnings_of(db, "SELECT cepdb.watch_zones('depots', radius_column => 'radius')") == ""
    db.execute("INSERT INTO depots VALUES ('dot', NULL, 'POINT(4 52)'), ('later', 1000, 'POINT(4 52)')")
    radii = dict(rows(db, "SELECT name, sqrt(ST_Area(geom::geography) / pi()) FROM cepdb.zones WHERE name <> 'square'"))
    assert radii == pytest.approx({"circle": 250, "later": 1000}, rel=0.002)
    assert (len(zones(db)), bad_rows(db)) == (3, 1)


@pytest.mark.parametrize("emptying", ["TRUNCATE area", "DELETE FROM area", "TRUNCATE area RESTART IDENTITY"])
def test_a_refilled_table_keeps_its_zones_however_its_rows_are_numbered(db, emptying):
    fill = "INSERT INTO area (name, geom) SELECT 'z' || n, ST_MakeEnvelope(0, 0, n, n) FROM unnest('{%s}'::int[]) n"
    db.execute(f"CREATE TABLE area (id serial PRIMARY KEY, name text, geom geometry); {fill % '1,2,3'}")
    db.execute("SELECT cepdb.watch_zones('area')")
    ids = "SELECT name, id FROM cepdb.zones ORDER BY name"
    before = rows(db, ids)
    db.execute(f"{emptying}; {fill % '3,1,2'}")
    assert rows(db, ids) == before
    db.execute(emptying)
    db.execute(fill % "4,2,1")
    assert rows(db, ids) == [*before[:2], ("z4", 4)]

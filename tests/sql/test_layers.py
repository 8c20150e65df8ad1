"""GIS tools see each geometry with its SRID."""

import subprocess

import psycopg
import pytest

from cepdb.store.install import extension, schema
from cepdb.worker import drain
from tests.released.database import restore
from tests.released.folders import RELEASES, read
from tests.servers import reachable_directory, require_program, scratch_database
from tests.sql.queries import column, copy_database, rows, value

LAYERS = ["changes", "composite_events", "corrections", "episodes", "events", "retractions", "tokens", "zones"]
ON_A_PLANE = "SELECT cepdb.configure('space', 'plane')"
USE = """
    SELECT cepdb.configure('clock', 'events'), cepdb.define_zone('dock', 'POLYGON((0 0, 9 0, 9 9, 0 0))');
    SELECT cepdb.define_rule('stay', 'EVENT (PING p) EPISODE GAP 1 h REPORT START');
    SELECT cepdb.define_rule('silent', 'EVENT ORDER(PING p, !(PING q)) WITHIN 10 min');
    INSERT INTO cepdb.events (type, occurred_at, geom)
    VALUES ('PING', '2024-05-01 12:00Z', 'POINT(5 1)'), ('PING', '2024-05-01 12:12Z', 'POINT(5 2)')"""


def declaring(db):
    return column(
        db, "SELECT f_table_name FROM geometry_columns WHERE f_table_schema = 'cepdb' AND srid = 4326 ORDER BY 1"
    )


def described(dsn, layers):
    """What GDAL says of each layer."""
    names = [f"cepdb.{layer}" for layer in layers]
    command = [require_program("ogrinfo"), "-ro", f"PG:{dsn}"]
    done = subprocess.run([*command, *names], capture_output=True, text=True, check=True)
    return dict(zip(layers, done.stdout.split("Layer name: ")[1:], strict=True))


def test_gdal_opens_every_layer_in_wgs84(db, dsn):
    public = "SELECT f_table_name FROM geometry_columns WHERE f_table_schema = 'cepdb' AND f_table_name !~ '^_'"
    assert sorted(column(db, public)) == LAYERS
    assert declaring(db) == LAYERS
    for text in described(dsn, LAYERS).values():
        assert "Feature Count: 0" in text
        assert 'ID["EPSG",4326]' in text

    db.execute(USE)
    drain(dsn)
    db.execute("INSERT INTO cepdb.events (type, occurred_at, geom) VALUES ('PING', '2024-05-01 12:05Z', 'POINT(5 3)')")
    db.execute("SELECT cepdb.amend(1, geom => 'POINT(6 1)')")
    drain(dsn)
    for text in described(dsn, LAYERS).values():
        assert 'ID["EPSG",4326]' in text
        assert "OGRFeature" in text


def test_a_plane_declares_none_and_the_views_keep_their_grants_and_triggers(db, dsn, new_role, connect):
    reader, guest = new_role(), new_role()
    db.execute(f"SELECT cepdb.grant_access('{reader}', 'read'); GRANT SELECT (rule) ON cepdb.changes TO {guest}")
    for statement, declared in [(ON_A_PLANE, []), ("SELECT cepdb.configure('space', 'wgs84')", LAYERS)] * 2:
        db.execute(statement)
        assert declaring(db) == declared
    db.execute(f"{ON_A_PLANE}; {USE}")
    drain(dsn)
    assert column(connect(dsn, reader), "SELECT DISTINCT ST_SRID(geom) FROM cepdb.changes") == [0]
    assert value(db, "SELECT has_column_privilege(%s, 'cepdb.changes', 'rule', 'SELECT')", guest)
    assert value(db, "SELECT obj_description('cepdb.episodes'::regclass)").startswith("The open episodes")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="only acknowledged_at and note"):
        db.execute("UPDATE cepdb.composite_events SET rule = 'other'")


def test_a_restored_extension_with_a_users_view_gives_no_metres_as_degrees(cluster, empty_dsn, connect):
    db = connect(empty_dsn)
    if db.info.server_version < 180000:
        pytest.skip("before PostgreSQL 18, an extension's files must be in the server's own folder")
    with reachable_directory() as directory, scratch_database(cluster) as target:
        extension.write(directory / "extension")
        for name in (connect(dsn).info.dbname for dsn in (empty_dsn, target)):
            db.execute(f"ALTER DATABASE {name} SET extension_control_path = '$system:{directory}'")
        db = connect(empty_dsn)
        db.execute(f"CREATE EXTENSION cepdb; {ON_A_PLANE}; CREATE VIEW mine AS TABLE cepdb.changes; {USE}")
        drain(empty_dsn)
        copy_database(cluster, empty_dsn, target)
        assert column(connect(target), "SELECT DISTINCT ST_SRID(geom) FROM mine") == [0]
        db.execute("DROP VIEW mine; DROP EXTENSION cepdb")


def test_a_users_view_from_before_the_plane_gives_no_metres_as_degrees(db, dsn):
    db.execute(f"CREATE VIEW mine AS TABLE cepdb.composite_events; {ON_A_PLANE}; {USE}")
    drain(dsn)
    db.execute("UPDATE mine SET note = 'seen'")
    assert rows(db, "SELECT DISTINCT ST_SRID(geom), note FROM mine") == [(0, "seen")]
    db.execute(f"DROP VIEW mine; {ON_A_PLANE}")
    assert declaring(db) == []


def test_an_upgrade_leaves_a_view_that_a_user_builds_on_as_it_is(cluster, empty_dsn, connect):
    restore(cluster, empty_dsn, read(RELEASES[0] / "dump.sql.gz"))
    db, mine = connect(empty_dsn), "CREATE OR REPLACE VIEW mine AS SELECT id, geom FROM cepdb.composite_events"
    db.execute(mine)
    db.execute("GRANT SELECT ON cepdb.zones TO pg_monitor; COMMENT ON COLUMN cepdb.zones.name IS 'Ours'")
    db.execute("CREATE RULE kept AS ON DELETE TO cepdb.zones DO INSTEAD NOTHING")
    before = rows(db, "TABLE mine ORDER BY id")
    schema.install(empty_dsn)
    db.execute(mine)  # It would fail if geom had another type.
    assert rows(db, "TABLE mine ORDER BY id") == before
    assert db.execute("UPDATE mine SET id = id").rowcount == len(before)
    assert value(db, "SELECT has_table_privilege('pg_monitor', 'cepdb.zones', 'SELECT')")
    assert value(db, "SELECT col_description('cepdb.zones'::regclass, 2)") == "Ours"
    assert column(db, "SELECT rulename FROM pg_rules WHERE schemaname = 'cepdb' AND tablename = 'zones'") == ["kept"]
    assert declaring(db) == [layer for layer in LAYERS if layer != "composite_events"]
    for text in described(empty_dsn, ["composite_events"]).values():
        assert 'ID["EPSG",4326]' in text

    db.execute(f"DROP VIEW mine; SELECT cepdb.configure('space', 'wgs84'); {mine}")
    assert declaring(db) == LAYERS
    db.execute("UPDATE cepdb.composite_events SET note = 'seen', acknowledged_at = now()")
    assert rows(db, "SELECT DISTINCT note, acknowledged_at IS NULL FROM cepdb.composite_events") == [("seen", False)]


def test_the_older_way_of_reading_an_srid_from_a_constraint_works_too(db):
    assert db.execute("SELECT postgis_constraint_srid('cepdb', 'events', 'geom')").fetchall() == [(4326,)]

"""Installing, upgrading and removing the schema."""

import io
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from psycopg.conninfo import make_conninfo

from cepdb.errors import CepdbError
from cepdb.store.install import extension, schema, sources
from tests.servers import reachable_directory, scratch_database
from tests.sql.queries import column, copy_database, events, queued, rows, value

USE = """
    CREATE TABLE public.t (name text PRIMARY KEY, lon float8, lat float8);
    SELECT cepdb.watch('public.t', lon_column => 'lon', lat_column => 'lat');
    INSERT INTO public.t VALUES ('a', 1, 2);
    SELECT cepdb.emit('A', geom => 'SRID=3857;POINT(1 2)'), cepdb.define_zone('z', 'POINT(1 2)')
"""


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Calling it turns the package into a later release, with one more revision."""

    def switch():
        migrations = shutil.copytree(sources.MIGRATIONS, tmp_path / "migrations")
        (migrations / "versions" / "9000_next.py").write_text(
            f"from alembic import op\nrevision, down_revision = '9000', '{sources.revisions()[-1]}'\n"
            "def upgrade(): op.execute(\"ALTER TABLE cepdb.events ADD novelty text DEFAULT ' :a 5% %s'\")\n"
        )
        monkeypatch.setattr(sources, "MIGRATIONS", migrations)
        monkeypatch.setattr(sources, "release", lambda: "99.0.0")

    return switch


def test_an_ordinary_role_installs_with_postgis_in_any_schema(cluster, new_role, connect):
    role = new_role()
    with scratch_database(cluster, "template1") as dsn:
        admin = connect(dsn)
        admin.execute(f"GRANT CREATE ON DATABASE {admin.info.dbname} TO {role}; GRANT ALL ON SCHEMA public TO {role}")
        with pytest.raises(CepdbError, match="have a superuser run: CREATE EXTENSION postgis"):
            schema.install(make_conninfo(dsn, user=role))
        admin.execute('CREATE SCHEMA "My GIS"; CREATE EXTENSION postgis SCHEMA "My GIS"')
        admin.execute(f'GRANT USAGE ON SCHEMA "My GIS" TO {role}')
        schema.install(make_conninfo(dsn, user=role))
        user = connect(dsn, role)
        user.execute(f"SET search_path = ''; {USE}")
        assert events(user, '"My GIS".ST_SRID(geom)') == [4326, 4326]


def test_installers_at_once_all_succeed_and_create_postgis(cluster, connect):
    with scratch_database(cluster, "template1") as dsn, ThreadPoolExecutor() as pool:
        list(pool.map(schema.install, [dsn] * 3))
        assert schema.is_current(connect(dsn))


def test_the_printed_script_installs_and_leaves_the_session_as_it_was(cluster, empty_dsn, cli, connect):
    db = connect(empty_dsn)
    assert not schema.is_current(db)
    with pytest.raises(CepdbError, match="not installed"):
        schema.require(db)
    show = "SELECT current_setting('search_path'), current_setting('lock_timeout'), current_user;"
    script = cli("install", "--sql", check=True).stdout
    psql = [cluster.program("psql"), "-XAtq1", "-v", "ON_ERROR_STOP=1", "-f", "-", empty_dsn]
    shown = subprocess.run(psql, input=show + script + show + script + show, capture_output=True, text=True, check=True)
    assert len(set(shown.stdout.splitlines())) == 1
    schema.require(db)


def test_the_script_is_ascii_so_that_any_database_encoding_takes_it():
    assert [line for line in schema.script().splitlines() if not line.isascii()] == []


def test_an_upgrade_keeps_data_and_owner_and_lets_writers_by(empty_dsn, new_role, connect, next_release, monkeypatch):
    role, db = new_role(), connect(empty_dsn)
    db.execute(f"CREATE SCHEMA cepdb AUTHORIZATION {role}")
    schema.install(make_conninfo(empty_dsn, user=role))
    db.execute(USE)
    next_release()
    with pytest.raises(CepdbError, match="older than"):
        schema.require(db)

    with ThreadPoolExecutor() as pool, connect(empty_dsn) as holder:
        holder.execute("BEGIN; SELECT cepdb.emit('HELD')")
        upgrade = pool.submit(schema.install, empty_dsn)
        while not (upgrade.done() or value(db, "SELECT count(*) FROM pg_locks WHERE NOT granted")):
            time.sleep(0.01)
        db.execute("INSERT INTO t VALUES ('b')")
    upgrade.result()
    assert schema.is_current(db)
    assert column(db, "SELECT novelty FROM cepdb.events") == [" :a 5% %s"] * 4
    owners = "SELECT DISTINCT proowner::regrole::text FROM pg_proc WHERE pronamespace = 'cepdb'::regnamespace"
    assert column(db, f"{owners} AND proname !~ '^_watch_'") == [role]

    monkeypatch.undo()
    for refusing in (lambda: schema.require(db), lambda: schema.install(empty_dsn)):
        with pytest.raises(CepdbError, match="newer than"):
            refusing()


def test_uninstalling_removes_triggers_but_nothing_of_the_users(db, dsn):
    db.execute(
        f"{USE}; CREATE VIEW report AS TABLE cepdb.zones; CREATE TABLE notes (id bigint REFERENCES cepdb.events)"
    )
    with pytest.raises(CepdbError, match=r"depend on it: constraint notes_id_fkey on table notes, view report"):
        schema.uninstall(dsn)
    db.execute("DROP VIEW report; DROP TABLE notes")
    schema.uninstall(dsn)
    schema.uninstall(dsn)
    db.execute("INSERT INTO t VALUES ('b')")
    assert rows(db, "SELECT to_regnamespace('cepdb'), count(*) FROM t") == [(None, 2)]


def test_alembic_reads_the_installed_revision_and_leaves_applying_to_install(dsn):
    config = Config(stdout=io.StringIO())
    config.set_main_option("script_location", str(sources.MIGRATIONS))
    config.set_main_option("sqlalchemy.url", dsn.replace("postgresql:", "postgresql+psycopg:"))
    command.current(config)
    assert config.stdout.getvalue() == f"{sources.revisions()[-1]} (head)\n"
    with pytest.raises(CommandError, match="cepdb install"):
        command.upgrade(config, "head")


def test_the_extension_survives_dump_restore_and_update(cluster, empty_dsn, connect, new_role, next_release):
    db = connect(empty_dsn)
    if db.info.server_version < 180000:
        pytest.skip("before PostgreSQL 18, an extension's files must be in the server's own folder")
    with reachable_directory() as directory, scratch_database(cluster) as target:
        extension.write(directory / "extension")
        for dsn in (empty_dsn, target):
            name = connect(dsn).info.dbname
            db.execute(f"ALTER DATABASE {name} SET extension_control_path = '$system:{directory}'")
        db, reader = connect(empty_dsn), new_role()
        db.execute(f"CREATE EXTENSION cepdb; SELECT cepdb.grant_access('{reader}', 'read'); {USE}")
        db.execute("SELECT cepdb.configure('clock', 'events')")
        with pytest.raises(psycopg.errors.DependentObjectsStillExist):
            db.execute("DROP EXTENSION cepdb")

        copy_database(cluster, empty_dsn, target)
        restored = connect(target)
        kept = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'cepdb'::regnamespace AND relkind = 'r'"
        for table in column(db, kept):
            assert column(restored, f"SELECT t::text FROM {table} t") == column(db, f"SELECT t::text FROM {table} t")
        restored.execute("INSERT INTO t VALUES ('b'); SELECT cepdb.define_zone('y', 'POINT(1 2)')")
        assert queued(restored) == events(connect(target, reader), "id") == [1, 2, 3]

        next_release()
        with pytest.raises(CepdbError, match="ALTER EXTENSION"):
            schema.install(target)
        extension.write(directory / "extension")
        restored.execute("ALTER EXTENSION cepdb UPDATE")
        assert schema.is_current(restored)
        schema.uninstall(target)
        assert column(restored, "SELECT extname FROM pg_extension WHERE extname = 'cepdb'") == []

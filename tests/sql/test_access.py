"""Each role can do what its level says, and no more."""

import psycopg
import pytest
from psycopg.errors import InsufficientPrivilege

from cepdb.store.install import schema, sources
from tests.servers import scratch_database
from tests.sql.queries import column, copy_database, events, rows, value

RELATIONS = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'cepdb'::regnamespace"
PUBLIC_RELATIONS = f"{RELATIONS} AND relkind IN ('r', 'v') AND relname !~ '^_'"
ROUTINES = "SELECT proname FROM pg_proc WHERE pronamespace = 'cepdb'::regnamespace"
CONVERSIONS = {"_as_type", "_from_micros", "_srid", "_to_micros", "_unpack_geom", "_zones_of"}
WRITES = [
    "SELECT cepdb.configure('clock', 'events')",
    "SELECT cepdb.define_zone('z', 'POINT(0 0)')",
    "SELECT cepdb.grant_access(current_user, 'admin')",
    "UPDATE cepdb.events SET type = 'B'",
    "DELETE FROM cepdb._inbox",
]
EMITS = ["SELECT cepdb.emit('A', geom => 'POINT(0 100)')", "INSERT INTO cepdb.events (type) VALUES ('A')"]


@pytest.fixture
def granted(db, dsn, new_role, connect):
    """`granted(level)` is the connection of a new role with that level."""

    def create(level):
        role = new_role()
        db.execute("SELECT cepdb.grant_access(%s, %s)", [role, level])
        return connect(dsn, role)

    return create


def assert_refused(connection, statements):
    for statement in statements:
        with pytest.raises(InsufficientPrivilege):
            connection.execute(statement)


def test_public_gets_only_the_functions_that_convert_a_views_values(db, new_role):
    db.execute("CREATE TABLE t (name text PRIMARY KEY, geom geometry); SELECT cepdb.watch('t'), cepdb.watch_zones('t')")
    role = new_role()
    assert not value(db, "SELECT has_schema_privilege(%s, 'cepdb', 'USAGE, CREATE')", role)
    assert set(column(db, f"{ROUTINES} AND has_function_privilege(%s, oid, 'EXECUTE')", role)) == CONVERSIONS
    assert column(db, f"{ROUTINES} AND proname = ANY (%s) AND prosecdef", list(CONVERSIONS)) == []
    assert column(db, f"{RELATIONS} AND relkind <> 'i' AND has_table_privilege(%s, oid, 'SELECT, INSERT')", role) == []


def test_read_sees_every_public_view_and_cannot_write(db, granted):
    db.execute("CREATE TABLE t (id int); SELECT cepdb.watch('t')")
    reader = granted("read")
    schema.require(reader)
    for relation in column(db, PUBLIC_RELATIONS):
        assert len(rows(reader, f"TABLE {relation}")) == len(rows(db, f"TABLE {relation}"))
    assert_refused(reader, [*WRITES, *EMITS, "TABLE cepdb._inbox"])
    assert column(reader, f"{RELATIONS} AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE')") == []
    assert column(
        reader, f"{ROUTINES} AND prosecdef AND provolatile = 'v' AND has_function_privilege(oid, 'EXECUTE')"
    ) == ["wait"]


def test_emit_stores_events_and_cannot_define_or_read(db, granted):
    emitter = granted("emit")
    schema.require(emitter)
    for statement in EMITS:
        emitter.execute(statement)
    with emitter.cursor().copy("COPY cepdb.events (type, occurred_at, geom, attrs) FROM STDIN (FORMAT csv)") as copy:
        copy.write("A,,POINT(1 2),\n")
    assert events(db, "type") == ["A"] * 3
    forged = "INSERT INTO cepdb.events (type, backfilled) VALUES ('A', true)"
    assert_refused(emitter, [*WRITES, forged, *(f"TABLE {relation}" for relation in column(db, PUBLIC_RELATIONS))])
    assert set(column(emitter, f"{ROUTINES} AND has_function_privilege(oid, 'EXECUTE')")) == {
        "emit",
        "wait",
        "_installed",
        *CONVERSIONS,
    }


def test_admin_does_everything_to_tables_of_its_own(db, granted):
    admin = granted("admin")
    db.execute(f"CREATE TABLE theirs (id int); GRANT CREATE ON SCHEMA public TO {admin.info.user}")
    for statement in [*WRITES, *EMITS]:
        admin.execute(statement)
    admin.execute("""
        CREATE TABLE mine (name text PRIMARY KEY, geom geometry); INSERT INTO mine VALUES ('a', 'POINT(1 2)');
        SELECT cepdb.watch('mine', condition => 'ST_X(geom) > 0'), cepdb.watch_zones('mine');
        CALL cepdb.backfill('mine'); SELECT cepdb.unwatch('mine'), cepdb.unwatch_zones('mine')
    """)
    assert events(admin, "type") == ["A", "A", "mine"]
    assert_refused(admin, ["SELECT cepdb.watch('theirs')", "CREATE TABLE cepdb.extra ()"])


def test_levels_add_up_and_are_revoked_one_or_all(db, granted):
    user = granted("read")
    db.execute("SELECT cepdb.grant_access(%(r)s, 'emit'), cepdb.revoke_access(%(r)s, 'read')", {"r": user.info.user})
    user.execute(EMITS[1])
    assert_refused(user, ["TABLE cepdb.events"])
    db.execute("SELECT cepdb.revoke_access(%s)", [user.info.user])
    assert_refused(user, EMITS)
    db.execute(f"DROP ROLE {user.info.user}")
    for role, level, message in [("public", "read", "no role"), ("postgres", "write", "read, emit or admin")]:
        with pytest.raises(psycopg.Error, match=message):
            db.execute("SELECT cepdb.grant_access(%s, %s)", [role, level])


def test_a_name_is_only_ever_a_name(db, new_role):
    odd = f'{new_role()}"; DROP SCHEMA cepdb; --'
    db.execute(psycopg.sql.SQL("CREATE ROLE {}").format(psycopg.sql.Identifier(odd)))
    db.execute("SELECT cepdb.grant_access(%s, 'read')", [odd])
    assert value(db, "SELECT has_table_privilege(%s, 'cepdb.events', 'SELECT')", odd)


def test_an_upgrade_extends_levels_to_new_objects(dsn, granted, monkeypatch):
    reader = granted("read")
    definitions = ["CREATE VIEW cepdb.novelty AS SELECT 1", *sources.definitions()]
    monkeypatch.setattr(sources, "definitions", lambda: definitions)
    schema.install(dsn)
    assert value(reader, "TABLE cepdb.novelty") == 1


def test_a_watch_runs_a_tables_code_as_the_tables_owner(db, dsn, cluster, new_role, connect):
    owner, writer = connect(dsn, new_role()), connect(dsn, new_role())
    db.execute(f"GRANT CREATE ON SCHEMA public TO {owner.info.user}")
    owner.execute(f"""
        CREATE TYPE mood AS ENUM ('calm');
        CREATE FUNCTION who(mood) RETURNS json LANGUAGE sql RETURN to_json(current_user);
        CREATE CAST (mood AS json) WITH FUNCTION who;
        CREATE TABLE t (name text PRIMARY KEY, geom geometry, mood mood DEFAULT 'calm');
        INSERT INTO t VALUES ('earlier', 'POINT(1 2)');
        GRANT INSERT ON t TO {writer.info.user}
    """)
    db.execute("SELECT cepdb.watch('t', condition => %s)", [f"current_user = '{owner.info.user}'"])
    db.execute("SELECT cepdb.watch_zones('t'); CALL cepdb.backfill('t')")
    writer.execute("INSERT INTO t VALUES ('planned', 'POINT(1 2)')")
    owner.execute("ALTER TABLE t ADD extra int")
    writer.execute("INSERT INTO t VALUES ('altered', 'POINT(1 2)')")
    assert events(db, "attrs->>'mood'") == column(db, "SELECT attrs->>'mood' FROM cepdb.zones") == [owner.info.user] * 3
    assert_refused(owner, [*WRITES, *EMITS, "TABLE cepdb.events", "SELECT cepdb._put_zones(0, '{}', true)"])
    assert_refused(writer, [*WRITES, *EMITS])

    with scratch_database(cluster) as target:
        copy_database(cluster, dsn, target)
        connect(target, writer.info.user).execute("INSERT INTO t VALUES ('restored', 'POINT(1 2)')")
        assert len(events(connect(target), "id")) == 4

    db.execute("SELECT cepdb.unwatch('t'), cepdb.unwatch_zones('t')")
    assert not value(db, "SELECT has_schema_privilege(%s, 'cepdb', 'USAGE')", owner.info.user)


def test_every_definer_function_pins_its_search_path(db):
    db.execute("CREATE TABLE t (name text PRIMARY KEY, geom geometry); SELECT cepdb.watch('t'), cepdb.watch_zones('t')")
    pinned = "coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false)"
    assert column(db, f"{ROUTINES} AND prosecdef AND NOT {pinned}") == []
    assert "emit" in column(db, f"{ROUTINES} AND prosecdef")


def test_a_callers_own_functions_and_tables_are_never_picked_up(db, granted):
    emitter = granted("emit")
    db.execute(f"CREATE SCHEMA mine AUTHORIZATION {emitter.info.user}")
    emitter.execute("""
        CREATE FUNCTION mine.clock_timestamp() RETURNS timestamptz LANGUAGE sql RETURN '2000-01-01'::timestamptz;
        CREATE FUNCTION mine.ST_SRID(geometry) RETURNS int LANGUAGE sql RETURN 4326;
        CREATE TEMP TABLE events (LIKE pg_class); CREATE TEMP TABLE stored (id int); CREATE TEMP TABLE text ();
        SET search_path = pg_temp, mine, pg_catalog
    """)
    emitter.execute("SELECT cepdb.emit('A', geom => 'POINT(1 2)')")
    assert events(db, "occurred_at > '2001-01-01', ST_SRID(geom)") == [(True, 4326)]


def test_every_public_object_has_a_comment(db):
    assert column(db, f"{PUBLIC_RELATIONS} AND obj_description(oid, 'pg_class') IS NULL") == []
    assert column(db, f"{ROUTINES} AND proname !~ '^_' AND obj_description(oid, 'pg_proc') IS NULL") == []

"""Views of a rule's results, and of one tenant's."""

from datetime import UTC, datetime

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import cepdb
from cepdb.store.install import schema, sources
from cepdb.worker import drain
from tests.pages import read
from tests.sql.queries import column, rows, value
from tests.test_manual import assert_examples_run

TYPES = "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 13"
NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)


def test_a_view_is_typed_before_any_match_and_outlasts_an_upgrade_and_odd_values(db, dsn, monkeypatch):
    db.execute("""CREATE TABLE temps (box bigint, c real, at timestamptz);
        SELECT cepdb.configure('clock', 'events'), cepdb.watch('temps', 'TEMP', time_column => 'at')""")
    with cepdb.connect(dsn) as client:
        returns = "t.c AS c, t.c * 2 AS twice, TIME(t) AS at, t.c > 9 AS hot, t.other AS note, 'x' AS \"it's %s\""
        client.define_rule("too warm", f"EVENT (TEMP t) PER box WHERE t.c > 8 RETURN {returns}")
        client.define_rule("other", "EVENT (TEMP t)")
        client.create_view("TOO_WARM", 'public."Warm"')
        assert dict(rows(db, TYPES, '"Warm"')) == {
            "box": "bigint",
            "c": "real",
            "twice": "numeric",
            "at": "timestamp with time zone",
            "hot": "boolean",
            "attrs.note": "text",
            "it's %s": "text",
        }
        db.execute("INSERT INTO temps VALUES (1, 9.5, %s)", [NOON])
        client.emit("TEMP", {"box": "odd", "c": 9}, occurred_at=NOON)
    drain(dsn)
    definitions = [*sources.definitions(), "SELECT 1"]
    monkeypatch.setattr(sources, "definitions", lambda: definitions)
    schema.install(dsn)
    found = rows(db, 'SELECT box, c, twice, at, hot FROM "Warm" ORDER BY id')
    assert found == [(1, 9.5, 19, NOON, True), (None, 9, 18, NOON, False)]


def test_sql_alone_makes_a_view_once_the_rule_is_compiled_and_replacing_it_keeps_its_grants(db, dsn, new_role, connect):
    db.execute("""SELECT cepdb.configure('clock', 'events'),
                  cepdb.define_rule('r', 'EVENT (A a) PER k RETURN a.v AS v'),
                  cepdb.emit('A', '{"k": "x", "v": 1}'); CREATE VIEW mine AS SELECT 1""")
    with pytest.raises(psycopg.Error, match="not compiled"):
        db.execute("SELECT cepdb.create_view('r', 'found')")
    drain(dsn)
    db.execute(f"SELECT cepdb.create_view('r', 'found'); GRANT SELECT, UPDATE ON found TO {(app := new_role())}")
    assert rows(db, TYPES, "found") == [("k", "text"), ("v", "numeric")]
    db.execute("""SELECT cepdb.create_view('r', 'found', '{"v": "int"}')""")
    assert rows(connect(dsn, app), "UPDATE found SET note = 'seen' RETURNING k, v, pg_typeof(v)::text") == [
        ("x", 1, "integer")
    ]
    for call, message in {
        "create_view('none', 'found')": "no rule named",
        "create_view('r', 'mine')": "not made by cepdb.create_view",
        "drop_view('mine')": "not made by cepdb.create_view",
        """create_view('r', 'found', '{"w": "int"}')""": 'no attribute "w"',
        """create_view('r', 'found', '{"v": "int; DROP VIEW mine"}')""": "syntax error",
    }.items():
        with pytest.raises(psycopg.Error, match=message):
            db.execute(f"SELECT cepdb.{call}")
    db.execute("SELECT cepdb.drop_view('found')")
    assert value(db, "SELECT to_regclass('found')") is None


def test_the_manuals_tenant_sees_and_acknowledges_only_its_own_results(db, dsn):
    try:
        assert_examples_run(read("docs/tenants.md"), db, dsn)
        for view in ["episodes", "changes", "retractions", "deadlines"]:
            db.execute(f"CREATE VIEW my_{view} AS TABLE cepdb.{view}; GRANT SELECT ON my_{view} TO fleet_app")
            db.execute(f"SET ROLE fleet_app; TABLE my_{view}; RESET ROLE")
        assert rows(db, "SELECT tenant FROM too_warm WHERE acknowledged_at IS NOT NULL") == [(1,)]
        for statement in ["TABLE cepdb.composite_events", "TABLE too_warm", "SELECT cepdb._srid()"]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                db.execute(f"SET ROLE fleet_app; {statement}")
    finally:
        db.execute("RESET ROLE; DROP OWNED BY fleet_app; DROP ROLE fleet_app")


@pytest.fixture
def tenants(db, dsn):
    """One match each of the tenants 1 to 3, and barrier views `mine` and `theirs` of the first two."""
    db.execute("SELECT cepdb.configure('clock', 'events'), cepdb.define_rule('r', 'EVENT (A a) PER tenant')")
    db.execute("SELECT cepdb.emit('A', jsonb_build_object('tenant', n)) FROM generate_series(1, 3) n")
    drain(dsn)
    for name, tenant in [("mine", 1), ("theirs", 2)]:
        db.execute(f"""CREATE VIEW {name} WITH (security_barrier) AS
                       SELECT * FROM cepdb.composite_events WHERE attrs @> '{{"tenant": {tenant}}}'""")


def notes(db):
    return column(db, "SELECT note FROM cepdb.composite_events ORDER BY attrs")


def test_a_write_through_a_barrier_view_touches_and_returns_only_its_rows(db, dsn, tenants, new_role, connect):
    app = connect(dsn, new_role())
    db.execute(f"GRANT SELECT, UPDATE (note), DELETE ON mine TO {app.info.user}")
    db.execute(f"CREATE VIEW nested AS TABLE mine; GRANT SELECT, UPDATE (note) ON nested TO {app.info.user}")
    for view in ("mine", "nested"):
        assert rows(app, f"UPDATE {view} SET note = 'seen' RETURNING attrs") == [({"tenant": 1},)]
    assert rows(db, "UPDATE public.theirs SET note = 'also' RETURNING attrs") == [({"tenant": 2},)]
    assert app.execute("DELETE FROM mine").rowcount == 1
    assert rows(db, "SELECT note FROM cepdb.composite_events ORDER BY id") == [("also",), (None,)]


def test_a_barrier_view_confines_a_write_however_the_statement_is_sent(db, dsn, tenants, new_role, connect):
    db.execute("""CREATE FUNCTION annotate(text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
                  AS 'BEGIN UPDATE public.mine SET note = $1; END'""")
    app = connect(dsn, new_role())
    for number in range(8):  # The later calls use a cached plan.
        app.execute(f"SELECT annotate('{number}') /* UPDATE cepdb.composite_events */")
        assert notes(db) == [str(number), None, None]
    db.execute("PREPARE noting AS UPDATE theirs SET note = 'prepared'")
    db.execute("EXECUTE noting")
    assert notes(db) == ["7", "prepared", None]
    db.execute("UPDATE cepdb.composite_events SET note = 'all' /* UPDATE mine */")
    assert notes(db) == ["all"] * 3


def test_a_writer_cannot_turn_the_guard_off_in_mid_statement(db, dsn, tenants, new_role, connect):
    db.execute(f"GRANT SELECT, UPDATE ON mine TO {(app := new_role())}")
    connect(dsn, app).execute("UPDATE mine SET note = 'x' RETURNING set_config('cepdb.barrier_view', '', true)")
    assert notes(db) == ["x", None, None]


def test_a_route_that_cannot_be_guarded_is_refused(db, dsn, tenants, new_role, connect):
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot change matches through both"):
        db.execute("UPDATE mine SET note = 'a'; UPDATE theirs SET note = 'b'")
    db.execute("""CREATE VIEW renamed WITH (security_barrier) AS
        SELECT (attrs ->> 'tenant')::bigint + 1 AS id, note
        FROM cepdb.composite_events WHERE attrs @> '{"tenant": 1}'""")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="needs the match's own id"):
        db.execute("UPDATE renamed SET note = 'a'")
    team, app = new_role(), new_role()
    db.execute(f"""CREATE VIEW plain AS TABLE cepdb.composite_events; GRANT SELECT, UPDATE ON plain TO {team};
        CREATE VIEW teams WITH (security_barrier) AS SELECT * FROM plain WHERE attrs @> '{{"tenant": 1}}';
        ALTER VIEW teams OWNER TO {team}; GRANT SELECT, UPDATE ON teams TO {app}""")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="whose owner may not change them all"):
        connect(dsn, app).execute("UPDATE teams SET note = 'x'")
    assert notes(db) == [None] * 3


def test_a_plain_view_takes_any_statement_from_a_role_that_also_has_a_barrier_view(db, dsn, tenants, new_role, connect):
    db.execute(f"""CREATE VIEW plain AS SELECT id, note FROM cepdb.composite_events WHERE attrs @> '{{"tenant": 3}}';
        GRANT SELECT, UPDATE ON mine, plain TO {(app := new_role())}""")
    connect(dsn, app).execute("UPDATE plain SET note = concat(note, 'x') -- any text")
    assert notes(db) == [None, None, "x"]


def test_a_write_through_a_barrier_view_cannot_show_a_hidden_value_in_an_error(db, dsn, new_role, connect):
    db.execute("""SELECT cepdb.configure('clock', 'events'), cepdb.define_rule('r', 'EVENT (A a) PER tenant'),
        cepdb.emit('A', '{"tenant": "SECRET"}'), cepdb.emit('A', '{"tenant": 1}')""")
    drain(dsn)
    app, prying = connect(dsn, new_role()), "(attrs->>'tenant')::int = 1"
    db.execute(f"""CREATE VIEW mine WITH (security_barrier) AS SELECT * FROM cepdb.composite_events
        WHERE attrs @> '{{"tenant": 1}}'; GRANT SELECT, UPDATE, DELETE ON mine TO {app.info.user}""")
    app.execute(f"""CREATE TEMP VIEW own AS SELECT * FROM mine WHERE {prying}; CREATE TEMP TABLE mine (note text);
        CREATE RULE passed AS ON UPDATE TO mine DO INSTEAD DELETE FROM public.mine WHERE {prying}""")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="could show"):
        app.execute("UPDATE mine SET note = 'x'")
    app.execute("DROP TABLE pg_temp.mine")
    for statement in [
        f"UPDATE mine SET note = 'x' WHERE {prying}",
        f"UPDATE mine SET note = ({prying})::text",
        f"DELETE FROM mine WHERE {prying}",
        f"DO $$ BEGIN DELETE FROM mine WHERE {prying}; END $$",
        "UPDATE own SET note = 'x'",
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match=r"could show matches that public\.mine hides"):
            app.execute(statement)
    ids = [row[0] for row in rows(db, "SELECT id FROM cepdb.composite_events ORDER BY id")]
    for statement, values in [
        ("UPDATE mine SET acknowledged_at = now() WHERE id = ANY (%s) AND acknowledged_at IS NULL", [ids]),
        ("UPDATE mine SET acknowledged_at=%s::TIMESTAMP WITH TIME ZONE WHERE mine.id = %s::INTEGER", [NOON, ids[1]]),
        (f"""UPDATE "mine" SET "note" = 'it''s', acknowledged_at = NULL WHERE "mine"."id" IN {tuple(ids)};""", None),
    ]:
        assert app.execute(statement, values).rowcount == 1


def test_each_level_can_do_from_python_and_the_command_line_what_the_manual_gives_it(db, dsn, new_role, cli, tmp_path):
    urls = {}
    for level in ("read", "emit", "admin"):
        db.execute("SELECT cepdb.grant_access(%s, %s)", [role := new_role(), level])
        urls[level] = make_conninfo(dsn, user=role)
    db.execute(f"CREATE TABLE t (k int PRIMARY KEY, v int, at timestamptz); ALTER TABLE t OWNER TO {role}")
    db.execute(f"INSERT INTO t VALUES (1, 1, '2024-05-01 11:00Z'); GRANT CREATE ON SCHEMA public TO {role}")
    (tmp_path / "a.csv").write_text("time,k,lon,lat\n2024-05-01 12:01,1,4,52\n")
    rule = "EVENT (A a) PER k WHERE LOOKUP('t', a.k).v = 1 EPISODE GAP 1 h"
    with (
        cepdb.connect(urls["admin"]) as admin,
        cepdb.connect(urls["emit"]) as feed,
        cepdb.connect(urls["read"]) as reader,
    ):
        admin.configure("clock", "events")
        admin.configure("wakeup", "poll")
        admin.configure("retention", "10000 days")
        admin.watch_lookup("t", "t")
        admin.define_rule("r", rule)
        admin.create_view("r", "found")
        admin.watch("t", "A", time_column="at", packed=True, corrections="all")
        admin.backfill("t")
        first = feed.emit("A", {"k": 1}, occurred_at=NOON, dedup_key="x")
        assert feed.emit_many([{"type": "B", "dedup_key": "x"}, {"type": "B", "occurred_at": NOON}]) == 1
        assert cli("load", tmp_path / "a.csv", "--type", "A", "--dsn", urls["emit"]).returncode == 0
        admin.amend(first, {"k": 1, "more": 2})
        cepdb.Worker(urls["admin"]).drain()
        feed.wait()
        reader.wait()
        assert (reader.event(first).attrs, len(reader.events_between())) == ({"k": 1, "more": 2}, 4)
        assert len(reader.episodes()) == len(list(reader.backtest(rule, open_episodes=True))) == 1
        assert len(reader.composite_events(attrs={"k": 1})) == len(list(reader.follow(after=0, timeout=0)))
        assert reader.why("r", 1) and reader.explain("r") and reader.status().warnings == []
        assert admin.forget("k", 1) == 3

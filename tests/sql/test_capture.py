"""A write to a watched table never fails, and is either captured or shown as missed."""

import psycopg
import pytest

from tests.servers import scratch_database
from tests.sql.queries import bad_rows, column, copy_database, define_reader, events, queued, rows, value

TABLE = "CREATE TABLE pos (id int PRIMARY KEY, speed int)"
ALL_CHANGES = "SELECT cepdb.watch('pos', 'P', '{insert,update,delete}')"
CHANGES = "op, attrs->'id'"


def problem(db):
    return value(db, "SELECT problem FROM cepdb.watches")


def subtransaction_ids(db, statement):
    """How many a statement uses, and a few more if autovacuum analyzes a table meanwhile."""
    with db.transaction():
        own = value(db, "SELECT txid_current()")
        db.execute(statement)
    return value(db, "SELECT txid_current()") - own - 1


@pytest.fixture
def owned(db, new_role):
    """The name of an ordinary role that owns the schema `app` and the table `app.pos`."""
    owner = new_role()
    db.execute(f"CREATE SCHEMA app AUTHORIZATION {owner}; SET search_path = app, public")
    db.execute(f"SET ROLE {owner}; {TABLE}; RESET ROLE")
    return owner


def test_a_bulk_update_pairs_each_row_with_its_old_values(db):
    db.execute(f"{TABLE}; INSERT INTO pos SELECT n, -n FROM generate_series(1, 3000) n; {ALL_CHANGES}")
    db.execute(
        "UPDATE pos SET speed = speed WHERE id < 3; UPDATE pos SET id = id + 5000; UPDATE pos SET id = 0 WHERE false"
    )
    db.execute(
        "INSERT INTO pos VALUES (5001, 7), (1, 8), (5002, 9) ON CONFLICT (id) DO UPDATE SET speed = excluded.speed"
    )
    found = events(db, "attrs#>'{old,id}', attrs#>'{old,speed}', attrs->'id', attrs->'speed'")
    assert sorted(found[2:3002]) == [(n, -n, n + 5000, -n) for n in range(1, 3001)]
    assert set(found[3002:]) == {(5001, -1, 5001, 7), (5002, -2, 5002, 9), (None, None, 1, 8)}
    assert queued(db) == events(db, "id")


def test_an_update_comes_before_those_that_the_tables_own_triggers_make(db):
    db.execute(f"""{TABLE}; INSERT INTO pos VALUES (1, 0);
        CREATE FUNCTION cap() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE pos SET speed = 9; RETURN NULL; END';
        CREATE TRIGGER limit_speed AFTER UPDATE ON pos FOR EACH ROW WHEN (NEW.speed > 9) EXECUTE FUNCTION cap();
        {ALL_CHANGES}; UPDATE pos SET speed = 50""")
    assert events(db, "attrs->'speed'") == [50, 9]


@pytest.mark.parametrize("shape", ["", "PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF pos DEFAULT"])
@pytest.mark.parametrize("change", ["", "ALTER TABLE pos ADD extra text"])
@pytest.mark.parametrize("condition", [None, "speed > 0"])
def test_single_rows_use_up_no_subtransaction_ids(db, shape, change, condition):
    db.execute(f"{TABLE} {shape}")
    db.execute("SELECT cepdb.watch('pos', 'P', '{insert,update,delete}', condition => %s)", [condition])
    with db.transaction():
        db.execute(f"{change}; INSERT INTO pos VALUES (1, 1); UPDATE pos SET speed = 2; DELETE FROM pos")
        assert column(db, "SELECT xmin = pg_current_xact_id()::xid FROM cepdb._inbox") == [True] * 3


MANY = "SELECT n, n, 'area', '2023-10-29 02:30', 'POINT(1 91)' FROM generate_series(1, 100) n"


@pytest.mark.parametrize("shape", ["", "PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF pos DEFAULT"])
@pytest.mark.parametrize(
    ("watch", "bad", "missed"),
    [
        ("watch_lookup('pos', 'pos', 'id', '{speed,geom}')", 400, 0),
        ("watch_zones('pos', 'name', 'geom', 'id')", 200, 0),
        ("watch('pos', 'P', '{insert,update,delete}', 'at', lon_column => 'id', lat_column => 'zero')", 100, 0),
        ("watch('pos', 'P', '{insert,update,delete}', condition => '1 / (0 * id) = 1')", 300, 300),
    ],
    ids=["lookup", "zones", "times that the clocks repeat", "a condition that fails"],
)
def test_no_statement_uses_a_subtransaction_id_for_each_row(db, shape, watch, bad, missed):
    db.execute(
        f"CREATE TABLE pos (id int UNIQUE, speed int, name text, at text, geom geometry, zero int DEFAULT 0) {shape}"
    )
    db.execute(f"SELECT cepdb.configure('timezone', 'Europe/Paris'); SELECT cepdb.{watch}")
    for statement in [f"INSERT INTO pos {MANY}", "UPDATE pos SET speed = -speed", "DELETE FROM pos"]:
        assert subtransaction_ids(db, statement) < 50
    assert (bad_rows(db), value(db, "SELECT missed_rows FROM cepdb.watches")) == (bad, missed)


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
def test_changing_rows_whose_key_has_no_index_uses_no_subtransaction_id_for_each(db, isolation):
    db.execute(f"""CREATE TABLE pos (id int, speed int, name text, at text, geom geometry); INSERT INTO pos {MANY};
        UPDATE pos SET geom = ST_Point(id, 0); SET default_transaction_isolation = '{isolation}';
        SELECT cepdb.watch_zones('pos', 'name', 'geom', 'id'), cepdb.watch_lookup('pos', 'pos', 'id', '{{speed}}')""")
    counts = """SELECT (SELECT count(*) FROM cepdb.zones WHERE attrs->'speed' = '0'),
                       (SELECT count(*) FROM cepdb.lookup_rows WHERE attrs->'speed' = '0')"""
    for statement, count in [("UPDATE pos SET speed = 0", 100), ("DELETE FROM pos", 0)]:
        assert subtransaction_ids(db, statement) < 50
        assert rows(db, counts) == [(count, count)]


@pytest.mark.parametrize("watch", ["watch_lookup('pos', 'pos', 'id')", "watch_zones('pos', 'speed', 'geom', 'id')"])
@pytest.mark.parametrize("write", ["UPDATE pos SET id = 1 WHERE speed = 2", "DELETE FROM pos WHERE speed = 3"])
def test_a_writer_does_not_fail_over_a_repeated_key_that_another_holds(db, dsn, connect, watch, write):
    db.execute(f"""CREATE TABLE pos (id int, speed int, geom geometry DEFAULT 'LINESTRING(0 0, 1 1)');
        INSERT INTO pos VALUES (1, 3), (2, 2); SELECT cepdb.{watch}; INSERT INTO pos VALUES (1, 1)""")
    holder = connect(dsn)
    holder.execute("BEGIN; DELETE FROM pos WHERE speed = 1; INSERT INTO pos VALUES (1, 4)")
    holder.execute("SELECT FROM cepdb._lookup_rows FOR UPDATE")
    db.execute("SET lock_timeout = '50 ms'")
    assert db.execute(write).rowcount == 1
    assert "writes were missed: canceling statement due to lock timeout" in problem(db)


@pytest.mark.parametrize("watch", ["watch_lookup('pos', 'pos')", "watch_zones('pos', 'speed')"])
def test_a_writer_does_not_fail_over_a_row_that_was_stored_again_since_its_snapshot(db, dsn, connect, watch):
    db.execute(f"{TABLE}; ALTER TABLE pos ADD geom geometry; INSERT INTO pos VALUES (1, 1, 'LINESTRING(0 0, 1 1)')")
    define_reader(db, "pos", "speed", "extra")
    db.execute(f"SELECT cepdb.{watch}")
    writer = connect(dsn)
    writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute(f"ALTER TABLE pos ADD extra int; SELECT cepdb.{watch}")
    writer.execute("UPDATE pos SET speed = 2; COMMIT")
    assert (value(db, "SELECT speed FROM pos"), "could not serialize" in problem(db)) == (2, True)


def test_a_row_that_its_lookup_lacks_can_be_changed_and_is_reported(db):
    db.execute(f"""{TABLE}; SELECT cepdb.watch_lookup('pos', 'pos', columns => '{{speed}}');
        ALTER TABLE pos DISABLE TRIGGER USER; INSERT INTO pos VALUES (1); ALTER TABLE pos ENABLE TRIGGER USER;
        UPDATE pos SET speed = 1; DELETE FROM pos""")
    assert value(db, "SELECT missed_rows FROM cepdb.watches") == 2
    assert problem(db).endswith("; writes were missed: a row that changed was not in the lookup")


def test_serializable_writers_do_not_fail_each_other(db, dsn, connect):
    db.execute("CREATE TABLE areas (at text, geom geometry); SELECT cepdb.watch('areas', time_column => 'at')")
    writers = [connect(dsn), connect(dsn)]
    for statement in [
        "BEGIN ISOLATION LEVEL SERIALIZABLE",
        *["INSERT INTO areas VALUES ('junk', 'LINESTRING(0 0, 1 1)'), ('2001-01-01', 'POINT(1 2)')"] * 2,
        "COMMIT",
    ]:
        for writer in writers:
            writer.execute(statement)
    assert (events(db, "ST_SRID(geom)"), bad_rows(db)) == ([4326] * 8, 4)


def test_a_statement_with_a_large_value_keeps_its_order(db):
    db.execute("CREATE TABLE notes (id int, body text); SELECT cepdb.watch('notes')")
    db.execute("INSERT INTO notes VALUES (1, 'a'), (2, repeat('x', 900000)), (3, 'b')")
    assert events(db, "length(attrs->>'body')") == [1, 900000, 1]


def test_virtual_columns_are_worked_out(db):
    if db.info.server_version < 180000:
        pytest.skip("virtual columns came with PostgreSQL 18")
    db.execute(f"{TABLE}; {ALL_CHANGES}; ALTER TABLE pos ADD pace numeric(4, 1) GENERATED ALWAYS AS (10.0 / speed)")
    db.execute("INSERT INTO pos VALUES (1, 3); INSERT INTO pos VALUES (2, 4), (3, 5)")
    db.execute("SELECT cepdb.watch('pos', 'P', '{insert,update,delete}', condition => 'pace > 1')")
    db.execute("INSERT INTO pos VALUES (4, 20), (5, 0), (6, 2); DELETE FROM pos WHERE id IN (1, 5)")
    db.execute("ALTER TABLE pos ALTER pace SET EXPRESSION AS (20.0 / speed); UPDATE pos SET speed = 1 WHERE id < 4")
    assert events(db, "attrs->'pace', attrs#>'{old,pace}'") == [
        *[(pace, None) for pace in (3.3, 2.5, 2, 5, 3.3)],
        (20, 5),
        (20, 4),
    ]
    assert rows(db, "SELECT missed_rows, problem FROM cepdb.watches") == [(2, "writes were missed: division by zero")]


@pytest.mark.parametrize("shape", ["", "PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF pos DEFAULT"])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("ADD new numeric(4, 1) GENERATED ALWAYS AS (10.0 / speed)", {"pace": 6, "new": 3.3}),
        ("ADD new char(4) GENERATED ALWAYS AS ('v' || speed::text)", {"pace": 6, "new": "v3"}),
        ("ADD new int GENERATED ALWAYS AS (speed)", {"pace": 6, "new": 3}),
        ("ADD new positive DEFAULT 7", {"pace": 6, "new": 7}),
        ("ALTER pace SET EXPRESSION AS (speed * 5)", {"pace": 15}),
    ],
)
def test_a_virtual_column_that_is_newer_than_the_writers_snapshot_has_its_value(
    db, dsn, connect, shape, change, expected
):
    if db.info.server_version < 180000:
        pytest.skip("virtual columns came with PostgreSQL 18")
    db.execute(f"""CREATE DOMAIN positive AS int;
        CREATE TABLE pos (id int PRIMARY KEY, speed int, pace int GENERATED ALWAYS AS (speed * 2)) {shape};
        {ALL_CHANGES}; SELECT cepdb.watch_lookup('pos', 'pos')""")
    define_reader(db, "pos", "pace", "new")
    writer = connect(dsn)
    writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute(f"ALTER TABLE pos {change}")
    writer.execute("INSERT INTO pos VALUES (1, 3); COMMIT")
    writer.execute("INSERT INTO pos VALUES (2, 3), (3, 3); DELETE FROM pos WHERE id = 2")
    attributes = "attrs - 'id' - 'speed'"
    assert events(db, attributes) == [expected] * 4
    assert column(db, f"SELECT {attributes} FROM cepdb.lookup_rows") == [expected] * 2


def test_a_table_that_becomes_a_partition_is_captured_once_by_every_way_in(db):
    db.execute(f"""{TABLE}; {ALL_CHANGES}; INSERT INTO pos VALUES (1);
        CREATE TABLE whole (LIKE pos) PARTITION BY RANGE (id);
        ALTER TABLE whole ATTACH PARTITION pos DEFAULT;
        INSERT INTO whole VALUES (2); INSERT INTO pos VALUES (3);
        UPDATE whole SET speed = 1 WHERE id = 2; UPDATE pos SET speed = 1 WHERE id = 3;
        SET session_replication_role = replica; INSERT INTO pos VALUES (4); RESET session_replication_role;
        ALTER TABLE whole DETACH PARTITION pos; INSERT INTO pos VALUES (5)""")
    assert events(db, "left(op, 1) || (attrs->>'id')") == ["i1", "i2", "i3", "u2", "u3", "i4", "i5"]
    assert problem(db) is None


def test_a_table_in_a_schema_that_its_owner_cannot_use_is_still_captured(db, owned):
    db.execute(
        f"{ALL_CHANGES}; CREATE SCHEMA closed; ALTER TABLE pos SET SCHEMA closed; SET search_path = closed, public"
    )
    db.execute("INSERT INTO pos VALUES (1); ALTER TABLE pos ADD extra int; UPDATE pos SET extra = 2; DELETE FROM pos")
    assert events(db, "op, attrs->'extra'") == [("insert", None), ("update", 2), ("delete", 2)]
    assert problem(db) is None


def test_a_new_owners_code_never_runs_as_the_former_owner(db, owned):
    db.execute(f"""CREATE TABLE handed (id int, geom geometry);
        CREATE FUNCTION passes() RETURNS boolean LANGUAGE plpgsql
            AS 'BEGIN RAISE NOTICE ''%'', current_user; RETURN true; END';
        SELECT cepdb.watch('handed', 'PLAIN', condition => 'id > 0 AND ST_X(geom) IS NULL');
        SELECT cepdb.watch('handed', 'CALLS', condition => 'passes()');
        ALTER TABLE handed OWNER TO {owned}; ALTER FUNCTION passes OWNER TO {owned};
        SET ROLE {owned};
        CREATE TYPE mood AS ENUM ('calm');
        CREATE FUNCTION who(mood) RETURNS json LANGUAGE sql RETURN to_json(current_user);
        CREATE CAST (mood AS json) WITH FUNCTION who;
        ALTER TABLE handed ADD mood mood DEFAULT 'calm';
        RESET ROLE""")
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    db.execute("INSERT INTO handed VALUES (1), (0)")
    assert (events(db, "type, attrs->>'mood'"), notices) == ([("PLAIN", "calm")], [])
    shown = "SELECT problem ~ 'no longer owns', missed_rows FROM cepdb.watches ORDER BY type"
    assert rows(db, shown) == [(True, 2), (True, 0)]
    db.execute("SELECT cepdb.watch('handed', 'CALLS', condition => 'passes()'); CALL cepdb.backfill('handed')")
    assert (events(db, "type").count("CALLS"), set(notices), rows(db, shown)[0]) == (2, {owned}, (None, 0))


def test_checking_a_condition_runs_nothing_as_the_caller(db, owned):
    db.execute(f"""SET ROLE {owned};
        CREATE FUNCTION tell() RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RAISE NOTICE ''%'', current_user; RETURN 8; END';
        CREATE DOMAIN checked AS int CHECK (tell() > 0);
        RESET ROLE""")
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    db.execute("SELECT cepdb.watch('pos', condition => %s)", ["speed > tell() AND id = ANY ('{1}'::checked[])"])
    db.execute("INSERT INTO pos VALUES (1, 9)")
    assert (set(notices), len(queued(db))) == ({owned}, 1)


def test_a_watch_that_loses_its_access_warns_the_writer_and_shows_until_it_is_watched_again(db, owned, new_role):
    heir, notices = new_role(), []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    db.execute(f"{ALL_CHANGES}; INSERT INTO pos VALUES (1); REASSIGN OWNED BY {owned} TO {heir}; DROP OWNED BY {owned}")
    db.execute("INSERT INTO pos VALUES (2), (3); UPDATE pos SET speed = 1; DELETE FROM pos WHERE id = 3")
    assert len(notices) == 3 and notices[0].startswith("cepdb missed a write to pos: permission denied")
    assert problem(db) == f"it runs as {heir}, who has no access to cepdb"
    db.execute("SELECT cepdb.grant_access(%s, 'admin')", [heir])
    assert problem(db) == f"writes were missed: {heir} had no access to cepdb"
    db.execute(f"{ALL_CHANGES}; CALL cepdb.backfill('pos')")
    assert (problem(db), events(db, "attrs->'id'")) == (None, [1, 2])


def test_writes_go_on_after_a_restore_without_grants(db, dsn, owned, cluster, connect):
    db.execute(ALL_CHANGES)
    with scratch_database(cluster) as target:
        copy_database(cluster, dsn, target, "--no-acl")
        restored = connect(target)
        restored.execute("INSERT INTO app.pos VALUES (1)")
        assert "has no access" in problem(restored)


def test_a_condition_that_breaks_shows_with_its_error_but_without_the_rows_values(db):
    db.execute("CREATE TABLE reads (tag text); SELECT cepdb.watch('reads', condition => 'tag::int > 0')")
    db.execute("INSERT INTO reads VALUES ('1'), ('secret'); INSERT INTO reads VALUES ('secret')")
    shown = rows(db, "SELECT missed_rows, problem FROM cepdb.watches")
    assert shown == [(2, "writes were missed: invalid input syntax for type integer")]
    assert (len(queued(db)), bad_rows(db)) == (1, 2)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ("ALTER TABLE pos DISABLE TRIGGER USER", "a trigger on public.pos is disabled"),
        ("DROP TRIGGER cepdb_watch_1_delete ON pos", "a trigger was dropped"),
        ("SELECT cepdb._drop_triggers(1)", "a trigger was dropped"),
        ("CREATE TABLE child () INHERITS (pos)", "public.child inherits from the table"),
        ("CREATE TABLE parent (id int); ALTER TABLE pos INHERIT parent", "updates through public.parent"),
        ("ALTER TABLE pos RENAME TO former; CREATE TABLE pos (LIKE former)", "the one now named public.pos is not"),
    ],
)
def test_broken_capture_shows_on_the_watch_until_it_is_watched_again(db, change, shown):
    db.execute(f"{TABLE}; {ALL_CHANGES}; {change}")
    assert shown in problem(db)
    assert column(db, "SELECT stale FROM cepdb.watches") == [True]
    assert shown in value(db, "SELECT warnings[1] FROM cepdb.status")
    db.execute(ALL_CHANGES)
    assert rows(db, "TABLE cepdb.warnings") == []


def test_an_upgrade_hides_no_missed_write_and_enables_no_trigger(db):
    db.execute(f"""{TABLE}; SELECT cepdb.watch('pos', condition => '1 / speed = 1'); INSERT INTO pos VALUES (1, 0);
        CREATE TABLE paused (id int); SELECT cepdb.watch('paused'); ALTER TABLE paused DISABLE TRIGGER USER;
        UPDATE cepdb._watches SET spec = spec || '{{"outdated": true}}'; SELECT cepdb._renew_watches();
        INSERT INTO pos VALUES (2, 1); INSERT INTO paused VALUES (3)""")
    assert events(db, "attrs->'id'") == [2]
    assert column(db, "SELECT problem FROM cepdb.watches ORDER BY source") == [
        "writes were missed: division by zero",
        "a trigger on public.paused is disabled; it has the triggers of an earlier release",
    ]


def test_tables_that_inherit_are_watched_and_backfilled_unless_they_have_a_watch_of_their_own(
    db, dsn, cluster, connect
):
    db.execute(f"""{TABLE};
        CREATE TABLE a_child (extra text) INHERITS (pos); CREATE TABLE grandchild () INHERITS (a_child);
        CREATE TABLE apart () INHERITS (pos);
        INSERT INTO a_child VALUES (1); INSERT INTO grandchild VALUES (2); INSERT INTO apart VALUES (3);
        SELECT cepdb.watch('apart', 'P'); {ALL_CHANGES}; CALL cepdb.backfill('pos');
        INSERT INTO grandchild VALUES (4); INSERT INTO apart VALUES (5); UPDATE pos SET speed = 1 WHERE id = 1;
        CALL cepdb.backfill('pos')""")
    assert events(db, CHANGES) == [*[("insert", n) for n in (1, 2, 4, 5)], ("update", 1)]
    with scratch_database(cluster) as target:
        copy_database(cluster, dsn, target)
        shown = rows(connect(target), "SELECT source::text, stale FROM cepdb.watches ORDER BY 1")
    assert shown == [("apart", False), ("pos", False)]


def test_a_server_that_refuses_to_enable_triggers_as_timescaledb_does_is_no_obstacle(db):
    db.execute(f"""{TABLE}; CREATE TABLE chunk () INHERITS (pos);
        CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE feature_not_supported; END';
        CREATE EVENT TRIGGER refuse ON ddl_command_start WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION refuse();
        {ALL_CHANGES}; INSERT INTO chunk VALUES (1); DELETE FROM pos""")
    assert (events(db, "op"), problem(db)) == (["insert", "delete"], None)


def test_every_table_can_be_published(db):
    db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    tables = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'cepdb'::regnamespace AND relkind = 'r'"
    for table in column(db, tables):
        assert db.execute(f"DELETE FROM {table} WHERE ctid IS NULL").rowcount == 0


def test_a_publication_of_some_events_fails_no_write_and_is_warned_of(db):
    db.execute("CREATE TABLE fixes (at text); SELECT cepdb.watch('fixes', time_column => 'at')")
    db.execute("INSERT INTO fixes VALUES ('junk'); CREATE PUBLICATION few FOR TABLE cepdb.events WHERE (type = 'X')")
    db.execute("INSERT INTO fixes VALUES ('junk'); INSERT INTO fixes VALUES ('junk'), ('2001-01-01')")
    assert (len(queued(db)), bad_rows(db)) == (4, 3)
    assert column(db, "SELECT kind FROM cepdb.warnings") == ["publication"]
    with pytest.raises(psycopg.errors.InvalidColumnReference):
        db.execute("DELETE FROM cepdb.events")


def test_no_setting_lets_a_writer_keep_rows_from_the_worker(db):
    db.execute(f"{TABLE}; {ALL_CHANGES}; SET extra_float_digits = 3; SET cepdb.hands_off_2 = 'on'")
    db.execute("INSERT INTO pos VALUES (1); INSERT INTO pos VALUES (2), (3); DELETE FROM pos WHERE id = 1")
    assert queued(db) == [1, 2, 3, 4]


@pytest.mark.unpacked
def test_a_users_trigger_on_events_may_store_more(db):
    db.execute(f"""{TABLE}; {ALL_CHANGES};
        CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM cepdb.emit(''ECHO''); RETURN NULL; END';
        CREATE TRIGGER echo AFTER INSERT ON cepdb.events FOR EACH ROW WHEN (NEW.type = 'P') EXECUTE FUNCTION echo();
        INSERT INTO pos VALUES (1); DELETE FROM pos""")
    assert queued(db) == events(db, "id") == [1, 2, 3, 4]

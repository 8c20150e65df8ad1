"""A DBA's routine work leaves cepdb with the right data, or with a warning that names the table and the remedy."""

import threading

import psycopg
import pytest

from tests.servers import scratch_database
from tests.sql.queries import column, copy_database, define_reader, events, rows, value

COLUMNS = "(id int PRIMARY KEY, kmh int, geom geometry DEFAULT 'POLYGON((0 0, 1 0, 1 1, 0 0))')"
PLAIN = f"CREATE TABLE t {COLUMNS}; INSERT INTO t VALUES (1, 5)"
PARTITIONED = f"""CREATE TABLE t {COLUMNS} PARTITION BY LIST (id);
    CREATE TABLE one PARTITION OF t FOR VALUES IN (1); CREATE TABLE two PARTITION OF t FOR VALUES IN (2);
    INSERT INTO t VALUES (1, 5), (2, 6)"""
WATCHES = {"events": "watch('t')", "lookup": "watch_lookup('t', 't')", "zones": "watch_zones('t', 'id')"}
COPIES = {
    "events": "SELECT attrs -> 'id', attrs -> 'kmh' FROM cepdb.events_between() ORDER BY 1",
    "lookup": "SELECT key, attrs -> 'kmh' FROM cepdb.lookup_rows ORDER BY 1",
    "zones": "SELECT name::int, attrs -> 'kmh' FROM cepdb.zones ORDER BY 1",
}
WATCH_ALL = "SELECT " + ", ".join(f"cepdb.{call}" for call in WATCHES.values())
LOADED = "CREATE TABLE part (LIKE t INCLUDING DEFAULTS); INSERT INTO part VALUES (3, 7)"
ATTACH = "ALTER TABLE t ATTACH PARTITION part DEFAULT"
ALL, COPIED = ["events", "lookup", "zones"], ["lookup", "zones"]


def troubled(db):
    return column(db, "SELECT kind FROM cepdb.watches WHERE problem IS NOT NULL ORDER BY 1")


def assert_whole(db, kinds=ALL):
    table = rows(db, "SELECT id, kmh FROM t ORDER BY 1")
    assert {kind: rows(db, COPIES[kind]) for kind in kinds} == dict.fromkeys(kinds, table)
    assert column(db, "SELECT message FROM cepdb.warnings WHERE kind = 'watch'") == []


@pytest.fixture(autouse=True)
def reading_rule(db):
    define_reader(db, "t", "kmh", "extra")


@pytest.mark.parametrize(
    ("table", "work", "kinds", "cause"),
    [
        (PLAIN, ["DROP TABLE t", "CREATE TABLE other (); SELECT cepdb.watch('other')", PLAIN], ALL, "made again"),
        (PLAIN, [f"ALTER TABLE t RENAME TO old; {PLAIN}; DROP TABLE old"], ALL, "made again"),
        (
            PLAIN,
            ["ALTER TABLE t DISABLE TRIGGER ALL; INSERT INTO t VALUES (2, 6); ALTER TABLE t ENABLE TRIGGER ALL"],
            ALL,
            "enabled again",
        ),
        (
            PARTITIONED,
            ["ALTER TABLE two DISABLE TRIGGER USER", "ALTER TABLE two ENABLE TRIGGER USER"],
            ALL,
            "enabled again",
        ),
        (PARTITIONED, [f"{LOADED}; {ATTACH}"], ALL, "part was attached with rows"),
        (PARTITIONED, [LOADED, ATTACH], ALL, "part was attached with rows"),
        (PARTITIONED, ["ALTER TABLE t DETACH PARTITION two"], COPIED, "detached"),
        (PARTITIONED, ["TRUNCATE two"], COPIED, "truncated"),
        (PARTITIONED, ["SELECT cepdb._renew_stamps()", "TRUNCATE one, two"], COPIED, "truncated"),
        (PARTITIONED, ["TRUNCATE two; INSERT INTO t VALUES (2, 9)", "VACUUM FULL two"], COPIED, "truncated"),
        (PARTITIONED, ["ALTER TABLE t ADD extra int DEFAULT 1"], COPIED, '"extra" was given values'),
        (PLAIN, ["ALTER TABLE t ALTER kmh TYPE int USING kmh * 10"], COPIED, '"kmh" was given values'),
        (PLAIN, ["ALTER TABLE t DROP kmh, ADD kmh int"], COPIED, '"kmh" was dropped'),
    ],
)
def test_work_that_fires_no_trigger_is_warned_of_until_the_remedy_is_taken(db, table, work, kinds, cause):
    db.execute(f"{table}; {WATCH_ALL}; CALL cepdb.backfill('t')")
    for statement in work:
        db.execute(statement)
    db.execute("SELECT cepdb._renew_stamps()")
    assert troubled(db) == kinds
    for message in column(db, "SELECT message FROM cepdb.warnings WHERE kind = 'watch'"):
        assert cause in message
        assert "the watch on t:" in message
        assert "call cepdb.watch" in message
    db.execute(f"{WATCH_ALL}; CALL cepdb.backfill('t')")
    assert_whole(db, kinds)


def test_harmless_work_is_not_warned_of(db):
    db.execute(f"{PARTITIONED}; {WATCH_ALL}")
    for statement in [
        "CREATE TABLE three PARTITION OF t FOR VALUES IN (3); INSERT INTO t VALUES (3, 7)",
        "CREATE TABLE four (LIKE t)",
        "ALTER TABLE t ATTACH PARTITION four FOR VALUES IN (4)",
        "INSERT INTO t VALUES (4, 8)",
        "ALTER TABLE t ADD extra int, ALTER kmh SET DEFAULT 1",
        "SELECT cepdb._renew_stamps()",
        "VACUUM FULL three",
        "VACUUM FULL t",
        "TRUNCATE t; INSERT INTO t VALUES (1, 9)",
        "CREATE INDEX ON t (kmh); ANALYZE t",
    ]:
        db.execute(statement)
        assert troubled(db) == [], statement
    assert_whole(db, COPIED)


def test_a_restore_is_no_fault_and_later_work_is_noticed_again(db, dsn, cluster, connect):
    db.execute(f"{PARTITIONED}; {WATCH_ALL}")
    with scratch_database(cluster) as target:
        copy_database(cluster, dsn, target)
        restored = connect(target)
        assert troubled(restored) == []
        restored.execute("SELECT cepdb._renew_stamps(); ALTER TABLE t ALTER kmh TYPE int USING 0")
        assert troubled(restored) == COPIED


def test_a_lookup_whose_table_is_gone_says_so_until_it_is_unwatched(db):
    db.execute(f"{PLAIN}; {WATCH_ALL}; DROP TABLE t")
    assert "lookup t keeps its last rows" in value(db, "SELECT message FROM cepdb.warnings")
    db.execute(f"SELECT cepdb.unwatch_lookup('t'); {PLAIN}; SELECT cepdb.unwatch('t'), cepdb.unwatch_zones('t')")
    assert rows(db, "TABLE cepdb.warnings") == []


def test_a_table_that_is_read_under_an_old_snapshot_is_warned_of(db, dsn, connect):
    db.execute(PLAIN)
    (old := connect(dsn)).execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("INSERT INTO t VALUES (2, 6)")
    old.execute(f"{WATCH_ALL}; CALL cepdb.backfill('t'); COMMIT")
    assert column(db, "SELECT kind FROM cepdb.watches WHERE problem ~ 'READ COMMITTED' ORDER BY 1") == ALL
    db.execute(f"{WATCH_ALL}; CALL cepdb.backfill('t')")
    assert_whole(db)


@pytest.mark.parametrize("table", [PLAIN, PARTITIONED + "; CREATE TABLE rest PARTITION OF t DEFAULT"])
def test_a_lookup_and_zones_equal_the_rows_that_the_tables_own_trigger_completes(db, table):
    db.execute(f"""{table}; {WATCH_ALL};
        CREATE FUNCTION complete() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            UPDATE public.t SET kmh = 30 WHERE kmh IS NULL;
            UPDATE public.t SET kmh = 100 WHERE kmh > 100;
            UPDATE public.t SET geom = DEFAULT, kmh = kmh + 1 WHERE geom IS NULL;
            DELETE FROM public.t WHERE kmh < 0;
            RETURN NULL;
        END $$;
        CREATE TRIGGER a_first AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION complete()""")
    for statement in [
        "INSERT INTO t VALUES (3, NULL)",
        "INSERT INTO t VALUES (4, NULL), (5, 500), (6, -1), (7, 7)",
        "INSERT INTO t VALUES (8, 200, NULL)",
        "UPDATE t SET kmh = 999 WHERE id > 3",
        "UPDATE t SET kmh = 999 WHERE id > 3",  # The trigger gives each row back the form that it had.
        "UPDATE t SET id = id + 10, kmh = NULL WHERE id > 4",
        "UPDATE t SET kmh = -1 WHERE id = 4; UPDATE t SET geom = NULL",
    ]:
        db.execute(statement)
        assert_whole(db, COPIED)


@pytest.mark.parametrize("call", [*WATCHES.values(), "unwatch('t')", "unwatch_zones('t')", "unwatch_lookup('t')"])
def test_watching_gives_way_to_a_long_reader(db, dsn, connect, call):
    db.execute(f"{PLAIN}; {WATCH_ALL}")
    report, changing = connect(dsn), connect(dsn)
    report.execute("BEGIN; TABLE t")
    (thread := threading.Thread(target=changing.execute, args=[f"SELECT cepdb.{call}"])).start()
    while not value(db, "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND NOT granted"):
        assert thread.is_alive()
    db.execute("SET lock_timeout = '20 s'; INSERT INTO t VALUES (2, 6); TABLE t")
    report.execute("COMMIT")
    thread.join()
    assert value(db, "SELECT count(*) FROM cepdb.watches") == 3 - call.startswith("un")


def test_it_gives_up_after_the_callers_lock_timeout(db, dsn, connect):
    db.execute(f"{PLAIN}; {WATCH_ALL}; SET lock_timeout = '100 ms'")
    connect(dsn).execute("BEGIN; TABLE t")
    with pytest.raises(
        psycopg.errors.LockNotAvailable, match=r"gave way to other transactions, which kept using public\.t"
    ):
        db.execute("SELECT cepdb.unwatch('t')")


def test_a_table_with_forced_row_security_is_read_whole_and_stays_forced(db, dsn, new_role, connect):
    owner = connect(dsn, new_role())
    db.execute(f"""{PLAIN}; INSERT INTO t VALUES (2, 6); ALTER TABLE t ADD colour text DEFAULT 'red';
        ALTER TABLE t OWNER TO {owner.info.user}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY own ON t USING (id = current_setting('app.tenant')::int);
        SELECT cepdb.grant_access('{owner.info.user}', 'admin')""")
    owner.execute(f"{WATCH_ALL}, cepdb.watch('t', condition => 'kmh > 0'); CALL cepdb.backfill('t')")
    owner.execute("SET app.tenant = 3; INSERT INTO t VALUES (3, 7)")
    define_reader(db, "t", "kmh", "colour")
    assert_whole(db)
    assert column(db, "SELECT attrs ->> 'colour' FROM cepdb.lookup_rows") == ["red"] * 3
    assert (column(owner, "SELECT id FROM t"), len(events(db, "id"))) == ([3], 3)

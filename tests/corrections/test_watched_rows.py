"""A watch with `corrections`: its events stay those of the table's rows."""

from random import Random

import psycopg
import pytest

from tests.engine.test_restarts_and_repair import SEEDS
from tests.sql.queries import events, rows, value
from tests.worker.stage import at

HOT = "EVENT (READING r) WHERE r.celsius > 8 RETURN r.n AS n"


@pytest.fixture(params=[False, True], ids=["rows", "packed"])
def watch(request, idle):
    def watch(arguments="corrections => 'all', time_column => 'at'", layout=""):
        idle.db.execute(f"""
            CREATE TABLE reading (n integer, at timestamptz, celsius integer, note text, PRIMARY KEY (n, at)) {layout};
            SELECT cepdb.watch('reading', 'READING', packed => {request.param}, {arguments})""")
        idle.define(r=HOT)

    return watch


def insert(stage, *readings):
    for n, seconds, celsius in readings:
        stage.db.execute("INSERT INTO reading VALUES (%s, %s, %s)", [n, at(seconds), celsius])


def hot(stage):
    stage.settle()
    return stage.listed("attrs -> 'n'")


@pytest.mark.parametrize("timed", [", time_column => 'at'", ""], ids=["timed", "untimed"])
def test_an_update_amends_and_a_delete_withdraws(idle, watch, timed):
    watch(f"corrections => 'all'{timed}")
    insert(idle, (1, 0, 40), (2, 1, 4), (3, 2, 40))
    assert hot(idle) == [1, 3]
    stored = events(idle.db, "id, occurred_at")
    idle.db.execute("UPDATE reading SET celsius = 44 - celsius WHERE n < 3; DELETE FROM reading WHERE n = 3")
    assert hot(idle) == [2]
    assert events(idle.db, "id, occurred_at") == stored[:2]


def test_a_row_moves_into_and_out_of_the_condition(idle, watch):
    watch("corrections => 'all', time_column => 'at', condition => 'note IS NULL'")
    insert(idle, (1, 0, 40))
    for note, expected in [("test", []), ("still a test", []), (None, [1])]:
        idle.settle()
        idle.db.execute("UPDATE reading SET note = %s", [note])
        assert hot(idle) == expected
    assert idle.status("corrections_without_event") == 0


def test_an_update_of_nothing_captured_and_a_truncate_correct_nothing(idle, watch):
    watch("corrections => 'all', time_column => 'at', columns => '{n,celsius}'")
    insert(idle, (1, 0, 40))
    idle.settle()
    idle.db.execute("UPDATE reading SET note = 'checked'; TRUNCATE reading")
    assert (hot(idle), rows(idle.db, "TABLE cepdb.corrections")) == ([1], [])


def test_a_row_that_moves_between_partitions_is_amended(idle, watch):
    watch(layout="PARTITION BY RANGE (at)")
    idle.db.execute(f"""
        CREATE TABLE early PARTITION OF reading FOR VALUES FROM (MINVALUE) TO ('{at(100)}');
        CREATE TABLE later PARTITION OF reading DEFAULT""")
    insert(idle, (1, 0, 40), (2, 1, 40))
    idle.settle()
    idle.db.execute("UPDATE reading SET at = %s WHERE n = 1", [at(200)])
    idle.db.execute("DROP TABLE early")
    assert hot(idle) == [2, 1]
    assert sorted(events(idle.db, "occurred_at")) == [at(1), at(200)]


def test_a_row_that_is_deleted_and_inserted_again_in_one_transaction_keeps_its_event(idle, watch):
    watch()
    insert(idle, (1, 0, 40))
    idle.settle()
    (event,), (match,) = events(idle.db, "id"), idle.listed("id")
    with idle.db.transaction():
        idle.db.execute("DELETE FROM reading")
        insert(idle, (1, 0, 41))
    idle.settle()
    assert (events(idle.db, "id, attrs -> 'celsius'"), idle.listed("id")) == ([(event, 41)], [match])


def test_a_purge_beyond_the_horizon_retracts_nothing(idle, watch):
    watch("corrections => '1 h', time_column => 'at'")
    insert(idle, (1, 0, 40), (2, 1, 40), (3, 9000, 40), (4, 9001, 40))
    idle.settle()
    idle.db.execute("DELETE FROM reading WHERE n IN (1, 3)")
    idle.db.execute("UPDATE reading SET at = %s WHERE n = 2", [at(9002)])
    assert hot(idle) == [1, 4, 2]


def test_a_row_that_is_moved_inside_the_horizon_and_out_again_is_amended(idle, watch):
    watch("corrections => '1 h', time_column => 'at'")
    insert(idle, (1, 0, 40))
    idle.settle(until=9000)
    idle.db.execute(f"UPDATE reading SET at = '{at(8000)}'; UPDATE reading SET at = '{at(0)}', celsius = 4")
    assert hot(idle) == []


@pytest.mark.parametrize("name", ["a_clamp", "z_clamp"])
@pytest.mark.parametrize("op", ["INSERT", "UPDATE"])
def test_the_tables_own_trigger_has_the_last_word(idle, watch, name, op):
    watch()
    idle.db.execute(f"""
        CREATE FUNCTION clamp() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN UPDATE reading SET celsius = 4 WHERE n = NEW.n AND celsius > 60; RETURN NULL; END $$;
        CREATE TRIGGER {name} AFTER {op} ON reading FOR EACH ROW EXECUTE FUNCTION clamp()""")
    insert(idle, (1, 0, 99 if op == "INSERT" else 3))
    idle.db.execute("UPDATE reading SET celsius = 99 WHERE celsius = 3")
    assert (hot(idle), events(idle.db, "attrs -> 'celsius'")) == ([], [4])


def test_a_change_of_a_row_without_an_event_is_counted(idle):
    idle.db.execute("""
        CREATE TABLE reading (n integer PRIMARY KEY, celsius integer);
        INSERT INTO reading VALUES (1, 40), (2, 40);
        SELECT cepdb.watch('reading', corrections => 'all');
        UPDATE reading SET celsius = 4 WHERE n = 1;
        DELETE FROM reading WHERE n = 2""")
    idle.settle()
    assert (idle.status("corrections_without_event"), idle.status("warnings"), events(idle.db, "id")) == (2, [], [])


def before_the_watch(stage, *readings):
    stage.db.execute("ALTER TABLE reading DISABLE TRIGGER USER")
    insert(stage, *readings)
    stage.db.execute("ALTER TABLE reading ENABLE TRIGGER USER")


@pytest.mark.parametrize("arguments", ["time_column => 'at'", "time_column => 'at', corrections => 'all'"])
def test_a_backfill_leaves_a_withdrawn_event_withdrawn(idle, watch, arguments):
    watch(arguments)
    insert(idle, (1, 0, 40), (2, 0, 40))
    assert hot(idle) == [1, 2]
    idle.call("withdraw", events(idle.db, "id")[0])
    idle.db.execute("UPDATE reading SET celsius = 41 WHERE n = 1")
    before_the_watch(idle, (3, 0, 40))
    idle.db.execute("CALL cepdb.backfill('reading')")
    assert hot(idle) == [2, 3]


@pytest.mark.parametrize(
    ("also", "waiting"),
    [
        ("SELECT", 1),
        ("UPDATE cepdb._edits SET queued_at = now() - interval '1 s'", 0),
        ("INSERT INTO reading VALUES (2, '2024-01-01Z', 40)", 0),
        ("SELECT cepdb.advance('2024-01-02Z')", 0),
    ],
    ids=["alone", "for long enough", "with an event", "with an advance"],
)
def test_under_a_heavy_feed_a_correction_waits_only_if_nothing_can_overtake_it(idle, watch, also, waiting):
    watch()
    insert(idle, (1, 0, 40))
    idle.settle(until=10)
    idle.db.execute(
        "INSERT INTO cepdb.events (type, occurred_at) SELECT 'N', %s FROM generate_series(1, 6000)", [at(20)]
    )
    idle.db.execute(
        f"UPDATE reading SET celsius = 4; UPDATE cepdb._edits SET queued_at = now() + interval '1 h'; {also}"
    )
    idle.db.execute("SELECT cepdb._sequence()")
    assert value(idle.db, "SELECT count(*) FROM cepdb._edits") == waiting


def test_a_backfill_stores_a_row_that_was_deleted_and_has_come_back_unseen(idle, watch):
    watch()
    insert(idle, (1, 0, 40))
    idle.db.execute("DELETE FROM reading")
    assert hot(idle) == []
    before_the_watch(idle, (1, 0, 40))
    idle.db.execute("CALL cepdb.backfill('reading')")
    assert hot(idle) == [1]


@pytest.mark.parametrize("order", [1, -1], ids=["the backfill is open", "the change is open"])
def test_a_correction_that_overlaps_a_backfill_is_made(idle, watch, order):
    watch()
    before_the_watch(idle, (1, 0, 40), (2, 0, 40), (3, 0, 40))
    change = "UPDATE reading SET celsius = 4 WHERE n = 1; DELETE FROM reading WHERE n = 2"
    first, second = ["CALL cepdb.backfill('reading')", change][::order]
    with psycopg.connect(idle.dsn) as other:
        other.execute(first)
        idle.db.execute(second)
        batches = [value(idle.db, "SELECT last_batch FROM cepdb._sequence()") for _ in range(4)]
        assert batches[2] == batches[3], "a correction that has to wait makes no empty batches"
    assert (hot(idle), idle.status("corrections_without_event")) == ([3], 0)


@pytest.mark.parametrize("has_event", [False, True])
def test_a_backfill_stores_a_row_whose_key_has_changed_only_if_it_has_no_event(idle, watch, has_event):
    watch("corrections => '1 h', time_column => 'at'")
    (insert if has_event else before_the_watch)(idle, (1, 0, 40))
    idle.settle(until=9000)
    idle.db.execute("UPDATE reading SET n = 2")
    for _ in range(2):
        idle.db.execute("CALL cepdb.backfill('reading')")
        assert len(hot(idle)) == 1


def test_corrections_that_are_held_up_are_warned_of_and_keep_forget_from_missing_them(idle, watch):
    watch()
    insert(idle, (1, 0, 40))
    idle.settle()
    idle.db.execute("UPDATE reading SET note = 'Ida'; UPDATE cepdb._edits SET queued_at = now() - interval '2 min'")
    with psycopg.connect(idle.dsn) as other:
        other.execute("SELECT FROM cepdb.events FOR SHARE")
        assert "corrections have waited" in idle.status("warnings")[0]
        with pytest.raises(psycopg.errors.LockNotAvailable, match="held up"):
            idle.call("forget", "note", "Ida")
    assert idle.call("forget", "note", "Ida") == 1


@pytest.mark.parametrize("change", ["DROP celsius", "ALTER celsius TYPE text", "RENAME note TO remark", "DROP at"])
def test_a_correction_never_fails_the_write_after_the_table_was_altered(idle, watch, change):
    watch()
    insert(idle, (1, 0, 40), (2, 1, 40))
    idle.db.execute(f"ALTER TABLE reading {change}; UPDATE reading SET n = 3 WHERE n = 1; DELETE FROM reading")
    idle.settle()
    assert events(idle.db, "id") == [] or any("reading" in warning for warning in idle.status("warnings"))


@pytest.mark.parametrize(
    ("key", "arguments", "message"),
    [
        ("", "corrections => 'all'", "needs a primary key"),
        ("PRIMARY KEY DEFERRABLE", "corrections => 'all'", "DEFERRABLE"),
        ("PRIMARY KEY", "corrections => 'all', on_change => '{insert,delete}'", "on_change"),
        ("PRIMARY KEY", "corrections => 'some'", "none, all or a duration"),
        ("PRIMARY KEY", "corrections => '-1 day'", "none, all or a duration"),
    ],
)
def test_a_watch_that_cannot_correct_is_refused(db, key, arguments, message):
    db.execute(f"CREATE TABLE reading (n integer {key})")
    with pytest.raises(psycopg.Error, match=message):
        db.execute(f"SELECT cepdb.watch('reading', {arguments})")


def test_after_any_statements_the_events_are_the_rows_that_meet_the_condition(idle, watch):
    watch("corrections => 'all', time_column => 'at', condition => 'celsius < 18'")
    with idle.worker():
        for seed in SEEDS[: max(3, len(SEEDS) // 10)]:
            rng = Random(seed)
            for _ in range(25):
                with idle.db.transaction(force_rollback=rng.random() < 0.1):
                    for _ in range(rng.choice([1, 1, 2, 6])):
                        _change_something(idle.db, rng)
                if rng.random() < 0.2:
                    idle.settle()
            table = rows(idle.db, "SELECT n, at, celsius FROM reading WHERE celsius < 18 ORDER BY 1, 2")
            assert sorted(hot(idle)) == [n for n, _, celsius in table if celsius > 8], f"seed {seed}"
            assert sorted(events(idle.db, "attrs -> 'n', occurred_at, attrs -> 'celsius'")) == table, f"seed {seed}"
    assert idle.status("corrections_without_event") == 0


def _change_something(db, rng):
    n, time, celsius = rng.randrange(6), at(rng.randrange(4)), rng.randrange(24)
    values = f"({n}, '{time}', {celsius}), ({n + 1}, '{time}', {23 - celsius})"
    statements = [
        f"INSERT INTO reading VALUES {values} ON CONFLICT DO NOTHING",
        f"INSERT INTO reading VALUES {values} ON CONFLICT (n, at) DO UPDATE SET celsius = excluded.celsius",
        f"UPDATE reading SET celsius = {celsius} WHERE n = {n}",
        f"UPDATE reading SET at = '{time}', celsius = {celsius} WHERE n = {n}",
        f"UPDATE reading SET n = n - 1 WHERE at = '{time}' AND n >= {n}",
        f"DELETE FROM reading WHERE n = {n}",
        f"WITH gone AS (DELETE FROM reading WHERE n = {n} RETURNING *) "
        f"INSERT INTO reading SELECT n, at, {celsius} FROM gone",
    ]
    try:
        with db.transaction():
            db.execute(rng.choice(statements))
    except psycopg.errors.UniqueViolation:
        pass

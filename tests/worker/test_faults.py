"""Whatever happens to workers, the server, connections and writers, the outcome is that of an undisturbed run."""

import random
import signal
import time

import psycopg
import pytest

from cepdb.store.install.schema import install
from tests.actions.scene import until
from tests.servers import create_database, scratch_database, transaction_pooler
from tests.sql.queries import column, copy_database, rows, value
from tests.worker.crew import Crew, kill_at_random
from tests.worker.mischief import Mischief, of_healthy_rules
from tests.worker.stage import Stage
from tests.worker.workload import NO_DIFFERENCES, RULES, Workload, calls_are_made, differences, outcome

STEPS = 12
WORKLOAD = Workload(STEPS)


@pytest.fixture(scope="module")
def undisturbed(cluster, cepdb_template):
    with scratch_database(cluster, cepdb_template) as dsn:
        return WORKLOAD.undisturbed(dsn)


@pytest.fixture
def crew(db, dsn):
    WORKLOAD.prepare(db)
    with Crew(dsn) as workers:
        yield workers


def assert_ends_as(expected, db):
    WORKLOAD.finish(db)
    until(lambda: calls_are_made(db))
    assert differences(outcome(db), expected) == NO_DIFFERENCES


def play_and_wait(db, steps):
    WORKLOAD.play(db, *steps)
    db.execute("CALL cepdb.wait()")


def test_in_the_undisturbed_run_every_rule_matches_and_each_match_takes_effect_once(undisturbed):
    assert {match[0] for match in undisturbed} == set(RULES)
    assert {match[-1] for match in undisturbed} == set(undisturbed.values()) == {1}


def test_late_events_step_by_step_change_nothing(db, crew, undisturbed):
    crew.start()
    for step in range(STEPS):
        play_and_wait(db, [step])
    assert_ends_as(undisturbed, db)
    assert rows(db, "TABLE cepdb.retractions")


def test_killing_competing_workers_at_random_instants_changes_nothing(db, crew, undisturbed):
    assert any(list(kill_at_random(crew, db, WORKLOAD, random.Random(1))))
    assert_ends_as(undisturbed, db)


def test_odd_rows_ddl_future_dates_and_a_runaway_rule_harm_only_themselves(db, dsn, undisturbed):
    mischief = Mischief(STEPS)
    mischief.prepare(db)
    with Crew(dsn) as crew:
        list(kill_at_random(crew, db, mischief, random.Random(1)))
        mischief.finish(db)
        until(lambda: calls_are_made(db))
    assert differences(of_healthy_rules(outcome(db)), undisturbed) == NO_DIFFERENCES
    assert mischief.harm(db) == []


@pytest.mark.parametrize("writing", [None, "cepdb._shards", "effects"], ids=["idle", "in a batch", "in an action"])
def test_a_worker_frozen_past_its_lease_is_replaced_and_does_no_harm_on_waking(db, dsn, crew, undisturbed, writing):
    frozen = crew.start()
    play_and_wait(db, range(4))
    with psycopg.connect(dsn) as blocker:
        if writing:
            blocker.execute(f"LOCK {writing} IN SHARE MODE")
        WORKLOAD.play(db, 4)
        if writing:
            until(lambda: rows(db, "SELECT 1 FROM pg_locks WHERE relation = %s::regclass AND NOT granted", writing))
        crew.signal(frozen, signal.SIGSTOP)
    successor = crew.start()
    play_and_wait(db, range(5, 8))
    assert crew.owner(db) is successor
    until(lambda: calls_are_made(db))
    crew.signal(frozen, signal.SIGCONT)
    play_and_wait(db, range(8, 10))
    crew.kill(db, successor)
    WORKLOAD.play(db, *range(10, STEPS))
    assert_ends_as(undisturbed, db)


def test_a_worker_outlives_crashes_of_the_server(own_cluster, undisturbed):
    dsn, chance = create_database(own_cluster, "crashing"), random.Random(2)
    install(dsn)
    with Crew(dsn) as crew:
        with psycopg.connect(dsn, autocommit=True) as db:
            WORKLOAD.prepare(db)
        crew.start()
        for first in range(0, STEPS, 4):
            with psycopg.connect(dsn, autocommit=True) as db:
                play_and_wait(db, [first, first + 1])
                WORKLOAD.play(db, first + 2, first + 3)
            time.sleep(chance.uniform(0, 0.05))
            own_cluster.stop(signal.SIGQUIT)
            own_cluster.start()
        with psycopg.connect(dsn, autocommit=True) as db:
            assert_ends_as(undisturbed, db)


def test_workers_reconnect_when_their_connections_are_cut(db, crew, undisturbed):
    chance = random.Random(3)
    cut = """
        SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
    crew.start()
    crew.start()
    until(lambda: value(db, "SELECT workers FROM cepdb.status") == 2)
    for step in range(STEPS):
        WORKLOAD.play(db, step)
        time.sleep(chance.uniform(0, 0.3))
        until(lambda: value(db, cut))
    assert_ends_as(undisturbed, db)
    assert crew.all_alive()


def test_writers_may_commit_out_of_order_roll_back_and_stay_open(cluster, cepdb_template, db, dsn, crew):
    with scratch_database(cluster, cepdb_template) as other:
        expected = WORKLOAD.undisturbed(other, redefining=False)
    crew.start()
    with psycopg.connect(dsn) as lingering, psycopg.connect(dsn) as slow, psycopg.connect(dsn) as failing:
        WORKLOAD.store(db, 0)
        WORKLOAD.store(lingering, 1)
        for step in range(2, STEPS, 2):
            WORKLOAD.store(failing, step)
            WORKLOAD.store(slow, step)
            WORKLOAD.store(db, step + 1)
            db.execute("CALL cepdb.wait()")
            failing.rollback()
            slow.commit()
        WORKLOAD.finish(db)
    assert_ends_as(expected, db)


def test_a_dump_with_a_backlog_and_half_matches_goes_on_where_it_was(cluster, db, dsn, crew, undisturbed):
    worker = crew.start()
    play_and_wait(db, range(5))
    play_and_wait(db, [5])
    crew.kill(db, worker)
    WORKLOAD.play(db, 6, 7, 8, 9)
    with scratch_database(cluster) as target, psycopg.connect(target, autocommit=True) as restored, Crew(target) as new:
        copy_database(cluster, dsn, target)
        assert value(restored, "SELECT backlog FROM cepdb.status") > 0
        assert rows(restored, "TABLE cepdb.tokens")
        new.start()
        WORKLOAD.play(restored, *range(10, STEPS))
        assert_ends_as(undisturbed, restored)


@pytest.fixture
def pooled_dsn(db):
    """The test's database through PgBouncer in transaction mode, which hands out its connections in turn."""
    with transaction_pooler(db, "default_pool_size = 4\nserver_round_robin = 1") as pooled:
        yield pooled


def test_workers_and_writers_work_through_a_transaction_pooler(db, pooled_dsn, undisturbed):
    with Crew(pooled_dsn) as crew, psycopg.connect(pooled_dsn, autocommit=True, prepare_threshold=None) as pooled:
        WORKLOAD.prepare(pooled)
        crew.start()
        crew.start()
        for first in range(0, STEPS, 3):
            play_and_wait(pooled, [first])
            WORKLOAD.play(pooled, first + 1, first + 2)
            crew.kill(db, crew.owner(db))
            crew.start()
        assert_ends_as(undisturbed, pooled)


def test_sigterm_stops_a_worker_cleanly_and_frees_its_lease(db, crew, undisturbed):
    for first in range(0, STEPS, 4):
        worker = crew.start()
        play_and_wait(db, [first])
        WORKLOAD.play(db, first + 1, first + 2, first + 3)
        worker.terminate()
        worker.join(30)
        assert worker.exitcode == 0
        assert value(db, "SELECT workers FROM cepdb.status") == 0
        assert "running" not in column(db, "SELECT status FROM cepdb.action_calls")
    crew.start()
    assert_ends_as(undisturbed, db)


def test_a_worker_refuses_a_newer_schema(db, dsn, cli):
    db.execute("UPDATE cepdb.alembic_version SET version_num = '9999'")
    refused = cli("worker", "--dsn", dsn)
    assert refused.returncode == 1
    assert "is newer than this package" in refused.stderr
    assert "Traceback" not in refused.stderr


@pytest.mark.parametrize("role", ["detecting", "standing by"])
def test_a_running_worker_ends_when_the_schema_becomes_newer(db, dsn, role):
    Stage(db, dsn).define(r="EVENT A a")
    with Crew(dsn) as crew:
        worker = crew.start()
        db.execute("CALL cepdb.wait()")
        if role == "standing by":
            worker = crew.start()
            until(lambda: value(db, "SELECT workers FROM cepdb.status") == 2)
        db.execute("UPDATE cepdb.alembic_version SET version_num = '9999'")
        worker.join(15)
        assert worker.exitcode == 1

"""`cepdb worker --processes`."""

import os
import signal
from subprocess import PIPE

import pytest

from tests.shards import story
from tests.shards.team import command, owners, pid_of, spread_over, until

WAITING = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"


def test_a_killed_process_is_restarted_and_no_result_changes(db, dsn, single_worker):
    def kill_one(delivery):
        if delivery == 2:
            os.kill(pid_of(min(before)), signal.SIGKILL)

    with command(dsn, "--processes", 2) as parent:
        before = spread_over(db, 2)
        assert story.tell(db, kill_one) == single_worker
        assert spread_over(db, 2) & before == {max(before)}
        parent.terminate()
        assert parent.wait(60) == 0
    assert owners(db) == [None, None]
    assert db.execute("SELECT bool_and(saved_batch = batch) FROM cepdb._shards").fetchone() == (True,)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_the_shards_are_changed_ends_the_worker_quietly(db, dsn, cli, number):
    cli("worker", "--dsn", dsn, "--drain", check=True)
    db.execute("BEGIN; LOCK cepdb._shards IN SHARE MODE")
    with command(dsn, "--processes", 2) as parent:
        until(lambda: db.execute(WAITING).fetchone())
        parent.send_signal(number)
        until(lambda: not db.execute(WAITING).fetchone())
        db.execute("COMMIT")
        assert parent.wait(60) == 0
    assert owners(db) == [None]


def test_the_processes_end_with_a_killed_parent(db, dsn):
    with command(dsn, "--processes", 2, stderr=PIPE) as parent:
        spread_over(db, 2)
        parent.kill()
        parent.communicate(timeout=60)  # The pipe closes with the last child.
    assert owners(db) == [None, None]


def test_a_drain_covers_every_shard_and_makes_the_calls(db, dsn, cli):
    db.execute("SELECT cepdb.configure('clock', 'events')")
    db.execute("""SELECT cepdb.define_action('show', 'python', 'show')""")
    db.execute("SELECT cepdb.define_rule('r', 'EVENT ORDER(A a, B b) PER tag WITHIN 1 h TODO show')")
    for kind in "AB":
        db.execute("SELECT cepdb.emit(%s, jsonb_build_object('tag', n)) FROM generate_series(1, 20) n", [kind])
    done = cli("worker", "--dsn", dsn, "--drain", "--processes", 2, "--handler", "show=builtins:repr")
    assert (done.returncode, done.stderr) == (0, "")
    assert db.execute("SELECT status, count(*) FROM cepdb.action_calls GROUP BY 1").fetchall() == [("done", 20)]


@pytest.mark.parametrize("count", [1, 2])
def test_a_running_worker_exits_when_the_schema_is_upgraded_past_it(db, dsn, count):
    with command(dsn, "--processes", count, stderr=PIPE) as parent:
        until(lambda: len(set(owners(db)) - {None}) == count)
        db.execute("UPDATE cepdb.alembic_version SET version_num = '9999'")
        log = parent.communicate(timeout=60)[1]
    assert parent.returncode == 1
    assert log.count("Upgrade the cepdb package") == 1
    assert "Traceback" not in log

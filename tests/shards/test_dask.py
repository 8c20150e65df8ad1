"""`cepdb worker --dask`, on a real scheduler and workers."""

import os
import signal
from contextlib import ExitStack
from subprocess import PIPE

import pytest
from distributed import Client, Scheduler, SpecCluster
from psycopg.conninfo import make_conninfo

from tests.shards import story
from tests.shards.team import command, module, owners, pid_of, spread_over, until

PASSWORD = "not-for-the-logs"


@pytest.fixture
def address():
    options = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with SpecCluster(scheduler={"cls": Scheduler, "options": options}) as cluster:
        yield cluster.scheduler_address


def dask_worker(address, directory, log):
    options = ["--host", "127.0.0.1", "--no-nanny", "--nthreads", 1, "--local-directory", directory]
    web = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    return module("distributed.cli.dask_worker", address, *options, *web, stderr=log)


def test_killing_a_dask_worker_under_load_changes_no_result(db, dsn, single_worker, address, tmp_path):
    def kill_one(delivery):
        if delivery == 2:
            os.kill(pid_of(min(names)), signal.SIGKILL)

    dsn = make_conninfo(dsn, sslpassword=PASSWORD)
    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "log").open("a"))
        hosts = [stack.enter_context(dask_worker(address, tmp_path, log)) for _ in range(2)]
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=90)

        with command(dsn, "--dask", address, stderr=log):
            names = spread_over(db, 2)
            assert set(map(pid_of, names)) == {host.pid for host in hosts}
            tasks = str(client.processing())
            assert story.tell(db, kill_one) == single_worker
        until(lambda: owners(db) == [None, None])  # The tasks end with the command, though it was killed.

        db.execute("SELECT cepdb.emit('ALARM', '{}', NULL, '2024-01-03Z') FROM generate_series(1, 2)")
        with command(dsn, "--dask", address, "--drain", stderr=log) as draining:
            assert draining.wait(90) == 0
        assert len(story.results(db)) == len(single_worker) + 1

        with command(dsn, "--dask", address, stderr=PIPE) as failing:
            spread_over(db, 1)
            db.execute("UPDATE cepdb.alembic_version SET version_num = '9999'")
            message = failing.communicate(timeout=90)[1]
        assert "Upgrade the cepdb package" in message

    logged = (tmp_path / "log").read_text()
    assert "Compute Failed" in logged
    assert PASSWORD not in logged + tasks + message

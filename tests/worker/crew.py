"""Worker processes to kill, freeze and stop."""

import multiprocessing
import os
import resource
import time

from cepdb.cli.worker import worker as command
from tests.actions.scene import until
from tests.sql.queries import column, value

# Forking from a process that has done the imports starts a worker in a fraction of the time. Each fork imports
# the main module again, so what pytest and the soak need is loaded too.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "tests.servers"])


def _work(dsn, limits):
    for kind, most in limits.items():
        resource.setrlimit(kind, (most, most))
    command(["--dsn", dsn])


class Crew:
    """Runs `cepdb worker`, and on leaving kills whichever of its processes are left."""

    def __init__(self, dsn):
        self.dsn = dsn
        self.processes = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()
            process.join()

    def start(self, limits=None):
        process = _FORKS.Process(target=_work, args=(self.dsn, limits or {}))
        process.start()
        self.processes[process.pid] = process
        return process

    def owner(self, db):
        """Wait until one of the processes holds the lease, and return it."""
        query = "SELECT split_part(owner, ':', 2)::integer FROM cepdb.shards"
        return until(lambda: next((self.processes[pid] for pid in column(db, query) if pid in self.processes), None))

    def signal(self, process, number):
        os.kill(process.pid, number)

    def kill(self, db, process):
        """SIGKILL, and then age its lease, to save sitting out the seconds that it has left."""
        assert process.is_alive(), "the worker had ended by itself"
        process.kill()
        process.join()
        del self.processes[process.pid]
        query = "UPDATE cepdb._workers SET seen_at = seen_at - interval '1 min' WHERE split_part(name, ':', 2) = %s"
        db.execute(query, [str(process.pid)])

    def all_alive(self):
        return all(process.is_alive() for process in self.processes.values())


def kill_at_random(crew, db, workload, chance, mean_life=0.15):
    """Play a step and kill one of two competing workers, again and again. Yields whether each kill left work undone."""
    busy = """
        SELECT backlog > 0 OR EXISTS (SELECT FROM cepdb.shards WHERE repairing)
            OR EXISTS (SELECT FROM cepdb.action_calls WHERE status IN ('pending', 'running')) FROM cepdb.status"""
    crew.start()
    crew.start()
    for step in range(len(workload.steps)):
        owner = crew.owner(db)
        workload.play(db, step)
        time.sleep(chance.expovariate(1 / mean_life))
        crew.kill(db, owner if chance.random() < 0.7 else chance.choice(list(crew.processes.values())))
        yield value(db, busy)
        crew.start()

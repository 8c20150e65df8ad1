"""Ways to run workers, and to see who holds what."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from cepdb.worker import Worker, layout


def until(condition, seconds=90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def owners(db):
    return [owner for (owner,) in db.execute("SELECT owner FROM cepdb.shards ORDER BY shard")]


def spread_over(db, count):
    """Wait until so many workers hold all the shards between them, and return their names."""
    return until(lambda: None not in (names := set(owners(db))) and len(names) == count and names)


def pid_of(worker_name):
    return int(worker_name.split(":")[-2])


def wait(db):
    db.execute("CALL cepdb.wait('90 s')")


def drain_as(dsn, count):
    """Drain with so many shards, each in a thread."""
    layout.resize(dsn, count)
    with ThreadPoolExecutor(count) as pool:
        for run in [pool.submit(Worker(dsn, supervised=True).run, drain=True) for _ in range(count)]:
            run.result()


@contextmanager
def threads(dsn, count, supervised=True):
    workers = [Worker(dsn, supervised=supervised) for _ in range(count)]
    with ThreadPoolExecutor(count) as pool:
        runs = [pool.submit(worker.run) for worker in workers]
        try:
            yield workers
        finally:
            for worker in workers:
                worker.stop()
            for run in runs:
                run.result()


@contextmanager
def module(name, *arguments, **options):
    """`python -m name`, killed afterwards."""
    with subprocess.Popen([sys.executable, "-m", name, *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def command(dsn, *arguments, **options):
    return module("cepdb", "worker", "--dsn", dsn, *arguments, **options)

"""What a live feed feels: the wait for a notification, the cost to writers, and the cost of doing nothing."""

import math
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import psycopg

from benchmarks.lab import Database, Lab, Process, Run
from benchmarks.rows import Row, Target
from benchmarks.workload import Workload, detect_feed
from cepdb.errors import CepdbError

_SOURCE = "CREATE TABLE source (id bigserial PRIMARY KEY, at timestamptz, speed float8, geom geometry(Point, 4326))"
_WATCH = "SELECT cepdb.watch('source', 'PING', time_column => 'at')"
_INSERT = "INSERT INTO source (at, speed, geom) VALUES ({}, 100 * random(), ST_Point(10 + random(), 50, 4326))"
_BARE_TRIGGER = """
    CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NOTIFY cepdb_composite; RETURN NULL; END';
    CREATE TRIGGER announce AFTER INSERT ON source FOR EACH ROW EXECUTE FUNCTION announce()
"""
_SECONDS = 5
_WRITERS = 2
_PATIENCE_SECONDS = 60


@dataclass
class _Waits:
    """One side's rounds."""

    milliseconds: list[float] = field(default_factory=list)
    rate: float = math.inf
    """The rows a second that the writer reached in its slowest round."""

    @property
    def median(self) -> float:
        return statistics.median(self.milliseconds)

    @property
    def p99(self) -> float:
        return statistics.quantiles(self.milliseconds, n=100, method="inclusive")[-1]


def latency(lab: Lab) -> Iterator[Row]:
    ours, theirs = _waits(lab, rate=1000)
    measure = "INSERT to notification at 1,000 a second, against a bare trigger"
    yield Row(f"{measure}: median", "ms", ours.median, theirs.median, Target("≤", 7))
    yield Row(f"{measure}: p99", "ms", ours.p99, theirs.p99, Target("<", 50, is_ratio=False))
    # A writer that falls behind lightens the load, and so flatters the two rows above.
    yield Row(f"{measure}: rate reached", "rows/s", ours.rate, theirs.rate, Target("≥", 950, is_ratio=False))


def quiet_latency(lab: Lab) -> Iterator[Row]:
    ours, theirs = _waits(lab, rate=20)
    measure = "INSERT to notification at 20 a second, against a bare trigger: median"
    yield Row(measure, "ms", ours.median, theirs.median, Target("<", 50, is_ratio=False))


def commits(lab: Lab) -> Iterator[Row]:
    def run(watch: str | None) -> Run:
        with lab.database() as database, ExitStack() as running:
            database.execute(_SOURCE)
            if watch:
                database.configure(wakeup="poll")
                database.execute(watch)
                database.define_rule("EVENT (PING p) WHERE p.speed > 99")
                running.enter_context(database.worker())
            options = ["--no-vacuum", "--client=8", "--protocol=prepared", f"--time={lab.scaled(_SECONDS)}", "--file=-"]
            command = [str(lab.cluster.program("pgbench")), *options, database.dsn]
            report = subprocess.check_output(command, input=_INSERT.format("now()"), text=True)
            return Run(1 / float(re.findall(r"tps = ([\d.]+)", report)[0]), 1, (0, 0))

    watches = [_WATCH, _WATCH.replace(")", ", packed => true)"), None]
    watched, packed, unwatched = lab.interleave(*(partial(run, watch) for watch in watches))
    for name, ours, at_least in (("Single-row", watched, 0.57), ("Packed single-row", packed, 0.65)):
        measure = f"{name} commits of 8 writers, against an unwatched table"
        yield Row(measure, "commits/s", ours.rate, unwatched.rate, Target("≥", at_least))


def idle(lab: Lab) -> Iterator[Row]:
    workload, seconds = Workload.read("fleet"), lab.scaled(10)
    with workload.prepared(lab, 0.02) as database:
        workload.define(database)
        detect_feed(database)
        with database.worker() as worker:
            time.sleep(12)  # Its first housekeeping, after 10 s, builds the parser.
            backends = database.value(
                """SELECT array_agg(pid) FROM pg_stat_activity
                   WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
            )
            processes = [worker, *map(Process, backends)]
            before = [process.cpu_seconds() for process in processes]
            time.sleep(seconds)
            spent = [p.cpu_seconds() - start for p, start in zip(processes, before, strict=True)]
    used = [round(100 * each / seconds, 6) for each in spent]  # Or exactly 1% might pass as under it.
    yield Row("An idle worker", "% of a core", used[0], target=Target("<", 1, is_ratio=False))
    yield Row("An idle worker's connections, in the server", "% of a core", sum(used[1:]))


def _waits(lab: Lab, rate: int) -> tuple[_Waits, _Waits]:
    """With cepdb, and with the trigger."""
    count = max(2, lab.scaled(rate * _SECONDS))
    ours, theirs = _Waits(), _Waits()
    for _ in range(lab.rounds):
        with lab.database() as database:
            database.configure(lateness="0")
            database.execute(f"{_SOURCE}; {_WATCH}")
            database.define_rule("EVENT (PING p)")
            with database.worker():
                _listen(database, "SELECT id, ended_at FROM cepdb.composite_events WHERE id > %s", count, rate, ours)
        with lab.database() as database:
            database.execute(f"{_SOURCE}; {_BARE_TRIGGER}")
            _listen(database, "SELECT id, at FROM source WHERE id > %s", count, rate, theirs)
    return ours, theirs


def _listen(database: Database, news: str, count: int, rate: int, waits: _Waits) -> None:
    """A notification names no row, so each is timed when the query that follows one has returned it."""
    database.execute("LISTEN cepdb_composite; SET enable_seqscan = off")
    milliseconds: dict[int, float] = {}
    last = 0  # Writers commit out of order, so this is the id up to which none is missing.
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(_write_steadily, database, count, rate)
        while len(milliseconds) < count:
            if not list(database.connection.notifies(timeout=_PATIENCE_SECONDS, stop_after=1)):
                writer.result()
                raise CepdbError(f"only {len(milliseconds)} of {count} rows were announced")
            rows = database.execute(news, [last]).fetchall()
            now = time.time()
            for number, at in rows:
                milliseconds.setdefault(number, 1000 * (now - at.timestamp()))
            while last + 1 in milliseconds:
                last += 1
    waits.milliseconds += milliseconds.values()
    waits.rate = min(waits.rate, writer.result())


def _write_steadily(database: Database, count: int, rate: int) -> float:
    """Commit rows one by one, each dated just before it is sent. Return the rate reached."""

    def write(connection: psycopg.Connection[Any], first: int) -> None:
        for n in range(first, count, _WRITERS):
            time.sleep(max(0, started + n / rate - time.monotonic()))
            connection.execute(_INSERT.format("to_timestamp(%s)"), [time.time()])

    with ExitStack() as stack, ThreadPoolExecutor(_WRITERS) as pool:
        connections = [stack.enter_context(database.connect()) for _ in range(_WRITERS)]
        started = time.monotonic()
        list(pool.map(write, connections, range(_WRITERS)))
        return count / (time.monotonic() - started)

"""Draining a stored feed, against Java's CEP libraries, which run Flink.java, FlinkSql.java and Siddhi.java."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import click

from benchmarks.lab import Database, Lab, Run
from benchmarks.rows import Row, speed, tell_costs
from benchmarks.workload import MATCHES, RETURNED, Workload, transactions, write
from cepdb.errors import CepdbError

_EXPORT = """
    COPY (SELECT id, {}, (extract(epoch FROM at) * 1000000)::bigint FROM feed ORDER BY at LIMIT %s)
    TO STDOUT (FORMAT csv)
"""
_TIME = "timestamptz 'epoch' + micros * interval '1 us'"


class Job(NamedTuple):
    workload: str
    column: str
    """The one that a program reads besides the id and the time."""
    printed: str
    """The columns of the table `found`, which takes what it prints."""
    theirs: str
    ours: str
    """These two put the sides' matches in one form."""


_SUPPLY_CHAIN = Job(
    "supply_chain", "station", "id text, micros bigint", f"SELECT {_TIME}, id || ' ' || id, NULL FROM found", MATCHES
)
_TICKS = Job(
    "ticks",
    "price",
    "id text, micros bigint, high int, low int, recovered int",
    f"SELECT {_TIME}, to_jsonb(found) - 'micros' FROM found",
    RETURNED,
)


def flink(lab: Lab) -> Iterator[Row]:
    if jars := _flink_jars():
        yield from _rows("Flink CEP", _SUPPLY_CHAIN, _all_sides(lab, _SUPPLY_CHAIN, "Flink", jars), at_least=2)


def flink_sql(lab: Lab) -> Iterator[Row]:
    if jars := _flink_jars():
        yield from _rows("Flink SQL", _TICKS, _all_sides(lab, _TICKS, "FlinkSql", jars), at_least=2)


def siddhi(lab: Lab) -> Iterator[Row]:
    if jars := _jars("siddhi", "pysiddhi", "__PySiddhiProxy/target/lib"):
        yield from _rows("Siddhi", _SUPPLY_CHAIN, _all_sides(lab, _SUPPLY_CHAIN, "Siddhi", jars), at_least=1)


def _rows(library: str, job: Job, runs: list[Run], at_least: float) -> Iterator[Row]:
    packed, default, theirs = runs
    yield speed(f"Packed `{job.workload}` from stored events, against {library}", packed, theirs, at_least)
    yield speed(f"`{job.workload}` from stored events, against {library}", default, theirs, at_least)


def _flink_jars() -> str | None:
    return _jars("flink", "apache-flink-libraries", "pyflink/lib")


def _jars(extra: str, distribution: str, folder: str) -> str | None:
    found = next(iter(metadata.distributions(name=distribution)), None)
    if found is None or not shutil.which("javac"):
        click.echo(f"{extra} is skipped: it needs a JDK and `pip install -e '.[{extra}]'`", err=True)
        return None
    return f"{found.locate_file(folder)}/*"


def _all_sides(lab: Lab, job: Job, program: str, jars: str) -> list[Run]:
    workload = Workload.read(job.workload)

    def ours(workload: Workload) -> Run:
        with lab.database(prepared) as database:
            workload.define(database)
            statements = transactions(database)
            with database.worker():
                with database.connection.transaction():  # The worker is up, but sees nothing until all is stored.
                    events = write(database, statements)
                before, started = database.cpu(), perf_counter()
                database.wait()
                seconds, cpu = perf_counter() - started, database.cpu().since(before)
            tell_costs("cepdb", run := Run(seconds, events, database.checksum(job.ours), cpu=cpu))
            return run

    def theirs() -> Run:
        # A first, untimed job lets the JVM compile its hot code, which is part of starting up.
        jobs = _java("java", "-cp", f"{jars}:{scratch}", program, str(warm_up), str(feed))
        *matches, seconds = jobs.strip().rpartition("\n\n")[2].splitlines()
        with lab.database() as database:
            database.execute(f"CREATE TABLE found ({job.printed})")
            with database.connection.cursor().copy("COPY found FROM STDIN (FORMAT csv)") as copy:
                copy.write("\n".join(matches))
            return Run(float(seconds), size, database.checksum(job.theirs))

    with workload.prepared(lab) as prepared, tempfile.TemporaryDirectory() as scratch:
        source = Path(__file__).with_name(f"{program}.java")
        _java("javac", "-proc:none", "-cp", jars, "-sourcepath", str(source.parent), "-d", scratch, str(source))
        feed, warm_up = Path(scratch) / "feed.csv", Path(scratch) / "warm-up.csv"
        size = _export(prepared, job.column, feed, limit=None)
        _export(prepared, job.column, warm_up, limit=size // 5)
        return lab.interleave(partial(ours, workload.packed()), partial(ours, workload), theirs)


def _export(database: Database, column: str, path: Path, limit: int | None) -> int:
    with database.connection.cursor() as cursor, path.open("wb") as file:
        with cursor.copy(_EXPORT.format(column), [limit]) as copy:
            file.writelines(copy)
        return cursor.rowcount


def _java(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise CepdbError(f"{command[0]} failed:\n{done.stderr.strip()}")
    return done.stdout

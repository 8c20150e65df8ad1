"""Draining the stored supply_chain feed, against Java's CEP libraries, which run Flink.java and Siddhi.java."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from time import perf_counter

import click

from benchmarks.lab import Database, Lab, Run
from benchmarks.rows import Row, speed
from benchmarks.workload import MATCHES, Workload, transactions, write
from cepdb.errors import CepdbError

_EXPORT = """
    COPY (SELECT id, station, (extract(epoch FROM at) * 1000000)::bigint FROM feed ORDER BY at LIMIT %s)
    TO STDOUT (FORMAT csv)
"""
_FOUND = "SELECT timestamptz 'epoch' + micros * interval '1 us', id || ' ' || id, NULL FROM found"


def flink(lab: Lab) -> Iterator[Row]:
    if jars := _jars("flink", "apache-flink-libraries", "pyflink/lib"):
        yield from _rows("Flink CEP", _all_sides(lab, "Flink", jars), at_least=2)


def siddhi(lab: Lab) -> Iterator[Row]:
    if jars := _jars("siddhi", "pysiddhi", "__PySiddhiProxy/target/lib"):
        yield from _rows("Siddhi", _all_sides(lab, "Siddhi", jars), at_least=1)


def _rows(library: str, runs: list[Run], at_least: float) -> Iterator[Row]:
    packed, default, theirs = runs
    yield speed(f"Packed `supply_chain` from stored events, against {library}", packed, theirs, at_least)
    yield speed(f"`supply_chain` from stored events, against {library}", default, theirs, at_least)


def _jars(extra: str, distribution: str, folder: str) -> str | None:
    found = next(iter(metadata.distributions(name=distribution)), None)
    if found is None or not shutil.which("javac"):
        click.echo(f"{extra} is skipped: it needs a JDK and `pip install -e '.[{extra}]'`", err=True)
        return None
    return f"{found.locate_file(folder)}/*"


def _all_sides(lab: Lab, program: str, jars: str) -> list[Run]:
    workload = Workload.read("supply_chain")

    def ours(workload: Workload) -> Run:
        with lab.database(prepared) as database:
            workload.define(database)
            statements = transactions(database)
            with database.worker():
                with database.connection.transaction():  # The worker is up, but sees nothing until all is stored.
                    events = write(database, statements)
                started = perf_counter()
                database.wait()
                seconds = perf_counter() - started
            return Run(seconds, events, database.checksum(MATCHES))

    def theirs() -> Run:
        # A first, untimed job lets the JVM compile its hot code, which is part of starting up.
        jobs = _java("java", "-cp", f"{jars}:{scratch}", program, str(warm_up), str(feed))
        *matches, seconds = jobs.strip().rpartition("\n\n")[2].splitlines()
        with lab.database() as database:
            database.execute("CREATE TABLE found (id text, micros bigint)")
            with database.connection.cursor().copy("COPY found FROM STDIN (FORMAT csv)") as copy:
                copy.write("\n".join(matches))
            return Run(float(seconds), size, database.checksum(_FOUND))

    with workload.prepared(lab) as prepared, tempfile.TemporaryDirectory() as scratch:
        _java("javac", "-proc:none", "-cp", jars, "-d", scratch, str(Path(__file__).with_name(f"{program}.java")))
        feed, warm_up = Path(scratch) / "feed.csv", Path(scratch) / "warm-up.csv"
        size = _export(prepared, feed, limit=None)
        _export(prepared, warm_up, limit=size // 5)
        return lab.interleave(partial(ours, workload.packed()), partial(ours, workload), theirs)


def _export(database: Database, path: Path, limit: int | None) -> int:
    with database.connection.cursor() as cursor, path.open("wb") as file:
        with cursor.copy(_EXPORT, [limit]) as copy:
            file.writelines(copy)
        return cursor.rowcount


def _java(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise CepdbError(f"{command[0]} failed:\n{done.stderr.strip()}")
    return done.stdout

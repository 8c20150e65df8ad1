"""`cepdb.detect` over a table in place, against the same rows in a frame."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.lab import Cpu, Database, Lab, Process, Run
from benchmarks.rows import Row, Target, speed, tell_costs

_RULE = "EVENT ENTER(PING p, ZONE z) PER unit"
_ROWS = 1_000_000
# 2,000 vehicles that report every 10 seconds, and drive to and fro across 100 zones.
_TABLES = """
    CREATE TABLE zone AS
    SELECT n::text AS name, ST_Expand(ST_Point(n / 10 / 10.0, mod(n, 10) / 10.0, 4326), 0.02) AS geom
    FROM generate_series(0, 99) n;
    CREATE TABLE positions AS
    SELECT mod(n, 2000) AS unit, timestamptz '2024-01-01Z' + n * interval '5 ms' AS at, mod(n, 90)::real AS kmh,
           ST_Point(0.5 + 0.5 * sin(mod(n, 2000) + n / 1e6::float8), mod(n, 2000) / 2000.0::float8, 4326) AS geom
    FROM generate_series(1, {rows}) n;
    CREATE INDEX ON positions (at);
    ANALYZE"""


def in_place(lab: Lab) -> Iterator[Row]:
    rows = lab.scaled(_ROWS)
    with lab.database() as database:
        fill(database, rows)
        table, frame = lab.interleave(*(partial(ask, lab, database, way, rows) for way in ("table", "frame")))
        tell_costs("table", table)
        tell_costs("frame", frame)
        yield speed("A question to a table in place, against a frame of its rows", table, frame, 0.5)
        short = ask(lab, database, "into", rows)
    with lab.database() as database:
        fill(database, 10 * rows)
        long = ask(lab, database, "into", 10 * rows)
    measure = "Memory for a question to ten million rows in place, against one million"
    yield Row(measure, "MB", long.megabytes, short.megabytes, Target("≤", 1.1))


def fill(database: Database, rows: int) -> None:
    database.execute(_TABLES.format(rows=rows))
    database.execute("VACUUM FREEZE positions")


def ask(lab: Lab, database: Database, way: str, rows: int) -> Run:
    """Each turn is a process of its own. The server's time counts only where the table is read while detecting."""
    server = Process(lab.cluster.pid())
    before = server.cpu_with_children()
    command = [sys.executable, "-W", "ignore", "-m", "benchmarks.asking", database.dsn, way, _RULE]
    seconds, cpu, megabytes, count, checksum = subprocess.check_output(command, cwd=lab.checkout).split()
    costs = Cpu(server=0 if way == "frame" else server.cpu_with_children() - before, worker=float(cpu))
    return Run(float(seconds), rows, (int(count), int(checksum)), float(megabytes), costs)

"""What more shards gain and cost, and the CPU time of one event at each stage: `python -m benchmarks.shards`."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import click

from benchmarks import rows
from benchmarks.lab import Database, Lab, Run, open_lab
from benchmarks.rows import Row, Target
from benchmarks.workload import MATCHES, Workload, transactions, write
from cepdb.errors import CepdbError

# No index can answer the condition, so each reading is compared with up to a hundred before it of its sensor.
READINGS = Workload(
    rule="EVENT ORDER(READING a, READING b) WHERE a.level * b.level > 0.98 PER sensor WITHIN 100 s",
    watch="SELECT cepdb.watch('source', type_column => 'kind', time_column => 'at')",
    setup="""
        SELECT setseed(0.1);
        CREATE TABLE source (id integer, kind text, sensor integer, level float8, at timestamptz);
        CREATE TABLE feed AS
        SELECT n AS id, 'READING' AS kind, mod(n, 200) AS sensor, random() AS level,
               timestamptz '2024-01-01Z' + n * interval '5 ms' AS at
        FROM generate_series(1, 40000 * :scale) n""",
    triggers=[],
)
_SINGLE_ROWS = 2_000


@dataclass(frozen=True)
class Detection:
    """A committed backlog, worked off by workers that were already running."""

    events: int
    seconds: float
    in_workers: float
    in_server: float
    matches: tuple[int, int]

    @property
    def cpu(self) -> float:
        return self.in_workers + self.in_server


def matching(lab: Lab) -> Iterator[Row]:
    with READINGS.prepared(lab) as prepared:
        one, two, four = _detect_with(lab, READINGS, prepared, 1, 2, 4)
    rates = two.events / two.seconds, one.events / one.seconds
    yield Row("Matching: two processes, against one", "events/s", *rates, Target("≥", 1.5))
    yield Row("Matching: CPU time of four shards and the server, against one", "s", four.cpu, one.cpu, Target("≤", 1.3))
    yield _cost("Matching: shard", one.in_workers, one.events)


def stages(lab: Lab) -> Iterator[Row]:
    """On a light rule, where the server's part is the greatest."""
    workload = Workload.read("supply_chain")
    with workload.prepared(lab, length=0.2) as prepared:
        yield from _write_and_sequence(lab, workload, prepared, "10,000 rows", transactions)
        yield from _write_and_sequence(lab, workload, prepared, "one row", _single_rows)
        one, four = _detect_with(lab, workload, prepared, 1, 4)
    yield _cost("Shard", one.in_workers, one.events)
    yield _cost("Server, for one shard", one.in_server, one.events)
    yield _cost("Server, for four shards", four.in_server, four.events)


def shard_reads(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("supply_chain")
    with workload.prepared(lab, length=0.5) as prepared:
        one, eight = _detect_with(lab, workload, prepared, 1, 8)
    costs = (1e6 * run.in_server / run.events for run in (eight, one))
    yield Row("The server's work for 8 shards, against for one", "µs an event", *costs, Target("≤", 1.5))


def packed_shards(lab: Lab) -> Iterator[Row]:
    assert lab.other
    workload = Workload.read("supply_chain")
    with workload.prepared(lab, length=0.5) as prepared, workload.prepared(lab.other, length=0.5) as released:
        sides = (lab, workload.packed(), prepared), (lab.other, workload, released)
        runs = lab.interleave(*(partial(_servers_work, *side) for side in sides))
    measure = "The server's work for 8 shards of a packed watch, against the release"
    ours, theirs = (1e6 * run.seconds / run.events for run in runs)
    yield Row(measure, "µs an event", ours, theirs, Target("≤", 0.33))


def _servers_work(lab: Lab, workload: Workload, prepared: Database) -> Run:
    detection = _detect(lab, workload, prepared, 8)
    return Run(detection.in_server, detection.events, detection.matches)


def _write_and_sequence(
    lab: Lab, workload: Workload, prepared: Database, size: str, cut: Callable[[Database], list[str]]
) -> Iterator[Row]:
    with lab.database(prepared) as database:
        workload.define(database)
        statements, spent = cut(database), database.backend.precise_cpu_seconds
        database.execute("SELECT cepdb._sequence()")
        events, writing, sequencing = 0, 0.0, 0.0
        for statement in statements:  # A round for each transaction is the most that the sequencer can be asked for.
            before = spent()
            events += database.execute(statement).rowcount
            between = spent()
            database.execute("SELECT cepdb._sequence()")
            writing, sequencing = writing + between - before, sequencing + spent() - between
    yield _cost(f"Writer, {size} a transaction", writing, events)
    yield _cost(f"Sequencer, {size} a round", sequencing, events)


def _single_rows(database: Database) -> list[str]:
    query = "SELECT format('INSERT INTO source VALUES (%%L, %%L, %%L)', id, station, at) FROM feed LIMIT %s"
    return [statement for (statement,) in database.execute(query, [_SINGLE_ROWS])]


def _detect_with(lab: Lab, workload: Workload, prepared: Database, *counts: int) -> list[Detection]:
    """The median run for each number of shards."""
    rounds = [[_detect(lab, workload, prepared, count) for count in counts] for _ in range(lab.rounds)]
    if len({run.matches for runs in rounds for run in runs}) > 1:
        raise CepdbError("the number of shards changed the matches")
    return [sorted(runs, key=lambda run: run.seconds)[len(runs) // 2] for runs in zip(*rounds, strict=True)]


def _detect(lab: Lab, workload: Workload, prepared: Database, count: int) -> Detection:
    with lab.database(prepared) as database:
        database.configure(clock="events")
        database.execute("ALTER TABLE cepdb.events SET (autovacuum_enabled = off)")  # That is the writer's cost.
        workload.define(database)
        with database.worker("--processes", str(count)):
            while database.value("SELECT count(DISTINCT owner) FROM cepdb.shards") < count:
                time.sleep(0.05)
            with database.connection.transaction():
                events = write(database, transactions(database))
                before = database.cpu()
            started = time.perf_counter()
            database.wait()
            seconds = time.perf_counter() - started
            cpu = database.cpu().since(before)
        return Detection(events, seconds, cpu.worker, cpu.writer + cpu.server, database.checksum(MATCHES))


def _cost(measure: str, seconds: float, events: int) -> Row:
    return Row(measure, "µs of CPU an event", 1e6 * seconds / events)


@click.command()
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiply each feed's length.")
@click.option("--rounds", type=click.IntRange(1), default=1, help="Run each side this often, and take the median.")
def main(scale: float, rounds: int) -> None:
    """Print a Markdown table."""
    with open_lab(scale, rounds) as lab:
        click.echo(rows.HEADER)
        for measure in (matching, stages):
            for row in measure(lab):
                click.echo(rows.line(row.cells()))


if __name__ == "__main__":
    main()

"""What late events and a long history cost."""

from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter

import click

from benchmarks.lab import Database, Lab, Run
from benchmarks.rows import Row, Target, speed
from benchmarks.workload import Workload, detect_feed, detect_writes, transactions
from cepdb.errors import CepdbError

_DELAYED = """
    SELECT setseed(0.7);
    CREATE TABLE delayed AS
    WITH device AS MATERIALIZED (SELECT id, random() * interval '1 min' AS delay FROM feed GROUP BY id ORDER BY id)
    SELECT feed.* FROM feed JOIN device USING (id)
    ORDER BY at + CASE WHEN random() < 0.01 THEN random() * interval '1 h' ELSE delay END
"""
# Each vehicle's last five reports once more, ending ten seconds ago.
_LIVE = """
    CREATE TABLE live AS
    SELECT id, now() - interval '10 s' - (last - at) AS at, geom FROM feed, (SELECT max(at) AS last FROM feed) ending
    WHERE at > last - interval '50 s' ORDER BY at
"""
_RESTARTS = 5


def delayed_feed(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("fleet")

    def run(feed: str) -> Run:
        with lab.database(prepared) as database:
            workload.define(database)
            # Small transactions, because the worker sorts each one and only what crosses them can be late.
            result = detect_writes(database, transactions(database, feed, size=1000))
            if feed == "delayed":
                _require_late_events(database, result)
            return result

    with workload.prepared(lab) as prepared:
        prepared.execute(_DELAYED)
        delayed, in_order = lab.interleave(lambda: run("delayed"), lambda: run("feed"))
    yield speed("A delayed feed, against the same in order", delayed, in_order, at_least=0.5)


def old_file(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("fleet")

    def run(*tables: str) -> Run:
        with lab.database(prepared) as database:
            workload.define(database)
            runs = {table: detect_writes(database, [f"INSERT INTO source TABLE {table}"]) for table in tables}
            if tables[0] == "live":
                _require_late_events(database, runs["feed"])
            return replace(runs["feed"], matches=runs[tables[-1]].matches)

    with workload.prepared(lab) as prepared:
        prepared.execute(_LIVE)
        late, in_order = lab.interleave(lambda: run("live", "feed"), lambda: run("feed", "live"))
    yield speed("An old file after live events, against before them", late, in_order, at_least=0.33)


def restart(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("fleet")

    def run(database: Database) -> Run:
        database.execute("INSERT INTO source VALUES (1, now() - interval '1 min', ST_Point(10, 50, 4326))")
        started = perf_counter()
        with database.worker():
            seconds = perf_counter() - started
        return Run(seconds, 1, (0, 0))

    with workload.prepared(lab, 2) as long, workload.prepared(lab, 0.2) as short:
        for database in (long, short):
            workload.define(database)
            detect_feed(database)
        often = replace(lab, rounds=_RESTARTS * lab.rounds)
        after_long, after_short = often.interleave(lambda: run(long), lambda: run(short))
    measure = "Restart with ten times the history, against the usual"
    yield Row(measure, "ms", 1000 * after_long.seconds, 1000 * after_short.seconds, Target("≤", 1.1))


def _require_late_events(database: Database, run: Run) -> None:
    late = database.value("SELECT late_events FROM cepdb.status")
    if not late:
        raise CepdbError("no event was late, so no repair was measured. Use a larger --scale")
    click.echo(f"{late:,} of {run.events:,} events were late", err=True)

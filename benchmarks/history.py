"""What late events and a long history cost."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from time import perf_counter

from benchmarks.lab import Database, Lab, Run
from benchmarks.rows import Row, Target, speed
from benchmarks.workload import Workload, delay, detect_feed, detect_writes, require_late_events, transactions, write
from cepdb.errors import CepdbError

# Each vehicle's last five reports once more, ending ten seconds ago.
_LIVE = """
    CREATE TABLE live AS
    SELECT id, now() - interval '10 s' - (last - at) AS at, geom FROM feed, (SELECT max(at) AS last FROM feed) ending
    WHERE at > last - interval '50 s' ORDER BY at
"""
_RESTARTS = 5
_REMEMBERING = {
    "a consuming": "EVENT ORDER(OPEN a, CLOSE b) PER id WITHIN 90 s POLICY CHRONICLE",
    "a QUIET": "EVENT (OPEN a) PER id QUIET 90 s",
    "an unbounded": "EVENT ORDER(OPEN a, !(CLOSE c), CLOSE b) PER id",
}
# Each key opens and closes in turn, a step a minute.
_TURNS = """
    INSERT INTO cepdb.events (type, occurred_at, attrs)
    SELECT (ARRAY['OPEN', 'CLOSE'])[1 + mod(step, 2)], timestamptz '2024-01-01Z' + step * interval '1 min',
           jsonb_build_object('id', id)
    FROM generate_series(0, {steps} - 1) step, generate_series(1, {keys}) id WHERE step {test} 10 ORDER BY step, id
"""
_FOUND = "SELECT started_at, ended_at, attrs FROM cepdb.composite_events"


def delayed_feed(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("fleet")

    def run(feed: str) -> Run:
        with lab.database(prepared) as database:
            workload.define(database)
            # Small transactions, because the worker sorts each one and only what crosses them can be late.
            result = detect_writes(database, transactions(database, feed, size=1000))
            if feed == "delayed":
                require_late_events(database, result)
            return result

    with workload.prepared(lab) as prepared:
        delay(prepared, each_by="1 min")
        delayed, in_order = lab.interleave(lambda: run("delayed"), lambda: run("feed"))
    yield speed("A delayed feed, against the same in order", delayed, in_order, at_least=0.5)


def old_file(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("fleet")

    def run(*tables: str) -> Run:
        with lab.database(prepared) as database:
            workload.define(database)
            runs = {table: detect_writes(database, [f"INSERT INTO source TABLE {table}"]) for table in tables}
            if tables[0] == "live":
                require_late_events(database, runs["feed"])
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


def late_event(lab: Lab) -> Iterator[Row]:
    """One late event for each of 200 keys, which changes a match or two and then nothing more."""
    for kind, rule in _REMEMBERING.items():
        long, usual = lab.interleave(
            partial(_repair, lab, rule, 10), partial(_repair, lab, rule, 1), same_matches=False
        )
        measure = f"A late event for {kind} rule, with ten times the history after it"
        yield Row(
            measure, "ms", 1000 * long.seconds / long.events, 1000 * usual.seconds / usual.events, Target("≤", 1.5)
        )


def one_repair(lab: Lab) -> Iterator[Row]:
    assert lab.other
    for kind, rule in _REMEMBERING.items():
        ours, theirs = lab.interleave(partial(_repair, lab, rule, 1), partial(_repair, lab.other, rule, 1))
        costs = (1000 * run.seconds / run.events for run in (ours, theirs))
        yield Row(f"A late event for {kind} rule, against the release", "ms", *costs, Target("≤", 1.1))


def _repair(lab: Lab, rule: str, length: int) -> Run:
    steps, keys = 100 * length, lab.scaled(200)
    on_time, late = (_TURNS.format(keys=keys, steps=steps, test=test) for test in ("<>", "="))
    with lab.database() as database, lab.database() as in_order:
        for each in (database, in_order):
            each.configure(clock="events")
            each.define_rule(rule)
        detect_writes(database, [on_time], compared=_FOUND)
        run = detect_writes(database, [late], compared=_FOUND)
        write(in_order, [on_time, late])
        in_order.run("worker", "--drain")
        if run.matches != in_order.checksum(_FOUND):
            raise CepdbError(f"repair did not give the matches of the feed in order: {rule}")
        return run

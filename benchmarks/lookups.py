"""What LOOKUP and PREV cost."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.lab import Database, Lab, Run
from benchmarks.rows import Row, Target, speed, tell_costs
from benchmarks.workload import Workload

LOOKUP = "EVENT (PING p) PER id WHERE p.kmh > LOOKUP('vehicles', p.id).max_kmh"
PREV = "EVENT (PING p) PER id WHERE p.kmh > PREV(p).max_kmh"
_REGISTER = """
    CREATE TABLE register AS
    SELECT 'VIN' || lpad(n::text, 14, '0') AS vin, 60 + mod(n, 70) AS max_kmh, 1 + random() AS tonnes,
           'driver ' || n AS driver, md5(n::text) AS unread
    FROM generate_series(1, {rows}) n;
    SELECT cepdb.watch_lookup('register', 'register', 'vin')"""
_READING_THREE = """
    EVENT (PING p) WHERE p.kmh > LOOKUP('register', p.vin).max_kmh
    RETURN LOOKUP('register', p.vin).tonnes AS tonnes, LOOKUP('register', p.vin).driver AS driver"""


def million_rows(lab: Lab) -> Iterator[Row]:
    """The whole worker's peak, with keys of 17 characters and three columns that a rule reads."""
    rows = lab.scaled(1_000_000)
    with lab.database() as database:
        database.execute(_REGISTER.format(rows=rows))
        database.define_rule(_READING_THREE)
        with database.worker() as worker:
            emit = "SELECT cepdb.emit('PING', jsonb_build_object('kmh', 200, 'vin', %s::text))"
            database.execute(emit, [f"VIN{rows:014}"])
            database.wait()
            megabytes, seconds = worker.peak_megabytes(), worker.cpu_seconds()
        assert database.value("SELECT attrs ->> 'driver' FROM cepdb.composite_events") == f"driver {rows}"
    yield Row("A million lookup rows: the worker's memory", "MB", megabytes, target=Target("≤", 500, is_ratio=False))
    yield Row("A million lookup rows: the worker's CPU time to start", "s", seconds)


def lookup_and_prev(lab: Lab) -> Iterator[Row]:
    plain, lookup, previous = three_sides(lab)
    yield speed("A limit from a lookup, against a constant", lookup, plain, 0.7)
    yield speed("A limit from PREV, against a constant", previous, plain, 0.7)


def three_sides(lab: Lab) -> list[Run]:
    """All find the same matches, since every limit is 119."""
    workload = Workload.read("speeding")
    rules = workload.rule, LOOKUP, PREV
    with workload.prepared(lab) as prepared:
        return lab.interleave(*(partial(_detect, lab, workload, prepared, rule) for rule in rules))


def _detect(lab: Lab, workload: Workload, prepared: Database, rule: str) -> Run:
    run = replace(workload, rule=rule).end_to_end(lab, prepared)
    tell_costs(rule, run)
    return run

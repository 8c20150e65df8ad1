"""This checkout against the release, or another commit that `--against` names."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import product

import click

from benchmarks import ais, engine, episodes, lookups, triggers
from benchmarks.lab import Database, Lab, Run
from benchmarks.rows import Row, Target, speed, tell_costs
from benchmarks.workload import Workload, delay, detect_writes, require_late_events, transactions
from cepdb.errors import CepdbError

_NO_SLOWER = 0.9
# The least ratios with a packed watch, and with a default one.
_END_TO_END = {"geofence": (1.8, 1.3), "proximity": (1.5, 1.2), "supply_chain": (2.4, 1)}
# Workloads, each with the rules to feed it to in small batches.
_SMALL_BATCHES = {
    "geofence": [None, episodes.STAYS, "EVENT (PING p) WHERE p.id < 100", "EVENT !(PING p) PER id WITHIN 15 s"],
    "proximity": [None],
    "supply_chain": [None],
}
# A workload, a rule in place of its own, and how far behind each vehicle may be if the feed is delayed.
_OTHER_RULES = {
    "Stays": ("geofence", episodes.STAYS, None),
    "Encounters": ("proximity", episodes.ENCOUNTERS, None),
    "Stops": ("stops", None, None),
    "A limit from a lookup": ("speeding", lookups.LOOKUP, None),
    "A limit from PREV": ("speeding", lookups.PREV, None),
    "Stops with late reports": ("stops", None, "0"),
    "A delayed feed": ("fleet", None, "1 min"),
}
_RESULTS = "SELECT started_at, ended_at, attrs, zone FROM cepdb.composite_events"

_COLUMNS = "(id int PRIMARY KEY, at timestamptz, speed float8, geom geometry(Point, 4326))"
_PLAIN = f"CREATE TABLE source {_COLUMNS}"
_PARTITIONED = f"{_PLAIN} PARTITION BY HASH (id);" + "".join(
    f"CREATE TABLE part_{n} PARTITION OF source FOR VALUES WITH (MODULUS 4, REMAINDER {n});" for n in range(4)
)
_INSERT = "INSERT INTO source SELECT n, now(), n, ST_Point(10, 50, 4326) FROM generate_series(%s::int, %s::int) n"
_UPDATE = "UPDATE source SET speed = speed + 1 WHERE id BETWEEN %s AND %s"
# A table, a statement, and the rows that it takes at a time.
_WRITES = {
    "a bulk INSERT into a partitioned table": (_PARTITIONED, _INSERT, 10_000),
    "a bulk INSERT": (_PLAIN, _INSERT, 10_000),
    "a bulk UPDATE": (_PLAIN, _UPDATE, 10_000),
    "a single-row INSERT": (_PLAIN, _INSERT, 1),
    "a single-row UPDATE": (_PLAIN, _UPDATE, 1),
}


def engine_alone(lab: Lab) -> Iterator[Row]:
    for name in triggers.FOUND:
        workload = Workload.read(name)
        with workload.prepared(lab) as database, engine.exported(database) as feed:
            ours, theirs = _both(lab, partial(feed.run, rule=workload.rule))
            yield speed(f"`{name}` in the engine alone, against the release", ours, theirs, _NO_SLOWER)
            if name == "geofence":
                ours, theirs = _both(lab, partial(feed.run, rule="EVENT (PING p)"))
                yield speed("A match of a single-event rule, against the release", ours, theirs, _NO_SLOWER)


def small_batches(lab: Lab) -> Iterator[Row]:
    runs: dict[int, list[list[Run]]] = {1: [], 100: [], 1000: []}
    for name, rules in _SMALL_BATCHES.items():
        workload = Workload.read(name)
        with workload.prepared(lab, 0.2) as database, engine.exported(database) as feed:
            for rule, size in product(rules, runs):
                ours, theirs = _both(lab, partial(feed.run, rule=rule or workload.rule, size=size))
                click.echo(f"{rule or name}, {size} a batch: {ours.rate / theirs.rate:.2f}× the release", err=True)
                runs[size].append([ours, theirs])
    for size, pairs in runs.items():
        ours, theirs = min(pairs, key=lambda pair: pair[0].rate / pair[1].rate)
        yield speed(f"The worst of six rules in batches of {size:,}, against the release", ours, theirs, _NO_SLOWER)


def end_to_end(lab: Lab) -> Iterator[Row]:
    assert lab.other
    for name, (packed_at_least, at_least) in _END_TO_END.items():
        workload = Workload.read(name)
        with workload.prepared(lab) as prepared, workload.prepared(lab.other) as released:
            packed, ours, theirs = lab.interleave(
                partial(workload.packed().end_to_end, lab, prepared),
                partial(workload.end_to_end, lab, prepared),
                partial(workload.end_to_end, lab.other, released),
            )
        for side, run in {f"packed {name}": packed, name: ours, f"{name} in the release": theirs}.items():
            tell_costs(side, run)
        yield speed(f"Packed `{name}` end to end, against the release", packed, theirs, packed_at_least)
        yield speed(f"`{name}` end to end, against the release", ours, theirs, at_least)


def other_rules(lab: Lab) -> Iterator[Row]:
    assert lab.other
    for name, (file, rule, delay_each_by) in _OTHER_RULES.items():
        workload = Workload.read(file)
        workload = replace(workload, rule=rule or workload.rule)
        with ExitStack() as stack:
            sides = []
            for each in (lab, lab.other):
                prepared = stack.enter_context(workload.prepared(each))
                if delay_each_by:
                    delay(prepared, delay_each_by)
                sides.append(partial(_detected, each, workload, prepared, is_delayed=bool(delay_each_by)))
            ours, theirs = lab.interleave(*sides)
        yield speed(f"{name} end to end, against the release", ours, theirs, _NO_SLOWER)


def _detected(lab: Lab, workload: Workload, prepared: Database, is_delayed: bool) -> Run:
    with lab.database(prepared) as database:
        database.configure(clock="events")
        workload.define(database)
        writes = transactions(database, "delayed", size=1000) if is_delayed else transactions(database)
        run = detect_writes(database, [*writes, episodes.END_OF_TIME], compared=_RESULTS)
        if is_delayed:
            require_late_events(database, run)
        return run


def ais_week(lab: Lab) -> Iterator[Row]:
    yield speed("A week of AIS through EXIT, against the release", *_both(lab, ais.through_exit), at_least=2)


def capture(lab: Lab) -> Iterator[Row]:
    for name, (table, statement, size) in _WRITES.items():
        runs = _both(lab, partial(_captured, table=table, statement=statement, size=size))
        costs = (1e6 * run.seconds / run.events for run in runs)
        yield Row(f"What capture adds to {name}, against the release", "µs a row", *costs, Target("≤", 1.1))


def _captured(lab: Lab, table: str, statement: str, size: int) -> Run:
    """The writer's CPU time with a watch, less that without. They take turns, so that both meet the same noise."""
    rows = lab.scaled(50_000 if size > 1 else 3_000)
    with lab.database() as watched, lab.database() as unwatched:
        for database in (watched, unwatched):
            database.execute(f"SET synchronous_commit = off; {table}")
            if statement == _UPDATE:
                database.execute(_INSERT, [1, rows])
        watched.execute("SELECT cepdb.watch('source', 'PING', '{insert,update}', time_column => 'at')")
        before = watched.backend.precise_cpu_seconds() - unwatched.backend.precise_cpu_seconds()
        for first in range(1, rows + 1, size):
            for database in (watched, unwatched):
                database.execute(statement, [first, min(first + size - 1, rows)], prepare=True)
        seconds = watched.backend.precise_cpu_seconds() - unwatched.backend.precise_cpu_seconds() - before
        stored = watched.checksum("SELECT (attrs -> 'id')::int, (attrs -> 'speed')::float8 FROM cepdb.events")
        if stored != watched.checksum("SELECT id, speed FROM source"):
            raise CepdbError(f"{stored[0]} events are not the table's {rows} rows")
        return Run(seconds, rows, stored)


def _both(lab: Lab, run: Callable[[Lab], Run]) -> list[Run]:
    assert lab.other
    return lab.interleave(partial(run, lab), partial(run, lab.other))

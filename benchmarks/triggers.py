"""The three workloads, end to end, against hand-written triggers."""

from collections.abc import Iterator
from functools import partial
from time import perf_counter

from benchmarks.lab import Lab, Run
from benchmarks.rows import Row, speed, tell_costs
from benchmarks.workload import Workload, transactions, write

# Each trigger's matches, in the form of `workload.MATCHES`.
FOUND = {
    "geofence": "SELECT at, id, zone FROM found",
    "proximity": "SELECT at, a || ' ' || b, NULL FROM found",
    "supply_chain": "SELECT exited, id || ' ' || id, NULL FROM found",
}


def geofence(lab: Lab) -> Iterator[Row]:
    yield from _rows(lab, "geofence", 7, 1.2)


def proximity(lab: Lab) -> Iterator[Row]:
    yield from _rows(lab, "proximity", 5)


def supply_chain(lab: Lab) -> Iterator[Row]:
    yield from _rows(lab, "supply_chain", 2, 0.65)


def _rows(lab: Lab, name: str, *targets: float) -> Iterator[Row]:
    packed, default, *triggers = all_sides(lab, name)
    tell_costs(f"packed {name}", packed)
    tell_costs(name, default)
    for kind, theirs, at_least in zip(["row trigger", "statement trigger"], triggers, targets, strict=False):
        yield speed(f"Packed `{name}` end to end, against its {kind}", packed, theirs, at_least)
        yield speed(f"`{name}` end to end, against its {kind}", default, theirs, at_least)


def all_sides(lab: Lab, name: str) -> list[Run]:
    """A packed watch, a default one, the row trigger and, if the workload has one, the statement trigger."""
    workload = Workload.read(name)

    def trigger(definition: str) -> Run:
        with lab.database(prepared) as database:
            statements = transactions(database)
            database.execute(definition)
            started = perf_counter()
            events = write(database, statements)
            seconds = perf_counter() - started
            database.execute("RESET ALL")
            return Run(seconds, events, database.checksum(FOUND[name]))

    with workload.prepared(lab) as prepared:
        theirs = (partial(trigger, definition) for definition in workload.triggers)
        ours = (partial(each.end_to_end, lab, prepared) for each in (workload.packed(), workload))
        return lab.interleave(*ours, *theirs)

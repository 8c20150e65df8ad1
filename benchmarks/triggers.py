"""The three workloads, end to end, against hand-written triggers."""

from collections.abc import Iterator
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
    yield _row(lab, "geofence", at_least=7)


def proximity(lab: Lab) -> Iterator[Row]:
    yield _row(lab, "proximity", at_least=5)


def supply_chain(lab: Lab) -> Iterator[Row]:
    yield _row(lab, "supply_chain", at_least=2)


def _row(lab: Lab, name: str, at_least: float) -> Row:
    ours, theirs = both_sides(lab, name)
    tell_costs(name, ours)
    return speed(f"`{name}` end to end, against its trigger", ours, theirs, at_least)


def both_sides(lab: Lab, name: str) -> list[Run]:
    workload = Workload.read(name)

    def trigger() -> Run:
        with lab.database(prepared) as database:
            statements = transactions(database)
            database.execute(workload.baseline)
            started = perf_counter()
            events = write(database, statements)
            seconds = perf_counter() - started
            database.execute("RESET ALL")
            return Run(seconds, events, database.checksum(FOUND[name]))

    with workload.prepared(lab) as prepared:
        return lab.interleave(lambda: workload.end_to_end(lab, prepared), trigger)

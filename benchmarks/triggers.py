"""The three workloads, end to end, against hand-written triggers."""

from collections.abc import Iterator
from time import perf_counter

from benchmarks.lab import Lab, Run
from benchmarks.rows import Row, speed
from benchmarks.workload import Workload, transactions, write


def geofence(lab: Lab) -> Iterator[Row]:
    yield _against_trigger(lab, "geofence", "SELECT at, id, zone FROM found", at_least=3)


def proximity(lab: Lab) -> Iterator[Row]:
    yield _against_trigger(lab, "proximity", "SELECT at, a || ' ' || b, NULL FROM found", at_least=3)


def supply_chain(lab: Lab) -> Iterator[Row]:
    yield _against_trigger(lab, "supply_chain", "SELECT exited, id || ' ' || id, NULL FROM found", at_least=1)


def _against_trigger(lab: Lab, name: str, found: str, at_least: float) -> Row:
    """`found` selects the trigger's matches in the form of `workload.MATCHES`."""
    workload = Workload.read(name)

    def trigger() -> Run:
        with lab.database(prepared) as database:
            statements = transactions(database)
            database.execute(workload.baseline)
            started = perf_counter()
            events = write(database, statements)
            seconds = perf_counter() - started
            database.execute("RESET ALL")
            return Run(seconds, events, database.checksum(found))

    with workload.prepared(lab) as prepared:
        ours, theirs = lab.interleave(lambda: workload.end_to_end(lab, prepared), trigger)
    return speed(f"`{name}` end to end, against its trigger", ours, theirs, at_least)

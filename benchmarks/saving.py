"""What saving a few changed keys of many costs, against the release."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from time import sleep

from benchmarks.growth import PARCELS, scan_parcels
from benchmarks.lab import Database, Lab, Process, Run
from benchmarks.rows import Row, Target
from cepdb.errors import CepdbError

_POLL_SECONDS = 0.02
_BUSY_SHARE = 0.1
"""Of a core, during one poll. An idle worker stays below it, however long it waits before it saves."""
_CONNECTIONS = """
    SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'cepdb detection'"""


def saving(lab: Lab) -> Iterator[Row]:
    assert lab.other
    keys = lab.scaled(1_000_000)
    changed = range(0, keys, 100)
    with ExitStack() as stack:
        sides = []
        for each in (lab, lab.other):
            database = stack.enter_context(each.database())
            database.configure(clock="events")
            database.define_rule(PARCELS)
            sides.append((database, stack.enter_context(database.worker())))
            scan_parcels(database, "SHIPPED", "2024-01-01Z", range(keys))
            _busy_until_saved(*sides[-1])
        ours, theirs = lab.interleave(*(partial(_change, *side, changed) for side in sides))
        for database, _ in sides:
            held, expected = database.value("SELECT count(*) FROM cepdb.tokens"), keys + lab.rounds * len(changed)
            if held != expected:
                raise CepdbError(f"{held} tokens were saved, not {expected}")
    measure = "Saving 10,000 changed keys of a million, against the release"
    yield Row(f"{measure}: CPU", "s", ours.seconds, theirs.seconds, Target("≤", 0.1))
    yield Row(f"{measure}: WAL", "MB", ours.megabytes, theirs.megabytes)


def _change(database: Database, worker: Process, parcels: range) -> Run:
    """Give each of the parcels one more token, and let the worker save when it likes."""
    database.execute("VACUUM ANALYZE")  # Else autovacuum would add to the WAL.
    since = database.value("SELECT (clock + interval '1 s')::text FROM cepdb.status")
    position = database.value("SELECT pg_current_wal_insert_lsn()::text")
    processes = [worker, *(Process(pid) for (pid,) in database.execute(_CONNECTIONS))]
    before = _cpu_seconds(processes)
    scan_parcels(database, "SHIPPED", since, parcels)
    # The save may have begun already, so detecting the events is counted too.
    seconds = _cpu_seconds(processes) - before + _busy_until_saved(database, *processes)
    written = database.value("SELECT (pg_current_wal_insert_lsn() - %s::pg_lsn)::float8", position)
    return Run(seconds, len(parcels), (0, 0), written / 1e6)


def _busy_until_saved(database: Database, *processes: Process) -> float:
    """The seconds of CPU that the processes spend until the worker has saved, but for those in which they idle."""
    busy, before, is_saved = 0.0, _cpu_seconds(processes), False
    while not is_saved:
        sleep(_POLL_SECONDS)
        is_saved = database.value("SELECT bool_and(saved_batch = batch) FROM cepdb._shards")
        spent = _cpu_seconds(processes) - before
        before += spent
        if spent > _BUSY_SHARE * _POLL_SECONDS:
            busy += spent
    return busy


def _cpu_seconds(processes: Iterable[Process]) -> float:
    return sum(process.precise_cpu_seconds() for process in processes)

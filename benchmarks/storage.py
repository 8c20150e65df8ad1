"""What cepdb adds to a database, and whether retention keeps that level."""

import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import mean

from benchmarks.lab import Database, Lab
from benchmarks.rows import Row, Target
from benchmarks.workload import Workload, transactions, write
from cepdb.errors import CepdbError

_OURS = """
    SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
    WHERE relnamespace = 'cepdb'::regnamespace AND relkind = 'r'"""
_WAL = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
_EVENTS = "SELECT count(*) FROM cepdb.events_between('-infinity', 'infinity')"

_MINUTES, _SECONDS_A_MINUTE, _RETENTION_MINUTES = 60, 4, 2
_STEADY_RULE = "EVENT ORDER(ENTRANCE x, !(CHECK y), EXIT z) PER id WITHIN 90 s"
_ITEMS_A_MINUTE = 4000
# Each item enters, is checked 10 s later unless it is a tenth, and leaves 10 s after that.
_MINUTE = """
    INSERT INTO cepdb.events (type, occurred_at, attrs)
    SELECT station, timestamptz '2024-01-01Z' + (60 * %(minute)s + 30.0 * n / %(items)s + wait) * interval '1 s',
           jsonb_build_object('id', 'tag-' || %(minute)s || '-' || n)
    FROM generate_series(1, %(items)s) n, (VALUES ('ENTRANCE', 0), ('CHECK', 10), ('EXIT', 20)) step (station, wait)
    WHERE station <> 'CHECK' OR mod(n, 10) <> 1 ORDER BY 2
"""


def stored(lab: Lab) -> Iterator[Row]:
    workload = replace(Workload.read("proximity"), rule="EVENT (PING p) PER id")
    with workload.prepared(lab, 0.5) as prepared:
        with lab.database(prepared) as database:
            statements, start = transactions(database), database.value(_WAL)
            rows = write(database, statements)
            row, row_wal = _size(database, "source") / rows, (database.value(_WAL) - start) / rows
        with lab.database(prepared) as database:
            workload.define(database)
            start = database.value(_WAL)
            write(database, statements)
            captured = database.value(_WAL)
            database.run("worker", "--drain")
            match_wal, event_wal = (database.value(_WAL) - captured) / rows, (captured - start) / rows - row_wal
            if (matches := database.value("SELECT count(*) FROM cepdb.composite_events")) != rows:
                raise CepdbError(f"{rows} rows gave {matches} matches")
            event, match = (_size(database, f"cepdb.{table}") / rows for table in ("events", "_matches"))
    yield Row("Stored for an event, against the user's row", "bytes", event, row)
    yield Row("Stored for a match, against the user's row", "bytes", match, row)
    yield Row("WAL for an event, against the user's row", "bytes", event_wal, row_wal)
    yield Row("WAL for a match, against the user's row", "bytes", match_wal, row_wal)


def stored_packed(lab: Lab) -> Iterator[Row]:
    workload = replace(Workload.read("proximity"), rule="EVENT (PING p) WHERE p.id < 0").packed()
    sizes = []
    with workload.prepared(lab) as prepared:
        for is_watched in (True, False):
            with lab.database(prepared) as database:
                if is_watched:
                    workload.define(database)
                database.run("worker", "--drain")
                statements, before = transactions(database), (database.value(_OURS), database.value(_WAL))
                rows = write(database, statements)
                database.run("worker", "--drain")
                sizes.append(
                    [(database.value(query) - at) / rows for query, at in zip((_OURS, _WAL), before, strict=True)]
                )
                if is_watched and (events := database.value(_EVENTS)) != rows:
                    raise CepdbError(f"{rows} rows gave {events} events")
    for name, watched, unwatched in zip(("Stored", "WAL"), *sizes, strict=True):
        measure = f"{name} for a packed event that no match lists"
        yield Row(measure, "bytes", watched - unwatched, target=Target("≤", 50, is_ratio=False))


def steady(lab: Lab) -> Iterator[Row]:
    """Retention goes by the wall clock, so it is shortened as much as the hour is."""
    pace, items = _SECONDS_A_MINUTE * lab.scale, lab.scaled(_ITEMS_A_MINUTE)
    tables, memory, cpu = [], [], []
    with lab.database() as database:
        database.configure(clock="events", retention=f"{_RETENTION_MINUTES * pace} s")
        database.define_rule(_STEADY_RULE)
        with database.worker() as worker:
            started, found, last = time.monotonic(), 0, 0
            for minute in range(_MINUTES):
                before = database.cpu()
                events = database.execute(_MINUTE, {"minute": minute, "items": items}).rowcount
                database.wait()
                news = "SELECT count(*), max(id) FROM cepdb.composite_events WHERE id > %s"
                ((count, last),) = database.execute(news, [last])
                found += count
                time.sleep(max(0, started + (minute + 1) * pace - time.monotonic()))
                cpu.append(1e6 * sum(database.cpu().since(before)) / events)
                tables.append(database.value(_OURS) / 1e6)
                memory.append(worker.peak_megabytes())
    if found != (expected := _MINUTES * len(range(0, items, 10))):
        raise CepdbError(f"the steady feed gave {found} matches, not {expected}")
    third, measure = _MINUTES // 3, "An hour with retention, its last third against its second"
    for name, unit, samples, summary, at_most in (
        ("tables", "MB", tables, max, 1.1),
        ("memory", "MB", memory, max, 1.1),
        ("CPU", "µs an event", cpu, mean, 1.25),
    ):
        yield Row(
            f"{measure}: {name}", unit, summary(samples[-third:]), summary(samples[third:-third]), Target("≤", at_most)
        )


def _size(database: Database, table: str) -> int:
    return database.value("SELECT pg_total_relation_size(%s)", table)

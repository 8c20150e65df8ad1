"""What it costs to have results follow the updates and deletes of a watched table."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from time import perf_counter

from benchmarks.lab import Database, Lab, Run
from benchmarks.rows import Row, Target, speed
from benchmarks.workload import MATCHES, Workload, detect_writes, transactions, write
from cepdb.errors import CepdbError

_ALARM = "EVENT (READING r) PER id WHERE r.celsius > 8 EPISODE UNTIL (READING q IF q.celsius <= 8) REPORT START, END"
# A reading a minute of each probe, which is too warm for two minutes in ten. Those of the step `wrong` say 40 degrees.
_READINGS = """
    INSERT INTO source
    SELECT id, timestamptz '2024-01-01Z' + step * interval '1 min',
           CASE WHEN step = {wrong} THEN 40 WHEN mod(step, 10) < 2 THEN 9 ELSE 4 END
    FROM generate_series(0, {steps} - 1) step, generate_series(1, {keys}) id ORDER BY step, id
"""
_FOUND = "SELECT started_at, ended_at, phase, attrs FROM cepdb.composite_events"
# One row in a hundred is a kilometre off, and is put right up to a minute of the feed later.
_WRONG = """
    SELECT setseed(0.3);
    CREATE TABLE mends AS SELECT *, at + random() * interval '1 min' AS mended_at FROM feed WHERE random() < 0.01;
    CREATE TABLE wrong AS
    SELECT id, at, CASE WHEN mended_at IS NULL THEN f.geom ELSE ST_Translate(f.geom, 0, 0.01) END AS geom
    FROM feed f LEFT JOIN mends USING (id, at) ORDER BY at;
    ANALYZE mends
"""
_MEND = """
    UPDATE source s SET geom = m.geom FROM mends m
    WHERE (s.id, s.at) = (m.id, m.at) AND mended_at > '{}' AND mended_at <= '{}'
"""


def one_correction(lab: Lab) -> Iterator[Row]:
    """One wrong reading for each of 200 probes, in the middle of its history, which has raised a false alarm."""

    def run(length: int) -> Run:
        steps, keys, wrong = 100 * length, lab.scaled(200), 50 * length + 5
        mend = f"UPDATE source SET celsius = 4 WHERE at = timestamptz '2024-01-01Z' + interval '{wrong} min'"
        with lab.database() as database, lab.database() as fresh:
            for each in (database, fresh):
                each.execute("CREATE TABLE source (id int, at timestamptz, celsius real, PRIMARY KEY (at, id))")
                each.execute("SELECT cepdb.watch('source', 'READING', time_column => 'at', corrections => 'all')")
                each.configure(clock="events")
                each.define_rule(_ALARM)
            detect_writes(database, [_READINGS.format(steps=steps, keys=keys, wrong=wrong)], compared=_FOUND)
            result = detect_writes(database, [mend], compared=_FOUND)
            write(fresh, [_READINGS.format(steps=steps, keys=keys, wrong=-1)])
            fresh.run("worker", "--drain")
            if result.matches != fresh.checksum(_FOUND):
                raise CepdbError("the corrections did not give the matches of a fresh run")
            return result

    runs = lab.interleave(partial(run, 10), partial(run, 1), same_matches=False)
    long, usual = (1000 * each.seconds / each.events for each in runs)
    yield Row("One correction, with ten times the history before and after it", "ms", long, usual, Target("≤", 1.5))


def corrected_feed(lab: Lab) -> Iterator[Row]:
    def run(feed: str) -> Run:
        with _geofence(lab, prepared, "all") as database:
            statements = inserts = transactions(database, feed)
            if feed == "wrong":
                ends = database.value(
                    "SELECT array_agg(at::text ORDER BY at) FROM (SELECT at, row_number() OVER (ORDER BY at) AS n "
                    "FROM feed) numbered WHERE mod(n, 10000) = 0"
                )
                ends = [*(ends or [])[: len(inserts) - 1], "infinity"]
                mends = map(_MEND.format, ["-infinity", *ends], ends)
                statements = [statement for pair in zip(inserts, mends, strict=True) for statement in pair]
            return replace(detect_writes(database, statements), events=database.value("SELECT count(*) FROM feed"))

    with Workload.read("geofence").prepared(lab) as prepared:
        prepared.execute(_WRONG)
        corrected, right = lab.interleave(partial(run, "wrong"), partial(run, "feed"))
    yield speed(
        "`geofence` with 1% of its rows corrected within a minute, against none", corrected, right, at_least=0.5
    )


def correctable_inserts(lab: Lab) -> Iterator[Row]:
    """With no worker."""

    def run(corrections: str, size: int, most: int) -> Run:
        with _geofence(lab, prepared, corrections) as database:
            statements, started = transactions(database, size=size)[:most], perf_counter()
            events = write(database, statements)
            seconds = perf_counter() - started
            return Run(seconds, events, database.checksum("SELECT occurred_at, attrs FROM cepdb.events"))

    with Workload.read("geofence").prepared(lab) as prepared:
        for name, size, most in [("Bulk", 10_000, 30), ("Single-row", 1, lab.scaled(3000))]:
            ours, theirs = lab.interleave(partial(run, "all", size, most), partial(run, "none", size, most))
            yield speed(f"{name} inserts into a table with `corrections`, against without", ours, theirs, at_least=0.9)


def bulk_delete(lab: Lab) -> Iterator[Row]:
    times = []
    with Workload.read("geofence").prepared(lab, 1 / 3) as prepared:
        for _ in range(lab.rounds):
            with _geofence(lab, prepared, "all") as database:
                detected = detect_writes(database, transactions(database))
                with database.worker():
                    database.execute("DELETE FROM source")
                    started = perf_counter()
                    database.wait()
                    times.append((perf_counter() - started, detected.seconds))
                retracted = database.value("SELECT count(*) FROM cepdb.retractions")
                if database.checksum(MATCHES)[0] or retracted != detected.matches[0]:
                    raise CepdbError("the delete did not retract every match")
    deleting, detecting = (sorted(side)[len(side) // 2] for side in zip(*times, strict=True))
    measure = "One DELETE of 100,000 rows, from its commit to the last retraction, against detecting them"
    yield Row(measure, "s", deleting, detecting, Target("≤", 5))


@contextmanager
def _geofence(lab: Lab, prepared: Database, corrections: str) -> Iterator[Database]:
    """Corrections need a primary key, so every side has one."""
    with lab.database(prepared) as database:
        database.execute("ALTER TABLE source ADD PRIMARY KEY (id, at)")
        Workload.read("geofence").watched_with(f"corrections => '{corrections}'").define(database)
        yield database

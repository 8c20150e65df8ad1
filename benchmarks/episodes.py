"""What gathering matches into episodes costs."""

import gc
import warnings
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from time import process_time

import click

import cepdb
from benchmarks import ais
from benchmarks.lab import Database, Lab, Run
from benchmarks.rows import Row, Target, speed, tell_costs
from benchmarks.workload import Workload, delay, detect_writes, require_late_events, transactions
from cepdb.errors import CepdbError

_STOPS = "EVENT (PING p) PER MMSI EPISODE UNTIL (PING q IF FAR(q, FIRST(p), 100 m)) FOR 15 min"
STAYS = "EVENT INSIDE(PING p, ZONE z) PER id EPISODE UNTIL (PING q IF NOT INSIDE(q, z))"
ENCOUNTERS = """
    EVENT NEAR(PING a, PING b, 200 m) WHERE a.id < b.id WITHIN 60 s EPISODE BY a.id, b.id GAP 2 min
    RETURN COUNT() AS pairs"""
_TRIPS = (
    "EVENT (PING p) PER id EPISODE GAP 1 h RETURN COUNT() AS reports, MAX(p.speed) AS top, LENGTH(PATH(p)) AS metres"
)

_ENDS = "SELECT ended_at, attrs -> 'id', zone FROM cepdb.composite_events"
_EXITS = f"{_ENDS} c JOIN zone ON name = zone WHERE NOT ST_Covers(zone.geom, c.geom)"
_PAIRS = "SELECT FROM cepdb.composite_events"
_GATHERED_PAIRS = f"{_PAIRS}, generate_series(1, (attrs -> 'pairs')::int)"
_EPISODES = "SELECT started_at, ended_at, attrs FROM cepdb.composite_events"
END_OF_TIME = "SELECT cepdb.advance('2025-01-01Z')"
_SHARED_STOPS = 0.97
"""The share of our stops that trackintel must have too. It measures on a sphere."""


def stops(lab: Lab) -> Iterator[Row]:
    if not find_spec("trackintel"):
        click.echo("stops is skipped: it needs `pip install -e '.[trackintel]'`", err=True)
        return
    import trackintel

    frame = ais.as_frame()
    starts: dict[str, set[object]] = {}

    def ours() -> Run:
        gc.collect()
        started = process_time()
        found = cepdb.detect(_STOPS, frame, as_frame=True, open_episodes=False)
        seconds, starts["ours"] = process_time() - started, set(zip(found.MMSI, found.started_at, strict=True))
        return Run(seconds, len(frame), (len(found), 0))

    def theirs() -> Run:
        fixes = trackintel.Positionfixes(frame.rename(columns={"MMSI": "user_id", "time": "tracked_at"}))
        gc.collect()
        started = process_time()
        with warnings.catch_warnings(action="ignore"):  # Of the reports that the file repeats.
            _, found = fixes.generate_staypoints(dist_threshold=100, time_threshold=15, gap_threshold=1e6)
        seconds, starts["theirs"] = process_time() - started, set(zip(found.user_id, found.started_at, strict=True))
        return Run(seconds, len(frame), (len(found), 0))

    by_us, by_them = lab.interleave(ours, theirs, same_matches=False)
    shared = len(starts["ours"] & starts["theirs"])
    agreement = f"{shared:,} of our {by_us.matches[0]:,} stops begin as one of trackintel's {by_them.matches[0]:,} does"
    if shared <= _SHARED_STOPS * by_us.matches[0]:
        raise CepdbError(f"only {agreement}")
    click.echo(agreement, err=True)
    yield speed("Stops in a week of AIS from a GeoDataFrame, against trackintel", by_us, by_them, at_least=5)


def stays(lab: Lab) -> Iterator[Row]:
    runs = _against_plain(lab, "geofence", STAYS, _ENDS, _EXITS)
    yield speed("Stays on `geofence`, against ENTER or EXIT", *runs, at_least=0.7)


def encounters(lab: Lab) -> Iterator[Row]:
    runs = _against_plain(lab, "proximity", ENCOUNTERS, _GATHERED_PAIRS, _PAIRS)
    yield speed("Encounters on `proximity`, against its pairs", *runs, at_least=0.8)


def long_episodes(lab: Lab) -> Iterator[Row]:
    reports = lab.scaled(100)
    long, usual = lab.interleave(lambda: _trips(lab, 1000, 10 * reports), lambda: _trips(lab, 1000, reports))
    measure = "Ten times the reports in each episode, against the usual: memory"
    yield Row(measure, "MB", long.megabytes, usual.megabytes, Target("≤", 1.1))


def open_episodes(lab: Lab) -> Iterator[Row]:
    run = _trips(lab, lab.scaled(100_000), 2)
    yield Row("100,000 open episodes: memory", "MB", run.megabytes, target=Target("<", 400, is_ratio=False))


def late_stops(lab: Lab) -> Iterator[Row]:
    delayed, in_order = late_and_in_order(lab, Workload.read("stops"), "1 h", _EPISODES)
    yield speed("Stops with 1% of reports up to an hour late, against in order", delayed, in_order, at_least=0.5)


def late_and_in_order(lab: Lab, workload: Workload, some_by: str, compared: str) -> list[Run]:
    def run(feed: str) -> Run:
        with lab.database(prepared) as database:
            workload.define(database)
            result = detect_writes(database, transactions(database, feed, size=1000), compared=compared)
            tell_costs(feed, result)
            if feed == "delayed":
                require_late_events(database, result)
            return result

    with workload.prepared(lab) as prepared:
        delay(prepared, each_by="0", some_by=some_by)
        return lab.interleave(lambda: run("delayed"), lambda: run("feed"))


def _against_plain(lab: Lab, name: str, rule: str, ours: str, theirs: str) -> list[Run]:
    """`ours` and `theirs` put the two rules' results in one form."""
    plain = Workload.read(name)

    def run(workload: Workload, compared: str) -> Run:
        with lab.database(prepared) as database:
            database.configure(clock="events")
            workload.define(database)
            result = detect_writes(database, [*transactions(database), END_OF_TIME], compared=compared)
            tell_costs("plain" if workload is plain else "episodes", result)
            return result

    with plain.prepared(lab) as prepared:
        return lab.interleave(lambda: run(replace(plain, rule=rule), ours), lambda: run(plain, theirs))


def _trips(lab: Lab, vehicles: int, reports: int) -> Run:
    """Each vehicle's reports are one episode, which is saved while it is open, and then ended."""
    with lab.database() as database:
        database.configure(clock="events")
        database.define_rule(_TRIPS)
        with database.worker() as worker:
            for first in range(0, vehicles * reports, 10_000):
                _report(database, vehicles, range(first, min(first + 10_000, vehicles * reports)))
            database.wait()
            megabytes = worker.stop()
        database.execute(END_OF_TIME)
        database.run("worker", "--drain")
        whole = database.checksum(
            f"SELECT attrs -> 'id' FROM cepdb.composite_events WHERE attrs -> 'reports' = '{reports}'"
        )
        if whole[0] != vehicles:
            raise CepdbError(f"only {whole[0]} of {vehicles} episodes have all their reports")
        return Run(1, vehicles * reports, whole, megabytes)


def _report(database: Database, vehicles: int, numbers: range) -> None:
    database.execute(
        """INSERT INTO cepdb.events (type, occurred_at, geom, attrs)
           SELECT 'PING', timestamptz '2024-01-01Z' + n * interval '1 ms', ST_Point(10 + n / 1e6, 50, 4326),
                  jsonb_build_object('id', mod(n, %s), 'speed', mod(n, 97))
           FROM generate_series(%s::int, %s::int) n""",
        [vehicles, numbers.start, numbers.stop - 1],
    )

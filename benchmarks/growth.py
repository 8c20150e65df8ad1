"""What more rules, more zones, a longer feed and more half matches cost."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from time import perf_counter, sleep

from benchmarks.lab import Database, Lab, Run
from benchmarks.rows import Row, Target, speed
from benchmarks.workload import Workload, detect_feed
from cepdb.errors import CepdbError

PARCELS = "EVENT ORDER(SHIPPED a, DELIVERED b) PER parcel WITHIN 30 days RETURN a.depot AS depot"
_READING = """
    INSERT INTO cepdb.events (type, occurred_at, attrs)
    VALUES ('TEMP', '2024-01-10Z', jsonb_build_object('celsius', %s::int))"""
_CHANGES = 3


def many_rules(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("rules")

    def run(sites: int) -> Run:
        with replace(workload, setup=workload.setup.replace(":sites", str(sites))).prepared(lab) as database:
            database.execute(workload.watch)
            with database.connection.transaction():
                for site in range(sites):
                    database.define_rule(workload.rule.replace(":site", str(site)), f"site_{site}")
            return detect_feed(database)

    many, one = lab.interleave(lambda: run(lab.scaled(1000)), lambda: run(1))
    yield speed("1,000 rules, against one", many, one, at_least=0.5)


def many_zones(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("zones")

    def run(tiles: int) -> Run:
        with replace(workload, setup=workload.setup.replace(":tiles", str(tiles))).prepared(lab) as database:
            workload.define(database)
            return detect_feed(database)

    many, few = lab.interleave(lambda: run(lab.scaled(100)), lambda: run(1))
    yield speed("100,000 zones, against 1,000", many, few, at_least=0.5)


def long_feed(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("proximity")

    def run(length: int) -> Run:
        with workload.prepared(lab, length) as database:
            workload.define(database)
            return detect_feed(database)

    long, usual = lab.interleave(lambda: run(10), lambda: run(1), same_matches=False)
    yield speed("Ten times the feed, against the usual: speed", long, usual, at_least=0.75)
    yield Row("Ten times the feed, against the usual: memory", "MB", long.megabytes, usual.megabytes, Target("≤", 1.5))


def million_tokens(lab: Lab) -> Iterator[Row]:
    tokens = lab.scaled(1_000_000)
    with lab.database() as database:
        database.configure(clock="events")
        database.define_rule(PARCELS)
        with database.worker() as worker:
            scan_parcels(database, "SHIPPED", "2024-01-01Z", range(tokens))
            delivered = range(0, tokens, 1000)
            scan_parcels(database, "DELIVERED", "2024-01-20Z", delivered)
            while database.value("SELECT saved_batch < batch FROM cepdb._shards"):
                sleep(0.5)
            megabytes = worker.stop()
        held = database.value("SELECT count(*) FROM cepdb.tokens")
        found = database.value("SELECT count(*) FROM cepdb.composite_events")
    if held < tokens or found != len(delivered):
        raise CepdbError(f"expected {tokens} tokens and {len(delivered)} matches, but found {held} and {found}")
    yield Row("A million live tokens: memory", "MB", megabytes, target=Target("≤", 500, is_ratio=False))


def rule_change(lab: Lab) -> Iterator[Row]:
    def change(database: Database, limit: int) -> float:
        started = perf_counter()
        database.define_rule(f"EVENT (TEMP t) WHERE t.celsius > {limit}", "changing")
        database.execute(_READING, [limit + 1])
        database.wait()
        return perf_counter() - started

    def run(tokens: int) -> Run:
        with lab.database() as database:
            database.configure(clock="events")
            with database.connection.transaction():
                for depot in range(99):
                    database.define_rule(f"{PARCELS} WHERE a.depot = {depot}", f"depot_{depot}")
            with database.worker():
                scan_parcels(database, "SHIPPED", "2024-01-01Z", range(tokens))
                change(database, 100)  # Untimed: the tokens that were not yet saved are saved here.
                seconds = median(change(database, limit) for limit in range(_CHANGES))
                scan_parcels(database, "DELIVERED", "2024-01-20Z", range(min(tokens, 1)))
            counts = "SELECT count(*) FROM cepdb.composite_events WHERE (rule = 'changing') = %s"
            if (database.value(counts, True), database.value(counts, False)) != (_CHANGES + 1, min(tokens, 1)):
                raise CepdbError("a version of the rule did not match, or the other rules lost their tokens")
            return Run(seconds, 1, (0, 0))

    full, empty = lab.interleave(lambda: run(lab.scaled(1_000_000)), lambda: run(0))
    measure = "Changing one rule among 100 that hold a million tokens, against none"
    yield Row(measure, "ms", 1000 * full.seconds, 1000 * empty.seconds, Target("≤", 2))


def scan_parcels(database: Database, kind: str, since: str, parcels: range) -> None:
    database.execute(
        """INSERT INTO cepdb.events (type, occurred_at, attrs)
           SELECT %s, %s::timestamptz + n * interval '0.1 s',
                  jsonb_build_object('parcel', 'P' || n, 'depot', mod(n, 50))
           FROM generate_series(%s::int, %s::int, %s::int) n""",
        [kind, since, parcels.start, parcels.stop - 1, parcels.step],
    )
    database.wait()

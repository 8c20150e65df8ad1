"""Prometheus metrics. Each scrape reads them from the database, so that they cover every worker."""

import logging
from collections.abc import Iterator

import psycopg
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from cepdb.errors import CepdbError
from cepdb.net.counted import Counted
from cepdb.store.connection import connect
from cepdb.store.link import PsycopgLink
from cepdb.store.public import counts, health, results
from cepdb.store.public.overview_records import Shard

logger = logging.getLogger("cepdb.metrics")


class _Database(Collector):
    def __init__(self, dsn: str) -> None:
        self._dsn = dsn

    def collect(self) -> Iterator[Metric]:
        up = "Whether the database answered."
        try:
            with connect(self._dsn) as connection, connection.transaction():
                connection.execute("SET LOCAL statement_timeout = '5 s'")
                now, (events, matches, calls) = health.read(connection), health.totals(connection)
                kinds = results.counts(connection, "warnings", "kind")
                counted = counts.by_rule(PsycopgLink(connection))
        except (psycopg.Error, CepdbError) as error:
            logger.warning("could not read the metrics", extra={"error": str(error).strip()})
            yield Gauge("cepdb_up", up, 0)
            return
        yield Gauge("cepdb_up", up, 1)
        yield Gauge("cepdb_workers", "Live workers.", now.workers)
        yield Gauge("cepdb_backlog_events", "Events stored and not yet detected.", now.backlog)
        yield Gauge("cepdb_lag_seconds", "How long the oldest work has been due.", now.lag.total_seconds())
        yield Gauge("cepdb_stalled", "Whether a fault or a lock keeps detection from going on.", bool(now.stalled))
        yield Gauge("cepdb_future_events", "Events that wait, being dated far in the future.", now.future_events)
        yield Gauge("cepdb_set_aside", "Events, matches and rules that detection went on without.", now.set_aside)
        if now.clock:
            yield Gauge("cepdb_clock_timestamp_seconds", "The clock of detection.", now.clock.timestamp())
        yield Counter("cepdb_events", "Event ids drawn, those of rolled-back writes too.", events)
        yield Counter("cepdb_matches", "Matches decided, those not listed or later retracted too.", matches)
        yield Counter("cepdb_late_events", "Events marked late.", now.late_events)
        yield Counter("cepdb_passed_over_events", "Late events that could not be repaired.", now.passed_over_events)
        yield Counter("cepdb_passed_over_corrections", "Corrections that came too late.", now.passed_over_corrections)
        yield Counter(
            "cepdb_corrections_without_event", "Changes to rows with no event.", now.corrections_without_event
        )
        yield Counter("cepdb_bad_rows", "Rows whose time or geometry could not be used.", now.bad_rows)
        yield Gauge("cepdb_open_calls", "Calls that are pending or running.", calls)
        yield Gauge("cepdb_failed_calls", "Calls that have used up their retries.", now.failed_calls)
        rules = Gauge("cepdb_rules", "Rules, by status.", labels=["status"])
        for status in ("pending", "active", "paused", "failed"):
            rules.add_metric([status], now.rules.get(status, 0))
        yield rules
        warnings = Gauge("cepdb_warnings", "Warnings, by kind.", labels=["kind"])
        for kind, count in kinds.items():
            warnings.add_metric([kind], count)
        yield warnings
        yield from _shard_metrics(now.shards)
        yield from _rule_metrics(counted)


def _rule_metrics(by_rule: dict[str, list[Counted]]) -> list[Metric]:
    events = Counter("cepdb_rule_events", "Events that a rule has read.", labels=["rule", "type"])
    matches = Counter("cepdb_rule_matches", "Matches that a rule has decided.", labels=["rule"])
    names = ["rule", "kind", "what", "id", "verdict"]
    tests = Counter("cepdb_rule_tests", "How a test, a length or a lookup of a rule came out.", labels=names)
    for rule, own in by_rule.items():
        for number, kind, what, passed, refused, nulls in own:
            if kind == "events":
                events.add_metric([rule, what], passed)
            elif kind == "matches":
                matches.add_metric([rule], passed)
            else:
                for verdict, count in (("true", passed), ("false", refused), ("null", nulls)):
                    tests.add_metric([rule, kind, what, number, verdict], count)
    return [events, matches, tests]


def _shard_metrics(shards: list[Shard]) -> list[Metric]:
    owned = Gauge("cepdb_shard_owned", "Whether a live worker holds the shard.", labels=["shard", "owner"])
    backlog = Gauge("cepdb_shard_backlog_events", "Events in batches that the shard has not had.", labels=["shard"])
    lag = Gauge("cepdb_shard_lag_seconds", "The age of the oldest such batch.", labels=["shard"])
    repairing = Gauge("cepdb_shard_repairing", "Whether late events await repair.", labels=["shard"])
    for shard in shards:
        number = str(shard.shard)
        owned.add_metric([number, shard.owner or ""], shard.owner is not None)
        backlog.add_metric([number], shard.backlog)
        lag.add_metric([number], shard.lag.total_seconds())
        repairing.add_metric([number], shard.repairing)
    return [owned, backlog, lag, repairing]


def serve(dsn: str, host: str, port: int) -> None:
    registry = CollectorRegistry()
    registry.register(_Database(dsn))
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise CepdbError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from error
    logger.info("serving metrics", extra={"host": host, "port": server.server_port})

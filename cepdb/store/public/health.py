"""How detection is doing. A role with `read` may ask."""

from datetime import UTC, datetime
from typing import NamedTuple

from cepdb.store.connection import Connection


class ShardHealth(NamedTuple):
    shard: int
    owner: str | None
    backlog: int
    lag: float
    repairing: bool


class Health(NamedTuple):
    """The row of `cepdb.status`, with lags in seconds."""

    backlog: int
    lag: float
    clock: datetime | None
    workers: int
    late_events: int
    bad_rows: int
    failed_rules: int
    failed_calls: int
    future_events: int
    stalled: str | None
    passed_over_events: int
    set_aside: int
    rules: dict[str, int]
    """How many rules have each status."""
    shards: list[ShardHealth]
    warnings: dict[str, list[str]]
    """The messages of each kind."""


def read(connection: Connection) -> Health:
    shards = "SELECT shard, owner, backlog, extract(epoch FROM lag)::float8, repairing FROM cepdb.shards ORDER BY shard"
    status = """
        SELECT backlog, extract(epoch FROM lag)::float8, clock AT TIME ZONE 'UTC', workers, late_events, bad_rows,
               failed_rules, failed_calls, future_events, stalled, passed_over_events, set_aside
        FROM cepdb.status"""
    rules = dict(connection.execute("SELECT status, count(*) FROM cepdb.rules GROUP BY 1 ORDER BY 1").fetchall())
    warnings = "SELECT kind, array_agg(message ORDER BY subject) FROM cepdb.warnings GROUP BY kind ORDER BY kind"
    row = connection.execute(status, binary=True).fetchall()[0]
    by_shard = [ShardHealth(*shard) for shard in connection.execute(shards)]
    health = Health._make([*row, rules, by_shard, dict(connection.execute(warnings).fetchall())])
    return health._replace(clock=health.clock and health.clock.replace(tzinfo=UTC))


def totals(connection: Connection) -> tuple[int, int, int]:
    """The event ids drawn, the matches decided, and the calls that are pending or running. It needs `admin`."""
    query = """
        SELECT cepdb._last_event_id(), coalesce((SELECT last - others FROM cepdb._match_ids), 0),
               (SELECT count(*) FROM cepdb._calls WHERE due_at IS NOT NULL)"""
    events, matches, calls = connection.execute(query).fetchall()[0]
    return events, matches, calls

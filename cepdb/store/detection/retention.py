"""The steps of housekeeping. Each is one statement, and so one short transaction."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

import psycopg
from psycopg import sql
from psycopg.types.multirange import Multirange

from cepdb.store.connection import Connection

_ROWS_A_STEP = 5_000
_ROWS_A_ROUND = 1_000_000
"""Finding what tokens hold costs as much for few events as for many."""
_BUSY_TABLES = [
    *("_inbox", "_waiting", "_advances", "_sequencer", "_batches"),
    *("_shards", "_workers", "_marking", "_match_ids"),
]

Chore = Literal[
    "_merge_batches",
    "_merge_blocks",
    "_prune_records",
    "_prune_snapshots",
    "_prune_shapes",
    "_prune_lookups",
    "_remove_leftovers",
]
"""The SQL functions that take the most rows for one step, and return whether there may be more to do."""


class ExpiredEvents(NamedTuple):
    batch: int
    ids: Multirange[int] | None
    latest: datetime | None


def do(connection: Connection, chore: Chore) -> bool:
    """Take one step. Returns whether there may be more to do."""
    return bool(_value(connection, f"cepdb.{chore}(%s)", _ROWS_A_STEP))


def expiry(connection: Connection) -> datetime | None:
    """Rows stored before this time have expired. None if nothing may go now."""
    before: datetime | None = _value(connection, "cepdb._expiry()")
    return before


def give_up_history(connection: Connection, until: datetime) -> int:
    """Tell the shards before it goes, since a repair counts on it. Returns the batch that all must then have saved."""
    query = "UPDATE cepdb._sequencer SET pruned_until = greatest(pruned_until, %s) RETURNING n"
    return int(connection.execute(query, [until]).fetchall()[0][0])


def saving(connection: Connection, batch: int) -> tuple[bool, bool]:
    """Whether every shard has saved a batch, and whether those that have not have a worker."""
    query = """
        SELECT count(*) = 0, bool_and(coalesce(owner, '') IN (TABLE cepdb._alive))
        FROM cepdb._shards WHERE saved_batch < %s"""
    is_saved, is_attended = connection.execute(query, [batch]).fetchall()[0]
    return is_saved, bool(is_attended)


def expired_matches(connection: Connection, before: datetime, after: int) -> tuple[int | None, datetime | None]:
    """The id of the last match in the next round, and when the latest of those that can go ended."""
    query = "SELECT * FROM cepdb._expired_matches(%s, %s, %s)"
    last, latest = connection.execute(query, (before, after, _ROWS_A_ROUND), binary=True).fetchall()[0]
    return last, latest


def prune_matches(connection: Connection, after: int, last: int, until: datetime) -> int | None:
    """Returns the id to go on from, if there is one."""
    reached: int | None = _value(connection, "cepdb._prune_matches(%s, %s, %s, %s)", after, last, until, _ROWS_A_STEP)
    return reached


def expired_events(connection: Connection, before: datetime, after: int) -> list[ExpiredEvents]:
    query = "SELECT * FROM cepdb._expired_events(%s, %s, %s)"
    rows = connection.execute(query, (before, after, _ROWS_A_ROUND), binary=True)
    return [ExpiredEvents(*row) for row in rows]


def prune_events(connection: Connection, expired: ExpiredEvents) -> bool:
    """Returns whether pruning may go on."""
    call = "cepdb._prune_events(%s, %s::text::int8multirange)"
    return bool(_value(connection, call, expired.batch, str(expired.ids)))


def vacuum(connection: Connection) -> None:
    """Vacuum the small tables that are rewritten all the time. Autovacuum comes only once a minute."""
    query = """
        SELECT relname FROM pg_catalog.pg_class
        WHERE relnamespace = 'cepdb'::regnamespace AND relname = ANY (%s) AND pg_has_role(relowner, 'USAGE')
          AND pg_stat_get_dead_tuples(oid) > 500 + pg_stat_get_live_tuples(oid) / 5"""
    for (table,) in connection.execute(query, [_BUSY_TABLES]).fetchall():
        # A plain cursor, because the connection's own may begin a transaction.
        psycopg.Cursor(connection).execute(sql.SQL("VACUUM (SKIP_LOCKED) {}").format(sql.Identifier("cepdb", table)))


def _value(connection: Connection, call: str, *arguments: object) -> Any:
    return connection.execute(f"SELECT {call}", arguments, binary=True).fetchall()[0][0]

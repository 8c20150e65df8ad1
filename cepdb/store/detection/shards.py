"""Leases, and each shard's position in the log."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from operator import add
from typing import Any, NamedTuple

import psycopg
from psycopg.types.json import Json

from cepdb.engine import Behind, Share
from cepdb.engine.model.values import to_datetime
from cepdb.store.connection import Call, Connection, printable
from cepdb.store.session import begin

_LOCKS = 1667592292
"""The class of cepdb's advisory locks. A shard's number names its lock.

-1 is for changing rules, -2 for regrouping, -3 for sequencing, -4 for `forget` and for changing
the number of shards, and -5 for replacing blocks.
"""
_COLUMNS = "shard, shards, epoch, batch, saved_batch, repaired_batch, state, pending, owner"


class LeaseLostError(Exception):
    """Another worker has the shard, or has moved it on."""


class Row(NamedTuple):
    shard: int
    shards: int
    epoch: int
    batch: int
    saved_batch: int
    repaired_batch: int
    state: Any
    pending: Mapping[int, Behind]
    """What it has yet to repair, by version."""
    owner: str | None

    @classmethod
    def read(cls, row: Sequence[Any]) -> "Row":
        found = cls(*row)
        return found._replace(pending={int(number): Behind(*times) for number, times in (found.pending or {}).items()})

    @property
    def share(self) -> Share:
        return Share(self.shard, self.shards)


class Progress(NamedTuple):
    """What a transaction records of a shard."""

    old: Row
    new: Row
    decided: int | None
    next_deadline: int | None
    passed_over: tuple[int, int]
    """The late events and the corrections that could not be repaired."""

    def then(self, later: "Progress") -> "Progress":
        events, corrections = map(add, self.passed_over, later.passed_over)
        return later._replace(old=self.old, passed_over=(events, corrections))


class Lease(NamedTuple):
    shard: int
    epoch: int
    owner: str | None


def heartbeat(connection: Connection, worker: str) -> None:
    connection.execute("SELECT cepdb._heartbeat(%s)", [worker])


def leave(connection: Connection, worker: str) -> None:
    """End a worker's leases at once."""
    connection.execute("DELETE FROM cepdb._workers WHERE name = %s OR seen_at < now() - interval '1 h'", [worker])


def note_fault(connection: Connection, worker: str, fault: str | None) -> None:
    """Say what keeps a worker's shards from going on, or that nothing does."""
    query = "UPDATE cepdb._shards SET fault = %(fault)s WHERE owner = %(worker)s AND fault IS DISTINCT FROM %(fault)s"
    connection.execute(query, {"worker": worker, "fault": fault and printable(connection, fault)})


def leases(connection: Connection) -> tuple[list[Lease], dict[str, int]]:
    """Every shard's lease, and how many each live worker holds."""
    rows = connection.execute("SELECT *, (SELECT array_agg(name) FROM cepdb._alive) FROM cepdb._leases()").fetchall()
    found = [Lease(*row[:-1]) for row in rows]
    return found, {worker: sum(lease.owner == worker for lease in found) for worker in rows[0][-1] or ()}


def take(connection: Connection, worker: str, shard: int) -> Row | None:
    row = connection.execute(f"SELECT {_COLUMNS} FROM cepdb._take_shard(%s, %s)", (worker, shard)).fetchone()
    return row and Row.read(row)


def release(connection: Connection, worker: str, shard: int) -> None:
    connection.execute("UPDATE cepdb._shards SET owner = NULL WHERE shard = %s AND owner = %s", (shard, worker))


def seize(connection: Connection, worker: str) -> list[Row]:
    """Take every shard, whoever holds it."""
    return [Row.read(row) for row in connection.execute(f"SELECT {_COLUMNS} FROM cepdb._seize_shards(%s)", [worker])]


def replace(connection: Connection, old: Sequence[Row], count: int, state: Any) -> None:
    """Put `count` free shards in the place of the old ones, which are all saved at one batch."""
    pending = merged_pending(old)
    parameters = (old[0].owner, old[0].batch, count, state and Json(state), Json(pending) if pending else None)
    if not connection.execute("SELECT cepdb._replace_shards(%s, %s, %s, %s, %s)", parameters).fetchall()[0][0]:
        raise LeaseLostError


def merged_pending(rows: Sequence[Row]) -> dict[int, Behind]:
    return Behind.merge(*(row.pending for row in rows))


def end_of_round(connection: Connection, batch: int) -> int:
    """The last batch that was sequenced together with this one. Only there can a shard repair."""
    query = "SELECT coalesce(min(n), 0) FROM cepdb._batches WHERE n >= %s AND (clock IS NOT NULL OR size = 0)"
    return batch and max(batch, int(connection.execute(query, [batch]).fetchall()[0][0]))


def sequence_in_turn(connection: Connection) -> tuple[int, float | None]:
    """`log.sequence`, for one of several shards."""
    return connection.execute("SELECT * FROM cepdb._sequence_in_turn()").fetchall()[0]  # type: ignore[no-any-return]


def all_rows(connection: Connection) -> list[Row]:
    return [Row.read(row) for row in connection.execute(f"SELECT {_COLUMNS} FROM cepdb._shards ORDER BY shard")]


@contextmanager
def transaction(connection: Connection, shard: int) -> Iterator[None]:
    """A shard's transaction. Its lock tells a successor whom to end, should this worker freeze."""
    try:
        begin(connection, f"SELECT pg_advisory_xact_lock({_LOCKS}, {shard})")
        yield
    except BaseException:
        with suppress(psycopg.Error):
            connection.rollback()
        raise
    connection.commit()


def exclude_forgetting(connection: Connection) -> None:
    """Until the transaction ends. Otherwise it could store a state made of events that were erased meanwhile."""
    connection.execute("SELECT pg_advisory_xact_lock_shared(%s, -4)", [_LOCKS])


def try_lock_regrouping(connection: Connection) -> bool:
    return bool(connection.execute("SELECT pg_try_advisory_xact_lock(%s, -2)", [_LOCKS]).fetchall()[0][0])


def move(connection: Connection, progress: Progress, call: Call | None = None) -> None:
    """Record a shard's progress, if it is still where this worker left it and still this worker's.

    Only then does the same statement make a call, so the two need no transaction around them.
    """
    old, new, decided, next_deadline, passed_over = progress
    if any(passed_over):
        _count_passed_over(connection, *passed_over)
    query = """
        UPDATE cepdb._shards
        SET batch = %(batch)s, saved_batch = %(saved_batch)s, repaired_batch = %(repaired_batch)s,
            pending = %(pending)s, state = coalesce(%(state)s::json, state),
            decided = greatest(decided, %(decided)s), next_deadline = %(next)s
        WHERE (shard, shards, owner, epoch, batch) = (%(shard)s, %(shards)s, %(owner)s, %(epoch)s, %(old)s)"""
    parameters = new._asdict() | {
        "old": old.batch,
        "state": None if new.state is old.state else Json(new.state),
        "pending": Json(new.pending) if new.pending else None,
        "decided": None if decided is None else to_datetime(decided),
        "next": None if next_deadline is None else to_datetime(next_deadline),
    }
    if call:
        query, parameters = f"{query} RETURNING {call[0]}", parameters | call[1]
    if not connection.execute(query, parameters, prepare=True).rowcount:
        raise LeaseLostError


def _count_passed_over(connection: Connection, events: int, corrections: int) -> None:
    query = """
        INSERT INTO cepdb._passed_over AS so_far (events) VALUES (%s)
        ON CONFLICT (single) DO UPDATE SET events = so_far.events + excluded.events"""
    connection.execute(query, [events])
    connection.execute("SELECT cepdb._count_unmade(%s::bigint)", [corrections])


def begin_epoch(connection: Connection, by: Row, new: Row, next_deadline: int | None) -> None:
    """Start every shard on a new net, with the epoch, counters and pending repairs of a row."""
    query = """
        UPDATE cepdb._shards SET epoch = %s, state = %s, pending = %s, next_deadline = least(next_deadline, %s)
        WHERE EXISTS (SELECT FROM cepdb._shards WHERE shard = %s AND owner = %s AND epoch = %s FOR UPDATE)"""
    due = None if next_deadline is None else to_datetime(next_deadline)
    pending = Json(new.pending) if new.pending else None
    if not connection.execute(query, (new.epoch, Json(new.state), pending, due, by.shard, by.owner, by.epoch)).rowcount:
        raise LeaseLostError

"""The worker's loop: sequence what is due, detect it, then sleep until something wakes it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

import psycopg

from cepdb.errors import CepdbError
from cepdb.store.connection import Connection
from cepdb.store.detection import aside, log, shards
from cepdb.store.install import schema
from cepdb.store.session import allow_preparing, connect
from cepdb.worker import layout
from cepdb.worker.actions import ActionSettings, Dispatcher
from cepdb.worker.heartbeat import Heartbeat, new_name
from cepdb.worker.housekeeping import Housekeeper
from cepdb.worker.leases import Leases
from cepdb.worker.overseer import InterruptedWorkError, Overseer
from cepdb.worker.shard import Shard

logger = logging.getLogger("cepdb.worker")

_POLL = 0.25
_BUSY_POLL = 0.02
_LEASE_POLL = 0.5
_SOLE_LEASE_POLL = 2.0
"""A worker that holds the only shard has none to take over or to give up."""
_SCHEMA_POLL = 2.0
_LONGEST_RETRY = 2.0
_TURN = 100
_SHARED_TURN = 8
"""The batches in one turn. One of several shards has fewer, because another may need this worker."""
_PASSING_FAULTS = (
    psycopg.OperationalError,
    psycopg.errors.ReadOnlySqlTransaction,
    # Behind a pooler, a timeout that was set since the worker connected applies until it connects again.
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.TransactionTimeout,
)


class Worker:
    """Holds its share of the shards, and stands by if none is free. Either way it calls actions.

    A worker that finds itself alone goes back to one shard. One that is `supervised` leaves the number of shards, and
    the first look at the server, to whatever started it.
    """

    def __init__(self, dsn: str, actions: ActionSettings | None = None, *, supervised: bool = False) -> None:
        self.dsn = dsn
        self.name = new_name()
        self._dispatcher = Dispatcher(dsn, actions or ActionSettings())
        self._supervised = supervised
        self._may_merge = not supervised
        self._overseer = Overseer(self._dispatcher.wake)
        self._stopping = self._overseer.stopping
        self._last_batch = 0
        self._goal: Any = None

    def run(self, drain: bool = False) -> None:
        """Work until stopped or, with `drain`, until all that is stored now is detected and its calls are made."""
        if drain or not self._supervised:
            with connect(self.dsn) as connection:  # A server that cannot be reached at the start is the user's mistake.
                schema.require(connection)
                self._goal = log.goal(connection) if drain else None
        heartbeat, housekeeper = Heartbeat(self.dsn, self.name, self._overseer), Housekeeper(self.dsn)
        heartbeat.start()
        if not drain:
            housekeeper.start()
            self._dispatcher.start()
        try:
            self._serve_through_faults()
        finally:
            heartbeat.finish()
            self._leave()
            if not drain:
                housekeeper.finish()
                self._dispatcher.stop()
        if drain and not self._stopping.is_set():
            self._dispatcher.drain()
            housekeeper.run_once()

    def stop(self) -> None:
        """Return from `run`, after the batch in hand and a save if those are quick. Safe in a signal handler."""
        self._overseer.stop()

    def _serve_through_faults(self) -> None:
        pause = 0.1
        while not self._stopping.is_set():
            try:
                # `cepdb.status` knows the connection by this name.
                with (
                    connect(self.dsn, "cepdb detection") as connection,
                    self._showing_faults(connection),
                    self._overseer.triage.handling(self.dsn),
                ):
                    self._overseer.connection = connection
                    schema.require(connection)
                    pause = 0.1
                    self._serve(connection)
                    return
            except shards.LeaseLostError:
                logger.info("lost its lease, and takes one anew", extra={"worker": self.name})
            except (InterruptedWorkError, psycopg.errors.QueryCanceled):
                logger.warning("was interrupted", extra={"worker": self.name})
            except _PASSING_FAULTS as error:
                logger.warning("reconnecting", extra={"error": str(error).strip()})
                self._stopping.wait(pause)
                pause = min(2 * pause, _LONGEST_RETRY)
            except psycopg.Error:
                with connect(self.dsn) as connection:
                    schema.require(connection)  # If an upgrade is the cause, that is the better message.
                raise

    @contextmanager
    def _showing_faults(self, connection: Connection) -> Iterator[None]:
        """Record a fault for `cepdb.status`. A worker that meets it at each start would otherwise look healthy."""
        try:
            yield
        except (shards.LeaseLostError, CepdbError, psycopg.errors.QueryCanceled):
            raise
        except Exception as error:
            with suppress(psycopg.Error):
                shards.note_fault(connection, self.name, aside.describe(error))
            raise

    def _serve(self, connection: Connection) -> None:
        """Shards are loaded anew in each call, since after a fault they may be ahead of what was committed."""
        shards.heartbeat(connection, self.name)
        log.listen(connection)
        allow_preparing(connection)
        self._merge_if_alone(connection)
        leases = Leases(connection, self.name, self._overseer)
        self._last_batch, review_at, require_at = 0, 0.0, monotonic() + _SCHEMA_POLL
        fault_free: set[int] = set()  # The shards that have had a whole turn, so that an earlier fault is past.
        while not self._stopping.is_set():
            if monotonic() >= require_at:
                schema.require(connection)
                aside.retry_held_changes(connection)
                require_at = monotonic() + _SCHEMA_POLL
            if monotonic() >= review_at or any(shard.is_stale or shard.is_waiting for shard in leases.held.values()):
                leases.review()
                has_all = any(shard.row.shards == 1 for shard in leases.held.values())
                review_at = monotonic() + (_SOLE_LEASE_POLL if has_all else _LEASE_POLL)
            pause = self._turn(connection, list(leases.held.values())) if leases.held else _POLL
            self._overseer.triage.relax()
            if leases.held.keys() != fault_free:
                shards.note_fault(connection, self.name, None)
                fault_free = set(leases.held)
            if self._goal:
                if (goal := log.remaining(connection, self._goal)) is None:
                    break
                self._goal, pause = goal, min(pause, _BUSY_POLL)
            log.sleep(connection, pause)
        for shard in leases.held.values():
            shard.save()
        aside.retry_held_changes(connection)

    def _merge_if_alone(self, connection: Connection) -> None:
        if self._may_merge:
            leases, workers = shards.leases(connection)
            if len(leases) > 1 and workers.keys() <= {self.name}:
                layout.replace_shards(connection, self.name, 1, self._overseer)
            self._may_merge = False

    def _turn(self, connection: Connection, held: list[Shard]) -> float:
        """Do what there is to do. Returns how long to sleep."""
        is_shared, due_in = held[0].row.shards > 1, None
        at_hand: list[log.Batch] = []
        if all(shard.row.batch >= self._last_batch for shard in held):
            if is_shared:
                self._last_batch, due_in = shards.sequence_in_turn(connection)
            else:
                self._last_batch, due_in, at_hand = log.sequence(connection, held[0].row.batch, _TURN)
        due_at = None if due_in is None else monotonic() + due_in
        behind = [shard for shard in held if shard.row.batch < self._last_batch]
        for shard in behind:
            shard.step(self._stopping.is_set, _SHARED_TURN if is_shared else _TURN, at_hand)
        goes_on = [shard for shard in behind if due_at is None or shard.row.batch < self._last_batch]
        for shard in held:
            if shard not in goes_on:
                shard.keep_up(is_idle=True)
        if goes_on:
            return _BUSY_POLL if all(shard.is_waiting for shard in goes_on) else 0
        longest = _BUSY_POLL if any(shard.row.pending for shard in held) else _POLL  # Repair awaits a lull.
        if due_at is None:
            return longest
        if is_shared and due_at <= monotonic() and not behind:
            return _BUSY_POLL  # The deadline may be that of a shard which is far behind.
        return min(max(due_at - monotonic(), 0.001), longest)

    def _leave(self) -> None:
        try:
            with connect(self.dsn) as connection:
                shards.leave(connection, self.name)
        except psycopg.Error:
            logger.warning("could not give up its lease, which will expire", extra={"worker": self.name})


def drain(dsn: str, actions: ActionSettings | None = None) -> None:
    """Detect all that is stored, and make the calls that are due."""
    Worker(dsn, actions).run(drain=True)

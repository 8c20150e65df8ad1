"""The worker's loop: sequence what is due, detect it, then sleep until something wakes it."""

import logging
import os
import secrets
import socket
import threading
from collections.abc import Callable
from typing import Any

import psycopg

from cepdb.store import log, schema, shards
from cepdb.store.connection import Connection, connect
from cepdb.worker.actions import ActionSettings, Dispatcher
from cepdb.worker.pulse import Pulse
from cepdb.worker.shard import Shard

logger = logging.getLogger("cepdb.worker")

_POLL = 0.2
_DRAIN_POLL = 0.02
_LONGEST_RETRY = 2.0


class Worker:
    """Holds one shard if one is free, and stands by otherwise. Either way it calls actions."""

    def __init__(
        self, dsn: str, actions: ActionSettings | None = None, on_progress: Callable[[int], None] | None = None
    ) -> None:
        self.dsn = dsn
        self.name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"
        self._dispatcher = Dispatcher(dsn, actions or ActionSettings())
        self._on_progress = on_progress
        self._stopping = threading.Event()
        self._shard: Shard | None = None
        self._goal: Any = None

    def run(self, drain: bool = False) -> None:
        """Work until stopped or, with `drain`, until all that is stored now is detected and its calls are made."""
        with connect(self.dsn) as connection:  # A server that cannot be reached at the start is the user's mistake.
            schema.require(connection)
            self._goal = log.goal(connection) if drain else None
        pulse = Pulse(self.dsn, self.name)
        pulse.start()
        if not drain:
            self._dispatcher.start()
        try:
            self._serve_through_faults()
        finally:
            pulse.finish()
            self._leave()
            if not drain:
                self._dispatcher.stop()
        if drain and not self._stopping.is_set():
            self._dispatcher.drain()

    def stop(self) -> None:
        """Finish the batch in hand, save, and return from `run`. Safe in a signal handler."""
        self._stopping.set()

    def _serve_through_faults(self) -> None:
        pause = 0.1
        while not self._stopping.is_set():
            self._shard = None  # What is in memory may be ahead of what was committed.
            try:
                with connect(self.dsn) as connection:
                    schema.require(connection)
                    pause = 0.1
                    self._serve(connection)
                    return
            except shards.LeaseLostError:
                logger.warning("lost its lease", extra={"worker": self.name})
            except (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction) as error:
                logger.warning("reconnecting", extra={"error": str(error).strip()})
                self._stopping.wait(pause)
                pause = min(2 * pause, _LONGEST_RETRY)

    def _serve(self, connection: Connection) -> None:
        shards.heartbeat(connection, self.name)
        log.listen(connection)
        while not self._stopping.is_set():
            pause = self._turn(connection)
            if self._goal:
                self._goal = log.remaining(connection, self._goal)
                if self._goal is None:
                    break
                pause = min(pause, _DRAIN_POLL)
            log.sleep(connection, pause)
        if self._shard:
            self._shard.save()

    def _turn(self, connection: Connection) -> float:
        """Do what there is to do. Returns how long to sleep."""
        if self._shard is None or self._shard.is_stale:
            self._shard = None
            if (row := shards.take(connection, self.name)) is None:
                return _POLL
            schema.require(connection)
            self._shard = Shard(connection, row, self._after_batch)
            logger.info("detecting", extra={"worker": self.name, "shard": row.shard, "batch": row.batch})
        shard = self._shard
        last, due_in = log.sequence(connection)
        if shard.row.batch >= last:
            shard.keep_up(is_idle=True)
            return _POLL if due_in is None else min(max(due_in, 0.001), _POLL)
        while shard.row.batch < last and not (shard.is_stale or self._stopping.is_set()):
            shard.step(self._stopping.is_set)
        return _DRAIN_POLL if shard.is_waiting else 0

    def _after_batch(self, events: int, calls: bool) -> None:
        if self._on_progress and events:
            self._on_progress(events)
        if calls:
            self._dispatcher.wake()

    def _leave(self) -> None:
        try:
            with connect(self.dsn) as connection:
                shards.leave(connection, self.name)
        except psycopg.Error:
            logger.warning("could not give up its lease, which will expire", extra={"worker": self.name})


def drain(dsn: str, on_progress: Callable[[int], None] | None = None, actions: ActionSettings | None = None) -> None:
    """Detect all that is stored, and make the calls that are due."""
    Worker(dsn, actions, on_progress).run(drain=True)

"""Sql and notify calls. Each is taken, made and marked done in one transaction, so it takes effect exactly once."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import psycopg

from cepdb.store.detection import calls
from cepdb.store.detection.calls import Action, Attempt, Connection
from cepdb.worker.actions.remote import LEASE

log = logging.getLogger(__name__)

_MOST_LANES = 16
_MOST_SPARE_CONNECTIONS = 4
_TURN_SECONDS = 1.0
_PAUSE_SECONDS = 0.2


class _Lane(threading.Thread):
    """One action's turn: its due calls, one after another, on a connection that no other action waits for."""

    def __init__(
        self, dsn: str, connection: Connection | None, action: Action, due_by: datetime | None, wake: Callable[[], None]
    ) -> None:
        super().__init__(name=f"cepdb {action.name}", daemon=True)
        self._dsn, self._action, self._due_by, self._wake = dsn, action, due_by, wake
        self.connection = connection
        self.stopping = threading.Event()
        self.ended = False
        self.error: psycopg.Error | None = None

    def run(self) -> None:
        try:
            # A turn ends, so that a new definition applies and, if lanes are short, other actions get one.
            until = time.monotonic() + _TURN_SECONDS
            if not self._make_one():
                self.stopping.wait(_PAUSE_SECONDS)  # Another worker holds what is due.
                return
            while time.monotonic() < until and not self.stopping.is_set() and self._make_one():
                pass
        except psycopg.Error as error:
            if self._due_by:  # A drain ends with the error. In the background the other actions go on.
                self.error = error
            else:
                log.warning("calls to %s are interrupted: %s", self._action.name, error)
                self.stopping.wait(_TURN_SECONDS)
        finally:
            self.ended = True
            self._wake()

    def _make_one(self) -> bool:
        connection = self._connected()
        attempt = None
        try:
            with connection.transaction():
                attempt = calls.take_local(connection, self._action, LEASE, self._due_by)
                if attempt:
                    calls.make_local(connection, attempt)
        except psycopg.Error as error:
            if attempt:
                self._fail(attempt, error)
            elif not connection.broken:  # A spare connection may have been cut while it lay idle.
                raise
        return attempt is not None

    def _fail(self, attempt: Attempt, error: psycopg.Error) -> None:
        if self.stopping.is_set() and isinstance(error, psycopg.errors.QueryCanceled):
            return
        message = error.diag.message_primary or str(error)
        log.warning("call %d to %s failed: %s", attempt.call_id, self._action.name, message)
        calls.fail_local(self._connected(), attempt, message)

    def _connected(self) -> Connection:
        if self.connection is None or self.connection.closed:
            self.connection = calls.connect(self._dsn)
        return self.connection


class LocalCalls:
    """The lanes that this worker has open. Only the dispatcher's thread calls the methods."""

    def __init__(self, dsn: str, wake: Callable[[], None]) -> None:
        self._dsn = dsn
        self._wake = wake
        self._lanes: dict[str, _Lane] = {}
        self._spare: dict[str, Connection] = {}
        """By action, since a function may leave settings in its session that would fail the calls of another."""

    @property
    def busy(self) -> bool:
        return bool(self._lanes)

    def start(self, action: Action, due_by: datetime | None) -> None:
        """Give the action a turn, unless it is having one."""
        if action.key not in self._lanes and len(self._lanes) < _MOST_LANES:
            lane = _Lane(self._dsn, self._spare.pop(action.key, None), action, due_by, self._wake)
            self._lanes[action.key] = lane
            lane.start()

    def settle(self) -> None:
        """Clear away the lanes that have ended, and raise what stopped a drain."""
        for key, lane in list(self._lanes.items()):
            if not lane.ended:
                continue
            del self._lanes[key]
            if lane.connection:
                self._spare[key] = lane.connection
            if len(self._spare) > _MOST_SPARE_CONNECTIONS:
                self._spare.pop(next(iter(self._spare))).close()
            if lane.error:
                raise lane.error

    def wind_down(self) -> None:
        """Let each lane end after its present call."""
        for lane in self._lanes.values():
            lane.stopping.set()

    def close(self) -> None:
        """Roll back the calls that are still being made, and close the connections."""
        self.wind_down()
        for lane in self._lanes.values():
            if lane.connection and not lane.ended:
                with suppress(psycopg.Error):
                    lane.connection.cancel_safe(timeout=1)
            lane.join(1)
            if lane.connection and lane.ended:
                lane.connection.close()
        self._lanes.clear()
        while self._spare:
            self._spare.popitem()[1].close()

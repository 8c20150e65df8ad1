"""The loop that finds calls that are due and starts them. It never makes one itself, so none can hold it up."""

import logging
import selectors
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

import psycopg

from cepdb.store.detection import calls
from cepdb.store.detection.calls import Connection
from cepdb.worker.actions.local import LocalCalls
from cepdb.worker.actions.remote import RemoteCalls
from cepdb.worker.actions.settings import ActionSettings

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_BUSY_POLL_SECONDS = 0.2
_GRACE_SECONDS = 2.0
_LONGEST_RECONNECT_SECONDS = 5.0


class Dispatcher:
    """Makes the calls of defined actions: in the background from `start` to `stop`, or else by `drain`.

    Any number of dispatchers can share a database.
    """

    def __init__(self, dsn: str, settings: ActionSettings | None = None) -> None:
        self._dsn = dsn
        self._local = LocalCalls(dsn, self.wake)
        self._remote = RemoteCalls(settings or ActionSettings(), self.wake)
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._bell: socket.socket | None = None

    def start(self) -> None:
        """Make calls in the background, reconnecting as often as it takes."""
        self._stopping.clear()
        self._thread = threading.Thread(target=self._serve, name="cepdb actions", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """Look for calls now, and not at the next poll. Any thread may call it."""
        if bell := self._bell:
            with suppress(OSError):  # It is full, so it has rung, or closed, so nobody waits.
                bell.send(b"\0")

    def stop(self) -> None:
        """Give the calls under way two seconds to end, and leave the rest to the next worker."""
        self._stopping.set()
        self.wake()
        if self._thread:
            self._thread.join(_GRACE_SECONDS + 2)  # Longer only if the server does not answer.

    def drain(self) -> None:
        """Make the calls that are due now, once each. Waits for those that another worker holds, even a dead one."""
        with self._session() as (connection, selector):
            due_by = calls.now(connection)
            try:
                while not self._stopping.is_set():
                    is_idle = self._step(connection, due_by) is None and not self._busy
                    if is_idle and not calls.end_waits(connection, due_by):
                        break
                    self._sleep(connection, selector, _BUSY_POLL_SECONDS)
            finally:
                self._wind_down(connection, selector)

    @property
    def _busy(self) -> bool:
        return self._local.busy or self._remote.busy

    def _serve(self) -> None:
        retry_in = _BUSY_POLL_SECONDS
        while not self._stopping.is_set():
            try:
                with self._session() as (connection, selector):
                    calls.listen(connection)
                    while not self._stopping.is_set():
                        pause = self._step(connection, None)
                        self._sleep(connection, selector, pause or _POLL_SECONDS)
                        retry_in = _BUSY_POLL_SECONDS
                    self._wind_down(connection, selector)
            except Exception as error:  # Detection goes on, so this thread must not end unnoticed.
                unforeseen = not isinstance(error, psycopg.Error)
                log.warning("calls are interrupted, and go on in %g s: %s", retry_in, error, exc_info=unforeseen)
                self._stopping.wait(retry_in)
                retry_in = min(retry_in * 2, _LONGEST_RECONNECT_SECONDS)

    def _step(self, connection: Connection, due_by: datetime | None) -> float | None:
        """Record what has ended and start what is due. Returns when to look again, or None if no call is open."""
        self._local.settle()
        self._remote.settle(connection)
        actions = sorted(calls.open_actions(connection, due_by), key=lambda action: action.due_in)
        for action in actions:
            if action.due_in > 0:
                break
            if action.kind in ("sql", "notify"):
                self._local.start(action, due_by)
            else:
                self._remote.start(connection, action, due_by)
        return min((action.due_in if action.due_in > 0 else _BUSY_POLL_SECONDS for action in actions), default=None)

    def _wind_down(self, connection: Connection, selector: selectors.BaseSelector) -> None:
        self._local.wind_down()
        until = time.monotonic() + _GRACE_SECONDS
        while self._busy and not connection.closed and time.monotonic() < until:
            self._sleep(connection, selector, min(until - time.monotonic(), _BUSY_POLL_SECONDS))
            self._local.settle()
            self._remote.settle(connection)
        if not connection.closed:
            self._remote.release(connection)

    def _sleep(self, connection: Connection, selector: selectors.BaseSelector, seconds: float) -> None:
        """Wait for the time to pass, for `wake`, or for a notification, which may have come during a query."""
        if list(connection.notifies(timeout=0)):
            return
        for key, _ in selector.select(min(seconds, _POLL_SECONDS, self._remote.seconds_to_spare())):
            if isinstance(key.fileobj, socket.socket):
                key.fileobj.recv(4096)
            else:
                list(connection.notifies(timeout=0))

    @contextmanager
    def _session(self) -> Iterator[tuple[Connection, selectors.BaseSelector]]:
        """A connection, and a selector on it and on the bell that `wake` rings."""
        ear, bell = socket.socketpair()
        with ear, bell, selectors.DefaultSelector() as selector, calls.connect(self._dsn) as connection:
            bell.setblocking(False)
            self._bell = bell
            selector.register(ear, selectors.EVENT_READ)
            selector.register(connection.fileno(), selectors.EVENT_READ)
            try:
                yield connection, selector
            finally:
                self._bell = None
                self._local.close()

"""`cepdb load -`: whatever has come is committed before the next wait for more."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import psycopg

from cepdb.cli import say
from cepdb.cli._files import store_events
from cepdb.files import ReadOptions, declarations
from cepdb.files.events import Event
from cepdb.files.pipe import Pipe
from cepdb.store.connection import connect
from cepdb.store.public import loading

_MOST_BYTES = 2**20
_SECONDS_BETWEEN_TRIES = 1


class _StoppedError(Exception):
    """A signal came while nothing was waiting to be stored."""


class Follower:
    def __init__(self, dsn: str, options: ReadOptions) -> None:
        self._dsn = dsn
        self._connection = connect(dsn)
        self._pipe = Pipe(self._read, options, say)
        self._waiting: list[tuple[int, Event]] = []
        self._stored = 0
        self._is_idle = self._is_stopped = False

    def run(self) -> None:
        """Until the pipe ends, or a signal says to stop."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)
        events = self._pipe.events()
        try:
            with suppress(_StoppedError):
                for event in events:
                    self._waiting.append((events.line, event))
        finally:
            self._flush()
            self._connection.close()
        say(f"{self._pipe.name}: {self._stored:,} stored, {self._pipe.skipped:,} skipped")

    def _stop(self, number: int, frame: object) -> None:
        self._is_stopped = True
        if self._is_idle:
            raise _StoppedError

    def _read(self) -> bytes:
        self._flush()
        self._is_idle = True
        try:
            if self._is_stopped:
                raise _StoppedError
            return os.read(sys.stdin.fileno(), _MOST_BYTES)
        finally:
            self._is_idle = False

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        if waiting:
            self._store(waiting)
        if self._pipe.declarations:
            self._withdraw()
        for note in self._pipe.notes:
            say(note)
        self._pipe.notes.clear()

    def _store(self, lines: list[tuple[int, Event]]) -> None:
        """What the database refuses is halved until the event at fault stands alone."""
        repeats: list[int] = []
        try:
            self._commit(lines[0][0], lambda: repeats.append(store_events(self._connection, (e for _, e in lines))))
            self._stored += len(lines) - repeats[-1]
        except loading.EVENT_FAULTS as error:
            if len(lines) == 1:
                self._pipe.reject(self._pipe.error(lines[0][0], str(error.diag.message_primary or error)))
            else:
                self._store(lines[: len(lines) // 2])
                self._store(lines[len(lines) // 2 :])

    def _withdraw(self) -> None:
        notes: list[str] = []

        def work() -> None:
            notes[:] = declarations.apply(self._pipe, loading.StoredEvents(self._connection))

        line = min(records[0][0] for records in self._pipe.declarations.values())
        try:
            self._commit(line, work)
            self._pipe.notes += notes
        except (*loading.EVENT_FAULTS, psycopg.errors.InsufficientPrivilege, psycopg.errors.UndefinedObject) as error:
            self._pipe.reject(self._pipe.error(line, f"nothing is withdrawn: {error.diag.message_primary or error}"))
        finally:
            self._pipe.declarations.clear()

    def _commit(self, line: int, work: Callable[[], None]) -> None:
        """Exactly once, however often the connection is lost."""
        transaction, has_warned = None, False
        while True:
            try:
                if self._connection.closed:
                    self._connection = connect(self._dsn)
                # The answer to COMMIT may be all that was lost.
                if transaction and loading.was_committed(self._connection, transaction):
                    return
                transaction = None
                with self._connection.transaction():
                    work()
                    transaction = loading.transaction_id(self._connection)
                return
            except psycopg.OperationalError as error:
                if not self._connection.closed:
                    raise
                if self._is_stopped:
                    cause = "stopped with the database out of reach. Nothing from this line on is stored"
                    raise self._pipe.error(line, cause) from None
                if not has_warned:
                    say(f"the database is out of reach, and will be tried again: {str(error).splitlines()[0]}")
                has_warned = True
                time.sleep(_SECONDS_BETWEEN_TRIES)

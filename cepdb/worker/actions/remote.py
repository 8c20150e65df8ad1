"""Webhook, apprise and python calls. Each is leased, and made on a thread that holds no connection to the database."""

import inspect
import json
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

import psycopg

from cepdb.errors import CepdbError
from cepdb.store.detection import calls
from cepdb.store.detection.calls import Action, Attempt, Call, Connection, Failure
from cepdb.worker.actions import apprise
from cepdb.worker.actions.settings import ActionSettings

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=4)
_RENEW_SECONDS = 1.0
_MOST_STUCK = 64


@dataclass
class _Flight:
    """An attempt under way."""

    action: Action
    attempt: Attempt
    deadline: float
    ended: bool = False
    failure: Failure | None = None


class RemoteCalls:
    """The attempts that this worker has under way. Only the dispatcher's thread calls the methods."""

    def __init__(self, settings: ActionSettings, wake: Callable[[], None]) -> None:
        self._settings = settings
        self._handlers = settings.load_handlers()
        self._wake = wake
        self._flights: list[_Flight] = []
        self._stuck: list[_Flight] = []  # Timed out, but Python cannot stop a thread.
        self._renew_at = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._flights)

    def seconds_to_spare(self) -> float:
        """How long until `settle` must run again, if no attempt ends before."""
        times = [min(flight.deadline, self._renew_at) for flight in self._flights]
        return min(times, default=float("inf")) - time.monotonic()

    def start(self, connection: Connection, action: Action, due_by: datetime | None) -> None:
        """Begin as many of the action's due calls as its concurrency allows."""
        room = action.concurrency - sum(flight.action.key == action.key for flight in self._flights)
        if room <= 0:
            return
        with connection.transaction():
            taken = calls.take(connection, action, room, LEASE, due_by)
        self._stuck = [flight for flight in self._stuck if not flight.ended]
        stuck = sum(flight.action.key == action.key for flight in self._stuck)
        for attempt in taken:
            flight = _Flight(action, attempt, time.monotonic() + action.timeout)
            if stuck >= _MOST_STUCK:
                self._end(flight, Failure(f"not made, because {stuck} calls that timed out have still not returned"))
            else:
                self._launch(connection, flight)
            self._flights.append(flight)

    def settle(self, connection: Connection) -> None:
        """Record the attempts that ended or timed out, and renew the leases of the rest."""
        now = time.monotonic()
        for flight in [flight for flight in self._flights if flight.ended or flight.deadline <= now]:
            ended = flight.ended
            failure = flight.failure if ended else Failure(f"timed out after {flight.action.timeout:g} s")
            with connection.transaction():
                calls.finish(connection, flight.attempt, failure)
            self._flights.remove(flight)  # Only now, so that the outcome outlives a lost connection.
            if not ended:
                self._stuck.append(flight)
            if failure:
                log.warning("call %d to %s failed: %s", flight.attempt.call_id, flight.action.name, failure.error)
        if now >= self._renew_at:
            if self._flights:
                with connection.transaction():
                    calls.renew(connection, [flight.attempt for flight in self._flights], LEASE)
            self._renew_at = now + _RENEW_SECONDS

    def release(self, connection: Connection) -> None:
        """Leave the attempts that are still under way to the next worker."""
        if self._flights:
            with connection.transaction():
                calls.release(connection, [flight.attempt for flight in self._flights])
            self._flights.clear()

    def _launch(self, connection: Connection, flight: _Flight) -> None:
        try:
            arguments = (flight, calls.read(connection, flight.attempt), connection.info.dbname)
            threading.Thread(target=self._make, args=arguments, name=f"cepdb {flight.action.name}", daemon=True).start()
        except (psycopg.Error, RuntimeError) as error:
            if connection.broken:
                raise
            self._end(flight, Failure(f"not made: {error}".splitlines()[0]))

    def _make(self, flight: _Flight, call: Call, database: str) -> None:
        failure = None
        try:
            if flight.action.kind == "webhook":
                from cepdb.worker.actions import webhook  # Most workers never need HTTP and TLS.

                failure = webhook.post(flight.action, call, database, self._settings)
            elif flight.action.kind == "apprise":
                apprise.send(flight.action, call)
            else:
                self._call_handler(flight.action.target, call.json)
        except CepdbError as error:
            failure = Failure(str(error) or "CepdbError")
        except BaseException as error:  # Even a handler's sys.exit() is only a failed call.
            log.debug("call %d raised", flight.attempt.call_id, exc_info=True)
            failure = Failure(f"{type(error).__name__}: {error}")
        self._end(flight, failure)

    def _call_handler(self, name: str, call: str) -> None:
        if name not in self._handlers:
            raise CepdbError(
                f'no handler named "{name}" is registered: start the worker with --handler NAME=module:function'
            )
        result = self._handlers[name](json.loads(call))
        if inspect.iscoroutine(result):
            import asyncio

            asyncio.run(result)

    def _end(self, flight: _Flight, failure: Failure | None) -> None:
        flight.failure = failure
        flight.ended = True
        self._wake()

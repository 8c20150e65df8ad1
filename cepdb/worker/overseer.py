"""What a shard answers to: it is told of progress, looks into faults, and ends work that is no longer wanted.

A shard can be interrupted anywhere, since that is no worse than a kill.
"""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from time import monotonic

from cepdb.engine import Limits
from cepdb.errors import CepdbError
from cepdb.store.connection import Connection
from cepdb.store.detection import aside
from cepdb.worker.triage import Triage

_GRACE = 3.0
"""How long the work in hand may go on after a stop, and a rule may catch up after it was withdrawn."""


class InterruptedWorkError(CepdbError):
    """What is in memory must be given up."""


class Overseer:
    def __init__(self, on_batch: Callable[[int, bool], None] = lambda *_: None) -> None:
        self.on_batch = on_batch
        """Takes the number of events, and whether there are new calls."""
        self.triage = Triage()
        self.stopping = threading.Event()
        self.withdrawn: set[int] = set()
        """The versions that are paused or dropped. Running engines hold this very set."""
        self.connection: Connection | None = None
        """The one that detects."""
        self._stop_by = self._catch_up_by = float("inf")
        self._catching_up: set[int] = set()
        self._abandoned: set[int] = set()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stop_by = min(self._stop_by, monotonic() + _GRACE)
        self.stopping.set()

    def attend(self) -> None:
        """For the thread that detects, between pieces of work."""
        if self._must_interrupt():
            raise InterruptedWorkError

    def attending(self, limits: Limits) -> Limits:
        return limits._replace(withdrawn=self.withdrawn, attend=self.attend)

    def watch(self, connection: Connection) -> None:
        """For another thread, every second."""
        withdrawn = aside.withdrawn(connection)
        self.withdrawn &= withdrawn
        self.withdrawn |= withdrawn
        if self._must_interrupt() and (detecting := self.connection):
            detecting.cancel_safe(timeout=1)

    @contextmanager
    def catching_up(self, versions: Collection[int]) -> Iterator[None]:
        """While some versions replay the past, which may take hours."""
        self._catching_up, self._catch_up_by = {*versions} - self._abandoned, monotonic() + _GRACE
        self._abandoned = set()
        try:
            yield
        except Exception:
            self._abandoned = self._unwanted()
            raise
        finally:
            self._catching_up = set()

    def recover(self, connection: Connection) -> None:
        """After an interruption."""
        if self._abandoned:
            aside.abandon(connection, self._abandoned)

    def _unwanted(self) -> set[int]:
        return self._catching_up & self.withdrawn if monotonic() > self._catch_up_by else set()

    def _must_interrupt(self) -> bool:
        return monotonic() > self._stop_by or bool(self._catching_up and self._unwanted())

"""What a shard answers to: it is told of progress, looks into faults, and ends work that is no longer wanted.

A shard can be interrupted anywhere, since that is no worse than a kill.
"""

import threading
from collections.abc import Callable
from time import monotonic

from cepdb.engine import Limits
from cepdb.errors import CepdbError
from cepdb.store.connection import Connection
from cepdb.store.detection import aside
from cepdb.worker.triage import Triage

_GRACE = 3.0
"""How long the work in hand may go on after a stop."""


class InterruptedWorkError(CepdbError):
    """What is in memory must be given up."""


class Overseer:
    def __init__(self, on_calls: Callable[[], None] = lambda: None) -> None:
        self.on_calls = on_calls
        """Told when there are new calls to make."""
        self.triage = Triage()
        self.stopping = threading.Event()
        self.unwanted: set[int] = set()
        """The versions that are paused or dropped. Running engines hold this very set."""
        self.connection: Connection | None = None
        """The one that detects."""
        self._stop_by = float("inf")

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stop_by = min(self._stop_by, monotonic() + _GRACE)
        self.stopping.set()

    def attend(self) -> None:
        """For the thread that detects, between pieces of work."""
        if monotonic() > self._stop_by:
            raise InterruptedWorkError

    def attending(self, limits: Limits) -> Limits:
        return limits._replace(unwanted=self.unwanted, attend=self.attend)

    def watch(self, connection: Connection) -> None:
        """For another thread, every second."""
        unwanted = aside.unwanted(connection)
        self.unwanted &= unwanted
        self.unwanted |= unwanted
        if monotonic() > self._stop_by and (detecting := self.connection):
            detecting.cancel_safe(timeout=1)

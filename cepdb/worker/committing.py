"""Committing in a thread, so that the server stores one batch's matches while the engine detects the next.

The engine does not wait for a slow commit. The batches that it finishes meanwhile are committed together.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import reduce

from cepdb.engine import Match
from cepdb.store.detection.shards import Progress

MATCHES_HELD = 10_000
"""The most matches that may wait in memory, beside those that are being written."""


class Committing:
    """The thread has the shard's own connection, which a stop cancels. So whoever else needs that must `wait` first."""

    def __init__(self, write: Callable[[list[Match], Progress], None]) -> None:
        self._write = write
        self._waiting: deque[tuple[list[Match], Progress]] = deque()
        self._thread: ThreadPoolExecutor | None = None
        self._latest: Future[None] | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._thread:
            self._thread.shutdown(wait=False)
            self._thread = None
        if error is None:
            self.wait()
            return
        with suppress(Exception):  # Either fault has the shard loaded again, and the first says what is to blame.
            self.wait()

    def add(self, matches: list[Match], progress: Progress) -> None:
        held = len(matches) + sum(len(some) for some, _ in self._waiting.copy())
        if held > MATCHES_HELD or (self._latest and self._latest.done()):  # The last may have failed.
            self.wait()
        self._waiting.append((matches, progress))
        self._thread = self._thread or ThreadPoolExecutor(1, "cepdb-committer")
        self._latest = self._thread.submit(self._commit, self._latest)

    def wait(self) -> None:
        """Raises what a commit raised."""
        latest, self._latest = self._latest, None
        if latest:
            latest.result()

    def _commit(self, before: Future[None] | None) -> None:
        if before:
            before.result()  # No commit follows one that has failed.
        if taken := [self._waiting.popleft() for _ in range(len(self._waiting))]:
            matches = [match for some, _ in taken for match in some]
            self._write(matches, reduce(Progress.then, (progress for _, progress in taken)))

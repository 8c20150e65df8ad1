"""Committing one batch in a thread, so that the server stores its matches while the engine detects the next."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress


class Committing:
    """The thread has the shard's own connection, which a stop cancels. So whoever else needs that must `wait` first."""

    def __init__(self) -> None:
        self._commit: Future[None] | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.wait()
            return
        with suppress(Exception):  # Either fault has the shard loaded again, and the first says what is to blame.
            self.wait()

    def start(self, commit: Callable[[], None]) -> None:
        self.wait()
        thread = ThreadPoolExecutor(1, "cepdb-committer")
        self._commit = thread.submit(commit)
        thread.shutdown(wait=False)

    def wait(self) -> None:
        """Raises what the commit raised."""
        commit, self._commit = self._commit, None
        if commit:
            commit.result()

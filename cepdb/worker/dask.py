"""Workers as long-running tasks on a Dask cluster. Dask places and restarts them, and holds none of their state."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cepdb.engine import BUCKETS
from cepdb.errors import CepdbError
from cepdb.worker import layout
from cepdb.worker.actions import ActionSettings
from cepdb.worker.loop import Worker

logger = logging.getLogger("cepdb.worker")

_POLL = 0.2
_TASK_POLL = 0.5
_CONNECT_TIMEOUT = 10


@dataclass(frozen=True)
class _Orders:
    """A task's argument. Dask logs the arguments of a task that fails, so this one does not show the DSN."""

    dsn: str = field(repr=False)
    actions: ActionSettings
    drain: bool


class DaskTasks:
    """One task for each shard. Without a `count`, there is one for each Dask worker at the start."""

    def __init__(self, dsn: str, actions: ActionSettings, count: int | None, address: str) -> None:
        self._dsn = dsn
        self._actions = actions
        self._count = count
        self._address = address
        self._is_stopping = False

    def run(self, drain: bool, on_started: Callable[[], None]) -> None:
        """Return when stopped, or when every task has drained. The tasks end with this client, however it ends."""
        with self._connect() as client:
            count = self._count or self._count_workers(client)
            if self._is_stopping:
                return
            layout.resize(self._dsn, count)
            orders = _Orders(self._dsn, self._actions, drain)
            tasks = [_submit(client, orders) for _ in range(count)]
            on_started()
            while tasks and not self._is_stopping:
                time.sleep(_POLL)
                for task in [task for task in tasks if task.done()]:
                    tasks.remove(task)
                    if not (self._has_finished(task) and drain):
                        logger.warning("restarting a Dask task", extra={"task": task.key})
                        tasks.append(_submit(client, orders))

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopping = True

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ImportError as error:
            raise CepdbError("--dask needs an extra: pip install 'cepdb[dask]'") from error
        try:
            connect: Any = Client  # Dask has no annotations here.
            return connect(self._address, timeout=_CONNECT_TIMEOUT, set_as_default=False, name="cepdb")
        except (OSError, ValueError) as error:
            raise CepdbError(f"cannot reach the Dask scheduler at {self._address}: {error}") from error

    def _count_workers(self, client: Any) -> int:
        if not client.nthreads():
            logger.warning("waiting for a Dask worker")
        while not (workers := client.nthreads()) and not self._is_stopping:
            time.sleep(_POLL)
        return min(len(workers), BUCKETS)

    def _has_finished(self, task: Any) -> bool:
        """False if its worker went away under it. Raises any other fault."""
        from distributed import KilledWorker

        if task.cancelled():
            raise CepdbError(f"the Dask scheduler at {self._address} has gone, or has cancelled the tasks")
        error = task.exception()
        if error and not isinstance(error, KilledWorker):  # Dask gives a task up after a few deaths.
            raise CepdbError(f"a Dask task failed: {type(error).__name__}: {error}") from error
        return error is None and bool(task.result())


def _submit(client: Any, orders: _Orders) -> Any:
    return client.submit(_work, orders, key=f"cepdb-shard-{secrets.token_hex(8)}")


def _work(orders: _Orders) -> bool:
    """The task. Returns whether it ran to its end."""
    from distributed import get_client, get_worker

    host = get_worker()
    client: Any = get_client()
    key, worker = host.get_current_task(), Worker(orders.dsn, orders.actions, supervised=True)
    ended, unwanted = threading.Event(), threading.Event()

    def stop_when_unwanted() -> None:
        # Dask cannot interrupt a thread. It only stops counting the task, once no client wants it.
        with suppress(Exception):  # With no scheduler to ask, nobody wants it.
            while not ended.wait(_TASK_POLL) and key in client.processing([host.address])[host.address]:
                pass
        unwanted.set()
        worker.stop()

    threading.Thread(target=stop_when_unwanted, name="cepdb-lifeline", daemon=True).start()
    try:
        worker.run(orders.drain)
        return not unwanted.is_set()
    finally:
        ended.set()

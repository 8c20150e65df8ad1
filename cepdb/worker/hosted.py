"""`cepdb.Worker`: a worker inside the user's own program."""

import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Self

from cepdb.errors import CepdbError
from cepdb.store.install import schema
from cepdb.store.session import connect
from cepdb.worker import loop
from cepdb.worker.actions.settings import ActionSettings, Handler

logger = logging.getLogger("cepdb.worker")


class Worker:
    """Does what `cepdb worker` does, in threads of this process. It sets no signal handlers, and configures no logging.

    `handlers` are the functions that `python` actions may call, by name. `allowed_hosts` are those of `--allow-host`.
    """

    def __init__(
        self, dsn: str, *, handlers: Mapping[str, Handler | str] | None = None, allowed_hosts: Sequence[str] = ()
    ) -> None:
        if isinstance(allowed_hosts, str):
            raise CepdbError(f"allowed_hosts takes a list, such as [{allowed_hosts!r}]")
        self._dsn = dsn
        self._actions = ActionSettings(ActionSettings(handlers or {}).load_handlers(), tuple(allowed_hosts))
        self._started: tuple[loop.Worker, threading.Thread] | None = None
        self._fault: Exception | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    @property
    def is_running(self) -> bool:
        """False once it has been stopped, or a fault has ended it."""
        return self._started is not None and self._started[1].is_alive()

    def start(self) -> None:
        """Begin in the background. A database that cannot be reached, or that lacks cepdb, raises here."""
        if self._started:
            raise CepdbError("this worker has been started already. Stop it first")
        with connect(self._dsn) as connection:
            schema.require(connection)
        worker = loop.Worker(self._dsn, self._actions)
        self._started = worker, threading.Thread(target=self._run, args=[worker], name="cepdb-worker", daemon=True)
        self._started[1].start()

    def stop(self) -> None:
        """Return when it has saved and given up its lease. Raises the fault that ended it earlier, if one did."""
        if self._started:
            worker, thread = self._started
            worker.stop()
            thread.join()
            fault, self._started, self._fault = self._fault, None, None
            if fault:
                raise fault

    def drain(self) -> None:
        """In the caller's thread, detect all that is stored and make the calls that are due."""
        loop.drain(self._dsn, self._actions)

    def _run(self, worker: loop.Worker) -> None:
        try:
            worker.run()
        except Exception as error:
            logger.exception("has ended")
            self._fault = error

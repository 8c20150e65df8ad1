"""Several workers on one machine, as child processes of one that only restarts them."""

import logging
import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from time import monotonic
from typing import Any

import psycopg

from cepdb.errors import CepdbError
from cepdb.worker.actions import ActionSettings
from cepdb.worker.loop import Worker

logger = logging.getLogger("cepdb.worker")

_POLL = 0.2
_BETWEEN_STARTS = 1.0
"""The least time from a child's start to that of its successor."""
_TIME_TO_STOP = 30.0


class Processes:
    """`prepare` sets a new process up. It must be picklable, as must the handlers."""

    def __init__(self, dsn: str, actions: ActionSettings, count: int, prepare: Callable[[], None]) -> None:
        self._dsn = dsn
        self._actions = actions
        self._count = count
        self._prepare = prepare
        self._stopping = threading.Event()
        self._children: dict[BaseProcess, float] = {}
        # Nothing is ever sent on the lifeline. The children stop when it closes, as it does if this process is killed.
        self._lifeline = multiprocessing.Pipe(duplex=False)
        self._errors, self._report = multiprocessing.Pipe(duplex=False)

    def run(self, drain: bool, on_started: Callable[[], None]) -> None:
        """Return when stopped, or when every child has drained. `on_started` may start threads."""
        # A fork need not import anything. It is safe only before there are threads, or a handler's own connections.
        can_fork = sys.platform == "linux" and not self._actions.handlers
        try:
            for _ in range(self._count):
                self._start("fork" if can_fork else "spawn", drain)
            on_started()
            while self._children and not self._stopping.is_set():
                wait([child.sentinel for child in self._children], _POLL)
                for child in [child for child in self._children if not child.is_alive()]:
                    self._bury(child, drain)
        finally:
            self._lifeline[1].close()
            until = monotonic() + _TIME_TO_STOP
            for child in self._children:
                child.join(max(0, until - monotonic()))
                child.kill()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping.set()

    def _start(self, method: str, drain: bool) -> None:
        context: Any = multiprocessing.get_context(method)
        arguments = (self._dsn, self._actions, drain, self._prepare, self._lifeline, self._report)
        child = context.Process(target=_work, args=arguments, name="cepdb-worker")
        child.start()
        self._children[child] = monotonic()

    def _bury(self, child: BaseProcess, drain: bool) -> None:
        started, code = self._children.pop(child), child.exitcode or 0
        if self._errors.poll():
            raise CepdbError(self._errors.recv())
        if drain and code > 0:  # Its successor would meet the same fault, and the drain would never end.
            raise CepdbError(f"the worker process {child.pid} failed")
        if not (drain and code == 0) and not self._stopping.wait(started + _BETWEEN_STARTS - monotonic()):
            logger.warning("restarting a worker process", extra={"pid": child.pid, "exit_code": code})
            self._start("spawn", drain)


def _work(
    dsn: str,
    actions: ActionSettings,
    drain: bool,
    prepare: Callable[[], None],
    lifeline: tuple[Connection, Connection],
    report: Connection,
) -> None:
    def stop_with_parent() -> None:
        with suppress(EOFError):
            lifeline[0].recv()
        worker.stop()

    lifeline[1].close()
    prepare()
    try:
        worker = Worker(dsn, actions, supervised=True)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: worker.stop())
        threading.Thread(target=stop_with_parent, name="cepdb-lifeline", daemon=True).start()
        worker.run(drain)
    except (CepdbError, psycopg.Error) as error:  # What a lone worker would exit on. The parent says it once.
        report.send(str(error).strip()[:1000])
        sys.exit(1)

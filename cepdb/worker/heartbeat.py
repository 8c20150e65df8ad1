"""The thread that keeps a worker's leases and watches over it, through a long batch or a long sort."""

import os
import secrets
import socket
import threading

import psycopg

from cepdb.store.detection import shards
from cepdb.store.session import connect
from cepdb.worker.overseer import Overseer

_EVERY = 1.0


def new_name() -> str:
    """What a worker is called in its leases."""
    return f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"


class Heartbeat(threading.Thread):
    def __init__(self, dsn: str, worker: str, overseer: Overseer) -> None:
        super().__init__(name="cepdb-heartbeat", daemon=True)
        self._dsn = dsn
        self._worker = worker
        self._overseer = overseer
        self._done = threading.Event()

    def run(self) -> None:
        while not self._done.wait(_EVERY):
            try:
                with connect(self._dsn) as connection:
                    shards.heartbeat(connection, self._worker)
                    while not self._done.wait(_EVERY):
                        shards.heartbeat(connection, self._worker)
                        self._overseer.watch(connection)
            except psycopg.Error:
                continue  # The main loop meets the same fault, and reports it.

    def finish(self) -> None:
        self._done.set()
        self.join(2 * _EVERY)

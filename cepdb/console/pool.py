"""Clients for the server's threads to borrow."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import cepdb

_SIZE = 6
_DEFAULTS = {"application_name": "cepdb ui", "connect_timeout": 4, "tcp_user_timeout": 10_000, "keepalives_idle": 10}


class Pool:
    def __init__(self, dsn: str) -> None:
        self._dsn = make_conninfo(make_conninfo(**_DEFAULTS), **conninfo_to_dict(dsn))  # type: ignore[arg-type]
        self._idle: list[cepdb.Client] = []
        self._lock = threading.Lock()
        self._places = threading.Semaphore(_SIZE)

    @contextmanager
    def client(self) -> Iterator[cepdb.Client]:
        with self._places:
            with self._lock:
                idle = self._idle.pop() if self._idle else None
            client = idle or cepdb.connect(self._dsn)
            is_lost = False
            try:
                yield client
            except psycopg.OperationalError:
                is_lost = True
                raise
            finally:
                with self._lock:
                    self._idle.append(client)
                if is_lost:  # What ended one connection has most likely ended them all.
                    self.close()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

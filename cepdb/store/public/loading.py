"""Storing what files hold, and the scratch database that `demo` stores it in."""

import json
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from cepdb.errors import CepdbError
from cepdb.store.connection import Connection as Connection
from cepdb.store.detection.copying import JSONB_VERSION, copying
from cepdb.store.link import PsycopgLink
from cepdb.store.public import space

EVENT_FAULTS = (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.ProgramLimitExceeded)
"""What the database raises when it refuses an event."""
_EVENTS_A_COPY = 20_000
"""The server keeps a statement's rows for its trigger, and would write many more to a temporary file."""
_READ_AHEAD = 1_000
"""So many are read before a statement is ended, so that the server need not wait for the next one's first rows."""


@contextmanager
def scratch_database(dsn: str) -> Iterator[str]:
    """The DSN of a new, empty database on that server, which is dropped afterwards whatever happens."""
    name = f"cepdb_scratch_{secrets.token_hex(6)}"
    database = sql.Identifier(name)
    with psycopg.connect(dsn, autocommit=True) as server:
        try:
            server.execute(sql.SQL("CREATE DATABASE {}").format(database))
        except psycopg.errors.InsufficientPrivilege:
            raise CepdbError(
                "this role may not create the scratch database. "
                "Grant it CREATEDB, or leave out --dsn to use the embedded server"
            ) from None
    try:
        yield make_conninfo(dsn, dbname=name)
    finally:
        # A new connection: a server may close one that sat idle through a long job.
        with psycopg.connect(dsn, autocommit=True) as server:
            server.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(database))


def configure(connection: Connection, name: str, value: str) -> None:
    """Change one of cepdb's settings."""
    connection.execute("SELECT cepdb.configure(%s, %s)", (name, value))


def is_plane(connection: Connection) -> bool:
    """Whether the database holds a floor plan."""
    return space.is_plane(PsycopgLink(connection))


def define_zones(connection: Connection, zones: Iterable[tuple[str, bytes, bytes]]) -> None:
    """Define each zone from its name, its EWKB and its JSON."""
    # Hexadecimal text of no declared type becomes a geometry wherever PostGIS is installed.
    rows = ((name, geom.hex(), attrs.decode()) for name, geom, attrs in zones)
    connection.cursor().executemany("SELECT cepdb.define_zone(%s, %s, %s)", rows)


def copy_events(connection: Connection, events: Iterable[tuple[str, datetime, bytes | None, bytes]]) -> None:
    """Store events, each a type, a time, EWKB and JSON, in their order."""
    statement = "COPY cepdb.events (type, occurred_at, geom, attrs) FROM STDIN (FORMAT BINARY)"
    # In binary, a geometry is its EWKB, and jsonb is its text after a version byte.
    rest = iter(events)
    ahead = list(islice(rest, _READ_AHEAD))
    while ahead:
        with copying(connection, statement, ["text", "timestamptz", "bytea", "bytea"]) as copy:
            for kind, occurred_at, geom, attrs in chain(ahead, islice(rest, _EVENTS_A_COPY - _READ_AHEAD)):
                copy.write_row((kind, occurred_at, geom, JSONB_VERSION + attrs))
            ahead = list(islice(rest, _READ_AHEAD))


def insert_new(connection: Connection, events: Iterable[tuple[str, datetime, bytes | None, bytes, str]]) -> int:
    """The same for events that also have a `dedup_key`. Returns how many are left out, as their key is stored."""
    statement = """INSERT INTO cepdb.events (type, occurred_at, geom, attrs, dedup_key)
        SELECT * FROM unnest(%s::text[], %s::timestamptz[], %s::bytea[], %s::jsonb[], %s::text[])
        ON CONFLICT DO NOTHING"""
    rows, repeats = ((kind, time, geom, attrs.decode(), key) for kind, time, geom, attrs, key in events), 0
    while batch := list(islice(rows, 10_000)):
        repeats += len(batch) - connection.execute(statement, list(map(list, zip(*batch, strict=True)))).rowcount
    return repeats


@dataclass(frozen=True)
class StoredEvents:
    """Where error declarations find the events that they name. Each is given as its id, time and attributes."""

    connection: Connection

    def events_at(self, times: Collection[datetime]) -> Iterator[tuple[int, datetime, dict[str, Any]]]:
        return self._read("unnest(%s::timestamptz[]) at, cepdb._events_between(at, at)", list(times))

    def events_named(self, attribute: str, names: Collection[str]) -> Iterator[tuple[int, datetime, dict[str, Any]]]:
        return self._read(
            "cepdb._events_between(attribute => %s) WHERE sought #>> '{}' = ANY (%s)", attribute, [*names]
        )

    def withdraw(self, ids: Collection[int]) -> None:
        self.connection.execute("SELECT cepdb.withdraw(id) FROM unnest(%s::bigint[]) id", [sorted(ids)])

    def _read(self, source: str, *parameters: object) -> Iterator[tuple[int, datetime, dict[str, Any]]]:
        query = f"SELECT id, occurred_at, attrs::text FROM {source}"
        for number, time, attrs in self.connection.execute(query, parameters, binary=True):
            yield number, time, json.loads(attrs)


def transaction_id(connection: Connection) -> str:
    return str(connection.execute("SELECT pg_catalog.pg_current_xact_id()::text").fetchall()[0][0])


def was_committed(connection: Connection, transaction: str) -> bool:
    """Whether a transaction of a lost connection committed. It waits for one that the server is still finishing."""
    while True:
        try:
            [(status,)] = connection.execute("SELECT pg_catalog.pg_xact_status(%s::xid8)", (transaction,)).fetchall()
        except psycopg.errors.InvalidParameterValue:  # A server that crashed, or a standby, never heard of it.
            return False
        if status != "in progress":
            return bool(status == "committed")
        connection.execute("SELECT pg_catalog.pg_sleep(0.1)")

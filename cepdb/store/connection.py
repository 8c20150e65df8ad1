"""cepdb's own connections. They need no session state, so that they work through a transaction pooler."""

from typing import Any, TypeVar

import psycopg
from psycopg.pq import Format

from cepdb.store.link import CONNECTION_OPTIONS

Connection = psycopg.Connection[Any]
Call = tuple[str, dict[str, Any]]
"""SQL that calls a function, and its parameters."""
_Kind = TypeVar("_Kind", bound=Connection)

ARRAY_HEADER = 20
"""The bytes before the first element in what `array_send` gives."""
POSTGRES_EPOCH = 946_684_800_000_000
"""PostgreSQL counts microseconds from 2000, and the engine from 1970."""


def connect(dsn: str, name: str = "cepdb") -> Connection:
    return connect_as(psycopg.Connection, dsn, name)


def connect_as(kind: type[_Kind], dsn: str, name: str) -> _Kind:
    connection = kind.connect(dsn, fallback_application_name=name, **CONNECTION_OPTIONS)
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    return connection


def raw_cursor(connection: Connection, name: str = "") -> psycopg.Cursor[Any]:
    """A binary cursor that leaves times as PostgreSQL's own integers, which is much the fastest way to read them."""
    cursor = connection.cursor(name, binary=True) if name else connection.cursor(binary=True)
    loader = cursor.adapters.get_loader(psycopg.postgres.types["int8"].oid, Format.BINARY)
    assert loader
    cursor.adapters.register_loader("timestamptz", loader)
    cursor.adapters.register_loader("timestamp", loader)
    return cursor


def codec_of(connection: Connection) -> str:
    """Python's name for the database's encoding. For an East Asian one it is ASCII, as the two differ on the rest."""
    name = str(connection.info.parameter_status("server_encoding"))
    return "ascii" if name.startswith(("EUC", "MULE", "SQL")) else name.replace("WIN", "cp").replace("KOI8", "koi8_")


def printable(connection: Connection, error: str) -> str:
    """An exception's message, without NUL, and with an escape for each character that the database cannot hold."""
    codec = codec_of(connection)
    return error[:2000].replace("\0", "").encode(codec, "backslashreplace").decode(codec)


def micros(column: str) -> str:
    """SQL for a time as the engine counts it."""
    return f"(extract(epoch FROM {column}) * 1000000)::bigint"

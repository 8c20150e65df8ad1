"""The Python client. Its public names are those of the package `cepdb`."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import psycopg

from cepdb.client.asynchronous import AsyncClient
from cepdb.client.calls import Client
from cepdb.errors import CepdbError
from cepdb.store.install import schema
from cepdb.store.link import CONNECTION_OPTIONS, AlchemyLink, AsyncLink, DjangoLink, Link, PsycopgLink

if TYPE_CHECKING:
    import sqlalchemy
    from sqlalchemy.orm import Session, scoped_session

    class _DjangoConnection(Protocol):
        vendor: str

    Target: TypeAlias = (
        str | psycopg.Connection[Any] | sqlalchemy.Connection | Session | scoped_session[Any] | _DjangoConnection
    )

__all__ = ["AsyncClient", "Client", "connect", "connect_async", "install"]


def connect(dsn: Target) -> Client:
    """A client for the database at a DSN, or behind a connection of psycopg, SQLAlchemy or Django, or a session.

    On a DSN, each call commits by itself. Otherwise calls join the caller's transaction, and the client never commits,
    rolls back or closes.
    """
    return _open(dsn) if isinstance(dsn, str) else Client(_link(dsn))


async def connect_async(dsn: str | psycopg.AsyncConnection[Any]) -> AsyncClient:
    """A client for asyncio, on a DSN or a psycopg AsyncConnection. Transactions are as for `connect`."""
    if isinstance(dsn, psycopg.AsyncConnection):
        return AsyncClient(AsyncLink(dsn))
    if not isinstance(dsn, str):
        raise CepdbError(f"cepdb.connect_async takes a DSN or a psycopg AsyncConnection, not {_kind(dsn)}")
    await asyncio.to_thread(lambda: _open(dsn).close())  # It checks the schema.
    return AsyncClient(AsyncLink(await psycopg.AsyncConnection.connect(dsn, **CONNECTION_OPTIONS)), dsn)


def install(dsn: Target) -> None:
    """Create the schema cepdb or upgrade it, as `cepdb install` does. On a connection it joins the transaction."""
    if isinstance(dsn, str):
        schema.install(dsn)
    else:
        _link(dsn).send(schema.script())


def _link(target: object) -> Link:
    if isinstance(target, psycopg.Connection):
        return PsycopgLink(target)
    if getattr(target, "vendor", None) == "postgresql":
        return DjangoLink(target)

    from sqlalchemy import Connection
    from sqlalchemy.orm import Session, scoped_session

    if isinstance(target, Connection | Session | scoped_session):
        return AlchemyLink(target)
    raise CepdbError(
        "cepdb.connect takes a DSN, a psycopg 3 connection, Django's connection to PostgreSQL, "
        f"or a SQLAlchemy Session or Connection, not {_kind(target)}"
    )


def _kind(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def _open(dsn: str) -> Client:
    connection = psycopg.connect(dsn, **CONNECTION_OPTIONS)
    try:
        schema.require(connection)
    except BaseException:
        connection.close()
        raise
    return Client(PsycopgLink(connection), dsn, connection.close)

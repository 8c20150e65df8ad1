"""The Python client. Its public names are those of the package `cepdb`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import psycopg

from cepdb.client.calls import Client
from cepdb.errors import CepdbError
from cepdb.store.install import schema
from cepdb.store.link import AlchemyLink, PsycopgLink

if TYPE_CHECKING:
    import sqlalchemy
    from sqlalchemy.orm import Session, scoped_session

__all__ = ["Client", "connect"]


def connect(dsn: str | psycopg.Connection[Any] | sqlalchemy.Connection | Session | scoped_session[Any]) -> Client:
    """A client for the database at a DSN, or behind a psycopg connection or a SQLAlchemy session or connection.

    On a DSN, each call commits by itself. Otherwise calls join the caller's transaction, and the client never commits,
    rolls back or closes.
    """
    if isinstance(dsn, str):
        return _open(dsn)
    if isinstance(dsn, psycopg.Connection):
        return Client(PsycopgLink(dsn))

    from sqlalchemy import Connection
    from sqlalchemy.orm import Session, scoped_session

    if isinstance(dsn, Connection | Session | scoped_session):
        return Client(AlchemyLink(dsn))
    raise CepdbError(
        "cepdb.connect takes a DSN, a psycopg 3 connection, or a SQLAlchemy Session or Connection, "
        f"not {type(dsn).__module__}.{type(dsn).__name__}"
    )


def _open(dsn: str) -> Client:
    # Prepared statements would not survive a transaction pooler.
    connection = psycopg.connect(dsn, autocommit=True, prepare_threshold=None, client_encoding="UTF8")
    try:
        schema.require(connection)
    except BaseException:
        connection.close()
        raise
    return Client(PsycopgLink(connection), dsn, connection.close)

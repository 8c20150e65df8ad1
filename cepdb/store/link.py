"""One way to send a statement, over a psycopg connection, SQLAlchemy or Django."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager, nullcontext
from datetime import timezone
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import tuple_row

from cepdb.errors import CepdbError

if TYPE_CHECKING:
    import sqlalchemy
    from sqlalchemy.orm import Session, scoped_session

Parameters = Mapping[str, str | None]

CONNECTION_OPTIONS: dict[str, Any] = {"autocommit": True, "prepare_threshold": None, "client_encoding": "UTF8"}
"""For the connections that cepdb opens itself. Prepared statements would not survive a transaction pooler."""

_NOT_THE_CALLS_FAULT = ("08", "40", "53", "55P03", "57P", "58", "XX")
"""Lost connections, deadlocks and the like. They keep the driver's types, which callers' retry loops look for."""


class Answer(NamedTuple):
    rows: list[tuple[Any, ...]]
    affected: int


class Link(Protocol):
    def send(self, statement: str, parameters: Parameters | None = None) -> Answer:
        """Run a statement that has `%(name)s` parameters. Without parameters, its text is sent untouched."""

    def atomic(self) -> AbstractContextManager[object]:
        """Keep several statements together: in the caller's transaction, or in a new one under autocommit."""

    def dsn(self) -> str:
        """How to open another connection to the same database."""


class PsycopgLink:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection

    def send(self, statement: str, parameters: Parameters | None = None) -> Answer:
        # Our own cursor and binary results, so that the connection's factories and DateStyle do not matter.
        with _explaining(), psycopg.Cursor(self.connection, row_factory=tuple_row) as cursor:
            cursor.execute(statement.encode(self.connection.info.encoding), parameters, binary=True)
            return Answer(cursor.fetchall() if cursor.description else [], cursor.rowcount)

    def atomic(self) -> AbstractContextManager[object]:
        # Without autocommit, an outermost `transaction()` would commit on the caller's behalf.
        return self.connection.transaction() if self.connection.autocommit else nullcontext()

    def dsn(self) -> str:
        return dsn_of(self.connection)


class AsyncLink:
    """As PsycopgLink, but awaited."""

    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self.connection = connection

    async def send(self, statement: str, parameters: Parameters | None = None) -> Answer:
        with _explaining():
            async with psycopg.AsyncCursor(self.connection, row_factory=tuple_row) as cursor:
                await cursor.execute(statement.encode(self.connection.info.encoding), parameters, binary=True)
                return Answer(await cursor.fetchall() if cursor.description else [], cursor.rowcount)

    def atomic(self) -> AbstractAsyncContextManager[object]:
        return self.connection.transaction() if self.connection.autocommit else nullcontext()

    def dsn(self) -> str:
        return dsn_of(self.connection)


class DjangoLink:
    """Django opens and closes the driver's connection as it likes, and has one for each thread."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def send(self, statement: str, parameters: Parameters | None = None) -> Answer:
        with _explaining(), self._connection.cursor() as cursor:
            _keep_time_zones(cursor.cursor)
            cursor.execute(statement, parameters)
            return Answer(cursor.fetchall() if cursor.description else [], cursor.rowcount)

    def atomic(self) -> AbstractContextManager[object]:
        from django.db import transaction

        return transaction.atomic(self._connection.alias)  # type: ignore[no-any-return]

    def dsn(self) -> str:
        self._connection.ensure_connection()
        return dsn_of(self._connection.connection)


def _keep_time_zones(cursor: Any) -> None:
    """Have one cursor load times as the driver does. With `USE_TZ = False`, Django would drop their zone."""
    if isinstance(cursor, psycopg.Cursor):
        for form in psycopg.pq.Format:
            loader = psycopg.adapters.get_loader(psycopg.postgres.types["timestamptz"].oid, form)
            assert loader
            cursor.adapters.register_loader("timestamptz", loader)
    else:
        cursor.tzinfo_factory = timezone


class AlchemyLink:
    def __init__(self, target: sqlalchemy.Connection | Session | scoped_session[Any]) -> None:
        self._target = target

    def send(self, statement: str, parameters: Parameters | None = None) -> Answer:
        from sqlalchemy import text

        result: Any
        with _explaining():
            if parameters is None:
                result = self._connection().exec_driver_sql(statement, execution_options={"no_parameters": True})
            else:
                result = self._target.execute(text(re.sub(r"%\((\w+)\)s", r":\1", statement)), parameters)
            return Answer([tuple(row) for row in result] if result.returns_rows else [], result.rowcount)

    def atomic(self) -> AbstractContextManager[object]:
        return nullcontext()

    def dsn(self) -> str:
        return dsn_of(self._connection().connection.driver_connection)

    def _connection(self) -> sqlalchemy.Connection:
        from sqlalchemy import Connection

        # A session has a new connection for each transaction.
        return self._target if isinstance(self._target, Connection) else self._target.connection()


def with_defaults(dsn: str, **defaults: Any) -> str:
    """The DSN, with each of these parameters unless it sets that one itself."""
    return make_conninfo(dsn, **{name: defaults[name] for name in defaults.keys() - conninfo_to_dict(dsn).keys()})


def dsn_of(connection: Any) -> str:
    """The DSN of another connection to the same database, for one of psycopg 3 or 2."""
    info = connection.info
    parameters = info.get_parameters() if isinstance(connection, psycopg.BaseConnection) else info.dsn_parameters
    return make_conninfo(**{**parameters, "password": info.password or None})


@contextmanager
def _explaining() -> Iterator[None]:
    """Turn the database's refusal of a call into a CepdbError, whichever driver reports it."""
    try:
        yield
    except Exception as error:
        # SQLAlchemy and Django each wrap the driver's error in one of their own.
        report = getattr(error, "diag", None) or getattr(error.__cause__, "diag", None)
        if report is None or not report.sqlstate or report.sqlstate.startswith(_NOT_THE_CALLS_FAULT):
            raise
        raise CepdbError(message_of(report)) from error


def message_of(report: psycopg.errors.Diagnostic) -> str:
    return "\n".join(filter(None, [report.message_primary, report.message_detail, report.message_hint]))

"""A worker's connections, which neither the timeouts of its role nor the encoding of its database may stop."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, Self

import msgspec
import psycopg
from psycopg.pq import TransactionStatus
from psycopg.types.string import StrDumperUnknown

from cepdb.store.connection import Connection, codec_of, connect_as
from cepdb.store.link import dsn_of

_UNWANTED = """
    SELECT format('%s = %L', name, wanted)
    FROM (VALUES ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
                 ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'),
                 ('default_transaction_isolation', 'read committed')) needs (name, wanted)
    WHERE current_setting(name, true) <> wanted"""

_KEEP_MEMORY = "SELECT octet_length(repeat('        ', 400000))"
"""Does for the server's process what `cli._interpreter._KEPT_BYTES` does for ours."""


class _Session(psycopg.Connection[Any]):
    is_pooled = False
    local_settings = ""
    """What each transaction must begin with. A pooler would hand the session's settings on to its other clients."""
    second: Connection | None = None

    def close(self) -> None:
        if self.second:
            self.second.close()
        super().close()

    @contextmanager
    def transaction(
        self, savepoint_name: str | None = None, force_rollback: bool = False
    ) -> Iterator[psycopg.Transaction]:
        needs_settings = _needs_settings(self)
        with super().transaction(savepoint_name, force_rollback) as transaction:
            if needs_settings:
                self.execute(self.local_settings)
            yield transaction


class _Cursor(psycopg.Cursor[Any]):
    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        connection = self.connection
        assert isinstance(connection, _Session)
        with connection.transaction() if _needs_settings(connection) else nullcontext():
            return super().execute(query, params, **options)


def connect(dsn: str, name: str = "cepdb") -> Connection:
    session = connect_as(_Session, dsn, name)
    try:
        # A pooler gives out process ids of its own.
        ((pid, unwanted),) = session.execute(f"SELECT pg_backend_pid(), ARRAY({_UNWANTED})").fetchall()
        session.is_pooled = pid != session.info.backend_pid
        if session.is_pooled:
            session.local_settings = "".join(f"SET LOCAL {setting}; " for setting in unwanted)
        else:  # The planner takes a batch for far more work than it is, and compiling would take longer than reading.
            session.execute("".join(f"SET {setting}; " for setting in [*unwanted, "jit = off"]) + _KEEP_MEMORY)
    except psycopg.Error:
        session.close()
        raise
    if stand_ins := _stand_ins(codec_of(session)):

        class Dumper(StrDumperUnknown):
            def dump(self, text: str) -> Any:
                return super().dump(text.translate(stand_ins))

        session.adapters.register_dumper(str, Dumper)
    if session.local_settings:
        session.cursor_factory = _Cursor
    return session


def second_of(connection: Connection) -> Connection:
    """Another connection to the same database, which lasts as long. Opening one costs as much as a large batch."""
    assert isinstance(connection, _Session)
    connection.second = connection.second or connect(dsn_of(connection))
    return connection.second


def is_pooled(connection: Connection) -> bool:
    return isinstance(connection, _Session) and connection.is_pooled


def listen(connection: Connection, channel: str) -> None:
    """Ask for notifications, except through a pooler, which would pass the LISTEN on to its other clients."""
    if not is_pooled(connection):
        connection.execute(f"LISTEN {channel}")


def allow_preparing(connection: Connection) -> None:
    """Let `prepare=True` count, unless there is a pooler.

    It is for what is sent with every small batch, where planning takes longer than running.
    """
    if not is_pooled(connection):
        connection.prepare_threshold = sys.maxsize
        # A plan that was made while a table was small must not scan it once it is large.
        connection.execute("SET enable_seqscan = off")


def begin(connection: Connection, statement: str) -> None:
    """Begin a transaction and run its first statement, in one round trip."""
    settings = connection.local_settings if isinstance(connection, _Session) else ""
    psycopg.Cursor(connection).execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {settings}{statement}")


def json_encoder(connection: Connection) -> Callable[[Any], bytes]:
    """For COPY, whose rows are no parameters: JSON that the database's encoding can hold."""
    if stand_ins := _stand_ins(codec_of(connection)):
        return lambda value: msgspec.json.encode(value).decode().translate(stand_ins).encode()
    return msgspec.json.encode


@cache
def _stand_ins(codec: str) -> dict[int, str]:
    """What to write for the characters that cepdb makes and an encoding lacks. Users' own text fits already.

    LATIN1 has `ÿ` but not its capital, so `UPPER` leaves it as it is there, as PostgreSQL's does.
    """
    if codec in ("UTF8", "ascii"):
        return {}
    letters = [letter for letter in map(chr, range(0x80, 0x2600)) if letter.encode(codec, "ignore")]
    made = {letter.upper(): letter for letter in letters} | {"…": "..."} | dict.fromkeys("\u0301\u0307\u0308", "")
    return {ord(new): old for new, old in made.items() if len(new) == 1 and not new.encode(codec, "ignore")}


def _needs_settings(session: _Session) -> bool:
    return bool(session.local_settings) and session.info.transaction_status == TransactionStatus.IDLE

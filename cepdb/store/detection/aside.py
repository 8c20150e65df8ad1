"""Setting aside what detection cannot get past, and taking back what is to be retried."""

import json

import psycopg

from cepdb.engine import Behind, Match
from cepdb.engine.model.values import to_datetime
from cepdb.errors import CepdbError
from cepdb.store.connection import Connection, micros, printable
from cepdb.store.detection.shards import LeaseLostError

_OF_DATA = ("0A", "22", "23", "54", "P0", "XX")
"""The classes of SQLSTATE that one value can cause."""


def is_of_data(error: Exception) -> bool:
    """Whether an error may come of one event, match or rule, and not of the connection, the disk or the schema."""
    if isinstance(error, psycopg.Error):
        return error.sqlstate[:2] in _OF_DATA if error.sqlstate else isinstance(error, psycopg.DataError)
    return not isinstance(error, CepdbError | LeaseLostError)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:2000]


def event(connection: Connection, event_id: int, version: int | None, error: str) -> None:
    connection.execute("SELECT cepdb._set_event_aside(%s, %s, %s)", (event_id, version, printable(connection, error)))


def events_failed_on(connection: Connection, version: int) -> list[int]:
    query = "SELECT id FROM cepdb._set_aside WHERE kind = 'event' AND version_id = %s AND retried IS NULL"
    return [number for (number,) in connection.execute(query, [version])]


def match(connection: Connection, match: Match, error: str) -> None:
    """A later repair may find it again, and then it is not listed twice."""
    query = """
        INSERT INTO cepdb._set_aside (kind, version_id, event_ids, at, subject, error)
        VALUES ('match', %s, %s::bigint[], %s, %s, %s) ON CONFLICT DO NOTHING"""
    ended, error = to_datetime(match.ended), printable(connection, error)
    shown = {"ended_at": ended, "phase": match.phase, "attrs": match.attrs, "parts": match.parts}
    connection.execute(query, (match.version, match.event_ids, ended, json.dumps(shown, default=str), error))


def rule(connection: Connection, version: int, reason: str, missed_from: int | None = None) -> None:
    since = None if missed_from is None else to_datetime(missed_from)
    connection.execute("SELECT cepdb._stop_rule(%s, %s, %s)", (version, printable(connection, reason) or None, since))


def retry(connection: Connection, ids: list[int]) -> None:
    connection.execute("SELECT cepdb._retry(%s::bigint[])", [ids])


def take_retried(connection: Connection, epoch: int) -> dict[int, Behind]:
    """The versions that must be replayed, and from what time."""
    query = f"SELECT version, {micros('min(since)')} FROM cepdb._take_retried(%s) GROUP BY version"
    return {version: Behind.at(since) for version, since in connection.execute(query, [epoch])}


def unwanted(connection: Connection) -> set[int]:
    return {version for (version,) in connection.execute("SELECT id FROM cepdb._unwanted")}


def retry_held_changes(connection: Connection) -> None:
    connection.execute("SELECT cepdb._retry_held_changes()")

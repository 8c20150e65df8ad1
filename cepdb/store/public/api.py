"""The statements that the client and the Alembic operations send: cepdb's public calls and views."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import shapely
from psycopg import sql
from shapely.geometry.base import BaseGeometry

from cepdb.store.link import Link, Parameters
from cepdb.store.public.records import CompositeEvent, RuleStatus, Status
from cepdb.store.public.values import as_ewkb, as_json, as_text

Request = tuple[str, Parameters | None]
"""What a link sends, whether it blocks or is awaited."""

LAST_COMPOSITE_ID: Request = (
    "SELECT coalesce((SELECT id FROM cepdb.composite_events ORDER BY id DESC LIMIT 1), 0)",
    {},
)
MAY_LISTEN: Request = ("SELECT NOT pg_catalog.pg_is_in_recovery()", None)  # A standby refuses LISTEN.
LISTEN: Request = ("LISTEN cepdb_composite", None)

_PROCEDURES = ("backfill", "wait")

# Taking the row type of the table parses geometries without naming PostGIS's schema. A conflict target, or
# RETURNING, would need the right to read, which the `emit` level lacks.
_INSERT_EVENTS = """
INSERT INTO cepdb.events (type, occurred_at, geom, attrs, dedup_key)
SELECT type, coalesce(occurred_at, pg_catalog.clock_timestamp()), geom, coalesce(attrs, '{}'), dedup_key
FROM pg_catalog.json_populate_recordset(NULL::cepdb.events, %(events)s) WITH ORDINALITY
ORDER BY ordinality
ON CONFLICT DO NOTHING
"""

_COMPOSITE_FILTERS = {
    "rule": "translate(upper(rule), '_ ', '--') = translate(upper(%(rule)s), '_ ', '--')",
    "after": "id > %(after)s",
    "since": "ended_at >= %(since)s",
    "until": "ended_at <= %(until)s",
    "acknowledged": "(acknowledged_at IS NOT NULL) = %(acknowledged)s",
}


def calling(routine: str, /, **arguments: object) -> Request:
    """A call of `cepdb.<routine>`. An argument that is None takes its SQL default."""
    given = _given(arguments)
    return _call(routine, {name: f"%({name})s" for name in given}), given


def call_text(routine: str, /, **arguments: object) -> str:
    """The same call as a statement that holds its own values."""
    return _call(routine, {name: sql.quote(value).strip() for name, value in _given(arguments).items()})


def insertion(events: Sequence[Mapping[str, object]]) -> Request:
    """Stores events, each with the arguments of `emit`, in their order. It affects those that are not duplicates."""
    rows = [dict(event) for event in events]
    located = [(row, geom) for row in rows if isinstance(geom := row.get("geom"), BaseGeometry)]
    for (row, _), ewkb in zip(located, as_ewkb([geom for _, geom in located]), strict=True):
        row["geom"] = ewkb
    for row in rows:
        row.update({name: as_text(value) for name, value in row.items() if name != "attrs"})
    return _INSERT_EVENTS, {"events": as_json(rows)}


def claim_calls(link: Link, **arguments: object) -> list[dict[str, Any]]:
    statement = "SELECT call::text FROM cepdb.claim_calls(%(action)s, %(n)s, %(lease)s)"
    return [json.loads(text) for (text,) in link.send(statement, _texts(arguments)).rows]


def composites(limit: int | None, **filters: object) -> Request:
    """Those that pass each of the `_COMPOSITE_FILTERS` that is not None, by id. `composite_event` reads a row."""
    given = _given(filters)
    # The casts go round any loaders that the caller's connection has for these types.
    statement = f"""
        SELECT id, rule, rule_version, started_at, ended_at, detected_at, event_ids, acknowledged_at, note,
               attrs::text, geom::bytea
        FROM cepdb.composite_events WHERE {" AND ".join(_COMPOSITE_FILTERS[name] for name in given) or "true"}
        ORDER BY id LIMIT %(limit)s
    """
    return statement, {**given, "limit": as_text(limit)}


def composite_event(row: Sequence[Any]) -> CompositeEvent:
    *plain, attrs, geom = row
    values: list[Any] = [*plain, json.loads(attrs), None if geom is None else shapely.from_wkb(bytes(geom))]
    return CompositeEvent(*values)


def is_plane(link: Link) -> bool:
    return link.send("SELECT value = 'plane' FROM cepdb.settings WHERE name = 'space'").rows == [(True,)]


def acknowledge(link: Link, id: int, note: str | None) -> bool:
    """Whether there was such a composite event."""
    statement = """
        UPDATE cepdb.composite_events
        SET acknowledged_at = coalesce(acknowledged_at, pg_catalog.clock_timestamp()), note = coalesce(%(note)s, note)
        WHERE id = %(id)s
    """
    return link.send(statement, _texts({"id": id, "note": note})).affected > 0


def rules(link: Link) -> list[RuleStatus]:
    statement = f"SELECT {_columns(RuleStatus)} FROM cepdb.rules ORDER BY name"
    return [RuleStatus(*row) for row in link.send(statement, {}).rows]


def status(link: Link) -> Status:
    return Status(*link.send(f"SELECT {_columns(Status)} FROM cepdb.status", {}).rows[0])


def _call(routine: str, arguments: Mapping[str, str]) -> str:
    listed = ", ".join(f"{name} => {value}" for name, value in arguments.items())
    return f"{'CALL' if routine in _PROCEDURES else 'SELECT'} cepdb.{routine}({listed})"


def _texts(arguments: Mapping[str, object]) -> dict[str, str | None]:
    return {name: as_text(value) for name, value in arguments.items()}


def _given(arguments: Mapping[str, object]) -> dict[str, str | None]:
    return {name: text for name, text in _texts(arguments).items() if text is not None}


def _columns(record: type[RuleStatus | Status]) -> str:
    return ", ".join(field.name for field in fields(record))

"""The statements that the client and the Alembic operations send: cepdb's public calls and views."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from psycopg import sql
from shapely.geometry.base import BaseGeometry

from cepdb.errors import CepdbError
from cepdb.store.link import Link, Parameters
from cepdb.store.public.overview_attributes import Tests
from cepdb.store.public.reading import FILTERS, Reads, columns, read, records
from cepdb.store.public.records import Change, CompositeEvent, Episode, RuleStatus, SetAside, Status, StoredEvent
from cepdb.store.public.values import as_ewkb, as_json, as_text

Duration = timedelta | float | str
"""A number is seconds, and text is a PostgreSQL interval."""
Request = tuple[str, Parameters | None]
"""What a link sends, whether it blocks or is awaited."""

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


def may_listen(pid: int) -> Request:
    """Whether the connection that was given this process id may LISTEN.

    A standby refuses to. A pooler, which gives out ids of its own, would pass the LISTEN on to its other clients.
    """
    return f"SELECT NOT pg_catalog.pg_is_in_recovery() AND pg_catalog.pg_backend_pid() = {pid:d}", None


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


def event(id: int) -> Request:
    return f"SELECT {columns(StoredEvent)} FROM cepdb.event(%(id)s)", _texts({"id": id})


def events_between(since: date | None, until: date | None, limit: int | None) -> Request:
    statement = f"SELECT {columns(StoredEvent)} FROM cepdb.events_between(%(since)s, %(until)s)"
    given = _texts({"since": _instant(since, time.min), "until": _instant(until, time.max), "limit": limit})
    return f"{statement} ORDER BY occurred_at, id LIMIT %(limit)s", given


def _instant(bound: date | None, clock: time) -> date | None:
    """The server would read a date alone as its midnight, in whatever zone the session has."""
    is_whole_day = isinstance(bound, date) and not isinstance(bound, datetime)
    return datetime.combine(bound, clock, UTC) if bound and is_whole_day else bound


class Listing(NamedTuple):
    """A view of composite events, whose rows are committed in the order of one column."""

    view: str
    order: str
    record: type[CompositeEvent]

    def last(self) -> Request:
        return f"SELECT coalesce((SELECT {self.order} FROM cepdb.{self.view} ORDER BY 1 DESC LIMIT 1), 0)", {}

    def page(self, limit: int | None, attrs: Tests | None = None, **filters: object) -> Request:
        test, parameters = self.choosing(attrs, **filters)
        statement = f"SELECT {columns(self.record)} FROM cepdb.{self.view} WHERE {test} ORDER BY {self.order}"
        return f"{statement} LIMIT %(limit)s", {**parameters, "limit": as_text(limit)}

    def choosing(self, attrs: Tests | None, **filters: object) -> tuple[str, Parameters]:
        """A condition for the rows that pass `attrs`, and each of `after` and the `FILTERS` that is not None."""
        given, (of_attrs, values) = _given(filters), attrs or ([], {})
        tests = [f"{self.order} > %(after)s" if name == "after" else FILTERS[name] for name in given]
        return " AND ".join(tests + of_attrs) or "true", given | _texts(values)


COMPOSITE_EVENTS = Listing("composite_events", "id", CompositeEvent)
CHANGES = Listing("changes", "position", Change)


def episodes(link: Link, rule: str | None) -> list[Episode]:
    test = "true" if rule is None else FILTERS["rule"]
    return read(link, Episode, f"SELECT * FROM cepdb.episodes WHERE {test} ORDER BY started_at, episode", rule=rule)


class Queries(Reads):
    """The methods of `Client` that are more than a call of a SQL function, and need nothing but the database."""

    def status(self) -> Status:
        """The backlog, the workers and the counts of what went wrong."""
        return read(self._link, Status, "TABLE cepdb.status")[0]

    def rules(self) -> list[RuleStatus]:
        """The newest version of each rule, by name."""
        return read(self._link, RuleStatus, "SELECT * FROM cepdb.rules ORDER BY name")

    def event(self, id: int) -> StoredEvent | None:
        """The event with an id, of a packed watch too."""
        return next(iter(records(StoredEvent, self._link.send(*event(id)).rows)), None)

    def events_between(
        self, since: date | None = None, until: date | None = None, *, limit: int | None = None
    ) -> list[StoredEvent]:
        """The events from `since` to `until`, both included, by time and then id. Those of packed watches too.

        Each is a `datetime`, or a `date` for that whole day in UTC.
        """
        return records(StoredEvent, self._link.send(*events_between(since, until, limit)).rows)

    def set_aside(self) -> list[SetAside]:
        """The events, matches and rules that detection went on without."""
        return read(self._link, SetAside, "SELECT * FROM cepdb.set_aside ORDER BY id")

    def claim_calls(self, action: str, n: int = 1, lease: Duration = "1 min") -> list[dict[str, Any]]:
        """Take up to `n` calls of an action that has no definition. Finish each before the lease ends."""
        statement = "SELECT call::text FROM cepdb.claim_calls(%(action)s, %(n)s, %(lease)s)"
        claimed = self._link.send(statement, _texts({"action": action, "n": n, "lease": lease}))
        return [json.loads(text) for (text,) in claimed.rows]

    def acknowledge(self, id: int, note: str | None = None) -> None:
        """Mark a composite event as seen. Doing so again keeps the first time, and can change the note."""
        statement = """
            UPDATE cepdb.composite_events SET note = coalesce(%(note)s, note),
                acknowledged_at = coalesce(acknowledged_at, pg_catalog.clock_timestamp())
            WHERE id = %(id)s"""
        if not self._link.send(statement, _texts({"id": id, "note": note})).affected:
            raise CepdbError(f"there is no composite event with the id {id}")


def _call(routine: str, arguments: Mapping[str, str]) -> str:
    listed = ", ".join(f"{name} => {value}" for name, value in arguments.items())
    return f"{'CALL' if routine in _PROCEDURES else 'SELECT'} cepdb.{routine}({listed})"


def _texts(arguments: Mapping[str, object]) -> dict[str, str | None]:
    return {name: as_text(value) for name, value in arguments.items()}


def _given(arguments: Mapping[str, object]) -> dict[str, str | None]:
    return {name: text for name, text in _texts(arguments).items() if text is not None}

"""Rows of the public views as records, and the bits of SQL that many of those statements have."""

import json
from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any, TypeVar

import shapely

from cepdb.store.link import Link
from cepdb.store.public.values import as_text

_Record = TypeVar("_Record")

_JSON_COLUMNS = ("attrs", "arguments", "key")
_CASTS = {"geom": "::bytea"} | dict.fromkeys(_JSON_COLUMNS, "::text")

# Casting a geometry to PostgreSQL's own box needs no name from PostGIS, whose schema is not known.
BOX = "CAST(%(box)s AS box)"


class Reads:
    """A group of the methods of `Client` or of `client.browse`."""

    def __init__(self, link: Link) -> None:
        self._link = link


def canonical(name: str) -> str:
    return f"translate(upper({name}), '_ ', '--')"


FILTERS = {
    "rule": f"{canonical('rule')} = {canonical('%(rule)s')}",
    "without": f"{canonical('rule')} NOT IN (SELECT {canonical('unnest(CAST(%(without)s AS text[]))')})",
    "since": "ended_at >= %(since)s",
    "until": "ended_at <= %(until)s",
    "acknowledged": "(acknowledged_at IS NOT NULL) = %(acknowledged)s",
    "id": "id = %(id)s",
    "zone": "zone = %(zone)s",
    "episode": "episode = %(episode)s",
}
"""The tests that choose matches, each by the name of its parameter."""


def postgis(link: Link) -> str:
    """Its schema, as text for a statement."""
    ((name,),) = link.send("SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'postgis'").rows
    return str(name).replace("%", "%%")


def newest_events(link: Link, count: int) -> str:
    """A query for the events that were stored last, the newest first."""
    lowest = lowest_of_newest(link, count, "-infinity", "infinity")
    return f"SELECT * FROM cepdb._events_between(lowest_id => {lowest}) ORDER BY id DESC LIMIT {count:d}"


def lowest_of_newest(link: Link, count: int, since: datetime | str, until: datetime | str) -> str:
    """SQL for an id that none of a period's last `count` events is below. The planner needs it as a constant."""
    given = {"n": str(count), "since": as_text(since), "until": as_text(until)}
    ((lowest,),) = link.send("SELECT cepdb._newest_from(%(n)s, %(since)s, %(until)s)", given).rows
    return "NULL" if lowest is None else f"{lowest:d}"


def spot(box: str) -> str:
    """The point that stands for a shape. Across the antimeridian, the middle of its box is half a world away."""
    wraps = "(SELECT value <> 'plane' FROM cepdb.settings WHERE name = 'space')"
    return f"CASE WHEN width({box}) > 180 AND {wraps} THEN ({box})[0] ELSE center({box}) END"


def read(link: Link, record: type[_Record], statement: str, /, **parameters: object) -> list[_Record]:
    """A record for each row, from the columns that are named as its fields."""
    texts = {name: _text(name, value) for name, value in parameters.items() if f"%({name})s" in statement}
    return records(record, link.send(f"SELECT {columns(record)} FROM ({statement}) answer", texts).rows)


def columns(record: type[Any]) -> str:
    """What to select for `records`. The casts go round any loaders that the caller's connection has for these types."""
    names = (field.name for field in fields(record))
    return ", ".join(name + _CASTS.get(name, "") for name in names)


def records(record: type[_Record], rows: Sequence[Sequence[Any]]) -> list[_Record]:
    names = [field.name for field in fields(record)]  # type: ignore[arg-type]
    if _CASTS.keys().isdisjoint(names):
        return [record(*row) for row in rows]
    return [record(**dict(zip(names, map(_decoded, names, row), strict=True))) for row in rows]


def _text(name: str, value: Any) -> str | None:
    return ",".join(map(str, value)) if name == "box" else as_text(value)


def _decoded(column: str, value: Any) -> Any:
    if value is not None and column == "geom":
        return shapely.from_wkb(bytes(value))
    return json.loads(value) if value is not None and column in _JSON_COLUMNS else value

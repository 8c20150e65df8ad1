"""Statements that page, count and cluster the public views, so that no answer grows with the database."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any, TypeVar

import shapely

from cepdb.store.link import Link
from cepdb.store.public.overview_records import (
    ActionCall,
    Bar,
    Box,
    Cell,
    MatchCount,
    MatchRow,
    Part,
    Position,
    RuleVersion,
    Shard,
    StoredEvent,
    Token,
    Zone,
)
from cepdb.store.public.values import as_text

_Record = TypeVar("_Record")

_JSON_COLUMNS = ("attrs", "arguments", "key")


def _canonical(name: str) -> str:
    return f"translate(upper({name}), '_ ', '--')"


def _spot(box: str) -> str:
    """The point that stands for a shape. Across the antimeridian, the middle of its box is half a world away."""
    wraps = "(SELECT value <> 'plane' FROM cepdb.settings WHERE name = 'space')"
    return f"CASE WHEN width({box}) > 180 AND {wraps} THEN ({box})[0] ELSE center({box}) END"


# Casting a geometry to PostgreSQL's own box needs no name from PostGIS, whose schema is not known.
_BOX = "CAST(%(box)s AS box)"
_FILTERS = {
    "rule": f"{_canonical('rule')} = {_canonical('%(rule)s')}",
    "without": f"{_canonical('rule')} NOT IN (SELECT {_canonical('unnest(CAST(%(without)s AS text[]))')})",
    "since": "ended_at >= %(since)s",
    "until": "ended_at <= %(until)s",
    "acknowledged": "(acknowledged_at IS NOT NULL) = %(acknowledged)s",
    "box": f"{_spot('geom::box')} <@ {_BOX}",
    "id": "id = %(id)s",
}


@dataclass(frozen=True)
class Selection:
    """Which matches are meant. A field that is None selects all."""

    rule: str | None = None
    without: Sequence[str] | None = None
    since: datetime | None = None
    until: datetime | None = None
    acknowledged: bool | None = None
    box: Box | None = None
    id: int | None = None
    retracted: bool = False


def matches(link: Link, chosen: Selection, before: int | None, limit: int) -> list[MatchRow]:
    statement = (
        f"SELECT * FROM {_selected(chosen)} WHERE id < coalesce(CAST(%(before)s AS bigint), 9223372036854775807)"
    )
    return _read(link, MatchRow, f"{statement} ORDER BY id DESC LIMIT %(n)s", **vars(chosen), before=before, n=limit)


def match_counts(link: Link) -> list[MatchCount]:
    statement = f"""
        SELECT min(rule) AS rule, sum(n)::bigint AS matches, min(first) AS first, max(last) AS last
        FROM (SELECT rule, count(*) AS n, min(ended_at) AS first, max(ended_at) AS last
              FROM cepdb.composite_events GROUP BY rule) spelled
        GROUP BY {_canonical("rule")} ORDER BY 1
    """
    return _read(link, MatchCount, statement)


def cells(link: Link, chosen: Selection, width: float, height: float, limit: int) -> list[Cell]:
    # OFFSET 0 has each box and spot worked out once, and not again for each aggregate.
    statement = f"""
        SELECT floor(spot[0] / %(width)s) AS across, floor(spot[1] / %(height)s) AS up, rule, count(*) AS matches,
               max(id) AS newest, avg(spot[0]) AS x, avg(spot[1]) AS y,
               ARRAY[min(spot[0]), min(spot[1]), max(spot[0]), max(spot[1])] AS box
        FROM (SELECT id, rule COLLATE "C", {_spot("b")} AS spot
              FROM (SELECT id, rule, geom::box AS b FROM {_selected(replace(chosen, box=None))} OFFSET 0) boxes
              OFFSET 0) spots
        WHERE {f"spot <@ {_BOX}" if chosen.box else "spot IS NOT NULL"} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3 LIMIT %(n)s
    """
    return _read(link, Cell, statement, **vars(chosen), width=width, height=height, n=limit)


def bars(link: Link, chosen: Selection, seconds: float) -> list[Bar]:
    statement = f"""
        SELECT date_bin(make_interval(secs => %(seconds)s), ended_at, '2000-01-01Z') AS start, rule, count(*) AS matches
        FROM {_selected(chosen)} GROUP BY 1, 2 ORDER BY 1, 2
    """
    return _read(link, Bar, statement, **vars(chosen), seconds=seconds)


def positions(
    link: Link, keys: Mapping[str, Sequence[str]], since: datetime | None, until: datetime | None, limit: int
) -> list[Position]:
    """Of the events stored last, by time. `keys` has each canonical type's track attributes, in lower case."""
    statement = f"""
        SELECT type, date_part('epoch', occurred_at) AS seconds, spot[0] AS x, spot[1] AS y,
               (SELECT string_agg(value, ', ') FROM jsonb_each_text(attrs) WHERE names ? lower(key)) AS track
        FROM (SELECT id, type, occurred_at, attrs, {_spot("geom::box")} AS spot,
                     CAST(%(keys)s AS jsonb) -> {_canonical("type")} AS names
              FROM (SELECT * FROM cepdb.events
                    WHERE occurred_at BETWEEN %(since)s AND %(until)s ORDER BY id DESC LIMIT %(n)s) newest
              OFFSET 0) placed
        WHERE spot IS NOT NULL ORDER BY occurred_at, id
    """
    return _read(link, Position, statement, keys=keys, since=since or "-infinity", until=until or "infinity", n=limit)


def extent(link: Link, newest: int) -> Box | None:
    """The box round the newest matches and events, or without any, round the zones."""
    statement = """
        SELECT min((b[1])[0]), min((b[1])[1]), max((b[0])[0]), max((b[0])[1])
        FROM ((SELECT geom::box, 1 FROM cepdb.events ORDER BY id DESC LIMIT %(n)s) UNION ALL
              (SELECT geom::box, 1 FROM cepdb.composite_events ORDER BY id DESC LIMIT %(n)s) UNION ALL
              (SELECT geom::box, 2 FROM cepdb.zones LIMIT %(n)s)) shapes (b, rank)
        WHERE b IS NOT NULL GROUP BY rank ORDER BY rank LIMIT 1
    """
    return next(iter(link.send(statement, {"n": str(newest)}).rows), None)


def zones(link: Link, box: Box, names: Sequence[str] | None, tolerance: float, limit: int) -> list[Zone]:
    """The largest of those that reach into the box."""
    ((postgis,),) = link.send(
        "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'postgis'"
    ).rows
    statement = f"""
        SELECT name, attrs, {postgis.replace("%", "%%")}.ST_Simplify(geom, %(tolerance)s, true) AS geom
        FROM cepdb.zones WHERE geom::box && {_BOX} AND coalesce(name = ANY(CAST(%(names)s AS text[])), true)
        ORDER BY area(geom::box) DESC, id LIMIT %(n)s
    """
    return _read(link, Zone, statement, box=box, names=names, tolerance=tolerance, n=limit)


def events(link: Link, ids: Sequence[int]) -> list[StoredEvent]:
    statement = "SELECT * FROM cepdb.events WHERE id = ANY(CAST(%(ids)s AS bigint[])) ORDER BY occurred_at, id"
    return _read(link, StoredEvent, statement, ids=ids)


def parts(link: Link, composite_id: int, event_ids: Sequence[int]) -> list[Part]:
    statement = (
        "SELECT * FROM cepdb.composite_parts WHERE composite_id = %(id)s AND event_id = ANY(CAST(%(ids)s AS bigint[]))"
    )
    return _read(link, Part, statement, id=composite_id, ids=event_ids)


def calls_of(link: Link, composite_id: int) -> list[ActionCall]:
    statement = "SELECT * FROM cepdb.action_calls WHERE composite_id = %(id)s ORDER BY id"
    return _read(link, ActionCall, statement, id=composite_id)


def failed_calls(link: Link, limit: int) -> list[ActionCall]:
    statement = "SELECT * FROM cepdb.action_calls WHERE status = 'failed' ORDER BY id DESC LIMIT %(n)s"
    return _read(link, ActionCall, statement, n=limit)


def versions(link: Link, rule: str) -> list[RuleVersion]:
    statement = f"SELECT * FROM cepdb.rule_versions WHERE {_canonical('name')} = {_canonical('%(rule)s')}"
    return _read(link, RuleVersion, f"{statement} ORDER BY version DESC", rule=rule)


def tokens(link: Link, rule: str, each: int) -> list[Token]:
    """The newest of each place, with its count. The view is costly, so one pass gives both."""
    statement = """
        SELECT * FROM (
            SELECT *, count(*) OVER (PARTITION BY place) AS held,
                   row_number() OVER (PARTITION BY place ORDER BY occurred_at DESC, event_id DESC) AS rank
            FROM cepdb.tokens WHERE %(rule)s = ANY(rules)
        ) ranked WHERE rank <= %(n)s ORDER BY place, rank
    """
    return _read(link, Token, statement, rule=rule, n=each)


def shards(link: Link) -> list[Shard]:
    return _read(link, Shard, "SELECT * FROM cepdb.shards ORDER BY shard")


def settings(link: Link) -> dict[str, str]:
    return dict(link.send("SELECT name, value FROM cepdb.settings").rows)


def may_write(link: Link) -> bool:
    statement = """
        SELECT has_table_privilege('cepdb.composite_events', 'UPDATE')
               AND NOT current_setting('transaction_read_only')::boolean
    """
    return bool(link.send(statement).rows[0][0])


def has_events(link: Link) -> bool:
    return bool(link.send("SELECT FROM cepdb.events LIMIT 1").affected)


def set_note(link: Link, composite_id: int, note: str) -> bool:
    """Whether there was such a composite event."""
    statement = "UPDATE cepdb.composite_events SET note = nullif(%(note)s, '') WHERE id = %(id)s"
    return link.send(statement, {"id": str(composite_id), "note": as_text(note)}).affected > 0


def _selected(chosen: Selection) -> str:
    tests = " AND ".join(test for name, test in _FILTERS.items() if getattr(chosen, name) is not None)
    view = "* FROM cepdb.retractions" if chosen.retracted else "*, NULL AS retracted_at FROM cepdb.composite_events"
    return f"(SELECT {view} WHERE {tests or 'true'}) selected"


def _read(link: Link, record: type[_Record], statement: str, /, **parameters: object) -> list[_Record]:
    """A record for each row, from the columns that are named as its fields."""
    names = [field.name for field in fields(record)]  # type: ignore[arg-type]
    # The casts go round any loaders that the caller's connection has for these types.
    columns = [name + ("::bytea" if name == "geom" else "::text" * (name in _JSON_COLUMNS)) for name in names]
    texts = {name: _text(name, value) for name, value in parameters.items() if f"%({name})s" in statement}
    rows = link.send(f"SELECT {', '.join(columns)} FROM ({statement}) answer", texts).rows
    if columns == names:
        return [record(*row) for row in rows]
    return [record(*map(_decoded, names, row)) for row in rows]


def _text(name: str, value: Any) -> str | None:
    return ",".join(map(str, value)) if name == "box" else as_text(value)


def _decoded(column: str, value: Any) -> Any:
    if value is not None and column == "geom":
        return shapely.from_wkb(bytes(value))
    return json.loads(value) if value is not None and column in _JSON_COLUMNS else value

"""Bounded reads of the public views: the rules, their calls, the zones and the state of the database."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.store.link import Link
from cepdb.store.public.overview_records import ActionCall, Box, Concern, Part, RuleVersion, Shard, Token, Zone
from cepdb.store.public.reading import BOX, canonical, postgis, read
from cepdb.store.public.records import SetAside
from cepdb.store.public.values import as_text

_CALLS = """
    SELECT *, retracts IS NULL AND EXISTS (SELECT FROM cepdb.retractions r WHERE r.id = composite_id) AS is_void
    FROM cepdb.action_calls"""
_FAILING = "status = 'failed' OR (due_at IS NOT NULL AND last_error IS NOT NULL)"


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
    statement = f"""
        SELECT name, attrs, {postgis(link)}.ST_Simplify(geom, %(tolerance)s, true) AS geom
        FROM cepdb.zones WHERE geom::box && {BOX} AND coalesce(name = ANY(CAST(%(names)s AS text[])), true)
        ORDER BY area(geom::box) DESC, id LIMIT %(n)s
    """
    return read(link, Zone, statement, box=box, names=names, tolerance=tolerance, n=limit)


def zones_named(link: Link, name: str) -> list[tuple[BaseGeometry, dict[str, Any]]]:
    """Shapes and attributes, with every vertex and digit, so that they can be written back."""
    rows = link.send("SELECT geom::bytea, attrs::text FROM cepdb.zones WHERE name = %(name)s", {"name": as_text(name)})
    return [(shapely.from_wkb(bytes(geom)), json.loads(attrs, parse_float=Decimal)) for geom, attrs in rows.rows]


def parts(link: Link, composite_id: int, event_ids: Sequence[int]) -> list[Part]:
    statement = (
        "SELECT * FROM cepdb.composite_parts WHERE composite_id = %(id)s AND event_id = ANY(CAST(%(ids)s AS bigint[]))"
    )
    return read(link, Part, statement, id=composite_id, ids=event_ids)


def call(link: Link, id: int) -> list[ActionCall]:
    return read(link, ActionCall, f"{_CALLS} WHERE id = %(id)s", id=id)


def calls_of(link: Link, composite_id: int) -> list[ActionCall]:
    return read(link, ActionCall, f"{_CALLS} WHERE composite_id = %(id)s ORDER BY id", id=composite_id)


def failed_calls(link: Link, limit: int, retrying: bool) -> list[ActionCall]:
    test = _FAILING if retrying else "status = 'failed'"
    # Adding 0 keeps the planner from walking down all the calls in search of a few.
    return read(link, ActionCall, f"{_CALLS} WHERE {test} ORDER BY id + 0 DESC LIMIT %(n)s", n=limit)


def failing_calls(link: Link) -> int:
    return int(link.send(f"SELECT count(*) FROM cepdb.action_calls WHERE {_FAILING}").rows[0][0])


def set_aside(link: Link, limit: int) -> list[SetAside]:
    """Each with its first few events."""
    statement = """
        SELECT id, kind, rule, event_ids[:10], error, set_aside_at FROM cepdb.set_aside
        ORDER BY kind <> 'rule', id DESC LIMIT %(n)s
    """
    return read(link, SetAside, statement, n=limit)


def concerns(link: Link) -> list[Concern]:
    return read(link, Concern, "SELECT * FROM cepdb.warnings ORDER BY kind, subject")


def rules(link: Link) -> list[RuleVersion]:
    return read(link, RuleVersion, "SELECT * FROM cepdb.rules ORDER BY name")


def rule_order(link: Link) -> list[str]:
    statement = "SELECT name FROM cepdb.rule_versions WHERE version = 1 ORDER BY defined_at, name"
    return [name for (name,) in link.send(statement).rows]


def versions(link: Link, rule: str) -> list[RuleVersion]:
    statement = f"SELECT * FROM cepdb.rule_versions WHERE {canonical('name')} = {canonical('%(rule)s')}"
    return read(link, RuleVersion, f"{statement} ORDER BY version DESC", rule=rule)


def tokens(link: Link, rule: str, each: int) -> list[Token]:
    """The newest of each place, with its count. The view is costly, so one pass gives both."""
    statement = """
        SELECT * FROM (
            SELECT *, count(*) OVER (PARTITION BY place) AS held,
                   row_number() OVER (PARTITION BY place ORDER BY occurred_at DESC, event_id DESC) AS rank
            FROM cepdb.tokens WHERE %(rule)s = ANY(rules)
        ) ranked WHERE rank <= %(n)s ORDER BY place, rank
    """
    return read(link, Token, statement, rule=rule, n=each)


def shards(link: Link) -> list[Shard]:
    return read(link, Shard, "SELECT * FROM cepdb.shards ORDER BY shard")


def settings(link: Link) -> dict[str, str]:
    return dict(link.send("SELECT name, value FROM cepdb.settings").rows)


def may_write(link: Link) -> bool:
    statement = """
        SELECT has_table_privilege('cepdb.composite_events', 'UPDATE')
               AND NOT current_setting('transaction_read_only')::boolean
    """
    return bool(link.send(statement).rows[0][0])


def may_call(link: Link, routine: str) -> bool:
    statement = """
        SELECT has_function_privilege(CAST(%(routine)s AS regproc), 'EXECUTE')
               AND NOT current_setting('transaction_read_only')::boolean
    """
    return bool(link.send(statement, {"routine": f"cepdb.{routine}"}).rows[0][0])


def set_note(link: Link, composite_id: int, note: str) -> bool:
    """Whether there was such a composite event."""
    statement = "UPDATE cepdb.composite_events SET note = nullif(%(note)s, '') WHERE id = %(id)s"
    return link.send(statement, {"id": str(composite_id), "note": as_text(note)}).affected > 0


def wait_for_turn(link: Link, subject: str) -> None:
    """The turn lasts until the transaction ends."""
    link.send("SELECT FROM pg_advisory_xact_lock(hashtextextended(%(name)s, 0))", {"name": f"cepdb {subject}"})

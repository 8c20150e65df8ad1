"""What a database has for rules to use. All of it is public, so the `read` level is enough."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from cepdb.store.connection import Connection

Ask = Callable[[str], Sequence[Any]]
"""Gives the rows of a statement that has no parameters."""

_MOST_SEEN, _MOST_OF_A_TYPE = 50_000, 1000
"""As in `cepdb._seen_with`."""
_MOST_NAMES = 100_000
_MOST_FLAT = 100


def asking(connection: Connection) -> Ask:
    return lambda statement: connection.execute(statement).fetchall()


def types(ask: Ask, most_read: int, may_sample: bool = False) -> dict[str, dict[str, bool] | None] | None:
    """Each type that was seen or is expected, with its attributes if they are known, and whether each had a value.

    None if nothing is known yet, or if more than `most_read` events await the survey and a sample will not do.
    """
    rows = ask(f"SELECT type, attribute, has_value, complete FROM cepdb.seen({most_read:d})")
    if len(rows) >= _MOST_SEEN or (rows and not (rows[0][3] or may_sample)):
        return None
    seen: dict[str, dict[str, bool]] = {}
    for kind, name, has_value, _ in rows:
        seen.setdefault(kind, {}).update({} if name is None else {name: has_value})
    watched = [kind for (kind,) in ask("SELECT type FROM cepdb.watches WHERE type IS NOT NULL")]
    if not seen and not watched:
        return None
    acks = [kind for (kind,) in ask("SELECT value FROM cepdb.settings WHERE name = 'ack_type' AND value <> 'none'")]
    return dict.fromkeys(watched + acks) | {k: own if len(own) < _MOST_OF_A_TYPE else None for k, own in seen.items()}


def zones(ask: Ask) -> tuple[int, set[str] | None, dict[str, bool], list[tuple[str, dict[str, Any]]]]:
    """How many there are, their names unless they are too many, their attributes, and some that have no area."""
    ((count,),) = ask("SELECT count(*) FROM cepdb.zones")
    names = {name for (name,) in ask("SELECT name FROM cepdb.zones")} if count <= _MOST_NAMES else None
    attributes = ask("SELECT key, bool_or(value <> 'null') FROM cepdb.zones, jsonb_each(attrs) GROUP BY key")
    ((postgis,),) = ask("SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'postgis'")
    flat = ask(
        "SELECT name, (SELECT jsonb_object_agg(key, left(value, 1000))::text FROM jsonb_each_text(attrs)) "
        f"FROM cepdb.zones WHERE {postgis}.ST_Dimension(geom) < 2 ORDER BY name LIMIT {_MOST_FLAT}"
    )
    return count, names, dict(attributes), [(name, json.loads(own or "{}")) for name, own in flat]


def has_more_zones(ask: Ask, than: int) -> bool:
    return bool(ask(f"SELECT 1 FROM cepdb.zones OFFSET {than:d} LIMIT 1"))


def lookups(ask: Ask) -> dict[str, list[str]]:
    return dict(ask("SELECT name, columns FROM cepdb.lookups"))


def actions(ask: Ask) -> list[str]:
    return [name for (name,) in ask("SELECT name FROM cepdb.actions ORDER BY name")]


def rule_names(ask: Ask) -> list[str]:
    return [name for (name,) in ask("SELECT name FROM cepdb.rules")]

"""The inventory of a database: what it has for rules to use. All of it is public, so the `read` level is enough."""

import json
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from cepdb.cdl import Rule, canonical_name, needs
from cepdb.store.link import Link
from cepdb.warnings.missing import Inventory, ZoneInventory, all_warnings, missing

_MOST_SEEN, _MOST_OF_A_TYPE = 50_000, 1000
"""As in `cepdb._seen_with`."""
_MOST_NAMES = 100_000
_MOST_FLAT = 100
_MOST_READ = 1_000_000
"""Events that no worker has surveyed yet."""

Types = dict[str, dict[str, bool] | None]


def warnings_for(link: Link, rule: Rule, running: Callable[[str], Rule | None]) -> list[str]:
    """What `cepdb.rules.warnings` would hold for a rule. `running` gives the database's rule of a name."""
    used = needs(rule)
    found = inventory(link, types(link, 0, may_sample=True), zones(link) if used.uses_zones else None)
    found = found.with_rules([*filter(None, map(running, used.types & set(map(canonical_name, found.rules)))), rule])
    if missing(rule, found):  # A sample shows that something is there, and only all the events that it is not.
        found = replace(found, types=types(link, _MOST_READ))
    return all_warnings(rule, found)


def inventory(
    link: Link, seen: Types | None, zones: ZoneInventory | None, read: Collection[tuple[str, str]] = ()
) -> Inventory:
    """With the parts that are slow to take, and for which each caller has its own budget.

    `read` has the lookups' columns that defined rules read. One of those that is not copied is as good as missing.
    """
    needed = {(lookup, name.casefold()) for lookup, name in read}
    lookups = {
        lookup: [name for name in columns if name in copied or (lookup, name.casefold()) not in needed]
        for lookup, columns, copied in link.send("SELECT name, columns, copied_columns FROM cepdb.lookups").rows
    }
    actions = _column(link, "SELECT name FROM cepdb.actions ORDER BY name")
    rules = dict.fromkeys(_column(link, "SELECT name FROM cepdb.rules"))
    return Inventory(seen, zones, lookups, actions, rules)


def types(link: Link, most_read: int, may_sample: bool = False) -> Types | None:
    """Each type that was seen or is expected, with its attributes if they are known, and whether each had a value.

    None if nothing is known yet, or if more than `most_read` events await the survey and a sample will not do.
    """
    rows = link.send(f"SELECT type, attribute, has_value, complete FROM cepdb.seen({most_read:d})").rows
    if len(rows) >= _MOST_SEEN or (rows and not (rows[0][3] or may_sample)):
        return None
    seen: dict[str, dict[str, bool]] = {}
    for kind, name, has_value, _ in rows:
        seen.setdefault(kind, {}).update({} if name is None else {name: has_value})
    watched = _column(link, "SELECT type FROM cepdb.watches WHERE type IS NOT NULL")
    if not seen and not watched:
        return None
    acks = _column(link, "SELECT value FROM cepdb.settings WHERE name = 'ack_type' AND value <> 'none'")
    known = {kind: names if len(names) < _MOST_OF_A_TYPE else None for kind, names in seen.items()}
    return dict.fromkeys(watched + acks) | known


def zones(link: Link, most: int | None = None) -> ZoneInventory | None:
    """None if there are more than `most`."""
    [count] = _column(link, f"SELECT count(*) FROM (SELECT FROM cepdb.zones LIMIT {most + 1 if most else 'ALL'}) z")
    if most and count > most:
        return None
    names = set(_column(link, "SELECT name FROM cepdb.zones")) if count <= _MOST_NAMES else None
    attributes = link.send("SELECT key, bool_or(value <> 'null') FROM cepdb.zones, jsonb_each(attrs) GROUP BY key").rows
    [postgis] = _column(link, "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'postgis'")
    flat = link.send(f"""
        SELECT name, (SELECT jsonb_object_agg(key, left(value, 1000))::text FROM jsonb_each_text(attrs))
        FROM cepdb.zones WHERE {postgis}.ST_Dimension(geom) < 2 ORDER BY name LIMIT {_MOST_FLAT}""").rows
    return ZoneInventory(count, names, dict(attributes), [(name, json.loads(text or "{}")) for name, text in flat])


def _column(link: Link, statement: str) -> list[Any]:
    return [value for (value,) in link.send(statement).rows]

"""Settings and zones as the engine needs them, and the status of each rule version."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from cepdb.engine import Limits, Mark, Zone
from cepdb.net import Net, canonical_name, results
from cepdb.space import Space, space_for
from cepdb.store.connection import Connection
from cepdb.store.detection import attributes


class Pending(NamedTuple):
    id: int
    name: str
    source: str
    timezone: str


def settings(connection: Connection) -> tuple[Space, Limits]:
    values = dict(connection.execute("SELECT name, value FROM cepdb.settings").fetchall())
    limits = Limits(int(values["max_rule_tokens"]), int(values["max_rule_matches"]), int(values["max_rule_steps"]))
    return space_for(values["space"] == "plane"), limits


def zones(connection: Connection, space: Space, changed_from: int = 0) -> list[Zone]:
    """The shapes that the log knows of, or only those that began or ended from some batch on."""
    query = """
        SELECT z.id, z.zone_id, z.name, z.geom, z.attrs::text, c.event_id, c.sealed, r.event_id, r.sealed
        FROM cepdb._zone_versions z JOIN cepdb._marks c ON c.id = z.created AND c.sealed IS NOT NULL
        LEFT JOIN cepdb._marks r ON r.id = z.retired AND r.sealed IS NOT NULL
        WHERE z.id IN (SELECT v.id FROM cepdb._zone_versions v JOIN cepdb._marks m ON m.id = v.created
                       WHERE m.sealed >= %(n)s
                       UNION ALL SELECT v.id FROM cepdb._zone_versions v JOIN cepdb._marks m ON m.id = v.retired
                       WHERE m.sealed >= %(n)s)
        ORDER BY z.id"""
    rows = connection.execute(query, {"n": changed_from}, binary=True).fetchall()
    geoms, attrs = space.read([row[3] for row in rows]), attributes.decode([row[4] for row in rows])
    return [
        Zone(row[0], row[1], row[2], geom, own, Mark(*row[5:7]), None if row[7] is None else Mark(*row[7:]))
        for row, geom, own in zip(rows, geoms, attrs, strict=True)
        if geom is not None
    ]


def pending(connection: Connection, epoch: int) -> list[Pending]:
    query = """
        SELECT v.id, name, source, timezone FROM cepdb._rule_versions v JOIN cepdb._marks m ON m.id = v.defined
        WHERE status = 'pending' AND m.sealed <= %s ORDER BY m.id"""
    return [Pending(*row) for row in connection.execute(query, [epoch])]


def link_names(connection: Connection, types: Collection[str]) -> set[str]:
    """Some types, with the names of the rules that they mean. The versions that use those rules gain their names too.

    SQL finds a rule among a version's types by upper(), which under the C locale leaves all but ASCII as it is.
    """
    query = "SELECT DISTINCT name FROM cepdb._rule_versions WHERE name ~ '[^ -~]'"
    names = {name: canonical_name(name) for (name,) in connection.execute(query).fetchall()}
    query = """
        UPDATE cepdb._rule_versions SET types = types || %(name)s::text
        WHERE %(type)s = ANY (types) AND NOT %(name)s = ANY (types)"""
    for name, as_type in names.items():
        connection.execute(query, {"name": name, "type": as_type})
    return {*types, *(name for name, as_type in names.items() if as_type in types)}


def rules_used(connection: Connection, version: int, types: Iterable[str]) -> dict[str, list[str]]:
    """The other rules that a version with these types depends on, however indirectly, each with its own types."""
    query = """
        WITH RECURSIVE used (name, types) AS (
            SELECT NULL::text, %s::text[]
            UNION
            SELECT rule.* FROM used, unnest(used.types) type, cepdb._rule_versions own, LATERAL (
                SELECT v.name, v.types FROM cepdb._rule_versions v
                WHERE v.canonical_name = cepdb._canonical(type) AND v.canonical_name <> own.canonical_name
                  AND v.status = 'active' AND (v.dropped IS NULL OR v.dropped > own.defined)
                ORDER BY v.version DESC LIMIT 1) rule
            WHERE own.id = %s)
        SELECT name, types FROM used WHERE name IS NOT NULL"""
    return dict(connection.execute(query, (list(types), version)).fetchall())


def describe(connection: Connection, version: int, attributes: Sequence[results.Attribute]) -> None:
    """Note the attributes of a version's matches, for `cepdb.create_view`."""
    query = "SELECT cepdb._describe_rule(name, source, %s) FROM cepdb._rule_versions WHERE id = %s"
    connection.execute(query, (json.dumps(attributes, ensure_ascii=False), version))


def undescribed(connection: Connection) -> list[int]:
    """The running versions that were compiled before an upgrade."""
    query = "SELECT id FROM cepdb._running JOIN cepdb._rule_versions USING (id) WHERE attributes IS NULL"
    return [version for (version,) in connection.execute(query)]


def fail(connection: Connection, version: int, error: str) -> None:
    connection.execute("UPDATE cepdb._rule_versions SET status = 'failed', error = %s WHERE id = %s", (error, version))


def activate(connection: Connection, version: int, net: Net, types: Iterable[str], warnings: Sequence[str]) -> None:
    """Store the net of a compiled version. Nodes that another rule has already are not stored again."""
    for table, nodes in (("_places", net.places), ("_transitions", net.transitions)):
        # A spec's escapes may stand for characters that the encoding lacks, so the server must not look into it.
        query = f"""
            INSERT INTO cepdb.{table} SELECT * FROM unnest(%s::text[], %s::text[], %s::text[], %s::text[]::json[])
            ON CONFLICT DO NOTHING"""
        rows = [(node.id, node.kind, node.label, json.dumps(node.spec)) for node in nodes.values()]
        connection.execute(query, [list(column) for column in zip(*rows, strict=True)])
    query = """
        WITH arcs AS (
            INSERT INTO cepdb._arcs SELECT arc ->> 0, arc ->> 1, arc ->> 2, (arc ->> 3)::integer
            FROM json_array_elements(%(arcs)s::json) arc ON CONFLICT DO NOTHING)
        UPDATE cepdb._rule_versions SET status = 'active', nodes = %(nodes)s, types = %(types)s, warnings = %(warnings)s
        WHERE id = %(id)s"""
    parameters = {"id": version, "nodes": net.node_ids(), "types": sorted(types), "warnings": list(warnings)}
    connection.execute(query, parameters | {"arcs": json.dumps(list(net.arcs))})
    connection.execute("SELECT cepdb._place_takeover(%s)", [version])

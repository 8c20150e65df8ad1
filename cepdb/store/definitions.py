"""Rules, their net, zones and settings, as the engine needs them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from psycopg.rows import namedtuple_row

from cepdb.engine import Limits, Mark, Version, View, Zone
from cepdb.engine.values import FOREVER
from cepdb.net import Arc, Net, Node
from cepdb.space import Space, space_for
from cepdb.store import attributes
from cepdb.store.connection import Connection, micros


class Pending(NamedTuple):
    id: int
    name: str
    source: str
    timezone: str


class Rules(NamedTuple):
    net: Net
    running: list[Version]
    retired: list[Version]
    """Earlier versions of the rules that others use. A replay needs their matches too."""


def settings(connection: Connection) -> tuple[Space, Limits]:
    values = dict(connection.execute("SELECT name, value FROM cepdb.settings").fetchall())
    limits = Limits(int(values["max_rule_tokens"]), int(values["max_rule_matches"]))
    return space_for(values["space"] == "plane"), limits


def zones(connection: Connection, space: Space, changed_from: int = 0) -> list[Zone]:
    """The shapes that the log knows of, or only those that began or ended from some batch on."""
    query = """
        SELECT z.id, z.zone_id, z.name, z.geom, z.attrs::text, c.event_id, c.batch, r.event_id, r.batch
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


def fail(connection: Connection, version: int, error: str) -> None:
    connection.execute("UPDATE cepdb._rule_versions SET status = 'failed', error = %s WHERE id = %s", (error, version))


def stop(connection: Connection, version: int, reason: str) -> None:
    query = """
        UPDATE cepdb._rule_versions SET status = 'stopped', error = %s, stopped = cepdb._mark('rule')
        WHERE id = %s AND status = 'active'"""
    connection.execute(query, (reason, version))


def activate(connection: Connection, version: int, net: Net, types: Iterable[str], warnings: Sequence[str]) -> None:
    """Store the net of a compiled version. Nodes that another rule has already are not stored again."""
    query = """
        WITH places AS (
            INSERT INTO cepdb._places SELECT node ->> 0, node ->> 1, node ->> 2, node -> 3
            FROM json_array_elements(%(places)s::json) node ON CONFLICT DO NOTHING
        ), transitions AS (
            INSERT INTO cepdb._transitions SELECT node ->> 0, node ->> 1, node ->> 2, node -> 3
            FROM json_array_elements(%(transitions)s::json) node ON CONFLICT DO NOTHING
        ), arcs AS (
            INSERT INTO cepdb._arcs SELECT arc ->> 0, arc ->> 1, arc ->> 2, (arc ->> 3)::integer
            FROM json_array_elements(%(arcs)s::json) arc ON CONFLICT DO NOTHING)
        UPDATE cepdb._rule_versions SET status = 'active', nodes = %(nodes)s, types = %(types)s, warnings = %(warnings)s
        WHERE id = %(id)s"""
    parts = {"places": net.places.values(), "transitions": net.transitions.values(), "arcs": net.arcs}
    parameters = {"id": version, "nodes": net.node_ids(), "types": sorted(types), "warnings": list(warnings)}
    connection.execute(query, parameters | {name: json.dumps(list(part)) for name, part in parts.items()})


def rules(connection: Connection, epoch: int) -> Rules:
    """The versions and the net as they stand from batch `epoch` on."""
    marks = _marks(connection, epoch)
    pauses: dict[str, dict[int, tuple[Mark, Mark | None]]] = {}
    for name, paused, resumed in connection.execute("SELECT canonical_name, paused, resumed FROM cepdb._pauses"):
        if paused in marks:
            pauses.setdefault(name, {})[paused] = marks[paused], marks.get(resumed)
    query = f"""
        SELECT v.id, canonical_name AS name, {micros("since")} AS since, defined, dropped, stopped, nodes,
               t.id AS report, (t.spec ->> 'counts_from_definition')::boolean AS counts_from_definition,
               canonical_name IN (SELECT cepdb._canonical(unnest(types)) FROM cepdb._rule_versions) AS is_used,
               EXISTS (SELECT FROM unnest(v.types) type, cepdb._rule_versions used
                       WHERE used.canonical_name = cepdb._canonical(type) AND used.id < v.id) AS uses_rules
        FROM cepdb._rule_versions v JOIN cepdb._transitions t ON t.id = v.nodes[cardinality(v.nodes)]
        WHERE status IN ('active', 'stopped') ORDER BY canonical_name, version"""
    rows: list[Any] = [row for row in connection.cursor(row_factory=namedtuple_row).execute(query) if row[3] in marks]

    running, retired, nodes = [], [], set()
    for _, group in groupby(rows, key=_lineage):
        lineage = list(group)
        for row, version in zip(lineage, _versions(lineage, marks, pauses), strict=True):
            is_over = row.stopped in marks or (version.until is not None and version.until.settled <= epoch)
            if not is_over:
                running.append(version)
            elif row.is_used and not version.stopped:
                retired.append(version)
            else:
                continue
            nodes.update(row.nodes)
    return Rules(_net(connection, sorted(nodes)), sorted(running, key=lambda version: version.id), retired)


def _lineage(row: Any) -> tuple[str, int | None]:
    return row.name, row.dropped


def _marks(connection: Connection, epoch: int) -> dict[int | None, Mark]:
    query = f"""
        SELECT id, event_id, batch, {micros("clock")},
               CASE WHEN subject = 'retirement' AND settled <= %(n)s THEN settled END
        FROM cepdb._marks WHERE subject <> 'zone' AND sealed <= %(n)s"""
    rows = connection.execute(query, {"n": epoch})
    return {mark: Mark(event, batch, clock, settled or FOREVER) for mark, event, batch, clock, settled in rows}


def _versions(lineage: list[Any], marks: dict[int | None, Mark], pauses: dict[str, Any]) -> Iterable[Version]:
    """The versions of one rule from its definition to its drop. Each sees what the one before it saw."""
    previous = None
    own_pauses = tuple(pause for at, pause in pauses.get(lineage[0].name, {}).items() if at > lineage[0].defined)
    for row, following in zip(lineage, [*lineage[1:], None], strict=True):
        mark = marks[row.defined]
        until = marks[following.defined] if following else marks.get(row.dropped)
        # Equal marks can differ in their clocks, which matter to a silence and to composite events.
        shared = row.since is None and previous is None and not (row.counts_from_definition or row.uses_rules)
        view = View(f"{mark.event_id}.{mark.batch}" if shared else f"v{row.id}", mark, row.since)
        version = Version(row.id, row.report, view, None, until, own_pauses, row.stopped is not None)
        if previous and row.since is None:
            view = previous.view._replace(name=view.name)
            version = replace(version, view=view, after=mark, lineage=(*previous.lineage, previous.id))
        elif previous:
            version = replace(version, goes_over=(*previous.goes_over, *previous.lineage, previous.id))
        yield (previous := version)


def _net(connection: Connection, nodes: list[str]) -> Net:
    def stored(table: str) -> dict[str, Node]:
        rows = connection.execute(f"SELECT id, kind, label, spec FROM cepdb.{table} WHERE id = ANY (%s)", [nodes])
        return {row[0]: Node(*row) for row in rows}

    places, transitions = stored("_places"), stored("_transitions")
    query = "SELECT place, transition, kind, position FROM cepdb._arcs WHERE transition = ANY (%s)"
    arcs = {Arc(*row) for row in connection.execute(query, [list(transitions)]) if row[0] in places}
    return Net(places, transitions, arcs)

"""Which rule versions run in an epoch, what each of them sees, and their net."""

from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from psycopg.rows import namedtuple_row

from cepdb.engine import Mark, Version
from cepdb.engine.model.lineage import Definition, versions_of
from cepdb.engine.model.values import FOREVER
from cepdb.net import Arc, Net, Node
from cepdb.store.connection import Connection, micros


class Rules(NamedTuple):
    net: Net
    running: list[Version]
    retired: list[Version]
    """Those that were replaced, and those of dropped rules that others used. A replay of their time needs them."""


def rules(connection: Connection, epoch: int) -> Rules:
    """The versions and the net as they stand from batch `epoch` on."""
    marks = _marks(connection, epoch)
    pauses: dict[str, dict[int, tuple[Mark, Mark | None]]] = {}
    for name, paused, resumed in connection.execute("SELECT canonical_name, paused, resumed FROM cepdb._pauses"):
        if paused in marks:
            pauses.setdefault(name, {})[paused] = marks[paused], marks.get(resumed)
    query = f"""
        SELECT v.id, canonical_name AS name, {micros("since")} AS since, defined, dropped, stopped, nodes,
               t.id AS final, t.spec, is_same, snapshots_from, recomputes,
               ARRAY(SELECT id FROM cepdb._rule_versions other WHERE other.canonical_name = v.canonical_name
                     AND other.id < v.id) AS namesakes,
               canonical_name IN (SELECT cepdb._canonical(unnest(types)) FROM cepdb._rule_versions) AS is_used,
               EXISTS (SELECT FROM unnest(v.types) type, cepdb._rule_versions used
                       WHERE used.canonical_name = cepdb._canonical(type) AND used.id < v.id) AS uses_rules
        FROM cepdb._rule_versions v JOIN cepdb._transitions t ON t.id = v.nodes[cardinality(v.nodes)]
        WHERE status IN ('active', 'stopped') ORDER BY canonical_name, version"""
    rows: list[Any] = [row for row in connection.cursor(row_factory=namedtuple_row).execute(query) if row[3] in marks]

    running, retired, nodes = [], [], set[str]()
    for (name, dropped), group in groupby(rows, key=attrgetter("name", "dropped")):
        lineage = {row.id: row for row in group}
        first = next(iter(lineage.values()))
        paused = [pause for at, pause in pauses.get(name, {}).items() if at > first.defined]
        definitions = [_definition(row, marks) for row in lineage.values()]
        for version in versions_of(definitions, paused, marks.get(dropped), first.namesakes):
            row = lineage[version.id]
            if not (row.stopped in marks or (version.until and version.until.settled <= epoch)):
                running.append(version)
            elif version.until and (row.is_used or dropped not in marks or marks[dropped].settled > epoch):
                retired.append(version)
            else:
                continue
            nodes.update(*(lineage[each.id].nodes for each in (version, *version.replaces)))
    return Rules(_net(connection, sorted(nodes)), sorted(running, key=lambda version: version.id), retired)


def _definition(row: Any, marks: dict[int | None, Mark]) -> Definition:
    needs_clock = bool(row.spec.get("counts_from_definition") or row.uses_rules)
    snapshots_from = -FOREVER if row.snapshots_from is None else row.snapshots_from
    is_stopped = row.stopped is not None
    stored = row.id, row.final, marks[row.defined], row.since, row.is_same
    return Definition(*stored, is_stopped, needs_clock, snapshots_from, row.recomputes)


def _marks(connection: Connection, epoch: int) -> dict[int | None, Mark]:
    query = f"""
        SELECT id, event_id, batch, {micros("clock")},
               CASE WHEN subject = 'retirement' AND settled <= %(n)s THEN settled END, sealed
        FROM cepdb._marks WHERE subject <> 'zone' AND sealed <= %(n)s"""
    rows = connection.execute(query, {"n": epoch})
    return {mark: Mark(event, batch, clock, end or FOREVER, sealed) for mark, event, batch, clock, end, sealed in rows}


def _net(connection: Connection, nodes: list[str]) -> Net:
    def stored(table: str) -> dict[str, Node]:
        rows = connection.execute(f"SELECT id, kind, label, spec FROM cepdb.{table} WHERE id = ANY (%s)", [nodes])
        return {row[0]: Node(*row) for row in rows}

    places, transitions = stored("_places"), stored("_transitions")
    query = "SELECT place, transition, kind, position FROM cepdb._arcs WHERE transition = ANY (%s)"
    arcs = {Arc(*row) for row in connection.execute(query, [list(transitions)]) if row[0] in places}
    return Net(places, transitions, arcs)

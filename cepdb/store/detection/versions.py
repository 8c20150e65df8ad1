"""Which rule versions run in an epoch, what each of them sees, and their net."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from psycopg.rows import namedtuple_row

from cepdb.engine import Mark, Version, View
from cepdb.engine.model.values import FOREVER
from cepdb.net import Arc, Net, Node
from cepdb.store.connection import Connection, micros


class Rules(NamedTuple):
    net: Net
    running: list[Version]
    retired: list[Version]
    """Earlier versions of the rules that others use. A replay needs their matches too."""


def rules(connection: Connection, epoch: int) -> Rules:
    """The versions and the net as they stand from batch `epoch` on."""
    marks = _marks(connection, epoch)
    pauses: dict[str, dict[int, tuple[Mark, Mark | None]]] = {}
    for name, paused, resumed in connection.execute("SELECT canonical_name, paused, resumed FROM cepdb._pauses"):
        if paused in marks:
            pauses.setdefault(name, {})[paused] = marks[paused], marks.get(resumed)
    query = f"""
        SELECT v.id, canonical_name AS name, {micros("since")} AS since, defined, dropped, stopped, nodes,
               t.id AS report, t.spec,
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
               CASE WHEN subject = 'retirement' AND settled <= %(n)s THEN settled END, sealed
        FROM cepdb._marks WHERE subject <> 'zone' AND sealed <= %(n)s"""
    rows = connection.execute(query, {"n": epoch})
    return {mark: Mark(event, batch, clock, end or FOREVER, sealed) for mark, event, batch, clock, end, sealed in rows}


def _versions(lineage: list[Any], marks: dict[int | None, Mark], pauses: dict[str, Any]) -> Iterable[Version]:
    """The versions of one rule from its definition to its drop. Each sees what the one before it saw."""
    previous = None
    own_pauses = tuple(pause for at, pause in pauses.get(lineage[0].name, {}).items() if at > lineage[0].defined)
    for row, following in zip(lineage, [*lineage[1:], None], strict=True):
        mark = marks[row.defined]
        until = marks[following.defined] if following else marks.get(row.dropped)
        # Equal marks can differ in their clocks, which matter to a silence and to composite events.
        needs_clock = row.spec.get("counts_from_definition") or row.uses_rules
        shared = row.since is None and previous is None and not needs_clock
        view = View(f"{mark.event_id}.{mark.batch}" if shared else f"v{row.id}", mark, row.since)
        version = Version(row.id, row.report, view, None, until, own_pauses, row.stopped is not None)
        if following and following.since is None:
            version = replace(version, following=following.report)
        if previous and row.since is None:
            view = previous.view._replace(name=view.name)
            version = replace(
                version, view=view, after=mark, lineage=(*previous.lineage, previous.id), previous=previous.final
            )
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

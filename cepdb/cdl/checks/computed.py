"""A length or a distance that a pattern computes names only what is known by then."""

from collections.abc import Set

from cepdb.cdl.errors import CdlError, listed
from cepdb.cdl.expression import AGGREGATES, Expr, find, unfolded
from cepdb.cdl.syntax import Event, Operator, Pattern, Statement, events, operands, sides, walk


def check_computed(statement: Statement) -> None:
    for node in walk(statement.pattern):
        zone = {node.zone.text} if node.zone else set()
        if isinstance(node, Event) and (fence := node.fence):
            for what, value in (("margin", fence.margin), ("radius", fence.radius)):
                _check_names(f"a fence's {what}", value, zone)
            for what, value in (("length", fence.dwell), ("GAP", fence.gap)):
                _check_names(f"a DWELL's {what}", value, zone | {node.name})
        elif isinstance(node, Operator):
            _check_names("this distance", node.distance, zone or _always_bound(node))
    ending = {last.at: side for side in sides(statement.pattern) for last in operands(side, "ORDER")[-1:]}
    for node in walk(statement.pattern):
        if isinstance(node, Operator) and node.lasts:
            if node.at not in ending:
                hint = "make this ORDER its own rule, or use WITHIN"
                raise CdlError("an absence with FOR must end the outermost ORDER", node.lasts.at, hint)
            _check_deadline(node.lasts, ending[node.at])


def check_since(statement: Statement) -> None:
    dwelling = {event.name for event in events(statement.pattern) if event.fence and event.fence.kind == "DWELL"}
    dwelling.update(statement.labels if dwelling else ())
    for values, known in (
        ((*statement.parts, *statement.outputs, *statement.deadlines, *statement.definitions), dwelling),
        (statement.of_reports, ()),
    ):
        for node in find(values, "SINCE"):
            if not node.names() <= {*known} or any(inner.op == "PREV" for inner in node.walk()):
                hint = "use it in WHERE or RETURN, on the variable of a DWELL"
                raise CdlError("SINCE is when a DWELL's stay began", node.at, hint)


def check_crossing(statement: Statement) -> None:
    fences = [
        event for event in events(statement.pattern) if event.fence and event.zone and event.fence.kind != "DWELL"
    ]
    crossing = {event.name for event in fences}.union(statement.labels if fences else ())
    too_early = list(find(unfolded(statement.of_reports), "CROSSING"))
    too_early += find(unfolded(figure.value.aggregate for figure in find(statement.values, "over")), "CROSSING")
    for node in find(statement.values, "CROSSING", "PREV"):
        if node.op == "PREV" and any(find(node.args, "CROSSING")):
            raise CdlError("a crossing has no PREV", node.at, "write PREV(p) for the report before it")
        is_of_previous = any(call.value or not statement.row_pattern for call in find(node.args, "PREV"))
        if node.op == "CROSSING" and (is_of_previous or not node.names() <= crossing or node in too_early):
            hint = "use it in WHERE or RETURN, on the variable of an ENTER, EXIT or CROSS with a zone"
            raise CdlError("CROSSING is where a track met a zone's border", node.at, hint)


def _check_deadline(lasts: Expr, order: Pattern) -> None:
    *before, _ = operands(order, "ORDER")
    for last in sides(before[-1]):
        if isinstance(last, Operator) and last.zone:
            (last,) = last.operands
        if not isinstance(last, Event) or last.repeat:
            hint = "put a plain event or a fence before it, and join several absences as !(X || Y)"
            raise CdlError("FOR counts from the one event before the absence", last.at, hint)
    _check_names("FOR", lasts, _always_bound(order), has_groups=True)


def _check_names(what: str, value: object, known: Set[str], has_groups: bool = False) -> None:
    for node in value.walk() if isinstance(value, Expr) else ():
        if node.op in ("var", "zone") and node.value not in known:
            names = listed(sorted(name for name in known if not name.startswith("#")) or ["constants"])
            raise CdlError(f"{what} can name only {names}", node.at, f"test {node.value} in WHERE")
        if not has_groups and (node.op in AGGREGATES or node.op in ("ZONE", "EXISTS")):
            raise CdlError(f"{what} cannot use {node.op}", node.at, "test it in WHERE")


def _always_bound(pattern: Pattern) -> set[str]:
    zone = {pattern.zone.text} if pattern.zone else set()
    if isinstance(pattern, Event):
        return zone | {pattern.name}
    bound = [set()] if pattern.op == "NOT" else list(map(_always_bound, pattern.operands))
    return set.intersection(*bound) if pattern.op == "OR" else zone.union(*bound)

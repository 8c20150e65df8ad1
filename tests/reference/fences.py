"""The events that fences, and relations to a zone variable, make of reports."""

from dataclasses import replace
from functools import cached_property

import shapely

from cepdb.cdl.expression import Expr
from tests.reference.conditions import World, passes, value
from tests.reference.feed import SECOND
from tests.reference.geometry import holds, path
from tests.reference.occurrences import FENCE
from tests.reference.values import microseconds, number

KINDS = ("EXIT", "CROSS", "ENTER", "DWELL", "relation")


def relation_events(relation, reports, world):
    limits = {zone: metres(relation.distance, {relation.zone.text: (zone,)}) for zone in world.zones}
    return [
        _derived(report, relation, zone)
        for report in reports
        for zone in world.zones
        if (relation.distance is None or limits[zone] is not None)
        and holds(relation.op, report.geom, zone.geom, limits[zone])
    ]


def fence_events(leaf, track, world):
    fence = leaf.fence
    if fence.only_if:
        track = [report for report in track if passes(fence.only_if, {leaf.name: (report,)}, world)]
    if fence.condition:
        verdicts = [(report, value(fence.condition, {leaf.name: (report,)}, world)) for report in track]
        return list(_follow(leaf, [verdict for verdict in verdicts if isinstance(verdict[1], bool)], None, world))
    track = [report for report in track if report.geom is not None]
    return [event for zone in world.zones for event in _follow(leaf, _verdicts(leaf, track, zone), zone, world)]


def _verdicts(leaf, track, zone):
    inside, margin = False, metres(leaf.fence.margin, {leaf.zone.text: (zone,)}) or 0
    for report in track:
        lingers = inside and margin > 0 and _meets(leaf, report.geom, zone, margin)
        enters = _meets(leaf, report.geom, zone) if leaf.fence.radius else holds("INSIDE", report.geom, zone.geom)
        inside = lingers or enters
        yield report, inside


def _meets(leaf, geom, zone, margin=0):
    """Whether a point or a line meets a zone, widened by its RADIUS and a margin."""
    radius = 0 if leaf.fence.radius is None else metres(leaf.fence.radius, {leaf.zone.text: (zone,)})
    return radius is not None and holds("NEAR", geom, zone.geom, radius + margin)


def _follow(leaf, verdicts, zone, world):
    fence, before, was_inside, since, has_dwelt = leaf.fence, None, False, None, False
    for report, inside in verdicts:
        known = {leaf.name: (report,)} | ({leaf.zone.text: (zone,)} if zone else {})
        gap, length = _microseconds(fence.gap, known, world), _microseconds(fence.dwell, known, world)
        if not was_inside or (gap is not None and report.time - before.time > gap):
            since, has_dwelt = report.time, False
        match fence.kind:
            case "ENTER":
                happens = inside and not was_inside
            case "EXIT":
                happens = not inside and was_inside
            case "CROSS":
                happens = (
                    before and not inside and not was_inside and _meets(leaf, path([before.geom, report.geom]), zone)
                )
            case "DWELL":
                happens = inside and not has_dwelt and length is not None and report.time - since >= length
                has_dwelt |= happens
        if happens:
            yield _derived(report, leaf, zone, since, before)
        before, was_inside = report, inside


def metres(given, binding):
    return number(value(given, binding, World())) if isinstance(given, Expr) else given


def _microseconds(given, binding, world):
    return microseconds(value(given, binding, world)) if isinstance(given, Expr) else given


def _share(leaf, before, report, zone):
    """Of the way from the report before, when the zone is first met or last left. It is found by halving."""
    ends = [report.geom, before.geom] if leaf.fence.kind == "EXIT" else [before.geom, report.geom]
    if not _meets(leaf, way := path(ends), zone):
        return None
    low, high = 0, 1
    while high - low > 1e-11 and not _meets(leaf, ends[0], zone):
        middle = (low + high) / 2
        is_met = _meets(leaf, path([ends[0], way.interpolate(middle, normalized=True)]), zone)
        low, high = (low, middle) if is_met else (middle, high)
    return 1 - low if leaf.fence.kind == "EXIT" else low


class _Way:
    """A step of an order. Halving is slow, so it waits until two are compared."""

    def __init__(self, *passage):
        self.passage = passage

    @cached_property
    def share(self):
        return self.passage[1] and _share(*self.passage)

    @property
    def rank(self):
        return (-1 if self.passage[0].fence.kind == "EXIT" else 2) if self.share is None else round(self.share, 7)

    def __eq__(self, other):
        return self is other or self.rank == other.rank

    def __lt__(self, other):
        return self.rank < other.rank

    def __hash__(self):
        return 0

    def event(self):
        _, before, report, _ = self.passage
        if self.share is None:
            return None
        time = before.time + round(self.share * (report.time - before.time))
        place = shapely.LineString([before.geom, report.geom]).interpolate(self.share, normalized=True)
        return replace(report, order=((time, *report.order[0][1:]),), geom=place)


def _derived(report, leaf, zone, since=None, before=None):
    if fence := getattr(leaf, "fence", None):
        is_computed = isinstance(fence.dwell, Expr)
        gap = fence.gap / SECOND if isinstance(fence.gap, int) else fence.gap
        parts = (is_computed and fence.dwell, gap, fence.radius, fence.margin or None, fence.condition, fence.only_if)
        kind, head = fence.kind, 0 if is_computed else fence.dwell
    else:
        kind, head, parts = "relation", leaf.op, [leaf.distance]
    written = [set(_terms(part, leaf.zone and leaf.zone.text)) for part in parts]
    lists = [tuple(sorted(t for t in own if isinstance(t, str) == is_name)) for own in written for is_name in (0, 1)]
    way = (_Way(leaf, before, report, zone),) if zone and kind in KINDS[:3] else ()
    order = (*report.order, (FENCE, KINDS.index(kind), way, zone.name if zone else "", head, *lists))
    return replace(report, order=order, zone=zone, report=report, since=since, way=way)


def _terms(part, zone_variable):
    """The numbers and the names in one part of a fence or a relation."""
    if not isinstance(part, Expr):
        yield from [part] * (type(part) in (int, float, str))
    elif part.op == "figure":
        yield from _terms(part.value.written, zone_variable)
    elif all(node.op in ("const", "neg", "+", "-", "*", "/") for node in part.walk()):
        yield from _terms(value(part, {}, World()), zone_variable)
    else:
        yield from part.value if part.op == "attr" else [part.op] * part.op.isupper()
        yield from ["ZONE"] * (part.op == "var" and part.value == zone_variable)
        for argument in part.args:
            yield from _terms(argument, zone_variable)

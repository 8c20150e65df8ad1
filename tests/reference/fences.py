"""The events that fences, and relations to a zone variable, make of reports."""

from dataclasses import replace

import shapely

from tests.reference.conditions import passes, value
from tests.reference.geometry import holds
from tests.reference.occurrences import FENCE

KINDS = ("EXIT", "CROSS", "ENTER", "DWELL", "relation")


def relation_events(relation, reports, zones):
    return [
        _derived(report, "relation", zone)
        for report in reports
        for zone in zones
        if holds(relation.op, report.geom, zone.geom, relation.distance)
    ]


def fence_events(leaf, track, zones):
    fence = leaf.fence
    if fence.only_if:
        track = [report for report in track if passes(fence.only_if, {leaf.name: (report,)}, zones)]
    if fence.condition:
        verdicts = [(report, value(fence.condition, {leaf.name: (report,)}, zones)) for report in track]
        return list(_follow(fence, [verdict for verdict in verdicts if isinstance(verdict[1], bool)], None))
    track = [report for report in track if report.geom is not None]
    return [event for zone in zones for event in _follow(fence, _verdicts(track, zone, fence.margin), zone)]


def _verdicts(track, zone, margin):
    inside = False
    for report in track:
        lingers = inside and margin > 0 and holds("NEAR", report.geom, zone.geom, margin)
        inside = lingers or holds("INSIDE", report.geom, zone.geom)
        yield report, inside


def _follow(fence, verdicts, zone):
    before, stay = None, []
    for report, inside in verdicts:
        match fence.kind:
            case "ENTER":
                happens = inside and not stay
            case "EXIT":
                happens = not inside and stay
            case "CROSS":
                happens = before and not inside and not stay and holds("INTERSECTS", _line(before, report), zone.geom)
            case "DWELL":
                long_enough = [item for item in [*stay, report] if item.time - (stay or [item])[0].time >= fence.dwell]
                happens = inside and long_enough == [report]
        if happens:
            yield _derived(report, fence.kind, zone)
        before, stay = report, [*stay, report] if inside else []


def _line(before, report):
    return report.geom if before.geom == report.geom else shapely.LineString([before.geom, report.geom])


def _derived(report, kind, zone):
    return replace(report, order=(*report.order, (FENCE, KINDS.index(kind), zone.name if zone else "")), zone=zone)

"""A rule's net as JSON. Labels are left out, since they are only for display."""

import json

from cepdb.cdl import compile_rule
from cepdb.net import build


def net_of(text, name, timezone):
    net = build(compile_rule(text, name, timezone))
    shown = {
        "places": {node.id: {"kind": node.kind, "spec": node.spec} for node in net.places.values()},
        "transitions": {node.id: {"kind": node.kind, "spec": node.spec} for node in net.transitions.values()},
        "arcs": sorted([arc.place, arc.transition, arc.kind, arc.position] for arc in net.arcs),
    }
    return json.loads(json.dumps(shown))

"""A net as lines of text, and the order and names that all its other forms use."""

from collections.abc import Collection
from graphlib import TopologicalSorter

from cepdb.errors import printable
from cepdb.net.labels import slot_name
from cepdb.net.model import Arc, Net, Node


def in_flow_order(net: Net) -> list[Node]:
    """Each node after those that it takes tokens from."""
    nodes = net.places | net.transitions
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(nodes, ()))
    for arc in sorted(net.arcs):
        if arc.kind == "out" and nodes[arc.place].kind == "loop" and nodes[arc.transition].kind != "enter":
            continue  # It closes a cycle of a PATTERN's automaton.
        sorter.add(*((arc.place, arc.transition) if arc.kind in ("out", "state") else (arc.transition, arc.place)))
    return [nodes[node] for node in sorter.static_order()]


def arc_label(net: Net, arc: Arc) -> str:
    """The slot that an arc fills, and its kind unless it only passes tokens on."""
    fills_slot = net.transitions[arc.transition].kind in ("join", "wait") and arc.kind not in ("out", "inhibit")
    words = [slot_name(arc.position)] * fills_slot + [arc.kind] * (arc.kind not in ("in", "out"))
    return ": ".join(words)


def to_lines(net: Net, shared: Collection[str] = ()) -> list[str]:
    """The places, then each transition with its arcs."""
    nodes = in_flow_order(net)
    places = [node for node in nodes if node.id in net.places]
    names = {place.id: f"P{number}" for number, place in enumerate(places, 1)}

    def line(name: str, node: Node) -> str:
        return f"{name:<4} {node.kind:<10}  {printable(node.label)}" + "  (shared)" * (node.id in shared)

    def end(arc: Arc) -> str:
        return names[arc.place] + (f" ({label})" if (label := arc_label(net, arc)) else "")

    arcs: dict[str, list[Arc]] = {}
    for arc in sorted(net.arcs, key=lambda arc: (arc.position, arc)):
        arcs.setdefault(arc.transition, []).append(arc)
    lines = [line(names[place.id], place) for place in places]
    for number, node in enumerate((node for node in nodes if node.id in net.transitions), 1):
        inputs = ", ".join(end(arc) for arc in arcs[node.id] if arc.kind != "out")
        outputs = ", ".join(end(arc) for arc in arcs[node.id] if arc.kind == "out")
        lines += [line(f"T{number}", node), f"{'':17}from {inputs}" + f" to {outputs}" * bool(outputs)]
    return lines

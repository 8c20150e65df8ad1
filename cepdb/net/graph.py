"""A net, arranged for walking against the flow of tokens."""

from collections.abc import Iterator
from functools import cached_property

from cepdb.net.model import Arc, Json, Net, Node
from cepdb.net.specs import HIDDEN_ATTRIBUTES, KeySpec, OutputSpec


class Graph:
    def __init__(self, net: Net) -> None:
        self.net = net
        self.nodes = net.places | net.transitions
        self.inputs: dict[str, list[Arc]] = {}
        self.makers: dict[str, str] = {}
        """For each place, the transition that fills it."""
        self.states: dict[str, str] = {}
        """For each transition that keeps state, the place that stands for it."""
        self.resets: dict[str, list[str]] = {}
        self._upstream: dict[str, frozenset[str]] = {}
        self._reads: dict[str, frozenset[tuple[str, str]]] = {}
        for arc in sorted(net.arcs, key=lambda arc: (arc.position, arc.place, arc.transition)):
            if arc.kind == "out":
                self.makers[arc.place] = arc.transition
            elif arc.kind == "state":
                self.states[arc.transition] = arc.place
            elif arc.kind == "reset":
                self.resets.setdefault(arc.place, []).append(arc.transition)
            else:
                self.inputs.setdefault(arc.transition, []).append(arc)

    @cached_property
    def lookups(self) -> dict[str, set[str]]:
        """Each lookup that a rule reads, with the columns."""
        found: dict[str, set[str]] = {}
        for node in self.net.transitions.values():
            for name, columns in node.spec.get("lookups", {}).items():
                found.setdefault(name, set()).update(columns)
        return found

    def upstream(self, node: str) -> frozenset[str]:
        """The node, and all that it depends on."""
        if node not in self._upstream:
            before = [arc.place for arc in self.inputs.get(node, ())] + self.resets.get(node, [])
            before += [self.makers[node]] if node in self.makers else []
            self._upstream[node] = frozenset([node]).union(*map(self.upstream, before))
        return self._upstream[node]

    def transitions(self, final: str) -> list[Node]:
        """Those of one rule."""
        return [self.nodes[node] for node in self.upstream(final) if node in self.net.transitions]

    def types(self, node: str) -> set[str]:
        """The event types and rules that a node depends on."""
        return {
            found.spec["name"] for found in map(self.nodes.__getitem__, self.upstream(node)) if found.kind == "type"
        }

    def first_type(self, node: str) -> str:
        """That of the events which come to a node by the first arc of each transition."""
        while self.nodes[node].kind != "type":
            node = self.makers.get(node) or self.inputs[node][0].place
        name: str = self.nodes[node].spec["name"]
        return name

    def reads(self, final: str) -> frozenset[tuple[str, str]]:
        """Each type with each attribute that a rule reads from it."""
        if final not in self._reads:
            reads = {(name, attribute) for name, attribute in self.output(final)["reads"]}
            for function, attribute in HIDDEN_ATTRIBUTES.items():
                if any(_calls(node.spec, function) for node in self.transitions(final)):
                    reads |= {(name, attribute) for name in self.types(final)}
            self._reads[final] = frozenset(reads)
        return self._reads[final]

    def keys_by_type(self, final: str) -> Iterator[tuple[str, KeySpec | None]]:
        """For each transition that takes the events of a type, the key by which it does."""
        for node in self.transitions(final):
            for place in (self.nodes[arc.place] for arc in self.inputs[node.id]):
                if place.kind == "type":
                    yield place.spec["name"], node.spec.get("key")

    def output(self, final: str) -> OutputSpec:
        spec: OutputSpec = self.nodes[final].spec
        return spec

    def key(self, transition: str) -> KeySpec | None:
        """The key of the first event that a transition depends on. All of a rule's events are keyed alike."""
        while "key" not in (spec := self.nodes[transition].spec):
            transition = self.makers[self.inputs[transition][0].place]
        key: KeySpec | None = spec["key"]
        return key


def _calls(spec: Json, function: str) -> bool:
    if isinstance(spec, dict):
        return any(_calls(value, function) for value in spec.values())
    return isinstance(spec, list | tuple) and (
        (len(spec) > 2 and list(spec[:2]) == [function, None]) or any(_calls(item, function) for item in spec)
    )

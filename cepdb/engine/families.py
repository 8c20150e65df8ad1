"""Which rule versions must be replayed together, and which shard has each of their keys."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from cepdb.engine.firing import Firing
from cepdb.engine.marking import Family
from cepdb.engine.values import Key
from cepdb.engine.versions import Version
from cepdb.net import Arc, Json, Net
from cepdb.net.model import spelling

BUCKETS = 256


class Graph:
    """A net, arranged for walking against the flow of tokens."""

    def __init__(self, net: Net) -> None:
        self.net = net
        self.inputs: dict[str, list[Arc]] = {}
        self.makers: dict[str, str] = {}
        self.states: dict[str, str] = {}
        self.resets: dict[str, list[str]] = {}
        self._upstream: dict[str, frozenset[str]] = {}
        for arc in sorted(net.arcs, key=lambda arc: (arc.position, arc.place, arc.transition)):
            if arc.kind == "out":
                self.makers[arc.place] = arc.transition
            elif arc.kind == "state":
                self.states[arc.transition] = arc.place
            elif arc.kind == "reset":
                self.resets.setdefault(arc.place, []).append(arc.transition)
            else:
                self.inputs.setdefault(arc.transition, []).append(arc)

    def upstream(self, node: str) -> frozenset[str]:
        """The node, and all that it depends on."""
        if node not in self._upstream:
            before = [arc.place for arc in self.inputs.get(node, ())] + self.resets.get(node, [])
            before += [self.makers[node]] if node in self.makers else []
            self._upstream[node] = frozenset([node]).union(*map(self.upstream, before))
        return self._upstream[node]

    def types(self, version: Version) -> set[str]:
        places = (self.net.places.get(node) for node in self.upstream(version.report))
        return {place.spec["name"] for place in places if place and place.kind == "type"}

    def spec(self, transition: str) -> Json:
        return self.net.transitions[transition].spec

    def key(self, transition: str) -> Json:
        """The key of the first event that a transition depends on. All of a rule's events are keyed alike."""
        while self.net.transitions[transition].kind not in ("select", "track"):
            transition = self.makers[self.inputs[transition][0].place]
        return self.spec(transition)["key"]


def keyspace_name(key: Json) -> str:
    """Keys can meet only if they have the same PER, or if equalities made them and they are of one size."""
    return "" if key is None else spelling(key["paths"]) if key["per"] else f"={len(key['paths'])}"


@dataclass(frozen=True)
class Share:
    """The part of the work that one shard does."""

    shard: int = 0
    shards: int = 1

    def has(self, bucket: int) -> bool:
        return bucket % self.shards == self.shard


def splits(family: Family) -> bool:
    return family.by_key and "" not in family.keyspaces


def bucket_of(family: Family, key: Key) -> int:
    """A stable hash, which `cepdb._bucket` computes too."""
    part = (key[0] if type(key) is tuple else key) if splits(family) else family.name
    text = str(part) if type(part) in (int, str) else ""
    return hashlib.md5(text.encode(errors="replace"), usedforsecurity=False).digest()[0]


def group(graph: Graph, versions: Sequence[Version], firing: Firing) -> list[Family]:
    """Versions are of one family if they share a running node, or if one uses the other."""
    leaders = {version.id: version.id for version in versions}

    def leader(version: int) -> int:
        while leaders[version] != version:
            leaders[version] = leaders[leaders[version]]
            version = leaders[version]
        return version

    names = {version.id: graph.spec(version.report)["name"] for version in versions}
    composed = {*names.values()} & {name for version in versions for name in graph.types(version)}
    first_users: dict[object, int] = {}
    for version in versions:
        nodes = [n for n in graph.upstream(version.report) if n in graph.net.transitions]
        ties = [(version.view.name, node) for node in nodes], composed & {names[version.id], *graph.types(version)}
        for tie in (*ties[0], *ties[1]):
            leaders[leader(version.id)] = leader(first_users.setdefault(tie, version.id))

    members: dict[int, list[Version]] = {}
    for version in versions:
        members.setdefault(leader(version.id), []).append(version)
    families = [Family(firing, found, min(names[version.id] for version in found)) for found in members.values()]
    for family in families:
        for version in family.versions:
            name = keyspace_name(graph.key(version.report))
            family.keyspace(name)
            quiet = graph.spec(version.report)["quiet"]
            # A composite event carries the PER key of its rule, but not a key made from equalities.
            if (quiet and not quiet["within_key"]) or (name.startswith("=") and names[version.id] in composed):
                family.keyspace("")
        if not family.by_key:
            gate = family.keyspace("")
            for keyspace in family.keyspaces.values():
                keyspace.gate = None if keyspace is gate else gate
    return families

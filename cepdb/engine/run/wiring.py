"""From the stored net to running operators."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.moment import Moment, Step
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Builder, Operator
from cepdb.engine.operators import KINDS
from cepdb.engine.operators.source import TypeSource
from cepdb.engine.run.family import Family
from cepdb.engine.run.grouping import Share, circle_of, group
from cepdb.net.graph import Graph


class Wiring:
    def __init__(self, moment: Moment, zones: Zones, share: Share, trace: Callable[[Step], None] | None) -> None:
        self._moment, self._zones, self._share, self._trace = moment, zones, share, trace
        self.families: list[Family] = []
        self.types: dict[str, TypeSource] = {}
        self.keyed_by: dict[str, set[str | None]] = {}
        """For each type, the attributes whose hash decides who has an event. None where a rule wants every event."""
        self.of_version: dict[int, dict[str, Operator]] = {}
        """Each version's operators, by the names under which they are saved and traced. Its final one is first."""
        self.readers: dict[str, set[Family]] = {}
        """The families that each type reaches."""

    def wire(self, graph: Graph, versions: Sequence[Version]) -> None:
        """A family that is already running, with just those versions, goes on as it is. Any other starts empty."""
        self._graph, before = graph, {tuple(family.versions): family for family in self.families}
        kins = [kin for kin in group(graph, versions) if kin.splits or self._share.has(kin.bucket_of(()))]
        self.families = [before.get(tuple(kin.versions)) or Family(kin, self._moment, self._share) for kin in kins]
        kept = {v.id: v for family in self.families if tuple(family.versions) in before for v in family.versions}
        self.of_version = {version: own for version, own in self.of_version.items() if version in kept}
        for name in self.types.keys() - {name for v in self.of_version for name in graph.types(kept[v].final)}:
            del self.types[name]
        for source in self.types.values():
            source.keep_only(kept)
        self.keyed_by, self.readers = {}, {}
        for family in self.families:
            if tuple(family.versions) not in before:
                shared = graph, self._moment, self._zones, self._trace, family.keyspaces, self.types
                self._wire(family, Builder(KINDS, *shared, _depths(graph, family.versions), versions[0]))
            for version in (version for version in family.versions if not version.stopped):
                self._note_reads(family, version)
        for source in self.types.values():
            source.connect()

    def _wire(self, family: Family, build: Builder) -> None:
        graph, circles = self._graph, dict[Hashable, dict[str, Operator]]()
        running = [version for version in family.versions if not version.stopped]
        finals: dict[Version, Operator] = {}
        for version in sorted(running, key=lambda version: build.depths[graph.output(version.final)["name"]]):
            final = graph.nodes[version.final]
            own = replace(build, version=version, built=circles.setdefault(circle_of(graph, version), {}))
            build.made.append(finals.setdefault(version, KINDS[final.kind](final, own)))
            self.of_version[version.id] = {operator.node: operator for operator in _upstream(finals[version])}
            for operator in self.of_version[version.id].values():
                operator.versions.append(version)
        for version, output in finals.items():
            if source := self.types.get(graph.output(version.final)["name"]):
                source.inputs.append(output)
        family.take_on(build.made)
        for operator in reversed(build.made):
            if operator.kind != "type":
                operator.connect()

    def _note_reads(self, family: Family, version: Version) -> None:
        graph = self._graph
        for name, attribute in graph.reads(version.final):
            self.types[name].attributes.add(attribute)
        for name, key in graph.keys_by_type(version.final):
            path = key["paths"][0] if key and family.kin.splits else []
            self.keyed_by.setdefault(name, set()).add(path[0] if len(path) == 1 else None)
        for name in graph.types(version.final):
            self.readers.setdefault(name, set()).add(family)


def _depths(graph: Graph, versions: Sequence[Version]) -> dict[str, int]:
    """Versions that overlap may even form a cycle, so this gives up in the end."""
    uses = [(graph.output(version.final)["name"], graph.types(version.final)) for version in versions]
    depths: dict[str, int] = {}
    for _ in uses:
        before = dict(depths)
        for name, types in uses:
            depths[name] = max(depths.get(name, 0), 1 + max(depths.get(used, 0) for used in types))
        if depths == before:
            break
    return depths


def _upstream(final: Operator) -> Iterator[Operator]:
    """The operators of one rule."""
    found, waiting = {final}, [final]
    while waiting:
        yield (operator := waiting.pop())
        new = [source for source in operator.inputs if source not in found and source.kind != "type"]
        found.update(new)
        waiting += new

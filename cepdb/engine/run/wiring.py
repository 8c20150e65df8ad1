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
    def __init__(
        self,
        graph: Graph,
        versions: Sequence[Version],
        moment: Moment,
        zones: Zones,
        share: Share,
        trace: Callable[[Step], None] | None,
    ) -> None:
        self._graph = graph
        self.types: dict[str, TypeSource] = {}
        self.keyed_by: dict[str, set[str | None]] = {}
        """For each type, the attributes whose hash decides who has an event. None where a rule wants every event."""
        self.of_version: dict[int, dict[str, Operator]] = {}
        """Each version's operators, by the names under which they are saved and traced. Its final one is first."""
        own = (kin for kin in group(graph, versions) if kin.splits or share.has(kin.bucket_of(())))
        self.families = [Family(kin, moment, share) for kin in own]
        for family in self.families:
            depths = _depths(graph, family.versions)
            self._wire(
                family, Builder(KINDS, graph, moment, zones, trace, family.keyspaces, self.types, depths, versions[0])
            )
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
            self._note_reads(family, version)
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

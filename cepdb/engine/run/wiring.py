"""From the stored net to running operators."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.moment import Moment, Step
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Builder, Operator
from cepdb.engine.operators import KINDS
from cepdb.engine.operators.source import TypeSource
from cepdb.engine.run.arrivals import ACKNOWLEDGEMENTS, TELLING
from cepdb.engine.run.family import Family
from cepdb.engine.run.grouping import Members, Share, depths_of, group
from cepdb.net import ANY_TYPE
from cepdb.net.graph import Graph


class Wiring:
    def __init__(
        self, moment: Moment, zones: Zones, share: Share, trace: Callable[[Step], None] | None, takes_snapshots: bool
    ) -> None:
        self._moment, self._zones, self._share, self._trace = moment, zones, share, trace
        self._takes_snapshots = takes_snapshots
        self.families: list[Family] = []
        self.types: dict[str, TypeSource] = {}
        self.reads: dict[str, set[str]] = {}
        """The attributes of each type that some rule reads."""
        self.keyed_by: dict[str, set[str | None]] = {}
        """For each type, the attributes whose hash decides who has an event. None where a rule wants every event."""
        self.of_version: dict[int, dict[str, Operator]] = {}
        """Each version's operators, by the names under which they are saved and traced. Its final one is first."""

    def wire(self, graph: Graph, running: Sequence[Version], retired: Sequence[Version]) -> None:
        """A family that is already running, with just those versions, goes on as it is. Any other starts empty."""
        self._graph, depths = graph, depths_of(graph, [*retired, *running])
        groups = [m for m in group(graph, running, retired, depths) if m.splits or self._share.has(m.bucket_of(()))]
        before = {family.members.tag: family for family in self.families}
        unchanged = {m.tag: before[m.tag] for m in groups if m.tag in before and before[m.tag].versions == m.running}
        self._let_go({version.id: version for family in unchanged.values() for version in family.versions})
        self.families = [unchanged.get(members.tag) or self._family(members, depths) for members in groups]
        self.reads, self.keyed_by = {}, {}
        for family, members in zip(self.families, groups, strict=True):
            family.members = members
            for version in (*members.running, *members.retired):
                if not version.stopped:
                    self._note_reads(members, version)
        for name, source in self.types.items():
            source.attributes = self.reads[name]
            source.connect()
        if ANY_TYPE in self.keyed_by:  # Every event is wanted, and by whichever shard any rule gives it to.
            self.keyed_by = {ANY_TYPE: set().union(*self.keyed_by.values())}
            self.reads[ACKNOWLEDGEMENTS] = set(TELLING)

    def _let_go(self, kept: Mapping[int, Version]) -> None:
        """Of all that does not serve some versions."""
        self.of_version = {version: operators for version, operators in self.of_version.items() if version in kept}
        used = {name for version in self.of_version for name in self._graph.types(kept[version].final)}
        for name in self.types.keys() - used:
            del self.types[name]
        for source in self.types.values():
            source.keep_only(kept)

    def _family(self, members: Members, depths: Mapping[str, int]) -> Family:
        graph, family = self._graph, Family(members, self._moment, self._share)
        shared = graph, self._moment, self._zones, self._trace, family.keyspaces, self.types, depths
        build, built = Builder(KINDS, *shared, members.running[0]), dict[int, dict[str, Operator]]()
        finals: dict[Version, Operator] = {}
        running = [version for version in members.running if not version.stopped]
        for version in sorted(running, key=lambda version: depths[graph.output(version.final)["name"]]):
            node, operators = graph.nodes[version.final], built.setdefault(members.sharing[version.id], {})
            final = KINDS[node.kind](node, replace(build, version=version, built=operators))
            build.made.append(finals.setdefault(version, final))
            self.of_version[version.id] = {operator.node: operator for operator in upstream(final)}
            for operator in self.of_version[version.id].values():
                operator.versions.append(version)
        for version, final in finals.items():
            if source := self.types.get(graph.output(version.final)["name"]):
                source.inputs.append(final)
            for earlier in finals.keys() & version.earlier():
                finals[earlier].precede(final)
        family.take_on(build.made, self._zones.space, self._takes_snapshots)
        for operator in reversed(build.made):
            if operator.kind != "type":
                operator.connect()
        return family

    def _note_reads(self, members: Members, version: Version) -> None:
        for name, key in self._graph.keys_by_type(version.final):
            path = key["paths"][0] if key and members.splits else []
            self.keyed_by.setdefault(name, set()).add(path[0] if len(path) == 1 else None)
            self.reads.setdefault(name, set())
        for name, attribute in self._graph.reads(version.final):
            self.reads[name].add(attribute)


def upstream(final: Operator) -> Iterator[Operator]:
    """An operator, and those of its rule that lead up to it."""
    found, waiting = {final}, [final]
    while waiting:
        yield (operator := waiting.pop())
        new = [source for source in operator.inputs if source not in found and source.kind != "type"]
        found.update(new)
        waiting += new

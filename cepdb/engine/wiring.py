"""From the stored net to running nodes: one for each node and view."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cepdb.engine import families
from cepdb.engine.choose import Choose, Chooser
from cepdb.engine.expressions import Compiler
from cepdb.engine.families import Graph, Share
from cepdb.engine.fences import Tracker
from cepdb.engine.firing import Firing, Holder, Runner
from cepdb.engine.join import Join
from cepdb.engine.marking import Family, Keyspace
from cepdb.engine.places import Place, Reset
from cepdb.engine.report import Report
from cepdb.engine.silence import Silence
from cepdb.engine.sources import Locate, Select, Source
from cepdb.engine.tokens import OP
from cepdb.engine.values import Key
from cepdb.engine.versions import EVERYTHING, Version, View
from cepdb.engine.zones import Lookup
from cepdb.net import Json
from cepdb.net.model import spelling


class Wiring:
    def __init__(self, graph: Graph, versions: Sequence[Version], firing: Firing, share: Share) -> None:
        self.graph = graph
        self.firing = firing
        self.types: dict[str, Source] = {}
        self.keyed_by: dict[str, set[str | None]] = {}
        """For each type, the attributes whose hash decides who has an event. None where a rule wants every event."""
        self.nodes: dict[tuple[str, str], Any] = {}
        self.holders: dict[tuple[str, str], Holder] = {}
        self._rule_names = {graph.spec(version.report)["name"] for version in versions}
        self.families = [
            family
            for family in families.group(graph, versions, firing)
            if families.splits(family) or share.has(families.bucket_of(family, ()))
        ]
        for family in self.families:
            if share.shards > 1 and families.splits(family):
                for keyspace in family.keyspaces.values():
                    keyspace.owns = partial(_is_in_share, share, family)
            self._wire(family)
        self.reads_ops = any(OP in source.attributes for source in self.types.values())
        compiler = Compiler(firing.zones, "UTC", EVERYTHING)
        for source in [*self.types.values(), *self.running(Source)]:
            source.index(compiler)

    def running(self, kind: type[Any]) -> list[Any]:
        return [node for node in self.nodes.values() if isinstance(node, kind)]

    def _wire(self, family: Family) -> None:
        self._family = family
        self._new: list[Any] = []
        for version in family.versions:
            if not version.stopped:
                self._report(version)
        depths: dict[str, int] = {}
        uses = {report: self.graph.types(report.version) for report in family.reports}
        for _ in family.reports:
            before = dict(depths)
            for report, types in uses.items():
                report.depth = 1 + max(depths.get(name, 0) for name in types)
                depths[report.name] = max(report.depth, depths.get(report.name, 0))
            if depths == before:
                break
        used = set().union(*uses.values())
        for report in family.reports:
            report.output = self.types[report.name] if report.name in used else None

        for node in self._new:
            if isinstance(node, Chooser):
                node.depth = node.reports[0].depth
            elif isinstance(node, Join):
                node.connect()
        for node in self._new:
            if isinstance(node, Place):
                node.connect()
        family.holders = [node for node in [*self._new, *family.reports] if isinstance(node, Holder) and node.keep >= 0]
        self.holders.update({(holder.view.name, holder.node): holder for holder in family.holders})
        choosers = [node for node in self._new if isinstance(node, Chooser)]
        remembers = any(report.quiet for report in family.reports) or any(chooser.remembers for chooser in choosers)
        family.can_patch = family.by_key and not remembers and not family.follows_matches
        if not family.holders:
            for select in self._new:
                if isinstance(select, Select):
                    select.admit = select.keyspace.admit_stateless

    def _report(self, version: Version) -> None:
        graph, spec = self.graph, self.graph.spec(version.report)
        report = Report(version, spec, self.firing)
        report.keyspace = self._keyspace(version.report)
        if spec["quiet"] and not spec["quiet"]["within_key"]:
            report.keyspace = report.quiet_keyspace = self._family.keyspace("")
        self._family.reports.append(report)
        for arc in graph.inputs[version.report]:
            chooser = self._node(version.view, graph.makers[arc.place])
            report.connect(chooser, spec["views"][graph.makers[arc.place]])
        for node in graph.upstream(version.report):
            if isinstance(runner := self.nodes.get((version.view.name, node)), Runner):
                runner.versions.append(version.id)
        for name, attribute in spec["reads"]:
            if name in self.types:
                self.types[name].attributes.add(attribute)
        specs = [graph.spec(node) for node in graph.upstream(version.report) if node in graph.net.transitions]
        if '["OP",' in spelling(specs):
            for name in graph.types(version):
                self.types[name].attributes.add(OP)

    def _node(self, view: View, node: str) -> Any:
        if (view.name, node) not in self.nodes:
            stored = self.graph.net.transitions.get(node) or self.graph.net.places[node]
            if stored.kind == "type":
                return self.types.setdefault(stored.spec["name"], Source(stored.spec["name"]))
            make: Callable[[View, str, Json], Any] = getattr(self, f"_{stored.kind}")
            self.nodes[view.name, node] = running = make(view, node, stored.spec)
            self._new.append(running)
        return self.nodes[view.name, node]

    def _inputs(self, view: View, transition: str) -> list[Any]:
        return [self._node(view, arc.place) for arc in self.graph.inputs[transition]]

    def _joins(self, view: View, transition: str) -> list[Join]:
        """Candidates pass straight from a join to its policies, so their place needs no node."""
        return [self._node(view, self.graph.makers[arc.place]) for arc in self.graph.inputs[transition]]

    def _keyspace(self, transition: str) -> Keyspace:
        return self._family.keyspace(families.keyspace_name(self.graph.key(transition)))

    def _take(self, source: Source, taker: Select | Tracker | Locate) -> None:
        source.takers.append(taker)
        if source.name:
            path: list[str] = taker.key["paths"][0] if taker.key and families.splits(self._family) else []
            self.keyed_by.setdefault(source.name, set()).add(path[0] if len(path) == 1 else None)

    def _lookup(self, source: Source, view: View, relation: str, distance: float | None) -> Lookup:
        view = EVERYTHING if view.since is None else view
        self.firing.zones.warm_up()
        return source.lookups.setdefault(
            (relation, distance, view), Lookup(self.firing.zones, relation, distance, view)
        )

    # One method for each kind of node.

    def _select(self, view: View, node: str, spec: Json) -> Select:
        select = Select(node, view, spec, self.firing, self._keyspace(node))
        self._take(self._inputs(view, node)[0], select)
        return select

    def _locate(self, view: View, node: str, spec: Json) -> Locate:
        (source,) = self._inputs(view, node)
        locate = Locate(node, view, self._lookup(source, view, spec["relation"], spec["distance"]), self.firing)
        self._take(source, locate)
        return locate

    def _zoned(self, view: View, node: str, spec: Json) -> Any:
        return self._node(view, self.graph.makers[node]).output

    def _track(self, view: View, node: str, spec: Json) -> Tracker:
        (source,) = self._inputs(view, node)
        lookup = None if spec["condition"] else self._lookup(source, view, "INSIDE", None)
        tracker = Tracker(self.graph.states[node], view, spec, lookup, self.firing, self._keyspace(node))
        self._take(source, tracker)
        self._family.follows_matches |= source.name in self._rule_names
        return tracker

    def _fence(self, view: View, node: str, spec: Json) -> Any:
        return self._node(view, self.graph.makers[node]).outlet(node, spec)

    def _events(self, view: View, node: str, spec: Json) -> Place:
        select = self._node(view, self.graph.makers[node])
        place = Place(node, view, spec, self.firing)
        place.keyspace, place.selective = select.keyspace, select.constants is not None
        select.places.append(place)
        (source,) = self._inputs(view, self.graph.makers[node])
        if source.name and source.name not in self._rule_names and not (select.key or place.selective):
            place.source = source
        for transition in self.graph.resets.get(node, ()):
            reset_spec = self.graph.spec(transition)
            compiler = Compiler(self.firing.zones, reset_spec["timezone"], view)
            reset = Reset(transition, view, reset_spec, place, compiler, select.key)
            self._inputs(view, transition)[0].resets.add(reset.fire, None if self.firing.trace else place)
        return place

    def _join(self, view: View, node: str, spec: Json) -> Join:
        return Join(node, view, spec, self._inputs(view, node), self.firing, self.graph.key(node))

    def _choose(self, view: View, node: str, spec: Json) -> Choose:
        return Choose(node, view, spec, self._joins(view, node), self.firing)

    def _silence(self, view: View, node: str, spec: Json) -> Silence:
        place = self.graph.states[node]
        return Silence(place, view, spec, self._joins(view, node), self.firing, self._keyspace(node))


def _is_in_share(share: Share, family: Family, key: Key) -> bool:
    return share.has(families.bucket_of(family, key))

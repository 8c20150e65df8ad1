"""What every final transition does: it makes a match of some events, and the event that other rules see."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

from cepdb.engine.expressions.attributes import reader
from cepdb.engine.expressions.evaluator import Evaluator, Value
from cepdb.engine.model.faults import blame
from cepdb.engine.model.match import Call, Match, Part
from cepdb.engine.model.tokens import NOTHING, PHASE, TYPE, Binding, Origin, Primitive, Token, by_batch, by_id, members
from cepdb.engine.model.values import FOREVER, SCALARS, Key, plain
from cepdb.engine.operator import Builder, Operator
from cepdb.engine.operators.decider import Decider
from cepdb.engine.operators.source import TypeSource
from cepdb.engine.operators.variables import Sides, Take, Variables, searched_zones
from cepdb.engine.state.partition import Partition
from cepdb.net import Node
from cepdb.net.specs import Expression, OutputSpec
from cepdb.space import Figure

Action = tuple[str, list[Value]]
_origin_of, _geom_of = attrgetter("origin"), attrgetter("geom")


class Output(Operator, ABC):
    """Each rule version has its own."""

    needs_history = False
    is_windowed = True

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: OutputSpec = node.spec
        self.version = build.version
        self.name = spec["name"]
        self.keyspace = build.keyspace(node)
        self.evaluator = self.evaluator_for(spec, build)
        self.absorbs = self.can_absorb(spec, build)
        self._space = build.zones.space
        self._depth, self._types = build.depths[self.name], build.types
        self.place: TypeSource | None = None
        """That of its name, if other rules use it."""
        self._names = [None if name.startswith("#") else name for name in spec["variables"]]
        self.width = len(self._names) + len(spec["zones"])
        self._has_zones = bool(spec["zones"])
        self.is_hidden = spec["hidden"]
        self._per = [(path, reader(path)) for path in spec["per"]]
        self._flat_per = None if any(path[1:] for path in spec["per"]) else [name for (name,) in spec["per"]]
        self._returns = [(name, self.compiled(value)) for name, value in spec["returns"]]
        self.actions = [(name, list(map(self.compiled, values))) for name, values in spec["actions"]]
        self._shape = self.compiled(spec["shape"]) if "shape" in spec else None
        kinds = {build.graph.nodes[join].kind for joins in spec["views"].values() for join in joins}
        take: Take = Sides(self.moment, self.take).offer if len(spec["views"]) > 1 or len(kinds) > 1 else self.take
        self.successors: list[Output] = []
        """Those of the later versions of its rule that run beside it."""
        self.predecessors: list[Output] = []
        self._deciders: list[Decider] = list(map(build.operator, spec["views"]))
        for decider, views in zip(self._deciders, spec["views"].values(), strict=True):
            decider.receivers.append(Variables(views, take, self.absorbs and len(self._deciders) == 1))

    def evaluator_for(self, spec: OutputSpec, build: Builder) -> Evaluator:
        return build.evaluator(spec["timezone"])

    def can_absorb(self, spec: OutputSpec, build: Builder) -> bool:
        """Whether a match that is like the one before may go unreported. Its evaluator has been made."""
        return False

    def compiled(self, value: Expression) -> Value:
        return self.evaluator.value(value)

    def connect(self) -> None:
        self.place = self._types.get(self.name)

    @abstractmethod
    def take(
        self, partition: Partition, events: list[Token], binding: Binding, spent: Sequence[Token], started: int
    ) -> None:
        """Take a match of the rule's pattern, as its policy chose it."""

    def precede(self, successor: Output) -> None:
        self.successors.append(successor)
        successor.predecessors.append(self)

    def tell_successors(self, events: Sequence[Token], spent: Sequence[Token]) -> None:
        """A version that is warming up must not keep what this one has used up."""
        moment, now = self.moment, self.moment.time
        if not self.version.has_begun(events, now) or self.version.has_ended(events, now):
            return
        # Not at once: the successor may have yet to meet the present event, or the present deadlines.
        after = now + 1 if moment.id == FOREVER else now
        for successor in self.successors:
            for decider in [] if successor.version.has_begun(events, now) else successor._deciders:
                moment.timers.before(after, partial(decider.spend_too, spent, now), successor)

    def match(self, key: Key, events: list[Token], binding: Binding, started: int) -> Match:
        if len(events) == 1 and ((event := events[0]).origin is None or event.origin.primitives is None):
            geom, event_ids, batch = event.geom, [event.id], event.batch
        elif events and not any(map(_origin_of, events)):  # Stored events are their own primitives.
            geom, event_ids = self._space.collect([*map(_geom_of, events)]), [*dict.fromkeys(map(by_id, events))]
            batch = max(map(by_batch, events))
        else:
            primitives = _primitives(events)
            geom, event_ids = self._space.collect([geom for _, _, geom in primitives]), [*{p[1]: 0 for p in primitives}]
            batch = max(map(by_batch, events)) if events else 0  # The keyword `default` is slow.
        attrs = self._key_attributes(events[0]) if events and self._per else {}
        try:
            if self._shape:
                geom = self._shape(binding)
            for name, value in self._returns:
                attrs[name] = self.plain(value(binding))
        except Exception as error:
            blame(error, self.versions)
            raise
        version, ended = self.version, self.moment.time
        number = version.id_for(events, ended) if version.aliases else version.id
        return Match(number, started, ended, geom, attrs, event_ids, self.parts(binding), key, [], batch)

    def calls(self, events: list[Token], binding: Binding, actions: list[Action]) -> list[Call]:
        view = self.version.view
        if view.since is not None and not view.is_recomputed:
            is_new = any(view.present.precedes(event.id, event.batch) for event in events)
            if not (is_new if events else view.present.precedes_match((), self.moment.time)):
                return []
        try:
            return [(name, [self.plain(value(binding)) for value in values]) for name, values in actions]
        except Exception as error:
            blame(error, self.versions)
            raise

    def feed_others(self, match: Match, events: list[Token], rank: list[Any]) -> None:
        """Make it an event, for the rules that use this one. They have had the past from the versions before it."""
        view, ended = self.version.view, match.ended
        if not self.place or (view.reread and not (view.is_recomputed or view.reread.precedes_match(events, ended))):
            return
        made_of = [self.name, ended, *map(Token.identity, events), *filter(None, [match.phase, match.episode])]
        if self._has_zones and not match.episode:  # The same events may have matched in another zone.
            made_of += sorted({zone for _, _, zone in match.parts if zone} - {e.zone.name for e in events if e.zone})
        primitives = _primitives(events)
        if self._shape:  # A match of this event collects its shape, and not those of its events.
            primitives = [(time, id, None if k else match.geom) for k, (time, id, _) in enumerate(primitives)]
        identity = hashlib.blake2b(repr(made_of).encode(), digest_size=12).hexdigest()
        origin = Origin(identity, match.started, (*primitives,))
        attrs = self.place.project({**match.attrs, PHASE: match.phase, TYPE: self.name})
        token = Token(ended, max(match.event_ids, default=0), match.batch, attrs, match.geom, origin=origin)
        self.moment.derived.append(((self._depth, self.name, rank), self.place, token, self.moment.event))

    def plain(self, value: Any) -> Any:
        """A value as JSON holds it."""
        if type(value) in SCALARS:
            return value
        if type(value) is list:
            return list(map(self.plain, value))
        return self._space.to_wkt(value) if isinstance(value, tuple | Figure) else plain(value)

    def _key_attributes(self, event: Token) -> dict[str, Any]:
        attrs: dict[str, Any] = {}
        if self._flat_per:
            for name in self._flat_per:
                attrs[name] = event.attrs.get(name)
            return attrs
        for path, read in self._per:
            inner = attrs
            for step in path[:-1]:
                inner = inner.setdefault(step, {}) if type(inner.get(step, {})) is dict else {}
            inner[path[-1]] = read(event)
        return attrs

    def parts(self, binding: Binding) -> list[Part]:
        parts: list[Part] = []
        for name, bound in zip(self._names, binding):  # noqa: B905 - the zones come after, and the keyword is slow
            if bound is NOTHING:
                continue
            for event in (bound,) if type(bound) is Token and bound.seq else members(bound):
                for zone in (event.zone.name,) if event.zone else self._shared_zones(binding):
                    if event.origin is None or event.origin.primitives is None:
                        parts.append((name, event.id, zone))
                    else:
                        parts += [(name, event_id, zone) for event_id in {p[1]: 0 for p in event.origin.primitives}]
        return parts

    def _shared_zones(self, binding: Binding) -> Iterable[str | None]:
        """Those of several events together. They are listed with each event that has none of its own."""
        if self._has_zones and (searched := searched_zones(binding[len(self._names) : self.width])):
            return sorted({zone.name for zone in searched})
        return (None,)


def _primitives(events: list[Token]) -> list[Primitive]:
    """The stored events that some events are made of, in order and once each.

    A match's SHAPE stands as the geometry of its first event, so an event is listed again for each further geometry.
    """
    primitives: list[Primitive] = []
    may_repeat = False
    for event in events:
        primitives += event.primitives()
        may_repeat = may_repeat or event.origin is not None
    if may_repeat and len(primitives) > 1:
        located = {primitive[1] for primitive in primitives if primitive[2] is not None}
        distinct = dict.fromkeys(p for p in primitives if p[2] is not None or p[1] not in located)
        return sorted(distinct, key=itemgetter(0, 1))
    return primitives

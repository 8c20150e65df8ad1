"""The one interface of every kind of node. Running, saving and repairing know nothing else of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, ParamSpec, TypeVar

from cepdb.engine.expressions.evaluator import Evaluator
from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.moment import Moment, Step
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.past import Anchor, Memory, Past, Question
from cepdb.engine.state.partition import Keyspace, Partition, keyspace_name
from cepdb.net import Json, Node
from cepdb.net.graph import Graph

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Reach(NamedTuple):
    """How far the effect of one event goes."""

    window: int = 0
    """How long after an input it may change the output."""
    anchored: bool = False
    """Whether it has state that no window bounds, and so answers `look_back` and `look_ahead`."""
    keeps_keys: bool = False
    """Whether its answers need to know when each key began."""
    remembers: bool = False
    """Whether it decides by the memories of its matches, so that an effect lasts until those agree again."""
    endless: bool = False
    """Whether a replay cannot tell that an effect has ended."""
    recalls: int = 0
    """For how long it needs the stored matches."""
    crosses_keys: bool = False

    @property
    def echo(self) -> int:
        """For how long, once its window is over, the memories must agree to show that an effect has ended."""
        if self.endless or (self.remembers and self.anchored):
            return FOREVER
        return self.window + self.recalls + 1 if self.remembers else 0


class Saved(NamedTuple):
    """A piece of an operator's state for one key."""

    tokens: Sequence[Token] = ()
    """The events that it holds. They are listed in `cepdb.tokens`, and retention spares them."""
    own: Json = None
    deadlines: Mapping[Operator, Sequence[int]] = {}
    """Those that each operator waits out for its sake. They are only for show."""


class Operator:
    """A place or a transition, running for some rule versions. Making one subscribes it to its inputs.

    Its state for a key is `partition[self]`, which must be absent when there is none.
    """

    holds = False
    """Whether it ever has state."""
    begins = False
    """Whether it has a `begin` or a `conclude`."""
    keep = FOREVER
    """How long after its time a token can be of use."""
    extent = 0
    """A figure for all its keys that only grows, and which is saved. It is -1 if it is not known."""
    keyspace: Keyspace

    def __init__(self, node: Node, build: Builder) -> None:
        self.node = build.graph.states.get(node.id, node.id)
        """What its state is saved under, and its steps are told under."""
        self.kind = node.kind
        self.heritage: object = None
        """Unless None, a rule's next version takes over its state, in an operator for which this is the same."""
        self.reach = self.reach_of(node.spec)
        self.moment = build.moment
        self.versions: list[Version] = []
        self.inputs: list[Operator] = build.inputs(node)
        self.deciding_from = -FOREVER
        """In a replay, its output is of no use before this time."""
        self._starts: Mapping[Key, int] = {}
        self._trace = build.trace

    @classmethod
    def reach_of(cls, spec: Any) -> Reach:
        return Reach()

    def connect(self) -> None:
        """Called once its family is built, and before its inputs are."""

    # Running

    def prepare(self, batch: list[Token]) -> None:
        """Do what can be done at once for the stored events of a batch that may reach it."""

    def begin(self, earliest: int | None, not_before: int) -> None:
        """Called before each batch, with the time of the earliest event of any type."""

    def conclude(self) -> None:
        """Called after each batch's events, and after its deadlines."""

    def evict(self, partition: Partition, horizon: int) -> int | None:
        """Drop what nothing after `horizon` can use. If there was any, return until when it was of use."""
        return None

    def count(self, partition: Partition) -> int:
        """The tokens that it holds for a key."""
        return 1

    # Saving

    def save(self, partition: Partition) -> Iterable[Saved]:
        raise NotImplementedError

    def load(self, partition: Partition, saved: Saved) -> None:
        """Add a piece, and wait for its deadlines again."""
        raise NotImplementedError

    # Replay

    def look_back(self, past: Past, questions: Sequence[Question]) -> Sequence[Anchor]:
        """From when it must be replayed, to be right from each question's time."""
        raise NotImplementedError

    def look_ahead(self, past: Past, questions: Sequence[Question]) -> Sequence[Anchor]:
        """Until when it must be replayed, if its input differs up to each question's time."""
        raise NotImplementedError

    def resume(self, past: Past) -> None:
        """Get ready to be replayed."""
        self._starts = past.starts(self)
        self.deciding_from = min(self._starts.values())

    def is_muted(self, key: Key) -> bool:
        """Whether a replay is still only warming the key up. What remembers must then decide nothing."""
        return self.moment.time < self._starts.get(key, self.deciding_from)

    def memories(self, past: Past, since: int) -> Iterator[Memory]:
        """What it and its rules' earlier versions decided, from some time until a replay lets it decide again."""
        versions = [number for version in self.versions for number in (version.id, *version.lineage)]
        for memory in past.history.memories(versions, (since, max(self._starts.values())), past.keys):
            if memory.time < self._starts.get(memory.key, self.deciding_from):
                yield memory

    # Tracing

    def note(self, what: str, key: Key, events: Iterable[Token], detail: Any = None) -> None:
        """Tell `cepdb why` of a step. For those that most events take, `Builder.traced` spares the call."""
        if self._trace:
            self._trace(Step(self.moment.time, key, what, self.node, tuple(events), detail))


class Taker(Operator, ABC):
    """A transition with one input place, which takes each event as it comes."""

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        view = build.version.view
        self.sees = view.sees
        self.sees_from_id = view.mark.event_id if view.mark.batch == 0 else float("inf")
        """Above this id there is no need to ask `sees`."""

    @abstractmethod
    def fire(self, token: Token, enabled: list[Any]) -> None:
        """Add to `enabled` the arcs that the token enables, each with a partition and a token."""


@dataclass
class Builder:
    """Makes the operators of the rule versions that share tokens: one for each node."""

    kinds: Mapping[str, type[Operator]]
    graph: Graph
    moment: Moment
    zones: Zones
    trace: Callable[[Step], None] | None
    keyspaces: Mapping[str, Keyspace]
    types: dict[str, Any]
    """The place of each event type, which all the builders of an engine share."""
    depths: Mapping[str, int]
    """For the name of each rule in the family, how many rules deep it is."""
    version: Version
    """The one being built."""
    built: dict[str, Operator] = field(default_factory=dict)
    made: list[Operator] = field(default_factory=list)
    """Those of all the builders of a family, each after its inputs."""

    def operator(self, node: str) -> Any:
        """A place that only passes on what a transition gives has no operator but that transition's."""
        stored = self.graph.nodes[node]
        if node in self.graph.makers and stored.kind not in self.kinds:
            return self.operator(self.graph.makers[node])
        known, name = (self.types, stored.spec["name"]) if stored.kind == "type" else (self.built, node)
        if name not in known:
            known[name] = self.kinds[stored.kind](stored, self)
            self.made.append(known[name])
        return known[name]

    def inputs(self, node: Node) -> list[Any]:
        """A transition's by the position of their arcs, or the one of a place."""
        before = [arc.place for arc in self.graph.inputs.get(node.id, ())]
        return list(map(self.operator, [self.graph.makers[node.id]] if node.id in self.graph.makers else before))

    def keyspace(self, node: Node) -> Keyspace:
        return self.keyspaces[keyspace_name(self.graph.key(node.id))]

    def rank(self, node: Node) -> int:
        """That of its deadlines: after those of the rules that it uses. The next number is free for its own rule."""
        return 2 * max(self.depths.get(name, 0) for name in self.graph.types(node.id))

    def evaluator(self, timezone: str) -> Evaluator:
        return Evaluator(self.zones, self.moment, timezone, self.version.view)

    def traced(
        self, function: Callable[Arguments, Result], tell: Callable[Arguments, object]
    ) -> Callable[Arguments, Result]:
        """The function, which under a trace first calls `tell` with its arguments. A trace never changes the plan."""
        if self.trace is None:
            return function

        def telling(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
            tell(*arguments, **named)
            return function(*arguments, **named)

        return telling

"""The one interface of every kind of node. Running, saving and repairing know nothing else of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from cepdb.engine.expressions.counts import Counts
from cepdb.engine.expressions.evaluator import Evaluator
from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.events import Events
from cepdb.engine.model.match import Match
from cepdb.engine.model.moment import Moment, Step
from cepdb.engine.model.tokens import Token, copy
from cepdb.engine.model.values import FOREVER, Key, Time
from cepdb.engine.model.versions import Version
from cepdb.engine.state.partition import Keyspace, Partition, keyspace_name
from cepdb.net import Json, Node
from cepdb.net.graph import Graph
from cepdb.net.specs import Expression

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

Marks: TypeAlias = NDArray[np.int64]
"""A number for each event. Two events are *alike* to a transition if their marks are equal, and none is ALWAYS."""
ALWAYS = -1


class Reach(NamedTuple):
    """How far the effect of one event goes. It is all that repair needs to know of an operator."""

    window: int = 0
    """How long after an input it may change the output."""
    is_unbounded: bool = False
    """Whether it has state that no window bounds. The engine then keeps snapshots, from which a replay can start."""
    crosses_keys: bool = False
    """Whether it keeps one state for all the keys of its input."""
    spans_keys: bool = False
    """Whether it does so ahead of the rule's keyed operators, and so in the keyspace CONTEXT."""


class Saved(Struct, gc=False):
    """A piece of an operator's state for one key."""

    tokens: Sequence[Token] = ()
    """The events that it holds. They are listed in `cepdb.tokens`, and retention spares them."""
    data: Json = None
    """The rest, which only the operator reads. It must be the same in every run, and so must hold no `seq`."""
    draws_from: int = -FOREVER
    """From what time `data` may hold values of events other than the tokens. `forget` goes by it."""
    zones: Sequence[int] = ()
    """The ids of the zones that `data` names. Retention spares their last shapes."""
    deadlines: Mapping[Operator, Sequence[int]] = MappingProxyType({})
    """Those that each operator waits out for its sake, for `cepdb.deadlines`."""


class Open(NamedTuple):
    """An episode that has not ended."""

    key: Json
    zone: str | None
    match: Match
    """Its report so far, with the phase `open` and the time of its latest match."""


class Bequest(NamedTuple):
    """The state that an operator takes, at the takeover, from a different one in the rule's version before."""

    node: str
    is_enough: bool
    """If not, it must also read all the stored events first."""


class Operator:
    """A place or a transition, running for some rule versions.

    The engine calls it in this order:
    1. `reach_of`, before any is made, to decide which rules are repaired together.
    2. The constructor, after those of its inputs. It subscribes to them.
    3. `connect`, once its whole family is made.
    4. `load`, for each piece that a key had saved.
    5. For each batch: `begin`, `prepare`, what it subscribed and the timers that it set, and `advance`.
    6. Between events: `evict`, `count`, `save`, `show` and `undecided`. A replay may also replace a key's
       state through `load`.

    Its state for a key is `partition[self]`, which must be absent when there is none, and must follow from the key's
    events alone. It may change only after `Keyspace.admit`, or with `Keyspace.touch`. A timer may outlive the state
    for which it was set, and must then do nothing.
    """

    holds = False
    """Whether it ever has state."""
    counts_from_earliest = False
    """Whether its state depends on when the earliest event of any type was."""
    begins = False
    """Whether it has a `begin` or an `advance`."""
    needs_history = True
    """If it is unbounded, and new in a version of a rule: whether it must read all the stored events first."""
    inherits = False
    """Whether it has an `inherit`."""
    keep = FOREVER
    """How long after its time a token can be of use."""
    absorbs = False
    """Whether an event that is like its key's last may give nothing here, and only take that one's place."""
    is_windowed = False
    """Whether it works the same if the places before it are emptied, and filled again from their window."""
    keyspace: Keyspace

    def __init__(self, node: Node, build: Builder) -> None:
        self.node = build.graph.states.get(node.id, node.id)
        """What its state is saved under, and its steps are told under."""
        self.kind = node.kind
        self.reach = self.reach_of(node, build.graph)
        self.moment = build.moment
        self.versions: list[Version] = []
        self.inputs: list[Operator] = build.inputs(node)
        self.deciding_from = -FOREVER
        """In a replay, its output is of no use before this time."""
        self._trace = build.trace
        self.counts = build.counts = Counts()
        self.reported = 0
        """The matches of a final transition, since the counts were last taken."""

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        return Reach()

    def connect(self) -> None:
        """Called once its family is built, and before its inputs are."""

    # Running

    def prepare(self, batch: list[Token]) -> None:
        """Do what can be done at once for the stored events of a batch that may reach it."""

    def begin(self, earliest: int | None) -> None:
        """Called before each batch, with the time of the earliest event of any type."""

    def advance(self) -> None:
        """Called when the clock has moved, before the timers up to it fire."""

    def evict(self, partition: Partition, horizon: int) -> int | None:
        """Drop what nothing after `horizon` can use. If there was any, return until when it was of use."""
        return None

    def count(self, partition: Partition) -> int:
        """The tokens that it holds for a key."""
        return 1

    # Sieves: see docs/internals.md. With these defaults, an operator is fed every event that it would be without them.

    def calm_until(self, partition: Partition, source: Operator, token: Token) -> int:
        """A key for which it has state has had a stored event. Until when further ones with its marks give nothing.

        The last of those must leave the state that all of them would, given `repeat`. It must have no deadline for
        the key before that time. One that `absorbs` an event must have state after it, or it would not be asked.
        """
        return -FOREVER

    def repeat(self, partition: Partition, token: Token, count: int) -> None:
        """So many events like the one that has just been fed came before it, and were not."""

    # Saving

    def save(self, partition: Partition) -> Iterable[Saved]:
        raise NotImplementedError

    def load(self, partition: Partition, saved: Saved) -> None:
        """Add a piece, and wait for its deadlines again."""
        raise NotImplementedError

    def precede(self, successor: Any) -> None:
        """A rule's final transition is told that of each later version that runs beside it."""

    def succeed(self, graph: Graph, final: str, time: int) -> Bequest | None:
        """If it is unbounded, and new: the version with some final transition runs until a time. What does it leave?"""
        return None

    def take_over(self, source: Operator, keys: Collection[Key], time: int) -> None:
        """Give some keys the state that its like has for them in the rule's version before."""
        for key in keys:
            if key in self.keyspace and self.keyspace[key].pop(self, None) is not None:
                self.keyspace.touch(self.keyspace[key], time)
        self.copy(source, keys, time)

    def inherit(self, sources: Iterable[Operator], keys: Collection[Key] | None, time: int) -> None:
        """Take the parts of its state that any operator of the version before has too, for some keys or for all."""

    def copy(self, source: Operator, keys: Collection[Key], time: int) -> None:
        for old in map(source.keyspace.get, keys):
            if old and source in old:
                partition = self.keyspace.partition(old.key, old.first)
                partition.raise_seen(time)
                self.keyspace.touch(partition, time)
                for saved in source.save(old):
                    self.load(partition, structs.replace(saved, tokens=list(map(copy, saved.tokens))))

    def show(self, partition: Partition) -> Iterable[Open]:
        """What it has open for a key, as the rows of `cepdb.episodes`."""
        return ()

    def undecided(self, partition: Partition, only_stuck: bool = False) -> Sequence[int]:
        """For each match that it would report if a key had no more events, the time of its last, in order.

        With `only_stuck`, those that are complete and kept back without a bound, as far as a quick look finds them.
        """
        return ()

    # Tracing

    def steps_left(self, partition: Partition, clock: int) -> Iterable[Step]:
        """What `cepdb why` should say of its state at the end, apart from its tokens and deadlines."""
        return ()

    def note(self, what: str, key: Key, events: Iterable[Token], detail: Any = None) -> None:
        """Tell `cepdb why` of a step. For those that most events take, `Builder.traced` spares the call."""
        if self._trace:
            self._trace(Step(self.moment.time, key, what, self.node, tuple(events), detail))


class Taker(Operator, ABC):
    """A transition with one input place, which takes each event as it comes."""

    sifts = False
    """Whether it has a `sift`."""
    sifts_slowly = False
    """Whether that tries some test on each event by itself."""
    turns_away = False
    """Whether that is likely to mark many events 0."""
    overwrites = False
    """Whether every event that it takes makes it forget the one before, and it takes all that have a position.

    It can still ask for the event before, at both ends of a run of alike events, by giving them a mark below ALWAYS.
    """
    tests: Sequence[Expression] = ()
    """It does nothing with an event that fails one of these."""
    time: type[Time] = Time
    """How those read a time."""

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        view = build.version.view
        self.sees = view.sees
        self.sees_from_id = view.mark.event_id if view.mark.batch == 0 else float("inf")
        """Above this id there is no need to ask `sees`."""

    @abstractmethod
    def fire(self, token: Token, enabled: list[Any]) -> None:
        """Add to `enabled` the arcs that the token enables, each with a partition and a token."""

    def sift(self, events: Events) -> list[Marks]:
        """One or more marks for each stored event of a batch. A mark may be other than ALWAYS only if it `absorbs`, or
        if it is 0. It must do nothing at all with an event whose marks are all 0.
        """
        raise NotImplementedError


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
    """For the name of each rule, how many rules deep it is."""
    version: Version
    """The one being built."""
    built: dict[str, Operator] = field(default_factory=dict)
    made: list[Operator] = field(default_factory=list)
    """Those of all the builders of a family, each after its inputs."""
    counts: Counts = field(default_factory=Counts)
    """Those of the operator that is being made."""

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
        return Evaluator(self.zones, self.moment, timezone, self.version.view, self.counts)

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

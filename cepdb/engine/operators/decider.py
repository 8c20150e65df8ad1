"""What a policy and a silence have in common: they gather the candidates of a moment, and decide when all are in."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from cepdb.engine.model.tokens import NOTHING, Binding, Token, by_seq
from cepdb.engine.operator import Builder, Operator
from cepdb.engine.operators.arcs import Reaction
from cepdb.engine.operators.join.join import Age, Candidate, Join
from cepdb.engine.state.partition import Partition
from cepdb.net import Node


class Receiver(Protocol):
    """What takes the matches that are decided. `Variables` says what the calls mean."""

    absorbs: bool

    def receive(
        self,
        partition: Partition,
        candidates: list[Candidate],
        events: list[Token],
        spent: Sequence[Token],
        started: int,
    ) -> None: ...

    def lone_reaction(self, join: Join) -> Reaction: ...


class Decider(Operator, ABC):
    takes_oldest = False

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        self.joins: list[Join] = build.inputs(node)
        self.keyspace = build.keyspace(node)
        self.rank = build.rank(node)
        self.receivers: list[Receiver] = []
        self._offered: list[Candidate] = []
        self._offered_at = Partition((), 0, 0), NOTHING
        for join in self.joins:
            join.listeners.append(self)

    def offer(self, partition: Partition, join: Join, bindings: list[Binding]) -> None:
        if not self._offered:
            self._offered_at = partition, self.moment.event
            self.moment.undecided.append(self._decide)
        for binding in bindings:
            self._offered.append(Candidate(join.events(binding), [(join, binding)]))

    def lone_reactions(self, join: Join) -> list[Reaction]:
        return [lambda partition, token: self.offer(partition, join, [[token]])]

    @abstractmethod
    def choose(self, partition: Partition, oldest_first: list[Candidate]) -> None: ...

    def spend_too(self, events: Sequence[Token], time: int) -> None:
        """Use up the events that an earlier version of the rule has just used up."""

    def _decide(self) -> None:
        offered, self._offered = self._offered, []
        partition, self.moment.event = self._offered_at
        self.choose(partition, _distinct(offered) if len(offered) > 1 else offered)


def age(candidate: Candidate) -> Age:
    """Oldest first. A relation of several events to a zone variable gives the same events once for each zone."""
    join, binding = candidate.bindings[0]
    seqs, searched = tuple(map(by_seq, candidate.events)), binding[join.size : join.width_without_blockers]
    return seqs, tuple([token.zone.name for token in searched if token.zone]) if searched else ()


def newest(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: [event.seq for event in reversed(candidate.events)])


def _distinct(offered: list[Candidate]) -> list[Candidate]:
    distinct: dict[Age, Candidate] = {}
    for candidate in offered:
        if (known := distinct.setdefault(age(candidate), candidate)) is not candidate:
            known.bindings += candidate.bindings
    return [distinct[key] for key in sorted(distinct)]

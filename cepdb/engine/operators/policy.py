"""The policies: which of one moment's candidates are reported, and what that uses up."""

from collections.abc import Sequence

from cepdb.engine.model.tokens import Token, by_seq
from cepdb.engine.model.values import FOREVER
from cepdb.engine.operator import Builder, Reach
from cepdb.engine.operators.arcs import Reaction
from cepdb.engine.operators.decider import Decider, newest
from cepdb.engine.operators.join.join import Candidate, Join
from cepdb.engine.operators.join.wait import Wait
from cepdb.engine.state.partition import Partition
from cepdb.net import ANY_TYPE, Node
from cepdb.net.graph import Graph
from cepdb.net.specs import PolicySpec


class Policy(Decider):
    needs_history = False  # What was used up before a version took over, the version before tells it.

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: PolicySpec = node.spec
        self._policy, self._consumes = spec["policy"], spec["consumes"]
        self.is_windowed = not self.reach.is_unbounded
        self._version = build.version
        self.takes_oldest = self._policy == "CHRONICLE"
        self._places = [place for join in self.joins for place in join.places[: join.size] if place.private]
        self._regrouping = [join for join in self.joins if self._consumes and isinstance(join, Wait) and join.regroups]
        for join in self._regrouping:
            join.expect_losses_to(self.joins)

    @property
    def absorbs(self) -> bool:  # type: ignore[override]
        return self._policy == "ALL" and len(self.joins) == 1 and all(receiver.absorbs for receiver in self.receivers)

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        """What one match uses up decides the next, and so on without end."""
        return Reach(is_unbounded=node.spec["consumes"] or node.spec["policy"] == "CONTINUOUS")

    def lone_reactions(self, join: Join) -> list[Reaction]:
        """Where no event can be offered twice, there is nothing to wait for."""
        sources = [join.places[0].select.source for join in self.joins if join.is_lone]
        origins = {s if s.is_derived else s.of_type.name for s in sources}
        if self._policy == "ALL" and len(origins) == len(self.joins) and (ANY_TYPE not in origins or len(origins) == 1):
            return [receiver.lone_reaction(join) for receiver in self.receivers]
        return super().lone_reactions(join)

    def choose(self, partition: Partition, oldest_first: list[Candidate]) -> None:
        if self._policy == "ALL":
            for candidate in oldest_first:
                for receiver in self.receivers:
                    receiver.receive(partition, [candidate], candidate.events, (), candidate.events[0].time)
            return
        now = self.moment.time
        if now < self._version.takes_over_at and not self._version.has_begun(oldest_first[-1].events, now):
            return
        matches = self._matches(oldest_first)
        if self._trace:
            chosen = {id(candidate) for match in matches for candidate in match}
            for candidate in oldest_first:
                if id(candidate) not in chosen:
                    self.note("passed over", partition.key, candidate.events, self._policy)
        for candidates in matches:
            events = candidates[0].events
            if len(candidates) > 1:
                events = sorted({e.seq: e for candidate in candidates for e in candidate.events}.values(), key=by_seq)
            spent = events if self._consumes else events[:1] if self.reach.is_unbounded else []
            for receiver in self.receivers:
                receiver.receive(partition, candidates, events, spent, events[0].time)
            for event in spent:
                self._spend(partition, event)
            if self._consumes:
                self.note("consumed", partition.key, spent)
                for join in self._regrouping:
                    join.regroup(partition, spent)

    def spend_too(self, events: Sequence[Token], time: int) -> None:
        if not self.reach.is_unbounded:
            return
        for place in self._places:
            for event in events:
                key = place.select.key_of(event)
                held = self.keyspace[key].get(place, ()) if key in self.keyspace else ()
                # The other version's fence event is another token, which has the same identity.
                found = [token for token in held if token.id == event.id and token.identity() == event.identity()]
                if found and (partition := self.keyspace[key]).seen != FOREVER:
                    partition.raise_seen(time, 0)
                    self.keyspace.touch(partition, time)
                    self._spend(partition, found[0])

    def _spend(self, partition: Partition, event: Token) -> None:
        for place in self._places:
            if token := place.token_of(partition, event.seq):
                if self._consumes or any(join.only_first(place) for join in self.joins):
                    place.remove(partition, token)
                else:
                    token.has_started = True

    def _matches(self, oldest_first: list[Candidate]) -> list[list[Candidate]]:
        """The candidates of each match. Those with a replaced or consumed event were never found."""
        if self._policy == "RECENT":
            return [[newest(oldest_first)]]
        if self._policy == "CHRONICLE":
            return [oldest_first[:1]]
        if self._policy == "CUMULATIVE":
            return [oldest_first]
        by_first: dict[int, list[Candidate]] = {}
        for candidate in oldest_first:
            if not candidate.events[0].has_started:
                by_first.setdefault(candidate.events[0].seq, [candidate])
        return list(by_first.values())

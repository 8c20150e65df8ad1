"""The policies: which of one moment's candidates are reported, and what that uses up."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from cepdb.engine.firing import Firing, Runner
from cepdb.engine.join import Join
from cepdb.engine.marking import Partition
from cepdb.engine.shelf import by_seq
from cepdb.engine.tokens import Binding, Token
from cepdb.engine.values import FOREVER
from cepdb.engine.versions import View
from cepdb.net import Json

if TYPE_CHECKING:
    from cepdb.engine.report import Report


class Candidate(Struct):
    """One set of events, with every binding that gives it."""

    events: list[Token]
    bindings: list[tuple[Join, Binding]]


class Decision(Struct):
    """A match, as all the rules that share a policy get it."""

    events: list[Token]
    candidates: list[Candidate]
    spent: list[Token]
    """The events that it consumed, or under CONTINUOUS REUSE the one that started it."""
    started: int


class Chooser(Runner, ABC):
    """A transition that gathers the candidates of a moment, and decides when all are in."""

    takes_oldest = False
    remembers = False
    """Whether what it decides depends on what it decided before, however long ago."""

    def __init__(self, node: str, view: View, joins: list[Join], firing: Firing) -> None:
        Runner.__init__(self, node, view)
        self.firing = firing
        self.joins = joins
        self.reports: list[Report] = []
        self.depth = 0
        self.reach = max(join.reach for join in joins)
        self.deciding_from = -FOREVER
        self._offered: dict[tuple[int, ...], Candidate] = {}
        for join in joins:
            join.choosers.append(self)

    def offer(self, partition: Partition, join: Join, bindings: list[Binding]) -> None:
        offered = self._offered
        if not offered and bindings:
            self.firing.undecided.append((self, partition))
        for binding in bindings:
            events = join.events(binding)
            if known := offered.get(seqs := tuple(map(by_seq, events))):
                known.bindings.append((join, binding))
            else:
                offered[seqs] = Candidate(events, [(join, binding)])

    def decide(self, partition: Partition) -> None:
        offered, self._offered = self._offered, {}
        self._choose(
            partition, [offered[seqs] for seqs in sorted(offered)] if len(offered) > 1 else [*offered.values()]
        )

    def expire(self, partition: Partition, subject: Any, due: int) -> None:
        """Offer the candidates that one event started."""
        join, slot, first = subject
        is_held = join.places[slot].own(partition, first.seq) is first
        if is_held and self._admit(partition, due) and due >= max(self.deciding_from, join.deciding_from):
            self.firing.zones.event = first
            self.offer(partition, join, join.started_by(slot, partition, first))

    @abstractmethod
    def _choose(self, partition: Partition, oldest_first: list[Candidate]) -> None: ...

    def _admit(self, partition: Partition, due: int) -> bool:
        """Make a deadline the key's latest moment."""
        self.firing.decided = max(self.firing.decided, due)
        self.firing.frontier = max(self.firing.frontier, due)
        return partition.keyspace.admit(partition.key, due) is not None

    def _report(self, partition: Partition, decision: Decision) -> None:
        for report in self.reports:
            report.fire(self, partition, decision)


def newest(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: [event.seq for event in reversed(candidate.events)])


class Choose(Chooser):
    def __init__(self, node: str, view: View, spec: Json, joins: list[Join], firing: Firing) -> None:
        super().__init__(node, view, joins, firing)
        self.policy: str = spec["policy"]
        self.consumes: bool = spec["consumes"]
        self.takes_oldest = self.policy == "CHRONICLE"
        self.remembers = self.consumes or self.policy == "CONTINUOUS"
        self.spent: set[str] = set()
        """In replay, the events that matches before its start have used up."""
        self._places = [place for join in joins for place in join.places[: join.size] if place.private]
        if self.remembers:
            for place in self._places:
                place.chooser = self

    def spend(self, partition: Partition, event: Token) -> None:
        for place in self._places:
            if token := place.own(partition, event.seq):
                if self.consumes or any(join.only_first(place) for join in self.joins):
                    place.remove(partition, token)
                else:
                    token.note = True

    def _choose(self, partition: Partition, oldest_first: list[Candidate]) -> None:
        if self.firing.time < self.deciding_from:
            return
        if self.policy == "ALL":
            for candidate in oldest_first:
                self._report(partition, Decision(candidate.events, [candidate], [], candidate.events[0].time))
            return
        matches = self._matches(oldest_first)
        if self.firing.trace:
            for candidate in oldest_first:
                if not any(candidate in match for match in matches):
                    self.firing.note("passed over", self, partition.key, candidate.events, self.policy)
        for candidates in matches:
            events = candidates[0].events
            if len(candidates) > 1:
                events = sorted({e.seq: e for candidate in candidates for e in candidate.events}.values(), key=by_seq)
            spent = events if self.consumes else events[:1] if self.remembers else []
            self._report(partition, Decision(events, candidates, spent, events[0].time))
            for event in spent:
                self.spend(partition, event)
            if self.consumes and self.firing.trace:
                self.firing.note("consumed", self, partition.key, spent)

    def _matches(self, oldest_first: list[Candidate]) -> list[list[Candidate]]:
        """The candidates of each match. Those with a replaced or consumed event were never found."""
        if self.policy == "RECENT":
            return [[newest(oldest_first)]]
        if self.policy == "CHRONICLE":
            return [oldest_first[:1]]
        if self.policy == "CUMULATIVE":
            return [oldest_first]
        by_first: dict[int, list[Candidate]] = {}
        for candidate in oldest_first:
            if not candidate.events[0].note:
                by_first.setdefault(candidate.events[0].seq, [candidate])
        return list(by_first.values())

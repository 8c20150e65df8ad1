"""The transition that finds the candidates of one branch."""

from __future__ import annotations

from functools import cached_property, partial
from itertools import combinations
from typing import Protocol

from msgspec import Struct

from cepdb.engine.model.faults import blame
from cepdb.engine.model.tokens import NOTHING, Binding, Token, by_seq, first_seq, members
from cepdb.engine.model.values import FOREVER
from cepdb.engine.model.windows import Window
from cepdb.engine.operator import Builder, Operator, Reach
from cepdb.engine.operators.arcs import Reaction, Turn
from cepdb.engine.operators.join.meter import UNMETERED, Meter
from cepdb.engine.operators.join.plan import Planner
from cepdb.engine.operators.join.search import Scope, Search, TooMuchWorkError
from cepdb.engine.operators.place import Place
from cepdb.engine.state.partition import Partition
from cepdb.net import Node
from cepdb.net.graph import Graph
from cepdb.net.specs import Expression, JoinSpec, PatternSpec

_TRIES_FOR_EACH_MATCH = 20
"""A search may try this many tokens for each match that the limit allows."""

Age = tuple[tuple[int, ...], tuple[str, ...]]


class Candidate(Struct, gc=False):
    """One set of events in the same zones, with every binding that gives it."""

    events: list[Token]
    bindings: list[tuple[Join, Binding]]


class Listener(Protocol):
    """A transition that takes a join's candidates."""

    takes_oldest: bool
    rank: int

    @property
    def absorbs(self) -> bool: ...

    def offer(self, partition: Partition, join: Join, bindings: list[Binding]) -> None: ...

    def lone_reactions(self, join: Join) -> list[Reaction]:
        """What to do with each event of a join that `is_lone`."""


class Join(Operator):
    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: JoinSpec = node.spec
        self.places: list[Place] = build.inputs(node)
        self.keyspace = build.keyspace(node)
        self.listeners: list[Listener] = []
        self.size = len(spec["members"])
        self.width_without_blockers = self.size + len(spec["zones"])
        self._width = _width(spec)
        self.spec, self._window = spec, Window(spec)
        evaluator, key = build.evaluator(spec["timezone"]), build.graph.key(node.id)
        pattern: JoinSpec = {**spec, "tests": _tests(spec)}
        self._planner = Planner(pattern, self.places, evaluator, key, self, build)
        self._budget = self.moment.limits.matches * _TRIES_FOR_EACH_MATCH
        self.meter: Meter = self.moment.meters.setdefault(build.version.id, Meter(self.moment))
        self.is_lone = self._width == 1 and not (spec["members"][0]["held"] or spec["tests"] or spec["window"])
        """Whether each event that reaches it is a candidate by itself."""
        self.is_windowed = not (spec["deadline"] or self.holds or self.reach.is_unbounded)
        self.anchors: list[int] = []
        """The slots in which a new event is tried."""
        self.hold_inputs()
        for place in self.places:
            place.slots += 1
        sources = [place.select.source for place in self.places]
        for member, place in zip(spec["members"], self.places, strict=False):
            if place.private:
                place.followers = [self.places[slot] for slot in member["followers"] if spec["members"][slot]["held"]]
                derived = [sources[slot] for slot in member["followers"] if sources[slot].is_derived]
                place.outlasts_report |= any(one.shares_reports(closer) for one in derived for closer in place.closers)
            if place.most and member["repeat"] and any(map(place.select.source.shares_reports, sources)):
                place.most = max(place.most, member["repeat"][1] + self.size)  # Its latest may be another's report.

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        window = cls.window_of(node.spec)
        return Reach(is_unbounded=True) if window == FOREVER else Reach(window)

    @classmethod
    def window_of(cls, spec: JoinSpec) -> int:
        holds = spec["absences"] or any(member["held"] for member in spec["members"])
        # Blockers before the first event, and groups, reach a window back from a last event that is a window on.
        return min(FOREVER, Window(spec).span * (2 if spec["deadline"] else 1)) if holds else 0

    def hold_inputs(self) -> None:
        for position, place in enumerate(self.places):
            member = self.spec["members"][position] if position < self.size else None
            if member is None or member["held"]:
                place.hold_for(self._window.span if member and not member["repeat"] else self.window_of(self.spec))

    def connect(self) -> None:
        """Plan the searches, now that all that take the candidates are known."""
        planner, spec = self._planner, self.spec
        if self.is_lone:
            for listener in self.listeners:
                for reaction in listener.lone_reactions(self):
                    self.places[0].select.outgoing.add(Turn.MATCH, reaction, absorbs=listener.absorbs)
            return
        for slot, place in enumerate(self.places[: self.size]):
            is_anchor = planner.may_begin(slot) if spec["deadline"] else not planner.later(slot)
            if slot in spec["mirrored"] or not is_anchor:
                continue
            self.anchors.append(slot)
            first_will_do = self._first_will_do(slot)
            finish = partial(self._found, first_will_do)
            if spec["deadline"]:
                anchor = None if slot in planner.groups else slot
                search = planner.plan(anchor, first_will_do, self._oldest_time, finish)
                place.waits.append((self, self._deadline_of, partial(self._wait, slot, search)))
                continue
            needed = (self.places[other] for other in range(self.size) if other not in (slot, *planner.optional))
            gate = max(needed, key=lambda place: bool(place.select.constants), default=None)
            reaction = self._reaction(slot, planner.plan(slot, first_will_do, None, finish))
            place.select.outgoing.add(Turn.MATCH, reaction, gate)
            if self._trace:  # `why` drops this if the event goes on to do something.
                place.select.outgoing.add(Turn.MATCH, partial(self._tell_unmatched, slot))

    def pair_ahead(self, is_wanted: bool) -> None:
        for _, partners in self._planner.pairings.values():
            partners.is_wanted = is_wanted

    def only_first(self, place: Place) -> bool:
        """Whether the place's tokens can stand nowhere but at the start of a match."""
        slots = [slot for slot in range(self.size) if self.places[slot] is place and slot not in self._planner.groups]
        return any(len(self._planner.later(slot)) == self.size - 1 for slot in slots)

    def events(self, binding: Binding) -> list[Token]:
        """In order."""
        events = binding[: self.size]
        if self._planner.groups:
            events = [event for token in events for event in members(token)]
        events.sort(key=by_seq)
        return events

    @cached_property
    def _ranks(self) -> list[int]:
        """A deadline is reached at each listener's rank, so that all the branches of a rule make one moment."""
        return sorted({listener.rank for listener in self.listeners})

    def _first_will_do(self, anchor: int) -> bool:
        """Filling a chain of slots from its start finds the oldest candidate first."""
        others = [slot for slot in range(self.size) if slot != anchor]
        is_chain = all(pair in self._planner.order for pair in combinations(others, 2))
        return is_chain and not self._planner.groups and all(listener.takes_oldest for listener in self.listeners)

    def _reaction(self, slot: int, search: Search) -> Reaction:
        window, (place, pairing) = self._window, self._planner.pairings.get(slot, (None, None))

        def offer_what_it_ends(partition: Partition, token: Token) -> None:
            if token.time < self.deciding_from:
                return
            if pairing:
                if pairing.batch is not pairing.arriving.batch:
                    pairing.find(partition.get(place), token)
                if pairing.found is not None and token not in pairing.found:
                    return
            if window.window is None:
                oldest = token.time - window.within
            elif around := window.around(token.time):
                oldest = around[0]
            else:
                return
            self._offer(partition, self._run(search, slot, token, Scope(partition, oldest, self._budget)))

        return offer_what_it_ends

    def _deadline_of(self, first: Token) -> int | None:
        around = self._window.around(first.time)
        return around[1] if around else None

    def _wait(self, slot: int, search: Search, partition: Partition, first: Token, due: int) -> None:
        for rank in self._ranks:
            self.moment.timers.add(self, due, rank, first.seq, self._expire, (partition, slot, search, first, rank))

    def _expire(self, subject: tuple[Partition, int, Search, Token, int]) -> None:
        """Offer the candidates that one event started."""
        partition, slot, search, first, rank = subject
        is_held = self.places[slot].token_of(partition, first.seq) is first
        if is_held and self.keyspace.admit_deadline(partition) and self.moment.time >= self.deciding_from:
            self.moment.event = first
            found = self._run(search, slot, first, Scope(partition, first.time, self._budget, first.seq - 1))
            if self._planner.groups:
                found = [b for b in found if first_seq(b[slot]) == first.seq == self.events(b)[0].seq]
            self._offer(partition, found, rank)

    def _offer(self, partition: Partition, found: list[Binding], rank: int | None = None) -> None:
        if found:
            for listener in self.listeners:
                if rank is None or listener.rank == rank:
                    listener.offer(partition, self, found)

    def _run(self, search: Search, slot: int, token: Token, scope: Scope) -> list[Binding]:
        binding = [NOTHING] * self._width
        binding[slot] = token
        try:
            search(binding, scope)
        except TooMuchWorkError:
            return self._stop(
                f"stopped: one moment had more than {self.moment.limits.matches:,} matches or {self._budget:,} "
                "combinations of events to try (the setting max_rule_matches). Add PER, WITHIN or a POLICY."
            )
        except Exception as error:
            blame(error, self.versions)
            raise
        steps, meter = self._budget - scope.budget, self.meter
        if (steps > UNMETERED or meter.recent) and (reason := meter.charge(steps, self.versions)) is not None:
            return self._stop(reason)
        return scope.found

    def _stop(self, reason: str) -> list[Binding]:
        self.deciding_from = FOREVER
        self.moment.stop((version.id for version in self.versions), reason)
        return []

    def _oldest_time(self, binding: Binding) -> int:
        """Under a deadline, the start of the window follows from the last event."""
        around = self._window.around(max(token.time for token in binding[: self.size] if token is not NOTHING))
        return around[0] if around else FOREVER

    def _found(self, first_will_do: bool, binding: Binding, scope: Scope) -> bool:
        scope.found.append(binding.copy())
        if len(scope.found) > self.moment.limits.matches:
            raise TooMuchWorkError
        return first_will_do

    def _tell_unmatched(self, slot: int, partition: Partition, token: Token) -> None:
        self.note("unmatched" if self._window.around(token.time) else "outside", partition.key, [token], slot)


def _tests(spec: JoinSpec) -> list[Expression]:
    if not (window := spec["window"]) or not window["daily"] or spec["timezone"] == "UTC":
        return spec["tests"]
    ends = [window["start"], window["end"]]
    return [*spec["tests"], *(["in window", ends, ["var", member["slot"]]] for member in spec["members"])]


def _width(pattern: PatternSpec) -> int:
    slots = [member["slot"] + 1 for member in pattern["members"]] + [zones["slot"] + 1 for zones in pattern["zones"]]
    return max(slots + [_width(blocker) for absence in pattern["absences"] for blocker in absence["blockers"]])

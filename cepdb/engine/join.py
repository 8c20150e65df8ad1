"""The transition that finds the candidates of one branch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING

from cepdb.engine.expressions import Compiler
from cepdb.engine.firing import Firing, Runner
from cepdb.engine.marking import Partition
from cepdb.engine.places import Place, Reaction
from cepdb.engine.search import Planner, Scope, Search, TooMuchWorkError
from cepdb.engine.shelf import by_seq
from cepdb.engine.tokens import NOTHING, Binding, Token, first_seq, members
from cepdb.engine.values import FOREVER
from cepdb.engine.versions import View
from cepdb.engine.windows import Clauses
from cepdb.net import Json

if TYPE_CHECKING:
    from cepdb.engine.choose import Chooser

_TRIES_FOR_EACH_MATCH = 20
"""A search may look at this many tokens for each match that the limit allows."""


class Join(Runner):
    def __init__(self, node: str, view: View, spec: Json, places: Sequence[Place], firing: Firing, key: Json) -> None:
        super().__init__(node, view)
        self.firing = firing
        self.clauses = Clauses(spec)
        self.places = places
        self.choosers: list[Chooser] = []
        self.size = len(spec["members"])
        self.width_without_blockers = self.size + len(spec["zones"])
        self.width = _width(spec)
        self.deciding_from = -FOREVER
        """Replay warms the places up without searching before this time."""
        self._spec = spec
        self._planner = Planner(spec, places, Compiler(firing.zones, spec["timezone"], view), key, firing, self)
        self._at_deadline: dict[int, Search] = {}
        self._budget = firing.limits.matches * _TRIES_FOR_EACH_MATCH
        # Blockers before the first event, and groups, reach a window back from a last event that is a window on.
        far = min(FOREVER, self.clauses.span * (2 if spec["deadline"] else 1))
        for position, place in enumerate(places):
            member = spec["members"][position] if position < self.size else None
            if member is None or member["held"]:
                place.keep = max(place.keep, self.clauses.span if member and not member["repeat"] else far)
            if member and place.private:
                place.followers = [places[slot] for slot in member["followers"] if spec["members"][slot]["held"]]
        self.reach = far if any(place.keep >= 0 for place in places) else 0

    def connect(self) -> None:
        """Plan the searches, once every policy that takes the candidates is known."""
        planner, spec = self._planner, self._spec
        only_oldest = all(chooser.takes_oldest for chooser in self.choosers) and not planner.groups
        for slot in range(self.size):
            if slot in spec["mirrored"] or (planner.earlier(slot) if spec["deadline"] else planner.later(slot)):
                continue
            others = [other for other in range(self.size) if other != slot]
            # Filling a chain of slots from its start finds the oldest candidate first.
            first_will_do = only_oldest and all(pair in planner.order for pair in combinations(others, 2))
            finish = partial(self._found, first_will_do)
            if spec["deadline"]:
                anchor = None if slot in planner.groups else slot
                self._at_deadline[slot] = planner.plan(anchor, first_will_do, self._oldest_time, finish)
                self.places[slot].timers += [(chooser, self, slot) for chooser in self.choosers]
            else:
                gates = [self.places[other] for other in others]
                gate = max(gates, key=lambda place: place.selective, default=None)
                reaction = self._reaction(slot, planner.plan(slot, first_will_do, None, finish))
                self.places[slot].joins.add(reaction, None if self.firing.trace else gate)

    def only_first(self, place: Place) -> bool:
        """Whether the place's tokens can stand nowhere but at the start of a match."""
        slots = [slot for slot in range(self.size) if self.places[slot] is place and slot not in self._planner.groups]
        return any(len(self._planner.later(slot)) == self.size - 1 for slot in slots)

    def _reaction(self, slot: int, search: Search) -> Reaction:
        pairings = self._planner.pairings.get(slot, ())

        def react(partition: Partition, token: Token) -> None:
            if token.time >= self.deciding_from:
                for place, pairing in pairings:
                    if token in pairing.alone or not pairing.may_match(partition.get(place), token):
                        return
                self._fire(slot, search, partition, token)

        return react

    def _fire(self, slot: int, search: Search, partition: Partition, token: Token) -> None:
        """Offer the candidates that a new token ends."""
        if self.clauses.window is None:
            oldest = token.time - self.clauses.within
        elif around := self.clauses.around(token.time):
            oldest = around[0]
        else:
            self.firing.note("outside", self, partition.key, [token])
            return
        if found := self._run(search, slot, token, Scope(partition, oldest, self._budget)):
            for chooser in self.choosers:
                chooser.offer(partition, self, found)
        elif self.firing.trace:
            self.firing.note("unmatched", self, partition.key, [token], slot)

    def deadline_of(self, first: Token) -> int:
        around = self.clauses.around(first.time)
        return around[1] if around else -FOREVER

    def started_by(self, slot: int, partition: Partition, first: Token) -> list[Binding]:
        """The candidates whose deadline has come, given their first event."""
        scope = Scope(partition, first.time, self._budget)
        scope.after = first.seq - 1
        found = self._run(self._at_deadline[slot], slot, first, scope)
        return [binding for binding in found if first_seq(binding[slot]) == first.seq]

    def events(self, binding: Binding) -> list[Token]:
        """In order."""
        events = binding[: self.size]
        if self._planner.groups:
            events = [event for token in events for event in members(token)]
        events.sort(key=by_seq)
        return events

    def _run(self, search: Search, slot: int, token: Token, scope: Scope) -> list[Binding]:
        binding = [NOTHING] * self.width
        binding[slot] = token
        try:
            search(binding, scope)
        except TooMuchWorkError:
            self.deciding_from = FOREVER
            self.firing.stop(
                self.versions,
                f"stopped: one moment had more than {self.firing.limits.matches:,} matches or {self._budget:,} "
                "combinations of events to try (the setting max_rule_matches). Add PER, WITHIN or a POLICY.",
            )
            return []
        return scope.found

    def _oldest_time(self, binding: Binding) -> int:
        """Under a deadline, the start of the window follows from the last event."""
        around = self.clauses.around(max(token.time for token in binding[: self.size] if token is not NOTHING))
        return around[0] if around else FOREVER

    def _found(self, first_will_do: bool, binding: Binding, scope: Scope) -> bool:
        scope.found.append(binding.copy())
        if len(scope.found) > self.firing.limits.matches:
            raise TooMuchWorkError
        return first_will_do


def _width(pattern: Json) -> int:
    slots: list[int] = [item["slot"] + 1 for item in (*pattern["members"], *pattern["zones"])]
    slots += [_width(blocker) for absence in pattern["absences"] for blocker in absence["blockers"]]
    return max(slots)

"""The search for the matches of one branch among the tokens that are held.

Partial matches are never stored: they would outnumber the events by far. A search is planned once, as a chain of
steps. Each step fills one slot in every way it can and calls the next, and returns True to end the whole search.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from msgspec import Struct, field

from cepdb.engine.expressions import Compiler, Value
from cepdb.engine.firing import Firing, Runner
from cepdb.engine.marking import Partition
from cepdb.engine.pairing import Pairing, unequal_attributes
from cepdb.engine.places import Place
from cepdb.engine.probes import Probe, probe_for
from cepdb.engine.shelf import GONE, SMALL, by_seq, by_time
from cepdb.engine.tokens import Binding, Group, Token, first_seq, members
from cepdb.engine.values import FOREVER
from cepdb.net import Json
from cepdb.net.canonical import slots_in
from cepdb.net.holding import per_event_slots


class TooMuchWorkError(Exception):
    pass


class Scope(Struct):
    """Where the events of one search may lie, and what it has found."""

    partition: Partition
    oldest: int
    """No event is before this time."""
    budget: int
    after: int = 0
    before: int = FOREVER
    """Every event's `seq` is between these."""
    excluded: Sequence[int] = ()
    found: list[Binding] = field(default_factory=list)


Search = Callable[[Binding, Scope], bool]


@dataclass
class Planner:
    """Plans searches for a pattern: a join's own, or a blocker's."""

    pattern: Json
    places: Sequence[Place]
    """By arc position."""
    compiler: Compiler
    key: Json
    firing: Firing
    join: Runner
    outer: frozenset[int] = frozenset()
    """The slots of the patterns around a blocker."""
    outer_groups: frozenset[int] = frozenset()

    def __post_init__(self) -> None:
        self.members = {member["slot"]: member for member in self.pattern["members"]}
        self.order = {(earlier, later) for earlier, later in self.pattern["order"]}
        self.groups = [slot for slot, member in self.members.items() if member.get("repeat")]
        self.pairings: dict[int, list[tuple[Place, Pairing]]] = {}
        """For each anchor, those that its search uses. Each must be asked whether it `may_match` first."""

    def place(self, slot: int) -> Place:
        return self.places[int(self.members[slot]["input"])]

    def earlier(self, slot: int) -> list[int]:
        return [a for a, b in self.order if b == slot]

    def later(self, slot: int) -> list[int]:
        return [b for a, b in self.order if a == slot]

    def plan(self, anchor: int | None, in_order: bool, oldest_time: Value | None, finish: Search) -> Search:
        """The search from a bound `anchor`. `oldest_time` widens the scope once the last event is known."""
        # A group that ends the pattern is first bound like a plain event, its last, and then grown backwards.
        todo = [slot for slot in self.members if slot != anchor and (slot not in self.groups or not self.later(slot))]
        bound = set(self.outer) | ({anchor} if anchor is not None else set())
        tests = list(self.pattern["tests"])
        links: list[Callable[[Search], Search]] = []

        def ready(unformed: Sequence[int]) -> list[Json]:
            found = [test for test in tests if slots_in(test) <= bound - {*unformed}]
            tests[:] = [test for test in tests if test not in found]
            return found

        def guard(found: list[Json]) -> None:
            if test := self._test(found):
                links.append(lambda then: lambda binding, scope: test(binding) is True and then(binding, scope))

        guard(ready(self.groups))
        while todo:
            indexed = (slot for slot in todo if probe_for(slot, bound, tests, self.key, self.compiler))
            slot = todo[0] if in_order else next(indexed, todo[0])
            todo.remove(slot)
            others = bound - self.outer
            bound.add(slot)
            links.append(self._fill(slot, others, ready(self.groups), anchor))
        if oldest_time:
            links.append(partial(_widened, oldest_time))
        for search in self.pattern["zones"]:
            bound.add(search["slot"])
            links.append(self._each_zone(search))
            guard(ready(self.groups))
        unformed = list(self.groups)
        while unformed:
            per_event = {slot: [test for test in tests if slot in per_event_slots(test)] for slot in unformed}
            slot = next(s for s in unformed if not any(slots_in(t) & {*unformed} - {s} for t in per_event[s]))
            unformed.remove(slot)
            tests[:] = [test for test in tests if test not in per_event[slot]]
            bound.add(slot)
            links.append(self._grow(slot, per_event[slot]))
            guard(ready(unformed))
        links += [self._still_open(slot) for slot in self.members if self._can_close(slot)]
        links += map(self._unblocked, self.pattern["absences"])
        for link in reversed(links):
            finish = link(finish)
        return finish

    def _test(self, tests: list[Json]) -> Value | None:
        test = self.compiler.test(tests)
        if test and self.firing.trace:
            test = self._traced(tests)
        groups = sorted(self.outer_groups & set().union(*map(per_event_slots, tests)))
        return _for_each_event(test, groups) if test and groups else test

    def _traced(self, tests: list[Json]) -> Value:
        compiled = [(test, self.compiler.value(test)) for test in tests]

        def traced(binding: Binding) -> bool:
            failed = next((test for test, passes in compiled if passes(binding) is not True), None)
            if failed and not self.outer:
                self.firing.note(
                    "failed", self.join, None, [binding[slot] for slot in sorted(slots_in(failed))], failed
                )
            return failed is None

        return traced

    def _fill(self, slot: int, others: set[int], tests: list[Json], anchor: int | None) -> Callable[[Search], Search]:
        place, test = self.place(slot), self._test(tests)
        earlier, later = list(others & {*self.earlier(slot)}), list(others & {*self.later(slot)})
        beside = [other for other in others - {*earlier, *later} if other in self.members]
        usable = (others | self.outer) - self.outer_groups
        probe = None if self.firing.trace else probe_for(slot, usable, tests, self.key, self.compiler)
        if probe and probe.near and probe.near.slot == anchor and not self.pattern["deadline"]:
            probe = self._paired(probe, anchor, slot, tests)

        def link(then: Search) -> Search:
            def fill(binding: Binding, scope: Scope) -> bool:
                tokens = scope.partition.get(place)
                if not tokens:
                    return False
                after, before, oldest, excluded = scope.after, scope.before, scope.oldest, scope.excluded
                for other in earlier:
                    after = max(after, binding[other].seq)
                for other in later:
                    before = min(before, binding[other].seq)
                if beside:
                    excluded = [*excluded, *[binding[other].seq for other in beside]]
                if len(tokens) > SMALL:
                    if probe:
                        tokens = probe.find(tokens, binding)
                    if len(tokens) > SMALL:
                        start = max(bisect_right(tokens, after, key=by_seq), bisect_left(tokens, oldest, key=by_time))
                        tokens = map(tokens.__getitem__, range(start, bisect_left(tokens, before, key=by_seq)))
                tried = 0
                for token in tokens:
                    tried += 1
                    seq = token.seq
                    if after < seq < before and token.time >= oldest and token.closed != GONE and seq not in excluded:
                        binding[slot] = token
                        if (test is None or test(binding) is True) and then(binding, scope):
                            return True
                scope.budget -= tried
                if scope.budget < 0:
                    raise TooMuchWorkError
                return False

            return fill

        return link

    def _paired(self, grid: Probe, anchor: int, slot: int, tests: list[Json]) -> Probe:
        place = self.place(slot)
        if not ((arriving := self.place(anchor).source) and place.source):
            return grid
        unequal = unequal_attributes(tests, anchor, slot)
        pairing = Pairing(grid, self.compiler.space, (arriving, place.source), place.keep, unequal)
        self.pairings.setdefault(anchor, []).append((place, pairing))
        return pairing

    def _each_zone(self, search: Json) -> Callable[[Search], Search]:
        operand, zones = self.compiler.value(search["operand"]), self.compiler.zones

        def link(then: Search) -> Search:
            def each_zone(binding: Binding, scope: Scope) -> bool:
                if (geom := operand(binding)) is None:
                    return False
                stored = self.compiler.view.stored(*zones.stored)
                for zone in zones.related(search["relation"], search["distance"], [geom], [stored]).get(0, ()):
                    binding[search["slot"]] = Token(0, 0, 0, {}, None, zone=zone)
                    if then(binding, scope):
                        return True
                return False

            return each_zone

        return link

    def _grow(self, slot: int, tests: list[Json]) -> Callable[[Search], Search]:
        place, test = self.place(slot), self._test(tests)
        least, most = self.members[slot]["repeat"]
        earlier = [other for other in self.earlier(slot) if other not in self.groups]
        later = [other for other in self.later(slot) if other not in self.groups]

        def link(then: Search) -> Search:
            def grow(binding: Binding, scope: Scope) -> bool:
                last = binding[slot]
                if not later and test and test(binding) is not True:
                    return False
                found = [] if later else [last]
                after = max([binding[other].seq for other in earlier], default=0)
                before = min([binding[other].seq for other in later], default=last.seq)
                shelf = scope.partition.get(place, ())
                for position in reversed(range(bisect_left(shelf, before, key=by_seq))):
                    token = binding[slot] = shelf[position]
                    if len(found) == most or token.seq <= after or token.time < scope.oldest:
                        break
                    if test is None or test(binding) is True:
                        found.append(token)
                try:
                    if len(found) < least:
                        self.firing.note("too few", self.join, scope.partition.key, found[::-1], least)
                        return False
                    binding[slot] = Group.of(found[::-1])
                    return then(binding, scope)
                finally:
                    binding[slot] = last

            return grow

        return link

    def _can_close(self, slot: int) -> bool:
        return not self.outer and self.place(slot).can_linger and slot not in self.groups

    def _still_open(self, slot: int) -> Callable[[Search], Search]:
        followers, slots = self.members[slot]["followers"], list(self.members)

        def link(then: Search) -> Search:
            def still_open(binding: Binding, scope: Scope) -> bool:
                token = binding[slot]
                start = min([first_seq(binding[other]) for other in followers], default=FOREVER)
                if token.closed < start:
                    return False
                if type(token.note) is list:
                    own = [binding[other].seq for other in slots]
                    if any(seq < start and seq not in own for seq in token.note):
                        return False
                return then(binding, scope)

            return still_open

        return link

    def _unblocked(self, absence: Json) -> Callable[[Search], Search]:
        after, before, slots = absence["after"], absence["before"], list(self.members)
        outer = self.outer | {*slots, *(search["slot"] for search in self.pattern["zones"])}
        searches = []
        for blocker in absence["blockers"]:
            groups = self.outer_groups | {*self.groups}
            planner = Planner(blocker, self.places, self.compiler, self.key, self.firing, self.join, outer, groups)
            searches.append((planner.plan(None, False, None, lambda binding, scope: True), list(planner.members)))

        def link(then: Search) -> Search:
            def unblocked(binding: Binding, scope: Scope) -> bool:
                inner = Scope(scope.partition, -FOREVER if after else scope.oldest, scope.budget)
                inner.after = max([binding[slot].seq for slot in after], default=0)
                inner.before = min([first_seq(binding[slot]) for slot in before], default=FOREVER)
                if not absence["strict"]:
                    inner.excluded = [event.seq for slot in slots for event in members(binding[slot])]
                for search, blocker_slots in searches:
                    if search(binding, inner):
                        if self.firing.trace and not self.outer:
                            events = [event for slot in slots for event in members(binding[slot])]
                            self.firing.note(
                                "blocked", self.join, scope.partition.key, events, binding[blocker_slots[-1]]
                            )
                        return False
                scope.budget = inner.budget
                return then(binding, scope)

            return unblocked

        return link


def _widened(oldest_time: Value, then: Search) -> Search:
    def widened(binding: Binding, scope: Scope) -> bool:
        narrow, scope.oldest = scope.oldest, oldest_time(binding)
        done = then(binding, scope)
        scope.oldest = narrow
        return done

    return widened


def _for_each_event(test: Value, groups: list[int]) -> Value:
    """A blocker's test against a repeated variable must hold for each of its events."""

    def each(binding: Binding) -> bool:
        trial = list(binding)
        for events in product(*(members(binding[slot]) for slot in groups)):
            for slot, event in zip(groups, events, strict=True):
                trial[slot] = event
            if test(trial) is not True:
                return False
        return True

    return each

"""A search is planned once, as a chain of the steps in `search.py`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

from cepdb.engine.expressions.closures import connective
from cepdb.engine.expressions.evaluator import Evaluator, Value
from cepdb.engine.model.tokens import Binding, members
from cepdb.engine.operator import Builder, Operator
from cepdb.engine.operators.join import search
from cepdb.engine.operators.join.pairing import Pairing, Partners, unequal_attributes
from cepdb.engine.operators.join.search import Neighbours, Scope, Search
from cepdb.engine.operators.place import Place
from cepdb.engine.operators.probes import Probe, probe_for
from cepdb.net.canonical import slots_in
from cepdb.net.holding import per_event_slots
from cepdb.net.specs import AbsenceSpec, Expression, KeySpec, PatternSpec

Link = Callable[[Search], Search]


@dataclass
class Planner:
    """Plans searches for a pattern: a join's own, or a blocker's."""

    pattern: PatternSpec
    places: Sequence[Place]
    """By arc position."""
    evaluator: Evaluator
    key: KeySpec | None
    join: Operator
    build: Builder
    outer: frozenset[int] = frozenset()
    """The slots of the patterns around a blocker."""
    outer_groups: frozenset[int] = frozenset()
    blocked: Mapping[int, Place] = field(default_factory=dict)
    """The members of the match that a blocker must share no event with."""

    def __post_init__(self) -> None:
        self.members = {member["slot"]: member for member in self.pattern["members"]}
        self.order = {(earlier, later) for earlier, later in self.pattern["order"]}
        self.groups = [slot for slot, member in self.members.items() if member.get("repeat")]
        self.optional = [slot for slot in self.groups if (self.members[slot]["repeat"] or [1])[0] == 0]
        self.pairings: dict[int, tuple[Place, Partners]] = {}
        """For each anchor, the one that its search begins with. It must `find` them for each batch first."""

    def place(self, slot: int) -> Place:
        return self.places[self.members[slot]["input"]]

    def earlier(self, slot: int) -> list[int]:
        return [a for a, b in self.order if b == slot]

    def later(self, slot: int) -> list[int]:
        return [b for a, b in self.order if a == slot]

    def may_begin(self, slot: int) -> bool:
        """Whether a match's first event may be in a slot."""
        return {*self.earlier(slot)} <= {*self.optional}

    def plan(self, anchor: int | None, in_order: bool, oldest_time: Value | None, finish: Search) -> Search:
        """The search from a bound `anchor`. At a deadline, `oldest_time` widens the scope once the last is known."""
        # A group that ends the pattern is first bound like a plain event, its last, and then grown backwards.
        ending = [slot for slot in self.groups if not self.later(slot) and slot not in self.optional]
        todo = [slot for slot in self.members if slot != anchor and (slot not in self.groups or slot in ending)]
        bound = set(self.outer) | ({anchor} if anchor is not None else set())
        tests = list(self.pattern["tests"])
        links: list[Link] = []

        def ready(unformed: Sequence[int]) -> list[Expression]:
            found = [test for test in tests if slots_in(test) <= bound - {*unformed}]
            tests[:] = [test for test in tests if test not in found]
            return found

        def guard(found: list[Expression]) -> None:
            if test := self._test(found):
                links.append(partial(search.guard, test))

        guard(ready(self.groups))
        while todo:
            indexed = (slot for slot in todo if probe_for(slot, bound, tests, self.key, self.evaluator))
            slot = todo[0] if in_order else next(indexed, todo[0])
            todo.remove(slot)
            others = bound - self.outer
            bound.add(slot)
            arrived = anchor if others == {anchor} and not oldest_time else None
            links.append(self._fill(slot, others, ready(self.groups), arrived))
            if apart := self._apart(slot, others):
                links.append(partial(search.guard, apart))
        if oldest_time:
            links.append(partial(search.widen, oldest_time))
        for zones in self.pattern["zones"]:
            bound.add(zones["slot"])
            links.append(partial(search.each_zone, zones, self.evaluator))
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
        for slot, member in self.members.items():
            if not self.outer and self.place(slot).can_linger and slot not in self.groups:
                links.append(partial(search.still_open, slot, member["followers"], list(self.members)))
        if oldest_time and self.optional:  # Only now may the last event be known.
            links.append(partial(search.widen, oldest_time))
        links += map(self._unblocked, self.pattern["absences"])
        for link in reversed(links):
            finish = link(finish)
        return self.build.traced(finish, self._note_key)

    def _test(self, tests: list[Expression]) -> Value | None:
        test = self.evaluator.test(tests)
        if test and not self.outer:
            test = self.build.traced(test, self.evaluator.on_failure(tests, self._tell_failure))
        groups = sorted(self.outer_groups & set().union(*map(per_event_slots, tests)))
        return _for_each_event(test, groups) if test and groups else test

    def _fill(self, slot: int, others: set[int], tests: list[Expression], arrived: int | None) -> Link:
        earlier, later = list(others & {*self.earlier(slot)}), list(others & {*self.later(slot)})
        beside = [other for other in others - {*earlier, *later} if other in self.members]
        probe = probe_for(slot, (others | self.outer) - self.outer_groups, tests, self.key, self.evaluator)
        if probe and probe.near and probe.near.slot == arrived:
            probe = self._paired(probe, arrived, slot, tests)
        served = probe.tests if probe else []
        probed, test = self._test(served), self._test([test for test in tests if test not in served])
        return partial(search.fill, slot, self.place(slot), Neighbours(earlier, later, beside), probe, probed, test)

    def _paired(self, grid: Probe, anchor: int, slot: int, tests: list[Expression]) -> Probe:
        place = self.place(slot)
        if not ((arriving := self.place(anchor).source) and place.source):
            return grid
        unequal = unequal_attributes(tests, anchor, slot)
        partners = Partners(grid, self.evaluator.space, (arriving, place.source), place.keep, unequal)
        alike = (old for held, old in self.pairings.values() if held is place and old.question == partners.question)
        self.pairings[anchor] = place, (partners := next(alike, partners))
        return Pairing(grid, partners, unequal)

    def _grow(self, slot: int, tests: list[Expression]) -> Link:
        near = Neighbours(*([o for o in side(slot) if o not in self.groups] for side in (self.earlier, self.later)))
        repeat = self.members[slot]["repeat"] or ()
        parts = [test for test in (self._test(tests), self._apart(slot, self.members.keys() - self.groups)) if test]
        passes = connective(parts, decisive=False) if parts[1:] else parts[0] if parts else None
        return partial(search.grow, slot, self.place(slot), near, repeat, passes, self.join)

    def _apart(self, slot: int, others: Iterable[int]) -> Value | None:
        """A plain event is the same as one that a fence or a zone relation makes of it."""
        source, places = self.place(slot).select.source, {**self.blocked, **{o: self.place(o) for o in others}}
        rivals = [other for other, place in places.items() if source.shares_reports(place.select.source)]

        def differs(binding: Binding) -> bool:
            report = binding[slot].report or binding[slot].seq
            return all(report != (event.report or event.seq) for other in rivals for event in members(binding[other]))

        return differs if rivals else None

    def _unblocked(self, absence: AbsenceSpec) -> Link:
        outer = self.outer | {*self.members, *(zones["slot"] for zones in self.pattern["zones"])}
        groups, blockers = self.outer_groups | {*self.groups}, []
        blocked = {slot: self.place(slot) for slot in self.members}
        for blocker in absence["blockers"]:
            planner = replace(self, pattern=blocker, outer=outer, outer_groups=groups, blocked=blocked)
            tell = partial(self._tell_blocked, blocker["members"][-1]["slot"])
            blockers.append(planner.plan(None, False, None, self.build.traced(_one_will_do, tell)))
        return partial(search.unblocked, absence, list(self.members), blockers)

    def _note_key(self, binding: Binding, scope: Scope) -> None:
        """A test sees only the binding, but its failure is told under the key being searched."""
        self._searched_key = scope.partition.key

    def _tell_failure(self, test: Expression, binding: Binding) -> None:
        self.join.note("failed", self._searched_key, [binding[slot] for slot in sorted(slots_in(test))], test)

    def _tell_blocked(self, blocker: int, binding: Binding, scope: Scope) -> None:
        if not self.outer:
            events = [event for slot in self.members for event in members(binding[slot])]
            self.join.note("blocked", scope.partition.key, events, binding[blocker])


def _one_will_do(binding: Binding, scope: Scope) -> bool:
    return True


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

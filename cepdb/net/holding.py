"""How each place of a branch holds its tokens: whether at all, for how long, and what closes them."""

from dataclasses import dataclass

from cepdb.cdl.expression import AGGREGATES
from cepdb.cdl.quantities import DAY, HOUR
from cepdb.cdl.rule import Rule
from cepdb.net.canonical import renumbered, slots_in
from cepdb.net.model import Json

_CLOCK_CHANGE = 3 * HOUR  # The most that daylight saving stretches a daily window.


def span(rule: Rule) -> int | None:
    """The longest time from a match's first event to its last, if there is a limit."""
    limits = [] if rule.within is None else [rule.within]
    if window := rule.window:
        length = window.end - window.start
        limits.append(length % DAY + _CLOCK_CHANGE if window.daily else length)
    return min(limits, default=None)


@dataclass(frozen=True)
class Shape:
    """Questions about the order of a numbered branch."""

    pattern: Json

    @property
    def slots(self) -> range:
        return range(len(self.pattern["members"]))

    @property
    def deadline(self) -> bool:
        is_open = any(not absence["before"] for absence in self.pattern["absences"])
        return is_open or any(m["repeat"] and not (m["repeat"][0] or m["followers"]) for m in self.pattern["members"])

    @property
    def lasts(self) -> Json:
        """The FOR of the absence that ends it, if there is one."""
        return next((absence["for"] for absence in self.pattern["absences"] if "for" in absence), None)

    def earlier(self, slot: int) -> set[int]:
        return {a for a, b in self.pattern["order"] if b == slot}

    def later(self, slot: int) -> set[int]:
        return {b for a, b in self.pattern["order"] if a == slot}

    def is_held(self, slot: int) -> bool:
        """An event that can only end a match is used as it arrives."""
        is_not_last = len(self.earlier(slot)) < len(self.slots) - 1
        return bool(self.deadline or self.pattern["members"][slot]["repeat"] or is_not_last)

    def beside(self, slot: int) -> list[int]:
        """The slots whose events may come between this one's and the start of its next ORDER member."""
        ordered = {slot} | self.earlier(slot) | self.later(slot)
        return [other for other in self.slots if other not in ordered]

    def resets(self, absence: Json) -> list[Json] | None:
        """The blockers of an absence as resets on the one event before it, or None if they must be held.

        That needs each blocker to be a single event which is tested against nothing else.
        """
        if len(absence["after"]) != 1:
            return None
        (slot,) = absence["after"]
        member = self.pattern["members"][slot]
        if (
            member["repeat"]
            or absence["before"] != member["followers"]
            or (self.beside(slot) and not absence["strict"])
        ):
            return None
        resets = []
        for blocker in absence["blockers"]:
            (first, *others), tests = blocker["members"], blocker["tests"]
            pair = {slot: 0, first["slot"]: 1}
            if others or blocker["zones"] or any(slots_in(test) - pair.keys() for test in tests):
                return None
            resets.append({"leaf": first["leaf"], "tests": [renumbered(test, pair) for test in tests]})
        return resets

    def most(self, slot: int) -> int | None:
        """How many of a group's latest events are all that any match can use, in a rule that consumes nothing."""
        repeat = self.pattern["members"][slot]["repeat"]
        tested = any(slot in per_event_slots(test) for test in self.pattern["tests"])
        if not repeat or tested or any(map(self.is_held, self.later(slot))) or self.deadline:
            return None
        most: int | None = repeat[1]
        return most


def per_event_slots(expr: Json) -> set[int]:
    """The slots that an expression reads outside aggregates."""
    if expr[0] in ("var", "zone"):
        return {expr[1]}
    return set() if expr[0] in AGGREGATES else set().union(*map(per_event_slots, expr[2:]))

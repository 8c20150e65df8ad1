"""What a stored match does not record, worked out from its events and its rule's text.

For `ORDER(A a, !B, C c)`, that is how far `c` was from `a`, and that no B came between their two times.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from cepdb.cdl import Rule, canonical_name
from cepdb.cdl.rule import Branch
from cepdb.space import Point, Space
from cepdb.space.compass import DIRECTIONS, sector
from cepdb.store.public.overview_records import MatchRow, Part
from cepdb.store.public.records import StoredEvent


@dataclass(frozen=True)
class Distance:
    """From one event to another, by their ids. Two events in one place have no bearing."""

    start: int
    end: int
    line: tuple[Point, Point]
    metres: float
    bearing: float | None
    direction: str | None


@dataclass(frozen=True)
class Absence:
    """A period in which nothing came that would have blocked the match. An end is None where it cannot be told."""

    types: tuple[str, ...]
    is_any: bool
    """Any event of those types and the match's key would have blocked it."""
    start: datetime | None
    end: datetime | None


@dataclass(frozen=True)
class MatchFacts:
    rule: Rule | None
    """None if its text no longer compiles."""
    match: MatchRow
    events: Sequence[StoredEvent]
    parts: Sequence[Part]

    def distances(self, space: Space) -> list[Distance]:
        """From each located event to the next, except that a direction which the rule tests is taken its way round."""
        shapes = {event.id: shape for event in self.events if (shape := space.from_shapely(event.geom)) is not None}
        tested = [pair for pair in self._tested_directions() if shapes.keys() >= set(pair)]
        found = []
        for start, end in {frozenset(pair): pair for pair in (*pairwise(shapes), *tested)}.values():
            a, b = shapes[start], shapes[end]
            line, bearing = (space.centroid(a), space.centroid(b)), space.bearing(a, b)
            direction = None if bearing is None else DIRECTIONS[int(sector(bearing))]
            found.append(Distance(start, end, line, space.distance(a, b), bearing, direction))
        return found

    def absences(self, rule_names: Collection[str]) -> list[Absence]:
        """A match does not record which side of a `||` found it, so all the sides that fit it must agree."""
        rule, match = self.rule, self.match
        if not rule or match.retracted_at or match.phase or len(self.events) < len(set(match.event_ids)):
            return []
        names = set(map(canonical_name, rule_names))
        sides = [self._absences(rule, branch) for branch in rule.branches if self._fits(branch, names)]
        for silence in rule.silences:
            if not self.events or any(self._fits(branch, names) for branch in silence):
                start = match.started_at if rule.within is None else _before(match.ended_at, rule.within)
                sides.append([_absence(silence, start, match.ended_at)])
        return sides[0] if sides and all(side == sides[0] for side in sides) else []

    def _absences(self, rule: Rule, branch: Branch) -> list[Absence]:
        times = self._times(branch)
        ended, within = self.match.ended_at, None if rule.window else rule.within
        if within is not None and len(branch.members) == 1 and not times:  # Its one member is another rule's match.
            has_waited = any(not absence.before for absence in branch.absences)
            times = {branch.members[0].variable: [_before(ended, within) if has_waited else ended]}

        def times_of(variables: Sequence[str]) -> list[datetime]:
            return [time for name in variables for time in times[name]] if times.keys() >= set(variables) else []

        last = max(times_of([member.variable for member in branch.members]), default=None)
        window_start = None if last is None or within is None else _before(last, within)
        return [
            _absence(
                absence.blockers,
                max(times_of(absence.after), default=None) if absence.after else window_start,
                min(times_of(absence.before), default=None) if absence.before else ended,
            )
            for absence in branch.absences
        ]

    def _fits(self, branch: Branch, rule_names: set[str]) -> bool:
        """Whether this side of the rule can have found the match."""
        bound, times = self._bound(branch), self._times(branch)
        return set().union(*bound.values()) == set(self.match.event_ids) and all(
            member.variable in times or (member.variable in bound and member.type in rule_names)
            for member in branch.members
        )

    def _tested_directions(self) -> Iterator[tuple[int, int]]:
        if not self.rule:
            return
        for branch in self.rule.branches:
            single = {variable: ids[0] for variable, ids in self._bound(branch).items() if len(ids) == 1}
            for node in (node for test in branch.tests for node in test.walk()):
                if node.op in (*DIRECTIONS, "BEARING") and all(a.op == "var" and a.value in single for a in node.args):
                    yield single[node.args[0].value], single[node.args[1].value]

    def _times(self, branch: Branch) -> dict[str, list[datetime]]:
        """The times of each variable's events. Another rule's match is left out: its time of decision is not listed."""
        events, types = {event.id: event for event in self.events}, {m.variable: m.type for m in branch.members}
        return {
            variable: [events[number].occurred_at for number in ids]
            for variable, ids in self._bound(branch).items()
            if all(canonical_name(events[number].type) == types[variable] for number in ids)
        }

    def _bound(self, branch: Branch) -> dict[str, list[int]]:
        """The ids that each variable holds, where that can be told. An unnamed one is known by its type."""
        types = {event.id: canonical_name(event.type) for event in self.events}
        bound = {}
        for member in branch.members:
            if not member.variable.startswith("#"):
                bound[member.variable] = [part.event_id for part in self.parts if part.variable == member.variable]
                continue
            ids = [p.event_id for p in self.parts if p.variable is None and types.get(p.event_id) == member.type]
            alike = [other for other in branch.members if other.variable.startswith("#") and other.type == member.type]
            if alike == [member]:
                bound[member.variable] = ids
            elif len(alike) == len(ids):  # Parts are listed in the order in which their variables are written.
                bound[member.variable] = [ids[alike.index(member)]]
        return {variable: ids for variable, ids in bound.items() if ids}


def _absence(blockers: tuple[Branch, ...], start: datetime | None, end: datetime | None) -> Absence:
    members = [member for blocker in blockers for member in blocker.members]
    is_narrowed = any(b.tests or b.zone_searches for b in blockers) or any(m.tests or m.via for m in members)
    is_any = len(members) == len(blockers) and not is_narrowed
    return Absence(tuple(dict.fromkeys(member.type for member in members)), is_any, start, end)


def _before(moment: datetime, micros: int) -> datetime:
    return moment - min(timedelta(microseconds=micros), moment - datetime.min.replace(tzinfo=moment.tzinfo))

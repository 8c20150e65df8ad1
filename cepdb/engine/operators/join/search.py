"""The steps of a search for the matches of one branch among the tokens that are held.

Partial matches are never stored: they would outnumber the events by far. Each step fills one slot in every way it can
and calls the next, `then`. It returns True to end the whole search.

A search is charged only for tries that no index could have spared it. So whether a rule is stopped does not depend on
which indexes were built, nor on when expired tokens were evicted.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from cepdb.engine.expressions.evaluator import Evaluator, Value
from cepdb.engine.model.tokens import NOTHING, Binding, Group, Token, by_seq, by_time, first_seq, members
from cepdb.engine.model.values import FOREVER
from cepdb.engine.operator import Operator
from cepdb.engine.operators.place import Place
from cepdb.engine.operators.probes import Probe
from cepdb.engine.state.partition import Partition
from cepdb.engine.state.shelf import GONE, SMALL
from cepdb.net.specs import AbsenceSpec, ZoneSearchSpec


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


class Neighbours(NamedTuple):
    """The bound slots whose events must come before a slot's, after it, or merely differ from it."""

    earlier: list[int]
    later: list[int]
    beside: Sequence[int] = ()


def guard(test: Value, then: Search) -> Search:
    return lambda binding, scope: test(binding) is True and then(binding, scope)


def fill(
    slot: int,
    place: Place,
    near: Neighbours,
    probe: Probe | None,
    probed: Value | None,
    test: Value | None,
    then: Search,
) -> Search:
    """`probed` is the test that the probe serves."""
    earlier, later, beside = near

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
            excluded = list(excluded)
            for other in beside:  # A comprehension would cost a call.
                excluded.append(binding[other].seq)
        if len(tokens) > SMALL:
            if probe:
                tokens = probe.find(tokens, binding)
            if len(tokens) > SMALL:
                start = max(bisect_right(tokens, after, key=by_seq), bisect_left(tokens, oldest, key=by_time))
                tokens = map(tokens.__getitem__, range(start, bisect_left(tokens, before, key=by_seq)))
        for token in tokens:
            seq = token.seq
            if after < seq < before and token.time >= oldest and token.closed != GONE and seq not in excluded:
                binding[slot] = token
                if probed is None or probed(binding) is True:
                    scope.budget -= 1
                    if scope.budget < 0:
                        raise TooMuchWorkError
                    if (test is None or test(binding) is True) and then(binding, scope):
                        return True
        return False

    return fill


def widen(oldest_time: Value, then: Search) -> Search:
    def widened(binding: Binding, scope: Scope) -> bool:
        narrow, scope.oldest = scope.oldest, oldest_time(binding)
        done = then(binding, scope)
        scope.oldest = narrow
        return done

    return widened


def each_zone(search: ZoneSearchSpec, evaluator: Evaluator, then: Search) -> Search:
    operand, related = evaluator.value(search["operand"]), evaluator.zones.related
    distance = evaluator.distance(search["distance"])

    def each_zone(binding: Binding, scope: Scope) -> bool:
        if (geom := operand(binding)) is None:
            return False
        for zone in related(search["relation"], distance, [geom], [evaluator.stored()]).of_one():
            binding[search["slot"]] = Token(0, 0, 0, {}, None, zone=zone)
            if then(binding, scope):
                return True
        return False

    return each_zone


def grow(
    slot: int, place: Place, near: Neighbours, repeat: Sequence[int], test: Value | None, join: Operator, then: Search
) -> Search:
    """Form a group of the latest events that fit. One that must end the pattern has its last event bound already."""
    (least, most), (earlier, later, _) = repeat, near
    has_last = least and not later

    def grow(binding: Binding, scope: Scope) -> bool:
        last = binding[slot]
        if has_last and test and test(binding) is not True:
            return False
        found = [last] if has_last else []
        after = max([binding[other].seq for other in earlier], default=0)
        before = min([binding[other].seq for other in later], default=last.seq if has_last else FOREVER)
        shelf = scope.partition.get(place, ())
        for position in reversed(range(bisect_left(shelf, before, key=by_seq))):
            token = binding[slot] = shelf[position]
            if len(found) == most or token.seq <= after or token.time < scope.oldest:
                break
            scope.budget -= 1
            if test is None or test(binding) is True:
                found.append(token)
        if scope.budget < 0:
            raise TooMuchWorkError
        try:
            if len(found) < least:
                join.note("too few", scope.partition.key, reversed(found), least)
                return False
            binding[slot] = Group.of(found[::-1]) if found else NOTHING
            return then(binding, scope)
        finally:
            binding[slot] = last

    return grow


def still_open(slot: int, followers: list[int], slots: list[int], then: Search) -> Search:
    """Pass over a token that was blocked or replaced before its next ORDER member started."""

    def still_open(binding: Binding, scope: Scope) -> bool:
        token = binding[slot]
        start = min([first_seq(binding[other]) or FOREVER for other in followers], default=FOREVER)
        if token.closed < start and all(token.closed != binding[other].report for other in followers):
            return False
        if token.rivals:
            own = [seq for other in slots for seq in (binding[other].seq, binding[other].report)]
            if any(seq < start and seq not in own for seq in token.rivals):
                return False
        return then(binding, scope)

    return still_open


def unblocked(absence: AbsenceSpec, slots: list[int], blockers: list[Search], then: Search) -> Search:
    after, before = absence["after"], absence["before"]

    def unblocked(binding: Binding, scope: Scope) -> bool:
        inner = Scope(scope.partition, -FOREVER if after else scope.oldest, scope.budget)
        inner.after = max([binding[slot].seq for slot in after], default=0)
        inner.before = min([first_seq(binding[slot]) for slot in before], default=FOREVER)
        if not absence["strict"]:
            inner.excluded = [event.seq for slot in slots for event in members(binding[slot])]
        is_blocked = any(search(binding, inner) for search in blockers)
        scope.budget = inner.budget
        return not is_blocked and then(binding, scope)

    return unblocked

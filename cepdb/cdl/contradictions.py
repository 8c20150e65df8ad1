"""Finding tests that no events can pass together.

A test that compares two values, or their difference with a number, is a *bound*: `left - right <= most`. So are WITHIN,
ORDER and PER. Bounds contradict each other if they form a cycle whose sum is negative.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import permutations
from typing import NamedTuple

from cepdb.cdl.expression import Expr, find
from cepdb.cdl.rule import Branch, Rule
from cepdb.cdl.show import show, show_duration, show_path
from cepdb.cdl.vocabulary import COMPARISONS

_MOST_TESTS = 40
_ZERO = ""
_RANGES = {"MINUTE": (0, 59), "HOUR": (0, 23), "WEEKDAY": (1, 7), "DAY": (1, 31), "MONTH": (1, 12), "BEARING": (0, 360)}
_RANGES["CLOCK"] = 0, 86_400
_NEVER_NEGATIVE = ("DISTANCE", "SPEED", "ABS", "SIZE", "COUNT", "COUNT_DISTINCT", "DURATION", "AREA", "LENGTH")
_HAIR = Fraction(1, 10**500)
"""Less than any difference that a rule can write, so that `<` is a `<=`."""


class _Bound(NamedTuple):
    left: str
    right: str
    most: Fraction


class _Fact(NamedTuple):
    said: str
    """How the rule says it."""
    bounds: Sequence[_Bound] = ()
    unequal: _Bound | None = None
    """A difference that its two values do not have."""


def contradiction(rule: Rule, branch: Branch, around: Branch | None = None) -> list[str]:
    """The fewest things that the rule says of a branch which cannot all hold, or none. `around` is for a blocker."""
    optional = {member.variable for member in branch.members if member.repeat and not member.repeat[0]}
    tests = [*branch.tests, *(test for member in branch.members for test in member.tests)]
    parts = [part for test in tests for part in test.parts() if not part.names() & optional]
    if not parts:
        return []
    return _among(parts, [*_of_pattern(rule, branch, optional), *_of_key(rule, branch, around)])


def episode_contradiction(rule: Rule) -> list[str]:
    """The same for what an episode must reach to be reported."""
    if not (episode := rule.episode):
        return []
    length, facts = show(Expr("DURATION")), []
    if episode.every and episode.every < 86_400_000_000:  # A day on the wall clock may be longer.
        most = _seconds(episode.every) - _HAIR
        facts.append(_Fact(f"EVERY {show_duration(episode.every)}", [_Bound(length, _ZERO, most)]))
    if episode.lasting:
        least = _seconds(episode.lasting)
        facts.append(_Fact(f"FOR {show_duration(episode.lasting)}", [_Bound(_ZERO, length, -least)]))
    return _among(list(episode.having.parts()) if episode.having else [], facts)


def _among(tests: Sequence[Expr], given: Sequence[_Fact]) -> list[str]:
    tests = tests[:_MOST_TESTS]
    if never := next(filter(_is_never_true, tests), None):
        return [show(never)]
    texts: dict[str, tuple[Expr, str]] = {}
    for test in (test for test in tests if test.op == "="):
        for value, text in (test.args, test.args[::-1]):
            if text.op == "const" and isinstance(text.value, str) and text.value[:1].isalpha():
                earlier, its_text = texts.setdefault(show(value), (test, text.value))
                if its_text != text.value and {its_text, text.value}.isdisjoint(("true", "false")):
                    return [show(earlier), show(test)]
    facts = [*given, *filter(None, map(_of_test, tests)), *dict(_of_ranges(tests)).values()]
    if not _clash(facts):
        return []
    for fact in facts[:]:
        if _clash(others := [other for other in facts if other is not fact]):
            facts = others
    return list(dict.fromkeys(fact.said for fact in facts))


def _is_never_true(test: Expr) -> bool:
    if test.op == "const":
        return test.value is not True
    return test.op in COMPARISONS and any(arg.op == "const" and arg.value is None for arg in test.args)


def _clash(facts: Sequence[_Fact]) -> bool:
    bounds = [bound for fact in facts for bound in fact.bounds]
    return _has_negative_cycle(bounds) or any(
        _has_negative_cycle([*bounds, _Bound(left, right, by - _HAIR)])
        and _has_negative_cycle([*bounds, _Bound(right, left, -by - _HAIR)])
        for left, right, by in filter(None, (fact.unequal for fact in facts))
    )


def _has_negative_cycle(bounds: Sequence[_Bound]) -> bool:
    """As Bellman and Ford find one."""
    highest = {value: Fraction() for bound in bounds for value in bound[:2]}
    for _ in range(len(highest) + 1):
        is_settled = True
        for left, right, most in bounds:
            if highest[right] + most < highest[left]:
                highest[left], is_settled = highest[right] + most, False
        if is_settled:
            return False
    return True


def _of_test(test: Expr) -> _Fact | None:
    op, args = test.op, test.args
    if op in ("NEAR", "FAR"):
        op, args = "<=" if op == "NEAR" else ">", (Expr("DISTANCE", None, args[:2]), args[2])
    if op not in COMPARISONS:
        return None
    times: Counter[str] = Counter()
    number = _add(times, args[0], 1) + _add(times, args[1], -1)
    lefts, rights = list((+times).elements()), list((-times).elements())
    if lefts[1:] or rights[1:]:
        return None
    (left,), (right,) = lefts or [_ZERO], rights or [_ZERO]
    if op == "!=":
        return _Fact(show(test), unequal=_Bound(left, right, -number))
    hair = _HAIR if op in ("<", ">") else 0
    at_most, at_least = _Bound(left, right, -number - hair), _Bound(right, left, number - hair)
    return _Fact(show(test), {"<": [at_most], ">": [at_least], "=": [at_most, at_least]}[op[0]])


def _add(times: Counter[str], value: Expr, sign: int) -> Fraction:
    """Counts each value of a sum, and returns the sum of its plain numbers."""
    if value.op == "const" and type(value.value) in (int, float):
        return sign * Fraction(str(value.value))
    if value.op in ("+", "-"):
        return _add(times, value.args[0], sign) + _add(times, value.args[1], sign if value.op == "+" else -sign)
    times[_name(value)] += sign
    return Fraction()


def _name(value: Expr) -> str:
    is_symmetric = value.op == "DISTANCE"
    return show(Expr(value.op, None, tuple(sorted(value.args, key=show))) if is_symmetric else value)


def _of_ranges(tests: Sequence[Expr]) -> Iterator[tuple[str, _Fact]]:
    for node in find(tests):
        if node.op in _RANGES:
            name, (low, high) = _name(node), _RANGES[node.op]
            yield name, _Fact(f"{node.op} being from {low} to {high}", _between(name, low, high))
        elif node.op in _NEVER_NEGATIVE:
            yield (name := _name(node)), _Fact(f"{node.op} being 0 or more", _between(name, 0, None))


def _of_pattern(rule: Rule, branch: Branch, optional: set[str]) -> Iterator[_Fact]:
    time = {m.variable: show(_of("TIME", m.variable)) for m in branch.members if m.variable not in optional}
    pairs = [(earlier, later) for earlier, later in branch.order if earlier in time and later in time]
    yield _Fact("the ORDER", [_Bound(time[earlier], time[later], Fraction()) for earlier, later in pairs])

    def at_most(microseconds: int) -> list[_Bound]:
        return [_Bound(one, other, _seconds(microseconds)) for one, other in permutations(time.values(), 2)]

    if rule.within is not None and not _is_in_absence_with_for(rule, branch):
        yield _Fact(f"WITHIN {show_duration(rule.within)}", at_most(rule.within))
    for member in branch.members:
        if member.repeat:
            count = show(_of("COUNT", member.variable))
            yield _Fact(f"the bounds of the group {member.variable}", _between(count, *member.repeat))


def _is_in_absence_with_for(rule: Rule, branch: Branch) -> bool:
    return any(branch in gap.blockers for top in rule.branches for gap in top.absences if gap.lasts)


def _of_key(rule: Rule, branch: Branch, around: Branch | None) -> Iterator[_Fact]:
    members = (*branch.members, *(around.members if around else ()))
    for path in rule.per:
        first, *others = (show(Expr("attr", path, (Expr("var", member.variable),))) for member in members)
        bounds = [_Bound(*pair, Fraction()) for other in others for pair in ((first, other), (other, first))]
        yield _Fact(f"PER {show_path(path)}", bounds)


def _of(function: str, variable: str) -> Expr:
    return Expr(function, None, (Expr("var", variable),))


def _between(name: str, low: int, high: int | None) -> list[_Bound]:
    return [_Bound(_ZERO, name, Fraction(-low)), *([] if high is None else [_Bound(name, _ZERO, Fraction(high))])]


def _seconds(microseconds: int) -> Fraction:
    return Fraction(microseconds, 1_000_000)

"""One spelling for all the ways to write a branch: slots for its variables, and its operands in a fixed order."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, permutations, product
from math import factorial, prod

from cepdb.cdl.exists import reach_of
from cepdb.cdl.expression import OF_EVENTS, Expr, Figure
from cepdb.cdl.rule import Absence, Branch, Fence, Member
from cepdb.cdl.vocabulary import FUNCTIONS
from cepdb.net.model import Json, spelling

Slots = Mapping[str, int]
"""The slot of each event variable, and for each zone variable that of an event which carries the zone."""

_SYMMETRIC = {"=", "!=", "+", "*", "and", "or", "DISTANCE", "COLLECT", "INTERSECTS", "DISJOINT", "TOUCHES", "EQUALS"}
_MIRRORED = {">": "<", ">=": "<=", "CONTAINS": "INSIDE"}
_MOST_NUMBERINGS = 120


def encode(expr: Expr, slots: Slots) -> Json:
    """An expression as it is stored."""
    op, args = expr.op, [encode(arg, slots) for arg in expr.args]
    if op in ("var", "zone"):
        return [op, slots[expr.value]]
    if op == "any":
        return [op, None]
    if expr.inner:
        return [op, figure_spec(expr.value), *args]
    if op == "PREV":
        return [op, expr.value and list(map(list, expr.value)), *args]
    if op == "EXISTS":
        relation, shape, distance = reach_of(expr)
        return [op, relation, *args, *(encode(part, slots) for part in (shape, distance) if part)]
    kinds = FUNCTIONS[op].kinds if op in FUNCTIONS else ()
    args[: len(kinds)] = [as_shape(arg) if kind == "shape" else arg for arg, kind in zip(args, kinds, strict=False)]
    if op in _MIRRORED:
        op, args = _MIRRORED[op], args[::-1]
    elif op in _SYMMETRIC:
        args.sort(key=spelling)
    elif op in ("NEAR", "FAR"):
        args[:2] = sorted(args[:2], key=spelling)
    elif op == "in":
        args[1:] = sorted(args[1:], key=spelling)
    return [op, list(expr.value) if op == "attr" else expr.value, *args]


def figure_spec(figure: Figure) -> Json:
    """In its aggregate, the event that carries it has slot 0, and an event of AMONG's group has slot 1."""
    aggregate = encode(figure.aggregate, defaultdict(int, {figure.member: 1}))
    if (span := figure.span) is None:
        return {"of": aggregate, "group": figure.group}
    key = span.key and list(map(list, span.key))
    return {"of": aggregate, "duration": span.duration, "events": span.events, "key": key}


def as_shape(expr: Json) -> Json:
    """A lookup's column may hold anything."""
    return ["GEOMETRY", None, expr] if expr[0] == "attr" else expr


def measure(value: float | Expr | None, slots: Slots) -> Json:
    """A number as it is, or an expression."""
    return encode(value, slots) if isinstance(value, Expr) else value


def walk(expr: Json) -> Iterator[Json]:
    yield expr
    for arg in expr[2:]:
        yield from walk(arg)


def is_event(expr: Json) -> bool:
    return expr[0] == "var" or (expr[0] in OF_EVENTS and is_event(expr[2]))


def slots_in(expr: Json) -> set[int]:
    """The slots that a stored expression reads."""
    if expr[0] in ("var", "zone"):
        return {expr[1]}
    return set().union(*map(slots_in, expr[2:]))


def renumbered(expr: Json, slots: Mapping[int, int]) -> Json:
    if expr[0] in ("var", "zone"):
        return [expr[0], slots[expr[1]]]
    return [*expr[:2], *(renumbered(arg, slots) for arg in expr[2:])]


def leaf_of(member: Member) -> Json:
    """What a member asks of one event alone."""
    slots = {member.variable: 0, member.zone or member.variable: 0}
    via: Json = None
    if isinstance(member.via, Fence):
        fence = member.via
        via = {
            "fence": fence.kind,
            "dwell": measure(fence.dwell, slots),
            "margin": measure(fence.margin, slots),
            "if": fence.only_if and encode(fence.only_if, slots),
            "condition": fence.condition and encode(fence.condition, slots),
        }
        via |= {name: measure(v, slots) for name, v in (("gap", fence.gap), ("radius", fence.radius)) if v is not None}
    elif member.via:
        via = {"relation": member.via.relation, "distance": measure(member.via.distance, slots)}
    leaf = {"type": member.type, "via": via, "tests": as_set([encode(test, slots) for test in member.tests])}
    return {**leaf, "previous": member.previous} if member.previous else leaf


@dataclass(frozen=True)
class Numbered:
    """A branch with slots for variables."""

    pattern: Json
    """Its members, order, tests, zone searches and absences. Each blocker is such a pattern too."""
    views: list[dict[str, int]]
    """The slot of each variable. A symmetric branch has several views, all equally true."""


def number(branch: Branch, outer: Slots | None = None, first: int = 0) -> Numbered:
    """Of all the ways to give slots from `first` on, the one that is spelled first."""
    best: list[tuple[Json, dict[str, int]]] = []
    least = None
    for members in _numberings(branch):
        pattern, view = _pattern(branch, members, outer or {}, first)
        text = spelling(pattern)
        if least is None or text < least:
            least, best = text, []
        if text == least:
            best.append((pattern, view))
    return Numbered(best[0][0], [view for _, view in best])


def _numberings(branch: Branch) -> Iterator[list[Member]]:
    """Earlier members come first. Only members that look alike need trying in every order."""

    def look(member: Member) -> tuple[int, int, str]:
        earlier = sum(later == member.variable for _, later in branch.order)
        later = sum(earlier == member.variable for earlier, _ in branch.order)
        return earlier, later, spelling([leaf_of(member), member.repeat, member.recent_key])

    alike = [list(group) for _, group in groupby(sorted(branch.members, key=look), key=look)]
    few = prod(factorial(len(group)) for group in alike) <= _MOST_NUMBERINGS
    for choice in product(*(permutations(group) if few else [tuple(group)] for group in alike)):
        yield [member for group in choice for member in group]


def _pattern(branch: Branch, members: Sequence[Member], outer: Slots, first: int) -> tuple[Json, dict[str, int]]:
    slots = {**outer, **{member.variable: first + k for k, member in enumerate(members)}}
    tests: list[Json] = []
    searches = []
    for member in members:
        slot = slots[member.variable]
        if member.zone and slots.setdefault(member.zone, slot) != slot:
            zones = (["ZONE_ID", None, ["zone", each]] for each in (slots[member.zone], slot))
            tests.append(["=", None, *zones])
    free = first + len(members)
    for search in branch.zone_searches:
        operand = ["COLLECT", None, *sorted(["var", slots[name]] for name in search.operand)]
        relation, distance = search.relation.relation, search.relation.distance
        if search.zone in slots:
            given = distance if isinstance(distance, Expr) else Expr("const", distance)
            limit = [] if distance is None else [encode(given, slots)]
            tests.append([relation, None, operand, ["zone", slots[search.zone]], *limit])
        else:
            slots[search.zone] = free
            metres = measure(distance, slots)
            searches.append({"slot": free, "operand": operand, "relation": relation, "distance": metres})
            free += 1
    pattern = {
        "members": [
            {
                "slot": slots[member.variable],
                "leaf": leaf_of(member),
                "repeat": member.repeat and list(member.repeat),
                "followers": sorted(slots[name] for name in member.followers),
                "recent_key": [] if member.repeat else sorted(map(list, member.recent_key)),
                "zoned": member.zone is not None,
            }
            for member in members
        ],
        "order": sorted([slots[earlier], slots[later]] for earlier, later in branch.order),
        "tests": as_set(tests + [encode(test, slots) for test in branch.tests]),
        "zones": searches,
        "absences": as_set([_absence(absence, slots, free) for absence in branch.absences]),
    }
    return pattern, slots


def _absence(absence: Absence, slots: Slots, first: int) -> Json:
    # Blockers are searched one at a time, so they can all use the same slots.
    return {
        "after": sorted(slots[name] for name in absence.after),
        "before": sorted(slots[name] for name in absence.before),
        "strict": absence.strict,
        "blockers": as_set([number(blocker, slots, first).pattern for blocker in absence.blockers]),
        **({"for": encode(absence.lasts, slots)} if absence.lasts else {}),
    }


def as_set(values: list[Json]) -> list[Json]:
    by_text = {spelling(value): value for value in values}
    return [by_text[text] for text in sorted(by_text)]

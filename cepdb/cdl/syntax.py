"""A rule as it was written. Every `at` is an offset into the text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from cepdb.cdl.expression import Expr, Path, as_key, find, unfolded
from cepdb.cdl.rule import Change, Clauses, Fence, Phase


@dataclass(frozen=True)
class Word:
    """A name or a text, without its quotes."""

    text: str
    at: int
    is_quoted: bool = False


@dataclass(frozen=True)
class Event:
    at: int
    type: str
    variable: Word | None = None
    repeat: tuple[int, int | None] | None = None
    fence: Fence | None = None
    zone: Word | None = None

    @property
    def name(self) -> str:
        return self.variable.text if self.variable else ""


@dataclass(frozen=True)
class Operator:
    """NOT, AND, OR, ORDER, NEXT or a relation."""

    at: int
    op: str
    operands: tuple[Pattern, ...]
    zone: Word | None = None
    distance: float | Expr | None = None
    lasts: Expr | None = None
    """The FOR of a NOT."""

    def map(self, change: Callable[[Pattern], Pattern]) -> Operator:
        return replace(self, operands=tuple(map(change, self.operands)))


Pattern = Event | Operator


def operands(pattern: Pattern, op: str) -> tuple[Pattern, ...]:
    """Its operands if it is this operator, else none."""
    return pattern.operands if isinstance(pattern, Operator) and pattern.op == op else ()


def sides(pattern: Pattern) -> tuple[Pattern, ...]:
    """The sides of a `||`. Any other pattern is its own only side."""
    return operands(pattern, "OR") or (pattern,)


def walk(pattern: Pattern) -> Iterator[Pattern]:
    """The pattern and all inside it, in written order."""
    pending = [pattern]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Operator):
            pending.extend(reversed(node.operands))


def events(pattern: Pattern) -> list[Event]:
    return [node for node in walk(pattern) if isinstance(node, Event)]


Home = tuple[int, ...]
"""The negations around a variable, outermost first, each known by its offset. A silence is not among them."""


@dataclass(frozen=True)
class Statement(Clauses):
    at: int
    name: Word | None
    pattern: Pattern
    clauses: Mapping[str, int] = field(default_factory=dict)
    """Where each clause that was given starts, and each part of EPISODE and of PATTERN."""
    where: Expr | None = None
    per: tuple[tuple[Word, ...], ...] = ()
    window: tuple[Word, ...] = ()
    timezone: Word | None = None
    returns: tuple[tuple[Word, Expr], ...] = ()
    phases: tuple[Phase, ...] = ()

    @cached_property
    def parts(self) -> tuple[Expr, ...]:
        """WHERE, cut at its top-level ANDs, through parentheses."""
        return tuple(self.where.parts()) if self.where else ()

    @cached_property
    def reported(self) -> tuple[Expr, ...]:
        """The values of RETURN, SHAPE and TODO, and those of EPISODE but BY. With EPISODE they see all of one."""
        arguments = (argument for action in self.actions for argument in action.arguments)
        gathering = self.episode.values if self.episode else ()
        return (*(value for _, value in self.returns), *filter(None, [self.shape]), *arguments, *gathering)

    @cached_property
    def keys(self) -> tuple[Expr, ...]:
        """The values of BY."""
        return (*(self.quiet_by or ()), *((self.episode and self.episode.by) or ()))

    @cached_property
    def outputs(self) -> tuple[Expr, ...]:
        return (*self.reported, *self.keys)

    @cached_property
    def fence_conditions(self) -> tuple[tuple[Event, Expr], ...]:
        return tuple(
            (event, condition)
            for event in events(self.pattern)
            if event.fence
            for condition in (event.fence.only_if, event.fence.condition)
            if condition
        )

    @cached_property
    def of_reports(self) -> tuple[Expr, ...]:
        """All that fences and relations work out: conditions, lengths and distances."""
        fences = (value for event in events(self.pattern) if event.fence for value in event.fence.values)
        distances = (node.distance for node in walk(self.pattern) if isinstance(node, Operator))
        return (*fences, *(distance for distance in distances if isinstance(distance, Expr)))

    @cached_property
    def deadlines(self) -> tuple[Expr, ...]:
        """The values of FOR."""
        return tuple(node.lasts for node in walk(self.pattern) if isinstance(node, Operator) and node.lasts)

    @cached_property
    def values(self) -> tuple[Expr, ...]:
        """Every condition and value in it, and the aggregate of each figure in those."""
        return tuple(unfolded((*self.values_of_events, *self.values_of_rows, *self.context_conditions)))

    @cached_property
    def key(self) -> tuple[Path, ...]:
        return as_key(tuple(word.text for word in path) for path in self.per)

    @cached_property
    def types(self) -> Mapping[str, set[str]]:
        """Those that each variable or label may have, in any clause."""
        declared = [(event.name, event.type) for event in events(self.pattern)]
        declared += [(label, kind) for label in self.labels for _, kind in declared]
        declared += [(clause.variable, clause.type) for clause in (*self.endings, *self.amongs, *self.ignores)]
        types: dict[str, set[str]] = {}
        for name, kind in declared:
            types.setdefault(name, set()).add(kind)
        return types

    @cached_property
    def values_of_events(self) -> tuple[Expr, ...]:
        """All but those that see the rows of a PATTERN."""
        return (*self.of_reports, *self.deadlines, *self.parts, *(() if self.row_pattern else self.outputs))

    @cached_property
    def values_of_rows(self) -> tuple[Expr, ...]:
        return (*self.definitions, *self.outputs) if self.row_pattern else ()

    @cached_property
    def previous(self) -> Mapping[str, int]:
        """For each variable that PREV looks back from, how far."""
        depths: dict[str, int] = {}
        for call in find(self.values_of_events, "PREV"):
            for name in call.names():
                depths[name] = max(depths.get(name, 0), sum(node.op == "PREV" for node in call.walk()))
        return depths

    def map(self, change: Change) -> Statement:
        """With every condition and value changed."""

        def changed(node: Pattern) -> Pattern:
            if isinstance(node, Event):
                return replace(node, fence=node.fence.map(change)) if node.fence else node
            distance = change(node.distance) if isinstance(node.distance, Expr) else node.distance
            return replace(node.map(changed), distance=distance, lasts=node.lasts and change(node.lasts))

        return replace(
            self.map_clauses(change),
            pattern=changed(self.pattern),
            where=self.where and change(self.where),
            returns=tuple((name, change(value)) for name, value in self.returns),
        )

    @cached_property
    def zones(self) -> frozenset[str]:
        return frozenset(node.zone.text for node in walk(self.pattern) if node.zone)

    @cached_property
    def homes(self) -> Mapping[str, set[Home]]:
        """Where each event and zone variable stands, in written order. A name may recur on the sides of a `||`."""
        homes: dict[str, set[Home]] = {}

        def visit(node: Pattern, home: Home) -> None:
            if isinstance(node, Event):
                homes.setdefault(node.name, set()).add(home)
            else:
                for operand in node.operands:
                    visit(operand, (*home, node.at) if node.op == "NOT" else home)
            if node.zone:
                homes.setdefault(node.zone.text, set()).add(home)

        for side in sides(self.pattern):
            visit((operands(side, "NOT") or (side,))[0], ())
        return homes

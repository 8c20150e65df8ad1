"""Conditions and values, as one small kind of tree.

| `op` | `value` | `args` |
|---|---|---|
| `const` | None, bool, int, float or str. Quantities are seconds, metres and metres a second | |
| `var`, `zone` | the name of an event variable, of a zone variable | |
| `any` | the name of the zone of the EXISTS around it | |
| `attr` | the path, a tuple of names | a variable, an `item`, or a call that gives an event or a row |
| `item` | | the list, and the position |
| `case` | | each WHEN with its THEN, and last the ELSE |
| `EXISTS` | the name of its zone | its condition |
| `and`, `or` | | two or more |
| `not`, `is null`, `neg` | | one |
| `=` `!=` `<` `<=` `>` `>=` `+` `-` `*` `/` `like` | | two |
| `in` | | the value, then the choices |
| a function, aggregate or relation, in capitals | | its arguments |
| `FIRST`, `LAST` | under PATTERN, how many rows further in, or None | one |
| `PREV` | the key that it has of its own, or None | an event |
| `OVER` | a `Span` | the aggregate. A pass turns it into `over`. |
| `over`, `among` | a `Figure` | the variable whose event carries that figure |
| `COLLECT` | | the `var`s of a pattern that is a relation's operand |
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from cepdb.cdl.quantities import Quantity

AGGREGATES = frozenset(
    {"COUNT", "SUM", "AVG", "MIN", "MAX", "STDDEV", "FIRST", "LAST", "COUNT_DISTINCT", "RISING", "FALLING"}
    | {"PATH", "POINTS", "LIST", "MIN_BY", "MAX_BY", "MEDIAN", "PERCENTILE"}
)

OF_EVENTS = ("FIRST", "LAST", "PREV", "CROSSING")
"""The calls that give an event if they are given one."""

Path = tuple[str, ...]
"""An attribute's name, then the names that reach into its JSON. No name is empty."""


@dataclass(frozen=True)
class Span:
    """The window of an OVER. With neither a duration nor a number of events, it is ALL."""

    duration: int | None = None
    events: int | None = None
    key: tuple[Path, ...] | None = None
    """If it is not the rule's."""

    @property
    def is_all(self) -> bool:
        return self.duration is None and self.events is None


@dataclass(frozen=True)
class Figure:
    """An aggregate that an event carries like an attribute. It is no argument, so it is never taken for a group's."""

    aggregate: Expr
    span: Span | None = None
    group: int | None = None
    """Instead of a span, the position of its AMONG clause."""
    member: str = ""
    """That clause's variable."""


@dataclass(frozen=True)
class Expr:
    op: str
    value: Any = None
    args: tuple[Expr, ...] = ()
    at: int = field(default=0, compare=False, repr=False)
    """Where it starts in the text."""
    quantity: Quantity | None = field(default=None, compare=False, repr=False)
    """What a number was written as."""

    def __eq__(self, other: object) -> bool:
        # Python takes True and 1 as equal, and `x.v = TRUE` is not the test `x.v = 1`.
        return (
            isinstance(other, Expr)
            and type(self.value) is type(other.value)
            and (self.op, self.value, self.args) == (other.op, other.value, other.args)
        )

    def walk(self) -> Iterator[Expr]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    @property
    def inner(self) -> Expr | None:
        """The aggregate of an `over` or an `among`."""
        return self.value.aggregate if isinstance(self.value, Figure) else None

    def parts(self) -> Iterator[Expr]:
        """The condition, cut at its outermost ANDs, through brackets."""
        if self.op == "and":
            for operand in self.args:
                yield from operand.parts()
        else:
            yield self

    @property
    def unit(self) -> str:
        """A number, a duration, a distance or a speed."""
        return self.quantity.dimension if self.quantity else "number"

    @property
    def is_event(self) -> bool:
        return self.op == "var" or (self.op in OF_EVENTS and len(self.args) == 1 and self.args[0].is_event)

    @property
    def is_zone_of_row(self) -> bool:
        """Whether it is `ZONE(x)` of an event, and not of a name."""
        return self.op == "ZONE" and len(self.args) == 1 and self.args[0].is_event

    @property
    def is_column(self) -> bool:
        return self.op == "attr" and self.args[0].op == "LOOKUP"

    @property
    def variable(self) -> str | None:
        """For an attribute, the variable whose own attribute it is."""
        return self.args[0].value if self.op == "attr" and self.args[0].op in ("var", "zone") else None

    def events(self) -> frozenset[str]:
        """The event variables that it names."""
        return frozenset(node.value for node in self.walk() if node.op == "var")

    def names(self) -> frozenset[str]:
        """The event and zone variables that it names."""
        return frozenset(node.value for node in self.walk() if node.op in ("var", "zone"))


def find(values: Iterable[Expr], *ops: str) -> Iterator[Expr]:
    """The nodes of some operations in these values, in written order. Without `ops`, all of them."""
    return (node for value in values for node in value.walk() if not ops or node.op in ops)


def unfolded(values: Iterable[Expr]) -> Iterator[Expr]:
    """The values, and the aggregates of all the figures in them."""
    for value in values:
        yield value
        yield from unfolded(node.inner for node in value.walk() if node.inner)


def as_key(paths: Iterable[Path]) -> tuple[Path, ...]:
    """One spelling for the attributes after a PER."""
    return tuple(sorted(set(paths)))

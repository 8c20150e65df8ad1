"""Conditions and values, as one small kind of tree.

| `op` | `value` | `args` |
|---|---|---|
| `const` | None, bool, int, float or str. Quantities are seconds, metres and metres a second | |
| `var`, `zone` | the name of an event variable, of a zone variable | |
| `attr` | the path, a tuple of names | the `var` or `zone` |
| `and`, `or` | | two or more |
| `not`, `is null`, `neg` | | one |
| `=` `!=` `<` `<=` `>` `>=` `+` `-` `*` `/` `like` | | two |
| `in` | | the value, then the choices |
| a function, aggregate or relation, in capitals | | its arguments; `COUNT` takes a `var` or an `attr` |
| `COLLECT` | | the `var`s of a pattern that is a relation's operand |
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

AGGREGATES = frozenset({"COUNT", "SUM", "AVG", "MIN", "MAX", "FIRST", "LAST", "COUNT_DISTINCT", "RISING", "FALLING"})

Path = tuple[str, ...]
"""An attribute's name, then the names that reach into its JSON. No name is empty."""


@dataclass(frozen=True)
class Expr:
    op: str
    value: Any = None
    args: tuple[Expr, ...] = ()
    at: int = field(default=0, compare=False, repr=False)
    """Where it starts in the text."""
    is_speed: bool = field(default=False, compare=False, repr=False)
    """Whether it is a constant that was written with a unit of speed."""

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

    def names(self) -> frozenset[str]:
        """The event and zone variables that it names."""
        return frozenset(node.value for node in self.walk() if node.op in ("var", "zone"))

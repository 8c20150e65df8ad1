"""The PATTERN clause: a regular expression over labels, and what says when a row may take each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from cepdb.cdl.expression import Expr

TermKind = Literal["label", "start", "end", "sequence", "either", "permute", "repeat"]


@dataclass(frozen=True)
class Term:
    """A part of the expression. `start` and `end` are `^` and `$`."""

    kind: TermKind
    terms: tuple[Term, ...] = ()
    label: str = ""
    least: int = 1
    most: int | None = 1
    is_greedy: bool = True
    """These three are a `repeat`'s."""
    at: int = field(default=0, compare=False)

    def walk(self) -> Iterator[Term]:
        yield self
        for term in self.terms:
            yield from term.walk()

    @property
    def can_be_empty(self) -> bool:
        if self.kind == "label":
            return False
        if self.kind == "either":
            return any(term.can_be_empty for term in self.terms)
        return self.least == 0 or all(term.can_be_empty for term in self.terms)

    @property
    def needs_end(self) -> bool:
        """Whether every way through it has a `$`."""
        if self.kind == "either":
            return all(term.needs_end for term in self.terms)
        return self.kind == "end" or (self.least > 0 and any(term.needs_end for term in self.terms))


@dataclass(frozen=True)
class Definition:
    label: str
    condition: Expr
    at: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Skip:
    """Where the next match may start: `past` the last row, at the `next`, or at a label's `first` or `last`."""

    to: Literal["past", "next", "first", "last"] = "past"
    label: str | None = None
    at: int = field(default=0, compare=False)


@dataclass(frozen=True)
class RowPattern:
    term: Term
    definitions: tuple[Definition, ...] = ()
    skip: Skip = Skip()
    gap: int | None = None

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """In the order in which they first appear."""
        return tuple(dict.fromkeys(term.label for term in self.term.walk() if term.kind == "label"))

    @property
    def conditions(self) -> tuple[Expr, ...]:
        return tuple(definition.condition for definition in self.definitions)

    @property
    def has_unbounded_loop(self) -> bool:
        return any(term.most is None for term in self.term.walk())

    def has(self, kind: TermKind) -> bool:
        return any(term.kind == kind for term in self.term.walk())

    def map(self, change: Callable[[Expr], Expr]) -> RowPattern:
        changed = (replace(definition, condition=change(definition.condition)) for definition in self.definitions)
        return replace(self, definitions=tuple(changed))

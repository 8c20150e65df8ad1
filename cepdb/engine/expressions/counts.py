"""How often each test, length and lookup came out true, false and NULL."""

from collections.abc import Sequence
from typing import Any, Literal

from cepdb.net.model import spelling
from cepdb.net.specs import Expression

Kind = Literal["test", "length", "lookup"]


class Count:
    """A sieve tests a whole batch and then feeds some of its events, which must not be counted again."""

    def __init__(self, kind: Kind, expr: Expression) -> None:
        self.kind, self.expr = kind, expr
        self.each: dict[Any, int] = {False: 0, None: 0, True: 0}
        """What the closures add to. A length or a lookup that has a value counts as true."""
        self._totals = [0, 0, 0]
        self._is_ahead = False

    def add_batch(self, verdicts: Sequence[int]) -> None:
        """How many were false, NULL and true. From now on, single events are not counted."""
        self._collect()
        self._is_ahead = True
        self._totals = [total + more for total, more in zip(self._totals, verdicts, strict=True)]

    def count_each(self) -> None:
        self._collect()
        self._is_ahead = False

    def take(self) -> list[int]:
        """The false, the NULL and the true since this was last asked."""
        self._collect()
        totals, self._totals = self._totals, [0, 0, 0]
        return totals

    def _collect(self) -> None:
        for position, (verdict, count) in enumerate(self.each.items()):
            if count:
                self._totals[position] += 0 if self._is_ahead else count
                self.each[verdict] = 0


class Counts(dict[tuple[Kind, str], Count]):
    """Those of one operator."""

    def of(self, kind: Kind, expr: Expression) -> Count:
        return self.setdefault((kind, spelling(expr)), Count(kind, expr))

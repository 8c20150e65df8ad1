"""Values over the rows of a match, rewritten so that the usual `Evaluator` can compile them.

Whatever a value takes from the rows gets a slot in its binding:

    PREV(a).price - AVG(b.price)    becomes    slot 0 .price - slot 1
                                    where      slot 0 is Row(label a, the last, 1 back)
                                               slot 1 is Fold(label b, AVG, of price)

`definitions.py` fills the slots as an attempt grows, and `measure.py` from a whole match.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from cepdb.engine.expressions.aggregates import Aggregate
from cepdb.engine.expressions.evaluator import Evaluator, Value
from cepdb.engine.model.tokens import NOTHING, Token
from cepdb.net.canonical import is_event, slots_in, walk
from cepdb.net.finals import is_gathered
from cepdb.net.model import spelling
from cepdb.net.specs import ALL_ROWS, Expression

Item = TypeVar("Item")


class Row(NamedTuple):
    """One of the rows that have a label, or a row before that one."""

    label: int = ALL_ROWS
    is_last: bool = True
    offset: int = 0
    back: int = 0
    gives_label: bool = False
    """Whether its slot has the row's label, and not its token."""

    def among(self, labelled: Sequence[Item]) -> Item | None:
        """Of those with its label, the one that it counts back from."""
        if self.offset >= len(labelled):
            return None
        return labelled[-1 - self.offset if self.is_last else self.offset]


class Fold(NamedTuple):
    """An aggregate over the rows that have a label."""

    label: int
    aggregate: Aggregate
    read: Value
    slots: list[Row]
    """Those of `read`. They count back from the row that is being added."""

    def value_at(self, rows: Sequence[Token], index: int, label_before: Callable[[int], str | None]) -> Any:
        found: list[Any] = [label_before(row.back) if row.gives_label else rows[index - row.back] for row in self.slots]
        return self.read(found)


class RowEvaluator(Evaluator):
    """The bindings of its values have an item for each of `slots`."""

    def __init__(self, plain: Evaluator) -> None:
        vars(self).update(vars(plain))
        self.slots: list[Row | Fold] = []
        self._numbers: dict[object, int] = {}

    def over_rows(self, expr: Expression) -> Value:
        return self.value(self.rewritten(expr))

    def value(self, expr: Expression) -> Value:
        return itemgetter(expr[1]) if expr[0] == "slot" else super().value(expr)

    def rewritten(self, expr: Expression, row: Row | None = None) -> Expression:
        """Inside `FIRST(a.price)` or `LAST(a.price)`, `row` is the one that `a` stands for."""
        op, value, *args = expr
        if is_event(expr) and any(node[0] == "CROSSING" or (node[0] == "PREV" and node[1]) for node in walk(expr)):
            # CROSSING, or PREV with a key of its own, is an event that a row is linked to, and is no row itself.
            if op in ("FIRST", "LAST"):
                return self.rewritten(args[0], Row(_label_in(expr), op == "LAST", value or 0))
            return [op, value, self.rewritten(args[0], row)]
        if is_event(expr):
            return ["var", self._slot(_row_of(expr, row))]
        if op == "zone":
            return ["zone", self._slot(row or Row())]
        if op == "ZONE" and is_event(args[0]):
            return ["zone", self._slot(_row_of(args[0], row))]
        if op == "LABEL":
            return ["slot", self._slot(_row_of(args[0], row)._replace(gives_label=True))]
        if op in ("FIRST", "LAST"):
            chosen = Row(_label_in(expr), op == "LAST", value or 0)
            of_row, is_missing = self.rewritten(args[0], chosen), ["is null", None, ["var", self._slot(chosen)]]
            return of_row if of_row[0] == "attr" else ["case", None, is_missing, ["const", None], of_row]
        if is_gathered(expr):
            return ["slot", self._slot(self._fold(expr), spelling(expr))]
        return [op, value, *(self.rewritten(arg, row) for arg in args)]

    def _fold(self, expr: Expression) -> Fold:
        aggregate, taken = self.folding(expr)
        of_row = RowEvaluator(self)
        read = (of_row.of_one if expr[0] == "COUNT" else of_row.value)(of_row.rewritten(taken, Row()))
        return Fold(_label_in(expr), aggregate, read, [slot for slot in of_row.slots if isinstance(slot, Row)])

    def _slot(self, item: Row | Fold, name: str | None = None) -> int:
        number = self._numbers.setdefault(name or item, len(self.slots))
        if number == len(self.slots):
            self.slots.append(item)
        return number


def missing(row: Row) -> Token | None:
    """What its slot has if there is no such row."""
    return None if row.gives_label else NOTHING


def _row_of(event: Expression, given: Row | None) -> Row:
    op, value, *args = event
    if op == "var":
        return given or Row(value)
    row = _row_of(args[0], given)
    return row._replace(back=row.back + 1) if op == "PREV" else row._replace(is_last=op == "LAST", offset=value or 0)


def _label_in(aggregate: Expression) -> int:
    (label,) = slots_in(aggregate)
    return label

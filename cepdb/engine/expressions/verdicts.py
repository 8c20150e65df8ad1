"""A test of one event, for a whole batch at once. The verdicts are exactly those that its closure would give."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cepdb.engine.expressions.attributes import limit_on_attribute
from cepdb.engine.expressions.evaluator import Evaluator, in_order_of_cost
from cepdb.engine.model.columns import Coded, Column, listed
from cepdb.engine.model.events import Events
from cepdb.engine.model.tokens import Token
from cepdb.net.canonical import walk
from cepdb.net.specs import Expression
from cepdb.space.arrays import Flags, Floats, Indices

Verdicts: TypeAlias = NDArray[np.int8]
FALSE, NULL, TRUE = 0, 1, 2
"""In this order, AND is the least of its operands and OR the greatest."""

_Judge = Callable[[Events, Indices], Verdicts]
_VERDICTS = {False: FALSE, None: NULL, True: TRUE}
_COMPARISONS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
_NOT_OF_ATTRIBUTES = ("ZONE", "LOOKUP", "EXISTS")
"""Their values depend on when the event was stored."""
_EXACT = 2**53
"""Below this size, integers compare as their floats do."""


class ColumnTest:
    """It takes events whose attributes are columns."""

    def __init__(self, tests: Sequence[Expression], evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self.is_slow = False
        """Whether some part of it must be tried on each event by itself."""
        self._tests = [(self._compile(test), evaluator.counts.of("test", test)) for test in in_order_of_cost(tests)]

    def verdicts(self, events: Events) -> Verdicts:
        """For each event, the first that is not true. They are counted, so this is asked once for a batch."""
        verdicts, rows = np.full(len(events), TRUE, np.int8), np.arange(len(events))
        for position, (judge, count) in enumerate(self._tests):
            if position:
                rows = rows[verdicts[rows] == TRUE]
                verdicts[rows] = found = judge(events, rows)
            else:
                verdicts = found = judge(events, rows)
            true, null = np.count_nonzero(found == TRUE), np.count_nonzero(found == NULL)
            count.add_batch([int(len(found) - true - null), int(null), int(true)])
        return verdicts

    def passes(self, events: Events) -> Flags:
        passing: Flags = self.verdicts(events) == TRUE
        return passing

    def _compile(self, test: Expression) -> _Judge:
        op, _, *args = test
        if (name := _sole_attribute(test)) is not None and (op not in ("and", "or", "not") or not _compares(test)):
            return self._of_attribute(test, name)
        if op in ("and", "or"):
            return self._connect(args, TRUE if op == "and" else FALSE)
        if op == "not":
            operand = self._compile(args[0])
            return lambda events, rows: TRUE - operand(events, rows)
        self.is_slow = True
        condition, moment = self._evaluator.condition(test), self._evaluator.moment

        def judge_each(events: Events, rows: Indices) -> Verdicts:
            present, tokens = moment.event, events.take(rows).tokens(dict.fromkeys(list[Any](events.attrs)))
            verdicts = [_VERDICTS[condition([moment.event])] for moment.event in tokens]
            moment.event = present
            return np.array(verdicts, np.int8)

        return judge_each

    def _connect(self, tests: Sequence[Expression], neutral: int) -> _Judge:
        """Each operand is tried only on the events that those before it have left open."""
        operands = list(map(self._compile, sorted(tests, key=lambda test: _sole_attribute(test) is None)))
        combine = np.minimum if neutral == TRUE else np.maximum

        def judge(events: Events, rows: Indices) -> Verdicts:
            verdicts = operands[0](events, rows) if operands else np.full(len(rows), neutral, np.int8)
            for operand in operands[1:]:
                still_open = np.flatnonzero(verdicts != TRUE - neutral)
                verdicts[still_open] = combine(verdicts[still_open], operand(events, rows[still_open]))
            return verdicts

        return judge

    def _of_attribute(self, test: Expression, name: str) -> _Judge:
        condition, token = self._evaluator.condition(test), Token(0, 0, 0, {}, None)
        compare = _comparison(test)

        def of_value(value: Any) -> int:
            token.attrs[name] = value
            return _VERDICTS[condition([token])]

        def of_values(values: Sequence[Any]) -> Verdicts:
            kinds = set(map(type, values)) - {str, type(None)}
            if kinds in (set(), {int}, {bool}):  # To a dict, 1 is the same as 1.0 and True.
                known = {value: of_value(value) for value in set(values)}
                return np.fromiter(map(known.__getitem__, values), np.int8, len(values))
            return np.fromiter(map(of_value, values), np.int8, len(values))

        def judge(events: Events, rows: Indices) -> Verdicts:
            column = events.column(name, None if len(rows) == len(events) else rows)
            if compare and (numbers := _numbers(column)) is not None:
                verdicts: Verdicts = compare(numbers).astype(np.int8) * TRUE
                verdicts[np.isnan(numbers)] = NULL
                return verdicts
            if isinstance(column, Coded) and len(column.values) <= len(rows):
                return of_values(column.values).take(column.codes)
            return of_values(listed(column))

        return judge


def _sole_attribute(test: Expression) -> str | None:
    """The attribute on which alone a test depends, if there is one."""
    nodes = list(walk(test))
    names = [node[1][0] for node in nodes if node[0] == "attr" and node[2][0] == "var"]
    is_only_attributes = len(names) == sum(node[0] in ("var", "zone", *_NOT_OF_ATTRIBUTES) for node in nodes)
    return names[0] if is_only_attributes and len({*names}) == 1 else None


def _compares(test: Expression) -> bool:
    return any(map(_comparison, walk(test)))


def _comparison(test: Expression) -> Callable[[Floats], Flags] | None:
    """Of a whole attribute with a number."""
    op, _, *sides = test
    limited = limit_on_attribute(sides) if op in _COMPARISONS else None
    if limited is None or not abs(limited.limit) < _EXACT:
        return None
    compare, limit = _COMPARISONS[op], limited.limit
    return (lambda numbers: compare(numbers, limit)) if limited.is_left else (lambda numbers: compare(limit, numbers))


def _numbers(column: Column) -> Floats | None:
    """With NaN for NULL, if it holds nothing else. A rounded integer stays on its side of any limit below `_EXACT`."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        return column.astype(float, copy=False)
    if not isinstance(column, Coded) and set(map(type, column)) <= {int, float, type(None)}:
        with suppress(OverflowError):
            return np.array(column, float)
    return None

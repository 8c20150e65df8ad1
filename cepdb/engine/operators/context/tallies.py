"""The state of an aggregate over values that come at one end and go at the other.

A fold cannot take a value back. Subtracting floats would leave an error that depends on values which are long gone,
and then a replay would never agree with the live run. So totals are exact. Each tally gives the state that the fold
would have, and the aggregate makes its result of that.
"""

from bisect import bisect_left, insort
from collections import Counter, deque
from collections.abc import Callable
from decimal import MAX_PREC, Context, Decimal
from functools import reduce
from itertools import accumulate
from typing import Any

from cepdb.cdl.numbers import Number
from cepdb.engine.expressions.aggregates import Aggregate, addend
from cepdb.engine.model.values import Key, Time, exact_key, finite, instant, number

_EXACT, _ROUNDING = Context(prec=MAX_PREC), Context(prec=40)
_MILLION = 10**6


class Tally:
    """This one keeps nothing, and folds all the values each time. That suits LIST, whose result is as long."""

    __slots__ = ("aggregate", "time", "values")

    def __init__(self, aggregate: Aggregate, time: type[Time]) -> None:
        self.aggregate, self.time = aggregate, time
        self.values: deque[Any] = deque()

    def add(self, value: Any) -> None:
        self.values.append(value)
        self._count(value, 1)

    def drop_oldest(self) -> None:
        self._count(self.values.popleft(), -1)

    def drop_newest(self) -> None:
        self._count(self.values.pop(), -1)

    def state(self) -> Any:
        """It has at least one value."""
        return reduce(self.aggregate.add, self.values, self.aggregate.start())

    def _count(self, value: Any, sign: int) -> None:
        """A value has come, or with a sign of -1 has gone."""


class _First(Tally):
    __slots__ = ()

    def state(self) -> Any:
        return [self.values[0]]


class _Last(Tally):
    __slots__ = ()

    def state(self) -> Any:
        return [self.values[-1]]


class _Count(Tally):
    __slots__ = ("count",)

    def __init__(self, aggregate: Aggregate, time: type[Time]) -> None:
        super().__init__(aggregate, time)
        self.count = 0

    def state(self) -> Any:
        return self.count

    def _count(self, value: Any, sign: int) -> None:
        if value is not None:
            self.count += sign


class _Distinct(Tally):
    __slots__ = ("counts",)

    def __init__(self, aggregate: Aggregate, time: type[Time]) -> None:
        super().__init__(aggregate, time)
        self.counts: Counter[Key] = Counter()

    def state(self) -> Any:
        return self.counts

    def _count(self, value: Any, sign: int) -> None:
        if value is not None:
            self.counts[key := exact_key(value)] += sign
            if not self.counts[key]:
                del self.counts[key]


class _Sum(_Count):
    """Most decimals are whole millionths, which are far quicker to add than a Decimal."""

    __slots__ = ("decimals", "fractional", "millionths", "times", "unfit", "whole")

    def __init__(self, aggregate: Aggregate, time: type[Time]) -> None:
        super().__init__(aggregate, time)
        self.whole = self.millionths = self.decimals = self.times = self.unfit = 0
        self.fractional = Decimal()

    def state(self) -> Any:
        if self.unfit or 0 < self.times < self.count:
            return [None, self.count]
        if self.times:
            return [self.whole, self.count, True]
        if not self.decimals:
            return [finite(self.whole), self.count]
        scaled = self.whole * _MILLION + self.millionths
        if not self.fractional and abs(scaled) < 1e24:
            return self._in_millionths(scaled)
        return [finite(float(_EXACT.add(self.fractional, _EXACT.scaleb(scaled, -6)))), self.count]

    def _in_millionths(self, total: int) -> Any:
        return [total / _MILLION, self.count]

    def _count(self, value: Any, sign: int) -> None:
        if value is None:
            return
        self.count += sign
        amount = value if type(value) is float or type(value) is int else addend(value)
        if type(amount) is float:
            self.decimals += sign
            if -1e9 < amount < 1e9 and (scaled := round(amount * 1e6)) / 1e6 == amount:
                self.millionths += sign * scaled
            else:
                self.fractional = _EXACT.fma(Decimal(repr(amount)), sign, self.fractional)
        elif amount is not None:
            self.whole += sign * int(amount)
        elif (at := instant(value, self.time)) is not None:
            self.times, self.whole = self.times + sign, self.whole + sign * at
        else:
            self.unfit += sign


class _Mean(_Sum):
    __slots__ = ()

    def _in_millionths(self, total: int) -> Any:
        """Whole numbers divide exactly, with no Decimal."""
        return [total, self.count * _MILLION]


class _Spread(_Count):
    __slots__ = ("squares", "total", "unfit")

    def __init__(self, aggregate: Aggregate, time: type[Time]) -> None:
        super().__init__(aggregate, time)
        self.total = self.squares = Decimal()
        self.unfit = 0

    def state(self) -> Any:
        if self.unfit or not self.count:
            return []
        scaled = _EXACT.subtract(_EXACT.multiply(self.squares, self.count), _EXACT.multiply(self.total, self.total))
        squares = finite(float(_ROUNDING.divide(scaled, self.count)))
        return [] if squares is None else [self.count, None, squares]

    def _count(self, value: Any, sign: int) -> None:
        if (amount := number(value)) is not None:
            exact = Decimal(repr(amount))
            self.count, self.total = self.count + sign, _EXACT.fma(exact, sign, self.total)
            self.squares = _EXACT.fma(_EXACT.multiply(exact, exact), sign, self.squares)
        elif value is not None:
            self.unfit += sign


class _Ranks(Tally):
    __slots__ = ("ranked", "unfit")

    def __init__(self, aggregate: Aggregate, time: type[Time]) -> None:
        super().__init__(aggregate, time)
        self.ranked: list[Number] = []
        self.unfit = 0

    def state(self) -> Any:
        return [None] if self.unfit else self.ranked

    def _count(self, value: Any, sign: int) -> None:
        if (amount := number(value)) is None:
            self.unfit += sign if value is not None else 0
            return
        amount = int(amount) if amount % 1 == 0 and abs(amount) < 1e15 else amount  # Else 2.0 might go for 2.
        if sign > 0:
            insort(self.ranked, amount)
        else:
            del self.ranked[bisect_left(self.ranked, amount)]


class _Steady(Tally):
    """RISING and FALLING, from the verdict on each pair of neighbours."""

    __slots__ = ("verdicts",)

    def __init__(self, aggregate: Aggregate, time: type[Time]) -> None:
        super().__init__(aggregate, time)
        self.verdicts: Counter[bool | None] = Counter()

    def add(self, value: Any) -> None:
        self.values.append(value)
        self._judge(-2, 1)

    def drop_oldest(self) -> None:
        self._judge(0, -1)
        self.values.popleft()

    def drop_newest(self) -> None:
        self._judge(-2, -1)
        self.values.pop()

    def state(self) -> Any:
        if len(self.values) == 1:
            return super().state()
        return [False if self.verdicts[False] else None if self.verdicts[None] else True]

    def _judge(self, first: int, sign: int) -> None:
        if len(values := self.values) > 1:
            self.verdicts[self.aggregate.over([values[first], values[first + 1]])] += sign


class _Chosen(Tally):
    """MIN, MAX and their like, as a queue of two stacks.

    `newer` has the state after each of the newer values. `older` has the state from each of the others on, with the
    oldest on top. When that runs out, all the values move there, so each is merged only twice.
    """

    __slots__ = ("newer", "older")

    def __init__(self, aggregate: Aggregate, time: type[Time]) -> None:
        super().__init__(aggregate, time)
        self.newer: list[Any] = []
        self.older: list[Any] = []

    def add(self, value: Any) -> None:
        self.values.append(value)
        self.newer.append(self.aggregate.add(self.newer[-1] if self.newer else [], value))

    def drop_oldest(self) -> None:
        if not self.older:
            add, merge = self.aggregate.add, self._merge
            alone = (add([], value) for value in reversed(self.values))
            self.older, self.newer = list(accumulate(alone, lambda later, earlier: merge(earlier, later))), []
        self.older.pop()
        self.values.popleft()

    def drop_newest(self) -> None:
        """Only directly after `add`."""
        self.newer.pop()
        self.values.pop()

    def state(self) -> Any:
        return self._merge(self.older[-1], self.newer[-1]) if self.older else self.newer[-1]

    @property
    def _merge(self) -> Callable[[Any, Any], Any]:
        return self.aggregate.merge  # type: ignore[return-value]


TALLIES: dict[str, type[Tally]] = {
    "LIST": Tally,
    "FIRST": _First,
    "LAST": _Last,
    "COUNT": _Count,
    "COUNT_DISTINCT": _Distinct,
    "STDDEV": _Spread,
    "SUM": _Sum,
    "AVG": _Mean,
    **dict.fromkeys(("MEDIAN", "PERCENTILE"), _Ranks),
    **dict.fromkeys(("RISING", "FALLING"), _Steady),
    **dict.fromkeys(("MIN", "MAX", "MIN_BY", "MAX_BY"), _Chosen),
}

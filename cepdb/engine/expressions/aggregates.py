"""Aggregates, each as a fold over values, so that it need not hold them."""

import math
from bisect import insort
from collections.abc import Callable, Iterable
from functools import cache, partial, reduce
from operator import gt, lt
from typing import Any, NamedTuple

from cepdb.cdl.numbers import Number
from cepdb.engine.expressions.arithmetic import arithmetic
from cepdb.engine.expressions.comparing import alike, extreme
from cepdb.engine.model.values import Time, exact_key, finite, instant, number, truth

_LONGEST_LIST = 10_000


class Aggregate(NamedTuple):
    start: Callable[[], Any]
    add: Callable[[Any, Any], Any]
    """From a state, which it may change, and a value to the next state."""
    result: Callable[[Any], Any]
    merge: Callable[[Any, Any], Any] | None = None
    """If its state is just one of the values: from the states of some values, and of later ones, to that of all."""

    def over(self, values: Iterable[Any]) -> Any:
        return self.result(reduce(self.add, values, self.start()))


def _only(state: list[Any]) -> Any:
    return state[0] if state else None


def addend(value: Any) -> Number | None:
    """What SUM and AVG count a value as, unless it is a time."""
    amount = number(value)
    return amount if amount is not None or (holds := truth(value)) is None else int(holds)


def _sum(time: type[Time], state: list[Any], value: Any) -> list[Any]:
    """The total and the count, and a third item if they are of times. What cannot be added leaves NULL for good."""
    if value is None:
        return state
    amount = addend(value)
    if state[2:] or (amount is None and not state[1]):
        at = instant(value, time)
        return [None, 1] if at is None else [state[0] + at, state[1] + 1, True]
    return [arithmetic("+", Time, state[0], amount), state[1] + 1]


def _mean(time: type[Time], state: list[Any]) -> Any:
    if len(state) == 2:
        return arithmetic("/", Time, state[0], state[1])
    return time((2 * state[0] + state[1]) // (2 * state[1]))


def _ranked(state: list[Any], value: Any) -> list[Any]:
    """The numbers in order. What is no number leaves NULL for good."""
    if value is None or state == [None]:
        return state
    if (amount := number(value)) is None:
        return [None]
    insort(state, amount)
    return state


def _percentile(share: float, state: list[Any]) -> Number | None:
    if not state or state[0] is None:
        return None
    below, part = divmod(share * (len(state) - 1), 1)
    low: Number = state[int(below)]
    try:
        return finite(low + (state[int(below) + 1] - low) * part) if part else low
    except OverflowError:
        return None


def percentile(share: float) -> Aggregate:
    return Aggregate(list, _ranked, partial(_percentile, share))


def _spread(state: list[Any], value: Any) -> list[Any]:
    """Welford's count, mean and sum of squares. What is no number leaves NULL for good."""
    if value is None or not state:
        return state
    count, mean, squares = state
    try:
        step = (x := number(value)) - mean
        mean += step / (count + 1)
        return [count + 1, mean, squares] if math.isfinite(squares := squares + step * (x - mean)) else []
    except (TypeError, OverflowError):
        return []


def _deviation(state: list[Any]) -> float | None:
    return math.sqrt(state[2] / (state[0] - 1)) if state and state[0] > 1 else None


def _distinct(state: set[Any], value: Any) -> set[Any]:
    if value is not None:
        state.add(exact_key(value))
    return state


def _listing(state: list[Any], value: Any) -> list[Any]:
    if value is not None and len(state) < _LONGEST_LIST:
        state.append(value)
    return state


def _extreme(pick: Callable[..., Any], time: type[Time], state: list[Any], value: Any) -> list[Any]:
    """Values that are unlike leave NULL for good."""
    if value is None or state == [None]:
        return state
    if state and type(value) is type(state[0]) is float:
        return [pick(state[0], value)]
    return [extreme([*state, value], pick, time)]


def _extreme_by(order: Callable[[Any, Any], bool], time: type[Time], state: list[Any], pair: list[Any]) -> list[Any]:
    """A value, and what it is judged by. Those that are unlike leave NULL for good."""
    if pair[1] is None or state == [None]:
        return state
    if not state:
        return pair
    both = alike(pair[1], state[1], time)
    return [None] if both is None else pair if order(*both) else state


def _choosing(add: Callable[[Any, Any], Any], takes_pairs: bool = False) -> Aggregate:
    def merge(earlier: list[Any], later: list[Any]) -> Any:
        if not later or later == [None]:
            return later or earlier
        return add(earlier, later if takes_pairs else later[0])

    return Aggregate(list, add, _only, merge)


def _steady(order: Callable[[Any, Any], bool], time: type[Time], state: list[Any], value: Any) -> list[Any]:
    """The verdict so far, and the last value."""
    if not state:
        return [None if value is None else True, value]
    pair = alike(state[1], value, time)
    return [False if state[0] is False or (pair and not order(*pair)) else pair and state[0], value]


@cache
def aggregates_in(time: type[Time]) -> dict[str, Aggregate]:
    return {
        "COUNT": Aggregate(int, lambda count, value: count + (value is not None), int),
        "COUNT_DISTINCT": Aggregate(set, _distinct, len),
        "SUM": Aggregate(lambda: [0, 0], partial(_sum, time), lambda s: s[0] if s[1] and not s[2:] else None),
        "AVG": Aggregate(lambda: [0, 0], partial(_sum, time), partial(_mean, time)),
        "MEDIAN": percentile(0.5),
        "STDDEV": Aggregate(lambda: [0, 0.0, 0.0], _spread, _deviation),
        "MIN": _choosing(partial(_extreme, min, time)),
        "MAX": _choosing(partial(_extreme, max, time)),
        "MIN_BY": _choosing(partial(_extreme_by, lt, time), takes_pairs=True),
        "MAX_BY": _choosing(partial(_extreme_by, gt, time), takes_pairs=True),
        "FIRST": Aggregate(list, lambda state, value: state or [value], _only),
        "LAST": Aggregate(list, lambda state, value: [value], _only),
        "LIST": Aggregate(list, _listing, list),
        "RISING": Aggregate(list, partial(_steady, lt, time), _only),
        "FALLING": Aggregate(list, partial(_steady, gt, time), _only),
    }

"""Aggregates, each as a fold over values, so that it need not hold them."""

import math
from collections.abc import Callable, Iterable
from functools import cache, partial, reduce
from operator import gt, lt
from typing import Any, NamedTuple

from cepdb.engine.expressions.arithmetic import arithmetic
from cepdb.engine.expressions.comparing import alike, extreme
from cepdb.engine.model.values import Time, exact_key, number

_LONGEST_LIST = 10_000


class Aggregate(NamedTuple):
    start: Callable[[], Any]
    add: Callable[[Any, Any], Any]
    """From a state, which it may change, and a value to the next state."""
    result: Callable[[Any], Any]

    def over(self, values: Iterable[Any]) -> Any:
        return self.result(reduce(self.add, values, self.start()))


def _only(state: list[Any]) -> Any:
    return state[0] if state else None


def _sum(state: list[Any], value: Any) -> list[Any]:
    return state if value is None else [arithmetic("+", Time, state[0], number(value)), state[1] + 1]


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
        "SUM": Aggregate(lambda: [0, 0], _sum, lambda state: state[0] if state[1] else None),
        "AVG": Aggregate(lambda: [0, 0], _sum, lambda state: arithmetic("/", Time, *state)),
        "STDDEV": Aggregate(lambda: [0, 0.0, 0.0], _spread, _deviation),
        "MIN": Aggregate(list, partial(_extreme, min, time), _only),
        "MAX": Aggregate(list, partial(_extreme, max, time), _only),
        "FIRST": Aggregate(list, lambda state, value: state or [value], _only),
        "LAST": Aggregate(list, lambda state, value: [value], _only),
        "LIST": Aggregate(list, _listing, list),
        "RISING": Aggregate(list, partial(_steady, lt, time), _only),
        "FALLING": Aggregate(list, partial(_steady, gt, time), _only),
    }

"""Which values are equal, and in what order they stand. `time` says in which zone text without an offset is read."""

from collections.abc import Callable
from typing import Any

from cepdb.engine.model.values import Time, clock, clock_at, instant, number, truth


def alike(a: Any, b: Any, time: type[Time]) -> tuple[Any, Any] | None:
    """Two values as things that can be put in order, if they are alike."""
    if type(a) is type(b) is str:
        for read in (number, lambda text: instant(text, time)):
            if (x := read(a)) is not None and (y := read(b)) is not None:
                return x, y
        return _clocks(a, b, time) or (a, b)
    if isinstance(a, Time) or isinstance(b, Time):
        if pair := _clocks(a, b, time):
            return pair
        a, b = instant(a, time), instant(b, time)
    elif type(a) is bool or type(b) is bool:
        a, b = truth(a), truth(b)
    else:
        a, b = number(a), number(b)
    return None if a is None or b is None else (a, b)


def _clocks(a: Any, b: Any, time: type[Time]) -> tuple[int, int] | None:
    """If one is a clock, and the other is a clock or a time."""
    x, y = clock(a), clock(b)
    if x is None and y is None:
        return None
    if x is None or y is None:
        at = instant(a if x is None else b, time)
        shown = None if at is None else clock_at(at, time.zone)
        x, y = (shown, y) if x is None else (x, shown)
    return None if x is None or y is None else (x, y)


def equal(a: Any, b: Any, time: type[Time], as_keys: bool = False) -> bool | None:
    """Two texts may be ids, so they are equal only as they are spelled, or as one time or clock.

    `as_keys` is for two attributes, which an index may pair. No key could hold a clock and that time of every day.
    """
    if type(a) is type(b) and a is not None:
        if a == b or type(a) is not str or (a[4:5] != "-" and ":" not in a[1:3]):
            return a == b  # type: ignore[no-any-return]
        if (shown := _clocks(a, b, time)) and not (as_keys and None in (clock(a), clock(b))):
            return shown[0] == shown[1]
        return (at := instant(a, time)) is not None and at == instant(b, time)
    pair = alike(a, b, time)
    return pair and pair[0] == pair[1]


def among(value: Any, choices: list[Any], time: type[Time]) -> bool | None:
    """A choice that is a list offers its items."""
    results = []
    for choice in choices:
        if type(choice) is list:
            results += [equal(value, item, time) for item in choice]
        if type(choice) is not list or type(value) is list:
            results.append(equal(value, choice, time))
    return True if True in results else None if None in results else False


def extreme(values: list[Any], pick: Callable[..., Any], time: type[Time]) -> Any:
    """The least or greatest of the values that are not NULL, or NULL if they are unlike."""
    best = None
    for value in values:
        if best is None:
            best = value
        elif value is not None:
            if (pair := alike(best, value, time)) is None:
                return None
            best = best if pick(pair) == pair[0] else value
    return best

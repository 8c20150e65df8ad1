"""The attributes of many tokens, made from columns and in little memory."""

from collections import deque
from collections.abc import Collection, Iterable
from itertools import repeat
from operator import setitem
from typing import Any


def sharing_keys(names: Collection[str]) -> dict[str, Any]:
    """A dict whose copies are half the usual size, since CPython stores the keys of a class's instances only once."""
    holder = type("Attributes", (), {})
    for _ in range(32):  # The room that it leaves for further keys shrinks with each instance.
        blank: dict[str, Any] = vars(holder())
        for name in names:
            blank[name] = None
    return blank


def rows_like(blank: dict[str, Any], count: int, columns: Iterable[tuple[str, Iterable[Any]]]) -> list[dict[str, Any]]:
    rows = list(map(dict.copy, repeat(blank, count)))
    for name, column in columns:
        deque(map(setitem, rows, repeat(name), column), maxlen=0)
    return rows

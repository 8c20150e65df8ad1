"""Reading an event's attributes, and its key."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from cepdb.engine.model.columns import Column, Rows, listed
from cepdb.engine.model.events import Events
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import Key, Time, exact_key, find, loose_key
from cepdb.net.specs import Expression, KeySpec


class Limited(NamedTuple):
    """The sides of a comparison between an event's attribute and a number."""

    slot: int
    name: str
    limit: float
    is_left: bool
    """Whether the attribute stands before the operator."""


def is_plain_attribute(expr: Expression) -> bool:
    """Whether it is a whole attribute of an event variable."""
    return bool(expr[0] == "attr" and len(expr[1]) == 1 and expr[2][0] == "var")


def limit_on_attribute(sides: Sequence[Expression]) -> Limited | None:
    for attribute, constant in (sides, sides[::-1]):
        if is_plain_attribute(attribute) and constant[0] == "const" and type(constant[1]) in (int, float):
            return Limited(attribute[2][1], attribute[1][0], constant[1], attribute is sides[0])
    return None


def reader(path: Sequence[str]) -> Callable[[Token], Any]:
    """An event's attribute. Its first name was matched, in any case, when the token was made."""
    name, *inner = path
    if inner:
        return lambda token: reduce(find, inner, token.attrs.get(name))
    return lambda token: token.attrs.get(name)


def key_reader(key: KeySpec | None, time: type[Time] = Time) -> Callable[[Token], Key]:
    """An event's key. None, for a NULL under PER, keeps the event out of the rule."""
    if key is None:
        return lambda token: ()
    readers = [reader(path) for path in key["paths"]]
    if not key["per"]:
        return lambda token: tuple([loose_key(read(token), time) for read in readers])
    if len(readers) > 1:
        return lambda token: None if None in (parts := tuple([exact_key(read(token)) for read in readers])) else parts
    return lambda token: exact_key(readers[0](token))


def sole_attribute(key: KeySpec | None) -> Any:
    """The attribute that is the whole key, if one is. No event has the attribute None."""
    return key["paths"][0][0] if key and key["per"] and [len(path) for path in key["paths"]] == [1] else None


def keys_of(key: KeySpec | None, events: Events, rows: Rows | None, time: type[Time] = Time) -> Column:
    """What `key_reader` gives for each event, or for those at some positions. It is a list, or an array of int64."""
    if key is None:
        return [()] * len(events if rows is None else rows)
    read = exact_key if key["per"] else partial(loose_key, time=time)
    parts = []
    for name, *inner in key["paths"]:
        column = events.column(name, rows)
        if isinstance(column, np.ndarray) and column.dtype == np.int64 and name == sole_attribute(key):
            return column
        values = listed(column)
        values = [reduce(find, inner, value) for value in values] if inner else values
        kinds = set(map(type, values))
        # The usual keys are as they come. Text that sorts after the digits spells no number.
        if kinds <= {int} or (key["per"] and kinds == {str} and min(values) > ":"):
            parts.append(values)
        elif kinds <= {int, str, type(None)}:
            parts.append(list(map({value: read(value) for value in set(values)}.__getitem__, values)))
        else:
            parts.append(list(map(read, values)))
    if key["per"] and len(parts) == 1:
        return parts[0]
    return [None if key["per"] and None in whole else whole for whole in zip(*parts, strict=True)]

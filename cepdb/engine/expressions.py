"""Stored expressions, compiled once into closures over a binding. Users' text never becomes Python source."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from cepdb.engine import functions
from cepdb.engine.tokens import NOTHING, OP, Binding, Token, members
from cepdb.engine.values import SECOND, Key, alike, equal, exact_key, find, like, loose_key, time_in, to_datetime
from cepdb.engine.versions import View
from cepdb.engine.zones import Zones
from cepdb.net import Json

Value = Callable[[Binding], Any]
"""A test passes only if this gives True."""

_ORDERS = {"<": operator.lt, "<=": operator.le}
_NUMBERS = (int, float)
_DAY = 86_400 * SECOND
_strict_functions = cache(functions.strict)


class Compiler:
    def __init__(self, zones: Zones, timezone: str, view: View) -> None:
        self.zones = zones
        self.view = view
        self.space = zones.space
        self.time = time_in(timezone)

    def test(self, tests: Sequence[Json]) -> Value | None:
        """One closure for a list of tests, or None if there are none. Cheap tests go first."""
        ordered = sorted(tests, key=lambda test: sum(node[0].isupper() for node in walk(test)))
        compiled = [self.value(test) for test in ordered]
        if len(compiled) < 2:
            return compiled[0] if compiled else None

        def passes_all(binding: Binding) -> bool:
            for test in compiled:  # noqa: SIM110 - all() would cost a generator for each token tried
                if test(binding) is not True:
                    return False
            return True

        return passes_all

    def value(self, expr: Json) -> Value:
        op, value, *args = expr
        if op in ("NEAR", "FAR", "DISTANCE", "SPEED", "BEARING"):
            self.space.warm_up()
        if op in functions.AGGREGATES:
            return _aggregate(functions.AGGREGATES[op], args[0])
        if op in ("TIME", "START", "OP", "HOUR", "WEEKDAY", "SPEED", "ZONE_ID"):
            return self._of_events(op, [arg[1] for arg in args])
        operands = [] if op == "attr" else [self.value(arg) for arg in args]
        match op:
            case "const":
                return lambda binding: value
            case "var":
                return lambda binding: binding[value].geom
            case "zone":
                return lambda binding: (zone := binding[value].zone) and zone.geom
            case "attr":
                return _attribute(args[0], value)
            case "and" | "or":
                return _connective(operands, decisive=op == "or")
            case "not":
                return lambda binding: not result if type(result := operands[0](binding)) is bool else None
            case "is null":
                return lambda binding: operands[0](binding) is None
            case "=" | "!=" if all(arg[0] == "attr" and arg[2][0] == "var" and len(arg[1]) == 1 for arg in args):
                return _attributes_equal(op == "=", *args)
            case "=" | "!=" | "<" | "<=":
                return _comparison(op, *operands)
            case "like":
                return lambda binding: like(operands[0](binding), operands[1](binding))
            case "in":
                return _membership(operands[0], args[1:], operands[1:])
            case "COLLECT":
                return lambda binding: self.space.collect([operand(binding) for operand in operands])
            case "ZONE":
                return lambda binding: self.zones.named(operands[0](binding), self.view.stored(*self.zones.stored))
            case "NEAR" if args[2][0] == "const" and type(args[2][1]) in _NUMBERS and abs(args[2][1]) < 1e18:
                return _near(self.space.near, operands[0], operands[1], args[2][1])
        if lenient := functions.LENIENT.get(op):
            return lambda binding: lenient([operand(binding) for operand in operands])
        return _strict(_strict_functions(self.space)[op], operands)

    def _of_events(self, op: str, slots: list[int]) -> Value:
        time, distance = self.time, self.space.distance

        def wall_clock(event: Token) -> Any:
            inside_the_calendar = min(max(event.time, -719_160 * _DAY), 2_932_895 * _DAY)
            return to_datetime(inside_the_calendar).astimezone(time.zone)

        def speed(a: Token, b: Token) -> float | None:
            if a.geom is None or b.geom is None or a.time == b.time:
                return None
            return distance(a.geom, b.geom) * SECOND / abs(b.time - a.time)

        readers: dict[str, functions.Function] = {
            "TIME": lambda event: time(event.time),
            "START": lambda event: time(event.origin.start if event.origin else event.time),
            "OP": lambda event: event.attrs.get(OP),
            "HOUR": lambda event: wall_clock(event).hour,
            "WEEKDAY": lambda event: wall_clock(event).isoweekday(),
            "ZONE_ID": lambda event: event.zone and event.zone.id,
            "SPEED": speed,
        }
        read = readers[op]

        def of_events(binding: Binding) -> Any:
            events = [binding[slot] for slot in slots]
            return None if NOTHING in events else read(*events)

        return of_events


def walk(expr: Json) -> Iterator[Json]:
    yield expr
    for arg in expr[2:]:
        yield from walk(arg)


def reader(path: Sequence[str]) -> Callable[[Token], Any]:
    """An event's attribute. Its first name was matched, in any case, when the token was made."""
    name, *inner = path

    def read(token: Token) -> Any:
        value = token.attrs.get(name)
        for step in inner:
            value = find(value, step)
        return value

    return read


def key_reader(key: Json) -> Callable[[Token], Key]:
    """An event's key under a stored key spec. None, for a NULL under PER, keeps the event out of the rule."""
    if key is None:
        return lambda token: ()
    readers = [reader(path) for path in key["paths"]]
    if not key["per"]:
        return lambda token: tuple([loose_key(read(token)) for read in readers])
    if len(readers) > 1:
        return lambda token: None if None in (parts := tuple([exact_key(read(token)) for read in readers])) else parts
    (name, *inner), read = key["paths"][0], readers[0]
    if inner:
        return lambda token: exact_key(read(token))

    def key_of(token: Token) -> Key:
        value = token.attrs.get(name)
        # The usual keys, without the call. Text that sorts after the digits spells no number.
        return value if type(value) is int or (type(value) is str and value > ":") else exact_key(value)

    return key_of


def _attribute(owner: Json, path: list[str]) -> Value:
    slot, name = owner[1], path[0]
    if owner[0] == "zone":
        return lambda binding: (zone := binding[slot].zone) and zone.attribute(path)
    if len(path) == 1:
        return lambda binding: binding[slot].attrs.get(name)
    read = reader(path)
    return lambda binding: read(binding[slot])


def _aggregate(combine: Callable[[list[Any]], Any], arg: Json) -> Value:
    if arg[0] != "attr":
        return lambda binding: len(members(binding[arg[1]]))
    slot, read = arg[2][1], _attribute([arg[2][0], 0], arg[1])
    return lambda binding: combine([read([event]) for event in members(binding[slot])])


def _connective(operands: list[Value], decisive: bool) -> Value:
    neutral = not decisive

    def connect(binding: Binding) -> Any:
        outcome: bool | None = neutral
        for operand in operands:
            result = operand(binding)
            if result is decisive:
                return decisive
            if result is not neutral:
                outcome = None
        return outcome

    return connect


def _comparison(op: str, left: Value, right: Value) -> Value:
    if op == "=":
        return lambda binding: equal(left(binding), right(binding))
    if op == "!=":
        return lambda binding: None if (same := equal(left(binding), right(binding))) is None else not same
    order = _ORDERS[op]

    def compare(binding: Binding) -> Any:
        a, b = left(binding), right(binding)
        if type(a) in _NUMBERS and type(b) in _NUMBERS:
            return order(a, b)
        pair = alike(a, b)
        return pair and order(*pair)

    return compare


def _attributes_equal(wanted: bool, left: Json, right: Json) -> Value:
    """The usual test of a join, in one call."""
    (_, (left_name,), (_, left_slot)), (_, (right_name,), (_, right_slot)) = left, right

    def compare(binding: Binding) -> bool | None:
        a, b = binding[left_slot].attrs.get(left_name), binding[right_slot].attrs.get(right_name)
        same = a == b if type(a) is type(b) and a is not None else equal(a, b)
        return None if same is None else same is wanted

    return compare


def _membership(subject: Value, stored: list[Json], choices: list[Value]) -> Value:
    kinds = {type(choice[1]) if choice[0] == "const" else None for choice in stored}
    like_all = (str,) if kinds == {str} else _NUMBERS if kinds <= {*_NUMBERS} else ()
    constants = frozenset(choice[1] for choice in stored) if like_all else frozenset()

    def member(binding: Binding) -> bool | None:
        value = subject(binding)
        if type(value) in like_all:
            return value in constants
        results = [equal(value, choice(binding)) for choice in choices]
        return True if True in results else None if None in results else False

    return member


def _near(near: functions.Function, left: Value, right: Value, metres: float) -> Value:
    def test(binding: Binding) -> Any:
        a, b = left(binding), right(binding)
        return None if a is None or b is None else near(a, b, metres)

    return test


def _strict(function: functions.Function, operands: list[Value]) -> Value:
    def call(binding: Binding) -> Any:
        values = [operand(binding) for operand in operands]
        return None if None in values else function(*values)

    return call

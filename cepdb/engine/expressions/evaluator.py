"""Stored expressions, compiled once into closures over a binding. Users' text never becomes Python source."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from cepdb.engine.expressions import functions
from cepdb.engine.expressions.aggregates import AGGREGATES, Aggregate
from cepdb.engine.expressions.attributes import reader
from cepdb.engine.expressions.zones import Stored, Zones
from cepdb.engine.model.moment import Moment
from cepdb.engine.model.tokens import NOTHING, OP, PHASE, Binding, Token, members
from cepdb.engine.model.values import SECOND, alike, equal, like, time_in, wall_clock
from cepdb.engine.model.versions import View
from cepdb.net.canonical import renumbered, slots_in
from cepdb.net.specs import Expression

Value = Callable[[Binding], Any]
"""A test passes only if this gives True."""

_ORDERS = {"<": operator.lt, "<=": operator.le}
_NUMBERS = (int, float)
_strict_functions = cache(functions.strict)


class Evaluator:
    def __init__(self, zones: Zones, moment: Moment, timezone: str, view: View) -> None:
        self.zones = zones
        self.moment = moment
        self.view = view
        self.space = zones.space
        self.time = time_in(timezone)

    def stored(self) -> Stored:
        """As of when the present moment sees zones."""
        return self.view.stored(self.moment.event.id, self.moment.event.batch)

    def on_failure(self, tests: Sequence[Expression], tell: Callable[[Expression, Binding], None]) -> Value:
        """For a trace: a closure that tells of the first test that a binding fails."""
        compiled = cache(lambda: [(test, self.value(test)) for test in tests])

        def tell_of_failure(binding: Binding) -> None:
            if failed := next((test for test, run in compiled() if run(binding) is not True), None):
                tell(failed, binding)

        return tell_of_failure

    def test(self, tests: Sequence[Expression]) -> Value | None:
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

    def value(self, expr: Expression) -> Value:
        op, value, *args = expr
        if op in ("NEAR", "FAR", "DISTANCE", "SPEED", "BEARING"):
            self.space.warm_up()
        if op in AGGREGATES:
            return self._over_group(AGGREGATES[op], args[0])
        if op in ("TIME", "START", "OP", "PHASE", "HOUR", "WEEKDAY", "SPEED", "ZONE_ID"):
            return self._of_events(op, list(map(self.event, args)))
        if op == "attr":
            return self._attribute(args[0], value)
        if op == "is null" and is_event(args[0]):
            event = self.event(args[0])
            return lambda binding: event(binding) is NOTHING
        operands = [self.value(arg) for arg in args]
        match op:
            case "const":
                return lambda binding: value
            case "var":
                return lambda binding: binding[value].geom
            case "zone":
                return lambda binding: (zone := binding[value].zone) and zone.geom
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
                return lambda binding: self.zones.named(operands[0](binding), self.stored())
            case "NEAR" | "FAR" if args[2][0] == "const" and type(args[2][1]) in _NUMBERS and abs(args[2][1]) < 1e18:
                return _near(self.space.near, operands[0], operands[1], args[2][1], op == "NEAR")
        if lenient := functions.LENIENT.get(op):
            return lambda binding: lenient([operand(binding) for operand in operands])
        return _strict(_strict_functions(self.space)[op], operands)

    def event(self, expr: Expression) -> Callable[[Binding], Token]:
        """The token that an expression stands for, or NOTHING."""
        return itemgetter(expr[1])

    def of_one(self, expr: Expression) -> Value:
        """What an aggregate takes from one event or match. A bare variable stands for whether it has an event."""
        if not is_event(expr):
            return self.value(expr)
        event = self.event(expr)
        return lambda binding: None if event(binding) is NOTHING else True

    def _attribute(self, owner: Expression, path: list[str]) -> Value:
        slot, name = owner[1], path[0]
        if owner[0] == "zone":
            return lambda binding: (zone := binding[slot].zone) and zone.attribute(path)
        if owner[0] == "var" and len(path) == 1:
            return lambda binding: binding[slot].attrs.get(name)
        read, event = reader(path), self.event(owner)
        return lambda binding: read(event(binding))

    def _over_group(self, aggregate: Aggregate, expr: Expression) -> Value:
        (slot,) = slots_in(expr)
        if expr[0] == "var":
            return lambda binding: len(members(binding[slot]))
        read = self.of_one(renumbered(expr, {slot: 0}))
        return lambda binding: aggregate.over([read([event]) for event in members(binding[slot])])

    def _of_events(self, op: str, operands: list[Callable[[Binding], Token]]) -> Value:
        time, distance = self.time, self.space.distance

        def speed(a: Token, b: Token) -> float | None:
            if a.geom is None or b.geom is None or a.time == b.time:
                return None
            return distance(a.geom, b.geom) * SECOND / abs(b.time - a.time)

        readers: dict[str, functions.Function] = {
            "TIME": lambda event: time(event.time),
            "START": lambda event: time(event.origin.start if event.origin else event.time),
            "OP": lambda event: event.attrs.get(OP),
            "PHASE": lambda event: event.attrs.get(PHASE),
            "HOUR": lambda event: wall_clock(event.time, time.zone).hour,
            "WEEKDAY": lambda event: wall_clock(event.time, time.zone).isoweekday(),
            "ZONE_ID": lambda event: event.zone and event.zone.id,
            "SPEED": speed,
        }
        read = readers[op]

        def of_events(binding: Binding) -> Any:
            events = [operand(binding) for operand in operands]
            return None if NOTHING in events else read(*events)

        return of_events


def walk(expr: Expression) -> Iterator[Expression]:
    yield expr
    for arg in expr[2:]:
        yield from walk(arg)


def is_event(expr: Expression) -> bool:
    return expr[0] == "var" or (expr[0] in ("FIRST", "LAST") and is_event(expr[2]))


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


def _attributes_equal(wanted: bool, left: Expression, right: Expression) -> Value:
    """The usual test of a join, in one call."""
    (_, (left_name,), (_, left_slot)), (_, (right_name,), (_, right_slot)) = left, right

    def compare(binding: Binding) -> bool | None:
        a, b = binding[left_slot].attrs.get(left_name), binding[right_slot].attrs.get(right_name)
        same = a == b if type(a) is type(b) and a is not None else equal(a, b)
        return None if same is None else same is wanted

    return compare


def _membership(subject: Value, stored: list[Expression], choices: list[Value]) -> Value:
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


def _near(near: functions.Function, left: Value, right: Value, metres: float, wanted: bool) -> Value:
    def test(binding: Binding) -> Any:
        a, b = left(binding), right(binding)
        return None if a is None or b is None else bool(near(a, b, metres)) is wanted

    return test


def _strict(function: functions.Function, operands: list[Value]) -> Value:
    def call(binding: Binding) -> Any:
        values = [operand(binding) for operand in operands]
        return None if None in values else function(*values)

    return call

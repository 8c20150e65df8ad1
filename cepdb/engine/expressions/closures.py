"""The closures that an `Evaluator` puts together. Each takes a binding."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from cepdb.engine.expressions.attributes import Limited
from cepdb.engine.expressions.comparing import alike, among, equal
from cepdb.engine.expressions.functions import Function
from cepdb.engine.model.tokens import Binding
from cepdb.engine.model.values import Time, spells_time
from cepdb.net.specs import Expression

Value = Callable[[Binding], Any]
"""A test passes only if this gives True."""

NUMBERS = (int, float)
_ORDERS = {"<": operator.lt, "<=": operator.le}


def all_of(tests: Sequence[tuple[Value, dict[Any, int]]]) -> Value:
    """The first verdict that is not true. Each test comes with the count of its verdicts."""
    first, of_first = tests[0]

    def passes(binding: Binding) -> Any:
        of_first[verdict := first(binding)] += 1
        return verdict

    def passes_all(binding: Binding) -> Any:
        for test, count in tests:
            count[verdict := test(binding)] += 1
            if verdict is not True:
                break
        return verdict

    return passes_all if tests[1:] else passes


def counting_nulls(value: Value, count: dict[Any, int]) -> Value:
    def counted(binding: Binding) -> Any:
        count[None if (found := value(binding)) is None else True] += 1
        return found

    return counted


def connective(operands: list[Value], decisive: bool) -> Value:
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


def choice(cases: list[tuple[Value, Value]], otherwise: Value) -> Value:
    return lambda binding: next((value for test, value in cases if test(binding) is True), otherwise)(binding)


def comparison(op: str, left: Value, right: Value, time: type[Time], as_keys: bool) -> Value:
    if op == "=":
        return lambda binding: equal(left(binding), right(binding), time, as_keys)
    if op == "!=":
        return strict(operator.not_, [comparison("=", left, right, time, as_keys)])
    order = _ORDERS[op]

    def compare(binding: Binding) -> Any:
        a, b = left(binding), right(binding)
        if type(a) in NUMBERS and type(b) in NUMBERS:
            return order(a, b)
        pair = alike(a, b, time)
        return pair and order(*pair)

    return compare


def attribute_ordered(op: str, limited: Limited, time: type[Time]) -> Value:
    """The usual test of one event, in one call."""
    (slot, name, limit, is_left), order = limited, _ORDERS[op]

    def compare(binding: Binding) -> Any:
        value: Any = binding[slot].attrs.get(name)
        if type(value) in NUMBERS:
            return order(value, limit) if is_left else order(limit, value)
        pair = alike(value, limit, time) if is_left else alike(limit, value, time)
        return pair and order(*pair)

    return compare


def attributes_equal(wanted: bool, left: Expression, right: Expression, time: type[Time]) -> Value:
    """The usual test of a join, in one call."""
    (_, (left_name,), (_, left_slot)), (_, (right_name,), (_, right_slot)) = left, right

    def compare(binding: Binding) -> bool | None:
        a, b = binding[left_slot].attrs.get(left_name), binding[right_slot].attrs.get(right_name)
        if type(a) is type(b) and a is not None and (a == b or type(a) is int):
            return (a == b) is wanted
        same = equal(a, b, time, True)
        return None if same is None else same is wanted

    return compare


def membership(subject: Value, stored: list[Expression], choices: list[Value], time: type[Time]) -> Value:
    kinds = {type(one[1]) if one[0] == "const" and not spells_time(one[1]) else None for one in stored}
    like_all = (str,) if kinds == {str} else NUMBERS if kinds <= {*NUMBERS} else ()
    constants = frozenset(one[1] for one in stored) if like_all else frozenset()

    def member(binding: Binding) -> bool | None:
        value = subject(binding)
        return value in constants if type(value) in like_all else among(value, [one(binding) for one in choices], time)

    return member


def near(is_near: Function, left: Value, right: Value, metres: float, wanted: bool) -> Value:
    def test(binding: Binding) -> Any:
        a, b = left(binding), right(binding)
        return None if a is None or b is None else bool(is_near(a, b, metres)) is wanted

    return test


def strict(function: Function, operands: list[Value]) -> Value:
    first, last = operands[0], operands[-1]
    if len(operands) == 1:
        return lambda binding: None if (a := first(binding)) is None else function(a)
    if len(operands) == 2:
        return lambda binding: None if (a := first(binding)) is None or (b := last(binding)) is None else function(a, b)

    def call(binding: Binding) -> Any:
        values = [operand(binding) for operand in operands]
        return None if None in values else function(*values)

    return call

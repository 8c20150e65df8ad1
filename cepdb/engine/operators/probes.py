"""Which index, if any, narrows the search for one slot, given the slots that are bound."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from cepdb.engine.expressions.evaluator import Evaluator, Value
from cepdb.engine.expressions.functions import TOUCHING
from cepdb.engine.model.tokens import Binding, Token
from cepdb.engine.model.values import loose_key
from cepdb.engine.state.shelf import GridIndex, HashIndex, IndexMaker, Shelf
from cepdb.net.canonical import renumbered, slots_in
from cepdb.net.specs import Expression, KeySpec
from cepdb.space import Space


class Near(NamedTuple):
    slot: int
    metres: float


@dataclass
class Probe:
    make: IndexMaker
    value: Value
    tests: list[Expression]
    """Those that every token fails which it does not find."""
    near: Near | None = None
    """If it is a grid round one bound event, which and how far."""

    def find(self, shelf: Shelf, binding: Binding) -> list[Token]:
        return shelf.find(self.make, self.value(binding))


def probe_for(
    slot: int, bound: Collection[int], tests: Sequence[Expression], key: KeySpec | None, evaluator: Evaluator
) -> Probe | None:
    """A hash on the attributes that are equated with bound ones, else a grid for a test of nearness."""
    pairs = [(*pair, test) for test in tests if (pair := _equality(test, slot, bound))]
    if key:  # All the tokens of a shelf have its key.
        pairs = [(sought, other, test) for sought, other, test in pairs if not _are_key(sought, other, key)]
    if pairs:
        time = evaluator.time
        of_token = [evaluator.value(renumbered(sought, {slot: 0})) for sought, _, _ in pairs]
        others = [evaluator.value(other) for _, other, _ in pairs]
        index = partial(HashIndex, lambda token: tuple([loose_key(sought([token]), time) for sought in of_token]))
        served = [test for _, _, test in pairs]
        return Probe(index, lambda binding: tuple([loose_key(other(binding), time) for other in others]), served)
    for test in tests:
        shapes, metres = nearness(test)
        for sought, other in (shapes, shapes[::-1]) if shapes else ():
            if sought == ["var", slot] and slots_in(other) <= {*bound}:
                near = Near(other[1], metres) if other[0] == "var" else None
                return Probe(_grid(evaluator.space, metres), evaluator.value(other), [test], near)
    return None


@cache
def _grid(space: Space, metres: float) -> IndexMaker:
    return partial(GridIndex, space, metres)


def _are_key(sought: Expression, other: Expression, key: KeySpec) -> bool:
    return sought[1] in key["paths"] and sought[1] == other[1] and sought[2][0] == other[2][0] == "var"


def _equality(test: Expression, slot: int, bound: Collection[int]) -> tuple[Expression, Expression] | None:
    if test[0] == "=" and all(side[0] in ("attr", "ZONE_ID") for side in test[2:]):
        for sought, other in (test[2:], test[:1:-1]):
            if slots_in(sought) == {slot} and slots_in(other) <= {*bound}:
                return sought, other
    return None


def nearness(test: Expression) -> tuple[list[Expression], float]:
    """The two shapes of a test that holds only within some distance, and that distance."""
    op, _, *args = test
    if op in TOUCHING:
        return args, 0.0
    if op == "NEAR" or (op in ("<", "<=") and args[0][0] == "DISTANCE"):
        limit = args[-1]
        if limit[0] == "const" and type(limit[1]) in (int, float) and 0 <= limit[1] < 1e9:
            return args[:2] if op == "NEAR" else args[0][2:], float(limit[1])
    return [], 0.0

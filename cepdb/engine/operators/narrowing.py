"""Which zones a fence or a zone relation can leave out, since every rule that takes its events would turn them away."""

from collections.abc import Iterator, Sequence

from cepdb.engine.expressions.zones import Narrowing
from cepdb.engine.operator import Taker
from cepdb.net.specs import KeySpec


def narrowing_for(takers: Sequence[Taker], key: KeySpec | None = None) -> Narrowing | None:
    """An equality that they all test. A track's must be with its key, so that it holds for all its reports."""
    shared = set.intersection(*({*_equalities(taker)} for taker in takers)) if takers else set()
    fitting = (one for one in shared if key is None or [one.of_event] in key["paths"])
    return min(fitting, key=lambda one: one[:2], default=None)


def _equalities(taker: Taker) -> Iterator[Narrowing]:
    for op, _, *sides in taker.tests:
        for of_zone, of_event in (sides, sides[::-1]) if op == "=" else ():
            are_attributes = of_zone[0] == of_event[0] == "attr" and len(of_event[1]) == 1
            if are_attributes and (of_zone[2][0], of_event[2][0]) == ("zone", "var"):
                yield Narrowing(tuple(of_zone[1]), of_event[1][0], taker.time)

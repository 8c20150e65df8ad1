"""Gathering what the operators have counted, for each rule version."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache

from cepdb.engine.operator import Operator
from cepdb.engine.operators.source import TypeSource
from cepdb.net import ANY_TYPE, canonical_name, labels
from cepdb.net.counted import Counted
from cepdb.net.model import digest
from cepdb.net.specs import Expression

_MIRRORED = {"<": ">", "<=": ">=", "=": "=", "!=": "!="}
_canonical = lru_cache(maxsize=1000)(canonical_name)


class Counting:
    """All of it is of live detection. A replay has an engine of its own, whose counts nobody takes."""

    def __init__(self) -> None:
        self._read = Counter[str]()

    def note(self, kinds: Mapping[str, int]) -> None:
        for kind in kinds:
            self._read[kind] += kinds[kind]

    def take(self, of_version: Mapping[int, Mapping[str, Operator]]) -> dict[int, list[Counted]]:
        """What has been added since this was last asked. Operators that versions share count for each."""
        read = Counter({ANY_TYPE: self._read.total()})
        for kind, count in self._read.items():
            read[_canonical(kind)] += count
        self._read.clear()
        finals = {version: next(iter(operators.values())) for version, operators in of_version.items()}
        every = {operator for operators in of_version.values() for operator in operators.values()}
        taken = {operator: list(_of_operator(operator)) for operator in every}
        found: dict[int, list[Counted]] = {}
        for version, operators in of_version.items():
            sources = {s.name: s for op in operators.values() for s in op.inputs if isinstance(s, TypeSource)}
            events = {name: read[name] + sum(maker.reported for maker in s.inputs) for name, s in sources.items()}
            counts = [Counted(name, "events", name, count) for name, count in sorted(events.items())]
            counts += (counted for operator in reversed([*operators.values()]) for counted in taken[operator])
            counts.append(Counted("", "matches", "", finals[version].reported))
            found[version] = [counted for counted in counts if any(counted[3:])]
        for final in finals.values():
            final.reported = 0
        return found


def _of_operator(operator: Operator) -> Iterator[Counted]:
    is_of_one = operator.kind in ("select", "track", "recall", "keep")
    for name, count in operator.counts.items():
        false, null, true = count.take()
        if false or null or true:
            text = labels.clipped(labels.condition(_constant_last(count.expr), {0: "e"} if is_of_one else None))
            yield Counted(digest(operator.node, name), count.kind, text, true, false, null)


def _constant_last(test: Expression) -> Expression:
    """The net has `5 < e.v` for what people write as `e.v > 5`."""
    op, _, *sides = test
    return [_MIRRORED[op], None, *sides[::-1]] if op in _MIRRORED and sides[0][0] == "const" else test

"""What a PATTERN takes from a different one over the same rows, in the rule's version before.

    rows      ● ● ● ● │ ● ● ● │ ● ●
    before    decided │ open  │ the takeover
    after        PREV │ tried again, then on

So no row is matched twice, and none is passed over.
"""

from __future__ import annotations

from cepdb.engine.model.tokens import Token
from cepdb.engine.operators.pattern.search import Labels, Search, Waits
from cepdb.net import Node
from cepdb.net.graph import Graph


class Untried(Search):
    """Rows that are only kept: before the takeover, or from then until `due`."""

    __slots__ = ()

    @classmethod
    def of(cls, lookback: int, rows: list[Token], undecided: int) -> Untried:
        """From a key's latest rows, of which the last few are undecided."""
        head = len(rows) - undecided
        untried = cls(lookback, rows[max(0, head - lookback) : head])
        untried.rows += rows[head:]
        untried.masks += [0] * undecided
        return untried

    def step(self, mask: int) -> bool:
        self.masks.append(0)
        return False

    def waits(self, start: int) -> Waits:
        return Waits.ROW

    def labels(self, start: int, is_over: bool) -> Labels:
        return ()

    def last_asked(self, start: int) -> int:
        return start


def over_same_rows(graph: Graph, node: Node, final: str) -> Node | None:
    """The transition of some rule that matches a PATTERN over the rows which a given one takes."""
    places = [arc.place for arc in graph.inputs[node.id]]
    alike = (other for other in graph.transitions(final) if other.kind == node.kind)
    return next((other for other in alike if [arc.place for arc in graph.inputs[other.id]] == places), None)

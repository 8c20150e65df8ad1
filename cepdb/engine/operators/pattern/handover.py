"""What a PATTERN takes from a different one in the rule's version before.

    rows      ● ● ● ● │ ● ● ● │ ● ●
    before    decided │ open  │ the takeover
    after        PREV │ tried again, then on

So no row is matched twice, and none is passed over.
"""

from __future__ import annotations

from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import FOREVER
from cepdb.engine.operator import Bequest
from cepdb.engine.operators.pattern.automaton import Automaton
from cepdb.engine.operators.pattern.search import Labels, Search, Waits
from cepdb.engine.state.partition import keyspace_name
from cepdb.net import Node
from cepdb.net.graph import Graph
from cepdb.net.specs import RecognizeSpec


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


def recognizer(graph: Graph, final: str) -> Node | None:
    """The transition that matches a rule's PATTERN."""
    return next((node for node in graph.transitions(final) if node.kind == "recognize"), None)


def bequest(graph: Graph, old: Node | None, new: Node | None) -> Bequest | None:
    """What one such transition leaves to another, if their rows are of one kind.

    One that looks further back makes up for that with rows of its own, which must then be the very same.
    """
    if old is None or new is None or _kind_of_rows(graph, old) != _kind_of_rows(graph, new):
        return None
    is_enough = _looks_as_far_back(old.spec, new.spec)
    old_places, new_places = ([arc.place for arc in graph.inputs[node.id]] for node in (old, new))
    return Bequest(graph.states[old.id], is_enough) if is_enough or old_places == new_places else None


def _kind_of_rows(graph: Graph, node: Node) -> object:
    """Their key and types, and what makes them of events. WHERE changes none of these."""
    kinds = {other.kind for other in graph.transitions(node.id)} - {"precede"}
    return keyspace_name(graph.key(node.id)), graph.types(node.id), kinds


def _looks_as_far_back(old: RecognizeSpec, new: RecognizeSpec) -> bool:
    """A row that is held only for `^` is let go after GAP."""
    if old["depth"] or new["depth"] or not Automaton(new["term"]).has_start:
        return old["depth"] >= new["depth"]
    old_gap, new_gap = (FOREVER if spec["gap"] is None else spec["gap"] for spec in (old, new))
    return Automaton(old["term"]).has_start and old_gap >= new_gap

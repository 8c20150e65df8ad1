"""A PATTERN as places and transitions, to be drawn. The engine runs it inside its one `recognize` transition.

`a b+` becomes

    (start) ─ a ─▶ ( ) ─ enter ─▶ (b+) ─ leave ─▶ (match)
                                  ▲  │
                                  └ b

An attempt is a token that goes from `start` to `match`. A loop is not unrolled: its place says how often it runs.
"""

from itertools import pairwise

from cepdb.cdl.rows import RowPattern, Term
from cepdb.cdl.show import show, show_term
from cepdb.net.labels import clipped
from cepdb.net.model import Arc, Net, Node, digest


def automaton(pattern: RowPattern) -> Net:
    drawing = _Drawing(pattern)
    drawing.add(pattern.term, drawing.place("attempt", "start"), drawing.place("attempt", "match"))
    return drawing.net


class _Drawing:
    def __init__(self, pattern: RowPattern) -> None:
        self.net = Net()
        self._conditions = {definition.label: show(definition.condition) for definition in pattern.definitions}

    def add(self, term: Term, start: str, end: str) -> None:
        """The ways from one place to another that spell a term."""
        match term.kind:
            case "label":
                self._transition("label", f"{term.label}: {self._conditions.get(term.label, 'any row')}", start, end)
            case "start" | "end":
                words = "no row is before" if term.kind == "start" else "no row follows"
                self._transition("anchor", f"{show_term(term)}: {words}", start, end)
            case "either":
                for side in term.terms:
                    self.add(side, start, end)
            case "sequence":
                between = [self.place("attempt", f"after {show_term(inner)}") for inner in term.terms[:-1]]
                for inner, ends in zip(term.terms, pairwise([start, *between, end]), strict=True):
                    self.add(inner, *ends)
            case "repeat":
                loop = self._loop(term, start, end, _count(term))
                self.add(term.terms[0], loop, loop)
            case "permute":
                loop = self._loop(term, start, end, "once each has been taken")
                for member in term.terms:
                    self.add(member, loop, loop)

    def place(self, kind: str, label: str) -> str:
        node = self._node(kind, label)
        self.net.places[node.id] = node
        return node.id

    def _loop(self, term: Term, start: str, end: str, leaving: str) -> str:
        loop = self.place("loop", show_term(term))
        self._transition("enter", show_term(term), start, loop)
        self._transition("leave", leaving, loop, end)
        return loop

    def _transition(self, kind: str, label: str, start: str, end: str) -> None:
        node = self._node(kind, label)
        self.net.transitions[node.id] = node
        self.net.arcs |= {Arc(start, node.id, "in", 0), Arc(end, node.id, "out", 0)}

    def _node(self, kind: str, label: str) -> Node:
        return Node(digest("automaton", len(self.net.places), len(self.net.transitions)), kind, clipped(label), {})


def _count(term: Term) -> str:
    if term.least == term.most:
        return f"after {term.least:,}"
    count = f"{term.least:,} or more" if term.most is None else f"{term.least:,} to {term.most:,}"
    return f"after {count}, as {'late' if term.is_greedy else 'early'} as possible"

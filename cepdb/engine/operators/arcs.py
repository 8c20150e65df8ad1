"""What a new token sets off, and in what order."""

from collections.abc import Callable
from enum import IntEnum, auto

from cepdb.engine.model.tokens import Token
from cepdb.engine.operator import Operator
from cepdb.engine.state.partition import Partition

Reaction = Callable[[Partition, Token], None]
_Gated = tuple[Operator | None, Reaction]
"""A reaction, after the place that must be marked for it to do anything."""
_FEW = 8


class Turn(IntEnum):
    """The firing order. An event ends episodes, ends matches, blocks and replaces older tokens, and then waits."""

    END = auto()
    MATCH = auto()
    BLOCK = auto()
    REPLACE = auto()
    HOLD = auto()


class Arcs:
    """Those of one turn, which may fire in any order.

    Most can do nothing while one other place, their gate, is empty. Where there are many, they are found from the few
    places that the key has marked, so a thousand rules cost only what those that are under way cost.
    """

    def __init__(self) -> None:
        self.steps: list[_Gated] = []
        self._ungated: list[_Gated] = []
        self._gated: dict[Operator, list[_Gated]] = {}

    def add(self, reaction: Reaction, gate: Operator | None) -> None:
        (self._ungated if gate is None else self._gated.setdefault(gate, [])).append((gate, reaction))
        self.steps = [*self.steps, (gate, reaction)] if len(self._gated) <= _FEW else [(None, self._fire_marked)]

    def _fire_marked(self, partition: Partition, token: Token) -> None:
        gates = partition if len(partition) < len(self._gated) else self._gated
        for gate, react in self._ungated + [arc for place in gates for arc in self._gated.get(place, ())]:
            if gate is None or gate in partition:
                react(partition, token)


class Outgoing:
    """All the arcs that one `select` enables."""

    def __init__(self) -> None:
        self.turns = {turn: Arcs() for turn in Turn}
        self.steps: list[_Gated] = []
        self.absorbs = True
        """Whether all the operators that they lead to do."""
        self.has_ungated = False
        """If not, an event does nothing to a key that holds nothing, since a gate is marked only in a later turn."""

    def add(self, turn: Turn, reaction: Reaction, gate: Operator | None = None, absorbs: bool = False) -> None:
        self.absorbs &= absorbs
        self.has_ungated |= gate is None
        self.turns[turn].add(reaction, gate)
        self.steps = [step for arcs in self.turns.values() for step in arcs.steps]


Enabled = list[tuple[Outgoing, Partition, Token]]


def in_turn(enabled: Enabled) -> list[tuple[Arcs, Partition, Token]]:
    """The arcs of several selects, in the firing order."""
    return [(outgoing.turns[turn], partition, token) for turn in _TURNS for outgoing, partition, token in enabled]


_TURNS = list(Turn)

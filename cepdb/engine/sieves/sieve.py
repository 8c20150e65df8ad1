"""The interface of every sieve, and the simplest one.

A sieve serves one family of rules. It looks at a batch as columns, and says which events the family must be fed. It
never makes a match: the events that it lets through go the same way as without it.

Of the others, some would do nothing at all. The rest are *owed*: the family's state lacks them until the sieve is
*settled*. Whatever reads or changes that state from outside, such as a save or a repair, must settle it first.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from cepdb.engine.model.moment import Moment
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import Key
from cepdb.engine.operator import Marks, Operator, Taker
from cepdb.engine.operators.source import TypeSource
from cepdb.engine.sieves.batch import Batch, Part
from cepdb.engine.state.partition import Keyspace
from cepdb.space.arrays import Flags, Indices

SLOW_TEST = 0.4
"""What trying a test on one event by itself costs, as a share of feeding that event."""


class Rules(NamedTuple):
    """What a sieve knows of its family."""

    operators: Sequence[Operator]
    keyspace: Keyspace
    moment: Moment
    fire: Callable[[TypeSource, Token], None]
    """Feeds an event to this family alone."""

    def entries(self) -> dict[TypeSource, list[Taker]]:
        """The transitions that take the stored events of each type."""
        found: dict[TypeSource, list[Taker]] = {}
        for operator in self.operators:
            if isinstance(operator, Taker) and isinstance(source := operator.inputs[0], TypeSource):
                found.setdefault(source, []).append(operator)
        return found


class Sieve:
    """It lets through each event with which some transition does anything, and so never owes one.

    For each batch the engine calls `sift`, then `after` for each event that it has fed, and then `finish`.
    """

    events_a_key = 0
    """The mean in its latest batch, if it knows."""
    follows = False
    """Whether it has an `after`."""
    forgets_keys = False
    """Whether it drops partitions, and with them what a pending repair has noted there."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.entries = rules, rules.entries()
        self.work = 0.0
        """What it has cost since this was last reset, in events fed."""

    def sift(self, batch: Batch, slack: int) -> Indices:
        """The rows that must be fed, in order. `slack` is how late the family's events have lately been."""
        is_needed = np.zeros(len(batch), bool)
        for source, part in batch.parts.items():
            if source in self.entries:
                marks = self.marks(source, part)
                is_needed[part.rows] = True if marks is None else any_of([mark != 0 for mark in marks])
        rows = np.flatnonzero(is_needed)
        self.work += len(rows)
        return rows

    def after(self, row: int, source: TypeSource, token: Token) -> int | None:
        """An event has been fed. Returns a later row that must be fed too, if there is one."""
        return None

    def finish(self) -> None:
        """The batch is over."""

    def settle(self) -> None:
        """Give the family the state that it would have had without a sieve."""

    def settle_keys(self, keys: Collection[Key]) -> None:
        """The same for at least some keys, which are all different."""
        self.settle()

    def stand_aside(self) -> None:
        """Settle, before the family is fed events that the sieve does not see."""
        self.settle()

    def marks(self, source: TypeSource, part: Part) -> list[Marks] | None:
        """Those of all the transitions that take a type. None if one of them needs every event."""
        takers = self.entries[source]
        if not all(taker.sifts for taker in takers):
            return None
        marks = [marks for taker in takers for marks in taker.sift(part.events)]
        self.work += SLOW_TEST * len(part.rows) * any(taker.sifts_slowly for taker in takers)
        return marks


def any_of(flags: Sequence[Flags]) -> Flags:
    return flags[0] if len(flags) == 1 else np.logical_or.reduce(flags)

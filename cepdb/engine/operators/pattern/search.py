"""One key's rows, from its oldest undecided start on, and what the attempts at each start have come to.

    rows       ● ● │ ● ● ● ● ●
               PREV │ head      ▲ the next row's position

A *position* counts the key's rows from some point, and stays the same when earlier rows are let go.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from enum import Enum, auto

from cepdb.engine.model.tokens import NOTHING, Token
from cepdb.engine.model.values import FOREVER
from cepdb.engine.operators.pattern.automaton import Automaton
from cepdb.engine.operators.pattern.definitions import Definitions
from cepdb.net.specs import RecognizeSpec

Labels = tuple[int, ...]
"""That of each row of a match."""
SHORT, SHORT_KEPT = 24, 4096
"""The labels of matches of up to so many rows recur, so what follows from them is remembered, for so many."""


class Waits(Enum):
    """What an attempt still waits for."""

    NOTHING = auto()
    ROW = auto()
    END = auto()
    """Whether there is a next row at all, for `$`. WITHIN does not answer that."""


class Matcher:
    """What the searches of all keys share."""

    def __init__(self, spec: RecognizeSpec, automaton: Automaton, definitions: Definitions) -> None:
        self.automaton, self.definitions = automaton, definitions
        self.gap = FOREVER if spec["gap"] is None else spec["gap"]
        self.lookback = max(spec["depth"], automaton.has_start)
        """How many rows before the head are needed."""
        self.charge: Callable[[int, Token], None] = lambda steps, row: None
        """Counts the steps that a row gave rise to. It raises if they are too many."""
        self.tell: Callable[[Token, int, int, Token | None], None] | None = None
        """For a trace: a row, the masks of the labels that it was tried for and took, and the attempt's first row."""

    def begins_sequence(self, rows: list[Token], index: int) -> bool:
        """Whether `^` holds before a row."""
        if not self.automaton.has_start:
            return False
        return rows[index - 1] is NOTHING or rows[index].time - rows[index - 1].time > self.gap


class Search(ABC):
    __slots__ = ("base", "due", "head", "masks", "rows")

    def __init__(self, lookback: int, before: list[Token]) -> None:
        self.rows = [NOTHING] * (lookback - len(before)) + before
        """At least `lookback` of them are before the head, so that PREV never needs to check."""
        self.masks = [0] * len(self.rows)
        """For each row, the labels that no plain definition denies it."""
        self.base = 0
        """The position of rows[0]."""
        self.head = len(self.rows)
        """That of the oldest start that is undecided. If none is, that of the next row."""
        self.due = FOREVER
        """When a deadline answers for the head."""

    @property
    def end(self) -> int:
        """The position of the next row."""
        return self.base + len(self.rows)

    def row(self, position: int) -> Token:
        return self.rows[position - self.base]

    def rows_from(self, position: int, count: int) -> list[Token]:
        return self.rows[position - self.base : position - self.base + count]

    def ahead(self) -> Search:
        """One that can be asked about later starts without disturbing this one. It shares what the head has found."""
        return copy(self)

    def let_go(self, count: int) -> None:
        """Of the first rows."""
        del self.rows[:count], self.masks[:count]
        self.base += count

    @abstractmethod
    def step(self, mask: int) -> bool:
        """A row has just been added to `rows`. Returns False if the head is surely still undecided after it.

        It may move the head past starts that have failed.
        """

    @abstractmethod
    def waits(self, start: int) -> Waits: ...

    @abstractmethod
    def labels(self, start: int, is_over: bool) -> Labels:
        """The best match from a start so far, or none. With `is_over`, `$` holds after the last row."""

    @abstractmethod
    def last_asked(self, start: int) -> int:
        """The position of the last row that an attempt has asked for and got."""

    def cost(self, start: int) -> int:
        """The steps that it takes to find out about a start, beyond those that were taken as the rows came."""
        return 1

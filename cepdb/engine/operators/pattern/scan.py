"""The search for patterns whose definitions are all plain. Its time is linear in the rows.

Most attempts are short, and a match usually skips the starts inside it. So only the oldest start, the *lead*, is
followed as the rows come. When that is decided, the next goes over the few rows that are held. Doing so after a long
attempt would take quadratic time, so the search then turns to `Groups`, until no attempt is open.

An attempt notes only where it last accepted. The labels are worked out afterwards, for the matches that are reported.
"""

from __future__ import annotations

from cepdb.engine.model.tokens import Token
from cepdb.engine.operators.pattern.groups import Groups, Outcome
from cepdb.engine.operators.pattern.search import Labels, Search, Waits
from cepdb.engine.operators.pattern.table import Frontier, Table

FEW_ROWS = 8
"""The most that a new lead goes over again."""


class Scan(Search):
    __slots__ = ("_accepted", "_frontier", "_groups", "_last", "_lead", "_table")

    def __init__(self, table: Table, before: list[Token]) -> None:
        super().__init__(table.matcher.lookback, before)
        self._table = table
        self._groups: Groups | None = None
        self._lead = -1
        self._frontier: Frontier | None = None
        self._accepted = self._last = 0
        """With `_frontier`, the lead's `Outcome`."""

    def let_go(self, count: int) -> None:
        super().let_go(count)
        if self._groups:
            self._groups.let_go(self.base)

    def step(self, mask: int) -> bool:
        self.masks.append(mask)
        frontier = self._frontier
        if self._lead == self.head and frontier and (move := frontier.moves.get(mask)):
            self._last += 1
            if move.accepting is not None:
                self._accepted = self._last + 1
            self._frontier = move.target
            if move.target:
                return False
            if self._accepted > self.head:
                return True
            self.head += 1
        elif self._groups and self.head < self.end - 1:
            if not self._groups.take(self):
                return False
        else:
            self._groups = None
        return self._pass_failures()

    def waits(self, start: int) -> Waits:
        frontier = self._outcome(start)[0]
        return frontier.waits if frontier else Waits.NOTHING

    def labels(self, start: int, is_over: bool) -> Labels:
        frontier, end, _ = self._outcome(start)
        is_ended = is_over and frontier is not None and frontier.ending is not None
        if end <= start and not is_ended:
            return ()
        table, index = self._table, start - self.base
        masks = tuple(self.masks[index : None if is_ended else end - self.base])
        return table.labels(table.matcher.begins_sequence(self.rows, index), masks, is_ended)

    def last_asked(self, start: int) -> int:
        return self._outcome(start)[2]

    def _pass_failures(self) -> bool:
        """Most starts fail, and need nothing more. Returns whether the head has then matched."""
        end = self.base + len(self.masks)
        while (start := self.head) < end:
            frontier, accepted, _ = self._outcome(start)
            if frontier or accepted > start:
                return frontier is None
            self.head += 1
        return False

    def _outcome(self, start: int) -> Outcome:
        if self._groups:
            return self._groups.outcome(start)
        table, masks, base = self._table, self.masks, self.base
        if start == self._lead:
            frontier, accepted, last = self._frontier, self._accepted, self._last
        elif base + len(masks) - start > FEW_ROWS or table.matcher.tell:  # A trace tells of every start.
            return self._merge().outcome(start)
        else:
            frontier, accepted, last = table.first(self.rows, start - base), 0, start - 1
        while frontier and (index := last + 1 - base) < len(masks):
            move = frontier.moves.get(masks[index]) or table.move(frontier, masks[index])
            frontier, last = move.target, last + 1
            if move.accepting is not None:
                accepted = last + 1
        self._lead, self._frontier, self._accepted, self._last = start, frontier, accepted, last
        if table.steps:
            table.charge(0, self.rows[-1])
        return frontier, accepted, last

    def _merge(self) -> Groups:
        groups = Groups(self._table, self.head)
        for _ in range(self.head, self.end):
            groups.take(self)
        self._groups, self._lead = groups, -1
        return groups

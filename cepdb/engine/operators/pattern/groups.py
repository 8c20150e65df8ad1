"""The attempts from all of a key's open starts at once, so that each row is taken once however many they are.

Attempts that wait in the same states, in the same order, go on alike from then on. So they are merged into one
*group*, and a row costs one table lookup for each group. For `a+ b`:

    rows      a  a  a  a  c
    start 0   ●──●──●──●──✕    one group, which each new start joins after its first row
    start 1      ●──┘  │
    start 2         ●──┘

Keeping one attempt for each state, as a search for one match would, is not enough: WITHIN or SKIP may end the earlier
start and leave the later one to match.
"""

from __future__ import annotations

from msgspec import Struct

from cepdb.engine.operators.pattern.search import Search
from cepdb.engine.operators.pattern.table import Frontier, Table

_FEW_GROUPS = 16
"""So few cost nothing that is worth counting."""

Outcome = tuple[Frontier | None, int, int]
"""Of an attempt: where it waits, if it does; the end of its best match, which is at most its start if it has none; and
the position of the last row that it has taken."""


class Group(Struct, gc=False):
    youngest: int
    """Its latest start."""
    frontier: Frontier | None = None
    """None once it waits for nothing, or has joined another."""
    accepted: int = 0
    """The position after the last row with which it accepted."""
    joined: Group | None = None
    left_at: int = 0
    """The position of the row with which it joined that one, or after which it waited for nothing."""


class Groups:
    def __init__(self, table: Table, first: int) -> None:
        self._table, self._first = table, first
        self._starts: list[Group] = []
        """For each position from `_first` on, the group in which the attempt from it began."""
        self._waiting: dict[Frontier, Group] = {}
        """The oldest is first."""

    def let_go(self, until: int) -> None:
        """Of the starts before a position."""
        if until > self._first:
            del self._starts[: until - self._first]
            self._first = until

    def take(self, search: Search) -> bool:
        """Give the search's next row to every attempt, and begin one at it. Returns whether any has ended."""
        table, groups, head = self._table, self._waiting, search.head
        position = self._first + len(self._starts)
        index = position - search.base
        frontier, mask = table.first(search.rows, index), search.masks[index]
        if (group := groups.get(frontier)) is None:
            group = groups[frontier] = Group(position)
        group.youngest = position
        self._starts.append(group)
        if tell := table.matcher.tell:
            wanted = self._wanted(head)
            tell(search.rows[index], wanted, wanted & mask, None)

        waiting: dict[Frontier, Group] = {}
        has_ended = False
        for frontier, group in groups.items():
            if group.youngest < head:
                continue
            move = frontier.moves.get(mask) or table.move(frontier, mask)
            if move.accepting is not None:
                group.accepted = position + 1
            target = group.frontier = move.target
            if target is None:
                group.left_at, has_ended = position, True
            elif (older := waiting.setdefault(target, group)) is not group:
                group.frontier, group.joined, group.left_at = None, older, position
                older.youngest = max(older.youngest, group.youngest)
        self._waiting = waiting
        if table.steps or len(groups) > _FEW_GROUPS:
            table.charge(len(groups), search.rows[index])
        return has_ended

    def outcome(self, start: int) -> Outcome:
        group = self._starts[start - self._first]
        end = group.accepted
        while (older := group.joined) is not None:
            if older.accepted > group.left_at + 1:
                end = older.accepted
            group = older
        return group.frontier, end, self._first + len(self._starts) - 1 if group.frontier else group.left_at

    def _wanted(self, head: int) -> int:
        """A bit for each label that an open attempt waits for."""
        wanted = 0
        for frontier, group in self._waiting.items():
            if group.youngest >= head:
                wanted |= frontier.wanted
        return wanted

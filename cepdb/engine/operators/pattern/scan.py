"""The search for patterns whose definitions are all plain. It takes each row once, however many starts are open.

Attempts that wait in the same states, in the same order, go on alike from then on. So they are merged into one
*group*, and a row costs one table lookup for each group. For `a+ b`:

    rows      a  a  a  a  c
    start 0   ●──●──●──●──✕    one group, which each new start joins after its first row
    start 1      ●──┘  │
    start 2         ●──┘

A group notes only where it last accepted. The labels are worked out afterwards, and only for the matches that are
reported. Keeping one attempt for each state, as a search for one match would, is not enough: WITHIN or SKIP may end
the earlier start and leave the later one to match.
"""

from __future__ import annotations

from functools import lru_cache

from msgspec import Struct

from cepdb.engine.model.tokens import Token
from cepdb.engine.operators.pattern.automaton import ACCEPT, Automaton, State
from cepdb.engine.operators.pattern.search import Labels, Matcher, Search, Waits

_STATES_KEPT = 200_000
"""In all the frontiers and moves of a table together. Past that it starts afresh."""
_SHORT, _SHORT_KEPT = 24, 4096
"""Short matches recur, so their labels are remembered."""
_FEW_GROUPS = 16
"""So few cost nothing that is worth counting."""


class Frontier:
    """The states in which an attempt waits, the preferred one first."""

    __slots__ = ("ending", "moves", "states", "waits", "wanted")

    def __init__(self, states: tuple[State, ...], automaton: Automaton) -> None:
        self.states = states
        self.moves: dict[int, Move] = {}
        labels = {automaton.labels[number] for number, _ in states}
        self.wanted = sum(1 << label for label in labels if label)
        self.waits = Waits.END if 0 in labels else Waits.ROW
        self.ending = next((k for k, state in enumerate(states) if automaton.can_end(state)), None)
        """The first of them that accepts if no row follows."""


class Move(Struct, gc=False):
    """What a row with some mask does to a frontier."""

    target: Frontier | None
    sources: list[int]
    """For each of the target's states, which of the frontier's led to it."""
    accepting: int | None
    """Which of the frontier's states accepts with this row."""


class Table:
    """The moves that have been needed so far. All that there are could be exponentially many."""

    def __init__(self, matcher: Matcher) -> None:
        self.matcher, self._automaton = matcher, matcher.automaton
        self._frontiers: dict[tuple[State, ...], Frontier] = {}
        self._size = 0
        self.steps = 0
        """Those spent on new moves, until they are charged."""
        self.initial = [self._frontier(states) for states in self._automaton.initial]
        self.short_labels = lru_cache(maxsize=_SHORT_KEPT)(self.labels)

    def move(self, frontier: Frontier, mask: int) -> Move:
        if self._size > _STATES_KEPT:
            for known in (*self._frontiers.values(), *self.initial):
                known.moves.clear()
            self._frontiers, self._size = {known.states: known for known in self.initial}, 0
        automaton, sources, accepting = self._automaton, dict[State, int](), None
        for source, state in enumerate(frontier.states):
            if mask >> automaton.labels[state[0]] & 1:
                following = automaton.after(state)
                self.steps += len(following)
                for target in following:
                    sources.setdefault(target, source)
                if (accepting := sources.pop(ACCEPT, None)) is not None:
                    break
        self._size += 10 + len(sources)
        self.steps += len(frontier.states)
        move = Move(self._frontier(tuple(sources)) if sources else None, list(sources.values()), accepting)
        frontier.moves[mask] = move
        return move

    def labels(self, is_start: bool, masks: tuple[int, ...], is_ended: bool) -> Labels:
        """Of a match whose rows have some masks: forwards through the frontiers, and back along the sources."""
        frontier: Frontier | None = self.initial[is_start]
        steps = []
        for mask in masks:
            assert frontier
            move = frontier.moves.get(mask) or self.move(frontier, mask)
            steps.append((frontier, move))
            frontier = move.target
        labels = []
        state = frontier.ending if frontier and is_ended else None
        for frontier, move in reversed(steps):
            state = move.accepting if state is None else move.sources[state]
            assert state is not None
            labels.append(self._automaton.labels[frontier.states[state][0]])
        return tuple(reversed(labels))

    def _frontier(self, states: tuple[State, ...]) -> Frontier:
        if states not in self._frontiers:
            self._frontiers[states] = Frontier(states, self._automaton)
        return self._frontiers[states]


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


class Scan(Search):
    __slots__ = ("_groups", "_starts", "_table")

    def __init__(self, table: Table, before: list[Token]) -> None:
        super().__init__(table.matcher.lookback, before)
        self._table = table
        self._groups: dict[Frontier, Group] = {}
        """Those that wait, the oldest first."""
        self._starts = [Group(0)] * len(self.rows)
        """For each row, the group in which the attempt from it began."""

    def let_go(self, count: int) -> None:
        super().let_go(count)
        del self._starts[:count]

    def step(self, mask: int) -> bool:
        table, groups, starts, head = self._table, self._groups, self._starts, self.head
        matcher, index = table.matcher, len(starts)
        position = self.base + index
        self.masks.append(mask)
        frontier = table.initial[matcher.automaton.has_start and matcher.begins_sequence(self.rows, index)]
        if (group := groups.get(frontier)) is None:
            group = groups[frontier] = Group(position)
        group.youngest = position
        starts.append(group)
        if matcher.tell:
            self._tell(mask)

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
        self._groups = waiting
        if table.steps or len(groups) > _FEW_GROUPS:
            steps, table.steps = table.steps + len(groups), 0
            matcher.charge(steps, self.rows[-1])
        return has_ended and self._pass_failures(position)

    def waits(self, start: int) -> Waits:
        frontier = self._outcome(start)[0].frontier
        return frontier.waits if frontier else Waits.NOTHING

    def labels(self, start: int, is_over: bool) -> Labels:
        group, end = self._outcome(start)
        is_ended = is_over and group.frontier is not None and group.frontier.ending is not None
        if end <= start and not is_ended:
            return ()
        table, index = self._table, start - self.base
        masks = tuple(self.masks[index : None if is_ended else end - self.base])
        find = table.short_labels if len(masks) <= _SHORT else table.labels
        return find(table.matcher.begins_sequence(self.rows, index), masks, is_ended)

    def last_asked(self, start: int) -> int:
        group = self._outcome(start)[0]
        return self.end - 1 if group.frontier else group.left_at

    def _outcome(self, start: int) -> tuple[Group, int]:
        """The group that an attempt is in by now, and the end of its best match: at most `start` if it has none."""
        group = self._starts[start - self.base]
        end = group.accepted
        while (older := group.joined) is not None:
            if older.accepted > group.left_at + 1:
                end = older.accepted
            group = older
        return group, end

    def _pass_failures(self, last: int) -> bool:
        """Most starts fail, and need nothing more. Returns whether the head has then matched, or none is left."""
        for start in range(self.head, last + 1):
            group, end = self._outcome(start)
            if group.frontier or end > start:
                self.head = start
                return group.frontier is None
        self.head = last + 1
        return True

    def _tell(self, mask: int) -> None:
        wanted, tell = 0, self._table.matcher.tell
        for frontier, group in self._groups.items():
            if group.youngest >= self.head:
                wanted |= frontier.wanted
        if tell:
            tell(self.rows[-1], wanted, wanted & mask, None)

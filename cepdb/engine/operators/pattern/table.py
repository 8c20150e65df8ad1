"""An automaton as a table of moves, for patterns whose definitions are all plain. A row then costs one lookup."""

from __future__ import annotations

from functools import lru_cache

from msgspec import Struct

from cepdb.engine.model.tokens import Token
from cepdb.engine.operators.pattern.automaton import ACCEPT, Automaton, State
from cepdb.engine.operators.pattern.search import SHORT, SHORT_KEPT, Labels, Matcher, Waits

_STATES_KEPT = 200_000
"""In all the frontiers and moves of a table together. Past that it starts afresh."""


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


class Move(Struct):
    """What a row with some mask does to a frontier. A loop makes a cycle of these, so the collector must see them."""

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
        self._short_labels = lru_cache(maxsize=SHORT_KEPT)(self._labels)

    def first(self, rows: list[Token], index: int) -> Frontier:
        """That of the attempt from a row, before it has taken any."""
        return self.initial[self._automaton.has_start and self.matcher.begins_sequence(rows, index)]

    def charge(self, steps: int, cause: Token) -> None:
        """With those that were spent on new moves."""
        steps, self.steps = steps + self.steps, 0
        self.matcher.charge(steps, cause)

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
        """Of a match whose rows have some masks."""
        return (self._short_labels if len(masks) <= SHORT else self._labels)(is_start, masks, is_ended)

    def _labels(self, is_start: bool, masks: tuple[int, ...], is_ended: bool) -> Labels:
        """Forwards through the frontiers, and back along the sources."""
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

"""The search for patterns whose definitions depend on the labels given so far, as `t.price > FIRST(t).price` does.

Attempts from different starts then have nothing in common. Only the oldest start is tried as the rows come, since its
match often skips the others. The next is tried when that one is decided, over the rows that are held.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from cepdb.engine.model.moment import Moment
from cepdb.engine.model.tokens import Token
from cepdb.engine.operators.pattern.automaton import ACCEPT, State
from cepdb.engine.operators.pattern.definitions import Memory, Path
from cepdb.engine.operators.pattern.search import Labels, Matcher, Search, Waits

_STEPS_A_CHARGE = 50_000
_CHARACTERS_A_STEP = 100
"""Of a memory's fingerprint. A long list or set in it is copied at every row."""

Thread = tuple[State, Memory, Path]
"""One way to label an attempt's rows so far."""


@dataclass(slots=True)
class Attempt:
    start: int
    position: int
    """That of the next row that it needs."""
    threads: list[Thread]
    """Those that wait for it, the preferred one first."""
    best: Path = None
    steps: int = 0


class Trials(Search):
    __slots__ = ("_attempt", "_matcher", "_moment")

    def __init__(self, matcher: Matcher, moment: Moment, before: list[Token]) -> None:
        super().__init__(matcher.lookback, before)
        self._matcher, self._moment = matcher, moment
        self._attempt: Attempt | None = None

    def step(self, mask: int) -> bool:
        self.masks.append(mask)
        return True

    def waits(self, start: int) -> Waits:
        threads, automaton = self._tried(start).threads, self._matcher.automaton
        if automaton.has_end and any(not automaton.labels[state[0]] for state, _, _ in threads):
            return Waits.END
        return Waits.ROW if threads else Waits.NOTHING

    def labels(self, start: int, is_over: bool) -> Labels:
        attempt = self._tried(start)
        path, labels = attempt.best, []
        if is_over:
            path = next((ended for state, _, ended in attempt.threads if self._matcher.automaton.can_end(state)), path)
        while path:
            label, path = path
            labels.append(label)
        return tuple(reversed(labels))

    def last_asked(self, start: int) -> int:
        return self._tried(start).position - 1

    def cost(self, start: int) -> int:
        return 1 if start == self.head else 1 + self._tried(start).steps

    def _tried(self, start: int) -> Attempt:
        """The attempt from a start, once it has had all the rows that it asks for."""
        matcher, attempt, end = self._matcher, self._attempt, self.end
        if attempt is None or attempt.start != start:
            states = matcher.automaton.initial[matcher.begins_sequence(self.rows, start - self.base)]
            threads: list[Thread] = [(state, matcher.definitions.no_memory, None) for state in states]
            attempt = self._attempt = Attempt(start, start, threads)
        if attempt.threads and attempt.position < end:
            present, cause, steps = self._moment.event, self.row(attempt.position), 0
            while attempt.threads and attempt.position < end:
                steps = self._take_row(attempt, cause, steps)
            self._moment.event = present
            matcher.charge(steps, cause)
        return attempt

    def _take_row(self, attempt: Attempt, cause: Token, uncharged: int) -> int:
        """Returns the steps that are still to be charged to the row that was their cause."""
        matcher, rows, index = self._matcher, self.rows, attempt.position - self.base
        automaton, definitions, mask = matcher.automaton, matcher.definitions, self.masks[index]
        self._moment.event = rows[index]
        threads: dict[tuple[State, Hashable], Thread] = {}
        tried = taken = 0
        for state, memory, path in attempt.threads:
            label, steps = automaton.labels[state[0]], 1
            tried |= 1 << label
            path = label, path
            following: tuple[State, ...] = ()
            if mask >> label & 1 and (updated := definitions.take(memory, path, rows, index, self.base)) is not None:
                taken |= 1 << label
                following, fingerprint = automaton.after(state), definitions.fingerprint(updated)
                for target in following:
                    if target is not ACCEPT:
                        threads.setdefault((target, fingerprint), (target, updated, path))
                steps += len(following) + (len(fingerprint) // _CHARACTERS_A_STEP if type(fingerprint) is str else 0)
            attempt.steps += steps
            if (uncharged := uncharged + steps) > _STEPS_A_CHARGE:
                matcher.charge(uncharged, cause)
                uncharged = 0
            if following and following[-1] is ACCEPT:
                attempt.best = path
                break
        attempt.threads = list(threads.values())
        attempt.position += 1
        if matcher.tell:
            matcher.tell(rows[index], tried, taken, self.row(attempt.start))
        return uncharged

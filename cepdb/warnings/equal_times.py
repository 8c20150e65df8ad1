"""Whether the order of rows with equal times decided a result.

A row's position breaks a tie, and in an export that position often means nothing. Running all the events again would
double the time, so the rules are run twice over a sample: once as it was given, and once with each tie reversed.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from cepdb.cdl import Rule
from cepdb.engine import Column, Event, Events, Match, Zones
from cepdb.engine.model.columns import listed
from cepdb.errors import CepdbError
from cepdb.offline.runner import Runner

Per = tuple[tuple[str, ...], ...]

_MOST_KEYS = 500
_MOST_EVENTS = 10_000
_MIXER = 0x5851F42D4C957F2D
"""An odd factor that keeps sums of hashes apart. Where two meet all the same, the sample only has a key too many."""


class EqualTimes:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._ties: dict[Per, dict[int, int]] = {rule.per: {} for rule in rules if not rule.hidden}
        """For each PER, the hashes of some keys that have two events at one time, with the first such time."""
        self._before = {per: np.empty((2, 0), np.int64) for per in self._ties}
        """The last times and keys of the piece before, since a tie may lie across two."""

    def watch(self, events: Events) -> None:
        """Look for ties in the next piece of the run."""
        for per, ties in self._ties.items():
            if len(ties) < _MOST_KEYS:
                rows = np.hstack([self._before[per], [events.times, _keys(events, per)]])
                marks = np.sort(mixed := rows[0] + rows[1] * _MIXER)
                for time, key in rows[:, np.isin(mixed, marks[1:][marks[1:] == marks[:-1]])].T.tolist():
                    if len(ties) < _MOST_KEYS:
                        ties.setdefault(key, time)
                self._before[per] = rows[:, rows[0] == rows[0, -1]][:, -_MOST_EVENTS:]

    def warnings(self, pieces: Iterator[Events], zones: Zones, clock: int | None) -> Iterator[str]:
        """A sentence for each such rule. `pieces` are the run's once more, and are read only if there was a tie."""
        for per, given in self._samples(pieces).items():
            backwards = sorted(given, key=lambda event: (event[0], -event[1]))
            one, other = self._results(given, zones, clock), self._results(backwards, zones, clock)
            for version in sorted({result[0] for result in (one - other) + (other - one)}):
                if (rule := self._rules[version]).per == per:
                    yield (
                        f"rule {rule.name} took events with equal times in the order of their rows, and another order "
                        f"gives other results. If that order means nothing, {_remedy(rule)}."
                    )

    def _samples(self, pieces: Iterator[Events]) -> dict[Per, deque[Event]]:
        """For each PER, the events of the keys with ties, on both sides of the first tie."""
        first_ties = {per: min(ties.values()) for per, ties in self._ties.items() if ties}
        samples = {per: deque[Event](maxlen=_MOST_EVENTS) for per in first_ties}
        wanted = dict.fromkeys(first_ties, _MOST_EVENTS // 2)
        while any(wanted.values()) and (piece := next(pieces, None)):
            for per, sample in samples.items():
                is_tied = np.isin(_keys(piece, per), list(self._ties[per]))
                for event in piece.take(np.flatnonzero(is_tied)).whole():
                    if wanted[per]:
                        sample.append(event)
                        if event[0] >= first_ties[per]:
                            wanted[per] -= 1
        return samples

    def _results(self, sample: Iterable[Event], zones: Zones, clock: int | None) -> Counter[tuple[int, int, int, str]]:
        """Without what only tells which of two like events has which variable."""
        events = Events.of((event[0], number, *event[2:]) for number, event in enumerate(sample, 1))
        results = Counter[tuple[int, int, int, str]]()
        with suppress(CepdbError):  # A rule may pass a limit only in the other order, which is a difference too.
            for found in Runner(self._rules, zones).run([events], int(events.times[0]), clock):
                results.update((match.version, match.started, match.ended, _values(match)) for match in found)
        return results


def _keys(events: Events, per: Per) -> NDArray[np.int64]:
    """A hash of each event's key. A tuple for each would cost a good part of what detecting it does."""
    keys = np.zeros(len(events), np.int64)
    for path in per:
        keys = keys * _MIXER + _hashes(events.column(path[0]))
    return keys


def _hashes(column: Column) -> NDArray[np.int64]:
    if isinstance(column, np.ndarray) and column.dtype.kind == "i":
        return column.astype(np.int64)
    values = listed(column)
    try:
        return np.fromiter(map(hash, values), np.int64)
    except TypeError:  # An attribute may hold a list or an object.
        return np.array([hash(str(value) if isinstance(value, list | dict) else value) for value in values])


def _values(match: Match) -> str:
    """A sum that is taken in another order may differ in its last digits."""
    return str(sorted(f"{value:.6g}" if type(value) is float else str(value) for value in match.attrs.values()))


def _remedy(rule: Rule) -> str:
    if any(branch.order for branch in rule.branches):
        return (
            "say what a tie means: add WHERE TIME(a) < TIME(b) to refuse it, or write "
            "(A a) && (B b) WHERE TIME(a) <= TIME(b) in place of ORDER to accept it"
        )
    return "give the times more digits, or sort the rows by a column that tells their order"

"""Whether the order of rows with equal times decided a result.

A row's position breaks a tie, and in an export that position often means nothing. Running all the events again would
double the time, so the rules are run twice over a sample: once as it was given, and once with each tie reversed.
"""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import Any

from cepdb.cdl import Rule
from cepdb.engine import Event, Events, Match, Zones
from cepdb.engine.model.values import find
from cepdb.errors import CepdbError
from cepdb.offline.runner import Runner

Per = tuple[tuple[str, ...], ...]
Tie = tuple[Any, ...]
"""A time, and then the text of each part of a key."""

_MOST_KEYS = 500
_MOST_EVENTS = 10_000


class EqualTimes:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._ties: dict[Per, dict[Tie, int]] = {rule.per: {} for rule in rules if not rule.hidden}
        """For each PER, some keys that have two events at one time, with the first such time."""
        self._latest: dict[Per, list[Tie]] = {per: [] for per in self._ties}
        """The end of the piece before, since a tie may lie across two."""

    def watch(self, events: Events) -> None:
        """Look for ties in the next piece of the run."""
        for per, ties in self._ties.items():
            if len(ties) < _MOST_KEYS:
                rows = [*self._latest[per], *_timed_keys(events, per)]
                if len(set(rows)) < len(rows):
                    for row in (row for row, count in Counter(rows).items() if count > 1 and len(ties) < _MOST_KEYS):
                        ties.setdefault(row[1:], row[0])
                self._latest[per] = rows[bisect_left(rows, rows[-1][0], key=itemgetter(0)) :][-_MOST_KEYS:]

    def warnings(self, pieces: Iterable[Events], zones: Zones, clock: int | None) -> Iterator[str]:
        """A sentence for each such rule. `pieces` are the run's once more, and are read only if there was a tie."""
        for per, given in self._samples(iter(pieces)).items():
            backwards = sorted(given, key=lambda event: (event[0], -event[1]))
            one, other = self._results(given, zones, clock), self._results(backwards, zones, clock)
            for version in sorted({result[0] for result in (one - other) + (other - one)}):
                if (rule := self._rules[version]).per == per:
                    yield (
                        f"rule {rule.name} took events with equal times in the order of their rows, and another order "
                        f"gives other results. If that order means nothing, {_remedy(rule)}."
                    )

    def _samples(self, pieces: Iterator[Events]) -> dict[Per, list[Event]]:
        """For each PER, the events of the keys with ties, from a little before the first tie."""
        starts = {per: min(ties.values()) for per, ties in self._ties.items() if ties}
        before = {per: deque[Event](maxlen=_MOST_EVENTS // 2) for per in starts}
        after: dict[Per, list[Event]] = {per: [] for per in starts}
        while (unfilled := [per for per in starts if len(after[per]) < _MOST_EVENTS]) and (piece := next(pieces, None)):
            for per in unfilled:
                for key, event in zip(_timed_keys(piece, per), zip(*piece[:6], strict=True), strict=True):
                    if key[1:] in self._ties[per]:
                        (before if key[0] < starts[per] else after)[per].append(event)
        return {per: list(islice(chain(before[per], after[per]), _MOST_EVENTS)) for per in starts}

    def _results(self, sample: Sequence[Event], zones: Zones, clock: int | None) -> Counter[tuple[int, int, int, str]]:
        """Without what only tells which of two like events has which variable."""
        events = Events.of(sample)._replace(ids=range(1, len(sample) + 1))
        results: Counter[tuple[int, int, int, str]] = Counter()
        with suppress(CepdbError):  # A rule may pass a limit only in the other order, which is a difference too.
            for found in Runner(self._rules, zones).run([events], events.times[0], clock):
                results.update((match.version, match.started, match.ended, _values(match)) for match in found)
        return results


def _timed_keys(events: Events, per: Per) -> Iterator[Tie]:
    """Keys are compared as text, because an attribute may hold a list, which cannot be hashed."""
    return zip(events.times, *(map(str, map(find, events.attrs, repeat(path[0]))) for path in per), strict=True)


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

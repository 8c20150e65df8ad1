"""Pairing a report that repair would retract with one that it would add, where the two are the same alarm.

Each report tells of something that lasts: a stay, an episode, a QUIET. Those that overlap are the same.

    stored     [── a ──────────────]        [─ b ─]  [── c ──▶       a is split: its earliest part keeps its identity
    found    [── a ──]   [─ new ───]        [── c ───────────▶       b and c are merged: the open one keeps its own
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from operator import attrgetter

from cepdb.engine.model.match import Match
from cepdb.engine.model.values import FOREVER
from cepdb.engine.repair.stores import Recorded

_by_since = attrgetter("since")


@dataclass(eq=False, slots=True)
class Span:
    group: Hashable
    """Only spans with the same can be the same alarm: it has the rule, the key and the zones."""
    since: int
    until: int
    """The first time at which it is not known to last."""
    is_over: bool = True
    """Whether it is known to last no longer."""


@dataclass(eq=False, slots=True)
class Old(Span):
    """One of which reports are stored."""

    rows: list[Recorded] = field(default_factory=list)
    is_free: bool = True
    """Whether it is left to be retracted unless it is paired."""


@dataclass(eq=False, slots=True)
class New(Span):
    """One that a replay has found."""

    reports: list[Match] = field(default_factory=list)
    """Those that are not stored."""
    own: Old | None = None
    """The stored episode that began with the very same match."""
    unchanged_from: int = FOREVER
    """If it was reported at once, for events that were neither late nor corrected: when the effect of those began."""


def pairs(news: Iterable[New], olds: Iterable[Old]) -> Iterator[tuple[New, Old | None]]:
    """One to one, earliest first."""
    groups: defaultdict[Hashable, tuple[list[New], list[Old]]] = defaultdict(lambda: ([], []))
    for new in sorted(news, key=_by_since):
        groups[new.group][0].append(new)
    for old in sorted(olds, key=_by_since):
        if old.group in groups:
            groups[old.group][1].append(old)
    for group in groups.values():
        _lengthen(*group)
        yield from _pairs(*group)


def _pairs(news: list[New], olds: list[Old]) -> Iterator[tuple[New, Old | None]]:
    waiting = deque(old for old in olds if old.is_free)
    for new in news:
        while waiting and waiting[0].until <= new.since:
            waiting.popleft()
        overlapping = [old for old in takewhile(lambda old: old.since < new.until, waiting) if old.until > new.since]  # noqa: B023
        choices = [new.own, *overlapping] if new.own else overlapping
        still_open = (old for old in choices if old.until == FOREVER and old.rows[0].ended < new.until)
        chosen = next(still_open, choices[0] if choices else None)
        if chosen and chosen is not new.own:
            waiting.remove(chosen)
        yield new, chosen


def _lengthen(news: list[New], olds: list[Old]) -> None:
    """An ENTER does not say how long its stay lasted, and nor does a lone start.

    But an event that now begins a stay, and has not changed, was in a stay before: in the last that began before it.
    """
    waiting, last = deque(olds), None
    for new in news:
        while waiting and waiting[0].since <= new.since:
            last = waiting.popleft()
        if last and not last.is_over and new.unchanged_from <= last.since == last.rows[0].ended:
            last.until = max(last.until, new.since + 1)

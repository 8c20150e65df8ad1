"""A replay of only the stretch round each late event, which leaves the live tokens alone.

Where a family `can_patch`, an event changes no match that ends more than its `total_reach` later. A track has no
window, but it has *anchors*: reports after which it stands the same whatever came before. So a stretch is right from
that reach after an anchor, and a late event's effect ends that reach after the next one. Keys that show no such anchors
are tried again with wider stretches, and in the end are spoiled.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from cepdb.engine.engine import Engine
from cepdb.engine.fences import Inside, Tracker
from cepdb.engine.marking import Family
from cepdb.engine.replay import FURTHER, History, Job, Period, Replay
from cepdb.engine.report import Match
from cepdb.engine.shelf import by_time
from cepdb.engine.tokens import Token
from cepdb.engine.values import SECOND, Key

_NARROWEST = 60 * SECOND
"""How far on each side anchors are looked for at first."""
_RETRIES = 2


class _Stretch(NamedTuple):
    """The events of one key from `start` up to but not `end`, round some late ones."""

    start: int
    end: int
    late: list[int]


class _Reading(NamedTuple):
    time: int
    report: Token
    inside: Inside


_by_end = attrgetter("end")


class Patch:
    """Repair asks it the same questions as it asks a Replay."""

    def __init__(
        self, live: Engine, family: Family, history: History, late: Mapping[Key, Iterable[int]], retries: int = 0
    ) -> None:
        self._live, self._family, self._history, self._retries = live, family, history, retries
        (self._keyspace,) = family.keyspaces.values()
        around = family.total_reach + (_NARROWEST * FURTHER**retries if family.has_tracks else 1)
        self._stretches = {key: _stretches(times, around) for key, times in late.items()}
        start = min(own[0].late[0] for own in self._stretches.values())
        self.job = Job(family.versions, start, frozenset(late))
        self.engine = Replay(live, self.job, history).engine
        self._readings: dict[Tracker, defaultdict[Key, list[_Reading]]] = {}
        for tracker in self.engine.wiring.running(Tracker):
            self._readings[tracker] = defaultdict(list)
            tracker.on_report = partial(_note, self._readings[tracker])
        self._anchored: dict[tuple[Key, int], bool] = {}

    def run(self, clock: int) -> Iterator[list[Match]]:
        periods = {key: [stretch[:2] for stretch in own] for key, own in self._stretches.items()}
        for events in self._history.events_in(self.engine.wiring.keyed_by, periods):
            for matches in self.engine.feed(events):
                yield [match for match in matches if self.decides(match.key, match.ended)]
        for matches in self.engine.advance(clock):
            yield [match for match in matches if self.decides(match.key, match.ended)]

    def periods(self, start: int, end: int) -> Sequence[Period]:
        every = (stretch for own in self._stretches.values() for stretch in own)
        return [(max(start, s.late[0]), min(end, s.end)) for s in every if s.late[0] < end and start < s.end]

    def decides(self, key: Key, time: int) -> bool:
        own = self._stretches.get(key, ())
        position = bisect_right(own, time, key=_by_end)
        return position < len(own) and own[position].late[0] <= time and self._begins_right(key, own[position])

    def conclude(self) -> "Patch | None":
        """After `run`, the patch for the late events that need a wider one. Those past patching spoil their keys."""
        # Between its stretches a key lacks events, so only a full replay can tell that a rule is past a limit.
        is_stopped = bool(self.engine.firing.stopped)
        wider: dict[Key, list[int]] = {}
        for key, own in self._stretches.items():
            for stretch in own:
                if not is_stopped and self._begins_right(key, stretch) and self._ends_right(key, stretch):
                    continue
                if is_stopped or self._retries == _RETRIES or stretch.end > self._keyspace[key].seen:
                    self._family.arrears.spoil_late(key, stretch.late)
                else:
                    wider.setdefault(key, []).extend(stretch.late)
        return Patch(self._live, self._family, self._history, wider, self._retries + 1) if wider else None

    def _begins_right(self, key: Key, stretch: _Stretch) -> bool:
        if not self._readings:
            return True
        if (key, stretch.start) not in self._anchored:
            pruned = self._live.firing.pruned_until
            is_whole = pruned is None or pruned < stretch.start
            self._anchored[key, stretch.start] = is_whole and (
                self._keyspace[key].first >= stretch.start
                or self._has_anchors(key, stretch.start, stretch.late[0] - self._family.total_reach)
            )
        return self._anchored[key, stretch.start]

    def _ends_right(self, key: Key, stretch: _Stretch) -> bool:
        """Whether the effect of the late events is over within the stretch, and before the live tokens."""
        if not self._readings:
            return True
        reach, settled = self._family.total_reach, self._family.arrears.settled_until(self._keyspace[key])
        # Rules that hold nothing are done with an anchor at once, so for them the key's last report will do.
        end = min(stretch.end, settled) - reach if reach else min(stretch.end, settled + 1)
        return self._has_anchors(key, stretch.late[-1] + 1, end)

    def _has_anchors(self, key: Key, start: int, end: int) -> bool:
        """Whether each of the key's tracks has one from `start` up to but not `end`."""
        for tracker, by_key in self._readings.items():
            own = by_key[key]
            between = own[bisect_left(own, start, key=by_time) : bisect_left(own, end, key=by_time)]
            if not any(tracker.is_anchor(reading.report, reading.inside) for reading in between):
                return False
        return True


def _note(readings: defaultdict[Key, list[_Reading]], key: Key, report: Token, inside: Inside) -> None:
    readings[key].append(_Reading(report.time, report, inside))


def _stretches(times: Iterable[int], around: int) -> list[_Stretch]:
    stretches: list[_Stretch] = []
    for time in sorted(times):
        if stretches and time - around <= stretches[-1].end:
            stretches[-1].late.append(time)
            stretches[-1] = stretches[-1]._replace(end=time + around)
        else:
            stretches.append(_Stretch(time - around, time + around, [time]))
    return stretches

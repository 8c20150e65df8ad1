"""Whether a replayed track stands where it would after all its reports.

After one report it is known which zones a track is in, unless that lies in a margin. For DWELL it also matters since
when. Those zones are its *doubts*, and each lasts until the track clearly leaves or has stayed long enough.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from cepdb.engine.model.tokens import Token, Zone
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.past import EVERY_KEY, Anchor, Question

Inside = Sequence[Zone | None]
"""The zones that a report is in. None stands for a condition that holds."""
Doubts = dict[int, int | None]
"""For each zone's id, since when the track is known to have been in it."""


class Doubting(Protocol):
    watching: dict[Key, list["Watch"]]

    def doubts_after(self, doubts: Doubts | None, report: Token, inside: Inside) -> Doubts:
        """From those before a report, or from None if nothing is known."""


class Watch(Anchor):
    """An anchor that holds for a key once the reports from `since` to `until` leave no doubts."""

    def __init__(self, track: Doubting, key: Key, time: int, since: int, until: int, is_last: bool) -> None:
        super().__init__(time, is_last)
        self.concerns_from = FOREVER
        """A key that reports from here until `since` is unsure too."""
        self.on_watch: Callable[[], None] | None = None
        self._track, self._key, self._since, self._until = track, key, since, until
        self._doubts: dict[Key, Doubts] = {}

    @classmethod
    def ahead(cls, track: Doubting, question: Question) -> "Watch":
        until = min(question.time + question.distance, question.limit)
        watch = cls(track, question.key, until, question.time + 1, until, until == question.limit)
        if question.key is EVERY_KEY:
            watch.concerns_from = question.late_from
        else:
            watch.unsure.add(question.key)
        return watch

    def watch(self) -> None:
        if self.unsure or self.concerns_from < FOREVER:
            self._track.watching.setdefault(self._key, []).append(self)
        if self.on_watch:
            self.on_watch()

    def see(self, key: Key, report: Token, inside: Inside) -> None:
        if report.time < self._since:
            if report.time >= self.concerns_from:
                self.unsure.add(key)
        elif report.time <= self._until and key in self.unsure:
            self._doubts[key] = self._track.doubts_after(self._doubts.get(key), report, inside)
            if not self._doubts[key]:
                self.unsure.remove(key)

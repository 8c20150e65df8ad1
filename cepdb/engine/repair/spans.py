"""How long the stays and episodes last that replays have found. A start or an ENTER does not say."""

from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple

from cepdb.engine.model.alarms import kind_and_since, zones_of
from cepdb.engine.model.match import Match
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.repair.identity import New
from cepdb.engine.repair.replay import Replay
from cepdb.engine.repair.stores import Recorded


class _Name(NamedTuple):
    rule: str
    label: str
    """The episode, or else the alarm."""
    key: Key
    zones: frozenset[str]


class Spans:
    def __init__(self, rules: Mapping[int, str]) -> None:
        self.rules = rules
        """The name of each version's rule."""
        self.episodes: dict[str, New] = {}
        self.quiets: dict[object, tuple[Key, int]] = {}
        """As the trail has them."""
        self.were_open: set[str | None] = set()
        """Episodes that were open before the repair."""
        self.former_ends: dict[int, int] = {}
        """By the ids of stored reports, where a recompute has had that worked out."""
        self._unended: dict[New, _Name] = {}

    def group(self, report: Match | Recorded) -> Hashable:
        rule, zones = self.rules.get(report.version), zones_of(report.parts)
        if report.episode:  # With BY, it may move from one zone to another.
            return rule, report.key, report.alarm or zones
        kind, since = kind_and_since(report.alarm or ":0")
        return rule, report.key, None if since == -FOREVER else zones, kind  # A kind with no time says it all.

    def until(self, row: Recorded) -> int:
        """The first time at which what a stored report tells of is not known to last."""
        return max(row.ended + 1, self.former_ends.get(row.id, -FOREVER))

    def note(self, match: Match) -> New:
        """The span of a match that has an episode or an alarm."""
        span = self.episodes.get(match.episode or "")
        if span is None:
            since = match.started if match.episode else kind_and_since(match.alarm or "")[1]
            span = New(self.group(match), since, match.ended + 1, is_over=False)
            label = match.episode or match.alarm or ""
            self._unended[span] = _Name(self.rules[match.version], label, match.key, zones_of(match.parts))
            if match.episode:
                self.episodes[match.episode] = span
        if match.phase == "end":
            self._end(span, match.ended)
        return span

    def follow(self, replay: Replay, reached: int, keys: Collection[Key]) -> None:
        """Take up what a replay has seen before some time. `keys` are those that have a wrong start."""
        trail = replay.trail
        self.quiets |= trail.quiets
        for end in trail.episodes:
            if replay.decides(end.key, end.ended):
                self.note(end)
        trail.quiets, trail.episodes = {}, []
        self.were_open |= {match.episode for match in replay.open_before(keys)}
        for match in replay.open_at_present(keys) if reached == FOREVER else []:
            self.note(match).until = FOREVER
        rules = {self.rules[version.id] for version in replay.engine.versions}
        for span, (rule, *stay) in list(self._unended.items()):
            for stretch in replay.stretches_of(stay[1]) if rule in rules else []:
                if not span.is_over and stretch.start <= span.until <= stretch.end + 1:
                    span.until = max(span.until, min(stretch.end + 1, reached))
                    if (ended := trail.stays.get(tuple(stay), FOREVER)) < span.until:
                        self._end(span, ended)

    def _end(self, span: New, time: int) -> None:
        span.until, span.is_over = max(time, span.since + 1), True
        self._unended.pop(span, None)

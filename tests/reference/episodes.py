"""A rule's matches gathered into episodes. Each keeps all its matches, and works its values out from those."""

from dataclasses import dataclass, field, replace
from math import inf

from tests.reference import trees
from tests.reference.conditions import EPISODE, value
from tests.reference.feed import SECOND
from tests.reference.occurrences import DEADLINE
from tests.reference.patterns import Way
from tests.reference.values import Time, microseconds

ENDING, MATCH = 0, 1


@dataclass
class Episode:
    started: int
    opened: int
    period: int | None
    last_at: int = 0
    ways: list = field(default_factory=list)
    counts: bool = False
    due: float = inf
    phase: str | None = None

    def figure(self, name):
        seconds = (self.last_at - self.started) / SECOND
        return {"COUNT": len(self.ways), "DURATION": seconds, "PHASE": self.phase, "PERIOD": Time(self.period)}[name]


def reports(matcher, matches, depth, until):
    """Each START and END with its moment, in order. EVERY goes by UTC."""
    gathering, endings = _Gathering(matcher, depth), matcher.statement.endings
    steps = [(moment, MATCH, way) for moment, way in matches]
    steps += [(event.order, ENDING, event) for event in matcher.events if any(event.is_a(e.type) for e in endings)]
    for moment, kind, subject in sorted(steps, key=lambda step: step[:2]):
        gathering.expire(moment)
        (gathering.gather if kind == MATCH else gathering.end_by)(moment, subject)
    gathering.expire(((until, inf),))
    return sorted(gathering.reported, key=_age)


def _age(report):
    """Those of one moment go oldest first."""
    moment, way = report
    episode = way.binding[EPISODE]
    events = [(event.time, event.indexes[-1:], event.zone.name if event.zone else "") for event in way.events]
    return moment, episode.opened, events[:1], episode.phase == "end", events


class _Gathering:
    def __init__(self, matcher, depth):
        self.matcher, self.depth, self.clause = matcher, depth, matcher.statement.episode
        self.open, self.reported = {}, []

    def gather(self, moment, way):
        clause, now = self.clause, moment[0][0]
        key = self.matcher.key_of_match(way, clause.by)
        episode = self.open.setdefault(
            key, Episode(self.matcher.start(way), now, clause.every and now - now % clause.every)
        )
        episode.ways, episode.last_at = [*episode.ways, way], now
        gap = clause.gap and microseconds(self._value(clause.gap, episode))
        episode.due = inf if gap is None else now + gap
        if clause.every:
            episode.due = min(episode.due, episode.period + clause.every - 1)
        if not episode.counts and now - episode.started >= (clause.lasting or 0) and self._holds(clause.once, episode):
            episode.counts = True
            self._report(moment, replace(episode, phase="start"))

    def end_by(self, moment, event):
        for key, episode in list(self.open.items()):
            is_its_own = self.matcher.key(event) == self.matcher.key_of_match(episode.ways[-1], None)[0]
            sides = (side for side in self.clause.endings if event.is_a(side.type))
            if is_its_own and any(self._holds(side.only_if, episode, event) for side in sides):
                self._end(moment, key, event)

    def expire(self, now):
        """An episode's deadline comes after those of its own rule, and before those of the rules that use it."""
        for key, episode in list(self.open.items()):
            if (moment := ((episode.due, DEADLINE, self.depth + 0.5),)) < now:
                self._end(moment, key)

    def _end(self, moment, key, *ending):
        episode = replace(self.open.pop(key), phase="end")
        if episode.counts and self._holds(self.clause.having, episode, *ending):
            self._report(moment, episode, *ending)

    def _report(self, moment, episode, *ending):
        if episode.phase in (self.matcher.statement.phases or ["end"]):
            events = sorted({*episode.ways[0].events, *episode.ways[-1].events, *ending})
            self.reported.append(
                (moment, Way(None, self._binding(episode, ending), tuple(events), searched=episode.ways[-1].searched))
            )

    def _holds(self, condition, episode, *ending):
        return condition is None or self._value(condition, episode, *ending) is True

    def _value(self, expr, episode, *ending):
        return value(expr, self._binding(episode, ending), self.matcher.world)

    def _binding(self, episode, ending):
        """A variable that the latest match lacks is NULL."""
        binding = dict.fromkeys(trees.names(self.matcher.statement.pattern), ()) | episode.ways[-1].binding
        return binding | {EPISODE: episode} | ({self.clause.until.variable: ending} if self.clause.until else {})

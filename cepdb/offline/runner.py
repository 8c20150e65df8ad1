"""Rules over events that come in order of time, with no worker and nothing stored.

`cepdb.detect`, `cepdb detect`, `cepdb test`, `backtest` and `why` all run their rules here.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

from cepdb.cdl import Rule
from cepdb.engine import Engine, Events, Limits, Match, Version, View, Zones
from cepdb.engine.model.moment import Step
from cepdb.engine.model.values import Key, to_datetime
from cepdb.engine.model.versions import EVERYTHING
from cepdb.errors import CepdbError
from cepdb.net import Net, build
from cepdb.space.geom import givens_of
from cepdb.store.public import records

_MATCHES_AT_ONCE = 1000


class Runner:
    """One run. The id of a rule's version is its position in `rules`.

    `zones` keeps only the lookups that the rules read, so their rows are added once the runner is made.
    """

    def __init__(
        self,
        rules: Sequence[Rule],
        zones: Zones,
        limits: Limits = Limits(),  # noqa: B008
        trace: Callable[[Step], None] | None = None,
        views: Mapping[str, View] = {},
    ) -> None:
        """`views` has the rules that see only some of the events, by name."""
        self.rules = rules
        nets = [build(rule) for rule in rules]
        self.versions = [
            Version(number, net.final().id, views.get(rules[number].name, EVERYTHING))
            for number, net in enumerate(nets)
        ]
        self.engine = Engine(Net.union(nets), self.versions, zones, limits, trace=trace)

    def run(self, pieces: Iterable[Events], start: int | None, clock: int | None) -> Iterator[list[Match]]:
        """The listed matches, in the order they are decided. Silences count from `start`, and time ends at `clock`."""
        self.engine.begin(start)
        for events in pieces:
            yield from self._listed(self.engine.feed(events))
        yield from self.advance(clock)

    def advance(self, clock: int | None) -> Iterator[list[Match]]:
        if clock is not None:
            yield from self._listed(self.engine.advance(clock))

    def open_episodes(self) -> list[Match]:
        """Those that have not ended, each with the phase `open` and the time of its latest match."""
        families = [f for f in self.engine.families if any(operator.kind == "episode" for operator in f.operators)]
        for family in families:
            family.settle()
        partitions = (partition for family in families for partition in family.partitions())
        found = [shown.match for partition in partitions for holder in partition for shown in holder.show(partition)]
        return sorted(found, key=attrgetter("ended", "version", "event_ids"))

    def open_episode_counts(self) -> Counter[str]:
        return Counter(self.rules[match.version].name for match in self.open_episodes())

    def undecided_counts(self) -> Counter[str]:
        """By rule, the matches that a PATTERN would report if no key had another row."""
        counts = Counter[str]()
        for partition in (partition for family in self.engine.families for partition in family.partitions()):
            for holder in partition:
                if undecided := holder.undecided(partition):
                    counts.update({self.rules[version.id].name: len(undecided) for version in holder.versions})
        return counts

    def open_deadlines(self) -> dict[str, list[int]]:
        """By rule, the times of the rows that `cepdb.deadlines` would have."""
        found: dict[str, set[tuple[Key, int]]] = {}
        if self.engine.next_deadline() is not None:  # No sieve need settle: a key with a deadline is owed nothing.
            for partition in (partition for family in self.engine.families for partition in family.partitions()):
                for saved in (saved for holder in partition for saved in holder.save(partition)):
                    for waiter, dues in saved.deadlines.items():
                        for version in waiter.versions:
                            rows = found.setdefault(self.rules[version.id].name, set())
                            rows.update((partition.key, due) for due in dues)
        return {name: [due for _, due in rows] for name, rows in found.items() if rows}

    def with_events(
        self, found: Sequence[Match], events_of: Callable[[list[int]], Mapping[int, records.Event]] | None
    ) -> Iterator[records.Match]:
        """The engine's matches as users get them. `events_of` finds events by id. Without it, they list none."""
        for start in range(0, len(found), _MATCHES_AT_ONCE):
            matches = found[start : start + _MATCHES_AT_ONCE]
            events = events_of(sorted({id for match in matches for id in match.event_ids})) if events_of else None
            for match, shape in zip(matches, givens_of([match.geom for match in matches]), strict=True):
                yield records.Match(
                    self.rules[match.version].name,
                    to_datetime(match.started),
                    to_datetime(match.ended),
                    match.attrs,
                    shape,
                    [] if events is None else [events[event_id] for event_id in match.event_ids],
                    match.event_ids,
                    match.parts,
                    match.calls,
                    match.phase,
                    match.episode,
                )

    def _listed(self, found: Iterable[list[Match]]) -> Iterator[list[Match]]:
        for matches in found:
            self._refuse_runaways()
            yield matches
        self._refuse_runaways()

    def _refuse_runaways(self) -> None:
        """A worker stops such a rule and goes on. Here its missing matches would pass for a result."""
        for version, reason in self.engine.stopped.items():
            raise CepdbError(f'rule "{self.rules[version].name}" {reason}')

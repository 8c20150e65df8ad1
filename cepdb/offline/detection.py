"""What `cepdb.detect`, `cepdb detect` and `cepdb test` have in common: a run over a feed, and its warnings."""

from collections.abc import Callable, Iterator, Sequence

import shapely

from cepdb import engine
from cepdb.cdl import Rule, canonical_name, needs
from cepdb.cdl.vocabulary import ANY_TYPE
from cepdb.engine.model.values import to_datetime
from cepdb.files.lookups import LookupRows
from cepdb.files.zones import Shaped
from cepdb.offline.feed import PIECE, Feed
from cepdb.offline.lookups import fill
from cepdb.offline.runner import Runner
from cepdb.report.formats import short_time
from cepdb.space import Figure, Space
from cepdb.warnings import unfinished
from cepdb.warnings.equal_times import EqualTimes
from cepdb.warnings.missing import Inventory, ZoneInventory, missing


class Detection(Runner):
    def __init__(
        self,
        rules: Sequence[Rule],
        feed: Feed,
        zones: Sequence[Shaped],
        lookups: Sequence[LookupRows],
        space: Space,
        until: int | None,
    ) -> None:
        """The clock ends at `until`, or else at the last event. The feed may be filled until `found` is called."""
        super().__init__(rules, engine.Zones(space, _zones(zones, space)))
        for rows in lookups:
            fill(self.engine.zones, rows)
        self._feed, self._zones, self._lookups = feed, zones, lookups
        self._until = self._clock = until
        self._names = {name for rule in rules for _, name in needs(rule).attributes}
        self._equal_times = EqualTimes(rules)
        self._last: int | None = None

    def found(
        self, piece_size: int = PIECE, on_progress: Callable[[int], None] = lambda events: None
    ) -> Iterator[list[engine.Match]]:
        def pieces() -> Iterator[engine.Events]:
            for events in self._feed.pieces(self._names, piece_size):
                self._equal_times.watch(events)
                self._last = int(events.times[-1])
                yield events
                on_progress(len(events.times))

        first, _ = self._feed.span() or (None, None)
        yield from self.run(pieces(), first, None)
        if self._last is not None:  # An event decides the deadlines before it, even if no rule reads its type.
            self._clock = self._last if self._until is None else max(self._until, self._last - 1)
        yield from self.advance(self._clock)

    def warnings(self, until_option: str, has_options: bool) -> Iterator[str]:
        """After the run, why it may not have found what was meant. They name file options if it `has_options`."""
        if self._last is not None and self._until is not None and self._until < self._last:
            last = short_time(to_datetime(self._last))
            yield f"events go on past {until_option}, to {last} UTC, and all were used."
        types = self._feed.attributes_by_type({name for rule in self.rules for _, name in needs(rule).compared})
        lookups = {lookup.name: lookup.columns for lookup in self._lookups}
        counts = {canonical_name(self.rules[number].name): own for number, own in self.engine.take_counts().items()}
        inventory = Inventory(types, ZoneInventory.of(self._zones), lookups, has_options=has_options, counts=counts)
        inventory = inventory.with_rules(self.rules)
        yield from (f"rule {rule.name} {sentence}" for rule in self.rules for sentence in missing(rule, inventory))
        yield from self._equal_times.warnings(self._feed.pieces(self._names), self.engine.zones, self._clock)

    def left_open(self, until_option: str, listing_option: str | None, episodes: bool = True) -> Iterator[str]:
        """After the run, a sentence for each rule that has open deadlines, undecided matches or open episodes."""
        yield from unfinished.open_deadlines(self.open_deadlines(), until_option)
        yield from unfinished.undecided_matches(self.rules, self.undecided_counts(), until_option)
        if episodes:
            yield from unfinished.open_episodes(self.rules, self.open_episode_counts(), until_option, listing_option)


def sole_type(rules: Sequence[Rule]) -> str | None:
    """The type for events that have none, if the rules leave only one choice."""
    types = {kind for rule in rules for kind in needs(rule).types} - {canonical_name(rule.name) for rule in rules}
    return types.pop() if len(types) == 1 and ANY_TYPE not in types else None


def _zones(shaped: Sequence[Shaped], space: Space) -> Iterator[engine.Zone]:
    for number, (name, shape, attrs) in enumerate(shaped, 1):
        geom = Figure(shape, space.wraps) if isinstance(shape, shapely.Polygon) else space.from_shapely(shape)
        assert geom is not None
        yield engine.Zone(number, number, name, geom, attrs)

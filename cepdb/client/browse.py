"""Bounded reads for looking at a database of any size, as the console does. All but `set_note` need only `read`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from shapely.geometry.base import BaseGeometry

from cepdb.cdl import CdlError, Rule, compile_rule, needs
from cepdb.client.match_facts import Absence, Distance, MatchFacts
from cepdb.errors import CepdbError
from cepdb.history.rulebook import Rulebook
from cepdb.space import space_for
from cepdb.store.link import Link
from cepdb.store.public import api, overview, overview_attributes, overview_episodes, overview_events, overview_matches
from cepdb.store.public import overview_records as rows
from cepdb.store.public.overview_matches import Edge, Selection
from cepdb.store.public.overview_records import Cell
from cepdb.store.public.records import Episode, SetAside
from cepdb.warnings.database import warnings_for

__all__ = ["Browse", "Cell", "Edge", "Selection"]

_EVENTS_OF_A_MATCH = 200
EVERYWHERE = (-1e30, -1e30, 1e30, 1e30)


@dataclass(frozen=True)
class MatchDetail:
    match: rows.MatchRow
    events: list[rows.StoredEvent]
    """In order. Of a long match, the first and the last hundred."""
    parts: list[rows.Part]
    distances: list[Distance]
    absences: list[Absence]
    zones: list[rows.Zone]
    """Today's zones that have the names which it bound."""
    calls: list[rows.ActionCall]
    source: str
    """The text of the version that found it."""


class Browse:
    def __init__(self, link: Link) -> None:
        self._link = link

    def settings(self) -> dict[str, str]:
        return overview.settings(self._link)

    def may_write(self) -> bool:
        """False for a role with only `read` access, and on a standby."""
        return overview.may_write(self._link)

    def warnings(self, rule: Rule) -> list[str]:
        """Those that it would have if it were defined."""
        return warnings_for(self._link, rule, Rulebook(self._link).running)

    def may_call(self, routine: str) -> bool:
        """The same for one of the SQL functions that change something."""
        return overview.may_call(self._link, routine)

    def has_events(self) -> bool:
        return overview_events.has_events(self._link)

    def shards(self) -> list[rows.Shard]:
        return overview.shards(self._link)

    def failed_calls(self, limit: int = 100, retrying: bool = False) -> list[rows.ActionCall]:
        """Newest first. With `retrying`, also those whose last attempt failed and that will be tried again."""
        return overview.failed_calls(self._link, limit, retrying)

    def failing_calls(self) -> int:
        """How many calls are failed, or are being tried again after a failure."""
        return overview.failing_calls(self._link)

    def set_aside(self, limit: int = 100) -> list[SetAside]:
        """The stopped rules, and then the newest events and matches."""
        return overview.set_aside(self._link, limit)

    def concerns(self) -> list[rows.Concern]:
        return overview.concerns(self._link)

    def call(self, id: int) -> rows.ActionCall:
        for found in overview.call(self._link, id):
            return found
        raise CepdbError(f"there is no call with the id {id}")

    def rules(self) -> list[rows.RuleVersion]:
        """The newest version of each rule, by name."""
        return overview.rules(self._link)

    def rule_order(self) -> list[str]:
        """The names of all rules, dropped ones too, in the order they were first defined."""
        return overview.rule_order(self._link)

    def versions(self, rule: str) -> list[rows.RuleVersion]:
        """Newest first, dropped ones too."""
        return overview.versions(self._link, rule)

    def tokens(self, rule: str, each: int = 50) -> list[rows.Token]:
        """The newest tokens of each of a rule's places. This unpacks the whole saved marking, so ask sparingly."""
        return overview.tokens(self._link, rule, each)

    def match_counts(self, chosen: Selection | None = None) -> list[rows.MatchCount]:
        """For each rule that has matches, dropped ones too."""
        return overview_matches.match_counts(self._link, chosen or Selection())

    def matches(self, chosen: Selection, before: int | None = None, limit: int = 50) -> list[rows.MatchRow]:
        """A page, the last detected first. The next page is `before` the last id of this one."""
        return overview_matches.matches(self._link, chosen, before, limit)

    def latest(self, chosen: Selection, before: Edge | None = None, limit: int = 50) -> list[rows.MatchRow]:
        """A page, the last to end first. The next page is `before` the `ended_at` and id of this one's last."""
        return overview_matches.by_time(self._link, chosen, before, False, limit)

    def earliest(self, chosen: Selection, since: Edge | None = None, limit: int = 50) -> list[rows.MatchRow]:
        """A page the other way round, which includes the match at `since`."""
        return overview_matches.by_time(self._link, chosen, since, True, limit)

    def reports(self, chosen: Selection, limit: int = 50) -> list[rows.MatchRow]:
        """The STARTs and ENDs whose stretch reaches into the period, the last to end first."""
        return overview_matches.reports(self._link, chosen, limit)

    def open_episodes(self, chosen: Selection, limit: int = 50) -> list[Episode]:
        """Those that had begun by the period's end, the last to begin first."""
        return overview_episodes.newest(self._link, chosen, limit)

    def occupancy(self, chosen: Selection, each: int = 50) -> list[rows.Occupancy]:
        """Open episodes counted by rule and zone: for each rule, its fullest zones."""
        return overview_episodes.occupancy(self._link, chosen, each)

    def cells(self, chosen: Selection, width: float, height: float, limit: int = 10_000) -> list[Cell]:
        """Matches counted by rule on a grid, whose cells are measured in the units of the coordinates."""
        return overview_matches.cells(self._link, chosen, width, height, limit)

    def bars(self, chosen: Selection, seconds: float) -> list[rows.Bar]:
        """Matches counted by rule in spans of time."""
        return overview_matches.bars(self._link, chosen, seconds)

    def extent(self, newest: int = 5000) -> rows.Box | None:
        """Where the newest events and matches lie, or without any, the zones."""
        return overview.extent(self._link, newest)

    def zones(self, box: rows.Box, tolerance: float = 0, limit: int = 1000) -> list[rows.Zone]:
        """The largest zones that reach into a box, without detail finer than `tolerance`."""
        return overview.zones(self._link, box, None, tolerance, limit)

    def zones_named(self, name: str) -> list[tuple[BaseGeometry, dict[str, Any]]]:
        """The exact shape and attributes of each zone that has this name."""
        return overview.zones_named(self._link, name)

    def attributes(self, of_matches: bool = False) -> list[rows.Attribute]:
        """Each type with each of its attributes, in a sample of 2,000 events. Or each rule, in as many matches."""
        return overview_attributes.attributes(self._link, of_matches)

    def values(self, attribute: str, limit: int = 1000) -> list[str]:
        """What an attribute holds in those two samples."""
        return overview_attributes.values(self._link, attribute, limit)

    def events(self, ids: Sequence[int]) -> list[rows.StoredEvent]:
        """By time."""
        return overview_events.events(self._link, ids)

    def start_of_newest(self, count: int) -> datetime | None:
        """The time of the event that was stored before the last `count`. None if there are no more than that."""
        return overview_events.start_of_newest(self._link, count)

    def late_events(self, kind: str, chosen: Selection, limit: int = 50) -> list[rows.StoredEvent]:
        """Those of one canonical type that have the selection's period and attributes, the latest first."""
        return overview_events.late_events(self._link, chosen, kind, limit)

    def track_keys(self) -> dict[str, list[str]]:
        """For each canonical type that a rule with PER uses, the attributes of that PER."""
        keys: dict[str, list[str]] = {}
        for stored in api.rules(self._link):
            if (rule := compiled(stored.source, stored.name)) and rule.per:
                for kind in needs(rule).types:
                    keys.setdefault(kind, [path[0] for path in rule.per])
        return keys

    def positions(
        self,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 10_000,
        attrs: Mapping[str, str] | None = None,
    ) -> list[rows.Position]:
        """Where the events stored last were. A position's track is its value of some rule's PER."""
        chosen = Selection(since=since, until=until, attrs=attrs)
        return overview_events.positions(self._link, self.track_keys(), chosen, limit)

    def story(self, chosen: Selection, each: int = 2000, latest: int = 30) -> list[rows.Moment]:
        """The events with the selection's period and attributes: of each type `each`, evenly picked, and the latest."""
        return overview_events.story(self._link, self.track_keys(), chosen, each, latest)

    def match(self, id: int) -> MatchDetail:
        """A composite event or a retraction, with all that belongs to it."""
        found = self.matches(Selection(id=id)) or self.matches(Selection(id=id, retracted=True))
        if not found:
            raise CepdbError(f"there is no composite event with the id {id}")
        match, half = found[0], _EVENTS_OF_A_MATCH // 2
        ids = match.event_ids[:half] + match.event_ids[half:][-half:]
        events, parts = self.events(ids), overview.parts(self._link, id, ids)
        source = next(v.source for v in self.versions(match.rule) if v.version == match.rule_version)
        space = space_for(self.settings()["space"] == "plane")
        facts = MatchFacts(compiled(source, match.rule), match, events, parts)
        distances, absences = facts.distances(space), facts.absences(self.rule_order())
        zones, calls = self._zones_of(match, parts), overview.calls_of(self._link, id)
        return MatchDetail(match, events, parts, distances, absences, zones, calls, source)

    def set_note(self, id: int, note: str) -> None:
        """Change a composite event's note, without acknowledging it. An empty note removes it."""
        if not overview.set_note(self._link, id, note):
            raise CepdbError(f"there is no composite event with the id {id}")

    @contextmanager
    def taking_turns(self, subject: str) -> Iterator[None]:
        """One transaction, in which to check and then change something. Others with this subject wait for it."""
        with self._link.atomic():
            overview.wait_for_turn(self._link, subject)
            yield

    def _zones_of(self, match: rows.MatchRow, parts: Sequence[rows.Part]) -> list[rows.Zone]:
        names = sorted({part.zone for part in parts if part.zone})
        if not names or match.geom is None:
            return []
        # Names need not be unique, so of each name the nearest is taken.
        named = overview.zones(self._link, EVERYWHERE, names, 0, 1000)
        named.sort(key=lambda zone: zone.geom.distance(match.geom), reverse=True)
        return list({zone.name: zone for zone in named}.values())


@lru_cache(maxsize=4096)
def compiled(source: str, name: str) -> Rule | None:
    """None for text that has a mistake."""
    try:
        return compile_rule(source, name)
    except CdlError:
        return None

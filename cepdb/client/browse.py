"""Bounded reads for looking at a database of any size, as the console does. All but `set_note` need only `read`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from cepdb.cdl import CdlError, Rule, compile_rule, needs
from cepdb.client.legs import Leg, legs
from cepdb.errors import CepdbError
from cepdb.space import space_for
from cepdb.store.link import Link
from cepdb.store.public import api, overview
from cepdb.store.public import overview_records as rows
from cepdb.store.public.overview import Selection
from cepdb.store.public.overview_records import Cell

__all__ = ["Browse", "Cell", "Selection"]

_EVENTS_OF_A_MATCH = 200
_EVERYWHERE = (-1e30, -1e30, 1e30, 1e30)


@dataclass(frozen=True)
class MatchDetail:
    match: rows.MatchRow
    events: list[rows.StoredEvent]
    """In order. Of a long match, the first and the last hundred."""
    parts: list[rows.Part]
    legs: list[Leg]
    zones: list[rows.Zone]
    """Today's zones that have the names which it bound."""
    calls: list[rows.ActionCall]


class Browse:
    def __init__(self, link: Link) -> None:
        self._link = link

    def settings(self) -> dict[str, str]:
        return overview.settings(self._link)

    def may_write(self) -> bool:
        """False for a role with only `read` access, and on a standby."""
        return overview.may_write(self._link)

    def has_events(self) -> bool:
        return overview.has_events(self._link)

    def shards(self) -> list[rows.Shard]:
        return overview.shards(self._link)

    def failed_calls(self, limit: int = 100) -> list[rows.ActionCall]:
        """Newest first."""
        return overview.failed_calls(self._link, limit)

    def versions(self, rule: str) -> list[rows.RuleVersion]:
        """Newest first, dropped ones too."""
        return overview.versions(self._link, rule)

    def tokens(self, rule: str, each: int = 50) -> list[rows.Token]:
        """The newest tokens of each of a rule's places. This unpacks the whole saved marking, so ask sparingly."""
        return overview.tokens(self._link, rule, each)

    def match_counts(self) -> list[rows.MatchCount]:
        """For each rule that has matches, dropped ones too."""
        return overview.match_counts(self._link)

    def matches(self, chosen: Selection, before: int | None = None, limit: int = 50) -> list[rows.MatchRow]:
        """A page, newest first. The next page is `before` the last id of this one."""
        return overview.matches(self._link, chosen, before, limit)

    def cells(self, chosen: Selection, width: float, height: float, limit: int = 10_000) -> list[Cell]:
        """Matches counted by rule on a grid, whose cells are measured in the units of the coordinates."""
        return overview.cells(self._link, chosen, width, height, limit)

    def bars(self, chosen: Selection, seconds: float) -> list[rows.Bar]:
        """Matches counted by rule in spans of time."""
        return overview.bars(self._link, chosen, seconds)

    def extent(self, newest: int = 5000) -> rows.Box | None:
        """Where the newest events and matches lie, or without any, the zones."""
        return overview.extent(self._link, newest)

    def zones(self, box: rows.Box, tolerance: float = 0, limit: int = 1000) -> list[rows.Zone]:
        """The largest zones that reach into a box, without detail finer than `tolerance`."""
        return overview.zones(self._link, box, None, tolerance, limit)

    def positions(
        self, since: datetime | None = None, until: datetime | None = None, limit: int = 10_000
    ) -> list[rows.Position]:
        """Where the events stored last were. A position's track is its value of some rule's PER."""
        keys: dict[str, list[str]] = {}
        for stored in api.rules(self._link):
            if (rule := _compiled(stored.source, stored.name)) and rule.per:
                for kind in needs(rule).types:
                    keys.setdefault(kind, [path[0].lower() for path in rule.per])
        return overview.positions(self._link, keys, since, until, limit)

    def match(self, id: int) -> MatchDetail:
        """A composite event or a retraction, with all that belongs to it."""
        found = self.matches(Selection(id=id)) or self.matches(Selection(id=id, retracted=True))
        if not found:
            raise CepdbError(f"there is no composite event with the id {id}")
        match, half = found[0], _EVENTS_OF_A_MATCH // 2
        ids = match.event_ids[:half] + match.event_ids[half:][-half:]
        events, parts = overview.events(self._link, ids), overview.parts(self._link, id, ids)
        source = next(v.source for v in self.versions(match.rule) if v.version == match.rule_version)
        space = space_for(self.settings()["space"] == "plane")
        measured = legs(space, _compiled(source, match.rule), events, parts)
        return MatchDetail(
            match, events, parts, measured, self._zones_of(match, parts), overview.calls_of(self._link, id)
        )

    def set_note(self, id: int, note: str) -> None:
        """Change a composite event's note, without acknowledging it. An empty note removes it."""
        if not overview.set_note(self._link, id, note):
            raise CepdbError(f"there is no composite event with the id {id}")

    def _zones_of(self, match: rows.MatchRow, parts: Sequence[rows.Part]) -> list[rows.Zone]:
        names = sorted({part.zone for part in parts if part.zone})
        if not names or match.geom is None:
            return []
        # Names need not be unique, so of each name the nearest is taken.
        named = overview.zones(self._link, _EVERYWHERE, names, 0, 1000)
        named.sort(key=lambda zone: zone.geom.distance(match.geom), reverse=True)
        return list({zone.name: zone for zone in named}.values())


@lru_cache(maxsize=4096)
def _compiled(source: str, name: str) -> Rule | None:
    try:
        return compile_rule(source, name)
    except CdlError:
        return None

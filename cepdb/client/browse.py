"""Bounded reads for looking at a database of any size, as the console does. All but `set_note` need only `read`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from cepdb.cdl import CdlError, Rule, canonical_name, compile_rule, needs
from cepdb.client.match_facts import Absence, Distance, MatchFacts
from cepdb.errors import CepdbError
from cepdb.explaining.backtest import unread_rows
from cepdb.explaining.groups import Group, groups
from cepdb.explaining.rulebook import Rulebook
from cepdb.net.counted import Counted
from cepdb.space import space_for
from cepdb.store.public import api, counts
from cepdb.store.public import overview_records as rows
from cepdb.store.public.overview import StateReads
from cepdb.store.public.overview_attributes import AttributeReads
from cepdb.store.public.overview_events import EventReads
from cepdb.store.public.overview_matches import ALL, Edge, MatchReads, Selection
from cepdb.store.public.overview_records import Cell
from cepdb.store.public.records import StoredEvent
from cepdb.warnings.database import warnings_for

__all__ = ["ALL", "Browse", "Cell", "Edge", "MatchDetail", "Selection"]

_EVENTS_OF_A_MATCH = 200
EVERYWHERE = (-1e30, -1e30, 1e30, 1e30)


@dataclass(frozen=True)
class MatchDetail:
    match: rows.MatchRow
    events: list[StoredEvent]
    """In order. Of a long match, the first and the last hundred."""
    parts: list[rows.Part]
    distances: list[Distance]
    absences: list[Absence]
    zones: list[rows.Zone]
    """Today's zones that have the names which it bound."""
    calls: list[rows.ActionCall]
    source: str
    """The text of the version that found it."""


class Browse(AttributeReads, EventReads, MatchReads, StateReads):
    def warnings(self, rule: Rule) -> list[str]:
        """Those that it would have if it were defined, and the tables whose earlier rows a backtest would miss."""
        return [*warnings_for(self._link, rule, Rulebook(self._link).running), *self.unread_rows([rule])]

    def counts(self, rule: str) -> list[Counted]:
        """What the workers have counted for its running version."""
        return counts.by_rule(self._link).get(canonical_name(rule), [])

    def track_keys(self) -> dict[str, list[str]]:
        """For each canonical type that a rule with PER uses, the attributes of that PER."""
        keys: dict[str, list[str]] = {}
        for stored in api.Queries(self._link).rules():
            if (rule := compiled(stored.source, stored.name)) and rule.per:
                for kind in needs(rule).types:
                    keys.setdefault(kind, [path[0] for path in rule.per])
        return keys

    def match(self, id: int) -> MatchDetail:
        """A composite event or a retraction, with all that belongs to it."""
        found = self.matches(Selection(id=id)) or self.matches(Selection(id=id, retracted=True))
        if not found:
            raise CepdbError(f"there is no composite event with the id {id}")
        match, half = found[0], _EVENTS_OF_A_MATCH // 2
        ids = match.event_ids[:half] + match.event_ids[half:][-half:]
        events, parts = self.events(ids), self._parts(id, ids)
        source = next(v.source for v in self.versions(match.rule) if v.version == match.rule_version)
        space = space_for(self.settings()["space"] == "plane")
        facts = MatchFacts(compiled(source, match.rule), match, events, parts)
        distances, absences = facts.distances(space), facts.absences(self.rule_order())
        zones, calls = self._zones_of(match, parts), self._calls_of(id)
        return MatchDetail(match, events, parts, distances, absences, zones, calls, source)

    def groups(
        self, match: rows.MatchRow, event_ids: Collection[int], most_events: int | None = None
    ) -> list[Group] | None:
        """The AMONG groups of some of a match's events. None if that takes a replay of over `most_events`."""
        return groups(self._link.dsn(), match, event_ids, most_events)

    def unread_rows(self, rules: Sequence[Rule]) -> list[str]:
        """A sentence for each table that the rules read and whose earlier rows a backtest would miss."""
        return list(dict.fromkeys(chain.from_iterable(unread_rows(self._link, rules).values())))

    def _zones_of(self, match: rows.MatchRow, parts: Sequence[rows.Part]) -> list[rows.Zone]:
        names = sorted({part.zone for part in parts if part.zone})
        if not names or match.geom is None:
            return []
        # Names need not be unique, so of each name the nearest is taken.
        named = self.zones(EVERYWHERE, names=names)
        named.sort(key=lambda zone: zone.geom.distance(match.geom), reverse=True)
        return list({zone.name: zone for zone in named}.values())


@lru_cache(maxsize=4096)
def compiled(source: str, name: str) -> Rule | None:
    """None for text that has a mistake."""
    try:
        return compile_rule(source, name)
    except CdlError:
        return None

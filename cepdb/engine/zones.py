"""Zones through time. A report is judged against the zones of the moment it was stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from cepdb.engine.shelf import by_batch, by_id
from cepdb.engine.tokens import Token
from cepdb.engine.values import FOREVER, find
from cepdb.engine.versions import Mark, View
from cepdb.space import Geom, ShapeIndex, Space

Stored = tuple[int, int]
"""An event's id and batch: when it was stored."""


@dataclass(eq=False, slots=True)
class Zone:
    """One shape that a zone has had."""

    version: int
    id: int
    name: str
    geom: Geom
    attrs: dict[str, Any]
    created: Mark = Mark()  # noqa: RUF009
    retired: Mark | None = None

    def existed(self, event_id: int, batch: int) -> bool:
        return self.created.precedes(event_id, batch) and not (self.retired and self.retired.precedes(event_id, batch))

    def attribute(self, path: Sequence[str]) -> Any:
        name, *inner = path
        # `z.name` is the zone's name. Another spelling is too, unless an attribute has exactly that one.
        is_name = name == "name" or (name.lower() == "name" and name not in self.attrs)
        value = self.name if is_name else find(self.attrs, name)
        for step in inner:
            value = find(value, step)
        return value


def by_name(zone: Zone) -> tuple[str, int]:
    return zone.name, zone.id


class Zones:
    def __init__(self, space: Space, zones: Iterable[Zone] = ()) -> None:
        self.space = space
        self.versions: dict[int, Zone] = {}
        self.event = Token(0, 1, 0, {}, None)
        """The event being detected. `ZONE('name')` is the zone of the moment that it was stored."""
        self.last_change = Mark()
        """Events after this all meet the same zones."""
        self._by_id: dict[int, list[Zone]] = {}
        self._by_name: dict[str, list[Zone]] = {}
        self._index: tuple[Stored, list[Zone], ShapeIndex] | None = None
        self.update(zones)

    @property
    def stored(self) -> Stored:
        return self.event.id, self.event.batch

    def update(self, zones: Iterable[Zone]) -> None:
        """Learn of new shapes, and of the end of known ones."""
        for zone in zones:
            known = self.versions.setdefault(zone.version, zone)
            if known is zone:
                self._by_id.setdefault(zone.id, []).append(zone)
                self._by_name.setdefault(zone.name, []).append(zone)
            elif known.retired == zone.retired:
                continue
            known.retired, self._index = zone.retired, None
            marks = self.last_change, zone.created, zone.retired or zone.created
            self.last_change = Mark(max(mark.event_id for mark in marks), max(mark.batch for mark in marks))

    def shape_of(self, zone_id: int, stored: Stored) -> Zone | None:
        return next((zone for zone in reversed(self._by_id.get(zone_id, ())) if zone.existed(*stored)), None)

    def named(self, name: Any, stored: Stored) -> Geom | None:
        """The shape of all zones with a name. A name that is a number finds the text that spells it."""
        zones = self._by_name.get(str(name), ()) if type(name) in (str, int) else ()
        return self.space.collect([zone.geom for zone in zones if zone.existed(*stored)])

    def related(
        self, relation: str, distance: float | None, geoms: Sequence[Geom], stored: Sequence[Stored]
    ) -> dict[int, list[Zone]]:
        """For the position of each geometry that has any, the zones that it is related to, by name."""
        found: dict[int, list[Zone]] = {}
        if not geoms or not self.versions:
            return found
        event_ids, batches = zip(*set(stored), strict=True)
        zones, index = self._index_from((min(event_ids), min(batches)))
        positions, hits = index.query(relation, geoms, distance)
        for position, hit in zip(positions.tolist(), hits.tolist(), strict=True):
            if (zone := zones[hit]).existed(*stored[position]):
                if position in found:
                    found[position].append(zone)
                    found[position].sort(key=by_name)
                else:
                    found[position] = [zone]
        return found

    def warm_up(self) -> None:
        """Index today's shapes, so that the first event does not wait for it."""
        if self.versions:
            self._index_from((FOREVER, FOREVER))

    def _index_from(self, oldest: Stored) -> tuple[list[Zone], ShapeIndex]:
        """An index that leaves out only the shapes that were gone before `oldest`."""
        if self._index is None or oldest[0] < self._index[0][0] or oldest[1] < self._index[0][1]:
            zones, gone = [], []
            for zone in self.versions.values():
                if zone.retired and zone.retired.precedes(*oldest):
                    gone.append(zone.retired)
                else:
                    zones.append(zone)
            good_from = max((mark.event_id + 1 for mark in gone), default=0), max((m.batch for m in gone), default=0)
            self._index = good_from, zones, self.space.index([zone.geom for zone in zones])
        return self._index[1:]


class Lookup:
    """The zones that events of one type are related to, worked out a batch at a time for all rules that ask."""

    def __init__(self, zones: Zones, relation: str, distance: float | None, view: View) -> None:
        self.zones = zones
        self.relation = relation
        self.distance = distance
        self.view = view
        self._found: dict[Token, list[Zone]] = {}

    def stored(self, token: Token) -> Stored:
        return self.view.stored(token.id, token.batch)

    def prepare(self, tokens: Sequence[Token]) -> None:
        self._found = self._find([token for token in tokens if token.geom is not None])

    def of(self, token: Token) -> Sequence[Zone]:
        return (self._found if token.origin is None else self._find([token])).get(token, ())

    def _find(self, tokens: list[Any]) -> dict[Token, list[Zone]]:
        oldest = self.view.stored(min(map(by_id, tokens), default=0), min(map(by_batch, tokens), default=0))
        is_settled = self.zones.last_change.precedes(*oldest)
        stored = [oldest] * len(tokens) if is_settled else list(map(self.stored, tokens))
        found = self.zones.related(self.relation, self.distance, [token.geom for token in tokens], stored)
        return {tokens[position]: zones for position, zones in found.items()}

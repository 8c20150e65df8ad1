"""Zones through time. A report is judged against the zones of the moment it was stored."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np

from cepdb.engine.expressions.lookups import Lookup
from cepdb.engine.model.columns import listed
from cepdb.engine.model.events import Events
from cepdb.engine.model.tokens import Mark, Token, Zone, by_batch, by_id
from cepdb.engine.model.values import FOREVER, Key, Time, loose_key
from cepdb.engine.model.versions import View
from cepdb.space import Geom, Points, ShapeIndex, Space
from cepdb.space.arrays import Indices
from cepdb.space.index import Pairs

Stored = tuple[int, int]
"""An event's id and batch: when it was stored."""


@dataclass(frozen=True)
class Radius:
    """A distance that each zone has for itself, or lacks."""

    spelled: str
    of: Callable[[Zone], float | None] = field(compare=False)


class Narrowing(NamedTuple):
    """Only the zones whose attribute may equal the event's are wanted."""

    of_zone: tuple[str, ...]
    of_event: str
    time: type[Time]

    def owner(self, zone: Zone) -> Key:
        return loose_key(zone.attribute(self.of_zone), self.time)


Distance = float | Radius | None
Found = dict[int, tuple[Zone, ...]]
ZonesOf = Callable[[Token], Sequence[Zone]]
by_name = attrgetter("name", "id")
_MOST_MARKS = 500_000


class Zones:
    """With them go the lookups, which are the other data that rules take from outside."""

    def __init__(self, space: Space, zones: Iterable[Zone] = ()) -> None:
        self.space = space
        self.lookups: dict[str, Lookup] = {}
        self.versions: dict[int, Zone] = {}
        self.last_change = Mark()
        """Events after this all meet the same zones."""
        self._by_id: dict[int, list[Zone]] = {}
        self._by_name: dict[str, list[Zone]] = {}
        self._reassigned: dict[Narrowing, bool] = {}
        self._index: tuple[Stored, ZoneIndex] | None = None
        self.update(zones)

    def update(self, zones: Iterable[Zone]) -> None:
        """Learn of new shapes, and of the end of known ones."""
        for zone in zones:
            known = self.versions.setdefault(zone.version, zone)
            if known is zone:
                self._by_id.setdefault(zone.id, []).append(zone)
                self._by_name.setdefault(zone.name, []).append(zone)
            elif known.retired == zone.retired:
                continue
            known.retired, self._index, self._reassigned = zone.retired, None, {}
            last, created, retired = self.last_change, zone.created, zone.retired or zone.created
            latest = (
                max(last.event_id, created.event_id, retired.event_id),
                max(last.batch, created.batch, retired.batch),
            )
            if latest != last[:2]:
                self.last_change = Mark(*latest)

    def want_lookups(self, wanted: Mapping[str, set[str]]) -> None:
        """Keep those that have just these columns. Any other starts empty, and is for the caller to fill."""
        kept = {name: lookup for name, lookup in self.lookups.items() if wanted.get(name) == {*lookup.columns}}
        self.lookups = {name: kept.get(name) or Lookup(columns) for name, columns in wanted.items()}

    def shape_of(self, zone_id: int, stored: Stored) -> Zone | None:
        for zone in reversed(self._by_id.get(zone_id, ())):
            if zone.existed(*stored):
                return zone
        return None

    def last_shape(self, zone_id: int, stored: Stored) -> Zone | None:
        """Of a zone that had been dropped by then."""
        return next((zone for zone in reversed(self._by_id.get(zone_id, ())) if zone.created.precedes(*stored)), None)

    def named(self, name: Any, stored: Stored) -> Geom | None:
        """The shape of all zones with a name. A name that is a number finds the text that spells it."""
        zones = self._by_name.get(str(name), ()) if type(name) in (str, int) else ()
        return self.space.collect([zone.geom for zone in zones if zone.existed(*stored)])

    def has_reassigned(self, narrowing: Narrowing) -> bool:
        """Whether any zone has ever changed its owner."""
        if narrowing not in self._reassigned:
            changed = (shapes for shapes in self._by_id.values() if shapes[1:])
            self._reassigned[narrowing] = any(len(set(map(narrowing.owner, shapes))) > 1 for shapes in changed)
        return self._reassigned[narrowing]

    def related(
        self,
        relation: str,
        distance: Distance,
        geoms: Sequence[Geom] | Points,
        stored: Sequence[Stored],
        owners: tuple[Narrowing, Sequence[Any]] | None = None,
    ) -> "Related":
        """The zones that each geometry is related to.

        `stored` has an entry for each geometry, or one for all. `owners` has a value for each.
        """
        oldest = stored[0] if len(stored) == 1 else tuple(map(min, zip(*stored, (FOREVER, FOREVER), strict=True)))
        index = self._index_from(cast(Stored, oldest))
        positions, hits = (
            index.query_own(relation, geoms, distance, *owners) if owners else index.query(relation, geoms, distance)
        )
        if index.has_retired or not self.last_change.precedes(*oldest):
            pairs = zip(positions.tolist(), hits.tolist(), strict=True)
            existed = [index.zones[hit].existed(*stored[position % len(stored)]) for position, hit in pairs]
            positions, hits = positions[existed], hits[existed]
        if len(hits) > 1:
            positions, hits = np.divmod(np.sort(positions * len(index.zones) + hits), len(index.zones))
        return Related(positions, hits, index)

    def warm_up(self) -> None:
        """Index today's shapes, so that the first event does not wait for it."""
        if self.versions:
            self._index_from((FOREVER, FOREVER)).warm_up()

    def _index_from(self, oldest: Stored) -> "ZoneIndex":
        """An index that leaves out only the shapes that were gone before `oldest`."""
        if self._index is None or oldest[0] < self._index[0][0] or oldest[1] < self._index[0][1]:
            zones, gone = [], []
            for zone in self.versions.values():
                if zone.retired and zone.retired.precedes(*oldest):
                    gone.append(zone.retired)
                else:
                    zones.append(zone)
            good_from = max((mark.event_id + 1 for mark in gone), default=0), max((m.batch for m in gone), default=0)
            self._index = good_from, ZoneIndex(self.space, sorted(zones, key=by_name))
        return self._index[1]


class ZoneIndex:
    """Its queries give pairs as two arrays: the positions of geometries, and those of `zones`."""

    def __init__(self, space: Space, zones: list[Zone]) -> None:
        self._space, self.zones = space, zones
        self.alone = np.fromiter(zip(zones, strict=True), object, len(zones))
        """Each zone in a tuple."""
        self.versions = np.array([zone.version for zone in zones], np.int64)
        self.has_retired = any(zone.retired for zone in zones)
        self._shapes = ShapeIndex(space, [zone.geom for zone in zones])
        self._by_radius: dict[Radius, list[tuple[_Part, list[float]]]] = {}
        self._by_owner: dict[Narrowing, dict[Key, _Part]] = {}

    def warm_up(self) -> None:
        self._shapes.warm_up()

    def query(self, relation: str, geoms: Any, distance: Distance) -> Pairs:
        if not isinstance(distance, Radius):
            return self._shapes.query(relation, geoms, distance)
        holds, widest, found = self._space.relation(relation), max if relation == "NEAR" else min, []
        for (index, members), radii in self._alike(distance):
            positions, hits = index.query(relation, geoms, widest(radii))
            pairs = zip(positions.tolist(), hits.tolist(), strict=True)
            kept = [bool(holds(geoms[position], index.zones[hit].geom, radii[hit])) for position, hit in pairs]
            found.append((positions[kept], members[hits[kept]]))
        return _merged(found)

    def query_own(
        self, relation: str, geoms: Any, distance: Distance, narrowing: Narrowing, values: Sequence[Any]
    ) -> Pairs:
        """Each geometry meets only the zones that have its value."""
        if narrowing not in self._by_owner:
            self._by_owner[narrowing] = self._divided(enumerate(map(narrowing.owner, self.zones)))
        parts, rows, found = self._by_owner[narrowing], defaultdict(list), []
        for row, value in enumerate(values):
            rows[value if type(value) is int else loose_key(value, narrowing.time)].append(row)
        for owner in rows.keys() & parts.keys():
            (index, members), own = parts[owner], np.array(rows[owner])
            some = geoms.take(own) if isinstance(geoms, Points) else [geoms[row] for row in rows[owner]]
            positions, hits = index.query(relation, some, distance)
            found.append((own[positions], members[hits]))
        return _merged(found)

    def _alike(self, radius: Radius) -> list[tuple["_Part", list[float]]]:
        """The zones in groups of like radius, so that a large one does not widen the search for all."""
        if radius not in self._by_radius:
            radii = {k: metres for k, metres in enumerate(map(radius.of, self.zones)) if metres is not None}
            parts = self._divided((k, int(max(metres, 0)).bit_length() // 2) for k, metres in radii.items())
            self._by_radius[radius] = [(part, [radii[k] for k in part.members.tolist()]) for part in parts.values()]
        return self._by_radius[radius]

    def _divided(self, groups: Iterable[tuple[int, Key]]) -> dict[Key, "_Part"]:
        """Given the positions of some zones, each with its group."""
        members = defaultdict(list)
        for position, group in groups:
            members[group].append(position)
        return {
            group: _Part(ZoneIndex(self._space, [self.zones[k] for k in own]), np.array(own))
            for group, own in members.items()
        }


class _Part(NamedTuple):
    some: ZoneIndex
    members: Indices
    """Where its zones are among all."""


def _merged(found: list[Pairs]) -> Pairs:
    positions, hits = np.hstack([np.empty((2, 0), np.intp), *found])
    return positions, hits


class Related(NamedTuple):
    """The pairs that a query has found, by geometry and then by the zone's name."""

    positions: Indices
    hits: Indices
    among: ZoneIndex

    def by(self, names: Sequence[int]) -> Found:
        """Given a name for each pair's geometry, the zones under each name. No two geometries may have the same."""
        alone = self.among.alone[self.hits].tolist()
        found: Found = dict(zip(names, alone, strict=True))
        if len(found) < len(alone):
            for pair in reversed(self.shared().tolist()):
                found[names[pair]] = alone[pair] + found[names[pair]]
        return found

    def shared(self) -> Indices:
        """The pairs whose geometry is that of the next too."""
        return np.flatnonzero(self.positions[1:] == self.positions[:-1])

    def of_one(self) -> tuple[Zone, ...]:
        """If there was one geometry."""
        return tuple(map(self.among.zones.__getitem__, self.hits.tolist()))


class ZoneFinder:
    """The zones that events of one type are related to, worked out a batch at a time for all rules that ask."""

    def __init__(
        self, zones: Zones, relation: str, distance: Distance, view: View, narrowing: Narrowing | None = None
    ) -> None:
        self.zones = zones
        self.narrowing = narrowing
        self.relation = relation
        self.distance = distance
        self.view = view
        self.found: Found = {}
        """By id, for the stored events of the batch that have any."""
        self.marks = np.empty(0, np.int64)
        """After `prepare_columns`, a number for each event's set of zones: 0 for none, and never one for two sets."""
        self.are_in_several = np.empty(0, bool)
        """And whether each is in more than one."""
        self._marks: dict[tuple[Zone, ...], int] = {}
        """Sets of several zones have even marks. That of one zone is odd."""
        self._next_mark = count(2, 2).__next__

    @property
    def has_reassigned(self) -> bool:
        return self.narrowing is not None and self.zones.has_reassigned(self.narrowing)

    def taken_over(self, last: Token, report: Token) -> list[Zone]:
        """The zones that a track's last report was in while they were another's, and that are now the track's."""
        then, now = (self.view.stored(token.id, token.batch) for token in (last, report))
        if self.narrowing is None or last.geom is None or self.zones.last_change.precedes(*min(then, now)):
            return []
        owner, own = self.narrowing.owner, loose_key(report.attrs.get(self.narrowing.of_event), self.narrowing.time)
        found = self.zones.related(self.relation, self.distance, [last.geom], [then]).of_one()
        return [
            zone
            for zone in found
            if owner(zone) != own and (new := self.zones.shape_of(zone.id, now)) and owner(new) == own
        ]

    def prepare_columns(self, events: Events) -> Found:
        """Returns `found`."""
        geoms: Any = events.geoms or []
        rows = np.flatnonzero(events.are_located())
        if len(rows) < len(geoms):
            geoms = geoms.take(rows) if isinstance(geoms, Points) else list(filter(None, geoms))
        stored = [self.view.stored(*events.earliest_stored())]
        if not self.zones.last_change.precedes(*stored[0]):
            located = events.take(rows)
            stored = list(map(self.view.stored, located.ids.tolist(), located.each_batch()))
        owners = self.narrowing and (self.narrowing, listed(events.column(self.narrowing.of_event, rows)))
        related = self.zones.related(self.relation, self.distance, geoms, stored, owners)
        rows = rows[related.positions]
        self.found, several = related.by(events.ids[rows].tolist()), rows[related.shared()]
        if not self._marks or len(self._marks) > _MOST_MARKS:
            self._marks = defaultdict(self._next_mark)
        self.marks, self.are_in_several = np.zeros(len(events), np.int64), np.zeros(len(events), bool)
        self.marks[rows] = 2 * related.among.versions[related.hits] + 1
        self.marks[several] = [self._marks[self.found[event_id]] for event_id in events.ids[several].tolist()]
        self.are_in_several[several] = True
        return self.found

    def prepare(self, tokens: Sequence[Token]) -> None:
        self.found = self.find(tokens, [token.geom for token in tokens])

    def of(self, token: Token) -> Sequence[Zone]:
        found = self.find([token], [token.geom]) if token.origin and token.is_composite else self.found
        return found.get(token.id, ())

    def find(self, tokens: Sequence[Token], geoms: Sequence[Any]) -> Found:
        """By each token's id, the zones of its day that a geometry is related to."""
        if not all(geoms):
            tokens, geoms = list(compress(tokens, geoms)), list(filter(None, geoms))
        if not tokens:
            return {}
        oldest = self.view.stored(min(map(by_id, tokens)), min(map(by_batch, tokens)))
        is_settled = self.zones.last_change.precedes(*oldest)
        stored = [oldest] if is_settled else [self.view.stored(token.id, token.batch) for token in tokens]
        owners = self.narrowing and (self.narrowing, [token.attrs.get(self.narrowing.of_event) for token in tokens])
        related = self.zones.related(self.relation, self.distance, geoms, stored, owners)
        return related.by([tokens[position].id for position in related.positions.tolist()])

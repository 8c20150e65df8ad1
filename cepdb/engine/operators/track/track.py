"""The transition that follows each key's reports through the zones, and gives EXIT, CROSS, ENTER and DWELL."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from cepdb.engine.expressions.attributes import key_reader, sole_attribute
from cepdb.engine.expressions.evaluator import Value
from cepdb.engine.expressions.verdicts import NULL, ColumnTest
from cepdb.engine.expressions.zones import Radius, ZoneFinder
from cepdb.engine.model.alarms import alarm_of
from cepdb.engine.model.events import Events
from cepdb.engine.model.tokens import CROSSING, SINCE, Token, Zone, copy
from cepdb.engine.model.values import FOREVER, SECOND, Key, duration
from cepdb.engine.operator import ALWAYS, Builder, Marks, Operator, Reach, Saved, Taker
from cepdb.engine.operators import precedence
from cepdb.engine.operators.arcs import Enabled
from cepdb.engine.operators.narrowing import narrowing_for
from cepdb.engine.operators.source import Source
from cepdb.engine.operators.track.crossings import Crossings
from cepdb.engine.operators.track.passage import Passage
from cepdb.engine.state.partition import Partition
from cepdb.net import Node
from cepdb.net.graph import Graph
from cepdb.net.specs import FenceSpec, TrackSpec

Inside = Sequence[Zone | None]
"""The zones that a report is in. None stands for a condition that holds."""

_RANKS = {"EXIT": 0, "CROSS": 1, "ENTER": 2, "DWELL": 3}
_CONDITION = 0
"""The zone id under which a stay on a condition is kept."""


class Position(Struct, gc=False):
    """Where one track is."""

    last: Token
    stays: dict[int, int]
    """For each zone that it is in, since when."""
    dwelt: frozenset[int] = frozenset()
    """Those in which it has stayed for a computed length."""


class Fence(Source):
    """The place of one kind of fence event."""

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: FenceSpec = node.spec
        self.dwell, self.rank = spec["dwell"], _RANKS[spec["fence"]]
        self.label = spec["fence"]
        track: Track = build.inputs(node)[0]
        track.fences[spec["fence"]].append(self)


class Track(Taker):
    holds = absorbs = True

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: TrackSpec = node.spec
        self.source: Source = build.inputs(node)[0]
        self.keyspace = build.keyspace(node)
        self._key_of, self._key_name = key_reader(spec["key"]), sole_attribute(spec["key"])
        self.source.subscribe(self)
        evaluator = self.source.evaluator(build, spec["timezone"])
        self.fences: dict[str, list[Fence]] = {kind: [] for kind in _RANKS}
        self._zones, self._view = build.zones, build.version.view
        self._radius = evaluator.distance(spec.get("radius"))
        relation = "INSIDE" if self._radius is None else "NEAR"
        self._find = None if spec["condition"] else partial(self.source.of_type.finder, build, relation, self._radius)
        self._finder: ZoneFinder | None = None
        self._key = spec["key"]
        self._margin = evaluator.distance(_outer_edge(spec)) if spec["margin"] else None
        self._only_if = evaluator.counted(spec["if"]) if spec["if"] else None
        self._condition = evaluator.counted(spec["condition"] or ["const", None])
        self._crossings: Crossings | None = None
        self._enters, self._exits, self._dwells = (self.fences[kind] for kind in ("ENTER", "EXIT", "DWELL"))
        gap = spec.get("gap")
        self._length = evaluator.length(spec["dwell"]) if "dwell" in spec else None
        self._gap = None if gap is None else evaluator.length(gap if isinstance(gap, list) else ["const", gap / SECOND])
        self._links_crossings = "crossings" in spec
        self._precedence = precedence.of_track(spec)
        self._fixed_gap = duration(gap / SECOND) if type(gap) is int else None
        self._column_if = ColumnTest([spec["if"]] if spec["if"] else [], evaluator)
        self._column_condition = ColumnTest([spec["condition"]] if spec["condition"] else [], evaluator)
        self.sifts_slowly = self._column_if.is_slow or self._column_condition.is_slow
        self.turns_away = self._only_if is not None

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        return Reach(is_unbounded=True)

    def connect(self) -> None:
        if self._find:  # A zone that changes hands would lack the past of its stays, which these two need.
            takers = [taker for fences in self.fences.values() for fence in fences for taker in fence.subscribers]
            is_plain = not (self._dwells or self._margin or self._trace)
            self._finder = self._find(narrowing_for(takers, self._key) if is_plain else None)
        self.sifts = not self.fences["CROSS"]  # The line between two reports may cross a zone that neither is in.
        self.overwrites = not (self._only_if or self._dwells or self._finder is None or self._links_crossings)
        if self.fences["CROSS"]:
            narrowing = self._finder.narrowing if self._finder else None
            self._crossings = Crossings(self._zones, self._radius, self._view, narrowing)
            self.source.of_type.preparing.append(self)

    def prepare(self, batch: list[Token]) -> None:
        if self._crossings:
            self._crossings.prepare(batch, list(map(self._key_of, batch)), self._last_report)

    def fire(self, token: Token, enabled: Enabled) -> None:
        inside: Inside
        if self._only_if and self._only_if([token]) is not True:
            return self._skip(token, "it fails the fence's IF")
        if (finder := self._finder) is not None:
            if token.geom is None:
                return self._skip(token, "it has no position")
            inside = finder.found.get(token.id, ()) if token.origin is None else finder.of(token)
        elif type(holds := self._condition([token])) is bool:
            inside = [None] if holds else []
        else:
            return self._skip(token, "the fence's condition is NULL for it")
        key = token.attrs.get(self._key_name)
        if type(key) is not int and (key := self._key_of(token)) is None:
            return
        if (partition := self.keyspace.admit(key, token.time)) is None:
            return
        if self._trace:
            self.note("tracked", key, [token], (finder is None, list(inside)))
        position = partition.get(self)
        if position is None:
            position = partition[self] = Position(token, {})
        elif finder is not None and finder.narrowing and finder.has_reassigned:
            self._catch_up(position, finder.taken_over(position.last, token))
        if stays := position.stays:
            is_as_before = len(inside) == 1 == len(stays) and (zone := inside[0]) and zone.id in stays
            if not is_as_before or self._dwells or self._crossings:
                self._move(position, token, inside)
        elif inside:
            self._move(position, token, inside)
        elif self._crossings:
            self._cross(position, token, {})
        position.last = token

    def sift(self, events: Events) -> list[Marks]:
        is_tracked = self._column_if.passes(events)
        if finder := self._finder:
            self.overwrites &= not finder.has_reassigned
            # The order of several zones goes by the way from the last report, so that must not be passed over.
            marks = np.where(finder.are_in_several, ALWAYS - finder.marks, finder.marks + 1)
            marks = (ALWAYS if finder.has_reassigned else marks) * events.are_located()
        else:
            verdicts = np.full(len(events), NULL, np.int8)
            tracked = events.take(np.flatnonzero(is_tracked)) if self._only_if else events
            verdicts[is_tracked] = self._column_condition.verdicts(tracked)
            marks = np.where(verdicts == NULL, 0, verdicts + 1).astype(np.int64)
        return [marks * is_tracked if self._only_if else marks]

    def calm_until(self, partition: Partition, source: Operator, token: Token) -> int:
        position: Position = partition[self]
        if position.last is not token:  # It was not taken, and so none like it will be.
            return FOREVER
        if self._margin and self._finder and len(position.stays) > len(self._finder.of(token)):
            return -FOREVER  # It is in a margin, which any report may leave.
        if not (self._dwells and position.stays):
            return FOREVER
        if (self._gap and self._fixed_gap is None) or (self._length and position.stays.keys() - position.dwelt):
            return -FOREVER
        dues = [since + fence.dwell - 1 for since in position.stays.values() for fence in self._dwells]
        dues += [] if self._fixed_gap is None else [token.time + self._fixed_gap]
        return min((due for due in dues if due >= token.time), default=FOREVER)

    def save(self, partition: Partition) -> list[Saved]:
        position = partition[self]
        if not position.stays:
            return [Saved([position.last], [], FOREVER)]
        stays = [{"zone": zone, "since": at, "dwelt": zone in position.dwelt} for zone, at in position.stays.items()]
        return [Saved([position.last], stays, min(position.stays.values()), list(position.stays))]

    def load(self, partition: Partition, saved: Saved) -> None:
        dwelt = frozenset(stay["zone"] for stay in saved.data if stay["dwelt"])
        partition[self] = Position(saved.tokens[0], {stay["zone"]: stay["since"] for stay in saved.data}, dwelt)

    def take_over(self, source: Operator, keys: Collection[Key], time: int) -> None:
        """After a recompute, each track stands in the zones that its last report is in today.

        It does so too if the version before looked at only some of the zones.
        """
        super().take_over(source, keys, time)
        narrowing = source._finder.narrowing if isinstance(source, Track) and source._finder else None
        if not (self._finder and (self._view.is_recomputed or narrowing not in (None, self._finder.narrowing))):
            return
        positions = [partition[self] for partition in map(self.keyspace.get, keys) if partition and self in partition]
        found = self._finder.find([p.last for p in positions], [p.last.geom for p in positions])
        for position in positions:
            last, before = position.last, position.stays
            shapes = (self._zones.shape_of(zone_id, self._view.stored(last.id, last.batch)) for zone_id in before)
            zones = [*(zone for zone in shapes if zone and self._is_in_margin(last, zone)), *found.get(last.id, ())]
            position.stays = {zone.id: before.get(zone.id, last.time) for zone in zones}

    def _catch_up(self, position: Position, zones: Sequence[Zone]) -> None:
        if zones:
            position.stays = dict.fromkeys((zone.id for zone in zones), position.last.time) | position.stays

    def _move(self, position: Position, report: Token, inside: Inside) -> None:
        before, now = position.stays, report.time
        zones: dict[int, Zone | None] = {}
        for zone in inside:
            zones[zone.id if zone else _CONDITION] = zone
        for zone_id in before:
            if zone_id in zones:
                continue
            stored = self._view.stored(report.id, report.batch)
            zone = self._zones.shape_of(zone_id, stored)
            if self._margin and self._is_in_margin(report, zone):
                zones[zone_id] = zone
            elif not self._finder or (zone := zone or self._zones.last_shape(zone_id, stored)):
                self._end_stay(report, zone, before[zone_id])
                self._give(self._exits, report, zone, before[zone_id], position.last)
        if self._crossings:
            self._cross(position, report, zones)
        position.stays = stays = {}
        for zone_id, zone in zones.items():
            stays[zone_id] = before.get(zone_id, now)
            if zone_id not in before:
                self._give(self._enters, report, zone, now, position.last)
        for zone_id, zone in zones.items() if self._dwells else ():
            self._dwell(position, report, zone, zone_id, zone_id not in before)

    def _dwell(self, position: Position, report: Token, zone: Zone | None, zone_id: int, is_new: bool) -> None:
        """Give each DWELL to whose length a report first brings a stay. A silence beyond GAP starts the stay anew."""
        gap = _duration(self._gap, report, zone) if self._gap and not is_new else None
        if gap is not None and (silence := report.time - position.last.time) > gap:
            self._end_stay(report, zone, position.stays[zone_id])
            is_new, position.stays[zone_id] = True, report.time
            self.note("interrupted", self._key_of(report), [report], (silence, zone))
        since = position.stays[zone_id]
        if self._length is None:
            before, lasted = -1 if is_new else position.last.time - since, report.time - since
            self._give([fence for fence in self._dwells if before < fence.dwell <= lasted], report, zone, since)
        elif is_new or zone_id not in position.dwelt:
            position.dwelt = (position.dwelt & position.stays.keys()) - {zone_id}
            if (length := _duration(self._length, report, zone)) is not None and length <= report.time - since:
                position.dwelt |= {zone_id}
                self._give(self._dwells, report, zone, since)

    def _cross(self, position: Position, report: Token, zones: dict[int, Any]) -> None:
        for zone in self._crossings.between(position.last, report) if self._crossings else ():
            if zone.id not in zones and zone.id not in position.stays:
                self._give(self.fences["CROSS"], report, zone, None, position.last)

    def _end_stay(self, report: Token, zone: Zone | None, since: int) -> None:
        if trail := self.moment.trail:
            key, zones = self._key_of(report), frozenset([zone.name] if zone else [])
            for fence in (*self._enters, *self._exits, *self._dwells):
                trail.stays[alarm_of(fence.label, since), key, zones] = report.time

    def _give(
        self, fences: list[Fence], report: Token, zone: Zone | None, since: int | None, last: Token | None = None
    ) -> None:
        """`since` is when the stay began. With the `last` report, the events go in the order of travel."""
        for fence in fences:
            token = report.derive(fence.node, zone, None if since is None else alarm_of(fence.label, since))
            if fence.rank == _RANKS["DWELL"]:
                token.attrs = {**token.attrs, SINCE: since}
            name, zone_id = (zone.name, zone.id) if zone else ("", 0)
            way: tuple[Passage, ...] = ()
            if zone and last:
                way = (Passage(self._zones.space, last, report, zone, self._radius, fence.rank == _RANKS["EXIT"]),)
                if self._links_crossings and (crossing := way[0].event()):
                    token.context = {**(token.context or {}), CROSSING: crossing}
            rank = (0, fence.rank, way, name, zone_id, fence.dwell, self._precedence, fence.node)
            self.moment.derived.append((rank, fence, token, self.moment.event))

    def _is_in_margin(self, report: Token, zone: Zone | None) -> bool:
        metres = self._margin.of(zone) if isinstance(self._margin, Radius) and zone else self._margin
        near = self._zones.space.near
        return bool(type(metres) is float and zone and report.geom and near(report.geom, zone.geom, metres))

    def _last_report(self, key: Key) -> Token | None:
        position = partition.get(self) if (partition := self.keyspace.get(key)) else None
        return position.last if position else None

    def _skip(self, report: Token, reason: str) -> None:
        self.note("skipped", self._key_of(report), [report], reason)


def _duration(value: Value, report: Token, zone: Zone | None) -> int | None:
    zoned = copy(report)
    zoned.zone = zone
    length: int | None = value([zoned])
    return length


def _outer_edge(spec: TrackSpec) -> Any:
    """How far from a zone's shape its margin ends. A margin that is NULL is none."""
    radius, margin = spec.get("radius", 0.0), spec["margin"]
    if not isinstance(radius, list) and not isinstance(margin, list):
        return radius + margin
    radius, margin = (part if isinstance(part, list) else ["const", part] for part in (radius, margin))
    return ["+", None, radius, ["GREATEST", None, margin, ["const", 0]]]

"""The transition that follows each key's reports through the zones, and gives EXIT, CROSS, ENTER and DWELL."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cepdb.engine.expressions import Compiler, key_reader
from cepdb.engine.firing import Firing, Holder
from cepdb.engine.marking import Keyspace, Partition
from cepdb.engine.sources import Marked, Source, Taker
from cepdb.engine.tokens import Token
from cepdb.engine.values import FOREVER, Key
from cepdb.engine.versions import View
from cepdb.engine.zones import Lookup, Zone
from cepdb.net import Json

_RANKS = {"EXIT": 0, "CROSS": 1, "ENTER": 2, "DWELL": 3}
_CONDITION = 0
"""The zone id under which a stay on a condition is kept."""

Inside = Sequence[Zone | None]
"""The zones that a report is in. None stands for a condition that holds."""


class _Outlet(NamedTuple):
    node: str
    dwell: int
    place: Source


@dataclass(slots=True)
class _Track:
    last: Token
    stays: dict[int, int]
    """For each zone that it is in, since when."""
    doubts: set[int] | None = None
    """In replay, the zones for which reports before the replayed ones may still matter."""


class Tracker(Taker, Holder):
    is_track = True

    def __init__(self, place: str, view: View, spec: Json, lookup: Lookup | None, firing: Firing, keyspace: Keyspace):
        super().__init__(place, view)
        compiler = Compiler(firing.zones, spec["timezone"], view)
        self.key = spec["key"]
        self.known_from = -FOREVER
        """In replay, a track that began before this time has reports that are not being replayed."""
        self.on_report: Callable[[Key, Token, Inside], None] | None = self._trace if firing.trace else None
        self._firing = firing
        self.keyspace = keyspace
        self._lookup = lookup
        self._margin: float = spec["margin"]
        self._only_if = spec["if"] and compiler.value(spec["if"])
        self._condition = spec["condition"] and compiler.value(spec["condition"])
        self._key_of = key_reader(spec["key"])
        self._outlets: dict[str, list[_Outlet]] = {kind: [] for kind in _RANKS}
        self._crosses, self._dwells = self._outlets["CROSS"], self._outlets["DWELL"]

    def outlet(self, node: str, spec: Json) -> Source:
        self._outlets[spec["fence"]].append(_Outlet(node, spec["dwell"], place := Source()))
        return place

    def fire(self, token: Token, marked: Marked) -> None:
        inside: Inside
        if self._only_if and self._only_if([token]) is not True:
            self._skip(token, "it fails the fence's IF")
            return
        if self._lookup is not None:
            if token.geom is None:
                self._skip(token, "it has no position")
                return
            inside = self._lookup.of(token)
        elif type(holds := self._condition([token])) is bool:
            inside = [None] * holds
        else:
            self._skip(token, "the fence's condition is NULL for it")
            return
        if (key := self._key_of(token)) is None or (partition := self.keyspace.admit(key, token.time)) is None:
            return
        if self.on_report:
            self.on_report(key, token, inside)
        track = partition.get(self)
        if track is None:
            track = partition[self] = _Track(token, {})
            if partition.first < self.known_from:
                self._pick_up(track, token, inside)
                return
        if self._crosses or track.doubts or (self._moves(track.stays, inside) if inside else track.stays):
            self._move(track, token, inside)
        track.last = token

    def is_certain(self, partition: Partition) -> bool:
        """In replay, whether the track stands where it would after all its reports."""
        track = partition.get(self)
        return not track.doubts if track else partition.first >= self.known_from

    def is_anchor(self, report: Token, inside: Inside) -> bool:
        """Whether a track stands the same after this report, whatever came before it."""
        if not (self._margin or self._dwells):
            return True
        self._pick_up(track := _Track(report, {}), report, inside)
        return not track.doubts and not (inside and self._dwells)

    def dump(self, partition: Partition) -> tuple[Sequence[Token], list[int]]:
        track = partition[self]
        token = track.last.copy()
        token.note = list(track.stays.items())
        return [token], []

    def load(self, partition: Partition, tokens: list[Token]) -> None:
        partition[self] = _Track(tokens[0], dict(tokens[0].note))

    def _trace(self, key: Key, report: Token, inside: Inside) -> None:
        self._firing.note("tracked", self, key, [report], (self._lookup is None, list(inside)))

    def _skip(self, report: Token, reason: str) -> None:
        if self._firing.trace:
            self._firing.note("skipped", self, self._key_of(report), [report], reason)

    def _moves(self, stays: dict[int, int], inside: Inside) -> bool:
        """Whether a report that is in some zone can give an event."""
        for zone in inside:
            if (zone.id if zone else _CONDITION) not in stays:
                return True
        return len(inside) != len(stays) or bool(self._dwells)

    def _move(self, track: _Track, report: Token, inside: Inside) -> None:
        before, now = track.stays, report.time
        zones = {zone.id if zone else _CONDITION: zone for zone in inside}
        for zone_id in before.keys() - zones.keys():
            zone = self._shape_of(zone_id, report)
            if zone and self._is_in_margin(report, zone):
                zones[zone_id] = zone
            elif zone or not self._lookup:  # A dropped zone gives nothing.
                self._give("EXIT", report, zone)
        if self._crosses and track.last is not report:
            for zone in self._crossed(track.last, report):
                if zone.id not in zones and zone.id not in before:
                    self._give("CROSS", report, zone)
        track.stays = {}
        for zone_id, zone in zones.items():
            since = track.stays[zone_id] = before.get(zone_id, now)
            if zone_id not in before:
                self._give("ENTER", report, zone)
            for outlet in self._dwells:
                if now - since >= outlet.dwell and (zone_id not in before or track.last.time - since < outlet.dwell):
                    self._give("DWELL", report, zone, [outlet])
        if track.doubts:
            track.doubts = {zone_id for zone_id in track.doubts if self._still_in_doubt(track, zone_id, report)}

    def _give(self, kind: str, report: Token, zone: Zone | None, outlets: list[_Outlet] | None = None) -> None:
        for node, dwell, place in outlets or self._outlets[kind]:
            rank = (0, _RANKS[kind], zone.name if zone else "", zone.id if zone else 0, dwell, node)
            self._firing.derived.append((rank, place, report.derive(node, zone)))

    def _shape_of(self, zone_id: int, report: Token) -> Zone | None:
        return self._lookup.zones.shape_of(zone_id, self._lookup.stored(report)) if self._lookup else None

    def _is_in_margin(self, report: Token, zone: Zone) -> bool:
        near = self._firing.zones.space.near
        return self._margin > 0 and report.geom is not None and near(report.geom, zone.geom, self._margin)

    def _crossed(self, previous: Token, report: Token) -> Sequence[Zone]:
        assert self._lookup and previous.geom is not None and report.geom is not None
        zones = self._lookup.zones
        line = zones.space.line(previous.geom, report.geom)
        return zones.related("INTERSECTS", None, [line], [self._lookup.stored(report)]).get(0, ())

    def _pick_up(self, track: _Track, report: Token, inside: Inside) -> None:
        """Start in the middle of a track. The first report gives no events, since the one before it is unknown."""
        track.stays = {zone.id if zone else _CONDITION: report.time for zone in inside}
        maybe = set(track.stays)
        if self._margin and self._lookup and report.geom is not None:
            near = self._lookup.zones.related("NEAR", self._margin, [report.geom], [self._lookup.stored(report)])
            maybe.update(zone.id for zone in near.get(0, ()))
        track.doubts = {zone_id for zone_id in maybe if self._still_in_doubt(track, zone_id, report)}

    def _still_in_doubt(self, track: _Track, zone_id: int, report: Token) -> bool:
        if zone_id in track.stays:
            return any(report.time - track.stays[zone_id] < outlet.dwell for outlet in self._dwells)
        zone = self._shape_of(zone_id, report)
        return zone is not None and self._is_in_margin(report, zone)

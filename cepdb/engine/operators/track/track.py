"""The transition that follows each key's reports through the zones, and gives EXIT, CROSS, ENTER and DWELL."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from cepdb.engine.expressions.attributes import key_reader, sole_attribute
from cepdb.engine.model.tokens import Token, Zone
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.operator import Builder, Reach, Saved, Taker
from cepdb.engine.operators.arcs import Enabled
from cepdb.engine.operators.source import Source, TypeSource
from cepdb.engine.operators.track.anchors import Doubts, Inside, Watch
from cepdb.engine.operators.track.crossings import Crossings
from cepdb.engine.past import EVERY_KEY, Anchor, Past, Question
from cepdb.engine.state.partition import Partition
from cepdb.net import Node
from cepdb.net.specs import FenceSpec, TrackSpec

_RANKS = {"EXIT": 0, "CROSS": 1, "ENTER": 2, "DWELL": 3}
_CONDITION = 0
"""The zone id under which a stay on a condition is kept."""


class _Standing(Struct, gc=False):
    last: Token
    stays: dict[int, int]
    """For each zone that it is in, since when."""


class Fence(Source):
    """The place of one kind of fence event."""

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: FenceSpec = node.spec
        self.dwell, self.rank = spec["dwell"], _RANKS[spec["fence"]]
        track: Track = build.inputs(node)[0]
        track.fences[spec["fence"]].append(self)


class Track(Taker):
    holds = True

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: TrackSpec = node.spec
        evaluator = build.evaluator(spec["timezone"])
        self.keyspace, self.heritage = build.keyspace(node), self.node
        self.fences: dict[str, list[Fence]] = {kind: [] for kind in _RANKS}
        self.watching: dict[Key, list[Watch]] = {}
        self._source: TypeSource = build.inputs(node)[0]
        self._reads_matches = self._source.name in build.depths
        self._zones, self._view = build.zones, build.version.view
        self._finder = None if spec["condition"] else self._source.finder(build, "INSIDE", None)
        self._margin = spec["margin"]
        self._only_if = evaluator.value(spec["if"]) if spec["if"] else None
        self._condition = evaluator.value(spec["condition"] or ["const", None])
        self._key_of, self._key_name = key_reader(spec["key"]), sole_attribute(spec["key"])
        self._crossings: Crossings | None = None
        self._dwells = self.fences["DWELL"]
        self._is_observed = build.trace is not None
        self._source.subscribe(self)

    @classmethod
    def reach_of(cls, spec: TrackSpec) -> Reach:
        return Reach(anchored=True, keeps_keys=True)

    def connect(self) -> None:
        if self.fences["CROSS"]:
            self._crossings = Crossings(self._zones, self._view)
            self._source.preparing.append(self)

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
            inside = [None] * holds
        else:
            return self._skip(token, "the fence's condition is NULL for it")
        key = token.attrs.get(self._key_name)
        if type(key) is not int and (key := self._key_of(token)) is None:
            return
        if (partition := self.keyspace.admit(key, token.time)) is None:
            return
        if self._is_observed:
            self._observe(key, token, inside)
        standing = partition.get(self)
        if standing is None:
            standing = partition[self] = _Standing(token, {})
        if inside or standing.stays:
            self._move(standing, token, inside)
        elif self._crossings:
            self._cross(standing, token, {})
        standing.last = token

    def save(self, partition: Partition) -> Iterator[Saved]:
        standing = partition[self]
        yield Saved([standing.last], list(standing.stays.items()))

    def load(self, partition: Partition, saved: Saved) -> None:
        partition[self] = _Standing(saved.tokens[0], dict(saved.own))

    def look_back(self, past: Past, questions: Sequence[Question]) -> Sequence[Anchor]:
        return [self._look_back(past, question) for question in questions]

    def look_ahead(self, past: Past, questions: Sequence[Question]) -> Sequence[Anchor]:
        # A match that is retracted shows in no report, so it cannot be seen which keys it concerns.
        return [
            Anchor(FOREVER) if asked.key is EVERY_KEY and self._reads_matches else Watch.ahead(self, asked)
            for asked in questions
        ]

    def resume(self, past: Past) -> None:
        super().resume(past)
        self._is_observed = True

    def doubts_after(self, doubts: Doubts | None, report: Token, inside: Inside) -> Doubts:
        now, ids = report.time, {zone.id if zone else _CONDITION for zone in inside}
        if doubts is None:
            doubts = dict.fromkeys(ids)
            if self._margin and report.geom:
                near = self._zones.related(
                    "NEAR", self._margin, [report.geom], [self._view.stored(report.id, report.batch)]
                )
                doubts |= dict.fromkeys(zone.id for zone in near.get(0, ()))
        longest = max((fence.dwell for fence in self._dwells), default=0)
        staying = {
            zone_id: now if since is None and zone_id in ids else since
            for zone_id, since in doubts.items()
            if zone_id in ids or self._is_in_margin(report, self._shape_of(zone_id, report))
        }
        return {zone_id: since for zone_id, since in staying.items() if since is None or now - since < longest}

    def _move(self, standing: _Standing, report: Token, inside: Inside) -> None:
        before, now = standing.stays, report.time
        zones: dict[int, Zone | None] = {}
        for zone in inside:
            zones[zone.id if zone else _CONDITION] = zone
        if zones.keys() == before.keys() and not (self._dwells or self._crossings):
            return
        for zone_id in before:
            if zone_id in zones:
                continue
            zone = self._shape_of(zone_id, report)
            if self._margin and self._is_in_margin(report, zone):
                zones[zone_id] = zone
            elif zone or not self._finder:  # A dropped zone gives nothing.
                self._give(self.fences["EXIT"], report, zone)
        if self._crossings:
            self._cross(standing, report, zones)
        stays = standing.stays = {}
        for zone_id, zone in zones.items():
            since = stays[zone_id] = before.get(zone_id, now)
            if zone_id not in before:
                self._give(self.fences["ENTER"], report, zone)
            for fence in self._dwells:
                if now - since >= fence.dwell and (zone_id not in before or standing.last.time - since < fence.dwell):
                    self._give([fence], report, zone)

    def _cross(self, standing: _Standing, report: Token, zones: dict[int, Any]) -> None:
        for zone in self._crossings.between(standing.last, report) if self._crossings else ():
            if zone.id not in zones and zone.id not in standing.stays:
                self._give(self.fences["CROSS"], report, zone)

    def _give(self, fences: list[Fence], report: Token, zone: Zone | None) -> None:
        for fence in fences:
            rank = (0, fence.rank, zone.name if zone else "", zone.id if zone else 0, fence.dwell, fence.node)
            self.moment.derived.append((rank, fence, report.derive(fence.node, zone), self.moment.event))

    def _shape_of(self, zone_id: int, report: Token) -> Zone | None:
        return self._zones.shape_of(zone_id, self._view.stored(report.id, report.batch))

    def _is_in_margin(self, report: Token, zone: Zone | None) -> bool:
        return bool(
            self._margin and zone and report.geom and self._zones.space.near(report.geom, zone.geom, self._margin)
        )

    def _last_report(self, key: Key) -> Token | None:
        standing = partition.get(self) if (partition := self.keyspace.get(key)) else None
        return standing.last if standing else None

    def _look_back(self, past: Past, question: Question) -> Anchor:
        since, beginnings = question.time - question.distance, past.beginnings(self, question.key)
        # Retention keeps each track's last report, however old.
        is_pruned = since <= question.limit
        if beginnings is None:
            return Anchor(-FOREVER, needs_from=question.time)
        read_from = -FOREVER if is_pruned else since
        watch = Watch(self, question.key, read_from, read_from, question.time - 1, is_pruned)
        watch.needs_from = question.time if is_pruned else since
        begun_by = question.limit + 1 if is_pruned else since
        if is_pruned or since > (past.history.earliest or -FOREVER):
            watch.unsure = {key for key, first in beginnings.items() if first < begun_by}
        # A track that has been silent since then stands now as it stood.
        silent = {
            key: saved for key in watch.unsure for saved in past.live(self, key) if saved.tokens[0].time < question.time
        }
        watch.unsure -= silent.keys()
        if silent:
            watch.on_watch = partial(self.moment.before, question.time, partial(self._take_up, silent))
        return watch

    def _take_up(self, standings: dict[Key, Saved]) -> None:
        for key, saved in standings.items():
            self.load(self.keyspace.partition(key, saved.tokens[0].time), saved)

    def _observe(self, key: Key, report: Token, inside: Inside) -> None:
        self.note("tracked", key, [report], (self._finder is None, list(inside)))
        for watch in self.watching.get(key) or self.watching.get(EVERY_KEY, []):
            watch.see(key, report, inside)

    def _skip(self, report: Token, reason: str) -> None:
        self.note("skipped", self._key_of(report), [report], reason)

"""Running some rules again over stretches of the log, for some keys.

A replay runs the same net in an engine of its own. That starts empty, so what it finds at first is wrong. By the start
of a key's stretch its windows have filled and its snapshots are loaded, and from there to the end it *decides* the key.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

from cepdb.engine.model.alarms import Trail
from cepdb.engine.model.match import Match
from cepdb.engine.model.values import FOREVER, Key, find
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Saved
from cepdb.engine.repair.plan import Planner, Point, Stretch, Task
from cepdb.engine.repair.stores import EVERY_KEY, Period, Stores
from cepdb.engine.run import takeover
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.family import Family
from cepdb.engine.run.stages import Stage
from cepdb.engine.run.stored import decode_state, essence, pieces_of, stored_state
from cepdb.engine.state.partition import SOLE_KEYS, sole_key

EVENTS_A_TURN = 30_000
"""A longer stretch is cut, and the next replay goes on from there. Live detection has its turn in between."""
_EVENTS_A_LOAD = 30
"""Each replay loads its keys again, so one with many keys runs for longer."""
_MOST_PASSED_OVER = 10
"""An event that is read and not replayed costs about this many times less."""
_UNCOUNTED = 5_000
"""The events before its tokens are first counted. What a short replay leaves, the live engine counts."""
_LOAD, _SNAPSHOT = -1, FOREVER
"""The order of what happens between two instants. A takeover comes between these."""


class Replay:
    def __init__(
        self, live: Engine, family: Family, versions: Sequence[Version], targets: Mapping[int, int], stores: Stores
    ) -> None:
        """`targets` has the versions that it is to put right, each from some time at the earliest."""
        self._live, self._family, self._stores = live, family, stores
        self.engine = Engine(live.graph, versions, live.zones, live.moment.limits, takes_snapshots=True, sifts=False)
        self.engine.moment.seq = live.moment.seq
        self.trail = self.engine.moment.trail = Trail()
        self._repeat_transfers = takeover.await_in_replay(self.engine)
        self._families = {stage: replayed for replayed in self.engine.families for stage in replayed.stages}
        self.by_key = {stage.keyspace.name for stage in self._families} <= {family.home.name}
        self.targets = {
            stage: min(targets[version.id] for version in stage.versions if version.id in targets)
            for stage in self._families
            if any(version.id in targets for version in stage.versions)
        }
        self.stretches: list[Stretch] = []
        self._by_key: dict[Key, list[Stretch]] = {}
        self._loads: dict[tuple[Stage, Key, int], Callable[[], None]] = {}

    def plan(self, tasks: Sequence[Task], pruned_until: int | None) -> list[Stretch]:
        pruned = -FOREVER - 1 if pruned_until is None else pruned_until
        stages, space = list(self._families), self.engine.zones.space
        self._planner = Planner(stages, self.targets, self._family, self._stores.snapshots, pruned, space)
        return self._planner.plan(tasks)

    def run(self, stretches: Sequence[Stretch]) -> Iterator[tuple[int, list[Match]]]:
        """The matches that it decides, in order of time. With each piece, the time before which there are no more.

        It leaves for later what is too far on for one turn, and a stretch that overlaps the one before it.
        """
        self._cut(stretches)
        self._get_ready()
        found: list[Match] = []
        for more in self._run():
            found += (match for match in more if self.decides(match.key, match.ended))
            end = max(match.ended for match in more)
            yield end, [match for match in found if match.ended < end]
            found = [match for match in found if match.ended >= end]
        yield FOREVER, found
        self._replace_snapshots()

    @property
    def keys(self) -> set[Key] | None:
        """Those that it replays, unless it replays all."""
        return None if EVERY_KEY in self._by_key else set(self._by_key)

    def stretches_of(self, key: Key) -> list[Stretch]:
        return self._by_key.get(EVERY_KEY if EVERY_KEY in self._by_key and self._family.home.has(key) else key, [])

    def decides(self, key: Key, time: int) -> bool:
        """Whether what it finds for a key at a time is what should be stored."""
        for stretch in self.stretches_of(key):  # A generator would take three times as long.
            if stretch.task.late[0] <= time <= stretch.end and stretch.trusted_from.get(key, time) <= time:
                return True
        return False

    def periods(self, start: int, end: int) -> list[Period]:
        """The parts of a period in which it may decide anything."""
        stretches = (s for s in self.stretches if s.start < end and start <= s.end)
        return [(max(start, stretch.start), min(end, stretch.end + 1)) for stretch in stretches]

    def open_before(self, keys: Collection[Key]) -> Iterator[Match]:
        """The episodes that the live state has open for some keys, until it is handed this one's."""
        return _open(self._live, self._family.versions, keys)

    def open_at_present(self, keys: Collection[Key]) -> Iterator[Match]:
        """Those that it has found to be open, once it has run."""
        ended = [key for key in keys if any(stretch.end == FOREVER for stretch in self.stretches_of(key))]
        return _open(self.engine, [version for version in self.engine.versions if version.until is None], ended)

    def _cut(self, stretches: Sequence[Stretch]) -> None:
        first = min(stretches, key=lambda stretch: stretch.start)
        events = max(EVENTS_A_TURN, _EVENTS_A_LOAD * sum(len(stretch.loads) for stretch in stretches))
        # The log is measured in all its events, of which short stretches or a few keys replay only some.
        if 2 * sum(stretch.end == FOREVER for stretch in stretches) < len(stretches):
            events *= _MOST_PASSED_OVER
        elif first.task.key is not EVERY_KEY:
            events *= min(_MOST_PASSED_OVER, 1 + len(self._family.home) // len(stretches))
        events <<= min(self._live.pending[self._family].setbacks, 20)
        limit = self._stores.history.time_after(first.start, events, first.begin)
        limit = limit if limit < self._live.clock else FOREVER
        for stretch in stretches:
            earlier = self._by_key.get(stretch.task.key, [])
            if stretch.start <= limit and not (earlier and stretch.begin <= earlier[-1].end + 1):
                self._by_key[stretch.task.key] = [*earlier, stretch]
                self.stretches.append(stretch)
                if stretch.end > limit:
                    stretch.is_cut_short = stretch.end == FOREVER
                    stretch.end, stretch.checks, stretch.differs = limit, [], True

    def _get_ready(self) -> None:
        engine, timers, keys = self.engine, self.engine.moment.timers, self.keys
        for replayed in engine.families:
            for keyspace in replayed.keyspaces.values():
                keyspace.on_late = lambda *_: None  # It reads in order, whatever a silence makes of its start.
                if self.by_key:
                    keyspace.owns = self._family.home.owns if keys is None else keys.__contains__
        for stage in self._families:
            base = min(stretch.bases.get(stage, FOREVER) for stretch in self.stretches)
            if not stage.has_snapshots:
                for operator in stage.operators:
                    operator.deciding_from = base + operator.reach.window if base > -FOREVER else base
            for stretch in self.stretches if keys is None and stage.has_snapshots else []:
                timers.before(stretch.bases.get(stage, FOREVER), partial(self._clear, stage), order=_LOAD - 1)
        self._await_loads([point for stretch in self.stretches for point in stretch.loads])
        for stretch in self.stretches:
            key = stretch.task.key
            for point in stretch.checks:
                timers.before(point.time, partial(self._check, stretch, point), order=_SNAPSHOT)
            # The next late event is likely to come soon after this one, and can then start from here.
            if key is not EVERY_KEY and stretch.loads:
                timers.before(stretch.start, partial(self._take_snapshots, key, stretch.start, False), order=_SNAPSHOT)
            if stretch.end < FOREVER and any(stage.has_snapshots for stage in stretch.bases):
                after = stretch.end + 1
                timers.before(after, partial(self._take_snapshots, key, after, True), order=_SNAPSHOT)
        for replayed in engine.families:
            replayed.count_at = engine.moment.seq + _UNCOUNTED
        engine.begin(self._stores.history.earliest)

    def _await_loads(self, points: Sequence[Point]) -> None:
        moment, zones = self.engine.moment, self.engine.zones
        pieces = [list(pieces_of(point.rows, zones)) for point in points]
        self._complete_attributes([saved for found in pieces for _, saved in found])
        for point, found in zip(points, pieces, strict=True):
            moment.seq = max([moment.seq, *(decode_state(row.state).seq for row in point.rows)])
            self._loads[point[:3]] = load = partial(self._load, point, found)
            moment.timers.before(point.time, load, order=_LOAD)

    def _complete_attributes(self, pieces: Sequence[Saved]) -> None:
        """The events in a snapshot lack the attributes that only later versions read."""
        if not any(version.previous for version in self.engine.versions):
            return
        names = set[str]().union(*self.engine.reads.values())
        tokens = (token for saved in pieces for last in saved.tokens for token in last.chain())
        lacking = [token for token in tokens if token.seq and not token.is_composite and names - token.attrs.keys()]
        found = self._stores.history.attributes({token.id for token in lacking}) if lacking else {}
        for token in lacking:
            token.attrs = {name: find(found.get(token.id), name) for name in names} | token.attrs

    def _run(self) -> Iterator[list[Match]]:
        stretches = self.stretches
        periods = {key: [(s.begin, min(s.end, s.task.last) + 1) for s in some] for key, some in self._by_key.items()}
        for events in self._stores.history.events(self.engine.keyed_by, periods):
            yield from self.engine.feed(events)
        yield from self.engine.expire(max((s.end for s in stretches if s.end < FOREVER), default=-FOREVER - 1))
        if any(stretch.end == FOREVER for stretch in stretches):
            yield from self.engine.advance(self._live.clock)
            for load in list(self._loads.values()):  # Those of the present instant, which is not over.
                load()

    # What happens between two instants

    def _clear(self, stage: Stage) -> None:
        for partition in stage.keyspace.values():
            for operator in stage.holders_in(partition):
                del partition[operator]
        self._begin_again(stage)

    def _load(self, point: Point, pieces: list[tuple[str, Saved]]) -> None:
        """Whatever the stage has gathered for the key by now, it has from a past that it saw only in part."""
        stage = point.stage
        del self._loads[point[:3]]
        if not (pieces or point.key in stage.keyspace):
            return
        partition = stage.keyspace.partition(point.key, -FOREVER)
        for operator in stage.holders_in(partition):
            del partition[operator]
        for row in point.rows:
            partition.raise_seen(*min((row.ended, decode_state(row.state).seen_id), (point.time - 1, FOREVER)))
        for node, saved in pieces:
            if node in stage.holders:
                stage.holders[node].load(partition, saved)
        if any(point.key in stretch.trusted_from for stretch in self.stretches_of(point.key)):
            self._repeat_transfers(stage, point.key)
        if point.key == ():
            self._begin_again(stage)

    def _begin_again(self, stage: Stage) -> None:
        """An operator may have state before its first event."""
        for operator in stage.operators:
            operator.begin(self._stores.history.earliest)

    def _check(self, stretch: Stretch, point: Point) -> None:
        stage, engine, rows = point.stage, self.engine, []
        if (partition := stage.keyspace.get(point.key)) is not None:
            partition.until_snapshot = partition.until_snapshot or int(partition.needs_snapshot)
            partition.evict(point.time)
            rows = stored_state(stage, partition, 0, engine.zones.space)
        nodes = [node for node, op in stage.holders.items() if any(v.ends_at >= point.time for v in op.versions)]
        attributes = {name for version in stage.versions for _, name in engine.graph.reads(version.final)}
        stretch.differs |= essence(rows, nodes, attributes) != essence(point.rows, nodes, attributes)

    def _take_snapshots(self, key: Key, time: int, is_end: bool) -> None:
        """The one at the end of a stretch is dated then, so that whatever goes on from it needs no earlier event."""
        for replayed in self.engine.families:
            for keyspace in replayed.keyspaces.values():
                if is_end and key is not EVERY_KEY:
                    keyspace.touch(keyspace.partition(key, time), time - 1)
                for partition in keyspace.values() if key is EVERY_KEY else [keyspace.get(key)]:
                    if partition is not None and partition.needs_snapshot:
                        partition.raise_seen(time - 1 if is_end else -FOREVER)
                        replayed.snapshots.take(keyspace, partition, time)

    def _replace_snapshots(self) -> None:
        """Those of the stages that it has put right, from where it took each key up."""
        store, taken = self._stores.snapshots, defaultdict(list)
        for row in self.engine.take_snapshots():
            taken[row.versions[0], sole_key(row.key)].append(row)
        kept = [  # One that a later stretch was to start from is of the old course, if an earlier has run over it.
            row
            for row in self._planner.of_live_state
            if (own := self.stretches_of(row.key)) and not any(s.start <= row.ended <= s.end for s in own)
        ]
        for stage in (stage for stage in self.targets if stage.has_snapshots):
            starts = {(s, point.key): point.time for s in self.stretches for point in s.loads if point.stage is stage}
            replayed = [(key, time, s.end + 1) for (s, key), time in starts.items() if self.stretches_of(key)]
            store.remove(stage.ids, replayed)
            for row in taken[stage.stored_ids[0], SOLE_KEYS.get(stage.keyspace.name)]:
                stretches = self.stretches_of(row.key)
                if any(starts.get((s, row.key), s.bases.get(stage, FOREVER)) <= row.ended <= s.end for s in stretches):
                    kept.append(row)
        store.add(kept)


def _open(engine: Engine, versions: Sequence[Version], keys: Collection[Key]) -> Iterator[Match]:
    for version in versions if keys else []:
        for operator in engine.of_version.get(version.id, {}).values():
            for partition in map(operator.keyspace.get, keys) if operator.holds else []:
                if partition and operator in partition:
                    yield from (shown.match for shown in operator.show(partition))

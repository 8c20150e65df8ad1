"""Rules that share tokens or feed each other. They are replayed together, and kept on one shard or split alike."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager

from cepdb.engine.model.moment import Moment
from cepdb.engine.model.values import FOREVER, SECOND, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Operator
from cepdb.engine.run.grouping import Members, Share
from cepdb.engine.run.pending import Behind, Pending, Suspension
from cepdb.engine.run.snapshots import Snapshots
from cepdb.engine.run.stages import Stage, longest_window, stages_of
from cepdb.engine.state.partition import WHOLE, Keyspace, Partition
from cepdb.space import Space

_MOST_SLACK = 3600 * SECOND
_MOST_PATCHED = 100
"""A key with more late events than this is being loaded in bulk, and one replay to the present does for all."""


class Family:
    snapshots: Snapshots

    def __init__(self, members: Members, moment: Moment, share: Share) -> None:
        self.members, self.versions = members, members.running
        self.moment = moment
        self.keyspaces = {name: Keyspace(name, moment, self._take_late) for name in members.keyspaces}
        self.operators: list[Operator] = []
        self.stages: list[Stage] = []
        self.window = 0
        self.has_snapshots = False
        self.pending = Pending()
        self.slack = 0
        """How long idle keys outlast their window, so that a delayed feed needs no replay."""
        self.count_at = 0
        """The `seq` before which no rule can have passed the limit on tokens."""
        self.unsaved_until = -FOREVER
        """Keys that hold nothing are not saved. This is when the latest of them was seen."""
        self._passed_over: tuple[int, int] | None = None
        """The last event that was, since one may reach several transitions."""
        for keyspace in self.keyspaces.values():
            if members.splits and share.shards > 1:
                keyspace.owns = lambda key: share.has(members.bucket_of(key))
            if not members.by_key and keyspace.name != WHOLE:
                keyspace.gate = self.keyspaces[WHOLE]

    @property
    def home(self) -> Keyspace:
        """Where lateness is judged. If it has several keyspaces, the key () there stands for all their keys."""
        return self.keyspaces[self.members.keyspaces[0]]

    @property
    def watermark(self) -> int:
        return self.home.watermark

    @watermark.setter
    def watermark(self, time: int) -> None:
        for keyspace in self.keyspaces.values():
            keyspace.watermark = time

    def take_on(self, operators: list[Operator], space: Space, takes_snapshots: bool) -> None:
        self.operators, self.stages = operators, stages_of(operators, self.members.sharing)
        self.window = longest_window(self.stages)
        self.has_snapshots = any(stage.has_snapshots for stage in self.stages)
        self.snapshots = Snapshots(self.stages if takes_snapshots else [], self.moment, space)
        for keyspace in self.keyspaces.values():
            keyspace.is_stateless = not any(operator.holds for operator in operators)
            self.snapshots.watch(keyspace)

    def partitions(self) -> Iterator[Partition]:
        for keyspace in self.keyspaces.values():
            yield from keyspace.values()

    def tokens_by_version(self) -> Counter[int]:
        held: Counter[Operator] = Counter()
        for partition in self.partitions():
            for operator in partition:
                held[operator] += operator.count(partition)
        tokens: Counter[int] = Counter()
        for operator, count in held.items():
            tokens.update({version.id: count for version in operator.versions})
        return tokens

    def sweep(self) -> None:
        """Evict what has expired under idle keys, and forget the keys that then hold nothing."""
        if self.pending.suspended and not self.members.by_key:
            return
        # While late events are being detected, their deadlines are still to come.
        horizon, watermark = min(self.moment.frontier - self.slack, self.moment.time), self.watermark
        for keyspace in self.keyspaces.values():
            idle = []
            for partition in keyspace.values():  # One pass, since few partitions are in the processor's cache.
                if partition and partition.seen != FOREVER:
                    if partition.changing_since < FOREVER and not partition.until_snapshot:
                        partition.until_snapshot = 1  # What it holds now must be accounted for, even if it expires.
                    if partition.evict(horizon):
                        keyspace.touch(partition)
                if partition.until_snapshot:
                    self.snapshots.take_if_old(keyspace, partition, horizon)
                if not partition and partition.seen < horizon and partition.key not in self.pending.late:
                    watermark = max(watermark, partition.seen)
                    idle.append(partition)
            for partition in idle:
                keyspace.forget(partition)
        self.watermark = watermark

    def raise_watermark(self, time: int) -> None:
        """Make every event up to a time late, whatever its key."""
        self.watermark = max(self.watermark, time)
        for keyspace in self.keyspaces.values():
            for partition in keyspace.values():
                if partition.seen <= time:
                    partition.raise_seen(time)
                    keyspace.touch(partition)

    # What is left to repair

    def settled_until(self, partition: Partition) -> int:
        """Nothing that is still to happen to a key, but for late events, happens before this time."""
        if suspension := self.pending.suspended.get(partition.key):
            return min(self.moment.frontier, suspension.since)
        # `seen` may have been raised past the present, and then says nothing of the deadlines in between.
        return self.moment.frontier if self.home.is_stateless else min(self.moment.frontier, partition.seen)

    def note_late(self, partition: Partition, time: int) -> bool:
        """Leave an event to repair. Returns False if there is no need, or retention has removed its window."""
        if not self.members.by_key:
            partition = self.home.partition((), time)
        suspension, pruned = self.pending.suspended.get(partition.key), self.moment.pruned_until
        if suspension and time >= suspension.since:
            return False
        first = min(partition.first, time) if time > partition.watermark else -FOREVER
        needs_from = time if self.has_snapshots else max(first, time - self.window)
        if pruned is not None and needs_from <= pruned:
            self.moment.passed_over += (time, self.moment.id) != self._passed_over
            self._passed_over = time, self.moment.id
            return False
        # Later replays of the key must read the event, and idle keys must stay long enough for others as late.
        self.slack = min(_MOST_SLACK, max(self.slack, 2 * (self.moment.frontier - time)))
        partition.first = first
        if first == -FOREVER:
            partition.watermark = -FOREVER
        self.home.touch(partition)
        if not self.pending.late:
            self.pending.pruned_until = pruned
        self.pending.late.setdefault(partition.key, set()).add(time)
        return True

    def suspend(self, partition: Partition, since: int) -> None:
        key, pending = partition.key, self.pending
        seen = pending.suspended[key].seen if key in pending.suspended else (partition.seen, partition.seen_id)
        pending.suspended[key] = Suspension(since, seen)
        pending.late[key] = {since, *(time for time in pending.late.get(key, ()) if time < since)}
        partition.seen = FOREVER

    def await_repair(self, key: Key, times: Collection[int]) -> None:
        """Say from what times a key is still to be replayed. With none, it goes on being detected."""
        pending = self.pending
        pending.origins.pop(key, None)
        if times:
            pending.late[key] = set(times)
            return
        del pending.late[key]
        if suspension := pending.suspended.pop(key, None):
            self.home[key].seen, self.home[key].seen_id = suspension.seen

    def supersede(self, key: Key, until: int) -> None:
        """A replay that is on its way to the present has got as far as a time. Its snapshots replace the live state."""
        self.suspend(self.home.partition(key, until), until + 1)
        for partition in [self.home[key]] if self.members.by_key else self.partitions():
            with self.as_suspended(partition):
                if partition.seen <= until:
                    partition.changing_since, partition.until_snapshot = FOREVER, 0

    def fall_behind(self, behind: Mapping[int, Behind]) -> None:
        """Have some versions replayed for every key, with those that share their tokens or use their matches."""
        pending = self.pending.behind

        def add(versions: Iterable[Version], times: Behind) -> None:
            for version in versions:
                pending[version.id] = times.merged(pending.get(version.id))

        for version in (*self.members.retired, *self.versions):
            for times in (behind[number] for number in version.ids if number in behind):
                if version in self.versions:
                    add([version], times)
                elif times.state_from <= version.ends_at:  # No live stage says what depends on it.
                    add([version, *self.versions], times)
        for stage in self.stages * 2:  # Twice, since it is a rule's last stage that others use.
            for version in (version for source in stage.inputs for version in source.versions):
                if version.id in pending:
                    add(stage.versions, Behind(pending[version.id].results_from, pending[version.id].results_from))
            for version in (version for version in stage.versions if version.id in pending):
                add(stage.versions, pending[version.id])
        self.mute(pending)

    def mute(self, versions: Container[int]) -> None:
        """Their live state is about to go wrong. A replay will start from it, where nothing has happened since."""
        stages = [stage for stage in self.stages if any(version.id in versions for version in stage.versions)]
        self._snapshot([stage for stage in stages if self.moment.muted.isdisjoint(stage.running_ids)])
        self.moment.muted.update(version.id for stage in stages for version in stage.versions)

    def prepare_retirement(self) -> None:
        """Take the snapshots that a replay will need of the versions that have been replaced, while they still run."""
        if not any(version.following for version in self.versions):
            return
        for keyspace in self.keyspaces.values():
            for partition in keyspace.values():
                if partition.needs_snapshot and partition.seen <= self.moment.clock:
                    self.snapshots.take(keyspace, partition, partition.seen + 1)
        self._snapshot([stage for stage in self.stages if stage.ends_at <= self.moment.clock])

    def _snapshot(self, stages: list[Stage]) -> None:
        """Of all their keys as they stand, even in the middle of an instant."""
        for stage in stages:
            for partition in stage.keyspace.values() if stage.has_snapshots else []:
                if partition.needs_snapshot:
                    with self.as_suspended(partition):
                        self.snapshots.taken += self.snapshots.rows(partition, [stage])

    @contextmanager
    def as_suspended(self, partition: Partition) -> Iterator[None]:
        """Give a suspended key, for a moment, the position that goes with its state."""
        position = partition.seen, partition.seen_id
        if partition.seen == FOREVER:
            partition.seen, partition.seen_id = self.pending.suspended[partition.key].seen
        yield
        partition.seen, partition.seen_id = position

    def _take_late(self, partition: Partition, time: int) -> None:
        if not self.note_late(partition, time):
            return
        partition = partition if self.members.by_key else self.home[()]
        late, pruned = self.pending.late[partition.key], self.moment.pruned_until
        is_since_snapshot = partition.needs_snapshot and time >= partition.changing_since
        # Events are not held back for a repair that may turn out to be impossible.
        has_history = pruned is None or (is_since_snapshot and partition.changing_since - self.window > pruned)
        if self.has_snapshots and not has_history:
            return
        if len(late) > _MOST_PATCHED:
            self.suspend(partition, min(late))
        elif time + self.window >= self.settled_until(partition):
            self.suspend(partition, min(time, self.settled_until(partition)))
        elif is_since_snapshot:  # No snapshot can end its replay.
            self.suspend(partition, time)

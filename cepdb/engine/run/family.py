"""Rules that share tokens or feed each other. They are replayed together, and kept on one shard or split alike."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterator

from cepdb.engine.model.moment import Moment
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Operator
from cepdb.engine.run.grouping import Members, Share
from cepdb.engine.run.snapshots import Snapshots
from cepdb.engine.run.stages import Stage, longest_window, stages_of
from cepdb.engine.state.partition import WHOLE, Keyspace, Partition
from cepdb.space import Space


class Family:
    snapshots: Snapshots

    def __init__(self, members: Members, moment: Moment, share: Share) -> None:
        self.members, self.versions = members, members.running
        self.moment = moment
        self.keyspaces = {name: Keyspace(name, moment) for name in members.keyspaces}
        self.operators: list[Operator] = []
        self.stages: list[Stage] = []
        self.window = 0
        self.has_snapshots = False
        self.slack = 0
        """How long idle keys outlast their window, so that a delayed feed needs no replay."""
        self.count_at = 0
        """The `seq` before which no rule can have passed the limit on tokens."""
        self.unsaved_until = -FOREVER
        """Keys that hold nothing are not saved. This is when the latest of them was seen."""
        self.settle: Callable[[], None] = lambda: None
        """Feeds it what its sieve owes. That must come before anything else reads or changes its partitions."""
        self.settle_keys: Callable[[Collection[Key]], None] = lambda keys: None
        self.is_sifting = False
        """Whether its sieve is in the middle of a batch, and so cannot be settled."""
        for keyspace in self.keyspaces.values():
            if members.splits and share.shards > 1:
                keyspace.owns = lambda key: share.has(members.bucket_of(key))
            if not members.by_key and keyspace.name != WHOLE:
                keyspace.gate = self.keyspaces[WHOLE]

    @property
    def all_versions(self) -> list[Version]:
        return [*self.members.retired, *self.versions]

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
        if self.is_sifting:
            return
        self.settle()
        if not self.members.by_key and () in self.home and self.home[()].seen == FOREVER:  # All keys are suspended.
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
                if not partition and partition.seen < horizon:
                    if partition.seen > watermark:
                        watermark = partition.seen
                    idle.append(partition.key)
            keyspace.forget(idle)
        self.watermark = watermark

    def raise_watermark(self, time: int) -> None:
        """Make every event up to a time late, whatever its key."""
        self.watermark = max(self.watermark, time)
        for keyspace in self.keyspaces.values():
            for partition in keyspace.values():
                if partition.seen <= time:
                    partition.raise_seen(time)
                    keyspace.touch(partition)

    def mute(self, versions: Container[int]) -> None:
        """Their live state is about to go wrong. A replay will start from it, where nothing has happened since."""
        stages = [stage for stage in self.stages if any(version.id in versions for version in stage.versions)]
        if stages:
            self.settle()
        self._snapshot(stages)
        self.moment.muted.update(version.id for stage in stages for version in stage.versions)

    def prepare_retirement(self) -> None:
        """Take the snapshots that a replay will need of the versions that have been replaced, while they still run."""
        self.settle()
        if any(version.following for version in self.versions):
            for keyspace in self.keyspaces.values():
                for partition in keyspace.values():
                    if partition.needs_snapshot and partition.seen <= self.moment.clock:
                        self.snapshots.take(keyspace, partition, partition.seen + 1)
            self._snapshot([stage for stage in self.stages if stage.ends_at <= self.moment.clock])

    def _snapshot(self, stages: list[Stage]) -> None:
        """Of all their keys as they stand, even in the middle of an instant."""
        for stage in stages:
            if stage.has_snapshots and self.moment.muted.isdisjoint(stage.running_ids):
                for partition in stage.keyspace.values():
                    if partition.needs_snapshot:
                        with partition.as_it_was():
                            self.snapshots.taken += self.snapshots.rows(partition, [stage])

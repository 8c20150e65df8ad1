"""Rules that share tokens or feed each other. They are replayed together, and kept on one shard or split alike."""

from collections import Counter
from collections.abc import Iterator

from cepdb.engine.model.moment import Moment
from cepdb.engine.model.values import FOREVER, SECOND
from cepdb.engine.operator import Operator, Reach
from cepdb.engine.run.arrears import Arrears
from cepdb.engine.run.grouping import Kin, Share
from cepdb.engine.run.levels import Levels
from cepdb.engine.state.partition import WHOLE, Keyspace, Partition

_MOST_SLACK = 3600 * SECOND
_MOST_PATCHED = 100
"""A key with more late events than this is being loaded in bulk, and one replay to the present does for all."""


class Family:
    def __init__(self, kin: Kin, moment: Moment, share: Share) -> None:
        self.kin, self.versions = kin, kin.versions
        self.moment = moment
        self.keyspaces = {name: Keyspace(name, moment, self._take_late) for name in kin.keyspaces}
        self.operators: list[Operator] = []
        self.reach = Reach()
        self.arrears = Arrears()
        self.slack = 0
        """How long idle keys outlast their window, so that a delayed feed needs no replay."""
        self.count_at = 0
        """The `seq` before which no rule can have passed the limit on tokens."""
        self.saved_floor: int | None = None
        """The floor that it was last saved with, unless it may have changed since."""
        self._passed_over: tuple[int, int] | None = None
        """The last event that was, since one may reach several transitions."""
        for keyspace in self.keyspaces.values():
            if kin.splits and share.shards > 1:
                keyspace.owns = lambda key: share.has(kin.bucket_of(key))
            if not kin.by_key and keyspace.name != WHOLE:
                keyspace.gate = self.keyspaces[WHOLE]

    @property
    def home(self) -> Keyspace:
        """Where lateness is judged. If it has several keyspaces, the key () there stands for all their keys."""
        return self.keyspaces[self.kin.keyspaces[0]]

    @property
    def floor(self) -> int:
        return self.home.floor

    @floor.setter
    def floor(self, floor: int) -> None:
        for keyspace in self.keyspaces.values():
            keyspace.floor = floor

    def take_on(self, operators: list[Operator]) -> None:
        self.operators, self.reach = operators, Levels(operators).reach
        for keyspace in self.keyspaces.values():
            keyspace.is_stateless = not any(operator.holds for operator in operators)

    def partitions(self) -> Iterator[Partition]:
        for keyspace in self.keyspaces.values():
            yield from keyspace.values()

    def floor_to_save(self) -> int:
        """Keys that hold nothing are not saved: they raise the floor."""
        if self.saved_floor is not None:
            return self.saved_floor
        return max([self.floor, *(partition.seen for partition in self.partitions() if not partition)])

    def can_replay(self, time: int, first: int = -FOREVER) -> bool:
        """Whether retention has left the windows before `time`, for a key that held nothing before `first`."""
        pruned = self.moment.pruned_until
        return pruned is None or max(first, time - max(self.reach.window, self.reach.recalls)) > pruned

    def first_of(self, partition: Partition, time: int) -> int:
        """The oldest event of the key that can matter, once it has one at `time`."""
        return min(partition.first, time) if time > partition.floor or self.reach.keeps_keys else -FOREVER

    def settled_until(self, partition: Partition) -> int:
        """Nothing that is still to happen to a key, but for late events, happens before this time."""
        # `seen` may have been raised past the present, and then says nothing of the deadlines in between.
        return min(self.moment.frontier, self.arrears.spoiled.get(partition.key, partition.seen))

    def tokens_by_version(self) -> Counter[int]:
        held: Counter[Operator] = Counter()
        for partition in self.partitions():
            for operator in partition:
                held[operator] += operator.count(partition)
        tokens: Counter[int] = Counter()
        for operator, count in held.items():
            tokens.update({version.id: count for version in operator.versions})
        return tokens

    def sweep(self, emptied: set[int]) -> None:
        """Evict what has expired under idle keys, and forget the keys that then hold nothing. Notes their buckets."""
        self.saved_floor = None
        # While late events are being detected, their deadlines are still to come.
        horizon = min(self.moment.frontier - self.slack, self.moment.time)
        forget_before, floor = -FOREVER if self.reach.keeps_keys else horizon, self.floor
        for keyspace in self.keyspaces.values():
            idle = []
            for key, partition in keyspace.items():  # One pass, since few partitions are in the processor's cache.
                for operator in tuple(partition) if partition else ():
                    if (needed_until := operator.evict(partition, horizon)) is not None:
                        partition.changed = True
                        if needed_until > partition.seen:
                            partition.seen, partition.seen_id = needed_until, FOREVER
                if not partition and (seen := partition.seen) < forget_before:
                    floor = seen if seen > floor else floor
                    emptied.add(partition.bucket)
                    idle.append(key)
            for key in idle:
                del keyspace[key]
        self.floor = floor

    def _take_late(self, partition: Partition, time: int) -> None:
        """Leave an event to repair, unless retention has removed what that needs. Then it is only passed over."""
        arrears, reach = self.arrears, self.reach
        if not self.kin.by_key:
            partition = self.home.partition((), time)
        key, first = partition.key, self.first_of(partition, time)
        if time >= arrears.spoiled.get(key, FOREVER):
            return
        if not self.can_replay(time, first):
            self.moment.passed_over += (time, self.moment.id) != self._passed_over
            self._passed_over = time, self.moment.id
            return
        # Later replays of the key must read the event, and idle keys must stay long enough for others as late.
        self.slack = min(_MOST_SLACK, max(self.slack, 2 * (self.moment.frontier - time)))
        partition.first, partition.changed = first, True
        if first == -FOREVER:
            partition.floor = -FOREVER
        late = arrears.late.setdefault(key, set())
        late.add(time)
        # State that no window bounds is not dropped where a replay may be unable, or slow, to build it again.
        if reach.anchored and (self.moment.pruned_until is not None or not self.kin.by_key):
            return
        if len(late) > _MOST_PATCHED:
            self._spoil(partition, min(late))
        elif time + reach.window + reach.echo >= self.settled_until(partition):
            self._spoil(partition, time)

    def _spoil(self, partition: Partition, time: int) -> None:
        if partition.key not in self.arrears.spoiled:
            for dropped in [partition] if self.kin.by_key else self.partitions():
                dropped.clear()
        self.arrears.spoil(partition.key, time)
        partition.seen = FOREVER

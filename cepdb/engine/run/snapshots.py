"""Taking snapshots: copies of a key's state, from which a replay can start and at which it can stop.

    events of one key    ● ● ● ●      ● ● ● ●              ● ●
    snapshots            [──────]     [──────]             [───  the live partition
                      started  ended

A snapshot has the state after `ended`, and says that the one before it still held until `started`. So a replay reads
at most one such stretch before a late event, and nothing of the quiet times in between.
"""

from collections.abc import Container, Iterable, Sequence

from cepdb.engine.model.moment import Moment
from cepdb.engine.model.values import DAY, FOREVER, Key
from cepdb.engine.run.stages import Stage
from cepdb.engine.run.stored import Stored, stored_state
from cepdb.engine.state.partition import Keyspace, Partition
from cepdb.space import Space

FEWEST_EVENTS = 32
"""Between two snapshots of a key. More would make repairs slower, and fewer would make detection slower."""
_MOST_THINNED = 256
_EVENTS_A_TOKEN, _BYTES_AN_EVENT = 8, 20
"""Large states are taken less often, so that they add only so much to what an event costs."""
_LONGEST = DAY
"""A replay reads all keys' events to find one key's, so a slow key must not go without a snapshot for longer."""


class Snapshots:
    """Those of one family, until they are stored."""

    def __init__(self, stages: Sequence[Stage], moment: Moment, space: Space) -> None:
        self.taken: list[Stored] = []
        self._moment, self._space, self._thinned = moment, space, 0
        self._stages: dict[str, list[Stage]] = {}
        for stage in stages:
            if stage.has_snapshots:
                self._stages.setdefault(stage.keyspace.name, []).append(stage)

    def thin_out(self, events_a_key: int) -> None:
        """For a sifted batch in which each key has so many. Its snapshots would otherwise be most of the work.

        Two for each key are enough. With few keys, a replay has few others' events to read past.
        """
        self._thinned = min(events_a_key // 2, _MOST_THINNED)

    def watch(self, keyspace: Keyspace) -> None:
        def on_due(partition: Partition, time: int) -> None:
            size = 0
            if partition.until_snapshot:
                if time <= partition.seen:  # A snapshot stands between two instants.
                    return
                size = self.take(keyspace, partition, time)
            if partition:
                partition.changing_since = min(partition.changing_since, time)
                tokens = 0
                for operator in partition:  # A generator would cost as much as all the rest.
                    tokens += operator.count(partition)
                for_size = _EVENTS_A_TOKEN * tokens, size // _BYTES_AN_EVENT
                partition.until_snapshot = max(FEWEST_EVENTS, self._thinned, *for_size)
            else:
                partition.changing_since = time

        if keyspace.name in self._stages:
            keyspace.on_snapshot_due = on_due

    def take(self, keyspace: Keyspace, partition: Partition, time: int) -> int:
        """Of a key to which nothing more will happen before a time. Returns the size in bytes."""
        rows = []
        if partition.needs_snapshot:
            partition.until_snapshot = 1
            partition.evict(time)
            partition.seen_id = FOREVER
            rows = self.rows(partition, self._stages[keyspace.name])
            keyspace.touch(partition)
        self.taken += rows
        partition.changing_since, partition.until_snapshot = FOREVER, 0
        return sum(len(row.tokens) + len(row.state) for row in rows)

    def take_if_old(self, keyspace: Keyspace, partition: Partition, horizon: int) -> None:
        """Of a key that is being swept, if it is about to be forgotten or has long gone without."""
        if partition.seen < horizon and (not partition or partition.changing_since < horizon - _LONGEST):
            self.take(keyspace, partition, horizon)

    def hasten(self, keyspace: Keyspace, pruned_until: int) -> None:
        """Retention has cut into what some keys did since their last snapshots. They need new ones at once."""
        for partition in keyspace.values() if keyspace.on_snapshot_due else []:
            if partition.changing_since <= pruned_until and partition.needs_snapshot:
                partition.until_snapshot = 1

    def hand_out(self, keys: Container[Key] | None = None) -> list[Stored]:
        """Those that were taken, to be stored. With `keys`, only theirs."""
        given = [row for row in self.taken if keys is None or row.key in keys]
        self.taken = [row for row in self.taken if keys is not None and row.key not in keys]
        return given

    def rows(self, partition: Partition, stages: Iterable[Stage]) -> list[Stored]:
        rows = []
        for stage in stages:
            is_relevant = stage.starts_at <= partition.seen and partition.changing_since <= stage.ends_at
            if is_relevant and self._moment.muted.isdisjoint(stage.running_ids):
                rows += stored_state(stage, partition, self._moment.seq, self._space)
        return rows

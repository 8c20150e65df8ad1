"""What awaits repair in a family, and whether a late event gets a patch or spoils its key.

A late event that can no longer affect its key's tokens or open deadlines is left to a *patch*, which puts only the past
right. Otherwise the key is *spoiled*: its tokens are dropped, its events are passed over, and replay builds it again.
Spoiling is always right, so whatever a patch cannot do ends there.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cepdb.engine.values import FOREVER, SECOND, Key

if TYPE_CHECKING:
    from cepdb.engine.marking import Family, Partition

_MOST_SLACK = 3600 * SECOND
_MOST_PATCHED = 100
"""A key with more late events than this is being loaded in bulk, and one replay does for all."""


@dataclass(eq=False)
class Arrears:
    family: Family
    late: dict[Key, set[int]] = field(default_factory=dict)
    """For each key, the times of the events that await a patch."""
    spoiled: dict[Key, int] = field(default_factory=dict)
    """For each spoiled key, from what time. In a family that is not `by_key`, the key () stands for all."""
    spoiled_whole: int = FOREVER
    """From what time every key must be replayed."""
    inherited: dict[tuple[str, Key], int] = field(default_factory=dict)
    """For a new version's first replay: when each of the earlier version's tracks began."""
    has_unknown_tracks: bool = False
    """Whether the earlier version had none like its own, so that the replay must look back to the start."""

    def __bool__(self) -> bool:
        return bool(self.late or self.spoiled) or self.spoiled_whole < FOREVER

    def spoiled_from(self) -> int:
        return min(self.spoiled_whole, min(self.spoiled.values(), default=FOREVER))

    def earliest(self) -> int:
        return min(self.spoiled_from(), min(map(min, self.late.values()), default=FOREVER))

    def settled_until(self, partition: Partition) -> int:
        """Nothing that is still to happen to a key, but for late events, happens before this time."""
        # `seen` may have been raised past the present, and then says nothing of the deadlines in between.
        return min(self.family.firing.frontier, self.spoiled.get(partition.key, partition.seen))

    def take(self, partition: Partition, time: int) -> None:
        """Note an event that is late for its key."""
        family, key = self.family, partition.key
        if family.can_patch and time + family.total_reach < self.settled_until(partition) and family.can_replay(time):
            self._reach_back(partition, time)
            self.late.setdefault(key, set()).add(time)
            if len(self.late[key]) > _MOST_PATCHED:
                self.spoil_late(key, self.late.pop(key))
        else:
            self.spoil(partition, time)

    def spoil_late(self, key: Key, times: Iterable[int]) -> None:
        """Give up patching round some late events."""
        (keyspace,) = self.family.keyspaces.values()
        for time in times:
            self.spoil(keyspace.partition(key, time), time)

    def spoil(self, partition: Partition, time: int) -> None:
        """Hand a key to replay, unless retention has removed what that needs. Then the event is only passed over."""
        family = self.family
        if not family.by_key:
            partition = family.keyspaces[""][()]
        is_covered = time >= self.spoiled.get(partition.key, FOREVER)
        if is_covered or not family.can_replay(time, self._first(partition, time)):
            return
        self._reach_back(partition, time)
        if partition.key not in self.spoiled:
            for dropped in [partition] if family.by_key else family.partitions():
                dropped.clear()
        self.spoiled[partition.key] = time
        partition.seen = FOREVER

    def _first(self, partition: Partition, time: int) -> int:
        """The oldest event of the key that can matter, once it has one at `time`."""
        return min(partition.first, time) if time > partition.floor or self.family.has_tracks else -FOREVER

    def _reach_back(self, partition: Partition, time: int) -> None:
        """Let later replays of the key read the late event, and keep idle keys long enough for others as late."""
        family = self.family
        family.slack = min(_MOST_SLACK, max(family.slack, 2 * (family.firing.frontier - time)))
        partition.first, partition.changed = self._first(partition, time), True
        if partition.first == -FOREVER:
            partition.floor = -FOREVER

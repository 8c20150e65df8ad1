"""Where tokens are kept: by family of rules, then by key, then by operator.

Keys never affect each other. So an event that is late for the whole feed is in order for its own key, unless
something of that key was seen, evicted or decided after its time. Then it goes to the family's arrears.

Every change to a partition must keep two things true:
- its tokens are those that its events up to `seen` give, so an event after `seen` needs nothing else;
- a replay that starts after `floor` needs no event of the key before `first`.
A key with no partition counts as empty and last seen at its keyspace's `floor`. Raising `seen` or `floor` is always
safe, and only costs a replay, so long as `seen` does not pass a deadline that has not fired.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cepdb.engine.model.moment import Moment
from cepdb.engine.model.values import FOREVER, Key
from cepdb.net.model import spelling
from cepdb.net.specs import KeySpec

WHOLE = ""
"""The name of the keyspace of what has no key. Its only key is ()."""


class Partition(dict[Any, Any]):
    """The marking of one key: the state of each operator that has any for it."""

    __slots__ = ("bucket", "changed", "first", "floor", "key", "seen", "seen_id")

    def __init__(self, key: Key, first: int, floor: int) -> None:
        self.key = key
        self.first = first
        self.floor = floor
        """The key held nothing from `floor` until its event at `first`."""
        self.seen = floor
        self.seen_id = FOREVER
        """Its last event, deadline or eviction. FOREVER while it is spoiled."""
        self.changed = True
        self.bucket = -1

    def decided(self) -> int:
        """Its deadlines up to this time have fired."""
        return self.seen if self.seen_id == FOREVER else self.seen - 1


class Keyspace(dict[Key, Partition]):
    """The partitions of the operators in a family that are keyed alike."""

    __slots__ = ("_passing", "floor", "gate", "is_stateless", "moment", "name", "on_late", "owns")

    def __init__(self, name: str, moment: Moment, on_late: Callable[[Partition, int], None]) -> None:
        self.name = name
        self.moment = moment
        self.on_late = on_late
        self.floor = -FOREVER
        """Keys that were forgotten were last seen at or before this."""
        self.gate: Keyspace | None = None
        """In a family that cannot be replayed by key, where lateness is judged for all of it."""
        self.owns: Callable[[Key], bool] | None = None
        """Which keys to detect, if not all: a shard's, or those being replayed."""
        self.is_stateless = False
        self._passing = Partition((), 0, 0)

    def admit(self, key: Key, time: int) -> Partition | None:
        """The partition in which the present moment may fire, or None if it is late for the key or not ours."""
        if self.gate is not None and self.gate.admit((), time) is None:
            return None
        partition = self.get(key)
        if partition is None:
            if self.owns is not None and not self.owns(key):
                return None
            partition = self[key] = Partition(key, time, self.floor)
        order = self.moment.id
        if time <= partition.seen and (time < partition.seen or order < partition.seen_id):
            self.on_late(partition, time)
            return None
        partition.seen = time
        partition.seen_id = order
        partition.changed = True
        return partition

    def admit_stateless(self, key: Key, time: int) -> Partition | None:
        """Rules that hold nothing take events in any order, and are done with each before the next."""
        self._passing.key = key
        return self._passing if self.owns is None or self.owns(key) else None

    def admit_deadline(self, partition: Partition) -> bool:
        """Make the present deadline the key's latest moment."""
        moment = self.moment
        moment.decided, moment.frontier = max(moment.decided, moment.time), max(moment.frontier, moment.time)
        return self.admit(partition.key, moment.time) is not None

    def has(self, key: Key) -> bool:
        """Whether the key is ours to detect."""
        return self.owns is None or self.owns(key)

    def partition(self, key: Key, first: int) -> Partition:
        """The key's own, which begins at `first` if it has none."""
        if key not in self:
            self[key] = Partition(key, first, self.floor)
        return self[key]


def keyspace_name(key: KeySpec | None) -> str:
    """Keys can meet only if they have the same PER, or if equalities made them and they are of one size."""
    return WHOLE if key is None else spelling(key["paths"]) if key["per"] else f"={len(key['paths'])}"

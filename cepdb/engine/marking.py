"""Where tokens are kept: by family of rules, then by key, then by place.

Keys never affect each other. So an event that is late for the whole feed is in order for its own key, unless
something of that key was seen, evicted or decided after its time. If that was so long after that the key's tokens owe
nothing to the event, a *patch* puts the past right. Otherwise the key is *spoiled*: its tokens are dropped, its events
are passed over, and replay builds it again.

Every change to a partition must keep two things true:
- its tokens are those that its events up to `seen` give, so an event after `seen` needs nothing else;
- a replay that starts after `floor` needs no event of the key before `first`.
A key with no partition counts as empty and last seen at its family's `floor`. Raising `seen` or `floor` is always
safe, and only costs a replay, so long as `seen` does not pass a deadline that has not fired.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cepdb.engine.values import FOREVER, SECOND, Key

if TYPE_CHECKING:
    from cepdb.engine.firing import Firing, Holder
    from cepdb.engine.report import Report
    from cepdb.engine.versions import Version

_MOST_SLACK = 3600 * SECOND
_MOST_PATCHED = 100
"""A key with more late events than this is being loaded in bulk, and one replay does for all."""


class Partition(dict["Holder", Any]):
    """The marking of one key: what each place holds for it."""

    __slots__ = ("bucket", "changed", "first", "floor", "key", "keyspace", "seen", "seen_id")

    def __init__(self, keyspace: Keyspace, key: Key, first: int, floor: int) -> None:
        self.keyspace = keyspace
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
    """The partitions of the places in a family that are keyed alike."""

    def __init__(self, family: Family, name: str) -> None:
        self.family = family
        self.firing = family.firing
        self.name = name
        self.gate: Keyspace | None = None
        """In a family that cannot be replayed by key, where lateness is judged for all of it."""
        self.owns: Callable[[Key], bool] | None = None
        """Which keys to detect, if not all: a shard's, or those being replayed."""

    def admit(self, key: Key, time: int) -> Partition | None:
        """The partition in which the present moment may fire, or None if the key is spoiled or not ours."""
        if self.gate is not None and self.gate.admit((), time) is None:
            return None
        partition = self.get(key)
        if partition is None:
            if self.owns is not None and not self.owns(key):
                return None
            partition = self[key] = Partition(self, key, time, self.family.floor)
        order = self.firing.id
        if time <= partition.seen and (time < partition.seen or order < partition.seen_id):
            self.family.take_late(partition, time)
            return None
        partition.seen = time
        partition.seen_id = order
        partition.changed = True
        return partition

    def partition(self, key: Key, first: int) -> Partition:
        """The key's own, which begins at `first` if it has none."""
        return self.setdefault(key, Partition(self, key, first, self.family.floor))

    def admit_stateless(self, key: Key, time: int) -> Partition | None:
        """Rules that hold nothing take events in any order."""
        return None if self.owns is not None and not self.owns(key) else Partition(self, key, time, time)


@dataclass(eq=False)
class Family:
    """Rules that share tokens or feed each other. They are replayed together, and kept on one shard or split alike."""

    firing: Firing
    versions: list[Version]
    name: str
    reports: list[Report] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)
    keyspaces: dict[str, Keyspace] = field(default_factory=dict)
    floor: int = -FOREVER
    """Keys that were forgotten were last seen at or before this."""
    slack: int = 0
    """How long idle keys outlast their window, so that a delayed feed needs no replay."""
    count_at: int = 0
    """The `seq` before which no rule can have passed the limit on tokens."""
    forgets: bool = False
    """Whether it is replayed by key, and no rule consumes, keeps QUIET or counts a silence from the beginning."""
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

    @cached_property
    def has_tracks(self) -> bool:
        return any(holder.is_track for holder in self.holders)

    @property
    def by_key(self) -> bool:
        return len(self.keyspaces) == 1

    def keyspace(self, name: str) -> Keyspace:
        if name not in self.keyspaces:
            self.keyspaces[name] = Keyspace(self, name)
        return self.keyspaces[name]

    def partitions(self) -> Iterator[Partition]:
        for keyspace in self.keyspaces.values():
            yield from keyspace.values()

    def track_beginnings(self) -> dict[tuple[str, Key], int]:
        return {(p.keyspace.name, p.key): p.first for p in self.partitions()} if self.has_tracks else {}

    def reach(self, depth: int) -> int:
        """How far back events can matter to the rules at one depth of composition."""
        return max((report.reach for report in self.reports if report.depth == depth), default=0)

    @cached_property
    def memory(self) -> int:
        """How far back events, tracks aside, can matter to any of its rules."""
        return sum(map(self.reach, {report.depth for report in self.reports}))

    def needs_from(self, time: int) -> int:
        """The oldest events, tracks aside, that can matter to what is decided from `time` on."""
        return max(-FOREVER, time - self.memory)

    def can_replay(self, time: int, first: int = -FOREVER) -> bool:
        """Whether retention has left what a replay from `time` needs, for a key that held nothing before `first`."""
        if (pruned := self.firing.pruned_until) is None:
            return True
        longest_quiet = max(report.keep for report in self.reports)
        return max(first, min(self.needs_from(time), time - longest_quiet)) > pruned

    def take_late(self, partition: Partition, time: int) -> None:
        """Leave an event that is late for its key to a patch if the key has moved far enough on, or else spoil it."""
        key = partition.key
        if not self.forgets or time + self.memory >= self.spoiled.get(key, partition.seen):
            self.spoil(partition, time)
        elif self._expect_replay(partition, time):
            self.late.setdefault(key, set()).add(time)
            if len(self.late[key]) > _MOST_PATCHED:
                self.spoil_late(key)

    def spoil_late(self, key: Key) -> None:
        """Give up patching round a key's late events."""
        (keyspace,) = self.keyspaces.values()
        for time in self.late.pop(key):
            self.spoil(keyspace.partition(key, time), time)

    def spoil(self, partition: Partition, time: int) -> None:
        """Drop a key's tokens, and pass over its events until a replay from `time` has built it again."""
        if not self.by_key:
            partition = self.keyspaces[""][()]
        if time >= self.spoiled.get(partition.key, FOREVER) or not self._expect_replay(partition, time):
            return
        if partition.key not in self.spoiled:
            for dropped in [partition] if self.by_key else self.partitions():
                dropped.clear()
        self.spoiled[partition.key] = time
        partition.seen = FOREVER

    def _expect_replay(self, partition: Partition, time: int) -> bool:
        """False if retention has removed what it would need. Then the event is only passed over."""
        is_remembered = time > partition.floor or self.has_tracks
        first = min(partition.first, time) if is_remembered else -FOREVER
        if not self.can_replay(time, first):
            return False
        self.slack = min(_MOST_SLACK, max(self.slack, 2 * (self.firing.frontier - time)))
        partition.first, partition.changed = first, True
        if first == -FOREVER:
            partition.floor = -FOREVER
        return True

    def tokens_by_version(self) -> Counter[int]:
        held: Counter[Holder] = Counter()
        for partition in self.partitions():
            for holder in partition:
                held[holder] += holder.size(partition)
        tokens: Counter[int] = Counter()
        for holder, count in held.items():
            tokens.update(dict.fromkeys(holder.versions, count))
        return tokens

    def spoiled_from(self) -> int:
        return min(self.spoiled_whole, min(self.spoiled.values(), default=FOREVER))

    def awaits_repair_from(self) -> int:
        return min(self.spoiled_from(), min(map(min, self.late.values()), default=FOREVER))

    def repaired(self) -> None:
        self.late, self.spoiled, self.spoiled_whole = {}, {}, FOREVER
        self.inherited, self.has_unknown_tracks = {}, False

    def sweep(self) -> None:
        """Evict what has expired under idle keys, and forget the keys that then hold nothing."""
        # While late events are being detected, their deadlines are still to come.
        horizon = min(self.firing.frontier - self.slack, self.firing.time)
        remembers = self.has_tracks  # Replay needs to know where each track began.
        for keyspace in self.keyspaces.values():
            forgotten = []
            for partition in keyspace.values():
                for holder in tuple(partition) if partition else ():
                    if (needed_until := holder.evict(partition, horizon)) is not None:
                        partition.changed = True
                        if needed_until > partition.seen:
                            partition.seen, partition.seen_id = needed_until, FOREVER
                if not partition and partition.seen < horizon and not remembers:
                    forgotten.append(partition)
            for partition in forgotten:
                if partition.seen > self.floor:
                    self.floor = partition.seen
                self.firing.emptied.add(partition.bucket)
                del keyspace[partition.key]

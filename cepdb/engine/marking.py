"""Where tokens are kept: by family of rules, then by key, then by place.

Keys never affect each other. So an event that is late for the whole feed is in order for its own key, unless
something of that key was seen, evicted or decided after its time. Then it goes to the family's arrears.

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

from cepdb.engine.arrears import Arrears
from cepdb.engine.values import FOREVER, Key

if TYPE_CHECKING:
    from cepdb.engine.firing import Firing, Holder
    from cepdb.engine.report import Report
    from cepdb.engine.versions import Version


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
            self.family.arrears.take(partition, time)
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
    follows_matches: bool = False
    """Whether a fence's reports are another rule's matches."""
    can_patch: bool = False
    """Whether it is replayed by key, and the effect of a late event dies out."""

    def __post_init__(self) -> None:
        self.arrears = Arrears(self)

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
    def total_reach(self) -> int:
        """How far back events, tracks aside, can matter to any of its rules."""
        return sum(map(self.reach, {report.depth for report in self.reports}))

    def needs_from(self, time: int) -> int:
        """The oldest events, tracks aside, that can matter to what is decided from `time` on."""
        return max(-FOREVER, time - self.total_reach)

    def can_replay(self, time: int, first: int = -FOREVER) -> bool:
        """Whether retention has left what a replay from `time` needs, for a key that held nothing before `first`."""
        if (pruned := self.firing.pruned_until) is None:
            return True
        longest_quiet = max((report.keep for report in self.reports), default=0)
        return max(first, min(self.needs_from(time), time - longest_quiet)) > pruned

    def tokens_by_version(self) -> Counter[int]:
        held: Counter[Holder] = Counter()
        for partition in self.partitions():
            for holder in partition:
                held[holder] += holder.size(partition)
        tokens: Counter[int] = Counter()
        for holder, count in held.items():
            tokens.update(dict.fromkeys(holder.versions, count))
        return tokens

    def sweep(self) -> None:
        """Evict what has expired under idle keys, and forget the keys that then hold nothing."""
        # While late events are being detected, their deadlines are still to come.
        horizon = min(self.firing.frontier - self.slack, self.firing.time)
        keeps_keys = self.has_tracks  # Replay needs to know where each track began.
        for keyspace in self.keyspaces.values():
            forgotten = []
            for partition in keyspace.values():
                for holder in tuple(partition) if partition else ():
                    if (needed_until := holder.evict(partition, horizon)) is not None:
                        partition.changed = True
                        if needed_until > partition.seen:
                            partition.seen, partition.seen_id = needed_until, FOREVER
                if not partition and partition.seen < horizon and not keeps_keys:
                    forgotten.append(partition)
            for partition in forgotten:
                if partition.seen > self.floor:
                    self.floor = partition.seen
                self.firing.emptied.add(partition.bucket)
                del keyspace[partition.key]

"""Where tokens are kept: by family of rules, then by key, then by operator.

Keys never affect each other. So an event that is late for the whole feed is in order for its own key, unless
something of that key was seen, evicted or decided after its time. Then it is left to repair.

Every change to a partition must keep three things true:
- its state is what its events up to `seen` give, so an event after `seen` needs nothing else;
- a replay that starts after `watermark` needs no event of the key before `first`;
- from its last snapshot until `changing_since`, its state stayed as it was.
A key with no partition counts as empty, and as last seen at its keyspace's `watermark`. Raising `seen` or a watermark
is always safe, and only costs a replay, so long as it does not pass a deadline that has not fired.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from cepdb.engine.model.moment import Moment
from cepdb.engine.model.values import FOREVER, Key
from cepdb.net.model import spelling
from cepdb.net.specs import KeySpec

WHOLE = ""
"""The name of the keyspace of what has no key. Its only key is ()."""
CONTEXT = "context"
"""The name of the keyspace in which events learn of other keys' events, before the rest of a rule sees them.

WHOLE would not do. A rule may end there too, with keyed operators in between, and a replay cannot plan a cycle.
"""
CONTEXT_KEY = ((),)
SOLE_KEYS: dict[str, Key] = {WHOLE: (), CONTEXT: CONTEXT_KEY}
"""No event has either, so a stored state's key tells which of a version's keyspaces it belongs to."""
_UNCHANGED = nullcontext()


class Partition(dict[Any, Any]):
    """The marking of one key: the state of each operator that has any for it."""

    __slots__ = (
        *("changing_since", "first", "is_changed", "is_saved"),
        *("key", "seen", "seen_id", "suspended_at", "until_snapshot", "watermark"),
    )

    def __init__(self, key: Key, first: int, watermark: int) -> None:
        self.key = key
        self.first = first
        self.watermark = watermark
        """The key held nothing from this time until its event at `first`."""
        self.seen = watermark
        self.seen_id = FOREVER
        """Its last event, deadline or eviction. `seen` is FOREVER while the key is suspended."""
        self.suspended_at = (0, 0)
        """What those two were before that."""
        self.is_changed = self.is_saved = False
        self.changing_since = FOREVER
        self.until_snapshot = 0
        """In events and deadlines. It is 0 until the key has been seen to hold something that a snapshot lacks."""

    def decided(self) -> int:
        """Its deadlines up to this time have fired."""
        return self.seen if self.seen_id == FOREVER else self.seen - 1

    def raise_seen(self, time: int, event_id: int = FOREVER) -> None:
        if time > self.seen or (time == self.seen and event_id > self.seen_id):
            self.seen, self.seen_id = time, event_id

    def as_it_was(self) -> AbstractContextManager[None]:
        """Give a suspended key, for a moment, the position that goes with its state."""
        return self._unsuspended() if self.seen == FOREVER else _UNCHANGED

    @contextmanager
    def _unsuspended(self) -> Iterator[None]:
        position = self.seen, self.seen_id
        self.seen, self.seen_id = self.suspended_at
        yield
        self.seen, self.seen_id = position

    def evict(self, horizon: int) -> bool:
        """Drop what nothing after `horizon` can use. Returns whether there was any."""
        has_evicted = False
        for operator in tuple(self):
            if (needed_until := operator.evict(self, horizon)) is not None:
                has_evicted = True
                if needed_until > self.seen:
                    self.seen, self.seen_id = needed_until, FOREVER
        return has_evicted

    @property
    def needs_snapshot(self) -> bool:
        """A key that has only ever been empty since its last snapshot needs none, however many events it had."""
        return self.until_snapshot > 0 or (self.changing_since < FOREVER and bool(self))


class Keyspace(dict[Key, Partition]):
    """The partitions of the operators in a family that are keyed alike."""

    __slots__ = (
        *("_passing", "changed", "forgotten", "gate", "is_stateless", "moment"),
        *("name", "on_late", "on_snapshot_due", "owns", "watermark"),
    )

    def __init__(self, name: str, moment: Moment) -> None:
        self.name = name
        self.moment = moment
        self.on_late: Callable[[Partition, int], None] = lambda partition, time: None
        self.on_snapshot_due: Callable[[Partition, int], None] | None = None
        """Unless None, it is called before a key's event or deadline whenever `until_snapshot` has run down."""
        self.watermark = -FOREVER
        """The keys that were forgotten were last seen at or before this."""
        self.gate: Keyspace | None = None
        """In a family that cannot be replayed by key, where lateness is judged for all of it."""
        self.owns: Callable[[Key], bool] | None = None
        """Which keys to detect, if not all: a shard's, or those being replayed."""
        self.is_stateless = False
        self.changed: set[Key] = set()
        self.forgotten: set[Key] = set()
        """Since the last save: the keys whose partitions have changed, and the saved ones that are gone."""
        self._passing = Partition((), 0, 0)

    def admit(self, key: Key, time: int) -> Partition | None:
        """The partition in which the present moment may fire, or None if it is late for the key or not ours."""
        if self.gate is not None and self.gate.admit((), time) is None:
            return None
        partition = self.get(key)
        if partition is None:
            if self.owns is not None and not self.owns(key):
                return None
            partition = self[key] = Partition(key, time, self.watermark)
        order = self.moment.id
        if time <= partition.seen and (time < partition.seen or order < partition.seen_id):
            self.on_late(partition, time)
            return None
        if self.on_snapshot_due is not None:
            if partition.until_snapshot <= 1:
                self.on_snapshot_due(partition, time)
            elif order != partition.seen_id or time != partition.seen:  # A moment counts once, however many it fires.
                partition.until_snapshot -= 1
        partition.seen = time
        partition.seen_id = order
        if not partition.is_changed:
            partition.is_changed = True
            self.changed.add(key)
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

    def touch(self, partition: Partition, time: int | None = None) -> None:
        """Note a change that did not follow `admit`. With a time, it is one that the next snapshot must account for."""
        partition.is_changed = True
        self.changed.add(partition.key)
        if time is not None and self.on_snapshot_due is not None:
            partition.changing_since = min(partition.changing_since, time)
            partition.until_snapshot = partition.until_snapshot or 1

    def has(self, key: Key) -> bool:
        """Whether the key is ours to detect."""
        return self.owns is None or self.owns(key)

    def partition(self, key: Key, first: int) -> Partition:
        """The key's partition, which begins at `first` if it has none."""
        if (partition := self.get(key)) is None:
            partition = self[key] = Partition(key, first, self.watermark)
        return partition

    def forget(self, keys: list[Key]) -> None:
        for key in keys:
            if self.pop(key).is_saved:
                self.forgotten.add(key)
        self.changed.difference_update(keys)


def keyspace_name(key: KeySpec | None) -> str:
    """Keys can meet only if they have the same PER, or if equalities made them and they are of one size."""
    return WHOLE if key is None else spelling(key["paths"]) if key["per"] else f"={len(key['paths'])}"


def sole_key(key: Key) -> Key:
    """The key, if it is the only one of its keyspace. None for the keys that events have."""
    return key if key in ((), CONTEXT_KEY) else None

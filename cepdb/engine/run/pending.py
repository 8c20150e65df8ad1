"""The repairs that a family is waiting for.

A late event is left out of the running net until it is replayed. If the key's tokens would owe nothing to it, the key
goes on being detected. Otherwise the key is *suspended*: its newer events wait too, so that it reports nothing that
would have to be retracted.

A version is *behind* when all its keys must be replayed: it is new, or was stopped, or the clock was set back. It
reports nothing until it has caught up, and the others go on.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from cepdb.engine.model.match import Match
from cepdb.engine.model.values import FOREVER, SECOND, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.run.causes import Causes
from cepdb.engine.run.family import Family
from cepdb.engine.state.partition import Partition

_MOST_SLACK = 3600 * SECOND
_MOST_PATCHED = 100
"""A key with more late events than this is being loaded in bulk, and one replay to the present does for all."""


class Behind(NamedTuple):
    state_from: int
    """From what time its state must be worked out again."""
    results_from: int
    """And from what time its stored matches may be wrong. Before that, a replay leaves them alone."""
    recomputes: bool = False
    """Whether that is because of a recompute, its own or that of a rule which it uses."""

    @classmethod
    def at(cls, time: int, recomputes: bool = False) -> Behind:
        return cls(time, time, recomputes)

    def merged(self, other: Behind | None) -> Behind:
        if other is None:
            return self
        return Behind(min(self[0], other[0]), min(self[1], other[1]), self.recomputes or other.recomputes)

    @staticmethod
    def merge(*maps: Mapping[int, Behind]) -> dict[int, Behind]:
        """Each version from the earliest times that any of some maps has for it."""
        found: dict[int, Behind] = {}
        for behind in maps:
            found |= {version: times.merged(found.get(version)) for version, times in behind.items()}
        return found


class Pending:
    def __init__(self, family: Family) -> None:
        self.family, self._moment = family, family.moment
        self.late: dict[Key, set[int]] = {}
        """For each key, the times from which it must be replayed."""
        self.origins: dict[Key, int] = {}
        """For each key whose replays have not found the end of an effect yet, when that effect began."""
        self.suspended: dict[Key, int] = {}
        """For each suspended key, from what time its events may have been held back."""
        self.behind: dict[int, Behind] = {}
        """By version."""
        self.withheld: list[Match] = []
        """The starts that a recompute has found, of episodes that may still be open. They are not stored yet."""
        self.causes = Causes(family.members.by_key)
        self.corrected_until = -FOREVER
        """The latest time of a corrected event. As it was, no rule may have read it, so it can be past the frontier."""
        self.setbacks = 0
        """How often old events have set those versions back. Each doubles their turns, so that they do catch up."""
        self.pruned_until: int | None = None
        """What retention had removed when the first late event came. It removes no more while a repair is pending."""
        self._passed_over: tuple[int, int] | None = None
        """The last event that was, since one may reach several transitions."""
        for keyspace in family.keyspaces.values():
            keyspace.on_late = self.take_late

    def __bool__(self) -> bool:
        return bool(self.late or self.behind)

    def by_version(self) -> dict[int, Behind]:
        """What would put the family's versions right if its late keys were not known."""
        withheld = [{start.version: Behind.at(start.ended, recomputes=True)} for start in self.withheld]
        if not self.late:
            return Behind.merge(self.behind, *withheld)
        earliest = min(map(min, self.late.values()))
        return Behind.merge(self.behind, *withheld, {v.id: Behind.at(earliest) for v in self.family.all_versions})

    def take_corrected(self, key: Key, event_id: int, time: int) -> bool:
        """Note that an event which a key had or has was corrected. Returns False if it cannot be repaired."""
        moment, partition = self._moment, self.family.home.partition(key, time)
        if self._lacks_history(partition, time):
            return False
        self.causes.note(key, event_id, time, is_corrected=True)
        self.corrected_until = max(self.corrected_until, time)
        if self.behind:
            self.set_back(time)
        if time >= self.suspended.get(key, FOREVER):  # As are most of a bulk change.
            return True
        partition.raise_seen(min(time, moment.frontier), 0)  # The rules' tests may have turned it away as it was.
        moment.id = event_id
        if self.family.home.is_stateless:  # Its other events owe nothing to this one, so they need not wait.
            self.note_late(partition, time)
        else:
            self.take_late(partition, time)
        return True

    def take_new_beginning(self, event_id: int, time: int) -> None:
        """Note that the earliest event, of whatever type, is gone. A silence without PER was counted from it."""
        matters = self.family.home.has(()) and any(op.counts_from_earliest for op in self.family.operators)
        before = time - 1  # A snapshot of then shows it waiting already.
        if matters and self.take_corrected((), event_id, before):
            self.suspend((), min(self.late[()]))

    def take_late(self, partition: Partition, time: int) -> None:
        """Note an event that the running net has turned away, and suspend its key if the event may matter to it now."""
        family, pruned = self.family, self._moment.pruned_until
        partition = partition if family.members.by_key else family.home.partition((), time)
        if not self.note_late(partition, time):
            return
        is_since_snapshot = partition.needs_snapshot and time >= partition.changing_since
        has_history = pruned is None or (is_since_snapshot and partition.changing_since - family.window > pruned)
        if family.has_snapshots and not has_history:  # Hold back no event for a repair that may prove impossible.
            return
        late, settled = self.late[partition.key], self.settled_until(partition)
        if len(late) > _MOST_PATCHED:
            self.suspend(partition.key, min(late))
        elif is_since_snapshot or time + family.window >= settled:
            self.suspend(partition.key, min(time, settled))

    def note_late(self, partition: Partition, time: int) -> bool:
        """Returns False if the event will be replayed anyway, or cannot be since retention has removed its window."""
        family, moment = self.family, self._moment
        if time >= self.suspended.get(partition.key, FOREVER):
            if time < partition.suspended_at[0] and moment.id < FOREVER:
                self.causes.note(partition.key, moment.id, time)
            return False
        if self._lacks_history(partition, time):
            moment.passed_over += (time, moment.id) != self._passed_over
            self._passed_over = time, moment.id
            return False
        if moment.id < FOREVER:
            self.causes.note(partition.key, moment.id, time)
        # Later replays of the key must read the event, and idle keys must stay long enough for others as late.
        partition.first = _first(partition, time)
        partition.watermark = -FOREVER if partition.first == -FOREVER else partition.watermark
        family.slack = min(_MOST_SLACK, max(family.slack, 2 * (moment.frontier - time)))
        family.home.touch(partition)
        if not self.late:
            self.pruned_until = moment.pruned_until
        self.late.setdefault(partition.key, set()).add(time)
        return True

    def _lacks_history(self, partition: Partition, time: int) -> bool:
        family, pruned = self.family, self._moment.pruned_until
        if pruned is None:
            return False
        return (time if family.has_snapshots else max(_first(partition, time), time - family.window)) <= pruned

    def settled_until(self, partition: Partition) -> int:
        """Nothing that is still to happen to a key, but for late events, happens before this time."""
        seen = FOREVER if self.family.home.is_stateless else partition.seen
        # `seen` may have been raised past the present, and then says nothing of the deadlines in between.
        return min(self._moment.frontier, self.suspended.get(partition.key, seen))

    def suspend(self, key: Key, since: int) -> None:
        if (partition := self.family.home.partition(key, since)).seen != FOREVER:
            partition.suspended_at, partition.seen = (partition.seen, partition.seen_id), FOREVER
        self.suspended[key], partition.first = since, min(partition.first, since)  # Any event from then on may wait.
        self.late[key] = {since, *(time for time in self.late.get(key, ()) if time < since)}

    def leave(self, key: Key, times: Collection[int]) -> None:
        """Say from what times a key is still to be replayed. With none, it goes on being detected."""
        if self.origins.pop(key, None) is not None and times:  # Any of them may be where a replay left off.
            self.origins[key] = min(times)
        self.late[key] = set(times)
        if not times:
            del self.late[key]
            if self.suspended.pop(key, None) is not None:
                partition = self.family.home[key]
                partition.seen, partition.seen_id = partition.suspended_at

    def supersede(self, key: Key, until: int) -> None:
        """A replay on its way to the present has got as far as a time. Up to there, its snapshots are the state."""
        family = self.family
        self.suspend(key, until + 1)
        for partition in [family.home[key]] if family.members.by_key else family.partitions():
            with partition.as_it_was():
                if partition.seen <= until:
                    partition.changing_since, partition.until_snapshot = FOREVER, 0

    def fall_behind(self, behind: Mapping[int, Behind]) -> None:
        """Have some versions replayed for every key, with those that share their tokens or use their matches."""
        family = self.family
        for version in family.all_versions:
            for times in (behind[number] for number in version.ids if number in behind):
                if version in family.versions:
                    self._add([version], times)
                elif times.state_from <= version.ends_at:  # It is retired, and so in no live stage: take all.
                    self._add([version, *family.versions], times)
        # Twice, since a version can fall behind in a stage that comes after one of its users' stages.
        for stage in family.stages * 2:
            for maker in (version for source in stage.inputs for version in source.versions):
                if times_of_maker := self.behind.get(maker.id):
                    self._add(stage.versions, Behind.at(times_of_maker.results_from, times_of_maker.recomputes))
            for version in stage.versions:
                if version.id in self.behind:
                    self._add(stage.versions, self.behind[version.id])
        self._add_retired()
        family.mute(self.behind)

    def set_back(self, time: int) -> None:
        """An event has come for a time that a version which is behind may have got past. It is muted, and missed it."""
        self.setbacks += any(time < times.state_from for times in self.behind.values())
        self.behind.update({version: times.merged(Behind.at(time)) for version, times in self.behind.items()})
        self._add_retired()

    def _add_retired(self) -> None:
        """A retired version is in no live stage, but falls behind with those that it needs."""
        members = self.family.members
        for version in members.retired if self.behind else []:
            for times in (self.behind[other] for other in members.needs[version.id] if other in self.behind):
                wanted = Behind.at(times.results_from, times.recomputes).merged(self.behind.get(version.id))
                if times.results_from <= version.ends_at and wanted != self.behind.get(version.id):
                    self.fall_behind({version.id: wanted})

    def _add(self, versions: Iterable[Version], times: Behind) -> None:
        for version in versions:
            self.behind[version.id] = times.merged(self.behind.get(version.id))


def _first(partition: Partition, time: int) -> int:
    """What `Partition.first` is once the key has an event at some time."""
    return min(partition.first, time) if time > partition.watermark else -FOREVER

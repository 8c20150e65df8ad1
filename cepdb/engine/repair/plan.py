"""Which stretch of time a replay reads, where it loads snapshots, and where it compares with them.

For a late event at 10:07, under a rule with a window of 5 minutes that feeds an episode rule:

    the windowed stage   reads from 09:55 ──────────────────── passes the change on until 10:12
    the episode's stage        loads a snapshot at 10:00 ────────── compares with the one of 10:20
    the stretch          begin 09:55            start 10:07                         end 10:20

Going back through the stages gives `begin`, and going forward gives `end`. A stretch that gets as far as what is still
going on runs to the present.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from cepdb.engine.model.values import FOREVER, SECOND, Key
from cepdb.engine.repair.stores import EVERY_KEY, Around, SnapshotStore
from cepdb.engine.run.family import Family
from cepdb.engine.run.stages import Stage, longest_window
from cepdb.engine.run.stored import Stored, stored_state
from cepdb.engine.state.partition import SOLE_KEYS
from cepdb.space import Space

NEAR = 300 * SECOND
"""Late events this close to each other, or to the present, are not worth a replay each."""
_FURTHER = 3
"""An effect that has not ended is next looked for this many times as far on as it has lasted."""


class Task(NamedTuple):
    """What is to be put right for one key, or for EVERY_KEY."""

    key: Key
    late: Sequence[int]
    """The times from which it is wrong, in order."""
    settled: int = -FOREVER
    """Only a stretch that ends before this leaves the live state as it is."""
    origin: int = FOREVER
    """If it follows on from an earlier replay, where that started."""
    first: int = -FOREVER
    """The key has no event that matters before this."""
    last: int = FOREVER
    """Nor any after this."""


class Point(NamedTuple):
    """A stage's stored state for a key, just before a time."""

    stage: Stage
    key: Key
    time: int
    rows: list[Stored]


@dataclass(eq=False)
class Stretch:
    task: Task
    end: int = FOREVER
    """The last time that it reads and decides, or FOREVER."""
    differs: bool = False
    """Whether the effect has not been seen to be over at its end."""
    is_cut_short: bool = False
    """Whether it should have run to the present, and the next turn must."""
    bases: dict[Stage, int] = field(default_factory=dict)
    """For each stage that it needs, from when that must have its input."""
    loads: list[Point] = field(default_factory=list)
    checks: list[Point] = field(default_factory=list)
    lacks_history: bool = False
    """Whether retention has removed events that it needs."""
    trusted_from: dict[Key, int] = field(default_factory=dict)
    """The keys that it therefore takes up at a later snapshot. It decides nothing for them before that."""

    @property
    def start(self) -> int:
        return self.task.late[0]

    @property
    def begin(self) -> int:
        return max(min([self.start, *self.bases.values()]), self.task.first)


@dataclass
class Planner:
    stages: Sequence[Stage]
    """Those of the replay, each after its inputs."""
    targets: Mapping[Stage, int]
    """The stages that are to be put right, each from some time at the earliest. The others only feed them."""
    family: Family
    """The live one."""
    snapshots: SnapshotStore
    pruned_until: int
    space: Space
    of_live_state: list[Stored] = field(default_factory=list)
    """The snapshots that it made of live keys, to start from."""

    def plan(self, tasks: Sequence[Task]) -> list[Stretch]:
        """A stretch for each cluster of a key's late events, in order."""
        stretches: list[Stretch] = []
        gap = max(longest_window(self.stages), NEAR)
        for task in tasks:
            starts = [k for k, time in enumerate(task.late) if not k or time - task.late[k - 1] > gap]
            for first, last in pairwise([*starts, len(task.late)]):
                origin = FOREVER if first else task.origin
                stretches.append(Stretch(task._replace(late=task.late[first:last], origin=origin)))
        for stage in reversed(self.stages):
            self._look_back(stage, stretches)
        changed = {s: dict[Stage, int]() for s in stretches if s.task.late[-1] + NEAR < s.task.settled}
        for stage in self.stages:
            self._look_ahead(stage, changed)
        for stretch, until in changed.items():
            stretch.end = max([stretch.task.late[-1], *until.values()])
        for stretch in stretches:
            if stretch.end >= stretch.task.settled:
                stretch.end, stretch.checks = FOREVER, []
        return stretches

    def _look_back(self, stage: Stage, stretches: list[Stretch]) -> None:
        users = [user for user in self.stages if stage in user.inputs]
        asked: list[tuple[Stretch, Key, int]] = []
        for stretch in stretches:
            needs = [stretch.bases.get(user, FOREVER) for user in users]
            need = min([max(stretch.start, self.targets.get(stage, FOREVER)), *needs])
            if need == FOREVER or need > stage.ends_at:
                continue
            stretch.bases[stage] = need if stage.has_snapshots else max(-FOREVER, need - stage.window)
            if stage.has_snapshots:
                asked += [(stretch, key, need) for key in self._keys(stage, stretch.task.key)]
                if stretch.task.key is EVERY_KEY and _lacks_snapshots(stage, need):
                    stretch.bases[stage] = -FOREVER
            stretch.lacks_history |= max(stretch.bases[stage], stretch.task.first) <= self.pruned_until
        found = self._around(stage, [(key, max(need, self.pruned_until + 1)) for _, key, need in asked])
        starts = []
        for (stretch, key, need), (before, after) in zip(asked, found, strict=True):
            valid_from = before[0].ended + 1 if before else -FOREVER
            changed_from = -FOREVER if _lacks_snapshots(stage, need) else after[0].started if after else need
            read_from = max(valid_from, min(need, changed_from))
            stretch.lacks_history |= read_from <= self.pruned_until
            if after and max(valid_from, after[0].started) <= self.pruned_until:
                stretch.lacks_history, before = True, after
                moment = self.family.moment  # After a rewind, that snapshot may be of a time that is yet to come.
                valid_from = read_from = min(after[0].ended, max(moment.clock, moment.frontier)) + 1
            if valid_from > need:
                stretch.trusted_from[key] = max(valid_from, stretch.trusted_from.get(key, valid_from))
            stretch.bases[stage] = min(stretch.bases[stage], read_from)
            starts.append((stretch, key, valid_from, before))
        for stretch, key, valid_from, before in starts:
            stretch.loads.append(Point(stage, key, max(valid_from, stretch.bases[stage]), before))

    def _look_ahead(self, stage: Stage, changed: dict[Stretch, dict[Stage, int]]) -> None:
        """Note until when the stage's output may differ, if all its checks hold."""
        asked: list[tuple[Stretch, Key, int]] = []
        for stretch, until in changed.items():
            if stage not in stretch.bases:
                continue
            task = stretch.task
            of_inputs = (until.get(source, -FOREVER) for source in stage.inputs)
            time = max([task.late[-1], *of_inputs]) + stage.window
            if not stage.has_snapshots:
                until[stage] = min(time, stage.ends_at)
            elif time >= task.settled or (task.key is EVERY_KEY and stage.keyspace.name not in SOLE_KEYS):
                until[stage] = FOREVER  # The keys' snapshots are of different times, so no one check does for all.
            else:
                time += _FURTHER * max(0, stretch.start - task.origin)
                if _lacks_snapshots(stage, time):
                    time = max(stage.starts_at, *(version.snapshots_from for version in stage.versions)) + 1
                asked.append((stretch, SOLE_KEYS.get(stage.keyspace.name, task.key), min(time, task.settled)))
        found = self._around(stage, [(key, time) for _, key, time in asked])
        # A replay that left off has stored a snapshot of the new course, which says nothing of the old one.
        half_done = {stretch.task.key for stretch in changed if stretch.task.origin < FOREVER}
        for (stretch, key, time), (before, after) in zip(asked, found, strict=True):
            was_empty = stretch.task.key not in half_done and all(row.is_empty for row in before)
            if was_empty and not (after and after[0].started <= time + NEAR):
                time, after = time + NEAR, []  # The key was empty then, and should be so again.
            else:
                time = after[0].ended if after else FOREVER
            changed[stretch][stage] = min(time, stage.ends_at)
            if time < stage.ends_at:
                stretch.checks.append(Point(stage, key, time + 1, after))

    def _keys(self, stage: Stage, key: Key) -> list[Key]:
        if stage.keyspace.name in SOLE_KEYS:
            return [SOLE_KEYS[stage.keyspace.name]]
        if key is not EVERY_KEY:
            return [key]
        keys = {*self.snapshots.keys(stage.ids), *self.family.keyspaces.get(stage.keyspace.name, ())}
        return list(filter(self.family.home.has, keys.difference(SOLE_KEYS.values())))

    def _around(self, stage: Stage, asked: list[tuple[Key, int]]) -> list[Around]:
        """The snapshots on each side of some times. A live key that has changed since its last counts as one more."""
        found = list(self.snapshots.around(stage.ids, asked)) if asked else []
        live = next((live for live in self.family.stages if live.stands_for(stage)), None)
        if live is None or not self.family.moment.muted.isdisjoint(live.running_ids):
            return found
        for position, (key, time) in enumerate(asked):
            partition = live.keyspace.get(key)
            if found[position].after or partition is None or not partition.needs_snapshot:
                continue
            with partition.as_it_was():
                # The live key lacks the state of a retired version that shared the stage.
                is_whole = all(version in live.versions or version.ends_at < time for version in stage.versions)
                is_before = is_whole and partition.seen < time
                if is_before or partition.changing_since <= self.pruned_until:
                    rows = stored_state(live, partition, self.family.moment.seq, self.space)
                    self.of_live_state += rows if is_before and stage in self.targets else []
                else:  # Only its times are of use: a stretch that gets this far runs to the present.
                    rows = [Stored([], key, partition.changing_since, FOREVER, b"", b"")]
            found[position] = Around(rows, []) if is_before else Around(found[position].before, rows)
        return found


def _lacks_snapshots(stage: Stage, time: int) -> bool:
    """Whether the stage has state at a time of which no snapshot tells, so that only all the history gives it."""
    return any(
        time <= version.snapshots_from or time <= min(stage.starts_at, version.first_defined)
        for version in stage.versions
    )

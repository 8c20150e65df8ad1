"""One turn of repair: replaying what is pending, and writing the difference. It belongs in one transaction."""

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence

from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.repair.difference import Difference
from cepdb.engine.repair.handover import hand_over
from cepdb.engine.repair.plan import Stretch, Task
from cepdb.engine.repair.replay import Replay
from cepdb.engine.repair.stores import EVERY_KEY, Stores
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.family import Family
from cepdb.engine.run.pending import Behind, Pending

_FURTHER_REPLAYS = 3
"""When time is up, so many more are spent on the keys that have a report whose partner may be just ahead."""


class Repair:
    def __init__(self, engine: Engine, stores: Stores, pruned_until: int | None) -> None:
        self._engine, self._stores, self._pruned_until = engine, stores, pruned_until
        self._differences: dict[Pending, Difference] = {}

    @property
    def added(self) -> int:
        return sum(difference.added for difference in self._differences.values())

    @property
    def retracted(self) -> int:
        return sum(difference.retracted for difference in self._differences.values())

    def run(self, has_time: Callable[[], bool] = lambda: True) -> None:
        """Until nothing is pending, or time is up. It does one replay of each kind in any case."""
        pendings = self._engine.pending.values()
        while True:
            for pending in pendings:
                if pending.late:
                    self._repair_keys(pending, list(pending.late))
            for pending in pendings:
                if pending.behind and not self._engine.stopped:
                    self._catch_up(pending)
                    if not has_time():
                        break
            if self._engine.stopped or not any(pendings) or not has_time():
                break
        for pending, difference in self._differences.items():
            for _ in range(0 if self._engine.stopped else _FURTHER_REPLAYS):
                held = difference.keys
                keys = [k for k in pending.origins if held and (k in held or k == ()) and k not in pending.suspended]
                if keys:
                    self._repair_keys(pending, keys)
            difference.flush()
            if not pending.behind:
                pending.causes.keep_only(pending.late)

    def take_snapshots(self, time: int, keys: Sequence[tuple[Sequence[int], Key]]) -> None:
        """Work out the state that some versions had for some keys at a time."""
        for family in self._engine.families:
            targets = {number: -FOREVER for version in family.all_versions for number in version.ids}
            wanted = {key for versions, key in keys if not targets.keys().isdisjoint(versions)}
            if wanted and family.has_snapshots:
                tasks = [Task(key, [time]) for key in (wanted if family.members.by_key else [EVERY_KEY])]
                replay, stretches = self._plan(family, family.all_versions, targets, tasks, self._pruned_until)
                for stretch in stretches:
                    stretch.end = time
                if replay.by_key or not family.members.by_key:
                    deque(replay.run(stretches), maxlen=0)

    def _repair_keys(self, pending: Pending, keys: list[Key]) -> None:
        """Replay one stretch for each of some keys that have late events."""
        family = pending.family
        family.settle_keys(keys)  # Their tasks are made from their partitions.
        earliest = min(map(min, pending.late.values()))
        pending.set_back(earliest)
        versions = [v for v in family.all_versions if v.id not in pending.behind]
        tasks = [_task(pending, key) for key in keys]
        targets = {version.id: -FOREVER for version in versions}
        replay, stretches = self._plan(family, versions, targets, tasks, pending.pruned_until)
        self._difference(pending)
        if not replay.targets or (family.members.by_key and not replay.by_key):
            # The late events' keys say nothing of a version that had another key.
            pending.fall_behind({version.id: Behind.at(earliest) for version in versions})
            for key in list(pending.late):
                pending.leave(key, [])
            return
        possible = []
        for stretch in stretches:
            # It is not given up once events have been held back for it, or a part of its effect has been written.
            is_begun = stretch.task.origin < FOREVER or pending.suspended.get(_key(stretch), FOREVER) <= stretch.start
            if is_begun or not stretch.lacks_history:
                possible.append(stretch)
            else:  # Its first late event is passed over, or in a bulk load the first few.
                count = 1 + len(stretch.task.late) // 16
                corrected = pending.causes.count_corrected(_key(stretch), stretch.task.late[:count])
                self._engine.moment.passed_over += count - corrected
                self._engine.moment.passed_over_corrections += corrected
                pending.leave(_key(stretch), pending.late[_key(stretch)] - {*stretch.task.late[:count]})
        if not possible:
            return
        self._replay(family, replay, possible, dict.fromkeys(replay.engine.versions, earliest))
        for stretch in reversed(replay.stretches):
            _note_progress(pending, stretch)
        hand_over(replay, self._engine, family)

    def _catch_up(self, pending: Pending) -> None:
        """Replay every key of the versions that are behind, for one turn."""
        engine, family, behind = self._engine, pending.family, pending.behind
        versions = _with_inputs(engine, family, [version for version in family.all_versions if version.id in behind])
        targets = {number: times.state_from for number, times in behind.items()}
        task = Task(EVERY_KEY, [min(targets.values())])
        replay, (stretch,) = self._plan(family, versions, targets, [task], self._pruned_until)
        if replay.targets:
            since = {v: behind[v.id].results_from for v in replay.engine.versions if v.id in behind}
            self._replay(family, replay, [stretch], _silenced(replay, since) | since)
            hand_over(replay, engine, family)
        self._difference(pending).flush(is_at_present=stretch.end == FOREVER)
        if stretch.end == FOREVER:
            engine.moment.muted -= behind.keys() - engine.stopped.keys()
            behind.clear()
            pending.setbacks = 0
        for number, times in behind.items():
            results_from = min(times.results_from, engine.clock + 1)  # It is muted for all that is decided meanwhile.
            after = stretch.end + 1
            behind[number] = Behind(max(times.state_from, after), max(results_from, after), times.recomputes)
        # Nobody is waiting for a rule that is paused or dropped. It goes on if it is resumed.
        running = [version.id for version in family.versions if version.id in behind and not version.stopped]
        engine.moment.stop([number for number in running if number in engine.moment.limits.unwanted], "")

    def _difference(self, pending: Pending) -> Difference:
        if pending not in self._differences:
            self._differences[pending] = Difference(self._engine, self._stores, pending)
        return self._differences[pending]

    def _plan(
        self, family: Family, versions: list[Version], targets: Mapping[int, int], tasks: list[Task], pruned: int | None
    ) -> tuple[Replay, list[Stretch]]:
        """It leaves out the retired versions whose time was over before it begins."""
        keys = None if tasks[0].key is EVERY_KEY else {task.key for task in tasks}
        if keys is None:
            family.settle()
        else:
            family.settle_keys(keys)
        self._stores.snapshots.add(family.snapshots.hand_out(keys))
        begin = min(task.late[0] for task in tasks)
        while True:
            needed = [v for v in versions if not v.stopped and (v.ends_at >= begin or v in family.versions)]
            replay = Replay(self._engine, family, needed, targets, self._stores)
            if any(version not in family.versions for version in needed):  # The live keys know nothing of its events.
                tasks = [task._replace(first=-FOREVER, last=FOREVER) for task in tasks]
            stretches = replay.plan(tasks, pruned)
            begin = min(stretch.begin for stretch in stretches)
            if all(version in needed or version.stopped or version.ends_at < begin for version in versions):
                return replay, stretches

    def _replay(self, family: Family, replay: Replay, stretches: Sequence[Stretch], since: dict[Version, int]) -> None:
        for version, time in since.items():
            # What retention has removed must not be found again in the few events that it spared.
            if self._pruned_until is not None and version.view.since is None and stretches[0].task.key is EVERY_KEY:
                since[version] = max(time, self._pruned_until + 1)
        # A dropped rule's last version may still be running. Otherwise it is replayed only to feed others.
        since = {v: time for v, time in since.items() if v in family.versions or not v.is_dropped}
        self._difference(self._engine.pending[family]).compare(replay, replay.run(stretches), since)
        for version in since:
            if version.id in replay.engine.stopped:
                self._engine.moment.stop([version.id], replay.engine.stopped[version.id])


def _task(pending: Pending, key: Key) -> Task:
    family, late = pending.family, sorted(pending.late[key])
    partition = family.home.partition(key, late[0])
    task = Task(key, late, pending.settled_until(partition), pending.origins.get(key, FOREVER))
    if not family.members.by_key:
        return task._replace(key=EVERY_KEY)
    if family.home.is_stateless:
        return task
    is_first_known = partition.watermark < late[0] and not family.has_snapshots
    last = max(late[-1], min(partition.seen, max(family.moment.frontier, pending.corrected_until)))
    return task._replace(first=partition.first if is_first_known else -FOREVER, last=last)


def _key(stretch: Stretch) -> Key:
    """The one under which it is pending."""
    return () if stretch.task.key is EVERY_KEY else stretch.task.key


def _note_progress(pending: Pending, stretch: Stretch) -> None:
    """Of a key's stretches, the last comes first."""
    key, task, after = _key(stretch), stretch.task, stretch.end + 1
    times = pending.late.get(key, set())
    left = {time for time in times if time < stretch.start}
    if stretch.end == FOREVER:
        pending.leave(key, [])
    else:  # Its end allows for the effect of its own late events only.
        left |= {max(time, after) for time in times if time > min(task.late[-1], stretch.end)}
    pending.leave(key, left | {after} if stretch.differs else left)
    if stretch.is_cut_short:
        pending.supersede(key, stretch.end)
    if after in pending.late.get(key, ()):
        pending.origins[key] = min(task.origin, stretch.start)


def _silenced(replay: Replay, since: Mapping[Version, int]) -> dict[Version, int]:
    """The versions whose last instant is in doubt too, since their successor's QUIET may begin in it."""
    graph, replayed = replay.engine.graph, {version.id: version for version in replay.engine.versions}
    return {
        replayed[version.previous.id]: version.takes_over_at
        for version, time in since.items()
        if version.previous and version.previous.id in replayed and time <= version.takes_over_at
        if not version.recomputes and graph.output(version.final).get("quiet")
    }


def _with_inputs(engine: Engine, family: Family, versions: Collection[Version]) -> list[Version]:
    """With the versions whose tokens they share, whose matches they use, and that they follow on from."""
    graph, sharing = engine.graph, family.members.sharing
    everyone = family.all_versions
    found = [other for other in everyone if any(sharing[other.id] == sharing[version.id] for version in versions)]
    for version in found:  # It grows.
        used, earlier = graph.types(version.final), {other.id for other in version.earlier()}
        needed = (other for other in everyone if other.id in earlier or graph.output(other.final)["name"] in used)
        found += [other for other in needed if other not in found]
    return [version for version in everyone if version in found]

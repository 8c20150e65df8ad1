"""Replaying what late events have left wrong, and writing the difference."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cepdb.engine.model.match import LANDMARK, Match
from cepdb.engine.model.values import FOREVER
from cepdb.engine.model.versions import Version
from cepdb.engine.past import EVERY_KEY, History
from cepdb.engine.repair.handover import hand_over
from cepdb.engine.repair.ledger import Ledger, Recorded
from cepdb.engine.repair.repeats import unlist_repeats
from cepdb.engine.repair.replay import Replay
from cepdb.engine.repair.stretches import TO_THE_PRESENT, Task
from cepdb.engine.run.arrears import Arrears
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.family import Family


@dataclass
class Repair:
    """One round of repair. What it writes belongs in one transaction."""

    engine: Engine
    history: History
    ledger: Ledger
    retired: Sequence[Version] = ()
    """Earlier versions of the rules that others use."""
    clean: tuple[int, int] = (FOREVER, FOREVER)
    """The batch and clock at which nothing was spoiled. Matches after them were passed over, not yet decided."""
    settled: Collection[int] = ()
    """The versions whose stored matches are known to be right, and which are replayed only to feed others."""
    added: int = 0
    retracted: int = 0
    revised: int = 0

    def run(self, pruned_until: int | None) -> None:
        self.engine.moment.pruned_until = pruned_until
        for family in self.engine.families:
            if family.arrears:
                older = self._older_versions(family)
                tasks = _tasks(family, is_alone=not older)
                while tasks:
                    # A key may be left with several tasks, and a replay takes one for each.
                    some = {task.key: task for task in tasks}
                    some = {EVERY_KEY: some[EVERY_KEY]} if EVERY_KEY in some else some
                    replay = Replay(self.engine, family, [*family.versions, *older], [*some.values()], self.history)
                    self._write_difference(family, replay)
                    hand_over(replay, self.engine, family)
                    tasks = [task for task in tasks if some.get(task.key) is not task] + replay.retries()
                family.arrears, family.saved_floor = Arrears(), None

    def _older_versions(self, family: Family) -> list[Version]:
        """Those that made composite events which the family's rules may still be holding."""
        graph = self.engine.graph
        needed = -FOREVER if family.reach.anchored else family.arrears.earliest() - family.reach.window
        recent = [version for version in self.retired if version.until and (version.until.clock or -FOREVER) >= needed]
        found = list(family.versions)
        for user in found if recent else ():  # It grows, since those versions may have used yet other rules.
            used = graph.types(user.final)
            makers = (v for v in (*recent, *self.engine.versions) if graph.output(v.final)["name"] in used)
            found += [version for version in makers if version not in found]
        return found[len(family.versions) :]

    def _write_difference(self, family: Family, replay: Replay) -> None:
        versions = {v.id: v for v in family.versions if not v.stopped and v.id not in self.settled}
        start = replay.start
        for end, found in replay.run(self.engine.clock):
            if end > start:
                self._settle(replay, versions, start, end, [match for match in found if match.version in versions])
                start = end

    def _settle(self, replay: Replay, versions: dict[int, Version], start: int, end: int, found: list[Match]) -> None:
        """Make the stored matches of one stretch of time those that were found. Survivors keep their ids."""
        unclaimed: defaultdict[object, list[Recorded]] = defaultdict(list)
        periods = replay.periods(start, end)
        for row in self.ledger.recorded(list(versions), periods, replay.keys) if periods else ():
            if replay.decides(row.key, row.ended):
                unclaimed[_identity(row)].append(row)
        missed, survivors = [], {}
        for match in unlist_repeats(self.ledger, versions.values(), found):
            newest_event = max(match.event_ids, default=0)
            if match.phase != LANDMARK and (rows := unclaimed[_identity(match)]):
                survivors[rows.pop(0).id] = match
            elif self._is_new(match) or _may_repair(versions[match.version], match, newest_event):
                missed.append(match)
        wrong = [
            row.id
            for rows in unclaimed.values()
            for row in rows
            if row.version not in replay.engine.stopped and _may_repair(versions[row.version], row, row.newest_event)
        ]
        self.ledger.retract(wrong)
        self.ledger.add(missed)
        self.revised += self.ledger.revise(survivors)
        self.added += len(missed)
        self.retracted += len(wrong)

    def _is_new(self, match: Match) -> bool:
        return match.batch > self.clean[0] or match.ended > self.clean[1]


def _identity(match: Match | Recorded) -> object:
    return match.version, match.ended, match.listed, match.key, match.phase, match.episode, *match.parts


def _may_repair(version: Version, match: Match | Recorded, newest_event: int) -> bool:
    if match.phase == LANDMARK:  # But for the one with what the version took over.
        return not (version.after and version.after.clock is not None and match.ended < version.after.clock)
    return version.may_repair(newest_event, match.ended)


def _tasks(family: Family, is_alone: bool) -> list[Task]:
    """`is_alone` says that no other versions are replayed with it, whose events its partitions know nothing of."""
    arrears, tasks = family.arrears, []
    # Where there are only windows, it was made sure on arrival that retention has left them.
    is_needed = arrears.kept is not None or not family.reach.anchored
    if arrears.whole < FOREVER:
        late = sorted({arrears.whole}.union(*arrears.late.values()))
        return [Task(EVERY_KEY, late, is_needed=is_needed or bool(arrears.spoiled))]
    for key, times in arrears.late.items():
        late = sorted(times)
        partition = family.home.partition(key, late[0])
        task = Task(key, late, family.settled_until(partition), is_needed or key in arrears.spoiled)
        if arrears.is_recovered:
            task = task._replace(settled=TO_THE_PRESENT)
        if not family.kin.by_key:
            task = task._replace(key=EVERY_KEY)
        elif is_alone:
            first = partition.first if partition.floor < late[0] else -FOREVER
            task = task._replace(first=first, last=min(partition.seen, family.moment.frontier))
        tasks.append(task)
    return tasks

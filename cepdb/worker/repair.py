"""Patching round late events, replaying spoiled keys, and writing the difference."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec

from cepdb.engine import Engine, Match, Version
from cepdb.engine.arrears import Arrears
from cepdb.engine.marking import Family
from cepdb.engine.patch import Patch
from cepdb.engine.replay import Replay, jobs_for
from cepdb.engine.report import as_key
from cepdb.engine.values import FOREVER
from cepdb.store.connection import Connection
from cepdb.store.detection import log, matches
from cepdb.worker.repeats import unlist_repeats


@dataclass
class Repair:
    """One round of repair, inside a shard's transaction."""

    connection: Connection
    engine: Engine
    retired: Sequence[Version]
    batch: int
    """The last batch that the engine has had."""
    clean: tuple[int, int]
    """The batch and clock at which nothing was spoiled. Matches after them were passed over, not yet decided."""
    settled: Collection[int] = ()
    """The versions whose stored matches are known to be right, and which are replayed only to feed others."""
    added: int = 0
    retracted: int = 0

    def run(self) -> None:
        engine = self.engine
        earliest, engine.firing.pruned_until = log.extent(self.connection)
        history = log.History(self.connection, engine.firing.zones.space, earliest, self.batch)
        for family in engine.families:
            if family.arrears.late:
                self._patch(family, history)
            if family.arrears.spoiled_from() < FOREVER:
                self._replay(family, history)
            family.arrears = Arrears(family)

    def _patch(self, family: Family, history: log.History) -> None:
        arrears = family.arrears
        # A replay of every key is coming anyway, or older versions take part, whose reach may be longer.
        if arrears.spoiled_whole < FOREVER or self._older_versions(family):
            for key, times in arrears.late.items():
                arrears.spoil_late(key, times)
            return
        patch: Patch | None = Patch(self.engine, family, history, arrears.late)
        while patch:
            self._write_difference(family, patch)
            patch = patch.conclude()

    def _replay(self, family: Family, history: log.History) -> None:
        jobs = jobs_for(family, self._older_versions(family))
        while jobs:
            replay = Replay(self.engine, jobs.pop(), history)
            if replay.warm_up():
                self._write_difference(family, replay)
                replay.hand_over(self.engine, family)
            jobs += [replay.retry] if replay.retry else []

    def _older_versions(self, family: Family) -> list[Version]:
        """Those that made composite events which the family's rules may still be holding."""
        graph, needed = self.engine.graph, family.needs_from(family.arrears.earliest())
        recent = [version for version in self.retired if version.until and (version.until.clock or -FOREVER) >= needed]
        found = list(family.versions)
        for user in found if recent else ():  # It grows, since those versions may have used yet other rules.
            used = graph.types(user)
            makers = (v for v in (*recent, *self.engine.versions) if graph.spec(v.report)["name"] in used)
            found += [version for version in makers if version not in found]
        return found[len(family.versions) :]

    def _write_difference(self, family: Family, replay: Replay | Patch) -> None:
        versions = {v.id: v for v in family.versions if not v.stopped and v.id not in self.settled}
        start, found = replay.job.start, []
        for more in replay.run(self.engine.clock):
            found += [match for match in more if match.version in versions]
            if found and (end := found[-1].ended) > start:  # More matches of the last instant may follow.
                self._settle(replay, versions, start, end, [match for match in found if match.ended < end])
                start, found = end, [match for match in found if match.ended == end]
        self._settle(replay, versions, start, FOREVER, found)

    def _settle(
        self, replay: Replay | Patch, versions: dict[int, Version], start: int, end: int, found: list[Match]
    ) -> None:
        """Make the stored matches of one stretch of time those that were found. Survivors are not touched."""
        unclaimed: defaultdict[object, list[matches.Recorded]] = defaultdict(list)
        for row in matches.recorded(self.connection, list(versions), replay.periods(start, end), replay.job.keys):
            if replay.decides(as_key(msgspec.json.decode(row.key)), row.ended):
                unclaimed[row.version, row.ended, row.listed, row.parts.encode()].append(row)
        missed = []
        for match in unlist_repeats(self.connection, versions.values(), found):
            if rows := unclaimed[match.version, match.ended, match.listed, matches.encode(match.parts)]:
                del rows[0]
            elif self._is_new(match) or versions[match.version].may_repair(
                max(match.event_ids, default=0), match.ended
            ):
                missed.append(match)
        stopped = replay.engine.firing.stopped
        wrong = [
            row.id
            for rows in unclaimed.values()
            for row in rows
            if row.version not in stopped and versions[row.version].may_repair(row.newest_event, row.ended)
        ]
        matches.retract(self.connection, wrong)
        matches.add(self.connection, missed, self.engine.firing.zones.space)
        self.added += len(missed)
        self.retracted += len(wrong)

    def _is_new(self, match: Match) -> bool:
        return match.batch > self.clean[0] or match.ended > self.clean[1]

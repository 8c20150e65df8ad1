"""Running some rules again over a stretch of the log, for some keys.

This one mechanism repairs late events, applies `since`, warms up a new version, and serves `backtest` and `why`.
A replay runs the same net in an engine of its own. It first warms the places up without deciding anything, as far
back as the rules' windows reach. Consuming and QUIET chain back without end, so those come from the stored matches.
Tracks have no window: a replay looks back a little, and further for the keys that this leaves in doubt.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from cepdb.engine.choose import Choose, Chooser
from cepdb.engine.engine import Engine
from cepdb.engine.families import keyspace_name
from cepdb.engine.fences import Tracker
from cepdb.engine.firing import Step
from cepdb.engine.join import Join
from cepdb.engine.marking import Family, Partition
from cepdb.engine.report import Match, as_key
from cepdb.engine.tokens import Events
from cepdb.engine.values import FOREVER, SECOND, Key
from cepdb.engine.versions import Version

FURTHER = 8
"""How much further back each retry looks. Keys this much later than each other are also replayed apart."""

Period = tuple[int, int]
"""From one time up to but not another."""


class History(Protocol):
    earliest: int | None
    """The time of the earliest event."""

    def events(
        self, keyed_by: Mapping[str, set[str | None]], start: int, end: int, keys: Collection[Key] | None
    ) -> Iterable[Events]:
        """In order and in pieces, at least the events of some types and keys from `start` up to but not `end`."""

    def events_in(
        self, keyed_by: Mapping[str, set[str | None]], periods: Mapping[Key, Sequence[Period]]
    ) -> Iterable[Events]:
        """The same, where each key has periods of its own."""

    def memories(self, versions: Sequence[int], start: int, end: int) -> Iterable[tuple[int, Any, Any]]:
        """The time, key and memory of the matches that were decided from `start` up to but not `end`."""


@dataclass(frozen=True)
class Job:
    """What to decide again: everything from `start` on, for some keys or for all."""

    versions: Sequence[Version]
    start: int
    keys: frozenset[Key] | None = None
    firsts: Mapping[tuple[str, Key], int] = field(default_factory=dict)
    """By keyspace and key, when each track began."""
    oldest: int = -FOREVER
    """The keys held nothing before this."""
    lookback: int = 60 * SECOND
    owns: Callable[[Key], bool] | None = None


def jobs_for(family: Family, older_versions: Sequence[Version] = ()) -> list[Job]:
    """The jobs that put a family's spoiled keys right."""
    versions, arrears = [*family.versions, *older_versions], family.arrears
    if arrears.spoiled_whole < FOREVER or not family.by_key:
        start, owns = arrears.spoiled_from(), next(iter(family.keyspaces.values())).owns
        if arrears.has_unknown_tracks:
            return [Job(versions, start, lookback=FOREVER, owns=owns)]
        return [Job(versions, start, None, arrears.inherited | family.track_beginnings(), owns=owns)]
    (keyspace,) = family.keyspaces.values()
    by_age: dict[int, list[Key]] = {}
    for key, time in arrears.spoiled.items():
        age = max(family.firing.frontier - time, 0) // (450 * SECOND)
        by_age.setdefault((age.bit_length() - 1) // FURTHER.bit_length() if age else 0, []).append(key)
    jobs = []
    for keys in by_age.values():
        start, partitions = min(arrears.spoiled[key] for key in keys), [keyspace[key] for key in keys]
        firsts = {(keyspace.name, partition.key): partition.first for partition in partitions}
        # A key's `first` says nothing of the time up to its floor, nor of what older versions read.
        is_bounded = not older_versions and all(partition.floor < start for partition in partitions)
        jobs.append(Job(versions, start, frozenset(keys), firsts, min(firsts.values()) if is_bounded else -FOREVER))
    return jobs


class Replay:
    def __init__(self, like: Engine, job: Job, history: History, trace: Callable[[Step], None] | None = None) -> None:
        self.job = job
        self.history = history
        self.engine = Engine(like.graph, job.versions, like.firing.zones, like.firing.limits, trace=trace)
        self.engine.firing.seq = like.firing.seq
        self.retry: Job | None = None
        """After `warm_up`, the job for the keys that need a longer look back."""
        self._pruned_until = like.firing.pruned_until
        self._dropped: set[Key] = set()
        keyed_as = keyspace_name(like.graph.key(job.versions[0].report))
        self._needed = max(job.oldest, min(family.needs_from(job.start) for family in self.engine.families))
        for family in self.engine.families:
            for keyspace in family.keyspaces.values():
                keyspace.owns = self.covers if keyspace.name and keyspace.name == keyed_as else None
            self._mute(family)

    def covers(self, key: Key) -> bool:
        job = self.job
        return (job.keys is None or key in job.keys) and key not in self._dropped and (not job.owns or job.owns(key))

    def decides(self, key: Key, time: int) -> bool:
        """Whether the matches that it finds for a key at a time, from its start on, are those to be stored."""
        return self.covers(key)

    def periods(self, start: int, end: int) -> Sequence[Period]:
        """The parts of a period in which it decides anything."""
        return [(start, end)]

    def warm_up(self) -> bool:
        """Find where each track stands. Returns whether any key is left to run."""
        job, engine, trackers = self.job, self.engine, self.engine.wiring.running(Tracker)
        # Matches that are a track's reports would need a warm-up of their own, so those tracks are followed whole.
        lookback = FOREVER if any(family.follows_matches for family in engine.families) else job.lookback
        begin = self._needed - (lookback if trackers else 0)
        engine.begin(self.history.earliest, not_before=begin)
        if not trackers:
            return True
        at_the_start = self.history.earliest is None or begin <= self.history.earliest
        is_pruned = self._pruned_until is not None and begin <= self._pruned_until
        for tracker in trackers:
            tracker.known_from = (self._pruned_until or 0) + 1 if is_pruned else -FOREVER if at_the_start else begin
            keyspace = tracker.keyspace
            for (name, key), first in job.firsts.items():
                if name == keyspace.name and self.covers(key):
                    keyspace.setdefault(key, Partition(keyspace, key, first, -FOREVER)).first = first
        # Retention keeps each track's last report, however old.
        for _ in self._feed(-FOREVER if is_pruned else begin, self._needed):
            pass
        unsure = {key for t in trackers for key, partition in t.keyspace.items() if not t.is_certain(partition)}
        if not unsure or is_pruned:
            return True
        self.retry = replace(job, lookback=job.lookback * FURTHER)
        if not all(family.by_key for family in engine.families):
            return False
        self.retry = replace(self.retry, keys=frozenset(unsure))
        self._dropped = unsure
        for tracker in trackers:
            for key in unsure & tracker.keyspace.keys():
                tracker.keyspace.pop(key).clear()
        return job.keys != self.retry.keys

    def run(self, clock: int, end: int = FOREVER) -> Iterator[list[Match]]:
        """The job's matches, in order of time."""
        for matches in self._feed(self._needed, end):
            yield [match for match in matches if match.ended >= self.job.start]
        for matches in self.engine.advance(clock):
            yield [match for match in matches if match.ended >= self.job.start]

    def hand_over(self, live: Engine, family: Family) -> None:
        """Put the replayed tokens in the place of a live family's."""
        floor = max(replayed.floor for replayed in self.engine.families)
        (some_keyspace, *_), keys = family.keyspaces.values(), self.job.keys
        if keys is None:  # Of the time before its start, this replay knows only what later matches need.
            floor = family.floor = max(floor, family.floor, self.job.start - 1)
        for partition in family.partitions() if keys is None else map(some_keyspace.get, keys):
            if partition is not None and (not family.by_key or self.covers(partition.key)):
                partition.clear()
                partition.seen, partition.seen_id, partition.changed = floor, FOREVER, True
        for source in (partition for replayed in self.engine.families for partition in replayed.partitions()):
            if (keyspace := family.keyspaces.get(source.keyspace.name)) is None:
                continue
            partition = keyspace.partition(source.key, source.first)
            partition.seen, partition.seen_id = source.seen, source.seen_id
            if keys is None and source.seen <= floor:
                partition.seen, partition.seen_id = floor, FOREVER
            for holder in source:
                twin = live.wiring.holders.get((holder.view.name, holder.node))
                if twin and twin.keyspace is keyspace:
                    twin.load(partition, list(holder.dump(source)[0]))
        firing, replayed_firing = live.firing, self.engine.firing
        firing.seq, firing.decided = replayed_firing.seq, max(firing.decided, replayed_firing.decided)
        firing.frontier = max(firing.frontier, replayed_firing.frontier)
        firing.stopped |= replayed_firing.stopped

    def _feed(self, start: int, end: int) -> Iterator[list[Match]]:
        keys = self.job.keys if all(family.by_key for family in self.engine.families) else None
        for events in self.history.events(self.engine.wiring.keyed_by, start, end, keys):
            yield from self.engine.feed(events)

    def _mute(self, family: Family) -> None:
        """Each depth of composition starts deciding early enough to feed the depths above it."""
        start, starts = self.job.start, {}
        for depth in sorted({report.depth for report in family.reports}, reverse=True):
            starts[depth] = start
            start = -FOREVER if family.follows_matches else max(-FOREVER, start - family.reach(depth))
        choosers: list[Chooser] = [c for c in self.engine.wiring.running(Chooser) if c.reports[0] in family.reports]
        for chooser in choosers:
            chooser.deciding_from = starts[chooser.depth]
            for report in chooser.reports:
                remembers = isinstance(chooser, Choose) and chooser.remembers
                if not (remembers or report.quiet):
                    continue
                since = min(self._needed if remembers else FOREVER, chooser.deciding_from - max(report.keep, 0))
                versions = [report.version.id, *report.version.lineage]
                for ended, key, memory in self.history.memories(versions, since, chooser.deciding_from):
                    if isinstance(chooser, Choose):
                        chooser.spent.update(memory.get("spent", ()))
                    if report.quiet and "quiet" in memory:
                        report.recall(as_key(key), as_key(memory["quiet"]), ended)
        joins: set[Join] = {join for chooser in choosers for join in chooser.joins}
        for join in joins:
            # A silence must hear of what happened before it starts to report.
            if all(isinstance(chooser, Choose) for chooser in join.choosers):
                join.deciding_from = min(chooser.deciding_from for chooser in join.choosers)

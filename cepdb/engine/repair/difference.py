"""Making the stored matches those that replays found. Those that still hold keep their ids, and so do alarms.

The old and the new report of an alarm may lie in different replays. So what is missing or wrong is held until `flush`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from cepdb.engine.model.alarms import events_of
from cepdb.engine.model.match import Match, Part
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.repair.alarms import Changes, Missed, Wrong
from cepdb.engine.repair.former import former_ends
from cepdb.engine.repair.replay import Replay
from cepdb.engine.repair.spans import Spans
from cepdb.engine.repair.stores import Cause, Ledger, Recorded, Revision, Stores
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.pending import Pending

Report = Match | Recorded
_MOST_HELD = 20_000
_MOST_CAUSES = 20


class Difference:
    """That of one family."""

    def __init__(self, live: Engine, stores: Stores, pending: Pending) -> None:
        self.added = self.retracted = 0
        self._live, self._history, self._ledger, self._pending = live, stores.history, stores.ledger, pending
        outputs = {version: live.graph.output(version.final) for version in pending.family.all_versions}
        self._rules = {n: str(spec["name"]) for v, spec in outputs.items() for n in (*v.ids, *v.namesakes)}
        self._with_ends = {n for v, spec in outputs.items() if spec.get("phases") == ["start", "end"] for n in v.ids}
        self._owners = {number: version for version in outputs for number in version.ids}
        self._recomputing = sorted((v for v in outputs if v.recomputes), key=lambda version: -version.id)
        self._begin()

    def _begin(self) -> None:
        self._spans = Spans(self._rules)
        self._missed = [Missed(start, self._spans.note(start)) for start in self._pending.withheld]
        self._wrong: list[Wrong] = []
        self._kept: list[Recorded] = []

    @property
    def keys(self) -> set[Key]:
        """Those for which it holds a report that may yet find its partner."""
        keys = {match.key for match, span in self._missed if span or self._spans.quiets}
        return keys | {row.key for row, _ in self._wrong if row.alarm or row.episode or self._spans.quiets}

    def compare(self, replay: Replay, found: Iterable[tuple[int, list[Match]]], since: Mapping[Version, int]) -> None:
        """`since` has the versions whose stored matches may be wrong, each from some time on."""
        start = first = min(since.values(), default=0)

        def is_in_doubt(report: Report) -> bool:
            version = self._owner(report)
            if version is None or version.id in replay.engine.stopped:
                return False
            return report.ended >= since.get(version, FOREVER)

        def is_judged(report: Report) -> bool:
            return is_in_doubt(report) and replay.decides(report.key, report.ended)

        ids = list({number for version in since for number in (*version.ids, *version.namesakes)})
        for end, matches in found:
            if end > start:
                if start == first:
                    self._missed = [held for held in self._missed if not is_judged(held.match)]
                    self._wrong = [held for held in self._wrong if not is_judged(held.row)]
                periods = replay.periods(start, end)
                rows = self._ledger.recorded(ids, periods, replay.keys) if periods else []
                has_namesakes = any(version.namesakes for version in since)
                others = [report for report in self._as_flushed(rows) if not is_judged(report)] if has_namesakes else []
                matches = _without_repeats(list(filter(is_in_doubt, matches)), others, since)
                self._match_up(replay, filter(is_judged, rows), matches)
                start = end
            is_full = len(self._missed) + len(self._wrong) > _MOST_HELD + len(self._pending.withheld)
            if is_full or end == FOREVER:
                self._spans.follow(replay, end, {row.key for row, _ in self._wrong if row.phase == "start"})
            if is_full and end < FOREVER:
                self.flush()

    def flush(self, is_at_present: bool = False) -> None:
        """`is_at_present` says that the versions which were behind have just caught up."""
        if self._missed or self._wrong:
            if self._recomputing:
                self._follow_former_spans()
            changes = Changes(self._missed, self._wrong, self._spans)
            changes.pair(self._kept, self._ledger, self._with_ends)
            added = self._as_recomputed(changes, is_at_present) if self._recomputing else changes.added
            self._ledger.retract(changes.retracted)
            self._ledger.revise({row.id: self._revision(row, match) for row, match in changes.revised.values()})
            self._ledger.add(added)
            self.added, self.retracted = self.added + len(added), self.retracted + len(changes.retracted)
        self._begin()

    def _as_flushed(self, rows: Iterable[Recorded]) -> list[Report]:
        wrong = {row.id for row, _ in self._wrong}
        return [*(row for row in rows if row.id not in wrong), *(match for match, _ in self._missed)]

    def _owner(self, report: Report) -> Version | None:
        """The version that says whether it holds. One that recomputes has the say over those before it."""
        for version in self._recomputing:
            if report.ended > version.takes_over_at and report.version in version.namesakes:
                return version
        return self._owners.get(report.version)

    def _match_up(self, replay: Replay, rows: Iterable[Recorded], found: list[Match]) -> None:
        """A match is the same whichever version of its rule found it."""
        rules, survivors = self._rules, {}
        unclaimed: defaultdict[object, list[Recorded]] = defaultdict(list)
        for row in rows:
            unclaimed[rules[row.version], row.ended, row.key, row.phase, row.name, *row.parts].append(row)
        for match in found:
            if same := unclaimed.get(
                (rules[match.version], match.ended, match.key, match.phase, match.episode, *match.parts)
            ):
                row = same.pop(0)
                named = replace(match, episode=row.episode, found_as=row.found_as) if row.found_as else match
                survivors[row.id] = self._revision(row, named)
                if row.alarm or row.phase == "start":
                    self._kept.append(row)
            else:
                self._miss(replay, match)
        for row in (row for same in unclaimed.values() for row in same):
            if (owner := self._owner(row)) and not owner.is_dropped:
                self._wrong.append(Wrong(row, self._cause(owner, row.key, row.ended, row.parts)))
        self._ledger.revise(survivors)

    def _miss(self, replay: Replay, match: Match) -> None:
        span = self._spans.note(match) if match.episode or match.alarm else None
        if span and span.since == match.ended and self._pending.causes.are_known_to_spare(match.key, match.event_ids):
            stretches = (s for s in replay.stretches_of(match.key) if s.start <= match.ended <= s.end)
            span.unchanged_from = min((min(s.start, s.task.origin) for s in stretches), default=FOREVER)
        self._missed.append(Missed(match, span))

    def _revision(self, row: Recorded, match: Match) -> Revision:
        """The cause may be an event that the match has gained or one that it has lost, so both forms are searched."""
        ended, parts = max(row.ended, match.ended), [*row.parts, *match.parts]
        return Revision(match, self._cause(self._owner(match), match.key, ended, parts))

    def _cause(self, owner: Version | None, key: Key, ended: int, parts: Iterable[Part]) -> Cause:
        if self._is_recomputed(owner):
            return Cause("recompute", [])
        events = self._pending.causes.of(key, ended, [part[1] for part in parts], _MOST_CAUSES)
        return Cause("correction" if any(events.values()) else "late" if events else "replay", sorted(events))

    def _is_recomputed(self, version: Version | None) -> bool:
        return bool(version and (behind := self._pending.behind.get(version.id)) and behind.recomputes)

    def _follow_former_spans(self) -> None:
        """As far as the last of its key's new spans begins."""
        until: dict[Key, int] = {}
        for match, span in self._missed:
            until[match.key] = max(until.get(match.key, -FOREVER), span.since if span else -FOREVER)
        former = {old.id: old for version in self._recomputing for old in version.replaces}
        rows = (row for row, cause in self._wrong if cause.kind == "recompute")
        self._spans.former_ends = former_ends(self._live, self._history, former, rows, until)

    def _corrected_since(self, batch: int) -> dict[Key, int]:
        """The earliest time of each key's corrections. A replay reads them as made, though no batch has told yet."""
        times: dict[Key, int] = {}
        for correction in self._history.corrections(batch):
            for pending, key in self._live.unfed.affected(correction):
                if pending is self._pending:
                    times[key] = min(times.get(key, FOREVER), correction.time)
        return times

    def _as_recomputed(self, changes: Changes, is_at_present: bool) -> list[Match]:
        """What a recompute finds in the past calls nothing, but for an episode that is open or was already raised.

        So a start is withheld until its episode has ended, or the replay has reached the present. What may come of a
        later correction is called as usual.
        """
        present, added, withheld = self._recomputing[0].view.present, [], []
        is_at_work = any(behind.recomputes for behind in self._pending.behind.values())
        corrected = self._corrected_since(present.sealed) if is_at_work else {}
        for match in changes.added:
            is_past = not present.precedes_match((), match.ended) and match.batch < present.sealed
            is_past &= match.ended < corrected.get(match.key, corrected.get((), FOREVER))
            if is_past and self._is_recomputed(self._owner(match)) and match.episode not in changes.continued:
                if match.phase != "start" or self._spans.episodes[match.found_as or match.episode or ""].is_over:
                    match = replace(match, calls=[], follows_start=False)
                elif not is_at_present:
                    withheld.append(replace(match, episode=match.found_as or match.episode, found_as=None))
                    continue
            added.append(match)
        self._pending.withheld = withheld
        return added


def unlisted(ledger: Ledger, versions: Sequence[Version], found: list[Match]) -> list[Match]:
    """Of some new matches, those that no earlier version has listed. One with `since` reads their time again."""
    for version in versions:
        if times := times_read_again(version, found):
            stored = ledger.recorded(version.namesakes, [(min(times), max(times) + 1)], None)
            found = _without_repeats(found, stored, [version])
    return found


def times_read_again(version: Version, found: Sequence[Match]) -> list[int]:
    """Those of a version's new matches for which `unlisted` must ask the ledger."""
    if not version.namesakes or version.view.since is None or (clock := version.view.present.clock) is None:
        return []
    return [match.ended for match in found if match.ended <= clock and match.version in version.ids]


def _without_repeats(found: list[Match], stored: Sequence[Report], versions: Iterable[Version]) -> list[Match]:
    namesakes = {number: version.namesakes for version in versions if version.namesakes for number in version.ids}
    if not namesakes:
        return found
    listers: defaultdict[object, set[int]] = defaultdict(set)
    everything: list[Report] = [*stored, *found]
    for listed in everything:
        listers[_events(listed)].add(listed.version)
    return [match for match in found if listers[_events(match)].isdisjoint(namesakes.get(match.version, ()))]


def _events(match: Report) -> object:
    return match.ended, match.phase, events_of(match.parts)

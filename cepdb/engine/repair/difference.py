"""Making the stored matches those that a replay found. Those that still hold keep their ids."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cepdb.engine.model.match import Match
from cepdb.engine.model.versions import Version
from cepdb.engine.repair.replay import Replay
from cepdb.engine.repair.stores import Ledger, Recorded


@dataclass
class Difference:
    ledger: Ledger
    added: int = 0
    retracted: int = 0

    def write(self, replay: Replay, found: Iterable[tuple[int, list[Match]]], since: Mapping[Version, int]) -> None:
        """`since` has the versions whose stored matches may be wrong, each from some time on."""
        start = min(since.values(), default=0)
        for end, matches in found:
            if end > start:
                self._write(replay, since, replay.periods(start, end), matches)
                start = end

    def _write(
        self, replay: Replay, since: Mapping[Version, int], periods: list[tuple[int, int]], found: list[Match]
    ) -> None:
        versions = {n: version for version in since if version.id not in replay.engine.stopped for n in version.ids}
        names = {number: replay.engine.graph.output(version.final)["name"] for number, version in versions.items()}

        def is_in_doubt(match: Match | Recorded) -> bool:
            return match.version in versions and match.ended >= since[versions[match.version]]

        def identity(match: Match | Recorded) -> object:
            """A match is the same whichever version of its rule found it."""
            return names[match.version], match.ended, match.key, match.phase, match.episode, *match.parts

        ids = {*versions, *(number for version in since for number in version.namesakes)}
        unclaimed: defaultdict[object, list[Recorded]] = defaultdict(list)
        others = []
        for row in self.ledger.recorded(list(ids), periods, replay.keys) if periods else []:
            if is_in_doubt(row) and replay.decides(row.key, row.ended):
                unclaimed[identity(row)].append(row)
            else:
                others.append(row)
        missed, survivors = [], {}
        for match in _without_repeats(list(filter(is_in_doubt, found)), others, since):
            if rows := unclaimed.get(identity(match)):
                survivors[rows.pop(0).id] = match
            else:
                missed.append(match)
        wrong = [row.id for rows in unclaimed.values() for row in rows if not versions[row.version].is_dropped]
        self.ledger.retract(wrong)
        self.ledger.add(missed)
        self.ledger.revise(survivors)
        self.added += len(missed)
        self.retracted += len(wrong)


def unlisted(ledger: Ledger, versions: Sequence[Version], found: list[Match]) -> list[Match]:
    """Of some new matches, those that no earlier version has listed. One with `since` reads their time again."""
    for version in versions:
        if version.namesakes and version.view.since is not None and (clock := version.view.present.clock) is not None:
            times = [match.ended for match in found if match.ended <= clock and match.version in version.ids]
            if times:
                stored = ledger.recorded(version.namesakes, [(min(times), max(times) + 1)], None)
                found = _without_repeats(found, stored, [version])
    return found


def _without_repeats(found: list[Match], stored: Sequence[Recorded], versions: Iterable[Version]) -> list[Match]:
    namesakes = {number: version.namesakes for version in versions if version.namesakes for number in version.ids}
    if not namesakes:
        return found
    listers: defaultdict[object, set[int]] = defaultdict(set)
    everything: list[Match | Recorded] = [*stored, *found]
    for listed in everything:
        listers[_events(listed)].add(listed.version)
    return [match for match in found if listers[_events(match)].isdisjoint(namesakes.get(match.version, ()))]


def _events(match: Match | Recorded) -> object:
    """The versions may name their variables differently."""
    return match.ended, match.phase, frozenset((event_id, zone) for _, event_id, zone in match.parts)

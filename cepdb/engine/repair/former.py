"""How long the stays and episodes lasted that a recompute has done away with. An ENTER or a lone start does not say.

Only the version that reported one can tell, so that runs again from the report on. It needs no state from before.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain

from cepdb.engine.model.alarms import Trail, kind_and_since, zones_of
from cepdb.engine.model.match import Match
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.repair.stores import EVERY_KEY, History, Recorded
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.stages import longest_window


def former_ends(
    live: Engine, history: History, former: Mapping[int, Version], rows: Iterable[Recorded], until: Mapping[Key, int]
) -> dict[int, int]:
    """For each row that is found again, the first time at which it is not known to last. It looks `until` some time."""
    by_version = defaultdict(list)
    for row in rows:
        if row.version in former and _goes_on(row) and row.ended < until.get(row.key, -FOREVER):
            by_version[former[row.version]].append(row)
    ends = {}
    for version, own in by_version.items():
        found, trail = _run(live, history, version, own, until)
        episodes = {end.episode: end.ended for end in trail.episodes}
        for row in own:
            if match := found.get(_place(row)):
                ended = episodes.get(match.episode) or trail.stays.get((match.alarm, row.key, zones_of(row.parts)))
                ends[row.id] = min(ended or FOREVER, until[row.key] + 1)
    return ends


def _run(
    live: Engine, history: History, version: Version, rows: list[Recorded], until: Mapping[Key, int]
) -> tuple[dict[object, Match], Trail]:
    engine = Engine(live.graph, [version], live.zones, live.moment.limits, sifts=False)
    trail = engine.moment.trail = Trail()
    (family,), since = engine.families, dict[Key, int]()
    for row in rows:
        began = row.started if row.episode else kind_and_since(row.alarm or "")[1]
        since[row.key] = min(since.get(row.key, FOREVER), began - longest_window(family.stages))
    end = max(until[key] for key in since)
    periods = {key: [(time, until[key] + 1)] for key, time in since.items()}
    if not family.members.by_key:
        periods = {EVERY_KEY: [(min(since.values()), end + 1)]}
    runs = chain(map(engine.feed, history.events(engine.keyed_by, periods)), [engine.expire(end)])
    return {_place(match): match for run in runs for found in run for match in found}, trail


def _goes_on(row: Recorded) -> bool:
    """Whether it tells of something that has only begun. A row pattern's alarm has no time."""
    return row.phase == "start" if row.episode else kind_and_since(row.alarm or "")[1] > -FOREVER


def _place(report: Match | Recorded) -> object:
    return report.key, report.ended, report.phase, zones_of(report.parts)

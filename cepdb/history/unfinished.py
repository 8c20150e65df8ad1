"""The episodes that a run leaves open."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter

from cepdb.cdl import Rule
from cepdb.engine import Engine, Match
from cepdb.engine.model.tokens import NOTHING
from cepdb.engine.operators.episode.episode import Episode
from cepdb.engine.operators.episode.episodes import Episodes
from cepdb.engine.state.packing import unpack_geom
from cepdb.engine.state.partition import Partition


def held(engine: Engine) -> Iterator[tuple[Episodes, Partition, list[Episode]]]:
    """The open episodes, by their transition and partition."""
    for family in engine.families:
        holders = [operator for operator in family.operators if isinstance(operator, Episodes)]
        for partition in family.partitions() if holders else ():
            for holder in filter(partition.__contains__, holders):
                yield holder, partition, list(partition[holder].episodes.values())


def counts(engine: Engine, rules: Sequence[Rule]) -> Counter[str]:
    """How many rows `cepdb.episodes` would have for each rule. A version's id is its rule's position."""
    found: Counter[str] = Counter()
    for holder, _, episodes in held(engine):
        if not holder.is_hidden:
            found[rules[holder.version.id].name] += sum(episode.counts for episode in episodes)
    return found


def as_matches(engine: Engine) -> list[Match]:
    """Those rows, each with the phase `open` and the time of its latest match."""
    found = []
    for holder, partition, episodes in held(engine):
        for episode, saved in zip(episodes, holder.save(partition), strict=True):
            if "shown" in saved.own:
                name, _, _, started, ended, packed, attrs = saved.own["shown"]
                events = sorted({own[:2] for event in episode.events(NOTHING) for own in event.primitives()})
                parts = list(dict.fromkeys([*holder.parts(episode.first), *holder.parts(episode.latest)]))
                head = holder.version.id, started, ended, unpack_geom(packed, engine.zones.space), attrs
                ids = [event_id for _, event_id in events]
                found.append(Match(*head, ids, parts, partition.key, True, None, [], 0, "open", name))
    return sorted(found, key=attrgetter("ended", "version", "event_ids"))

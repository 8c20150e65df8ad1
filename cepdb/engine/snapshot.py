"""The marking as JSON, so that a restart costs the live tokens and not the history.

A page holds the keys of one bucket. Databases keep these pages, and `sql/65_net.sql` reads them: change the format
only under a new number, and go on reading the old one.

    page   = {"format": 1, "holders": [{"id", "view", "keep", "versions", "shelves": [shelf]}]}
    shelf  = [key, [first, floor, seen, seen_id], [token], [deadline]]
    token  = [time, seq, event id, batch, attrs, geom, zone version, closed, note, origin]
    geom   = [x, y], hex EWKB or null
    origin = [identity, start, [[time, event id, geom]] or null] or null
"""

from collections.abc import Iterable, Iterator
from typing import Any

from cepdb.engine.engine import Engine
from cepdb.engine.families import bucket_of
from cepdb.engine.firing import Holder
from cepdb.engine.marking import Family, Partition
from cepdb.engine.report import as_key
from cepdb.engine.tokens import Origin, Token
from cepdb.engine.values import FOREVER
from cepdb.engine.zones import Zones
from cepdb.net import Json
from cepdb.space import Geom, Space

_FORMAT = 1
_TOKENS_A_PAGE = 20_000


def changed_buckets(engine: Engine) -> dict[int, list[Partition]]:
    """The partitions of each bucket that has changed since this was last called."""
    buckets: dict[int, list[Partition]] = {}
    changed, engine.firing.emptied = engine.firing.emptied - {-1}, set()
    for family in engine.families:
        for partition in family.partitions():
            if partition and partition.bucket < 0:
                partition.bucket = bucket_of(family, partition.key)
            if partition.bucket >= 0:
                buckets.setdefault(partition.bucket, []).append(partition)
                if partition.changed:
                    changed.add(partition.bucket)
            partition.changed = False
    return {bucket: buckets.get(bucket, []) for bucket in changed}


def pages(partitions: Iterable[Partition], space: Space) -> Iterator[Json]:
    """One page, or several if there are many tokens."""
    shelves: dict[Holder, list[Json]] = {}
    size = 0
    for partition in partitions:
        life = [partition.first, partition.floor, partition.seen, partition.seen_id]
        for holder in partition:
            tokens, deadlines = holder.dump(partition)
            for start in range(0, len(tokens), _TOKENS_A_PAGE):
                if size >= _TOKENS_A_PAGE:
                    yield _page(shelves)
                    shelves, size = {}, 0
                some = [_dump(token, space) for token in tokens[start : start + _TOKENS_A_PAGE]]
                shelves.setdefault(holder, []).append([partition.key, life, some, [] if start else deadlines])
                size += len(some)
    if shelves:
        yield _page(shelves)


def counters(engine: Engine) -> Json:
    """What goes with the pages. Keys that hold nothing are not saved: they raise their family's floor."""
    families = {}
    for family in engine.families:
        floor = max((partition.seen for partition in family.partitions() if not partition), default=family.floor)
        families[_members(family)] = [max(floor, family.floor), family.slack]
    firing = engine.firing
    return {
        "seq": firing.seq,
        "frontier": firing.frontier,
        "decided": firing.decided,
        "clock": engine.clock,
        "families": families,
    }


def merged(states: Iterable[Json]) -> Json:
    """The counters of several shards at one batch, as one shard's. None if there are none."""
    whole: Json = None
    for state in states:
        whole = whole or {**state, "families": {}}
        whole |= {name: max(whole[name], state[name]) for name in state.keys() - {"families"}}
        for members, numbers in state["families"].items():
            whole["families"][members] = list(map(max, numbers, whole["families"].get(members, numbers)))
    return whole


def restore(engine: Engine, states: Iterable[Json], saved: Iterable[Json]) -> set[int]:
    """Load the counters of one shard or of several, and their pages. Returns the versions that they ran."""
    firing = engine.firing
    known: dict[str, list[int]] = {}
    if state := merged(states):
        firing.seq, engine.clock, known = state["seq"], state["clock"], state["families"]
        firing.frontier, firing.decided = state["frontier"], state["decided"]
    _load_pages(engine, saved)

    versions = {int(version) for members in known for version in members.split()}
    for family in engine.families:
        if _members(family) in known:
            family.floor, family.slack = known[_members(family)]
        elif any(version.id in versions for version in family.versions):
            # Its rules were in other families, which alone knew when each key was last seen.
            family.floor = firing.frontier
            for partition in family.partitions():
                partition.floor = family.floor
                if partition.seen < family.floor:
                    partition.seen, partition.seen_id = family.floor, FOREVER - 1  # Before that instant's deadlines.
    return versions


def _load_pages(engine: Engine, saved: Iterable[Json]) -> None:
    zones = engine.firing.zones
    loaded: dict[tuple[Holder, Any], list[Token]] = {}
    for page in saved:
        for entry in page["holders"]:
            holder = engine.wiring.holders.get((entry["view"], entry["id"]))
            for key, (first, floor, seen, seen_id), tokens, _ in entry["shelves"] if holder else ():
                assert holder
                keyspace, key = holder.keyspace, as_key(key)
                if (partition := keyspace.get(key)) is None:
                    partition = keyspace[key] = Partition(keyspace, key, first, floor)
                    partition.seen, partition.seen_id, partition.changed = seen, seen_id, False
                    partition.bucket = bucket_of(keyspace.family, key)
                partition.first = min(partition.first, first)
                partition.seen, partition.seen_id = max((partition.seen, partition.seen_id), (seen, seen_id))
                loaded.setdefault((holder, key), []).extend(_load(token, zones) for token in tokens)
    while loaded:
        (holder, key), tokens = loaded.popitem()
        holder.load(holder.keyspace[key], tokens)


def _members(family: Family) -> str:
    return " ".join(map(str, sorted(version.id for version in family.versions)))


def _page(shelves: dict[Holder, list[Json]]) -> Json:
    holders = [
        {"id": holder.node, "view": holder.view.name, "keep": holder.keep, "versions": holder.versions, "shelves": own}
        for holder, own in shelves.items()
    ]
    return {"format": _FORMAT, "holders": holders}


def _dump(token: Token, space: Space) -> Json:
    origin: Json = token.origin
    if origin:
        made_of = origin.primitives and [(time, id, _dump_geom(geom, space)) for time, id, geom in origin.primitives]
        origin = (origin.identity, origin.start, made_of)
    geom, zone = token.geom and _dump_geom(token.geom, space), token.zone and token.zone.version
    closed = None if token.closed == FOREVER else token.closed
    return token.time, token.seq, token.id, token.batch, token.attrs, geom, zone, closed, token.note, origin


def _load(saved: Json, zones: Zones) -> Token:
    time, seq, event_id, batch, attrs, geom, zone, closed, note, origin = saved
    space = zones.space
    if origin:
        identity, start, made_of = origin
        primitives = None if made_of is None else tuple((t, i, _load_geom(g, space)) for t, i, g in made_of)
        origin = Origin(identity, start, primitives)
    token = Token(time, event_id, batch, attrs, _load_geom(geom, space), seq, zones.versions.get(zone), origin)
    token.closed, token.note = closed or FOREVER, note
    return token


def _dump_geom(geom: Geom | None, space: Space) -> Json:
    return geom if geom is None or isinstance(geom, tuple) else space.write(geom).hex()


def _load_geom(saved: Json, space: Space) -> Geom | None:
    return space.read([bytes.fromhex(saved)])[0] if type(saved) is str else saved and tuple(saved)

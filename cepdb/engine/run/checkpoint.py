"""The marking as JSON, so that a restart costs the live tokens and not the history.

A page holds the keys of one bucket. Databases keep these pages, and `sql/65_net.sql` reads them: change the format
only under a new number, and go on reading the old one.

    page     = {"format": 2, "holders": [{"id", "keep", "versions", "shelves": [shelf]}]}
    shelf    = [key, [first, floor, seen, seen_id], [token], [deadline], the operator's own JSON]
    deadline = time, or [time, [version]] if it is not that of all the holder's versions
    token    = see `cepdb.engine.state.packing`
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import msgspec

from cepdb.engine.model.values import FOREVER, as_key
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Operator, Saved
from cepdb.engine.run import format_1
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.family import Family
from cepdb.engine.run.grouping import BUCKETS
from cepdb.engine.state.packing import pack_token, unpack_token
from cepdb.engine.state.partition import Partition
from cepdb.errors import CepdbError
from cepdb.net import Json
from cepdb.net.graph import Graph
from cepdb.space import Space

_FORMAT = 2
_TOKENS_A_PAGE = 20_000


def changed_pages(engine: Engine, everything: bool = False) -> dict[int, Iterator[Json]]:
    """The pages of each bucket that has changed since this was last called."""
    changed = set(range(BUCKETS)) if everything else engine.emptied - {-1}
    engine.emptied.clear()
    for family in engine.families:
        if family.saved_floor is None or engine.moment.has_expired or any(op.begins for op in family.operators):
            for partition in family.partitions():
                if partition and partition.bucket < 0:
                    partition.bucket = family.kin.bucket_of(partition.key)
                if partition.changed and partition.bucket >= 0:
                    changed.add(partition.bucket)
                partition.changed = False
            family.saved_floor = None
            family.saved_floor = family.floor_to_save()
    engine.moment.has_expired = False
    buckets: dict[int, list[Partition]] = {bucket: [] for bucket in changed}
    for family in engine.families if changed else ():
        for partition in family.partitions():
            if partition.bucket in buckets:
                buckets[partition.bucket].append(partition)
    return {bucket: _pages(own, engine.zones.space) for bucket, own in buckets.items()}


def counters(engine: Engine) -> Json:
    """What goes with the pages."""
    moment = engine.moment
    extents = {f"{v.id} {op.node}": [op.extent] for op in engine.operators if op.extent > 0 for v in op.versions}
    return {
        "seq": moment.seq,
        "frontier": moment.frontier,
        "decided": moment.decided,
        "clock": moment.clock,
        "families": {_members(family): [family.floor_to_save(), family.slack] for family in engine.families},
        "extents": extents,
    }


def carry_over(engine: Engine, graph: Graph, versions: Sequence[Version]) -> set[int]:
    """Like `restore` in a new engine, just after a save. But the families that stay as they are cost nothing."""
    state, before = counters(engine), engine.families
    engine.rewire(graph, versions)
    left = [partition for family in before if family not in engine.families for partition in family.partitions()]
    engine.emptied.update(partition.bucket for partition in left)
    pages = (msgspec.json.decode(msgspec.json.encode(page)) for page in _pages(left, engine.zones.space))
    known = restore(engine, [state], pages)
    for family in engine.families:
        for partition in family.partitions() if family not in before else ():
            partition.changed = True
    return known


def merged(states: Iterable[Json]) -> Json:
    """The counters of several shards at one batch, as one shard's. None if there are none."""
    whole: Json = None
    for state in states:
        whole = whole or {**state, "families": {}, "extents": {}}
        for name, own in state.items():
            if name not in ("families", "extents"):
                whole[name] = max(whole.get(name, own), own)
                continue
            for subject, numbers in own.items():
                whole[name][subject] = list(map(max, numbers, whole[name].get(subject, numbers)))
    return whole


def restore(engine: Engine, states: Iterable[Json], pages: Iterable[Json]) -> set[int]:
    """Load the counters of one shard or of several, and their pages. Returns the versions that they ran."""
    moment = engine.moment
    known: dict[str, list[int]] = {}
    if state := merged(states):
        moment.seq, moment.clock, known = state["seq"], state["clock"], state["families"]
        moment.frontier, moment.decided = state["frontier"], state["decided"]
        for operator in engine.operators if state["extents"] else ():
            saved = (
                state["extents"].get(f"{n} {operator.node}", ()) for v in operator.versions for n in (v.id, *v.lineage)
            )
            operator.extent = max([operator.extent, *chain.from_iterable(saved)])
    _load_pages(engine, pages)
    if state and state.get("is_edited"):  # By `forget`, which leaves the deadlines that it shows to be written again.
        for partition in chain.from_iterable(family.partitions() for family in engine.families):
            partition.changed = True

    versions = {int(version) for members in known for version in members.split()}
    for family in engine.families:
        if _members(family) in known:
            family.floor, family.slack = known[_members(family)]
        elif any(version.id in versions for version in family.versions):
            # Its rules were in other families, which alone knew when each key was last seen.
            family.floor = moment.frontier
            for partition in family.partitions():
                partition.floor = family.floor
                if partition.seen < family.floor:
                    partition.seen, partition.seen_id = family.floor, FOREVER - 1  # Before that instant's deadlines.
    return versions


def _pages(partitions: Iterable[Partition], space: Space) -> Iterator[Json]:
    """One page, or several if there are many tokens."""
    shelves: dict[Operator, list[Json]] = {}
    size = 0
    for partition in partitions:
        life = [partition.first, partition.floor, partition.seen, partition.seen_id]
        for holder in partition:
            for saved in holder.save(partition):
                if size >= _TOKENS_A_PAGE:
                    yield _page(shelves)
                    shelves, size = {}, 0
                tokens = [pack_token(token, space) for token in saved.tokens]
                deadlines = _deadlines(holder, saved) if saved.deadlines else ()
                shelves.setdefault(holder, []).append((partition.key, life, tokens, deadlines, saved.own))
                size += len(tokens) or 1
    if shelves:
        yield _page(shelves)


def _deadlines(holder: Operator, saved: Saved) -> list[Json]:
    deadlines: list[Json] = []
    for waiter, dues in saved.deadlines.items():
        is_all = len(waiter.versions) == len(holder.versions)
        deadlines += dues if is_all else [(due, _ids(waiter)) for due in dues]
    return deadlines


def _page(shelves: dict[Operator, list[Json]]) -> Json:
    holders = [
        {"id": holder.node, "keep": holder.keep, "versions": _ids(holder), "shelves": own}
        for holder, own in shelves.items()
    ]
    return {"format": _FORMAT, "holders": holders}


def _load_pages(engine: Engine, pages: Iterable[Json]) -> None:
    families = {holder: family for family in engine.families for holder in family.operators}
    pieces: list[tuple[Operator, Partition, Saved]] = []
    for page in pages:
        if page["format"] not in (1, _FORMAT):
            raise CepdbError(f"the saved tokens are in format {page['format']}, which a later cepdb wrote. Upgrade it.")
        for entry in page["holders"]:
            # Rules that shared a place when it was saved may each have their own now.
            found = (engine.of_version.get(version, {}).get(entry["id"]) for version in entry["versions"])
            for holder in dict.fromkeys(holder for holder in found if holder and holder.holds):
                for shelf in entry["shelves"]:
                    key, life, tokens, _, own = shelf if page["format"] > 1 else format_1.shelf(holder.kind, shelf)
                    saved = Saved([unpack_token(token, engine.zones) for token in tokens], own)
                    family, saved_as = families[holder], as_key(key)
                    key = saved_as if page["format"] > 1 else format_1.key(holder, saved_as, saved)
                    if key == saved_as:
                        pieces.append((holder, _partition(family, holder, key, life), saved))
                    elif holder.keyspace.has(key):  # It moves to another bucket.
                        pieces.append((holder, partition := _partition(family, holder, key, life), saved))
                        partition.changed = True
                        engine.emptied.add(family.kin.bucket_of(saved_as))
    # Only now is it known which deadlines each key has had.
    pieces.reverse()
    while pieces:
        holder, partition, saved = pieces.pop()
        holder.load(partition, saved)


def _partition(family: Family, holder: Operator, key: Json, life: list[int]) -> Partition:
    first, floor, seen, seen_id = life
    if (partition := holder.keyspace.get(key)) is None:
        partition = holder.keyspace[key] = Partition(key, first, floor)
        partition.seen, partition.seen_id, partition.changed = seen, seen_id, False
        partition.bucket = family.kin.bucket_of(key)
    else:
        partition.first = min(partition.first, first)
        partition.seen, partition.seen_id = max((partition.seen, partition.seen_id), (seen, seen_id))
    return partition


def _ids(operator: Operator) -> list[int]:
    return [version.id for version in operator.versions]


def _members(family: Family) -> str:
    return " ".join(map(str, sorted(version.id for version in family.versions)))

"""Saving and loading the marking, so that a restart costs the live tokens and not the history.

It is stored by key, and a save writes only the keys that have changed.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct, convert, field, to_builtins

from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.operator import Operator, Saved
from cepdb.engine.run import takeover
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.family import Family
from cepdb.engine.run.stored import Stored, decode_state, pieces_of, stored_state
from cepdb.engine.state.partition import SOLE_KEYS, Keyspace, Partition, sole_key
from cepdb.net import Json


class Counters(Struct):
    """What goes with the keys."""

    seq: int = 0
    frontier: int = -FOREVER
    decided: int = -FOREVER
    clock: int = -FOREVER
    families: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The watermark and the slack of each, by the ids of its versions."""
    muted: list[int] = field(default_factory=list)
    """The versions that were catching up, and so saved no state."""


class Row(NamedTuple):
    family: int
    bucket: int
    stored: Stored


class Changes(NamedTuple):
    """What a save has to do, in this order."""

    stale: list[tuple[Key, int]]
    """The keys whose rows go, each with its family."""
    rows: Iterator[Row]


def changes(engine: Engine) -> Changes:
    """Since this was last called."""
    stale, changed = [], []
    for family in engine.families:
        family.settle()
        for keyspace in family.keyspaces.values():
            saved = keyspace.forgotten | {key for key in keyspace.changed if keyspace[key].is_saved}
            stale += [(key, family.members.tag) for key in saved]
            changed.append((family, keyspace, keyspace.changed))
            keyspace.changed, keyspace.forgotten = set(), set()
    return Changes(stale, (row for family, keyspace, keys in changed for row in _rows(engine, family, keyspace, keys)))


def count_changes(engine: Engine) -> int:
    """The keys that a save would write."""
    return sum(len(keyspace.changed) for family in engine.families for keyspace in family.keyspaces.values())


def counters(engine: Engine) -> Json:
    """To be saved after the rows."""
    moment = engine.moment
    families = {_name(f): (max(f.watermark, f.unsaved_until), f.slack) for f in engine.families}
    state = Counters(moment.seq, moment.frontier, moment.decided, moment.clock, families, sorted(moment.muted))
    return to_builtins(state)


def merged(states: Iterable[Json]) -> Json:
    """The counters of several shards at one batch, as one shard's. None if there are none."""
    whole = None
    for state in (convert(state, Counters) for state in states):
        whole = whole or Counters()
        for name in ("seq", "frontier", "decided", "clock"):
            setattr(whole, name, max(getattr(whole, name), getattr(state, name)))
        for name, (watermark, slack) in state.families.items():
            other = whole.families.get(name, (watermark, slack))
            whole.families[name] = max(watermark, other[0]), max(slack, other[1])
        whole.muted = sorted({*whole.muted, *state.muted})
    return to_builtins(whole)


def restore(engine: Engine, state: Json, rows: Iterable[Row], families: Iterable[Family]) -> set[int]:
    """Load the counters, and the rows of some families that are empty. Returns the versions that they were saved with.

    A row may have been saved by another family, before a change of rules. Its key then counts as changed.
    """
    saved, moment, families = convert(state or {}, Counters), engine.moment, list(families)
    moment.seq, moment.clock, moment.frontier, moment.decided = saved.seq, saved.clock, saved.frontier, saved.decided
    known = {int(version): name for name in saved.families for version in name.split()}
    takeover.await_live(engine, families)
    _load(engine, families, rows)
    for family in families:
        family.mute([version.id for version in family.versions if {*saved.muted}.intersection(version.ids)])
        found = [next((known[number] for number in version.ids if number in known), "") for version in family.versions]
        names = {*found} - {""}
        family.slack = max((saved.families[name][1] for name in names), default=0)
        family.watermark = max((saved.families[name][0] for name in names), default=-FOREVER)
        if names and ({*found} != {found[0]} or len(found) != len(found[0].split())):
            # Its rules were in other families, which alone knew when each key was last seen.
            family.watermark = moment.frontier
            for partition in family.partitions() if len(names) > 1 else []:
                partition.watermark = moment.frontier
                partition.raise_seen(moment.frontier, FOREVER - 1)  # Before that instant's deadlines.
    return set(known)


def _rows(engine: Engine, family: Family, keyspace: Keyspace, keys: Iterable[Key]) -> Iterator[Row]:
    moment, space, members = engine.moment, engine.zones.space, family.members
    stages = [s for s in family.stages if s.keyspace is keyspace and moment.muted.isdisjoint(s.running_ids)]
    for number, key in enumerate(keys):
        partition, rows = keyspace[key], []
        with partition.as_it_was():
            for stage in stages:
                # Even an empty row says since when the key has been changing.
                if stage.holders_in(partition) or (stage.has_snapshots and partition.needs_snapshot):
                    rows += stored_state(stage, partition, moment.seq, space, shows=True)
            if not rows:
                family.unsaved_until = max(family.unsaved_until, partition.seen)
        partition.is_changed, partition.is_saved = False, bool(rows)
        for row in rows:
            yield Row(members.tag, members.bucket_of(key), row)
        if not number % 1000:
            moment.limits.attend()


def _load(engine: Engine, families: list[Family], rows: Iterable[Row]) -> None:
    stages = {
        (number, SOLE_KEYS.get(stage.keyspace.name)): (family, stage)
        for family in families
        for stage in family.stages
        for number in stage.ids
    }
    pieces: list[tuple[Operator, Partition, Saved]] = []
    for number, (tag, _, row) in enumerate(rows):
        # Rules that shared tokens when the row was saved may each have their own now.
        owners = dict.fromkeys(filter(None, (stages.get((version, sole_key(row.key))) for version in row.versions)))
        for family, stage in owners:
            partition = _partition(stage.keyspace, row)
            if tag == family.members.tag:
                partition.is_saved = True
            else:
                stage.keyspace.touch(partition)
            for node, saved in pieces_of([row], engine.zones):
                if node in stage.holders:
                    pieces.append((stage.holders[node], partition, saved))
        if not number % 1000:
            engine.moment.limits.attend()
    # Only now is it known which deadlines each key has had.
    pieces.reverse()
    while pieces:
        holder, partition, saved = pieces.pop()
        holder.load(partition, saved)


def _partition(keyspace: Keyspace, row: Stored) -> Partition:
    state = decode_state(row.state)
    if (partition := keyspace.get(row.key)) is None:
        partition = keyspace[row.key] = Partition(row.key, state.first, state.watermark)
        partition.seen, partition.seen_id = row.ended, state.seen_id
    else:
        partition.first = min(partition.first, state.first)
        partition.raise_seen(row.ended, state.seen_id)
    if row.started < FOREVER and keyspace.on_snapshot_due:
        partition.changing_since = min(partition.changing_since, row.started)
        partition.until_snapshot = state.until_snapshot or 1
    return partition


def _name(family: Family) -> str:
    return " ".join(map(str, sorted(version.id for version in family.versions if not version.stopped)))

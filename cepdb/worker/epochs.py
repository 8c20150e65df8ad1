"""Loading a net with its marking, and moving the marking from one net to the next.

An epoch is a stretch of the log in which the rules do not change. At its end every shard saves its marking and
waits. Then one worker compiles, and saves again the families that have changed. What new versions need of the past is
left pending, and each shard catches up with it in turns.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cepdb.engine import Behind, Engine, Share, Zones
from cepdb.engine.repair.repair import Repair
from cepdb.engine.repair.stores import Stores
from cepdb.engine.run import checkpoint, takeover
from cepdb.net.graph import Graph
from cepdb.store.connection import Connection
from cepdb.store.detection import aside, counts, definitions, log, lookups, shards, states, versions
from cepdb.store.detection.matches import Matches
from cepdb.worker.compiling import compile_pending
from cepdb.worker.overseer import Overseer


@dataclass
class Loaded:
    engine: Engine
    share: Share
    overseer: Overseer
    has_stale_rows: bool = False
    """Whether the marking has rows of families that are no more. Their keys count as changed."""

    def __post_init__(self) -> None:
        self.wants = log.Wants(self.engine.keyed_by, self.engine.reads, self.share)
        self.tags = {family.members.tag for family in self.engine.families}


class Begun(NamedTuple):
    row: shards.Row
    loaded: Loaded | None
    """None if the shard must be loaded again."""


def load(connection: Connection, row: shards.Row, overseer: Overseer) -> Loaded:
    loaded = Loaded(new_engine(connection, row.epoch, row.share, overseer), row.share, overseer)
    rows = _noting_stale(loaded, states.marking(connection, row.share))
    checkpoint.restore(loaded.engine, row.state, rows, loaded.engine.families)
    return loaded


def new_engine(connection: Connection, epoch: int, share: Share, overseer: Overseer) -> Engine:
    """One that holds nothing."""
    (space, limits), rules = definitions.settings(connection), versions.rules(connection, epoch)
    zones, limits = Zones(space, definitions.zones(connection, space)), overseer.attending(limits)
    engine = Engine(rules.net, rules.running, zones, limits, share, retired=rules.retired, takes_snapshots=True)
    lookups.catch_up(connection, zones)
    return engine


def save(connection: Connection, loaded: Loaded) -> None:
    if loaded.has_stale_rows:
        states.remove_other_families(connection, loaded.share, loaded.tags)
    states.Snapshots(connection).add(loaded.engine.take_snapshots())
    states.save_marking(connection, checkpoint.changes(loaded.engine))
    counts.add(connection, loaded.engine.take_counts())
    loaded.has_stale_rows = False


def repair(connection: Connection, loaded: Loaded, batch: int, has_time: Callable[[], bool]) -> Repair:
    """Put right what the engine has had up to a batch, inside the caller's transaction."""
    space, (earliest, pruned_until) = loaded.engine.zones.space, log.extent(connection)
    triage, loaded.wants.keeps_recent = loaded.overseer.triage, True
    history = log.History(connection, space, earliest, batch, reader=triage.reader, recent=loaded.wants.recent)
    stores = Stores(history, states.Snapshots(connection), triage.ledger(connection, space))
    turn = Repair(loaded.engine, stores, pruned_until)
    turn.run(has_time)
    return turn


def snapshot_before_pruning(connection: Connection, pruned_before: int | None) -> None:
    """Retention is about to remove history, in which no shard repairs anything any longer.

    A key with few events may have its last snapshot far back in there. Without one at the cut, none of its later
    events could be repaired.
    """
    with connection.transaction():
        shards.exclude_forgetting(connection)
        earliest, until = log.extent(connection)
        keys, rows = states.cut_by_retention(connection, until) if until is not None else ([], [])
        if until is None or not keys:
            return
        row = min(shards.all_rows(connection), key=lambda row: row.batch)
        engine = new_engine(connection, row.epoch, Share(), Overseer())
        checkpoint.restore(engine, row.state, rows, engine.families)
        history = log.History(connection, engine.zones.space, earliest, row.batch)
        stores = Stores(history, states.Snapshots(connection), Matches(connection, engine.zones.space))
        Repair(engine, stores, pruned_before).take_snapshots(until, keys)


def regroup(connection: Connection, row: shards.Row, epoch: int, old: Loaded) -> Begun | None:
    """Begin the epoch if every shard has reached it, inside the caller's transaction."""
    if not shards.try_lock_regrouping(connection):
        return None
    rows = shards.all_rows(connection)
    if any(other.saved_batch != row.batch or other.epoch != row.epoch for other in rows):
        return None
    compile_pending(connection, epoch)
    retried = aside.take_retried(connection, epoch)
    state = checkpoint.merged(other.state for other in rows if other.state)
    running = old.engine.families
    goes_on = row.shards == 1 and _rewire(connection, epoch, old)
    engine = old.engine if goes_on else new_engine(connection, epoch, Share(), old.overseer)
    loaded = Loaded(engine, Share(), old.overseer)
    empty = [family for family in engine.families if family not in running]
    # Several shards load their keys again anyway, so only the rows that go to another family are moved here.
    staying = loaded.tags - {family.members.tag for family in empty} if goes_on else loaded.tags
    moved = _noting_stale(loaded, states.marking(connection, Share(), but_for=staying))
    known = checkpoint.restore(engine, state, moved, empty)
    for version in engine.versions:  # A recompute that was stopped half way goes on as one.
        if version.recomputes and version.id in retried:
            retried[version.id] = retried[version.id]._replace(recomputes=True)
    pending = takeover.catch_up(engine, known, Behind.merge(shards.merged_pending(rows), retried))
    save(connection, loaded)
    begun = row._replace(epoch=epoch, state=checkpoint.counters(engine), pending=pending)
    shards.begin_epoch(connection, row, begun, engine.next_deadline())
    return Begun(begun, loaded if goes_on else None)


def _rewire(connection: Connection, epoch: int, old: Loaded) -> bool:
    """Change the rules of the running engine, unless something has changed that all its operators were built on."""
    engine, (space, limits), rules = old.engine, definitions.settings(connection), versions.rules(connection, epoch)
    graph, zones = Graph(rules.net), engine.zones
    built_on = zones.space.srid, engine.moment.limits, engine.graph.lookups
    if (space.srid, old.overseer.attending(limits), graph.lookups) != built_on:
        return False
    zones.update(definitions.zones(connection, zones.space, changed_from=epoch))
    lookups.catch_up(connection, zones)
    engine.rewire(graph, rules.running, rules.retired)
    return True


def _noting_stale(loaded: Loaded, rows: Iterable[checkpoint.Row]) -> Iterator[checkpoint.Row]:
    for row in rows:
        loaded.has_stale_rows |= row.family not in loaded.tags
        yield row

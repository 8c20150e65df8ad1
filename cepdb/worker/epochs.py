"""Loading a net with its marking, and moving the marking from one net to the next.

An epoch is a stretch of the log in which the rules do not change. At its end every shard saves its marking and
waits. Then one worker compiles, loads all the markings into the new net, warms up the new versions, and saves. A sole
shard keeps its engine, and loads only the families that change.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from cepdb.engine import Engine, Share, Version, Zones
from cepdb.engine.repair.handover import succeed, with_users
from cepdb.engine.repair.repair import Repair
from cepdb.engine.run import checkpoint
from cepdb.net.graph import Graph
from cepdb.store.connection import Connection
from cepdb.store.detection import aside, definitions, log, lookups, marking, shards, versions
from cepdb.worker.compiling import compile_pending
from cepdb.worker.overseer import Overseer


class Loaded(NamedTuple):
    engine: Engine
    retired: Sequence[Version]
    saved_versions: set[int]
    """The versions that the marking was saved with."""
    wants: log.Wants
    overseer: Overseer


def load(
    connection: Connection,
    epoch: int,
    share: Share,
    rows: Sequence[shards.Row],
    zones: Zones | None,
    overseer: Overseer,
) -> Loaded:
    space, limits = definitions.settings(connection)
    if zones is None or zones.space.srid != space.srid:
        zones = Zones(space, definitions.zones(connection, space))
    rules = versions.rules(connection, epoch)
    engine = Engine(rules.net, rules.running, zones, overseer.attending(limits), share)
    lookups.catch_up(connection, zones)
    pages = _attending(engine, marking.pages(connection, share))
    saved = checkpoint.restore(engine, [row.state for row in rows if row.state], pages)
    return Loaded(engine, rules.retired, saved, log.Wants(engine.keyed_by, engine.reads, share), overseer)


def save(connection: Connection, engine: Engine, everything: bool = False) -> None:
    pages = checkpoint.changed_pages(engine, everything)
    marking.save_pages(connection, {bucket: _attending(engine, own) for bucket, own in pages.items()})


def repair(connection: Connection, loaded: Loaded, batch: int, **options: Any) -> Repair:
    """Put right what the engine has had up to a batch, inside the caller's transaction."""
    space, (earliest, pruned_until) = loaded.engine.zones.space, log.extent(connection)
    triage = loaded.overseer.triage
    history = log.History(connection, space, earliest, batch, reader=triage.reader)
    done = Repair(loaded.engine, history, triage.ledger(connection, space), loaded.retired, **options)
    done.run(pruned_until)
    return done


def regroup(connection: Connection, row: shards.Row, epoch: int, old: Loaded) -> Loaded | None:
    """Begin the epoch if every shard has reached it, inside the caller's transaction."""
    if not shards.try_lock_regrouping(connection):
        return None
    rows = shards.all_rows(connection)
    if any(other.saved_batch != row.batch or other.epoch != row.epoch for other in rows):
        return None
    compile_pending(connection, epoch)
    behind = aside.take_retried(connection, epoch)
    zones = old.engine.zones
    zones.update(definitions.zones(connection, zones.space, changed_from=epoch))
    # `rewind` and `forget` edit what is saved, and mark its counters.
    is_as_saved = row.shards == 1 and rows[0].state == checkpoint.counters(old.engine)
    carried = _carry_over(connection, epoch, old) if is_as_saved else None
    loaded = carried or load(connection, epoch, Share(), rows, zones, old.overseer)
    _catch_up(connection, loaded, row.batch, behind)
    engine = loaded.engine
    save(connection, engine, everything=not carried)
    shards.begin_epoch(connection, row, epoch, checkpoint.counters(engine), engine.next_deadline())
    return loaded


def _carry_over(connection: Connection, epoch: int, old: Loaded) -> Loaded | None:
    """Change the rules of the running engine, unless something has changed that all its operators were built on."""
    engine, (space, limits), rules = old.engine, definitions.settings(connection), versions.rules(connection, epoch)
    graph = Graph(rules.net)
    built_on = engine.zones.space.srid, engine.moment.limits, engine.graph.lookups
    if (space.srid, old.overseer.attending(limits), graph.lookups) != built_on:
        return None
    lookups.catch_up(connection, engine.zones)
    saved = checkpoint.carry_over(engine, graph, rules.running)
    return Loaded(engine, rules.retired, saved, log.Wants(engine.keyed_by, engine.reads, Share()), old.overseer)


def _catch_up(connection: Connection, loaded: Loaded, batch: int, behind: dict[int, int]) -> None:
    """Replay what the new versions need, and what those that are `behind` have missed from some times on."""
    engine = loaded.engine
    behind = with_users(engine, behind)
    known = loaded.saved_versions - behind.keys()
    succeed(engine, known, log.History(connection, engine.zones.space, None, batch), behind)
    missed = {
        v.id: own.arrears.whole for own in engine.families if own.arrears for v in own.versions if v.id not in known
    }
    # A rule may be paused on purpose while it catches up.
    with loaded.overseer.catching_up(missed.keys() - aside.paused(connection)):
        repair(connection, loaded, batch, settled=known)
    for version_id, reason in engine.stopped.items():
        aside.rule(connection, version_id, reason, missed.get(version_id))


def _attending(engine: Engine, pages: Iterable[Any]) -> Iterator[Any]:
    for page in pages:
        engine.moment.limits.attend()
        yield page

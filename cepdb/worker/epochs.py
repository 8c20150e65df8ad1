"""Loading a net with its marking, and moving the marking from one net to the next.

An epoch is a stretch of the log in which the rules do not change. At its end every shard saves its marking and
waits. Then one worker compiles, loads all the markings into the new net, warms up the new versions, and saves.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cepdb.engine import Engine, Share, Version, Zones
from cepdb.engine.repair.handover import succeed
from cepdb.engine.repair.repair import Repair
from cepdb.engine.run import checkpoint
from cepdb.store.connection import Connection
from cepdb.store.detection import definitions, log, lookups, marking, shards, versions
from cepdb.store.detection.matches import Matches
from cepdb.worker.compiling import compile_pending


class Loaded(NamedTuple):
    engine: Engine
    retired: Sequence[Version]
    saved_versions: set[int]
    """The versions that the marking was saved with."""
    wants: log.Wants


def load(connection: Connection, epoch: int, share: Share, rows: Sequence[shards.Row], zones: Zones | None) -> Loaded:
    space, limits = definitions.settings(connection)
    if zones is None or zones.space.srid != space.srid:
        zones = Zones(space, definitions.zones(connection, space))
    rules = versions.rules(connection, epoch)
    engine = Engine(rules.net, rules.running, zones, limits, share)
    lookups.catch_up(connection, zones)
    saved = checkpoint.restore(engine, [row.state for row in rows if row.state], marking.pages(connection, share))
    return Loaded(engine, rules.retired, saved, log.Wants(engine.keyed_by, engine.reads, share))


def save(connection: Connection, engine: Engine, everything: bool = False) -> None:
    marking.save_pages(connection, checkpoint.changed_pages(engine, everything))


def repair(connection: Connection, loaded: Loaded, batch: int, **options: Any) -> Repair:
    """Put right what the engine has had up to a batch, inside the caller's transaction."""
    space, (earliest, pruned_until) = loaded.engine.zones.space, log.extent(connection)
    history = log.History(connection, space, earliest, batch)
    done = Repair(loaded.engine, history, Matches(connection, space), loaded.retired, **options)
    done.run(pruned_until)
    return done


def regroup(connection: Connection, row: shards.Row, epoch: int, old: Engine) -> Loaded | None:
    """Begin the epoch if every shard has reached it, inside the caller's transaction."""
    if not shards.try_lock_regrouping(connection):
        return None
    rows = shards.all_rows(connection)
    if any(other.saved_batch != row.batch or other.epoch != row.epoch for other in rows):
        return None
    compile_pending(connection, epoch)
    zones = old.zones
    zones.update(definitions.zones(connection, zones.space, changed_from=epoch))
    loaded = engine, _, known, _ = load(connection, epoch, Share(), rows, zones)
    succeed(engine, known, log.History(connection, zones.space, None, row.batch))
    repair(connection, loaded, row.batch, settled=known)
    for version_id, reason in engine.stopped.items():
        definitions.stop(connection, version_id, reason)
    save(connection, engine, everything=True)
    shards.begin_epoch(connection, row, epoch, checkpoint.counters(engine), engine.next_deadline())
    return loaded

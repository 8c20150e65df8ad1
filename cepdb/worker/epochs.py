"""Loading a net with its marking, and moving the marking from one net to the next.

An epoch is a stretch of the log in which the rules do not change. At its end every shard saves its marking and
waits. Then one worker compiles, loads all the markings into the new net, warms up the new versions, and saves.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cepdb.engine import Engine, Version, Zones, snapshot
from cepdb.engine.families import BUCKETS, Share
from cepdb.engine.values import FOREVER
from cepdb.store.connection import Connection
from cepdb.store.detection import definitions, marking, shards, versions
from cepdb.worker.compiling import compile_pending
from cepdb.worker.repair import Repair


class Loaded(NamedTuple):
    engine: Engine
    retired: Sequence[Version]
    saved_versions: set[int]
    """The versions that the marking was saved with."""


def load(connection: Connection, epoch: int, share: Share, rows: Sequence[shards.Row], zones: Zones | None) -> Loaded:
    space, limits = definitions.settings(connection)
    if zones is None or zones.space.srid != space.srid:
        zones = Zones(space, definitions.zones(connection, space))
    rules = versions.rules(connection, epoch)
    engine = Engine(rules.net, rules.running, zones, limits, share)
    saved = snapshot.restore(engine, [row.state for row in rows if row.state], marking.pages(connection, share))
    return Loaded(engine, rules.retired, saved)


def save(connection: Connection, engine: Engine, everything: bool = False) -> None:
    space = engine.firing.zones.space
    if everything:
        engine.firing.emptied.update(range(BUCKETS))
    buckets = snapshot.changed_buckets(engine)
    marking.save_pages(connection, {bucket: snapshot.pages(own, space) for bucket, own in buckets.items()})


def regroup(connection: Connection, row: shards.Row, epoch: int, old: Engine) -> Loaded | None:
    """Begin the epoch if every shard has reached it, inside the caller's transaction."""
    if not shards.try_lock_regrouping(connection):
        return None
    rows = shards.all_rows(connection)
    if any(other.saved_batch != row.batch or other.epoch != row.epoch for other in rows):
        return None
    compile_pending(connection, epoch)
    zones = old.firing.zones
    zones.update(definitions.zones(connection, zones.space, changed_from=epoch))
    loaded = engine, retired, known = load(connection, epoch, Share(), rows, zones)
    for family in engine.families:
        arrears = family.arrears
        for version in family.versions:
            if version.id in known or version.stopped:
                continue
            if version.after:
                arrears.spoiled_whole = min(arrears.spoiled_whole, engine.clock + 1)
                if family.has_tracks and not arrears.has_unknown_tracks:
                    beginnings = _track_beginnings(connection, row, rows, old, version)
                    arrears.inherited |= beginnings
                    arrears.has_unknown_tracks = not any(name in family.keyspaces for name, _ in beginnings)
            elif version.view.since is not None:
                arrears.spoiled_whole = min(arrears.spoiled_whole, version.view.since)
    Repair(connection, engine, retired, row.batch, (FOREVER, FOREVER), settled=known).run()
    for version_id, reason in engine.firing.stopped.items():
        definitions.stop(connection, version_id, reason)
    save(connection, engine, everything=True)
    shards.begin_epoch(connection, row, epoch, snapshot.counters(engine), engine.next_deadline())
    return loaded


def _track_beginnings(
    connection: Connection, row: shards.Row, rows: Sequence[shards.Row], old: Engine, version: Version
) -> dict[tuple[str, object], int]:
    """When each track of the version before began, so that the new one knows how far back to look."""
    if row.shards > 1:
        old = load(connection, row.epoch, Share(), rows, old.firing.zones).engine
    families = [family for family in old.families if any(v.id in version.lineage for v in family.versions)]
    return {track: first for family in families for track, first in family.track_beginnings().items()}

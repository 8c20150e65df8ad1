"""Putting the state of a replay that ran to the present into the live family."""

from collections.abc import Collection

from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.operator import Operator
from cepdb.engine.repair.replay import Replay
from cepdb.engine.repair.stores import EVERY_KEY
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.family import Family
from cepdb.engine.state.partition import Keyspace, Partition


def hand_over(replay: Replay, live: Engine, family: Family) -> None:
    moment, replayed = live.moment, replay.engine.moment
    moment.seq = max(moment.seq, replayed.seq)
    counterparts = {
        operator: live_stage.holders[node]
        for stage in replay.targets
        for live_stage in family.stages
        if live_stage.stands_for(stage)
        for node, operator in stage.holders.items()
        if node in live_stage.holders
    }
    replaced = set(counterparts.values())
    is_everything = all(not operator.holds or operator in replaced for operator in family.operators)
    present, watermark = max(moment.clock, moment.frontier - 1), max(f.watermark for f in replay.engine.families)
    for stretch in (stretch for stretch in replay.stretches if stretch.end == FOREVER):
        key = stretch.task.key
        # Of the time before its start, the replay knows only what later matches need.
        known_from = max(watermark, min(stretch.start - 1, present))
        if key is EVERY_KEY:
            family.watermark = max(family.watermark, known_from)
        for keyspace in family.keyspaces.values():
            sources = [f.keyspaces[keyspace.name] for f in replay.engine.families if keyspace.name in f.keyspaces]
            keys: Collection[Key] = set(keyspace).union(*sources) if key is EVERY_KEY else [key]
            for partition in (keyspace.partition(key, -FOREVER) for key in keys if keyspace.has(key)):
                for operator in partition.keys() & replaced:
                    del partition[operator]
                if is_everything:
                    partition.changing_since, partition.until_snapshot = FOREVER, 0
                partition.raise_seen(known_from)
                if partition.seen > moment.clock:  # A watermark must not pass the deadlines of that instant.
                    partition.seen_id = min(partition.seen_id, FOREVER - 1)
                partition.first = -FOREVER if key is EVERY_KEY else partition.first
                replayed_parts = [found[partition.key] for found in sources if partition.key in found]
                _copy(replayed_parts, keyspace, partition, counterparts)
        moment.decided, moment.frontier = max(moment.decided, replayed.decided), max(moment.frontier, replayed.frontier)


def _copy(
    sources: list[Partition], keyspace: Keyspace, partition: Partition, counterparts: dict[Operator, Operator]
) -> None:
    keyspace.touch(partition)
    for source in sources:
        partition.raise_seen(source.seen, source.seen_id)
        if source.needs_snapshot and keyspace.on_snapshot_due:
            partition.until_snapshot = max(partition.until_snapshot, source.until_snapshot)
            keyspace.touch(partition, source.changing_since)
    for source in sources:
        for operator in source:
            if counterpart := counterparts.get(operator):
                for saved in operator.save(source):
                    counterpart.load(partition, saved)

"""Putting state into a live family: that of a replay that ran to the present, or that of a rule's version before."""

from collections.abc import Collection, Mapping

from cepdb.engine.model.values import FOREVER, find
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Operator
from cepdb.engine.past import History
from cepdb.engine.repair.replay import Replay
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.family import Family
from cepdb.engine.state.partition import Partition


def hand_over(replay: Replay, live: Engine, family: Family) -> None:
    """Replace the tokens of the keys that a replay has decided up to the present."""
    moment, replayed, kept = live.moment, replay.engine.moment, family.arrears.kept or set()
    moment.seq = max(moment.seq, replayed.seq)
    for operator in replay.engine.operators:
        if operator.extent and (twin := replay.twin(operator)):
            twin.extent = max(twin.extent, operator.extent)
    floor = max(own.floor for own in replay.engine.families)
    if replay.keys is None:
        if not (replay.by_key or replay.decides((), FOREVER)) or not replay.periods(FOREVER - 1, FOREVER):
            return
        # Of the time before its start, the replay knows only what later matches need.
        known_from = min(replay.start - 1, max(moment.clock, moment.frontier - 1))
        floor = family.floor = max(floor, family.floor, known_from)
        stale = [p for p in family.partitions() if not replay.by_key or replay.decides(p.key, FOREVER)]
    elif not (stale := [family.home.partition(key, FOREVER) for key in replay.keys if replay.decides(key, FOREVER)]):
        return
    for partition in stale:
        for operator in partition.keys() - kept:
            del partition[operator]
        if not partition or partition.seen < floor:
            partition.seen, partition.seen_id = floor, FOREVER
        partition.changed = True
    for own in replay.engine.families:
        for name, keyspace in own.keyspaces.items():
            for key, source in keyspace.items() if name in family.keyspaces else ():
                if not replay.by_key or replay.decides(key, FOREVER):
                    partition = family.keyspaces[name].partition(key, source.first)
                    partition.seen, partition.seen_id = max(_position(partition), _position(source))
                    for operator in source:
                        if (twin := replay.twin(operator)) and twin not in kept:
                            _copy(operator, source, twin, partition)
    moment.decided, moment.frontier = max(moment.decided, replayed.decided), max(moment.frontier, replayed.frontier)
    moment.stopped |= replayed.stopped


def with_users(engine: Engine, behind: Mapping[int, int]) -> dict[int, int]:
    """Some versions that are behind from some times on, and those that miss their matches."""
    graph, found = engine.graph, dict(behind)
    waiting = [version for version in engine.versions if version.id in behind]
    for maker in waiting:
        name = graph.output(maker.final)["name"]
        for user in engine.versions:
            if name in graph.types(user.final) and found[maker.id] < found.get(user.id, FOREVER):
                found[user.id] = found[maker.id]
                waiting.append(user)
    return found


def succeed(engine: Engine, known: Collection[int], history: History, behind: Mapping[int, int] | None = None) -> None:
    """Have the versions that are not known catch up: from the version before, their `since`, or a time in `behind`."""
    family_of, behind = {version.id: family for family in engine.families for version in family.versions}, behind or {}
    for version in engine.versions:
        has_past = version.after or version.view.since is not None or version.id in behind
        if version.id in known or version.stopped or not has_past:
            continue
        family = family_of[version.id]
        arrears = family.arrears
        if arrears.kept is None:
            arrears.kept = {operator for operator in family.operators if any(v.id in known for v in operator.versions)}
        if version.id in behind:
            arrears.whole, arrears.knows_beginnings = min(arrears.whole, behind[version.id], engine.clock + 1), False
        elif version.after:
            arrears.whole = min(arrears.whole, engine.clock + 1)
            heirs = _inherit(engine, version, family, family_of.get(version.lineage[-1]), known)
            arrears.kept |= heirs
            _complete_attributes(heirs, {name for _, name in engine.graph.reads(version.final)}, history)
        elif version.view.since is not None:
            arrears.whole = min(arrears.whole, version.view.since)


def _inherit(
    engine: Engine, version: Version, family: Family, before: Family | None, known: Collection[int]
) -> set[Operator]:
    """Returns the operators that have taken over their state."""
    if family.reach.keeps_keys:
        shared = before.keyspaces.keys() & family.keyspaces.keys() if before and before.reach.keeps_keys else ()
        family.arrears.knows_beginnings &= bool(before and shared and before.arrears.knows_beginnings)
        for name in shared if before else ():
            for key, old in before.keyspaces[name].items():  # type: ignore[union-attr]
                partition = family.keyspaces[name].partition(key, old.first)
                partition.first = min(partition.first, old.first)
    is_ready = version.lineage[-1] in known
    older = engine.of_version.get(version.lineage[-1], {}).values()
    estates = {op.heritage: op for op in older if is_ready or (before and op in (before.arrears.kept or ()))}
    heirs = set()
    for heir in engine.of_version[version.id].values():
        if heir.heritage is not None and (estate := estates.get(heir.heritage)):
            heirs.add(heir)
            for key, source in [item for item in estate.keyspace.items() if estate in item[1]]:
                partition = heir.keyspace.partition(key, source.first)
                partition.seen, partition.seen_id = max(_position(partition), _position(source))
                _copy(estate, source, heir, partition)
    return heirs


def _complete_attributes(heirs: Collection[Operator], names: set[str], history: History) -> None:
    """The events that they hold lack whatever the version before did not read."""
    held = (saved for heir in heirs for own in heir.keyspace.values() if heir in own for saved in heir.save(own))
    linked = (token for saved in held for last in saved.tokens for token in last.chain())
    stored = (token for token in linked if token.seq and not token.is_composite)
    lacking = [token for token in stored if not names <= token.attrs.keys()]
    found = history.attributes({token.id for token in lacking}) if lacking else {}
    for token in lacking:
        token.attrs = {name: find(found.get(token.id), name) for name in names} | token.attrs


def _position(partition: Partition) -> tuple[int, int]:
    return partition.seen, partition.seen_id


def _copy(operator: Operator, source: Partition, twin: Operator, partition: Partition) -> None:
    for saved in operator.save(source):
        twin.load(partition, saved)

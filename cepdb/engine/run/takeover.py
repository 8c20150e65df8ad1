"""How a new version of a rule comes by its state.

    version 1  ──────────────────────────┐
    version 2            ├── warms up ───┴──────────────▶
                     starts_at       takes_over_at

It warms up for the length of its windows, beside the version before it. That one gives it
- at `starts_at`, the state of the unbounded operators that both have, such as where each track stands;
- while it warms up, each event that a policy uses up;
- at the takeover, the open episodes and the QUIETs.

All this happens in a replay, at fixed times. So a late event from before the change passes through it in the same way.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Operator
from cepdb.engine.operators.output import Output
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.family import Family
from cepdb.engine.run.pending import Behind
from cepdb.engine.run.stages import Stage, longest_window
from cepdb.engine.run.wiring import upstream
from cepdb.net.graph import Graph


class _Transfer(NamedTuple):
    time: int
    """It happens after all else at this time."""
    source: Version
    operators: list[Operator]


def catch_up(engine: Engine, known: Collection[int], behind: Mapping[int, Behind]) -> dict[int, Behind]:
    """What is `behind`, and what the versions that are not `known` need before they can run."""
    found, present = dict(behind), engine.clock + 1
    for family in engine.families:
        for version in family.versions:
            is_new = not any(number in known for number in version.ids)
            if is_new and not version.stopped and (version.after or version.view.since is not None):
                start = min(present, version.takes_over_at if version.after else version.view.since or 0)
                found[version.id] = Behind(start, start).merged(found.get(version.id))
                if (
                    version.previous
                    and version.previous.is_reread
                    and "gathers" in engine.graph.output(version.previous.final)
                ):
                    end = min(present, version.previous.ends_at)  # It hands over its episodes then.
                    found[version.previous.id] = Behind(end, end).merged(found.get(version.previous.id))
            if version.id in found and found[version.id].state_from <= version.takes_over_at + 1:
                starts = [
                    stage.starts_at - 1 for stage in family.stages if stage.has_snapshots and version in stage.versions
                ]
                found[version.id] = Behind(max(-FOREVER, min(starts, default=FOREVER)), FOREVER).merged(
                    found[version.id]
                )
            if is_new and version.id in found:
                engine.moment.muted.add(version.id)
    return found


def await_live(engine: Engine, families: Collection[Family]) -> None:
    """Under the live clock a takeover may be still to come. The new version is then replayed through it."""
    moment = engine.moment
    for family, final, transfer in _transfers(engine, families):
        if transfer.time > max(moment.clock, moment.frontier - 1):
            behind = {final.version.id: Behind(transfer.time, transfer.time)}
            moment.timers.before(transfer.time + 1, partial(engine.pending[family].fall_behind, behind), final)


def await_in_replay(engine: Engine) -> Callable[[Stage, Key], None]:
    """Returns what to call when a key is loaded too late for a transfer, since retention has removed its past."""
    transfers = []
    for family, final, transfer in _transfers(engine, engine.families):
        if sources := engine.of_version.get(transfer.source.id):
            transfers.append((family, transfer, sources))
            action = partial(_transfer, family, transfer, sources, None)
            engine.moment.timers.before(transfer.time + 1, action, final, order=final.version.id)

    def repeat(stage: Stage, key: Key) -> None:
        for family, transfer, sources in transfers:
            if transfer.source in stage.versions and transfer.time < engine.moment.time:
                _transfer(family, transfer, sources, key)

    return repeat


def _transfers(engine: Engine, families: Collection[Family]) -> Iterator[tuple[Family, Output, _Transfer]]:
    """It also tells each stage when it starts."""
    for family in families:
        for version in family.versions:
            stages = [stage for stage in family.stages if version in stage.versions] if version.after else []
            if version.takes_over_at == -FOREVER or not any(stage.has_snapshots for stage in stages):
                continue
            final, *others = engine.of_version[version.id].values()
            assert isinstance(final, Output)
            start = max(-FOREVER, version.takes_over_at - longest_window(stages))
            source = _running_at(version, start - 1)
            unbounded = [operator for operator in others if operator.reach.is_unbounded and operator.needs_history]
            shared = [operator for operator in unbounded if operator.node in _nodes(engine.graph, source)]
            for stage in stages:
                stage.starts_at = start - 1 if shared == unbounded else -FOREVER
            if shared:  # Each goes on from its input as it stands, so all that leads up to it is copied too.
                holders = dict.fromkeys(op for operator in shared for op in upstream(operator) if op.holds)
                yield family, final, _Transfer(start - 1, source, list(holders))
            # Both versions may decide at the instant of the takeover, so it is done before that and after.
            for time in (version.takes_over_at - 1, version.takes_over_at) if final.holds else ():
                yield family, final, _Transfer(time, _running_at(version, version.takes_over_at), [final])


def _running_at(version: Version, time: int) -> Version:
    """The one of its earlier versions that had taken over by a time, or else the first."""
    earlier = list(version.earlier())
    return next((other for other in earlier if other.takes_over_at <= time), earlier[-1])


def _nodes(graph: Graph, version: Version) -> set[str]:
    if version.stopped or version.final not in graph.nodes:
        return set()
    return {graph.states.get(node.id, node.id) for node in graph.transitions(version.final)}


def _transfer(family: Family, transfer: _Transfer, sources: Mapping[str, Operator], key: Key) -> None:
    """For one key, or for all if that is None."""
    for operator in transfer.operators:
        source = next(iter(sources.values())) if isinstance(operator, Output) else sources[operator.node]
        operator.take_over(
            source, [*operator.keyspace.keys() | source.keyspace] if key is None else [key], transfer.time
        )
    if key is None:  # An earlier event can no longer be given to the old version alone.
        family.raise_watermark(transfer.time)

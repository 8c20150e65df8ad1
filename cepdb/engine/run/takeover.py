"""How a new version of a rule comes by its state.

    version 1  ──────────────────────────┐
    version 2            ├── warms up ───┴──────────────▶
                     starts_at       takes_over_at

It warms up for the length of its windows, beside the version before it. That one gives it
- at `starts_at`, the state of the unbounded operators that both have, such as where each track stands;
- while it warms up, each event that a policy uses up;
- at the takeover, the open episodes, the QUIETs, and the rows that a different PATTERN has left undecided.

All this happens in a replay, at fixed times. So a late event from before the change passes through it in the same way.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Operator
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.family import Family
from cepdb.engine.run.pending import Behind
from cepdb.engine.run.stages import Stage, longest_window
from cepdb.engine.run.wiring import upstream
from cepdb.net.graph import Graph


class _Transfer(NamedTuple):
    family: Family
    version: Version
    time: int
    """It happens after all else at this time."""
    source: Version
    operators: dict[str | None, Operator]
    """By the node that they take their state from, or None for the source's final transition."""
    is_bequest: bool = False
    """Such a one cannot be made twice. So it comes before the snapshots of its time are loaded, which have it."""


def catch_up(engine: Engine, known: Collection[int], behind: Mapping[int, Behind]) -> dict[int, Behind]:
    """What is `behind`, and what the versions that are not `known` need before they can run. It mutes those."""
    found = dict(behind)

    def add(version: Version, state_from: int, results_from: int, recomputes: bool = False) -> None:
        times = Behind(min(state_from, engine.clock + 1), min(results_from, engine.clock + 1), recomputes)
        found[version.id] = times.merged(found.get(version.id))

    for family in engine.families:
        for version in family.versions:
            is_new, previous = not any(number in known for number in version.ids), version.previous
            start = version.takes_over_at if previous else version.view.since
            if is_new and start is not None and not version.stopped:
                add(version, start, start, version.recomputes)
                # The version before hands its episodes to one with `since`, and must wait until that has its own.
                if previous and previous.is_reread and "gathers" in engine.graph.output(previous.final):
                    add(previous, previous.ends_at, previous.ends_at)
            if version.id in found and found[version.id].state_from <= version.takes_over_at + 1:  # It warms up.
                for stage in family.stages:
                    if stage.has_snapshots and version in stage.versions:
                        add(version, max(-FOREVER, stage.starts_at - 1), found[version.id].results_from)
            if is_new and version.id in found:
                engine.moment.muted.add(version.id)
    return found


def await_live(engine: Engine, families: Collection[Family]) -> None:
    """A takeover that the clock has not passed is still to come. The new version is then replayed through it."""
    moment = engine.moment
    for family, version, time, _, operators, _ in _transfers(engine, families):
        if time > max(moment.clock, moment.frontier - 1):
            action = partial(engine.pending[family].fall_behind, {version.id: Behind.at(time)})
            moment.timers.before(time + 1, action, next(iter(operators.values())))


def await_in_replay(engine: Engine) -> Callable[[Stage, Key], None]:
    """Returns what to call when a key is loaded too late for a transfer, since retention has removed its past."""
    transfers = [each for each in _transfers(engine, engine.families) if each.source.id in engine.of_version]
    for transfer in transfers:
        order = transfer.version.id - (FOREVER if transfer.is_bequest else 0)
        engine.moment.timers.before(transfer.time + 1, partial(_transfer, engine, transfer), order=order)

    def repeat(stage: Stage, key: Key) -> None:
        for transfer in transfers:
            if transfer.source in stage.versions and transfer.time < engine.moment.time + transfer.is_bequest:
                _transfer(engine, transfer, [key])

    return repeat


def _transfers(engine: Engine, families: Collection[Family]) -> Iterator[_Transfer]:
    """It also tells each stage when it starts."""
    for family in families:
        for version in family.versions:
            takeover = version.takes_over_at
            stages = [stage for stage in family.stages if version in stage.versions] if takeover > -FOREVER else []
            if not any(stage.has_snapshots for stage in stages):
                continue
            final, *others = engine.of_version[version.id].values()
            start = max(-FOREVER, takeover - longest_window(stages)) - 1
            source = _running_at(version, start)
            unbounded = [operator for operator in others if operator.reach.is_unbounded and operator.needs_history]
            shared = [operator for operator in unbounded if operator.node in _nodes(engine.graph, source)]
            last, lacking = _running_at(version, takeover), {*unbounded} - {*shared}
            for heir in [] if last.stopped else [*lacking]:
                if bequest := heir.succeed(engine.graph, last.final, takeover):
                    if bequest.is_enough and not _reads_more_of_a_rule(engine.graph, family, version, last):
                        lacking.remove(heir)
                    yield _Transfer(family, version, takeover, last, {bequest.node: heir}, is_bequest=True)
            for stage in stages:
                stage.starts_at = -FOREVER if lacking or final.needs_history else start
            if heirs := [*shared, *(operator for operator in others if operator.inherits)]:
                # Each goes on from its input as it stands, so all that leads up to it is copied too.
                holders = (op for operator in heirs for op in upstream(operator) if op.holds)
                yield _Transfer(family, version, start, source, {holder.node: holder for holder in holders})
            if final.holds:  # Both versions may decide at the instant of the takeover, so before that and after.
                for time in (takeover - 1, takeover):
                    yield _Transfer(family, version, time, last, {None: final})


def _running_at(version: Version, time: int) -> Version:
    """The one of its earlier versions that had taken over by a time, or else the first."""
    earlier = list(version.earlier())
    return next((other for other in earlier if other.takes_over_at <= time), earlier[-1])


def _reads_more_of_a_rule(graph: Graph, family: Family, version: Version, before: Version) -> bool:
    """A saved match has only the attributes that were read, and the log cannot give it the others."""
    rules = {graph.output(other.final)["name"] for other in family.all_versions}
    return any(name in rules for name, _ in graph.reads(version.final) - graph.reads(before.final))


def _nodes(graph: Graph, version: Version) -> set[str]:
    return set() if version.stopped else {graph.states.get(n.id, n.id) for n in graph.transitions(version.final)}


def _transfer(engine: Engine, transfer: _Transfer, keys: list[Key] | None = None) -> None:
    sources = engine.of_version[transfer.source.id]
    for node, operator in transfer.operators.items():
        if source := sources.get(node) if node else next(iter(sources.values())):
            operator.take_over(source, keys or [*operator.keyspace.keys() | source.keyspace], transfer.time)
        else:
            operator.inherit(sources.values(), keys, transfer.time)
    if not keys:  # An earlier event can no longer be given to the old version alone.
        transfer.family.raise_watermark(transfer.time)

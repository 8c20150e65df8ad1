"""The parts of a family that a replay starts separately.

A *stage* is the operators that some rules share in one keyspace. It either has a window, and a replay warms it up from
that long before, or has snapshots, which hold the state of all its operators. In

    RULE hot    EVENT ORDER(TEMP a, TEMP b) PER box WITHIN 5 min
    RULE alarm  EVENT (hot h) PER box EPISODE GAP 1 h

`hot` is a stage with a window of five minutes. It feeds `alarm`, which is a stage with snapshots.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cepdb.engine.model.values import FOREVER
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Operator
from cepdb.engine.state.partition import Keyspace, Partition


@dataclass(eq=False)
class Stage:
    keyspace: Keyspace
    operators: list[Operator] = field(default_factory=list)
    versions: list[Version] = field(default_factory=list)
    inputs: list[Stage] = field(default_factory=list)
    window: int = 0
    """How long its operators' windows are, one after the other."""
    has_snapshots: bool = False
    starts_at: int = -FOREVER
    """For a version that takes over from another: its state before this time does not matter."""

    @cached_property
    def ids(self) -> list[int]:
        """Those of its versions, and their aliases. A stored state is its own if that names any of them."""
        return [number for version in self.versions for number in version.ids]

    @cached_property
    def running_ids(self) -> list[int]:
        return sorted(version.id for version in self.versions)

    @cached_property
    def stored_ids(self) -> list[int]:
        """What its states are stored under. The first alias ties them to those from before a redeploy."""
        return sorted({number for version in self.versions for number in (version.ids[0], version.id)})

    @cached_property
    def earlier_ids(self) -> set[int]:
        return {version.id for version in self.versions[0].earlier()}

    @cached_property
    def ends_at(self) -> int:
        return max(version.ends_at for version in self.versions)

    @cached_property
    def holders(self) -> dict[str, Operator]:
        """The operators that have state, by the names under which it is saved."""
        return {operator.node: operator for operator in self.operators if operator.holds}

    def stands_for(self, other: Stage) -> bool:
        """Whether it is another engine's stage in this engine."""
        return self.keyspace.name == other.keyspace.name and not {*self.running_ids}.isdisjoint(other.running_ids)

    def holders_in(self, partition: Partition) -> list[Operator]:
        holders = self.holders
        return [operator for operator in partition if operator.node in holders and holders[operator.node] is operator]


def stages_of(operators: Sequence[Operator], sharing: Mapping[int, int]) -> list[Stage]:
    """Each comes after its inputs, as each operator must. Versions that share tokens have one number in `sharing`."""
    stages: dict[tuple[int, str], Stage] = {}
    stage_of: dict[Operator, Stage] = {}
    for operator in operators:
        if keyspace_of(operator) is not None:
            name = sharing[operator.versions[0].id], operator.keyspace.name
            stage_of[operator] = stage = stages.setdefault(name, Stage(operator.keyspace))
            stage.operators.append(operator)
    delays: dict[Operator, int] = {}
    for operator, stage in stage_of.items():
        sources = list(_keyed_inputs(operator))
        within = [delays.get(source, 0) for source in sources if stage_of[source] is stage]
        delays[operator] = min(FOREVER, operator.reach.window + max(within, default=0))
        stage.window = max(stage.window, delays[operator])
        stage.has_snapshots |= operator.reach.is_unbounded
        stage.inputs += [stage_of[source] for source in sources if stage_of[source] is not stage]
    for stage in stages.values():
        stage.versions = list(dict.fromkeys(version for operator in stage.operators for version in operator.versions))
    for stage in stages.values():
        if stage.has_snapshots and stage.earlier_ids:  # It takes over their state.
            stage.inputs += [other for other in stages.values() if stage.earlier_ids.intersection(other.running_ids)]
    return _inputs_first(list(stages.values()))


def longest_window(stages: Sequence[Stage]) -> int:
    """How long after an event the windows of some stages, one after the other, may still pass it on."""
    delays: dict[Stage, int] = {}
    for stage in stages:
        delays[stage] = stage.window + max((delays.get(source, 0) for source in stage.inputs), default=0)
    return min(FOREVER, max(delays.values(), default=0))


def keyspace_of(operator: Operator) -> Keyspace | None:
    """None for what only passes events on."""
    return getattr(operator, "keyspace", None)


def _keyed_inputs(operator: Operator) -> Iterator[Operator]:
    for source in operator.inputs:
        yield from _keyed_inputs(source) if keyspace_of(source) is None else [source]


def _inputs_first(stages: list[Stage]) -> list[Stage]:
    """Two versions that overlap may read each other, so a cycle must not make this fail."""
    ordered: list[Stage] = []
    visited: set[Stage] = set()

    def visit(stage: Stage) -> None:
        if stage not in visited:
            visited.add(stage)
            for source in stage.inputs:
                visit(source)
            ordered.append(stage)

    for stage in stages:
        visit(stage)
    return ordered

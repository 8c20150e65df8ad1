"""Turn equalities into keys: find attributes that WHERE makes equal across all the events of any match.

Events that differ in such a key never meet, in a match or as blockers, so the net can hold them apart.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from cepdb.cdl.expression import Expr, Path
from cepdb.cdl.passes.recent_key import Attribute, equated
from cepdb.cdl.rule import Branch, Rule
from cepdb.cdl.syntax import Statement
from cepdb.cdl.vocabulary import ANY_TYPE

_Choices = dict[str, frozenset[Path]]
"""For each type, the attributes that could serve as one column of the key."""

_MOST_COLUMNS = 8
"""More would narrow nothing further, and the search grows with the square of their number."""


def find_equal_key(rule: Rule, statement: Statement) -> Rule:
    # An equality left over from a larger part does not count: RECENT replaces across its values.
    written = {part for part in statement.parts if equated(part) and not part.names() & statement.zones}
    has_next = any(absence.strict for branch in rule.branches for inner in branch.walk() for absence in inner.absences)
    joins = [branch for branch in rule.branches if len(branch.members) > 1 or branch.absences]
    has_lone_group = any(len(branch.members) == 1 and branch.members[0].repeat for branch in rule.branches)
    needs_all = rule.episode or rule.silences or statement.previous or rule.contexts or has_next or has_lone_group
    if rule.per or needs_all or not joins or not written:
        return rule

    types = sorted({member.type for branch in rule.branches for inner in branch.walk() for member in inner.members})
    if ANY_TYPE in types and types[1:]:  # One event could then have two keys.
        return rule
    first, *others = sorted((_columns(branch, written) for branch in joins), key=lambda found: list(map(_rank, found)))
    merged = (_across_branches(column, others) for column in first)
    columns = sorted({tuple(min(one[kind]) for kind in types) for one in merged if len(one) == len(types)})
    if not columns:
        return rule
    return replace(rule, equal_key=dict(zip(types, zip(*columns, strict=True), strict=True)))


def _columns(branch: Branch, written: Set[Expr]) -> list[_Choices]:
    """Each way in which this branch ties all its events, and all its blockers', to one value."""
    start = branch.members[0].variable
    tests = (test for inner in branch.walk() for test in inner.tests if test in written)
    seeds = sorted({side for test in tests for side in equated(test) if side[0] == start})[: _MOST_COLUMNS * 4]
    columns: list[_Choices] = []
    for seed in seeds:
        column: _Choices = {}
        for kind, paths in _tied(branch, {seed}, written):
            column[kind] = column.get(kind, paths) & paths
        if all(column.values()) and column not in columns:
            columns.append(column)
    return sorted(columns, key=_rank)[:_MOST_COLUMNS]


def _tied(branch: Branch, known: Set[Attribute], written: Set[Expr]) -> Iterator[tuple[str, frozenset[Path]]]:
    """Each member's type, with those of its attributes that must equal the `known` ones."""
    neighbours: dict[Attribute, list[Attribute]] = {}
    for left, right in (equated(test) for test in branch.tests if test in written):
        neighbours.setdefault(left, []).append(right)
        neighbours.setdefault(right, []).append(left)
    equal, pending = set(known), list(known)
    while pending:
        reached = set(neighbours.get(pending.pop(), ())) - equal
        equal |= reached
        pending += reached
    for member in branch.members:
        yield member.type, frozenset(path for variable, path in equal if variable == member.variable)
    for absence in branch.absences:
        for blocker in absence.blockers:
            yield from _tied(blocker, equal, written)


def _across_branches(column: _Choices, others: Sequence[Sequence[_Choices]]) -> _Choices:
    """The column, extended by one from each other branch that agrees on the types they share; or nothing."""
    for candidates in others:
        merged = (column | {kind: column.get(kind, paths) & paths for kind, paths in one.items()} for one in candidates)
        column = next((choices for choices in merged if all(choices.values())), {})
        if not column:
            break
    return column


def _rank(column: _Choices) -> list[tuple[str, list[Path]]]:
    return sorted((kind, sorted(paths)) for kind, paths in column.items())

"""Give each part of WHERE to the lowest place that can test it: a blocker, a member, or else the branch."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from cepdb.cdl.checks.negation import OWN_RULE, two_negations
from cepdb.cdl.errors import CdlError
from cepdb.cdl.expression import AGGREGATES, Expr
from cepdb.cdl.rule import Absence, Branch, Member, Rule
from cepdb.cdl.syntax import Statement


@dataclass(frozen=True)
class _Part:
    test: Expr
    names: frozenset[str]


@dataclass(frozen=True)
class _Level:
    """Where a branch stands."""

    depths: Mapping[str, int]
    """For each variable of the rule, the fewest negations that it is under."""
    recent: bool = False
    depth: int = 0
    outer: frozenset[str] = frozenset()
    """The variables of the branches around it."""


def push_down_parts(rule: Rule, statement: Statement) -> Rule:
    parts = [_Part(test, test.names()) for test in statement.parts]
    depths = {name: min(map(len, homes)) for name, homes in statement.homes.items()}
    recent = rule.policy == "RECENT"
    return replace(
        rule,
        branches=tuple(_with_parts(branch, parts, _Level(depths, recent)) for branch in rule.branches),
        silences=tuple(tuple(_with_parts(branch, parts, _Level(depths)) for branch in x) for x in rule.silences),
    )


def _with_parts(branch: Branch, parts: Sequence[_Part], level: _Level) -> Branch:
    visible = level.outer | _bound(branch)
    negated = [_bound_under(absence) - visible for absence in branch.absences]
    any_negated = frozenset[str]().union(*negated)
    of_absence: list[list[_Part]] = [[] for _ in negated]
    of_member: dict[str, list[Expr]] = {member.variable: [] for member in branch.members}
    of_branch = list(branch.tests)

    for part in parts:
        if blocking := part.names & any_negated:
            for index in _negations_of(part, blocking, negated):
                of_absence[index].append(part)
        elif any(level.depths[name] > level.depth for name in part.names - visible):
            continue  # It belongs to a negation that this branch lacks.
        elif test := part.test if part.names <= visible else _pruned(part.test, visible):
            # RECENT replaces an event only by one that passes its member's tests, and those go by what was written.
            owners = _owners(test, part.names if level.recent else test.names(), branch.members)
            for tests in [of_member[owner] for owner in owners] or [of_branch]:
                tests.append(test)

    inner = _Level(level.depths, depth=level.depth + 1, outer=visible)
    absences = []
    for absence, its_parts in zip(branch.absences, of_absence, strict=True):
        if not absence.strict:
            _check_self_contained(its_parts, level.outer - _bound(branch))
            absence = replace(absence, blockers=tuple(_with_parts(one, its_parts, inner) for one in absence.blockers))
        absences.append(absence)
    members = tuple(replace(member, tests=tuple(of_member[member.variable])) for member in branch.members)
    return replace(branch, members=members, tests=tuple(of_branch), absences=tuple(absences))


def _negations_of(part: _Part, blocking: Set[str], negated: Sequence[Set[str]]) -> list[int]:
    """Only a zone variable can be in several negations of a branch; a part on it alone holds for each."""
    found = [index for index, names in enumerate(negated) if blocking <= names]
    if not found:
        first = min(blocking)
        beside = next(names for names in negated if first in names)
        raise two_negations(first, min(blocking - beside), part.test.at)
    return found


def _check_self_contained(parts: Sequence[_Part], out_of_reach: Set[str]) -> None:
    """A negation inside a negated X is tested only against X's variables."""
    for part in parts:
        if names := part.names & out_of_reach:
            message = f"a negation inside a negation cannot be tested against {min(names)}, which is outside both"
            raise CdlError(message, part.test.at, OWN_RULE)


def _owners(test: Expr, names: Set[str], members: Sequence[Member]) -> list[str]:
    owners = [member.variable for member in members if names and names <= {member.variable, member.zone}]
    return [] if owners and any(node.op in AGGREGATES for node in test.walk()) else owners


def _pruned(condition: Expr, visible: Set[str]) -> Expr | None:
    """The condition without the tests that name other variables, or None if nothing is left."""
    if condition.op not in ("and", "or", "not"):
        return condition if condition.names() <= visible else None
    kept = tuple(filter(None, (_pruned(operand, visible) for operand in condition.args)))
    if len(kept) == 1 and condition.op != "not":
        return kept[0]
    return replace(condition, args=kept) if kept else None


def _bound(branch: Branch) -> frozenset[str]:
    names = {name for member in branch.members for name in (member.variable, member.zone) if name}
    return frozenset(names | {search.zone for search in branch.zone_searches})


def _bound_under(absence: Absence) -> frozenset[str]:
    names: set[str] = set()
    for blocker in () if absence.strict else absence.blockers:
        names.update(_bound(blocker), *map(_bound_under, blocker.absences))
    return frozenset(names)

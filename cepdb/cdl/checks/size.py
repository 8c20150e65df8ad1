"""The limits on a rule's depth and on what it expands to."""

from itertools import islice
from typing import NamedTuple

from cepdb.cdl import limits
from cepdb.cdl.errors import CdlError
from cepdb.cdl.expression import Expr, find
from cepdb.cdl.syntax import Event, Operator, Pattern, Statement


def check_depth(statement: Statement) -> None:
    """Runs before anything that recurses. Brackets do not bound depth: `1 + 1 + …` and `!!!…` have none."""
    level: list[Pattern | Expr] = [statement.pattern, *statement.outputs, *_conditions(statement)]
    for _ in range(limits.NESTING):
        # A CASE shares its subject among its WHENs, which must not multiply.
        level = list({id(child): child for node in level for child in _children(node)}.values())
    terms = find([*_conditions(statement), *statement.outputs])
    if not level and sum(1 for _ in islice(terms, limits.TERMS + 1)) > limits.TERMS:
        raise CdlError(f"a rule is limited to {limits.TERMS:,} terms", statement.at, "split the rule")
    if level:
        hint = "each operator of a chain such as a + b + c is a level: group it with brackets, or split the rule"
        raise CdlError(f"nesting is limited to {limits.NESTING} levels", level[0].at, hint)


def check_expansion(statement: Statement) -> None:
    size = _size(statement.pattern)
    terms = sum(1 for _ in find(_conditions(statement)))
    if terms * (size.branches + size.blockers) > limits.TERMS:
        message = f"a rule is limited to {limits.TERMS:,} terms of conditions, counted once for each branch"
        raise CdlError(message, statement.clauses.get("WHERE", statement.at), "make each || its own rule")


class _Size(NamedTuple):
    branches: int
    blockers: int
    """The branches of negations, summed over all branches."""
    events: int
    """In the widest branch."""


def _size(pattern: Pattern) -> _Size:
    if isinstance(pattern, Event):
        return _Size(1, 0, 1)
    size = _size(pattern.operands[0])
    if pattern.op == "NOT":
        size = _Size(1, size.branches + size.blockers, 0)
    for other in map(_size, pattern.operands[1:]):
        if pattern.op == "OR":
            size = _Size(size.branches + other.branches, size.blockers + other.blockers, max(size.events, other.events))
        else:
            gaps = 1 if pattern.op == "NEXT" else 0
            blockers = size.blockers * other.branches + other.blockers * size.branches + gaps
            size = _Size(size.branches * other.branches, blockers, size.events + other.events)
        _check(size, pattern.at)
    _check(size, pattern.at)
    return size


def _check(size: _Size, at: int) -> None:
    if size.branches + size.blockers > limits.BRANCHES:
        message = f"a rule is limited to {limits.BRANCHES} branches, once every || is expanded"
        raise CdlError(message, at, "make each || a HIDDEN rule of its own, and use those rules here")
    if size.events > limits.EVENTS:
        hint = "use a repetition such as (A a){40}, or make a part its own rule"
        raise CdlError(f"a match is limited to {limits.EVENTS} variables", at, hint)


def _conditions(statement: Statement) -> list[Expr]:
    where = [statement.where] if statement.where else []
    return [*where, *statement.of_reports, *statement.deadlines, *statement.definitions, *statement.context_conditions]


def _children(node: Pattern | Expr) -> tuple[Pattern | Expr, ...]:
    if isinstance(node, Expr):
        return node.args
    return node.operands if isinstance(node, Operator) else ()

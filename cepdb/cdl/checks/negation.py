"""Every negation has a scope, and every part of WHERE belongs to at most one chain of negations."""

from collections.abc import Set
from itertools import combinations

from cepdb.cdl.errors import CdlError
from cepdb.cdl.syntax import Event, Home, Operator, Pattern, Statement, operands, sides, walk
from cepdb.cdl.vocabulary import RELATIONS

OWN_RULE = "make the pattern under the outer ! its own rule, and negate that"


def may_bind_nothing(pattern: Pattern) -> bool:
    """Whether some branch of it is only negations."""
    if isinstance(pattern, Event):
        return False
    if pattern.op == "NOT":
        return True
    return (any if pattern.op == "OR" else all)(map(may_bind_nothing, pattern.operands))


def two_negations(first: str, second: str, at: int) -> CdlError:
    message = f"this part of WHERE names {first} and {second}, which are in two different negations"
    return CdlError(message, at, "test each in a part of its own, joined with AND, or negate them together: !(X && Y)")


def check_negations(statement: Statement) -> None:
    timed = statement.within is not None or bool(statement.window)
    for node in walk(statement.pattern):
        if isinstance(node, Operator):
            _check_operands(node)
    for side in sides(statement.pattern):
        if may_bind_nothing(side) and not operands(side, "NOT"):
            hint = "add an event, or write each silence as a side of the outermost ||: !(A a) || !(B b)"
            raise CdlError("one way to match this pattern is only negations", side.at, hint)
        _check_scopes(side, has_start=False, has_end=False, depth=0, timed=timed)
    for part in statement.parts:
        negated = sorted(name for name in part.names() if () not in statement.homes.get(name, {()}))
        for first, second in combinations(negated, 2):
            if not _nested(statement.homes[first], statement.homes[second]):
                raise two_negations(first, second, part.at)


def _check_operands(node: Operator) -> None:
    if node.op == "ORDER" and may_bind_nothing(node):
        hint = "add an event to it, or join the negations with && to forbid them all"
        raise CdlError("an ORDER cannot be only negations", node.at, hint)
    for operand in node.operands:
        if node.op in RELATIONS and may_bind_nothing(operand):
            hint = f"negate the event and test the relation in WHERE: (A a) && !(B b) WHERE {node.op}(a, b)"
            hint = hint[:-1] + ", 500 m)" if node.distance is not None else hint
            raise CdlError(f"a negation has no geometry, so it cannot be an operand of {node.op}", operand.at, hint)
        if node.op == "NEXT" and (not isinstance(operand, Event) or operand.fence or operand.repeat):
            hint = "use ORDER, or make this member its own rule"
            if isinstance(operand, Event) and operand.repeat:
                hint = "for a run of consecutive events use PATTERN, as in EVENT (A t) PATTERN (a{3} b) DEFINE …"
            raise CdlError("NEXT takes only plain events", operand.at, hint)


def _check_scopes(pattern: Pattern, has_start: bool, has_end: bool, depth: int, timed: bool) -> None:
    """`has_start` and `has_end` say whether an ORDER around it has an event on that side in every branch."""
    if isinstance(pattern, Event):
        return
    if pattern.op == "NOT":
        if depth > 1:
            raise CdlError("negations cannot be nested three deep", pattern.at, OWN_RULE)
        if depth == 1 and not (has_start and has_end):
            message = "a negation inside a negation must stand between two members of an ORDER"
            raise CdlError(message, pattern.at, OWN_RULE)
        if not (has_start and has_end) and not (timed or pattern.lasts):
            hint = "add WITHIN, AT or BETWEEN, or put it between two events of an ORDER"
            raise CdlError(f"this absence has no {'end' if has_start else 'start'}", pattern.at, hint)
        _check_scopes(pattern.operands[0], False, False, depth + 1, timed)
        return
    binds = [pattern.op == "ORDER" and not may_bind_nothing(operand) for operand in pattern.operands]
    for index, operand in enumerate(pattern.operands):
        _check_scopes(operand, has_start or any(binds[:index]), has_end or any(binds[index + 1 :]), depth, timed)


def _nested(these: Set[Home], those: Set[Home]) -> bool:
    return any(this[: len(that)] == that[: len(this)] for this in these for that in those)

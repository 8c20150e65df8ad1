"""Work out what needs no event: arithmetic on plain numbers, and the structure of AND, OR and NOT.

Comparisons and functions are left to the engine, so that their meaning is written down once.
"""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from cepdb.cdl.expression import Expr
from cepdb.cdl.rule import Branch, Fence, Member, Rule
from cepdb.cdl.syntax import Statement
from cepdb.cdl.vocabulary import TESTS


def _divide(left: float, right: float) -> float:
    return left // right if isinstance(left, int) and isinstance(right, int) and left % right == 0 else left / right


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "neg": operator.neg,
}


def fold_constants(rule: Rule, statement: Statement) -> Rule:
    return replace(
        rule,
        branches=tuple(map(_branch, rule.branches)),
        silences=tuple(tuple(map(_branch, silence)) for silence in rule.silences),
        quiet_by=rule.quiet_by and tuple(map(_fold, rule.quiet_by)),
        returns=tuple((name, _fold(value)) for name, value in rule.returns),
        actions=tuple(action.map(_fold) for action in rule.actions),
        shape=rule.shape and _fold(rule.shape),
        episode=rule.episode and rule.episode.map(_fold),
    )


def _branch(branch: Branch) -> Branch:
    absences = (
        gap if gap.strict else replace(gap, blockers=tuple(map(_branch, gap.blockers))) for gap in branch.absences
    )
    members = tuple(map(_member, branch.members))
    return replace(branch, members=members, tests=_tests(branch.tests), absences=tuple(absences))


def _member(member: Member) -> Member:
    via = member.via
    if isinstance(via, Fence):
        via = replace(via, only_if=via.only_if and _fold(via.only_if), condition=via.condition and _fold(via.condition))
    return replace(member, via=via, tests=_tests(member.tests))


def _tests(tests: Iterable[Expr]) -> tuple[Expr, ...]:
    return tuple(dict.fromkeys(test for test in map(_fold, tests) if not _is(test, True)))


def _fold(expr: Expr) -> Expr:
    if not expr.args or expr.op == "attr":
        return expr
    expr = Expr(expr.op, expr.value, tuple(map(_fold, expr.args)), expr.at)
    if expr.op in ("and", "or"):
        return _fold_junction(expr)
    if expr.op == "not":
        return _fold_not(expr)
    if expr.op in _ARITHMETIC and all(arg.op == "const" and type(arg.value) in (int, float) for arg in expr.args):
        return _fold_arithmetic(expr)
    return expr


def _fold_junction(expr: Expr) -> Expr:
    decisive = expr.op == "or"
    operands = [item for arg in expr.args for item in (arg.args if arg.op == expr.op else (arg,))]
    if any(_is(operand, decisive) for operand in operands):
        return Expr("const", decisive, (), expr.at)
    kept = tuple(operand for operand in operands if not _is(operand, not decisive))
    if not kept:
        return Expr("const", not decisive, (), expr.at)
    if len(kept) > 1:
        return replace(expr, args=kept)
    # `x.v AND TRUE` is NULL where `x.v` is 5, so only a test can stand in for the whole.
    return kept[0] if kept[0].op in TESTS else expr


def _fold_not(expr: Expr) -> Expr:
    (operand,) = expr.args
    if operand.op == "const" and isinstance(operand.value, bool):
        return Expr("const", not operand.value, (), expr.at)
    return operand.args[0] if operand.op == "not" and operand.args[0].op in TESTS else expr


def _fold_arithmetic(expr: Expr) -> Expr:
    try:
        value = _ARITHMETIC[expr.op](*(arg.value for arg in expr.args))
        return Expr("const", value, (), expr.at) if math.isfinite(value) else expr
    except ZeroDivisionError:
        return Expr("const", None, (), expr.at)
    except OverflowError:
        return expr


def _is(expr: Expr, truth: bool) -> bool:
    return expr.op == "const" and expr.value is truth

"""Work out what needs no event: arithmetic on plain numbers, and the structure of AND, OR and NOT.

Comparisons and functions are left to the engine, so that their meaning is written down once.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

from cepdb.cdl.expression import Expr
from cepdb.cdl.numbers import calculate
from cepdb.cdl.rule import Branch, Fence, Member, Rule
from cepdb.cdl.syntax import Statement
from cepdb.cdl.vocabulary import TESTS


def fold_constants(rule: Rule, statement: Statement) -> Rule:
    return replace(
        rule.map_clauses(_fold),
        branches=tuple(map(_branch, rule.branches)),
        silences=tuple(tuple(map(_branch, silence)) for silence in rule.silences),
        returns=tuple((name, _fold(value)) for name, value in rule.returns),
    )


def _branch(branch: Branch) -> Branch:
    absences = (
        replace(gap, blockers=tuple(map(_branch, gap.blockers)), lasts=gap.lasts and _fold(gap.lasts))
        for gap in branch.absences
    )
    members = tuple(map(_member, branch.members))
    return replace(branch, members=members, tests=_tests(branch.tests), absences=tuple(absences))


def _member(member: Member) -> Member:
    via = member.via
    return replace(member, via=via.map(_fold) if isinstance(via, Fence) else via, tests=_tests(member.tests))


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
    is_arithmetic = expr.op in ("+", "-", "*", "/", "neg")
    if is_arithmetic and all(arg.op == "const" and type(arg.value) in (int, float) for arg in expr.args):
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
        value = -expr.args[0].value if expr.op == "neg" else calculate(expr.op, *(arg.value for arg in expr.args))
        return Expr("const", value, (), expr.at) if math.isfinite(value) else expr
    except ZeroDivisionError:
        return Expr("const", None, (), expr.at)
    except ArithmeticError:
        return expr


def _is(expr: Expr, truth: bool) -> bool:
    return expr.op == "const" and expr.value is truth

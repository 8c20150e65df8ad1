"""Give each unnamed event a variable, and tell the zone variables in conditions from those of events."""

from dataclasses import replace
from itertools import count

from cepdb.cdl.expression import Expr
from cepdb.cdl.syntax import Operator, Pattern, Statement, Word


def name_variables(statement: Statement) -> Statement:
    numbers = count(1)

    def named(pattern: Pattern) -> Pattern:
        if isinstance(pattern, Operator):
            return pattern.map(named)
        return pattern if pattern.variable else replace(pattern, variable=Word(f"#{next(numbers)}", pattern.at))

    def marked(expr: Expr, any_zone: str | None = None) -> Expr:
        if expr.op == "var":
            return replace(
                expr, op="any" if expr.value == any_zone else "zone" if expr.value in statement.zones else "var"
            )
        any_zone = expr.value if expr.op == "EXISTS" else any_zone
        return replace(expr, args=tuple(marked(arg, any_zone) for arg in expr.args)) if expr.args else expr

    return replace(statement, pattern=named(statement.pattern)).map(marked)

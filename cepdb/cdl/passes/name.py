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

    def marked(expr: Expr) -> Expr:
        if expr.op == "var" and expr.value in statement.zones:
            return replace(expr, op="zone")
        return replace(expr, args=tuple(map(marked, expr.args))) if expr.args and statement.zones else expr

    return replace(
        statement,
        pattern=named(statement.pattern),
        where=statement.where and marked(statement.where),
        quiet_by=statement.quiet_by and tuple(map(marked, statement.quiet_by)),
        returns=tuple((name, marked(value)) for name, value in statement.returns),
        actions=tuple(action.map(marked) for action in statement.actions),
        shape=statement.shape and marked(statement.shape),
        episode=statement.episode and statement.episode.map(marked),
    )

"""Turn each OVER, and each aggregate of an AMONG's group, into a figure that one event carries.

    MAX(COUNT(q))    becomes    MAX(among(p))    where `among` has COUNT(q) as its value, and not as an argument

From here on such a figure is like an attribute, so groups, episodes and patterns need know nothing of it.
"""

from dataclasses import replace

from cepdb.cdl.errors import CdlError, listed
from cepdb.cdl.expression import AGGREGATES, Expr, Figure, find
from cepdb.cdl.syntax import Statement, events


def lift_figures(statement: Statement) -> Statement:
    groups = {among.variable: position for position, among in enumerate(statement.amongs)}

    def lifted(expr: Expr) -> Expr:
        if expr.op == "OVER":
            (aggregate,) = expr.args
            aggregate = replace(aggregate, args=tuple(map(lifted, aggregate.args)))
            return Expr("over", Figure(aggregate, expr.value), (_subject(aggregate),), expr.at)
        if not expr.args:
            return expr
        expr = replace(expr, args=tuple(map(lifted, expr.args)))
        members = sorted(expr.events() & groups.keys()) if expr.op in AGGREGATES else []
        if not members:
            return expr
        if members[1:]:
            raise CdlError(
                f"this {expr.op} names {listed(members)}", expr.at, "give each group an aggregate of its own"
            )
        # Under PATTERN, a label says which row's group is meant.
        owner = min(expr.events() - {*members}, default=events(statement.pattern)[0].name)
        figure = Figure(expr, group=groups[members[0]], member=members[0])
        return Expr("among", figure, (Expr("var", owner, at=expr.at),), expr.at)

    return statement.map(lifted)


def _subject(aggregate: Expr) -> Expr:
    if len(aggregate.names()) != 1 or not aggregate.events():
        hint = f"name one event variable in it, and nothing else: {aggregate.op}(p.speed) OVER 10 min"
        raise CdlError("OVER takes a value of one event", aggregate.at, hint)
    return next(find([aggregate], "var"))

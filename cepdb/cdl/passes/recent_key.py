"""Under RECENT, a variable holds one event for each value of the attributes that WHERE equates with another's."""

from dataclasses import replace

from cepdb.cdl.expression import Expr, Path
from cepdb.cdl.rule import Member, Rule
from cepdb.cdl.syntax import Statement

Attribute = tuple[str, Path]
"""A variable and a path."""


def equated(part: Expr) -> tuple[Attribute, ...]:
    """The two sides of a part of the form `x.p = y.q`, or nothing."""
    if part.op != "=" or not all(side.variable for side in part.args) or len(part.names()) != 2:
        return ()
    return tuple((side.args[0].value, side.value) for side in part.args)


def find_recent_keys(rule: Rule, statement: Statement) -> Rule:
    if rule.policy != "RECENT":
        return rule
    keys: dict[str, set[Path]] = {}
    for part in statement.parts:
        for variable, path in equated(part):
            keys.setdefault(variable, set()).add(path)

    def keyed(member: Member) -> Member:
        return replace(member, recent_key=tuple(sorted(keys.get(member.variable, ()))))

    return replace(rule, branches=tuple(replace(one, members=tuple(map(keyed, one.members))) for one in rule.branches))

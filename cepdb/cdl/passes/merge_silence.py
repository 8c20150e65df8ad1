"""A side that is only `!X && !Y` is the one silence `!(X || Y)`."""

from dataclasses import replace

from cepdb.cdl.passes.flatten import flattened
from cepdb.cdl.syntax import Operator, Pattern, Statement, operands, sides


def merge_silence(statement: Statement) -> Statement:
    merged = tuple(map(_merged, sides(statement.pattern)))
    return replace(statement, pattern=flattened(Operator(statement.pattern.at, "OR", merged)))


def _merged(side: Pattern) -> Pattern:
    negated = [operands(operand, "NOT") for operand in operands(side, "AND")]
    if not negated or not all(negated):
        return side
    return Operator(side.at, "NOT", (Operator(side.at, "OR", tuple(only for (only,) in negated)),))

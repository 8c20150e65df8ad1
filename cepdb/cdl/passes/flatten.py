"""`X && (Y && Z)` is one AND, likewise `||`, and `!!X` is `X`.

ORDERs stay nested: a repetition may stand only in the outermost, and none may be only negations.
"""

from dataclasses import replace

from cepdb.cdl.syntax import Event, Pattern, Statement, operands


def flatten(statement: Statement) -> Statement:
    return replace(statement, pattern=flattened(statement.pattern))


def flattened(pattern: Pattern) -> Pattern:
    if isinstance(pattern, Event):
        return pattern
    pattern = pattern.map(flattened)
    if pattern.op == "NOT" and not pattern.lasts and (twice_negated := operands(pattern.operands[0], "NOT")):
        return twice_negated[0]
    if pattern.op in ("AND", "OR"):
        joined = tuple(item for operand in pattern.operands for item in operands(operand, pattern.op) or (operand,))
        return replace(pattern, operands=joined) if len(joined) > 1 else joined[0]
    return pattern

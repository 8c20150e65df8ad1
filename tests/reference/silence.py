"""Patterns that are only a negation."""

from dataclasses import replace

from cepdb.cdl.syntax import Operator
from tests.reference.patterns import Way
from tests.reference.trees import is_op, leaves, negations


def split(pattern):
    """The X of each side that is `!X`, and one pattern of the other sides."""
    silent = [side for side in _sides(pattern) if not leaves(side)]
    others = tuple(side for side in _sides(pattern) if leaves(side))
    awaited = [Operator(side.at, "OR", tuple(node.operands[0] for node in negations(side))) for side in silent]
    return awaited, Operator(pattern.at, "OR", others)


def _sides(pattern):
    return [side for operand in pattern.operands for side in _sides(operand)] if is_op(pattern, "OR") else [pattern]


def silences(matcher, pattern, earliest):
    heard = list(matcher.matches(pattern))
    if matcher.statement.within is None:
        for start, end in matcher.windows:
            if not any(start <= way.events[0].time <= end for way in heard):
                yield Way(pattern, {}, (), end)
        return
    for way in heard:
        last = way.events[-1]
        deadline = last.time + matcher.within
        followed = any(
            matcher.key(other.events[0]) == matcher.key(last)
            and (way.events[::-1], other.age) < (other.events[::-1], way.age)
            and other.events[-1].time <= deadline
            for other in heard
        )
        if not followed and deadline <= matcher.window(last.time)[1]:
            yield replace(way, deadline=deadline, waiting=way.events[0].order)
    deadline = earliest + matcher.within
    if not matcher.per and matcher.in_time(earliest, deadline) and all(deadline < way.events[-1].time for way in heard):
        yield Way(pattern, {}, (), deadline)

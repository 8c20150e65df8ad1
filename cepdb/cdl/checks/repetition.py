"""Where a repetition may stand, and how its group may be tested."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from cepdb.cdl.checks.negation import may_bind_nothing
from cepdb.cdl.errors import CdlError, listed
from cepdb.cdl.expression import AGGREGATES, Expr, find
from cepdb.cdl.syntax import Event, Pattern, Statement, events, operands, sides


def check_repetitions(statement: Statement) -> None:
    allowed = {event.at for event in _well_placed(statement.pattern)}
    for event in events(statement.pattern):
        if event.repeat and event.at not in allowed:
            message = "a repetition must stand alone or as a member of the outermost ORDER"
            raise CdlError(message, event.at, "make the repetition its own rule, and use that rule here")
    for side in sides(statement.pattern):
        _check_optional(side, is_timed=statement.within is not None or bool(statement.window))


def check_aggregates(statement: Statement) -> None:
    declared = events(statement.pattern)
    repeated = {event.name for event in declared if event.repeat}
    plain = {event.name for event in declared if not event.repeat}
    gathers = statement.policy == "CUMULATIVE" or statement.episode or statement.row_pattern
    values = () if gathers else statement.outputs
    for node in find((*statement.parts, *statement.of_reports, *statement.deadlines, *values), *AGGREGATES):
        if name := min(node.names() & plain, default=None):
            hint = f"repeat it, as in (TYPE {name})+, or use {node.op} in RETURN under EPISODE or POLICY CUMULATIVE"
            hint += f"; for its past, write {node.op}(…) OVER 1 h"
            hint = "WHERE sees one row only: test it in DEFINE" if statement.row_pattern else hint
            raise CdlError(f"{node.op} needs a group, and {name} is one event", node.at, hint)
    if not statement.episode:
        for node in find(statement.values_of_events, *AGGREGATES):
            _check_of_one_event(node, statement)
    if repeated:
        _check_group_tests(statement, repeated)


def _check_of_one_event(aggregate: Expr, statement: Statement) -> None:
    names = aggregate.names()
    if len(names) != 1 or names & statement.zones or any(find(aggregate.args, *AGGREGATES)):
        hint = f"name one repeated variable in it, and nothing else: {aggregate.op}(t.price * t.count)"
        raise CdlError(f"{aggregate.op} takes a value of one of a group's events", aggregate.args[0].at, hint)


def _check_optional(side: Pattern, is_timed: bool) -> None:
    members = operands(side, "ORDER")
    optional = [event for event in events(side) if event.repeat and not event.repeat[0]]
    has_plain = any(not may_bind_nothing(one) and not any(e.repeat for e in events(one)) for one in members)
    if optional and not has_plain:
        hint = "put it in an ORDER beside a plain event, as in ORDER(A a, (B b)?, C c)"
        raise CdlError("an optional event cannot stand by itself", optional[0].at, hint)
    for position, member in enumerate(members):
        for event in (event for event in optional if event in sides(member)):
            before, after = members[max(position - 1, 0) : position], members[position + 1 : position + 2]
            if any(_is_open(one, -1) for one in before) or any(_is_open(one, 0) for one in after):
                hint = "write the pattern with the event and without it, joined with ||"
                raise CdlError("an optional event cannot stand next to a negation", event.at, hint)
            if not after and not is_timed:
                hint = "add WITHIN, AT or BETWEEN, to say how long to wait for it"
                raise CdlError("this optional event ends the ORDER, so nothing says when it is missing", event.at, hint)


def _is_open(pattern: Pattern, end: int) -> bool:
    """Whether an absence in it reaches out beyond its first event, or its last."""
    if isinstance(pattern, Event):
        return False
    inner = [pattern.operands[end]] if pattern.op == "ORDER" else pattern.operands
    return pattern.op == "NOT" or any(_is_open(one, end) for one in inner)


def _well_placed(pattern: Pattern) -> Iterator[Event]:
    for side in sides(pattern):
        if isinstance(side, Event):
            yield side
        elif side.op == "AND":
            binding = [operand for operand in side.operands if not _only_negations(operand)]
            if len(binding) == 1:
                yield from _well_placed(binding[0])
        elif side.op == "ORDER":
            yield from _repeated_members(side.operands)


def _only_negations(pattern: Pattern) -> bool:
    joined = operands(pattern, "AND") or operands(pattern, "OR")
    return all(map(_only_negations, joined)) if joined else bool(operands(pattern, "NOT"))


def _repeated_members(members: tuple[Pattern, ...]) -> Iterator[Event]:
    after_group = False
    for member in members:
        groups = [side for side in sides(member) if isinstance(side, Event) and side.repeat]
        if groups and after_group:
            hint = "put an event between them, or match consecutive events with PATTERN, as in PATTERN (a b? c? d)"
            raise CdlError("two repetitions need a plain member between them", groups[0].at, hint)
        after_group = bool(groups) or (after_group and may_bind_nothing(member))
        yield from groups


def _check_group_tests(statement: Statement, repeated: set[str]) -> None:
    """A group is formed by testing events one by one, so those tests cannot wait for that same group."""
    waits_for: dict[str, set[str]] = {}
    for part in statement.parts:
        each = set(_outside_aggregates(part)) & repeated
        whole = {name for node in part.walk() if node.op in AGGREGATES for name in node.names()}
        if len(each) > 1 and _in_one_branch(statement.pattern, each) > 1:
            hint = "compare aggregates, such as MAX(a.v) < MIN(b.v), or test each in a part of its own"
            raise CdlError(f"this part tests each event of {listed(sorted(each))} at once", part.at, hint)
        if both := each & whole:
            hint = "test the events and the group in two parts joined with AND, or use only aggregates"
            raise CdlError(f"this part names {min(both)} both inside and outside an aggregate", part.at, hint)
        for name in each:
            waits_for.setdefault(name, set()).update(whole)
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as cycle:
        message = f"the groups {listed(sorted(set(cycle.args[1])))} are each tested against the other's aggregate"
        raise CdlError(message, statement.clauses["WHERE"], "compare their aggregates with each other") from None


def _in_one_branch(pattern: Pattern, names: set[str]) -> int:
    """The most of these variables that one branch repeats."""
    if isinstance(pattern, Event):
        return int(pattern.name in names and pattern.repeat is not None)
    counts = [_in_one_branch(operand, names) for operand in pattern.operands]
    return max(counts) if pattern.op == "OR" else sum(counts)


def _outside_aggregates(expr: Expr) -> Iterator[str]:
    if expr.op == "var":
        yield expr.value
    elif expr.op not in AGGREGATES:
        for arg in expr.args:
            yield from _outside_aggregates(arg)

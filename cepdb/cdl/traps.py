"""Warnings: rules that are allowed, and seldom do what their author meant."""

from collections.abc import Iterator

from cepdb.cdl.errors import listed
from cepdb.cdl.growth import grows_without_bound
from cepdb.cdl.rule import Branch, Rule
from cepdb.cdl.syntax import Event, Operator, Statement, walk
from cepdb.cdl.vocabulary import COMPARISONS, RELATIONS


def find_traps(rule: Rule, statement: Statement) -> Iterator[str]:
    if grows_without_bound(rule):
        yield "with no time clause the rule is unbounded, and its state can grow for ever; add WITHIN"
    if rule.policy == "RECENT":
        yield from _recent_traps(rule)
    has_zones = any(() in statement.homes[zone] for zone in statement.zones)
    if rule.quiet is not None and not (rule.quiet_by or rule.per or has_zones):
        yield "QUIET has no key, so one match silences all others, whatever they are about; add BY or PER"
    several = any(len(branch.members) > 1 or branch.members[0].repeat for branch in rule.branches)
    if rule.actions and several and not rule.hidden and not statement.clauses.keys() & {"POLICY", "QUIET"}:
        yield (
            "TODO is called for every combination of events, so duplicate reads multiply alerts; "
            "add POLICY CHRONICLE or QUIET, or POLICY ALL if that is meant"
        )
    if rule.actions and rule.hidden:
        yield "a HIDDEN rule calls no actions; take out HIDDEN, or move TODO to a rule that uses this one"
    if "POLICY" in statement.clauses and not rule.branches:
        yield "POLICY does not apply to a silence; take it out, or use QUIET to thin the reports"
    for node in walk(statement.pattern):
        first = node.operands[0] if isinstance(node, Operator) and node.op in RELATIONS else None
        if isinstance(first, Event) and first.type == "ZONE":
            yield "ZONE as a relation's first operand is an event type; put a zone second: INSIDE(PING p, ZONE z)"
    yield from dict.fromkeys(_speed_traps(statement))


def _speed_traps(statement: Statement) -> Iterator[str]:
    conditions = (*(condition for _, condition in statement.fence_conditions), *statement.parts, *statement.outputs)
    for test in (node for condition in conditions for node in condition.walk() if node.op in COMPARISONS):
        for attribute, speed in (test.args, test.args[::-1]):
            if attribute.op == "attr" and speed.is_speed:
                name = ".".join((attribute.args[0].value, *attribute.value))
                yield (
                    f"{name} is compared with {speed.value:.3g}, because a speed with a unit becomes metres a second; "
                    f"write a plain number in the unit that {name} has"
                )


def _recent_traps(rule: Rule) -> Iterator[str]:
    if any(not absence.before for branch in rule.branches for absence in branch.absences):
        yield (
            "under RECENT, an event that waits for a deadline is replaced by any later one with its key, "
            "so a steady feed may never report; use POLICY CHRONICLE, or QUIET"
        )
    rivals = next(filter(None, map(_unkeyed_rivals, rule.branches)), None)
    if rivals and not rule.per:
        yield (
            f"under RECENT, {listed(rivals)} have one type and no key, so any event of that type replaces them; "
            "add PER, or an equality such as a.id = b.id"
        )


def _unkeyed_rivals(branch: Branch) -> list[str]:
    for member in branch.members:
        rivals = [other for other in branch.members if other.type == member.type and not other.repeat]
        if len(rivals) > 1 and not all(other.recent_key or other.zone for other in rivals):
            return [other.variable for other in rivals]
    return []

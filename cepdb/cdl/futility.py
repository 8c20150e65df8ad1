"""Warnings of a rule that can never match, and of a clause that changes nothing."""

import re
from collections.abc import Iterator

from cepdb.cdl.contradictions import contradiction, episode_contradiction
from cepdb.cdl.errors import listed
from cepdb.cdl.expression import Expr, find
from cepdb.cdl.quantities import HOUR, SECOND
from cepdb.cdl.rule import Branch, Rule, ZoneRelation
from cepdb.cdl.syntax import Statement
from cepdb.cdl.vocabulary import CALENDAR, overlap

_MOST_BRANCHES = 16


def find_futility(rule: Rule, statement: Statement) -> Iterator[str]:
    yield from dict.fromkeys(_contradictions(rule))
    yield from _idle_clauses(rule, statement)
    if any(map(_negates_its_own_event, rule.branches)):
        yield (
            "an event never blocks its own match, so the negated zone relation looks only at other events; "
            "for an event that is in no zone, write WHERE NOT EXISTS(ZONE z IF INSIDE(p, z))"
        )


def _contradictions(rule: Rule) -> Iterator[str]:
    for branch in rule.branches[:_MOST_BRANCHES]:
        if said := contradiction(rule, branch):
            subject = "a side of ||" if rule.branches[1:] or rule.silences else "the rule"
            yield f"{subject} can never match, since {_reason(said)}"
        blockers = [blocker for absence in branch.absences for blocker in absence.blockers]
        for blocker in blockers[:_MOST_BRANCHES]:
            if said := contradiction(rule, blocker, branch):
                yield f"a negated event can never block, so it has no effect, since {_reason(said)}"
    for branch in [branch for silence in rule.silences for branch in silence][:_MOST_BRANCHES]:
        if said := contradiction(rule, branch):
            yield f"what the silence awaits can never match, since {_reason(said)}"
    if said := episode_contradiction(rule):
        yield f"the rule can never report an episode, since {_reason(said)}"


def _reason(said: list[str]) -> str:
    if not said[1:]:
        return f"{said[0]} is never true" + ("; write IS NULL or IS NOT NULL" if "NULL" in said[0].split() else "")
    remedies = {"WITHIN": "lengthen WITHIN", "PER": "PER gives all its events one value, so take that attribute out"}
    fitting = (remedy for word, remedy in remedies.items() if any(one.startswith(f"{word} ") for one in said))
    remedy = next(fitting, "change one, or join tests with OR")
    return f"{listed(said)} cannot {'all' if said[2:] else 'both'} hold; {remedy}"


def _idle_clauses(rule: Rule, statement: Statement) -> Iterator[str]:
    is_lone = not rule.silences and not any(side.members[1:] or side.members[0].repeat for side in rule.branches)
    absences = [absence for branch in rule.branches for absence in branch.absences]
    if is_lone and rule.within is not None and not rule.row_pattern and all(absence.lasts for absence in absences):
        remedy = "to end an episode after a silence, use GAP" if rule.episode else "take it out"
        if statement.previous:
            remedy = "it does not bound PREV, so test TIME(p) - TIME(PREV(p)) instead"
        yield f"WITHIN has no effect, since each match is one event; {remedy}"
    is_plain = is_lone and not absences and not rule.branches[1:] and not statement.zones
    if is_plain and rule.policy != "ALL":
        yield "POLICY has no effect, since each event is its own only match; take it out, or use QUIET to thin them"
    if "TIMEZONE" in statement.clauses and not _reads_wall_clock(rule, statement):
        yield "TIMEZONE has no effect, since the rule has no clock; add BETWEEN or HOUR, or take it out"
    used = {figure.value.member for figure in find(statement.values, "among")}
    for name in (among.variable for among in rule.amongs if among.variable not in used):
        yield f"AMONG has no effect, since no aggregate names {name}; add a test such as WHERE COUNT({name}) > 0"
    if rule.quiet == 0:
        yield "QUIET has no effect, since it lasts no time; lengthen it"
    if (episode := rule.episode) and episode.every and episode.gap and episode.gap.op == "const":
        hour = HOUR if episode.every > HOUR else 0  # That by which a period may be longer.
        if type(episode.gap.value) in (int, float) and episode.gap.value * SECOND >= episode.every + hour:
            yield "GAP has no effect, since EVERY always ends an episode first; shorten GAP, or take it out"


def _reads_wall_clock(rule: Rule, statement: Statement) -> bool:
    """An attribute may be a time without an offset, unless it stands beside a plain number or a word."""

    def is_no_time(value: Expr) -> bool:
        return value.op == "const" and value.unit != "duration" and not re.match(r"\d{4}-|\d\d?:", str(value.value))

    nodes = find(statement.values)
    return bool(rule.window or (rule.episode and rule.episode.every)) or any(
        node.op in CALENDAR
        or (any(arg.op in ("attr", "item") for arg in node.args) and not any(map(is_no_time, node.args)))
        or (node.op == "const" and isinstance(node.value, str) and not is_no_time(node))
        for node in nodes
    )


def _negates_its_own_event(branch: Branch) -> bool:
    plain = {member.type for member in branch.members if not member.via}
    return any(
        isinstance(member.via, ZoneRelation) and any(overlap(member.type, kind) for kind in plain)
        for absence in branch.absences
        if not (absence.after or absence.before)
        for blocker in absence.blockers
        for member in blocker.members
    )

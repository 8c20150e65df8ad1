"""Warnings: rules that are allowed, and seldom do what their author meant."""

from collections.abc import Iterator

from cepdb.cdl.errors import listed, quoted, suggestion
from cepdb.cdl.expression import Expr, find
from cepdb.cdl.growth import grows_without_bound
from cepdb.cdl.rows import RowPattern, Term
from cepdb.cdl.rule import Branch, Ending, Episode, Rule
from cepdb.cdl.show import show
from cepdb.cdl.syntax import Event, Operator, Statement, walk
from cepdb.cdl.vocabulary import COMPARISONS, RELATIONS, canonical_name, overlap


def find_traps(rule: Rule, statement: Statement) -> Iterator[str]:
    if grows_without_bound(rule):
        yield "with no time clause the rule is unbounded, and its state can grow for ever; add WITHIN"
    if rule.row_pattern:
        yield from dict.fromkeys(_row_traps(rule.row_pattern, rule, statement))
    if rule.policy == "RECENT":
        yield from _recent_traps(rule)
    has_zones = any(() in statement.homes[zone] for zone in statement.zones)
    if rule.quiet is not None and not (rule.quiet_by or rule.per or has_zones):
        yield "QUIET has no key, so one match silences all others, whatever they are about; add BY or PER"
    several = any(len(branch.members) > 1 or branch.members[0].repeat for branch in rule.branches)
    if rule.actions and several and not rule.hidden and not statement.clauses.keys() & {"POLICY", "QUIET", "EPISODE"}:
        yield (
            "TODO is called for every combination of events, so duplicate reads multiply alerts; "
            "add POLICY CHRONICLE or QUIET, or POLICY ALL if that is meant"
        )
    if rule.actions and rule.hidden:
        yield "a HIDDEN rule calls no actions; take out HIDDEN, or move TODO to a rule that uses this one"
    if "POLICY" in statement.clauses and not rule.branches:
        yield "POLICY does not apply to a silence; take it out, or use QUIET to thin the reports"
    if rule.episode:
        for ending in rule.endings:
            yield from _episode_traps(rule.episode, ending, rule, statement)
    yield from _previous_traps(rule, statement)
    for node in walk(statement.pattern):
        first = node.operands[0] if isinstance(node, Operator) and node.op in RELATIONS else None
        if isinstance(first, Event) and first.type == "ZONE":
            yield "ZONE as a relation's first operand is an event type; put a zone second: INSIDE(PING p, ZONE z)"
    yield from dict.fromkeys(_speed_traps(statement))


def _episode_traps(episode: Episode, until: Ending, rule: Rule, statement: Statement) -> Iterator[str]:
    """UNTIL compares only PER, so its IF must test whatever else tells episodes apart."""
    tested = list(until.only_if.walk()) if until.only_if else []
    zones = [Expr("zone", name) for name in sorted(statement.zones) if () in statement.homes[name]]
    for key in episode.by or zones:
        is_per = key.op == "attr" and key.args[0].op == "var" and key.value in rule.per
        its_zone = key.args[0] if key.op == "attr" and key.args[0].op == "zone" else key
        if not (is_per or key in tested or its_zone in tested):
            yield (
                f"UNTIL does not test {show(key)}, so one {until.type} event ends the episodes of every "
                f"{show(key)}; test it in UNTIL's IF"
            )


def _previous_traps(rule: Rule, statement: Statement) -> Iterator[str]:
    """Several variables of one type, and no PER, are mostly different things. PREV does not tell those apart."""
    if rule.per:
        return
    for name in sorted({name for call in find(statement.values, "PREV") if not call.value for name in call.events()}):
        for branch in rule.branches:
            kinds = [member.type for member in branch.members]
            if any(member.variable == name and kinds.count(member.type) > 1 for member in branch.members):
                yield (
                    f"without PER, PREV({name}) is the event before {name} whoever sent it; "
                    f"name the attribute that tells the senders apart, as in PREV({name} PER id)"
                )
                return


def _speed_traps(statement: Statement) -> Iterator[str]:
    for test in find(statement.values, *COMPARISONS):
        for attribute, speed in (test.args, test.args[::-1]):
            if attribute.op == "attr" and speed.unit == "speed":
                name = show(attribute)
                yield (
                    f"{name} is compared with {speed.value:.3g}, because a speed with a unit becomes metres a second; "
                    f"write a plain number in the unit that {name} has"
                )


def _recent_traps(rule: Rule) -> Iterator[str]:
    if any(branch.waits for branch in rule.branches):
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
        rivals = [other for other in branch.members if overlap(other.type, member.type) and not other.repeat]
        if len(rivals) > 1 and not all(other.recent_key or other.zone for other in rivals):
            return [other.variable for other in rivals]
    return []


def _row_traps(pattern: RowPattern, rule: Rule, statement: Statement) -> Iterator[str]:
    # What must reach `$` is ended by GAP, and WITHIN would only drop the long sequences.
    if pattern.has_unbounded_loop and rule.within is None and not pattern.term.needs_end:
        yield (
            "the PATTERN has a loop without a bound, so one attempt that goes on and on withholds all its key's "
            "later matches; add WITHIN, or bound the loop as in a{1,100}"
        )
    yield from _anchor_traps(pattern.term, follows_row=False, precedes_row=False)
    types = {member.type for branch in rule.branches for member in branch.members}
    defined, spellings = {definition.label for definition in pattern.definitions}, dict[str, str]()
    for label in pattern.labels:
        if (other := spellings.setdefault(label.lower(), label)) != label:
            yield f"{quoted(other)} and {quoted(label)} are different labels; spell them alike, or rename one"
        if label not in defined and len(types) > 1 and (kind := canonical_name(label)) in types:
            yield (
                f"the label {quoted(label)} has no definition, so it takes a row of any type; "
                f"add DEFINE {label} AS TYPE({rule.branches[0].members[0].variable}) = '{kind}'"
            )
    for test in find(statement.values_of_rows, "=", "!=", "in"):
        texts = [side.value for side in test.args if side.op == "const" and type(side.value) is str]
        for text in texts if any(side.op == "LABEL" for side in test.args) else []:
            if text not in pattern.labels:
                hint = suggestion(text, pattern.labels) or f"it has {listed(pattern.labels)}"
                yield f"LABEL is compared with '{text}', and the PATTERN has no such label; {hint}"


def _anchor_traps(term: Term, follows_row: bool, precedes_row: bool) -> Iterator[str]:
    """The two say whether a match must take a row before the term, and after it."""
    if term.kind == "start" and follows_row:
        yield "^ cannot hold after a row of the match; put it first"
    if term.kind == "end" and precedes_row:
        yield "$ cannot hold before a row of the match; put it last"
    takes_row = [term.kind == "sequence" and not inner.can_be_empty for inner in term.terms]
    for k, inner in enumerate(term.terms):
        yield from _anchor_traps(inner, follows_row or any(takes_row[:k]), precedes_row or any(takes_row[k + 1 :]))

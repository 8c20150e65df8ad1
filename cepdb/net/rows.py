"""The spec of the transition that matches a PATTERN."""

from cepdb.cdl import Rule
from cepdb.cdl.expression import find
from cepdb.cdl.rows import RowPattern, Term
from cepdb.net.canonical import Slots, encode
from cepdb.net.specs import ALL_ROWS, RecognizeSpec, TermSpec


def row_slots(rule: Rule) -> Slots:
    """The variable and its zone stand for all the rows. Labels are numbered from 1."""
    names = (name for branch in rule.branches for member in branch.members for name in (member.variable, member.zone))
    return dict.fromkeys(filter(None, names), ALL_ROWS) | {label: n for n, label in enumerate(rule.labels, 1)}


def recognize_spec(rule: Rule, pattern: RowPattern) -> RecognizeSpec:
    slots = row_slots(rule)
    conditions = {definition.label: encode(definition.condition, slots) for definition in pattern.definitions}
    looks_back = find((*rule.outputs, *pattern.conditions), "PREV")
    return {
        "labels": list(pattern.labels),
        "term": _encoded(pattern.term, slots),
        "definitions": list(map(conditions.get, pattern.labels)),
        "skip": pattern.skip.to,
        "skip_label": slots[pattern.skip.label] if pattern.skip.label else ALL_ROWS,
        "gap": pattern.gap,
        "within": rule.within,
        "depth": max((sum(node.op == "PREV" for node in call.walk()) for call in looks_back), default=0),
        "timezone": rule.timezone,
    }


def _encoded(term: Term, slots: Slots) -> TermSpec:
    repetition = [term.least, term.most, term.is_greedy] if term.kind == "repeat" else None
    value = slots[term.label] if term.kind == "label" else repetition
    return [term.kind, value, *(_encoded(inner, slots) for inner in term.terms)]

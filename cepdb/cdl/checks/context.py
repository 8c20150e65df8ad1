"""OVER, AMONG and IGNORE name only what is known when an event comes."""

from collections.abc import Sequence, Set

from cepdb.cdl.checks.rows import check_single_events
from cepdb.cdl.errors import CdlError, listed, quoted
from cepdb.cdl.expression import AGGREGATES, Expr, find, unfolded
from cepdb.cdl.rule import Ending
from cepdb.cdl.syntax import Statement, events
from cepdb.cdl.vocabulary import ANY_TYPE, OF_AN_EPISODE, overlap

_NEED_EVERY_VALUE = ("LIST", "MEDIAN", "PERCENTILE")


def check_context(statement: Statement) -> None:
    taken = {*statement.homes, *statement.labels, *(ending.variable for ending in statement.endings)}
    for position, clause in enumerate((*statement.amongs, *statement.ignores)):
        if clause.variable in taken:
            hint = "give the events of AMONG and of IGNORE variables of their own"
            raise CdlError(f"the variable {quoted(clause.variable)} is declared twice", clause.at, hint)
        if position < len(statement.amongs):
            taken.add(clause.variable)
    if statement.amongs:
        _check_amongs(statement)
    for ignore in statement.ignores:
        _check_ignore(ignore, statement)
    _check_outside(statement)
    for figure in find(statement.values, "over", "among"):
        (_check_over if figure.op == "over" else _check_gathered)(figure, statement)


def _check_amongs(statement: Statement) -> None:
    check_single_events(statement.pattern, "match", "a rule with AMONG")
    first, *others = matched = events(statement.pattern)
    if others and first.name != others[0].name:
        raise CdlError("the matches of a rule with AMONG need a variable", first.at, "write (A p) || (B p)")
    for among in statement.amongs:
        if among.type == ANY_TYPE and any(event.type != ANY_TYPE for event in matched):
            hint = "name the type, and give each type an AMONG of its own"
            raise CdlError("AMONG takes events of any type only if the match does", among.at, hint)
        _check_plain([among.only_if] if among.only_if else [], "AMONG's IF", {among.variable, *statement.homes})
    for figure in find(statement.of_reports, "among"):
        raise CdlError("a fence or a relation is decided before AMONG has a group", figure.at, "test it in WHERE")


def _check_ignore(ignore: Ending, statement: Statement) -> None:
    read = {event.type for event in events(statement.pattern)}
    read |= {clause.type for clause in (*statement.endings, *statement.amongs)}
    if not any(overlap(ignore.type, kind) for kind in read):
        hint = f"it reads {listed(sorted(read))}"
        raise CdlError(f"this rule reads no {ignore.type} that it could ignore", ignore.at, hint)
    conditions = list(filter(None, [ignore.only_if]))
    _check_plain(conditions, "IGNORE", {ignore.variable})
    if any(overlap(ignore.type, kind) for kind in read - {ignore.type}):
        for node in find(conditions, "PREV", "over"):
            hint = "name each type in the pattern, or take * there and in IGNORE alone"
            raise CdlError("IGNORE cannot look back where * and a type stand for the same events", node.at, hint)


def _check_outside(statement: Statement) -> None:
    """The variables of the two clauses, in the rest of the rule."""
    members = {among.variable for among in statement.amongs}
    ignored = {ignore.variable for ignore in statement.ignores}
    for node in find((*statement.values_of_events, *statement.values_of_rows), "var"):
        if node.value in members:
            hint = f"put it inside an aggregate, as in COUNT({node.value}), or test it in AMONG's IF"
            raise CdlError(f"{quoted(node.value)} is a whole group", node.at, hint)
        if node.value in ignored:
            raise CdlError(f"{quoted(node.value)} is known only inside its IGNORE", node.at, "use a match's variable")


def _check_over(figure: Expr, statement: Statement) -> None:
    aggregate = figure.value.aggregate
    if aggregate.op in ("PATH", "POINTS"):
        hint = "for the length of the way, write SUM(DISTANCE(PREV(p), p)) OVER 1 h"
        raise CdlError(f"OVER gives no {aggregate.op}", figure.at, hint)
    if figure.value.span.is_all and aggregate.op in _NEED_EVERY_VALUE:
        hint = "give it a window, such as OVER 1000 EVENTS or OVER 1 day"
        raise CdlError(f"{aggregate.op} OVER ALL would hold every value for ever", figure.at, hint)
    _check_aggregate(aggregate, "OVER", aggregate.names())
    for node in find(aggregate.args, "SINCE"):
        raise CdlError("OVER gathers every report, and only a DWELL has SINCE", node.at, "use it outside OVER")


def _check_gathered(figure: Expr, statement: Statement) -> None:
    known = {figure.value.member, *statement.zones, *figure.events() & {*statement.homes, *statement.labels}}
    _check_aggregate(figure.value.aggregate, "an aggregate of AMONG", known)


def _check_aggregate(aggregate: Expr, what: str, known: Set[str]) -> None:
    if aggregate.is_event or aggregate.value:
        hint = f"give it one value, as in {aggregate.op}(x.speed)"
        raise CdlError(f"{what} gives a value, and no event", aggregate.at, hint)
    _check_plain(aggregate.args, what, known)


def _check_plain(values: Sequence[Expr], what: str, known: Set[str]) -> None:
    for node in find(unfolded(values), "among"):
        raise CdlError(f"{what} cannot use AMONG's group", node.at, "RETURN this value, and use it in another rule")
    for node in find(values):
        is_of_rows = node.op == "LABEL" or node.is_zone_of_row
        if node.op in AGGREGATES | OF_AN_EPISODE or is_of_rows or (node.op == "PHASE" and not node.args):
            hint = f"give it a window, as in {node.op}(…) OVER 1 h" if node.op in AGGREGATES else "use it in RETURN"
            raise CdlError(f"{what} sees one event at a time, and so no {node.op}", node.at, hint)
        if node.op in ("var", "zone") and node.value not in known:
            names = listed(sorted(name for name in known if not name.startswith("#")) or ["constants"])
            raise CdlError(f"{what} can name only {names}", node.at, f"test {node.value} in WHERE")

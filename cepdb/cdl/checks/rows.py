"""PATTERN has single events for rows, can be matched in finite time, and its values say which rows they mean."""

from math import factorial

from cepdb.cdl import limits
from cepdb.cdl.errors import CdlError, listed, quoted, suggestion
from cepdb.cdl.expression import AGGREGATES, Expr, find
from cepdb.cdl.rows import RowPattern, Term
from cepdb.cdl.syntax import Event, Operator, Pattern, Statement, sides

_EXCLUDED = ("POLICY", "EPISODE", "AT", "BETWEEN")


def check_row_pattern(statement: Statement) -> None:
    pattern = statement.row_pattern
    if pattern is None:
        return
    for keyword in _EXCLUDED:
        if keyword in statement.clauses:
            hint = f"make the pattern a rule, and write {keyword} in another that takes its matches"
            raise CdlError(f"{keyword} cannot stand beside PATTERN", statement.clauses[keyword], hint)
    check_single_events(statement.pattern, "row", "a PATTERN")
    _check_terms(pattern)
    _check_labels(pattern, statement)


def check_row_values(statement: Statement) -> None:
    for node in find(statement.values_of_events):
        if node.op == "LABEL" or node.is_zone_of_row or (node.op in ("FIRST", "LAST") and node.value):
            hint = "use it in DEFINE or RETURN" if statement.row_pattern else "add PATTERN, and use it in RETURN"
            raise CdlError(f"this {node.op} is of the rows of a PATTERN", node.at, hint)
    for node in find(statement.values_of_rows):
        if node.op in ("DURATION", "PERIOD") or (node.op in ("COUNT", "PHASE") and not node.args):
            hints = {"COUNT": "write COUNT(t) for all the rows", "DURATION": "write TIME(t) - TIME(FIRST(t))"}
            hint = hints.get(node.op, "make the pattern a rule, and gather its matches with EPISODE in another")
            raise CdlError(f"this {node.op} is of an episode, and not of a PATTERN", node.at, hint)
        if node.is_zone_of_row and not statement.zones:
            hint = "take a zone relation or a fence for the rows, as in EVENT INSIDE(PING t, ZONE z)"
            raise CdlError("the rows of this PATTERN have no zone", node.at, hint)
        if node.op in AGGREGATES:
            _check_aggregate(node, statement)


def check_single_events(events: Pattern, item: str, whole: str) -> None:
    """For the messages, they are each an `item` of some `whole`."""
    items = "matches" if item == "match" else f"{item}s"
    rows = [_row(side, f"each {item} of {whole} must be one event") for side in sides(events)]
    for event, _ in rows:
        if event.name != rows[0][0].name and not (event.name.startswith("#") and rows[0][0].name.startswith("#")):
            hint = "give every side of the || the same one, as in (A t) || (B t)"
            raise CdlError(f"the {items} of {whole} have one variable", event.at, hint)
    zones = [zone for _, side in rows if (zone := side.zone)]
    for zone in zones:
        if zone.text != zones[0].text:
            raise CdlError(
                f"the {items} of {whole} have one zone variable", zone.at, f"call this one {zones[0].text} too"
            )


def _row(side: Pattern, message: str) -> tuple[Event, Pattern]:
    """The one event of a side, and the part that may name its zone."""
    event = side.operands[0] if isinstance(side, Operator) and side.zone else side
    if not isinstance(event, Event) or event.repeat or (event is not side and event.fence):
        hint = "take a plain event, a zone relation or a fence; or make this a rule, and take its matches for rows"
        raise CdlError(message, side.at, hint)
    return event, side


def _check_terms(pattern: RowPattern) -> None:
    terms = list(pattern.term.walk())
    if len(terms) > limits.ROW_TERMS:
        hint = "use a repetition such as a{40}, or make a part its own rule"
        raise CdlError(f"a PATTERN is limited to {limits.ROW_TERMS:,} terms", pattern.term.at, hint)
    if not pattern.labels:
        raise CdlError("this PATTERN takes no row", pattern.term.at, "add a label, as in PATTERN (^ a)")
    for term in terms:
        if term.kind == "repeat" and (term.least, term.most) != (0, 1) and term.terms[0].can_be_empty:
            hint = "make what is repeated take a row: write a* for (a?)+"
            raise CdlError("this repeats something that can be empty", term.at, hint)
        if term.kind == "end" and pattern.gap is None:
            raise CdlError("$ needs GAP, since nothing else ends a key's rows", term.at, "add one, such as GAP 10 min")
        if term.kind == "permute" and len(term.terms) > limits.PERMUTED:
            hint = "write (a | b | c){3}, and test in DEFINE that each comes once, as in a AS COUNT(a) = 1"
            raise CdlError(f"PERMUTE is limited to {limits.PERMUTED} members", term.terms[limits.PERMUTED].at, hint)
    if _orders(pattern.term) > limits.ORDERS:
        message = f"PERMUTE inside PERMUTE is limited to {limits.ORDERS:,} orders"
        raise CdlError(message, pattern.term.at, "make the inner one its own rule")


def _orders(term: Term) -> int:
    """How many orders of its members the matcher may have to try at once."""
    inner = max(map(_orders, term.terms), default=1)
    return inner * factorial(len(term.terms)) if term.kind == "permute" else inner


def _check_labels(pattern: RowPattern, statement: Statement) -> None:
    for term in pattern.term.walk():
        if term.label in statement.homes:
            hint = "the variable stands for every row, so give the label another name"
            raise CdlError(f"{quoted(term.label)} names both a label and a variable", term.at, hint)
    defined = set()
    for definition in pattern.definitions:
        _check_known(definition.label, definition.at, pattern)
        if definition.label in defined:
            raise CdlError(
                f"{quoted(definition.label)} is defined twice", definition.at, "join the conditions with AND"
            )
        defined.add(definition.label)
    if pattern.skip.label:
        _check_known(pattern.skip.label, pattern.skip.at, pattern)
    for reference in find(statement.values_of_events, "var"):
        if reference.value in pattern.labels:
            message = f"{quoted(reference.value)} is a label, and the rows are chosen before any has one"
            raise CdlError(message, reference.at, "test it in DEFINE")


def _check_known(label: str, at: int, pattern: RowPattern) -> None:
    if label not in pattern.labels:
        hint = suggestion(label, pattern.labels) or f"it has {listed(pattern.labels)}"
        raise CdlError(f"the PATTERN has no label {quoted(label)}", at, hint)


def _check_aggregate(aggregate: Expr, statement: Statement) -> None:
    if inner := next(find(aggregate.args, *AGGREGATES), None):
        hint = "RETURN the inner value, and use it in another rule"
        if inner.op in ("FIRST", "LAST"):
            hint = f"work {inner.op} out beside it, as in MAX(a.price) - {inner.op}(a.price)"
        raise CdlError(f"{aggregate.op} takes a value of one row, and {inner.op} is of several", inner.at, hint)
    # The variable and the zone both stand for all the rows.
    labels = {name if name in statement.labels else None for name in aggregate.names()}
    if len(labels) != 1:
        hint = f"name one label in it, or the variable for all the rows: {aggregate.op}(a.price * a.count)"
        if not labels:
            hint = "write COUNT(t) for the number of all the rows, or COUNT(a) for those of a label"
        raise CdlError(f"{aggregate.op} takes the rows of one label", aggregate.args[0].at, hint)

"""Expressions as CDL, and a simplified rule as text."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from cepdb.cdl.clocks import EPOCH
from cepdb.cdl.expression import Expr, Path, Span
from cepdb.cdl.quantities import DAY, HOUR, MINUTE, SECOND
from cepdb.cdl.rows import RowPattern, Term
from cepdb.cdl.rule import Absence, Action, Among, Branch, Ending, Episode, Fence, Member, Rule, Window, ZoneRelation
from cepdb.cdl.scanner import ATTRIBUTE, NAME
from cepdb.cdl.vocabulary import ANY_TYPE, COMPARISONS

_OR, _AND, _NOT, _TEST, _SUM, _PRODUCT, _SIGN, _ATOM = range(8)
_INFIX = {"or": _OR, "and": _AND, "+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT}
_TESTS = (*COMPARISONS, "like", "in", "is null")


def show(expr: Expr) -> str:
    """CDL text for it, with only the brackets that it needs."""
    return _shown(expr)[0]


def show_rule(rule: Rule) -> str:
    """The simplified form: each branch with its members, tests and absences, then the clauses."""
    lines = []
    for branch in rule.branches:
        lines += ["match", *_indented(_branch(branch))]
    for silence in rule.silences:
        lines += ["silence", *_indented(line for branch in silence for line in ["of", *_indented(_branch(branch))])]
    return "\n".join([*lines, *_clauses(rule)])


def show_path(path: Path) -> str:
    return ".".join(name if ATTRIBUTE.fullmatch(name) else _quote(name, '"') for name in path)


def show_name(name: str) -> str:
    return name if NAME.fullmatch(name) else _quote(name, '"')


def show_type(name: str) -> str:
    return name if name == ANY_TYPE else show_name(name)


def show_duration(microseconds: int | Expr) -> str:
    if isinstance(microseconds, Expr):
        return show_seconds(microseconds)
    terms = []
    for unit, size in (("d", DAY), ("h", HOUR), ("min", MINUTE), ("s", SECOND), ("ms", 1000), ("us", 1)):
        count, microseconds = divmod(microseconds, size)
        if count:
            terms.append(f"{count} {unit}")
    return " ".join(terms) or "0 s"


def show_seconds(seconds: Expr) -> str:
    """A duration that may be computed."""
    is_plain = seconds.op == "const" and type(seconds.value) in (int, float) and 0 <= seconds.value < 1e12
    return show_duration(round(seconds.value * SECOND)) if is_plain else f"({show(seconds)}) s"


def show_distance(metres: float | Expr) -> str:
    return f"({show(metres)}) m" if isinstance(metres, Expr) else f"{metres:.12g} m"


def show_ends(window: Window) -> tuple[str, str]:
    start, end = (EPOCH + timedelta(microseconds=offset) for offset in (window.start, window.end))
    if window.daily:
        return start.time().isoformat(), end.time().isoformat()
    return f"'{start.isoformat(' ')}'", f"'{end.isoformat(' ')}'"


def show_values(values: Iterable[Expr]) -> str:
    return ", ".join(map(show, values))


def show_key(key: Iterable[Path]) -> str:
    return f"PER {', '.join(map(show_path, key))}"


def show_span(span: Span) -> str:
    extent = (
        "ALL" if span.is_all else f"{span.events} EVENTS" if span.duration is None else show_duration(span.duration)
    )
    return f"({extent} {show_key(span.key)})" if span.key else extent


def show_clause(clause: Ending) -> str:
    """What follows UNTIL, IGNORE or AMONG."""
    words = [show_type(clause.type), clause.variable]
    if isinstance(clause, Among):
        words += show_key(clause.per), f"WITHIN {show_duration(clause.within)}"
        words += [] if clause.linked is None else [f"LINKED {show_distance(clause.linked)}"]
    return f"({' '.join(words)}{f' IF {show(clause.only_if)}' if clause.only_if else ''})"


def show_term(term: Term) -> str:
    """What stands in the brackets of PATTERN."""
    inner = list(map(show_term, term.terms))
    match term.kind:
        case "either":
            return " | ".join(inner)
        case "sequence":
            return " ".join(
                f"({text})" if t.kind == "either" else text for t, text in zip(term.terms, inner, strict=True)
            )
        case "permute":
            return f"PERMUTE({', '.join(inner)})"
        case "repeat":
            is_group = term.terms[0].kind in ("either", "sequence", "repeat")
            return (f"({inner[0]})" if is_group else inner[0]) + show_quantifier(term)
    return {"start": "^", "end": "$"}.get(term.kind, term.label)


def show_quantifier(term: Term) -> str:
    counted = f"{{{term.least}}}" if term.least == term.most else f"{{{term.least},{term.most or ''}}}"
    signs: dict[tuple[int, int | None], str] = {(0, None): "*", (1, None): "+", (0, 1): "?"}
    return signs.get((term.least, term.most), counted) + ("" if term.is_greedy else "?")


def _shown(expr: Expr) -> tuple[str, int]:
    """Its text, and how tightly that binds."""
    op, args = expr.op, expr.args
    if op == "const":
        text = _constant(expr.value)
        return text, _SIGN if text.startswith("-") else _ATOM
    if op in ("var", "zone", "any"):
        return expr.value, _ATOM
    if expr.inner:
        return show(expr.inner) + (f" OVER {show_span(expr.value.span)}" if op == "over" else ""), _ATOM
    if op == "PREV" and expr.value:
        return f"PREV({show_values(args)} {show_key(expr.value)})", _ATOM
    if op == "item":
        return f"{show(args[0])}[{show(args[1])}]", _ATOM
    if op == "case":
        whens = (f"WHEN {show(test)} THEN {show(value)}" for test, value in zip(args[:-1:2], args[1::2], strict=True))
        return f"CASE {' '.join(whens)} ELSE {show(args[-1])} END", _ATOM
    if op == "EXISTS":
        return f"EXISTS(ZONE {expr.value} IF {show(args[0])})", _ATOM
    if op == "attr":
        return f"{show(args[0])}.{show_path(expr.value)}", _ATOM
    if op in _INFIX:
        level = _INFIX[op]
        operands = [_within(args[0], level), *(_within(arg, level + 1) for arg in args[1:])]
        return f" {op.upper()} ".join(operands), level
    if op == "neg":
        return f"-{_within(args[0], _ATOM)}", _SIGN
    if op == "not" and args[0].op in ("like", "in", "is null"):
        return _test(args[0], "NOT "), _TEST
    if op == "not":
        return f"NOT {_within(args[0], _NOT)}", _NOT
    if op in _TESTS:
        return _test(expr, ""), _TEST
    offset = f", {expr.value}" if op in ("FIRST", "LAST") and expr.value else ""
    return f"{op}({show_values(args)}{offset})", _ATOM


def _within(expr: Expr, level: int) -> str:
    text, binding = _shown(expr)
    return text if binding >= level else f"({text})"


def _test(test: Expr, negation: str) -> str:
    left = _within(test.args[0], _SUM)
    if test.op == "is null":
        return f"{left} IS {negation}NULL"
    right = f"({show_values(test.args[1:])})" if test.op == "in" else _within(test.args[1], _SUM)
    return f"{left} {negation}{test.op.upper()} {right}"


def _constant(value: object) -> str:
    if isinstance(value, str):
        return _quote(value, "'")
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
    return repr(value)


def _quote(text: str, quote: str) -> str:
    return quote + text.replace(quote, quote * 2) + quote


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _branch(branch: Branch) -> Iterator[str]:
    for member in branch.members:
        yield _member(member)
        yield from _indented(f"if {show(test)}" for test in member.tests)
        if member.recent_key:
            yield f"  latest for each {', '.join(map(show_path, member.recent_key))}"
    for member in branch.members:
        if member.followers:
            yield f"{member.variable} before {', '.join(member.followers)}"
    for search in branch.zone_searches:
        yield _to_zone(search.relation, f"COLLECT({', '.join(search.operand)})", search.zone)
    yield from (f"if {show(test)}" for test in branch.tests)
    for absence in branch.absences:
        for blocker in absence.blockers:
            yield from [_scope(absence), *_indented(_branch(blocker))]


def _member(member: Member) -> str:
    event = f"{show_type(member.type)} {member.variable}"
    if isinstance(member.via, ZoneRelation):
        return _to_zone(member.via, event, member.zone)
    if isinstance(member.via, Fence):
        fence = member.via
        radius = "" if fence.radius is None else f" RADIUS {show_distance(fence.radius)}"
        gap = "" if fence.gap is None else f" GAP {show_duration(fence.gap)}"
        arguments = [
            f"{event} IF {show(fence.only_if)}" if fence.only_if else event,
            show(fence.condition) if fence.condition else f"ZONE {member.zone}{radius}",
            *([show_duration(fence.dwell) + gap] if fence.kind == "DWELL" else []),
            *([show_distance(fence.margin)] if fence.margin else []),
        ]
        return f"{fence.kind}({', '.join(arguments)})"
    return f"({event}){{{member.repeat[0]},{member.repeat[1] or ''}}}" if member.repeat else event


def _to_zone(related: ZoneRelation, operand: str, zone: str | None) -> str:
    distance = "" if related.distance is None else f", {show_distance(related.distance)}"
    return f"{related.relation}({operand}, ZONE {zone}{distance})"


def _scope(absence: Absence) -> str:
    start = f"after {', '.join(absence.after)}" if absence.after else "from the window's start"
    end = f"before {', '.join(absence.before)}" if absence.before else "to the deadline"
    end = f"for {show_seconds(absence.lasts)}" if absence.lasts else end
    return f"unless, {start} and {end}, {'any' if absence.strict else 'another'}"


def _episode(episode: Episode) -> Iterator[str]:
    if episode.by:
        yield f"BY {show_values(episode.by)}"
    if episode.until:
        yield f"UNTIL {' || '.join(map(show_clause, episode.endings))}"
    if episode.gap:
        yield f"GAP {show_seconds(episode.gap)}"
    for keyword, duration in (("EVERY", episode.every), ("FOR", episode.lasting)):
        if duration is not None:
            yield f"{keyword} {show_duration(duration)}"
    for keyword, condition in (("ONCE", episode.once), ("HAVING", episode.having)):
        if condition:
            yield f"{keyword} {show(condition)}"


def _row_pattern(pattern: RowPattern) -> Iterator[str]:
    yield f"PATTERN ({show_term(pattern.term)})"
    if pattern.definitions:
        yield "DEFINE " + ", ".join(f"{one.label} AS {show(one.condition)}" for one in pattern.definitions)
    if pattern.skip.to != "past":
        yield f"SKIP TO {pattern.skip.to.upper()} {pattern.skip.label or 'ROW'}"
    if pattern.gap is not None:
        yield f"GAP {show_duration(pattern.gap)}"


def _action(action: Action) -> str:
    phase = f" ON {action.phase.upper()}" if action.phase else ""
    return f"{show_name(action.name)}({show_values(action.arguments)}){phase}"


def _clauses(rule: Rule) -> Iterator[str]:
    if rule.per:
        yield show_key(rule.per)
    yield from (f"IGNORE {show_clause(ignore)}" for ignore in rule.ignores)
    yield from (f"AMONG {show_clause(among)}" for among in rule.amongs)
    if rule.equal_key:
        keys = (f"{show_name(kind)}({', '.join(map(show_path, paths))})" for kind, paths in rule.equal_key.items())
        yield f"keyed by {' = '.join(keys)}"
    if rule.row_pattern:
        yield from _row_pattern(rule.row_pattern)
    if rule.within is not None:
        yield f"WITHIN {show_duration(rule.within)}"
    if rule.window:
        yield f"BETWEEN ({', '.join(show_ends(rule.window))})"
    if rule.timezone != "UTC":
        yield f"TIMEZONE '{rule.timezone}'"
    if rule.policy != "ALL":
        yield f"POLICY {rule.policy}{' REUSE' if rule.reuse else ''}"
    if rule.quiet is not None:
        yield f"QUIET {show_duration(rule.quiet)}" + (f" BY {show_values(rule.quiet_by)}" if rule.quiet_by else "")
    if rule.episode:
        yield " ".join(["EPISODE", *_episode(rule.episode)])
        yield f"REPORT {', '.join(rule.episode.phases).upper()}"
    if rule.shape:
        yield f"SHAPE {show(rule.shape)}"
    if rule.returns:
        yield "RETURN " + ", ".join(f"{show(value)} AS {show_name(name)}" for name, value in rule.returns)
    if rule.actions:
        yield "TODO " + ", ".join(map(_action, rule.actions))
    if rule.hidden:
        yield "HIDDEN"

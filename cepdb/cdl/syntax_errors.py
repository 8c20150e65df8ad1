"""What to say when the parser meets something that it cannot take."""

import re
from collections.abc import Sequence, Set

from cepdb.cdl import habits
from cepdb.cdl.errors import ZONE_BY_NAME, CdlError, listed, quoted, suggestion
from cepdb.cdl.quantities import UNITS
from cepdb.cdl.scanner import END, Lexeme
from cepdb.cdl.vocabulary import FENCES

_CLAUSES = {"WHERE", "PER", "WITHIN", "AT", "BETWEEN", "TIMEZONE", "POLICY", "QUIET", "RETURN", "TODO", "HIDDEN"}
_CLAUSES |= {"SHAPE", "EPISODE", "REPORT", "PATTERN", "AMONG", "IGNORE"}

_EXPECTATIONS = (
    ("DEFINED", "a rule starts with EVENT, with RULE and a name, or with a name and ="),
    ("CLOCK", "expected a clock such as 7:30am or 20:00, or a quoted timestamp"),
    ("OPERATOR", "expected an event such as (PING p), or an operator such as ORDER(A a, B b)"),
    ("TRUE", "expected a value such as x.speed, 5 or 'text'"),
    ("QUANTITY", "expected a number"),
)
"""For a kind that tells what the parser is in the middle of, the hint. The first that is wanted applies."""

_HABITS = {
    "==": "equality is written =",
    "&": "write &&",
    "|": "write ||",
    "->": "write ORDER(A a, B b)",
    "#": "a comment starts with --",
    "{": "a repeated event stands in brackets: (A a){3}",
    "+": "a repeated event stands in brackets: (A a)+",
    "*": "a repeated event stands in brackets: (A a)*",
    "?": "an optional event stands in brackets: (A a)?",
    "FOR": "FOR follows the absence that ends an ORDER, as in ORDER(A a, !(B b) FOR 5 min), or is a part of EPISODE",
    "AND": "patterns are joined with &&, or as AND(X, Y)",
    "OR": "patterns are joined with ||, or as OR(X, Y)",
    "REUSE": "REUSE follows a policy: POLICY RECENT REUSE",
    **{part: f"{part} is a part of EPISODE, and follows it directly" for part in ("EVERY", "UNTIL", "ONCE", "HAVING")},
    "GAP": "GAP is a part of EPISODE or of PATTERN, and follows it directly",
    **{part: f"{part} is a part of PATTERN (…), and follows it directly" for part in ("DEFINE", "SKIP", "AFTER")},
    "PATTERN": "the pattern stands in brackets: PATTERN (a b+)",
    "OVER": "OVER follows an aggregate, as in AVG(p.speed) OVER 10 min",
    "ROWS": "write EVENTS, as in OVER 30 EVENTS",
    "MEASURES": "write RETURN, as in RETURN a.price AS price",
    "PARTITION": "write PER, as in PER symbol",
    "ORDER": "rows are always in order of time, so leave ORDER BY out",
    "ONE": "a rule always gives one row for each match, so leave ONE ROW PER MATCH out",
    "ALL": "leave ALL ROWS PER MATCH out: cepdb.composite_parts lists every row of a match with its label",
    "SUBSET": "there is no SUBSET: the rule's variable stands for all the rows, and a label for its own",
    "MATCH_RECOGNIZE": "write its parts as clauses: EVENT (TICK t) PER symbol PATTERN (a b+) DEFINE … RETURN …",
}
"""Hints for what other languages would accept."""


def unexpected(text: str, found: Lexeme, previous: Lexeme, wanted: Set[str], brackets: Sequence[int]) -> CdlError:
    """The error for `found`. `brackets` are the offsets of those still open."""
    written = text[found.start : found.end]
    slip = text, found, previous, wanted, brackets
    if hint := _slip_in_context(*slip) or _habit_of_sql(*slip):
        return CdlError(f"unexpected {quoted(written)}", found.start, hint)
    if brackets and ")" in wanted and (found.kind in (END, ";") or written.upper() in _CLAUSES):
        return CdlError("this bracket is never closed", brackets[-1], 'add the missing ")"')
    if found.kind == END:
        return CdlError("the rule ends too soon", previous.end, _expectation(wanted, bool(brackets)))
    hint = _slip_in_rows(text, found, previous, wanted, brackets) or _known_slip(
        text, found, previous, wanted, brackets
    )
    hint = hint or _expectation(wanted, bool(brackets))
    return CdlError(f"unexpected {quoted(written)}", found.start, hint)


def _slip_in_context(
    text: str, found: Lexeme, previous: Lexeme, wanted: Set[str], brackets: Sequence[int]
) -> str | None:
    if found.kind == END:
        return None
    word = previous.value.text.upper() if previous.kind in ("NAME", "OVER") else ""
    inside = _word_before(text, brackets[-1]) if brackets else ""
    if word == "OVER" or (inside == "OVER" and previous.kind == "("):
        return "write OVER 10 min, OVER 30 EVENTS, OVER ALL, or with a key of its own OVER (10 min PER cell)"
    written = text[found.start : found.end].upper()
    is_bare = not brackets and written in ("AMONG", "IGNORE")
    if (is_bare and written == "AMONG") or (inside == "AMONG" and "AND" not in wanted and "TRUE" not in wanted):
        return "write it like AMONG (PING q PER mmsi WITHIN 10 min IF NEAR(q, p, 500 m))"
    return "write it like IGNORE (PING x IF x.accuracy > 50)" if is_bare else None


def _habit_of_sql(text: str, found: Lexeme, previous: Lexeme, wanted: Set[str], brackets: Sequence[int]) -> str | None:
    if found.kind == END or "LIKE" not in wanted:  # Only after a value.
        return None
    written, before = text[found.start : found.end].upper(), text[previous.start : previous.end].upper()
    if previous.kind == "NAME" and before in habits.WORDS and text[previous.start - 1] != ".":
        return habits.WORDS[before]
    if (
        written in ("AS", "FROM", "IN")
        and brackets
        and (hint := habits.FUNCTIONS.get(_word_before(text, brackets[-1])))
    ):
        return hint
    return habits.OPERATORS.get(written) or habits.OPERATORS.get(text[found.start : found.start + 2])


def _slip_in_rows(text: str, found: Lexeme, previous: Lexeme, wanted: Set[str], brackets: Sequence[int]) -> str | None:
    """The habits of SQL's MATCH_RECOGNIZE that are no word of their own."""
    written, before = text[found.start : found.end].upper(), text[previous.start : previous.end].upper()
    if found.kind == "*" and brackets and _word_before(text, brackets[-1]) == "COUNT" and previous.kind in ("(", "."):
        return "write COUNT(t) with a variable or a label, or COUNT() in an episode"
    if previous.kind == "{" and found.kind == "-":
        return "a PATTERN has no exclusions: leave the braces out, and RETURN values of the other labels"
    if previous.kind in ("SKIP", "TO", "PAST", "AFTER", "MATCH"):
        return "write SKIP PAST LAST ROW, SKIP TO NEXT ROW, SKIP TO FIRST a or SKIP TO LAST a"
    if written == "INTERVAL" and "QUANTITY" in wanted:
        return "write a duration such as 10 min"
    if previous.kind == "NAME" and before in ("RUNNING", "FINAL") and "." in wanted:
        return f"leave {before} out: DEFINE sees the rows so far, and RETURN sees them all"
    if previous.kind == "NAME" and before in ("MEASURES", "PARTITION", "MATCH_RECOGNIZE") and "." not in wanted:
        return _HABITS[before]  # It was taken for the variable of an event without brackets.
    if found.kind == "NAME" and {",", "SKIP"} <= wanted and re.match(r"\s+AS\b", text[found.end :], re.IGNORECASE):
        return "separate the definitions with commas"
    if "^" in wanted:
        return (
            "write | between alternatives" if found.kind == "||" else "expected a label, as in PATTERN (a (b | c)+ d?)"
        )
    return None


def _known_slip(text: str, found: Lexeme, previous: Lexeme, wanted: Set[str], brackets: Sequence[int]) -> str | None:
    in_brackets, in_condition = bool(brackets), "." in wanted
    written = text[found.start : found.end].upper()
    if found.kind == ")" and not in_brackets:
        return "no bracket is open here"
    if found.kind == "NAME" and written in _CLAUSES and text.startswith(".", found.end):
        return f"bracket an event whose variable is spelled like a clause: (PING {found.value.text})"
    if previous.kind == "UNTIL":
        return "UNTIL takes an event in brackets, as in UNTIL (PING q IF q.speed > 1)"
    if previous.kind == "EXISTS" or (previous.kind == "(" and "ZONE" in wanted and "NAME" not in wanted):
        return "write it like EXISTS(ZONE z IF INSIDE(p, z))"
    if previous.kind == "BETWEEN":
        return "BETWEEN takes clocks, as in BETWEEN (8am, 5pm); for a range of values write x.v >= 1 AND x.v <= 5"
    if previous.kind == "NAME" and previous.value.text.upper() == "ZONE":
        in_fence = in_brackets and _word_before(text, brackets[-1]) in FENCES
        if found.kind == "TEXT" and (in_fence or not in_condition):
            return ZONE_BY_NAME
        if in_condition:
            return "in a condition, write the zone variable alone, or ZONE('name')"
    if previous.kind == "NAME" and not in_condition and _word_before(text, previous.start) == "NOT":
        return "an absence is written with !, as in !(B b)"
    if any(kind in wanted for kind, _ in _EXPECTATIONS):
        return suggestion(written, wanted & {"EVENT", "RULE"})
    if habit := _HABITS.get(written) or _HABITS.get(text[found.start : found.start + 2]):
        return habit
    if found.kind != "NAME":
        return None
    if "AND" in wanted and text.startswith(".", found.end):
        return "join conditions with AND or OR, and separate values with commas"
    keywords = {kind for kind in wanted if kind.isalpha()} - {"NAME", "TEXT"}
    if previous.kind == "QUANTITY" and previous.value.dimension == "number":
        units = "the units are ms, s, min, h, days and weeks; m, km, ft, mi and nmi; kn, km/h and mph"
        return suggestion(written, [*UNITS, *keywords]) or units
    return suggestion(written, keywords - _CLAUSES if in_brackets else keywords)


def _word_before(text: str, at: int) -> str:
    return str(re.split(r"[^\w-]", text[:at].rstrip())[-1]).upper()


def _expectation(wanted: Set[str], in_brackets: bool) -> str:
    for kind, hint in _EXPECTATIONS:
        if kind in wanted:
            return hint
    if in_brackets and ")" in wanted:
        return 'expected an operator, "," or ")"'
    if END in wanted:
        naming = "AS and a name in RETURN, " if "AS" in wanted else ""
        return f"expected an operator, {naming}or a clause such as WHERE or WITHIN"
    if "NAME" in wanted:
        return "expected a name"
    return "expected " + listed(("a quoted text" if kind == "TEXT" else quoted(kind) for kind in sorted(wanted)), "or")

"""No value can only be NULL, as far as the text shows what kind it is.

A value has a set of *readings*: `'10'` reads as text and as a number, and an attribute may be anything. An operation
is refused if no readings of its operands suit it.
"""

import re
from collections.abc import Set
from itertools import product

from cepdb.cdl.errors import CdlError
from cepdb.cdl.expression import Expr
from cepdb.cdl.show import show
from cepdb.cdl.syntax import Statement
from cepdb.cdl.vocabulary import CALENDAR, COMPARISONS, FUNCTIONS, NUMERIC, SHAPES, TESTS

Kinds = Set[str]
KINDS = ("a number", "a time", "a clock", "a boolean", "text", "a list", "a shape")
_NUMBER, _TIME, _CLOCK, _BOOLEAN, _TEXT, _LIST, _SHAPE = KINDS
_ANY = frozenset(KINDS)
_ANY_TEXT = _ANY - {_LIST, _SHAPE}
_SPELLINGS = {_NUMBER: r"[-+]?[0-9.][-+0-9.eE]*", _TIME: r"\d{4}-\d\d-\d\d.*", _CLOCK: r"\d\d?:\d\d[:.0-9]*"}
_SPELLINGS[_BOOLEAN] = "(?i:true|false)"

_ARITHMETIC = {
    "+": {(_NUMBER, _NUMBER): _NUMBER, (_TIME, _NUMBER): _TIME, (_NUMBER, _TIME): _TIME},
    "-": {(_NUMBER, _NUMBER): _NUMBER, (_TIME, _NUMBER): _TIME, (_TIME, _TIME): _NUMBER},
    "*": {(_NUMBER, _NUMBER): _NUMBER},
    "/": {(_NUMBER, _NUMBER): _NUMBER},
}
_TAKES: dict[str, tuple[Kinds, ...]] = {
    **dict.fromkeys((*NUMERIC, "neg", "STDDEV", "MEDIAN", "PERCENTILE", "POINT"), ({_NUMBER}, {_NUMBER})),
    **dict.fromkeys(("NEAR", "FAR"), (_ANY, _ANY, {_NUMBER})),
    **dict.fromkeys(("BUFFER", "PROJECT", "ETA"), (_ANY, {_NUMBER}, {_NUMBER})),
    **dict.fromkeys(("CPA", "TCPA"), (_ANY, {_NUMBER}, {_NUMBER}) * 2),
    **dict.fromkeys(CALENDAR, ({_TIME}, {_TEXT})),
    **dict.fromkeys(("HOUR", "MINUTE", "SECOND", "CLOCK"), ({_TIME, _CLOCK}, {_TEXT})),
    **dict.fromkeys(("LOWER", "UPPER"), ({_TEXT},)),
    **dict.fromkeys(("like", "MATCHES"), ({_TEXT, _NUMBER}, {_TEXT})),
    **dict.fromkeys(("TRIM", "CHAR_LENGTH", "NUMBER"), ({_TEXT, _NUMBER},)),
    "SUBSTRING": ({_TEXT, _NUMBER}, {_TEXT, _NUMBER}, {_NUMBER}),
    "SIZE": ({_LIST},),
    "SUM": ({_NUMBER, _BOOLEAN},),
    "AVG": ({_NUMBER, _BOOLEAN, _TIME},),
    **dict.fromkeys(("RISING", "FALLING"), (_ANY_TEXT,)),
    **dict.fromkeys(("MIN_BY", "MAX_BY"), (_ANY, _ANY_TEXT)),
}
"""What each argument must be able to read as."""
_GIVES: dict[str, Kinds] = {
    **{op: {_NUMBER} for op in (*NUMERIC, *CALENDAR, "neg", "NUMBER", "SIZE", "CHAR_LENGTH", "ID", "DURATION")},
    **{op: {_NUMBER} for op in ("COUNT", "COUNT_DISTINCT", "SUM", "STDDEV", "MEDIAN", "PERCENTILE", "ETA", "ALONG")},
    **{op: {_NUMBER} for op in ("DISTANCE", "BEARING", "SPEED", "AREA", "LENGTH", "LON", "LAT", "CPA", "TCPA")},
    **{op: {_TIME} for op in ("TIME", "START", "SINCE", "PERIOD")},
    **dict.fromkeys(("LOWER", "UPPER", "TEXT", "CONCAT", "SUBSTRING", "TRIM", "TYPE", "LABEL"), _ANY_TEXT),
    **{op: {_TEXT} for op in ("OP", "PHASE")},
    **{op: {_BOOLEAN} for op in TESTS},
    **{op: {_SHAPE} for op in SHAPES},
    "DATE": {_TIME, _TEXT},
    "LIST": {_LIST},
}
_REMEDIES = {
    _TIME: "subtract another time to get seconds, or take a part of it with HOUR, DATE or CLOCK",
    _CLOCK: "CLOCK(v) gives its seconds since midnight",
    _TEXT: "write a number or a duration without quotes, a time like '2024-05-01 12:00', and a clock like '16:05'",
    _BOOLEAN: "write CASE WHEN … THEN 1 ELSE 0 END for a number",
    _LIST: "use SIZE(list), list[0] or v IN list",
    _SHAPE: "measure it with DISTANCE, LENGTH or AREA",
    _NUMBER: "TEXT(v) makes text of a number, and seconds can be added to a time such as TIME(p)",
}


def check_kinds(statement: Statement) -> None:
    for value in statement.values:
        readings(value)
    conditions = [condition for _, condition in statement.fence_conditions]
    gaps = [statement.episode.gap] if statement.episode and statement.episode.gap else []
    for length in (*gaps, *(value for value in statement.of_reports if not any(value is one for one in conditions))):
        _expect("a length", length, readings(length), {_NUMBER})
    for length in statement.deadlines:
        _expect("FOR", length, readings(length), {_NUMBER, _TIME})


def readings(expr: Expr) -> Kinds:
    op, args = expr.op, expr.args
    if op == "const":
        return _of_constant(expr.value)
    if expr.inner:
        return readings(expr.inner)
    found = [_ANY if arg.is_event else readings(arg) for arg in args]
    for arg, kinds, wanted in zip(args, found, _TAKES.get(op, ()), strict=False):
        _expect("a minus sign" if op == "neg" else op.upper(), arg, kinds, wanted)
    if op in COMPARISONS or op == "in":
        for other, kinds in zip(args[1:], found[1:], strict=True):
            _check_comparable(op, args[0], found[0], other, kinds)
    if op in _ARITHMETIC:
        return _of_arithmetic(expr, *found)
    if op == "AVG":
        return {_TIME if kind == _TIME else _NUMBER for kind in found[0] & _TAKES[op][0]}
    if op in ("MIN", "MAX", "FIRST", "LAST", "MIN_BY", "MAX_BY") and not expr.is_event:
        return found[0]
    if op in ("case", "COALESCE", "LEAST", "GREATEST"):
        return set[str]().union(*([*found[1::2], found[-1]] if op == "case" else found))
    return _GIVES.get(op, _ANY) if op in FUNCTIONS or op in TESTS or op == "neg" else _ANY


def _of_constant(value: object) -> Kinds:
    if isinstance(value, str):
        return {_TEXT, *(kind for kind, spelling in _SPELLINGS.items() if re.fullmatch(spelling, value))}
    return _ANY if value is None else {_BOOLEAN if isinstance(value, bool) else _NUMBER}


def _of_arithmetic(expr: Expr, left: Kinds, right: Kinds) -> Kinds:
    table = _ARITHMETIC[expr.op]
    if results := {table[pair] for pair in product(left, right) if pair in table}:
        return results | {_TEXT} if _TIME in results and _TEXT in left else results  # A date stays a date.
    arg, kinds = (expr.args[1], right) if _NUMBER not in right else (expr.args[0], left)
    if _NUMBER in kinds:
        arg, kinds = expr.args[1], right
    hint = "join texts with CONCAT(a, b)" if expr.op == "+" and kinds == {_TEXT} else _REMEDIES[_name(kinds)]
    raise CdlError(f"this {expr.op} is always NULL, since {_said(arg, kinds)}", arg.at, hint)


def _check_comparable(op: str, left: Expr, ours: Kinds, right: Expr, theirs: Kinds) -> None:
    shared = ours & theirs if op in ("=", "!=", "in") else ours & theirs & _ANY_TEXT
    is_by_clock = (_TIME in ours and _CLOCK in theirs) or (_CLOCK in ours and _TIME in theirs)
    if shared or is_by_clock or (op == "in" and _LIST in theirs):
        return
    known = [(arg, kinds) for arg, kinds in ((left, ours), (right, theirs)) if kinds != _ANY]
    arg, kinds = min(known, key=lambda side: list(_REMEDIES).index(_name(side[1])) + 9 * (side[0].op != "const"))
    remedy = _REMEDIES[_TIME if _TIME in ours | theirs and _name(kinds) == _NUMBER else _name(kinds)]
    message = f"this comparison is always NULL, since {' and '.join(_said(*side) for side in known)}"
    raise CdlError(message, arg.at, remedy)


def _expect(what: str, arg: Expr, kinds: Kinds, wanted: Kinds) -> None:
    if kinds.isdisjoint(wanted):
        needs = " or ".join(kind for kind in KINDS if kind in wanted)
        hint = "CHAR_LENGTH(text) counts characters" if what == "SIZE" else _REMEDIES[_name(kinds)]
        raise CdlError(f"{what} needs {needs}, and {_said(arg, kinds)}", arg.at, hint)


def _name(kinds: Kinds) -> str:
    return _TEXT if kinds >= _ANY_TEXT else next(kind for kind in KINDS if kind in kinds)


def _said(value: Expr, kinds: Kinds) -> str:
    text = show(value) if not value.quantity else value.quantity.written
    name = f"a {value.unit}" if value.quantity else _name(kinds)
    return f"{text if len(text) <= 60 else text[:60] + '…'} is {name}"

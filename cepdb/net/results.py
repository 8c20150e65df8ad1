"""The attributes that a rule's matches have, and what its text shows of their types."""

from typing import TypedDict

from cepdb.cdl import Rule, needs
from cepdb.cdl.expression import OF_EVENTS, Expr
from cepdb.cdl.vocabulary import CALENDAR, NUMERIC, TESTS

_TIME, _NUMBER = "timestamptz", "numeric"
_GIVING_AN_ARGUMENT = ("MIN", "MAX", "FIRST", "LAST", "PREV", "COALESCE", "LEAST", "GREATEST")
_GIVING_THE_FIRST = ("MIN_BY", "MAX_BY", "NULLIF")
_OF_NUMBERS = """* / neg COUNT COUNT_DISTINCT SUM AVG STDDEV MEDIAN PERCENTILE DURATION ID NUMBER SIZE CHAR_LENGTH
    CPA TCPA ETA ALONG AREA LENGTH LON LAT DISTANCE BEARING SPEED"""
_OF_TEXT = "LOWER UPPER TRIM TEXT CONCAT SUBSTRING TYPE OP LABEL PHASE DATE"
_TYPES = {
    **dict.fromkeys([*_OF_NUMBERS.split(), *NUMERIC, *CALENDAR], _NUMBER),
    **dict.fromkeys(_OF_TEXT.split(), "text"),
    **dict.fromkeys(TESTS, "boolean"),
    **dict.fromkeys(["TIME", "START", "SINCE"], _TIME),
    "LIST": "jsonb",
}


class Attribute(TypedDict, total=False):
    name: str
    type: str
    """The PostgreSQL type that the text implies."""
    reads: str
    of_types: list[str]
    """The attribute of events whose value it has, and those events' types."""


def attributes(rule: Rule) -> list[Attribute]:
    """Those of PER and then those of RETURN."""
    keys = {path[0]: Expr("attr", path[:1], (Expr("var"),)) for path in rule.per}
    described = []
    for name, value in (keys | dict(rule.returns)).items():
        described.append(attribute := Attribute(name=name))
        if kind := _type(value):
            attribute["type"] = kind
        elif reads := _read(value):
            attribute["reads"] = reads
            attribute["of_types"] = sorted(kind for kind, read in needs(rule).attributes if read == reads)
    return described


def _type(value: Expr) -> str | None:
    if value.op == "const":
        return {bool: "boolean", int: _NUMBER, float: _NUMBER, str: "text"}.get(type(value.value))
    if source := _source(value):
        return _type(source)
    if value.op == "AVG" and _type(value.args[0]) == _TIME:
        return _TIME
    if value.op in ("+", "-"):
        left, right = map(_type, value.args)
        if (value.args[0].op, right) == ("DATE", _NUMBER):
            return left
        is_moved = _TIME in (left, right) if value.op == "+" else (left, right) == (_TIME, _NUMBER)
        return _TIME if is_moved else _NUMBER
    if value.op == "case" or value.op in _GIVING_AN_ARGUMENT:
        choices = (*value.args[1::2], value.args[-1]) if value.op == "case" else value.args
        return next(filter(None, map(_type, choices)), None)
    return _TYPES.get(value.op)


def _source(value: Expr) -> Expr | None:
    """The one value whose type this has, whatever else it depends on."""
    return value.args[0] if value.op in _GIVING_THE_FIRST else value.inner


def _read(value: Expr) -> str | None:
    if source := _source(value):
        return _read(source)
    if value.op in _GIVING_AN_ARGUMENT and len(value.args) == 1:
        return _read(value.args[0])
    is_of_an_event = value.op == "attr" and len(value.value) == 1 and value.args[0].op in ("var", *OF_EVENTS)
    return value.value[0] if is_of_an_event else None

"""The attributes that a rule's matches have, and what its text shows of their types."""

from typing import TypedDict

from cepdb.cdl import Rule, needs
from cepdb.cdl.expression import OF_EVENTS, Expr
from cepdb.cdl.vocabulary import CALENDAR, TESTS

_TIME, _NUMBER = "timestamptz", "numeric"
_GIVING_AN_ARGUMENT = ("MIN", "MAX", "FIRST", "LAST", "PREV", "COALESCE", "LEAST", "GREATEST")
_OF_NUMBERS = """* / neg COUNT COUNT_DISTINCT SUM AVG STDDEV DURATION SINCE ID NUMBER SIZE ABS SQRT EXP LN FLOOR
    CEIL ROUND SIN COS RADIANS DEGREES POWER MOD ATAN2 TURN CPA TCPA AREA LENGTH LON LAT DISTANCE BEARING SPEED"""
_TYPES = {
    **dict.fromkeys([*_OF_NUMBERS.split(), *CALENDAR], _NUMBER),
    **dict.fromkeys(["LOWER", "UPPER", "TEXT", "CONCAT", "SUBSTRING", "TYPE", "OP", "LABEL", "PHASE", "DATE"], "text"),
    **dict.fromkeys(TESTS, "boolean"),
    **dict.fromkeys(["TIME", "START"], _TIME),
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
    if value.op in ("+", "-"):
        left, right = map(_type, value.args)
        is_moved = _TIME in (left, right) if value.op == "+" else (left, right) == (_TIME, _NUMBER)
        return _TIME if is_moved else _NUMBER
    if value.op == "case" or value.op in _GIVING_AN_ARGUMENT:
        choices = (*value.args[1::2], value.args[-1]) if value.op == "case" else value.args
        return next(filter(None, map(_type, choices)), None)
    return _TYPES.get(value.op)


def _read(value: Expr) -> str | None:
    if value.op in _GIVING_AN_ARGUMENT and len(value.args) == 1:
        return _read(value.args[0])
    is_of_an_event = value.op == "attr" and len(value.value) == 1 and value.args[0].op in ("var", *OF_EVENTS)
    return value.value[0] if is_of_an_event else None

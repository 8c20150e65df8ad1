"""Functions get the arguments that they need, and conditions are things that can be true."""

import warnings
from dataclasses import replace
from itertools import accumulate

from cepdb.cdl.clocks import timezone_named
from cepdb.cdl.errors import CdlError, quoted
from cepdb.cdl.exists import reach_of
from cepdb.cdl.expression import AGGREGATES, Expr, find
from cepdb.cdl.patterns import compiled
from cepdb.cdl.show import show
from cepdb.cdl.syntax import Statement
from cepdb.cdl.vocabulary import CALENDAR, FUNCTIONS, SHAPES, TESTS, Kind

_NEEDS: dict[Kind, str] = {
    "event": "an event variable",
    "shape": "a variable, ZONE('name'), GEOMETRY('wkt') or a BUFFER",
    "wkt": "a shape as quoted WKT",
    "name": "the lookup's name in quotes",
}
_VARIABLES = ("var", "zone", "any")
_MAY_BE_TRUE = TESTS | {"attr", "item", "case", "COALESCE", "FIRST", "LAST", "MIN", "MAX", "LEAST", "GREATEST"}
_MAY_BE_TRUE |= {"MIN_BY", "MAX_BY", "NULLIF"}


def check_values(statement: Statement) -> None:
    gathering = statement.episode.conditions if statement.episode else statement.definitions
    for condition in (*(condition for _, condition in statement.fence_conditions), *statement.parts, *gathering):
        _check_condition(condition)
    for condition in statement.context_conditions:
        _check_condition(condition)
    for value in (*statement.of_reports, *statement.deadlines, *statement.outputs):
        (_check_shape if value is statement.shape else _check_value)(value)


def _check_shape(expr: Expr) -> None:
    if not _is_of_kind(expr, "shape"):
        hint = "write an event's variable, or a call such as PATH(p) or BUFFER(p, 50 m)"
        raise CdlError("SHAPE needs a shape", expr.at, hint)
    _check_operand(expr)


def _check_operand(expr: Expr) -> None:
    """Where an event or a zone may stand."""
    if expr.op in FUNCTIONS:
        _check_call(expr)
    elif expr.op not in _VARIABLES:
        _check_value(expr)


def _check_condition(expr: Expr) -> None:
    _check_value(expr)
    if (expr.inner or expr).op not in _MAY_BE_TRUE and not (expr.op == "const" and isinstance(expr.value, bool | None)):
        raise CdlError("this is a value, not a condition", expr.at, "compare it with something, as in x.v > 5")


def _check_value(expr: Expr) -> None:
    if expr.op in _VARIABLES:
        hint = f"name an attribute, as in {expr.value}.{'id' if expr.op == 'var' else 'name'}"
        raise CdlError(f"{quoted(expr.value)} is a variable, not a value", expr.at, hint)
    if expr.inner:
        _check_call(expr.inner)
    elif expr.op in FUNCTIONS:
        _check_call(expr)
        if expr.is_event or expr.op == "LOOKUP":
            kind, hint = "an event" if expr.is_event else "a row", f"name an attribute, as in {show(expr)}.id"
            raise CdlError(f"this {expr.op} is {kind}, not a value", expr.at, hint)
    elif expr.op == "attr":
        (owner,) = expr.args
        _check_operand(owner)
        if owner.op not in (*_VARIABLES, "item", "LOOKUP") and not (owner.is_event or owner.is_zone_of_row):
            hint = "put the attribute inside it"
            raise CdlError(f"{owner.op} gives a value, which has no attributes", owner.at, hint)
    elif expr.op == "is null" and (expr.args[0].is_event or expr.args[0].op == "LOOKUP"):
        _check_operand(expr.args[0])
    elif expr.op == "case":
        for position, arg in enumerate(expr.args, 1):
            (_check_condition if position % 2 and position < len(expr.args) else _check_value)(arg)
    elif expr.op == "EXISTS":
        if inner := next(find(expr.args, "EXISTS", *AGGREGATES), None):
            raise CdlError(f"{inner.op} cannot stand inside EXISTS", inner.at, "test it beside the EXISTS")
        _check_condition(expr.args[0])
        reach_of(expr)
    else:
        if expr.op == "or" and (text := next(filter(_is_text, expr.args), None)):
            raise CdlError("this is text, and || means OR", text.at, "join texts with CONCAT(a, b)")
        for arg in expr.args:
            (_check_condition if expr.op in ("and", "or", "not") else _check_value)(arg)


def _is_text(expr: Expr) -> bool:
    return expr.op in ("TEXT", "LOWER", "UPPER", "TRIM", "SUBSTRING") or (
        expr.op == "const" and type(expr.value) is str
    )


def _check_call(call: Expr) -> None:
    signature = FUNCTIONS[call.op]
    usage = f"write it like {call.op}({signature.example})"
    if call.op in ("MIN", "MAX"):
        usage += f"; {'LEAST' if call.op == 'MIN' else 'GREATEST'} compares several values"
    if call.op == "LENGTH":
        usage += "; CHAR_LENGTH counts the characters of a text, and SIZE the items of a list"
    if len(call.args) < len(signature.kinds) - signature.optional:
        raise CdlError(f"{call.op} has too few arguments", call.at, usage)
    if len(call.args) > len(signature.kinds) and not signature.variadic:
        raise CdlError(f"{call.op} has too many arguments", call.args[len(signature.kinds)].at, usage)
    for index, arg in enumerate(call.args):
        kind = signature.kinds[min(index, len(signature.kinds) - 1)]
        if call.op == "PREV" and (attribute := _attribute_in_prev(call)):
            raise CdlError("PREV takes an event, and not its attribute", arg.at, f"write {show(attribute)}")
        if not _is_of_kind(arg, kind):
            raise CdlError(f"{call.op} needs {_NEEDS[kind]} here", arg.at, usage)
        if kind == "wkt":
            _check_wkt(arg)
        elif kind == "value" or (kind == "event or value" and not arg.is_event):
            _check_value(arg)
        else:
            _check_operand(arg)
    _check_arguments(call)


def _attribute_in_prev(expr: Expr) -> Expr | None:
    """For SQL's `PREV(a.price)`, CDL's `PREV(a).price`."""
    if expr.op == "attr":
        return expr if expr.args[0].is_event else None
    inner = _attribute_in_prev(expr.args[0]) if expr.op == "PREV" and expr.args else None
    return inner and replace(inner, args=(replace(expr, args=inner.args),))


def _check_arguments(call: Expr) -> None:
    """What a few functions ask beyond their signatures."""
    last = call.args[-1] if call.args[1:] else None
    text = last.value if last and last.op == "const" and isinstance(last.value, str) else None
    if last and call.op == "LOOKUP" and len(last.events()) != 1:
        hint = "a row is the one in force when that event was stored: write LOOKUP('vehicles', p.unit)"
        raise CdlError("the key of a LOOKUP must name exactly one event variable", last.at, hint)
    if last and call.op == "PERCENTILE" and not (last.quantity and last.unit == "number" and last.value <= 1):
        raise CdlError("PERCENTILE takes a plain number from 0 to 1", last.at, "write 0.95 for the 95th percentile")
    if last and text is not None and call.op in CALENDAR:
        timezone_named(text, last.at)
    if last and text is not None and call.op == "MATCHES":
        try:
            compiled(text)
        except ValueError as error:
            hint = "patterns are RE2's, which has no backreferences and no lookaround"
            raise CdlError(f"this is no pattern: {quoted(str(error))}", last.at, hint) from None


def _is_of_kind(arg: Expr, kind: Kind) -> bool:
    return {
        "value": True,
        "event or value": True,
        "event": arg.is_event,
        "shape": arg.is_event or (arg.inner or arg).op in SHAPES or arg.is_column,
        "name": arg.op == "const" and isinstance(arg.value, str),
        "wkt": arg.op == "const" and isinstance(arg.value, str),
    }[kind]


def _check_wkt(text: Expr) -> None:
    # Few rules hold a shape, and Shapely is slower to import than all the rest of the compiler.
    import shapely

    hint = "write it like 'POLYGON((0 0, 1 0, 1 1, 0 0))'"
    if max(accumulate((char == "(") - (char == ")") for char in text.value), default=0) > 10:
        # GEOS reads collections recursively, and has no limit of its own.
        raise CdlError("this shape is nested too deeply", text.at, hint)
    try:
        with warnings.catch_warnings(action="ignore"):
            shape = shapely.from_wkt(text.value)
            reason = None if shape.is_valid else shapely.is_valid_reason(shape)
    except (shapely.errors.ShapelyError, NotImplementedError, UnicodeError):
        raise CdlError(f"{quoted(text.value)} is not the WKT of a point, line or polygon", text.at, hint) from None
    if reason:
        raise CdlError(f"this shape is not valid: {reason}", text.at, "repair it, for example with ST_MakeValid")

"""A fence from its arguments, which may come in any order."""

from cepdb.cdl.errors import ZONE_BY_NAME, CdlError
from cepdb.cdl.expression import Expr
from cepdb.cdl.rule import Fence
from cepdb.cdl.syntax import Word

Option = tuple[Expr, Expr | None]
"""A length or a margin, and the GAP after it."""


def read_fence(
    name: Word, only_if: Expr | None, condition: Expr | None, radius: Expr | None, options: tuple[Option, ...]
) -> Fence:
    kind = name.text.upper()
    if condition and (condition.op == "ZONE" or (condition.op == "const" and isinstance(condition.value, str))):
        raise CdlError("a zone cannot be named here", condition.at, ZONE_BY_NAME)
    if condition and kind == "CROSS":
        raise CdlError("CROSS needs a zone", condition.at, "write ZONE z, or use ENTER or EXIT with the condition")
    durations = [option for option in options if option[1] or _measures(option[0]) == "duration"]
    if kind == "DWELL" and not durations:
        durations = [option for option in options if _measures(option[0]) is None][:1]
    margins = [option[0] for option in options if not any(option is other for other in durations)]
    if kind == "DWELL" and not durations:
        raise CdlError("DWELL needs a duration", name.at, "write DWELL(PING p, ZONE z, 20 min); a bare m is metres")
    if kind != "DWELL" and durations:
        raise CdlError(f"{kind} takes no duration", durations[0][0].at, "use DWELL to wait for a stay")
    for what, extra in (("duration", [length for length, _ in durations[1:]]), ("distance", margins[1:])):
        if extra:
            raise CdlError(f"{kind} already has a {what}", extra[0].at, "give it once")
    margin = as_distance(margins[0]) if margins else 0.0
    if condition and margins:
        raise CdlError("a margin needs a zone", margins[0].at, "leave it out of a fence on a condition")
    length, gap = durations[0] if durations else (None, None)
    return Fence(
        kind,
        only_if,
        condition,
        margin,
        as_duration(length) if length else 0,
        as_duration(gap) if gap else None,
        as_distance(radius) if radius else None,
    )


def as_distance(value: Expr) -> float | Expr:
    """Metres, if it is written as one quantity."""
    return value.quantity.metres() if value.quantity else _computed(value)


def as_duration(value: Expr) -> int | Expr:
    """Microseconds, if it is written as one quantity."""
    return value.quantity.microseconds() if value.quantity else _computed(value)


def _computed(value: Expr) -> Expr:
    if value.op == "const" or (value.op == "neg" and value.args[0].op == "const"):
        raise CdlError("this is no length or duration", value.at, "write one such as 50 m or 5 min, without quotes")
    return value


def _measures(value: Expr) -> str | None:
    """What its units say that it is, if they agree."""
    if value.quantity:
        return value.unit
    units = {node.unit for node in value.walk()} - {"number"}
    return units.pop() if len(units) == 1 else None

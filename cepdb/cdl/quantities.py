"""Numbers, with or without a unit."""

import re
import sys
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from cepdb.cdl import limits
from cepdb.cdl.errors import CdlError, quoted

Dimension = Literal["number", "duration", "distance", "speed"]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_SIZES: dict[Dimension, dict[str, str]] = {
    "duration": {
        "us microsecond microseconds": "1/1000000",
        "ms msec millisecond milliseconds": "1/1000",
        "s sec secs second seconds": "1",
        "min mins minute minutes": "60",
        "h hr hrs hour hours": "3600",
        "d day days": "86400",
        "w wk week weeks": "604800",
    },
    "distance": {
        "m metre metres meter meters": "1",
        "km kilometre kilometres kilometer kilometers": "1000",
        "ft foot feet": "0.3048",
        "mi mile miles": "1609.344",
        "nmi": "1852",
    },
    "speed": {"m/s": "1", "km/h": "1000/3600", "mph": "0.44704", "kn knot knots": "1852/3600"},
}
UNITS = {
    unit: (dimension, Fraction(size))
    for dimension, sizes in _SIZES.items()
    for spellings, size in sizes.items()
    for unit in spellings.split()
}

_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_UNIT = "(?ai:" + "|".join(sorted(UNITS, key=len, reverse=True)) + r")(?![^\W0-9]|\.[^\W0-9])"
# On a new line, `min-gap = …` starts the next rule and is no unit.
_GAP = r"(?:[^\S\n]*+|\s++(?![\w-]++\s*+=))"
_TERM = re.compile(rf"\s*+({_NUMBER})(?:{_GAP}({_UNIT}))?")


@dataclass(frozen=True)
class Quantity:
    """So many seconds, metres or metres a second."""

    amount: Fraction
    dimension: Dimension
    written: str
    at: int

    def number(self) -> int | float:
        exact = self.written.isdigit() or (self.dimension != "number" and self.amount.denominator == 1)
        return int(self.amount) if exact else float(self.amount)

    def microseconds(self) -> int:
        if self.dimension != "duration":
            metres = self.written.lower().endswith("m") and self.dimension == "distance"
            hint = "a bare m is metres: write min for minutes" if metres else "write it like 30 s, 5 min or 2 h"
            raise CdlError(f"{quoted(self.written)} is not a duration", self.at, hint)
        microseconds = round(self.amount * SECOND)
        if microseconds > limits.YEARS * 366 * DAY:
            raise CdlError(f"a duration is limited to {limits.YEARS:,} years", self.at, "write a shorter one")
        return microseconds

    def metres(self) -> float:
        if self.dimension != "distance":
            raise CdlError(f"{quoted(self.written)} is not a distance", self.at, "give it a unit: m, km, ft, mi or nmi")
        return float(self.amount)


def read_quantity(text: str, at: int) -> Quantity | None:
    """The quantity that starts at this offset, if one does. A duration may have several terms: `1 h 30 min`."""
    term = _TERM.match(text, at)
    if term is None:
        return None
    dimension, amount = _measure(term)
    end = term.end()
    while dimension == "duration" and (term := _TERM.match(text, end)) and term[2]:
        other, more = _measure(term)
        if other != "duration":
            break
        amount, end = amount + more, term.end()
    if not text[at:end].isdigit() and amount > sys.float_info.max:
        raise CdlError("this number is too large", at, "write a smaller one")
    return Quantity(amount, dimension, text[at:end], at)


def _measure(term: re.Match[str]) -> tuple[Dimension, Fraction]:
    digits, unit = term.groups()
    exponent = digits.lower().partition("e")[2]
    if len(digits) > limits.DIGITS or abs(int(exponent or 0)) > limits.DIGITS:
        raise CdlError(f"a number is limited to {limits.DIGITS} digits", term.start(1), "quote it if it is text")
    if unit is None:
        return "number", Fraction(digits)
    dimension, size = UNITS[unit.lower()]
    return dimension, Fraction(digits) * size

"""What a cell of text holds: a number, text or nothing."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import filterfalse
from typing import Any

import msgspec

from cepdb.files.columns import given_type
from cepdb.files.source import Origin, quoted
from cepdb.files.times import ISO_TIME

Value = int | float | str | None
ColumnReader = Callable[[Sequence[str]], list[Any]]

_CELLS_THAT_DECIDE = 1000

# Longer runs of digits stay text, which rules still compare as numbers: Python refuses to convert very long ones.
_INTEGER = re.compile(r"-?(?:0|[1-9]\d{0,999})|[-+]?[1-9]\d{14,999}\.0", re.ASCII)  # A float would round a long id.
# A plus and digits is neither: it is a telephone number more often than not.
_FLOAT = re.compile(r"[-+]?(?=\d*[.eE])(?:0|[1-9]\d{0,999}|(?=\.))(?:\.\d+)?(?:[eE][-+]?\d+)?", re.ASCII)
_DECIMAL_POINT = re.compile(r"[-+]?\d+\.\d+")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_LIKE = re.compile(r"[-+(]?[1-9]\d*(?:,\d\d)*(?:[.,' \u00a0\u202f]\d{3})*(?:[.,]\d+)? ?[-)%]?")
_PADDED = re.compile(r"^([-+]?)0+(?=\d)")
_ID = re.compile(r"[+0]\d+|[a-f]{4,}|(?=.*\d)(?=.*[a-z])\S+", re.ASCII | re.IGNORECASE)
# No program writes a number so, but one hexadecimal id in thirty looks like it.
_ID_WITH_AN_E = re.compile(r"(?=.{5})\d+e\d+", re.ASCII | re.IGNORECASE)
AS_ASCII = str.maketrans("−－．０１２３４５６７８９", "--.0123456789")
_NO_VALUE = frozenset({"NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "\\N"})


def plain(cell: str) -> Value:
    """A number if the cell spells one without leading zeros, None if it is empty, else its text."""
    if _INTEGER.fullmatch(text := cell.strip()):
        return int(text.removesuffix(".0"))
    return number if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)) else text or None


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_number(value: Any) -> Any:
    """A value that the user said is a number. Raises ValueError."""
    if not isinstance(value, str):
        return value
    [number] = _reader(".", "", _NO_VALUE, False)([_PADDED.sub(r"\1", value.strip()).removeprefix("+")])
    if isinstance(number, str):
        raise ValueError(f"{quoted(value)} is not a number")
    return number


class Cells:
    """Reads the columns of a table. The first cells of each say whether it holds ids, and how numbers are written."""

    def __init__(self, origin: Origin, names: Sequence[str], separator: str) -> None:
        self._origin, self._names, self._separator = origin, names, separator
        self._samples: list[list[str]] = [[] for _ in names]
        self._judged_on = [0] * len(names)
        self._decimals = [[0, 0]] * len(names)
        self._readers: list[ColumnReader] = [_read_text] * len(names)

    def read(self, columns: Sequence[Sequence[str]]) -> list[list[Any]]:
        """The values of the next rows, column by column."""
        grown = []
        for index, (sample, column) in enumerate(zip(self._samples, columns, strict=True)):
            if len(sample) < _CELLS_THAT_DECIDE:
                sample += filter(None, map(str.strip, column))
                # A pipe, or a column that is mostly empty, shows its first cells a few at a time.
                if len(sample) > 2 * self._judged_on[index]:
                    grown.append(index)
                    self._judged_on[index], self._decimals[index] = len(sample), _clear_decimals(sample)
        comma_lead = sum(commas - points for commas, points in self._decimals)
        for index in grown:
            self._readers[index] = self._judge(self._names[index], self._samples[index], comma_lead)
        return [read(column) for read, column in zip(self._readers, columns, strict=True)]

    def _judge(self, name: str, sample: list[str], comma_lead: int) -> ColumnReader:
        """`comma_lead` says by how many cells the file's decimal commas outnumber its decimal points."""
        commas, points = _clear_decimals(sample)
        decimal_comma = (comma_lead, self._separator == ";") > (0, False) or (self._separator != "," and commas > 0)
        decimal, other = (",", ".") if decimal_comma else (".", ",")
        thousands = "." if comma_lead > 0 and not points else "," if comma_lead < 0 and not commas else ""
        if kind := given_type(self._origin.options, name):
            return _read_text if kind == "text" else _reader(decimal, thousands, _NO_VALUE, False)
        filled = [cell for cell in sample if cell not in _NO_VALUE]
        values = _reader(decimal, thousands, frozenset(), True)(filled)
        texts = [value for value in values if isinstance(value, str) and value.lower() not in ("true", "false")]
        fractions = sum(type(value) is float for value in values)
        note, advice = self._origin.note, f". To say which it is, use --column-type {name}=text or {name}=number"
        if (_are_ids(texts, filled) and fractions * 2 <= len(values)) or all(map(ISO_TIME.match, sample)):
            if len(texts) * 2 < len(values):
                note(f"column {name!r} is all text, as it holds ids such as {quoted(texts[0])}{advice}", f"ids {name}")
            return _read_text
        is_of_numbers = len(texts) * 2 < len(values) or all(map(_NUMBER_LIKE.fullmatch, texts))
        if texts and is_of_numbers and not texts[0].lstrip("+").isdigit():
            note(f"in column {name!r}, values such as {quoted(texts[0])} are not plain numbers and stay text{advice}")
        if odd := next((c for c in filled if c[-4:-3] == other and _MAYBE_THOUSANDS.fullmatch(c)), ""):
            note(f"in column {name!r}, {odd!r} is read as {values[filled.index(odd)]!r}{advice}", f"marks {name}")
        no_value = _NO_VALUE if values and not texts else frozenset()  # Among words, NA may be Namibia.
        return _reader(decimal, thousands, no_value, not fractions)


def _are_ids(texts: list[str], cells: list[str]) -> bool:
    """Whether those that cannot be numbers are ids, and are too many, or too like the rest, to be strays."""
    ids = sum(map(bool, map(_ID.fullmatch, texts)))
    return ids > 0 and (ids * 10 >= len(cells) or len(set(map(len, cells))) == 1)


def _read_text(cells: Sequence[str]) -> list[Any]:
    return [cell.strip() or None for cell in cells]


def _clear_decimals(column: Sequence[str]) -> list[int]:
    """How many cells surely have a decimal comma, and how many a decimal point."""
    clear = list(filterfalse(_MAYBE_THOUSANDS.fullmatch, column))
    return [sum(map(bool, map(spelling.fullmatch, clear))) for spelling in (_DECIMAL_COMMA, _DECIMAL_POINT)]


@lru_cache
def _reader(decimal: str, thousands: str, no_value: frozenset[str], may_be_ids: bool) -> ColumnReader:
    """Reads numbers with these marks. Each spelling is of a whole part, less its marks, and then the rest."""
    lead = r"-?[1-9]\d{0,2}"
    spellings = [
        re.compile(rf"({lead}([., '\u00a0\u202f])\d{{3}}(?:\2\d{{3}})*)(?!\2)(?P<rest>[.,]\d+)"),
        re.compile(rf"({lead}(?:(?:,\d{{3}}){{2,}}|(?:[\u00a0\u202f]\d{{3}})+))(?P<rest>)"),
        # A lone comma or point marks thousands only where the file is known to use it so. Three make an IP address.
        re.compile(rf"({lead}(?:{re.escape(thousands)}\d{{3}}){{1,2}})(?P<rest>)"),
        re.compile(rf"([-+]?\d+)(?P<rest>[{decimal}]\d+(?:[eE][-+]?\d+)?)"),
    ]

    of_numbers = str.maketrans("", "", "0123456789-,.".removesuffix(thousands))

    @lru_cache(maxsize=4096)
    def read(cell: str) -> Value:
        if may_be_ids and _ID_WITH_AN_E.fullmatch(cell.strip()):
            return cell.strip()
        if not isinstance(value := plain(cell), str) and thousands != ".":
            return value
        if (cell := cell.strip()) in no_value:
            return None
        text = cell.translate(AS_ASCII)
        if spelled := next(filter(None, (spelling.fullmatch(text) for spelling in spellings)), None):
            text = re.sub(r"[^-+\d]", "", spelled[1]) + spelled["rest"].replace(",", ".")
        return cell if isinstance(number := plain(text), str) else number

    def read_column(cells: Sequence[str]) -> list[Any]:
        """Plain numbers are JSON, and one call reads them all. A long one may be an id that ends in `.0`."""
        joined = ",".join([*cells, "0"])
        if not joined.translate(of_numbers) and max(map(len, cells), default=0) <= (16 if ".0," in joined else 100):
            with suppress(msgspec.DecodeError):
                if len(numbers := msgspec.json.decode(f"[{joined}]")[:-1]) == len(cells):
                    return list(numbers)
        return list(map(read, cells))

    return read_column

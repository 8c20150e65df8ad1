"""What a cell of text holds: a number, text or nothing."""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

Value = int | float | str | None
ColumnReader = Callable[[Sequence[str]], list[Any]]

# Longer runs of digits stay text, which rules still compare as numbers: Python refuses to convert very long ones.
_NUMBER = re.compile(r"(-?(?:0|[1-9]\d{0,999}))|[-+]?(?:0|[1-9]\d{0,999}|(?=\.))(\.\d+)?([eE][-+]?\d+)?", re.ASCII)
_ALL_INTEGERS = re.compile(r"(?:-?(?:0|[1-9]\d{0,17});)*", re.ASCII)
_ALL_DECIMALS = re.compile(r"(?:-?(?:0|[1-9]\d{0,11})\.\d+;)*", re.ASCII)
_ALL_TIMES = re.compile(r"(?:\d{4}-\d\d-\d\d[T ][-+:.Z\d]+;)*", re.ASCII)
_DECIMAL_POINT = re.compile(r"[-+]?\d+\.\d+")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([., '\u00a0\u202f])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_GROUPED_INTEGER = re.compile(r"-?[1-9]\d{0,2}(?:(?:,\d{3}){2,}|(?:[\u00a0\u202f]\d{3})+)")
_NUMBER_LIKE = re.compile(r"[-+(]?[1-9][\d.,' \u00a0\u202f]*[-)%]?")
_NO_VALUE = frozenset({"NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "\\N"})


def plain(cell: str) -> Value:
    """A number if the cell spells one without leading zeros, None if it is empty, else its text."""
    text = cell.strip()
    spelled = _NUMBER.fullmatch(text)
    if spelled is None:
        return text or None
    if spelled.lastindex == 1:
        return int(text)
    if spelled.lastindex is None:  # A plus and digits is a telephone number more often than not.
        return text
    if len(text) > 16 and spelled[2] == ".0" and not spelled[3]:
        return int(text[:-2])  # A float would round a long identifier.
    number = float(text)
    return number if math.isfinite(number) else text


def column_readers(
    names: Sequence[str], sample: Sequence[Sequence[str]], separator: str, note: Callable[[str], None]
) -> list[ColumnReader]:
    """A reader for each column, which knows from its first cells how the file writes its numbers."""
    columns = [[cell.strip() for cell in column] for column in sample]
    commas = sum(_clear_decimals(column, _DECIMAL_COMMA) for column in columns)
    points = sum(_clear_decimals(column, _DECIMAL_POINT) for column in columns)
    file_has_commas = commas > points or (commas == points and separator == ";")
    readers: list[ColumnReader] = []
    for name, column in zip(names, columns, strict=True):
        decimal_comma = file_has_commas or (separator != "," and _clear_decimals(column, _DECIMAL_COMMA) > 0)
        read = _reader(decimal_comma, frozenset())
        values = [value for cell in column if cell not in _NO_VALUE and (value := read(cell)) is not None]
        texts = [value for value in values if isinstance(value, str) and value.lower() not in ("true", "false")]
        if values and not texts:  # Among words, NA may be Namibia.
            read = _reader(decimal_comma, _NO_VALUE)
        if texts and all(_NUMBER_LIKE.fullmatch(text) for text in texts) and not texts[0].lstrip("+").isdigit():
            note(f"in column {name!r}, values such as {texts[0]!r} are not plain numbers and are kept as text")
        elif texts and len(texts) * 2 < len(values) and not texts[0].isdigit():
            note(f"column {name!r} holds numbers, but also values such as {texts[0][:60]!r}, which are kept as text")
        if file_has_commas and (odd := next((c for c in column if "." in c and _MAYBE_THOUSANDS.fullmatch(c)), None)):
            note(f"in column {name!r}, the point in {odd!r} is read as a decimal point, not as a thousands mark")
        readers.append(partial(_read_column, read))
    return readers


def _read_column(read: Callable[[str], Value], cells: Sequence[str]) -> list[Any]:
    """The values of many cells. One match over all of them is several times as fast as one for each."""
    joined = ";".join(cells) + ";"
    if joined.count(";") == len(cells):
        if _ALL_INTEGERS.fullmatch(joined):
            return list(map(int, cells))
        if _ALL_DECIMALS.fullmatch(joined):
            return list(map(float, cells))
        if _ALL_TIMES.fullmatch(joined):
            return list(cells)
    return list(map(read, cells))


def _clear_decimals(column: Sequence[str], spelling: re.Pattern[str]) -> int:
    return sum(1 for cell in column if spelling.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell))


@lru_cache
def _reader(decimal_comma: bool, no_value: frozenset[str]) -> Callable[[str], Value]:
    @lru_cache(maxsize=4096)
    def read(cell: str) -> Value:
        value = plain(cell)
        if not isinstance(value, str):
            return value
        if value in no_value:
            return None
        text = value.replace("−", "-")
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "").replace(",", ".")
        elif _GROUPED_INTEGER.fullmatch(text):
            text = "".join(text.replace(",", "").split())
        elif decimal_comma and _DECIMAL_COMMA.fullmatch(text):
            text = text.replace(",", ".")
        if text == value or isinstance(number := plain(text), str):
            return value
        return number

    return read

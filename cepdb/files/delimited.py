"""CSV and its kin: finding the separator and the header, then streaming the rows."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any

from cepdb.files.cells import column_readers
from cepdb.files.source import Record, Source

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 100
_BATCH_ROWS = 1000
_MAX_CELL_CHARACTERS = 2**24

_Row = tuple[int, list[str]]


def records(source: Source, is_key_column: Callable[[str], bool]) -> Iterator[Record]:
    """Each row, with its empty cells left out."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    with source.text() as text:
        head = list(islice(text, _HEADER_WITHIN_LINES))
        separator, titles = _find_header(source, head, is_key_column)
        rows = _rows(source, chain(head[titles:], text), separator, titles)
        _, header = next(rows)
        names = _names(source, header)
        body = _body(source, rows, header, len(names))
        readers = None
        while batch := list(islice(body, _BATCH_ROWS)):
            lines, cells = zip(*batch, strict=True)
            columns = list(zip(*cells, strict=True))
            readers = readers or column_readers(names, columns, separator, source.note)
            values = [read(column) for read, column in zip(readers, columns, strict=True)]
            yield from zip(lines, repeat(names), _attributes(names, values), repeat(None))


def _attributes(names: tuple[str, ...], columns: list[list[Any]]) -> list[dict[str, Any]]:
    rows = list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))
    for name, column in zip(names, columns, strict=True):
        if None in column:
            for row, value in zip(rows, column, strict=True):
                if value is None:
                    del row[name]
    return rows


def _find_header(source: Source, head: list[str], is_key_column: Callable[[str], bool]) -> tuple[str, int]:
    """The separator, and the number of lines above the header.

    Sniffers look for a steady number of cells, which title lines and decimal commas both mislead.
    We know more: the header names a column that we need.
    """
    candidates = []
    for separator in _SEPARATORS:
        lines = [(n, _split(line, separator)) for n, line in enumerate(head)]
        filled = [(n, cells) for n, cells in lines if any(cells)]
        for index, (n, cells) in enumerate(filled):
            words = [cell for cell in cells if cell and not cell.lstrip("-+")[:1].isdigit()]
            named, several = any(map(is_key_column, words)), len(words) > 1
            below = filled[index + 1 : index + 6]
            fits = not below or any(len(row) == len(cells) for _, row in below)
            # Without the column that we need, the first line that could be a header makes the best message.
            rank = (named and several, fits and several, named, len(words) if named else len(words) == len(cells), -n)
            candidates.append((rank, separator, n))
    if not candidates:
        raise source.error(None, "the file is empty")
    _, separator, titles = max(candidates, key=lambda candidate: candidate[0])
    return separator, titles


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:_MAX_CELL_CHARACTERS]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _rows(source: Source, lines: Iterable[str], separator: str, skipped: int) -> Iterator[_Row]:
    unpadded = (text if text[-2:] != " \n" else text.rstrip(" \n") + "\n" for text in lines)
    # Strict, or a quote left open would swallow the rows below it unnoticed.
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise source.error(line, f"a quoted cell is not closed properly ({error})") from None


def _names(source: Source, header: list[str]) -> tuple[str, ...]:
    cells = [header[0].lstrip("#\ufeff").strip() or header[0].strip(), *(cell.strip() for cell in header[1:])]
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = cell or f"column_{number}"
        while name in names:
            name = f"{name}_{number}"
            source.note(f"two columns are named {cell!r}; the later one is read as {name!r}")
        names[name] = None
    return tuple(names)


def _body(source: Source, rows: Iterator[_Row], header: list[str], width: int) -> Iterator[_Row]:
    """The rows that hold data, each as wide as the header."""
    named = max((number for number, cell in enumerate(header, 1) if cell.strip()), default=width)
    for line, cells in rows:
        if not "".join(cells).strip() or cells == header:
            continue
        if len(cells) != width:
            if len(cells) < named and cells[0].startswith("#"):
                continue
            if len(cells) < named or "".join(cells[width:]).strip():
                count = f"{len(cells)} cell" + "s" * (len(cells) > 1)
                raise source.error(line, f"the row has {count}, but the header has {named}")
            cells = (cells + [""] * width)[:width]
        yield line, cells

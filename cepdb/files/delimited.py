"""CSV and its kin: finding the separator and the header, then streaming the rows."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat

from cepdb.files import attributes
from cepdb.files.cells import Cells
from cepdb.files.source import Origin, Record, Source, batches, counted

_SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 100
_BLOCK_CHARACTERS = 2**15
MAX_CELL_CHARACTERS = 2**24
_PADDING = re.compile(" (?<!  ) *+$", re.MULTILINE)

Row = tuple[int, list[str]]


def records(source: Source) -> Iterator[Record]:
    """Each row, with its empty cells left out."""
    with source.text() as text:
        head = list(islice(text, HEADER_WITHIN_LINES))
        separator, titles = find_header(head, source.is_key_column)
        # In blocks: at every line a text file asks the one under it whether it is closed, and gzip is slow to say.
        blocks = iter(lambda: text.read(_BLOCK_CHARACTERS) + text.readline(), "")
        found = rows(source, separator, chain(["".join(head[titles:])], blocks), titles + 1)
        yield from Table(source, separator, next(found)[1]).records(found)


def rows(origin: Origin, separator: str, blocks: Iterable[str], first_line: int) -> Iterator[Row]:
    """Each block is of whole lines."""
    unpadded = chain.from_iterable(io.StringIO(_PADDING.sub("", block), newline="\n") for block in blocks)
    # Strict, or a quote left open would swallow the rows below it unnoticed.
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        origin.reject(origin.error(line, f"a quoted cell is not closed properly ({error})"))


class Table:
    """Makes records of the rows under a header."""

    def __init__(self, origin: Origin, separator: str, header: list[str]) -> None:
        origin.is_flat = True
        self._origin, self._header, self.names = origin, header, _names(origin, header)
        self._cells = Cells(origin, self.names, separator)

    def records(self, rows: Iterator[Row]) -> Iterator[Record]:
        return chain.from_iterable(map(self._of_batch, batches(self._body(rows))))

    def _body(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows that hold data, each as wide as the header."""
        origin, header, width = self._origin, self._header, len(self.names)
        named = max((number for number, cell in enumerate(header, 1) if cell.strip()), default=width)
        for row in rows:
            line, cells = row
            if not "".join(cells).strip() or cells == header or (len(cells) < named and cells[0].startswith("#")):
                continue
            if len(cells) == width:
                yield row
            elif len(cells) < named or "".join(cells[width:]).strip():
                cause = f"the row has {counted(len(cells), 'cell')}, but the header has {named}"
                origin.reject(origin.error(line, cause))
            else:
                yield line, (cells + [""] * width)[:width]

    def _of_batch(self, batch: list[Row]) -> Iterable[Record]:
        lines, cells = zip(*batch, strict=True)
        values = self._cells.read(list(zip(*cells, strict=True)))
        return zip(lines, repeat(self.names), attributes.rows(self.names, values, len(lines)), repeat(None))


def find_header(head: list[str], is_key_column: Callable[[str], bool]) -> tuple[str, int]:
    """The separator, and the number of lines above the header.

    Sniffers look for a steady number of cells, which title lines and decimal commas both mislead.
    We know more: the header names a column that we need.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    candidates = []
    for separator in _SEPARATORS:
        lines = [(n, split(line, separator)) for n, line in enumerate(head)]
        filled = [(n, cells) for n, cells in lines if any(cells)]
        for index, (n, cells) in enumerate(filled):
            words = [cell for cell in cells if cell and not cell.lstrip("-+")[:1].isdigit()]
            named, several = any(map(is_key_column, words)), len(words) > 1
            below = filled[index + 1 : index + 6]
            fits = not below or any(len(row) == len(cells) for _, row in below)
            # Without the column that we need, the first line that could be a header makes the best message.
            rank = (named and several, fits and several, named, len(words) if named else len(words) == len(cells), -n)
            candidates.append((rank, separator, n))
    _, separator, titles = max(candidates, key=lambda candidate: candidate[0], default=(None, ",", 0))
    return separator, titles


def split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:MAX_CELL_CHARACTERS]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _names(origin: Origin, header: list[str]) -> tuple[str, ...]:
    cells = [header[0].lstrip("#\ufeff").strip() or header[0].strip(), *(cell.strip() for cell in header[1:])]
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = cell or f"column_{number}"
        while name in names:
            name = f"{name}_{number}"
            origin.note(f"two columns are named {cell!r}; the later one is read as {name!r}")
        names[name] = None
    return tuple(names)

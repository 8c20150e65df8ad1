"""JSON Lines or CSV from a pipe, as the lines come."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from cepdb.errors import CepdbError
from cepdb.files import delimited, formats, jsontext
from cepdb.files.documents import Documents
from cepdb.files.events import Events, is_time_column
from cepdb.files.options import ReadOptions
from cepdb.files.source import UNDECODED, Origin, Record

_Lines = list[tuple[int, str]]

_LONGEST_LINE = delimited.MAX_CELL_CHARACTERS
_JSON = re.compile(r"[\s\x1e]*(\[\s*)?\{")


class Pipe(Origin):
    """Each line stands alone, so that a bad one harms no other.

    `read` gives the bytes that have come, and waits if there are none. By then every earlier event has been handed on.
    """

    def __init__(self, read: Callable[[], bytes], options: ReadOptions, report: Callable[[str], None]) -> None:
        super().__init__("standard input", "stdin", options)
        self.is_live = True
        self.skipped = 0
        self._read, self._report = read, report
        self._is_time_column = partial(is_time_column, options)

    def events(self, default_type: str | None = None) -> Events:
        return Events(self, lambda: formats.prepared(self, self._records), default_type)

    def reject(self, error: CepdbError) -> None:
        self.skipped += 1
        self._report(f"skipped {error}")

    def announce(self, text: str) -> None:
        self._report(f"{self.name}: {text}")

    def _records(self) -> Iterator[Record]:
        """The first line that is JSON, or a header with a time column, says which the rest are."""
        chunks = self._chunks()
        head: _Lines = []
        for chunk in chunks:
            head += chunk
            texts = [text for _, text in head[: delimited.HEADER_WITHIN_LINES]]
            if any(map(_JSON.match, texts)):
                yield from self._objects(chain([head], chunks))
                return
            if texts:
                separator, titles = delimited.find_header(self, texts, self._is_time_column)
                header = delimited.split(texts[titles], separator)
                is_alone = len(header) == 1 and " " in header[0]  # A title that speaks of time.
                if (self.options.time_on_arrival or any(map(self._is_time_column, header))) and not is_alone:
                    yield from self._rows(separator, texts[titles], chain([head[titles + 1 :]], chunks))
                    return
            if len(head) >= delimited.HEADER_WITHIN_LINES:
                break
        if head:
            raise self.error(None, "expected JSON Lines, or CSV under a header. See --time-column, --time-on-arrival")

    def _objects(self, chunks: Iterator[_Lines]) -> Iterator[Record]:
        documents = Documents(self, self._is_time_column)
        for line, text in chain.from_iterable(chunks):
            try:
                value = jsontext.line_value(self, line, text)
                values = value if type(value) is list else [value]
                found = [record for each in values for record in documents.records(line, each, self.options.layer)]
            except CepdbError as error:
                self.reject(error)
            else:
                self.tolerates_gaps = False  # Whatever is left out is reported at once.
                yield from found

    def _rows(self, separator: str, header: str, chunks: Iterator[_Lines]) -> Iterator[Record]:
        table = delimited.Table(self, separator, delimited.split(header, separator))
        for chunk in chunks:
            rows = (delimited.rows(self, separator, [text + "\n"], line) for line, text in chunk if text != header)
            yield from table.records(chain.from_iterable(rows))

    def _chunks(self) -> Iterator[_Lines]:
        """The whole lines of each read that are not blank."""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.codec)("surrogateescape"), True)
        line, rest, is_open = 0, "", True
        while is_open:
            data = self._read()
            is_open = bool(data)
            try:
                *texts, rest = (rest + decoder.decode(data, not is_open) + "\n" * (not is_open)).split("\n")
            except UnicodeError:
                raise self.undecodable(line + 1) from None
            rest = rest[: _LONGEST_LINE + 1]
            chunk = []
            for text in texts:
                line += 1
                if len(text) > _LONGEST_LINE:
                    self.reject(self.error(line, f"the line is longer than {_LONGEST_LINE:,} characters"))
                elif UNDECODED.search(text):
                    self.reject(self.undecodable(line))
                elif text.strip():
                    chunk.append((line, text))
            yield chunk

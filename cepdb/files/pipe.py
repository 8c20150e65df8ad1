"""JSON Lines or CSV from a pipe, as the lines come."""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

from cepdb.errors import CepdbError
from cepdb.files import delimited, formats, jsontext, kinds
from cepdb.files.documents import OBJECTS_THAT_DECIDE, Documents
from cepdb.files.events import Event, Events
from cepdb.files.options import ReadOptions
from cepdb.files.source import UNDECODED, Origin, Record, Source, batches

_Lines = list[tuple[int, str]]

_LONGEST_LINE = delimited.MAX_CELL_CHARACTERS
_SPREAD_JSON = re.compile(r"\s*[\[{]\s*[\r\n]")  # Over many lines.
_JSON = re.compile(r"[\s\x1e]*(\[\s*)?\{")


class Pipe(Source):
    """Each line stands alone, so that a bad one harms no other.

    `read` gives the bytes that have come, and waits if there are none. By then every earlier event has been handed on.
    """

    def __init__(self, read: Callable[[], bytes], options: ReadOptions, report: Callable[[str], None]) -> None:
        Origin.__init__(self, "standard input", "stdin", options)
        self.suffix, self.is_live, self.skipped, self._start = "", True, 0, b""
        self._read, self._report = read, report

    def events(self, default_type: str | None = None) -> Events:
        return _PipedEvents(self, tuple, default_type)

    def reject(self, error: CepdbError) -> None:
        self.skipped += 1
        self._report(f"skipped {error}")

    def note(self, text: str, topic: str = "") -> None:
        super().note(text, topic)
        while self.notes:  # There may be no end to keep them for.
            self._report(self.notes.pop(0))

    def binary(self) -> Any:
        return io.BytesIO(self._start)

    def batches(self) -> Iterator[list[Record]]:
        """One document is read as a file is. Anything else is read by the line."""
        blocks, start = iter(self._read, b""), ""
        for block in blocks:
            self._start += block
            start = self._start[: formats.START_BYTES].decode(self.codec, "replace")
            if self._start[formats.START_BYTES :] or re.match(r"\s*[^\s<].*[\r\n]", start):
                break
        if (shown := formats.suffix_shown(self, start)) == ".xml" or _SPREAD_JSON.match(start):
            self.note("this is one document, which is read when the pipe ends")
            self.suffix, self._start = shown, self._start + b"".join(blocks)
            return batches(formats.records(self))
        found = filter(None, self._batches(filter(None, self._chunks(chain([self._start], blocks, [b""])))))
        rewritten = kinds.Kinds(self, lambda name: ()).records
        return (piece for batch in found for piece in self.sifted(rewritten, batch))

    def _batches(self, chunks: Iterator[_Lines]) -> Iterable[list[Record]]:
        """The first line that is JSON, or a header with a time column, says which the rest are."""
        head: _Lines = []
        for chunk in chunks:
            head += chunk
            texts = [text for _, text in head[: delimited.HEADER_WITHIN_LINES]]
            if any(map(_JSON.match, texts)):
                objects = partial(self._objects, documents := Documents(self))
                for line, text in head[:OBJECTS_THAT_DECIDE]:
                    with suppress(CepdbError):  # It is reported in its turn.
                        documents.learn([jsontext.line_value(self, line, text)], self.layer)
                return (piece for lines in chain([head], chunks) for piece in self.sifted(objects, lines))
            separator, titles = delimited.find_header(texts, self.is_key_column)
            header = delimited.split(texts[titles], separator)
            is_alone = len(header) == 1 and re.search(r" |^\W?\d", header[0])  # A title, or a bare reading.
            if (self.options.time_on_arrival or any(map(self.is_key_column, header))) and not is_alone:
                return self._rows(separator, texts[titles], chain([head[titles + 1 :]], chunks))
            if len(head) >= delimited.HEADER_WITHIN_LINES:
                break
        if head:
            raise self.error(None, "expected JSON Lines, or CSV under a header. See --time-column, --time-on-arrival")
        return []

    def _objects(self, documents: Documents, chunk: _Lines) -> list[Record]:
        values = ((line, jsontext.line_value(self, line, text)) for line, text in chunk)
        found = [record for value in values for record in documents.records(self.layer, None, {}, *value)]
        self.tolerates_gaps = False  # Whatever is left out is reported at once.
        return found

    def _rows(self, separator: str, header: str, chunks: Iterator[_Lines]) -> Iterator[list[Record]]:
        table = delimited.Table(self, separator, delimited.split(header, separator))
        for chunk in chunks:
            rows = (delimited.rows(self, separator, [text + "\n"], line) for line, text in chunk if text != header)
            yield list(table.records(chain.from_iterable(rows)))

    def _chunks(self, blocks: Iterator[bytes]) -> Iterator[_Lines]:
        """The whole lines of each read that are not blank."""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.codec)("surrogateescape"), True)
        line, rest = 0, ""
        for data in blocks:
            try:
                *texts, rest = (rest + (decoder.decode(data) if data else decoder.decode(b"", True) + "\n")).split("\n")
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


class _PipedEvents(Events):
    """They come as their lines do, and nothing can look ahead or wait to be reported."""

    origin: Pipe

    def _batches(self) -> Iterator[list[Record]]:
        return self.origin.batches()

    def __iter__(self) -> Iterator[Event]:
        said = None
        for lines, events in filter(itemgetter(0), self._pieces()):
            if said != (said := (self.count > self._untyped.count, self._layout.geometry, self._layout.position)):
                self.origin.note(self._summary())
            if self._impossible.count:
                self.origin.note(f"there are impossible coordinates at {self._impossible.first}", "impossible")
            for self.line, event in zip(lines, events, strict=True):
                yield event

"""JSON Lines, JSON arrays and GeoJSON, an object at a time."""

import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TextIO

from cepdb.files.documents import DEEPEST, OBJECTS_THAT_DECIDE, Documents, Path, holds_objects
from cepdb.files.source import JSON_LINES, Origin, Record, Source

_BLOCK = 2**16
_MAX_VALUE_CHARACTERS = 2**27
_NOT_SPACE = re.compile(r"[^\s\x1e]")  # GeoJSON text sequences put a record separator before each feature.
_DECODER = json.JSONDecoder()


class _Stream:
    """Hands values of a long document to the standard decoder one by one.

    The streaming libraries give no line numbers, and refuse the NaN that Python and pandas write.
    """

    def __init__(self, source: Source, text: TextIO) -> None:
        self._source, self._text = source, text
        self._buffer, self._at, self._line, self._counted = "", 0, 1, 0

    def line(self) -> int:
        """The one that reading has come to."""
        self._line += self._buffer.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def peek(self) -> str:
        """The next character that is not space, or nothing at the end of the file."""
        while (found := _NOT_SPACE.search(self._buffer, self._at)) is None:
            self._at = len(self._buffer)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def take(self, character: str) -> bool:
        """Pass over this character, if it comes next."""
        if found := self.peek() == character:
            self._at += 1
        return found

    def expect(self, character: str) -> None:
        """Pass over this character, which must come next."""
        if not self.take(character):
            found = repr(self.peek()) if self.peek() else "the end of the file"
            raise self._source.error(self.line(), f"invalid JSON: expected {character!r} but found {found}")

    def members(self, closer: str) -> Iterator[None]:
        """Stops before each member of the array or object that was just opened."""
        while not self.take(closer):
            yield
            if not self.take(",") and self.peek() != closer:
                self.expect(",")

    def elements(self, outline: dict[str, Any], path: Path = ()) -> Iterator[tuple[Path, int, Any]]:
        """Those of each array in the object that was just opened, with their lines.

        The `outline` gets the object, with only the first objects of each array.
        """
        for _ in self.members("}"):
            if not isinstance(name := self.value(), str):
                raise self._source.error(self.line(), "invalid JSON: a name must be in double quotes")
            self.expect(":")
            if len(path) + 1 < DEEPEST and self.take("{"):
                outline[name] = {}
                yield from self.elements(outline[name], (*path, name))
            elif self.take("["):
                outline[name] = []
                for _ in self.members("]"):
                    yield (*path, name), self.line(), (element := self.value())
                    if len(outline[name]) < OBJECTS_THAT_DECIDE or not holds_objects(element):
                        outline[name].append(element)
            else:
                outline[name] = self.value()

    def value(self) -> Any:
        """The whole value that `peek` or `take` has stopped before."""
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except (RecursionError, ValueError) as error:
                at, fault = getattr(error, "pos", self._at), _fault(error)
                if ("Unterminated" in fault or self._near_the_end(at)) and self._read_more():
                    continue
                # A line that is cut short only fails on the next, which is not the one to blame.
                further = 0 if self._source.suffix in JSON_LINES else self._buffer.count("\n", self._at, at)
                raise self._source.error(self.line() + further, fault) from None
            if not self._near_the_end(end) or not self._read_more():  # A number may go on in the next block.
                self._at = end
                return value

    def _near_the_end(self, position: int) -> bool:
        return len(self._buffer) - position < len("\\ud83d\\ude00")

    def _read_more(self) -> bool:
        if (held := len(self._buffer) - self._at) >= _MAX_VALUE_CHARACTERS:
            raise self._source.error(self.line(), f"one JSON value is longer than {_MAX_VALUE_CHARACTERS:,} characters")
        if more := self._text.read(max(_BLOCK, held)):
            self.line()
            self._buffer, self._at, self._counted = self._buffer[self._at :] + more, 0, 0
        return bool(more)


def records(source: Source) -> Iterator[Record]:
    """Each object or feature, wherever the file keeps them."""
    documents, layer, outline = Documents(source), source.layer, dict[str, Any]()
    with source.text() as text:
        # One object may be as big as the file, and what says how to read its lists may come after them.
        if (stream := _Stream(source, text)).take("{") and source.suffix not in JSON_LINES:
            deque(stream.elements(outline), 0)
        lists = documents.lists(outline, layer, is_whole_file=True) if outline and not stream.peek() else None
    with source.text() as text:
        stream = _Stream(source, text)
        if lists is not None:
            stream.expect("{")
            yield from chain.from_iterable(lists[at](*found) for at, *found in stream.elements({}) if at in lists)
        tops = (stream.members("]") if stream.take("[") else [None] for _ in iter(stream.peek, ""))
        values = ((stream.line(), stream.value()) for _ in chain.from_iterable(tops))
        first = list(islice(values, OBJECTS_THAT_DECIDE))
        documents.learn([value for _, value in first], layer)
        for line, value in chain(first, values):
            yield from documents.records(layer, None, {}, line, value)


def recorded(source: Source) -> Iterator[Record]:
    """The messages that OwnTracks Recorder stored, each on a line after a time and a topic."""
    source.tolerates_gaps = True
    with source.text() as text:
        for line, content in enumerate(text, 1):
            if content.strip():
                message = line_value(source, line, "{" + content.partition("{")[2])
                yield line, tuple(message), message, None


def line_value(origin: Origin, line: int, text: str) -> Any:
    """The value on one line."""
    try:
        return _DECODER.decode(text.strip().strip("\x1e"))
    except (RecursionError, ValueError) as error:
        raise origin.error(line, _fault(error)) from None


def _fault(error: Exception) -> str:
    cause = getattr(error, "msg", "it is nested too deeply, or has too long a number")
    return f"invalid JSON: {cause.removesuffix(' at').removesuffix(' starting')}"

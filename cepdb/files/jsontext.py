"""JSON Lines, JSON arrays and GeoJSON, an object at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from cepdb.files import geometry
from cepdb.files.source import Record, Source, quoted

LINES = frozenset({".jsonl", ".ndjson", ".geojsonl"})

_BLOCK = 2**16
_MAX_VALUE_CHARACTERS = 2**27
_NOT_SPACE = re.compile(r"[^\s\x1e]")  # GeoJSON text sequences put a record separator before each feature.
_DECODER = json.JSONDecoder()


class _Stream:
    """Hands values of a long document to the standard decoder one by one.

    The streaming libraries give no line numbers, and refuse the NaN that Python and pandas write.
    """

    def __init__(self, source: Source, text: TextIO) -> None:
        self.line = 1
        self._source, self._text = source, text
        self._buffer, self._at = "", 0

    def peek(self) -> str:
        """The next character that is not space, or nothing at the end of the file."""
        while (found := _NOT_SPACE.search(self._buffer, self._at)) is None:
            self._move(len(self._buffer))
            if not self._read_more():
                return ""
        self._move(found.start())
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
            raise self._source.error(self.line, f"invalid JSON: expected {character!r} but found {found}")

    def members(self, closer: str) -> Iterator[None]:
        """Stops before each member of the array or object that was just opened."""
        while not self.take(closer):
            yield
            if self.peek() != closer:
                self.expect(",")

    def value(self) -> Any:
        """The next whole value."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or self._near_the_end(error.pos)
                if cut_short and self._read_more():
                    continue
                raise self._invalid(error) from None
            except (RecursionError, ValueError):
                raise self._source.error(self.line, "JSON nested too deeply, or with too long a number") from None
            if not self._near_the_end(end) or not self._read_more():  # A number may go on in the next block.
                self._move(end)
                return value

    def _invalid(self, error: json.JSONDecodeError) -> Exception:
        # A line that is cut short only fails on the next, which is not the one to blame.
        line = self.line if self._source.suffix in LINES else self.line + self._buffer.count("\n", self._at, error.pos)
        return self._source.error(line, f"invalid JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}")

    def _near_the_end(self, position: int) -> bool:
        return len(self._buffer) - position < len("\\ud83d\\ude00")

    def _move(self, position: int) -> None:
        self.line += self._buffer.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        held = len(self._buffer) - self._at
        if held >= _MAX_VALUE_CHARACTERS:
            raise self._source.error(self.line, f"one JSON value is longer than {_MAX_VALUE_CHARACTERS:,} characters")
        if more := self._text.read(max(_BLOCK, held)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)


def records(source: Source) -> Iterator[Record]:
    """Each object or feature, wherever the file keeps them."""
    with source.text() as text:
        stream = _Stream(source, text)
        if not stream.peek():
            raise source.error(None, "the file is empty")
        if stream.peek() == "{" and source.suffix not in LINES:
            yield from _first_object(source, stream)
        while stream.peek():
            if stream.take("["):
                yield from _array(source, stream, None)
            else:
                yield from _records(source, stream.line, stream.value(), None)


def _first_object(source: Source, stream: _Stream) -> Iterator[Record]:
    """It may be a feature collection as big as the file, so it is read member by member."""
    line, collection = stream.line, False
    members: dict[str, Any] = {}
    stream.expect("{")
    for _ in stream.members("}"):
        key = stream.value()
        if not isinstance(key, str):
            raise source.error(stream.line, "invalid JSON: a name must be in double quotes")
        stream.expect(":")
        holds_features = members.get("type") == "FeatureCollection" or members.keys() <= {"bbox", "crs", "name"}
        if key == "features" and holds_features and stream.take("["):
            collection = True
            yield from _array(source, stream, _transform(source, members))
            continue
        members[key] = stream.value()
        if key == "crs" and collection and _transform(source, members):
            raise source.error(stream.line, '"crs" comes after the features that it describes. Move it before them')
    if not collection:
        yield from _records(source, line, members, None)


def _array(source: Source, stream: _Stream, transform: geometry.Transform | None) -> Iterator[Record]:
    for _ in stream.members("]"):
        yield from _records(source, stream.line, stream.value(), transform)


def _records(source: Source, line: int, value: Any, transform: geometry.Transform | None) -> Iterator[Record]:
    if not isinstance(value, dict):
        raise source.error(line, f"expected a JSON object, but found {quoted(json.dumps(value))}")
    kind = value.get("type")
    if kind == "FeatureCollection" and isinstance(value.get("features"), list):
        transform = _transform(source, value)
        for feature in value["features"]:
            yield from _records(source, line, feature, transform)
    elif sum((kind == "Feature", "geometry" in value, "properties" in value)) >= 2:
        attrs = value.get("properties") or {}
        if not isinstance(attrs, dict):
            raise source.error(line, 'a feature\'s "properties" must be an object')
        if "id" in value:
            attrs.setdefault("id", value["id"])
        shape = value.get("geometry")
        if transform and shape:
            try:
                shape = transform(geometry.parse(shape))
            except ValueError as error:
                raise source.error(line, str(error)) from None
        yield line, tuple(attrs), attrs, shape
    elif kind in ("Polygon", "MultiPolygon") and "coordinates" in value:
        yield line, (), {}, value
    elif kind == "EPCISDocument":
        raise source.error(line, "EPCIS documents are not read. Save epcisBody.eventList as JSON Lines and load that")
    else:
        yield line, tuple(value), value, None


def _transform(source: Source, collection: dict[str, Any]) -> geometry.Transform | None:
    """GeoJSON from before 2016, and from GDAL still, may name a coordinate system."""
    match collection.get("crs"):
        case {"properties": {"name": str(name)}}:
            return geometry.to_lon_lat(source, name)
        case {"properties": {"code": int(code)}}:
            return geometry.to_lon_lat(source, f"EPSG:{code}")
    return None

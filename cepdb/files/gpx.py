"""The track points of a GPX 1.0 or 1.1 file."""

from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from cepdb.files.cells import plain
from cepdb.files.source import Record, Source

_BLOCK = 2**16


class _TrackPoints:
    """Collects points as expat meets them. It builds no tree, and knows the line of each."""

    def __init__(self, source: Source) -> None:
        self.ready: list[Record] = []
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.EntityDeclHandler = self._refuse_entity
        self._text: list[str] = []
        self.parser.CharacterDataHandler = self._text.append
        self._source = source
        self._path: list[str] = []
        self._tracks = self._segments = self._line = 0
        self._track = source.stem
        self._point: dict[str, Any] | None = None

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        self._path.append(tag)
        self._text.clear()
        if tag == "trk":
            self._tracks += 1
            self._track, self._segments = f"{self._source.stem} {self._tracks}", 0
        elif tag == "trkseg":
            self._segments += 1
        elif tag == "trkpt":
            self._line = self.parser.CurrentLineNumber
            position = {axis: plain(attributes.get(axis, "")) for axis in ("lon", "lat")}
            self._point = {"track": self._track, "segment": self._segments, **position}

    def _end(self, name: str) -> None:
        tag, text = self._path.pop(), "".join(self._text).strip()
        self._text.clear()
        if self._point is None:
            if tag == "name" and text and self._path[-1:] == ["trk"]:
                self._track = text
        elif tag == "trkpt":
            if "time" not in self._point:
                raise self._source.error(self._line, "the track point has no <time>")
            self.ready.append((self._line, tuple(self._point), self._point, None))
            self._point = None
        elif text:
            self._point.setdefault(tag, plain(text))

    def _refuse_entity(self, *declaration: object) -> None:
        raise self._source.error(self.parser.CurrentLineNumber, "GPX does not declare XML entities")


def records(source: Source) -> Iterator[Record]:
    """Each track point, with its track, its segment and every value in it, extensions included."""
    points, found = _TrackPoints(source), False
    # XML declares its own encoding, which expat follows when it is given bytes.
    with source.text() if source.options.encoding else source.binary() as file:
        while True:
            block = file.read(_BLOCK)
            try:
                points.parser.Parse(block, not block)
            except expat.ExpatError as error:
                cause = expat.ErrorString(error.code)
                hint = ". If the file is not in the encoding it declares, use --encoding" * ("token" in cause)
                raise source.error(error.lineno, f"invalid XML: {cause}{hint}") from None
            except (LookupError, ValueError) as error:
                raise source.error(1, f"{error}. Name the file's encoding with --encoding") from None
            found = found or bool(points.ready)
            yield from points.ready
            points.ready.clear()
            if not block:
                break
    if not found:
        raise source.error(None, "there are no track points. Waypoints and routes are not events")

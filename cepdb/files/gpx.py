"""The points of a GPX 1.0 or 1.1 file."""

from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from cepdb.files import xmltext
from cepdb.files.cells import plain
from cepdb.files.source import Record, Source

_TEXTS = frozenset({"name", "cmt", "desc", "src", "sym", "type"})


def records(source: Source) -> Iterator[Record]:
    """Each track point, with its track and its segment. In a file without any, each waypoint and route point."""
    source.tolerates_gaps = source.is_flat = True
    has_tracks = has_points = False
    named: dict[int | None, str] = {}
    for line, ancestors, element in xmltext.elements(source, ("trkpt", "name")):
        numbers = dict(ancestors)
        if element.tag == "trkpt":
            has_tracks = True
            track = named.get(numbers.get("trk")) or f"{source.stem} {numbers.get('trk', 1)}"
            yield _point(line, element, {"track": track, "segment": numbers.get("trkseg", 1)})
        elif ancestors and ancestors[-1][0] == "trk":
            named = {numbers.get("trk"): xmltext.text(element)}
    if has_tracks:
        return
    for line, _, element in xmltext.elements(source, ("wpt", "rtept")):
        source.note("there are no track points, so the waypoints and route points are read")
        has_points = True
        yield _point(line, element, {})
    if not has_points:
        raise source.error(None, "there are no track points, waypoints or route points")


def _point(line: int, element: Element, attrs: dict[str, Any]) -> Record:
    """It has every value in it, extensions included."""
    attrs |= {axis: plain(element.get(axis, "")) for axis in ("lon", "lat")}
    for child in element:
        if child.tag == "link":  # Its own <type> is that of a photo or a page.
            attrs.setdefault("link", child.get("href"))
            if text := xmltext.text(child.find("text")):
                attrs.setdefault("text", text)
            continue
        for inner in child.iter():
            if text := xmltext.text(inner):
                attrs.setdefault(inner.tag, text if inner.tag in _TEXTS else plain(text))
    return line, tuple(attrs), attrs, None

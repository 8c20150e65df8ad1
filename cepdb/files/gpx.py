"""The points of a GPX 1.0 or 1.1 file."""

from collections.abc import Iterator
from typing import Any

from cepdb.files import xmltext
from cepdb.files.cells import plain
from cepdb.files.source import Record, Source
from cepdb.files.xmltext import Element

_TEXTS = frozenset({"name", "cmt", "desc", "src", "sym", "type"})


def records(source: Source) -> Iterator[Record]:
    """Each track point, with its track and its segment. In a file without any, each waypoint and route point."""
    source.tolerates_gaps = source.is_flat = True
    has_points, track, segment, name = False, 0, 0, ""
    for element in xmltext.elements(source, ("trkpt", "name"), starts=("trk", "trkseg")):
        if element.tag == "trkpt":
            has_points = True
            yield _point(element, {"track": name or f"{source.stem} {track or 1}", "segment": segment or 1})
        elif element.tag == "trk":
            track, segment, name = track + 1, 0, ""
        elif element.tag == "trkseg":
            segment += 1
        elif track and element.getparent().tag == "trk":
            name = xmltext.text(element)
    if has_points:
        return
    for element in xmltext.elements(source, ("wpt", "rtept")):
        source.note("there are no track points, so the waypoints and route points are read")
        has_points = True
        yield _point(element, {})
    if not has_points:
        raise source.error(None, "there are no track points, waypoints or route points")


def _point(element: Element, attrs: dict[str, Any]) -> Record:
    """A record of every value in the point, extensions included."""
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
    return element.sourceline, tuple(attrs), attrs, None

"""Lines with a time for each point: the tracks of GPX and KML, and in GeoJSON those of OGC Moving Features."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest
from typing import Any

from cepdb.files import attributes, columns, geodata, xmltext
from cepdb.files.cells import plain
from cepdb.files.source import Origin, Record, Source
from cepdb.files.xmltext import Element

_GPX_TEXTS = frozenset({"name", "cmt", "desc", "src", "sym", "type", "link", "text"})
_LINES = ("LineString", "MultiLineString", "MultiPoint", "MovingPoint")
_TIMES = ("datetimes", "coordtimes", "times", "timestamps", "time", "timestamp")


def gpx(source: Source) -> Iterator[Record]:
    """Each track point, with its track and its segment. In a file without any, each waypoint and route point."""
    source.tolerates_gaps = source.is_flat = True
    return _or_else(_track_points(source), _waypoints(source))


def _or_else(records: Iterator[Record], others: Iterator[Record]) -> Iterator[Record]:
    return chain([first], records) if (first := next(records, None)) else others


def _track_points(source: Source) -> Iterator[Record]:
    track, segment, name = 0, 0, ""
    for element in xmltext.elements(source, ("trkpt", "name"), starts=("trk", "trkseg")):
        if element.tag == "trkpt":
            yield _gpx_point(element, {"track": name or f"{source.stem} {track or 1}", "segment": segment or 1})
        elif element.tag == "trk":
            track, segment, name = track + 1, 0, ""
        elif element.tag == "trkseg":
            segment += 1
        elif track and element.getparent().tag == "trk":
            name = xmltext.text(element)


def _waypoints(source: Source) -> Iterator[Record]:
    element = None
    source.note("there are no track points, so the waypoints and route points are read")
    for element in xmltext.elements(source, ("wpt", "rtept")):
        yield _gpx_point(element, {})
    if element is None:
        raise source.error(None, "there are no track points, waypoints or route points")


def _gpx_point(element: Element, attrs: dict[str, Any]) -> Record:
    """A record of every value in the point, extensions included."""
    attrs |= {axis: plain(element.get(axis, "")) for axis in ("lon", "lat")}
    for link in element.iterchildren("link"):  # Its own <type> is that of a photo or a page.
        link.text, link[:] = link.get("href"), link.findall("text")
    for name, text in _texts((inner.tag, inner) for inner in element.iterdescendants()):
        attrs.setdefault(name, text if name in _GPX_TEXTS else plain(text))
    return element.sourceline, tuple(attrs), attrs, None


def _texts(named: Iterable[tuple[str, Element | None]]) -> Iterator[tuple[str, str]]:
    return ((name, text) for name, element in named if (text := xmltext.text(element)))


def kml(source: Source) -> Iterator[Record]:
    """Features, except that the events of a file with tracks are their points."""
    features = geodata.records(source)
    return _or_else(_kml_points(source), features) if source.holds_events and not source.layer else features


def _kml_points(source: Source) -> Iterator[Record]:
    source.tolerates_gaps, tracks, placemarks = True, 0, 0
    for placemark in xmltext.elements(source, ("Placemark",)):
        line, segments = placemark.sourceline, list(placemark.iter("Track"))
        tracks, placemarks = tracks + bool(segments), placemarks + 1
        name = xmltext.text(placemark.find("name")) or f"{source.stem} {tracks}"
        data = [(it.get("name", ""), it.find("value")) for it in placemark.iterfind("ExtendedData/Data")]
        data += [(it.get("name", ""), it) for it in placemark.iterfind("ExtendedData/SchemaData/SimpleData")]
        for number, segment in enumerate(segments, 1):
            places = [map(plain, xmltext.text(it).replace(",", " ").split()) for it in segment.iterfind("coord")]
            arrays = segment.iter("SimpleArrayData")
            lists: dict[str, Any] = {it.get("name", ""): map(plain, map(xmltext.text, it)) for it in arrays}
            lists.update(zip(("lon", "lat", "ele"), zip_longest(*places), strict=False))
            times = [xmltext.text(it) or None for it in segment.iterfind("when")] or [None] * len(places)
            with source.refusing(line):
                found = _points({"track": name, "segment": number, **dict(_texts(data))}, lists, times, len(places))
            yield from ((line, tuple(attrs), attrs, None) for attrs in found)
    if 0 < tracks < placemarks:
        left_out = f"placemarks that are not tracks are left out: {placemarks - tracks:,}"
        source.note(f"{left_out}. To read a folder of them, use --layer")


def _points(shared: dict[str, Any], lists: dict[str, Any], times: list[Any], count: int) -> list[dict[str, Any]]:
    """Each point has what the line has, its time, and its value in each list. Raises ValueError if the line is torn."""
    if len(times) != count:
        raise ValueError(f"the line has {count:,} points but {len(times):,} times")
    lists = lists | {"time": times}
    return [shared | own for own in attributes.rows(lists, lists.values(), count)]


def geojson(origin: Origin, feature: dict[str, Any], attrs: dict[str, Any]) -> list[tuple[dict[str, Any], Any]]:
    """Each point's attributes and its shape, if the feature is such a line. Raises ValueError if it is torn."""
    line = feature.get("temporalGeometry") or feature.get("geometry")
    if type(line) is not dict or line.get("type") not in _LINES:
        return []
    nested = attrs.get("coordinateProperties") or {}
    members = attrs | nested | {"datetimes": line.get("datetimes") or attrs.get("datetimes")}
    lists, places = {name: cells for name, cells in members.items() if type(cells) is list}, line["coordinates"]
    if (time := columns.usual(lists, _TIMES)) is None:
        return []
    if line["type"] == "MultiLineString":
        places = list(chain(*places))
        lists = {name: list(chain(*v)) if {*map(type, v)} == {list} else v for name, v in lists.items()}
    # A list that is one short has a value for each stretch, which goes to the point where that starts.
    own: dict[str, Any] = {name: cells for name, cells in lists.items() if len(places) - len(cells) in (0, 1)}
    by_time: dict[str, dict[Any, Any]] = defaultdict(dict)
    for series in feature.get("temporalProperties") or ():
        for name, its in attributes.without(series, "datetimes").items():
            by_time[name].update(zip(series["datetimes"], its["values"], strict=False))
    own |= {name: map(values.get, lists[time]) for name, values in by_time.items()}
    shared = {name: value for name, value in attrs.items() if name not in (*own, "time") and value is not nested}
    origin.inherited.update(shared)
    found = _points(shared, own, lists[time], len(places))
    return [(it, {"type": "Point", "coordinates": place}) for it, place in zip(found, places, strict=True)]

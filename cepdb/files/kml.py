"""The points of the tracks in a KML or KMZ file."""

from collections.abc import Iterator
from typing import Any

from cepdb.files import xmltext
from cepdb.files.cells import plain
from cepdb.files.source import Record, Source
from cepdb.files.xmltext import Element


def records(source: Source) -> Iterator[Record]:
    """Each point of each track, with the values that the track lists for it. Nothing if there is no track."""
    tracks = others = 0
    for placemark in xmltext.elements(source, ("Placemark",)):
        line, segments = placemark.sourceline, list(placemark.iter("Track"))
        if not segments:
            others += 1
            continue
        tracks += 1
        name = xmltext.text(placemark.find("name")) or f"{source.stem} {tracks}"
        shared = _values(placemark)
        for number, segment in enumerate(segments, 1):
            source.tolerates_gaps = True
            for point in _points(source, line, segment):
                attrs = {"track": name, "segment": number} | shared | point
                yield line, tuple(attrs), attrs, None
    if tracks and others:
        source.note(f"placemarks that are not tracks are left out: {others:,}. To read a folder of them, use --layer")


def _values(placemark: Element) -> dict[str, Any]:
    values = {data.get("name", ""): data.find("value") for data in placemark.iterfind("ExtendedData/Data")}
    values |= {data.get("name", ""): data for data in placemark.iterfind("ExtendedData/SchemaData/SimpleData")}
    return {name: text for name, element in values.items() if (text := xmltext.text(element))}


def _points(source: Source, line: int, track: Element) -> Iterator[dict[str, Any]]:
    times, places = track.findall("when"), track.findall("coord")
    if times and len(times) != len(places):
        raise source.error(line, f"the track has {len(times):,} <when> but {len(places):,} <coord>")
    arrays = {array.get("name", ""): array.findall("value") for array in track.iter("SimpleArrayData")}
    for index, place in enumerate(places):
        coordinates = map(plain, xmltext.text(place).replace(",", " ").split())
        point: dict[str, Any] = {name: plain(xmltext.text(a[index])) for name, a in arrays.items() if index < len(a)}
        point |= zip(("lon", "lat", "ele"), coordinates, strict=False)
        point["time"] = xmltext.text(times[index]) or None if times else None
        yield {name: value for name, value in point.items() if value is not None}

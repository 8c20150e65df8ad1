"""Which reader a file gets."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from cepdb.files import arrow, delimited, epcis, geodata, gpx, jsontext, kinds, kml
from cepdb.files.source import Origin, Record, Source

_JSON = {".json", ".jsonld", ".geojson", ".geojsons", *jsontext.LINES}
_KML = {".kml", ".kmz"}
_GEODATA = {".shp", ".gpkg", ".zip", ".fgb", ".gml", ".tab", ".mif", *_KML}
_NOT_TABLES = {
    rb"\x1f\x8b": "gzip. Name the file .gz, or pipe it through gunzip",
    rb"PK\x03\x04|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "an archive. Unpack it first",
    rb"PAR1": "Parquet, which is read only from a file named .parquet",
    rb"(?s).{8}\.FIT": "FIT, which is not read. Convert it to GPX",
    rb"(?s)\s*<.*<TrainingCenterDatabase": "TCX, which is not read. Convert it to GPX",
    rb"(?s)\s*<.*\bxes\b": "XES, which is not read. Export the log as CSV",
    rb"\s*(<[?!]|<[^>]*>\s*<)": "XML, which is read only as .gpx, .kml, .gml, or EPCIS as .xml",
    rb"(\s|#.*\n)*([^{\n]*[!$][A-Z]{4,5},.*\*[0-9A-F]{2}|[!$][A-Z]{5},)": "raw AIS or NMEA. Decode it to CSV first",
}
_READERS = {".gpx": gpx.records, ".xml": epcis.records, ".rec": jsontext.recorded}
_READERS |= dict.fromkeys((".parquet", ".geoparquet"), arrow.records)


def records(source: Source, is_key_column: Callable[[str], bool], layer: str | None) -> Iterator[Record]:
    """The file's records, by its extension. A table's header is the line with a name that `is_key_column`."""
    if source.suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise source.error(None, "spreadsheets are not read. Save the sheet as CSV")
    if read := partial(_mapped, layer=layer) if source.suffix in _GEODATA else _READERS.get(source.suffix):
        return kinds.records(source, partial(read, source))
    with source.binary() as file:
        refuse_unless_read(source, start := file.read(4096))
    if source.suffix in _JSON or re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', start):
        return kinds.records(source, partial(jsontext.records, source, is_key_column, layer))
    return kinds.records(source, partial(delimited.records, source, is_key_column))


def refuse_unless_read(origin: Origin, start: bytes) -> None:
    """Name the format that these first bytes show. Any text at all would pass for a bad CSV file."""
    for signature, what in _NOT_TABLES.items():
        if re.match(signature, start.removeprefix(b"\xef\xbb\xbf")):
            raise origin.error(None, f"this is {what}")


def _mapped(source: Source, layer: str | None) -> Iterator[Record]:
    """Features, except that the events of a KML file are the points of its tracks, if it has any."""
    points = kml.records(source) if source.suffix in _KML and source.holds_events and not layer else iter(())
    return chain([first], points) if (first := next(points, None)) else geodata.records(source, layer)

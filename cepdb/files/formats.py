"""Which reader a file gets."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from cepdb.files import arrow, cells, columns, dated, delimited, epcis, geodata, gpx, jsontext, kml
from cepdb.files.source import Origin, Record, Source

_JSON = {".json", ".jsonld", ".geojson", ".geojsons", *jsontext.LINES}
_KML = {".kml", ".kmz"}
_GEODATA = {".shp", ".gpkg", ".zip", ".fgb", ".gml", ".tab", ".mif", *_KML}
_SPREADSHEETS = {".xlsx", ".xls", ".ods", ".numbers"}
_NOT_TABLES = {
    rb"\x1f\x8b": "gzip. Name the file .gz, or pipe it through gunzip",
    rb"PK\x03\x04|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "an archive. Unpack it first",
    rb"PAR1": "Parquet, which is read only from a file named .parquet",
    rb"(?s).{8}\.FIT": "FIT, which is not read. Convert it to GPX",
    rb"(?s)\s*<.*<TrainingCenterDatabase": "TCX, which is not read. Convert it to GPX",
    rb"(?s)\s*<.*xes": "XES, which is not read. Export the log as CSV",
    rb"\s*(<[?!]|<[^>]*>\s*<)": "XML, which is read only as .gpx, .kml, .gml, or EPCIS as .xml",
    rb"(\s|#.*\n)*(.*[!$][A-Z]{4,5},.*\*[0-9A-F]{2}|[!$][A-Z]{5},)": "raw AIS or NMEA. Decode it and save it as CSV",
}
_READERS = {
    ".gpx": gpx.records,
    ".xml": epcis.records,
    ".rec": jsontext.recorded,
    ".parquet": arrow.records,
    ".geoparquet": arrow.records,
}


def records(source: Source, is_key_column: Callable[[str], bool], layer: str | None) -> Iterator[Record]:
    """The file's records, by its extension. A table's header is the line with a name that `is_key_column`."""
    if source.suffix in _SPREADSHEETS:
        raise source.error(None, "spreadsheets are not read. Save the sheet as CSV")
    if source.suffix in _JSON:
        return prepared(source, partial(jsontext.records, source, is_key_column, layer))
    if source.suffix in _GEODATA:
        return prepared(source, partial(geodata.records, source, layer))
    if source.suffix not in _READERS:
        with source.binary() as file:
            refuse_unless_table(source, file.read(4096))
    read = _READERS.get(source.suffix) or partial(delimited.records, is_key_column=is_key_column)
    return prepared(source, partial(read, source))


def refuse_unless_table(origin: Origin, start: bytes) -> None:
    """Name the format that these first bytes show. Any text at all would pass for a bad CSV file."""
    for signature, what in _NOT_TABLES.items():
        if re.match(signature, start.removeprefix(b"\xef\xbb\xbf")):
            raise origin.error(None, f"this is {what}")


def event_records(source: Source, is_time_column: Callable[[str], bool]) -> Iterator[Record]:
    """As `records`, except that the events of a KML file are the points of its tracks, if it has any."""
    has_tracks = False
    if source.suffix in _KML and not source.options.layer:
        for record in prepared(source, partial(kml.records, source)):
            has_tracks = True
            yield record
    if not has_tracks:
        yield from records(source, is_time_column, source.options.layer)


def prepared(origin: Origin, read: Callable[[], Iterable[Record]]) -> Iterator[Record]:
    """The records, with their times in ISO 8601, and with the types that the user gave their columns."""
    found = dated.records(origin, read)
    return _converted(origin, found) if origin.options.column_types else found


def _converted(origin: Origin, found: Iterable[Record]) -> Iterator[Record]:
    known = None
    for record in found:
        line, names, attrs, _ = record
        if names != known:
            known, kinds = names, {columns.named(names, name): kind for name, kind in origin.options.column_types}
        try:
            for name in attrs.keys() & kinds.keys():
                attrs[name] = cells.as_type(attrs[name], kinds[name])
        except ValueError as error:
            origin.reject(origin.error(line, f"in column {name!r}, {error} (--column-type)"))
        else:
            yield record

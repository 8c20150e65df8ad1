"""Which reader a file gets."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from cepdb.files import arrow, cells, columns, dated, delimited, epcis, geodata, gpx, jsontext, kml
from cepdb.files.source import Origin, Record, Source

_JSON = {".json", ".jsonld", ".geojson", ".geojsons", *jsontext.LINES}
_KML = {".kml", ".kmz"}
_GEODATA = {".shp", ".gpkg", ".zip", ".fgb", ".gml", ".tab", ".mif", *_KML}
_SPREADSHEETS = {".xlsx", ".xls", ".ods", ".numbers"}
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
    read = _READERS.get(source.suffix) or partial(delimited.records, is_key_column=is_key_column)
    return prepared(source, partial(read, source))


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

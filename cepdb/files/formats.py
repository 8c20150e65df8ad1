"""Which reader a file gets."""

from collections.abc import Callable, Iterator

from cepdb.files import delimited, geodata, gpx, jsontext
from cepdb.files.source import Record, Source

_JSON = {".json", ".jsonld", ".geojson", ".geojsons", *jsontext.LINES}
_GEODATA = {".shp", ".gpkg", ".zip", ".fgb", ".kml", ".kmz", ".gml", ".tab", ".mif"}
_SPREADSHEETS = {".xlsx", ".xls", ".ods", ".numbers"}


def records(source: Source, is_key_column: Callable[[str], bool], layer: str | None) -> Iterator[Record]:
    """The file's records, by its extension. A table's header is the line with a name that `is_key_column`."""
    if source.suffix in _JSON:
        return jsontext.records(source)
    if source.suffix == ".gpx":
        return gpx.records(source)
    if source.suffix in _GEODATA:
        return geodata.records(source, layer)
    if source.suffix in _SPREADSHEETS:
        raise source.error(None, "spreadsheets are not read. Save the sheet as CSV")
    return delimited.records(source, is_key_column)

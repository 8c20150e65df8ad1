"""Which reader a file gets: that of its extension, or else that of what its first characters show."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from cepdb.files import arrow, delimited, epcis, geodata, gpx, jsontext, kinds, kml
from cepdb.files.source import Origin, Record, Source

START_BYTES = 4096

_JSON = {".json", ".jsonld", ".geojson", ".geojsons", *jsontext.LINES}
_KML = {".kml", ".kmz"}
_PARQUET = {".parquet", ".geoparquet"}
_GEODATA = {".shp", ".gpkg", ".zip", ".fgb", ".gml", ".tab", ".mif", *_KML}
# The first that fits gives the extension to read it as, or says what it is. Any text would pass for a bad CSV file.
_STARTS = {
    r"\x1f": "gzip. Name the file .gz, or pipe it through gunzip",
    r"PK\x03\x04|BZh\d1AY|[^ -~]7zXZ|\([^ -~]/[^ -~]": "an archive. Unpack it first",
    r"PAR1": "Parquet, which is read only from a file named .parquet",
    r"(?s)[\x0c\x0e].{3,7}\.FIT": "FIT, which is not read. Convert it to GPX",
    r"(?s)\s*<.*<TrainingCenterDatabase": "TCX, which is not read. Convert it to GPX",
    r"(?s)\s*<.*\bxes\b": "XES, which is not read. Export the log as CSV",
    r"\s*(<[?!]|<[^>]*>\s*<)|\s*<\S*EPCIS": ".xml",
    r"(\s|#.*\n)*([^{\n]*[!$][A-Z]{4,5},.*\*[0-9A-F]{2}|[!$][A-Z]{5},)": "raw AIS or NMEA. Decode it to CSV first",
    r'[\s\[]*\{\s*"|\s*[\[{]\s*[\r\n]': ".json",
    r"": ".csv",
}


def records(source: Source, is_key_column: Callable[[str], bool], layer: str | None) -> Iterator[Record]:
    """The file's records. A table's header is the line with a name that `is_key_column`."""
    if source.suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise source.error(None, "spreadsheets are not read. Save the sheet as CSV")
    suffix = source.suffix
    if suffix not in {".gpx", ".rec", *_PARQUET, *_GEODATA}:
        with source.binary() as file:
            start = file.read(START_BYTES).decode(source.codec, "replace")
        if not start.strip():
            raise source.error(None, "the file is empty")
        shown = suffix_shown(source, start)
        suffix = suffix if suffix in (".xml", *_JSON) else shown
    readers: dict[str, Callable[[], Iterator[Record]]] = {
        ".csv": partial(delimited.records, source, is_key_column),
        ".gpx": partial(gpx.records, source),
        ".rec": partial(jsontext.recorded, source),
        ".xml": partial(epcis.records, source),
        **dict.fromkeys(_JSON, partial(jsontext.records, source, is_key_column, layer)),
        **dict.fromkeys(_PARQUET, partial(arrow.records, source)),
        **dict.fromkeys(_GEODATA, partial(_mapped, source, layer)),
    }
    return kinds.records(source, readers[suffix])


def suffix_shown(origin: Origin, start: str) -> str:
    """The extension that suits a file or a pipe that starts so. A format that is not read is refused by its name."""
    shown = next(what for signature, what in _STARTS.items() if re.match(signature, start))
    if not shown.startswith("."):
        raise origin.error(None, f"this is {shown}")
    return shown


def _mapped(source: Source, layer: str | None) -> Iterator[Record]:
    """Features, except that the events of a KML file are the points of its tracks, if it has any."""
    points = kml.records(source) if source.suffix in _KML and source.holds_events and not layer else iter(())
    return chain([first], points) if (first := next(points, None)) else geodata.records(source, layer)

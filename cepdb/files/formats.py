"""Which reader a file gets: that of its extension, or else that of what its first characters show."""

import re
from collections.abc import Iterator
from functools import partial

from cepdb.files import kinds
from cepdb.files.source import JSON_LINES, Origin, Record, Source, module

START_BYTES = 4096

_READERS = {".gpx": "tracks.gpx", ".kml": "tracks.kml", ".kmz": "tracks.kml", ".rec": "jsontext.recorded"}
_READERS |= dict.fromkeys((".parquet", ".geoparquet"), "arrow.records")
_READERS |= dict.fromkeys((".shp", ".gpkg", ".zip", ".fgb", ".gml", ".tab", ".mif"), "geodata.records")
# Files of text are first looked at, as they may be in a format that is not read.
_TEXTS = dict.fromkeys((".json", ".jsonld", ".geojson", ".geojsons", *JSON_LINES), "jsontext.records")
_TEXTS[".xml"] = "epcis.records"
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


def records(source: Source) -> Iterator[Record]:
    if source.suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise source.error(None, "spreadsheets are not read. Save the sheet as CSV")
    if (read := _READERS.get(source.suffix)) is None:
        with source.binary() as file:
            start = file.read(START_BYTES).decode(source.codec, "replace")
        if not start.strip():
            raise source.error(None, "the file is empty")
        read = _TEXTS.get(source.suffix, _TEXTS.get(suffix_shown(source, start), "delimited.records"))
    name, function = read.split(".")
    return kinds.records(source, partial(getattr(module(name), function), source))


def suffix_shown(origin: Origin, start: str) -> str:
    """The extension that suits a file or a pipe that starts so. A format that is not read is refused by its name."""
    shown = next(what for signature, what in _STARTS.items() if re.match(signature, start))
    if not shown.startswith("."):
        raise origin.error(None, f"this is {shown}")
    return shown

"""Matches as a table, CSV, JSON Lines or GeoJSON. Each streams."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any, TextIO

import shapely
from rich.cells import cell_len

from cepdb.cdl.show import printable
from cepdb.report.attributes import column
from cepdb.store.public.results import Match

_OWN_COLUMNS = ("rule", "started_at", "ended_at", "zones", "events", "wkt")
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_ROWS_THAT_SET_WIDTHS = 1000


def as_text(value: Any) -> str:
    """A value as it appears in a cell."""
    if isinstance(value, str):
        return value
    return "" if value is None else _json(value)


def short_time(moment: datetime) -> str:
    """A UTC time for people to read."""
    return moment.replace(tzinfo=None).isoformat(" ", "milliseconds" if moment.microsecond else "seconds")


def write_table(matches: Iterable[Match], attributes: Sequence[str], out: TextIO) -> None:
    """Aligned columns, one line a match, and nothing at all if there is none."""
    rows = map(_table_row, matches)
    first = list(islice(rows, _ROWS_THAT_SET_WIDTHS))
    if not first:
        return
    header = ["rule", "started (UTC)", "ended (UTC)", "events", "details"]
    widths = [max(map(cell_len, cells)) for cells in zip(header, *first, strict=True)]
    for row in chain([header], first, rows):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row[:-1], widths, strict=False))
        out.write("  ".join([*padded, row[-1]]).rstrip() + "\n")


def _table_row(match: Match) -> list[str]:
    details = [f"{name}={as_text(value)}" for name, value in match.attrs.items() if value is not None]
    details += [f"zone={zone}" for zone in match.zones if zone not in match.attrs.values()]
    times = short_time(match.started_at), short_time(match.ended_at)
    return [printable(match.rule), *times, str(len(match.events)), printable("  ".join(details))]


def write_csv(matches: Iterable[Match], attributes: Sequence[str], out: TextIO) -> None:
    """A column for each attribute, and the geometry in the column that GIS programs look for."""
    writer = csv.writer(out)
    header = ["rule", "started_at", "ended_at", *map(_column, attributes), "zones", "events", "WKT"]
    writer.writerow(map(_csv_cell, header))
    for match in matches:
        times = match.started_at.isoformat(), match.ended_at.isoformat()
        wkt = None if match.geom is None else shapely.to_wkt(match.geom, rounding_precision=-1)
        values = map(match.attrs.get, attributes)
        writer.writerow(map(_csv_cell, [match.rule, *times, *values, ", ".join(match.zones), len(match.events), wkt]))


def _csv_cell(value: Any) -> str:
    text = as_text(value)
    is_formula = isinstance(value, str) and (text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r")))
    return "'" + text if is_formula else text


def write_jsonl(matches: Iterable[Match], attributes: Sequence[str], out: TextIO) -> None:
    """One object a line."""
    for match in matches:
        rest = {"attrs": match.attrs, "zones": match.zones, "geom": _geometry(match), "events": list(_events(match))}
        out.write(_json(_head(match) | rest) + "\n")


def write_geojson(matches: Iterable[Match], attributes: Sequence[str], out: TextIO) -> None:
    """A feature collection. Attributes are properties of their own, so that a GIS can filter and style by them."""
    out.write('{"type": "FeatureCollection", "features": [')
    for number, match in enumerate(matches, 1):
        properties = _head(match) | {_column(name): value for name, value in match.attrs.items()}
        properties |= {"zones": ", ".join(match.zones) or None, "events": list(_events(match))}
        feature = {"type": "Feature", "id": number, "geometry": _geometry(match), "properties": properties}
        out.write(("\n" if number == 1 else ",\n") + _json(feature))
    out.write("\n]}\n")


def _column(attribute: str) -> str:
    return column(attribute, _OWN_COLUMNS)


def _head(match: Match) -> dict[str, Any]:
    return {"rule": match.rule, "started_at": match.started_at.isoformat(), "ended_at": match.ended_at.isoformat()}


def _events(match: Match) -> Iterator[dict[str, Any]]:
    for event in match.events:
        yield {"type": event.type, "occurred_at": event.occurred_at.isoformat(), "attrs": event.attrs}


def _geometry(match: Match) -> dict[str, Any] | None:
    return None if match.geom is None else match.geom.__geo_interface__


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


WRITERS: dict[str, Callable[[Iterable[Match], Sequence[str], TextIO], None]] = {
    "table": write_table,
    "csv": write_csv,
    "jsonl": write_jsonl,
    "geojson": write_geojson,
}

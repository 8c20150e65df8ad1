"""Matches as a table, CSV, JSON Lines or GeoJSON. Each streams, and with `episodes` has two more columns."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any, TextIO

import shapely
from rich.cells import cell_len

from cepdb.errors import printable
from cepdb.report.attributes import column
from cepdb.store.public.records import Match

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


def episode_columns(episodes: bool) -> tuple[str, ...]:
    """Each is named as the field of a match that it shows."""
    return ("phase", "episode") if episodes else ()


def write_table(matches: Iterable[Match], attributes: Sequence[str], out: TextIO, episodes: bool = False) -> None:
    """Aligned columns, one line a match, and nothing at all if there is none."""
    more = episode_columns(episodes)
    rows = (_table_row(match, more) for match in matches)
    first = list(islice(rows, _ROWS_THAT_SET_WIDTHS))
    if not first:
        return
    header = ["rule", "started (UTC)", "ended (UTC)", "events", *more, "details"]
    widths = [max(map(cell_len, cells)) for cells in zip(header, *first, strict=True)]
    for row in chain([header], first, rows):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row[:-1], widths, strict=False))
        out.write("  ".join([*padded, row[-1]]).rstrip() + "\n")


def _table_row(match: Match, more: Sequence[str]) -> list[str]:
    details = [f"{name}={as_text(value)}" for name, value in match.attrs.items() if value is not None]
    details += [f"zone={zone}" for zone in match.zones if zone not in match.attrs.values()]
    times = short_time(match.started_at), short_time(match.ended_at)
    cells = (as_text(getattr(match, name)) for name in more)
    return [printable(match.rule), *times, str(len(match.event_ids)), *cells, printable("  ".join(details))]


def write_csv(matches: Iterable[Match], attributes: Sequence[str], out: TextIO, episodes: bool = False) -> None:
    """A column for each attribute, and the geometry in the column that GIS programs look for."""
    writer, more = csv.writer(out), episode_columns(episodes)
    names = (column(name, _OWN_COLUMNS + more) for name in attributes)
    writer.writerow(map(_csv_cell, ["rule", "started_at", "ended_at", *names, "zones", "events", *more, "WKT"]))
    for match in matches:
        times = match.started_at.isoformat(), match.ended_at.isoformat()
        wkt = None if match.geom is None else shapely.to_wkt(match.geom, rounding_precision=-1)
        rest = ", ".join(match.zones), len(match.event_ids), *(getattr(match, name) for name in more), wkt
        writer.writerow(map(_csv_cell, [match.rule, *times, *map(match.attrs.get, attributes), *rest]))


def _csv_cell(value: Any) -> str:
    text = as_text(value)
    is_formula = isinstance(value, str) and (text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r")))
    return "'" + text if is_formula else text


def write_jsonl(matches: Iterable[Match], attributes: Sequence[str], out: TextIO, episodes: bool = False) -> None:
    """One object a line. Only an episode's has its two fields."""
    for match in matches:
        rest = {"attrs": match.attrs, "zones": match.zones, "geom": _geometry(match), "events": list(_events(match))}
        out.write(_json(_head(match, episode_columns(match.episode is not None)) | rest) + "\n")


def write_geojson(matches: Iterable[Match], attributes: Sequence[str], out: TextIO, episodes: bool = False) -> None:
    """A feature collection. Attributes are properties of their own, so that a GIS can filter and style by them."""
    more = episode_columns(episodes)
    out.write('{"type": "FeatureCollection", "features": [')
    for number, match in enumerate(matches, 1):
        properties = _head(match, more)
        properties |= {column(name, _OWN_COLUMNS + more): value for name, value in match.attrs.items()}
        properties |= {"zones": ", ".join(match.zones) or None, "events": list(_events(match))}
        feature = {"type": "Feature", "id": number, "geometry": _geometry(match), "properties": properties}
        out.write(("\n" if number == 1 else ",\n") + _json(feature))
    out.write("\n]}\n")


def _head(match: Match, more: Sequence[str]) -> dict[str, Any]:
    head = {"rule": match.rule, "started_at": match.started_at.isoformat(), "ended_at": match.ended_at.isoformat()}
    return head | {name: getattr(match, name) for name in more}


def _events(match: Match) -> Iterator[dict[str, Any]]:
    for event in match.events:
        yield {"type": event.type, "occurred_at": event.occurred_at.isoformat(), "attrs": event.attrs}


def _geometry(match: Match) -> dict[str, Any] | None:
    return None if match.geom is None else match.geom.__geo_interface__


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


WRITERS: dict[str, Callable[[Iterable[Match], Sequence[str], TextIO, bool], None]] = {
    "table": write_table,
    "csv": write_csv,
    "jsonl": write_jsonl,
    "geojson": write_geojson,
}

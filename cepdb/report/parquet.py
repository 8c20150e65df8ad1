"""Matches as GeoParquet."""

import json
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import shapely

from cepdb import extras
from cepdb.report.attributes import column
from cepdb.report.formats import as_text, episode_columns
from cepdb.store.public.records import Match

FEATURE = "writing Parquet"


def write(
    matches: Iterable[Match], attributes: Sequence[str], plane: bool, out: Path | IO[bytes], episodes: bool = False
) -> None:
    """The columns of CSV, typed. A column's type depends on all its values, so the rows are gathered first."""
    arrow = extras.library("pyarrow", FEATURE)
    text, time = arrow.string(), arrow.timestamp("us", "UTC")
    before = {"rule": text, "started_at": time, "ended_at": time}
    more = episode_columns(episodes)
    after = {"zones": text, "events": arrow.int64(), **dict.fromkeys(more, text), "geometry": arrow.binary()}
    types = before | {column(name, before | after): None for name in attributes} | after
    columns: list[list[Any]] = [[] for _ in types]
    for match in matches:
        head = match.rule, match.started_at, match.ended_at
        cells = (getattr(match, name) for name in more)
        tail = ", ".join(match.zones) or None, len(match.event_ids), *cells, shapely.to_wkb(match.geom)
        for values, value in zip(columns, (*head, *map(match.attrs.get, attributes), *tail), strict=True):
            values.append(value)
    arrays = [_array(arrow, values, kind) for values, kind in zip(columns, types.values(), strict=True)]
    # Without "crs" it is longitude and latitude, and with null it is unknown.
    described: dict[str, Any] = {"encoding": "WKB", "geometry_types": [], **({"crs": None} if plane else {})}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": described}}
    table = arrow.table(arrays, names=list(types), metadata={"geo": json.dumps(geo)})
    with out.open("wb") if isinstance(out, Path) else nullcontext(out) as binary:
        extras.library("pyarrow.parquet", FEATURE).write_table(table, binary)


def _array(arrow: Any, values: list[Any], kind: Any) -> Any:
    """Attributes that no one type holds exactly are text, as in CSV."""
    kinds = set(map(type, values)) - {type(None)}
    if kind or kinds in ({bool}, {float}):
        return arrow.array(values, kind)
    limit = 2**63 if kinds == {int} else 2**53
    if kinds and kinds <= {int, float} and all(abs(value) < limit for value in values if type(value) is int):
        return arrow.array(values)
    return arrow.array([None if value is None else as_text(value) for value in values], arrow.string())

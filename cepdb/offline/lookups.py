"""The lookups of `cepdb.detect`, in whatever form they are given."""

from collections.abc import Iterable, Iterator, Mapping, Set
from os import PathLike
from pathlib import Path
from typing import Any

from shapely.geometry.base import BaseGeometry

from cepdb.engine import Mark, Zones
from cepdb.engine.expressions.lookups import Lookup
from cepdb.files import ReadOptions, kinds
from cepdb.files.lookups import LookupFile, LookupRows
from cepdb.files.source import Origin, Record
from cepdb.offline.listed import as_stored
from cepdb.offline.tabled import Argument, table_of
from cepdb.tables.relation import Relation

_KEY = "(key)"
"""The column that is made for the keys of a mapping."""


def lookup_of(name: str, given: Any, options: ReadOptions, folder: Path = Path()) -> LookupRows:
    key = None
    if type(given) is tuple and len(given) == 2 and isinstance(given[1], str):
        given, key = given
    if isinstance(given, str | PathLike):
        return LookupFile(name, Path(given), key, options) if key else LookupFile.at(name, str(given), options, folder)
    origin = Argument(f"lookup {name!r}", options)
    if isinstance(given, Relation):
        from cepdb.tables import reading

        return reading.lookup(name, given, key, origin)
    if (table := table_of(given, origin)) is not None:
        index = getattr(getattr(given, "index", None), "name", None)
        return LookupRows(
            name, origin, kinds.records(origin, table.records), key or (None if index is None else str(index))
        )
    if isinstance(given, Set):
        given = {member: {} for member in given}
    if isinstance(given, Mapping):
        rows = ({**_checked(origin, n, row), _KEY: row_key} for n, (row_key, row) in enumerate(given.items(), 1))
        return LookupRows(name, origin, _records(origin, rows), _KEY)
    if not isinstance(given, Iterable):
        raise origin.error(None, "give a mapping from keys to rows, a set of keys, a list of rows, a frame or a path")
    return LookupRows(name, origin, _records(origin, given), key)


def fill(zones: Zones, rows: LookupRows) -> None:
    """One that no rule reads is read all the same, for its mistakes and its columns."""
    lookup, always = zones.lookups.get(rows.name) or Lookup(()), Mark()
    for key, attrs in with_shapes(rows, zones):
        lookup.put(key, attrs, always)
    rows.columns.discard(_KEY)


def with_shapes(rows: LookupRows, zones: Zones) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each key with its row, as the engine takes it."""
    for key, attrs, shapes in rows:
        if shapes:
            attrs.update(zip(shapes, zones.space.read(list(shapes.values())), strict=True))
        yield key, attrs


def _records(origin: Origin, rows: Iterable[Any]) -> Iterator[Record]:
    for number, row in enumerate(rows, 1):
        shapes = {name: cell for name, cell in _checked(origin, number, row).items() if isinstance(cell, BaseGeometry)}
        attrs = as_stored({**row, **dict.fromkeys(shapes)}) | shapes
        yield number, tuple(attrs), attrs, None


def _checked(origin: Origin, number: int, row: Any) -> Mapping[str, Any]:
    if not isinstance(row, Mapping):
        raise origin.error(number, f"a row maps columns to values, as {{'max_kmh': 90}} does, and is not {row!r}")
    return row

"""`cepdb.detect`."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import chain
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, Unpack, get_args, overload

import numpy as np
from shapely.geometry.base import BaseGeometry

from cepdb import engine, extras
from cepdb.cdl import Rule, compile_file
from cepdb.errors import CepdbError
from cepdb.files import ReadOptions, kinds, zones
from cepdb.files.options import ColumnType, InvalidZones, TimeUnit, ZoneEdges
from cepdb.files.source import Origin
from cepdb.offline.detection import Detection, sole_type
from cepdb.offline.feed import PIECE, Feed
from cepdb.offline.listed import Given, ListFeed, as_stored, micros
from cepdb.offline.lookups import lookup_of
from cepdb.offline.tabled import Argument, TableFeed, table_of
from cepdb.report import frames
from cepdb.report.attributes import has_episodes, of_rules
from cepdb.space import space_for
from cepdb.space.geom import givens_of
from cepdb.store.public.records import Match
from cepdb.tables.relation import IfExists, Relation, Table

if TYPE_CHECKING:
    from cepdb.tables.into import Into

_BETWEEN_COLLECTIONS = 200_000


class Frame(Protocol):
    """A pandas or GeoPandas frame, or anything else with the Arrow stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Shape = BaseGeometry | str
"""A Shapely geometry, or WKT."""
Zones = Mapping[str, Shape] | Iterable[tuple[str, Shape, Mapping[str, Any]]] | Frame | Relation
Events = Iterable[Given] | Frame | Relation


class Options(TypedDict, total=False):
    """The keyword arguments of `detect`. Those up to `invalid_zones` are the file options of their names."""

    type: str
    type_column: str
    time_column: str
    lon_column: str
    lat_column: str
    geometry_column: str
    column_types: Mapping[str, ColumnType]
    day_first: bool
    year_first: bool
    time_unit: TimeUnit
    zone_name_column: str
    zone_radius_column: str
    zone_edges: ZoneEdges
    invalid_zones: InvalidZones
    zones: Zones
    lookups: Mapping[str, Any]
    until: datetime | None
    timezone: str
    plane: bool
    batch_size: int
    open_episodes: bool | None


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Tokens and matches are many and hold no cycles. Python's usual looking for some would take a fifth of a run."""
    thresholds = gc.get_threshold()
    if thresholds[0] not in range(1, _BETWEEN_COLLECTIONS):  # The program, or another run, has seen to it.
        yield
        return
    gc.set_threshold(_BETWEEN_COLLECTIONS, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@overload
def detect(
    rules: str, events: Events, *, as_frame: Literal[False] = False, **options: Unpack[Options]
) -> list[Match]: ...
@overload
def detect(
    rules: str, events: Events, *, as_frame: Literal[True], **options: Unpack[Options]
) -> frames.GeoDataFrame: ...
@overload
def detect(
    rules: str, events: Events, *, into: Table, if_exists: IfExists = "fail", **options: Unpack[Options]
) -> int: ...
@_collecting_seldom()
def detect(
    rules: str,
    events: Events,
    *,
    zones: Zones = (),
    lookups: Mapping[str, Any] | None = None,
    until: datetime | None = None,
    timezone: str = "UTC",
    plane: bool = False,
    batch_size: int = PIECE,
    as_frame: bool = False,
    open_episodes: bool | None = None,
    into: Table | None = None,
    if_exists: IfExists = "fail",
    **reading: Any,
) -> list[Match] | frames.GeoDataFrame | int:
    """Run CDL text over events in any order, and return the matches in the order they are decided.

    The events may be a data frame, and with `as_frame` the matches are a GeoDataFrame.
    Events, zones and lookups may also be a `Table` or a `Query`. With `into` the matches are written to a table, and
    their number is returned.
    Each of `lookups` is a mapping from keys to rows, a set of keys, or a frame, a list of rows or a file's path. The
    key of those three is their first column, or is named in a pair such as `(frame, "id")`.
    The clock ends at the last event, or at `until`. An unnamed rule is called `rule`.
    Episodes that are still open then are warned of, unless `open_episodes` says to list them last, or not to.
    """
    if events is None or isinstance(events, Mapping):
        raise CepdbError(f"the events cannot be of the type {type(events).__name__}. Make a data frame of them")
    if isinstance(events, str | PathLike):
        raise CepdbError("the events cannot be a path. Read the file into a data frame, or run `cepdb detect` on it")
    compiled, space, options = compile_file(rules, "rule", timezone), space_for(plane), _options(reading, plane)
    if as_frame:
        extras.library("geopandas", frames.FEATURE)  # Refuses before the work, rather than after it.
    of_events, of_zones = Argument("events", options), Argument("zones", options)
    shaped = list(_shaped(zones, of_zones))
    tables = [lookup_of(name, given, options) for name, given in (lookups or {}).items()]
    read = [events, zones, *(it[0] if type(it) is tuple and it else it for it in (lookups or {}).values())]
    writing = None if into is None else _writing(into, if_exists, as_frame, read)
    with ExitStack() as stack:
        if isinstance(events, Relation):
            from cepdb.tables.feed import feeding

            whole_events = not (as_frame or writing)
            feed: Feed = stack.enter_context(feeding(events, of_events, compiled, space, whole_events, batch_size))
        elif (table := table_of(events, of_events)) is not None:
            feed = TableFeed(table, space, sole_type(compiled))
        elif of_columns := next((name for name in reading if "zone" not in name), None):
            raise CepdbError(f"{of_columns} is for events in a data frame, and these are given one by one")
        else:
            feed = ListFeed(events, of_events, space)  # type: ignore[arg-type]
        run = Detection(compiled, feed, shaped, tables, space, None if until is None else micros(until))

        def found() -> Iterator[list[engine.Match]]:
            yield from run.found(batch_size)
            feed.conclude()
            notes = [f"{rule.name}: {warning}" for rule in compiled for warning in rule.warnings]
            notes.extend(of_zones.notes + [note for table in tables for note in table.origin.notes])
            if feed.span():  # An empty frame, such as a quiet day's, lacks everything and is no mistake.
                for warning in run.warnings("until=", has_options=not isinstance(feed, ListFeed)):
                    of_events.note(warning)
            left_open = run.left_open("until=", "open_episodes=True", episodes=open_episodes is None)
            to_tell.extend([*notes, *of_events.notes, *left_open])
            if open_episodes:
                yield run.open_episodes()

        to_tell: list[str] = []
        result: list[Match] | frames.GeoDataFrame | int
        if writing:
            matches = (match for some in found() for match in run.with_events(some, None))
            result = writing.write(matches, compiled, options, events)
        else:
            every = list(chain.from_iterable(found()))
            result = _frame(compiled, every, plane) if as_frame else list(run.with_events(every, feed.events))
    for note in to_tell:
        warnings.warn(note, stacklevel=3)  # Past the decorator.
    return result


def _writing(into: Table, if_exists: IfExists, as_frame: bool, read: Iterable[object]) -> Into:
    from cepdb.tables.into import Into

    if as_frame or not isinstance(into, Table):
        raise CepdbError("into takes a cepdb.Table(dsn, name), and does not go with as_frame")
    return Into(into, if_exists, "if_exists={!r}", read)


def _frame(rules: Sequence[Rule], found: Sequence[engine.Match], plane: bool) -> frames.GeoDataFrame:
    columns = {
        "rule": [rules[match.version].name for match in found],
        "started_at": np.array([match.started for match in found], "datetime64[us]"),
        "ended_at": np.array([match.ended for match in found], "datetime64[us]"),
        "attrs": [match.attrs for match in found],
        "zones": [_zone_names(match.parts) for match in found],
        "event_ids": [match.event_ids for match in found],
        "geom": givens_of([match.geom for match in found]),
    }
    if has_episodes(rules):
        columns |= {"phase": [match.phase for match in found], "episode": [match.episode for match in found]}
    return frames.geodataframe(columns, of_rules(rules), plane)


def _zone_names(parts: Sequence[tuple[str | None, int, str | None]]) -> str | None:
    if len(parts) == 1:
        return parts[0][2]
    return ", ".join(sorted({zone for _, _, zone in parts if zone is not None})) or None


def _options(reading: dict[str, Any], plane: bool) -> ReadOptions:
    for name in reading.keys() - Options.__optional_keys__:
        raise TypeError(f"detect() got an unexpected keyword argument {name!r}")
    for name, choices in (("time_unit", TimeUnit), ("zone_edges", ZoneEdges), ("invalid_zones", InvalidZones)):
        if (value := reading.get(name)) not in (None, *get_args(choices)):
            raise CepdbError(f"{name} is one of {', '.join(get_args(choices))}, not {value!r}")
    types = dict(reading.get("column_types") or {})
    for kind in (kind for kind in types.values() if kind not in get_args(ColumnType)):
        raise CepdbError(f"each of column_types is one of {', '.join(get_args(ColumnType))}, not {kind!r}")
    return replace(ReadOptions(plane=plane, **reading), column_types=tuple(types.items()))


def _shaped(given: Any, origin: Origin) -> Iterator[zones.Shaped]:
    if (table := table_of(given, origin)) is not None:
        return zones.zones(origin, kinds.records(origin, table.records), {})
    try:
        listed = enumerate(given.items() if isinstance(given, Mapping) else given, 1)
        named = [(name, (row, (), as_stored(dict(*attrs)), shape)) for row, (name, shape, *attrs) in listed]
    except (TypeError, ValueError):
        raise origin.error(None, "give a frame, a mapping from names to shapes, or (name, shape, attrs)") from None
    return zones.checked(origin, iter(named))

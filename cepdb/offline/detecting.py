"""`cepdb.detect`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from os import PathLike
from typing import Any, Literal, Protocol, TypedDict, Unpack, get_args, overload

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb import engine
from cepdb.cdl import Rule, compile_file, needs
from cepdb.engine.model.values import to_datetime
from cepdb.errors import CepdbError
from cepdb.files import ReadOptions, zones, zoneshapes
from cepdb.files.lookups import LookupRows
from cepdb.files.options import InvalidZones, TimeUnit, ZoneEdges
from cepdb.files.source import Origin
from cepdb.history import unfinished
from cepdb.offline import doubts
from cepdb.offline.feed import Event, Feed, Shape
from cepdb.offline.listed import Given, ListFeed, as_stored, micros
from cepdb.offline.lookups import fill, lookup_of
from cepdb.offline.runner import Runner
from cepdb.offline.tabled import Argument, TableFeed, table_of
from cepdb.report import frames, lacking
from cepdb.report.attributes import has_episodes, of_rules
from cepdb.space import Figure, Space, space_for
from cepdb.space.geom import givens_of


class Frame(Protocol):
    """A pandas or GeoPandas frame, or anything else with the Arrow stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Zones = Mapping[str, Shape] | Iterable[tuple[str, Shape, Mapping[str, Any]]] | Frame


class Reading(TypedDict, total=False):
    """What a frame's columns mean, and how zones are read. Each is the file option of its name."""

    type: str
    type_column: str
    time_column: str
    lon_column: str
    lat_column: str
    geometry_column: str
    day_first: bool
    year_first: bool
    time_unit: TimeUnit
    zone_name_column: str
    zone_radius_column: str
    zone_edges: ZoneEdges
    invalid_zones: InvalidZones


class Options(Reading, total=False):
    zones: Zones
    lookups: Mapping[str, Any]
    until: datetime | None
    timezone: str
    plane: bool
    batch_size: int
    open_episodes: bool | None


@dataclass(frozen=True)
class Match:
    """A composite event. An event's id is its position in the input, from 1."""

    rule: str
    started_at: datetime
    ended_at: datetime
    attrs: dict[str, Any]
    geom: BaseGeometry | None
    events: list[Event]
    event_ids: list[int]
    parts: list[tuple[str | None, int, str | None]]
    """Each variable, with the id of its event and the name of its zone."""
    calls: list[tuple[str, list[Any]]]
    """The actions that TODO would call, with their arguments."""
    phase: str | None = None
    """`start` or `end` for the report of an episode, and `open` for one that had not ended."""
    episode: str | None = None
    """The same for a start and its end."""


@overload
def detect(
    rules: str, events: Iterable[Given] | Frame, *, as_frame: Literal[False] = False, **options: Unpack[Options]
) -> list[Match]: ...
@overload
def detect(
    rules: str, events: Iterable[Given] | Frame, *, as_frame: Literal[True], **options: Unpack[Options]
) -> frames.GeoDataFrame: ...
def detect(
    rules: str,
    events: Iterable[Given] | Frame,
    *,
    zones: Zones = (),
    lookups: Mapping[str, Any] | None = None,
    until: datetime | None = None,
    timezone: str = "UTC",
    plane: bool = False,
    batch_size: int = 10_000,
    as_frame: bool = False,
    open_episodes: bool | None = None,
    **reading: Unpack[Reading],
) -> list[Match] | frames.GeoDataFrame:
    """Run CDL text over events in any order, and return the matches in the order they are decided.

    The events may be a data frame, and with `as_frame` the matches are a GeoDataFrame.
    Each of `lookups` is a mapping from keys to rows, a set of keys, or a frame, a list of rows or a file's path. The
    key of those three is their first column, or is named in a pair such as `(frame, "id")`.
    The clock ends at the last event, or at `until`. An unnamed rule is called `rule`.
    Episodes that are still open then are warned of, unless `open_episodes` says to list them last, or not to.
    """
    if isinstance(events, str | PathLike):
        raise CepdbError("the events cannot be a path. Read the file into a data frame, or run `cepdb detect` on it")
    compiled, space, options = compile_file(rules, "rule", timezone), space_for(plane), _options(reading, plane)
    if as_frame:
        frames.require()
    of_events, of_zones = Argument("events", options), Argument("zones", options)
    shaped = list(_shaped(zones, of_zones))
    if (table := table_of(events, of_events)) is not None:
        feed: Feed = TableFeed(table, space, lacking.sole_type(compiled))
    elif of_columns := next((name for name in reading if "zone" not in name), None):
        raise CepdbError(f"{of_columns} is for events in a data frame, and these are given one by one")
    else:
        feed = ListFeed(events, space)  # type: ignore[arg-type]
    tables = [lookup_of(name, given, options) for name, given in (lookups or {}).items()]
    found, ended = run(compiled, feed, shaped, space, None if until is None else micros(until), batch_size, tables)
    if isinstance(feed, TableFeed) and len(feed.times):
        feed.conclude()
    if len(feed.times):
        for lack in doubts.lacks(compiled, feed, shaped, tables, has_options=isinstance(feed, TableFeed)):
            of_events.note(lack)
    notes = of_zones.notes + [note for table in tables for note in table.origin.notes] + of_events.notes
    if open_episodes is None:
        notes += lacking.unended(compiled, unfinished.counts(ended, compiled), "until=", "open_episodes=True")
    elif open_episodes:
        found += unfinished.as_matches(ended)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return _frame(compiled, found, plane) if as_frame else matches(compiled, found, feed)


def run(
    rules: Sequence[Rule],
    feed: Feed,
    shaped: Sequence[zones.Shaped],
    space: Space,
    until: int | None,
    batch_size: int,
    lookups: Sequence[LookupRows] = (),
) -> tuple[list[engine.Match], engine.Engine]:
    """The matches that the rules list, and the engine as they left it."""
    runner = Runner(rules, engine.Zones(space, _zones(shaped, space)))
    for rows in lookups:
        fill(runner.engine.zones, rows)
    names = {name for rule in rules for _, name in needs(rule).attributes}
    first, last = (int(feed.times.min()), int(feed.times.max())) if len(feed.times) else (None, None)
    found = runner.run(feed.batches(names, batch_size), first, last if until is None else until)
    return list(chain.from_iterable(found)), runner.engine


def matches(rules: Sequence[Rule], found: Sequence[engine.Match], feed: Feed) -> list[Match]:
    ids = list({event_id for match in found for event_id in match.event_ids})
    events = dict(zip(ids, feed.events(np.array(ids, np.intp) - 1), strict=True))
    return [
        Match(
            rules[match.version].name,
            to_datetime(match.started),
            to_datetime(match.ended),
            match.attrs,
            shape,
            [events[event_id] for event_id in match.event_ids],
            match.event_ids,
            match.parts,
            match.calls,
            match.phase,
            match.episode,
        )
        for match, shape in zip(found, givens_of([match.geom for match in found]), strict=True)
    ]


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


def _options(reading: Reading, plane: bool) -> ReadOptions:
    for name in reading.keys() - Reading.__optional_keys__:
        raise TypeError(f"detect() got an unexpected keyword argument {name!r}")
    for name, choices in (("time_unit", TimeUnit), ("zone_edges", ZoneEdges), ("invalid_zones", InvalidZones)):
        if (value := reading.get(name)) not in (None, *get_args(choices)):
            raise CepdbError(f"{name} is one of {', '.join(get_args(choices))}, not {value!r}")
    return ReadOptions(plane=plane, **reading)


def _shaped(given: Any, origin: Origin) -> Iterator[zones.Shaped]:
    if (table := table_of(given, origin)) is not None:
        yield from zones.zones(origin, table.records(), {})
        return
    listed = list(given.items() if isinstance(given, Mapping) else given)
    for (name, shape, *rest), is_plain in zip(
        listed, zoneshapes.are_plain(origin, [z[1] for z in listed]), strict=True
    ):
        attrs = as_stored(dict(rest[0])) if rest else {}
        try:
            yield name, shape if is_plain else zoneshapes.checked(origin, name, shape, attrs), attrs
        except ValueError as error:
            if origin.options.invalid_zones != "skip":
                cause = f'the shape of zone "{name}" is empty, invalid or out of range: {error}'
                raise origin.error(None, cause) from None
            origin.note(f"skipped zone {name!r}: {error}")


def _zones(shaped: Sequence[zones.Shaped], space: Space) -> Iterator[engine.Zone]:
    for number, (name, shape, attrs) in enumerate(shaped, 1):
        geom = Figure(shape, space.wraps) if isinstance(shape, shapely.Polygon) else space.from_shapely(shape)
        assert geom is not None
        yield engine.Zone(number, number, name, geom, attrs)

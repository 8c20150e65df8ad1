"""A method for each of cepdb's SQL calls, under the same name and with the same arguments."""

from __future__ import annotations

import json
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Literal, Self, TypedDict, Unpack, overload

from shapely.geometry.base import BaseGeometry

from cepdb.cdl import Rule, compile_rule
from cepdb.client.browse import Browse
from cepdb.client.explaining import Explaining
from cepdb.client.follow import Cursor, Following, follow
from cepdb.errors import CepdbError
from cepdb.explaining.rulebook import Rulebook
from cepdb.net import results
from cepdb.report import frames
from cepdb.store.link import Link
from cepdb.store.public import api, overview_attributes
from cepdb.store.public.reading import records
from cepdb.store.public.records import Change, CompositeEvent, Episode, Event
from cepdb.store.public.space import is_plane
from cepdb.warnings.database import warnings_for

Level = Literal["read", "emit", "admin"]

_EVENT_FIELDS = ("type", "attrs", "geom", "occurred_at", "dedup_key")
_EVENTS_A_STATEMENT = 5000


class _Filters(TypedDict, total=False):
    after: int | None
    since: datetime | None
    until: datetime | None
    acknowledged: bool | None
    attrs: Mapping[str, object] | None
    limit: int | None


class Client(Explaining, api.Queries):
    """Made by `cepdb.connect`. A call that the database refuses raises `CepdbError`."""

    def __init__(self, link: Link, dsn: str | None = None, close: Callable[[], None] | None = None) -> None:
        self._link = link
        self._dsn = dsn
        self._close = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection, if the client opened it."""
        if self._close:
            self._close()

    def emit(
        self,
        type: str,
        attrs: Mapping[str, Any] | None = None,
        geom: BaseGeometry | str | None = None,
        occurred_at: datetime | None = None,
        dedup_key: str | None = None,
    ) -> int:
        """Store an event, timed now by default, and return its id. A repeated `dedup_key` returns the first id."""
        check_geometry(geom)
        return int(self._call("emit", type=type, attrs=attrs, geom=geom, occurred_at=occurred_at, dedup_key=dedup_key))

    def emit_many(self, events: Iterable[Mapping[str, Any] | Event]) -> int:
        """Store events in their order, and return how many were new. A mapping holds the arguments of `emit`."""
        with self._link.atomic():
            return sum(self._link.send(*api.insertion(chunk)).affected for chunk in chunks_to_emit(events))

    def withdraw(self, event_id: int) -> None:
        """Say that an event never happened. It is removed, and the results are repaired."""
        self._call("withdraw", event_id=event_id)

    def amend(
        self,
        event_id: int,
        attrs: Mapping[str, Any] | None = None,
        geom: BaseGeometry | str | None = None,
        occurred_at: datetime | None = None,
        type: str | None = None,
    ) -> None:
        """Replace each part of an event that is given, and have the results repaired. An empty geometry clears it."""
        check_geometry(geom)
        self._call("amend", event_id=event_id, attrs=attrs, geom=geom, occurred_at=occurred_at, type=type)

    def watch(
        self,
        source: str,
        type: str | None = None,
        on_change: Sequence[str] = ("insert",),
        time_column: str | None = None,
        geom_column: str | None = None,
        lon_column: str | None = None,
        lat_column: str | None = None,
        type_column: str | None = None,
        columns: Sequence[str] | None = None,
        condition: str | None = None,
        packed: bool = False,
        corrections: api.Duration | None = None,
    ) -> None:
        """Make an event of each row that changes in the table `source`.

        With `packed` they are kept in blocks, and only those that a match lists become rows of `cepdb.events`.
        With `corrections="all"` an UPDATE amends a row's event, and a DELETE withdraws it. A duration does that only
        for rows no older than that.
        """
        place = {"geom_column": geom_column, "lon_column": lon_column, "lat_column": lat_column}
        content = {"type": type, "type_column": type_column, "time_column": time_column, "columns": columns}
        changes = {"on_change": on_change, "condition": condition, "corrections": corrections}
        self._call("watch", source=source, packed=packed or None, **changes, **content, **place)

    def unwatch(self, source: str, type: str | None = None) -> None:
        """Remove a table's watch of one type, or all of them."""
        self._call("unwatch", source=source, type=type)

    def backfill(self, source: str, since: datetime | None = None, until: datetime | None = None) -> None:
        """Store a watched table's earlier rows, once each."""
        self._call("backfill", source=source, since=since, until=until)

    def define_rule(self, name: str, cdl: str, since: datetime | None = None) -> list[str]:
        """Create a rule or its next version, and return its warnings. A mistake raises `CdlError`."""
        rule = compile_rule(cdl, name)
        (book := Rulebook(self._link)).refuse_cycle(rule)
        warnings = warnings_for(self._link, rule, book.running)
        self._define(name, cdl, since, rule)
        return warnings

    def _define(self, name: str, cdl: str, since: datetime | None, rule: Rule) -> None:
        self._call("define_rule", name=name, cdl=cdl, since=since)
        self._call("_describe_rule", name=name, cdl=cdl, attributes=json.dumps(results.attributes(rule)))

    def create_view(self, rule: str, name: str, columns: Mapping[str, str] | None = None) -> None:
        """Create or replace a view of a rule's results. `columns` gives attributes other SQL types than cepdb would."""
        self._call("create_view", rule=rule, name=name, columns=columns)

    def drop_view(self, name: str) -> None:
        """Drop a view that `create_view` made."""
        self._call("drop_view", name=name)

    def recompute(self, rule: str, since: datetime | None = None) -> None:
        """Make a rule's results, all or from a time on, what its present text finds with today's zones and lookups."""
        self._call("recompute", rule=rule, since=since)

    def drop_rule(self, name: str) -> None:
        """Remove a rule. Its composite events stay."""
        self._call("drop_rule", name=name)

    def pause_rule(self, name: str) -> None:
        """Skip what the rule decides until it is resumed."""
        self._call("pause_rule", name=name)

    def resume_rule(self, name: str) -> None:
        """End a pause."""
        self._call("resume_rule", name=name)

    def define_zone(self, name: str, geom: BaseGeometry | str, attrs: Mapping[str, Any] | None = None) -> None:
        """Create or change a zone, for the events stored after it."""
        check_geometry(geom)
        self._call("define_zone", name=name, geom=geom, attrs=attrs)

    def drop_zone(self, name: str) -> None:
        """Remove a zone, for the events stored after it."""
        self._call("drop_zone", name=name)

    def watch_zones(
        self,
        source: str,
        name_column: str = "name",
        geom_column: str | None = None,
        key_column: str | None = None,
        radius_column: str | None = None,
        edges: str | None = None,
    ) -> None:
        """Keep a zone for each row of the table `source`."""
        columns = {"name_column": name_column, "geom_column": geom_column, "key_column": key_column}
        self._call("watch_zones", source=source, **columns, radius_column=radius_column, edges=edges)

    def unwatch_zones(self, source: str) -> None:
        """Stop following a table of zones, and drop the zones that came from it."""
        self._call("unwatch_zones", source=source)

    def watch_lookup(
        self,
        name: str,
        source: str,
        key_column: str | None = None,
        columns: Sequence[str] | None = None,
        condition: str | None = None,
    ) -> None:
        """Follow the table `source`, so that `LOOKUP(name, key)` gives its row. The default key is the primary one.

        It copies the `columns`, or by default those that rules read, of the rows that meet the `condition`.
        """
        chosen = {"key_column": key_column, "columns": columns, "condition": condition}
        self._call("watch_lookup", name=name, source=source, **chosen)

    def unwatch_lookup(self, name: str) -> None:
        """Stop following a lookup's table. For later events it has no rows."""
        self._call("unwatch_lookup", name=name)

    def define_action(
        self,
        name: str,
        kind: Literal["sql", "notify", "webhook", "python", "apprise"],
        target: str,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Say what a rule's `TODO name` does."""
        self._call("define_action", name=name, kind=kind, target=target, options=options)

    def drop_action(self, name: str) -> None:
        """Remove an action's definition."""
        self._call("drop_action", name=name)

    def finish_call(self, id: int, error: str | None = None) -> bool:
        """Report that a claimed call was done, or with `error` that it failed. False if it had already ended."""
        return bool(self._call("finish_call", id=id, error=error))

    def retry_call(self, id: int) -> None:
        """Make a failed or pending call due now."""
        self._call("retry_call", id=id)

    def retry_set_aside(self, id: int | None = None) -> int:
        """Have a worker try again one thing that was set aside, or all. Returns how many that is."""
        return int(self._call("retry_set_aside", id=id))

    def discard_set_aside(self, id: int) -> None:
        """Give up on something that was set aside. An event is deleted."""
        self._call("discard_set_aside", id=id)

    def forget(self, attribute: str, value: object) -> int:
        """Erase the events whose attribute has this value, and all that came of them. Returns their number."""
        if value is None:
            raise CepdbError("forget needs a value")
        return int(self._call("forget", attribute=attribute, value=overview_attributes.spelling(value)))

    def configure(self, name: str, value: str | float | timedelta) -> None:
        """Change a setting or a limit."""
        self._call("configure", name=name, value=value)

    def grant_access(self, role: str, level: Level) -> None:
        """Add a level of access to a role."""
        self._call("grant_access", role=role, level=level)

    def revoke_access(self, role: str, level: Level | None = None) -> None:
        """Take one level from a role, or all of them."""
        self._call("revoke_access", role=role, level=level)

    def advance(self, until: datetime) -> None:
        """Declare that every event up to `until` has been stored."""
        self._call("advance", until=until)

    def rewind(self, until: datetime | None = None) -> None:
        """Set the clock back, by default to the latest event that is not in the future. Later matches are retracted."""
        self._call("rewind", until=until)

    def wait(self, timeout: api.Duration = "30 s") -> None:
        """Return when all that was committed before is compiled and detected. Commit first."""
        self._call("wait", timeout=timeout)

    @property
    def browse(self) -> Browse:
        """Paged, counted and clustered reads, which the console is made of."""
        return Browse(self._link)

    @overload
    def composite_events(
        self, rule: str | None = None, *, as_frame: Literal[False] = False, **filters: Unpack[_Filters]
    ) -> list[CompositeEvent]: ...
    @overload
    def composite_events(
        self, rule: str | None = None, *, as_frame: Literal[True], **filters: Unpack[_Filters]
    ) -> frames.GeoDataFrame: ...
    def composite_events(
        self,
        rule: str | None = None,
        *,
        after: int | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        acknowledged: bool | None = None,
        attrs: Mapping[str, object] | None = None,
        limit: int | None = None,
        as_frame: bool = False,
    ) -> list[CompositeEvent] | frames.GeoDataFrame:
        """Matches in order of id: those with an id above `after`, that ended from `since` to `until`.

        `attrs` keeps those whose attributes have these values.
        """
        filters = {"rule": rule, "after": after, "since": since, "until": until, "acknowledged": acknowledged}
        page = api.COMPOSITE_EVENTS.page(limit, overview_attributes.tests(self._link, attrs), **filters)
        found = records(CompositeEvent, self._link.send(*page).rows)
        return frames.of_records(CompositeEvent, found, is_plane(self._link)) if as_frame else found

    @overload
    def episodes(self, rule: str | None = None, *, as_frame: Literal[False] = False) -> list[Episode]: ...
    @overload
    def episodes(self, rule: str | None = None, *, as_frame: Literal[True]) -> frames.GeoDataFrame: ...
    def episodes(self, rule: str | None = None, *, as_frame: bool = False) -> list[Episode] | frames.GeoDataFrame:
        """The open episodes that count, the oldest first. They are a few seconds behind, even after `wait`."""
        found = api.episodes(self._link, rule)
        return frames.of_records(Episode, found, is_plane(self._link)) if as_frame else found

    @overload
    def follow(
        self, rule: str | None = None, *, changes: Literal[False] = False, **options: Unpack[Following]
    ) -> Generator[CompositeEvent]: ...
    @overload
    def follow(
        self, rule: str | None = None, *, changes: Literal[True], **options: Unpack[Following]
    ) -> Generator[Change]: ...
    def follow(
        self,
        rule: str | None = None,
        *,
        after: int | None = None,
        timeout: float | None = None,
        poll: float = 1.0,
        changes: bool = False,
    ) -> Generator[CompositeEvent]:
        """Yield each match committed from now on, or each with an id above `after`, once and in order.

        With `changes` it also yields revisions and retractions, and `after` is a position.
        It reads on a connection of its own, which it opens again when it is lost. It ends after `timeout` seconds
        without a match, and by default never. It looks every `poll` seconds even if nothing wakes it.
        """
        cursor = Cursor(rule, timeout, poll, changes)
        start = self._link.send(*cursor.listing.last()).rows[0][0] if after is None else after
        return follow(self._link.dsn() if self._dsn is None else self._dsn, start, cursor)

    def _call(self, routine: str, /, **arguments: object) -> Any:
        rows = self._link.send(*api.calling(routine, **arguments)).rows
        return rows[0][0] if rows else None


def chunks_to_emit(events: Iterable[Mapping[str, Any] | Event]) -> Iterator[list[Mapping[str, Any]]]:
    """The arguments of `emit` for each event, as many as go in one statement."""
    rows = map(_emit_arguments, events)
    while chunk := list(islice(rows, _EVENTS_A_STATEMENT)):
        yield chunk


def _emit_arguments(event: Mapping[str, Any] | Event) -> Mapping[str, Any]:
    if not isinstance(event, Mapping):
        event = {name: getattr(event, name, None) for name in _EVENT_FIELDS}
    if unknown := event.keys() - _EVENT_FIELDS:
        raise CepdbError(f'an event has no "{unknown.pop()}"; its keys are {", ".join(_EVENT_FIELDS)}')
    if not str(event.get("type") or "").strip():
        raise CepdbError("an event needs a type")
    check_geometry(event.get("geom"))
    return event


def check_geometry(geom: object) -> None:
    # A mapping is sent as JSON, which PostGIS reads as GeoJSON.
    if not isinstance(geom, BaseGeometry | str | Mapping | None):
        raise CepdbError(
            "a geometry is a Shapely shape such as Point(lon, lat), or WKT such as 'POINT(4 52)', "
            f"not a value of type {type(geom).__name__}"
        )

"""Withdrawing the events that EPCIS error declarations name.

A declaration repeats the mistaken event, and so names it by its `eventID` or else by all its fields. It is applied once
every file is stored, since it may come before its event.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from cepdb.files import kinds
from cepdb.files.attributes import storable, without
from cepdb.files.source import Origin, Record, counted
from cepdb.files.times import TimeReader

Stored = tuple[int, datetime, dict[str, Any]]  # An event's id, time and attributes.

_NAME = "eventID"
_MAY_DIFFER = (_NAME, "errorDeclaration", "eventTime", "recordTime", "digitalLink")  # Times are compared as instants.


class Store(Protocol):
    def events_at(self, times: Collection[datetime]) -> Iterable[Stored]: ...
    def events_named(self, attribute: str, names: Collection[str]) -> Iterable[Stored]: ...
    def withdraw(self, ids: Collection[int]) -> None: ...


class _Declaration(NamedTuple):
    line: int
    name: str
    times: set[datetime]  # The event's own, and those of its sensor readings.
    parts: list[dict[str, Any]]  # The fields of the event that each of its EPCs became.


def apply(origin: Origin, store: Store) -> list[str]:
    """Withdraw what the origin's declarations name. Returns what the user should know."""
    if not (declared := [_read(origin, records) for records in origin.declarations.values()]):
        return []
    by_time: dict[datetime, list[Stored]] = defaultdict(list)
    for event in sorted(store.events_at({time for it in declared for time in it.times})):
        by_time[event[1]].append(event)
    found = [_named_by(it, [event for time in it.times for event in by_time[time]]) for it in declared]
    # Only a declaration that does not repeat its event's time makes it look through all events.
    elsewhere: dict[str, list[int]] = defaultdict(list)
    if names := {it.name for it, ids in zip(declared, found, strict=True) if it.name and not ids}:
        for number, _, attrs in store.events_named(_NAME, names):
            elsewhere[str(attrs.get(_NAME))].append(number)
    found = [ids or elsewhere[it.name] for it, ids in zip(declared, found, strict=True)]
    store.withdraw(withdrawn := {number for ids in found for number in ids})

    notes = [f"error declarations withdrew {counted(len(withdrawn), 'event')}"] if withdrawn else []
    if idle := [it.line for it, ids in zip(declared, found, strict=True) if not ids]:
        some = counted(len(idle), "error declaration")
        notes.append(f"{some} named no event that has been read, first at {origin.unit} {idle[0]}")
    return [f"{origin.name}: {note}" for note in notes]


def _read(origin: Origin, records: Sequence[Record]) -> _Declaration:
    line, name, times = records[0][0], records[0][2].get(_NAME), set[datetime]()
    parts = [attrs for _, _, attrs, _ in kinds.records(origin, lambda: records)]
    with suppress(ValueError):
        times.update(TimeReader(origin.options).read(attrs.get("eventTime")) for attrs in parts)
    return _Declaration(line, storable(str(name or "")), times, [without(it, *_MAY_DIFFER) for it in parts])


def _named_by(declaration: _Declaration, events: Sequence[Stored]) -> list[int]:
    """Of the events at its time. By fields each EPC takes only the first, since the corrective event may repeat it."""
    name = declaration.name
    if name and (same := [number for number, _, attrs in events if attrs.get(_NAME) == name]):
        return same
    by_epc: dict[str, list[tuple[int, dict[str, Any]]]] = defaultdict(list)
    for number, _, attrs in events:
        if not (name and attrs.get(_NAME)):
            by_epc[str(attrs.get("epc"))].append((number, without(attrs, *_MAY_DIFFER)))
    found = []
    for part in declaration.parts:
        alike = by_epc[str(part.get("epc"))]
        if (place := next((n for n, (_, fields) in enumerate(alike) if fields == part), None)) is None:
            return []
        found.append(alike.pop(place)[0])
    return found

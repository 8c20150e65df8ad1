"""What programs are given: events, matches, and the rows of the public views."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from shapely.geometry.base import BaseGeometry


@dataclass(frozen=True)
class Event:
    """A primitive event. A time without a zone is read as UTC, and a geometry is Shapely's or WKT."""

    type: str
    occurred_at: datetime
    attrs: Mapping[str, Any] = field(default_factory=dict)
    geom: BaseGeometry | str | None = None


@dataclass(frozen=True)
class StoredEvent:
    """A primitive event that a database holds."""

    id: int
    type: str
    occurred_at: datetime
    late: bool
    attrs: dict[str, Any]
    geom: BaseGeometry | None


@dataclass(frozen=True)
class Match:
    """A composite event with its events. Without a database, an event's id is its position in the input, from 1."""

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

    @property
    def zones(self) -> list[str]:
        """The names of its zones, in alphabetical order."""
        return sorted({zone for _, _, zone in self.parts if zone is not None})


@dataclass(frozen=True)
class CompositeEvent:
    """A row of `cepdb.composite_events`."""

    id: int
    rule: str
    rule_version: int
    started_at: datetime
    ended_at: datetime
    detected_at: datetime
    event_ids: list[int]
    acknowledged_at: datetime | None
    note: str | None
    attrs: dict[str, Any]
    geom: BaseGeometry | None
    zone: str | None
    phase: Literal["start", "end"] | None
    episode: str | None
    revised_at: datetime | None


@dataclass(frozen=True)
class Change(CompositeEvent):
    """A row of `cepdb.changes`: a composite event as it is now, and what happened to it."""

    position: int
    change: Literal["match", "revision", "retraction"]
    cause: Literal["late", "correction", "rewind", "recompute", "replay"] | None
    """That of a revision or a retraction."""
    cause_event_ids: list[int]


@dataclass(frozen=True)
class Episode:
    """A row of `cepdb.episodes`: an episode that is open."""

    rule: str
    episode: str
    key: Any
    zone: str | None
    started_at: datetime
    last_at: datetime
    attrs: dict[str, Any]
    geom: BaseGeometry | None


@dataclass(frozen=True)
class RuleStatus:
    """A row of `cepdb.rules`: a rule's newest version."""

    name: str
    version: int
    source: str
    status: Literal["pending", "active", "paused", "failed"]
    error: str | None


@dataclass(frozen=True)
class Status:
    """The row of `cepdb.status`."""

    backlog: int
    lag: timedelta
    clock: datetime | None
    workers: int
    late_events: int
    bad_rows: int
    failed_rules: int
    failed_calls: int
    future_events: int
    stalled: str | None
    warnings: list[str] = field(hash=False)
    passed_over_events: int
    set_aside: int
    passed_over_corrections: int
    corrections_without_event: int


@dataclass(frozen=True)
class SetAside:
    """A row of `cepdb.set_aside`: something that detection went on without."""

    id: int
    kind: Literal["event", "match", "rule"]
    rule: str | None
    event_ids: list[int]
    error: str
    set_aside_at: datetime

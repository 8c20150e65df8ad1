"""The rows that the `overview` modules read. Each field is a column of the same name."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from shapely.geometry.base import BaseGeometry

from cepdb.store.public.records import CompositeEvent

Box = tuple[float, float, float, float]
"""West, south, east, north."""


@dataclass(frozen=True)
class MatchRow(CompositeEvent):
    retracted_at: datetime | None


@dataclass(frozen=True)
class Cause:
    """Why a match was retracted or revised."""

    cause: Literal["late", "correction", "rewind", "recompute", "replay"] | None
    """None for a change from before causes were recorded."""
    cause_event_ids: list[int]


@dataclass(frozen=True)
class CorrectedEvent:
    """An event as it was before a correction."""

    id: int
    change: Literal["amended", "withdrawn"]
    corrected_at: datetime
    type: str
    occurred_at: datetime
    attrs: dict[str, Any]
    geom: BaseGeometry | None


@dataclass(frozen=True)
class MatchCount:
    rule: str
    matches: int
    first: datetime
    last: datetime
    reports: int
    """How many of them are of episodes."""


@dataclass(frozen=True)
class Occupancy:
    """One rule's open episodes in one zone, or in none."""

    rule: str
    zone: str | None
    episodes: int
    of_rule: int


@dataclass(frozen=True)
class Cell:
    """One rule's matches in one cell of a grid."""

    across: float
    up: float
    rule: str
    matches: int
    newest: int
    x: float
    y: float
    box: list[float]


@dataclass(frozen=True)
class Bar:
    """One rule's matches in one span of time."""

    start: datetime
    rule: str
    matches: int


@dataclass(frozen=True)
class Position:
    type: str
    seconds: float
    x: float | None
    y: float | None
    track: str | None


@dataclass(frozen=True)
class Moment(Position):
    """An event of a story. Only such a one may lack `x` and `y`."""

    id: int
    total: int
    """How many events of its type the story has."""


@dataclass(frozen=True)
class Attribute:
    type: str
    name: str | None
    """None for a type that was seen without any."""


@dataclass(frozen=True)
class Zone:
    name: str
    attrs: dict[str, Any]
    geom: BaseGeometry


@dataclass(frozen=True)
class Part:
    variable: str | None
    event_id: int
    zone: str | None


@dataclass(frozen=True)
class ActionCall:
    id: int
    composite_id: int
    action: str
    arguments: list[Any]
    status: str
    attempts: int
    last_error: str | None
    due_at: datetime | None
    is_void: bool
    """Its match was retracted, so it will be cancelled when it is next due."""
    host: str | None
    """Where its action sends it today, if that is a webhook."""


@dataclass(frozen=True)
class RuleVersion:
    name: str
    version: int
    source: str
    status: str
    error: str | None
    warnings: list[str]
    defined_at: datetime


@dataclass(frozen=True)
class Token:
    place: str
    label: str
    kind: str
    """Of its place."""
    held: int
    """How many tokens its place holds."""
    key: Any
    event_id: int | None
    occurred_at: datetime
    zone: str | None
    attrs: dict[str, Any] | None
    geom: BaseGeometry | None


@dataclass(frozen=True)
class Shard:
    shard: int
    owner: str | None
    backlog: int
    lag: timedelta
    repairing: bool


@dataclass(frozen=True)
class StoredWarning:
    """A row of `cepdb.warnings`."""

    kind: str
    message: str

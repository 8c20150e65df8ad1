"""Rows of the public views, as the client returns them."""

from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from shapely.geometry.base import BaseGeometry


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
    _: KW_ONLY  # So that the fields of a subclass keep their positions.
    zone: str | None = None
    phase: Literal["start", "end"] | None = None
    episode: str | None = None
    revised_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Change(CompositeEvent):
    """A row of `cepdb.changes`: a composite event as it is now, and what happened to it."""

    position: int
    change: Literal["match", "revision", "retraction"]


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
    future_events: int = 0
    stalled: str | None = None
    warnings: list[str] = field(default_factory=list, hash=False)
    passed_over_events: int = 0
    set_aside: int = 0


@dataclass(frozen=True)
class SetAside:
    """A row of `cepdb.set_aside`: something that detection went on without."""

    id: int
    kind: Literal["event", "match", "rule"]
    rule: str | None
    event_ids: list[int]
    error: str
    set_aside_at: datetime

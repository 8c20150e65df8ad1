"""The input and the output of a run. Times are seconds after `EPOCH`."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

EPOCH = datetime(2024, 1, 1, tzinfo=UTC)
SECOND = 1_000_000


def instant(seconds):
    return EPOCH + timedelta(seconds=seconds)


def seconds(moment):
    return (moment - EPOCH).total_seconds()


@dataclass(frozen=True)
class Feed:
    events: list
    """Each has `type`, `t`, `attrs` and perhaps `geom`, as WKT."""
    zones: list
    """Each has `name`, `geom` and `attrs`."""
    until: float
    lookups: dict = field(default_factory=dict)
    """By name, each a mapping from keys to rows."""


@dataclass(frozen=True)
class Found:
    """A match. Events are known by their index in the feed."""

    rule: str
    ended: float
    events: tuple
    started: float
    attrs: dict = field(default_factory=dict)
    parts: tuple = ()
    """(variable, event, zone name)"""
    geom: object = None
    phase: str | None = None
    calls: tuple = ()
    """(action, arguments)"""

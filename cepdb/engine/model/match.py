"""What the engine gives out."""

from typing import Any

from msgspec import Struct

from cepdb.engine.model.values import Key
from cepdb.space import Geom

Part = tuple[str | None, int, str | None]
"""A variable, an event id and a zone name."""
Call = tuple[str, list[Any]]
"""An action and its arguments."""


class Match(Struct, gc=False):
    version: int
    started: int
    ended: int
    geom: Geom | None
    attrs: dict[str, Any]
    event_ids: list[int]
    parts: list[Part]
    key: Key
    calls: list[Call]
    batch: int
    """That of its newest event."""
    phase: str | None = None
    """`start` or `end` for an episode's report."""
    episode: str | None = None
    follows_start: bool = False
    """Whether it ends an episode whose start made calls, so that its own must be made however old it is."""
    alarm: str | None = None
    """What repair knows it by, beside its key and its zones: see `alarms.py`. For an episode, a digest of its BY."""
    found_as: str | None = None
    """The engine's name for its episode, if a repair has let it inherit `episode` from another."""

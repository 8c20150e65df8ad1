"""What the engine gives out."""

from typing import Any

from msgspec import Struct

from cepdb.engine.model.values import Key
from cepdb.space import Geom

Part = tuple[str | None, int, str | None]
"""A variable, an event id and a zone name."""
Call = tuple[str, list[Any]]
"""An action and its arguments."""

LANDMARK = "landmark"
"""The phase of a row that is no match, and whose memory is all that its rule held for its key after its time."""


class Match(Struct, gc=False):
    version: int
    started: int
    ended: int
    geom: Geom | None
    attrs: dict[str, Any]
    event_ids: list[int]
    parts: list[Part]
    key: Key
    listed: bool
    memory: dict[str, Any] | None
    """What replay must know of it later, such as the events that it used up."""
    calls: list[Call]
    batch: int
    """That of its newest event."""
    phase: str | None = None
    """`start` or `end` for an episode's report, or LANDMARK."""
    episode: str | None = None

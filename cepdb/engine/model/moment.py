"""What all the operators of a running net share: the present, the deadlines, and what has been found."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cepdb.engine.model.alarms import Trail
from cepdb.engine.model.match import Match
from cepdb.engine.model.timers import Timers
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import FOREVER, Key


class Limits(NamedTuple):
    tokens: int = 5_000_000
    """That one rule may hold."""
    matches: int = 100_000
    """That one rule may have at one moment."""
    steps: int = 3_000_000
    """That one rule's searches may take over its recent events."""
    unwanted: Container[int] = ()
    """The versions that nobody wants any longer, which are allowed far fewer. It may change at any time."""
    attend: Callable[[], None] = lambda: None
    """Called several times a second. It may raise, after which the engine is of no further use."""


class Step(NamedTuple):
    """One thing that happened to a token, for `cepdb why`."""

    time: int
    key: Key
    what: str
    node: str
    events: tuple[Token, ...]
    detail: Any = None


@dataclass(slots=True)
class Moment:
    limits: Limits
    time: int = -FOREVER
    id: int = 0
    """The present stored event's, or FOREVER at a deadline."""
    event: Token = field(default_factory=lambda: Token(0, 1, 0, {}, None))
    """The event that the present comes of. `ZONE('name')` is the zone as it was when that was stored."""
    seq: int = 0
    frontier: int = -FOREVER
    """The latest moment so far."""
    decided: int = -FOREVER
    """The latest deadline so far."""
    clock: int = -FOREVER
    """The deadlines up to here are decided."""
    pruned_until: int | None = None
    """Retention has removed events up to here."""
    timers: Timers = field(default_factory=Timers)
    undecided: list[Callable[[], None]] = field(default_factory=list)
    """What is to be done once the present moment has given all its candidates."""
    derived: list[tuple[Any, Any, Token, Token]] = field(default_factory=list)
    """The events that the present gave rise to, each after its rank among them and its place, and with `event`."""
    matches: list[Match] = field(default_factory=list)
    stopped: dict[int, str] = field(default_factory=dict)
    """The versions that ran past a limit, with the reason. That is empty if they were unwanted."""
    muted: set[int] = field(default_factory=set)
    """The versions that report nothing: they are stopped, or have yet to catch up."""
    meters: dict[int, Any] = field(default_factory=dict)
    """For each version, the one that its joins share."""
    passed_over: int = 0
    """The late events that could not be repaired."""
    passed_over_corrections: int = 0
    trail: Trail | None = None
    """Only a replay has one."""

    def stop(self, versions: Iterable[int], reason: str) -> None:
        for version in versions:
            self.stopped.setdefault(version, reason)
            self.muted.add(version)

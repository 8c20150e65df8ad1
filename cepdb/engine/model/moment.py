"""What all the operators of a running net share: the present, the deadlines, and what has been found."""

import heapq
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from cepdb.engine.model.match import Match
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import FOREVER, Key

Expire = Callable[[Any, Any], None]
"""Takes a partition, and whatever it left with its deadline."""


class Limits(NamedTuple):
    tokens: int = 5_000_000
    """That one rule may hold."""
    matches: int = 100_000
    """That one rule may have at one moment."""
    steps: int = 3_000_000
    """That one rule's searches may take over its recent events."""
    withdrawn: Container[int] = ()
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
    timers: list[tuple[int, int, int, str, int, Expire, Any, Any]] = field(default_factory=list)
    undecided: list[Callable[[], None]] = field(default_factory=list)
    """What is to be done once the present moment has given all its candidates."""
    derived: list[tuple[Any, Any, Token, Token]] = field(default_factory=list)
    """The events that the present gave rise to, each after its rank among them and its place, and with `event`."""
    matches: list[Match] = field(default_factory=list)
    stopped: dict[int, str] = field(default_factory=dict)
    """The versions that ran past a limit, with the reason. That is empty if they were withdrawn."""
    meters: dict[int, Any] = field(default_factory=dict)
    """For each version, the one that its joins share."""
    passed_over: int = 0
    """The late events that could not be repaired."""
    has_expired: bool = False
    """Whether a deadline has come since the last save."""
    _tickets: Iterator[int] = field(default_factory=count)

    def wait(self, due: int, rank: int, seq: int, node: str, expire: Expire, partition: Any, subject: Any) -> None:
        """Deadlines of one instant go by rank, then oldest first, however they came to be set."""
        heapq.heappush(self.timers, (due, rank, seq, node, next(self._tickets), expire, partition, subject))

    def before(self, time: int, do: Callable[[], None]) -> None:
        """Do something once all that is earlier than a time has happened, and nothing else has."""
        self.wait(time - 1, FOREVER, 0, "", lambda *_: do(), None, None)

    def cancel(self, operators: Collection[object]) -> None:
        """Forget the deadlines that some operators wait for."""
        if operators:
            self.timers[:] = [timer for timer in self.timers if getattr(timer[5], "__self__", None) not in operators]
            heapq.heapify(self.timers)

    def stop(self, versions: Iterable[int], reason: str) -> None:
        for version in versions:
            self.stopped.setdefault(version, reason)

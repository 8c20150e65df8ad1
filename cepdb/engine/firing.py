"""What all the nodes of a running net share: the present moment, the deadlines, and what has been found."""

from __future__ import annotations

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from cepdb.engine.tokens import Token
from cepdb.engine.values import FOREVER, Key
from cepdb.engine.versions import View
from cepdb.engine.zones import Zones

if TYPE_CHECKING:
    from cepdb.engine.choose import Chooser
    from cepdb.engine.marking import Keyspace, Partition
    from cepdb.engine.report import Match
    from cepdb.engine.sources import Source


class Limits(NamedTuple):
    tokens: int = 5_000_000
    """That one rule may hold."""
    matches: int = 100_000
    """That one rule may have at one moment."""


class Runner:
    """A place or a transition, running for the rule versions that share one view."""

    def __init__(self, node: str, view: View) -> None:
        self.node = node
        self.view = view
        self.versions: list[int] = []


class Holder(Runner, ABC):
    """A node with something of its own in each partition."""

    keyspace: Keyspace
    keep = FOREVER
    """How long after its time a token can be of use."""
    is_track = False

    @abstractmethod
    def dump(self, partition: Partition) -> tuple[Sequence[Token], list[int]]:
        """Its state as tokens, and the deadlines that it waits for."""

    @abstractmethod
    def load(self, partition: Partition, tokens: list[Token]) -> None: ...

    def evict(self, partition: Partition, horizon: int) -> int | None:
        """Drop what nothing after `horizon` can use. If there was any, return until when it was of use."""
        return None

    def size(self, partition: Partition) -> int:
        return 1


class Waiter(Protocol):
    """A transition that waits for deadlines."""

    node: str
    depth: int

    def expire(self, partition: Partition, subject: Any, due: int) -> None: ...


class Step(NamedTuple):
    """One thing that happened to a token, for `cepdb why`."""

    time: int
    key: Key
    what: str
    node: str
    events: tuple[Token, ...]
    detail: Any = None


@dataclass
class Firing:
    zones: Zones
    limits: Limits
    time: int = -FOREVER
    id: int = 0
    """The present moment's stored event, or FOREVER at a deadline."""
    seq: int = 0
    frontier: int = -FOREVER
    """The latest moment so far."""
    decided: int = -FOREVER
    """The latest deadline so far."""
    pruned_until: int | None = None
    timers: list[tuple[int, int, int, int, Waiter, Partition, Any]] = field(default_factory=list)
    derived: list[tuple[Any, Source, Token]] = field(default_factory=list)
    """The events that the present moment gave rise to, each with its rank among them and its place."""
    undecided: list[tuple[Chooser, Partition]] = field(default_factory=list)
    """The policies that have candidates at the present moment."""
    matches: list[Match] = field(default_factory=list)
    stopped: dict[int, str] = field(default_factory=dict)
    """The versions that ran past a limit, with the reason."""
    emptied: set[int] = field(default_factory=set)
    """The buckets that lost a key since the last save."""
    trace: Callable[[Step], None] | None = None
    _tickets: Any = field(default_factory=count)

    def wait(self, due: int, waiter: Waiter, seq: int, partition: Partition, subject: Any = None) -> None:
        """Deadlines of one instant go by depth of composition, then oldest first."""
        heapq.heappush(self.timers, (due, waiter.depth, seq, next(self._tickets), waiter, partition, subject))

    def stop(self, versions: Iterable[int], reason: str) -> None:
        for version in versions:
            self.stopped.setdefault(version, reason)

    def note(self, what: str, node: Runner, key: Key, events: Iterable[Token], detail: Any = None) -> None:
        if self.trace:
            self.trace(Step(self.time, key, what, node.node, tuple(events), detail))

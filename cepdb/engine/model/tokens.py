"""A token is one event. Its colour is its time, its geometry, its zone and the attributes that some rule names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct, field

from cepdb.engine.model.values import FOREVER, find
from cepdb.net.specs import HIDDEN_ATTRIBUTES
from cepdb.space import Geom

OP, PHASE, TYPE, SINCE = (HIDDEN_ATTRIBUTES[name] for name in ("OP", "PHASE", "TYPE", "SINCE"))
CROSSING = "crossing"
"""The name of that link in a fence event's `context`."""

Primitive = tuple[int, int, Geom | None]
"""The time, id and geometry of a stored event."""

by_seq = attrgetter("seq")
by_time = attrgetter("time")
by_id = attrgetter("id")
by_batch = attrgetter("batch")


class Mark(NamedTuple):
    """Where a definition falls in the stream of events."""

    event_id: int = 0
    batch: int = 0
    clock: int | None = None
    settled: int = FOREVER
    """The batch from which the version before the mark no longer runs."""
    sealed: int = 0
    """The batch that brought it. `batch` is that too, but only if later events were detected before it."""

    def precedes(self, event_id: int, batch: int) -> bool:
        return event_id > self.event_id and batch >= self.batch

    def precedes_match(self, events: Sequence[Token], ended: int) -> bool:
        """Whether the match holds an event stored after the mark, or was still to be decided there."""
        if self.clock is None or ended > self.clock:
            return True
        return any(self.precedes(event.id, event.batch) or event.batch >= self.settled for event in events)


@dataclass(eq=False, slots=True)
class Zone:
    """One shape that a zone has had."""

    version: int
    id: int
    name: str
    geom: Geom
    attrs: dict[str, Any]
    created: Mark = Mark()  # noqa: RUF009
    retired: Mark | None = None

    def existed(self, event_id: int, batch: int) -> bool:
        return self.created.precedes(event_id, batch) and not (self.retired and self.retired.precedes(event_id, batch))

    def attribute(self, path: Sequence[str]) -> Any:
        name, *inner = path
        # `z.name` is the zone's name. Another spelling is too, unless an attribute has exactly that one.
        is_name = name == "name" or (name.lower() == "name" and name not in self.attrs)
        value = self.name if is_name else find(self.attrs, name)
        for step in inner:
            value = find(value, step)
        return value


# What is made for each event or match is a Struct, whose constructor is written in C.
class Origin(Struct, gc=False):
    """What tells a fence event, a zone event or a composite event from a stored one."""

    identity: str
    """The same whenever the event is worked out again."""
    start: int
    primitives: tuple[Primitive, ...] | None
    """What a composite event is made of."""
    report: int = 0
    """The `seq` of the event that a fence or a zone relation made it of."""
    alarm: str | None = None
    """The stay that a fence event tells of. It is not saved, since only a match that is made at once has use for it."""


class Token(Struct, eq=False, gc=False):
    time: int
    id: int
    batch: int
    attrs: dict[str, Any]
    geom: Geom | None
    seq: int = 0
    """Its place in the order of events. Two tokens are the same event if this is the same."""
    zone: Zone | None = None
    origin: Origin | None = None
    closed: int = FOREVER
    """The `seq` by which its next ORDER member must have started, once something blocked or replaced it."""
    rivals: list[int] | None = None
    """Under RECENT, the `seq` of each later event of its key that has not replaced it."""
    has_started: bool = False
    """Under CONTINUOUS, whether it was the first event of a match."""
    previous: Token | None = None
    context: dict[str, Any] | None = None
    """Its figures of OVER and AMONG, and the other events that it is linked to. Copies share it: never change it."""

    def derive(self, source: str, zone: Zone | None, alarm: str | None = None) -> Token:
        """The event of its own that a fence or a zone relation makes of this one."""
        before, zone_id = self.origin, zone.id if zone else ""
        if before is None:
            origin = Origin(f"{self.id}:{source}:{zone_id}", self.time, None, self.seq, alarm)
        else:
            origin = Origin(f"{before.identity}:{source}:{zone_id}", before.start, before.primitives, self.seq, alarm)
        token = Token(self.time, self.id, self.batch, self.attrs, self.geom, 0, zone, origin)
        token.previous, token.context = self.previous, self.context
        return token

    @property
    def report(self) -> int:
        return self.origin.report if self.origin else 0

    @property
    def is_composite(self) -> bool:
        return self.origin is not None and self.origin.primitives is not None

    def chain(self) -> list[Token]:
        """Itself, and those that PREV gives."""
        links = (self.previous, *self.context.values()) if self.context else (self.previous,)
        return [self, *(token for link in links if isinstance(link, Token) for token in link.chain())]

    def identity(self) -> str:
        return self.origin.identity if self.origin else str(self.id)

    def primitives(self) -> Sequence[Primitive]:
        if self.origin and self.origin.primitives is not None:
            return self.origin.primitives
        return ((self.time, self.id, self.geom),)


class Group(Token):
    """The events of a repeated variable. Outside aggregates it stands for the last of them."""

    members: list[Token] = field(default_factory=list)

    @classmethod
    def of(cls, members: list[Token]) -> Group:
        last = members[-1]
        fields = last.time, last.id, last.batch, last.attrs, last.geom, last.seq, last.zone, last.origin
        return cls(*fields, previous=last.previous, context=last.context, members=members)


copy: Callable[[Token], Token] = Token.__copy__  # type: ignore[attr-defined]

NOTHING = Token(0, 0, 0, {}, None)
"""What a variable on the unused side of an `||`, or an optional one, is bound to."""

Binding = list[Token]
"""The token in each slot."""


def members(token: Token) -> list[Token]:
    return token.members if type(token) is Group else [] if token is NOTHING else [token]


def first_seq(token: Token) -> int:
    return token.members[0].seq if type(token) is Group else token.seq

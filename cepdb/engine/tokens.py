"""A token is one event. Its colour is its time, its geometry and the attributes that some rule names."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct, field

from cepdb.engine.values import FOREVER
from cepdb.space import Geom

if TYPE_CHECKING:
    from cepdb.engine.zones import Zone

OP = ""
"""The attribute that holds `OP(x)`. No rule can name it."""

Event = tuple[int, int, int, str, dict[str, Any], Geom | None]
"""A stored event: its time, id, batch, type, attributes and geometry."""
Primitive = tuple[int, int, Geom | None]
"""The time, id and geometry of a stored event."""


class Events(NamedTuple):
    """Stored events, as columns."""

    times: Sequence[int] = ()
    ids: Sequence[int] = ()
    batches: Sequence[int] = ()
    types: Sequence[str] = ()
    attrs: Sequence[dict[str, Any]] = ()
    geoms: Sequence[Geom | None] = ()
    ops: Sequence[str | None] = ()
    """What a watch saw done to each row. It may be left empty."""

    @classmethod
    def of(cls, events: Iterable[Event]) -> Events:
        return cls(*zip(*events, strict=True))


# What is made for each event or match is a Struct, whose constructor is written in C.
class Origin(Struct, gc=False):
    """What tells a fence event, a zone event or a composite event from a stored one."""

    identity: str
    """The same whenever the event is worked out again."""
    start: int
    primitives: tuple[Primitive, ...] | None
    """What a composite event is made of."""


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
    note: Any = None
    """Under RECENT, the `seq` of each later event of its key. Under CONTINUOUS, whether it started a report."""

    def copy(self) -> Token:
        return Token(self.time, self.id, self.batch, self.attrs, self.geom, self.seq, self.zone, self.origin)

    def derive(self, source: str, zone: Zone | None) -> Token:
        """The event of its own that a fence or a zone lookup makes of this one."""
        own = self.origin or Origin(str(self.id), self.time, None)
        origin = Origin(f"{own.identity}:{source}:{zone.id if zone else ''}", own.start, own.primitives)
        return Token(self.time, self.id, self.batch, self.attrs, self.geom, 0, zone, origin)

    def identity(self) -> str:
        return self.origin.identity if self.origin else str(self.id)

    def primitives(self) -> Iterable[Primitive]:
        if self.origin and self.origin.primitives is not None:
            return self.origin.primitives
        return ((self.time, self.id, self.geom),)


class Group(Token):
    """The events of a repeated variable. Outside aggregates it stands for the last of them."""

    members: list[Token] = field(default_factory=list)

    @classmethod
    def of(cls, members: list[Token]) -> Group:
        last = members[-1]
        return cls(
            last.time, last.id, last.batch, last.attrs, last.geom, last.seq, last.zone, last.origin, members=members
        )


NOTHING = Token(0, 0, 0, {}, None)
"""What a variable on the unused side of an `||` is bound to."""

Binding = list[Token]
"""The token in each slot."""


def members(token: Token) -> list[Token]:
    return token.members if type(token) is Group else [] if token is NOTHING else [token]


def first_seq(token: Token) -> int:
    return token.members[0].seq if type(token) is Group else token.seq

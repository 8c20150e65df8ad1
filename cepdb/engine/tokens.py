"""A token is one event. Its colour is its time, its geometry and the attributes that some rule names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from cepdb.engine.values import FOREVER
from cepdb.space import Geom

if TYPE_CHECKING:
    from cepdb.engine.zones import Zone

OP = ""
"""The attribute that holds `OP(x)`. No rule can name it."""

Primitive = tuple[int, int, Geom | None]
"""The time, id and geometry of a stored event."""


class Origin(NamedTuple):
    """What tells a fence event, a zone event or a composite event from a stored one."""

    identity: str
    """The same whenever the event is worked out again."""
    start: int
    primitives: tuple[Primitive, ...] | None
    """What a composite event is made of."""


class Token:
    __slots__ = ("attrs", "batch", "closed", "geom", "id", "note", "origin", "seq", "time", "zone")

    def __init__(
        self,
        time: int,
        id: int,
        batch: int,
        attrs: dict[str, Any],
        geom: Geom | None,
        seq: int = 0,
        zone: Zone | None = None,
        origin: Origin | None = None,
    ) -> None:
        self.time = time
        self.id = id
        self.batch = batch
        self.attrs = attrs
        self.geom = geom
        self.seq = seq
        """Its place in the order of events. Two tokens are the same event if this is the same."""
        self.zone = zone
        self.origin = origin
        self.closed = FOREVER
        """The `seq` by which its next ORDER member must have started, once something blocked or replaced it."""
        self.note: Any = None
        """Under RECENT, the `seq` of each later event of its key. Under CONTINUOUS, whether it started a report."""

    def copy(self) -> Token:
        return Token(self.time, self.id, self.batch, self.attrs, self.geom, self.seq, self.zone, self.origin)

    def derive(self, source: str, zone: Zone | None) -> Token:
        """The event of its own that a fence or a zone lookup makes of this one."""
        identity = f"{self.identity()}:{source}:{zone.id if zone else ''}"
        origin = self.origin._replace(identity=identity) if self.origin else Origin(identity, self.time, None)
        return Token(self.time, self.id, self.batch, self.attrs, self.geom, 0, zone, origin)

    def identity(self) -> str:
        return self.origin.identity if self.origin else str(self.id)

    def primitives(self) -> Iterable[Primitive]:
        if self.origin and self.origin.primitives is not None:
            return self.origin.primitives
        return ((self.time, self.id, self.geom),)


class Group(Token):
    """The events of a repeated variable. Outside aggregates it stands for the last of them."""

    __slots__ = ("members",)

    def __init__(self, members: list[Token]) -> None:
        last = members[-1]
        super().__init__(last.time, last.id, last.batch, last.attrs, last.geom, last.seq, last.zone, last.origin)
        self.members = members


NOTHING = Token(0, 0, 0, {}, None)
"""What a variable on the unused side of an `||` is bound to."""

Binding = list[Token]
"""The token in each slot."""


def members(token: Token) -> list[Token]:
    return token.members if isinstance(token, Group) else [] if token is NOTHING else [token]


def first_seq(token: Token) -> int:
    return token.members[0].seq if isinstance(token, Group) else token.seq

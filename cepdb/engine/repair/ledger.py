"""The stored matches, as repair sees them."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from cepdb.engine.model.match import Match, Part
from cepdb.engine.model.values import Key
from cepdb.engine.past import Period


class Recorded(NamedTuple):
    id: int
    version: int
    ended: int
    listed: bool
    parts: Sequence[Part]
    key: Key
    newest_event: int
    phase: str | None
    episode: str | None


class Ledger(Protocol):
    def recorded(
        self, versions: Sequence[int], periods: Sequence[Period], keys: Collection[Key] | None
    ) -> list[Recorded]:
        """Those that were decided in some periods, in the order in which they were stored."""

    def add(self, matches: Sequence[Match]) -> None: ...

    def revise(self, matches: Mapping[int, Match]) -> int:
        """Correct those of some stored matches whose attributes, geometry or start differ. Returns how many did."""

    def retract(self, ids: Sequence[int]) -> None: ...

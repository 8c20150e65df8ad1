"""What repair reads and writes. The worker gives it the database, and tests give it lists."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from cepdb.engine.model.events import Correction, Events
from cepdb.engine.model.match import Match, Part
from cepdb.engine.model.values import Key
from cepdb.engine.run.stored import Stored

EVERY_KEY: Key = object()
"""In place of a key: all of a family's."""
Period = tuple[int, int]
"""From one time up to but not another."""
KeyedBy = Mapping[str, set[str | None]]
"""For each type, the attributes whose value begins an event's key. None where a rule wants every event."""


class History(Protocol):
    """The log."""

    @property
    def earliest(self) -> int | None:
        """The time of the earliest event."""

    def events(self, keyed_by: KeyedBy, periods: Mapping[Key, Sequence[Period]]) -> Iterable[Events]:
        """In order and in pieces, at least the events of some types that each key, or EVERY_KEY, has in its periods."""

    def attributes(self, event_ids: Collection[int]) -> Mapping[int, dict[str, Any]]: ...

    def corrections(self, batch: int) -> Iterable[Correction]:
        """Those of which the batches from one on tell, or will."""

    def time_after(self, start: int, least: int, warming_from: int) -> int:
        """When the log has `least` events since `start`, and a few times those since `warming_from`. Else FOREVER."""


class Around(NamedTuple):
    """The parts of a key's last snapshot before some time, and of its first from then on."""

    before: list[Stored]
    after: list[Stored]


class SnapshotStore(Protocol):
    """It takes a snapshot to be of some versions if it names any of them."""

    def around(self, versions: Sequence[int], asked: Sequence[tuple[Key, int]]) -> Sequence[Around]: ...

    def keys(self, versions: Sequence[int]) -> Collection[Key]: ...

    def remove(self, versions: Sequence[int], periods: Sequence[tuple[Key, int, int]]) -> None:
        """Those of each key that ended in a period."""

    def add(self, snapshots: Sequence[Stored]) -> None: ...


class Recorded(NamedTuple):
    id: int
    version: int
    started: int
    ended: int
    parts: Sequence[Part]
    key: Key
    phase: str | None
    episode: str | None
    alarm: str | None
    found_as: str | None

    @property
    def name(self) -> str | None:
        """The engine's for its episode."""
        return self.found_as or self.episode


class Cause(NamedTuple):
    """That of a retraction or a revision."""

    kind: Literal["late", "correction", "recompute", "replay"]
    event_ids: list[int]


class Revision(NamedTuple):
    match: Match
    cause: Cause


class Ledger(Protocol):
    """The stored matches."""

    def recorded(
        self, versions: Sequence[int], periods: Sequence[Period], keys: Collection[Key] | None
    ) -> list[Recorded]:
        """Those that were decided in some periods, in the order in which they were stored."""

    def of_episodes(self, names: Collection[str]) -> list[Recorded]:
        """All the reports of each episode that has one of some names, or of which a report was found as one."""

    def load(self, ids: Sequence[int]) -> list[Match]:
        """Without their calls."""

    def add(self, matches: Sequence[Match]) -> None:
        """An end inherits the `episode` of a stored report that was found under its name."""

    def revise(self, revisions: Mapping[int, Revision]) -> None:
        """Make some stored matches into these, where they differ. Nothing is called again."""

    def retract(self, causes: Mapping[int, Cause]) -> None: ...


class Stores(NamedTuple):
    history: History
    snapshots: SnapshotStore
    ledger: Ledger

"""What a replay reads, and what it and an operator ask of each other."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, Protocol

from cepdb.engine.model.tokens import Events
from cepdb.engine.model.values import SECOND, Key

_NEAREST = 60 * SECOND
_FURTHER = 8


class _Keys(Enum):
    EVERY = "every key"


EVERY_KEY = _Keys.EVERY

Period = tuple[int, int]
"""From one time up to but not another."""
KeyedBy = Mapping[str, set[str | None]]
"""For each type, the attributes whose value begins an event's key. None where a rule wants every event."""


class Memory(NamedTuple):
    """What a stored match keeps for replay."""

    time: int
    key: Key
    kept: dict[str, Any]


class History(Protocol):
    @property
    def earliest(self) -> int | None:
        """The time of the earliest event."""

    def events(self, keyed_by: KeyedBy, periods: Mapping[Key, Sequence[Period]]) -> Iterable[Events]:
        """In order and in pieces, at least the events of some types that each key, or EVERY_KEY, has in its periods."""

    def memories(self, versions: Sequence[int], period: Period, keys: Collection[Key] | None) -> Iterable[Memory]:
        """Those of the matches that were decided in a period, oldest first."""

    def landmarks(
        self, version: int, asked: Sequence[tuple[Key, int]]
    ) -> Sequence[tuple[Memory | None, Memory | None]]:
        """For each key and time, the last landmark before it, and the first from then on."""

    def keys_with_landmarks(self, version: int) -> Collection[Key]: ...

    def attributes(self, event_ids: Collection[int]) -> Mapping[int, dict[str, Any]]: ...


class Question(NamedTuple):
    """A replay's, to an operator that has no window, about one key or EVERY_KEY."""

    key: Key
    time: int
    limit: int
    """The answer need not go past this. Looking back, retention has removed the events up to here."""
    effort: int
    """How often the key was tried in vain."""
    late_from: int

    @property
    def distance(self) -> int:
        """How far to look, for lack of knowledge."""
        return int(_NEAREST * _FURTHER**self.effort)


class Anchor:
    """The answer: a time by which an operator's state should not depend on what came before. The replay shows if so.

    Looking back, its input is needed from `time`. Looking ahead, its output may differ up to `time`.
    """

    def __init__(self, time: int, is_last: bool = False, needs_from: int | None = None) -> None:
        self.time = time
        self.is_last = is_last
        """Whether more effort would be no use."""
        self.needs_from = time if needs_from is None else needs_from
        """Looking back, from when none of its input may have been removed."""
        self.unsure: set[Key] = set()
        """The keys for which it does not hold, or not yet."""

    def watch(self) -> None:
        """The replay will use it, and is about to begin."""


class Past(Protocol):
    """A replay, as its operators see it."""

    history: History

    @property
    def keys(self) -> Collection[Key] | None:
        """Those that it replays, unless it replays all."""

    @property
    def begin(self) -> int:
        """The time of the first events that it reads."""

    def starts(self, operator: Any) -> Mapping[Key, int]:
        """For each key, or for EVERY_KEY, from when an operator's output must be right."""

    def beginnings(self, operator: Any, key: Key) -> Mapping[Key, int] | None:
        """The time of the first event of a key, or of each for EVERY_KEY. None if that is not known."""

    def extent(self, operator: Any) -> int:
        """That of the operator's counterpart in the running engine, or -1."""

    def live(self, operator: Any, key: Key) -> Sequence[Any]:
        """What the operator's counterpart in the running engine would save for a key."""

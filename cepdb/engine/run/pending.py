"""The repairs that a family is waiting for.

A late event is left out of the running net until it is replayed. If the key's tokens would owe nothing to it, the key
goes on being detected. Otherwise the key is *suspended*: its newer events wait too, so that it reports nothing that
would have to be retracted.

A version is *behind* when all its keys must be replayed: it is new, or was stopped, or the clock was set back. It
reports nothing until it has caught up, and the others go on.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cepdb.engine.model.values import Key


class Behind(NamedTuple):
    state_from: int
    """From what time its state must be worked out again."""
    results_from: int
    """And from what time its stored matches may be wrong. Before that, a replay leaves them alone."""

    def merged(self, other: "Behind | None") -> "Behind":
        return Behind(*map(min, self, other)) if other else self

    @staticmethod
    def merge(*maps: "Mapping[int, Behind]") -> "dict[int, Behind]":
        """Each version from the earliest times that any of some maps has for it."""
        found: dict[int, Behind] = {}
        for behind in maps:
            found |= {version: times.merged(found.get(version)) for version, times in behind.items()}
        return found


class Suspension(NamedTuple):
    since: int
    """The key's events from this time on may have been held back."""
    seen: tuple[int, int]
    """The position after which its partition has the state that it has."""


@dataclass(eq=False)
class Pending:
    late: dict[Key, set[int]] = field(default_factory=dict)
    """For each key, the times from which it must be replayed."""
    origins: dict[Key, int] = field(default_factory=dict)
    """For each key whose replay has not found the end of an effect yet, when that effect began."""
    suspended: dict[Key, Suspension] = field(default_factory=dict)
    behind: dict[int, Behind] = field(default_factory=dict)
    """By version."""
    pruned_until: int | None = None
    """What retention had removed when the first late event came. It removes no more while a repair is pending."""

    def __bool__(self) -> bool:
        return bool(self.late or self.behind)

    def by_version(self, versions: Iterable[int]) -> dict[int, Behind]:
        """What would put the family's versions right if its late keys were not known."""
        if not self.late:
            return dict(self.behind)
        earliest = min(map(min, self.late.values()))
        return {version: Behind(earliest, earliest).merged(self.behind.get(version)) for version in versions}

"""What awaits repair in a family.

A late event is left out of the running net until it is replayed. If the key's tokens would owe nothing to it, the key
goes on being detected. Otherwise the key is *spoiled*: its tokens are dropped and its newer events wait too, so that
it reports nothing that would have to be retracted.
"""

from dataclasses import dataclass, field

from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.operator import Operator


@dataclass(eq=False)
class Arrears:
    late: dict[Key, set[int]] = field(default_factory=dict)
    """For each key, the times of its late events. Of those since it was spoiled, only the first is listed."""
    spoiled: dict[Key, int] = field(default_factory=dict)
    """For each spoiled key, from what time."""
    whole: int = FOREVER
    """From what time every key must be replayed."""
    kept: set[Operator] | None = None
    """If that is for new rule versions: the operators whose state is right already."""
    knows_beginnings: bool = True
    """Whether each key's `first` is known. It is not, if the version before had no need to keep it."""
    is_recovered: bool = False
    """Whether an earlier run may have repaired the stored matches, which then say nothing of what the tokens lack."""

    def __bool__(self) -> bool:
        return bool(self.late) or self.whole < FOREVER

    def earliest(self) -> int:
        return min(self.whole, min(map(min, self.late.values()), default=FOREVER))

    def spoil(self, key: Key, time: int) -> None:
        self.spoiled[key] = time
        self.late[key] = {earlier for earlier in self.late[key] if earlier <= time}

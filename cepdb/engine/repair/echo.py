"""Where the effect of a late event ends, for operators that remember.

A replay can start anywhere from a window of events and the stored memories. So once a key has decided just what it
decided before for that long, it is on its old course again, and all that follows is right already.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from cepdb.engine.model.match import Match
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.past import Anchor, History


class Echo(Anchor):
    """An anchor that holds if a key's memories from `since` to `time` come out as they are stored."""

    def __init__(self, key: Key, since: int, time: int) -> None:
        super().__init__(time)
        self.key, self.since = key, since
        self._balance: Counter[object] = Counter()

    def count(self, version: int, time: int, memory: object, change: int) -> None:
        if self.since <= time <= self.time:
            entry = version, time, msgspec.json.encode(memory, order="sorted")
            self._balance[entry] += change
            if not self._balance[entry]:
                del self._balance[entry]
            self.unsure = {self.key} if self._balance else set()


def expect(echoes: Mapping[Key, Echo], versions: Sequence[Version], history: History) -> None:
    """Count the stored memories, before any is repaired."""
    period = min(echo.since for echo in echoes.values()), max(echo.time for echo in echoes.values()) + 1
    for version in versions:
        for time, key, kept in history.memories([version.id], period, echoes.keys()):
            echoes[key].count(version.id, time, kept, 1)


def hear(echoes: Mapping[Key, Echo], found: Iterable[Match]) -> None:
    for match in found:
        if match.memory and (echo := echoes.get(match.key)):
            echo.count(match.version, match.ended, match.memory, -1)


def last_takeover(versions: Iterable[Version]) -> int:
    """Up to this time, some memories are those of earlier versions, which a replay does not give again."""
    return max((v.after.clock for v in versions if v.after and v.after.clock is not None), default=-FOREVER)

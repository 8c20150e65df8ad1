"""The tokens of one place under one key, oldest first, with indexes that are built once they pay."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Any, Protocol

from cepdb.engine.model.tokens import Token, by_seq
from cepdb.engine.model.values import Key
from cepdb.space import Grid, Space

GONE = -1
"""The `closed` of a token that left its shelf. An index may still list it."""
SMALL = 16
"""A shelf of up to this many tokens is quicker to scan than to index."""


class Index(Protocol):
    def add(self, token: Token) -> None: ...

    def find(self, value: Any) -> list[Token]:
        """Oldest first, at least all the tokens that a test against `value` can pass."""


IndexMaker = Callable[[], Index]


class HashIndex:
    def __init__(self, key_of: Callable[[Token], Key]) -> None:
        self._key_of = key_of
        self._tokens: dict[Key, list[Token]] = {}

    def add(self, token: Token) -> None:
        self._tokens.setdefault(self._key_of(token), []).append(token)

    def find(self, value: Key) -> list[Token]:
        return self._tokens.get(value, [])


class GridIndex:
    def __init__(self, space: Space, metres: float) -> None:
        self._grid = Grid[Token](space, metres)

    def add(self, token: Token) -> None:
        if token.geom is not None:
            self._grid.add(token.geom, token)

    def find(self, value: Any) -> list[Token]:
        found = [] if value is None else self._grid.around(value)
        if len(found) > 1:  # The keyword is slow.
            found.sort(key=by_seq)
        return found


class Shelf(list[Token]):
    # Defaults, since most shelves never need their own, and one is made for most keys.
    __slots__ = ("__dict__",)
    indexes: dict[IndexMaker, Index] | None = None
    removed = 0
    tidy_at = 0
    """The length at which closed tokens are next looked over."""

    def find(self, make: IndexMaker, value: Any) -> list[Token]:
        """The tokens that an index offers for a value, or all if they are few."""
        if len(self) <= SMALL:
            return self
        if self.indexes is None:
            self.indexes = {}
        index = self.indexes.get(make)
        if index is None:
            index = self.indexes[make] = make()
            for token in self:
                index.add(token)
        return index.find(value)

    def get(self, seq: int) -> Token | None:
        # It can be no further from the end than its `seq` is, and is just there if every event since was held.
        position = max(0, len(self) - 1 - (self[-1].seq - seq))
        if position < len(self) and self[position].seq != seq:
            position = bisect_left(self, seq, position, key=by_seq)
        return self[position] if position < len(self) and self[position].seq == seq else None

    def first_after(self, seq: int) -> Token | None:
        position = bisect_right(self, seq, key=by_seq)
        return self[position] if position < len(self) else None

    def discard(self, token: Token) -> None:
        """Remove one of a private place's tokens."""
        del self[bisect_left(self, token.seq, key=by_seq)]
        token.closed = GONE
        self.removed += 1
        if self.removed > len(self):
            self.indexes, self.removed = None, 0

    def drop_first(self, count: int, keep_indexes: bool = False) -> None:
        """A search passes over expired tokens by their time, so an index that only serves searches may keep some."""
        del self[:count]
        self.removed += count
        if not keep_indexes or self.removed > 3 * len(self):
            self.indexes, self.removed = None, 0

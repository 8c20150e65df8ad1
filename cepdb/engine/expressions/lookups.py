"""Reference data through time. An event is judged against the rows of the moment it was stored."""

from collections.abc import Iterable, Mapping
from typing import Any

from cepdb.engine.model.tokens import Mark
from cepdb.engine.model.values import Key, exact_key, find

Row = tuple[Any, ...]
_History = tuple[Any, ...]
"""From when a key has had its row, the history before that or None, and the row's values. It has none if deleted."""


class Lookup:
    """One table, with only the columns that rules read. So a change to any other costs nothing."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.columns = sorted(columns)
        self._keys: dict[Key, _History | None] = {}

    def clear(self) -> None:
        self._keys.clear()

    def share(self, other: "Lookup") -> None:
        """From now on have the very rows of one with the same columns."""
        self._keys = other._keys

    def put(self, key: Any, row: Mapping[str, Any] | None, mark: Mark) -> bool:
        """Give a key a row, or none, for the events after a mark. A key's changes must come in order.

        Returns whether that differs from what it had.
        """
        values = () if row is None else (True, *[find(row, column) for column in self.columns])
        before = self._keys.get(key := exact_key(key))
        if before and before[0] == mark:  # No event can have met that row.
            before = self._keys[key] = before[1]
        # repr tells 1 from True, which == does not.
        if key is not None and (values != (known := before[2:] if before else ()) or repr(values) != repr(known)):
            self._keys[key] = (mark, before, *values)
            return True
        return False

    def row(self, key: Any, event_id: int, batch: int) -> Row | None:
        """Its columns are at `position`."""
        history = self._keys.get(key if type(key) is int else exact_key(key))
        while history is not None and not history[0].precedes(event_id, batch):
            history = history[1]
        return history if history is not None and len(history) > 2 else None

    def position(self, column: str) -> int:
        return 3 + self.columns.index(column)

"""Dates that are written as text, read alike in every piece of a table."""

from collections.abc import Callable, Iterable
from typing import Any

from cepdb.files.kinds import Kinds
from cepdb.files.source import Origin
from cepdb.files.times import TimeReader
from cepdb.files.unclear import DateOrder


class Dates:
    """What the pieces share. Alone, a piece with only `02/01/2024` could not tell the day from the month."""

    def __init__(self, all_values: Callable[[str], Iterable[Any]]) -> None:
        self.all_values = all_values
        """Reads a column of the whole table."""
        self.orders: dict[str, DateOrder] = {}
        self.firsts: dict[str, list[Any]] = {}
        """For each column of dates, the order of their numbers and its first values."""


class PieceKinds(Kinds):
    def __init__(self, origin: Origin, dates: Dates) -> None:
        super().__init__(origin, lambda name: dates.all_values(name))
        self._orders, self._firsts = dates.orders, dates.firsts

    def reader(self, name: str, values: Iterable[Any]) -> TimeReader | None:
        return self._new_reader(name, self._firsts[name]) if name in self._orders else super().reader(name, values)

    def _new_reader(self, name: str, first: list[Any]) -> TimeReader:
        reader = super()._new_reader(name, first)
        reader._order = self._orders.setdefault(name, reader._order)
        return reader

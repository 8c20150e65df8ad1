"""The partners of each event in a distance join, found for a whole batch at once.

Most events are near nothing, and so need no search at all. Where a batch does not suit this, the shelf's grid serves.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from cepdb.engine.model.columns import comparable
from cepdb.engine.model.tokens import Binding, Token, by_time
from cepdb.engine.model.values import FLOAT_ERROR
from cepdb.engine.operators.probes import Probe
from cepdb.engine.operators.source import TypeSource
from cepdb.engine.state.shelf import SMALL, Shelf
from cepdb.net.specs import Expression
from cepdb.space import Space
from cepdb.space.arrays import Floats
from cepdb.space.pairs import pairs_near

_FEWEST = 100
"""The events that make a batch worth it."""
_HELD_FOR_EACH, _PAIRS_FOR_EACH = 10, 50
"""With more tokens held, or more pairs, for each event than this, the grid is quicker or takes less memory."""

Unequal = tuple[str, str, Expression]
"""The attributes of an event and of its partner that a test wants to differ, and that test."""


@dataclass
class _Table:
    """The tokens that have a position, and their columns."""

    tokens: list[Token]
    points: Floats
    """A row each for x, y and time."""
    values: dict[str, Any]

    @classmethod
    def of(cls, tokens: list[Token], names: Iterable[str]) -> "_Table | None":
        """None if a position is not a point."""
        geoms: list[Any] = [token.geom for token in tokens]
        kinds = set(map(type, geoms))
        if type(None) in kinds:
            return cls.of([token for token in tokens if token.geom is not None], names)
        if kinds - {tuple}:
            return None
        places = np.fromiter(chain.from_iterable(geoms), np.float64, 2 * len(geoms)).reshape(-1, 2)
        times = np.fromiter(map(by_time, tokens), np.int64, len(tokens))
        values = {name: comparable([token.attrs.get(name) for token in tokens]) for name in names}
        return cls(tokens, np.array([*places.T, times]), values)

    def ending_with(self, tokens: list[Token]) -> "_Table | None":
        """Its last rows, if they are those of these tokens."""
        start = len(self.tokens) - len(tokens)
        if not tokens or self.tokens[start:] != tokens:
            return None
        return _Table(tokens, self.points[:, start:], {name: column[start:] for name, column in self.values.items()})

    def plus(self, other: "_Table") -> "_Table":
        values = {name: np.concatenate([column, other.values[name]]) for name, column in self.values.items()}
        return _Table(self.tokens + other.tokens, np.hstack([self.points, other.points]), values)


class Partners:
    """Those that one place holds for each event of a type. Both have only stored events."""

    def __init__(
        self, grid: Probe, space: Space, sources: tuple[TypeSource, TypeSource], keep: int, unequal: Sequence[Unequal]
    ) -> None:
        assert grid.near
        self._make, self._metres = grid.make, grid.near.metres
        self._space = space
        self.arriving, self._held = sources
        self.arriving.keeps_batch = self._held.keeps_batch = True
        self._keep = keep
        self._unequal = [(own, other) for own, other, _ in unequal]
        self.question = (sources, self._metres, self._unequal)
        """Searches of one place for which this is the same can share the answers."""
        self.batch: list[Token] | None = None
        self.found: dict[Token, list[Token]] | None = None
        """The events of that batch that have any, or None where the shelf's grid serves."""
        self.is_wanted = True
        """False while a sieve puts tokens back, since those are not the batch's own."""
        self._others = _Table([], np.empty((3, 0)), {})
        """Those among which partners were last looked for. The place usually holds the last of them still."""

    def find(self, shelf: Shelf | None, first: Token) -> None:
        """For the present batch from one event on, as soon as the place holds enough for that to pay."""
        self.found = None
        if shelf is not None and len(shelf) > SMALL and self.is_wanted:
            self.batch, self.found = self.arriving.batch, self._pair(shelf, first)
            if self.found is not None and shelf.indexes:
                shelf.indexes.pop(self._make, None)  # So that holding a token need not file it.

    def _pair(self, shelf: Shelf, first: Token) -> dict[Token, list[Token]] | None:
        arriving = _from(first, self.arriving.batch)
        oldest = bisect_left(shelf, first.time - self._keep, key=by_time)
        if len(arriving) < _FEWEST or len(shelf) - oldest > _HELD_FOR_EACH * len(arriving):
            return None
        names, is_self_join = {*chain(*self._unequal)}, self._held is self.arriving
        held = shelf[oldest:]
        probes = _Table.of(arriving, names)
        earlier = self._others.ending_with(held) or _Table.of(held, names)
        later = probes if is_self_join else _Table.of(_from(first, self._held.batch), names)
        if not (probes and earlier and later):
            return None
        others = self._others = earlier.plus(later)
        if not others.tokens or not probes.tokens:
            return {}
        duration, most = self._keep + FLOAT_ERROR, _PAIRS_FOR_EACH * len(arriving)
        if (pairs := pairs_near(self._space, self._metres, probes.points, others.points, duration, most)) is None:
            return None
        i, j = pairs
        if is_self_join:
            is_earlier = j < i + len(earlier.tokens)
            i, j = i[is_earlier], j[is_earlier]
        for own, other in self._unequal:
            # What Python finds equal, `!=` and `<` never find different. The join's own tests have the last word.
            differ = probes.values[own][i] != others.values[other][j]
            i, j = i[differ], j[differ]
        numbered = np.sort(i * len(others.tokens) + j)
        i, j = np.divmod(numbered[np.diff(numbered, prepend=-1) > 0], len(others.tokens))  # Once each.
        partners: dict[Token, list[Token]] = {}
        for probe, partner in zip(i.tolist(), j.tolist(), strict=True):
            partners.setdefault(probes.tokens[probe], []).append(others.tokens[partner])
        return partners


class Pairing(Probe):
    """Stands in for the grid probe from an event that has just arrived."""

    def __init__(self, grid: Probe, partners: Partners, unequal: Sequence[Unequal]) -> None:
        assert grid.near
        super().__init__(grid.make, grid.value, [*(test for _, _, test in unequal), *grid.tests], grid.near)
        self._anchor, self._partners = grid.near.slot, partners

    def find(self, shelf: Shelf, binding: Binding) -> list[Token]:
        if (found := self._partners.found) is None:
            return shelf.find(self.make, binding[self._anchor].geom)
        # A partner from this batch may have failed its place's tests, and a place may hold a copy.
        return [own for token in found[binding[self._anchor]] if (own := shelf.get(token.seq))]


def unequal_attributes(tests: Sequence[Expression], slot: int, other: int) -> list[Unequal]:
    found = []
    for test in tests:
        op, _, *sides = test
        if op in ("!=", "<") and all(side[0] == "attr" and len(side[1]) == 1 for side in sides):
            names = {side[2][1]: side[1][0] for side in sides if side[2][0] == "var"}
            if names.keys() == {slot, other}:
                found.append((names[slot], names[other], test))
    return found


def _from(first: Token, batch: list[Token]) -> list[Token]:
    """The events of a batch from the one being detected on. Those still to come have no `seq`."""
    return batch[bisect_left(batch, True, key=lambda token: not token.seq or token is first) :]

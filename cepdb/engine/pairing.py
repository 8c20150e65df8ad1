"""The partners of each event in a distance join, found for a whole batch at once.

Most events are near nothing, and so need no search at all. Where a batch does not suit this, the shelf's grid serves.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from cepdb.engine.probes import Probe
from cepdb.engine.shelf import SMALL, Shelf, by_time
from cepdb.engine.sources import Source
from cepdb.engine.tokens import Binding, Token
from cepdb.net import Json
from cepdb.space import Space
from cepdb.space.arrays import Floats
from cepdb.space.pairs import pairs_near

_FEWEST = 100
"""The events that make a batch worth it."""
_HELD_FOR_EACH, _PAIRS_FOR_EACH = 10, 50
"""With more tokens held, or more pairs, for each event than this, the grid is quicker or takes less memory."""
_ROUNDING = 1000
"""More microseconds than a time can lose as a float."""


class Pairing(Probe):
    """Stands in for the grid probe from an event that has just arrived. Both places hold only stored events."""

    def __init__(
        self, grid: Probe, space: Space, sources: tuple[Source, Source], keep: int, unequal: Sequence[tuple[str, str]]
    ) -> None:
        self.make, self.value, self.near = grid.make, grid.value, grid.near
        self._space = space
        self._arriving, self._held = sources
        self._keep = keep
        self._unequal = unequal
        """The attributes of an event and of its partner that a test wants to differ."""
        self._batch: list[Token] | None = None
        self._partners: dict[Token, list[Token]] | None = None

    def may_match(self, shelf: Shelf | None, token: Token) -> bool:
        if self._batch is not self._arriving.batch:
            self._partners = None
            if shelf is None or len(shelf) <= SMALL:
                return True
            self._batch, self._partners = self._arriving.batch, self._pair(shelf, token)
            if self._partners is not None and shelf.indexes:
                shelf.indexes.pop(self.make, None)  # So that holding a token need not file it.
        return self._partners is None or token in self._partners

    def find(self, shelf: Shelf, binding: Binding) -> list[Token]:
        if self._partners is None:
            return super().find(shelf, binding)
        assert self.near
        # A partner from this batch may have failed its place's tests, and a place may hold a copy.
        return [own for token in self._partners[binding[self.near.slot]] if (own := shelf.get(token.seq))]

    def _pair(self, shelf: Shelf, first: Token) -> dict[Token, list[Token]] | None:
        assert self.near
        probes = _from(first, self._arriving.batch)
        oldest = bisect_left(shelf, first.time - self._keep, key=by_time)
        if len(probes) < _FEWEST or len(shelf) - oldest > _HELD_FOR_EACH * len(probes):
            return None
        held = [token for token in shelf[oldest:] if token.geom is not None]
        # The probes come last, so that a join of a type with itself reads them once.
        tokens = held + ([] if self._held is self._arriving else _from(first, self._held.batch)) + probes
        first_probe = len(tokens) - len(probes)
        if (points := _points(tokens)) is None:
            return None
        duration, most = self._keep + _ROUNDING, _PAIRS_FOR_EACH * len(probes)
        others = points if self._held is self._arriving else points[:, :first_probe]
        if not others.size:
            return {}
        pairs = pairs_near(self._space, self.near.metres, points[:, first_probe:], others, duration, most)
        if pairs is None:
            return None
        i, j = pairs[0] + first_probe, pairs[1]
        i, j = i[j < i], j[j < i]
        values = {name: _values(tokens, name) for name in {*chain(*self._unequal)}}
        for own, other in self._unequal:
            # What Python finds equal, `!=` never finds different. The join's own tests have the last word.
            differ = values[own][i] != values[other][j]
            i, j = i[differ], j[differ]
        partners: dict[Token, list[Token]] = {}
        for probe, partner in zip(i.tolist(), j.tolist(), strict=True):
            partners.setdefault(tokens[probe], []).append(tokens[partner])
        return partners


def unequal_attributes(tests: Sequence[Json], slot: int, other: int) -> list[tuple[str, str]]:
    found = []
    for op, _, *sides in tests:
        if op == "!=" and all(side[0] == "attr" and len(side[1]) == 1 for side in sides):
            names = {side[2][1]: side[1][0] for side in sides if side[2][0] == "var"}
            if names.keys() == {slot, other}:
                found.append((names[slot], names[other]))
    return found


def _from(first: Token, batch: list[Token]) -> list[Token]:
    """The events that have a position, from the one being detected on."""
    return [token for token in batch if (not token.seq or token is first) and token.geom is not None]


def _points(tokens: list[Token]) -> Floats | None:
    """A row each for x, y and time, or None unless all are points."""
    geoms: list[Any] = [token.geom for token in tokens]
    if set(map(type, geoms)) != {tuple}:
        return None
    places = np.fromiter(chain.from_iterable(geoms), np.float64, 2 * len(geoms)).reshape(-1, 2)
    return np.array([*places.T, np.fromiter([token.time for token in tokens], np.int64, len(tokens))])


def _values(tokens: list[Token], name: str) -> Any:
    return np.fromiter([token.attrs.get(name) for token in tokens], object, len(tokens))

"""Where, on the way from a track's last report, a fence event happened."""

from __future__ import annotations

from functools import cached_property, lru_cache

from cepdb.engine.expressions.zones import Distance, Radius
from cepdb.engine.model.tokens import Token, Zone
from cepdb.space import Geom, Space, ways

_DIGITS = 9
"""Of a share. Zones that have a border in common are met at once, whatever rounding makes of it."""


class Passage:
    """Passages sort in the order of travel. Most reports give only one, so the geometry waits until it is needed."""

    def __init__(self, space: Space, last: Token, report: Token, zone: Zone, radius: Distance, leaves: bool) -> None:
        self._space, self._last, self._report = space, last, report
        self._zone, self._radius, self._leaves = zone, radius, leaves

    @cached_property
    def share(self) -> float | None:
        """How much of the way is done when it first meets the zone, or last leaves it. None if it never does."""
        space, start, end = self._space, self._last.geom, self._report.geom
        radius = self._radius.of(self._zone) if isinstance(self._radius, Radius) else self._radius
        shape = _widened(space, self._zone.geom, radius) if radius else self._zone.geom
        if self._last is self._report or start is None or end is None or shape is None:
            return None
        start, end = space.centroid(start), space.centroid(end)
        if met := ways.meeting(space, start, end, shape):
            return met[self._leaves]
        # A widened zone is drawn with straight sides, so a way that only grazes it may pass outside those.
        if not radius or not space.near(space.line(start, end), self._zone.geom, radius):
            return None
        steps = [step / 100 for step in range(101)]
        return min(steps, key=lambda share: space.distance(ways.between(space, start, end, share), self._zone.geom))

    def event(self) -> Token | None:
        """What CROSSING gives. It has the report's attributes."""
        space, last, report = self._space, self._last, self._report
        if self.share is None or last.geom is None or report.geom is None:
            return None
        place = ways.between(space, space.centroid(last.geom), space.centroid(report.geom), self.share)
        time = last.time + round(self.share * (report.time - last.time))
        return Token(time, report.id, report.batch, report.attrs, place, report.seq)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Passage):
            return False
        is_same = self._zone is other._zone and self._radius == other._radius and self._way == other._way
        return is_same or self._rank == other._rank

    def __lt__(self, other: Passage) -> bool:
        return self._rank < other._rank

    @property
    def _way(self) -> tuple[int, int]:
        return self._last.seq, self._report.seq

    @property
    def _rank(self) -> float:
        """An EXIT from a margin left the zone itself before this way began."""
        return (-1.0 if self._leaves else 2.0) if self.share is None else round(self.share, _DIGITS)


@lru_cache(maxsize=1024)
def _widened(space: Space, shape: Geom, metres: float) -> Geom | None:
    return space.buffer(shape, metres)

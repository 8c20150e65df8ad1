"""Where, on the way from a track's last report, a fence event happened."""

from __future__ import annotations

from functools import cached_property, lru_cache

from msgspec import Struct

from cepdb.engine.expressions.zones import Distance, Radius
from cepdb.engine.model.tokens import Token, Zone
from cepdb.space import Geom, Space, ways

_DIGITS = 9
"""Of a share. Zones that have a border in common are met at once, whatever rounding makes of it."""


class Passage(Struct, eq=False, dict=True):
    """Passages sort in the order of travel. Most reports give only one, so the geometry waits until it is needed."""

    space: Space
    last: Token
    report: Token
    zone: Zone
    radius: Distance
    leaves: bool

    @cached_property
    def share(self) -> float | None:
        """How much of the way is done when it first meets the zone, or last leaves it. None if it never does."""
        space, start, end = self.space, self.last.geom, self.report.geom
        radius = self.radius.of(self.zone) if isinstance(self.radius, Radius) else self.radius
        shape = _widened(space, self.zone.geom, radius) if radius else self.zone.geom
        if self.last is self.report or start is None or end is None or shape is None:
            return None
        start, end = space.centroid(start), space.centroid(end)
        if met := ways.meeting(space, start, end, shape):
            return met[self.leaves]
        # A widened zone is drawn with straight sides, so a way that only grazes it may pass outside those.
        if not radius or not space.near(space.line(start, end), self.zone.geom, radius):
            return None
        steps = [step / 100 for step in range(101)]
        return min(steps, key=lambda share: space.distance(ways.between(space, start, end, share), self.zone.geom))

    def event(self) -> Token | None:
        """What CROSSING gives. It has the report's attributes."""
        space, last, report = self.space, self.last, self.report
        if self.share is None or last.geom is None or report.geom is None:
            return None
        place = ways.between(space, space.centroid(last.geom), space.centroid(report.geom), self.share)
        time = last.time + round(self.share * (report.time - last.time))
        return Token(time, report.id, report.batch, report.attrs, place, report.seq)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Passage):
            return False
        is_same = self.zone is other.zone and self.radius == other.radius and self._way == other._way
        return is_same or self._rank == other._rank

    def __lt__(self, other: Passage) -> bool:
        return self._rank < other._rank

    @property
    def _way(self) -> tuple[int, int]:
        return self.last.seq, self.report.seq

    @property
    def _rank(self) -> float:
        """An EXIT from a margin left the zone itself before this way began."""
        return (-1.0 if self.leaves else 2.0) if self.share is None else round(self.share, _DIGITS)


@lru_cache(maxsize=1024)
def _widened(space: Space, shape: Geom, metres: float) -> Geom | None:
    return space.buffer(shape, metres)

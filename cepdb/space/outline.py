"""The shortest distance on the spheroid between two sets of edges that are straight in longitude and latitude.

No projection keeps both such edges and distances true, so the search uses geodesics throughout: a tree of discs
rules out most pairs of edges, and Newton's method finds the nearest point on the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.space.arrays import Floats, Indices
from cepdb.space.geodesy import LONGEST_DEGREE, degree_lengths, geod

# In degrees. Two edges this short bend so little that they are nearest at an end of one, to about 0.01%.
_LONGEST_EDGE = 0.5
_FAN_OUT = 8
_MOST_ROOTS = 32
_NEWTON_STEPS = 4
# A group of edges is passed over if it could shorten the distance by no more than this share.
_TOLERANCE = 1e-4


class _Discs(NamedTuple):
    """One level of the tree. Each centre lies on the outline, so a distance between centres is an upper bound."""

    centres: Floats
    radii: Floats

    def parents(self) -> "_Discs":
        firsts = np.arange(0, len(self.radii), _FAN_OUT)
        centres = self.centres[np.minimum(firsts + _FAN_OUT // 2, len(self.radii) - 1)]
        reaches = _geodesics(centres[np.arange(len(self.radii)) // _FAN_OUT], self.centres)[1] + self.radii
        return _Discs(centres, np.maximum.reduceat(reaches, firsts))


class Outline:
    """Short edges from `starts` to `ends`. A point is an edge of no length."""

    def __init__(self, starts: Floats, ends: Floats) -> None:
        self.starts, self.ends = starts, ends
        steps, middles = ends - starts, (starts + ends) / 2
        widest = np.cos(np.radians(np.maximum(np.abs(middles[:, 1]) - _LONGEST_EDGE / 2, 0)))
        self.levels = [_Discs(middles, np.hypot(steps[:, 0] * widest, steps[:, 1]) * (LONGEST_DEGREE / 2))]
        while len(self.levels[-1].radii) > _MOST_ROOTS:
            self.levels.append(self.levels[-1].parents())

    @classmethod
    def of_point(cls, point: tuple[float, float]) -> Self:
        position = np.array([point], dtype=float)
        return cls(position, position)

    @classmethod
    def of_parts(cls, parts: Sequence[BaseGeometry]) -> Self:
        lines = [part for part in parts if isinstance(part, shapely.LineString)]
        points = shapely.get_coordinates([part for part in parts if isinstance(part, shapely.Point)])
        vertices, paths = shapely.get_coordinates([*lines, *shapely.get_rings(parts)], return_index=True)
        joined = paths[:-1] == paths[1:]
        starts, ends = _shortened(np.vstack([points, vertices[:-1][joined]]), np.vstack([points, vertices[1:][joined]]))
        order = _z_order(starts) if len(starts) > _MOST_ROOTS else slice(None)
        return cls(starts[order], ends[order])

    def distance(self, other: "Outline") -> float:
        """The metres between two outlines that do not cross."""
        best, mine, theirs = self._close_edges(other)
        if not len(mine):
            return best
        a0, a1, b0, b1 = self.starts[mine], self.ends[mine], other.starts[theirs], other.ends[theirs]
        points, starts, ends = np.vstack([a0, a1, b0, b1]), np.vstack([b0, b0, a0, a0]), np.vstack([b1, b1, a1, a1])
        return min(best, _nearest_on_edges(points, starts, ends))

    def _close_edges(self, other: "Outline") -> tuple[float, Indices, Indices]:
        """An upper bound on the distance, and the pairs of edges that may beat it."""
        my_level, their_level = len(self.levels) - 1, len(other.levels) - 1
        mine, theirs = np.indices((len(self.levels[-1].radii), len(other.levels[-1].radii))).reshape(2, -1)
        best = np.inf
        while True:
            a, b = self.levels[my_level], other.levels[their_level]
            apart = _geodesics(a.centres[mine], b.centres[theirs])[1]
            best = float(apart.min(initial=best))
            at_edges = my_level == their_level == 0
            close = apart - a.radii[mine] - b.radii[theirs] < (best if at_edges else best * (1 - _TOLERANCE))
            mine, theirs = mine[close], theirs[close]
            if at_edges or not len(mine):
                return best, mine, theirs
            if my_level >= their_level:
                my_level -= 1
                mine, theirs = _children(mine, theirs, len(self.levels[my_level].radii))
            else:
                their_level -= 1
                theirs, mine = _children(theirs, mine, len(other.levels[their_level].radii))


def _geodesics(origins: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """The bearing in degrees and the metres from each origin to its target."""
    bearings, _, metres = geod().inv(origins[:, 0], origins[:, 1], targets[:, 0], targets[:, 1])
    return np.atleast_1d(bearings), np.atleast_1d(metres)


def _children(parents: Indices, partners: Indices, count: int) -> tuple[Indices, Indices]:
    children = (parents[:, None] * _FAN_OUT + np.arange(_FAN_OUT)).ravel()
    exists = children < count
    return children[exists], np.repeat(partners, _FAN_OUT)[exists]


def _nearest_on_edges(points: Floats, starts: Floats, ends: Floats) -> float:
    """The least distance from any point to its own edge."""
    steps = ends - starts
    along = np.full(len(points), 0.5)
    best = np.inf
    for _ in range(_NEWTON_STEPS):
        feet = starts + along[:, None] * steps
        feet[:, 1] = feet[:, 1].clip(-90, 90)
        bearings, metres = _geodesics(feet, points)
        best = float(metres.min(initial=best))
        wide, tall = degree_lengths(feet[:, 1])
        east, north, angles = steps[:, 0] * wide, steps[:, 1] * tall, np.radians(bearings)
        ahead = metres * (east * np.sin(angles) + north * np.cos(angles))
        along = (along + ahead / np.maximum(east**2 + north**2, 1e-30)).clip(0, 1)
    return best


def _shortened(starts: Floats, ends: Floats) -> tuple[Floats, Floats]:
    """The same edges, with long ones divided evenly."""
    counts = np.ceil(np.abs(ends - starts).max(axis=1) / _LONGEST_EDGE).clip(1).astype(np.intp)
    edges = np.repeat(np.arange(len(counts)), counts)
    ranks = (np.arange(len(edges)) - (np.cumsum(counts) - counts)[edges])[:, None]
    steps = ((ends - starts) / counts[:, None])[edges]
    return starts[edges] + ranks * steps, ends[edges] - (counts[edges, None] - 1 - ranks) * steps


def _z_order(points: Floats) -> Indices:
    """An order in which neighbours are usually close, so that the discs round them are small."""
    extent = max(float(np.ptp(points, axis=0).max()), 1e-9)
    columns, rows = ((points - points.min(axis=0)) * (0xFFFF / extent)).astype(np.int64).T
    codes = np.zeros_like(columns)
    for bit in range(16):
        codes |= (columns >> bit & 1) << 2 * bit | (rows >> bit & 1) << 2 * bit + 1
    return np.argsort(codes)

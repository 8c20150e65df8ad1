"""Deciding, without GEOS, for the points that are well inside a shape or well outside it.

Round the middle of each shape lie two ellipses with the proportions of its box. No edge comes within the inner one, and
no vertex lies beyond the outer. The rounder the shape, the fewer points fall between the two.
"""

import numpy as np
import shapely

from cepdb.space.arrays import Flags, Floats, Indices, Shapes

_MARGIN = 1e-6
"""Far more than rounding can change a squared radius by, which is at most 2."""


class Rings:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes, boxes = shapes, shapely.bounds(shapes).T
        self._x, self._y = middles = boxes[:2] / 2 + boxes[2:] / 2
        self._x_scale, self._y_scale = 2 / np.maximum(boxes[2:] - boxes[:2], 1e-30)
        vertices, owners = shapely.get_coordinates(shapes, return_index=True)
        xs, ys = self._scaled(owners, *vertices.T)
        # A step from one ring or part to the next counts as an edge too, which can only narrow the inner ellipse.
        is_edge = np.append(owners[1:] == owners[:-1], False)
        dxs, dys = (np.diff(values, append=0) * is_edge for values in (xs, ys))
        along = np.clip(-(xs * dxs + ys * dys) / np.maximum(dxs * dxs + dys * dys, 1e-300), 0, 1)
        firsts = np.searchsorted(owners, np.arange(len(shapes)))
        self._inner = np.minimum.reduceat((xs + along * dxs) ** 2 + (ys + along * dys) ** 2, firsts) - _MARGIN
        self._outer = np.maximum.reduceat(xs * xs + ys * ys, firsts) + _MARGIN
        self._holds_middle = shapely.intersects_xy(shapes, *middles)

    def hold(self, which: Indices, xs: Floats, ys: Floats) -> Flags:
        """Whether each of some shapes holds its point, the edge included."""
        across, up = self._scaled(which, xs, ys)
        squared = across * across + up * up
        is_within = squared < self._inner[which]
        holds: Flags = is_within & self._holds_middle[which]
        between = np.flatnonzero(~is_within & (squared <= self._outer[which]))
        holds[between] = shapely.intersects_xy(self._shapes[which[between]], xs[between], ys[between])
        return holds

    def _scaled(self, which: Indices, xs: Floats, ys: Floats) -> tuple[Floats, Floats]:
        return (xs - self._x[which]) * self._x_scale[which], (ys - self._y[which]) * self._y_scale[which]

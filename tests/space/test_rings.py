"""The ellipses round a shape's middle decide as GEOS does."""

import numpy as np
import pytest
import shapely

from cepdb.space.rings import Rings
from tests.space.shapes import LATTICE, random_shapes


@pytest.mark.parametrize(("west", "south", "step"), [(0, 0, 1), (12.5, 55.5, 2**-24), (-4e14, 1e9, 2**20)])
def test_any_shape_holds_the_same_points(west, south, step):
    round_ones = [shapely.Point(west + 4 * step, south + 4 * step).buffer(size * step) for size in (1, 3)]
    shapes = np.array([*random_shapes(1, 200, west, south, step), *round_ones, round_ones[1] - round_ones[0]])
    on_lattice = np.mgrid[0 : LATTICE + 0.1 : 0.5, 0 : LATTICE + 0.1 : 0.5].reshape(2, -1)
    points = np.hstack([on_lattice, np.random.default_rng(1).uniform(0, LATTICE, (2, 200))]) * step
    which = np.repeat(np.arange(len(shapes)), points.shape[1])
    xs, ys = np.tile(np.add(points, [[west], [south]]), len(shapes))
    expected = shapely.intersects_xy(shapes[which], xs, ys)
    assert 0 < expected.sum() < len(expected)
    assert (Rings(shapes).hold(which, xs, ys) == expected).all()

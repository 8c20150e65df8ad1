"""The zone index and the grid find what trying every pair finds."""

import random

import numpy as np
import pytest
import shapely

from cepdb.space import Grid, Points, ShapeIndex, space_for
from tests.space.shapes import DIRECTIONS, TOPOLOGY, random_shapes, wrapped

EARTH, FLOOR = space_for(False), space_for(True)
# The space; west, south and lattice step; and about how many metres a step is.
SCENES = {
    "plane": (FLOOR, (-4, -4, 1), 1),
    "street": (EARTH, (12.5, 55.5, 2**-10), 80),
    "antimeridian": (EARTH, (179.0, -20.0, 0.25), 27_000),
    "pole": (EARTH, (100.0, 82.0, 1.0), 30_000),
}


def scene(name, seed, count):
    space, place, metres = SCENES[name]
    return space, [space.from_shapely(wrapped(shape)) for shape in random_shapes(seed, count, *place)], metres


def pairs_of(index, *question):
    return sorted(zip(*(column.tolist() for column in index.query(*question)), strict=True))


@pytest.mark.parametrize("name", SCENES)
def test_the_index_gives_each_related_pair_once(name):
    space, zones, metres = scene(name, 1, 20)
    geoms = scene(name, 2, 20)[1] + zones[:4]
    points = [geom for geom in scene(name, 3, 60)[1] if isinstance(geom, tuple)]
    geoms += [space.line(a, b) for a, b in zip(points[:6], points[6:], strict=True)]
    index = ShapeIndex(space, zones)
    questions = [(relation,) for relation in TOPOLOGY + DIRECTIONS] + [("NEAR", 0), ("NEAR", metres), ("FAR", metres)]
    for relation, *distance in questions:
        holds = space.relation(relation)
        for batch in geoms, points, points[:1]:
            expected = [(i, j) for i, a in enumerate(batch) for j, b in enumerate(zones) if holds(a, b, *distance)]
            assert pairs_of(index, relation, batch, *distance) == expected, (relation, distance)


@pytest.mark.parametrize("name", SCENES)
def test_near_changes_exactly_at_the_distance(name):
    space, zones, _ = scene(name, 4, 40)
    near = space.relation("NEAR")
    for a, b in zip(scene(name, 5, 43)[1][3:] + zones[1:], zones + zones[:-1], strict=True):
        metres, index = space.distance(a, b), ShapeIndex(space, [b])
        for limit in metres, metres * (1 - 1e-12), metres * 0.997, metres * 1.003, metres * 0.7, metres * 1.4:
            assert near(a, b, limit) == (metres <= limit)
            assert pairs_of(index, "NEAR", [a], limit) == [(0, 0)] * (metres <= limit)


def test_near_between_points_changes_exactly_at_the_distance_anywhere_on_earth():
    rng, near = random.Random(6), EARTH.relation("NEAR")
    for _ in range(3000):
        a, spread = (rng.uniform(-180, 180), rng.choice([0, 90, rng.uniform(-90, 90)])), 10 ** rng.uniform(-9, 2.5)
        b = ((a[0] + rng.gauss(180, spread)) % 360 - 180, max(-90, min(90, rng.gauss(a[1], spread))))
        metres = EARTH.distance(a, b)
        for share in 0.98, 0.995, 1 - 1e-12, 1, 1.005, 1.02:
            assert near(a, b, metres * share) == (metres <= metres * share)


def test_an_empty_index_or_batch_gives_no_pairs():
    for relation in "INSIDE", "DISJOINT", "NEAR", "N":
        assert pairs_of(ShapeIndex(EARTH, []), relation, [(0.0, 0.0)], 5) == []
        assert pairs_of(ShapeIndex(EARTH, [(0.0, 0.0)]), relation, [], 5) == []


@pytest.mark.parametrize("radius", [0, 0.5, 2_000, 300_000, 9e6, 1e12, float("inf")])
@pytest.mark.parametrize("space", [EARTH, FLOOR], ids=["spheroid", "plane"])
def test_the_grid_misses_nothing_and_repeats_nothing(space, radius):
    rng, near = random.Random(7), space.relation("NEAR")
    spread = min(radius, 3e6) / 1e5 if space is EARTH else min(radius, 1e6)
    geoms = []
    for x, y in [(0, 0), (180, 10), (-180, 10), (40, 90), (-100, 90), (0, -89.99), (12, 70)] * 12:
        x, y = rng.gauss(x, spread), rng.gauss(y, spread)
        geoms.append((x, y) if space is FLOOR else (x if abs(x) <= 180 else x % 360 - 180, max(-90, min(90, y))))
    geoms += [space.line(geoms[0], geoms[7]), space.line((179.5, 10), (-179.5, 10)), space.collect(geoms[:2])]
    geoms += [space.from_shapely(shapely.box(-1, -1, 13, 71)), space.from_shapely(shapely.box(-180, 89, 180, 90))]
    grid = Grid(space, radius)
    for number, geom in enumerate(geoms):
        grid.add(geom, number)
    for geom in geoms:
        found = grid.around(geom)
        assert len(found) == len(set(found))
        assert not any(near(geom, other, radius) for number, other in enumerate(geoms) if number not in found)


def test_the_grid_leaves_out_what_is_far():
    grid = Grid(EARTH, 100)
    for step in range(100):
        grid.add((10 + step / 100, 50.0), step)
        grid.add(EARTH.line((10 + step / 100, 50.0), (10 + step / 100, 50.1)), -step)
    assert sorted(grid.around((10.5, 50.0))) == [-50, 50]


@pytest.mark.parametrize("others", [[], [(1e6, 1e6, 1e6 + 1, 1e6 + 1)], [(-1e300, -1e300, 1e300, 1e300)]])
@pytest.mark.parametrize("size", [1, 40])
def test_many_points_find_their_zones_however_those_are_spread(size, others):
    """Small zones or large ones, alone or crowded into one cell by another. Many points are on an edge."""
    rng = random.Random(size)
    corners = [(rng.randrange(50), rng.randrange(50)) for _ in range(150)]
    boxes = [(x, y, x + rng.randint(1, size), y + rng.randint(1, size)) for x, y in corners] + others
    index = ShapeIndex(FLOOR, [FLOOR.from_shapely(shapely.box(*box)) for box in boxes])
    points = [(rng.randrange(-4, 200) / 2, rng.randrange(-4, 200) / 2) for _ in range(300)]
    expected = [
        (i, j)
        for i, (x, y) in enumerate(points)
        for j, b in enumerate(boxes)
        if b[0] <= x <= b[2] and b[1] <= y <= b[3]
    ]
    assert pairs_of(index, "INSIDE", points) == pairs_of(index, "INSIDE", Points(*np.array(points).T)) == expected
    assert [(i, j) for i, point in enumerate(points) for _, j in pairs_of(index, "INSIDE", [point])] == expected

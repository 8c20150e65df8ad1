"""The antimeridian, the poles, great distances and invalid shapes, where PostGIS is no guide."""

import math
import random

import numpy as np
import pytest
import shapely
from pyproj import Geod

from cepdb.space import ShapeIndex, space_for
from tests.space.shapes import DIRECTIONS, TOPOLOGY

EARTH, FLOOR = space_for(False), space_for(True)
GEOD = Geod(ellps="WGS84")
inside = EARTH.relation("INSIDE")


def test_a_zone_across_the_antimeridian_keeps_its_border_and_its_hole():
    zone = EARTH.from_wkt(
        "POLYGON((170.1 0, -170.1 0, -170.1 9, 170.1 9, 170.1 0), (-179 4, -179 6, 179 6, 179 4, -179 4))"
    )
    assert all(inside(point, zone) for point in [(170.1, 0), (-170.1, 3), (180, 1), (-180, 1), (-179, 5)])
    assert not any(inside(point, zone) for point in [(0, 5), (180, 5), (-179.5, 5), (-170, 5)])


def test_an_edge_from_exactly_minus_180_to_180_goes_the_long_way():
    world = EARTH.from_shapely(shapely.box(-180, -90, 180, 90))
    assert inside((0.0, 0.0), world)
    assert EARTH.area(world) == pytest.approx(510_065_621.724e6)


@pytest.mark.parametrize("latitude", [80, -80])
def test_a_ring_round_the_globe_encloses_the_nearer_pole(latitude):
    cap = EARTH.from_shapely(shapely.Polygon([(10, latitude), (130, latitude), (-110, latitude)]))
    band = EARTH.from_shapely(shapely.box(-180, latitude, 180, math.copysign(90, latitude)))
    assert EARTH.relation("EQUALS")(cap, band)


def test_lines_and_centroids_go_the_short_way():
    line = EARTH.line((179.0, 0.0), (-177.0, 4.0))
    assert EARTH.centroid(line) == EARTH.centroid(EARTH.collect([(179.0, 0.0), (-177.0, 4.0)])) == (-179.0, 2.0)
    assert inside((-178.0, 3.0), line)
    assert not EARTH.relation("INTERSECTS")(line, EARTH.from_shapely(shapely.box(-10, -10, 10, 10)))
    assert FLOOR.centroid(FLOOR.line((179.0, 0.0), (-177.0, 4.0))) == (1.0, 2.0)


def test_the_same_place_has_no_direction():
    for a, b in [
        ((180.0, 5.0), (-180.0, 5.0)),
        ((0.0, 90.0), (50.0, 90.0)),
        ((0.1, 0.1), EARTH.collect([(0.1, 0.1)] * 3)),
    ]:
        assert EARTH.bearing(a, b) is None
        assert [EARTH.relation(name)(a, b) for name in DIRECTIONS] == [False] * 8


def test_distance_is_the_least_over_a_line_anywhere_on_earth():
    rng = random.Random(1)
    for _ in range(150):
        size = 10 ** rng.uniform(-2, 2.2)
        start = np.array([rng.uniform(-180, 180), rng.choice([89.9, rng.uniform(-90, 90)])])
        end = (start + np.array([rng.uniform(-size, size), rng.uniform(-size, size)])).clip((-999, -90), (999, 90))
        point = GEOD.fwd(*(start + end) / 2, rng.uniform(0, 360), rng.choice([10 ** rng.uniform(0, 7), 1.999e7]))[:2]
        low, high = 0.0, 1.0
        for _ in range(5):
            shares = np.linspace(low, high, 200)
            samples = start + shares[:, None] * (end - start)
            metres = GEOD.inv(*samples.T, *np.full_like(samples, point).T)[2]
            low, high = shares[max(metres.argmin() - 1, 0)], shares[min(metres.argmin() + 1, 199)]
        line = EARTH.line(tuple(start), ((end[0] + 180) % 360 - 180, end[1]))
        assert EARTH.distance(point, line) == pytest.approx(metres.min(), rel=1e-3, abs=0.01)


@pytest.mark.parametrize(
    ("text", "metres"),
    [
        ("POINT(12 55)", 3),
        ("POINT(180 -20)", 50_000),
        ("POINT(30 89.9)", 40_000),
        ("POINT(0 -90)", 1_000),
        ("POINT(30 10)", 15_000_000),
        ("LINESTRING(170 70, -160 75)", 2_000),
        ("LINESTRING(0 0, 20 30)", 1_500_000),
        ("POLYGON((179 0, -179 0, -179 2, 179 2, 179 0), (179.5 1, -179.5 1, 180 1.5, 179.5 1))", 5_000),
    ],
)
def test_a_buffer_ends_at_its_distance(text, metres):
    geom = EARTH.from_wkt(text)
    buffer = EARTH.read([EARTH.write(EARTH.buffer(geom, metres))])[0]
    assert inside(geom, buffer)
    border = [(x, y) for x, y in shapely.get_coordinates(EARTH.to_shapely(buffer)) if abs(x) < 180 and abs(y) < 90]
    for point in random.Random(1).sample(border, 40):
        assert EARTH.distance(point, geom) == pytest.approx(metres, rel=1e-3, abs=0.1)


def test_a_negative_buffer_shrinks_a_polygon_but_not_at_the_antimeridian():
    zone = EARTH.from_wkt("POLYGON((179 0, -179 0, -179 2, 179 2, 179 0))")
    core = EARTH.buffer(zone, -10_000)
    assert inside((180.0, 1.0), core)
    assert EARTH.distance(core, (179.0, 1.0)) == pytest.approx(10_000, abs=10)
    assert [EARTH.buffer(zone, -200_000), EARTH.buffer((0.0, 0.0), -1), EARTH.buffer((0.0, 0.0), 0)] == [None] * 3


@pytest.mark.parametrize("space", [EARTH, FLOOR], ids=["spheroid", "plane"])
def test_overlapping_members_of_a_collection_act_as_their_union(space):
    both = space.collect([space.from_shapely(shapely.box(0, 0, 2, 2)), space.from_shapely(shapely.box(1, 0, 3, 2))])
    assert space.relation("EQUALS")(both, space.from_shapely(shapely.box(0, 0, 3, 2)))
    assert ShapeIndex(space, [both]).query("INSIDE", [(1.5, 1.0)])[1].tolist() == [0]


@pytest.mark.parametrize("space", [EARTH, FLOOR], ids=["spheroid", "plane"])
def test_invalid_shapes_still_get_answers(space):
    texts = [
        "POLYGON((0 0, 2 2, 2 0, 0 2, 0 0))",
        "POLYGON((179 0, -179 2, -179 0, 179 2, 179 0))",
        "POLYGON((0 0, 1 1, 2 2, 0 0))",
        "POLYGON((179 0, -179 0, 179 0, 179 0))",
        "POLYGON((1 1, 1 1, 1 1, 1 1))",
        "POLYGON((0 0, 1 0, 1 1, 0 0), (5 5, 6 5, 6 6, 5 5))",
        "MULTIPOLYGON(((0 0, 2 2, 2 0, 0 2, 0 0)), ((0 0, 3 0, 3 3, 0 0)), EMPTY)",
        "LINESTRING(1 1, 1 1)",
        "GEOMETRYCOLLECTION(POINT EMPTY, GEOMETRYCOLLECTION(POINT(1 1), LINESTRING(0 0, 0 0)))",
        "POINT(1 1)",
    ]
    geoms = [space.from_wkt(text) for text in texts]
    index = ShapeIndex(space, geoms)
    for a in geoms:
        assert all(map(math.isfinite, [*space.centroid(a), space.area(a)]))
        assert space.area(space.buffer(a, 10)) > 300
        assert space.buffer(a, -1e7) is None
        for b in geoms:
            assert {space.relation(name)(a, b) for name in TOPOLOGY} <= {True, False, None}
            assert space.relation("NEAR")(a, b, 1000) == (space.distance(a, b) <= 1000)
        assert len(index.query("NEAR", [a], 1000)[0]) == sum(space.distance(a, b) <= 1000 for b in geoms)
        assert space.distance(a, a) == 0

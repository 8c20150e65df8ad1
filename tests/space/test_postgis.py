"""Every relation and function gives PostGIS's answer."""

import itertools
from random import Random

import psycopg
import pytest
import shapely
import shapely.affinity

from cepdb.engine.expressions import motion
from cepdb.space import space_for, ways
from tests.space.shapes import DIRECTIONS, TOPOLOGY, random_shapes, wrapped

EARTH, FLOOR = space_for(False), space_for(True)
FUNCTIONS = {"INSIDE": "CoveredBy", "CONTAINS": "Covers"}
RIM = "CASE WHEN ST_Dimension(geom) = 2 THEN ST_Boundary(geom) ELSE geom END"
# West, south and lattice step, in degrees.
PLACES = {
    "street": (12.5, 55.5, 2**-12),
    "sea": (-4.0, -42.0, 0.5),
    "antimeridian": (179.125, 60.0, 0.25),
    "arctic": (10.0, 81.5, 1.0),
    "continent": (-40.0, -10.0, 10.0),
}


@pytest.fixture
def ask(empty_dsn):
    """`ask(select, a=shapes, ...)` gives one row for each position in the lists."""
    with psycopg.connect(empty_dsn, autocommit=True, options="-c jit=off") as connection:

        def run(select, **columns):
            arrays = ", ".join(["%s::text[]::geometry[]"] * len(columns))
            query = f"SELECT {select} FROM unnest({arrays}) WITH ORDINALITY AS t({', '.join(columns)}, n) ORDER BY n"
            values = [[shape.wkb_hex for shape in shapes] for shapes in columns.values()]
            return connection.execute(query, values).fetchall()

        yield run


def on_earth(shapes):
    return [EARTH.from_shapely(wrapped(shape)) for shape in shapes]


def followed(column, step):
    """SQL for a geography whose edges keep to the straight lines in degrees."""
    return f"ST_Segmentize({column}, {step})::geography"


def test_topology_is_that_of_postgis_in_both_spaces_and_across_the_antimeridian(ask):
    shapes = random_shapes(1, 50)
    ((geos,),) = ask("postgis_geos_version()", a=shapes[:1], b=shapes[:1])
    is_current = tuple(map(int, geos.split(".")[:2])) >= (3, 13)  # Older ones answer otherwise for mixed collections.
    compared = [k for k, shape in enumerate(shapes) if is_current or shape.geom_type != "GeometryCollection"]
    pairs = list(itertools.product(compared, repeat=2))
    select = ", ".join(f"ST_{FUNCTIONS.get(name, name)}(a, b)" for name in TOPOLOGY)
    rows = ask(select, a=[shapes[i] for i, _ in pairs], b=[shapes[j] for _, j in pairs])
    assert all(any(column) and not all(column) for column in zip(*rows, strict=True))
    for space in EARTH, FLOOR:
        geoms = [space.from_shapely(shape) for shape in shapes]
        for (i, j), row in zip(pairs, rows, strict=True):
            assert tuple(space.relation(name)(geoms[i], geoms[j]) for name in TOPOLOGY) == row, (shapes[i], shapes[j])
    geoms = on_earth(random_shapes(1, 50, west=175.5))
    for (i, j), row in zip(pairs, rows, strict=True):
        # A sloping edge is cut at a rounded latitude, which moves it off the lattice points that it ran through.
        if upright(shapes[i]) and upright(shapes[j]):
            assert tuple(EARTH.relation(name)(geoms[i], geoms[j]) for name in TOPOLOGY) == row, (shapes[i], shapes[j])


def upright(shape):
    return shapely.get_dimensions(shape) == 0 or (shape.geom_type == "Polygon" and shape.length % 1 == 0)


def test_measures_on_a_plane_are_those_of_postgis(ask):
    first, second = random_shapes(2, 200, 100, -50, 2.5), random_shapes(3, 203, 110, -50, 2.5)[3:]
    select = """ST_Distance(a, b), degrees(ST_Azimuth(ST_Centroid(a), ST_Centroid(b))), ST_Area(a),
        ST_X(ST_Centroid(a)), ST_Y(ST_Centroid(a)), ST_Area(ST_Buffer(a, 3, 32)), ST_DWithin(a, b, 5)"""
    for a, b, row in zip(first, second, ask(select, a=first, b=second), strict=True):
        a, b = FLOOR.from_shapely(a), FLOOR.from_shapely(b)
        ours = (FLOOR.distance(a, b), FLOOR.bearing(a, b), FLOOR.area(a), *FLOOR.centroid(a))
        assert ours == pytest.approx(row[:5], abs=1e-9)
        assert FLOOR.area(FLOOR.buffer(a, 3)) == pytest.approx(row[5], rel=1e-3)
        assert (FLOOR.relation("NEAR")(a, b, 5), FLOOR.relation("FAR")(a, b, 5)) == (row[6], not row[6])


@pytest.mark.parametrize("place", PLACES)
def test_distance_is_to_the_nearest_point_of_edges_that_are_straight_in_degrees(ask, place):
    west, south, step = PLACES[place]
    first = random_shapes(4, 60, west, south, step)
    second = random_shapes(5, 67, west + step * 3.25, south + step / 4, step)[7:]
    # Shapes that do not meet are nearest at their rims.
    a, b = (followed(f"ST_Collect(ARRAY(SELECT {RIM} FROM ST_Dump({name})))", step / 100) for name in "ab")
    rows = ask(f"CASE WHEN ST_Intersects(a, b) THEN 0 ELSE ST_Distance({a}, {b}) END", a=first, b=second)
    assert sum(metres > 0 for (metres,) in rows) > 20
    for a, b, (metres,) in zip(on_earth(first), on_earth(second), rows, strict=True):
        assert EARTH.distance(a, b) == pytest.approx(metres, rel=1e-3, abs=0.01), (a, b)
        assert EARTH.distance(b, a) == pytest.approx(metres, rel=1e-3, abs=0.01), (a, b)


@pytest.mark.parametrize("place", PLACES)
def test_area_centroid_bearing_and_direction_on_the_spheroid_are_those_of_postgis(ask, place):
    west, south, step = PLACES[place]
    first = random_shapes(6, 60, west, south, step)
    second = random_shapes(7, 63, west + step / 8, south + step / 4, step)[3:]
    select = f"""ST_Area({followed("a", step / 50)}), ST_X(ST_Centroid(a)), ST_Y(ST_Centroid(a)),
        degrees(ST_Azimuth(ST_Centroid(a)::geography, ST_Centroid(b)::geography)),
        ST_Distance(ST_Centroid(a)::geography, ST_Centroid(b)::geography)"""
    rows = ask(select, a=first, b=second)
    for a, b, (area, x, y, bearing, metres) in zip(on_earth(first), on_earth(second), rows, strict=True):
        assert EARTH.area(a) == pytest.approx(area, rel=1e-4), a
        assert EARTH.centroid(a) == pytest.approx((x - 360 if x > 180 else x, y), abs=1e-9), a
        assert EARTH.bearing(a, b) == pytest.approx(bearing % 360, abs=1e-5)
        assert EARTH.distance(EARTH.centroid(a), EARTH.centroid(b)) == pytest.approx(metres, abs=1e-5)
        assert [name for name in DIRECTIONS if EARTH.relation(name)(a, b)] == [DIRECTIONS[round(bearing / 45) % 8]]


def test_a_buffer_on_the_spheroid_covers_what_that_of_postgis_does(ask):
    shapes = random_shapes(8, 20, 14.9, 55.5, 0.002)
    rows = ask("ST_AsBinary(ST_Buffer(a::geography, 150, 'quad_segs=32'))", a=shapes)
    for geom, (blob,) in zip(on_earth(shapes), rows, strict=True):
        ours, theirs = EARTH.to_shapely(EARTH.buffer(geom, 150)), shapely.from_wkb(blob)
        assert ours.symmetric_difference(theirs).area < 0.003 * theirs.area


@pytest.mark.parametrize("space", [EARTH, FLOOR], ids=["spheroid", "plane"])
def test_collecting_and_writing_give_the_bytes_of_postgis(ask, space):
    first = random_shapes(9, 100)
    second = [shape for start in range(10) for shape in random_shapes(start, 10)[start : start + 1] * 10]
    select = ", ".join(f"ST_AsEWKB(ST_SetSRID({value}, {space.srid}))" for value in ("a", "ST_Collect(ARRAY[a, b])"))
    for a, b, (alone, both) in zip(first, second, ask(select, a=first, b=second), strict=True):
        a, b = space.from_shapely(a), space.from_shapely(b)
        assert space.write(space.collect([None, a])) == alone
        assert space.write(space.collect([a, None, b])) == both
        assert space.read([alone, both]) == [a, space.collect([a, b])]


def random_ways(count, west=12.5):
    """Each is two points, and a triangle that the line between them may meet."""
    rng = Random(0)

    def corners(number):
        return [(west + rng.random() / 5, 55.5 + rng.random() / 5) for _ in range(number)]

    return [(*corners(2), shapely.Polygon(corners(3))) for _ in range(count)]


@pytest.mark.parametrize("west", [12.5, 179.9])
def test_a_line_meets_a_shape_where_postgis_cuts_it(ask, west):
    cases = random_ways(60, west)
    shares = "SELECT array_agg(ST_LineLocatePoint(a, geom)) FROM ST_DumpPoints(ST_Intersection(a, b))"
    answers = ask(f"({shares})", a=[shapely.LineString(case[:2]) for case in cases], b=[case[2] for case in cases])
    for (start, end, shape), (theirs,) in zip(cases, answers, strict=True):
        ours = ways.meeting(EARTH, *on_earth([shapely.Point(start), shapely.Point(end), shape]))
        assert ours == (theirs and pytest.approx((min(theirs), max(theirs))))
    assert 10 < sum(theirs is None for (theirs,) in answers) < 50


def test_projecting_and_arriving_follow_postgis_geodesics(ask):
    cases = random_ways(40)
    course = "ST_Azimuth(a::geography, b::geography)"
    ahead = f"ST_Project(a::geography, 60000, {course})::geometry"
    way = f"ST_Segmentize(ST_MakeLine(a, ST_SetSRID({ahead}, 0))::geography, 50)::geometry"
    shared = f"ST_Intersection(ST_SetSRID({way}, 0), c)::geography"
    answers = ask(
        f"degrees({course}), ST_X({ahead}), ST_Y({ahead}), ST_Distance(a::geography, {shared})",
        **{name: [shapely.Point(case[n]) if n < 2 else case[n] for case in cases] for n, name in enumerate("abc")},
    )
    for (start, _, shape), (bearing, x, y, metres) in zip(cases, answers, strict=True):
        assert motion.projected(EARTH, start, 60_000, bearing) == pytest.approx((x, y), abs=1e-8)
        # PostGIS draws its steps on a sphere, which is some centimetres from the spheroid's geodesic.
        seconds = motion.arrival(EARTH, start, 10, bearing, EARTH.from_shapely(shape))
        assert seconds == (metres and pytest.approx(metres / 10, abs=0.2))
    assert 5 < sum(answer[3] is None for answer in answers) < 35


def test_the_way_along_a_line_is_postgis_length_up_to_the_nearest_point(ask):
    cases = random_ways(40)
    lines = [shapely.LineString(shape.exterior.coords[:3]) for _, _, shape in cases]
    places = [
        shapely.affinity.translate(line.interpolate(n / 41, normalized=True), 3e-4) for n, line in enumerate(lines)
    ]
    local = "'+proj=aeqd +ellps=WGS84 +lat_0=' || ST_Y(a) || ' +lon_0=' || ST_X(a)"
    line = f"ST_Transform(ST_SetSRID(ST_Segmentize(b, 0.001), 4326), {local})"
    answers = ask(f"(SELECT ST_LineLocatePoint(l, ST_Point(0, 0)) * ST_Length(l) FROM {line} l)", a=places, b=lines)
    ours = [ways.along(EARTH, *on_earth(pair)) for pair in zip(places, lines, strict=True)]
    assert ours == pytest.approx([metres for (metres,) in answers], abs=0.1)


def test_ways_on_a_floor_plan_are_straight():
    wall = FLOOR.from_wkt("LINESTRING(10 -5, 10 5, 20 5)")
    assert motion.projected(FLOOR, (1, 1), 5, 90) == pytest.approx((6, 1))
    assert [motion.arrival(FLOOR, (0, 0), speed, 90, wall) for speed in (2, -2, 0, 1e-5)] == [
        pytest.approx(5),
        None,
        None,
        None,
    ]
    assert ways.along(FLOOR, (13, 9), wall) == 13

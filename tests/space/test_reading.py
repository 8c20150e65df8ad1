"""What is read as a geometry, and what is not."""

import math
import random
import struct

import pytest
import shapely

from cepdb.space import space_for
from tests.space.shapes import random_shapes

EARTH, FLOOR = space_for(False), space_for(True)


def test_every_encoding_of_a_point_reads_as_a_tuple():
    points = shapely.from_wkt(["POINT (1 2)", "POINT Z (1 2 3)", "POINT M (1 2 3)", "POINT ZM (1 2 3 4)"])
    styles = [{}, {"include_srid": True}, {"flavor": "iso"}]
    blobs = [
        shapely.to_wkb(point, byte_order=order, **style)
        for point in shapely.set_srid(points, 4326)
        for order in (0, 1)
        for style in styles
    ]
    assert EARTH.read([None, *blobs]) == [None] + [(1.0, 2.0)] * len(blobs)
    assert [EARTH.read([blob]) for blob in blobs] == [[(1.0, 2.0)]] * len(blobs)
    assert EARTH.read([]) == []


def test_figures_lose_their_heights_and_keep_their_vertices():
    line = EARTH.from_wkt("LINESTRING ZM (170.123456789012 0 5 6, -170 0 5 6)")
    assert EARTH.to_wkt(line) == "LINESTRING (170.123456789012 0, -170 0)"


def test_what_is_not_a_usable_geometry_reads_as_none_and_spoils_nothing_else():
    curve = struct.pack("<BII6d", 1, 8, 3, 0, 0, 1, 1, 2, 0)
    bad = [b"", b"\x01", b"x" * 21, b"x" * 25, curve, shapely.Point().wkb, shapely.Polygon().wkb]
    bad += [shapely.Point(math.inf, 0).wkb, struct.pack("<BII6d", 1, 2, 3, 0, 0, math.nan, 1, 2, 0)]
    for space in EARTH, FLOOR:
        assert space.read([*bad, shapely.Point(1, 2).wkb]) == [None] * len(bad) + [(1.0, 2.0)]


@pytest.mark.parametrize("text", ["", "POINT(1)", "POINT EMPTY", "POINT(1e999 0)", "CIRCULARSTRING(0 0, 1 1, 2 0)"])
def test_unusable_text_gives_none(text):
    assert FLOOR.from_wkt(text) is None


def test_large_collections_are_read_in_every_encoding():
    flat = shapely.GeometryCollection(random_shapes(2, 40))
    variants = shapely.set_srid([flat, shapely.force_3d(flat)], 4326)
    styles = [{"byte_order": 0}, {"include_srid": True}, {"flavor": "iso"}]
    blobs = [shapely.to_wkb(variant, **style) for variant in variants for style in styles]
    assert EARTH.read(blobs) == [EARTH.from_shapely(flat)] * 6
    assert EARTH.read([blobs[0][:-40]]) == [None]


def test_collections_nested_past_all_reason_give_none():
    assert FLOOR.read([struct.pack("<BII", 1, 7, 1) * 200_000 + shapely.Point(1, 1).wkb]) == [None]
    assert FLOOR.from_wkt("GEOMETRYCOLLECTION(" * 50_000 + "POINT(1 1)" + ")" * 50_000) is None


def test_only_the_spheroid_has_a_range():
    blobs = [shapely.Point(181, 0).wkb, shapely.Point(0, -91).wkb, shapely.LineString([(0, 0), (0, 95)]).wkb]
    assert EARTH.read(blobs) == [None] * 3
    assert None not in FLOOR.read(blobs)


def test_damaged_bytes_are_read_as_none_or_as_something_that_can_be_written():
    rng, blobs = random.Random(1), []
    for shape in random_shapes(1, 300):
        blob = bytearray(shape.wkb)
        blob[rng.randrange(len(blob))] = rng.randrange(256)
        blobs.append(bytes(blob))
    geoms = [geom for geom in EARTH.read(blobs) if geom is not None]
    assert 0 < len(geoms) < len(blobs)
    assert EARTH.read([EARTH.write(geom) for geom in geoms]) == geoms

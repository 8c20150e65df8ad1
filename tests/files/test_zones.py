import json
import warnings
from datetime import datetime

import psycopg
import pytest
import shapely

import cepdb
from cepdb.errors import CepdbError
from cepdb.files import ReadOptions
from cepdb.files.zones import read_zones
from cepdb.space import space_for

SQUARE = shapely.box(0, 0, 2, 2)
BOW_TIE = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
# Each with a point that it holds, and one that it does not.
AWKWARD = {
    "north pole": ("POLYGON ((-135 80, -45 80, 45 80, 135 80, -135 80))", (10, 89), (10, 70)),
    "south pole, westward": ("POLYGON ((120 -70, 0 -70, -120 -70, 120 -70))", (179, -80), (10, -60)),
    "from -180 to 180": ("POLYGON ((-180 80, -90 80, 0 80, 90 80, 180 80, -180 80))", (170, 85), (170, 70)),
    "a band": ("POLYGON ((0 70, 120 70, -120 70, 0 70), (0 80, 120 80, -120 80, 0 80))", (10, 75), (10, 85)),
    "past 180": ("POLYGON ((178 -18, 182 -18, 182 -16, 178 -16, 178 -18))", (-179.5, -17), (0, -17)),
    "past -180, wide": ("POLYGON ((-200 0, 20 0, 20 9, -200 9, -200 0))", (-90, 5), (90, 5)),
    "wholly past 180": ("POLYGON ((280 40, 290 40, 290 45, 280 45, 280 40))", (-75, 42), (75, 42)),
}


@pytest.fixture
def zones(tmp_path):
    def read(*items, **options):
        features = [
            json.dumps({"type": "Feature", "properties": properties, "geometry": shape and shape.__geo_interface__})
            for properties, shape in items
        ]
        path = tmp_path / "areas.geojson"
        path.write_text('{"type": "FeatureCollection", "features": [\n' + ",\n".join(features) + "]}")
        notes = []
        found = list(read_zones([path], ReadOptions(**options), notes))
        return {zone.name: shapely.from_wkb(zone.geom) for zone in found}, "\n".join(notes)

    return read


def test_zones_are_named_by_a_usual_column_or_the_given_one_or_the_file(zones):
    assert list(zones(({"NAME": "A", "code": 7}, SQUARE), ({}, SQUARE))[0]) == ["A", "areas 2"]
    assert list(zones(({"NAME": "A", "code": 7}, SQUARE), zone_name_column="code")[0]) == ["7"]
    with pytest.raises(CepdbError, match="no column 'nope'"):
        zones(({"NAME": "A"}, SQUARE), zone_name_column="nope")


def test_zones_that_share_a_name_are_all_kept_and_reported(zones):
    found, notes = zones(*[({"name": name}, SQUARE) for name in ("A", "A (2)", "A", "A")])
    assert list(found) == ["A", "A (2)", "A (3)", "A (4)"]
    assert "duplicate name are numbered: 'A (3)', 'A (4)'" in notes


def test_an_invalid_zone_is_named_and_can_be_skipped_or_repaired(zones):
    items = ({"name": "Good"}, SQUARE), ({"name": "Bow"}, BOW_TIE)
    with pytest.raises(CepdbError, match=r"line 3: zone 'Bow' is invalid: Self-intersection.*repair.*skip"):
        zones(*items)
    found, notes = zones(*items, invalid_zones="skip")
    assert list(found) == ["Good"]
    assert "skipped zone 'Bow'" in notes
    found, notes = zones(*items, invalid_zones="repair")
    assert (found["Bow"].is_valid, found["Bow"].area) == (True, 2)
    assert "repaired zone 'Bow'" in notes


def test_a_zone_without_a_shape_is_refused(zones):
    with pytest.raises(CepdbError, match="no geometry"):
        zones(({"name": "A"}, None), invalid_zones="repair")


def test_a_zone_in_metres_needs_the_plane(zones):
    hall = {"name": "Hall"}, shapely.box(0, 0, 300, 200)
    with pytest.raises(CepdbError, match="--plane"):
        zones(hall)
    assert zones(hall, plane=True)[0]["Hall"].area == 60_000


def test_rounding_past_the_edge_of_the_world_is_put_right(zones):
    assert zones(({"name": "A"}, shapely.box(179, 0, 180.00000000000006, 1)))[0]["A"].bounds[2] == 180


def test_a_zone_across_the_antimeridian_is_judged_the_short_way_round(zones):
    crossed = shapely.Polygon([(170, 0), (-170, 0), (-170, 10), (170, 10), (170, 6), (175, 12), (160, 5)])
    pacific = shapely.Polygon([(170, 0), (-170, 0), (-170, 10), (175, 10), (170, 20), (160, 5)])
    assert not pacific.is_valid
    assert zones(({"name": "A"}, pacific))[0]["A"] == pacific
    west, _, east, _ = zones(({"name": "A"}, crossed), invalid_zones="repair")[0]["A"].bounds
    assert (west, east) == (-170, 175)


def test_zones_may_be_a_table_with_wkt(tmp_path):
    (tmp_path / "a.csv").write_text(f"name;limit;WKT\nYard;5;{SQUARE.wkt}\n")
    [zone] = read_zones([tmp_path / "a.csv"], ReadOptions(), [])
    assert (zone.name, shapely.from_wkb(zone.geom), json.loads(zone.attrs)["limit"]) == ("Yard", SQUARE, 5)


def inside(shape, *points):
    space = space_for(plane=False)
    return [space.relation("INSIDE")(point, space.from_shapely(shape)) for point in points]


@pytest.mark.parametrize(("wkt", "held", "left_out"), AWKWARD.values(), ids=AWKWARD)
def test_files_memory_and_sql_read_an_awkward_zone_alike(zones, db, wkt, held, left_out):
    db.execute("SELECT cepdb.define_zone('A', %s)", [wkt])
    stored = shapely.from_wkb(db.execute("SELECT geom::bytea FROM cepdb.zones").fetchone()[0])
    from_file = zones(({"name": "A"}, shapely.from_wkt(wkt)))[0]["A"]
    db.execute("SELECT cepdb.define_zone('B', %s)", [from_file.wkb_hex])
    assert inside(stored, held, left_out) == inside(from_file, held, left_out) == [True, False]
    events = [("P", datetime(2024, 1, 1), {}, shapely.Point(point)) for point in (held, left_out)]
    with warnings.catch_warnings(action="ignore"):
        assert [m.event_ids for m in cepdb.detect("EVENT INSIDE(P p, ZONE z)", events, zones={"A": wkt})] == [[1]]


@pytest.mark.parametrize(
    "wkt",
    ["POLYGON ((-135 80, 0 70, -45 70, -20 85, 135 80, -135 80))", "POLYGON ((178 0, 182 2, 182 0, 178 2, 178 0))"],
)
def test_a_ring_that_crosses_itself_is_refused_round_a_pole_or_past_180(zones, db, wkt):
    with pytest.raises(psycopg.Error, match="invalid"):
        db.execute("SELECT cepdb.define_zone('A', %s)", [wkt])
    with pytest.raises(CepdbError, match="Self-intersection"):
        zones(({"name": "A"}, shapely.from_wkt(wkt)))
    db.execute(
        "SELECT cepdb.define_zone('A', %s)",
        [zones(({"name": "A"}, shapely.from_wkt(wkt)), invalid_zones="repair")[0]["A"].wkb_hex],
    )


def test_a_wide_box_keeps_its_meaning_and_is_reported_until_its_edges_are_named(zones):
    belt = {"name": "A"}, shapely.box(-100, -20, 100, 20)
    for edges, expected in {None: [False, True], "short": [False, True], "straight": [True, False]}.items():
        found, notes = zones(belt, zone_edges=edges)
        assert (inside(found["A"], (0, 0), (170, 0)), "antimeridian" in notes) == (expected, edges is None)


def test_spherical_edges_hold_what_geography_does(zones, db):
    sea, points = shapely.box(-60, 40, -10, 50), [(-35, lat) for lat in (41, 42.7, 42.9, 51, 52.7, 52.8)]
    covers = "SELECT ST_Covers(%s::geography, ST_Point(%s, %s)::geography)"
    expected = [db.execute(covers, [sea.wkt, *point]).fetchone()[0] for point in points]
    assert inside(zones(({"name": "A"}, sea), zone_edges="spherical")[0]["A"], *points) == expected
    assert expected != inside(sea, *points)


def test_a_point_with_a_radius_is_reported_until_it_is_made_a_circle(zones, tmp_path):
    depot = {"name": "A", "radius": 250}, shapely.Point(4, 52)
    found, notes = zones(depot)
    assert (found["A"], "--zone-radius-column radius" in notes) == (depot[1], True)
    circle = zones(depot, zone_radius_column="radius")[0]["A"]
    assert inside(circle, (4, 52.0022), (4, 52.0023), (4.0036, 52), (4.0037, 52)) == [True, False, True, False]
    with pytest.raises(CepdbError, match="not a positive number"):
        zones(({"name": "A", "radius": 0}, depot[1]), zone_radius_column="radius")
    (tmp_path / "a.csv").write_text("name,lat,lon,radius\nA,52,4,250\n")
    [zone] = read_zones([tmp_path / "a.csv"], ReadOptions(zone_radius_column="radius"), [])
    assert shapely.from_wkb(zone.geom) == circle


def test_define_zone_warns_of_a_shape_that_may_not_mean_what_was_meant(db):
    said = []
    db.add_notice_handler(lambda notice: said.append(notice.message_primary))
    for shape in (SQUARE, shapely.box(-100, 0, 100, 1), shapely.box(178, 0, 182, 1), shapely.Point(4, 52)):
        db.execute("""SELECT cepdb.define_zone('A', %s, '{"radius": 5}')""", [shape.wkt])
    assert [word in text for word, text in zip(("antimeridian", "past", "no area"), said, strict=True)] == [True] * 3


def test_a_zone_is_named_as_a_rule_would_type_it(tmp_path):
    (path := tmp_path / "zones.csv").write_text(f'name,wkt\nCafe\u0301\u00a0Nord,"{SQUARE}"\n', encoding="utf-8")
    assert [zone.name for zone in read_zones([path], ReadOptions(), [])] == ["Caf\u00e9 Nord"]


def test_cells_in_two_systems_are_refused_on_a_plane(read):
    text = "time,wkt\n2024-06-30,SRID=32631;POINT(1 2)\n2024-06-30,SRID={};POINT(3 4)\n"
    assert [event.wkt for event in read("a.csv", text.format(32631), plane=True)] == ["POINT (1 2)", "POINT (3 4)"]
    with pytest.raises(CepdbError, match="a plane has one system"):
        read("a.csv", text.format(32633), plane=True)

import json

import pytest
import shapely

from cepdb.errors import CepdbError
from cepdb.files import ReadOptions, read_zones

SQUARE = shapely.box(0, 0, 2, 2)
BOW_TIE = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])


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
    with pytest.raises(CepdbError, match=r"line 3: zone 'Bow' is invalid: Self-intersection.*skip.*repair"):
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

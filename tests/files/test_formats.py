import json
import tracemalloc

import numpy as np
import pyogrio.raw
import pytest
import shapely

from cepdb.errors import CepdbError
from cepdb.files import EventFile, ReadOptions, jsontext

T = "2024-01-01T00:00:00Z"
POINT = f'<trkpt lat="2" lon="1"><ele>5.5</ele><time>{T}</time></trkpt>\n'


def feature(x=1, y=2, **properties):
    geometry = {"type": "Point", "coordinates": [x, y, 30]}
    return {"type": "Feature", "geometry": geometry, "properties": {"time": T, **properties}}


def collection(features, **members):
    return json.dumps({"type": "FeatureCollection", **members, "features": features}, indent=1)


def gpx(points, version="1/1"):
    return f'<gpx xmlns="http://www.topografix.com/GPX/{version}">\n<trk><trkseg>\n{points}</trkseg></trk></gpx>'


def test_json_keeps_its_own_types_and_exact_integers(read):
    line = (
        f'{{"time": "{T}", "id": "007", "n": {2**70 + 1}, "deep": {{"a": [NaN, "x\\u0000y\\ud800"]}}, "v": Infinity}}'
    )
    [event] = read("a.jsonl", line)
    assert event.attrs == {"time": T, "id": "007", "n": 2**70 + 1, "deep": {"a": [None, "x\ufffdy\ufffd"]}, "v": None}


def test_json_objects_may_differ_in_their_keys(read):
    events = read("a.jsonl", f'{{"time": "{T}"}}\n\n{{"lat": 2, "lng": 1, "Time": 1704067200000}}\n')
    assert [(e.time, e.wkt) for e in events] == [(T[:-1] + "+00:00", None), (T[:-1] + "+00:00", "POINT (1 2)")]


@pytest.mark.parametrize("block", [1, 7, 2**16])
@pytest.mark.parametrize(
    "dump",
    [
        lambda features: collection(features, count=1234567890123456, title='"features": ['),
        lambda features: json.dumps({"features": features, "type": "FeatureCollection"}),
        json.dumps,
        lambda features: "\n".join(map(json.dumps, features)),
    ],
)
def test_features_are_read_wherever_the_blocks_are_cut(read, monkeypatch, dump, block):
    monkeypatch.setattr(jsontext, "_BLOCK", block)
    events = read("a.geojson", dump([feature(name="🚢" * n, big=-1.5e-10, ok=False) for n in range(20)]))
    assert [(e.wkt, e.attrs) for e in events] == [
        ("POINT (1 2)", {"time": T, "name": "🚢" * n, "big": -1.5e-10, "ok": False}) for n in range(20)
    ]


def test_geojson_in_another_coordinate_system_is_transformed(read):
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32631"}}
    [event] = read("a.geojson", collection([feature(500000, 0)], crs=crs))
    assert shapely.from_wkt(event.wkt).distance(shapely.Point(3, 0)) < 1e-9


@pytest.mark.parametrize("version", ["1/0", "1/1"])
def test_gpx_gives_track_points_and_no_waypoints(read, version):
    text = gpx(POINT, version).replace("<trk>", f'<wpt lat="0" lon="0"><time>{T}</time></wpt><trk><name>Run</name>')
    [event] = read("a.gpx", text)
    assert event.wkt == "POINT (1 2)"
    assert event.attrs == {"track": "Run", "segment": 1, "lon": 1, "lat": 2, "ele": 5.5, "time": T}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", f'{{"time": "{T}"}}\n{{"time": "{T}"\n{{"time": "{T}"}}\n', "line 2: invalid JSON"),
        ("a.jsonl", f'{{"time": "{T}"\n{{"time": "{T}"}}\n', "line 1: invalid JSON"),
        ("a.jsonl", f'{{"time": "{T}"}}\n{{"time": "{T}", "v":\n{{"time": "{T}"}}\n', "line 2: invalid JSON"),
        ("a.jsonl", f'{{"time": "{T}"}}\n\n3\n', "line 3: expected a JSON object"),
        ("a.jsonl", f'{{"time": "{T}"}}\n{{"v": 1}}\n', "line 2: no time column"),
        ("a.jsonl", '{"a": ' + "[" * 100_000, "nested too deeply"),
        ("a.geojson", collection([feature()])[:-6], "invalid JSON"),
        ("a.geojson", collection([feature()]).replace("30", "30 40"), "line 11: invalid JSON"),
        ("a.jsonld", '{"type": "EPCISDocument"}', "EPCIS"),
        ("a.gpx", gpx(POINT + '<trkpt lat="2" lon="1"/>'), "line 4: the track point has no <time>"),
        ("a.gpx", gpx(POINT + "</wrong>"), "line 4: invalid XML: mismatched tag"),
        ("a.gpx", '<!DOCTYPE gpx [<!ENTITY a "b">]>' + gpx(POINT), "entities"),
        ("a.gpx", gpx(""), "no track points"),
        ("a.gpkg", "not a database", r"a\.gpkg"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(read, name, content, message):
    with pytest.raises(CepdbError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.csv", lambda n: "time,lon,lat\n" + f"{T},1.5,2.5\n" * n),
        ("a.geojson", lambda n: collection([feature()] * n)),
        ("a.gpx", lambda n: gpx(POINT * n)),
    ],
)
def test_memory_does_not_grow_with_the_file(tmp_path, name, make):
    peaks = []
    for size in (2500, 10_000):
        (tmp_path / name).write_text(make(size))
        tracemalloc.start()
        count = sum(1 for _ in EventFile(tmp_path / name, ReadOptions()))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert count == size
    assert peaks[1] < 1.5 * peaks[0]


def write_layer(path, **options):
    shapes = shapely.to_wkb([shapely.Point(500000, 0), None])
    fields = [np.array([T, T], object), np.array([2**53 + 1, 0])]
    masks = [None, np.array([False, True])]
    pyogrio.raw.write(path, shapes, fields, ["time", "n"], masks, geometry_type="Point", crs="EPSG:32631", **options)


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg"])
def test_geodata_is_transformed_and_keeps_integers_exact(read, tmp_path, name):
    write_layer(tmp_path / name)
    located, unlocated = read(name)
    assert shapely.from_wkt(located.wkt).distance(shapely.Point(3, 0)) < 1e-9
    assert (located.attrs, unlocated.attrs, unlocated.wkt) == ({"time": T, "n": 2**53 + 1}, {"time": T}, None)


def test_a_file_with_several_layers_needs_one_chosen(read, tmp_path):
    for layer in ("cars", "boats"):
        write_layer(tmp_path / "a.gpkg", layer=layer)
    with pytest.raises(CepdbError, match=r"--layer.*cars, boats"):
        read("a.gpkg")
    assert len(read("a.gpkg", layer="boats")) == 2

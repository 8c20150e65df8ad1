import json
import tracemalloc
import zipfile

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


UNDECLARED = POINT.replace("</trkpt>", "<extensions><watch:hr>90</watch:hr></extensions></trkpt>")


def test_gpx_may_use_a_prefix_that_it_never_declares(read):
    assert [event.attrs["hr"] for event in read("a.gpx", gpx(UNDECLARED * 2000))] == [90] * 2000


def test_xml_reads_no_other_file(read, tmp_path):
    (tmp_path / "outside.dtd").write_text('<!ENTITY word "outside">')
    point = POINT.replace("</trkpt>", "<desc>from &word;</desc></trkpt>")
    [event] = read("a.gpx", f'<!DOCTYPE gpx SYSTEM "{tmp_path / "outside.dtd"}">' + gpx(point))
    assert event.attrs["desc"] == "from"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", f'{{"time": "{T}"}}\n{{"time": "{T}"\n{{"time": "{T}"}}\n', "line 2: invalid JSON"),
        ("a.jsonl", f'{{"time": "{T}"\n{{"time": "{T}"}}\n', "line 1: invalid JSON"),
        ("a.jsonl", f'{{"time": "{T}"}}\n{{"time": "{T}", "v":\n{{"time": "{T}"}}\n', "line 2: invalid JSON"),
        ("a.jsonl", f'{{"time": "{T}"}}\n\n3\n', "line 3: expected a JSON object"),
        ("a.jsonl", f'{{"time": "{T}"}}\n{{"v": 1}}\n', "line 2: the time is missing"),
        ("a.jsonl", '{"a": ' + "[" * 100_000, "nested too deeply"),
        ("a.geojson", collection([feature()])[:-6], "invalid JSON"),
        ("a.geojson", collection([feature()]).replace("30", "30 40"), "line 11: invalid JSON"),
        ("a.jsonld", '{"type": "EPCISDocument"}', "EPCIS"),
        ("a.gpx", gpx('<trkpt lat="2" lon="1"/>'), "nothing in it has a time. See line 3"),
        ("a.gpx", gpx(POINT + "</wrong>"), "line 4: invalid XML: .*mismatch"),
        ("a.gpx", gpx(UNDECLARED * 2000)[:-9], "line 2003: invalid XML"),
        ("a.gpx", gpx("<a>&nbsp;</a>" + POINT * 2000), "line 3: invalid XML: .*nbsp"),
        ("a.gpx", gpx("<a>" * 3000 + "</a>" * 3000), "line 3: invalid XML: Excessive depth"),
        ("a.xml", "<ObjectEvent>" + "<a>" * 1500 + "</a>" * 1500 + "</ObjectEvent>", "line 1: the XML is nested too"),
        ("a.gpx", gpx("<a:1/>"), "line 3: invalid XML"),
        ("a.gpx", gpx("<a>é</a>").encode("latin-1"), "line 3: .*--encoding"),
        ("a.gpx", '<!DOCTYPE gpx [<!ENTITY a SYSTEM "a.gpx">]>' + gpx(POINT), "entities"),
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


@pytest.mark.parametrize("folder", ["", "export/"])
def test_a_zipped_shapefile_may_be_in_a_folder(read, tmp_path, folder):
    write_layer(tmp_path / "a.shp")
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        for part in tmp_path.glob("a.*"):
            archive.write(part, folder + part.name)
            archive.writestr(f"__MACOSX/{folder}._{part.name}", "")
    assert read("b.zip") == [event._replace(type="b") for event in read("a.shp")]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_shapefile_is_utf_8_unless_it_or_the_user_names_an_encoding(read, tmp_path, encoding):
    fields, point = [np.array([T], object), np.array(["São"], object)], shapely.to_wkb([shapely.Point(4, 52)])
    layer = {"geometry_type": "Point", "crs": "EPSG:4326", "encoding": encoding}
    pyogrio.raw.write(tmp_path / "a.shp", point, fields, ["time", "quay"], **layer)
    assert read("a.shp")[0].attrs["quay"] == "São"
    (tmp_path / "a.cpg").unlink()
    assert read("a.shp", encoding=encoding)[0].attrs["quay"] == "São"
    if encoding == "utf-8":
        assert read("a.shp")[0].attrs["quay"] == "São"
    else:
        with pytest.raises(CepdbError, match="--encoding"):
            read("a.shp")


def test_a_coordinate_in_text_may_have_full_width_digits(read):
    assert read("a.jsonl", json.dumps({"time": T, "lon": "－４．５", "lat": "52,5"}))[0].wkt == "POINT (-4.5 52.5)"


def test_geodata_keeps_the_types_of_fields_that_have_nulls(read, tmp_path):
    fields = {
        "time": np.array([T, T], object),
        "n": np.array([3, 0], "int32"),
        "ok": np.array([True, False]),
        "v": np.array([0.1, 0], "float32"),
        "day": np.array(["2024-01-01", "NaT"], "datetime64[D]"),
    }
    masks = [None, *[np.array([False, True])] * 4]
    pyogrio.raw.write(tmp_path / "a.gpkg", None, list(fields.values()), list(fields), masks)
    filled, empty = read("a.gpkg")
    assert json.dumps(filled.attrs) == json.dumps({"time": T, "n": 3, "ok": True, "v": 0.1, "day": "2024-01-01"})
    assert empty.attrs == {"time": T}


def test_a_file_with_several_layers_needs_one_chosen(read, tmp_path):
    for layer in ("cars", "boats"):
        write_layer(tmp_path / "a.gpkg", layer=layer)
    with pytest.raises(CepdbError, match=r"--layer.*cars, boats"):
        read("a.gpkg")
    assert len(read("a.gpkg", layer="boats")) == 2


def test_a_coordinate_system_may_come_after_the_features(read):
    crs = {"type": "name", "properties": {"name": "EPSG:32631"}}
    text = json.dumps({"count": 1, "features": [feature(500000, 0)], "crs": crs, "type": "FeatureCollection"})
    assert shapely.from_wkt(read("a.geojson", text)[0].wkt).distance(shapely.Point(3, 0)) < 1e-9


@pytest.mark.parametrize(
    ("geometry", "wkt"),
    [
        ({"type": "LineString", "coordinates": [[4, 52], [5, 52, 9, 7]]}, "LINESTRING (4 52, 5 52)"),
        (
            {"type": "GeometryCollection", "geometries": [{"type": "Point", "coordinates": [4, 52, 0, 7]}]},
            "GEOMETRYCOLLECTION (POINT (4 52))",
        ),
        ({"type": "MultiPolygon", "coordinates": []}, None),
        ({"type": "Point", "coordinates": []}, None),
        (None, None),
    ],
)
def test_every_valid_geojson_geometry_is_read(read, geometry, wkt):
    events = read("a.geojson", collection([feature() | {"geometry": geometry}]))
    assert ([event.wkt for event in events], "impossible" in events.notes) == ([wkt], False)


def test_features_without_a_time_or_a_type_are_reported_and_harm_no_other(read):
    events = read("a.geojson", collection([feature() | {"properties": None}, feature(type="bus"), feature()]))
    assert [event.type for event in events] == ["bus", "a"]
    assert "1 row has no time" in events.notes
    assert "1 row has no type" in events.notes


def test_gpx_points_may_lack_a_time_or_have_a_link(read):
    linked = POINT.replace("<ele>", '<name>1e3</name><link href="a.jpg"><type>image/jpeg</type></link><ele>')
    events = read("a.gpx", gpx('<trkpt lat="2" lon="1"/>\n' + POINT + linked))
    assert [(e.type, e.attrs.get("link"), e.attrs.get("name")) for e in events] == [
        ("a", None, None),
        ("a", "a.jpg", "1e3"),
    ]
    assert "1 row has no time and no event, first at line 3" in events.notes


def test_gpx_without_tracks_gives_its_waypoints(read):
    assert [event.wkt for event in read("a.gpx", f"<gpx>{POINT.replace('trkpt', 'wpt')}</gpx>")] == ["POINT (1 2)"]


KML = f"""<kml xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="http://www.google.com/kml/ext/2.2"><Document>
<Placemark><name>Start</name><TimeStamp><when>{T}</when></TimeStamp><Point><coordinates>9,9</coordinates></Point></Placemark>
<Placemark><name>Glider</name><gx:MultiTrack><gx:Track>
<when>{T}</when><when>2024-01-01T00:05:00Z</when><gx:coord>4 52 100</gx:coord><gx:coord/>
<ExtendedData><SchemaData><gx:SimpleArrayData name="speed"><gx:value>8.5</gx:value><gx:value/></gx:SimpleArrayData>
</SchemaData></ExtendedData></gx:Track>
<gx:Track><when>{T}</when><gx:coord>5 53</gx:coord></gx:Track></gx:MultiTrack></Placemark></Document></kml>"""


@pytest.mark.parametrize("name", ["a.kml", "a.kmz"])
def test_a_kml_track_gives_an_event_for_each_point(read, tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", KML)
    events = read(name, KML if name == "a.kml" else None)
    assert [(e.wkt, e.attrs["segment"]) for e in events] == [("POINT (4 52)", 1), (None, 1), ("POINT (5 53)", 2)]
    assert events[0].attrs == {
        "track": "Glider",
        "segment": 1,
        "speed": 8.5,
        "lon": 4,
        "lat": 52,
        "ele": 100,
        "time": T,
    }
    assert "not tracks are left out: 1" in events.notes


def test_kml_without_tracks_gives_its_placemarks_and_a_torn_track_is_refused(read):
    assert [e.wkt for e in read("a.kml", "\n".join(KML.splitlines()[:2]) + "</Document></kml>")] == ["POINT (9 9)"]
    with pytest.raises(CepdbError, match="line 3: the line has 1 points but 2 times"):
        read("a.kml", KML.replace("<gx:coord/>", ""))

import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import geopandas
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

from cepdb import Match
from cepdb.errors import CepdbError
from cepdb.files import ReadOptions
from cepdb.files.zones import read_zones
from cepdb.report import parquet

WHEN = datetime(2024, 1, 1, 12, tzinfo=UTC)
T = WHEN.isoformat()


def test_the_geometry_column_can_be_named(read, tmp_path):
    shapes = {name: geopandas.GeoSeries([shapely.Point(x, 52)], crs=4326) for name, x in (("geometry", 4), ("goal", 5))}
    geopandas.GeoDataFrame({"time": [WHEN], **shapes}).to_parquet(tmp_path / "a.parquet")
    assert [read("a.parquet", geometry_column=it)[0].wkt for it in (None, "goal")] == ["POINT (4 52)", "POINT (5 52)"]
    with pytest.raises(CepdbError, match="no column 'gaol'"):
        read("a.parquet", geometry_column="gaol")


def test_parquet_keeps_its_types(read, tmp_path):
    columns = {
        "seen": pa.array([WHEN, WHEN], pa.timestamp("ns", "Asia/Tokyo")),
        "id": [2**53 + 1, None],
        "code": pa.array(["007", "1e3"]).dictionary_encode(),
        "level": pa.array([0.1, float("nan")], pa.float32()),
        "price": [Decimal("1.50"), None],
        "gps": [{"lon": 4.0, "lat": 52.0}, None],
        "tags": [["a"], []],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    first, second = read("a.parquet")
    gps = {"lon": 4, "lat": 52}
    assert first.attrs == {
        "seen": T,
        "id": 2**53 + 1,
        "code": "007",
        "level": 0.1,
        "price": 1.5,
        "gps": gps,
        "tags": ["a"],
    }
    assert (first.time, first.wkt) == (T, "POINT (4 52)")
    assert (second.attrs, second.wkt) == ({"seen": T, "code": "1e3", "tags": []}, None)


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
@pytest.mark.parametrize("shape", [shapely.Point(3, 1), shapely.MultiPolygon([shapely.box(3, 1, 4, 2)])])
def test_geoparquet_is_read_in_its_coordinate_system(read, tmp_path, encoding, shape):
    frame = geopandas.GeoDataFrame({"time": [WHEN] * 2, "place": [None, shape]}, geometry="place", crs=4326)
    frame.to_crs(32631).to_parquet(tmp_path / "a.parquet", geometry_encoding=encoding, write_covering_bbox=True)
    unlocated, located = read("a.parquet")
    assert shapely.from_wkt(located.wkt).equals_exact(shape, 1e-9)
    assert (located.attrs, unlocated.wkt) == ({"time": T}, None)


class Wkb(pa.ExtensionType):
    """What pyarrow writes as Parquet's own type GEOMETRY."""

    def __init__(self, crs):
        self.crs = crs
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return json.dumps({"crs": self.crs}).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, serialized):
        return cls(**json.loads(serialized))


@pytest.mark.parametrize(("crs", "x"), [("srid:32631", 500000), ("srid:0", 3)])
def test_parquets_own_geometry_type_is_read(read, tmp_path, crs, x):
    shapes = Wkb(crs).wrap_array(pa.array([shapely.Point(x, 0).wkb]))
    pq.write_table(pa.table({"time": [WHEN], "shape": shapes}), tmp_path / "a.parquet", store_schema=False)
    assert shapely.from_wkt(read("a.parquet")[0].wkt).distance(shapely.Point(3, 0)) < 1e-9


@pytest.mark.parametrize("crs", ["srid:32631", "projjson:grid"])
def test_a_system_that_parquet_refers_to_is_honoured_beside_arrows_schema(read, tmp_path, crs):
    table = pa.table({"time": [WHEN], "shape": Wkb(crs).wrap_array(pa.array([shapely.Point(500000, 0).wkb]))})
    with pq.ParquetWriter(tmp_path / "a.parquet", table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"grid": pyproj.CRS(32631).to_json()})
    assert shapely.from_wkt(read("a.parquet")[0].wkt).distance(shapely.Point(3, 0)) < 1e-9


def test_a_folder_is_read_with_its_partition_columns(read, tmp_path):
    table = pa.table({"time": [WHEN] * 3, "van": ["007", "12", "a/b"], "depot": [1, 2, None]})
    pq.write_to_dataset(table, tmp_path / "pings", partition_cols=["van", "depot"])
    (tmp_path / "pings" / "_SUCCESS").touch()
    assert [event.attrs for event in read("pings")] == [
        {"time": T, "van": "007", "depot": 1},
        {"time": T, "van": "12", "depot": 2},
        {"time": T, "van": "a/b"},
    ]
    (tmp_path / "empty").mkdir()
    with pytest.raises(CepdbError, match="cannot be read as Parquet"):
        read("empty")


def test_zones_with_spherical_edges_follow_great_circles(tmp_path):
    geo = {"primary_column": "g", "columns": {"g": {"encoding": "WKB", "edges": "spherical"}}}
    table = pa.table({"name": ["Sea"], "g": [shapely.box(-60, 40, -10, 50).wkb]}, metadata={"geo": json.dumps(geo)})
    pq.write_table(table, tmp_path / "a.parquet")
    [zone] = read_zones([tmp_path / "a.parquet"], ReadOptions(), [])
    assert shapely.contains_xy(shapely.from_wkb(zone.geom), -35, [41, 51]).tolist() == [False, True]


def test_a_file_that_is_not_parquet_is_refused(read):
    with pytest.raises(CepdbError, match=r"a\.parquet: it cannot be read as Parquet"):
        read("a.parquet", "time\n")


@pytest.mark.parametrize("plane", [False, True])
def test_results_open_as_geoparquet(plane):
    rows = [{"id": 2**53 + 1, "v": 1, "mixed": 1, "geometry": True}, {"v": 0.5, "mixed": {"a": 2**70}}]
    shapes = [shapely.Point(4, 52), None]
    matches = [Match("r", WHEN, WHEN, *one, [], [], [("p", 1, "Quay")], []) for one in zip(rows, shapes, strict=True)]
    parquet.write(matches, list(rows[0]), plane, out := io.BytesIO())
    frame = geopandas.read_parquet(out)
    assert (list(frame.geometry), frame.crs is None, list(frame.ended_at)) == (shapes, plane, [WHEN] * 2)
    assert pq.read_table(out, columns=["id", "v", "mixed", "attrs.geometry", "zones"]).to_pydict() == {
        "id": [2**53 + 1, None],
        "v": [1.0, 0.5],
        "mixed": ["1", f'{{"a": {2**70}}}'],
        "attrs.geometry": [True, None],
        "zones": ["Quay"] * 2,
    }

"""`cepdb.detect` on data frames, and on the values that come out of them."""

import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from matplotlib import pyplot

import cepdb
from tests.pages import ROOT, blocks, read

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PAGE = read("docs/frames.md")
RULE = "RULE came EVENT ENTER(PING p, ZONE z) PER boat RETURN p.knots AS knots, z.limit AS most"
NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
TIMES = [NOON + timedelta(minutes=n) for n in (2, 0, 1)]
LONS = [4.15, 4.0, 4.16]
RESERVE = shapely.box(4.1, 52, 4.2, 52.1)
ZONES = geopandas.GeoDataFrame({"Name": ["Reserve"], "limit": [5]}, geometry=[RESERVE], crs=4326)


def frame(**changes):
    columns = {"time": TIMES, "lon": LONS, "lat": 52.05, "Boat": ["Anna", "Anna", "Bo"], "knots": [7.5, 1, None]}
    return pd.DataFrame({name: values for name, values in (columns | changes).items() if values is not None})


def located(crs=4326):
    points = geopandas.points_from_xy(LONS, [52.05] * 3, crs=4326)
    return geopandas.GeoDataFrame(frame(lon=None, lat=None), geometry=points).to_crs(crs)


FRAMES = {
    "pandas": frame,
    "naive times": lambda: frame(time=[time.replace(tzinfo=None) for time in TIMES]),
    "local times": lambda: frame(time=pd.to_datetime(TIMES).tz_convert("Asia/Tokyo").as_unit("ns")),
    "text times": lambda: frame(time=[f"{time:%d %b %Y %H:%M}" for time in TIMES]),
    "epoch ms": lambda: frame(time=[int(time.timestamp()) * 1000 for time in TIMES]),
    "epoch floats": lambda: frame(time=[time.timestamp() * 1e9 for time in TIMES]),
    "date and clock": lambda: frame(date=NOON.date(), time=[time.time() for time in TIMES]),
    "date and duration": lambda: frame(date=NOON.date(), time=[time - NOON.replace(hour=0) for time in TIMES]),
    "local date and duration": lambda: frame(
        date=pd.Timestamp("2024-05-01", tz="Asia/Tokyo"), time=[time - NOON + timedelta(hours=21) for time in TIMES]
    ),
    "a duration called time": lambda: frame(seen=TIMES, time=[time - NOON for time in TIMES]),
    "an index of times": lambda: frame().set_index("time").rename_axis(None),
    "an index of two levels": lambda: frame().set_index(["Boat", "time"]),
    "nullable": lambda: frame().convert_dtypes(),
    "backed by Arrow": lambda: frame().convert_dtypes(dtype_backend="pyarrow"),
    "narrow": lambda: frame().astype({"Boat": "category", "lon": "float32", "knots": "float32"}),
    "hemispheres": lambda: frame(lat_dir="N", lon_dir="E"),
    "WKT": lambda: frame(lon=None, lat=None, wkt=[f"POINT ({lon} 52.05)" for lon in LONS]),
    "EWKT": lambda: frame(lon=None, lat=None, wkt=[f"SRID=3857;{point}" for point in located(3857).geometry]),
    "Shapely with an SRID": lambda: frame(lon=None, lat=None).assign(
        geom=pd.Series(shapely.set_srid(located(3857).geometry.to_numpy(), 3857), dtype=object)
    ),
    "WKT, or else a position": lambda: frame(wkt=[None, "POINT (4 52.05)", None]),
    "nested": lambda: frame(lon=None, lat=None, gps=[{"lon": lon, "lat": 52.05} for lon in LONS]),
    "GeoPandas": located,
    "projected": lambda: located(32631),
    "Arrow": lambda: pa.table(frame()),
    "as Polars has it": lambda: pa.table(frame(Boat=None)).append_column(
        "Boat", pa.DictionaryArray.from_arrays([0, 0, 1], pa.array(["Anna", "Bo"], pa.string_view()))
    ),
    "an Arrow stream": lambda: pa.table(frame()).to_reader(1),
    "GeoArrow WKB": lambda: located(32631).to_arrow(),
    "GeoArrow points": lambda: located(32631).to_arrow(geometry_encoding="geoarrow"),
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_every_kind_of_frame_gives_the_same_matches(make):
    found = cepdb.detect(RULE, make(), zones=ZONES.to_crs(3857), batch_size=2)
    assert [(m.ended_at, m.attrs, m.event_ids, m.parts[0][2]) for m in found] == [
        (TIMES[2], {"boat": "Bo", "knots": None, "most": 5}, [3], "Reserve"),
        (TIMES[0], {"boat": "Anna", "knots": 7.5, "most": 5}, [1], "Reserve"),
    ]
    [event] = found[1].events
    assert (event.type, event.occurred_at, event.attrs["Boat"]) == ("PING", TIMES[0], "Anna")
    assert event.geom == found[1].geom
    assert event.geom.distance(shapely.Point(4.15, 52.05)) < 1e-9


def test_matches_come_as_a_geodataframe_with_the_same_columns_when_there_are_none():
    found = cepdb.detect(RULE, frame(), zones=ZONES, as_frame=True)
    assert found.crs == 4326
    assert found.iloc[1].to_dict() == {
        **{"rule": "came", "started_at": TIMES[0], "ended_at": TIMES[0], "boat": "Anna", "knots": 7.5, "most": 5},
        **{"zones": "Reserve", "event_ids": [1], "geometry": shapely.Point(4.15, 52.05)},
    }
    none = cepdb.detect(RULE, frame()[:0], zones=ZONES, as_frame=True)
    assert (len(none), list(none), none.ended_at.dtype) == (0, list(found), found.ended_at.dtype)


def test_a_result_keeps_long_ids_exact_and_gathers_its_points():
    events = frame(n=pd.array([2**53 + 1, None, 1], dtype="Int64"))
    found = cepdb.detect("EVENT NEXT(PING a, PING b) RETURN a.n AS rule, b.n AS n", events, as_frame=True, plane=True)
    assert (found["attrs.rule"].isna().tolist(), found.n.tolist(), found.crs) == ([True, False], [1, 2**53 + 1], None)
    assert found.geometry[0] == shapely.MultiPoint([(4.0, 52.05), (4.16, 52.05)])
    assert cepdb.detect("EVENT PING p RETURN p.n AS n", events, as_frame=True).n[2] == 2**53 + 1


@pytest.mark.parametrize("due", [datetime(2024, 6, 30, 9, 30), "2024-06-30 09:30", "30/06/2024 09:30"])
def test_times_without_a_zone_agree_in_every_column_and_lookup(due):
    jobs = pd.DataFrame({"time": [datetime(2024, 6, 30, 9)], "job": [1], "due": [due], "plan": [{"due": due}]})
    rule = (
        "EVENT JOB j RETURN (j.due - TIME(j)) / 1 min AS own, (LOOKUP('jobs', j.job).due - TIME(j)) / 1 min AS listed"
    )
    [match] = cepdb.detect(rule, jobs, lookups={"jobs": (jobs, "job")}, timezone="Europe/Vienna")
    assert match.attrs == {"own": 30, "listed": 30}
    assert len(cepdb.detect("EVENT JOB j WHERE j.plan.due = j.due", jobs, timezone="Europe/Vienna")) == 1


def test_times_in_a_list_are_read_as_those_in_any_column():
    jobs = pd.DataFrame({"time": [NOON], "calls": [["30/06/2024 09:30"]], "stops": [[{"due": "13.05.2024"}]]})
    [match] = cepdb.detect("EVENT JOB j RETURN j.calls[0] AS call, j.stops[0].due AS due", jobs)
    assert match.attrs == {"call": "2024-06-30T09:30:00+00:00", "due": "2024-05-13"}
    assert jobs.calls[0] == ["30/06/2024 09:30"]
    with pytest.raises(cepdb.CepdbError, match=r"row 1: in column 'calls\.\*'.*day_first=True"):
        cepdb.detect("EVENT JOB j RETURN j.calls AS calls", jobs.assign(calls=[["01/02/2024"]]))


def test_on_a_plane_a_declared_system_is_honoured_or_refused():
    feet = geopandas.GeoDataFrame({"time": TIMES[:1]}, geometry=[shapely.Point(3937, 0)], crs=2263)
    assert cepdb.detect("EVENT PING p", feet, plane=True)[0].geom.x == pytest.approx(1200)
    with pytest.raises(cepdb.CepdbError, match="a plane has one system"):
        cepdb.detect(RULE, located(32631), zones=ZONES.to_crs(28992), plane=True)
    with pytest.raises(cepdb.CepdbError, match="in degrees"):
        cepdb.detect("EVENT PING p", located(), plane=True)


@pytest.mark.parametrize("make", [pa.table, lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)])
def test_intervals_are_seconds_and_narrow_floats_keep_their_digits_at_any_depth(make):
    engine = pa.array([{"loads": [0.1]}], pa.struct([("loads", pa.list_(pa.float32()))]))
    waited = pa.array([(0, 1, 1500 * 10**6)], pa.month_day_nano_interval())
    [match] = cepdb.detect("EVENT PING p", make({"time": [NOON], "engine": engine, "waited": waited}))
    assert match.events[0].attrs == {"time": NOON.isoformat(), "engine": {"loads": [0.1]}, "waited": 86401.5}


def test_a_series_serves_by_its_index_and_a_lone_array_is_refused():
    zones, limits = geopandas.GeoSeries({"Reserve": RESERVE}, crs=4326).to_crs(3857), pd.Series({"Bo": 3}, name="most")
    rule = "EVENT INSIDE(PING p, ZONE z) RETURN z.name AS zone, LOOKUP('limits', p.boat).most AS most"
    assert cepdb.detect(rule, frame(), zones=zones, lookups={"limits": limits})[0].attrs == {
        "zone": "Reserve",
        "most": 3,
    }
    with pytest.raises(cepdb.CepdbError, match="ChunkedArray cannot be read as a frame"):
        cepdb.detect(rule, pa.chunked_array([[1]]))


def test_columns_can_be_named():
    events = frame(kind=["A", "B", "A"], other=NOON).rename(columns={"lon": "x", "lat": "y"})
    options = {"type_column": "kind", "time_column": "other", "lon_column": "x", "lat_column": "y"}
    with pytest.warns(UserWarning, match="equal times"):
        [match] = cepdb.detect("EVENT ORDER(A a, B b) WITHIN 1 h RETURN a.x AS x", events, **options)
    assert (match.ended_at, match.geom) == (NOON, shapely.MultiPoint([(4.15, 52.05), (4.0, 52.05)]))


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        (frame(time=None), {}, "no time column is among 'lon'.*time_column='NAME'"),
        (frame(time=[NOON, None, NOON]), {}, "row 2: the time is missing"),
        (frame(time="01/02/2024"), {}, "day_first=True or day_first=False"),
        (frame(), {"lon_column": "lom"}, r"\(lon_column=\). Did you mean 'lon'"),
        (frame(type=["A", None, "A"]), {}, "row 2: the type is missing"),
        (frame().rename(columns={"lon": "lat"}), {}, "two columns are named 'lat'"),
        (frame(), {"zone_edges": "flat"}, "one of short, straight, spherical"),
        (
            frame(),
            {"zones": ZONES.set_geometry([None])},
            "zones, row 1: zone 'Reserve' is invalid.*invalid_zones='skip'",
        ),
        ([], {"zones": {"Reserve": RESERVE, "Bow": "POINT (0 91)"}}, "zones, row 2: zone 'Bow' is invalid"),
        ([], {"zones": [RESERVE]}, "zones: give a frame, a mapping"),
        ({"time": TIMES}, {}, "Make a data frame"),
        (pa.table({"time": [NOON], "day": pa.array([2**31 - 1], pa.date32())}), {}, "column 'day' cannot be read"),
        (pd.DataFrame({"time": [NOON], "knots": [Decimal("sNaN")]}), {}, "column 'knots' cannot be read"),
        ([], {"type": "PING"}, "type is for events in a data frame"),
    ],
)
def test_a_mistake_is_refused_with_its_row_and_argument(events, options, message):
    with pytest.raises(cepdb.CepdbError, match=message):
        cepdb.detect(RULE, events, **{"zones": ZONES, **options})


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (frame(type="cargo"), "uses the type PING, but no event has it.*type='PING'"),
        (frame(knots=None), "uses the attribute 'knots'"),
        (frame(lat=[91, np.nan, 52], lon=[4, np.nan, 4]), "1 row has impossible coordinates.*row 1"),
        (located(3857).set_crs(None, allow_override=True), "3 rows have impossible coordinates.*plane=True"),
        (frame(time=[1714564800, 1714564800000, 1714564800]), "more than one unit"),
    ],
)
def test_what_would_silently_match_less_is_warned_of(events, message):
    with pytest.warns(UserWarning, match=message):
        cepdb.detect(RULE, events, zones=ZONES)


def test_single_events_may_hold_what_numpy_and_pandas_give():
    attrs = {"N": np.int64(7), "v": np.float32(0.1), "ok": np.True_, "no": pd.NA, "l": np.arange(2), "unread": object()}
    event = cepdb.Event("A", np.datetime64("2024-05-01T12:00"), attrs, "SRID=4326;POINT (4 52)")
    [match] = cepdb.detect("EVENT A a PER n RETURN a.v AS v, a.ok AS ok, a.no AS no, a.l AS l", [event])
    assert (match.ended_at, match.attrs) == (NOON, {"n": 7, "v": 0.1, "ok": True, "no": None, "l": [0, 1]})
    assert (match.events[0] is event, match.geom) == (True, shapely.Point(4, 52))
    with pytest.raises(cepdb.CepdbError, match="type object"):
        cepdb.detect("EVENT A a PER unread", [event])


def test_the_libraries_are_optional_and_named_when_missing():
    program = """if True:
        import sys
        sys.modules.update(pandas=None, geopandas=None, pyarrow=None)
        import cepdb, cepdb.cli.detect, cepdb.client, datetime
        print(len(cepdb.detect("EVENT A a", [("A", datetime.datetime(2024, 1, 1))])))
        cepdb.detect("EVENT A a", [], as_frame=True)"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout == "1\n"
    assert "needs geopandas" in run.stderr.splitlines()[-1]


def test_the_first_example_in_the_manual_runs():
    exec(blocks(PAGE, "python")[0], names := {})
    assert eval(re.search(r"`(boats\.iloc.*?)`", PAGE)[1], names).lon.tolist() == [4.15]


def test_the_manual_plots_a_week_of_port_calls_in_ten_lines(monkeypatch):
    monkeypatch.chdir(ROOT)
    pyplot.switch_backend("agg")
    example = blocks(PAGE, "python")[1]
    exec(example, names := {})
    assert f"`calls` has {len(names['calls'])} rows" in PAGE
    assert len(pyplot.gcf().axes[0].collections[-1].get_offsets()) == len(names["calls"])
    assert len(example.splitlines()) <= 10
    pyplot.close()


def test_column_types_make_times_of_numbers():
    events = pd.DataFrame({"time": [1719738000, 1719738600], "due": 1719738300})
    [late] = cepdb.detect("EVENT (PARCEL p) WHERE TIME(p) > p.due", events, column_types={"due": "time"})
    assert late.events[0].attrs == {"time": 1719738600, "due": "2024-06-30T09:05:00+00:00"}
    with pytest.warns(UserWarning, match=r"column 'due' holds numbers .* use column_types=\{'due': 'time'\}"):
        assert len(cepdb.detect("EVENT PARCEL p", events)) == 2
    with pytest.raises(cepdb.CepdbError, match="not 'date'"):
        cepdb.detect("EVENT PARCEL p", events, column_types={"due": "date"})


@pytest.mark.parametrize("events", [5, pd.Index([1]), [{"time": "2024-06-30", "knots": 3}]])
def test_what_is_neither_a_frame_nor_events_is_refused(events):
    with pytest.raises(cepdb.CepdbError, match=r"^events: (give a data frame|each is an Event)"):
        cepdb.detect("EVENT PING p", events)


def test_a_lazy_frame_is_collected_and_its_failure_is_refused():
    polars = pytest.importorskip("polars")
    lazy = polars.LazyFrame({"time": [NOON], "knots": [3]})
    assert cepdb.detect("EVENT (PING p) RETURN p.knots AS knots", lazy)[0].attrs == {"knots": 3}
    with pytest.raises(cepdb.CepdbError, match="its query failed"):
        cepdb.detect("EVENT PING p", lazy.select("speed"))


def last_event(events, **options):
    return cepdb.detect("EVENT PING p", events, **options)[-1].events[0]


def test_columns_that_are_empty_at_first_give_a_place_once_they_have_values():
    fix = {"lat": 33.5, "a": "S", "lon": 70.5, "b": "W"}
    events = pd.DataFrame({"time": NOON, **{name: [None] * 150 + [value] for name, value in fix.items()}})
    assert last_event(events).geom == shapely.Point(-70.5, -33.5)


def test_a_geometry_that_is_named_in_another_case_keeps_its_coordinate_system():
    events = located().assign(stop=located(3857).geometry)
    assert last_event(events, geometry_column="Stop").geom.equals_exact(shapely.Point(4.15, 52.05), 1e-9)


def test_the_missing_values_of_pandas_are_missing_inside_a_list_too():
    assert last_event(pd.DataFrame({"time": [NOON], "v": [[pd.NaT, pd.NA, 1]]})).attrs["v"] == [None, None, 1]


@pytest.mark.parametrize("seconds", [10**12, 10**14, -(10**12)])
def test_a_time_beyond_the_calendar_is_refused(seconds):
    with pytest.raises(cepdb.CepdbError, match=r"row 2: .* is not a time"):
        cepdb.detect("EVENT (P p)", pa.table({"time": pa.array([10**9, seconds], pa.timestamp("s"))}))

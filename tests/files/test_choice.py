"""The columns of a file are chosen once, by their values as well as their names."""

import json

import pytest

from cepdb.errors import CepdbError

T, LATER = "2024-06-30T14:05:00+00:00", "2024-06-30T14:10:00+00:00"


def lines(*objects):
    return "\n".join(map(json.dumps, objects))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("time", (0, 300)),
        ("time", ("0 days 00:00:00", "0 days 00:05:00")),
        ("time", ("PT1M", "PT6M")),
        ("timestamp", (17, 18)),
        ("timestamp", (1_236_323_499, 1_536_323_611)),
        ("timestamp", (4_236_323_499, 241_356_203)),
    ],
)
def test_a_duration_or_a_counter_loses_to_a_time(read, name, cells):
    events = read("a.csv", f"{name},received_at\n{cells[0]},{T}\n{cells[1]},{LATER}\n")
    assert ([event.time for event in events], "time from 'received_at'" in events.notes) == ([T, LATER], True)


def test_a_count_since_1970_beats_the_time_of_something_else(read):
    text = "timestamp,joined_at\n1719756300,2015-01-01T00:00Z\n1719756600,2019-01-01T00:00Z\n"
    assert [event.time for event in read("a.csv", text)] == [T, LATER]


def test_an_uplink_is_timed_by_its_arrival_and_is_one_event(read):
    gateways = [{"time": LATER, "location": {"latitude": 1, "longitude": 1}}] * 2
    uplink = {"received_at": T, "uplink_message": {"settings": {"timestamp": 1_236_323_499}, "rx_metadata": gateways}}
    assert [event.time for event in read("a.jsonl", lines({"result": uplink}))] == [T]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"start_time,end_time\n{T},{LATER}", "time could be 'start_time' or 'end_time'.*--time-column"),
        (f"timestamp,received_at\n1236323499,{T}", "time could be 'received_at' or 'timestamp'"),
        (
            f"time,a_lon,a_lat,b_lon,b_lat\n{T},1,2,3,4",
            "position could be 'a_lon,a_lat' or 'b_lon,b_lat'.*--lon-column",
        ),
    ],
)
def test_two_that_remain_are_refused(read, text, message):
    with pytest.raises(CepdbError, match=message):
        read("a.csv", text)


def test_two_columns_of_the_same_times_need_no_choice(read):
    assert read("a.csv", f"timestamp_ms,timestamp_iso\n1719756300000,{T}")[0].time == T


def test_a_change_is_placed_at_its_new_position(read):
    one, two = {"lon": 4, "lat": 52}, {"lon": 5, "lat": 53}
    changes = [{"before": old, "after": new, "ts": T} for old, new in [(one, two), (None, one), (two, None)]]
    events = read("a.jsonl", lines(*changes))
    assert [event.wkt for event in events] == ["POINT (5 53)", "POINT (4 52)", None]
    assert "position from 'after.lon', 'after.lat'" in events.notes


def test_a_later_object_is_read_by_the_same_columns_or_refused(read):
    first = [{"time": T}] * 150 + [{"time": T, "lon": 4, "lat": 52}]
    events = read("a.jsonl", lines(*first, {"timestamp": T, "Time": LATER, "longitude": 5, "latitude": 53}))
    assert [(event.time, event.wkt) for event in events[-2:]] == [(T, "POINT (4 52)"), (LATER, "POINT (5 53)")]
    with pytest.raises(CepdbError, match="line 152: the time is missing from 'time'"):
        read("a.jsonl", lines(*first, {"created_at": T}))
    with pytest.raises(CepdbError, match=r"line 152: the position could be 'lon,lat' or 'gps.lon,gps.lat'"):
        read("a.jsonl", lines(*first, {"time": T, "gps": {"lon": 5, "lat": 53}}))


def test_the_summary_names_the_geometry_that_wins(read):
    events = read("a.csv", f"time,lon,lat,wkt\n{T},1,2,POINT (3 4)")
    assert events[0].wkt == "POINT (3 4)"
    assert "geometry from 'wkt', or else position from 'lon', 'lat'" in events.notes


def test_a_records_own_date_beats_its_wrappers_time_and_a_day_of_something_else_is_refused(read):
    assert read("a.json", lines({"made_at": LATER, "rows": [{"date": "2024-06-29"}]}))[0].time[:10] == "2024-06-29"
    with pytest.raises(CepdbError, match="time could be 'bought_date' or 'time'"):
        read("a.jsonl", lines({"time": T, "vans": [{"bought_date": "2020-01-01", "lon": 4, "lat": 52}]}))


def test_an_empty_position_loses_to_one_with_values(read):
    assert read("a.csv", f"time,lon,lat,gps_lon,gps_lat\n{T},,,4,52")[0].wkt == "POINT (4 52)"


def test_json_is_read_under_any_extension(read):
    assert [event.time for event in read("a.log", lines({"time": T}))] == [T]


@pytest.mark.parametrize("depot", [{"lon": 2, "lat": 1}, {"geometry": {"type": "Point", "coordinates": [2, 1]}}])
def test_a_records_own_type_and_place_beat_its_wrappers(read, depot):
    rows = [{"time": T, "event": "STOP", "gps": {"lon": 4, "lat": 52}}, {"time": LATER, "event": "OFF"}]
    events = read("a.json", lines({"type": "export", **depot, "rows": rows}))
    assert [(event.type, event.wkt) for event in events] == [("STOP", "POINT (4 52)"), ("OFF", None)]
    [event] = read("a.json", lines({"type": "READING", **depot, "rows": [{"time": T}]}))
    assert (event.type, event.wkt) == ("READING", "POINT (2 1)")


def test_a_snapshot_keeps_its_other_lists_and_a_null_list_is_empty(read):
    rest = {"tags": ["night"], "fees": [{"code": 7}], "feed": {"name": "city", "errors": []}}
    [event] = read("a.jsonl", lines({"time": T, "vans": [{"lon": 4, "lat": 52}], **rest}, {"time": T, "vans": None}))
    assert event.attrs == {"time": T, "lon": 4, "lat": 52, **rest}


def test_columns_that_are_empty_at_first_give_a_place_once_they_have_values(read):
    events = read("a.csv", "time,lat,a,lon,b\n" + f"{T},,,,\n" * 1200 + f"{T},33.5,S,70.5,W\n")
    assert events[-1].wkt == "POINT (-70.5 -33.5)"
    point = {"type": "Point", "coordinates": [4, 52]}
    events = read("a.jsonl", lines(*[{"time": T, "where": None}] * 200, {"time": T, "where": point}))
    assert (events[-1].wkt, "geometry from 'where'" in events.notes) == ("POINT (4 52)", True)


def test_a_geometry_in_another_column_than_the_chosen_one_is_reported(read):
    events = read("a.jsonl", lines({"time": T, "geom": "POINT (1 2)"}, {"time": T, "wkt": "POINT (3 4)"}))
    assert [event.wkt for event in events] == ["POINT (1 2)", None]
    assert "their geometry in 'wkt' is not taken" in events.notes


def test_the_note_names_every_list_that_is_read(read):
    assert "under 'vans', 'buses'." in read("a.json", lines({"vans": [{"time": T}], "buses": [{"time": T}]})).notes

"""JSON as services and trackers write it, and EPCIS."""

import json
import re
from datetime import datetime
from pathlib import Path

import pytest

import cepdb
from cepdb.errors import CepdbError

T, LATER = "2024-06-30T14:05:00+00:00", "2024-07-01T09:00:00+00:00"
FIX = {"time": T, "lon": 4, "lat": 52}
OWNTRACKS = {"_type": "location", "created_at": 1719824400, "isorcv": LATER, "tst": 1719756300, "lat": 52, "lon": 4}
TRACCAR = {"type": None, "serverTime": LATER, "deviceTime": LATER, "fixTime": T, "latitude": 52, "longitude": 4}


@pytest.mark.parametrize(
    "document",
    [
        {"data": [FIX, FIX]},
        {"generated_at": LATER, "errors": [], "links": [{"rel": "next"}], "result": {"rows": [FIX, FIX]}, "count": 2},
        {"ann": {"phone": [FIX]}, "bo": {"phone": [FIX]}},
        {"k1": FIX, "k2": FIX},
        [[FIX], [], [FIX]],
        {"pages": [[FIX], [], [[FIX]]]},
        [{"van": 1, "trips": [[], [FIX, FIX]]}],
        [{"created_at": T, "lon": 4, "lat": 52, "data": [{"seen": LATER}]}] * 2,
        json.loads('{"a": ' * 20 + json.dumps([FIX, FIX]) + "}" * 20),
        [{"van": 1, "points": [FIX]}, {"van": 2, "points": [FIX]}],
        {"count": 2, "data": [OWNTRACKS, OWNTRACKS]},
        [TRACCAR, TRACCAR],
        [{"position": TRACCAR, "device": {"name": "Van", "lastUpdate": LATER}}] * 2,
        [{"meta": {"timestamp": T}, "gps": {"lat": 52, "lng": 4}}] * 2,
        [{"time": T, "at": {"time": LATER}, "place": {"type": "Point", "coordinates": [4, 52]}}] * 2,
        [FIX | {"stops": [{"time": LATER}]}] * 2,
    ],
)
def test_records_are_found_under_a_wrapper_and_columns_inside_objects(read, document):
    assert [(event.time, event.wkt) for event in read("a.json", json.dumps(document))] == [(T, "POINT (4 52)")] * 2


def test_records_of_several_lists_can_be_told_apart(read):
    assert [e.attrs["layer"] for e in read("a.json", json.dumps({"ann": [FIX], "bo": [FIX]}))] == ["ann", "bo"]
    lines = "\n".join(json.dumps({"van": van, "points": [FIX]}) for van in (1, 2))
    assert [event.attrs for event in read("a.json", lines)] == [FIX | {"van": 1}, FIX | {"van": 2}]
    assert read("a.json", json.dumps({"count": 1, "data": [FIX]}))[0].attrs == FIX | {"count": 1}


def test_unlike_lists_need_one_chosen_and_an_empty_one_gives_no_events(read):
    text = json.dumps({"positions": [TRACCAR], "alarms": [{"eventTime": LATER}]})
    with pytest.raises(CepdbError, match=r"--layer.*'positions', 'alarms'"):
        read("a.json", text)
    assert read("a.json", layer="alarms")[0].time == LATER
    assert read("a.json", '{"count": 0, "data": []}').notes.endswith("no events")


def saved(objects):
    return {
        "a.jsonl": "\n".join(map(json.dumps, objects)),
        "a.json": json.dumps(objects),
        "b.json": json.dumps({"feed": objects}),
    }


@pytest.mark.parametrize("name", saved([]))
def test_each_vehicle_of_a_snapshot_is_an_event_with_its_own_time_or_the_snapshots(read, name):
    buses = [{"bus": {"at": {"lon": 4, "lat": 52}, "timestamp": "1719756300"}}, {"bus": {"at": {"lon": 5, "lat": 53}}}]
    snapshots = [{"header": {"timestamp": LATER}, "city": "Oulu", "entity": entity} for entity in ([], buses, [])]
    events = read(name, saved(snapshots)[name])
    assert [(e.time, e.wkt, e.attrs["city"]) for e in events] == [
        (T, "POINT (4 52)", "Oulu"),
        (LATER, "POINT (5 53)", "Oulu"),
    ]
    assert "time from 'bus.timestamp', or else 'header.timestamp'" in events.notes


def test_a_wrapper_that_is_the_whole_file_gives_its_time_and_place(read):
    [event] = read("a.json", json.dumps({"last_updated": 1719756300, "data": {"bikes": [{"lon": 4, "lat": 52}]}}))
    assert (event.time, event.wkt) == (T, "POINT (4 52)")
    station = {"site": {"type": "Point", "coordinates": [4, 52]}, "readings": [{"time": T}]}
    assert [(e.time, e.wkt) for e in read("a.json", json.dumps(station))] == [(T, "POINT (4 52)")]


def test_a_list_of_things_stays_an_attribute_and_the_layer_decides_otherwise(read):
    order = {"time": T, "items": [{"best_before_date": "2025-01-01", "prep_time": 30}] * 2}
    assert [event.attrs for event in read("a.jsonl", json.dumps(order))] == [order]
    assert [event.time for event in read("a.jsonl", layer="items", time_column="time")] == [T, T]
    assert [e.time for e in read("a.jsonl", json.dumps({"time": T, "log": [{"time": LATER}]}), layer=".")] == [T]


def test_a_timeline_gives_the_points_of_its_paths(read):
    span = {"startTime": LATER, "endTime": "2024-07-02T00:00Z"}
    segments = [span | {"visit": {"latLng": "1°, 2°"}}, span | {"timelinePath": [{"point": "52.0°, -4.5°", "time": T}]}]
    signals = [{"wifiScan": {"deliveryTime": LATER}}, {"position": {"LatLng": "geo:52,-4.5", "timestamp": T}}]
    with pytest.raises(CepdbError, match=r"--layer.*'semanticSegments\.timelinePath'"):
        read("a.json", json.dumps({"semanticSegments": segments, "rawSignals": signals}))
    for layer in ("semanticSegments.timelinePath", "rawSignals.position"):
        assert [(event.time, event.wkt) for event in read("a.json", layer=layer)] == [(T, "POINT (-4.5 52)")]


def test_an_iphones_timeline_counts_minutes_from_the_start_of_a_path(read):
    path = [{"point": "geo:52,4", "durationMinutesOffsetFromStartTime": "5"}]
    span = {"startTime": "2024-06-30T16:00:00.000+02:00", "endTime": LATER}
    text = json.dumps([span | {"visit": {}}, span | {"timelinePath": path}])
    assert [(event.time, event.wkt) for event in read("a.json", text, layer="timelinePath")] == [(T, "POINT (4 52)")]


LINE = {"type": "LineString", "coordinates": [[4, 52], [5, 53]]}
PARTS = {"type": "MultiLineString", "coordinates": [[[4, 52]], [[5, 53]]]}


@pytest.mark.parametrize(
    "feature",
    [
        {"geometry": LINE, "properties": {"datetimes": [T, LATER], "wind": [7], "timestamp": LATER}},
        {"geometry": PARTS, "properties": {"coordinateProperties": {"times": [[T], [LATER]], "wind": [[7], [None]]}}},
        {
            "temporalGeometry": LINE | {"type": "MovingPoint", "datetimes": [T, LATER]},
            "temporalProperties": [{"datetimes": [T], "wind": {"values": [7]}}],
        },
    ],
)
def test_a_line_with_a_time_for_each_point_gives_an_event_for_each(read, feature):
    events = read("a.json", json.dumps({"type": "Feature", "id": "Ada", **feature}))
    assert [(e.time, e.wkt, e.attrs["id"], e.attrs.get("wind")) for e in events] == [
        (T, "POINT (4 52)", "Ada", 7),
        (LATER, "POINT (5 53)", "Ada", None),
    ]


def test_a_line_with_too_few_times_is_refused(read):
    with pytest.raises(CepdbError, match="2 points but 1 times"):
        read("a.json", json.dumps({"geometry": LINE, "properties": {"coordTimes": [T]}}))


def test_options_name_nested_fields_which_stay_nested(read):
    record = {"a": {"sent": LATER, "seen": T, "kind": "PING"}, "p": {"x": 4, "y": 52}}
    options = {"time_column": "a.seen", "type_column": "a.kind", "lon_column": "p.x", "lat_column": "p.y"}
    assert read("a.jsonl", json.dumps(record), **options) == [("PING", T, "POINT (4 52)", record)]


def test_trackers_own_files_load_with_the_time_of_the_fix(read):
    stored = f'{LATER}\t*         \t{json.dumps(OWNTRACKS)}\n{LATER}\tinfo\t{{"_type": "card"}}\n'
    assert [(event.type, event.time) for event in read("2024-06.rec", stored)] == [("location", T)]
    assert read("a.csv", f"id,serverTime,deviceTime,fixTime\n1,{LATER},{LATER},{T}\n")[0].time == T


EVENTS = [
    {"type": "ObjectEvent", "epcList": ["e1", "e2"], "bizStep": "shipping", "readPoint": {"id": "geo:52,4"}},
    {"type": "AggregationEvent", "parentID": "pallet", "childEPCs": ["e1"], "bizStep": "packing"},
    {"type": "TransformationEvent", "inputEPCList": ["e1"], "outputEPCList": ["e3"]},
    {"type": "ObjectEvent", "quantityList": [{"epcClass": "flour", "quantity": 2.5}], "bizStep": "shipping"},
    {"type": "ObjectEvent", "epcList": ["e1"], "errorDeclaration": {"declarationTime": LATER}},
]
LIST = {"eventList": [event | {"recordTime": LATER, "eventTime": T} for event in EVENTS]}
STEP, TIMES = "urn:epcglobal:cbv:bizstep:", f"<recordTime>{LATER}</recordTime><eventTime>{T}</eventTime>"
XML = f"""<epcis:EPCISDocument xmlns:epcis="urn:epcglobal:epcis:xsd:2"><EPCISBody><EventList>
<ObjectEvent>{TIMES}<epcList><epc>e1</epc><epc>e2</epc></epcList><bizStep>{STEP}shipping</bizStep>
<readPoint><id>geo:52,4</id></readPoint></ObjectEvent>
<AggregationEvent>{TIMES}<parentID>pallet</parentID><childEPCs><epc>e1</epc></childEPCs>
<bizStep>https://ref.gs1.org/cbv/BizStep-packing</bizStep></AggregationEvent>
<TransformationEvent>{TIMES}<inputEPCList><epc>e1</epc></inputEPCList><outputEPCList><epc>e3</epc></outputEPCList>
</TransformationEvent>
<ObjectEvent>{TIMES}<epcList/><bizStep>{STEP}shipping</bizStep>
<quantityList><quantityElement><epcClass>flour</epcClass><quantity>2.5</quantity></quantityElement></quantityList>
</ObjectEvent>
<ObjectEvent>{TIMES}<errorDeclaration><declarationTime>{LATER}</declarationTime></errorDeclaration></ObjectEvent>
</EventList></EPCISBody></epcis:EPCISDocument>"""


def test_epcis_gives_an_event_for_each_epc_in_every_form(read):
    events = read("a.jsonld", json.dumps({"epcisBody": LIST, "type": "EPCISDocument"}))
    assert [(e.type, e.time, *map(e.attrs.get, ("epc", "role", "parentID", "readPoint")), e.wkt) for e in events] == [
        ("shipping", T, "e1", None, None, "geo:52,4", "POINT (4 52)"),
        ("shipping", T, "e2", None, None, "geo:52,4", "POINT (4 52)"),
        ("packing", T, "e1", "child", "pallet", None, None),
        ("packing", T, "pallet", "parent", None, None, None),
        ("TransformationEvent", T, "e1", "input", None, None, None),
        ("TransformationEvent", T, "e3", "output", None, None, None),
        ("shipping", T, None, None, None, None, None),
    ]
    query = {"type": "EPCISQueryDocument", "epcisBody": {"queryResults": {"resultsBody": LIST}}}
    assert read("a.jsonl", json.dumps(query)) == read("a.xml", XML) == events


def test_the_manuals_rule_finds_what_was_shipped_and_not_received(read):
    page = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")
    rule = re.search(r"## EPCIS.*?```cdl\n(.*?)```", page, re.DOTALL)[1]
    steps = [EVENTS[0] | {"eventTime": T}, {"eventTime": LATER, "bizStep": "receiving", "epcList": ["e1"]}]
    found = read("a.json", json.dumps({"type": "EPCISDocument", "epcisBody": {"eventList": steps}}))
    events = [(event.type, datetime.fromisoformat(event.time), event.attrs) for event in found]
    [match] = cepdb.detect(rule, events, until=datetime(2024, 8, 1))
    assert match.attrs == {"epc": "e2", "sent_from": "geo:52,4"}


def test_a_moving_feature_with_odd_temporal_properties_is_refused(read):
    line = {"type": "MovingPoint", "coordinates": [[1, 2]], "datetimes": ["2024-06-30T09:00Z"]}
    with pytest.raises(CepdbError, match="line 1: the feature cannot be read"):
        read("a.json", json.dumps({"type": "Feature", "temporalGeometry": line, "temporalProperties": {"a": 1}}))

"""EPCIS means the same however it is spelled."""

import json

import pytest

from cepdb.files import ReadOptions
from cepdb.files.epcis import digital_link
from cepdb.files.pipe import Pipe

T, EARLIER = "2024-06-30T14:05:00+00:00", "2024-06-30T13:00:00+00:00"
URN, LINK = "urn:epc:id:sgtin:4012345.011111.987", "https://id.gs1.org/01/04012345111118/21/987"
REPORTS = [{"type": "Temperature", "value": 9.5}, {"type": "Temperature", "value": 4, "time": EARLIER}]
EVENT = {
    **{"type": "ObjectEvent", "eventID": "1", "eventTime": T, "epcList": [URN], "bizStep": "shipping"},
    **{"acme:type": "cold", "acme:box": {"acme:kg": 2.5, "acme:sealed": True, "acme:lot": "1.10"}},
    "sensorElementList": [{"sensorMetadata": {"deviceID": "d"}, "sensorReport": REPORTS}],
}
XML = f"""<ObjectEvent xmlns:acme="https://acme.example/"><eventTime>{T}</eventTime><eventID>1</eventID>
<epcList><epc>{URN}</epc></epcList><bizStep>urn:epcglobal:cbv:bizstep:shipping</bizStep><acme:type>cold</acme:type>
<acme:box><acme:kg>2.5</acme:kg><acme:sealed>true</acme:sealed><acme:lot>1.10</acme:lot></acme:box>
<sensorElementList><sensorElement><sensorMetadata deviceID="d"/><sensorReport type="gs1:Temperature" value="9.5"/>
<sensorReport type="https://gs1.org/voc/Temperature" value="4" time="{EARLIER}"/></sensorElement></sensorElementList>
</ObjectEvent>"""
DOCUMENT = {"type": "EPCISDocument", "epcisBody": {"eventList": [EVENT]}}
FORMS = [
    ("a.json", json.dumps(DOCUMENT, indent=1)),
    ("a.json", json.dumps(EVENT)),
    ("a.jsonl", json.dumps({"eventList": [EVENT]})),
    ("a.xml", XML),
    ("a.xml", f'<?xml version="1.0" encoding="UTF-8"?>\n<EPCISDocument><EventList>{XML}</EventList></EPCISDocument>'),
]


@pytest.mark.parametrize(("name", "text"), FORMS, ids=range(len(FORMS)))
def test_every_form_gives_the_event_and_one_for_each_reading(read, name, text):
    events = read(name, text)
    assert [(e.type, e.time, e.attrs["epc"], e.attrs["type"], e.attrs.get("value")) for e in events] == [
        ("shipping", T, URN, "ObjectEvent", None),
        ("sensorReport", T, URN, "Temperature", 9.5),
        ("sensorReport", EARLIER, URN, "Temperature", 4),
    ]
    assert events[0].attrs.items() >= {k: v for k, v in EVENT.items() if k != "epcList"}.items()
    blocks = iter([text[:3].encode(), text[3:].encode()])
    piped = Pipe(lambda: next(blocks, b""), ReadOptions(), print).events()
    assert [json.loads(attrs) for *_, attrs in piped] == [event.attrs for event in events]


@pytest.mark.parametrize(
    ("spelling", "path"),
    [
        (URN, "01/04012345111118/21/987"),
        ("https://acme.example/id/01/4012345111118/10/L1/21/987?17=250101", "01/04012345111118/21/987"),
        ("urn:epc:idpat:sgtin:4012345.011111.*", "01/04012345111118"),
        ("urn:epc:id:sscc:234567.18901234567", "00/123456789012345675"),
        ("urn:epc:id:sgln:4012345.00001.0", "414/4012345000016"),
        ("urn:epc:id:grai:4012345.00001.A.1", "8003/04012345000016A.1"),
        ("urn:epc:id:giai:4012345.A.1", "8004/4012345A.1"),
    ],
)
def test_an_id_has_one_digital_link(spelling, path):
    assert digital_link(spelling) == f"https://id.gs1.org/{path}"


def test_separate_loads_agree_on_the_digital_link_and_one_with_links_says_so(read):
    with_urn, with_link = (read("a.json", json.dumps(EVENT | {"epcList": [epc]})) for epc in (URN, LINK))
    assert [(it[0].attrs["epc"], it[0].attrs["digitalLink"]) for it in (with_urn, with_link)] == [
        (URN, LINK),
        (LINK, LINK),
    ]
    assert ["use PER digitalLink" in it.notes for it in (with_urn, with_link)] == [False, True]


def test_an_event_is_stored_once_and_its_declaration_withdraws_its_readings(cli, db, dsn, tmp_path):
    query = "SELECT count(*) FROM cepdb.events_between()"
    (path := tmp_path / "a.json").write_text(json.dumps([EVENT | {"readPoint": {"id": "geo:52,4"}}] * 2))
    assert "3 of them are stored already" in cli("load", path, "--dsn", dsn, check=True).stderr
    again = cli("load", "-", "--dsn", dsn, input=json.dumps(EVENT | {"epcList": [LINK]}), check=True)
    assert ("0 stored" in again.stderr, db.execute(query + " WHERE ST_Y(geom) = 52").fetchone()) == (True, (3,))
    cli("load", "-", "--dsn", dsn, input=json.dumps(EVENT | {"errorDeclaration": {}}), check=True)
    assert db.execute(query).fetchone() == (0,)


def test_detect_takes_two_spellings_for_one_item_and_a_repeat_for_one_event(cli, tmp_path):
    received = EVENT | {"eventID": "2", "bizStep": "receiving", "epcList": [LINK], "eventTime": "2024-07-01T00:00Z"}
    (tmp_path / "a.xml").write_text(XML)
    (tmp_path / "b.json").write_text(json.dumps([EVENT, received]))
    (tmp_path / "r.cdl").write_text("EVENT (SHIPPING s) || (RECEIVING r) PER epc")
    run = cli("detect", *(tmp_path / name for name in ("r.cdl", "a.xml", "b.json")), "--format", "jsonl", check=True)
    assert [json.loads(line)["attrs"] for line in run.stdout.splitlines()] == [{"epc": URN}] * 2
    assert "b.json: 3 of them have come before" in run.stderr

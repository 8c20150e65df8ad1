"""EPCIS error declarations, in `cepdb load` and `cepdb detect`."""

import json

import pytest

T = "2024-01-01T00:00:00Z"
DECLARED = {"errorDeclaration": {"declarationTime": "2024-01-02T00:00:00Z"}, "recordTime": "2024-01-02T00:00:01Z"}


def shipping(*epcs, **fields):
    return {"type": "ObjectEvent", "eventTime": T, "bizStep": "shipping", "epcList": epcs} | fields


def document(*events):
    return json.dumps({"type": "EPCISDocument", "epcisBody": {"eventList": events}}) + "\n"


FIRST = document(shipping("a", "b", eventID="1"), shipping("a", eventID="2"), shipping("c", "d"), shipping("e"))
SECOND = document(
    shipping("a", "b", eventID="1", **DECLARED),
    shipping("c"),  # It corrects the next.
    shipping("c", "d", eventTime="2024-01-01T01:00:00+01:00", **DECLARED),
    shipping("e", "never", **DECLARED),
    {"type": "ObjectEvent", "eventID": "3", **DECLARED},
    shipping("f", eventID="3"),
)
NOTES = ["error declarations withdrew 5 events", "1 error declaration named no event that has been read"]


@pytest.fixture
def files(tmp_path):
    for name, text in {"first.json": FIRST, "second.json": SECOND, "r.cdl": "EVENT SHIPPING s PER epc"}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize("is_piped", [False, True], ids=["file", "pipe"])
def test_load_withdraws_the_stored_events_that_are_named(cli, files, db, dsn, is_piped):
    cli("load", files / "first.json", "--dsn", dsn, check=True)
    loaded = cli("load", "-" if is_piped else files / "second.json", "--dsn", dsn, input=SECOND, check=True)
    stored = db.execute("SELECT id, attrs ->> 'epc' FROM cepdb.events_between() ORDER BY id").fetchall()
    assert stored == [(3, "a"), (6, "e"), (7, "c")]
    assert all(note in loaded.stderr for note in NOTES)


def test_detect_leaves_them_out_whichever_file_comes_first(cli, files):
    run = cli("detect", files / "r.cdl", files / "second.json", files / "first.json", "--format", "jsonl", check=True)
    assert sorted(json.loads(line)["attrs"]["epc"] for line in run.stdout.splitlines()) == ["a", "c", "e"]
    assert all(note in run.stderr for note in NOTES)

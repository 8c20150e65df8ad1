import csv
import io
import json
import re
from datetime import UTC, datetime

import pyogrio.raw
import pytest
import shapely

from cepdb import Event, Match
from cepdb.report import page
from cepdb.report.formats import WRITERS

WHEN = datetime(2024, 1, 1, tzinfo=UTC)


def match(attrs, geom=None):
    return Match("r", WHEN, WHEN, attrs, geom, [Event("PING", WHEN, {"n": 2**70})], [1], [("p", 1, "Quay")], [])


def written(name, matches):
    out = io.StringIO()
    WRITERS[name](matches, list({key: None for one in matches for key in one.attrs}), out)
    return out.getvalue()


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1"])
def test_text_in_csv_cannot_become_a_formula(text):
    header, row = csv.reader(io.StringIO(written("csv", [match({text: text, "n": -1.5})])))
    assert (header[3], row[3], row[4]) == ("'" + text, "'" + text, "-1.5")


@pytest.mark.parametrize("name", ["csv", "geojson"])
def test_results_open_as_a_gis_layer(tmp_path, name):
    shapes = [shapely.Point(1.25, 2), shapely.MultiPoint([(0, 0), (1, 1)]), None]
    path = tmp_path / f"out.{name}"
    path.write_text(written(name, [match({"ship": "Åsa", "rule": "own"}, s) for s in shapes]), "utf-8", newline="")
    meta, _, wkb, fields = pyogrio.raw.read(path)
    first = {field: values[0] for field, values in zip(meta["fields"], fields, strict=True)}
    assert list(shapely.from_wkb(wkb)) == shapes
    assert (first["rule"], first["attrs.rule"], first["ship"], first["zones"]) == ("r", "own", "Åsa", "Quay")


def test_no_matches_is_still_a_valid_file():
    assert json.loads(written("geojson", []))["features"] == []
    assert written("csv", []).startswith("rule,started_at,ended_at")


def test_json_lines_keep_integers_exact():
    assert json.loads(written("jsonl", [match({})]))["events"][0]["attrs"] == {"n": 2**70}


def test_a_table_spells_out_control_characters():
    assert written("table", [match({"v": "a\n\x1b[2J"})]).splitlines()[1].endswith(r"v=a\n\x1b[2J  zone=Quay")


def test_the_map_keeps_text_as_text_and_loads_nothing():
    text = "</script><!--<img src=x> $style"
    html = page.render({"plane": False, "notes": [text]}, text, text)
    assert "<img" not in html
    assert json.loads(re.search(r'application/json">(.*?)</script>', html)[1])["notes"] == [text]
    policy = re.search(r'"Content-Security-Policy" content="(.*?)"', html)[1]
    assert re.fullmatch(r"default-src 'none'(; [a-z-]+( '[^']+'| data:)+)+", policy)

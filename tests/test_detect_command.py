"""`cepdb detect`, `load` and `demo`, run as a user runs them."""

import json
import random
import re
import shlex
from datetime import datetime, timedelta
from pathlib import Path

import geopandas
import pandas
import psycopg
import pytest

import cepdb

PINGS = """time,lon,lat,boat
2024-06-30 09:00,4.00,52.00,Anna
2024-06-30 09:10,4.15,52.05,Anna
2024-06-30 09:20,4.15,52.06,</script><b>
"""
ZONES = 'name,wkt\nReserve,"POLYGON ((4.1 52, 4.2 52, 4.2 52.1, 4.1 52.1, 4.1 52))"\n'
RULES = """
RULE trespass EVENT ENTER(PING p, ZONE z) PER boat
RULE silent EVENT !(PING p) PER boat WITHIN 1 h
RULE mistaken EVENT (PING p) && (SHIP s) WHERE p.baot = s.id AND INSIDE(p, ZONE('Harbour')) WITHIN 1 h
"""


@pytest.fixture
def folder(tmp_path):
    for name, text in {"pings.csv": PINGS, "zones.csv": ZONES, "rules.cdl": RULES}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def scratch_databases(dsn):
    with psycopg.connect(dsn) as connection:
        return connection.execute("SELECT datname FROM pg_database WHERE datname LIKE 'cepdb_scratch%'").fetchall()


def scene_of(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text(), re.DOTALL)[1])


def test_detect_takes_a_file_for_a_lookup(cli, folder):
    (folder / "boats.csv").write_text("flag,name\nNL,Anna\n")
    (folder / "rules.cdl").write_text("EVENT (PING p) PER boat WHERE LOOKUP('boats', p.boat).flag = 'NL'")
    arguments = "rules.cdl pings.csv --type PING --lookup boats=boats.csv:name --format jsonl"
    run = cli("detect", *arguments.split(), cwd=folder)
    assert (run.returncode, len(run.stdout.splitlines())) == (0, 2), run.stderr


def test_nan_in_a_lookups_file_is_null(cli, folder):
    (folder / "boats.jsonl").write_text('{"name": "Anna", "most": NaN, "flag": "NL\\u0000"}')
    (folder / "rules.cdl").write_text(
        "EVENT (PING p) WHERE LOOKUP('b', p.boat).most IS NULL AND LOOKUP('b', p.boat).flag = 'NL'"
    )
    assert "2 matches" in cli("detect", "rules.cdl", "pings.csv", "--lookup", "b=boats.jsonl", cwd=folder).stderr


def test_detect_prints_matches_and_names_what_is_lacking_or_undecided(cli, folder):
    arguments = "rules.cdl pings.csv --type PING --zones zones.csv --format jsonl --map map.html"
    run = cli("detect", *arguments.split(), cwd=folder)
    assert run.returncode == 0, run.stderr
    first, second = map(json.loads, run.stdout.splitlines())
    assert (first["rule"], first["attrs"], first["zones"]) == ("trespass", {"boat": "Anna"}, ["Reserve"])
    assert [event["occurred_at"] for event in second["events"]] == ["2024-06-30T09:20:00+00:00"]
    for named in ("type SHIP", "'baot'", "Did you mean 'boat'", "zone 'Harbour'", "silent has 2 deadlines left open"):
        assert named in run.stderr
    scene = scene_of(folder / "map.html")
    assert [match["attrs"] for match in scene["matches"]] == [[["boat", "Anna"]], [["boat", "</script><b>"]]]
    assert [4.0, 52.0, 4.15, 52.05] in [track["xy"] for track in scene["tracks"]]
    assert [zone["name"] for zone in scene["zones"]] == ["Reserve"]


def test_until_decides_later_deadlines_and_the_rules_sole_type_is_the_default(cli, folder):
    (folder / "silent.cdl").write_text("EVENT !(FIX p) PER boat WITHIN 1 h")
    arguments = "silent.cdl pings.csv --format jsonl --until 2024-06-30T10:15"
    run = cli("detect", *arguments.split(), cwd=folder)
    assert [json.loads(line)["ended_at"] for line in run.stdout.splitlines()] == ["2024-06-30T10:10:00+00:00"]
    assert "1 deadline left open" in run.stderr


def test_an_until_before_the_last_event_holds_back_no_deadline(cli, tmp_path):
    (tmp_path / "log.csv").write_text("type,time\nA,2024-01-01T00:00\nUNREAD,2024-01-01T02:00\n")
    (tmp_path / "late.cdl").write_text("EVENT ORDER(A, !B) WITHIN 1 h")
    said = cli("detect", "late.cdl", "log.csv", "--until", "2024-01-01T00:30", cwd=tmp_path).stderr
    assert "late: 1 match\nwarning: events go on past --until" in said


def test_a_bad_file_gives_one_message(cli, folder):
    (folder / "pings.csv").write_text(PINGS + "later,4,52,Anna\n")
    (folder / "any.cdl").write_text("EVENT (PING p)")
    run = cli("detect", "any.cdl", "pings.csv", cwd=folder)
    assert (run.returncode, run.stdout) == (1, "")
    assert run.stderr.startswith("cepdb: pings.csv, line 5: 'later' is not a time")
    assert len(run.stderr.splitlines()) == 1


def test_load_stores_all_files_or_none(cli, folder, dsn, db):
    (folder / "bad.csv").write_text(PINGS + "later,4,52,Anna\n")
    counts = "SELECT (SELECT count(*) FROM cepdb.events_between()), (SELECT count(*) FROM cepdb.zones)"
    refused = cli("load", "pings.csv", "bad.csv", "--zones", "zones.csv", cwd=folder, env={"CEPDB_DSN": dsn})
    assert "bad.csv, line 5" in refused.stderr
    assert (refused.returncode, db.execute(counts).fetchone()) == (1, (0, 0))
    loaded = cli("load", "pings.csv", "--zones", "zones.csv", cwd=folder, env={"CEPDB_DSN": dsn})
    assert (loaded.returncode, db.execute(counts).fetchone()) == (0, (3, 1))
    first = db.execute(
        "SELECT type, ST_AsEWKT(geom), attrs->>'boat' FROM cepdb.events_between() ORDER BY id"
    ).fetchone()
    assert first == ("pings", "SRID=4326;POINT(4 52)", "Anna")


def test_a_floor_plan_loads_in_metres_and_stays_one(cli, tmp_path, dsn, db):
    (tmp_path / "tags.jsonl").write_text(
        f'{{"time": "2024-01-01", "x": 500, "y": 20, "tag": {2**70}, "v": "a\\u0000b"}}'
    )
    for plane in (["--plane"], []):
        run = cli("load", tmp_path / "tags.jsonl", "--lon-column", "x", "--lat-column", "y", *plane, "--dsn", dsn)
        assert run.returncode == 0, run.stderr
    rows = db.execute("SELECT ST_AsText(geom), attrs->'tag' FROM cepdb.events_between()").fetchall()
    assert rows == [("POINT(500 20)", 2**70)] * 2


def test_the_example_in_the_manual_prints_what_it_shows(cli, tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "files.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"^`([\w.]+)`:\n```\w+\n(.*?)```", page, re.MULTILINE | re.DOTALL):
        (tmp_path / name).write_text(text)
    command, shown = re.search(r"```console\n\$ cepdb (.*?)\n(.*?)```", page, re.DOTALL).groups()
    run = cli(*shlex.split(command), cwd=tmp_path, env={"CEPDB_DSN": "not a dsn"})
    assert run.stdout == shown, run.stderr


def test_the_demo_drops_its_scratch_database(cli, tmp_path, empty_dsn):
    run = cli("demo", "--dsn", empty_dsn, "--no-browser", cwd=tmp_path)
    assert (run.returncode, scratch_databases(empty_dsn)) == (0, []), run.stderr


def test_the_demo_names_the_anchorages_entered_and_writes_its_map(cli, tmp_path):
    headless = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "BROWSER": ""}
    run = cli("demo", cwd=tmp_path, env={"CEPDB_DSN": "not a dsn", **headless})
    assert run.returncode == 0, run.stderr
    assert "entered_anchorage: 46 matches" in run.stdout
    assert "Anchorage 21-B" in run.stdout
    assert " travelled together for " in run.stdout
    scene = scene_of(tmp_path / "cepdb-demo.html")
    assert len(scene["zones"]) == 18
    assert all(rule["count"] > 0 for rule in scene["rules"])
    assert {rule["name"]: rule["open"] for rule in scene["rules"] if rule["open"]} == {
        "trip": 28,
        "stay": 16,
        "together": 1,
    }


def test_detect_names_a_lacking_zone_attribute_and_the_types_and_takes_text_as_booleans(cli, folder):
    (folder / "ice_quake.csv").write_text("time,lon,lat,id,seen\n2024-06-30 09:00,4.15,52.05,1,True\n")
    (folder / "rules.cdl").write_text(
        "port = ENTER(ICE-QUAKE p, ZONE z) PER id WHERE z.kind = 'port' AND z.name != ''\n"
        "bare = (ICE-QUAKE p) WHERE p.seen\n"
        "negated = (ICE-QUAKE p) WHERE NOT p.seen\n"
        "compared = (ICE-QUAKE p) WHERE p.seen = FALSE\n"
        "right = (ICE-QUAKE p) WHERE p.seen = 'True' RETURN p.seen AS seen\n"
        "other = (QUAKE q)\n"
    )
    run = cli("detect", "rules.cdl", "ice_quake.csv", "--zones", "zones.csv", cwd=folder)
    assert re.findall(r"rule (\w+) uses the zone attribute '(\w+)'", run.stderr) == [("port", "kind")]
    assert re.findall(r"(\w+): 1 match", run.stderr) == ["bare", "right"]
    assert re.search(r"Did you mean 'ICE-QUAKE'\? The types are ICE-QUAKE\. .*--type QUAKE", run.stderr)


def test_detect_writes_the_format_that_its_output_is_named_for(cli, folder):
    arguments = ["detect", "rules.cdl", "pings.csv", "--type", "PING", "--zones", "zones.csv"]
    assert "names no format" in cli(*arguments, "-o", "out.xlsx", cwd=folder).stderr
    run = cli(*arguments, "--column-type", "lon=text", "-o", "out.parquet", cwd=folder)
    found = geopandas.read_parquet(folder / "out.parquet")
    assert (run.stdout, list(found.boat), list(found.geometry.x)) == ("", ["Anna", "</script><b>"], [4.15, 4.15])


def test_detect_warns_where_the_order_of_rows_with_equal_times_decided_a_result(cli, tmp_path):
    rows = ["FINE,1,1", "PAID,1,1", "FINE,2,1", "PAID,2,2", "FINE,3,1"]
    (tmp_path / "log.csv").write_text("type,Case,time\n" + "".join(f"{row[:-1]}2024-05-0{row[-1]}\n" for row in rows))
    (tmp_path / "rules.cdl").write_text("""
        RULE by_rows EVENT ORDER(FINE a, PAID b) PER case WITHIN 9 days
        RULE refusing EVENT ORDER(FINE a, PAID b) PER case WHERE TIME(a) < TIME(b) WITHIN 9 days
        RULE accepting EVENT (FINE a) && (PAID b) PER case WHERE TIME(a) <= TIME(b) WITHIN 9 days
        RULE pairs EVENT (FINE a) && (FINE b) WITHIN 1 h RETURN a.case AS one, b.case AS other
    """)
    done = cli("detect", tmp_path / "rules.cdl", tmp_path / "log.csv")
    assert re.findall(r"warning: rule (\w+) took events with equal times.*TIME\(a\) <", done.stderr) == ["by_rows"]


def test_detect_needs_no_server_and_ignores_a_dsn(cli, folder):
    arguments = "rules.cdl pings.csv --type PING --zones zones.csv --dsn nowhere"
    run = cli("detect", *arguments.split(), cwd=folder, env={"CEPDB_HOME": str(folder / "home")})
    assert (run.returncode, "trespass: 2 matches" in run.stderr, (folder / "home").exists()) == (0, True, False)


def test_detect_sorts_the_rows_of_all_files_and_keeps_the_order_of_equal_times(cli, tmp_path):
    rows = [f"{1_700_000_000 + n // 2},{n}\n" for n in range(25_000)]
    pairs = [rows[n] + rows[n + 1] for n in range(0, len(rows), 2)]
    random.Random(1).shuffle(pairs)
    for name, half in (("a.csv", pairs[::2]), ("b.csv", pairs[1::2])):
        (tmp_path / name).write_text("time,n\n" + "".join(half))
    (tmp_path / "next.cdl").write_text("EVENT NEXT(P a, P b) WHERE b.n = a.n + 1 RETURN b.n AS n")
    run = cli("detect", "next.cdl", "a.csv", "b.csv", "--format", "jsonl", cwd=tmp_path)
    found = [[event["attrs"]["n"] for event in json.loads(line)["events"]] for line in run.stdout.splitlines()]
    assert found == [[n, n + 1] for n in range(len(rows) - 1)]


def test_detect_reads_a_pipe_to_its_end(cli, folder):
    (folder / "any.cdl").write_text("EVENT (PING p) PER boat")
    run = cli("detect", "any.cdl", "-", "--format", "csv", cwd=folder, input=PINGS + "later,4,52,Anna\n")
    assert [line.split(",")[3] for line in run.stdout.splitlines()] == ["boat", "Anna", "Anna", "</script><b>"]
    assert "skipped standard input, line 5" in run.stderr


def test_a_runaway_rule_leaves_the_output_as_it_was(cli, tmp_path):
    (tmp_path / "p.csv").write_text("type,time\n" + "A,2024-05-01\n" * 400 + "B,2024-05-02\n")
    (tmp_path / "all.cdl").write_text("RULE each EVENT A RULE all EVENT ORDER(A, A, A, B)")
    (tmp_path / "out.csv").write_text("earlier")
    run = cli("detect", "all.cdl", "p.csv", "-o", "out.csv", cwd=tmp_path)
    assert (run.returncode, (tmp_path / "out.csv").read_text()) == (1, "earlier")
    assert 'rule "all" stopped' in run.stderr


def test_a_frame_gets_the_warnings_of_the_command(cli, tmp_path):
    rules = "RULE lost EVENT ORDER(SAMPLE s, !(RESULT r)) PER id WHERE s.knid IS NULL WITHIN 1 h"
    rules += " RULE ever EVENT ORDER(RESULT, RESULT)"
    (tmp_path / "rules.cdl").write_text(rules)
    (tmp_path / "log.csv").write_text("type,id,time\nRESULT,1,2024-05-01\nSAMPLE,1,2024-05-01\nSAMPLE,2,2024-05-02\n")
    said = cli("detect", "rules.cdl", "log.csv", cwd=tmp_path).stderr
    with pytest.warns(UserWarning) as warned:
        cepdb.detect(rules, pandas.read_csv(tmp_path / "log.csv"), batch_size=1)
    topics = ["is unbounded", "'knid'", "equal times", "1 deadline left open"]
    for lines in (said.splitlines(), [str(warning.message) for warning in warned]):
        assert [topic for line in lines for topic in topics if topic in line] == topics


def test_a_tie_is_judged_with_its_keys_events_from_long_before():
    noon = datetime(2024, 5, 1, 12)
    events = [("A", noon, {"k": 0}), *(("A", noon + timedelta(seconds=k), {"k": k}) for k in range(1, 30_000))]
    events += [(kind, noon + timedelta(hours=9), {"k": 0}) for kind in "BC"]
    with pytest.warns(UserWarning, match="equal times"):
        cepdb.detect("EVENT ORDER(A, B, C) PER k WITHIN 1 day", events)

"""Episodes in what `cepdb.detect`, `detect`, `backtest` and `test` give out."""

import csv
import io
import json

import geopandas
import pytest
from click.testing import CliRunner
from shapely import LineString, Point, box

import cepdb
from cepdb.cli import cli as command
from cepdb.report.formats import WRITERS
from tests.episodes.alarms import WARM
from tests.test_detect_command import scene_of
from tests.worker.stage import at

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

STAY = "RULE stay EVENT INSIDE(P p, ZONE z) PER k EPISODE GAP 10 s FOR 1 s RETURN COUNT() AS n SHAPE PATH(p)"
TRACK = [(0, 1, 0.1), (1, 1, 0.2), (20, 1, 0.3), (21, 1, 0.4), (22, 1, 0.5), (22, 2, 0.5)]
EVENTS = [("P", at(second), {"k": key}, Point(x, 0.5)) for second, key, x in TRACK]
ZONES = {"yard": box(0, 0, 1, 1)}


def test_detect_warns_of_open_episodes_and_lists_or_ends_them_if_asked():
    advice = "rule stay has 1 episode still open. To list it, use open_episodes=True. To run the clock on, use until="
    with pytest.warns(UserWarning, match=advice):
        [ended] = cepdb.detect(STAY, EVENTS, zones=ZONES)
    assert cepdb.detect(STAY, EVENTS, zones=ZONES, open_episodes=False) == [ended]
    _, unended = cepdb.detect(STAY, EVENTS, zones=ZONES, open_episodes=True)
    _, closed = cepdb.detect(STAY, EVENTS, zones=ZONES, until=at(60))
    assert (unended.phase, unended.ended_at, closed.phase, closed.ended_at) == ("open", at(22), "end", at(32))
    assert vars(unended) == vars(closed) | {"phase": "open", "ended_at": at(22)}
    frame = cepdb.detect(STAY, EVENTS, zones=ZONES, open_episodes=True, as_frame=True)
    assert frame[["phase", "n", "zones"]].values.tolist() == [["end", 2, "yard"], ["open", 3, "yard"]]
    assert frame.geometry[1] == LineString([(0.3, 0.5), (0.4, 0.5), (0.5, 0.5)])


@pytest.mark.parametrize("clause", ["REPORT START", "HIDDEN"])
def test_there_is_no_warning_where_no_end_would_be_listed(clause):
    assert len(cepdb.detect(f"{STAY} {clause}", EVENTS, zones=ZONES)) == 2 * (clause != "HIDDEN")


def written(name, episodes, **own):
    out = io.StringIO()
    WRITERS[name](
        [cepdb.Match("r", at(0), at(0), {"phase": "L1"}, None, [], [], [], [], **own)], ["phase"], out, episodes
    )
    return out.getvalue()


def test_each_format_has_the_phase_and_the_episode_only_beside_episodes():
    table, text, lines, features = (written(name, True, phase="end", episode="e1") for name in WRITERS)
    assert [line.split()[-3:] for line in table.splitlines()] == [
        ["phase", "episode", "details"],
        ["end", "e1", "phase=L1"],
    ]
    for row in (*csv.DictReader(io.StringIO(text)), json.loads(features)["features"][0]["properties"]):
        assert (row["phase"], row["episode"], row["attrs.phase"]) == ("end", "e1", "L1")
    assert json.loads(lines).items() >= {"phase": "end", "episode": "e1"}.items()
    assert written("jsonl", True) == written("jsonl", False)
    for name in WRITERS:
        assert (written(name, False).count("phase"), written(name, False).count("episode")) == (1, 0)


def test_the_commands_count_open_episodes_and_give_paths_as_lines(cli, tmp_path, dsn):
    rows = (f"{at(second)},{key},{x},0.5\n" for second, key, x in TRACK)
    (tmp_path / "p.csv").write_text("time,k,lon,lat\n" + "".join(rows))
    (tmp_path / "zones.csv").write_text(f'name,wkt\nyard,"{ZONES["yard"]}"')
    (tmp_path / "stay.cdl").write_text(STAY)

    def run(arguments):
        done = cli(*arguments.split(), "--dsn", dsn, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done

    said = run("detect stay.cdl p.csv --zones zones.csv --open-episodes -o out.geojson --map map.html").stderr
    assert "stay: 1 match\nrule stay has 1 episode still open. To run the clock on, use --until.\n" in said
    found = geopandas.read_file(tmp_path / "out.geojson")
    shown = [(match["phase"], match["geom"]["type"]) for match in scene_of(tmp_path / "map.html")["matches"]]
    assert (
        shown == list(zip(found.phase, found.geom_type, strict=True)) == [("end", "LineString"), ("open", "LineString")]
    )

    with cepdb.connect(dsn) as client:
        client.configure("clock", "events")
        client.define_zone("yard", ZONES["yard"])
        client.emit_many(cepdb.Event(*event) for event in EVENTS)
    assert "To list it, use --open-episodes." in run("backtest stay.cdl -o out.parquet").stderr
    [match] = geopandas.read_parquet(tmp_path / "out.parquet").itertuples()
    assert (match.phase, match.episode, match.geometry) == ("end", found.episode[0], found.geometry[0])


@pytest.mark.parametrize(("last", "code"), [("start", 0), ("end", 1)])
def test_a_test_file_can_expect_phases_and_is_told_what_is_still_open(tmp_path, last, code):
    events = ", ".join(f"{{ time = 12:00:0{second}, k = 1, c = {c} }}" for second, c in enumerate([9, 5, 9]))
    expected = ", ".join(f'{{ phase = "{phase}" }}' for phase in ("start", "end", last))
    (tmp_path / "a.test.toml").write_text(
        f'rules = "{WARM} REPORT START, END"\nevents = [{events}]\nexpect = [{expected}]'
    )
    result = CliRunner().invoke(command, ["test", str(tmp_path)], catch_exceptions=False)
    told = "they differ in phase" in result.output, "has 1 episode still open" in result.output
    assert (result.exit_code, *told) == (code, bool(code), bool(code))

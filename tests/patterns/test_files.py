"""Row patterns without a database."""

import csv
import io
from xml.etree import ElementTree

import pandas as pd
import pytest
import shapely
from click.testing import CliRunner

import cepdb
from cepdb.cdl import compile_rule
from cepdb.cli import cli
from cepdb.explanation import explain
from tests.patterns.words import events, rule
from tests.test_cookbook import FILES
from tests.worker.stage import at

RUN = rule("a b+", "WITHIN 1 min RETURN LIST(LABEL(t)) AS labels")
PNML = "{http://www.pnml.org/version-2009/grammar/pnml}"


def test_a_frame_gives_a_row_for_each_match():
    frame = pd.DataFrame({"time": [at(n) for n in range(6)], "k": 1, "v": list("abbabc")})
    found = cepdb.detect(RUN, frame, as_frame=True)
    assert found.labels.tolist() == [["a", "b", "b"], ["a", "b"]]
    assert found.ended_at.tolist() == [at(3), at(5)]


def test_the_command_counts_the_matches_that_the_end_of_a_file_leaves_undecided(tmp_path):
    rows = "".join(f"{time.isoformat()},{k},{attrs['v']}\n" for k in (1, 2) for _, time, attrs in events("abcab"))
    (tmp_path / "t.csv").write_text(f"time,k,v\n{rows}")
    (tmp_path / "run.cdl").write_text(RUN)
    arguments = ["detect", str(tmp_path / "run.cdl"), str(tmp_path / "t.csv"), "--format", "csv"]
    cut, whole = (CliRunner().invoke(cli, arguments + more) for more in ([], ["--until", at(100).isoformat()]))
    assert "rule run has 2 matches left undecided" in cut.stderr
    assert "undecided" not in whole.stderr
    assert [len(list(csv.DictReader(io.StringIO(done.stdout)))) for done in (cut, whole)] == [2, 4]


def test_matches_behind_an_open_attempt_count_as_undecided():
    with pytest.warns(UserWarning) as caught:
        assert cepdb.detect(rule("a x* d | b c"), events("abcbcbc")) == []
    warned = " ".join(str(warning.message) for warning in caught)
    assert "a loop without a bound" in warned
    assert "has 3 matches left undecided, waiting for a later row. To decide them, add GAP or WITHIN" in warned


@pytest.mark.parametrize(
    ("clauses", "words"),
    [
        ("(x up Up)", '"up" and "Up" are different labels'),
        ("(x up) RETURN SUM(CASE WHEN LABEL(t) = 'upp' THEN 1 END) AS n", "LABEL is compared with 'upp'"),
        ("(x up) DEFINE up AS LABEL(PREV(t)) IN ('x', 'y')", "LABEL is compared with 'y'"),
        ("(x (^ y | z))", "^ cannot hold"),
        ("((x $ | y) z) GAP 1 h", "$ cannot hold"),
        ("(x view)", "add DEFINE view AS TYPE(t) = 'VIEW'"),
        ("(x+ $ | y) GAP 1 h", "add WITHIN"),
        ("(^ x+ $) GAP 1 h", None),
        ("(x? ^ view $ y?) DEFINE view AS LABEL(t) != 'x' GAP 1 h", None),
    ],
)
def test_near_misses_get_a_warning(clauses, words):
    warnings = compile_rule(f"EVENT (VIEW t) || (BUY t) PER k PATTERN {clauses}", "r").warnings
    assert [words in warning for warning in warnings] == ([True] if words else [])


@pytest.mark.parametrize("customs", ["A customs", "Z customs"])
@pytest.mark.parametrize(("west", "count"), [(0, 0), (4, 0), (8, 1)])
def test_the_recipe_for_a_route_does_not_depend_on_the_names_of_zones_entered_at_once(customs, west, count):
    places = [("Pilot", 0, "pilot"), ("Port", 4, "port"), (customs, west, "customs")]
    zones = [(name, shapely.box(x, 0, x + 1, 1), {"kind": kind}) for name, x, kind in places]
    pings = [("PING", at(n), {"mmsi": 1}, shapely.Point(x, 0.5)) for n, x in enumerate([-1, 0.5, 2, 4.5])]
    assert len(cepdb.detect(FILES["skipped_customs"].read_text(), pings, zones=zones)) == count


@pytest.mark.parametrize(("labels", "code"), [('["a", "b"]', 0), ('["a", "a"]', 1)])
def test_a_test_file_checks_a_pattern(tmp_path, labels, code):
    rows = ", ".join(f'{{ time = 12:00:0{n}, type = "T", k = 1, v = "{v}" }}' for n, v in enumerate("abc"))
    (tmp_path / "r.test.toml").write_text(
        f'rules = "RULE r {RUN}"\nevents = [{rows}]\nexpect = [{{ labels = {labels} }}]'
    )
    assert CliRunner().invoke(cli, ["test", str(tmp_path)]).exit_code == code


def test_matches_are_events_for_other_rules_and_rows_for_other_patterns():
    cdl = f"""
        RULE run {rule("a b+", "WITHIN 1 min RETURN COUNT(b) AS n HIDDEN")}
        RULE growing EVENT (RUN r) PER k PATTERN (x y) DEFINE y AS y.n > x.n RETURN LIST(r.n) AS ns"""
    [match] = cepdb.detect(cdl, events("abbabcabbbc"))
    assert (match.attrs["ns"], match.event_ids, match.ended_at) == ([1, 3], [4, 5, 7, 8, 9, 10], at(10))


def test_the_automaton_is_listed_and_drawn_as_places_and_transitions():
    [explanation] = explain([compile_rule(rule("a (b | x)+? PERMUTE(c, d) $", "GAP 1 h"), "r")])
    assert "after 1 or more, as early as possible" in explanation.text().partition("Automaton")[2]
    assert "b: t.v = 'b'" in "".join(ElementTree.fromstring(explanation.svg()).itertext())

    net = ElementTree.fromstring(explanation.pnml())
    names = {node.get("id"): node.findtext(f"{PNML}name/{PNML}text") for node in net.iter() if node.get("id")}
    arcs = [(arc.get("source"), arc.get("target")) for arc in net.iter(f"{PNML}arc")]
    reached = [next(node for node, name in names.items() if name == "start")]
    for node in reached:
        reached += [target for source, target in arcs if source == node and target not in reached]
    spelled = [names[node].partition(":")[0] for node in reached if ":" in names[node]]
    assert (spelled[0], {*spelled[1:3]}, {*spelled[3:5]}, spelled[5:]) == ("a", {"b", "x"}, {"c", "d"}, ["$"])
    assert names[reached[-1]] == "match"

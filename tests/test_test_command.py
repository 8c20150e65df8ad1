"""`cepdb test`."""

import re
import shlex
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner

from cepdb.cli import cli

PASSING = """rules = "EVENT ENTER(PING p, ZONE z) PER boat RETURN p.v / 3 AS third TODO warn(p.boat)"
zones = [{ name = "Dock", wkt = "POLYGON ((0 0, 1 0, 1 1, 0 1, 0 0))" }]
events = [
  { time = 12:00:00, boat = "A", lon = 0.5, lat = 0.5, v = 1 },
  { time = "2024-01-01 12:01", boat = "B", lon = 0.5, lat = 0.5, v = 3 },
]
expect = [{ zones = ["Dock"] },
  { boat = "A", third = 0.33, ended_at = 12:00:00, events = [1], calls = [["warn", "A"]] }]
"""


@pytest.fixture
def run(tmp_path):
    def invoke(text, *arguments):
        if text is not None:
            (tmp_path / "a.test.toml").write_text(text, encoding="utf-8", newline="")
        with chdir(tmp_path):
            result = CliRunner().invoke(cli, ["test", *arguments], catch_exceptions=False)
        return result.exit_code, result.output

    return invoke


def test_an_expectation_names_only_what_it_minds_in_any_order(run):
    assert (
        run(PASSING) == run("\ufeff" + PASSING.replace("\n", "\r\n")) == (0, "ok    a.test.toml\n1 passed, 0 failed\n")
    )


def test_what_was_found_can_be_copied_into_the_test(run):
    head = PASSING.partition("expect")[0].replace("rules", 'timezone = "Asia/Tokyo"\nrules')
    code, output = run(head + "expect = []")
    found = re.findall(r"\+ found +(.*)", output)
    assert (code, len(found)) == (1, 2)
    assert "ended_at = 2024-01-01T12:00:00+09:00" in found[0]
    assert run(f"{head}expect = [{', '.join(found)}]")[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.33", "0.34", "they differ in third"),
        ("third = 0.33", "thrid = 0.33", "they differ in thrid"),
        ('{ zones = ["Dock"] }', "{}, {}", "- expected {"),
        ("expect", "expects", "Did you mean 'expect'?"),
        ("rules", "# rules", "rules is missing"),
        ("12:00:00, boat", '"soon", boat', "events, event 1: 'soon' is not a time"),
        ("PER boat", "PER", "rule:1:"),
        ("events = [\n", "events = \n", "invalid TOML"),
        ("{ time", '{ type = "PONG", time', "warning: rule rule uses the type PING, but no event has it"),
    ],
)
def test_a_failure_says_what_is_wrong(run, old, new, message):
    code, output = run(PASSING.replace(old, new))
    assert (code, message in output, output.splitlines()[-1]) == (1, True, "0 passed, 1 failed"), output


def test_rules_and_events_may_be_files_beside_the_test(run, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "fast.cdl").write_text("EVENT PING p WHERE p.v > 1")
    (tmp_path / "in" / "day.csv").write_text("time,v\n2024-01-01,1\n2024-01-02,2\n")
    test = 'rules = "fast.cdl"\nevents = "day.csv"\nexpect = [{ rule = "fast", events = [2] }]'
    (tmp_path / "in" / "b.test.toml").write_text(test)
    assert run("nonsense")[1].endswith("ok    in/b.test.toml\n1 passed, 1 failed\n")


def test_finding_no_test_is_a_failure(cli, tmp_path):
    result = cli("test", tmp_path)
    assert (result.returncode, "no *.test.toml" in result.stderr) == (1, True)


def test_the_example_in_the_manual_prints_what_it_shows(run, tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "testing.md").read_text(encoding="utf-8")
    name, text = re.search(r"^`([\w.]+)`:\n```toml\n(.*?)```", page, re.MULTILINE | re.DOTALL).groups()
    examples = re.findall(r"```console\n\$ cepdb test(.*?)\n(.*?)```", page, re.DOTALL)
    for (arguments, shown), content in zip(examples, [text, text.replace("5 min", "10 min")], strict=True):
        (tmp_path / name).write_text(content)
        assert run(None, *shlex.split(arguments))[1] == shown

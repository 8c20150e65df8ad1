"""The conformance cases of tests/cases, through the brute force, the engine in memory, and a database."""

import json
import re
from collections import defaultdict
from pathlib import Path

import pytest

from tests.reference.compare import outline
from tests.reference.feed import Feed
from tests.reference.rules import brute_force
from tests.reference.runs import in_database, in_memory

DAY = 86_400
RANDOM_FILES = ["core", "policies", "repetition", "optional", "previous", "deadlines"]


def read(file):
    lines = (Path(__file__).parent / "cases" / f"{file}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def feed_of(case):
    return Feed(case["events"], case.get("zones", []), case.get("until", case["events"][-1]["t"] + DAY))


def rule_of(case):
    return f"RULE '{case['name']}' {case['rule']}\n"


def expected(case, first_index=0):
    matches = case["expected"]
    return sorted((case["name"], m["ended"], tuple(first_index + index for index in m["events"])) for m in matches)


def side_by_side(cases):
    """One file of rules, one feed and one answer for many cases. Each list of events gets types of its own."""
    streams = defaultdict(list)
    for case in cases:
        streams[json.dumps(case["events"])].append(case)
    text, events, answer = "", [], []
    for number, group in enumerate(streams.values()):
        for case in group:
            text += re.sub(r"(?<=\()[A-D](?= )", rf"\g<0>_{number}", rule_of(case))
            answer += expected(case, len(events))
        events += [{**event, "type": f"{event['type']}_{number}"} for event in group[0]["events"]]
    return text, Feed(events, cases[0].get("zones", []), max(event["t"] for event in events) + DAY), sorted(answer)


@pytest.mark.parametrize("file", [*RANDOM_FILES, "reports"])
@pytest.mark.parametrize("run", [brute_force, in_memory])
def test_each_rule_alone_finds_its_matches(run, file):
    for case in read(file):
        assert outline(run(rule_of(case), feed_of(case))) == expected(case), case["rule"]


@pytest.mark.slow
@pytest.mark.parametrize("arrival", ["once", "steps", "late"])
def test_random_cases_sharing_a_database_find_their_matches(db, dsn, arrival):
    text, feed, answer = side_by_side([case for file in RANDOM_FILES for case in read(file)])
    assert outline(in_database(db, dsn, text, feed, arrival)) == answer


def rounded(value):
    if isinstance(value, list):
        return list(map(rounded, value))
    return round(value, 4) + 0.0 if type(value) in (int, float) else value


def assert_reports_agree(cases, run):
    """In their events and times, and in what they return."""
    text, feed, answer = side_by_side(cases)
    found = run(text, feed)
    assert outline(found) == answer

    def values(ended, started, attrs, names):
        return repr((float(ended), float(started), *map(rounded, map(attrs.get, names))))

    for case in cases:
        own = [values(m.ended, m.started, m.attrs, case["returns"]) for m in found if m.rule == case["name"]]
        wanted = [values(m["ended"], m["started"], m["attrs"], case["returns"]) for m in case["expected"]]
        assert sorted(own) == sorted(wanted), case["rule"]


@pytest.mark.parametrize("run", [brute_force, in_memory])
def test_each_episode_rule_alone_makes_its_reports(run):
    for case in read("episodes"):
        assert_reports_agree([case], run)


@pytest.mark.slow
@pytest.mark.parametrize("arrival", ["once", "steps", "late"])
def test_episode_cases_sharing_a_database_make_their_reports(db, dsn, arrival):
    assert_reports_agree(read("episodes"), lambda text, feed: in_database(db, dsn, text, feed, arrival))


@pytest.mark.parametrize("arrival", ["once", "steps", "late"])
@pytest.mark.parametrize("case", read("reports"), ids=lambda case: case["name"])
def test_a_reported_situation_finds_its_matches_in_a_database(db, dsn, case, arrival):
    assert outline(in_database(db, dsn, rule_of(case), feed_of(case), arrival)) == expected(case)


@pytest.mark.parametrize("run", [brute_force, in_memory])
def test_rules_with_over_among_and_ignore_make_their_reports(run):
    cases = read("context")
    for start in range(0, len(cases), 4):
        assert_reports_agree(cases[start : start + 4], run)

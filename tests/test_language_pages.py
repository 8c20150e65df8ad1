"""The rules, timelines and values that the pages on CDL show, run in memory."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

import cepdb
from cepdb.cdl import compile_file
from cepdb.cdl.vocabulary import FUNCTIONS
from tests.pages import blocks, read, tables, with_attributes

PAGES = [
    read(f"docs/{name}.md")
    for name in ("language", "values", "episodes", "patterns", "context", "choosing", "other-languages")
]
LANGUAGE, VALUES, EPISODES, PATTERNS, CONTEXT, CHOOSING, OTHERS = PAGES
TIMELINES = [
    (blocks(before, "cdl")[-1], rows) for page in PAGES for before, rows in tables(page, r"\| Time \| Event \| \w+ \|")
]
SEQUENCES = [row[-3:] for page in PAGES for _, rows in tables(page, r"CDL \| Events \| Matches \|") for row in rows]
EXAMPLES = [row[-2:] for _, rows in tables(VALUES, r"Example \| Gives \|") for row in rows]
MIDNIGHT = datetime(2024, 1, 1, tzinfo=UTC)


def at(clock):
    return datetime.fromisoformat(f"2024-01-01T{clock}Z")


def matches_on(rule, sequence):
    """`T3(7)` is a T at minute 3 whose `v` is 7. A match is the names of its events, and what it returns."""
    events = [
        cepdb.Event(kind, MIDNIGHT + timedelta(minutes=int(minute)), {"k": 1, "v": int(v or 0)})
        for kind, minute, v in re.findall(r"([A-Z])(\d+)(?:\((\d+)\))?", sequence)
    ]
    return [
        (
            [f"{event.type}{event.occurred_at.minute}" for event in match.events],
            {name: value for name, value in match.attrs.items() if name != "k"},
        )
        for match in cepdb.detect(rule, events, until=MIDNIGHT + timedelta(hours=1), open_episodes=False)
    ]


def test_the_tables_are_all_found():
    assert len(TIMELINES) == sum(page.count("| Time | Event |") for page in PAGES)
    assert len(SEQUENCES) > 30
    assert len(EXAMPLES) > 30


def test_the_rules_compile_without_warnings():
    texts = [text for page in (*PAGES[1:], read("README.md")) for text in blocks(page, "cdl")]
    texts += [f"EVENT {cdl}" for (cdl,), _, _ in SEQUENCES]
    assert {text: rule.warnings for text in texts for rule in compile_file(text, "example.cdl") if rule.warnings} == {}


@pytest.mark.parametrize(("rule", "rows"), TIMELINES, ids=[rule[:24] for rule, _ in TIMELINES])
def test_a_timeline_gives_the_matches_beside_it(rule, rows):
    events = [
        cepdb.Event(kind, at(time), attrs)
        for (time,), shown, _ in rows
        for (kind,), attrs in map(with_attributes, shown)
    ]
    found = cepdb.detect(rule, events, until=at("23:00"))
    assert [(match.ended_at, [match.phase] if match.phase else [], match.attrs) for match in found] == [
        (at(time), *with_attributes(match)) for (time,), _, matches in rows for match in matches
    ]


@pytest.mark.parametrize(("cdl", "events", "matches"), SEQUENCES, ids=[cdl[0] for cdl, _, _ in SEQUENCES])
def test_a_sequence_gives_the_matches_beside_it(cdl, events, matches):
    assert matches_on(f"EVENT {cdl[0]}", events[0]) == list(map(with_attributes, matches))


def test_each_policy_gives_the_matches_beside_it():
    [(before, rows)] = tables(LANGUAGE, r"Policy \| Matches \| Because \|")
    rule, sequence = re.findall(r"`(.*?)`", before.rstrip().splitlines()[-1])
    assert {policy: matches_on(f"{rule} POLICY {policy}", sequence) for (policy,), _, _ in rows} == {
        policy: list(map(with_attributes, matches)) for (policy,), matches, _ in rows
    }


@pytest.mark.parametrize(("example", "gives"), EXAMPLES, ids=[example[0] for example, _ in EXAMPLES])
def test_a_value_is_what_the_page_says(example, gives):
    [shown] = blocks(VALUES, "json")
    events = [{**event, "occurred_at": datetime.fromisoformat(event["occurred_at"])} for event in json.loads(shown)]
    _, match = cepdb.detect(f"EVENT (PING p) PER ship RETURN {example[0]} AS v", events)
    assert match.attrs["v"] == json.loads(gives[0])


def test_every_function_is_in_the_manual():
    assert [name for name in FUNCTIONS if not re.search(rf"`{name}[`(]", "".join(PAGES[:-1]))] == []


@pytest.mark.parametrize(
    ("window", "day", "inside"),
    [
        ("BETWEEN (2:30am, 4am)", "2024-03-31", ["01:00", "01:30", "02:00"]),
        ("AT 2:30am", "2024-03-31", []),
        ("AT 2:30am", "2024-10-27", ["00:30", "01:30"]),
    ],
)
def test_a_daily_window_follows_the_wall_clock_on_the_days_that_it_changes(window, day, inside):
    assert f"`{window}`" in LANGUAGE
    events = [("A", datetime.fromisoformat(f"{day}T00:00Z") + timedelta(minutes=30 * n)) for n in range(8)]
    found = cepdb.detect(f"EVENT A {window} TIMEZONE 'Europe/Vienna'", events)
    assert [f"{match.ended_at:%H:%M}" for match in found] == inside

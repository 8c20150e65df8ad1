"""`backtest` and `why` find the matches of the conformance cases."""

import pytest

from cepdb.cdl import compile_file
from tests.explaining.feed import at
from tests.test_cases import RANDOM_FILES, expected, feed_of, read, rule_of, side_by_side

STEP = 24
FILES = dict.fromkeys([*RANDOM_FILES, "episodes", "optional", "previous", "deadlines"])


def check(client, text, feed, answer):
    for zone in feed.zones:
        client.define_zone(zone["name"], zone["geom"], zone.get("attrs"))
    client.emit_many(
        {"type": e["type"], "occurred_at": at(e["t"]), "attrs": e.get("attrs"), "geom": e.get("geom")}
        for e in feed.events
    )

    def outline(rule, ended, event_ids):
        return rule, (ended - at(0)).total_seconds(), sorted(number - 1 for number in event_ids)

    answer = sorted((rule, ended, sorted(events)) for rule, ended, events in answer)
    matches = client.backtest(text, None, at(feed.until))
    assert sorted(outline(match.rule, match.ended_at, match.event_ids) for match in matches) == answer

    told = []
    for rule in compile_file(text, "cases"):
        client.define_rule(rule.name, rule.source)
        paths = [rule.per] if rule.per else rule.equal_key.values()
        keys = {tuple(e["attrs"].get(name) for (name,) in own) for own in paths for e in feed.events} or {()}
        steps = [step for key in keys for step in client.why(rule.name, key, end=at(feed.until))]
        told += [outline(rule.name, step.at, step.event_ids) for step in steps if step.what == "matched"]
        assert not [step.text for step in steps if "as an event" in step.text or "the test:" in step.text]
    assert sorted(told) == answer


def test_random_cases(client):
    check(client, *side_by_side([case for file in FILES for case in read(file)[::STEP]]))


@pytest.mark.parametrize("case", read("reports"), ids=lambda case: case["name"])
def test_a_reported_situation(client, case):
    check(client, rule_of(case), feed_of(case), expected(case))

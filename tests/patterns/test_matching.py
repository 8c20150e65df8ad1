"""The search on long runs of one key, which the random feeds of the other property tests are too short for."""

import os
import re
from random import Random

import pytest

import cepdb
from cepdb.cdl import compile_rule
from cepdb.engine import Engine, Events, Version, Zones
from cepdb.engine.operators.pattern import scan
from cepdb.net import build
from cepdb.space import space_for
from tests.patterns.words import events, rule, spans
from tests.reference.compare import detail
from tests.reference.feed import Feed
from tests.reference.generate import ZONES, random_feed, random_rules
from tests.reference.rules import brute_force
from tests.reference.runs import in_memory
from tests.worker.stage import at

SEEDS = range(*map(int, os.environ.get("CEPDB_TEST_SEEDS", "0 60").split()))
EXPRESSIONS = ["a+ b", "(a | b)+ c", "a* b+? c", "a{2,12} b?", "(a b | a)+ c", "a (a | b)* b c", "(a{1,3} b){2,}"]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("pattern", EXPRESSIONS)
def test_the_matches_are_those_of_a_regular_expression(pattern):
    word = "".join(Random(pattern).choices("abcd", [16, 5, 1, 1], k=1500))
    expected = [match.span() for match in re.finditer(pattern.replace(" ", ""), word)]
    assert len(expected) > 5
    assert spans(rule(pattern, "GAP 1 h"), word) == expected


@pytest.mark.parametrize("few_rows", [1, 3])
def test_random_patterns_agree_with_the_brute_force_whenever_the_search_turns_to_groups(monkeypatch, few_rows):
    monkeypatch.setattr(scan, "FEW_ROWS", few_rows)
    for seed in SEEDS:
        text, feed = random_rules(f"{few_rows} {seed}", "rows"), random_feed(Random(seed))
        assert detail(in_memory(text, feed)) == detail(brute_force(text, feed)), f"seed {seed}:\n{text}"


@pytest.mark.parametrize("skip", ["PAST LAST ROW", "TO NEXT ROW", "TO LAST a"])
def test_long_attempts_that_within_cuts_short_agree_with_the_brute_force(skip):
    word = Random(skip).choices("abc", [20, 2, 1], k=200)
    feed = Feed([{"type": "T", "t": t, "attrs": {"k": 1, "v": v}} for t, v in enumerate(word)], ZONES, 500)
    text = "RULE r " + rule("a{3,} b+", f"SKIP {skip} WITHIN 14 s")
    expected = detail(brute_force(text, feed))
    assert len(expected) > 5
    assert detail(in_memory(text, feed)) == expected


@pytest.mark.parametrize("clause", ["", "WITHIN 2 h"])
@pytest.mark.parametrize("pattern", ["a+ b", "(a+)+ b"])
def test_a_long_attempt_that_fails_is_not_begun_again_at_each_row(pattern, clause):
    """That would be hundreds of millions of steps."""
    assert spans(rule(pattern, clause), "a" * 30_000 + "cab") == [(30_001, 30_003)]


def test_rows_are_let_go_once_no_attempt_needs_them():
    net = build(compile_rule(rule("a{1,3} b"), "r"))
    engine = Engine(net, [Version(0, net.final().id)], Zones(space_for(False), []))
    rows = [(n, n + 1, 0, "T", {"k": 1, "v": v}, None) for n, v in enumerate("aaaabc" * 500 + "aa")]
    assert sum(map(len, engine.feed(Events.of(rows)))) == 500
    ((partition,),) = (family.partitions() for family in engine.families)
    (search,) = partition.values()
    assert len(search.rows) < 20


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([2, 1.5, 1.5, 3], ["fall", "level", "rise"]),
        (["10", 9, "9", "11"], ["fall", "level", "rise"]),
        (["b", "a", "a", "c"], ["fall", "level", "rise"]),
        ([1, None, 1, float("nan")], ["other", "other", "other"]),
    ],
)
def test_definitions_that_order_the_same_values_each_mean_what_they_do_alone(values, labels):
    cdl = """EVENT (T t) PATTERN (fall | rise | level | other) RETURN LABEL(t) AS label"""
    definitions = "DEFINE fall AS t.v < PREV(t).v, rise AS t.v > PREV(t).v, level AS PREV(t).v >= t.v RETURN"
    found = cepdb.detect(cdl.replace("RETURN", definitions), [("T", at(n), {"v": v}) for n, v in enumerate(values)])
    assert [match.attrs["label"] for match in found] == ["other", *labels]


@pytest.mark.parametrize("gathering", ["(T t){3} WITHIN 1 h", "(T t) EPISODE GAP 1 h", "(T t) PATTERN (x{3})"])
def test_a_list_has_the_values_in_order_and_no_null(gathering):
    rows = [("T", at(n), {"v": v}) for n, v in enumerate([2, None, "x"])]
    [match] = cepdb.detect(f"EVENT {gathering} RETURN LIST(t.v) AS v, LIST(t.w) AS w", rows, until=at(9999))
    assert match.attrs == {"v": [2, "x"], "w": []}


def test_a_list_keeps_its_first_ten_thousand():
    [match] = cepdb.detect(rule("a+ b", "RETURN LIST(ID(t)) AS ids"), events("a" * 10_010 + "b"))
    assert match.attrs["ids"] == list(range(1, 10_001))


def test_no_rule_is_named_like_any_type():
    with pytest.raises(cepdb.CdlError, match="stands for any type"):
        compile_rule("EVENT (A a)", "*")

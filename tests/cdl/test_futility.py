"""A rule that can never match, or has a clause with no effect, is warned of. Its nearest sound rule is not."""

import re
from random import Random

import pytest

from cepdb.cdl import compile_file, compile_rule
from tests.reference.generate import EVERY_FEATURE, random_feed, random_rules
from tests.reference.rules import brute_force

# Each has the part that is wrong and what mends it, as {wrong|right}.
CASES = {
    "ORDER(A a, B b) WHERE TIME(b) - TIME(a) > {1 h|59 min} WITHIN 1 h": "WITHIN 1 h and TIME(b) - TIME(a) > 3600",
    "ORDER(A a, B b) WHERE TIME(b) {>|>=} TIME(a) + 1 h WITHIN 1 h": "lengthen WITHIN",
    "ORDER(A a, B b, C c) WHERE TIME(b) - TIME(a) > 1 h AND TIME(c) - TIME(b) > 1 h WITHIN {2|3} h": "cannot all hold",
    "ORDER(A a, B b) WHERE TIME(b) {<|<=} TIME(a) WITHIN 1 h": "the ORDER and",
    "(A a) WHERE a.v > 5 {AND|OR} a.v < 3": "a.v > 5 and a.v < 3 cannot both hold",
    "(A a) WHERE a.v + 0.1 >= 0.3 AND a.v {<|<=} 0.2": "the rule can never match",
    "(A a) WHERE a.state = 'open' {AND|OR} a.state = 'shut'": "join tests with OR",
    "(A a) WHERE a.v {= NULL|IS NULL}": "write IS NULL",
    "(A a) WHERE HOUR(a) >= {24|23}": "HOUR being from 0 to 23",
    "NEAR(A a, A b, 100 m) WHERE a.id != b.id {PER id|} WITHIN 1 h": "PER id and a.id != b.id",
    "NEAR(A a, A b, 100 m) WHERE DISTANCE(b, a) > {1 km|10 m} WITHIN 1 h": "the rule can never match",
    "(A a){2,3} WHERE COUNT(a) > {3|2} WITHIN 1 h": "the bounds of the group a",
    "(A a) || (B b) WHERE b.v > 1 AND b.v < {0|2}": "a side of || can never match",
    "ORDER(A a, !(B b)) PER k WHERE b.k != a.{k|j} WITHIN 1 h": "can never block",
    "!(A a) WHERE a.v > a.{v|w} WITHIN 1 h": "what the silence awaits",
    "(A a) EPISODE EVERY 1 h FOR {2 h|30 min}": "EVERY 1 h and FOR 2 h",
    "(A a) EPISODE EVERY 1 h HAVING DURATION() > {1 h|1 min}": "can never report an episode",
    "(A a) EPISODE EVERY 1 h GAP {2 h|5 min}": "GAP has no effect",
    "(A a) {WITHIN 1 h|}": "WITHIN has no effect",
    "(A a) WHERE a.v > PREV(a).v {WITHIN 1 h|}": "does not bound PREV",
    "(A a) {POLICY RECENT|}": "POLICY has no effect",
    "(A a) WHERE {a.v|HOUR(a)} > 5 TIMEZONE 'Asia/Tokyo'": "TIMEZONE has no effect",
    "(A a) WHERE a.due < {5|TIME(a)} TIMEZONE 'Asia/Tokyo'": "TIMEZONE has no effect",
    "(A a) PER k QUIET {0|1} s": "QUIET has no effect",
    "(A p) && !INSIDE({A|B} q, ZONE z) WITHIN 1 s": "NOT EXISTS(ZONE z IF INSIDE(p, z))",
}


@pytest.mark.parametrize(("text", "words"), CASES.items())
def test_the_warning_names_its_cause_and_goes_with_it(text, words):
    wrong, right = (
        compile_rule("EVENT " + re.sub(r"\{([^{}|]*)\|(.*?)\}", side, text), "r") for side in (r"\1", r"\2")
    )
    (warning,) = wrong.warnings
    assert words in warning
    assert right.warnings == ()


def test_a_group_that_may_be_empty_passes_any_test():
    assert compile_rule("EVENT ORDER(A a, (B b)?, C c) WHERE b.v > 2 AND b.v < 1 WITHIN 1 h", "r").warnings == ()


def test_no_random_rule_that_is_said_never_to_match_does():
    texts = [random_rules(seed, feature) for feature in EVERY_FEATURE[:7] for seed in range(100)]
    texts = [text.replace("WHERE ", "WHERE ι.v > 3 AND ") if "ι." in text else text for text in texts]
    warned = [text for text in texts if "the rule can never" in " ".join(compile_file(text, "r")[0].warnings)]
    assert warned
    assert [text for text in warned if any(brute_force(text, random_feed(Random(seed))) for seed in range(10))] == []

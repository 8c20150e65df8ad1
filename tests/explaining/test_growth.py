"""What `explain` says of a rule's state, against what the engine holds."""

import random

import pytest

from cepdb.cdl import compile_rule, growth
from cepdb.engine import Engine, Events, Version, Zones
from cepdb.net import build
from cepdb.space import space_for

POLICIES = ["ALL", "RECENT", "RECENT REUSE", "CHRONICLE", "CHRONICLE REUSE", "CONTINUOUS REUSE", "CUMULATIVE"]


def engine_of(rule):
    net = build(rule)
    return Engine(net, [Version(0, net.final().id)], Zones(space_for(False)))


def tokens_after_sixty_events(rule, types):
    engine, chance = engine_of(rule), random.Random(1)
    list(
        engine.feed(Events.of((n, n + 1, 0, chance.choice(types), {"v": chance.randrange(5)}, None) for n in range(60)))
    )
    engine.sweep()
    return engine.families[0].tokens_by_version()[0]


@pytest.mark.parametrize(
    "pattern",
    [
        "ORDER(A, B)",
        "A && B",
        "ORDER(A, !C, B)",
        "ORDER(A, !(C c), B b) WHERE c.v = b.v",
        "NEXT(A, B, C)",
        "(A a){3}",
        "(A a){3,}",
        "(A a){3} WHERE SUM(a.v) > 99",
    ],
)
def test_state_is_said_to_grow_for_ever_just_when_a_feed_can_make_it(pattern):
    for policy in POLICIES:
        rule = compile_rule(f"EVENT {pattern} POLICY {policy}", "r")
        grows = any(tokens_after_sixty_events(rule, types) > 12 for types in ("A", "B", "C", "AB"))
        assert ("for ever" in growth(rule)) == grows, policy


@pytest.mark.parametrize(
    "pattern",
    ["ORDER(A, B)", "ORDER(A, !B)", "A && !B", "ORDER(A, !ORDER(B, C))", "ORDER(A && B, !C)", "ORDER((A a){2}, !B)"],
)
def test_the_time_for_which_events_are_said_to_be_held_is_the_longest_of_the_places(pattern):
    rule = compile_rule(f"EVENT {pattern} WITHIN 5 s", "r")
    longest = max(place.keep for place in engine_of(rule).operators if place.kind == "events")
    assert f"the last {longest // 1_000_000} s" in growth(rule)

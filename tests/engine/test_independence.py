"""No result depends on other keys, on other rules, on the size of batches, or on tracing."""

import sys
from random import Random

import pytest
import shapely

from cepdb.engine import Limits, Mark, Zone, Zones
from cepdb.engine.operators.source import sharing_keys
from tests.engine.simulation import SPACE, Rules, Simulation, micros, shape, zones_of
from tests.reference.generate import FEATURES, ZONES, random_feed, random_rules
from tests.sieving import sieves  # noqa: F401

NO_ZONES = zones_of([])


def event(kind, t, geom=None, **attrs):
    return {"type": kind, "t": t, "geom": geom, "attrs": {"k": 1, **attrs}}


def run(text, events, size=10**9, zones=NO_ZONES, until=10**6, **options):
    simulation, numbered = Simulation(Rules(text), zones, **options), list(enumerate(events, 1))
    for start in range(0, len(numbered), size):
        simulation.store_batch(numbered[start : start + size])
    simulation.store_batch([], until)
    return simulation


def found(simulation, rule):
    return [event_ids for name, _, event_ids, *_ in simulation.results() if name == rule]


@pytest.mark.parametrize(
    "text",
    [
        "RULE quiet EVENT ORDER(A a, !B b) PER k WITHIN 10 s; RULE r EVENT QUIET q WHERE INSIDE(q, ZONE('yard'))",
        "RULE quiet EVENT !(A a) PER k WITHIN 10 s; RULE r EVENT QUIET q WHERE INSIDE(q, ZONE('yard'))",
    ],
)
def test_a_match_at_a_deadline_meets_the_zones_of_its_own_event_whatever_other_keys_do(text):
    moved, here, there = Mark(1), shapely.box(0, 0, 1, 1), shapely.box(5, 5, 6, 6)
    shapes = [Zone(1, 1, "yard", shape(here.wkt), {}, Mark(), moved), Zone(2, 1, "yard", shape(there.wkt), {}, moved)]
    events = [event("A", 0, "POINT(0.5 0.5)"), event("A", 0, "POINT(0.5 0.5)", k=2)]
    assert found(run(text, events, zones=Zones(SPACE, shapes)), "r") == [[1]]


@pytest.mark.parametrize(
    "pattern",
    [
        "ORDER(A a, !(B b), C c) WHERE b.v > a.v + c.v",
        "ORDER(A a, (B b)+, C c) WHERE b.v > a.v + c.v AND COUNT(b) > 5",
    ],
    ids=["blockers", "groups"],
)
def test_every_try_is_charged_to_the_budget(pattern):
    events = [event("A", 0, v=1)] * 60 + [event("B", 1, v=0)] * 60 + [event("B", 2, v=9), event("C", 3, v=1)]
    assert "max_rule_matches" in run(f"EVENT {pattern}", events, limits=Limits(matches=50)).engine.stopped[0]
    assert not run(f"EVENT {pattern}", events, limits=Limits(matches=200)).engine.stopped


def crowd(count):
    rng = Random(1)
    return [event("P", n, f"POINT({rng.uniform(0, 0.02)} 0)", id=n // 150, v=rng.randrange(400)) for n in range(count)]


@pytest.mark.parametrize(
    "text",
    [
        "EVENT NEAR(P a, P b, 300 m) WHERE a.id != b.id AND a.v + b.v < 3 WITHIN 1 h",
        "EVENT ORDER(P a, P b) WHERE a.v = b.id AND a.v + b.v < 0 WITHIN 1 h",
        "EVENT ORDER(P a, P b) WHERE a.v + b.v < 0 WITHIN 70 s",
    ],
)
def test_batches_and_tracing_do_not_decide_whether_a_rule_is_stopped(text):
    verdicts = []
    for most in (1, 2, 3, 4, 6):
        ways = [{"size": 450}, {"size": 10}, {"size": 450, "trace": lambda step: None}]
        stopped = {bool(run(text, crowd(450), limits=Limits(matches=most), **way).engine.stopped) for way in ways}
        verdicts += stopped
        assert len(stopped) == 1, most
    assert False in verdicts


@pytest.mark.parametrize("size", [1, 7, 100])
def test_a_rule_is_stopped_at_the_event_that_takes_it_past_its_tokens(size):
    events = [event("A" if n % 2 else "B", n) for n in range(1, 40)]
    simulation = run("EVENT ORDER(A a, B b) POLICY CHRONICLE REUSE", events, size, limits=Limits(tokens=10))
    assert "max_rule_tokens" in simulation.engine.stopped[0]
    assert len(found(simulation, "rule")) == 10


@pytest.mark.parametrize("feature", [*FEATURES, "rows"])
def test_tracing_changes_no_result(feature):
    for seed in range(10):
        text, feed, steps = random_rules(seed, feature), random_feed(Random(seed)), []
        options = {"zones": zones_of(ZONES), "until": feed.until}
        assert (
            run(text, feed.events, trace=steps.append, **options).results()
            == run(text, feed.events, **options).results()
        )


@pytest.mark.parametrize("other", ["(A a) PER k", "NEXT(A a, A b) PER k", "ORDER(A a, C c) PER k"])
def test_a_rule_is_repaired_after_retention_whatever_rule_runs_beside_it(other):
    text = f"RULE pair EVENT ORDER(A a, B b) PER k WITHIN 10 s; RULE other EVENT {other}"
    simulation = run(text, [event("A", t) for t in range(0, 100, 5)], until=None)
    simulation.prune(50)
    simulation.store_batch([(21, event("B", 94))])
    simulation.repair()
    assert found(simulation, "pair") == [[18, 21], [19, 21]]


def test_a_late_event_is_repaired_from_its_own_keys_past_after_another_keys_has_gone():
    events = [event(kind, t, k=k) for t in range(0, 100, 10) for k in (1, 2) for kind in "AB"]
    simulation = run("EVENT ORDER(A a, B b) PER k WITHIN 15 s POLICY CHRONICLE", events, until=None)
    simulation.store_batch([(41, event("A", 55, k=3)), (42, event("B", 90, k=3))])
    simulation.prune(50)
    before = simulation.results()
    simulation.store_batch([(43, event("B", 56, k=3)), (44, event("B", 85, k=2))])
    simulation.repair()
    assert [match[:3] for match in simulation.results() if match not in before] == [("rule", micros(56), [41, 43])]
    assert not simulation.store.retracted


def test_a_late_report_does_not_make_a_fence_forget_a_stay_whose_beginning_retention_removed():
    berth = zones_of([{"name": "berth", "geom": shapely.box(0, 0, 0.01, 0.01).wkt}])
    inside, margin, away = (f"POINT({lon} 0.005)" for lon in (0.005, 0.011, 0.05))
    events = [event("P", 0, inside), *(event("P", t, margin) for t in range(600, 36_000, 600))]
    simulation = run("EVENT EXIT(P p, ZONE z, 300 m) PER k", events, zones=berth, until=None)
    simulation.prune(10_000)
    for number, report in enumerate([event("P", 35_300, margin), event("P", 36_000, away)], 100):
        simulation.store_batch([(number, report)])
        simulation.repair()
    assert found(simulation, "rule") == [[101]]


def test_the_attributes_of_held_events_share_their_keys():
    """It rests on how CPython stores a class's instances."""
    assert sys.getsizeof(sharing_keys({"a", "b"}).copy()) < 0.7 * sys.getsizeof({"a": 1, "b": 2})


@pytest.mark.parametrize("policy", ["ALL", "RECENT", "RECENT REUSE", "CHRONICLE", "CONTINUOUS", "CUMULATIVE"])
@pytest.mark.parametrize("pattern", ["ORDER(A a, B b)", "ORDER(A a, !(A x), A b)", "ORDER(A a, B b, !(C c) FOR 1 s)"])
def test_many_rules_on_one_type_find_what_each_finds_alone(pattern, policy):
    """Past a few rules, the engine finds the arcs to fire in another way."""
    rules = [f"RULE r{n} EVENT {pattern} PER k WITHIN {n + 2} s POLICY {policy}" for n in range(20)]
    events = [event(kind, t) for t, kind in enumerate("AABABBCAAB")]
    together = run("\n".join(rules), events)
    for n, rule in enumerate(rules):
        assert found(together, f"r{n}") == found(run(rule, events), f"r{n}") != []


@pytest.mark.parametrize("policy", ["ALL", "RECENT REUSE", "CHRONICLE"])
@pytest.mark.parametrize("lasts", ["", "FOR 5 s"])
def test_sides_that_wait_for_rules_of_different_depths_report_their_events_once(policy, lasts):
    clauses = f"PER k WITHIN 5 s POLICY {policy}"
    text = f"""
        RULE inner EVENT (C c) PER k
        RULE one_side EVENT ORDER(A a, !(B b) {lasts}) {clauses}
        RULE r EVENT ORDER(A a, !(B b) {lasts}) || ORDER(A a, !(inner i) {lasts}) {clauses}"""
    kinds = {0: "A", 10: "A", 11: "B", 20: "A", 21: "C"}
    simulation = run(text, [event(kind, t) for t, kind in kinds.items()])
    assert found(simulation, "r") == [[1], [2], [4]]
    assert found(simulation, "one_side") == [[1], [4]]

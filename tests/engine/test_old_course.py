"""A rule whose state no window bounds is replayed only until a key's state is again what a snapshot says."""

from itertools import count, islice
from random import Random

import pytest

from tests.engine.lives import calm, disorderly, lived, shorten_steps, shortest
from tests.engine.simulation import Rules
from tests.engine.test_restarts_and_repair import SEEDS, small_steps  # noqa: F401
from tests.reference.feed import Feed
from tests.reference.generate import random_feed, random_rules
from tests.sieving import sieves  # noqa: F401

CHRONICLE = "RULE r EVENT ORDER(A a, B b) PER k WITHIN 3 s POLICY CHRONICLE"


def with_one_late(types, late):
    """An event a second, and one of them after all the rest."""
    events = list(enumerate(({"type": kind, "t": t, "attrs": {"k": 1}} for t, kind in enumerate(types)), 1))
    held_back = events.pop(late)
    return [("store_batch", events), ("store_batch", [held_back], len(types))]


@pytest.mark.parametrize(
    "text",
    [
        CHRONICLE,
        "RULE r EVENT (A a) PER k QUIET 3 s",
        "RULE r EVENT ORDER(A a, !(B x), B b) PER k",
        "RULE r EVENT (A a) PER k EPISODE UNTIL (C c)",
    ],
)
def test_the_history_after_an_effect_has_ended_is_not_read(text):
    rules, read = Rules(text), []
    for turns in (30, 300):
        life = with_one_late("ABCC" * turns, 8)
        simulation = lived(rules, life)
        assert simulation.results() == calm(rules, life) != calm(rules, [(*life[0], life[1][2])])
        read.append(simulation.store.events_read)
    assert read[0] == read[1]


def test_nor_is_it_read_where_a_large_batch_has_had_fewer_snapshots(monkeypatch):
    shorten_steps(monkeypatch, between_snapshots=32, a_turn=1000)  # As in a worker, a turn spans the snapshots.
    rules = Rules("RULE r EVENT (A a) PER k EPISODE UNTIL (C c)")
    read = [lived(rules, with_one_late("ABCC" * turns, 8)).store.events_read for turns in (1000, 2000)]
    assert read[0] == read[1] < 2000


@pytest.mark.parametrize(
    ("text", "types"), [(CHRONICLE, "A" + "AB" * 100), ("RULE r EVENT (A a) PER k QUIET 2 s", "A" * 200)]
)
def test_an_effect_that_never_ends_is_followed_to_the_present(text, types):
    rules, life = Rules(text), with_one_late(types, 0)
    life.append(("store_batch", [(999, {"type": types[-1], "t": len(types), "attrs": {"k": 1}})], len(types) + 1))
    life[1:2] = [life[1][:2], ("repair",)]
    simulation = lived(rules, life)
    assert simulation.results() == calm(rules, life)
    before = lived(rules, life[:1]).results()
    assert len(set(map(repr, before)) - set(map(repr, simulation.results()))) > 90


def unbounded_rules(feature):
    for seed in count(SEEDS.start * 100):
        text = random_rules(seed, feature)
        rules = Rules(text)
        if any(family.has_snapshots and family.window < 100e6 for family in lived(rules, []).engine.families):
            yield seed, text, rules


def long_feed(rng):
    events, time = [], 0
    for event in (event for _ in range(6) for event in random_feed(rng).events):
        time += rng.choice([0, 1, 1, 2, 3, 4])
        events.append(event | {"t": time})
    return Feed(events, [], time + 60, {})


@pytest.mark.parametrize("feature", ["plain", "negation", "repetition", "deadlines", "composed"])
def test_very_late_events_and_crashes_change_no_result(feature):
    for seed, text, rules in islice(unbounded_rules(feature), len(SEEDS)):
        rng = Random(seed)
        life = disorderly(rng, long_feed(rng), delays=(20, 50, 100, 200), shares=(0.02, 0.06))
        assert lived(rules, life).results() == calm(rules, life), f"seed {seed}:\n{text}\n{shortest(rules, life)}"


@pytest.mark.parametrize(
    "text",
    [
        CHRONICLE,
        "RULE r EVENT (A a) PER k QUIET 4 s",
        "RULE r EVENT ORDER(A a, B b) PER k WITHIN 3 s POLICY CONTINUOUS QUIET 2 s",
        "RULE r EVENT (A a){3} PER k WITHIN 6 s POLICY CHRONICLE",
        "RULE r EVENT (A t) || (B t) PER k PATTERN (a{2,} x{9}) DEFINE a AS TYPE(t) = 'A' WITHIN 12 s",
        "RULE q EVENT (A a) PER k QUIET 3 s\nRULE r EVENT ORDER(q a, B b) PER k WITHIN 4 s POLICY CHRONICLE",
    ],
)
def test_nor_do_they_on_a_feed_so_dense_that_effects_last(text):
    rules = Rules(text)
    for seed in SEEDS:
        rng = Random(seed)
        events = [{"type": rng.choice("AAB"), "t": t, "attrs": {"k": 1}} for t in range(120)]
        life = disorderly(rng, Feed(events, [], 200, {}), delays=(20, 40, 60), shares=(0.02, 0.04))
        assert lived(rules, life).results() == calm(rules, life), f"seed {seed}"

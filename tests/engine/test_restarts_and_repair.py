"""Random rules over all operators: crashes, saves, late events and new versions leave the results of a calm run."""

import os
from random import Random

import pytest

from cepdb.engine.repair import replay
from cepdb.engine.run import snapshots
from tests.engine.lives import calm, corrected, disorderly, lived, operated, orderly, shorten_steps, shortest
from tests.engine.simulation import Rules
from tests.reference.generate import EVERY_FEATURE, random_feed, random_rules
from tests.sieving import sieves  # noqa: F401

SEEDS = range(*map(int, os.environ.get("CEPDB_TEST_SEEDS", "0 40").split()))
FEEDS_FOR_EACH_RULE = 2


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    """The feeds are short, so snapshots and turns must be a few events apart, or every replay would read it all."""
    shorten_steps(monkeypatch, between_snapshots=2, a_turn=6)
    monkeypatch.setattr(replay, "_EVENTS_A_LOAD", 0)


def cases(feature, seed):
    text = random_rules(seed, feature)
    if seed % 3 == 0:  # Beside a rule with which it may share tokens.
        text += "\n" + random_rules(seed + 1, feature, "other")
    rules = Rules(text)
    for number in range(FEEDS_FOR_EACH_RULE):
        rng = Random(f"{seed} {number}")
        feed = random_feed(rng)
        yield text, rules, disorderly(rng, feed)
        yield text, rules, orderly(rng, feed, rules.names)
        yield text, rules, operated(rng, disorderly(rng, feed), rules.names)
        life = disorderly(rng, feed) if number else operated(rng, disorderly(rng, feed), rules.names)
        yield text, rules, corrected(rng, life)


def assert_each_episode_has_one_text(matches):
    """So an end clears the alarm that its own start raised, and no other."""
    names = {(match.episode, match.found_as or match.episode) for match in matches if match.episode}
    assert len(names) == len({text for text, _ in names}) == len({name for _, name in names})


@pytest.mark.parametrize("feature", EVERY_FEATURE)
def test_late_events_corrections_crashes_and_versions_that_mean_the_same_change_no_result(feature):
    retractions = 0
    for seed in SEEDS:
        for text, rules, life in cases(feature, seed):
            simulation = lived(rules, life)
            assert simulation.results() == calm(rules, life), f"seed {seed}:\n{text}\n{shortest(rules, life)}"
            assert_each_episode_has_one_text(simulation.store.matches.values())
            retractions += len(simulation.store.retracted)
    assert retractions or len(SEEDS) < 40


@pytest.mark.parametrize(
    ("feature", "seed"),
    [
        ("values", 108),
        ("silence", 103),
        ("silence", 161),
        ("mixed", 134),
        ("mixed", 147),
        ("mixed", 2234),
        ("silence", 3103),
        ("rows", 1035),
    ],
)
def test_corrections_of_the_first_event_of_stateless_rules_and_of_several_keys_at_once(feature, seed):
    for _, rules, life in cases(feature, seed):
        assert lived(rules, life).results() == calm(rules, life)


def test_a_replay_that_leaves_a_key_empty_goes_on_while_the_old_course_held_something():
    rules = Rules("RULE r EVENT (A a) PER k EPISODE GAP 7 s UNTIL (C c) REPORT START, END")
    arrivals = [(1, "A", 0), (2, "C", 88), (3, "A", 91), (4, "A", 103), (6, "A", 104), (5, "C", 103)]
    life = [("store_batch", [(n, {"type": kind, "t": t, "attrs": {"k": 1}})]) for n, kind, t in arrivals]
    life.append(("store_batch", [], 200))
    assert lived(rules, life).results() == calm(rules, life)


@pytest.mark.parametrize("between_snapshots", [2, 3, 4, 5])
def test_an_effect_is_followed_to_its_end_though_an_earlier_late_event_is_done_with(monkeypatch, between_snapshots):
    monkeypatch.setattr(snapshots, "FEWEST_EVENTS", between_snapshots)
    rules = Rules("RULE r EVENT (A a) PER k WHERE a.v > 0 EPISODE UNTIL (A q IF q.v = 0) RETURN COUNT() AS n")
    readings = [(164, 0), (178, 1), (180, 1), (181, 1), (185, 1), (200, 0), (163, 0), (185, 0)]
    events = [(n, {"type": "A", "t": t, "attrs": {"k": 1, "v": v}}) for n, (t, v) in enumerate(readings, 1)]
    life = [*(("store_batch", [event]) for event in events), ("store_batch", [], 500)]
    assert lived(rules, life).results() == calm(rules, life)

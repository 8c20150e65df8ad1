"""Random rules over all operators: crashes, saves, late events and new versions leave the results of a calm run."""

import os
from random import Random

import pytest

from cepdb.engine import past
from tests.engine.simulation import Rules, Simulation, zones_of
from tests.reference import generate
from tests.reference.feed import SECOND
from tests.reference.generate import ZONES, random_feed, random_rules

SEEDS = range(*map(int, os.environ.get("CEPDB_TEST_SEEDS", "0 40").split()))
FEEDS_FOR_EACH_RULE = 3
FEATURES = (*generate.FEATURES, "episodes")


@pytest.fixture(autouse=True)
def near_anchors(monkeypatch):
    """The feeds are seconds long, so anchors must be looked for seconds away, or every replay would read it all."""
    monkeypatch.setattr(past, "_NEAREST", SECOND // 2)
    monkeypatch.setattr(past, "_FURTHER", 3)


def cases(feature):
    zones = zones_of(ZONES)
    for seed in SEEDS:
        text = random_rules(seed, feature)
        if seed % 3 == 0:  # Beside a rule with which it may share tokens.
            text += "\n" + random_rules(seed + 1, feature, "other")
        rules = Rules(text)
        for number in range(FEEDS_FOR_EACH_RULE):
            rng = Random(f"{seed} {number}")
            yield f"seed {seed}, feed {number}:\n{text}", rules, zones, rng, random_feed(rng)


def calm(rules, zones, events, until):
    simulation = Simulation(rules, zones)
    simulation.store_batch(events, until)
    return simulation.results()


def batches(rng, events):
    while events:
        size = rng.choice([1, 1, 2, 5])
        yield events[:size]
        events = events[size:]


@pytest.mark.parametrize("feature", FEATURES)
def test_late_events_and_crashes_change_no_result(feature):
    retractions = 0
    for label, rules, zones, rng, feed in cases(feature):
        share = rng.choice([0.1, 0.3])
        delays = [rng.choice([2, 6, 15, 40]) * (rng.random() < share) for _ in feed.events]
        arrivals = sorted(range(len(delays)), key=lambda k: feed.events[k]["t"] + delays[k])
        events = [(number, feed.events[k]) for number, k in enumerate(arrivals, 1)]
        simulation = Simulation(rules, zones)
        for batch in batches(rng, events):
            simulation.store_batch(batch)
            for step, chance in ((simulation.repair, 0.7), (simulation.save, 0.3), (simulation.crash, 0.1)):
                if rng.random() < chance:
                    step()
        simulation.store_batch([], feed.until)
        simulation.repair()
        assert simulation.results() == calm(rules, zones, events, feed.until), label
        retractions += len(simulation.store.retracted)
    assert retractions


@pytest.mark.parametrize("feature", FEATURES)
def test_restarts_and_versions_that_mean_the_same_change_no_result(feature):
    for label, rules, zones, rng, feed in cases(feature):
        events, simulation = list(enumerate(feed.events, 1)), Simulation(rules, zones)
        for batch in batches(rng, events):
            simulation.store_batch(batch)
            if rng.random() < 0.3:
                simulation.save()
                simulation.crash()
            elif rng.random() < 0.1:
                simulation.redefine(rng.choice(rules.names))
        simulation.store_batch([], feed.until)
        simulation.repair()
        assert simulation.results() == calm(rules, zones, events, feed.until), label

"""Corrections in feeds that stay put, so that other keys are still owed an event when one key is repaired."""

from random import Random

import pytest

from cepdb.engine.repair import repair
from cepdb.engine.repair.stores import EVERY_KEY
from cepdb.engine.run.pending import Pending
from cepdb.engine.sieves import runs
from tests.engine.lives import calm, corrected, lived
from tests.engine.simulation import Rules
from tests.engine.test_sieves import FOLLOWING, SEEDS, life_of, named, small_steps  # noqa: F401
from tests.sieving import force

OTHER_KEYS = ["ENTER(A p, ZONE z) || EXIT(A p, ZONE z) PER k, w", "DWELL(A p, ZONE z, 9 s) PER w"]


def assert_settled(family, key):
    """Results alone seldom show a miss: an event that is paid too late is taken as late, and repaired."""
    memory = getattr(getattr(family.settle, "__self__", None), "_memory", None)
    if memory:
        codes = slice(None) if key is EVERY_KEY else memory.codes.known([key])
        assert not (memory.held[codes].any() or memory.room[codes].any()), f"{key!r} is owed an event, or calm"


@pytest.fixture(autouse=True)
def watched(monkeypatch):
    take_corrected, hand_over = Pending.take_corrected, repair.hand_over

    def taking(pending, key, *rest):
        assert_settled(pending.family, key)
        return take_corrected(pending, key, *rest)

    def handing(replay, live, family):
        for stretch in replay.stretches:
            assert_settled(family, stretch.task.key)
        hand_over(replay, live, family)

    monkeypatch.setattr(Pending, "take_corrected", taking)
    monkeypatch.setattr(repair, "hand_over", handing)


@pytest.mark.parametrize("pattern", FOLLOWING + OTHER_KEYS)
def test_corrections_touch_only_settled_keys_and_give_the_results_of_a_fresh_run(monkeypatch, pattern):
    force(monkeypatch, "on")
    monkeypatch.setattr(runs, "_KEPT", 10**6)
    for seed in SEEDS:
        rules, rng = Rules(named([pattern])), Random(f"{pattern} {seed}")
        life = corrected(rng, life_of(rng, late=rng.choice([0, 0.02]))[:-2])  # It ends with the clock.
        life = [("repair", rng.randrange(3)) if step == ("repair",) and rng.random() < 0.4 else step for step in life]
        assert lived(rules, life).results() == calm(rules, life), f"seed {seed}"

"""Random rules on random feeds: the engine finds what the brute force finds, however it is run."""

from functools import partial
from random import Random

import pytest

from cepdb.engine.run import sifting
from tests.reference.compare import detail, difference, outline
from tests.reference.generate import EVERY_FEATURE, random_feed, random_rules
from tests.reference.rules import brute_force
from tests.reference.runs import in_database, in_memory
from tests.sieving import sieves  # noqa: F401


def cases(name, count):
    """Seeds for rules, each with a feed. They are the same in every run."""
    random = Random(name)
    return [(random.getrandbits(32), random_feed(random)) for _ in range(count)]


def mixed_features():
    """One rule with `(* e)` turns every sieve off, which would leave them untested."""
    return [feature for feature in EVERY_FEATURE if feature != "any" or sifting.forced != "on"]


def many_rules(seed, count):
    """Rules on so few types that they have much in common."""
    features = mixed_features()
    return [random_rules(seed + n, features[n % len(features)], f"r{n}", spelling=n) for n in range(count)]


def assert_same(text, feed, form, one, other):
    expected, found = (lambda feed: form(one(feed))), (lambda feed: form(other(feed)))
    assert expected(feed) == found(feed), difference(text, feed, expected, found)


@pytest.mark.parametrize("feature", EVERY_FEATURE)
def test_the_engine_agrees_with_the_brute_force(feature):
    for seed, feed in cases(feature, 50):
        text = random_rules(seed, feature, spelling=seed)
        assert_same(text, feed, detail, partial(brute_force, text), partial(in_memory, text))


@pytest.mark.parametrize("feature", EVERY_FEATURE)
def test_random_rules_often_match_and_sometimes_do_not(feature):
    results = [brute_force(random_rules(seed, feature), random_feed(Random(seed))) for seed in range(30)]
    assert 8 <= sum(map(bool, results)) < 30


def test_spelling_operand_order_and_variable_names_change_no_result():
    for seed, feed in cases("spelling", 80):
        feature = EVERY_FEATURE[seed % len(EVERY_FEATURE)]
        one, other = (random_rules(seed, feature, spelling=seed + n, outputs=False) for n in range(2))
        assert one != other
        assert_same(f"{one}\n{other}", feed, outline, partial(in_memory, one), partial(in_memory, other))


def test_rules_find_together_what_they_find_alone():
    for seed, feed in cases("rules", 8):
        twins = [
            random_rules(seed + n, feature, f"twin{n}", spelling=seed) for n, feature in enumerate(mixed_features())
        ]
        rules = many_rules(seed, 16) + twins
        alone = [match for text in rules for match in in_memory(text, feed)]
        assert detail(in_memory("\n".join(rules), feed)) == detail(alone)


def test_batch_size_changes_no_result():
    for seed, feed in cases("batch", 10):
        text = "\n".join(many_rules(seed, 16))
        assert detail(in_memory(text, feed, batch_size=1 + seed % 5)) == detail(in_memory(text, feed))


@pytest.mark.parametrize("seed", [0, 1000])
@pytest.mark.parametrize("arrival", ["steps", "late"])
def test_restarts_and_shuffled_arrival_change_no_result(db, dsn, arrival, seed):
    text, feed = "\n".join(many_rules(seed, 48)), random_feed(Random(seed))
    form = partial(detail, arguments=arrival != "late")
    assert form(in_database(db, dsn, text, feed, arrival, seed)) == form(brute_force(text, feed))

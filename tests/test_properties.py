"""Random rules on random feeds: the engine finds what the brute force finds, however it is run."""

from random import Random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.reference.compare import detail, difference, outline
from tests.reference.generate import EVERY_FEATURE, random_feed, random_rules
from tests.reference.rules import brute_force
from tests.reference.runs import in_database, in_memory

seeds = st.integers(0, 2**32)
features = st.sampled_from(EVERY_FEATURE)
feeds = seeds.map(lambda seed: random_feed(Random(seed)))


def examples(count):
    """A smaller seed is no simpler a case, so `difference` shrinks the feed and Hypothesis does not shrink."""
    return settings(max_examples=count, phases=[Phase.generate])


def many_rules(seed, count):
    """Rules on so few types that they have much in common."""
    return [random_rules(seed + n, EVERY_FEATURE[n % len(EVERY_FEATURE)], f"r{n}", spelling=n) for n in range(count)]


def assert_same(text, feed, expected, found):
    assert expected(feed) == found(feed), difference(text, feed, expected, found)


@pytest.mark.parametrize("feature", EVERY_FEATURE)
@examples(50)
@given(seed=seeds, feed=feeds)
def test_the_engine_agrees_with_the_brute_force(feature, seed, feed):
    text = random_rules(seed, feature, spelling=seed)
    assert_same(text, feed, lambda feed: detail(brute_force(text, feed)), lambda feed: detail(in_memory(text, feed)))


@pytest.mark.parametrize("feature", EVERY_FEATURE)
def test_random_rules_often_match_and_sometimes_do_not(feature):
    results = [brute_force(random_rules(seed, feature), random_feed(Random(seed))) for seed in range(30)]
    assert 8 <= sum(map(bool, results)) < 30


@examples(80)
@given(seed=seeds, feature=features, feed=feeds)
def test_spelling_operand_order_and_variable_names_change_no_result(seed, feature, feed):
    one, other = (random_rules(seed, feature, spelling=seed + n, outputs=False) for n in range(2))
    assert one != other
    assert_same(
        f"{one}\n{other}",
        feed,
        lambda feed: outline(in_memory(one, feed)),
        lambda feed: outline(in_memory(other, feed)),
    )


@examples(8)
@given(seed=seeds, feed=feeds)
def test_rules_find_together_what_they_find_alone(seed, feed):
    twins = [random_rules(seed + n, feature, f"twin{n}", spelling=seed) for n, feature in enumerate(EVERY_FEATURE)]
    rules = many_rules(seed, 16) + twins
    alone = [match for text in rules for match in in_memory(text, feed)]
    assert detail(in_memory("\n".join(rules), feed)) == detail(alone)


@examples(10)
@given(seed=seeds, feed=feeds, batch_size=st.integers(1, 5))
def test_batch_size_changes_no_result(seed, feed, batch_size):
    text = "\n".join(many_rules(seed, 16))
    assert detail(in_memory(text, feed, batch_size=batch_size)) == detail(in_memory(text, feed))


@pytest.mark.parametrize("seed", [0, 1000])
@pytest.mark.parametrize("arrival", ["steps", "late"])
def test_restarts_and_shuffled_arrival_change_no_result(db, dsn, arrival, seed):
    text, feed = "\n".join(many_rules(seed, 48)), random_feed(Random(seed))
    assert detail(in_database(db, dsn, text, feed, arrival, seed)) == detail(brute_force(text, feed))

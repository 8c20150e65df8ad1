"""A sliding window gives what the same aggregate gives over a group of just its events."""

from random import Random

import pytest

import cepdb
from tests.reference.feed import instant

AGGREGATES = ["COUNT", "COUNT_DISTINCT", "SUM", "AVG", "MIN", "MAX", "STDDEV", "FIRST", "LAST", "RISING", "FALLING"]
AGGREGATES = [f"{name}(a.v)" for name in (*AGGREGATES, "LIST", "MEDIAN")]
AGGREGATES += ["PERCENTILE(a.v, 0.9)", "MIN_BY(ID(a), a.v)", "MAX_BY(ID(a), a.v)"]


def values_of(rule, values):
    events = [("A", instant(n), {"v": value}) for n, value in enumerate(values)]
    return [match.attrs for match in cepdb.detect(rule, events)]


def test_every_aggregate_slides_as_it_folds_also_over_nulls_and_unlike_values():
    rng = Random(0)
    values = [rng.choice([1, 2, 2.5, 0.1, "7", -3] * 8 + [None] * 4 + [[1]]) for _ in range(150)]
    sliding, folded = (
        ", ".join(f"{call}{over} AS v{n}" for n, call in enumerate(AGGREGATES)) for over in (" OVER 4 EVENTS", "")
    )
    groups = values_of(f"EVENT (A a){{1,4}} WITHIN 1 h RETURN {folded}", values)
    assert values_of(f"EVENT (A a) RETURN {sliding}", values) == [
        {name: pytest.approx(v) if type(v) is float else v for name, v in attrs.items()} for attrs in groups
    ]


def test_a_huge_value_leaves_no_error_behind():
    found = values_of(
        "EVENT (A a) RETURN SUM(a.v) OVER 2 s AS sum, STDDEV(a.v) OVER 2 s AS spread", [1e300, 0.1, 0.2, 0.3]
    )
    assert found[-1] == {"sum": 0.6, "spread": 0.1}


def test_after_the_number_of_a_window_the_word_event_starts_no_rule():
    assert len(values_of("EVENT (A a) WHERE COUNT(a) OVER 3 EVENTS = 2 AND COUNT(a) OVER 1 EVENT = 1", [5] * 4)) == 1

"""However a column is held, a batch gives the verdicts and the keys that its events give one by one."""

from random import Random

import numpy as np
import pytest

from cepdb.engine import Coded, Events, Limits
from cepdb.engine.expressions.attributes import key_reader, keys_of
from cepdb.engine.expressions.evaluator import Evaluator
from cepdb.engine.expressions.verdicts import FALSE, NULL, TRUE, ColumnTest
from cepdb.engine.model.columns import listed
from cepdb.engine.model.moment import Moment
from cepdb.engine.model.versions import EVERYTHING
from cepdb.space import Points
from tests.engine.simulation import Rules, zones_of

BIG = 2**53
COLUMNS = [
    [1, 2, 3, None, 2.5, -0.0],
    [1, True, 1.0, 0, False],
    [True, False, None],
    [BIG - 1, BIG, BIG + 1, -BIG - 1, 10**400],
    ["2", "2.0", "x", "", "-1", "02", None, 2],
    ["ship", "true", "TRUE"],
    ["2024-01-01", "2024-01-01T00:00:00Z"],
    [[1], {"x": 2}, {"x": 3}, {"X": "2"}, None, 2],
    np.array([1, 2, 3, BIG + 1]),
    np.array([2, 2**64 - 1], np.uint64),
    np.array([1.0, 2.0, 2.5, np.nan]),
    np.array([True, False]),
    np.array(["2", None, 3], object),
    Coded(np.array([0, 1, 1, 2, 3]), ["2", 3, None, "x"]),
]
TESTS = [
    "a.v < 2.5",
    "2 <= a.v",
    "a.v = 2",
    "a.v != 1",
    f"a.v > {BIG - 1}",
    f"a.v = {BIG}",
    "a.v = '2'",
    "a.v = TRUE",
    "a.v",
    "a.v IN (1, 'x')",
    "a.v IS NULL",
    "a.v.x = 2",
    "a.v LIKE 's%'",
    "a.v > 1 AND a.v < 3",
    "NOT (a.v > 2 OR a.w = 1)",
    "a.v = a.w OR LON(a) > 0.5",
    "TYPE(a) = 'a' AND a.v + 1 > 2",
]


def batches():
    rng = Random(1)
    for column in COLUMNS:
        size = len(column.codes if isinstance(column, Coded) else column)
        points = Points(np.array([rng.choice([0.0, 1.0, np.nan]) for _ in range(size)]), np.zeros(size))
        others = [rng.choice([1, 2, None]) for _ in range(size)]
        yield Events(range(size), range(size), 0, "A", {"v": column, "w": others}, points)


@pytest.mark.parametrize("text", TESTS)
def test_the_verdicts_are_those_of_the_closure(text):
    net = Rules(f"EVENT (A a) WHERE {text}").nets["rule"]
    (tests,) = (node.spec["tests"] for node in net.transitions.values() if node.kind == "select")
    evaluator = Evaluator(zones_of([]), Moment(Limits()), "UTC", EVERYTHING)
    condition, seen = evaluator.condition(["and", None, *tests]), set()
    for events in batches():
        narrow = events.narrowed("A", ["v", "w", "\x02"], np.arange(len(events)))
        tokens = narrow.tokens(dict.fromkeys(narrow.attrs))
        expected = [{True: TRUE, None: NULL, False: FALSE}[condition([token])] for token in tokens]
        assert ColumnTest(tests, evaluator).verdicts(narrow).tolist() == expected, events.attrs
        seen.update(expected)
    assert {TRUE, FALSE} <= seen


@pytest.mark.parametrize("per", [True, False])
@pytest.mark.parametrize("paths", [[["v"]], [["v", "x"]], [["v"], ["w"]]])
def test_the_keys_are_those_of_single_events(paths, per):
    key = {"paths": paths, "per": per}
    for events in batches():
        expected = list(map(key_reader(key), events.tokens({"v": None, "w": None})))
        assert repr(listed(keys_of(key, events, None))) == repr(expected)


def test_one_token_is_as_it_is_among_all():
    for events in batches():
        blank = {"v": None, "w": None}
        assert repr([events.token(row, blank) for row in range(len(events))]) == repr(list(events.tokens(blank)))

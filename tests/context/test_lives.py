"""OVER and AMONG through new versions, retention, `why` and `forget`."""

import pytest

import cepdb
from tests.engine.lives import lived
from tests.engine.simulation import Rules

STOCK = "RULE r EVENT (A a) PER k WHERE a.v > {} RETURN SUM(a.v) OVER ALL AS stock{}"


def stored(number):
    return (
        "store_batch",
        [(number, {"type": "A", "t": 100 * number, "attrs": {"k": 1, "v": number}})],
        100 * number + 50,
    )


@pytest.mark.parametrize(
    ("changed", "stock"),
    [
        (STOCK.format(1, ""), 15),
        (STOCK.format(0, ", MAX(a.v) OVER 2 EVENTS AS top, PREV(a PER v).v AS other"), 15),
        (STOCK.format(0, " IGNORE (A x IF x.v > 9)"), 9),
        (STOCK.format(0, "").replace("SUM(a.v)", "SUM(a.v + 0)"), 9),
    ],
)
@pytest.mark.parametrize("retention", [[], [("prune", 250)]])
def test_a_running_sum_passes_to_a_version_with_the_same_aggregate_key_and_ignore(changed, stock, retention):
    life = [
        *map(stored, (1, 2, 3)),
        *retention,
        ("redefine", "r", changed),
        ("repair",),
        stored(4),
        ("save",),
        ("crash",),
    ]
    matches = lived(Rules(STOCK.format(0, "")), [*life, stored(5)]).store.matches.values()
    assert max(matches, key=lambda match: match.ended).attrs["stock"] == stock


def test_a_running_sum_that_starts_again_is_warned_of(idle):
    for text, warnings in [("SUM(a.v) OVER ALL > 1", 0), ("SUM(a.v) OVER ALL > 2", 0), ("MAX(a.v) OVER ALL > 2", 1)]:
        idle.define(r=f"EVENT (A a) PER k WHERE {text}")
        idle.settle()
        assert ["anew" in warning for warning in idle.rule("warnings")] == [True] * warnings


def test_why_tells_what_was_ignored_and_what_a_figure_was(idle):
    idle.define(
        r="EVENT (A a) PER k IGNORE (A x IF x.v > 5) AMONG (A q PER k WITHIN 1 h) WHERE COUNT(q) > SUM(a.v) OVER 1 h"
    )
    for second, (key, value) in enumerate([(2, 1), (1, 9), (1, 3)]):
        idle.emit("A", second, k=key, v=value)
    idle.settle()
    with cepdb.connect(idle.dsn) as client:
        assert [step.text for step in client.why("r", 1)] == [
            "A #2 is ignored, since x.v > 5: x.v is 9.",
            "A #3 fails the test COUNT(q) > SUM(a.v) OVER 1 h: COUNT(q) is 2 and SUM(a.v) OVER 1 h is 3.",
        ]
        assert "looks at other keys' events" in client.explain("r").splitting


def test_forget_removes_what_shows_a_customers_values_and_rebuilds_the_rest(idle):
    idle.define(
        near="EVENT (A a) PER k AMONG (A q PER who WITHIN 10 s) RETURN LIST(q.secret) AS seen",
        counted="EVENT (A a) PER k AMONG (A q PER who WITHIN 10 s) RETURN COUNT(q) AS seen",
        recent="EVENT (A a) PER k RETURN MAX(a.secret) OVER 2 EVENTS AS seen",
        ever="EVENT (A a) PER k RETURN MAX(a.secret) OVER (ALL PER g) AS seen",
    )
    for second, who, secret in [(0, "bob", "b1"), (1, "ann", "zebra"), (2, "bob", "b2"), (60, "bob", "b3")]:
        idle.emit("A", second, who=who, secret=secret, g=1)
    idle.settle()
    assert idle.call("forget", "who", "ann") == 1
    states = "SELECT concat(tokens, encode(state, 'escape')) FROM cepdb.{}"
    assert "zebra" not in str(
        idle.db.execute(f"{states.format('_marking')} UNION {states.format('_snapshots')}").fetchall()
    )
    idle.emit("A", 61, who="cy", secret="a1", g=1)
    idle.settle()
    assert {rule: idle.listed("attrs -> 'seen'", rule) for rule in ("near", "counted", "recent", "ever")} == {
        "near": [["b1"], ["b3"], ["b3", "a1"]],
        "counted": [1, 2, 1, 2],
        "recent": ["b1", "b3", "b3"],
        "ever": ["b1", "b3"],
    }

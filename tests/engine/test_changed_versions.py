"""Whatever came late, a rule that was changed on the way has the results that arrival in order would have given."""

from collections import Counter
from random import Random

import pytest

from tests.engine.lives import calm, disorderly, lived
from tests.engine.simulation import Rules
from tests.engine.test_restarts_and_repair import SEEDS, small_steps  # noqa: F401
from tests.reference.generate import random_feed
from tests.sieving import sieves  # noqa: F401

PAIR = "ORDER(A a, B b) PER k WITHIN {0} s"
RULES = [
    f"{PAIR} WHERE a.v < {{1}}",
    f"{PAIR} WHERE a.v < {{1}} POLICY CHRONICLE",
    f"{PAIR} POLICY CONTINUOUS REUSE QUIET {{1}} s",
    "ORDER(A a, !(B b)) PER k WHERE a.v < {1} WITHIN {0} s",
    "ORDER(A a, !(B b) FOR a.v * {0} s) PER k WHERE a.v < {1}",
    "ORDER(A a, !(C c), B b) PER k WHERE b.v < {1} RETURN {0} AS v",
    "(A a) PER k WHERE a.v < {1} QUIET {0} s",
    "(A a) PER k QUIET {0} s BY a.v < {1}",
    "!(A a) WHERE a.v < {1} WITHIN {0} s",
    "(A a) PER k WHERE PREV(a).v < {1} RETURN {0} AS v",
    "ORDER(ENTER(A a, ZONE z), EXIT(A b, ZONE z)) PER k WHERE a.v < {1} WITHIN {0} s POLICY CHRONICLE",
    "ENTER(A a, a.v < {1}) PER k RETURN {0} AS v",
    "(A a) PER k WHERE a.v < {1} EPISODE GAP {0} s UNTIL (C c) REPORT START, END RETURN SUM(a.v) AS v",
    "(A a) PER k EPISODE GAP {0} s REPORT START, END RETURN SUM(a.v + {1}) AS v",
    "(A a) PER k WHERE a.v < {1} EPISODE BY a.v > 1 GAP {0} s",
    f"{PAIR} POLICY CHRONICLE EPISODE GAP {{1}} s RETURN COUNT() AS v",
    "(A a) PER k WHERE a.v < {1} RETURN SUM(a.v) OVER ALL AS v, MAX(a.v) OVER {0} s AS top",
    "(A a) PER k IGNORE (A x IF x.v = {1}) RETURN SUM(a.v) OVER ALL AS v, SUM(a.v) OVER {0} EVENTS AS n",
    "(A a) PER k AMONG (A q PER v WITHIN {0} s) WHERE a.v < {1} RETURN SUM(a.v) OVER ALL AS v, LIST(q.v) AS all",
    "ENTER(A a, ZONE z) PER k AMONG (B q PER v WITHIN {0} s) WHERE COUNT(q) < {1} QUIET 4 s BY z.name",
    "(B b) PER v WHERE b.k < {1} QUIET {0} s",
    "(* t) PER k WHERE t.v < {1} PATTERN (^ x | y{{2,3}}) WITHIN {0} s",
    "(A t) || (B t) PER k PATTERN (x y+) DEFINE y AS t.v < {1} WITHIN {0} s",
    "(* t) PER k PATTERN (^ x | y{{{1}}} | z $) DEFINE y AS t.v <= PREV(t, {1}).v GAP {0} s",
    "(* t) PER k PATTERN (^ x{{{1}}} | x+? y) DEFINE y AS y.v > FIRST(x).v GAP {0} s QUIET 2 s",
]
USER = "RULE u EVENT ORDER(r x, C c) PER k WITHIN 5 s POLICY CHRONICLE"


def lives(rng, template, other):
    """The first rules, a life in order, and one in which some events come later, even after several changes."""

    def text(template):
        return f"RULE r EVENT {template.format(rng.randint(2, 9), rng.randint(2, 6))}"

    feed, in_order, late, waiting = random_feed(rng), [], [], []
    events = list(enumerate(feed.events, 1))
    for (number, event), (_, following) in zip(events, [*events[1:], (0, None)], strict=True):
        in_order.append(("store_batch", [(number, event)]))
        changes = bool(following and following["t"] > event["t"] and rng.random() < 0.15)
        # A change takes its time from the latest event, so that one must be there. So must those of its instant.
        if number > 1 and following and following["t"] > event["t"] and not changes and rng.random() < 0.3:
            waiting.append((number, event))
        else:
            late.append(in_order[-1])
        if changes:
            change = ("redefine", "r", text(other if rng.random() < 0.15 else template))
            in_order.append(change)
            late.append(change)
        if waiting and rng.random() < 0.2:
            late.append(("store_batch", [waiting.pop(rng.randrange(len(waiting)))]))
        late += [rng.choice([("repair",), ("repair", 0), ("save",), ("crash",)])] if rng.random() < 0.6 else []
    end = ("store_batch", [], feed.until + 60)
    rules = Rules(f"{text(template)}\n{USER if rng.random() < 0.3 else ''}")
    return rules, [*in_order, end], [*late, ("store_batch", waiting), end]


@pytest.mark.parametrize("template", RULES)
def test_a_late_event_is_repaired_by_the_version_that_ran_at_its_time(template):
    for seed in SEEDS[::4]:
        rng = Random(f"{seed} {template}")
        rules, in_order, late = lives(rng, template, rng.choice(RULES))
        simulation = lived(rules, late)
        assert simulation.results() == lived(rules, in_order).results(), f"seed {seed}"
        if "GAP" in template and "START" in template:
            reports = Counter((match.episode, match.phase) for match in simulation.store.matches.values())
            assert all(reports[episode, "end"] == 1 for episode, phase in reports if phase == "start"), f"seed {seed}"


@pytest.mark.parametrize("template", RULES)
def test_the_same_rule_with_since_changes_no_result_nor_its_later_repair(template):
    for seed in SEEDS[::4]:
        rng = Random(f"{seed} {template}")
        rules, _, life = lives(rng, template, template)
        life = [step for step in life if step[0] != "redefine"]
        position = rng.randrange(1, len(life))
        since = rng.choice([event["t"] for step in life if step[0] == "store_batch" for _, event in step[1]])
        with_since = [*life[:position], ("redefine", "r", None, since), *life[position:]]
        # `since` reads the past against today's zones, so those must not change.
        assert (
            lived(rules, with_since, changing_zones=False).results()
            == lived(rules, life, changing_zones=False).results()
        ), f"seed {seed}"


@pytest.mark.parametrize("text", ["(A a) PER k", "ORDER(A a, B b) PER k WITHIN 5 s", "(A a) PER k EPISODE GAP 2 s"])
@pytest.mark.parametrize("operation", [("retry", 0), ("redefine", "r", None, 0)])
def test_an_event_counts_that_comes_while_its_rule_catches_up_and_is_already_passed(text, operation):
    def event(kind, time, key):
        return {"type": kind, "t": time, "attrs": {"k": key}}

    past = ("store_batch", [(n + 1, event("A", 10 * n, 1)) for n in range(40)])
    late = ("store_batch", [(100, event("A", 15, 2)), (101, event("B", 16, 2))])
    life = [past, ("save",), operation, ("repair", 0), ("repair", 0), late, ("store_batch", [], 1000)]
    results = lived(Rules(f"RULE r EVENT {text}"), life, changing_zones=False).results()
    assert sum(100 in event_ids for _, _, event_ids, _ in results) == 1


def test_a_quiet_that_begins_at_the_instant_of_a_change_holds_for_the_rest_of_that_instant():
    first, second = (("store_batch", [(n, {"type": "A", "t": 5, "attrs": {"k": 1}})]) for n in (1, 2))
    life = [first, ("redefine", "r"), second, ("store_batch", [], 60)]
    assert [result[2] for result in lived(Rules("RULE r EVENT (A a) PER k QUIET 2 s"), life).results()] == [[1]]


@pytest.mark.parametrize("between", [[], [("repair",)]], ids=["while it catches up", "afterwards"])
def test_a_quiet_that_the_new_version_begins_at_that_instant_silences_the_old_one(between):
    """The late event gives the first B a match of the new version, and leaves the other A to the second B."""
    rules = Rules("RULE r EVENT ORDER(A a, B b) WITHIN 12 s POLICY CHRONICLE QUIET 5 s")
    events = [
        (n, {"type": kind, "t": time}) for n, (kind, time) in enumerate(zip("ABBA", [8, 9, 9, 1], strict=True), 1)
    ]
    life = [
        ("store_batch", events[:3]),
        ("redefine", "r"),
        *between,
        ("store_batch", events[3:]),
        ("store_batch", [], 60),
    ]
    assert [result[2] for result in lived(rules, life).results()] == [[4, 2]]


def test_an_episode_that_opens_in_the_instant_of_a_change_with_since_stays_one():
    rules = Rules("RULE r EVENT (A a) PER k EPISODE GAP 9 s REPORT START, END")
    first, second = (("store_batch", [(n, {"type": "A", "t": 12, "attrs": {"k": 1}})]) for n in (1, 2))
    life = [first, ("redefine", "r", None, 0), ("repair",), second, ("store_batch", [], 60)]
    assert [result[2] for result in lived(rules, life).results()] == [[1], [1, 2]]


def test_a_rule_is_repaired_alike_after_one_that_read_the_same_events_was_replaced():
    """Only the other needs snapshots of each key. A replay from before its change must not look for this one's."""
    rules = Rules("""
        RULE r EVENT !((A a) && (A b)) || (B c) PER k WHERE PREV(c PER v).k = c.k WITHIN 5 s
        RULE other EVENT (A t) || (B t) PER k PATTERN (x y) GAP 3 s""")
    events = [{"type": "A", "t": t, "attrs": {"k": k, "v": 1}} for t, k in [(23, 2), (25, 1), (29, 1), (32, 1)]]
    first, *rest = (("store_batch", [numbered]) for numbered in enumerate(events, 1))
    life = [first, ("redefine", "other"), *rest, ("correct", 4, None), ("store_batch", [], 90)]
    assert lived(rules, life).results() == calm(rules, life)


def test_a_pattern_that_is_changed_to_no_effect_finds_the_same_matches():
    """A WITHIN that no feed reaches makes a different transition, which has to take over the rows."""
    for seed in SEEDS[::2]:
        rng = Random(seed)
        template = rng.choice([rule for rule in RULES if "PATTERN" in rule and "GAP" in rule])
        text = f"RULE r EVENT {template.format(rng.randint(2, 9), rng.randint(2, 4))}"
        rules, life = Rules(f"{text}\n{USER}"), []
        *steps, last = disorderly(rng, random_feed(rng))
        for days, step in enumerate(steps, 1):
            life += [step, ("redefine", "r", f"{text} WITHIN {days} days")] if rng.random() < 0.15 else [step]
        assert lived(rules, [*life, last]).results() == calm(rules, [*life, last]), f"seed {seed}"


def stored(number, time, key, **attrs):
    return "store_batch", [(number, {"t": time, "type": "T", "attrs": {"k": key, **attrs}})]


def test_a_retired_version_is_never_replayed_without_the_rule_that_it_used():
    rules = Rules("RULE r EVENT (T t) PER k\nRULE s EVENT ORDER(r m, r n) PER k WITHIN 9 s")
    life = [stored(1, 28, 2), stored(2, 42, 1), ("redefine", "s"), stored(3, 58, 1), stored(4, 27, 2), ("repair",)]
    life += [stored(5, 54, 1), ("crash",), ("store_batch", [], 109)]
    assert lived(rules, life).results() == calm(rules, life)


def test_a_recompute_reaches_the_matches_of_an_earlier_version_of_a_rule_that_uses_it():
    rules = Rules("RULE r EVENT (T t) PER k WHERE t.v > 1\nRULE s EVENT (r m) PER k")
    life = [stored(1, 10, 1, v=2), stored(2, 20, 1, v=9), ("redefine", "s"), stored(3, 30, 1, v=9)]
    life += [
        ("redefine", "r", "RULE r EVENT (T t) PER k WHERE t.v > 5"),
        ("recompute", "r", 0),
        ("store_batch", [], 99),
    ]
    assert [event_ids for _, _, event_ids, _ in lived(rules, life).results()] == [[2], [3]] * 2


def test_a_retired_version_is_never_replayed_without_the_one_with_since_that_took_its_episodes():
    rules = Rules("""RULE r EVENT ORDER(T a, T b) PER k WITHIN 9 s POLICY CHRONICLE EPISODE GAP 4 s
                     RULE u EVENT ORDER(r x, T c) PER k WITHIN 5 s POLICY CHRONICLE""")
    life = [stored(3, 3, 2), ("redefine", "r", None, -3), stored(7, 8, 1), stored(2, 0, 2), ("repair",)]
    life += [stored(10, 25, 1), stored(9, 23, 1), ("crash",), ("store_batch", [], 999)]
    assert lived(rules, life).results() == calm(rules, life)

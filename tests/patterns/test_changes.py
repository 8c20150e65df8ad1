"""A new version of a PATTERN goes on from where the one before stood."""

import gc

import pytest

from cepdb.engine import Limits
from cepdb.engine.operators.pattern.table import Frontier
from tests.engine.simulation import Rules, Simulation, micros, zones_of
from tests.patterns.words import rule


def lived(first, *steps, limits=Limits()):  # noqa: B008
    """A step is a new version, a time for the clock, a second with the letters from then on, or a method."""
    simulation, number = Simulation(Rules(f"RULE r {first}"), zones_of([]), limits), 0
    for step in (*steps, 100_000):
        if callable(step):
            step(simulation)
        elif type(step) is str:
            simulation.redefine("r", f"RULE r {step}")
        elif type(step) is int:
            simulation.store_batch([], step)
        else:
            rows = [{"type": "T", "t": t, "attrs": {"k": 1, "v": v}} for t, v in enumerate(step[1], step[0])]
            simulation.store_batch(list(enumerate(rows, number + 1)))
            number += len(rows)
        simulation.repair()
    return simulation


def found(*steps, **options):
    return [event_ids for _, _, event_ids, _ in lived(*steps, **options).results()]


def restart(simulation):
    simulation.save()
    simulation.crash()


BLOCKED = "a x* d | b c"
CHANGES = {
    "withheld": ([rule(BLOCKED), (0, "abcbc"), 900, rule(BLOCKED, "WITHIN 1 min"), (901, "dd")], [[2, 3], [4, 5]]),
    "shorter": ([rule("a+", "WITHIN 1 h"), (0, "aaaaa"), 900, rule("a+", "WITHIN 2 s")], [[1, 2, 3], [4, 5]]),
    "longer": ([rule("a b+", "WITHIN 1 min"), (0, "abb"), 900, rule("a b+", "WITHIN 1 h")], [[1, 2, 3]]),
    "used rows": ([rule("a{2}"), (0, "aaa"), rule("a{3}"), (3, "aa")], [[1, 2], [3, 4, 5]]),
    "same instant": ([rule("a{2}"), (0, "a"), rule("a{3}"), (0, "aaaa")], [[1, 2], [3, 4, 5]]),
    "twice": ([rule("a{5}"), (0, "aaa"), rule("a{4}"), rule("a{2}"), restart, (3, "a")], [[1, 2], [3, 4]]),
    "gap": ([rule("a+ d"), (0, "aa"), (50, "a"), rule("a+ $", "GAP 9 s"), (55, "a")], [[1, 2], [3, 4]]),
    "where": ([rule("a{2}"), (0, "aaa"), rule("a{3}", "WHERE t.v != 'b'"), (3, "aba")], [[1, 2], [3, 4, 6]]),
    "adds ^": ([rule("d"), (0, "bb"), 5, rule("^ a"), (9, "a")], []),
    "adds PREV": ([rule("a d"), (0, "cba"), rule("a x", ", x AS PREV(t, 3).v = 'c'"), (3, "b")], [[3, 4]]),
    "retention": ([rule("^ a"), (0, "b"), 5, (6, "a"), 9, lambda s: s.prune(3), rule("^ a b?"), (20, "b")], []),
    "late": ([rule("a{2}"), (0, "a"), (5, "a"), 7, rule("a b"), (9, "b"), (2, "a")], [[1, 4], [2, 3]]),
}


@pytest.mark.parametrize(("steps", "expected"), CHANGES.values(), ids=CHANGES)
def test_no_match_is_lost_and_no_row_is_matched_again(steps, expected):
    assert found(*steps) == expected


def test_what_is_overdue_is_decided_just_after_the_change():
    assert [ended for _, ended, _, _ in lived(*CHANGES["shorter"][0]).results()] == [micros(900) + 1] * 2


def test_a_restart_does_not_charge_an_attempts_steps_again():
    cdl = rule("a x+ y+? z", ", z AS t.v = 'z' AND COUNT(x) > COUNT(y) WITHIN 1 h")
    steps = (0, "a" + "b" * 19), restart, (20, "z")
    assert found(cdl, *steps, limits=Limits(steps=300)) == found(cdl, *steps[::2]) == [list(range(1, 22))]


def test_a_repair_leaves_no_automaton_behind():
    def alive():
        gc.collect()
        return sum(type(thing) is Frontier for thing in gc.get_objects())

    before = alive()
    assert found(rule("a b+ c", "WITHIN 1 min"), (0, "ab"), (3, "bc"), (2, "b")) == [[1, 2, 5, 3, 4]]
    assert alive() <= before

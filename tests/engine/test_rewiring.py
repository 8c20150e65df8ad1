"""Changing some rules leaves the tokens of the others where they are."""

import hashlib

from cepdb.engine.run import checkpoint
from cepdb.engine.run.grouping import group
from tests.engine.simulation import Rules, Simulation, zones_of
from tests.reference.generate import ZONES

RULES = """
    RULE unanswered EVENT ORDER(A a, !(B b)) PER k WITHIN 10 s
    RULE unmet EVENT ORDER(A a, !(C c)) PER v WITHIN 10 s
    RULE near EVENT NEAR(A a, ZONE z, 10 km)
"""


def test_the_rules_that_stay_are_neither_loaded_nor_saved_and_the_others_leave_nothing_running():
    simulation = Simulation(rules := Rules(RULES), zones_of(ZONES))
    engine = simulation.engine
    simulation.store_batch([(1, {"type": "A", "t": 0, "attrs": {"k": 1, "v": 2}})])
    simulation.save()
    partition = engine.families[0].home[1]
    checkpoint.carry_over(engine, rules.graph, rules.versions[:2])
    assert (engine.families[0].home[1] is partition, checkpoint.changed_pages(engine)) == (True, {})

    checkpoint.carry_over(engine, rules.graph, rules.versions[:1])
    assert [list(pages) for pages in checkpoint.changed_pages(engine).values()] == [[]]
    assert (engine.reads["A"], set(engine.keyed_by)) == ({"k"}, {"A", "B"})
    simulation.store_batch([(2, {"type": "A", "t": 20, "attrs": {"k": 1, "v": 2}, "geom": "POINT(11.91 57.7)"})])
    assert [result[0] for result in simulation.results()] == ["unanswered"]


def test_rules_that_only_their_windows_keep_apart_have_the_bucket_that_format_1_saved_them_in():
    rules = Rules("RULE aa EVENT ORDER(A a, B b) WITHIN 10 s\nRULE bb EVENT ORDER(A a, C c)")
    assert [kin.bucket_of(()) for kin in group(rules.graph, rules.versions)] == [hashlib.md5(b"AA").digest()[0]] * 2

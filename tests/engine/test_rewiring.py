"""Changing some rules leaves the tokens of the others where they are."""

from cepdb.engine.run import checkpoint
from tests.engine.simulation import Rules, Simulation, zones_of
from tests.reference.generate import ZONES
from tests.sieving import sieves  # noqa: F401

RULES = """
    RULE unanswered EVENT ORDER(A a, !(B b)) PER k WITHIN 10 s
    RULE unmet EVENT ORDER(A a, !(C c)) PER v WITHIN 10 s
    RULE near EVENT NEAR(A a, ZONE z, 10 km)
"""


def test_the_rules_that_stay_are_neither_loaded_nor_saved_and_the_others_leave_nothing_running():
    simulation = Simulation(rules := Rules(RULES), zones_of(ZONES))
    engine, versions = simulation.engine, simulation.engine.versions
    simulation.store_batch([(1, {"type": "A", "t": 0, "attrs": {"k": 1, "v": 2}})])
    simulation.save()
    partition = engine.families[0].home[1]
    engine.rewire(rules.graph, versions[:1], [])
    stale, rows = checkpoint.changes(engine)
    assert (engine.families[0].home[1] is partition, stale, list(rows)) == (True, [], [])

    assert (engine.reads["A"], set(engine.keyed_by)) == ({"k"}, {"A", "B"})
    simulation.store_batch([(2, {"type": "A", "t": 20, "attrs": {"k": 1, "v": 2}, "geom": "POINT(11.91 57.7)"})])
    assert [result[0] for result in simulation.results()] == ["unanswered"]

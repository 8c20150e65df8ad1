"""Saved tokens name their places by id, so a rule must go on compiling to the nodes that a release stored."""

from tests.released.folders import read
from tests.released.nets import net_of


def test_rules_compile_to_the_same_nodes_and_arcs(release):
    for rule in read(release / "nets.json.gz"):
        assert net_of(rule["text"], rule["name"], rule["timezone"]) == rule["net"], rule["text"]

"""The members that the console finds are those that the worker's aggregates were made of."""

from random import Random

import pytest
from shapely import box

from cepdb.worker import drain
from tests.console.asking import ask
from tests.console.scenes import emit

RULES = {
    "plain": "EVENT (P p) AMONG (P q PER id WITHIN 3 min IF q.v > p.v)",
    "linked": "EVENT (P p) PER id AMONG (P q PER id WITHIN 5 min LINKED 3 km)",
    "zoned": "EVENT INSIDE(P p, ZONE z) AMONG (P q PER id WITHIN 5 min IF INSIDE(q, z))",
    "fenced": "EVENT ENTER(P p, ZONE z) PER id AMONG (P q PER id WITHIN 5 min IF INSIDE(q, z))",
    "cleaned": "EVENT (P p) IGNORE (P x IF x.v = 2) AMONG (P q PER id WITHIN 4 min)",
    "of another rule": "EVENT (P p) AMONG (high q PER id WITHIN 4 min)",
    "on another rule": "EVENT (high p) AMONG (P q PER id WITHIN 4 min)",
}


@pytest.mark.parametrize("rule", RULES)
def test_a_match_has_the_members_that_it_listed(serve, client, dsn, rule):
    client.define_zone("west", box(4.0, 52.0, 4.06, 52.1))
    client.define_zone("east", box(4.04, 52.0, 4.1, 52.1))
    client.define_rule("high", "EVENT (P p) AMONG (P q PER id WITHIN 1 min) WHERE p.v > 1 RETURN p.id AS id")
    client.define_rule("r", f"{RULES[rule]} WHERE COUNT(q) > 0 RETURN LIST(q.id) AS ids")
    random = Random(1)
    for step in range(12):
        emit(client, "P", step // 2, 4 + random.random() / 10, 52.05, id=random.randrange(5), v=random.randrange(4))
    drain(dsn)
    url, matches = serve(dsn), client.composite_events("r")

    def members(match):
        return [[member["key"] for member in group["members"]] for group in ask(url, "groups", id=match.id)]

    assert matches
    assert list(map(members, matches)) == [[[[["id", str(n)]] for n in match.attrs["ids"]]] for match in matches]


def test_each_among_has_its_group_and_the_event_that_ends_an_episode_has_none(serve, client, dsn):
    amongs = "AMONG (P q PER id WITHIN 9 min) AMONG (DOOR d PER site, bay WITHIN 9 min)"
    client.define_rule("r", f"EVENT (P p) {amongs} WHERE p.v < COUNT(q) + COUNT(d) EPISODE UNTIL (P u IF u.v = 9)")
    emit(client, "DOOR", 0, 4, 52, site="north", bay=5)
    emit(client, "P", 1, 4, 52, id=1, v=0)
    emit(client, "P", 2, 4, 52, id=2, v=9)
    drain(dsn)
    found = [(group["variable"], [m["key"] for m in group["members"]]) for group in ask(serve(dsn), "groups", id=1)]
    assert found == [("q", [[["id", "1"]]]), ("d", [[["bay", "5"], ["site", "north"]]])]

"""A distance join finds the same matches a batch at a time as it does an event at a time."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest
import shapely

from cepdb import Event, detect
from cepdb.engine.operators.join import pairing
from cepdb.warnings.equal_times import EqualTimes

RULES = """
RULE apart EVENT NEAR(P a, P b, 300 m) WHERE a.id != b.id WITHIN 40 s;
RULE two_types EVENT ORDER(P a, Q b) WHERE DISTANCE(a, b) < 500 AND a.id != b.other AND a.v > 1 WITHIN 2 min;
RULE consuming EVENT ORDER(Q a, P b) WHERE NEAR(a, b, 250 m) POLICY CHRONICLE;
RULE blocked EVENT ORDER(P a, !(Q x), P b) WHERE NEAR(a, b, 400 m) AND x.id = a.id WITHIN 90 s;
RULE three EVENT ORDER(P a, Q b, P c) WHERE NEAR(a, c, 300 m) AND NEAR(b, c, 600 m) WITHIN 1 min;
RULE same_spot EVENT INTERSECTS(P a, Q b) WITHIN 3 min;
RULE of_matches EVENT ORDER(APART m, Q b) WHERE NEAR(m, b, 200 m) WITHIN 30 s;
"""
IDS = [1, 1.0, "1", 2, "two", True, None, [1], {"a": 1}]
PLACES = {
    "city": (False, lambda rng: (10 + rng.uniform(0, 0.06), 50 + rng.uniform(0, 0.04))),
    "antimeridian": (False, lambda rng: (rng.uniform(-0.02, 0.02) % 360 - 180, rng.uniform(-0.02, 0.02))),
    "pole": (False, lambda rng: (rng.uniform(-180, 180), 90 - rng.uniform(0, 0.04))),
    "floor": (True, lambda rng: (rng.uniform(-2000, 2000), rng.uniform(-2000, 2000))),
}


def feed(rng, place):
    at, spots = datetime(2024, 1, 1, tzinfo=UTC), [place(rng) for _ in range(400)]
    for n in range(900):
        at += timedelta(seconds=rng.choice([0, 0, 1, 1, 2]))
        geom = shapely.Point(rng.choice(spots)) if rng.random() < 0.97 else None
        if n == 500:  # This and the next batch are left to the grid.
            geom = shapely.MultiPoint(spots[:2])
        yield Event(rng.choice("PPQ"), at, {"id": rng.choice(IDS), "other": rng.choice(IDS), "v": n % 4}, geom)


@pytest.mark.parametrize("where", PLACES)
def test_batches_find_what_single_events_do(where, monkeypatch):
    plane, place = PLACES[where]
    events, joined = list(feed(Random(where), place)), []
    join = pairing.pairs_near
    monkeypatch.setattr(pairing, "pairs_near", lambda *args: joined.append(join(*args)) or joined[-1])
    # The warning of equal times runs the rules again, in one batch whatever `batch_size` is.
    monkeypatch.setattr(EqualTimes, "watch", lambda self, events: None)

    one_by_one = detect(RULES, events, plane=plane, batch_size=1)
    assert not joined
    assert detect(RULES, events, plane=plane, batch_size=450) == one_by_one
    assert any(pairs is not None for pairs in joined)
    assert len({match.rule for match in one_by_one}) == RULES.count("RULE")

"""CROSSING, the order of travel, and fences that look only at their own tenant's zones."""

from dataclasses import replace
from random import Random

import pytest
import shapely

import cepdb
from cepdb.engine import Mark, Zones
from tests.engine.simulation import SPACE, Rules, Simulation, zones_of
from tests.reference.feed import instant
from tests.reference.generate import ZONES, random_feed
from tests.sieving import force, sieves  # noqa: F401

METRES = 111_319.49


def drive(*longitudes):
    return [("PING", instant(100 * n), {"van": 1}, f"POINT({x} 0)") for n, x in enumerate(longitudes)]


@pytest.mark.parametrize(
    ("fence", "way", "seconds", "east"),
    [
        ("ENTER(PING p, ZONE z)", (0, 0.0125), 80, 0.01),
        ("EXIT(PING p, ZONE z)", (0.015, 0.035), 25, 0.02),
        ("CROSS(PING p, ZONE z)", (0.04, 0), 50, 0.02),
        (f"ENTER(PING p, ZONE z RADIUS {METRES / 200} m)", (0, 0.01), 50, 0.005),
        ("ENTER(PING p, ZONE z)", (0.015,), None, None),
        ("EXIT(PING p, ZONE z, 300 m)", (0.015, 0.021, 0.04), None, None),
    ],
)
def test_a_crossing_is_where_and_when_the_line_met_the_border(fence, way, seconds, east):
    rule = f"EVENT {fence} PER van RETURN CLOCK(CROSSING(p)) AS seconds, LON(CROSSING(p)) AS east"
    [match] = cepdb.detect(rule, drive(*way), zones=[("z", shapely.box(0.01, -0.01, 0.02, 0.01), {})])
    assert match.attrs == {
        "van": 1,
        "seconds": seconds and pytest.approx(seconds, 1e-4),
        "east": east and pytest.approx(east, 1e-4),
    }


@pytest.mark.parametrize(("start", "order"), [(0, ["west", "east"]), (1, ["east", "west"])])
def test_zones_are_entered_and_left_in_the_order_of_travel_from_the_very_last_report(start, order):
    zones = [("west", shapely.box(0.1, -1, 0.6, 1), {}), ("east", shapely.box(0.4, -1, 0.9, 1), {})]
    way = drive(1 - start, 1 - start, start, start, 0.5, 0.5, 1 - start)
    found = cepdb.detect(
        "EVENT ENTER(PING p, ZONE z) || EXIT(PING p, ZONE z) PER van RETURN z.name AS z", way, zones=zones
    )
    assert [match.attrs["z"] for match in found] == order * 2


def test_that_order_does_not_depend_on_the_batches_or_on_a_sieve(monkeypatch):
    """Vans jump about a square, of which two zones cover the west and the south."""
    shapes = {"west": shapely.box(0, 0, 0.6, 1), "south": shapely.box(0, 0, 1, 0.6)}
    zones, rng = [{"name": name, "geom": shape.wkt} for name, shape in shapes.items()], Random(0)
    places = [f"POINT({rng.random()} {rng.random()})" for _ in range(600)]
    events = [(n, {"type": "A", "t": n, "attrs": {"k": n % 3}, "geom": place}) for n, place in enumerate(places, 1)]

    def results(switch, size):
        force(monkeypatch, switch)
        simulation = Simulation(Rules("RULE r EVENT ENTER(A p, ZONE z) || EXIT(A p, ZONE z) PER k"), zones_of(zones))
        for start in range(0, len(events), size):
            simulation.store_batch(events[start : start + size])
        return [(match.ended, match.parts) for match in simulation.store.matches.values()]

    expected = results("off", 600)
    assert len(expected) > 300
    assert [results("on", size) for size in (1, 7, 600)] == [expected] * 3


@pytest.mark.parametrize(
    "pattern", ["ENTER(A a, ZONE z) || EXIT(A a, ZONE z)", "CROSS(A a, ZONE z)", "INSIDE(A a, ZONE z)"]
)
def test_narrowing_by_tenant_changes_no_result_even_when_a_zone_changes_hands_or_the_test_is_dropped(pattern):
    def results(test, feed):
        yard, dock, gate = (replace(z, attrs={"k": 1 + z.id % 2}) for z in zones_of(ZONES).versions.values())
        sold = [replace(z, version=10 + z.id, attrs={"k": 3 - z.attrs["k"]}, created=Mark(9)) for z in (yard, dock)]
        zones = Zones(SPACE, [replace(yard, retired=Mark(9)), replace(dock, retired=Mark(9)), gate, *sold])
        simulation = Simulation(Rules(f"RULE r EVENT {pattern} PER k WHERE {test}"), zones)
        events = [(n, event | {"type": "A", "t": n}) for n, event in enumerate(feed.events, 1)]
        simulation.store_batch(events[:14], 14.5)
        simulation.redefine("r", f"RULE r EVENT {pattern} PER k")
        simulation.store_batch(events[14:], 100)
        simulation.repair()
        return sorted((match.ended, match.parts) for match in simulation.store.matches.values())

    found = [(results("z.k = a.k", f), results("z.k = a.k + 0", f)) for f in map(random_feed, map(Random, range(25)))]
    assert [narrowed for narrowed, _ in found] == [whole for _, whole in found]
    assert any(narrowed for narrowed, _ in found)


@pytest.mark.parametrize("test", ["INSIDE(q, z)", "NEAR(q, a, 400 m)", "q.v = a.v"])
def test_a_large_fleet_is_found_through_an_index_also_after_a_zone_has_moved(test):
    rng = Random(0)
    events = [event for _ in range(15) for event in random_feed(rng).events]
    events = [
        (n, e | {"type": "A", "t": n, "attrs": e["attrs"] | {"k": rng.randrange(40)}}) for n, e in enumerate(events, 1)
    ]

    def groups(condition):
        yard, dock, gate = zones_of(ZONES).versions.values()
        moved = replace(gate, version=4, id=yard.id, name=yard.name, created=Mark(120))
        rule = f"RULE r EVENT INSIDE(A a, ZONE z) AMONG (A q PER k WITHIN 50 s IF {condition}) RETURN LIST(q.k) AS v"
        simulation = Simulation(Rules(rule), Zones(SPACE, [replace(yard, retired=moved.created), moved, dock]))
        for start in range(0, len(events), 50):
            simulation.store_batch(events[start : start + 50])
        return [match.attrs["v"] for match in simulation.store.matches.values()]

    assert (found := groups(test)) == groups(f"COALESCE({test})")
    assert max(map(len, found)) > 5

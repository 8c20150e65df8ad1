"""Where events tie or clauses meet, the engine and the brute force both give what docs/language.md says."""

import pytest

from tests.reference.feed import Feed
from tests.reference.rules import brute_force
from tests.reference.runs import in_memory

ZONES = [
    {"name": "yard", "geom": "POLYGON((0 0, 2 0, 2 1, 0 1, 0 0))"},
    {"name": "dock", "geom": "POLYGON((1 0, 3 0, 3 1, 1 1, 1 0))"},
]
YARD, BOTH, DOCK = "POINT(0.5 0.5)", "POINT(1.5 0.5)", "POINT(2.5 0.5)"


def event(kind, time, geom=None, **attrs):
    return {"type": kind, "t": time, "geom": geom, "attrs": {"k": 1, **attrs}}


@pytest.fixture(params=[brute_force, in_memory])
def run(request):
    """Gives the matches of the rule `r`, which may use those written after it."""

    def matches(pattern, *events):
        found = request.param(f"RULE r EVENT {pattern}", Feed(list(events), ZONES, 100))
        return sorted((match for match in found if match.rule == "r"), key=lambda match: (match.ended, match.events))

    return matches


def when(matches):
    return [(match.ended, match.events) for match in matches]


@pytest.mark.parametrize("places", [(YARD, DOCK), (DOCK, YARD)])
def test_quiet_goes_by_all_the_zones_of_a_cumulative_match(run, places):
    rule = "ORDER(INSIDE(A a, ZONE z), B b) WITHIN 1 min POLICY CUMULATIVE QUIET 1 h"
    events = event("A", 0, YARD), event("B", 1), event("A", 2, places[0]), event("A", 3, places[1]), event("B", 4)
    assert when(run(rule, *events)) == [(1, (0, 1)), (4, (2, 3, 4))]


@pytest.mark.parametrize(
    ("length", "test", "first", "second"),
    [
        ("SUM(a.v)", "TRUE", 13, 13),
        ("SUM(a.v) + 1", "TRUE", 14, 14),
        ("SUM(a.v) * 2", "TRUE", 18, 18),  # 15 s has passed by then.
        ("9 - SUM(a.v)", "TRUE", 12, 18),
        ("CASE WHEN COUNT(a) = 1 THEN 5 END", "TRUE", 13, 16),
        ("COUNT(a) * 5", "COUNT(a) = 1", 13, 16),
    ],
)
def test_a_deadline_is_computed_anew_when_a_group_loses_events(run, length, test, first, second):
    rule = f"ORDER((A a)+, B b, !(C c) FOR {length}) WHERE {test} WITHIN 8 s POLICY CHRONICLE"
    events = event("A", 4, v=5), event("B", 8), event("A", 9, v=2), event("B", 11)
    assert when(run(rule, *events)) == [(first, (0, 1)), (second, (2, 3))]


def test_a_deadline_that_had_passed_is_blocked_until_the_instant_to_which_it_moves(run):
    rule = "ORDER((A a)+, B b, !(C c) FOR SUM(a.v) * 2) WHERE c.v = b.v WITHIN 8 s POLICY CHRONICLE"
    events = event("A", 4, v=5), event("B", 8, v=1), event("A", 9, v=2), event("B", 11, v=2), event("C", 17, v=2)
    assert when(run(rule, *events)) == [(18, (0, 1))]


def test_under_recent_a_zone_event_is_replaced_though_its_successor_comes_of_a_member(run):
    (match,) = run(
        "INSIDE(A a, ZONE z) && (A b) && !C WITHIN 2 s POLICY RECENT", event("A", 0, YARD), event("A", 1, YARD)
    )
    assert sorted(match.parts) == [("a", 1, "yard"), ("b", 0, None)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ENTER(A {0}, {0}.v > 5)", "ENTER(A {0}, 8 < {0}.v)"),
        ("ENTER(A {0}, {0}.v > 2 * 4)", "ENTER(A {0}, {0}.v >= 9)"),
        ("ENTER(A {0}, {0}.k > 0)", "ENTER(A {0}, {0}.v > 0)"),
        ("ENTER(A {0}, ZONE z)", "ENTER(A {0} IF {0}.v > 1, ZONE z)"),
        ("ENTER(A {0}, ZONE z, 30 m)", "ENTER(A {0}, ZONE z, 1 km)"),
        ("ENTER(A {0}, ZONE z RADIUS 5 m, 1 km)", "ENTER(A {0}, ZONE z RADIUS 9 m)"),
        ("DWELL(A {0}, ZONE z, 0 s GAP 2 s)", "DWELL(A {0}, ZONE z, 0 s GAP {0}.v * 3 s)"),
        ("INSIDE(A {0}, ZONE z)", "NEAR(A {0}, ZONE z, 5 m)"),
        ("NEAR(A {0}, ZONE z, 5 m)", "NEAR(A {0}, ZONE z, 40 m)"),
    ],
)
def test_fences_of_one_kind_at_one_report_go_by_what_defines_them(run, first, second):
    first, second, report = first.format("a"), second.format("b"), event("A", 0, YARD, v=9)
    assert when(run(f"ORDER({first}, {second}) PER k", report)) == [(0, (0,))]
    assert when(run(f"ORDER({second}, {first}) PER k", report)) == []


@pytest.mark.parametrize("tests", [("PREV(a) IS NULL", "TRUE"), ("TRUE", "PREV(a) IS NULL")])
def test_the_matches_of_one_fence_event_go_by_their_rules_names_whatever_the_rules_share(run, tests):
    used = "RULE x EVENT ENTER(A a, ZONE z) PER k WHERE {} RULE y EVENT ENTER(A a, ZONE z) PER k WHERE {}"
    assert when(run("ORDER(X p, Y q) " + used.format(*tests), event("A", 0, YARD))) == [(0, (0,))]


@pytest.mark.parametrize("other", ["!(A b)", "!(A b || B c)", "ORDER(A b, !C)"])
def test_of_two_sides_that_end_on_one_event_the_first_gives_the_variables(run, other):
    for pattern, variable in ((f"!(A a) || {other}", "a"), (f"{other} || !(A a)", "b")):
        (match,) = run(f"{pattern} PER k WITHIN 5 s WHERE a.v > 0", event("A", 0, v=1))
        assert match.parts == ((variable, 0, None),)


def test_a_silence_that_awaits_a_rule_ends_after_one_that_awaits_stored_events(run):
    rules = "!(X x) || !(A a) PER k WITHIN 5 s QUIET 1 min RULE x EVENT (B b) PER k"
    assert when(run(rules, event("B", 0), event("A", 0))) == [(5, (1,))]


@pytest.mark.parametrize(
    ("clause", "zones"),
    [
        ("", [["dock"], ["yard"]]),
        ("QUIET 1 h", [["dock"], ["yard"]]),
        ("POLICY RECENT", [["dock"]]),
        ("POLICY CHRONICLE", [["dock"]]),
        ("POLICY CUMULATIVE", [["dock", "yard"]]),
    ],
)
def test_several_events_that_lie_in_two_zones_match_in_each(run, clause, zones):
    found = run(f"INSIDE(ORDER(A a, B b), ZONE z) WITHIN 5 s {clause}", event("A", 0, BOTH), event("B", 1, BOTH))
    assert [sorted({zone for _, _, zone in match.parts}) for match in found] == zones


def test_a_match_collects_the_shapes_of_two_matches_that_begin_with_one_event(run):
    used = "RULE x EVENT ORDER(A a, B b) SHAPE a RULE y EVENT ORDER(A a, B b) SHAPE b"
    (match,) = run(f"(X p) && (Y q) {used}", event("A", 0, YARD), event("B", 1, DOCK))
    assert (match.events, sorted(point.wkt for point in match.geom.geoms)) == (
        (0, 1),
        ["POINT (0.5 0.5)", "POINT (2.5 0.5)"],
    )


def test_two_sides_whose_deadlines_count_from_different_events_give_one_match(run):
    (match,) = run("ORDER(A a, B b, !C FOR 2 s) || ORDER(A p, B q, !C) WITHIN 3 s", event("A", 0), event("B", 1))
    assert (match.ended, sorted(match.parts)) == (3, [("p", 0, None), ("q", 1, None)])


def test_under_recent_a_time_is_one_key_in_any_offset(run):
    times = "2024-01-01T02:00:00+02:00", "2024-01-01T00:00:00+00:00"
    events = [event(kind, n, due=times[n % 2]) for n, kind in enumerate("AABB")]
    assert when(run("ORDER(A a, B b) WHERE a.due = b.due POLICY RECENT", *events)) == [(2, (1, 2))]

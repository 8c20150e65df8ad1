import pytest
from shapely import box

import cepdb
from cepdb.worker import drain
from tests.explaining.feed import at, store

K = {"k": 1}


def timeline(client, cdl, key=1, **period):
    client.define_rule("r", cdl)
    steps = client.why("r", key, **period)
    return [((step.at - at(0)).total_seconds(), step.what, step.event_ids) for step in steps if step.what != "note"]


def told(client, what, key=1, rule="r"):
    return [step.text for step in client.why(rule, key) if step.what == what]


def test_it_tells_what_failed_was_blocked_matched_and_consumed(client):
    store(
        client,
        ("A", 0, {"k": 1, "v": 3}),
        ("A", 1, {"k": 1, "v": 9}),
        ("A", 2, {"k": 2, "v": 9}),
        ("C", 3, K),
        ("B", 4, {"k": 1, "v": 1}),
        ("A", 5, {"k": 1, "v": 7}),
        ("B", 6, {"k": 1, "v": 2}),
        ("B", 7, {"k": 1, "v": 8}),
        ("C", 8, K),
    )
    cdl = "EVENT ORDER(A x, !C, B y) WHERE x.v > 5 AND y.v > x.v PER k WITHIN 10 s POLICY CHRONICLE"
    assert timeline(client, cdl) == [
        (0, "failed", [1]),
        (1, "held", [2]),
        (3, "blocked", [2, 4]),
        (4, "unmatched", [5]),
        (5, "held", [6]),
        (6, "failed", [6, 7]),
        (7, "matched", [6, 8]),
        (7, "consumed", [6, 8]),
        (8, "harmless", [9]),
    ]
    assert told(client, "failed") == [
        "A #1 fails the test x.v > 5: x.v is 3.",
        "A #6 and B #7 fail the test y.v > x.v: y.v is 2 and x.v is 7.",
    ]
    assert told(client, "blocked") == ["A #2, held as x, is blocked by C #4."]
    assert told(client, "matched")[0].startswith("The rule matches: x is A #6; y is B #8.")


def test_a_token_expires_when_its_window_ends_and_is_not_replaced_after_that(client):
    store(client, ("A", 0, K), ("A", 1, K), ("A", 30, K))
    assert timeline(client, "EVENT (A x) && (B y) WHERE x.k = y.k WITHIN 10 s POLICY RECENT", "1") == [
        (0, "held", [1]),
        (1, "replaced", [1, 2]),
        (1, "held", [2]),
        (11, "expired", [2]),
        (30, "held", [3]),
        (30, "holding", [3]),
    ]


def test_within_is_named_where_it_is_the_cause_and_not_elsewhere(client):
    store(client, ("B", 0, K), ("A", 1, K), ("B", 31, K), ("A", 40, K), ("C", 41, K), ("B", 42, K))
    client.define_rule("r", "EVENT ORDER(A a, !C, B b) PER k WITHIN 10 s")
    assert told(client, "expired")[0].endswith(" WITHIN 10 s has run out.")
    assert [text.partition("fits it.")[2] for text in told(client, "unmatched")] == [
        "",
        " It comes 30 s after the last one held, outside WITHIN 10 s.",
        "",
    ]


def test_an_absence_is_waited_for_until_the_end_of_the_period_passes_it(client):
    store(client, ("A", 0, K))
    cdl = "EVENT ORDER(A x, !B) PER k WITHIN 10 s"
    assert timeline(client, cdl) == [(0, "held", [1]), (0, "holding", [1]), (0, "waiting", [])]
    assert timeline(client, cdl, start=at(5), end=at(20)) == [(10, "matched", [1]), (10, "expired", [1])]


def test_a_held_blocker_is_named(client):
    store(client, ("C", 0, K), ("A", 1, K))
    assert (1, "blocked", [2, 1]) in timeline(client, "EVENT ORDER(!(C c), A a) PER k WITHIN 10 s")
    assert told(client, "held") == ["C #1 is held as c."]


def test_a_track_is_told_where_it_changes_and_quiet_reaches_into_the_period(client):
    client.define_zone("Dock", box(0, 0, 1, 1))
    store(client, ("P", 0, K, 0.5, 0.5), ("P", 1, K, 2, 2), ("P", 2, K, 3, 3), ("P", 3, K, 0.5, 0.5), ("P", 4, K))
    assert timeline(client, "EVENT ENTER(P p, ZONE z) PER k QUIET 1 min", start=at(1)) == [
        (1, "tracked", [2]),
        (3, "tracked", [4]),
        (3, "silenced", [4]),
        (4, "skipped", [5]),
    ]


def test_a_failed_relation_shows_the_bearing_and_a_rule_without_a_key_shows_all(client):
    store(client, ("E2", 0, {}, 0, 0), ("E3", 1, {}, 1, 0))
    client.define_rule("r", "E4=OR(E1, NE(E2,E3)) POLICY RECENT")
    assert told(client, "failed", None) == ["E2 #1 and E3 #2 fail the test NE(E2, E3): BEARING(E2, E3) is 90.0."]
    assert "r has no key, so all its events are shown." in told(client, "note", "7")


def test_a_used_rule_with_another_key_runs_for_all_its_keys(client):
    client.define_rule("low", "EVENT (A a) PER j RETURN a.k AS k")
    store(client, ("A", 0, {"k": 1, "j": 7}), ("A", 1, {"k": 2, "j": 8}), ("B", 2, K), ("B", 3, {"k": 2, "v": 0}))
    steps = timeline(client, "EVENT ORDER(low x, B y) WHERE y.v IS NULL OR y.v > x.k PER k WITHIN 9 s")
    assert steps == [(0, "held", [1]), (2, "matched", [1, 3]), (3, "holding", [1])]


@pytest.mark.parametrize("key", [["x", 5], ["x", "5"], ["bay=5", "site=x"], ["bay=5", "x"], {"BAY": 5, "site": "x"}])
def test_a_key_of_several_attributes_goes_in_the_order_of_per_or_by_name(client, key):
    store(client, ("A", 0, {"site": "x", "bay": 5}), ("A", 1, {"site": 5, "bay": "x"}))
    assert timeline(client, "EVENT A PER site, bay", key) == [(0, "matched", [1])]


def test_a_key_that_does_not_fit_is_refused(client):
    client.define_rule("r", "EVENT A PER site, bay")
    for key in (None, "x", ["x", 5, 6], {"site": "x", "row": 1}, ["site=x", "site=y"]):
        with pytest.raises(cepdb.CepdbError, match="is site and bay: give a value for each"):
            client.why("r", key)


def test_text_finds_a_key_that_is_a_boolean_and_keeps_its_zeros(client):
    store(client, ("A", 0, {"k": True}), ("A", 1, {"k": "007"}), ("A", 2, {"k": 7}))
    assert timeline(client, "EVENT A PER k", "true") == [(0, "matched", [1])]
    assert timeline(client, "EVENT A PER k", "007") == [(1, "matched", [2])]


def test_one_event_that_fails_against_many_is_told_five_times(client):
    store(client, *[("A", n, {"v": n}) for n in range(20)], ("B", 20, {"v": -1}))
    steps = timeline(client, "EVENT ORDER(A a, B b) WHERE a.v < b.v WITHIN 1 min", None)
    assert [what for _, what, _ in steps].count("failed") == 5
    assert any(note.startswith("15 steps are left out") for note in told(client, "note", None))


def test_the_command_says_how_the_rule_stands_and_which_matches_are_stored(cli, client, dsn, db):
    store(client, ("A", 0, K))
    client.define_rule("r", "EVENT (A a) PER k")
    assert told(client, "note", 9) == [
        "Version 1 of r is pending: no worker has compiled it yet.",
        "There are no events of type A with k = 9.",
    ]
    store(client, ("A", 1, K))
    client.pause_rule("r")
    db.execute("SELECT cepdb.define_rule('bad', 'EVENT (')")
    cli("worker", "--drain", "--dsn", dsn, check=True)

    paused, _, before, after = cli("why", "r", "--key", "1", "--dsn", dsn, check=True).stdout.splitlines()
    assert "paused" in paused
    assert before.endswith("It is not in cepdb.composite_events.")
    assert after == "2024-01-01 00:00:01  matched  The rule matches: a is A #2. It is composite event 1."
    assert told(client, "note", rule="bad")[0].startswith("Version 1 of bad failed")


WARM = "EVENT (T t) PER k WHERE t.c > 8 EPISODE UNTIL (T ok IF ok.c < 6)"


def readings(client, *values):
    store(client, *(("T", second, {"k": 1, "c": c}) for second, c in enumerate(values)))


def test_it_tells_how_episodes_open_grow_and_end(client, dsn):
    client.define_rule("r", f"{WARM} GAP 1 min ONCE COUNT() >= 2 REPORT START, END")
    readings(client, 9, 5, *[9] * 30, 7, 5, 9)
    drain(dsn)
    start, end = client.composite_events()
    assert [step.text for step in client.why("r", 1) if "t.c > 8" not in step.text] == [
        "The match of T #1 opens an episode.",
        "The episode of T #1 and T #2 ends at T #2, and is not reported: it never met ONCE COUNT() >= 2.",
        "The match of T #3 opens an episode.",
        "The match of T #4 joins its episode.",
        f"The episode of T #3 and T #4 now counts, and its START is reported. It is composite event {start.id}.",
        *(f"The match of T #{number} joins its episode." for number in (5, 6, 7)),
        "25 more matches are gathered, ending with the match of T #32.",
        "T #33 fails the test ok.c < 6: ok.c is 7.",
        f"The episode of T #3, T #32 and T #34 ends at T #34, and its END is reported. It is composite event {end.id}.",
        "The match of T #35 opens an episode.",
        "The episode of T #35 is still open, with 1 match. It has not yet met ONCE COUNT() >= 2. "
        "Its deadline is 2024-01-01 00:01:34 UTC.",
    ]


@pytest.mark.parametrize(
    ("clauses", "cause"),
    [
        ("HAVING MAX(t.c) > 20", "is not reported: it fails HAVING MAX(t.c) > 20"),
        ("REPORT START", "the rule reports no END"),
    ],
)
def test_it_tells_why_an_episode_that_counted_has_no_end(client, clauses, cause):
    client.define_rule("r", f"{WARM} GAP 1 s {clauses}")
    readings(client, 9, 7, 7)
    assert told(client, "dropped") == [f"The episode of T #1 ends at its deadline, and {cause}."]


def test_an_episode_of_several_keys_is_told_with_its_latest(client, dsn):
    client.define_rule("r", "EVENT (T t) PER k EPISODE BY t.site GAP 0 s REPORT START, END")
    store(client, ("T", 0, {"k": 1}), ("T", 5, {"k": 1}), ("T", 5, {"k": 2}), ("T", 9, {"k": 2}))
    client.advance(at(10))
    drain(dsn)
    ids = [f"{match.id}." for match in client.composite_events()]
    assert [text.split()[-1] for key in (1, 2) for text in told(client, "matched", key)] == ids
    assert (len(told(client, "open", 1)), len(told(client, "note", 1))) == (0, 1)


def test_it_tells_of_the_corrections_of_the_keys_events(client):
    store(client, *[("A", second, {"k": key, "v": 40}) for second, key in enumerate([1, 1, 2, 2])], ("B", 4, K))
    client.amend(1, {"k": 1, "v": 30})
    client.amend(1, {"k": 1, "v": 4}, "POINT(4 52)")
    client.withdraw(2)
    client.amend(3, {"k": 1, "v": 40}, occurred_at=at(5))
    client.withdraw(4)
    client.withdraw(5)
    assert timeline(client, cdl := "EVENT A a PER k WHERE a.v > 8") == [
        (0, "amended", [1]),
        (0, "amended", [1]),
        (0, "failed", [1]),
        (1, "withdrawn", [2]),
        (5, "amended", [3]),
        (5, "matched", [3]),
    ]
    assert [text.partition(" UTC")[2] for text in told(client, "amended") + told(client, "withdrawn")] == [
        ": v went from 40 to 30.",
        ': its geometry went from missing to "POINT (4 52)" and v went from 30 to 4.',
        ": its time went from 2024-01-01 00:00:02 to 2024-01-01 00:00:05 and k went from 2 to 1.",
        ". It had k = 1 and v = 40.",
    ]
    assert timeline(client, cdl, start=at(1), end=at(2)) == [(1, "withdrawn", [2])]


def test_it_tells_of_corrections_that_reach_it_through_another_rule(client):
    client.define_rule("first", "EVENT A a PER k")
    store(client, ("A", 0, K), ("A", 1, {"k": 2}), ("B", 2, {"x": "1"}), ("B", 3, {"x": 2}))
    for event in range(1, 5):
        client.withdraw(event)
    cdl = "EVENT ORDER(first f, B b) WHERE f.k = b.x WITHIN 1 h"
    assert timeline(client, cdl) == [(0, "withdrawn", [1]), (2, "withdrawn", [3])]


@pytest.mark.parametrize("pattern", ["NEXT(A a, B b)", "ORDER(A a, !B)"])
def test_within_is_named_for_an_event_that_would_also_have_blocked(client, pattern):
    store(client, ("A", 0, K), ("B", 13, K))
    client.define_rule("r", f"EVENT {pattern} PER k WITHIN 10 s")
    assert told(client, "expired")[0].endswith("WITHIN 10 s has run out.")
    (late,) = told(client, "unmatched") + told(client, "harmless")
    assert late.endswith("It comes 13 s after the last one held, outside WITHIN 10 s.")


def test_a_next_that_matches_is_not_blocked_by_its_own_event(client):
    store(client, ("A", 0, K), ("A", 1, K), ("B", 2, K))
    steps = timeline(client, "EVENT NEXT(A a, B b) PER k WITHIN 10 s")
    assert [step for step in steps if step[1] != "held"] == [(1, "blocked", [1, 2]), (2, "matched", [2, 3])]


@pytest.mark.parametrize("relation", ["ENTER", "INSIDE"])
def test_a_match_in_a_zone_that_has_since_been_moved_or_deleted_is_still_told(client, dsn, relation):
    client.define_zone("Dock", box(0, 0, 1, 1))
    client.define_rule("r", f"EVENT {relation}(P p, ZONE z) PER k")
    store(client, ("P", 0, K, 2, 2), ("P", 1, K, 0.5, 0.5), ("P", 2, {"k": 2}, 0.5, 0.5))
    drain(dsn)
    assert told(client, "stored") == []
    start = 'The worker found composite event 1 here, in "Dock". This replay does not: '
    client.define_zone("Dock", box(5, 5, 6, 6))
    assert told(client, "stored") == [start + "the zone or the rule has changed since."]
    client.drop_zone("Dock")
    assert told(client, "stored") == [start + '"Dock" no longer exists.']

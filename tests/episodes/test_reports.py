"""What episodes put in the result views, and how late events repair that."""

import pytest

from tests.actions.scene import until
from tests.episodes.alarms import ALARM, WARM
from tests.sql.queries import rows
from tests.worker.stage import AROUND_OUTSIDE, INSIDE, OUTSIDE, SQUARE, at


def test_a_start_and_its_end_share_an_episode_in_the_view_and_in_their_calls(alarms):
    alarms.define(r=ALARM, plain="EVENT (T t) WHERE t.c = 12")
    alarms.read({0: 9, 1: 12, 2: 10, 3: 7, 4: 5, 5: 9})
    start, end, later = alarms.listed("id, phase, episode, event_ids, attrs -> 'top', revised_at")
    assert (start[1:], end[1:]) == (("start", start[2], [1], 9, None), ("end", start[2], [1, 3, 5], 12, None))
    assert later[2] not in (start[2], None)
    assert alarms.listed("phase, episode", "plain") == [(None, None)]
    calls = [(call["composite_id"], call["phase"], call["episode"], call["arguments"]) for call in alarms.recorded()]
    assert sorted(calls) == [(*start[:3], [1]), (*end[:3], [12]), (*later[:3], [1])]
    listed = rows(alarms.db, "SELECT composite_id, phase, episode FROM cepdb.action_calls ORDER BY 1")
    assert listed == [start[:3], end[:3], later[:3]]


def test_a_late_event_in_the_middle_revises_the_end_in_place_and_calls_nothing(alarms):
    alarms.define(r=ALARM, hottest="EVENT (R e) PER k WHERE PHASE(e) = 'end' RETURN e.top AS top")
    alarms.read({0: 9, 10: 9, 20: 5})
    alarms.db.execute("UPDATE cepdb.composite_events SET note = 'seen'")
    start, end = alarms.listed("id")
    alarms.read({5: 30})
    revised = "id, attrs -> 'top', note, revised_at IS NOT NULL"
    assert alarms.listed(revised) == [(start, 9, "seen", False), (end, 30, "seen", True)]
    assert alarms.listed("attrs -> 'top'", "hottest") == [30]
    assert (alarms.retracted(), alarms.made()) == ([], ["raise", "clear"])


def test_a_late_event_splits_an_episode(alarms):
    alarms.define(r=ALARM)
    alarms.read({0: 9, 10: 9, 20: 5})
    alarms.read({5: 5})
    assert alarms.reports() == [("start", 0, 0), ("end", 0, 5), ("start", 10, 10), ("end", 10, 20)]


def test_a_late_event_merges_two_episodes(alarms):
    alarms.define(r="EVENT (T t) PER k EPISODE GAP 6 s REPORT START, END RETURN COUNT() AS n")
    alarms.read({0: 9, 10: 9})
    alarms.settle(until=60)
    alarms.read({5: 9})
    assert (alarms.reports(), alarms.listed("attrs -> 'n'")) == ([("start", 0, 0), ("end", 0, 16)], [1, 3])
    assert alarms.reports(view="retractions") == [("start", 10, 10), ("end", 10, 16)]


def test_the_view_follows_a_running_worker_and_lists_only_what_counts_and_is_not_hidden(alarms):
    alarms.call("define_zone", "yard", SQUARE)
    stay = "EVENT INSIDE(P p, ZONE z) PER k EPISODE UNTIL (P q IF NOT INSIDE(q, z)) FOR 5 s"
    alarms.define(r=f"{stay} RETURN COUNT() AS shown SHAPE PATH(p)", secret=f"{stay} HIDDEN")
    with alarms.worker():
        for second, place, key in [(0, INSIDE, 1), (5, "POINT(0.6 0.5)", 1), (6, INSIDE, 2)]:
            alarms.emit("P", second, place, k=key)
        assert until(alarms.open) == [(1, 0, 5)]
        path = "SRID=4326;LINESTRING(0.5 0.5,0.6 0.5)"
        assert alarms.open("rule, zone, attrs, ST_AsEWKT(geom)") == [("r", "yard", {"k": 1, "shown": 2}, path)]
        ((episode,),) = alarms.open("episode")
        alarms.emit("P", 7, OUTSIDE)
        until(lambda: not alarms.open())
    assert alarms.listed("episode, ST_AsEWKT(geom)") == [(episode, path)]


def test_an_episodes_key_is_its_per_or_by_values(alarms):
    keys = {"a": "PER k EPISODE", "b": "PER k EPISODE BY t.c, t.k", "c": "EPISODE", "d": "PER k EPISODE BY t.none"}
    alarms.define(**{name: f"EVENT (T t) {clauses} GAP 1 h" for name, clauses in keys.items()})
    alarms.read({0: 9}, k="x")
    assert alarms.open("key") == [("x",), ([9, "x"],), (None,), (None,)]
    assert alarms.open("key IS NULL")[2:] == [(True,), (True,)]


SCENES = {
    "fences": (
        "EVENT ENTER(P p, ZONE z) PER k EPISODE BY z.name EVERY 1 min RETURN COUNT() AS n",
        [("far", 10, 59.999999, 1), ("near", 0, 59.999999, 2), ("far", 100, 119.999999, 1)],
    ),
    "zones": (
        "EVENT INSIDE(P p, ZONE z) PER k EPISODE UNTIL (P q IF NOT INSIDE(q, z)) GAP 1 min RETURN COUNT() AS n",
        [("near", 0, 10, 1), ("far", 10, 20, 1), ("near", 20, 90, 2), ("far", 100, 160, 1)],
    ),
    "silence": ("EVENT !(P p) PER k WITHIN 30 s EPISODE UNTIL (P q) RETURN COUNT() AS n", [(None, 30, 100, 1)]),
}


@pytest.mark.parametrize("late", [None, 10, 100])
def test_episodes_over_fences_zones_and_silence_are_the_same_whatever_comes_late(alarms, late):
    alarms.call("define_zone", "near", SQUARE)
    alarms.call("define_zone", "far", AROUND_OUTSIDE)
    alarms.define(**{name: text for name, (text, _) in SCENES.items()})
    track = {0: INSIDE, 10: OUTSIDE, 20: INSIDE, 30: INSIDE, 100: OUTSIDE}
    for is_late in (False, True):
        for second in (second for second in track if (second == late) == is_late):
            alarms.emit("P", second, track[second])
        alarms.settle(until=600)
    for name, (_, expected) in SCENES.items():
        wanted = {(zone, at(start), at(end), n) for zone, start, end, n in expected}
        found = alarms.listed("zone, started_at, ended_at, attrs -> 'n'", name)
        assert (set(found), len(found)) == (wanted, len(wanted)), name


def test_reports_are_events_of_other_rules_and_those_are_repaired_with_them(alarms):
    again = "EVENT NEXT(WARM e, WARM s) PER k WHERE PHASE(e) = 'end' WITHIN 10 s RETURN TIME(e) - START(e) AS lasted"
    alarms.define(warm=f"{WARM} REPORT START, END HIDDEN", r=again)
    alarms.read({0: 9, 20: 5, 25: 9})
    assert alarms.listed("attrs -> 'lasted'") == [20]
    alarms.read({12: 5})
    assert (alarms.listed("id"), len(alarms.retracted()), alarms.listed("id", "warm")) == ([], 1, [])


def test_since_finds_past_episodes_and_calls_only_for_what_comes_after(alarms):
    alarms.read({0: 9, 1: 5, 2: 9, 3: 20})
    alarms.call("define_rule", "r", ALARM, at(0))
    alarms.settle()
    assert (alarms.reports(), alarms.made()) == ([("start", 0, 0), ("end", 0, 1), ("start", 2, 2)], [])
    assert alarms.open() == [(1, 2, 3)]
    alarms.read({4: 5})
    assert [(call["action"], call["arguments"]) for call in alarms.recorded()] == [("clear", [20])]

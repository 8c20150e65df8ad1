"""An alarm stays the same alarm while repair puts it right."""

from random import Random

import pytest
from psycopg.types.json import Jsonb

from tests.actions.scene import until
from tests.engine.test_restarts_and_repair import SEEDS
from tests.sql.queries import column, rows
from tests.worker.stage import INSIDE, OUTSIDE, SQUARE, at
from tests.worker.workload import calls_are_made

HOT = "EVENT (T t) PER k WHERE t.c > 8 EPISODE UNTIL (T u IF u.c <= 8)"
BOTH = f"{HOT} REPORT START, END TODO alert"
KEPT = "id, episode, note"


def readings(stage, **degrees):
    """`t10=4` is 4 degrees at 10 seconds."""
    ids = [stage.emit("T", int(name[1:]), c=c) for name, c in degrees.items()]
    stage.settle(until=100)
    stage.db.execute("UPDATE cepdb.composite_events SET note = coalesce(note, id::text)")
    return ids


@pytest.mark.parametrize("report", ["START, END", "START", "END"])
def test_an_episode_that_is_moved_at_both_ends_keeps_its_reports(stage, report):
    stage.define(r=f"{HOT} REPORT {report} TODO alert")
    readings(stage, t10=20, t20=20, t40=4)
    before = stage.listed(KEPT)
    readings(stage, t5=20, t30=4)
    assert (stage.listed(KEPT), stage.retracted(), len(stage.called())) == (before, [], len(before))
    assert set(stage.listed("started_at")) == {at(5)}


def test_the_end_of_an_open_episode_that_was_moved_has_the_episode_of_its_start(stage):
    stage.define(r=BOTH)
    first, _ = readings(stage, t10=20, t20=20)
    (episode,) = stage.listed("episode")
    stage.call("withdraw", first)
    stage.settle()
    until(lambda: rows(stage.db, "SELECT episode, started_at FROM cepdb.episodes") == [(episode, at(20))])
    stage.emit("T", 200, c=4)
    stage.settle(until=300)
    assert stage.listed("phase, episode") == [("start", episode), ("end", episode)]


def test_of_a_split_the_earliest_part_keeps_the_identity(stage):
    stage.define(r=BOTH)
    readings(stage, t10=20, t30=20, t40=4)
    before = stage.listed(KEPT)
    readings(stage, t20=4)
    found = stage.listed(KEPT)
    assert (found[:2], stage.retracted()) == (before, [])
    assert found[2][1] == found[3][1] != before[0][1]


@pytest.mark.parametrize("is_open", [False, True])
def test_of_a_merge_an_open_episode_keeps_its_identity_or_else_the_earliest(stage, is_open):
    stage.define(r=BOTH)
    _, between, *_ = readings(stage, t10=20, t20=4, t30=20, t40=20 if is_open else 4)
    before = stage.listed(KEPT)
    stage.call("withdraw", between)
    stage.settle()
    assert stage.listed(KEPT) == (before[2:] if is_open else before[:2])
    assert stage.listed("started_at")[0] == at(10)
    assert stage.listed("cause, cause_event_ids", view="retractions") == [("correction", [between])] * 2


def test_episodes_that_do_not_overlap_are_other_alarms(stage):
    stage.define(r=BOTH)
    hot, *_ = readings(stage, t10=20, t20=4, t40=4)
    stage.db.execute("SELECT cepdb.amend(%s, occurred_at => %s)", [hot, at(30)])
    stage.settle()
    assert (len(stage.retracted()), stage.listed("note"), len(stage.called())) == (2, [None, None], 2)


def test_under_quiet_an_earlier_match_takes_the_place_of_one_whose_events_still_match(stage):
    stage.define(r="EVENT (T t) PER k WHERE t.c > 8 QUIET 30 s TODO alert")
    (first,) = readings(stage, t20=20)
    before = stage.listed(KEPT)
    (earlier,) = readings(stage, t10=20)
    assert (stage.listed(KEPT), stage.found(), stage.retracted()) == (before, [[earlier]], [])
    stage.call("withdraw", earlier)
    assert (stage.found(), stage.retracted()) == ([[first]], [[earlier]])


@pytest.mark.parametrize("time", [19, 25])
def test_under_quiet_a_match_whose_event_is_moved_in_time_is_revised(stage, time):
    stage.define(r="EVENT (T t) PER k WHERE t.c > 8 QUIET 30 s TODO alert")
    (hot,) = readings(stage, t20=20)
    before = stage.listed(KEPT)
    stage.call("amend", hot, None, None, at(time))
    stage.settle()
    assert (stage.listed(KEPT), stage.listed("ended_at")) == (before, [at(time)])


@pytest.mark.parametrize("fence", ["ENTER(P p, ZONE z)", "EXIT(P p, ZONE z)", "DWELL(P p, ZONE z, 10 s)"])
def test_a_fence_report_of_a_stay_that_overlaps_is_revised(stage, fence):
    stage.call("define_zone", "yard", SQUARE)
    stage.define(r=f"EVENT {fence} PER k TODO alert")
    for time, place in [(0, OUTSIDE), (20, INSIDE), (35, INSIDE), (50, OUTSIDE)]:
        stage.emit("P", time, place)
    readings(stage)
    before, (ended,) = stage.listed(KEPT), stage.listed("ended_at")
    stage.emit("P", 10, INSIDE), stage.emit("P", 40, OUTSIDE)
    stage.settle()
    assert (stage.listed(KEPT), stage.retracted(), len(stage.called())) == (before, [], 1)
    assert stage.listed("ended_at") < [ended]


@pytest.mark.parametrize("kind", ["T", "*"])
def test_a_row_pattern_with_the_same_first_row_is_revised(stage, kind):
    stage.define(r=f"EVENT ({kind} t) PER k PATTERN (hot+ ok) DEFINE hot AS t.c > 8, ok AS t.c <= 8 TODO alert")
    first, second, third, last = readings(stage, t10=20, t20=20, t30=4, t40=4)
    before = stage.listed(KEPT)
    stage.call("amend", third, Jsonb({"k": 1, "c": 20}))
    assert (stage.found(), stage.listed(KEPT)) == ([[first, second, third, last]], before)
    stage.call("withdraw", first)
    assert (stage.found(), len(stage.retracted())) == ([[second, third, last]], 1)


def test_a_late_event_is_the_cause_of_what_it_retracts(stage):
    stage.define(r="EVENT ORDER(A a, !(B b)) PER k WITHIN 10 s")
    stage.emit("A", 0)
    stage.settle(until=60)
    _, late = stage.emit("B", 5, k=2), stage.emit("B", 5)
    stage.settle()
    assert stage.listed("cause, cause_event_ids", view="retractions") == [("late", [late])]


def test_under_any_arrival_and_correction_a_receiver_ends_up_with_the_true_alarms(idle):
    """It keeps a board of alarms, on which a start raises one, an end clears it, and a retraction undoes either."""
    idle.db.execute("""
        CREATE TABLE heard (n serial, call jsonb);
        CREATE FUNCTION hear(call jsonb) RETURNS void LANGUAGE sql
        AS $$ INSERT INTO public.heard (call) VALUES (call) $$""")
    idle.call("define_action", "undo", "sql", "hear")
    idle.call("define_action", "alert", "sql", "hear", Jsonb({"on_retract": "undo"}))
    idle.define(r=BOTH)
    tables = {key: {} for key in SEEDS}
    with idle.worker():
        for turn in range(14):
            for key, table in tables.items():
                _change_a_reading(idle, key, table, Random(f"{key} {table}"))
            idle.settle()
            until(lambda turn=turn: turn % 3 == 0 or calls_are_made(idle.db))
        until(lambda: calls_are_made(idle.db))
    board = set()
    for (call,) in rows(idle.db, "SELECT call FROM heard ORDER BY n"):
        raises = (call["phase"] == "start") == (call["action"] == "alert")
        (board.add if raises else board.discard)((call["attrs"]["k"], call["episode"]))
    in_order = {key: [c for _, _, c in sorted(table.values())] for key, table in tables.items()}
    assert sorted(key for key, _ in board) == [key for key, degrees in in_order.items() if degrees[-1:] == [20]]
    starts = column(
        idle.db,
        """SELECT attrs -> 'k' FROM cepdb.composite_events
           WHERE phase = 'start' AND id IN (SELECT (call ->> 'composite_id')::bigint FROM heard) ORDER BY 1""",
    )
    pairs = {key: list(zip([4, *degrees], degrees, strict=False)) for key, degrees in in_order.items()}
    true_alarms = [key for key in pairs for pair in pairs[key] if pair == (4, 20)]
    assert starts == true_alarms
    assert idle.retracted()


def _change_a_reading(stage, key, table, rng):
    time, c, known = rng.randrange(12), rng.choice([4, 20, 20]), rng.choice([None, *table][-4:])
    if known is None or rng.random() < 0.4:
        known = stage.emit("T", time, k=key, c=c)
    elif rng.random() < 0.4:
        stage.call("withdraw", known)
        del table[known]
        return
    else:
        time = rng.choice([time, table[known][0]])
        stage.call("amend", known, Jsonb({"k": key, "c": c}), None, at(time))
    table[known] = time, known, c

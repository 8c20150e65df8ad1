"""Late events are marked, and the results become what arrival in order would have given."""

from tests.sql.queries import change_events, events, rows, value
from tests.worker.stage import INSIDE, JUST_OUTSIDE, OUTSIDE, PAIR, SQUARE, UNANSWERED, at

DAY = 86_400


def test_a_late_event_is_marked_and_counted_and_its_match_added_with_its_action(stage):
    stage.define(r=f"{PAIR} TODO alert")
    b = stage.emit("B", 5)
    stage.settle()
    stage.emit("C", 5)
    late = stage.emit("A", 1)
    assert stage.found() == stage.called() == [[late, b]]
    assert events(stage.db, "late") == [False, False, True]
    assert stage.status("late_events") == 1


def test_an_event_before_a_decided_deadline_is_late_and_retracts_the_absence(stage):
    stage.define(r=UNANSWERED)
    a = stage.emit("A", 0)
    stage.settle(until=20)
    stage.db.execute("UPDATE cepdb.composite_events SET note = 'called them'")
    columns = "id, rule_version, started_at, ended_at, detected_at, attrs, event_ids, note"
    reported = stage.listed(columns)
    stage.emit("B", 10)
    assert stage.found() == rows(stage.db, "TABLE cepdb.composite_parts") == []
    assert stage.retracted() == [[a]]
    assert stage.listed(columns, view="retractions") == reported
    assert stage.listed("retracted_at >= detected_at", view="retractions") == [True]
    assert events(stage.db, "late") == [False, True]


def test_an_event_behind_the_clock_that_precedes_nothing_decided_is_not_late_and_still_counts(stage):
    stage.define(r=UNANSWERED)
    stage.settle(until=100)
    a = stage.emit("A", 0)
    assert stage.found() == [[a]]
    assert events(stage.db, "late") == [False]


def test_a_delayed_feed_under_the_live_clock_reports_an_absence_and_then_retracts_it(live):
    live.define(r=UNANSWERED)
    with live.worker():
        a = live.emit("A", 0)
        assert live.found() == [[a]]
        live.emit("B", 5)
        assert live.found() == []
    assert live.retracted() == [[a]]


def test_survivors_keep_their_id_note_and_acknowledgement_and_the_deleted_stay_deleted(stage):
    stage.define(r=f"{PAIR} TODO alert")
    a, kept, deleted = stage.emit("A", 2), stage.emit("B", 3), stage.emit("B", 4)
    stage.settle()
    stage.db.execute("UPDATE cepdb.composite_events SET note = 'seen', acknowledged_at = now()")
    stage.db.execute("DELETE FROM cepdb.composite_events WHERE ended_at = %s", [at(4)])
    columns = "id, note, acknowledged_at, detected_at"
    (survivor,) = stage.listed(columns)
    late = stage.emit("A", 1)
    assert stage.found() == stage.called() == [[a, kept], [late, kept], [late, deleted]]
    assert stage.listed(columns)[0] == survivor
    assert stage.retracted() == []


def test_a_late_event_stays_for_later_matches(stage):
    stage.define(r=PAIR)
    stage.emit("B", 5, k=2)
    stage.settle()
    late = stage.emit("A", 1)
    stage.settle()
    b = stage.emit("B", 6)
    assert stage.found() == [[late, b]]


def test_repair_does_not_reach_events_stored_before_the_rule(stage):
    stage.emit("B", 5)
    stage.settle()
    stage.define(r=PAIR)
    b = stage.emit("B", 6)
    stage.settle()
    late = stage.emit("A", 1)
    assert stage.found() == [[late, b]]


def test_a_late_event_is_repaired_by_the_version_that_ran_at_its_time(stage):
    stage.define(r=UNANSWERED)
    old = stage.emit("A", 0)
    stage.emit("A", 15, k=2)
    stage.settle(until=20)
    stage.define(r=f"{UNANSWERED} RETURN a.k AS again")
    assert len(stage.found(until=50)) == 2
    stage.emit("B", 1)
    stage.emit("B", 16, k=2)
    late = stage.emit("A", 2, k=3)
    stage.settle()
    assert stage.listed("event_ids, rule_version") == [([late], 1)]
    assert stage.retracted()[0] == [old]


def test_after_a_resume_a_late_event_adds_no_match_that_an_event_of_the_pause_decides(stage):
    stage.define(r=PAIR)
    stage.call("pause_rule", "r")
    stage.emit("B", 3)
    stage.settle()
    stage.call("resume_rule", "r")
    b = stage.emit("B", 4)
    stage.settle()
    late = stage.emit("A", 1)
    assert stage.found() == [[late, b]]


def test_a_dropped_rule_is_not_repaired(stage):
    stage.define(r=UNANSWERED)
    a = stage.emit("A", 0)
    stage.settle(until=20)
    stage.call("drop_rule", "r")
    stage.emit("B", 1)
    stage.emit("A", 2, k=2)
    assert stage.found() == [[a]]


def test_a_report_from_long_ago_is_repaired_from_the_reports_round_it_alone(stage):
    stage.call("define_zone", "z", SQUARE)
    stage.define(r="EVENT ENTER(P p, ZONE z) || EXIT(P p, ZONE z) PER k")
    reports = {second: stage.emit("P", second, OUTSIDE) for second in range(0, 1000, 10)}
    far = stage.emit("P", 1000, INSIDE)
    assert stage.found() == [[far]]
    # A replay that read this far would now retract the match.
    change_events(stage.db, "geom", "ST_GeomFromText(%s, 4326)", "id = %s", OUTSIDE, far)
    late = stage.emit("P", 225, INSIDE)
    assert stage.found() == [[late], [reports[230]], [far]]


def test_a_margin_remembers_an_entry_long_before_the_late_report(stage):
    stage.call("define_zone", "z", SQUARE)
    stage.define(r="EVENT EXIT(P p, ZONE z, 500 m) PER k")
    stage.emit("P", 0, INSIDE)
    for day in range(1, 10):
        stage.emit("P", day * DAY, JUST_OUTSIDE)
    wrong = stage.emit("P", 10 * DAY, OUTSIDE)
    assert stage.found() == [[wrong]]
    late = stage.emit("P", 8.5 * DAY, OUTSIDE)
    assert stage.found() == [[late]]


def test_a_late_report_moves_or_breaks_a_dwell_whose_stay_began_long_before(stage):
    stage.call("define_zone", "z", SQUARE)
    stage.define(r="EVENT DWELL(P p, ZONE z, 5 days) PER k")
    reports = {day: stage.emit("P", day * DAY, INSIDE) for day in (0, 2, 4, 6, 8, 10)}
    assert stage.found() == [[reports[6]]]
    stage.emit("P", 9 * DAY, INSIDE)
    assert (stage.found(), stage.retracted()) == ([[reports[6]]], [])
    sooner = stage.emit("P", 5 * DAY, INSIDE)
    assert stage.found() == [[sooner]]
    stage.emit("P", 4.5 * DAY, OUTSIDE)
    assert stage.found() == [[reports[10]]]


def test_a_late_event_fills_a_silence_or_starts_one(stage):
    stage.define(r="EVENT !(A a) PER k WITHIN 10 s")
    first, last = stage.emit("A", 0), stage.emit("A", 18)
    assert stage.found(until=100) == [[first], [last]]
    stage.emit("A", 9)
    alone = stage.emit("A", 50, k=2)
    assert stage.found() == [[last], [alone]]
    assert stage.retracted() == [[first]]


def test_a_late_event_fills_a_daily_window(stage):
    stage.define(r="EVENT !(A a) BETWEEN (1am, 2am)")
    stage.emit("OTHER", 0)
    stage.settle(until=3 * DAY)
    assert stage.listed("ended_at") == [at(day * DAY + 7200) for day in range(3)]
    stage.emit("A", DAY + 4000)
    stage.settle()
    assert stage.listed("ended_at") == [at(day * DAY + 7200) for day in (0, 2)]


def test_a_late_event_shifts_a_whole_chain_of_quiet_periods(stage):
    stage.define(r="EVENT A a PER k QUIET 10 s")
    ids = {second: stage.emit("A", second) for second in range(0, 49, 6)}
    assert stage.found() == [[ids[second]] for second in (0, 12, 24, 36, 48)]
    stage.emit("A", 25)
    assert (len(stage.found()), stage.retracted()) == (5, [])
    late = stage.emit("A", -5)
    assert stage.found() == [[late], *([ids[second]] for second in (6, 18, 30, 42))]


def test_a_late_event_shifts_what_was_consumed(stage):
    stage.define(r=f"{PAIR} POLICY CHRONICLE")
    pairs = [[stage.emit("A", second), stage.emit("B", second + 1)] for second in range(0, 25, 5)]
    assert stage.found() == pairs
    late = stage.emit("A", 9)
    (a2, b2), (a3, b3), (a4, b4) = pairs[2:]
    repaired = [*pairs[:2], [late, b2], [a2, b3], [a3, b4]]
    assert stage.found() == repaired
    b5 = stage.emit("B", 22)
    assert stage.found() == [*repaired, [a4, b5]]


def test_a_retraction_passes_on_to_the_rules_that_used_the_match(stage):
    stage.define(absent=f"{UNANSWERED} HIDDEN", r="EVENT ORDER(ABSENT x, C c) PER k WITHIN 1 h")
    a, c = stage.emit("A", 0), stage.emit("C", 600)
    assert stage.found() == [[a, c]]
    stage.emit("B", 5)
    stage.emit("C", 700)
    assert stage.found() == stage.retracted("absent") == []
    assert [a, c] in stage.retracted()


def test_repair_finds_a_key_and_a_type_however_they_are_spelt(idle):
    spellings = [("42", '"42"'), ("43.0", "43"), ('"44.5"', "44.5"), ("1e21", "1" + "0" * 21), ("-0.0", "0")]
    spellings += [(same, same) for same in ('"042"', "true", '"é"', '"1e3"', '"+5"', '""', '"a,\\"b}"', "1e-7")]
    idle.define(r="EVENT ORDER('Straße x' a, b_b b) PER unit WITHIN 10 s")
    emit = "SELECT cepdb.emit(%s, %s::jsonb, NULL, %s)"
    seconds = [value(idle.db, emit, "B b", f'{{"Unit": {key}}}', at(5)) for key, _ in spellings]
    seconds += [value(idle.db, emit, "b-b", f'{{"unit": {key}}}', at(6)) for key, _ in spellings]
    idle.settle()
    firsts = [value(idle.db, emit, "straße_X", f'{{"unit": {key}}}', at(1)) for _, key in spellings]
    assert idle.found() == [list(pair) for pair in zip(firsts * 2, seconds, strict=True)]


def test_a_late_event_meets_events_from_long_before_a_new_version(stage):
    stage.define(r=PAIR)
    firsts = {second: stage.emit("A", second, k=second) for second in range(0, 50, 3)}
    for second in range(0, 50, 6):
        stage.emit("A", 50, k=second)
    stage.settle()
    stage.define(r=f"{PAIR} RETURN a.k AS again")
    stage.settle()
    with stage.db.transaction():
        pairs = [[a, stage.emit("B", second + 9, k=second)] for second, a in firsts.items() if second + 9 < 50]
    assert stage.found() == pairs

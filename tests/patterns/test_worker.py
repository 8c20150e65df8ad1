"""Row patterns in a database."""

import pytest

from tests.alembic.conftest import project  # noqa: F401
from tests.patterns.words import emit, rule
from tests.sql.queries import rows
from tests.worker.stage import AROUND_OUTSIDE, INSIDE, OUTSIDE, SQUARE, at

RUN = rule("a b+", "WITHIN 1 min RETURN COUNT(b) AS n")
BLOCKED = rule("a x* d | b c")
"""An `a` waits for its `d` for ever, and every `b c` after it waits for that."""


def told(client, what):
    return [step.text for step in client.why("r", 1) if step.what == what]


def test_an_open_attempt_outlives_the_worker_and_its_match_has_labels_and_calls(stage):
    stage.define(r=f"{RUN} TODO alert(LIST(LABEL(t)))")
    emit(stage, "cab")
    assert stage.found() == []
    assert rows(stage.db, "SELECT due_at FROM cepdb.deadlines") == [(at(61),)]
    emit(stage, "b", start=3)
    assert stage.found(until=100) == [[2, 3, 4]]
    assert rows(stage.db, "SELECT event_id, variable FROM cepdb.composite_parts ORDER BY 1") == [
        (2, "a"),
        (3, "b"),
        (4, "b"),
    ]
    assert rows(stage.db, "SELECT arguments FROM cepdb.action_calls") == [([["a", "b", "b"]],)]


def test_a_late_row_moves_every_later_match_of_its_key(stage):
    stage.define(r=rule("a a"))
    emit(stage, "a aaaa")
    emit(stage, "aa", k=2)
    assert stage.found() == [[6, 7], [1, 2], [3, 4]]
    emit(stage, " a")
    assert stage.found() == [[1, 8], [6, 7], [2, 3], [4, 5]]
    assert stage.retracted() == [[3, 4]]


def test_a_new_version_takes_up_an_attempt_that_is_under_way(stage):
    stage.define(r=RUN)
    emit(stage, "abcab")
    stage.settle()
    stage.define(r=RUN.replace("COUNT(b)", "10 * COUNT(b)"))
    emit(stage, "bc", start=5)
    stage.settle()
    assert stage.listed("attrs -> 'n'") == [1, 20]


def test_two_shards_find_each_keys_matches_also_among_events_of_any_type(stage, cli):
    stage.define(r=RUN, first="EVENT (* e) PER k PATTERN (^ x y) RETURN LIST(TYPE(e)) AS types")
    for key in range(8):
        stage.emit("U", -1, k=key)
        emit(stage, "abbc", k=key)
    cli("worker", "--dsn", stage.dsn, "--drain", "--processes", 2, check=True)
    assert sorted(stage.listed("(attrs -> 'k')::int, attrs -> 'n'")) == [(key, 2) for key in range(8)]
    assert stage.listed("attrs -> 'types'", "first") == [["U", "T"]] * 8


def test_a_migration_defines_a_pattern_and_a_second_finds_no_change(project):  # noqa: F811
    project.rule("run", RUN)
    project.autogenerate()
    project.upgrade()
    project.check()
    assert project.sources() == {"run": RUN}


def test_a_backtest_of_a_period_has_the_starts_of_the_whole_feed(stage, client):
    emit(stage, "aaaaaa")
    assert [match.event_ids for match in client.backtest(cdl=rule("a a"), start=at(3))] == [[3, 4], [5, 6]]


def test_why_tells_the_labels_and_what_a_match_waits_for(stage, client):
    stage.define(r=BLOCKED)
    emit(stage, "abc")
    assert told(client, "labelled")[0] == "T #1 can be a, and fails b (t.v = 'b')."
    assert told(client, "attempting") == ["The attempt from T #1 is still open, and holds 3 rows."]
    assert told(client, "undecided") == [
        "The match of T #2 and T #3 is complete, and still waits for the earlier attempt from T #1."
    ]

    stage.define(r=f"{BLOCKED} WITHIN 10 s")
    stage.settle(until=20)
    assert told(client, "withheld") == [
        "The match of T #2 and T #3 is complete, and waits for the earlier attempt from T #1."
    ]
    assert told(client, "matched")[0].startswith("The rule matches: b is T #2; c is T #3.")


def test_why_names_the_attempt_where_a_definition_depends_on_it(stage, client):
    stage.define(r="EVENT (T t) PER k PATTERN (x y) DEFINE y AS y.v > x.v")
    emit(stage, "ba")
    assert "In the attempt from T #1, T #2 fails y (y.v > x.v)." in told(client, "labelled")


def test_the_status_warns_of_a_match_that_has_long_been_withheld_until_it_is_decided(stage):
    def warnings():
        return rows(stage.db, "SELECT subject, message FROM cepdb.warnings WHERE kind = 'withheld_matches'")

    stage.define(r=BLOCKED)
    emit(stage, "abc")
    emit(stage, "acc", k=2)
    stage.settle(until=3000)
    assert warnings() == []
    stage.settle(until=4000)
    [(subject, message)] = warnings()
    assert subject == "r"
    assert "since 2024-01-01 00:00 UTC, for 1 of its keys" in message
    stage.define(r=f"{BLOCKED} GAP 1 min")
    emit(stage, "c", start=4001)
    stage.settle()
    assert warnings() == []


def test_the_warning_stays_while_the_open_attempt_takes_many_more_rows(stage):
    stage.define(r=rule("a x* e | b c", ", e AS t.v = 'e' AND t.n = a.n"))
    emit(stage, "abc")
    stage.db.execute("""SELECT cepdb.emit('T', '{"k": 1}', NULL, %s) FROM generate_series(1, 2000)""", [at(9)])
    stage.settle(until=4000)
    assert rows(stage.db, "SELECT subject FROM cepdb.warnings WHERE kind = 'withheld_matches'") == [("r",)]


def test_a_backtest_tells_of_undecided_matches(stage, cli):
    emit(stage, "abb")
    assert "has 1 match left undecided" in cli("backtest", RUN, "--dsn", stage.dsn, check=True).stderr


def test_a_route_stays_the_same_alarm_when_a_late_row_adds_a_zone(stage):
    stage.call("define_zone", "here", SQUARE)
    stage.call("define_zone", "there", AROUND_OUTSIDE)
    stage.define(r=rule("a x*? b", "WITHIN 1 h").replace("(T t)", "INSIDE(T t, ZONE z)"))
    stage.emit("T", 0, INSIDE, v="a")
    stage.emit("T", 10, INSIDE, v="b")
    assert stage.found() == [[1, 2]]
    stage.emit("T", 5, OUTSIDE, v="x")
    assert (stage.found(), stage.retracted()) == ([[1, 3, 2]], [])


def test_a_match_stays_the_same_alarm_when_the_episode_that_is_its_first_row_is_revised(stage):
    stage.define(u="EVENT (T t) PER k EPISODE GAP 5 s", r="EVENT (u t) PER k PATTERN (x y)")
    stage.emit("T", 0)
    stage.emit("T", 20)
    assert stage.found(until=100) == [[1, 2]]
    stage.emit("T", 2)
    assert (stage.found(), stage.retracted()) == ([[1, 3, 2]], [])


def test_forget_follows_prev_within_its_key_whatever_other_keys_match_in_between(stage):
    stage.define(r=rule("a", "RETURN PREV(t).driver AS before"))
    emit(stage, "b", driver="ann")
    emit(stage, "aa", start=1, k=2, driver="bob")
    emit(stage, "a", start=5, driver="bob")
    assert stage.found() == [[2], [3], [4]]
    stage.call("forget", "driver", "ann")
    assert stage.found() == [[2], [3]]


def test_forget_follows_prev_to_a_row_that_is_a_delayed_match(stage):
    stage.define(
        u="EVENT ORDER(A a, !(B b)) PER k WITHIN 10 min RETURN a.driver AS driver",
        r="EVENT (u t) PER k PATTERN (x) RETURN PREV(x).driver AS before",
    )
    for second, driver in enumerate(["bob", "ann", "bob"]):
        stage.emit("A", second, driver=driver)
    stage.emit("A", 3, k=2, driver="bob")
    stage.settle(until=1000)
    assert stage.listed("attrs ->> 'before'") == [None, "bob", "ann", None]
    stage.call("forget", "driver", "ann")
    assert stage.found() == [[4]]


def test_definitions_that_make_every_attempt_differ_stop_the_rule_until_the_limit_is_raised(stage):
    stage.call("configure", "max_rule_steps", "2000")
    stage.define(r="EVENT (T t) PATTERN ((x | y)+? z) DEFINE z AS t.v = 'z' AND LIST(ID(x)) != LIST(ID(y))")
    emit(stage, "a" * 11 + "z")
    assert stage.found() == []
    assert "max_rule_steps" in stage.rule("error")
    stage.call("configure", "max_rule_steps", "3000000")
    stage.call("retry_set_aside")
    assert stage.found() == [list(range(1, 13))]


def test_forget_removes_the_match_whose_prev_was_an_erased_event_and_no_later_one(stage):
    stage.define(r="EVENT (T t) PER k WHERE t.v != 'c' PATTERN (x y) RETURN PREV(x).driver AS before")
    emit(stage, "aa", driver="ann")
    emit(stage, "ccaaaa", start=2, driver="bob")
    stage.settle()
    assert stage.listed("attrs ->> 'before'") == [None, "ann", "bob"]
    stage.call("forget", "driver", "ann")
    assert stage.found() == [[7, 8]]


@pytest.mark.parametrize(
    "cdl",
    ["(* e) PER k RETURN PREV(e).driver AS v", "(* e) PER k EPISODE GAP 5 s RETURN LIST(e.driver) AS v"],
    ids=["PREV", "LIST"],
)
def test_forget_follows_a_value_across_types(stage, cdl):
    stage.define(r=f"EVENT {cdl}")
    for second, (kind, driver) in enumerate([("A", "bob"), ("B", "ann"), ("A", "bob")]):
        stage.emit(kind, second, driver=driver)
    stage.settle(until=10)
    assert "ann" in str(stage.listed("attrs"))
    stage.call("forget", "driver", "ann")
    stage.settle()
    assert "ann" not in str(stage.listed("attrs"))


def test_any_type_leaves_out_matches_and_acknowledgements_but_not_a_watched_update(stage):
    stage.call("configure", "ack_type", "ACK")
    stage.db.execute("CREATE TABLE ticket (k int PRIMARY KEY, composite_id int, at timestamptz)")
    stage.db.execute("INSERT INTO ticket VALUES (1, 1, %s)", [at(0)])
    stage.db.execute("SELECT cepdb.watch('ticket', 'TICKET', time_column => 'at', on_change => '{update}')")
    stage.define(alarm="EVENT (A a) PER k", taken="EVENT (ACK a)", r="EVENT (* e) PER k RETURN TYPE(e) AS type")
    stage.emit("A", 1)
    stage.settle()
    stage.db.execute("UPDATE cepdb.composite_events SET acknowledged_at = now() WHERE rule = 'alarm'")
    stage.db.execute("UPDATE ticket SET at = %s", [at(5)])
    assert len(stage.found("taken")) == 1
    assert stage.listed("attrs ->> 'type'") == ["A", "TICKET"]

    stage.call("configure", "ack_type", "none")
    stage.db.execute("SELECT cepdb.define_rule('past', 'EVENT (* e) PER k', since => %s)", [at(0)])
    assert stage.found("past") == stage.listed("event_ids")


def test_any_type_reads_an_attribute_in_any_letter_case_and_warns_of_one_that_no_event_has(stage):
    stage.define(r="EVENT (* e) WHERE e.speed > 1 OR e.sped > 1")
    stage.emit("A", 0, speed=2)
    stage.emit("B", 1, Speed=2)
    assert stage.found() == [[1], [2]]
    [warning] = stage.rule("warnings")
    assert "uses the attribute 'sped', but no event has it" in warning


def test_a_late_event_of_any_type_reaches_the_version_of_its_time(stage):
    stage.define(r="EVENT (* e) PER k")
    stage.emit("A", 0)
    stage.settle(until=10)
    stage.define(r="EVENT (A a) PER k")
    stage.settle(until=20)
    stage.emit("B", 5)
    assert stage.found() == [[1], [2]]

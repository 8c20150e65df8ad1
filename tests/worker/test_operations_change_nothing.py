"""A redeploy, a pause, a retry, a rewind, `since` and retention change no result, nor its later repair."""

import pytest

from cepdb.engine.repair import replay
from cepdb.worker import Worker, shard
from tests.episodes.alarms import ALARM, Alarms
from tests.operations.conftest import Feed
from tests.sql.queries import column, value
from tests.worker.stage import INSIDE, OUTSIDE, PAIR, SQUARE, UNANSWERED, Stage, at

CHANGES = {
    "a comment": lambda stage: stage.define(r=f"{UNANSWERED} -- again"),
    "another RETURN": lambda stage: stage.define(r=f"{UNANSWERED} RETURN 2 AS version"),
    "an idle pause": lambda stage: (stage.call("pause_rule", "r"), stage.settle(), stage.call("resume_rule", "r")),
    "since": lambda stage: stage.call("define_rule", "r", f"{UNANSWERED} -- again", at(0)),
}


@pytest.fixture
def alarms(db, dsn):
    alarms = Alarms(db, dsn)
    alarms.define(r=ALARM)
    alarms.read({10: 9, 20: 12})
    return alarms


@pytest.mark.parametrize("clock", ["events", "live"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_false_alarm_from_before_is_still_retracted(db, dsn, change, clock):
    stage = Stage(db, dsn)
    stage.call("configure", "clock", clock)
    stage.define(r=UNANSWERED)
    false, true = stage.emit("A", 0), stage.emit("A", 1, k=2)
    stage.emit("OTHER", 30)
    stage.settle()
    CHANGES[change](stage)
    stage.settle()
    stage.emit("B", 5)
    assert (stage.found(), stage.retracted()) == ([[true]], [[false]])


def test_a_late_event_that_only_the_old_version_takes_is_its_match(stage):
    stage.define(r="EVENT (A a) PER k WHERE a.v > 8")
    stage.emit("OTHER", 10)
    stage.settle()
    stage.define(r="EVENT (B b) PER unit")
    stage.settle(until=20)
    late = stage.emit("A", 5, v=9)
    stage.emit("B", 6, unit=1)
    stage.settle()
    assert stage.listed("event_ids, rule_version") == [([late], 1)]


def test_a_late_event_is_skipped_if_its_time_was_paused(stage):
    stage.define(r="EVENT (A a) PER k")
    stage.settle(until=10)
    stage.call("pause_rule", "r")
    stage.emit("OTHER", 20)
    stage.settle()
    stage.call("resume_rule", "r")
    before, _ = stage.emit("A", 5), stage.emit("A", 15)
    assert stage.found() == [[before]]


@pytest.mark.parametrize("since", [0, 15])
@pytest.mark.parametrize(
    "text", [f"{ALARM} -- again", ALARM.replace("MAX(t.c) AS top", "MAX(t.c) AS top, MIN(t.c) AS low")]
)
def test_since_ends_no_episode_that_goes_on(alarms, text, since):
    alarms.call("define_rule", "r", text, at(since))
    alarms.read({30: 14})
    assert "end" not in alarms.listed("phase")
    assert (alarms.made(), len(alarms.open())) == (["raise"], 1)
    alarms.read({40: 5})
    assert alarms.made() == ["raise", "clear"]
    episodes = column(
        alarms.db, "SELECT array_agg(phase ORDER BY phase DESC) FROM cepdb.composite_events GROUP BY episode"
    )
    assert episodes == [["start", "end"]]
    assert alarms.reports() == [("start", 10, 10), ("end", 10, 40)]


def test_since_lists_nothing_twice_after_a_drop(stage):
    missed = stage.emit("A", 0)
    stage.define(r="EVENT A a")
    listed = stage.emit("A", 1)
    stage.settle()
    stage.call("drop_rule", "r")
    stage.settle(until=5)
    stage.call("define_rule", "r", "EVENT A b", at(0))
    assert stage.found() == [[missed], [listed]]


def test_other_rules_go_on_while_one_reads_its_past(idle, monkeypatch):
    monkeypatch.setattr(replay, "EVENTS_A_TURN", 1)
    monkeypatch.setattr(replay, "_EVENTS_A_LOAD", 0)
    monkeypatch.setattr(shard, "_TURN", 0)
    idle.define(other="EVENT B b")
    for second in range(12):  # A turn is whole batches.
        idle.emit("A", second)
        idle.db.execute("SELECT cepdb._sequence()")
    idle.call("define_rule", "r", "EVENT (A a) PER k QUIET 2 s", at(0))
    idle.db.execute("SELECT cepdb._sequence()")
    idle.emit("B", 20)
    Worker(idle.dsn).run(drain=True)
    order = column(idle.db, "SELECT rule FROM cepdb.composite_events ORDER BY id")
    assert (order.count("r"), order[-1]) == (6, "r") and "other" in order


def test_a_rewind_keeps_an_episode_whose_beginning_retention_has_removed(alarms):
    Feed(alarms.dsn, alarms.db).prune()
    alarms.read({30: 11})
    alarms.settle(until=1000)
    alarms.call("rewind", at(30))
    alarms.settle()
    alarms.read({40: 5})
    assert (alarms.listed("phase, attrs -> 'top'"), alarms.made()) == ([("end", 12)], ["raise", "clear"])


def test_a_rewind_past_a_change_gives_the_new_version_the_episodes_of_that_time(alarms):
    alarms.read({30: 5})
    alarms.define(r=ALARM.replace("t.c > 8", "t.c > 9"))
    alarms.settle(until=100)
    alarms.call("rewind", at(25))
    alarms.settle()
    assert (alarms.open(), alarms.reports()) == ([(1, 10, 20)], [("start", 10, 10)])


@pytest.mark.parametrize("policy", ["ALL", "CHRONICLE"])
def test_a_retried_rule_has_the_half_matches_that_it_shares_with_another(stage, policy):
    stage.call("configure", "max_rule_matches", "2")
    stage.define(r=f"{PAIR} POLICY {policy}", seen="EVENT (A a) PER k", wild="EVENT ORDER(A a, C c) PER k WITHIN 10 s")
    for second in range(3):
        stage.emit("A", second, k=2)
    stage.emit("C", 4, k=2)
    stage.settle()
    a = stage.emit("A", 20)
    stage.settle()
    stage.call("configure", "max_rule_matches", "100")
    stage.call("retry_set_aside")
    stage.settle()
    b, c = stage.emit("B", 21), stage.emit("C", 22)
    assert (stage.found(), stage.found("wild")[3:]) == ([[a, b]], [[a, c]])


def test_a_late_event_after_the_history_that_retention_removed_is_repaired_for_a_key_with_few_events(idle):
    idle.call("define_zone", "z", SQUARE)
    idle.define(r="EVENT ENTER(P p, ZONE z) || EXIT(P p, ZONE z) PER k", queue=f"{PAIR} POLICY CHRONICLE")
    for second in (0, 100):
        idle.emit("P", second, INSIDE), idle.emit("A", second)
    feed = Feed(idle.dsn, idle.db)
    feed.expire()
    idle.emit("P", 1000, INSIDE), idle.emit("A", 1000), idle.emit("B", 1005)
    last = idle.emit("P", 2000, INSIDE)
    idle.settle()
    assert value(idle.db, "SELECT min(occurred_at) FROM cepdb.events_between() WHERE type = 'A'") > at(0)
    out, a = idle.emit("P", 1500, OUTSIDE), idle.emit("A", 999)
    assert idle.found() == [[out], [last]]
    assert [events[0] for events in idle.found("queue")] == [a]


def test_old_snapshots_are_removed_but_for_each_keys_last(idle):
    idle.define(r="EVENT (A a) PER k WHERE PREV(a).v != a.v")
    for second in range(100):
        idle.emit("A", second, v=1)
    idle.settle()
    ends = "SELECT ended FROM cepdb._snapshots ORDER BY 1"
    taken = column(idle.db, ends)
    Feed(idle.dsn, idle.db).prune()
    assert (len(taken), len(column(idle.db, ends))) == (3, 1)
    idle.call("drop_rule", "r")
    idle.settle(until=200), idle.settle(until=300)
    assert column(idle.db, ends) == []


def test_retention_keeps_the_snapshots_of_a_rule_that_was_redeployed_as_it_was(alarms):
    alarms.read(dict.fromkeys(range(21, 60), 10))
    alarms.define(r=f"{ALARM} -- again")
    alarms.settle()
    Feed(alarms.dsn, alarms.db).prune()
    alarms.read({100: 10})
    alarms.read({90: 5})
    assert ("end", 10, 90) in alarms.reports()


def test_a_rewind_from_a_wrong_future_keeps_an_episode_whose_beginning_is_removed(alarms):
    feed = Feed(alarms.dsn, alarms.db)
    feed.expire()
    alarms.read({30: 11, 40: 11})
    alarms.emit("OTHER", 100_000)
    alarms.settle()
    alarms.call("rewind", at(35))
    alarms.read({37: 5})
    alarms.settle(until=60)
    assert ("end", 10, 37) in alarms.reports()


def test_a_rewind_holds_though_a_version_is_retired_by_it(db, dsn):
    stage = Stage(db, dsn)
    stage.define(r="EVENT (T t) PER k WHERE t.c > 8 EPISODE GAP 10 min")
    stage.db.execute("""SELECT cepdb.emit('T', '{"k": 1, "c": 12}')""")
    with stage.worker():
        for step in [
            "configure('clock', 'events')",
            "advance(now() + '2 h')",
            "configure('clock', 'live')",
            "define_rule('r', 'EVENT (T t) PER k WHERE t.c > 9 EPISODE GAP 10 min')",
            "rewind()",
        ]:
            stage.db.execute(f"SELECT cepdb.{step}")
            stage.settle()
        assert (stage.found(), len(stage.retracted())) == ([], 1)

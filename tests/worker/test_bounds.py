"""Work and memory are bounded, and a worker listens whatever it is doing."""

import resource

import psycopg
import pytest

from cepdb.worker.overseer import Overseer
from tests.actions.scene import until
from tests.sql.queries import rows, value
from tests.worker.crew import Crew
from tests.worker.stage import PAIR, at

SEARCH = "EVENT ORDER(F x, F y, F z) PER k WHERE x.n + y.n + z.n < 0 WITHIN 1 h"
ENDLESS = "1000000000"


def flood(stage, count, extra="'{}'::jsonb"):
    query = f"""
        INSERT INTO cepdb.events (type, occurred_at, attrs)
        SELECT 'F', %s + n * interval '1 ms', jsonb_build_object('k', 1, 'n', n) || {extra}
        FROM generate_series(1, %s) n"""
    stage.db.execute(query, (at(1), count))


@pytest.fixture
def crew(idle):
    idle.define(r=PAIR)
    with Crew(idle.dsn) as workers:
        yield workers


def is_busy(stage):
    """Whether the worker has sent nothing for a while, although there is work."""
    query = """
        SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state LIKE 'idle%%'
        AND application_name = 'cepdb detection' AND state_change < now() - interval '0.7 s'"""
    return value(stage.db, query)


def test_the_budget_is_for_recent_events_and_not_for_all_time(idle):
    idle.call("configure", "max_rule_steps", "100000")
    idle.define(r=SEARCH, steady=SEARCH.replace("1 h", "15 ms"))
    flood(idle, 3000)
    idle.settle()
    assert "max_rule_steps" in idle.rule("error")
    assert idle.rule("status", "steady") == "active"


@pytest.mark.parametrize("withdraw", ["drop_rule", "pause_rule"])
@pytest.mark.parametrize("work", ["backlog", "since"])
def test_a_slow_rule_that_is_withdrawn_lets_the_others_go_on(idle, crew, withdraw, work):
    idle.call("configure", "max_rule_steps", ENDLESS)
    if work == "backlog":
        idle.define(slow=SEARCH)
    flood(idle, 1500)
    if work == "since":
        idle.settle()
        idle.call("define_rule", "slow", SEARCH, at(0))
    crew.start()
    until(lambda: is_busy(idle))
    idle.db.execute("SET statement_timeout = '30 s'")
    idle.call(withdraw, "slow")
    pair = [idle.emit("A", 10), idle.emit("B", 11)]
    until(lambda: idle.listed("event_ids") == [pair])
    shown = {"drop_rule": "dropped", "pause_rule": "paused"}[withdraw]
    assert rows(idle.db, "SELECT status FROM cepdb.rule_versions WHERE name = 'slow'") == [(shown,)]
    assert idle.status("set_aside") == 0


def test_a_rule_that_is_paused_while_it_catches_up_is_left_behind_until_it_is_resumed(idle, monkeypatch):
    monkeypatch.setattr("cepdb.engine.repair.replay.EVENTS_A_TURN", 1)
    for second in range(9):
        idle.emit("F", second)
        idle.db.execute("SELECT cepdb._sequence()")
    idle.call("define_rule", "slow", "EVENT F f", at(0))
    idle.call("pause_rule", "slow")
    with monkeypatch.context() as noticed:  # A worker looks only once a second.
        noticed.setattr(Overseer, "attending", lambda _, limits: limits._replace(unwanted={1}))
        assert 0 < len(idle.found("slow")) < 9
    assert (idle.rule("status", "slow"), idle.status("set_aside")) == ("paused", 0)
    idle.call("resume_rule", "slow")
    assert len(idle.found("slow")) == 9


@pytest.mark.parametrize("work", ["searching", "waiting for a lock"])
def test_sigterm_ends_a_worker_in_the_middle_of_a_batch_and_nothing_is_lost(idle, dsn, crew, work):
    idle.call("configure", "max_rule_steps", ENDLESS)
    idle.define(slow=SEARCH)
    idle.settle()
    pair = [idle.emit("A", 0), idle.emit("B", 0.5)]
    with psycopg.connect(dsn) as blocker:
        if work == "searching":
            flood(idle, 1500)
        else:
            blocker.execute("LOCK cepdb._matches")
        worker = crew.start()
        until(lambda: is_busy(idle) or rows(idle.db, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        worker.terminate()
        worker.join(30)
    assert worker.exitcode == 0
    idle.call("configure", "max_rule_steps", "1000")
    assert idle.found() == [pair]


def test_a_backlog_and_a_replay_of_large_events_fit_in_little_memory(idle, crew):
    idle.define(now="EVENT F f WHERE f.n > 2990")
    flood(idle, 3000, "jsonb_build_object('image', repeat('x', 100000))")
    idle.call("define_rule", "replayed", "EVENT F f WHERE f.n <= 10", at(0))
    worker = crew.start({resource.RLIMIT_DATA: 600 << 20})
    until(lambda: len(idle.listed("id", "now")) == len(idle.listed("id", "replayed")) == 10 or not worker.is_alive())
    assert worker.is_alive()
    assert idle.status("set_aside") == 0

"""The order of an episode's calls, and that no alarm stays raised."""

import psycopg
import pytest

from tests.episodes.alarms import ALARM, WARM
from tests.sql.queries import column, value

THIRD = ALARM.replace("REPORT", "ONCE COUNT() >= 3 REPORT")


def test_an_end_waits_until_its_start_is_done(alarms):
    alarms.define(r=ALARM)
    alarms.db.execute("INSERT INTO broken VALUES ('raise')")
    alarms.read({0: 9, 1: 5})
    alarms.skip_waits()
    assert alarms.statuses() == [("raise", "pending"), ("clear", "pending")]
    assert column(alarms.db, "SELECT attempts FROM cepdb.action_calls ORDER BY id") == [2, 0]
    alarms.db.execute("DELETE FROM broken; SELECT cepdb.retry_call(1)")
    alarms.settle()
    assert alarms.made() == ["raise", "clear"]


def test_an_end_follows_a_start_that_failed_for_good_which_a_retry_then_does_not_raise(alarms):
    alarms.define(r=ALARM)
    alarms.action("raise", retries=0)
    alarms.db.execute("INSERT INTO broken VALUES ('raise')")
    alarms.read({0: 9, 1: 5})
    assert alarms.statuses() == [("raise", "failed"), ("clear", "done")]
    alarms.db.execute("DELETE FROM broken; SELECT cepdb.retry_call(1)")
    alarms.settle()
    assert (alarms.made(), alarms.statuses()[0]) == (["clear"], ("raise", "cancelled"))


def test_a_start_and_an_end_that_both_failed_are_retried_in_order(alarms):
    alarms.define(r=ALARM)
    for name in ("raise", "clear"):
        alarms.action(name, retries=0)
        alarms.db.execute("INSERT INTO broken VALUES (%s)", [name])
    alarms.read({0: 9, 1: 5})
    alarms.db.execute("DELETE FROM broken; SELECT cepdb.retry_call(2), cepdb.retry_call(1)")
    alarms.settle()
    assert alarms.made() == ["raise", "clear"]


def test_a_program_can_claim_an_end_only_once_it_has_finished_the_start(alarms):
    alarms.define(r=f"{WARM} REPORT START, END TODO own")
    alarms.read({0: 9, 1: 5, 2: 9})
    claim = "SELECT id FROM cepdb.claim_calls('own', 10)"
    assert (column(alarms.db, claim), column(alarms.db, claim)) == ([1, 3], [])
    alarms.call("finish_call", 1)
    assert column(alarms.db, claim) == [2]


def test_an_end_is_called_whatever_its_age_if_and_only_if_its_start_was(alarms):
    alarms.define(r=ALARM)
    alarms.action("clear", max_age="1 min")
    alarms.read({0: 9, 1: 5, 2: 9})
    alarms.action("raise", max_age="1 min")
    alarms.read({3: 5, 4: 9, 5: 5})
    assert (len(alarms.reports()), sorted(alarms.made())) == (6, ["clear", "clear", "raise", "raise"])


def test_a_pause_gathers_nothing_and_still_ends_what_was_started(alarms):
    alarms.define(r=ALARM)
    alarms.read({0: 9})
    alarms.call("pause_rule", "r")
    alarms.read({1: 30, 2: 5, 3: 9})
    alarms.call("resume_rule", "r")
    alarms.read({4: 5})
    assert alarms.reports() == [("start", 0, 0), ("end", 0, 2)]
    assert [(call["action"], call["arguments"]) for call in alarms.recorded()] == [("raise", [1]), ("clear", [9])]


def test_a_retracted_end_is_taken_back_before_the_one_that_replaces_it_is_called(alarms):
    alarms.define(r=ALARM)
    alarms.read({0: 9, 10: 5})
    alarms.call("withdraw", 2)
    alarms.settle()
    alarms.read({20: 5})
    assert alarms.made() == ["raise", "clear", "undo end", "clear"]
    assert len({call["episode"] for call in alarms.recorded()}) == 1


def test_a_whole_episode_is_taken_back_end_first(alarms):
    alarms.define(r=THIRD)
    alarms.read({0: 9, 2: 9, 4: 9, 6: 5})
    alarms.read({3: 5})
    assert alarms.made() == ["raise", "clear", "undo end", "undo start"]


def test_a_moved_start_calls_nothing(alarms):
    alarms.define(r=THIRD)
    alarms.read({0: 9, 2: 9, 4: 9, 6: 5})
    alarms.read({1: 9})
    assert alarms.reports() == [("start", 0, 2), ("end", 0, 6)]
    assert alarms.statuses() == [("raise", "done"), ("clear", "done")]


@pytest.mark.parametrize("is_committed", [True, False], ids=["claimed", "in an open transaction"])
def test_a_retried_start_does_not_overtake_an_end_that_is_being_made(alarms, dsn, is_committed):
    alarms.define(r=ALARM)
    alarms.action("raise", retries=0)
    alarms.db.execute("INSERT INTO broken VALUES ('raise'); SELECT cepdb.drop_action('clear')")
    alarms.read({0: 9, 6: 5})
    with psycopg.connect(dsn, autocommit=is_committed) as program:
        end = value(program, "SELECT id FROM cepdb.claim_calls('clear')")
        alarms.db.execute("DELETE FROM broken; SELECT cepdb.retry_call(1)")
        alarms.settle()
        assert alarms.statuses()[0] == ("raise", "pending")
        program.execute("SELECT cepdb.finish_call(%s)", [end])
    alarms.skip_waits()
    assert (alarms.made(), alarms.statuses()[0]) == ([], ("raise", "cancelled"))


def test_finishing_a_start_does_not_wait_for_whoever_has_locked_its_end(alarms, dsn):
    alarms.define(r=f"{WARM} REPORT START, END TODO own")
    alarms.read({0: 9, 1: 5})
    start = value(alarms.db, "SELECT id FROM cepdb.claim_calls('own')")
    with psycopg.connect(dsn) as other:
        assert column(other, "SELECT id FROM cepdb.claim_calls('own')") == []
        alarms.db.execute("SET statement_timeout = '20 s'")
        assert alarms.call("finish_call", start) is True

"""Escalations and reminders. Their waits are an hour long, and are skipped."""

import pytest

from cepdb.worker.actions import ActionSettings
from tests.actions.scene import until
from tests.episodes.alarms import ALARM, WARM, Alarms
from tests.sql.queries import column, rows

ESCALATE = {"unless_acknowledged": True, "delay": "1 h"}
REMIND = {"unless_acknowledged": True, "repeat": "1 h"}
ACKNOWLEDGE = "UPDATE cepdb.composite_events SET acknowledged_at = now()"


@pytest.fixture
def alarms(db, dsn):
    return Alarms(db, dsn)


def test_an_escalation_is_made_only_for_a_match_that_no_one_has_seen_to(scene):
    scene.define("sql", "record", **ESCALATE)
    scene.ping(4)
    scene.drain()
    assert scene.calls() == ["pending"] * 4
    scene.db.execute(
        f"{ACKNOWLEDGE} WHERE id = 1; DELETE FROM cepdb.composite_events WHERE id = 2; SELECT cepdb.withdraw(3)"
    )
    scene.drain()
    scene.skip_waits()
    scene.drain()
    assert scene.calls() == ["cancelled"] * 3 + ["done"]
    assert [call["arguments"] for call in scene.recorded()] == [[4]]


def test_each_reminder_is_a_call_of_its_own_until_the_match_is_acknowledged(scene, endpoint):
    scene.define("webhook", endpoint.url, **REMIND)
    scene.ping()
    scene.drain()
    scene.drain()
    assert scene.calls("status, due_at - created_at = '1 h'") == [("done", None), ("pending", True)]
    scene.skip_waits()
    scene.drain()
    scene.db.execute(ACKNOWLEDGE)
    scene.skip_waits()
    scene.drain()
    assert scene.calls("reminder, status") == [(0, "done"), (1, "done"), (2, "cancelled")]
    assert [request.event["data"]["reminder"] for request in endpoint.requests] == [0, 1]
    assert len({request.headers["webhook-id"] for request in endpoint.requests}) == 2


def test_a_call_that_failed_is_reminded_of_once_until_the_action_stops_repeating(scene):
    scene.function("refuse", "RAISE 'no'")
    scene.define("sql", "refuse", retries=0, **REMIND)
    scene.ping()
    scene.drain()
    scene.define("sql", "record", **REMIND)
    scene.db.execute("""SELECT cepdb.amend(1, '{"n": 2}')""")
    scene.drain()
    scene.db.execute("SELECT cepdb.retry_call(1)")
    scene.drain()
    assert scene.calls("status, arguments") == [("done", [1]), ("pending", [2])]
    scene.define("sql", "record")
    scene.skip_waits()
    scene.drain()
    assert scene.calls() == ["done", "cancelled"]


def test_each_call_that_may_have_arrived_is_taken_back(scene):
    def page(call):
        if call["reminder"]:
            raise TimeoutError

    settings = ActionSettings({"page": page})
    scene.define("python", "page", on_retract="undo", **REMIND)
    scene.define("sql", "record", name="undo", **REMIND)
    scene.ping()
    scene.drain(settings)
    scene.skip_waits()
    scene.drain(settings)
    scene.db.execute("SELECT cepdb.withdraw(1)")
    scene.drain(settings)
    assert scene.calls("status, retracts") == [("done", None), ("cancelled", None), ("done", 1), ("done", 2)]


def test_an_end_waits_for_no_reminder_and_drops_it_until_the_end_is_taken_back(alarms):
    alarms.define(r=ALARM)
    alarms.action("raise", **REMIND)
    alarms.read({0: 9})
    alarms.skip_waits()
    cold = alarms.emit("T", 1, c=5)
    alarms.read({2: 7})
    assert alarms.made() == ["raise", "raise", "clear"]
    alarms.skip_waits()
    assert alarms.statuses()[2:] == [("raise", "cancelled"), ("clear", "done")]
    alarms.call("withdraw", cold)
    alarms.settle()
    alarms.skip_waits()
    assert alarms.made()[3:5] == ["undo end", "raise"]


def test_a_short_episode_is_called_but_not_escalated(alarms):
    alarms.define(r=f"{ALARM}, boss ON START")
    alarms.action("raise", **REMIND)
    alarms.action("boss", **ESCALATE)
    alarms.read({0: 9, 1: 5})
    assert alarms.made() == ["raise", "clear"]
    alarms.skip_waits()
    assert alarms.made() == ["raise", "clear"]
    assert not rows(alarms.db, "SELECT FROM cepdb.action_calls WHERE status = 'pending'")


def test_an_episode_that_reports_no_end_is_escalated_only_while_it_is_open(alarms):
    alarms.define(r=f"{WARM} REPORT START TODO raise(t.k)")
    alarms.action("raise", **ESCALATE)
    with alarms.worker():
        for key in (1, 2, 3):
            alarms.read({10 + key: 9}, k=key)
        alarms.read({20: 5}, k=1)
        alarms.read({5: 9}, k=3)  # Its start moves, and it stays the same alarm.
        alarms.skip_waits()
        until(lambda: not rows(alarms.db, "SELECT FROM cepdb.action_calls WHERE finished_at IS NULL"))
    assert column(alarms.db, "SELECT status FROM cepdb.action_calls ORDER BY id") == ["cancelled", "done", "done"]

"""An open episode outlasts workers, databases, retention and versions, or else gets its end."""

import psycopg
import pytest

import cepdb
from tests.actions.scene import until
from tests.episodes.alarms import ALARM
from tests.operations.conftest import Feed
from tests.servers import scratch_database
from tests.shards.team import drain_as
from tests.sql.queries import copy_database
from tests.worker.crew import Crew
from tests.worker.stage import Stage

WHOLE = [("start", 0, 0), ("end", 0, 30)]


def assert_ends_whole(alarms, top=20):
    alarms.read({20: 9, 30: 5})
    assert alarms.listed("attrs -> 'top'")[-1] == top
    assert len(set(alarms.listed("episode"))) == 1
    assert (alarms.reports(), alarms.made(), alarms.open()) == (WHOLE, ["raise", "clear"], [])


@pytest.fixture
def raised(alarms):
    alarms.define(r=ALARM)
    alarms.read({0: 9, 5: 20, 10: 9})
    return alarms


def test_it_survives_a_kill_before_the_next_save(raised, dsn):
    with Crew(dsn) as crew:
        worker = crew.start()
        raised.emit("T", 12, c=25)
        raised.db.execute("CALL cepdb.wait()")
        crew.kill(raised.db, worker)
    assert_ends_whole(raised, top=25)


def test_it_survives_a_dump_and_a_restore(raised, cluster):
    with scratch_database(cluster) as target, psycopg.connect(target, autocommit=True) as restored:
        copy_database(cluster, raised.dsn, target)
        raised.db, raised.dsn = restored, target
        assert raised.open() == [(1, 0, 10)]
        raised.read({7: 25})
        assert_ends_whole(raised, top=25)


def test_it_survives_retention_and_an_event_from_the_removed_past_is_passed_over(raised):
    raised.action("clear", max_age="1 min")
    feed = Feed(raised.dsn, raised.db)
    feed.prune()
    assert (feed.events, raised.reports(), raised.statuses()) == ([1, 2, 3], [], [])  # A snapshot holds the second.
    raised.read({3: 5})
    with cepdb.connect(raised.dsn) as client:
        assert (client.status().passed_over_events, raised.open()) == (1, [(1, 0, 10)])
    raised.read({20: 9, 30: 5})
    assert (raised.reports(), raised.listed("attrs -> 'top'"), raised.made()) == (WHOLE[1:], [20], ["raise", "clear"])


def test_it_survives_a_change_to_two_shards_and_back(alarms):
    alarms.define(r=ALARM, site="EVENT (T t) PER k EPISODE BY t.site GAP 15 s RETURN COUNT() AS n")
    keys = range(8)
    for second, celsius, shards in [(0, 9, 1), (10, 9, 2), (5, 20, 2), (20, 5, 1)]:
        for key in keys:
            alarms.emit("T", second, c=celsius, k=key)
        drain_as(alarms.dsn, shards)
        assert len(alarms.open()) == 1 + len(keys) * (celsius > 8)
    alarms.settle(until=60)
    assert alarms.listed("attrs -> 'top'") == [9] * 8 + [20] * 8
    assert (alarms.listed("attrs -> 'n'", "site"), sorted(alarms.made())) == ([32], ["clear"] * 8 + ["raise"] * 8)


def test_a_version_with_the_same_key_and_values_keeps_it(raised):
    raised.define(r=ALARM.replace("t.c > 8", "t.c > 7").replace("REPORT", "GAP 1 h REPORT"))
    raised.settle()
    assert raised.open() == [(1, 0, 10)]
    raised.read({3: 30})
    assert_ends_whole(raised, top=30)
    assert raised.listed("rule_version") == [1, 2]


def test_one_that_opens_at_the_very_instant_of_a_change_goes_on_though_the_new_version_would_not_open_it(alarms):
    alarms.define(r=ALARM)
    alarms.read({10: 9})
    alarms.define(r=ALARM.replace("t.c > 8", "t.c > 30"))
    alarms.settle()
    assert alarms.open() == [(1, 10, 10)]
    alarms.read({20: 5})
    assert (alarms.reports(), alarms.made(), alarms.open()) == (
        [("start", 10, 10), ("end", 10, 20)],
        ["raise", "clear"],
        [],
    )


def test_a_late_event_from_before_the_change_ends_an_inherited_episode_as_the_old_version_would(raised):
    raised.define(r=ALARM.replace("t.c > 8", "t.c > 30"))
    raised.settle(until=15)
    raised.read({7: 5})
    assert raised.reports() == [("start", 0, 0), ("end", 0, 7), ("start", 10, 10)]
    assert (raised.listed("rule_version"), raised.open()) == ([1, 1, 1], [(1, 10, 10)])


@pytest.mark.parametrize("successor", [None, ALARM.replace("MAX", "MIN"), ALARM.replace("PER k", "PER k, c")])
def test_a_drop_or_a_version_that_cannot_keep_it_gives_its_end_with_the_old_values(raised, successor):
    raised.settle(until=15)
    raised.define(r=successor) if successor else raised.call("drop_rule", "r")
    raised.settle()
    assert (raised.reports(), raised.listed("rule_version")) == ([("start", 0, 0), ("end", 0, 15)], [1, 1])
    assert [(call["action"], call["arguments"]) for call in raised.recorded()] == [("raise", [1]), ("clear", [20])]
    assert raised.open() == []


def test_on_the_live_clock_a_gap_ends_it_with_no_further_event(db, dsn):
    live = Stage(db, dsn)
    live.call("configure", "lateness", "0")
    live.define(r="EVENT (T t) PER k EPISODE GAP 200 ms")
    with live.worker():
        live.emit("T")
        assert until(lambda: live.listed("phase")) == ["end"]

"""Forgetting a value leaves no trace of it, and the results of a feed that never had it."""

import subprocess

import psycopg
import pytest

from tests.operations.conftest import Feed
from tests.servers import scratch_database
from tests.sql.queries import rows, value
from tests.worker.stage import INSIDE, OUTSIDE, SQUARE, Stage

RULES = {
    "pair": "EVENT ORDER(P a, Q b) PER unit WITHIN 1 h TODO act(a.unit)",
    "unanswered": "EVENT ORDER(P a, !(R r)) PER unit WITHIN 100 s",
    "waited": "EVENT ORDER(P a, !(R r) FOR 100 s) RETURN a.unit AS who",
    "dark": "EVENT !(P p) PER unit WITHIN 100 s",
    "all_dark": "EVENT !(P p) WITHIN 200 s",
    "left": "EVENT EXIT(P p, ZONE z) PER unit",
    "changed": "EVENT (P p) PER unit WHERE PREV(p).n != p.n",
    "quiet": "EVENT (P p) PER unit QUIET 1 h",
    "quiet_by": "EVENT (P p) QUIET 1 h BY p.unit",
    "met": "EVENT ORDER(P a, Q b) WITHIN 1 h RETURN a.unit AS one, b.unit AS other",
    "stay": "EVENT INSIDE(P p, ZONE z) PER unit EPISODE GAP 100 s REPORT START, END",
    "crowd": "EVENT (P p) EPISODE GAP 100 s RETURN COUNT_DISTINCT(p.unit) AS units, COUNT(p) AS n",
    "encounter": "EVENT ORDER(P a, P b) WHERE a.unit != b.unit WITHIN 5 s EPISODE BY a.unit, b.unit GAP 100 s",
    "composed": "EVENT ORDER(quiet x, Q q) PER unit WITHIN 1 h",
    "wrong": "EVENT ORDER(P a, !(L l), Q b) PER unit WITHIN 1 h",
}
GONE, TENANT = "van-gone", "tenant-gone"


def dump(cluster, dsn):
    return subprocess.run([cluster.program("pg_dump"), dsn], capture_output=True, text=True, check=True).stdout


def before(stage, units):
    stage.call("configure", "ack_type", "ACK")
    stage.call("define_zone", "z", SQUARE)
    stage.define(**RULES)
    for second, kind in enumerate("PPQPL"):
        for k, unit in enumerate(["first", GONE, "last"]):
            if unit in units:
                tenant = {"Name": TENANT if unit == GONE else "other"}
                stage.emit(kind, (1.5 if kind == "L" else second) + k / 10, INSIDE, unit=unit, n=second, org=tenant)
        stage.settle()


def after(stage):
    known = value(stage.db, "SELECT max(id) FROM cepdb.composite_events")
    for unit in ["first", GONE]:
        stage.emit("Q", 20, unit=unit), stage.emit("P", 21, OUTSIDE, unit=unit, n=9)
    stage.settle(1000)
    query = """
        SELECT rule, phase, started_at, ended_at, attrs::text, cardinality(event_ids) FROM cepdb.composite_events
        WHERE id > %s ORDER BY 1, 2, 3, 4, 5"""
    return rows(stage.db, query, known)


@pytest.fixture(scope="module")
def never_had_it(cluster, cepdb_template):
    with scratch_database(cluster, cepdb_template) as dsn, psycopg.connect(dsn, autocommit=True) as db:
        stage = Stage(db, dsn)
        stage.call("configure", "clock", "events")
        before(stage, ["first", "last"])
        return after(stage)


@pytest.mark.parametrize(("attribute", "gone"), [("unit", GONE), ("org.name", TENANT)])
def test_a_dump_holds_no_trace_and_later_events_start_afresh(cluster, stage, never_had_it, attribute, gone):
    before(stage, ["first", GONE, "last"])
    stage.db.execute("UPDATE cepdb.composite_events SET acknowledged_at = now() WHERE rule = 'met'")
    assert len(stage.retracted("wrong")) == 6
    others = [number for number, unit in stage.listed("id, attrs ->> 'unit'", "pair") if unit != GONE]
    assert len(others) == 4
    assert stage.call("forget", attribute, gone) >= 5
    for _ in range(2):
        text = dump(cluster, stage.dsn)
        assert "first" in text and GONE not in text and TENANT not in text
        stage.settle()
    assert (stage.listed("id", "pair"), len(stage.retracted("wrong"))) == (others, 4)
    assert after(stage) == never_had_it


def test_a_number_is_forgotten_however_it_is_spelled_and_only_under_its_attribute(idle):
    idle.define(r="EVENT ORDER(A a, B b) PER k")
    for attrs in [{"k": 7}, {"k": "7"}, {"k": 7.0}, {"k": "007"}, {"k": 17}, {"k": 1, "other": 7}]:
        idle.emit("A", 0, **attrs)
    idle.settle()
    assert value(idle.db, "SELECT cepdb.forget('K', 7)") == 3
    assert rows(idle.db, "SELECT key::text FROM cepdb.tokens ORDER BY event_id") == [('"007"',), ("17",), ("1",)]


def test_events_that_are_not_yet_detected_are_forgotten_too(stage):
    stage.define(r="EVENT A a")
    with stage.db.transaction():
        stage.emit("A", 0, k=2)
        kept = stage.emit("A", 1)
        stage.call("forget", "k", "2")
    assert stage.found() == [[kept]]
    assert stage.status("backlog") == 0


def test_what_prev_or_an_episode_took_from_an_event_goes_with_it(cluster, idle):
    idle.define(
        handover="EVENT (P p) PER van WHERE p.driver != PREV(p).driver RETURN PREV(p).phone AS phone",
        called="EVENT (handover h) PER van RETURN h.phone AS phone",
        trip="EVENT (P p) PER van EPISODE GAP 10 s SHAPE PATH(p)",
        last="EVENT (P p) PER van EPISODE GAP 10 s RETURN MAX(p.driver) AS last",
        tally="EVENT (P p) EPISODE GAP 10 s RETURN COUNT() AS n",
    )
    for second, driver in enumerate(["Al", GONE, "Bo", "Cy"]):
        idle.emit("P", second, f"POINT({second} {second**2})", van=2, driver=f"{second}", phone=0)
        idle.emit("P", second, f"POINT({second} {second**2})", van=1, driver=driver, phone=5550000 + second)
    idle.settle(100)
    assert idle.call("forget", "driver", GONE) == 1
    idle.settle()
    left = rows(idle.db, "SELECT rule, attrs -> 'van', count(*) FROM cepdb.composite_events GROUP BY 1, 2")
    of_the_other_van = [("called", 2, 3), ("handover", 2, 3), ("last", 2, 1), ("trip", 2, 1)]
    assert {*left} == {*of_the_other_van, ("called", 1, 1), ("handover", 1, 1), ("tally", None, 1)}
    assert not any(trace in dump(cluster, idle.dsn) for trace in (GONE, "5550001"))


def test_an_event_that_waits_for_its_time_is_no_longer_counted(idle):
    idle.define(r="EVENT A a")
    idle.emit("A", 0), idle.emit("A", 2e9, k=2), idle.emit("A", 2e9, k=3)
    idle.settle()
    idle.call("forget", "k", "2")
    idle.settle()
    assert (idle.status("future_events"), idle.status("backlog")) == (1, 1)


def test_the_deadlines_of_others_are_still_shown(idle):
    idle.define(r="EVENT ORDER(A a, !(B b)) WITHIN 100 s")
    idle.emit("A", 0), idle.emit("A", 1, k=2)
    idle.settle()
    idle.call("forget", "k", "2")
    idle.settle()
    assert value(idle.db, "SELECT count(*) FROM cepdb.deadlines") == 1


@pytest.mark.parametrize(
    "clauses",
    [
        "EPISODE EVERY 1 h RETURN MIN(v.name) AS x",
        "PER site EPISODE GAP 1 h RETURN MIN(UPPER(v.home.street)) AS x",
        "PER site EPISODE GAP 1 h RETURN MAX(v.phone) AS x",
        "EPISODE BY v.site GAP 1 h SHAPE POINTS(v)",
    ],
)
@pytest.mark.parametrize("is_open", [False, True])
def test_an_episode_keeps_nothing_that_it_gathered_in_passing(cluster, idle, clauses, is_open):
    idle.define(r=f"EVENT (V v) {clauses} HIDDEN", shown="EVENT (r e) RETURN e.x AS x")
    for second, (customer, name, phone) in enumerate([(1, "Zed", 1), (7, "Asecret", 5550123456), (2, "Yan", 2)]):
        where = f"POINT({3.14159 if customer == 7 else second} 5)"
        idle.emit("V", second, where, customer=customer, site=1, name=name, phone=phone, home={"street": name})
    idle.settle(None if is_open else 10_000)
    idle.call("forget", "customer", "7")
    for until in (None, 20_000):
        text = dump(cluster, idle.dsn) + str(rows(idle.db, "SELECT ST_AsText(geom) FROM cepdb.composite_events"))
        text += str(rows(idle.db, "SELECT encode(state, 'escape') FROM cepdb._marking"))
        assert not any(trace in text.lower() for trace in ("asecret", "5550123456", "3.14159"))
        idle.settle(until)
    assert len(idle.listed("id", "shown")) == is_open


def test_an_update_that_gave_a_row_to_another_keeps_nothing_of_the_row_as_it_was(cluster, idle):
    idle.db.execute("CREATE TABLE vans (id int, driver text); INSERT INTO vans VALUES (1, 'van-gone')")
    idle.db.execute("SELECT cepdb.watch('vans', 'VAN', on_change => '{update}')")
    idle.define(r="EVENT (VAN v) RETURN v.driver AS driver", was="EVENT (VAN v) RETURN v.old.driver AS was")
    idle.db.execute("UPDATE vans SET driver = 'next'")
    idle.settle()
    assert idle.listed("attrs", "was") == [{"was": GONE}]
    idle.call("forget", "driver", GONE)
    idle.settle()
    assert GONE not in dump(cluster, idle.dsn)
    assert idle.listed("attrs") == [{"driver": "next"}]


def test_rebuilding_adds_no_match_though_the_blocker_is_gone(idle):
    idle.define(r="EVENT ORDER(A a, !(X x), C c) PER k POLICY CHRONICLE")
    idle.emit("A", 0), idle.emit("X", 1, customer=7), idle.emit("C", 2)
    idle.settle()
    idle.call("forget", "customer", "7")
    assert idle.found() == []


WARM = "EVENT (T t) PER k WHERE t.c > 8 EPISODE UNTIL (T ok IF ok.c < 6) RETURN COUNT(t) AS n"


def test_a_key_that_only_reads_like_the_value_keeps_its_episode(idle):
    idle.define(r=WARM)
    idle.emit("T", 0, k="b1", c=10)
    Feed(idle.dsn, idle.db).prune()
    idle.call("forget", "customer", "b1")
    idle.emit("T", 100, k="b1", c=1)
    idle.settle()
    assert idle.listed("attrs -> 'n'") == [1]


def test_a_rule_that_is_stopped_rebuilds_when_it_is_resumed(idle):
    idle.define(r=WARM)
    for second in range(40):
        idle.emit("T", second, c=10, driver="gone" if second == 5 else "other")
    idle.settle()
    idle.db.execute("SELECT cepdb._stop_rule(id, 'a fault', NULL) FROM cepdb._rule_versions")
    idle.settle()
    idle.call("forget", "driver", "gone")
    idle.call("resume_rule", "r")
    idle.emit("T", 100, c=1)
    idle.settle()
    assert idle.listed("attrs -> 'n'") == [39]


def test_a_rule_that_reads_an_episodes_reports_keeps_nothing_that_the_episode_gathered(cluster, idle):
    idle.define(mx=f"{WARM.partition('RETURN')[0]} REPORT START, END RETURN MAX(t.c) AS peak")
    idle.define(r="EVENT (mx m) PER k RETURN m.peak AS p2")
    for second, (driver, degrees) in enumerate([("other", 12), (GONE, 77123.5), ("other", 12), ("other", 1)]):
        idle.emit("T", second, c=degrees, driver=driver)
    idle.settle(until=10)
    idle.call("forget", "driver", GONE)
    idle.settle()
    assert (idle.listed("attrs -> 'p2'"), "77123.5" in dump(cluster, idle.dsn)) == ([12], False)

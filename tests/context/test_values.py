"""Values that once were silently NULL, and the counts that show those which still are."""

from datetime import UTC, datetime, timedelta
from random import Random

import pyarrow as pa
import pytest
import shapely

import cepdb
from cepdb.cdl import compile_rule
from cepdb.engine.run import sifting
from cepdb.net import results
from cepdb.offline.runner import Runner
from tests.reference.feed import instant


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("DATE('2024-10-28') - DATE('2024-10-27')", 86_400),
        ("DATE('2024-03-31') + 1 day + 1 day", "2024-04-02"),
        ("HOUR(DATE('2024-03-31') + 8 h)", 8),
        ("a.opens < '16:05'", True),
        ("a.opens = '9:30'", True),
        ("a.opens IN ('8:00', '09:30')", True),
        ("a.opens = a.short", True),
        ("a.at = '1:00'", True),
        ("TIME(a) <= a.opens", True),
        ("MINUTE(a.opens)", 30),
        ("CLOCK(a, 'Asia/Tokyo')", 9 * 3600),
        ("MATCHES(a.mmsi, '^257\\d{6}$') AND SUBSTRING(a.mmsi, 1, 3) = '257'", True),
        ("CONCAT(a.mmsi, '/', 2.5)", "257000001/2.5"),
        ("SUBSTRING('<a><b>', '<.+?>')", "<a>"),
        ("SUBSTRING('ab?', 'a|ab[*?]')", "ab?"),
        ("7 % 4 + YEAR(a)", 2027),
    ],
)
def test_a_value_reads_as_its_kind(value, expected):
    attrs = {"opens": "09:30:00", "short": "9:30", "at": "2024-01-01T00:00Z", "mmsi": 257000001.0}
    [match] = cepdb.detect(f"EVENT (A a) TIMEZONE 'Europe/Vienna' RETURN {value} AS v", [("A", instant(0), attrs)])
    assert match.attrs["v"] == expected


def test_two_spellings_of_a_clock_are_paired_through_a_key():
    events = [
        ("A", instant(0), {"at": "9:30"}),
        ("B", instant(1), {"at": "09:30:00"}),
        ("B", instant(2), {"at": "9:31"}),
    ]
    assert [m.event_ids for m in cepdb.detect("EVENT ORDER(A a, B b) WHERE a.at = b.at WITHIN 1 h", events)] == [[1, 2]]


def test_a_time_after_for_is_the_deadline_and_one_that_has_passed_is_due_at_once():
    events = [("JOB", instant(60), {"k": k, "due": instant(due).isoformat()}) for k, due in enumerate([0, 500])]
    found = cepdb.detect("EVENT ORDER(JOB j, !DONE FOR j.due) PER k", events, until=instant(900))
    assert [match.ended_at for match in found] == [instant(60), instant(500)]


def test_an_interval_of_arrow_is_seconds():
    table = pa.table({"time": [datetime(2024, 1, 1, tzinfo=UTC)], "allowed": [pa.MonthDayNano([1, 2, 3 * 10**9])]})
    [match] = cepdb.detect("EVENT (A a) RETURN a.allowed AS v", table)
    assert match.attrs["v"] == timedelta(days=32, seconds=3).total_seconds()


@pytest.mark.parametrize("packed", [False, True])
def test_an_interval_column_is_seconds_in_events_and_lookups(idle, packed):
    idle.db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, at timestamptz, allowed interval, steps interval[]);
        CREATE TABLE level AS SELECT 1 AS id, interval '1 month 0.5 s' AS allowed""")
    idle.db.execute("SELECT cepdb.watch('t', 'T', time_column => 'at', packed => %s)", [packed])
    idle.call("watch_lookup", "level", "level", "id")
    idle.define(
        r="EVENT (T t) WHERE t.allowed > 30 min RETURN t.steps AS steps, LOOKUP('level', 1 + 0 * t.id).allowed AS v"
    )
    idle.db.execute("INSERT INTO t VALUES (1, '2024-01-01Z', '1 h', '{2 min}'), (2, '2024-01-01Z', '1 min', NULL)")
    idle.settle()
    assert idle.listed("attrs") == [{"steps": [120], "v": 30 * 86_400 + 0.5}]


@pytest.mark.parametrize(
    ("rule", "warning"),
    [
        ("(A a) WHERE a.v > 30 min", "test e.v > 1800 to be NULL every time"),
        ("ORDER(A a, !(A b) FOR a.v) PER k", "length e1.v to be NULL"),
        ("(A a) WHERE LOOKUP('tags', a.v).n > 1", r"lookup LOOKUP\('tags', e.v\) to be NULL"),
    ],
)
def test_what_was_null_every_time_is_warned_of(rule, warning):
    events = [("A", instant(n), {"k": 1, "v": "soon"}) for n in range(3)]
    with pytest.warns(UserWarning, match=warning):
        assert not cepdb.detect(f"EVENT {rule}", events, lookups={"tags": {"SOON": {"n": 5}}})


def test_prev_in_a_rule_about_pairs_is_offered_a_key():
    text = "EVENT NEAR(PING a, PING b, 50 m) WHERE PREV(a{}).sog < 2 WITHIN 1 min"
    assert "PREV(a PER id)" in compile_rule(text.format(""), "r").warnings[0]
    assert not compile_rule(text.format(" PER mmsi"), "r").warnings


@pytest.mark.parametrize(
    "rule",
    [
        "(A a) WHERE a.v > 1 AND ABS(a.v) < 4",
        "ORDER(A a, A b) PER k WHERE a.v = 1 AND b.v = 4 WITHIN 3 s",
        "ENTER(A a IF a.k < 3, a.v > 1) PER k",
        "INSIDE(A a, ZONE z) PER k WHERE a.v > 1 AND z.v = 1 EPISODE GAP 9 s",
    ],
)
def test_sieved_events_are_counted_once(rule, monkeypatch):
    rng, taken = Random(0), []
    events = [
        ("A", instant(n), {"k": rng.randrange(5), "v": rng.choice([1, 2, 3, 4, None])}, f"POINT({rng.randrange(4)} 0)")
        for n in range(300)
    ]
    zones = [(f"z{v}", shapely.box(v + 0.5, -1, 2.5, 1), {"v": v}) for v in (0, 1)]
    listed = Runner.run

    def run(runner, *arguments):
        yield from listed(runner, *arguments)
        taken.append(sorted(runner.engine.take_counts()[0]))

    monkeypatch.setattr(Runner, "run", run)
    for forced in ("off", "on"):
        monkeypatch.setattr(sifting, "forced", forced)
        cepdb.detect(f"EVENT {rule}", events, zones=zones, batch_size=70, open_episodes=False)
    assert taken[0] == taken[1]
    assert any(counted.refused and counted.nulls for counted in taken[0])


def test_a_worker_counts_across_restarts_and_warns_until_a_value_comes(idle, cli):
    idle.define(r="EVENT (A a) WHERE a.v > 5")
    for second in range(2):
        idle.emit("A", second, v="high")
        idle.settle()
    assert "e.v > 5 to be NULL every time" in idle.rule("warnings")[0]
    for second, value in enumerate([9, 1, 2], 2):
        idle.emit("A", second, v=value)
    idle.settle()
    assert idle.rule("warnings") == []
    shown = cli("explain", "r", "--analyze", "--dsn", idle.dsn).stdout
    assert "Counts\n  Events of type A: 5.\n  e.v > 5: 1 true, 2 false, 2 NULL.\n  Matches: 1.\n" in shown


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("AVG(a.v) OVER 1 h", "numeric"),
        ("AVG(TIME(a)) OVER ALL", "timestamptz"),
        ("SINCE(a)", "timestamptz"),
        ("DATE(a) + 1 day", "text"),
        ("COUNT(o)", "numeric"),
        ("MAX(a.v) OVER 1 h", "v"),
        ("MIN_BY(o.name, o.v)", "name"),
    ],
)
def test_a_views_column_has_the_type_of_its_value_or_of_the_attribute_that_it_reads(value, expected):
    rule = f"EVENT DWELL(A a, a.v > 0, 1 h) PER k AMONG (B o PER j WITHIN 1 h) WHERE COUNT(o) > 0 RETURN {value} AS x"
    column = results.attributes(compile_rule(rule, "r"))[-1]
    assert column.get("type", column.get("reads")) == expected

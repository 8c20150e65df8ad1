import csv
import json
import secrets
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from shapely import Point, box
from sqlalchemy import create_engine, make_url
from sqlalchemy.orm import Session

import cepdb
from tests.explaining.feed import at, store

K = {"k": 1}


def found(client, cdl, start=None, end=None, limit=None):
    return [match.event_ids for match in client.backtest(cdl, start, end, limit)]


def test_it_sees_only_the_period_with_both_its_ends(client):
    store(client, *[("A", second, K) for second in range(5)])
    cdl = "EVENT NEXT(A, A) PER k"
    assert found(client, cdl) == [[1, 2], [2, 3], [3, 4], [4, 5]]
    assert found(client, cdl, at(1), at(3)) == [[2, 3], [3, 4]]
    assert found(client, cdl, limit=1) == [[1, 2]]
    with pytest.raises(cepdb.CepdbError, match="before it starts"):
        found(client, cdl, at(3), at(1))


def test_absences_are_decided_up_to_the_end(client):
    store(client, ("A", 0, K))
    cdl = "EVENT ORDER(A, !B) PER k WITHIN 10 s"
    assert found(client, cdl) == found(client, cdl, at(0), at(9)) == []
    assert found(client, cdl, at(0), at(10)) == [[1]]
    assert [match.ended_at for match in client.backtest("EVENT !B WITHIN 10 s", at(-5), at(9))] == [at(5)]


def test_an_episode_that_is_under_way_at_the_start_keeps_its_length(client):
    store(client, *[("A", second, K) for second in (0, 1, 10, 11, 12, 13)])
    cdl = """RULE fast EVENT (A a) PER k HIDDEN
             RULE trip EVENT (fast f) PER k EPISODE GAP 2 s RETURN COUNT() AS n
             RULE pair EVENT NEXT(A, A) PER k"""
    matches = [(m.rule, m.started_at, m.attrs.get("n")) for m in client.backtest(cdl, at(12), at(20))]
    assert matches == [("pair", at(12), None), ("trip", at(10), 4)]


def test_a_track_that_was_inside_before_the_start_does_not_enter(client):
    client.define_zone("Dock", box(0, 0, 1, 1))
    store(client, ("P", 0, K, 0.5, 0.5), ("P", 1, K, 0.5, 0.5), ("P", 2, {"k": 2}, 0.5, 0.5))
    assert found(client, "EVENT ENTER(P p, ZONE z) PER k", at(1), at(2)) == [[3]]


def test_it_uses_todays_zones(client):
    client.define_zone("Dock", box(5, 5, 6, 6))
    store(client, ("P", 0, K, 5.5, 5.5), ("P", 1, K, 0.5, 0.5))
    client.define_zone("Dock", box(0, 0, 1, 1))
    (match,) = client.backtest("EVENT ENTER(P p, ZONE z) PER k", at(0), at(1))
    assert (match.ended_at, match.attrs, match.geom, match.zones) == (at(1), K, Point(0.5, 0.5), ["Dock"])


def test_rules_that_it_uses_run_too_and_are_not_listed(client):
    store(client, ("A", 0, {"v": 9}), ("A", 1, {"v": 1}), ("B", 2, {}))
    client.define_rule("any_a", "EVENT (A a) RETURN a.v AS v")
    client.define_rule("high", "EVENT (any_a a) WHERE a.v > 5")
    assert found(client, "EVENT ORDER(high, B) WITHIN 1 min") == [[1, 3]]


def test_a_hidden_rule_is_listed_unless_it_feeds_another_that_is_tried(client):
    store(client, ("A", 0, {}), ("B", 1, {}))
    assert found(client, "EVENT A HIDDEN") == [[1]]
    assert found(client, "RULE low EVENT A HIDDEN RULE high EVENT ORDER(low, B) WITHIN 1 min") == [[1, 2]]


def test_a_runaway_rule_is_refused(client):
    client.configure("max_rule_matches", 10)
    store(client, *[("A", second, {}) for second in range(20)])
    with pytest.raises(cepdb.CepdbError, match="max_rule_matches"):
        found(client, "EVENT ORDER(A, A, A)")


def test_the_read_level_is_enough(client, db, dsn):
    client.define_zone("Dock", box(0, 0, 1, 1))
    client.define_rule("r", "EVENT ENTER(P p, ZONE z) PER k QUIET 1 h")
    store(client, ("P", 0, K, 0.5, 0.5), ("P", 1, {"k": 2}, 0.5, 0.5))
    role = f"reader_{secrets.token_hex(4)}"
    db.execute(f"CREATE ROLE {role}")
    client.grant_access(role, "read")
    with cepdb.connect(psycopg.conninfo.make_conninfo(dsn, options=f"-c role={role}")) as reader:
        with pytest.raises(cepdb.CepdbError, match="permission denied"):
            reader.emit("P")
        assert found(reader, "EVENT r") == [[1], [2]]
        assert [step.event_ids for step in reader.why("r", 2) if step.what == "matched"] == [[2]]
        assert "by k" in reader.explain("r").splitting


def test_it_works_on_a_sqlalchemy_session(client, dsn):
    store(client, ("A", 0, K))
    engine = create_engine(make_url(dsn).set(drivername="postgresql+psycopg2"))
    with Session(engine) as session:
        assert found(cepdb.connect(session), "EVENT A") == [[1]]
    engine.dispose()


def test_the_command_finds_what_the_worker_finds_and_stores_nothing(cli, client, db, dsn, tmp_path):
    rules = tmp_path / "rules.cdl"
    rules.write_text(
        "E4=OR(E1, NE(E2,E3)) POLICY RECENT\n"
        "RULE lone EVENT ORDER(E4 a, !E5) WITHIN 1 s\n"
        "RULE pair EVENT ORDER(E6 a, E7 b) PER id WITHIN 20 s POLICY CHRONICLE QUIET 5 s RETURN a.value AS value\n"
    )
    client.define_rule("E4", "E4=OR(E1, NE(E2,E3)) POLICY RECENT")
    for rule in rules.read_text().splitlines()[1:]:
        client.define_rule(rule.split()[1], rule)
    cli("simulate", "--count", 500, "--start", "2024-05-01", "--dsn", dsn, check=True)
    period = ["--from", "2024-05-01", "--to", "2024-05-01T00:00:49.9", "--dsn", dsn]

    lines = cli("backtest", rules, *period, "--format", "jsonl", check=True).stdout.splitlines()
    assert client.composite_events() == []
    cli("worker", "--drain", "--dsn", dsn, check=True)
    stored = [(m.rule, m.ended_at.timestamp(), m.attrs, len(m.event_ids)) for m in client.composite_events()]
    printed = [(m["rule"], seconds(m["ended_at"]), m["attrs"], len(m["events"])) for m in map(json.loads, lines)]
    assert {rule for rule, *_ in stored} == {"E4", "lone", "pair"}
    assert sorted(printed, key=lambda match: match[:2]) == sorted(stored, key=lambda match: match[:2])

    rows = csv.DictReader(cli("backtest", "pair", *period, "--format", "csv", check=True).stdout.splitlines())
    assert [int(row["value"]) for row in rows] == [attrs["value"] for rule, _, attrs, _ in stored if rule == "pair"]


def test_a_date_alone_ends_the_period_with_its_whole_day(cli, client, dsn):
    for time in ("2020-06-30T00:00Z", "2020-06-30T23:59:59.5Z", "2020-07-01T00:00Z"):
        client.emit("A", occurred_at=datetime.fromisoformat(time))
    for end, count in (("2020-06-30", "2 matches"), ("2020-06-30T00:00", "1 match")):
        assert count in cli("backtest", "EVENT A", "--to", end, "--dsn", dsn, check=True).stderr


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize("clock", ["live", "events"])
def test_an_end_in_the_future_decides_no_absence_that_has_yet_to_run_out(client, clock):
    client.configure("clock", clock)
    now = datetime.now(UTC)
    client.emit_many({"type": "A", "occurred_at": now - timedelta(hours=hours)} for hours in (6, 1))
    assert found(client, "EVENT ORDER(A a, !B) WITHIN 5 h", end=now + timedelta(days=1)) == [[1]]

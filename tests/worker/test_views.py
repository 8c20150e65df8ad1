"""The stored net, its marking and its results, as users read them."""

import psycopg
import pytest

from tests.actions.scene import until
from tests.sql.queries import column, rows
from tests.worker.stage import PAIR, UNANSWERED, at


def nodes(db):
    return set(column(db, "SELECT id FROM cepdb.places UNION ALL SELECT id FROM cepdb.transitions"))


def test_arcs_join_every_place_and_transition_and_nodes_name_the_rules_that_share_them(idle):
    idle.define(r=PAIR, other="EVENT ORDER(A a, C c) PER k WITHIN 10 s")
    idle.settle()
    assert set(column(idle.db, "SELECT unnest(ARRAY[place, transition]) FROM cepdb.arcs")) == nodes(idle.db)
    types = "SELECT rules FROM cepdb.places WHERE kind = 'type' AND label IN ('A', 'B', 'C') ORDER BY label"
    assert column(idle.db, types) == [["other", "r"], ["r"], ["other"]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (PAIR, "EVENT ORDER(a x, b y) WITHIN 10000 ms PER k"),
        (
            "EVENT (A a) && (B b) WHERE a.k = b.k AND a.v > 1 WITHIN 9 s",
            "EVENT AND(B p, A q) WHERE 1 < q.v AND p.k = q.k WITHIN 9 s",
        ),
        ("EVENT (A a) || NE(B b, C c) POLICY RECENT", "EVENT OR(NE(B x, C y), A z) POLICY RECENT"),
        ("EVENT NEAR(A a, B b, 1 km) WITHIN 9 s", "EVENT NEAR(B a, A b, 1000 m) WITHIN 9 s"),
    ],
)
def test_a_rule_that_repeats_another_adds_only_its_final_transition(idle, first, second):
    idle.define(r=first)
    idle.emit("OTHER", 0)
    idle.settle()
    before = nodes(idle.db)
    idle.define(twin=second)
    for second_of_day, kind in enumerate("ABC", 1):
        idle.emit(kind, second_of_day, "POINT(0.001 0.001)" if kind == "C" else "POINT(0 0)", v=2)
    assert idle.found() == idle.found("twin") != []
    (added,) = nodes(idle.db) - before
    assert rows(idle.db, "SELECT kind, rules FROM cepdb.transitions WHERE id = %s", added) == [("report", ["twin"])]


def test_the_worker_runs_the_net_in_the_tables_and_not_the_text(idle):
    idle.define(r="EVENT A a WHERE a.v = 'written'")
    idle.settle()
    idle.db.execute("UPDATE cepdb._transitions SET spec = replace(spec::text, 'written', 'stored')::json")
    idle.emit("A", 0, v="written")
    stored = idle.emit("A", 1, v="stored")
    assert idle.found() == [[stored]]


def test_tokens_and_deadlines_show_what_a_running_worker_holds(idle):
    idle.define(r=UNANSWERED)
    held = "SELECT event_id, occurred_at, rules, ST_AsText(geom) FROM cepdb.tokens"
    with idle.worker():
        a = idle.emit("A", 1, "POINT(1 2)")
        assert until(lambda: rows(idle.db, held)) == [(a, at(1), ["r"], "POINT(1 2)")]
        assert rows(idle.db, "SELECT rule, key, due_at FROM cepdb.deadlines") == [("r", 1, at(11))]
        idle.settle(until=12)
    assert rows(idle.db, "TABLE cepdb.tokens") == rows(idle.db, "TABLE cepdb.deadlines") == []


def test_a_deadline_is_listed_only_for_the_rules_that_wait_for_it(idle):
    idle.define(
        soon="EVENT ORDER(A a, !(B b)) PER k WITHIN 1 min",
        later="EVENT ORDER(A a, !(B b)) PER k WITHIN 10 days",
        never="EVENT ORDER(A a, !(B b), C c) PER k WITHIN 1 h",
        single="EVENT A a PER k",
    )
    idle.emit("A", 0)
    idle.settle(until=1)
    assert rows(idle.db, "SELECT rule, due_at FROM cepdb.deadlines ORDER BY 2") == [
        ("soon", at(60)),
        ("later", at(864_000)),
    ]
    idle.settle(until=61)
    assert rows(idle.db, "SELECT rule, due_at FROM cepdb.deadlines") == [("later", at(864_000))]


def test_consumed_and_expired_tokens_are_not_listed(idle):
    idle.define(r=f"{PAIR} POLICY CHRONICLE")
    idle.emit("A", 0, k=2)
    idle.emit("A", 11)
    waiting = idle.emit("A", 12)
    idle.emit("B", 13)
    idle.settle()
    assert column(idle.db, "SELECT event_id FROM cepdb.tokens") == [waiting]


def test_a_composite_event_has_its_times_geometry_attributes_and_parts(idle):
    idle.define(r="EVENT (A a) && (B b) PER k WITHIN 10 s RETURN a.v + b.v AS total")
    a, b = idle.emit("A", 2, "POINT(3 4)", v=1), idle.emit("B", 1, "POINT(1 2)", v=2)
    idle.settle()
    assert idle.listed("started_at, ended_at, ST_AsEWKT(geom), attrs, event_ids") == [
        (at(1), at(2), "SRID=4326;MULTIPOINT(1 2,3 4)", {"k": 1, "total": 3}, [b, a])
    ]
    (match,) = idle.listed("id")
    assert sorted(rows(idle.db, "TABLE cepdb.composite_parts")) == [(match, "a", a, None), (match, "b", b, None)]
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        idle.db.execute("UPDATE cepdb.composite_events SET attrs = '{}'")

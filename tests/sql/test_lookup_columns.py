"""A lookup copies and shows only the columns that rules read, or those that it is given."""

from datetime import UTC, datetime

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import cepdb
from cepdb.cdl import compile_rule, needs
from cepdb.worker import drain
from tests.sql.queries import column, define_reader, rows, value

STORED = "SELECT r::text FROM cepdb._lookup_rows r ORDER BY id"


@pytest.fixture
def users(db):
    db.execute("""CREATE TABLE users (id int PRIMARY KEY, tier text, "Age" int, password_hash text, home geometry);
        INSERT INTO users VALUES (1, 'gold', 30, 'SECRET', 'POINT(1 2)'), (2, 'tin', 10, 'SECRET', NULL);
        SELECT cepdb.configure('clock', 'events'), cepdb.watch_lookup('users', 'users')""")
    define_reader(db, "users", "tier")
    return db


def shown(db):
    return column(db, "SELECT attrs || shapes FROM cepdb.lookup_rows ORDER BY key")


def test_an_unread_column_is_not_stored_and_a_change_to_it_stores_nothing(users):
    assert shown(users) == [{"id": 1, "tier": "gold"}, {"id": 2, "tier": "tin"}]
    before, marks = column(users, STORED), rows(users, "TABLE cepdb._marks")
    assert len(before) == 2  # The rule's column was added to the rows that there were.
    users.execute("UPDATE users SET password_hash = 'SECRET 2', home = 'POINT(3 4)'")
    assert (column(users, STORED), rows(users, "TABLE cepdb._marks")) == (before, marks)
    users.execute("INSERT INTO users VALUES (3, 'tin', 1, 'SECRET'); UPDATE users SET tier = 'lead'")
    assert "SECRET" not in str(column(users, STORED))


def test_a_column_is_shown_only_while_a_rule_reads_it_and_the_table_has_it(users, dsn):
    define_reader(users, "users", "AGE")
    drain(dsn)
    assert shown(users) == [{"id": 1, "Age": 30}, {"id": 2, "Age": 10}]
    users.execute("SELECT cepdb.drop_rule('of users')")
    before = column(users, STORED)
    users.execute("""UPDATE users SET "Age" = 31""")
    assert (shown(users), column(users, STORED)) == ([{"id": 1}, {"id": 2}], before)
    define_reader(users, "users", "age", "tier")
    users.execute("ALTER TABLE users DROP tier")
    assert shown(users) == [{"id": 1, "Age": 31}, {"id": 2, "Age": 31}]


def test_a_new_version_finds_its_new_column_in_the_row_that_an_inherited_half_match_met(users, dsn):
    rule = "EVENT ORDER(A a, B b) PER k WITHIN 1 h RETURN LOOKUP('users', a.k).{} AS found"
    with cepdb.connect(dsn) as client:
        client.define_rule("r", rule.format("tier"))
        client.emit("A", {"k": 1}, occurred_at=datetime(2024, 1, 1, 12, tzinfo=UTC))
        drain(dsn)
        client.define_rule("r", rule.format("age"))
        client.emit("B", {"k": 1}, occurred_at=datetime(2024, 1, 1, 12, 5, tzinfo=UTC))
        drain(dsn)
        assert [match.attrs for match in client.composite_events("r")] == [{"k": 1, "found": 30}]


def test_a_running_worker_sees_a_column_that_is_new_or_that_changed_while_no_rule_read_it(users, dsn):
    with cepdb.connect(dsn) as client, cepdb.Worker(dsn):
        for name in ("first", "second"):
            client.define_rule(name, "EVENT (A a) RETURN LOOKUP('users', a.k).age AS age")
            client.emit("A", {"k": 1})
            client.wait()
            client.drop_rule(name)
            users.execute("""UPDATE users SET "Age" = "Age" + 1""")
        assert [match.attrs["age"] for match in client.composite_events()] == [30, 31]


def test_a_new_column_holds_up_no_reader_and_a_named_one_no_writer(users, dsn, connect):
    other = connect(dsn)
    other.execute("SET lock_timeout = '200ms'")
    with users.transaction():
        define_reader(users, "users", "age")
        assert value(other, "SELECT count(*) FROM users") == 2
        with pytest.raises(psycopg.errors.LockNotAvailable):  # Its trigger would store no age.
            other.execute("INSERT INTO users VALUES (3, 'tin', 3)")
    users.execute("SELECT cepdb.watch_lookup('users', 'users', columns => '{tier, age}')")
    with users.transaction():
        define_reader(users, "users", "tier", "age")
        other.execute("INSERT INTO users VALUES (3, 'tin', 3)")
    assert shown(users)[2] == {"id": 3, "tier": "tin", "Age": 3}


def test_columns_and_a_condition_choose_what_is_copied(users):
    users.execute("""SELECT cepdb.watch_lookup('users', 'users', columns => '{age}', condition => '"Age" >= 18')""")
    assert shown(users) == [{"id": 1, "Age": 30}]
    users.execute("""UPDATE users SET "Age" = 40 - "Age"; INSERT INTO users VALUES (3, 'tin', 3), (4, 'tin', 44)""")
    users.execute("DELETE FROM users WHERE id = 3")
    assert shown(users) == [{"id": 2, "Age": 30}, {"id": 4, "Age": 44}]
    assert rows(users, "SELECT problem, cepdb._bad_rows() FROM cepdb.watches") == [(None, 0)]
    assert value(users, "SELECT columns FROM cepdb.lookups") == ["Age", "id"]


def test_a_backtest_reads_an_uncopied_column_with_the_callers_own_rights(users, dsn, new_role):
    users.execute("""SELECT cepdb.emit('P', '{"k": 1}', 'POINT(1 2)'), cepdb.emit('P', '{"k": 2}')""")
    rule = "EVENT (P p) WHERE NEAR(p, LOOKUP('users', p.k).home, 1 m) RETURN LOOKUP('users', p.k).age AS age"
    users.execute("SELECT cepdb.grant_access(%s, 'read')", [analyst := new_role()])
    with cepdb.connect(make_conninfo(dsn, user=analyst)) as client:
        with pytest.raises(cepdb.CepdbError, match="No defined rule reads its column 'Age'"):
            list(client.backtest(rule))
        users.execute(f"GRANT SELECT ON users TO {analyst}")
        assert [match.attrs for match in client.backtest(rule)] == [{"age": 30}]


def test_sql_finds_in_a_rules_text_the_columns_that_the_compiler_finds(db):
    for condition in [
        "LOOKUP('a', p.k).x > p.y AND lookup ( \"b\" , p.k ) . Y = PREV(p).z",
        "LOOKUP('a', LOOKUP('it''s', CONCAT(p.k, ')')).owner).'full name'.first = 'LOOKUP(''a'', p.k).no'",
        "p.v-LOOKUP('a', (p.k + 1) * 2).x-1 > 0 -- LOOKUP('a', p.k).no\n AND LOOKUP('b', p.k) IS NULL",
        "LOOKUP（‘a’，p.k）.größe = 1 ∧ LOOKUP(“b”, p.k).名前 ≠ LOOKUP('a', p.k).list[1].no",
    ]:
        text = f"EVENT (P p) PER k WHERE {condition}"
        found = value(db, "SELECT cepdb._lookup_reads(%s)", text)
        expected = {(lookup, name.lower()) for lookup, name in needs(compile_rule(text, "r")).columns}
        assert {(lookup, name) for lookup in found for name in found[lookup]} == expected

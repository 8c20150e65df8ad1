"""The dispatcher, a worker and a follower behind PgBouncer."""

import psycopg
import pytest

import cepdb
from cepdb.worker import drain
from tests.actions.scene import until
from tests.servers import transaction_pooler
from tests.sql.queries import rows


@pytest.fixture
def pooled_dsn(db):
    """The test's database through a pool of one connection, in transaction mode, on a private socket."""
    with transaction_pooler(db, "default_pool_size = 1") as pooled:
        yield pooled


def test_calls_are_made_through_a_pooler_and_leave_nothing_in_its_session(scene, endpoint, pooled_dsn, dispatch):
    scene.db.execute("SELECT cepdb.define_rule('also', 'EVENT PING p TODO hook')")
    scene.leave_calls(20)
    scene.define("sql", "record")
    scene.define("webhook", endpoint.url, name="hook")
    dispatch(through=pooled_dsn)
    until(lambda: set(scene.calls()) == {"done"})
    assert len(scene.recorded()) == len(endpoint.requests) == 20
    with psycopg.connect(pooled_dsn, autocommit=True) as next_client:
        assert rows(next_client, "SELECT pg_listening_channels()") == []
        assert rows(next_client, "SELECT name FROM pg_prepared_statements") == []
        assert rows(next_client, "SHOW statement_timeout") == [("0",)]


def test_neither_a_worker_nor_a_follower_listens_through_a_pooler(db, pooled_dsn):
    db.execute("SELECT cepdb.configure('clock', 'events'), cepdb.define_rule('any', 'EVENT (A a)'), cepdb.emit('A')")
    drain(pooled_dsn)
    with cepdb.connect(pooled_dsn) as client:
        assert len(list(client.follow(after=0, timeout=0))) == 1
    with psycopg.connect(pooled_dsn, autocommit=True) as next_client:
        assert rows(next_client, "SELECT pg_listening_channels()") == []

"""The dispatcher behind PgBouncer."""

import subprocess

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from cepdb.embedded import account
from tests.actions.scene import until
from tests.servers import reachable_directory, require_program
from tests.sql.queries import rows


@pytest.fixture
def pooled_dsn(db):
    """The test's database through a pool of one connection, in transaction mode, on a private socket."""
    program = require_program("pgbouncer")
    with reachable_directory() as parent:
        home = parent / "pool"
        account.make_private(home)
        server = make_conninfo(host=db.info.host, port=db.info.port, dbname=db.info.dbname, user=db.info.user)
        (home / "pool.ini").write_text(
            f"[databases]\npooled = {server}\n"
            f"[pgbouncer]\nunix_socket_dir = {home}\nlisten_port = 6432\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        # Like the server, PgBouncer will not run as root.
        with subprocess.Popen([program, home / "pool.ini"], **account.process_options()) as pooler:
            try:
                until((home / ".s.PGSQL.6432").exists)
                yield make_conninfo(host=str(home), port=6432, dbname="pooled", user=db.info.user)
            finally:
                pooler.kill()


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

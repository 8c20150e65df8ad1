"""A console served from this process."""

import socket
import threading
import uuid
from contextlib import ExitStack

import pytest
import uvicorn
from psycopg.conninfo import make_conninfo

import cepdb
from cepdb.console.app import connection_pool, create_app


@pytest.fixture
def client(dsn):
    with cepdb.connect(dsn) as opened:
        opened.configure("clock", "events")
        yield opened


@pytest.fixture
def serve(request):
    """`serve(dsn, **options)` starts a console on loopback and returns its address."""
    if (
        "dsn" in request.fixturenames
    ):  # Dropped first, the database would keep a request waiting for the pool's timeout.
        request.getfixturevalue("dsn")
    with ExitStack() as stack:

        def start(dsn, **options):
            pool = stack.enter_context(connection_pool(dsn))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            config = uvicorn.Config(create_app(pool, **options), log_config=None, lifespan="off", ws="none")
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/"

        yield start


@pytest.fixture
def reader(client, db, dsn):
    """The DSN of a role with only `read`."""
    role = f"reader_{uuid.uuid4().hex}"
    db.execute(f"CREATE ROLE {role} LOGIN")
    client.grant_access(role, "read")
    yield make_conninfo(dsn, user=role)
    client.revoke_access(role)
    db.execute(f"DROP ROLE {role}")

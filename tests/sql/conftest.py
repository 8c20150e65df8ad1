"""Roles, which belong to the whole server and so need names of their own."""

import uuid
from contextlib import ExitStack

import psycopg
import pytest
from psycopg.conninfo import make_conninfo


@pytest.fixture
def new_role(cluster):
    """`new_role()` creates an ordinary role and returns its name."""

    def create():
        name = f"role_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(cluster.url(), autocommit=True) as admin:
            admin.execute(f"CREATE ROLE {name} LOGIN")
        return name

    return create


@pytest.fixture
def connect():
    """`connect(dsn, role=None)` opens an autocommit connection that lasts for the test."""
    with ExitStack() as stack:

        def open_connection(dsn, role=None):
            connection = psycopg.connect(make_conninfo(dsn, user=role), autocommit=True)
            stack.callback(connection.close)
            return connection

        yield open_connection

"""Throw-away PostgreSQL servers and databases, and the outside programs that tests need."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from cepdb.embedded import account, programs
from cepdb.embedded.cluster import Cluster

# By default a subscription starts a worker only every 5 s.
SETTINGS = {"fsync": "off", "shared_buffers": "64MB", "wal_level": "logical", "wal_retrieve_retry_interval": "100ms"}


def require_program(name):
    """The path of a program. Without it the test is skipped, except in CI, where it must not go unrun."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return path


@contextmanager
def reachable_directory():
    """A temporary directory that root's server can enter, as it cannot enter pytest's `tmp_path`."""
    with tempfile.TemporaryDirectory(prefix="cepdb-test-", dir="/tmp") as name:
        Path(name).chmod(0o711)
        yield Path(name)


@contextmanager
def running_cluster():
    """A new cluster on the programs in CEPDB_TEST_PG_BIN, else on the embedded ones."""
    with reachable_directory() as directory:
        cluster = Cluster(Path(os.environ.get("CEPDB_TEST_PG_BIN") or programs.fetch()), directory / "server")
        try:
            cluster.init(SETTINGS)
            cluster.start()
            yield cluster
        finally:
            cluster.stop(signal.SIGQUIT)  # The data is about to go, so a checkpoint would be wasted.


def create_database(cluster, name, template=None):
    """Copy a template, or without one make a database that holds only PostGIS. Return its URL."""
    with psycopg.connect(cluster.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template or 'template1'} STRATEGY file_copy")
    if template is None:
        with psycopg.connect(cluster.url(name)) as connection:
            connection.execute("CREATE EXTENSION postgis")
    return cluster.url(name)


@contextmanager
def scratch_database(cluster, template=None):
    """The URL of a database from `create_database`, which is dropped afterwards even if sessions remain."""
    name = f"test_{uuid.uuid4().hex}"
    try:
        yield create_database(cluster, name, template)
    finally:
        with psycopg.connect(cluster.url(), autocommit=True) as admin:
            admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@contextmanager
def transaction_pooler(db, settings):
    """The DSN of a database through PgBouncer in transaction mode, on a private socket."""
    program = require_program("pgbouncer")
    with reachable_directory() as parent:
        home = parent / "pool"
        account.make_private(home)
        server = make_conninfo(host=db.info.host, port=db.info.port, dbname=db.info.dbname, user=db.info.user)
        (home / "pool.ini").write_text(
            f"[databases]\npooled = {server}\n"
            f"[pgbouncer]\nunix_socket_dir = {home}\nlisten_port = 6432\nauth_type = any\n"
            f"pool_mode = transaction\n{settings}\n"
        )
        # Like the server, PgBouncer will not run as root.
        with subprocess.Popen([program, "--quiet", home / "pool.ini"], **account.process_options()) as pooler:
            try:
                while not (home / ".s.PGSQL.6432").exists():
                    assert pooler.poll() is None
                    time.sleep(0.01)
                yield make_conninfo(host=str(home), port=6432, dbname="pooled", user=db.info.user)
            finally:
                pooler.kill()

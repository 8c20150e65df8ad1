"""Fixtures that give each test a real database of its own."""

import gc
import os
import subprocess
import sys

import psycopg
import pytest

from tests import packing
from tests.servers import create_database, reachable_directory, running_cluster, scratch_database


def pytest_configure(config):
    config.addinivalue_line("markers", "database: runs on the server that CEPDB_TEST_PG_BIN chooses")
    config.addinivalue_line("markers", "unpacked: is skipped under CEPDB_TEST_PACKED=1, which packs every event")
    # Random rules often name what their random feed lacks, have no window, meet equal times and leave things open.
    config.addinivalue_line("filterwarnings", "ignore::UserWarning:tests.reference.runs")
    config.addinivalue_line("filterwarnings", "ignore:events. rule .* (uses|compares) the:UserWarning")
    config.addinivalue_line("markers", "slow: takes over ten seconds; `-m 'not slow'` leaves these out")


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if {"cluster", "own_cluster"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("database")
        if packing.IS_FORCED and item.get_closest_marker("unpacked"):
            item.add_marker(pytest.mark.skip(reason="it chooses for itself how its events are stored"))


def pytest_collection_finish():
    """Going through every imported library for cycles, again and again, would take a sixth of the tests' CPU time."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def cluster():
    """The server that this pytest process's tests share."""
    with running_cluster() as shared:
        yield shared


@pytest.fixture
def own_cluster():
    """A running server that the test may crash or stop. `create_database` gives it a database with PostGIS."""
    with running_cluster() as own:
        yield own


@pytest.fixture(scope="session")
def postgis_template(cluster):
    create_database(cluster, "template_postgis")
    return "template_postgis"


@pytest.fixture(scope="session")
def cepdb_template(cluster, postgis_template):
    from cepdb.store.install.schema import install

    install(url := create_database(cluster, "template_cepdb", postgis_template))
    if packing.IS_FORCED:
        packing.force(url)
    return "template_cepdb"


@pytest.fixture
def empty_dsn(cluster, postgis_template):
    """The URL of a new database that holds only PostGIS."""
    with scratch_database(cluster, postgis_template) as url:
        yield url


@pytest.fixture
def dsn(cluster, cepdb_template):
    """The URL of a new database with cepdb installed."""
    with scratch_database(cluster, cepdb_template) as url:
        yield url


@pytest.fixture
def db(dsn):
    """An autocommit connection to `dsn`."""
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="session")
def cli():
    """`cli(*arguments, env={}, **options)` runs the command and returns its CompletedProcess, with text output.

    `env` adds variables, and the other options go to `subprocess.run`. Tests share one embedded server.
    """
    with reachable_directory() as home:

        def run(*arguments, env=None, **options):
            inherited = {name: value for name, value in os.environ.items() if name != "CEPDB_DSN"}
            return subprocess.run(
                [sys.executable, "-m", "cepdb", *map(str, arguments)],
                env={**inherited, "CEPDB_HOME": str(home), **(env or {})},
                **{"capture_output": True, "text": True, "timeout": 300, **options},
            )

        try:
            yield run
        finally:
            if any(home.iterdir()):
                run("db", "stop", check=True)

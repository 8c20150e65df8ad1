"""Two databases that are given the same rows: one watches them packed, and the other does not."""

import psycopg
import pytest

from tests.packed.twins import Twins
from tests.servers import scratch_database
from tests.sql.conftest import connect, new_role  # noqa: F401
from tests.worker.stage import Stage


@pytest.fixture
def packed(db, dsn):
    db.execute("SELECT cepdb.configure('clock', 'events')")
    return Stage(db, dsn)


@pytest.fixture
def twins(packed, cluster, cepdb_template):
    with scratch_database(cluster, cepdb_template) as dsn, psycopg.connect(dsn, autocommit=True) as db:
        db.execute("SELECT cepdb.configure('clock', 'events')")
        yield Twins(packed, Stage(db, dsn))

import pytest

import cepdb
from tests.worker.stage import Stage


@pytest.fixture
def stage(db, dsn):
    """On the events' clock, with no worker running: each time that it settles, a new one starts and exits."""
    stage = Stage(db, dsn)
    stage.call("configure", "clock", "events")
    return stage


@pytest.fixture
def client(stage, dsn):
    with cepdb.connect(dsn) as opened:
        yield opened

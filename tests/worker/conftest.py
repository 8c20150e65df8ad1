"""Databases on each clock, with and without a worker."""

from contextlib import nullcontext

import pytest

from tests.worker.stage import Stage


@pytest.fixture
def live(db, dsn):
    """On the live clock, with no worker running."""
    return Stage(db, dsn)


@pytest.fixture
def idle(live):
    """On the events' clock, with no worker running."""
    live.call("configure", "clock", "events")
    return live


@pytest.fixture(params=["one worker", "restarts"])
def stage(request, idle):
    """On the events' clock. Each test runs under one worker, and again with a new worker each time it settles."""
    with idle.worker() if request.param == "one worker" else nullcontext():
        yield idle

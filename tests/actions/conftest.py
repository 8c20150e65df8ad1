"""A rule that calls an action, an endpoint to call, and workers to do it."""

import os
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from cepdb.worker.actions import Dispatcher
from tests.actions.scene import Endpoint, Scene


@pytest.fixture
def scene(db, dsn):
    return Scene(db, dsn)


@pytest.fixture
def endpoint():
    """An HTTP server on loopback that records what it is sent."""
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.open.set()
        server.shutdown()


@pytest.fixture
def dispatch(dsn):
    """`dispatch(settings)` starts a dispatcher that lasts for the test."""
    with ExitStack() as stack:

        def start(settings=None, through=dsn):
            dispatcher = Dispatcher(through, settings)
            dispatcher.start()
            stack.callback(dispatcher.stop)
            return dispatcher

        yield start


@pytest.fixture
def worker(dsn):
    """`worker(*options, env={})` starts `cepdb worker`, and kills it after the test."""
    with ExitStack() as stack:

        def start(*options, env=None):
            command = [sys.executable, "-m", "cepdb", "worker", "--dsn", dsn, *options]
            process = stack.enter_context(subprocess.Popen(command, env={**os.environ, **(env or {})}))
            stack.callback(process.kill)
            return process

        yield start

"""A console served from this process, and a page in Debian's Chromium."""

import socket
import threading
from contextlib import ExitStack

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

import cepdb
from cepdb.console.app import create_app
from cepdb.console.pool import Pool
from tests.servers import require_program

PATIENCE_MS = 30_000


@pytest.fixture
def client(dsn):
    with cepdb.connect(dsn) as opened:
        opened.configure("clock", "events")
        yield opened


@pytest.fixture
def serve():
    """`serve(dsn, **options)` starts a console on loopback and returns its address."""
    with ExitStack() as stack:

        def start(dsn, **options):
            pool = Pool(dsn)
            stack.callback(pool.close)
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            config = uvicorn.Config(create_app(pool, **options), log_config=None, lifespan="off", ws="none")
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/"

        yield start


@pytest.fixture(scope="module")  # No longer, because Playwright keeps an event loop running in this thread.
def browser():
    chromium = require_program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])  # Emulating one is slow.


@pytest.fixture
def page(browser, serve):
    """It fails the test if a script throws or breaks the content policy."""
    faults = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        opened = context.new_page()
        opened.set_default_timeout(PATIENCE_MS)
        opened.on("pageerror", lambda error: faults.append(error.stack))
        opened.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        yield opened
    assert faults == []

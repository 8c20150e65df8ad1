"""A page in Debian's Chromium, which can reach nothing but loopback."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.browser.steps import DESKTOP, PHONE, overflows
from tests.servers import require_program

PATIENCE_MS = 30_000
OPTIONS = [
    "--disable-gpu",  # Emulating one is slow.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="package")  # No longer, because Playwright keeps an event loop running in this thread.
def browser():
    chromium = require_program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OPTIONS)


@pytest.fixture
def page(browser, serve):
    """It fails the test if a script throws or breaks the content policy."""
    faults = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], ignore_https_errors=True) as context:
        opened = context.new_page()
        opened.set_default_timeout(PATIENCE_MS)
        opened.on("pageerror", lambda error: faults.append(error.stack))
        opened.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        yield opened
    assert faults == []


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def size(request, page):
    """Runs the test at both widths. It fails the test if the page ends up wider than its window."""
    page.set_viewport_size(request.param)
    yield request.param
    assert not overflows(page)

"""Fixtures for Chromium. A test fails if its page logs an error or calls another server."""

import re
import shutil

import pytest

from harness.waiting import PATIENCE_SECONDS

_QUIET = ("quic", "gpu", "background-networking", "component-update", "sync")


# By module: while Playwright runs, no other event loop can run in this thread.
@pytest.fixture(scope="module")
def window():
    """Tests share it, with a tab each: a new window costs Chromium over a second of CPU."""
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("Chromium is not on the PATH.")
    playwright.expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with playwright.sync_playwright() as driver:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in _QUIET)]
        context = driver.chromium.launch(executable_path=chromium, args=flags).new_context(locale="en-US")
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        context.new_page()  # a window closes with its last tab
        yield context


@pytest.fixture
def page(window):
    """Chromium logs every request that fails; list those that the test expects in `page.refusals`."""
    with window.new_page() as page:
        problems, servers = [], set()
        page.refusals = []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", lambda dialog: (problems.append(f"alert: {dialog.message}"), dialog.dismiss()))
        page.on("request", lambda request: servers.add(request.url.split("/")[2]))
        yield page
        page.evaluate("() => localStorage.clear()")
    expected = re.compile(f"Failed to load resource.*({'|'.join(page.refusals) or '(?!)'})")
    assert [problem for problem in problems if not expected.match(problem)] == []
    assert len(servers) == 1

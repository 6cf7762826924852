"""Finding things on a page the way a person does: by role and by name."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect


def visit(page, stack, address=""):
    page.goto(f"{stack.url}/#/{address}")


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def refresh(page):
    """As on coming back to the tab, so that a test need not wait for the page's next look."""
    page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")


def add_metadata_filter(page, key, value):
    page.get_by_label("Metadata key").fill(key)
    page.get_by_label("Value").fill(value)
    page.keyboard.press("Enter")


def lose_next_answer(page, address, **fetch):
    """The API gets the request, and the page gets no answer."""

    def lose(route):
        route.fetch(**fetch)
        route.abort()

    page.refusals.append("ERR_FAILED")
    page.route(address, lose, times=1)


def download(page, name):
    with page.expect_download() as started:
        press(page, name)
    return started.value


def expect_status(page, status):
    expect(page.locator("h1 .badge")).to_have_text(status)


def expect_no_sideways_scroll(page):
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), page.url

"""Finding things on a page the way a person does: by role and by name."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect


def visit(page, stack, address=""):
    page.goto(f"{stack.url}/#/{address}")


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def expect_status(page, status):
    expect(page.locator("h1 .badge")).to_have_text(status)


def expect_no_sideways_scroll(page):
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), page.url

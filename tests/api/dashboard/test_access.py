"""Workflows, questions, schedules, tenants and versions: in both themes, on a phone, and by keyboard."""

import pytest

from .pages import card, expect, expect_no_sideways_scroll, expect_status, visit

# The texts whose contrast with what lies behind them is under WCAG's 4.5.
FAINT_TEXTS = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const linear = (level) => (level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4);
  function luminance(layers) {
    for (const colour of layers) (pen.fillStyle = colour), pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((level) => linear(level / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  }
  const behind = (one) => (one ? [...behind(one.parentElement), getComputedStyle(one).backgroundColor] : []);
  const hasText = (one) => [...one.childNodes].some((node) => node.data?.trim());
  return [...document.querySelectorAll("body *:not(:disabled)")]
    .filter((one) => hasText(one) && one.checkVisibility({ visibilityProperty: true }))
    .filter((one) => {
      const both = [luminance(behind(one)), luminance([getComputedStyle(one).color])];
      return Math.max(...both) / Math.min(...both) < 4.5;
    })
    .map((one) => one.outerHTML);
}"""
# The controls that a narrow screen cuts off.
CUT_OFF = """() => [...document.querySelectorAll("main :is(button, .button, input, select)")]
  .filter((one) => one.checkVisibility() && one.getBoundingClientRect().right > innerWidth)
  .map((one) => one.outerHTML)"""


@pytest.fixture
def asking(stack):
    """A workflow at its first question, which a schedule started."""
    body = {"agent": "shipper", "input": "A box", "cron": "0 9 29 2 *", "timezone": "America/Los_Angeles"}
    stack.http.put("/v1/schedules/parcels-on-leap-days", json=body).raise_for_status()
    yield stack.post("/v1/schedules/parcels-on-leap-days/run")
    stack.http.delete("/v1/schedules/parcels-on-leap-days")


def tab_to(page, control):
    expect(control).to_be_visible()
    for _ in range(60):
        if control.evaluate("one => one.matches(':focus-visible')"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {control}")


def key_press(page, name):
    tab_to(page, page.get_by_role("button", name=name, exact=True))
    page.keyboard.press("Enter")


def test_they_can_be_read_on_a_phone_in_both_themes(page, stack, asking):
    page.set_viewport_size({"width": 360, "height": 700})
    for address, text in {
        f"jobs/{asking['id']}": "Where does it go?",
        "approvals": "Clear decided",
        "schedules": "parcels-on-leap-days",
        "schedules/parcels-on-leap-days": "Next tick",
        "tenants": "Act as",
        "agents/shipper": "Split traffic",
    }.items():
        visit(page, stack, address)
        expect(page.locator("main")).to_contain_text(text)
        expect_no_sideways_scroll(page)
        assert page.evaluate(CUT_OFF) == [], address
        for theme in ("light", "dark"):
            page.emulate_media(color_scheme=theme)
            assert page.evaluate(FAINT_TEXTS) == [], (address, theme)


def test_they_can_be_used_with_the_keyboard_alone(page, stack, asking):
    visit(page, stack, f"jobs/{asking['id']}")
    tab_to(page, page.get_by_label("city"))
    for key in (*"Oslo", "Tab", "2", "Enter"):
        page.keyboard.press(key)
    key_press(page, "No")
    expect_status(page, "succeeded")
    expect(card(page, "Question from shipper").last).to_be_focused()

    visit(page, stack, "schedules/parcels-on-leap-days")
    key_press(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_focused()

    for address, name in {"tenants": "New tenant", "agents/shipper": "Split traffic"}.items():
        visit(page, stack, address)
        key_press(page, name)
        expect(page.locator("dialog :focus")).to_have_count(1)
        page.keyboard.press("Escape")
        expect(page.get_by_role("button", name=name)).to_be_focused()

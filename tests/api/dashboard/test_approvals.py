"""The inbox: deciding calls, and being sure which one a click decides."""

import re

import pytest

from taskhand.testing import call, say

from .pages import card, centre, expect, press, refresh, visit


def test_calls_are_approved_edited_and_rejected(page, stack):
    page.refusals.append("422")
    account = 2**63 - 1  # JavaScript would round it
    stack.model.script = lambda asked: (
        say(asked.tool_results[0])
        if asked.round
        else call("pay", account=account, cents=int(asked.user_text))
    )
    jobs = [stack.wait(stack.submit("clerk", cents), "waiting") for cents in ("101", "102", "103")]
    visit(page, stack, "approvals")
    expect(page.get_by_role("link", name="Approvals")).to_contain_text("3")
    cards = card(page, "Approval of pay")
    expect(cards.first).to_contain_text(re.compile('"cents": 101.*Its input: 101', re.DOTALL))
    press(cards.nth(2), "Reject")
    page.get_by_label("Reason").fill("Too much")
    press(page, "Reject call")
    press(cards.nth(1), "Edit")
    arguments = page.get_by_label("Arguments")
    shown = arguments.input_value()
    for text, complaint in {"{": "not valid JSON", "null": "JSON object", "{}": "account"}.items():
        arguments.fill(text)
        press(page, "Approve with these")
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    arguments.fill(shown.replace("102", "7"))
    press(page, "Approve with these")
    press(cards.first, "Approve")
    expect(cards.locator(".badge")).to_have_text(["approved", "approved", "rejected"])
    expect(cards.nth(1).locator("pre:visible")).to_contain_text('"cents": 7')
    press(page, "Clear decided")
    expect(page.locator("main")).to_contain_text("Nothing needs approval")
    approved, edited, rejected = (stack.wait(job)["output"] for job in jobs)
    assert approved == f"paid 101 to {account}"
    assert edited.startswith(f"paid 7 to {account}")
    assert "Too much" in rejected

    page.get_by_role("link", name="Approved").click()  # the first to be asked was the last to be decided
    expect(cards.nth(1)).to_contain_text("Edited to")
    expect(cards.first).to_contain_text(
        re.compile(r"Its input: 101.*Approved \w+ \d+, \d{4}, \d+:\d\d", re.DOTALL)
    )
    latest = stack.get("/v1/approvals", status="approved", order="decided", limit=1)
    before = stack.get("/v1/approvals", status="approved", order="decided", cursor=latest["next_cursor"])
    assert [one["data"][0]["job_id"] for one in (latest, before)] == [job["id"] for job in jobs[:2]]


@pytest.mark.parametrize(("address", "width"), [("approvals", 360), ("jobs/{id}", 1280)])
def test_a_click_lands_on_the_call_that_it_was_aimed_at(page, stack, address, width):
    first, second, third = (call("pay", account=1, cents=cents) for cents in (1250, 21900, 5))
    stack.model.script = [first + second + third]
    request = f"{'I have been waiting. ' * 11}But only refund the postage."
    job = stack.wait(stack.submit("clerk", request), "waiting")
    asked = stack.list("/v1/approvals", job_id=job["id"])
    page.set_viewport_size({"width": width, "height": 1600})
    visit(page, stack, address.format(**job))
    cards = card(page, "Approval of pay")
    expect(cards).to_have_count(3)
    expect(page.locator("main")).to_contain_text("But only refund the postage.")
    spots = [centre(button) for button in page.get_by_role("button", name="Approve").all()]

    stack.post(f"/v1/approvals/{asked[0]['id']}", {"approve": False, "reason": "No. " * 100})
    refresh(page)
    expect(cards.first).to_contain_text("rejected")
    page.mouse.click(*spots[0])
    page.mouse.click(*spots[1])
    expect(cards.nth(1)).to_contain_text("approved")
    expect(page.locator("#toast")).to_have_text(
        f'Approved pay {{"account":1,"cents":{asked[1]["arguments"]["cents"]}}}'
    )
    page.mouse.click(*spots[1])
    assert centre(page.get_by_role("button", name="Approve")) == spots[2]
    decided = [stack.get(f"/v1/approvals/{one['id']}")["status"] for one in asked]
    assert decided == ["rejected", "approved", "pending"]

    page.get_by_role("button", name="Approve").press("Enter")
    expect(cards.last).to_be_focused()

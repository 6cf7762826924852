"""The list of jobs: finding some, and acting on many."""

import re

from taskhand.testing import Gate, http_error, say

from .pages import add_metadata_filter, card, expect, expect_status, press, visit


def test_jobs_and_their_causes_are_filtered_and_retried_in_bulk(page, stack):
    page.refusals.append("409")
    subject = "Re: refund, urgent: yes"
    stack.model.script = lambda _: http_error(400)
    ours = [stack.run("clerk", "Go", metadata={"subject": subject, "crm:n": 1}) for _ in range(2)]
    other = stack.run(
        "clerk", "Go", metadata={"subject": subject}, conversation_id=ours[0]["conversation_id"]
    )
    stack.model.script = lambda _: say("Fine")
    rows, counted = (
        card(page, "Jobs").locator("tbody tr"),
        card(page, "Failures by cause").locator("td.number"),
    )
    visit(page, stack, "jobs")
    page.get_by_role("combobox", name="Status").select_option("failed")
    expect(card(page, "Failures by cause")).to_contain_text(other["error"]["code"])
    for key, value, matching in (("subject", subject, 3), ("crm:n", "1", 2)):
        add_metadata_filter(page, key, value)
        expect(page.locator(".chip").last).to_have_text(f"{key} = {value} ×")
        expect(rows).to_have_count(matching)
        expect(counted).to_have_text([str(matching)])
    page.get_by_label("Select all on this page").check()
    press(page, "Retry 2")
    press(page, "Retry jobs")
    outcomes = page.get_by_role("dialog", name="Retried 1 of 2 jobs").locator("tbody tr")
    expect(outcomes.first).to_contain_text(re.compile(f"{ours[0]['id'][-8:]}.*conversation has moved on"))
    outcomes.last.get_by_role("link", name=ours[1]["id"][-8:]).click()
    expect_status(page, "succeeded")
    assert [stack.job(job)["status"] for job in (ours[0], other)] == ["failed", "failed"]


def test_a_bulk_cancel_names_the_job_that_had_already_succeeded(page, stack):
    gate = Gate()
    stack.model.script = [say("Done").held(gate)]
    late, _ = (stack.submit(agent, "Go", metadata={"race": "on"}) for agent in ("clerk", "remote"))
    visit(page, stack, "jobs?metadata=race:on")
    page.get_by_label("Select all on this page").check()
    press(page, "Cancel 2")
    gate.release()
    stack.wait(late)
    press(page, "Cancel jobs")
    expect(page.get_by_role("dialog", name="Cancelled 1 of 2 jobs").locator("tbody tr")).to_have_text(
        [f"{late['id'][-8:]}clerkNot cancelled. It had already succeeded.", re.compile("remoteCancelled$")]
    )


def test_a_selection_reaches_past_the_first_page_and_is_cleared_whole(page, stack):
    def select_all():
        page.get_by_label("Select all on this page").check()
        page.get_by_role("button", name="Select all that match").click()
        expect(card(page, "Jobs")).to_contain_text("53 selected, 3 of them on other pages")

    for _ in range(53):
        stack.submit("remote", "Wait")
    visit(page, stack, "jobs?status=queued")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tbody tr")).to_have_count(3)
    page.get_by_role("link", name="Newest").click()
    expect(page.locator("tbody tr")).to_have_count(50)
    select_all()
    page.get_by_label("Select all on this page").uncheck()
    expect(page.get_by_role("button", name="Cancel", exact=True)).to_be_disabled()
    select_all()
    press(page, "Cancel 53")
    press(page, "Cancel jobs")
    expect(page.get_by_role("dialog", name="Cancelled 53 of 53 jobs")).to_be_visible()
    assert stack.list("/v1/jobs", status="queued") == []


def test_a_job_is_found_by_the_short_id_that_pages_show(page, stack):
    job = stack.submit("remote", "Wait")
    visit(page, stack, "jobs")
    page.get_by_label("Job id").fill("zzzzzzzz")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_have_text("No job's id ends in zzzzzzzz.")
    page.get_by_label("Job id").fill(f" {job['id'][-8:].upper()} ")
    page.keyboard.press("Enter")
    expect(card(page, "Details")).to_contain_text(job["id"])

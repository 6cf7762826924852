"""A job's page: watching it, looking inside it, and acting on it."""

import json

from harness import Stack, eventually
from taskhand.testing import Gate, ScriptedModel, call, http_error, say

from .conftest import CONFIG
from .pages import (
    card,
    expect,
    expect_no_sideways_scroll,
    expect_status,
    lose_next_answer,
    press,
    refresh,
    visit,
)

HOSTILE = '<img src=x onerror=alert(1)></pre><script>alert(2)</script><a href="javascript:alert(3)">&amp;</a>'


def test_text_streams_in_and_steering_reaches_the_model(page, stack):
    gate = Gate()
    stack.model.script = [say("😀 first half, second half").chunked(13).held(gate, after=1), "As you wish."]
    job = stack.submit("clerk", "Go")
    visit(page, stack, f"jobs/{job['id']}")
    expect(page.locator(".streaming")).to_have_text("😀 first half,")
    page.get_by_label("Steer the job").fill("Be brief")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("Sent")
    expect(card(page, "Transcript")).to_contain_text("Be briefThe model has not read this yet.")
    gate.release()
    expect_status(page, "succeeded")
    said = ["Go", "😀 first half, second half", "Be brief", "As you wish."]
    expect(card(page, "Transcript").locator(".prose:visible")).to_have_text(said)


def test_a_cancel_keeps_the_text_that_had_streamed_and_the_steering_that_went_unread(page, stack):
    stack.model.script = [say("So far, and no more").chunked(6).held(Gate(), after=1)]
    job = stack.submit("clerk", "Go")
    visit(page, stack, f"jobs/{job['id']}")
    expect(page.locator(".streaming")).to_have_text("So far")
    stack.post(f"/v1/jobs/{job['id']}/messages", {"content": "Be brief"})
    press(page, "Cancel")
    press(page, "Cancel job")
    expect_status(page, "cancelled")
    said = card(page, "Transcript").locator(".prose:visible:not(.error)")
    expect(said).to_have_text(["Go", "So far", "Be brief"])
    eventually(lambda: stack.steps(job)[0]["partial_text"])
    page.reload()
    expect(said).to_have_text(["Go", "So far", "Be brief"])
    expect(card(page, "Transcript")).to_contain_text("The job ended before the model read this.")


def test_a_context_providers_traceback_is_on_the_page_and_in_the_log(page, stack):
    visit(page, stack, f"jobs/{stack.run('forecaster', 'Go')['id']}")
    card(page, "Transcript").get_by_text("Traceback", exact=True).click()
    expect(card(page, "Transcript").locator("pre:visible")).to_contain_text('raise OSError("No signal")')
    stack.workers[0].wait_for(r'raise OSError\("No signal"\)')


def test_a_step_shows_its_exact_request_its_cost_and_its_traceback(page, stack):
    stack.model.script = [call("explode", text="boom").with_usage(4000, 500), "Sorry."]
    job = stack.run("clerk", "Go")
    visit(page, stack, f"jobs/{job['id']}")
    timeline = card(page, "Timeline")
    expect(timeline.locator(".kind")).to_have_text(["queued", "model", "tool", "model"])
    expect(timeline.get_by_role("row").nth(2)).to_contain_text("4K in, 500 out$0.002")
    press(timeline, "explode")
    expect(card(page, "Traceback")).to_contain_text("raise ValueError(text)")
    page.keyboard.press("Escape")
    timeline.get_by_role("button", name="gpt-5-mini").last.click()
    shown = json.loads(card(page, "Request").locator("details pre").text_content())
    assert shown["messages"] == stack.model.requests[-1].messages
    expect(card(page, "Reply")).to_contain_text("Sorry.")


def test_a_fork_reuses_the_earlier_steps(page, stack):
    stack.model.script = [call("echo", text="one"), "Old answer", "New answer"]
    job = stack.run("clerk", "Go")
    visit(page, stack, f"jobs/{job['id']}")
    expect(page.get_by_role("button", name="Fork from")).to_have_count(3)
    press(page, "Fork from round:1/model")
    press(page, "Start from the agent's current instructions")
    expect(page.get_by_role("textbox", name="Instructions")).to_have_value("Serve.")
    page.keyboard.type(" Rhyme.")
    lose_next_answer(page, "**/fork")
    press(page, "Run the fork")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    press(page, "Run the fork")
    expect(card(page, "Transcript")).to_contain_text("New answer")
    assert len(stack.model.requests) == 3
    expect(page.get_by_text("reused from the original")).to_have_count(2)
    expect(page.locator(".notice a")).to_have_attribute("href", f"#/jobs/{job['id']}")
    assert stack.model.requests[-1].system.startswith("Serve. Rhyme.")
    assert stack.job(page.url.rpartition("/")[2])["forked_from"] == job["id"]


def test_a_failed_job_says_why_and_can_be_retried(page, stack):
    stack.model.script = [http_error(400, "No such parameter"), "Better."]
    job = stack.run("clerk", "Go")
    visit(page, stack, f"jobs/{job['id']}")
    expect(page.get_by_role("alert")).to_contain_text("No such parameter")
    press(page, "Retry")
    press(page, "Retry job")
    expect_status(page, "succeeded")
    expect(card(page, "Timeline")).to_contain_text("Attempt 2")
    expect(card(page, "Transcript")).to_contain_text(f"Attempt 1 failed: {job['error']['code']}")
    expect(card(page, "Transcript")).to_contain_text("No such parameter")


def test_a_stuck_job_says_why_and_can_be_cancelled(page, stack):
    job = stack.submit("remote", "Go")
    visit(page, stack, "jobs")
    page.get_by_label("Job id").fill(f" {job['id']} ")
    page.keyboard.press("Enter")
    expect(page.locator(".notice")).to_contain_text("taskhand worker --queues elsewhere")
    press(page, "Cancel")
    press(page, "Cancel job")
    expect_status(page, "cancelled")


def test_the_tree_shows_grandchildren_and_their_approvals(page, stack):
    delegate = [call("agent_call", agent="helper", input_text=text) for text in ("middle", "leaf")]
    stack.model.script = [*delegate, call("pay", account=1, cents=5), "Paid", "Passed on", "All done"]
    job = stack.submit("clerk", "Go")
    visit(page, stack, f"jobs/{job['id']}")
    expect(card(page, "Sub-agents").locator("li li")).to_contain_text("leaf")
    expect(page.locator(".notice")).to_contain_text("Waiting for its sub-agents")
    press(page, "Approve")
    expect_status(page, "succeeded")
    expect(card(page, "Timeline").get_by_role("row", name="helper")).to_contain_text("$")
    expect(card(page, "Timeline")).not_to_contain_text("agent_call")
    card(page, "Sub-agents").get_by_role("link", name="leaf").click()
    expect(card(page, "Transcript")).to_contain_text("paid 5 to 1")


def test_code_and_plans_have_transcripts(page, stack):
    stack.model.script = ["```python\nprint(echo(text='hi'))\n```", "```python\nfinal_answer(6 * 7)\n```"]
    visit(page, stack, f"jobs/{stack.run('coder', 'Go')['id']}")
    expect(card(page, "Transcript").locator(".result")).to_have_text(["echo hi", "echo hi"])
    expect(card(page, "Transcript").locator(".entry").last).to_have_text("output42")
    stack.model.script = lambda asked: say({"steps": [{"task": "Think"}]} if asked.output_schema else "Done")
    visit(page, stack, f"jobs/{stack.run('planner', 'Go')['id']}")
    expect(card(page, "Transcript").locator(".result")).to_contain_text("Think")


def test_hostile_text_stays_text_on_every_page(page, stack):
    calls = call("echo", text=HOSTILE) + call("explode", text=HOSTILE)
    asks = call("pay", account=1, cents=1, note=f"{HOSTILE}\u202e")
    stack.model.script = [http_error(400, HOSTILE), say(HOSTILE) + calls, asks]
    stack.run("clerk", HOSTILE)
    fields = {"metadata": {HOSTILE: HOSTILE}, "context": {"x": "W" * 5000}, "conversation_id": "<b>#?%"}
    job = stack.wait(stack.submit("clerk", HOSTILE, **fields), "waiting")
    page.set_viewport_size({"width": 360, "height": 700})
    for address in ("", "jobs", "approvals", "agents/booker", f"jobs/{job['id']}"):
        visit(page, stack, address)
        expect(page.locator("main")).to_contain_text("<img src=x onerror=alert(1)>")
        expect(page.locator("main :is(img, script, [href^=javascript])")).to_have_count(0)
        expect_no_sideways_scroll(page)
    expect(card(page, "Transcript").locator(".result")).to_have_text(f"echo {HOSTILE}")
    expect(card(page, "Approval of pay")).to_contain_text("\\u202e")
    expect(card(page, "Metadata")).to_contain_text("<script>")
    page.get_by_role("button", name="Show all").click()
    expect(page.get_by_role("dialog")).to_contain_text("W" * 5000)
    page.keyboard.press("Escape")
    page.get_by_role("link", name="<b>#?%").click()
    expect(card(page, "Jobs").locator("tbody tr")).to_have_count(1)


def test_from_an_empty_server_through_a_crash_to_an_outage(page):
    page.refusals += ["ERR_", "404"]
    gate = Gate()
    model = ScriptedModel([say("Lost words").chunked(4).held(gate, after=1), "Kept words"])
    with Stack(CONFIG, model, env={"TASKHAND_LEASE_SECONDS": "3"}) as stack:
        stack.start(workers=0)
        empty = {
            "": "No worker is running",
            "jobs": "No jobs yet",
            "approvals": "Nothing needs approval",
            "batches": "No batches yet",
            "agents": "No agents yet",
            "jobs/nope": 'There is no job "nope"',
            "jobs/%": "There is no such page",
        }
        for address, advice in empty.items():
            visit(page, stack, address)
            expect(page.locator("main")).to_contain_text(advice)

        doomed = stack.start_worker()
        stack.wait_ready(workers=1)
        job = stack.submit("clerk", "Go")
        visit(page, stack, f"jobs/{job['id']}")
        expect(page.locator(".streaming")).to_have_text("Lost")
        doomed.kill()
        expect_status(page, "stalled")
        expect(page.get_by_role("alert")).to_contain_text("Its worker is silent")
        expect(page.locator(".figures")).not_to_contain_text("no crashes")
        expect(card(page, "Transcript").locator(".badge")).to_have_text("stalled")
        visit(page, stack, "agents/clerk")
        expect(card(page, "About")).to_contain_text("0 running")
        visit(page, stack)
        expect(page.locator(".figures")).to_contain_text("Running now01 stalled")
        stack.start_worker()  # which must live for a lease before it takes over another's jobs
        page.get_by_role("link", name="See them").click()
        page.get_by_role("row", name="stalled").get_by_role("link").click()
        expect_status(page, "succeeded")
        expect(card(page, "Timeline").locator(".kind")).to_have_text(["queued", "model", "crash", "model"])
        expect(card(page, "Transcript").locator(".kind")).to_have_text(["input", "crash", "model"])
        expect(card(page, "Timeline")).to_contain_text("Its worker was lost")
        expect(card(page, "Transcript")).to_contain_text("Resumed on")
        expect(card(page, "Transcript")).not_to_contain_text("Lost")

        stack.api.kill()
        refresh(page)
        expect(page.get_by_role("alert")).to_contain_text("The API does not answer")
        expect(card(page, "Transcript")).to_contain_text("Kept words")


def test_a_workflow_is_answered_in_the_inbox_and_the_chat_and_signalled_on_its_page(stack, page):
    visit(page, stack, "agents/shipper")
    page.get_by_label("Message").fill("A box")
    press(page, "Send")
    expect(card(page, "Question from shipper")).to_contain_text("Where does it go?")
    chat = page.url
    visit(page, stack, "approvals")
    page.get_by_label("city").fill("Oslo")
    page.get_by_label("kilos").fill("2")
    press(page, "Answer")
    page.goto(chat)
    expect(card(page, "Question from shipper").last).to_contain_text("Pay 600 cents?")
    page.get_by_label("Message").fill("yes")
    press(page, "Send")
    job = stack.list("/v1/jobs", agent="shipper")[0]
    visit(page, stack, f"jobs/{job['id']}")
    expect(page.get_by_role("status").filter(has_text='the signal "courier"')).to_be_visible()
    press(page, "Signal")
    page.get_by_role("textbox", name="Data").fill('{"status": "sent"}')
    press(page, "Send signal")
    expect_status(page, "succeeded")
    expect(card(page, "Transcript")).to_contain_text("Oslo: sent")
    expect(card(page, "Timeline")).to_contain_text("early timed out")

"""The overview, the lists, the playground, and the key."""

import json
import re
from types import SimpleNamespace

import httpx2
import pytest

from harness import eventually, free_port
from taskhand.testing import Gate, call, http_error, say

from .conftest import FLOWER_URL
from .pages import card, expect, expect_no_sideways_scroll, expect_status, press, refresh, visit

ADMIN_KEY = "an-admin-key-for-the-dashboard-tests"


def test_the_files_come_under_a_strict_policy(stack):
    for path, kind in {
        "/": "text/html",
        "/dashboard/main.js": "text/javascript",
    }.items():
        headers = stack.http.get(path).headers
        assert headers["content-type"].startswith(kind)
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "trusted-types 'none'" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]
    policy = stack.http.get("/docs").headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'" in policy
    assert stack.http.get("/dashboard/%2e%2e/app.py").status_code == 404


def test_a_scheduled_job_is_queued_on_every_page_and_in_no_backlog(page, stack):
    job = stack.submit("helper", "Later", run_at="2999-01-01T00:00:00Z")
    visit(page, stack, f"jobs/{job['id']}")
    expect_status(page, "queued")
    expect(page.locator(".notice")).to_contain_text("Queued until its scheduled time")
    visit(page, stack, "jobs?status=queued")
    expect(card(page, "Jobs").locator(".badge")).to_have_text(["queued"])
    visit(page, stack)
    expect(page.locator(".figures")).to_contain_text("1 queued, 0 waiting")
    visit(page, stack, "agents/helper")
    expect(card(page, "About")).to_contain_text("0 running, 0 in the backlog")


def test_the_overview_shows_work_failures_backlog_and_workers(page, stack):
    stack.model.script = ["Fine", http_error(401)]
    stack.run("helper", "Go")
    failed = stack.run("helper", "Fail me")
    stack.submit("remote", "Wait")
    stack.submit("remote", "Later", run_at="2999-01-01T00:00:00Z")
    total = stack.get("/v1/stats")["total"]
    visit(page, stack)
    expect(page.locator(".figures dd").first).to_have_text(str(total["succeeded"]))
    expect(page.locator(".figures")).to_contain_text("2 queued, 0 waiting")
    for title in ("Jobs per minute", "Failures per minute", "Latency", "Spend per minute"):
        expect(card(page, title).locator("i").first).to_be_visible()
    expect(page.get_by_role("row", name="elsewhere").get_by_role("cell").nth(1)).to_have_text("1")
    expect(card(page, "Workers")).to_contain_text(failed["worker"])
    expect(page.get_by_role("link", name="Open Flower")).to_have_attribute("href", FLOWER_URL)
    page.get_by_role("link", name="7d").click()
    expect(card(page, "Jobs per 3 h")).to_be_visible()
    page.get_by_role("link", name=failed["error"]["code"], exact=True).click()
    expect(card(page, "Jobs").locator("tbody tr")).to_have_text([re.compile("Fail me")])


def test_an_agent_is_stopped_and_started_and_its_batch_cancelled(page, stack):
    stack.model.script = ["Booked."]
    visit(page, stack, "agents/helper")
    try:
        press(page, "Stop")
        press(page, "Stop agent")
        expect_status(page, "stopped")
        batch = stack.http.post("/v1/batches?agent=helper", content="text\na\nb\n").json()
        visit(page, stack, f"batches/{batch['id']}")
        press(page, "Cancel")
        press(page, "Cancel batch")
        expect_status(page, "cancelled")
        expect(card(page, "Progress")).to_contain_text("2 cancelled")
        card(page, "Details").get_by_role("link", name="helper").click()
        page.get_by_label("Message").fill("Book")
        page.keyboard.press("Enter")
        expect(card(page, "Playground")).to_contain_text("Waiting for its agent to be started")
        press(page, "Start")
        expect(card(page, "Playground")).to_contain_text("Booked.")
    finally:
        stack.post("/v1/agents/helper/start")


def test_the_playground_builds_a_form_from_the_schema(page, stack):
    stack.model.script = ["Booked."]
    visit(page, stack, "agents")
    page.get_by_role("link", name="booker").click()
    page.get_by_text("Input schema").click()
    expect(card(page, "Schemas").locator("pre")).to_contain_text('"maxLength": 50')
    typed = {"name": "Ada", "nights": "2", "wishes": "quiet\nhigh\n", "prices": '{"a": 1.5}', "city": "Oslo"}
    for label, text in typed.items():
        page.get_by_label(re.compile(f"^{label}")).fill(text)
    page.get_by_label("room").select_option(label="double")
    page.get_by_label("breakfast").select_option(label="false")
    press(page, "Run")
    expect(card(page, "Result")).to_contain_text("Booked.")
    assert json.loads(stack.model.requests[0].user_text) == {
        "name": "Ada",
        "nights": 2,
        "room": "double",
        "breakfast": False,
        "wishes": ["quiet", "high"],
        "prices": {"a": 1.5},
        "address": {"city": "Oslo"},
    }
    # Refreshing the page's data has lost neither what was typed nor what was unfolded.
    expect(page.get_by_label("city")).to_have_value("Oslo")
    expect(card(page, "Schemas").locator("pre")).to_be_visible()


def test_the_playground_chats_and_survives_a_reload(page, stack):
    stack.model.script = ["Hello, Ada.", "You are Ada."]
    visit(page, stack, "agents/helper")
    for text, answer in {"I am Ada": "Hello, Ada.", "Who am I?": "You are Ada."}.items():
        page.get_by_label("Message").fill(text)
        page.keyboard.press("Enter")
        expect(card(page, "Playground")).to_contain_text(answer)
        page.reload()
    expect(card(page, "Playground")).to_contain_text(
        re.compile("I am Ada.*Hello, Ada.*Who am I.*You are Ada", re.DOTALL)
    )
    assert len(stack.model.requests[-1].messages) == 4


def test_keyboard_themes_and_a_narrow_screen(page, stack):
    def background():
        return page.evaluate("() => getComputedStyle(document.body).backgroundColor")

    visit(page, stack)
    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    press(page, "Light theme")
    page.reload()
    assert background() == light

    columns = card(page, "Latency").get_by_role("img")
    columns.last.focus()
    page.keyboard.press("ArrowLeft")
    expect(columns.nth(58).locator(".tip")).to_be_visible()

    page.set_viewport_size({"width": 360, "height": 700})
    for section in ("Jobs", "Approvals", "Batches", "Evals", "Schedules", "Tenants", "Agents"):
        link = page.get_by_role("link", name=section, exact=True)
        expect(link).to_be_in_viewport(ratio=1)
        link.press("Enter")
        expect(page.locator("h1")).to_have_text(section)
        expect_no_sideways_scroll(page)
        if section == "Tenants":
            expect(page.get_by_role("link", name="default")).to_be_in_viewport(ratio=1)
            expect(page.get_by_role("button", name="Erase")).to_be_in_viewport(ratio=1)
    page.keyboard.press("Tab")  # the focus has moved to the new view
    page.keyboard.press("Enter")
    expect(card(page, "Playground")).to_be_visible()


@pytest.fixture(scope="module")
def locked(shared_stack):
    """A second API on the same database, which asks for a key."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    admin = httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {ADMIN_KEY}"}, trust_env=False)
    with admin, shared_stack.spawn("api", "--port", port, env={"TASKHAND_ADMIN_KEY": ADMIN_KEY}):
        eventually(lambda: admin.get("/healthz").is_success)
        yield SimpleNamespace(
            url=url, admin=admin, new_key=lambda **key: admin.post("/v1/keys", json=key).json()["key"]
        )


def test_it_asks_for_a_key_and_streams_with_it(page, stack, locked):
    page.refusals += ["401", "403"]
    stack.model.script = [say("So far, and no more").chunked(6).held(Gate(), after=1)]
    key = locked.new_key(name="watcher", scopes=["read"])
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    visit(page, locked, f"jobs/{stack.submit('clerk', 'Go')['id']}")
    page.get_by_label("Key").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("The key is not valid.")
    page.get_by_label("Key").fill(f" {key} ")
    press(page, "Sign in")
    expect(page.locator(".streaming")).to_have_text("So far")
    assert page.evaluate("() => localStorage.length") == 0
    assert not any(key in address for address in addresses)
    expect(page.locator("#session")).to_contain_text("Signed in as watcher read")
    expect(page.get_by_role("button", name="Cancel")).to_have_attribute("title", re.compile('"submit"'))
    expect(page.get_by_label("Steer the job")).to_be_disabled()
    for name in ("Cancel", "Fork from", "Send"):
        expect(page.get_by_role("button", name=name)).to_be_disabled()
    stack.model.script = [call("pay", account=1, cents=1)]
    stack.wait(stack.submit("clerk", "Pay"), "waiting")
    visit(page, locked, "approvals")
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    stack.http.put("/v1/schedules/watched", json={"agent": "clerk", "input": "Go", "cron": "0 9 29 2 *"})
    for address, names in {
        "schedules/watched": ("Pause", "Run now", "Delete"),
        "agents/clerk": ("Stop", "Split traffic", "Send"),
    }.items():
        visit(page, locked, address)
        for name in names:
            expect(page.get_by_role("button", name=name, exact=True)).to_be_disabled()
    stack.http.delete("/v1/schedules/watched")
    locked.admin.delete("/v1/keys/watcher").raise_for_status()
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("revoked")
    expect(page.get_by_label("Key")).to_be_focused()


def test_a_key_is_remembered_until_its_user_signs_out(page, locked):
    page.refusals.append("401")
    visit(page, locked, "batches")
    page.get_by_label("Key").fill(ADMIN_KEY)
    page.get_by_label("Remember it").check()
    press(page, "Sign in")
    expect(page.locator("h1")).to_have_text("Batches")
    page.evaluate("() => sessionStorage.clear()")  # as in a new tab
    page.reload()
    expect(page.locator("h1")).to_have_text("Batches")
    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("This server needs a key")
    assert page.evaluate("() => localStorage.length + sessionStorage.length") == 0


def test_stats_need_the_read_scope_and_keep_to_the_agents_of_the_key(stack, locked):
    def stats(key, **query):
        return locked.admin.get("/v1/stats", params=query, headers={"Authorization": f"Bearer {key}"})

    stack.model.script = [http_error(400), "Fine"]
    stack.run("clerk", "Fail")
    stack.run("clerk", "Go")
    stack.submit("remote", "Wait")
    everything = stats(ADMIN_KEY).json()
    assert all((everything["total"]["cost_usd"], everything["failures"], everything["queues"]))
    narrow = locked.new_key(name="narrow", agents=["nobody"])
    seen = stats(narrow).json()
    assert (seen["total"]["succeeded"], seen["total"]["cost_usd"]) == (0, 0)
    assert seen["failures"] == seen["queues"] == []
    assert stats(narrow, agent="clerk").status_code == 403
    assert stats(locked.new_key(name="blind", scopes=["submit"])).status_code == 403
    assert stats("wrong").status_code == 401
    assert stats(ADMIN_KEY, period="2h").status_code == 422


def test_a_schedule_is_paused_run_followed_to_its_jobs_and_deleted(page, stack):
    stack.model.script = ["Planned"]
    body = {"agent": "helper", "input": "Plan", "cron": "0 9 29 2 *", "timezone": "Europe/Paris"}
    stack.http.put("/v1/schedules/leap", json=body)
    visit(page, stack, "schedules")
    row = page.get_by_role("row", name="leap")
    expect(row).to_contain_text("0 9 29 2 * Europe/Paris")
    press(row, "Pause")
    expect(row.locator(".badge")).to_have_text("paused")
    press(row, "Run now")
    expect_status(page, "succeeded")
    page.get_by_role("link", name="leap").click()
    press(page, "Resume")
    expect_status(page, "active")
    page.get_by_role("link", name="See all its jobs").click()
    expect(card(page, "Jobs").locator("tbody tr")).to_have_count(1)
    page.go_back()
    press(page, "Delete")
    press(page, "Delete schedule")
    expect(page.get_by_text("No schedules yet")).to_be_visible()


def test_an_agents_page_shows_its_versions_and_sets_the_split(page, stack):
    version = stack.get("/v1/agents/helper")["version"]
    page.refusals.append("422")
    visit(page, stack, "agents/helper")
    expect(card(page, "Versions").get_by_role("row", name=version)).to_contain_text("100%")
    press(page, "Split traffic")
    page.get_by_label(version).fill("90")
    press(page, "Set the split")
    expect(page.get_by_role("dialog")).to_contain_text("The shares add up to 90.")
    page.get_by_label(version).fill("100")
    press(page, "Set the split")
    expect(card(page, "Versions")).to_contain_text("Traffic is set")
    assert stack.get("/v1/agents/helper/traffic") == {"traffic": {version: 100}}
    press(page, "Clear")
    press(page, "Clear the split")
    expect(card(page, "Versions")).to_contain_text("takes all")


def test_a_late_answer_does_not_pull_its_sender_back_from_another_page(page, stack):
    stack.model.script = ["Hello."]
    visit(page, stack, "agents/helper")
    page.get_by_label("Message").fill("Hi")
    # The moment after a click on a link: the address has changed, and its event is still to come.
    page.evaluate("() => history.pushState(null, '', '#/jobs')")
    press(page, "Send")
    expect(card(page, "Playground")).to_contain_text("Hello.")
    assert page.url.endswith("/#/jobs")

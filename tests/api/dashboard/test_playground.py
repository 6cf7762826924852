"""An agent's page: the chat, the form, and why it did not load."""

import json
import re
from types import SimpleNamespace

import pytest

from harness import eventually, free_port, write_files
from taskhand import Client
from taskhand._launch.ports import is_listening
from taskhand.testing import Gate, call, say

from .pages import card, centre, expect, expect_no_sideways_scroll, lose_next_answer, press, refresh, visit


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Message")).to_have_value("")


def field(page, name):
    return page.locator(f'[name="input.{name}"]')


def error_at(page, name):
    return page.locator(f'[data-key="input.{name}"] > .error')


def test_a_message_whose_answer_is_lost_runs_once_and_typing_is_kept(page, stack):
    stack.model.script = lambda asked: say(f"Heard {asked.user_text}")
    visit(page, stack, "agents/helper")
    box = page.get_by_label("Message")
    box.fill("   ")
    box.press("Enter")
    lose_next_answer(page, "**/v1/jobs")
    box.fill("once")
    box.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("The API does not answer")
    press(page, "Send")
    expect(page.get_by_role("log")).to_contain_text("Heard once")

    held = []
    page.route("**/v1/jobs", lambda route: held.append(route), times=1)
    box.fill("once")
    box.press("Enter")
    box.press_sequentially("and then")
    held[0].continue_()
    expect(box).to_have_value("and then")
    expect(page.get_by_text("Heard once")).to_have_count(2)
    assert [asked.user_text for asked in stack.model.requests] == ["once", "once"]


def test_a_second_message_leaves_the_first_turn_live_and_past_turns_keep_their_calls(page, stack):
    stack.model.script = [
        call("pay", account=7, cents=1250),
        say("It is paid, and").chunked(10).held(Gate(), after=1),
        "You are welcome.",
        "Goodbye.",
    ]
    visit(page, stack, "agents/helper")
    send(page, "Pay")
    expect(card(page, "Approval of pay")).to_be_visible()
    send(page, "Thanks")
    log = page.get_by_role("log")
    expect(log).to_contain_text("Waiting for the turn before it")
    press(card(page, "Approval of pay"), "Approve")
    expect(page.locator(".streaming")).to_have_text("It is paid")
    second, first = stack.list("/v1/jobs", agent="helper")[:2]
    send(page, "Bye")
    expect(log.get_by_text("Waiting for the turn before it")).to_have_count(2)
    expect(page.locator(".streaming")).to_have_text("It is paid")
    stack.post(f"/v1/jobs/{first['id']}/cancel")
    expect(log).to_contain_text(re.compile("You are welcome.*Goodbye", re.DOTALL))

    visit(page, stack, f"jobs/{second['id']}")
    page.get_by_role("link", name="Open the conversation").click()
    expect(log).to_contain_text(re.compile("paid 1250 to 7.*Cancelled.*You are welcome", re.DOTALL))


def test_a_long_chat_shows_its_end_and_is_found_again(page, stack):
    stack.model.script = lambda asked: say(f"Answer {asked.user_text}.")
    for number in range(21):
        last = stack.submit("clerk", str(number), conversation_id="long")
    stack.wait(last)
    stack.run("clerk", "Another")
    stack.http.post("/v1/batches?agent=clerk", content="text\nrow\n").raise_for_status()
    with Client(stack.url) as client:
        eventually(lambda: next(client.jobs(agent="clerk")).batch_id)
        assert [job.input for job in client.jobs(agent="clerk", turns="last", limit=2)] == ["Another", "20"]
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, stack, "agents/clerk")
    card(page, "Conversations").get_by_role("link", name="20", exact=True).click()
    expect(page.get_by_text("Answer 20.")).to_be_visible()
    expect(page.get_by_text("Answer 0.")).to_have_count(0)
    press(page, "Show earlier turns")
    page.get_by_text("Answer 0.").scroll_into_view_if_needed()
    send(page, "more")
    expect(page.get_by_text("Answer more.")).to_be_in_viewport()
    expect(page.get_by_label("Message")).to_be_in_viewport()
    expect_no_sideways_scroll(page)


@pytest.mark.parametrize("asker", ["round", "turn"])
def test_the_next_card_never_comes_under_a_resting_pointer(page, stack, asker):
    first, second = (call("pay", account=1, cents=cents) for cents in (1250, 21900))
    between = ["Paid."] if asker == "turn" else []
    stack.model.script = ["Hello.\n" * 40, first, *between, second, "Both are paid.", "Well.\n" * 40 + "Bye."]
    visit(page, stack, "agents/helper")
    send(page, "Hi")
    send(page, "Pay")
    cards = card(page, "Approval of pay")
    expect(cards).to_be_visible()
    if between:
        send(page, "Pay more")
        expect(page.get_by_role("log")).to_contain_text("Waiting for the turn before it")
    approve = page.get_by_role("button", name="Approve", exact=True)
    expect(approve).to_have_css("pointer-events", "auto")
    spot = centre(approve)
    page.mouse.move(*spot)

    stack.post(f"/v1/approvals/{cards.get_attribute('data-key')}", {"approve": True})
    expect(cards.last).to_contain_text("21900")
    assert "1250" in cards.first.inner_text()
    assert cards.last.bounding_box()["y"] > spot[1]

    page.mouse.move(0, 0)
    expect(cards.last).to_be_in_viewport(ratio=0.9)
    expect(approve).to_have_css("pointer-events", "auto")  # or Playwright would scroll, to try again
    approve.click()
    expect(page.get_by_text("Both are paid.")).to_be_in_viewport()
    send(page, "Thanks")  # by keyboard, with the pointer still on the card
    expect(page.locator(".turn").last).to_contain_text("Bye.")
    expect(page.get_by_role("log").get_by_role("link").last).to_be_in_viewport()


def test_the_form_takes_choices_nulls_and_dates_and_marks_each_fault(page, stack):
    page.refusals.append("422")
    stack.model.script = lambda _: say("Baked.")
    visit(page, stack, "agents/pizzeria")
    typed = {"customer": "Ada", "pizzas": "2", "day": "2030-01-31", "at": "2030-01-31T18:30", "tip": "1.50"}
    for name, text in (typed | {"floors": "3\n4", "driver.name": "Bo"}).items():
        field(page, name).fill(text)
    for label in ("olive", "ham", "Send null for sauce"):
        page.get_by_label(label, exact=True).check()
    press(page, "Run")
    expect(card(page, "Result")).to_contain_text("Baked.")
    sent = stack.list("/v1/jobs", agent="pizzeria")[0]["input"]
    assert re.fullmatch(r"2030-01-31T18:30:00[+-]\d\d:\d\d", sent.pop("at"))
    assert sent == {
        "customer": "Ada",
        "pizzas": 2,
        "toppings": ["olive", "ham"],
        "coupon": None,
        "day": "2030-01-31",
        "tip": "1.50",
        "floors": [3, 4],
        "sauce": None,
        "driver": {"name": "Bo", "phone": None},
    }

    field(page, "extras").fill("{")
    press(page, "Run")
    expect(error_at(page, "extras")).to_contain_text("not valid JSON")
    expect(card(page, "Result")).to_have_count(0)
    faults = {
        "customer": ("Adelheid", "at most 5 characters"),
        "pizzas": ("10", "maximum of 9"),
        "coupon": ("TOOLONG", "at most 4 characters"),
        "day": ("", "required"),
        "floors": ("3\n1,5", "item 2: '1,5' is not of type 'integer'"),
        "driver.name": ("", "required"),
    }
    for name, (text, _) in (faults | {"extras": ("", ""), "driver.phone": ("1", "")}).items():
        field(page, name).fill(text)
    page.get_by_label("onion").check()
    press(page, "Run")
    expect(field(page, "customer")).to_be_focused()
    with page.expect_response("**/v1/agents/pizzeria"):
        refresh(page)
    for name, (_, complaint) in (faults | {"toppings": ("", "at most 2")}).items():
        expect(error_at(page, name)).to_contain_text(complaint)
        expect(field(page, name)).to_have_attribute("aria-invalid", "true")
    expect(error_at(page, "extras")).to_be_empty()

    visit(page, stack, "agents/noter")
    for remark in ("", "null"):
        field(page, "remark").fill(remark)
        press(page, "Run")
        expect(card(page, "Result")).to_contain_text(
            re.compile(f'"remark": {json.dumps(remark or None)}.*Baked')
        )
        assert json.loads(stack.model.requests[-1].user_text) == {"remark": remark or None, "stars": None}


def test_an_agents_page_says_why_it_or_the_toml_did_not_load(page, stack, tmp_path):
    page.refusals += ["404", "ERR_"]  # its API goes before it does
    files = {
        "agents/typo.md": "---\ntools: [serch]\n---\nFind.",
        "agents/whole.md": "---\nqueue: broken\n---\nHelp.",
        "taskhand.toml": '[models.big]\ntemperature = "hot"',
    }
    env, port = {"TASKHAND_CONFIG": str(write_files(tmp_path, files))}, free_port()
    own = SimpleNamespace(url=f"http://127.0.0.1:{port}")
    with (
        stack.spawn("api", "--port", port, env=env),
        stack.spawn("worker", "--queues", "broken", env=env) as worker,
    ):
        eventually(lambda: is_listening(port))
        worker.wait_for("on the queues")
        eventually(lambda: stack.get("/v1/agents/whole")["workers"])
        visit(page, own, "agents/typo")
        expect(page.get_by_role("alert")).to_contain_text(re.compile('typo.md:2: .*unknown tool "serch"'))
        visit(page, own, "agents/whole")
        expect(page.locator(".notice")).to_contain_text("taskhand.toml:2")
        expect(page.locator(".notice")).not_to_contain_text("serch")
        write_files(tmp_path, {"taskhand.toml": "[models"})
        worker.terminate()
        refresh(page)
        expect(page.get_by_role("alert")).to_contain_text("taskhand.toml:1: not valid TOML")

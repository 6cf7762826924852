"""The refund chat of docs/use/approvals.md, with the worker and the API killed in the middle of an answer."""

import json
import re
import shutil

import pytest

from harness import eventually
from harness.docs import ROOT
from taskhand.testing import Gate, call, say

PAGE = (ROOT / "docs/use/approvals.md").read_text()
BACKEND, SESSION = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
HTML = (ROOT / "docs/examples/refund-chat.html").read_text()

LOOK_UP = say("Let me look.") + call("lookup_order", order_id="A-1001")
REFUND = call("refund", order_id="A-1001", cents=4900)
ANSWER = "Sorry 😔 <b>Ada</b>, your $49.00 is on its way."


def crash(stack):
    stack.workers[-1].kill()
    stack.api.kill()
    stack.start_api()
    stack.start_worker()


def test_the_backend_refunds_after_approval(settings, model, capsys):
    model.script = [LOOK_UP, REFUND, ANSWER]
    exec(BACKEND, {})
    assert capsys.readouterr().out.startswith(f"refunded 4900\nLet me look.\n\n{ANSWER}\n")
    assert "Ada" in model.requests[0].system


def test_python_shows_the_answer_once_through_a_crash(stack, client, model):
    model.script = [LOOK_UP, REFUND, say(ANSWER).chunked(8).held(Gate(), after=2), say(ANSWER).chunked(5)]
    chat = client.conversation(agent="support")
    turn = chat.turn("Refund my lamp")
    events, printed = [], ""
    for event in turn.events():
        events.append(event)
        if event.type == "approval.requested":
            client.approve(event.data["id"])
        elif event.type == "text.delta":
            printed += event.data["text"]
            if printed == "Let me look." + ANSWER[:16]:
                crash(stack)

    assert printed == "Let me look." + ANSWER
    assert turn.text == f"Let me look.\n\n{ANSWER}"
    assert turn.result().job.crashes == 1
    ids = [event.id for event in events if event.id]
    assert ids == list(range(1, len(ids) + 1))
    assert [event.type for event in events].count("refund.sent") == len(chat.state()["refunds"]) == 1
    assert [message["content"] for message in chat.history()].count(ANSWER) == 1


def test_a_browser_shows_the_answer_once_though_the_second_try_differs(stack, client, model, shop):
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    lost = say("A first try 🙂 that is longer than the answer which takes its place.").chunked(30)
    model.script = [LOOK_UP, REFUND, lost.held(Gate(), after=2), say(ANSWER).chunked(5)]
    backend = {}
    exec(SESSION, backend)
    with backend["client"]:
        shop.pages = {"/": HTML, "/chat-session": json.dumps(backend["chat_session"]("7"))}

    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(shop.url)
        page.get_by_label("Message").fill("Refund my lamp")
        page.wait_for_function("document.querySelector('form').onsubmit !== null")
        page.get_by_role("button").click()
        eventually(lambda: "colleague" in page.inner_text("#status"))
        client.approve(client.approvals(conversation_id="customer-7")[0].id)
        eventually(lambda: "takes it" in page.inner_text("#log"))
        crash(stack)
        eventually(lambda: page.inner_text("#status") == "")
        lines = [line for line in page.locator("#log p").all_text_contents() if line]
    assert lines == ["You: Refund my lamp", "Let me look.", ANSWER]

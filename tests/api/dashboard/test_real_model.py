"""Typed output, streaming and approval in the browser, with a model that nobody scripted."""

import json

import pytest

from harness import Stack, real_model

from .pages import card, expect, expect_status, press, visit

pytestmark = real_model.MARKS

AGENTS = """
from typing import Literal

from pydantic import BaseModel

from taskhand import Agent, tool


class Ticket(BaseModel):
    text: str


class Verdict(BaseModel):
    topic: Literal["billing", "bug", "delivery"]
    urgent: bool


@tool(approval=True)
def refund(order: int) -> str:
    "Refund an order, by its number."
    return f"Order {order} is refunded."


steady = {"model_api_parameters": {"temperature": 0, "max_tokens": 200}}
sorter = Agent(
    name="sorter", instructions="Sort the ticket.", input_schema=Ticket, output_schema=Verdict, **steady
)
teller = Agent(name="teller", instructions="Answer in two sentences.", **steady)
cashier = Agent(name="cashier", instructions="Use the refund tool.", tools=[refund], **steady)
"""
NOTE_STREAMED_TEXT = """() => {
  window.streamed = new Set();
  const note = () => streamed.add(document.querySelector(".streaming")?.textContent ?? "");
  new MutationObserver(note).observe(document.body, { subtree: true, childList: true, characterData: true });
}"""


@pytest.fixture(scope="module")
def stack():
    with Stack({"agents/desk.py": AGENTS}, env=real_model.ENV) as stack:
        yield stack.start()


def test_a_form_gives_a_typed_result(page, stack):
    visit(page, stack, "agents/sorter")
    page.get_by_label("text").fill("I was charged twice for March.")
    press(page, "Run")
    expect(card(page, "Result")).to_contain_text("succeeded")
    shown = json.loads(card(page, "Result").locator("pre").last.text_content())
    [job] = stack.list("/v1/jobs", agent="sorter")
    assert shown == job["output"]
    assert shown.keys() == {"topic", "urgent"}


def test_an_answer_streams_into_the_chat(page, stack):
    visit(page, stack, "agents/teller")
    page.evaluate(NOTE_STREAMED_TEXT)
    page.get_by_label("Message").fill("Why is the sky blue?")
    press(page, "Send")
    expect(card(page, "Playground")).to_contain_text("succeeded")
    [job] = stack.list("/v1/jobs", agent="teller")
    expect(card(page, "Playground")).to_contain_text(job["output"])
    stages = page.evaluate("() => [...streamed].filter(Boolean)")
    assert len(stages) > 1
    assert all(job["output"].startswith(stage.strip()) for stage in stages), stages


def test_a_call_runs_only_once_it_is_approved(page, stack):
    job = stack.submit("cashier", "Refund order 1042.")
    visit(page, stack, f"jobs/{job['id']}")
    expect(card(page, "Approval of refund")).to_contain_text('"order": 1042')
    expect_status(page, "waiting")
    expect(card(page, "Transcript")).not_to_contain_text("is refunded")
    press(page, "Approve")
    expect(page.locator("#toast")).to_have_text('Approved refund {"order":1042}')
    expect(card(page, "Transcript").locator(".result").first).to_have_text("Order 1042 is refunded.")

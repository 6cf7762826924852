"""Both clients against a real API and worker."""

import asyncio
import re
from contextlib import suppress

import pytest
from pydantic import BaseModel

from harness import eventually
from harness.docs import ROOT
from harness.receiver import Receiver
from taskhand import AsyncClient, Client, ConflictError, InvalidInputError, JobFailedError, NotFoundError
from taskhand.errors import ForbiddenError, TaskhandError, UnauthorizedError
from taskhand.testing import Gate, call, http_error, say

TRIAGE = {"category": "billing", "urgency": "high", "summary": "Charged twice"}


def test_the_examples_in_the_docs_run(settings, model, capsys):
    page = (ROOT / "docs/use/client.md").read_text()
    model.script = [{"category": "billing"}, TRIAGE, "Hello, Ada.", say("Once upon a time.").chunked(3)]
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, {"__name__": "example"})
    printed = capsys.readouterr().out
    assert printed.startswith("billing ")
    assert f"{TRIAGE}\nHello, Ada.\nOnce upon a time." in printed


def test_a_typed_result_asks_the_model_for_that_type(client, model):
    class Count(BaseModel):
        words: int

    model.script = [{"words": 2}]
    assert client.run("clerk", "two words", output_type=Count).output == Count(words=2)
    assert list(model.requests[0].output_schema["properties"]) == ["words"]


def test_a_failed_job_raises_and_can_be_retried(client, model):
    model.script = [http_error(401), "Better."]
    with pytest.raises(JobFailedError) as raised:
        client.run("clerk", "hello")
    assert raised.value.code == "model_auth"
    job = raised.value.details["job"]
    assert client.wait(job.id, check=False).status == "failed"
    assert list(client.events(job.id))[-1].type == "job.failed"

    assert client.retry(job.id).attempt == 2
    events = [event for event in client.events(job.id) if event.id]
    assert [event.id for event in events] == list(range(1, len(events) + 1))
    assert "job.failed" in [event.type for event in events]
    assert events[-1].data == {"output": "Better."}
    assert list(client.events(job.id, after=events[-1].id)) == []


def test_refusals_are_typed(client, stack):
    with pytest.raises(NotFoundError, match='"triage"'):
        client.submit("triag", "hello")
    with pytest.raises(InvalidInputError, match="text"):
        client.submit("triage", {"txt": "hello"})
    with Client(stack.url, api_key="wrong") as stranger, pytest.raises(UnauthorizedError):
        stranger.agents()


def test_a_wait_that_times_out_leaves_the_job_running(client, model):
    gate = Gate()
    model.script = [say("Late.").held(gate)]
    job = client.submit("clerk", "hello", idempotency_key="once")
    with pytest.raises(TimeoutError, match=job.id):
        client.wait(job.id, wait_seconds=0.1)
    gate.release()
    again = client.run("clerk", "hello", idempotency_key="once")
    assert (again.id, again.output) == (job.id, "Late.")


async def test_many_jobs_share_one_async_client(settings, model, monkeypatch):
    monkeypatch.setattr("taskhand.client._session.MAX_PAGE", 4)
    model.script = lambda request: request.user_text.upper()
    async with AsyncClient() as client:
        done = await asyncio.gather(
            *(client.run("clerk", f"n{n}", metadata={"my:set\\": "a:b"}) for n in range(10))
        )
        assert [job.output for job in done] == [f"N{n}" for n in range(10)]
        listed = [job.id async for job in client.jobs(metadata={"my:set\\": "a:b"})]
        assert sorted(listed) == sorted(job.id for job in done)


async def test_the_sync_client_works_inside_an_event_loop(client, model):
    model.script = ["Fine."]
    turn = client.conversation(agent="clerk").turn("hello")
    assert next(turn.events()).id == 1
    assert next(turn.events()).id == 2
    list(turn.events())
    assert turn.text == "Fine."


def test_a_conversation_keeps_its_history_and_state(client, model):
    model.script = ["Hello.", call("lookup_order", order_id="A-1001"), "A lamp.", "Again."]
    chat = client.conversation("ada & co?", agent="support")
    assert chat.action("set_customer", name="Ada") == "Ada"
    assert chat.chat("Hi") == "Hello."
    reply = client.conversation(chat.id).run("What did I buy?")
    assert (reply.text, reply.job.agent) == ("A lamp.", "support")
    assert [step.kind for step in reply.steps] == ["model", "tool", "model"]
    assert reply.usage.output_tokens > 0

    history = chat.history()
    assert [message["role"] for message in history[:3]] == ["user", "assistant", "user"]
    chat.reset()
    assert chat.history() == []
    chat.load_history(history[:2])
    assert chat.update_state(customer="Grace")["customer"] == chat.state()["customer"] == "Grace"
    chat.chat("More")
    assert [message["content"] for message in model.requests[-1].messages[1:]] == ["Hi", "Hello.", "More"]
    assert "Grace" in model.requests[-1].system
    with pytest.raises(InvalidInputError, match="customer"):
        chat.set_state({"customer": 5})
    assert any(event.data.get("output") == "Again." for event in chat.events())


def test_a_turn_can_be_steered_and_cancelled(client, model):
    first, second = Gate(), Gate()
    model.script = [say("One.").held(first), "Two.", say("Never").held(second)]
    chat = client.conversation(agent="support")
    turn = chat.turn("Count")
    first.wait()
    turn.send("Go on")
    first.release()
    assert turn.result().text == "Two."
    assert model.requests[1].user_text == "Go on"
    with pytest.raises(ConflictError):
        turn.send("Too late")

    turn = chat.turn("More")
    second.wait()
    assert turn.cancel().status == "cancelled"
    with pytest.raises(JobFailedError, match="was cancelled") as raised:
        turn.result()
    assert raised.value.code == "cancelled"


def test_a_token_chats_in_its_own_conversation_only(client, model, stack):
    model.script = ["Hello."]
    token = client.conversation("mine", agent="support").token(expires_in_seconds=600).token
    with Client(stack.url, api_key=token) as browser:
        assert browser.conversation("mine", agent="support").chat("Hi") == "Hello."
        with pytest.raises((ForbiddenError, NotFoundError)):
            browser.conversation("yours").history()


def test_a_stopped_agent_s_jobs_wait(client, model):
    model.script = ["Back."]
    assert {"clerk", "support"} <= {agent.name for agent in client.agents()}
    assert "stamp" in [tool.name for tool in client.tools()]
    assert "alive" in [worker.status for worker in client.workers()]
    client.stop_agent("clerk")
    try:
        assert client.agent("clerk").status == "stopped"
        job = client.submit("clerk", "hello")
        eventually(lambda: client.get(job.id).status == "waiting")
    finally:
        client.start_agent("clerk")
    assert client.wait(job.id).output == "Back."


def test_memory_is_added_searched_and_erased(client):
    tea = client.memory.add("clerk", "Likes tea", scope="ada", tags=["drink"])
    client.memory.add("clerk", "Lives in Oslo", scope="ada")
    loose = client.memory.add("clerk", "Closed on Sundays")
    assert list(client.memory.list("clerk", scope="ada", query="tea")) == [tea]
    assert len(list(client.memory.list("clerk", all_scopes=True))) == 3
    assert client.memory.erase("clerk", scope="ada", tags=["drink"]) == 1
    client.memory.erase_entry("clerk", loose.id)
    assert [entry.content for entry in client.memory.list("clerk", all_scopes=True)] == ["Lives in Oslo"]


def test_a_webhook_is_listed_and_sent_again(client, model, shop):
    model.script = ["Done."]
    job = client.run("clerk", "hello", webhook_url=shop.url)
    [sent] = eventually(lambda: list(client.webhooks.list(job_id=job.id, status="delivered")))
    assert [attempt.status_code for attempt in sent.attempts] == [204]
    assert client.webhooks.retry(sent.id).status == "pending"
    eventually(lambda: len(client.webhooks.get(sent.id).attempts) == 2)


def test_an_erased_conversation_leaves_only_its_usage(client, model):
    model.script = [say("Hello.").with_usage(7, 3)]
    before = sum(group.output_tokens for group in client.usage(agent="assistant"))
    chat = client.conversation(agent="assistant")
    job = chat.run("Hi").job
    assert client.step(job.id, "round:0/model").input["messages"][-1]["content"] == "Hi"
    chat.erase()
    with pytest.raises(NotFoundError):
        client.get(job.id)
    eventually(
        lambda: [g.output_tokens for g in client.usage(agent="assistant", group_by=["agent"])] == [before + 3]
    )


def test_a_batch_is_made_once_and_outlasts_a_wait(client, model, tmp_path):
    gate = Gate()
    model.script = [say("Late.").held(gate)]
    (tmp_path / "rows.csv").write_text("text\nhello\n")
    with pytest.raises(InvalidInputError, match="budget"):
        client.batches.submit("clerk", tmp_path / "rows.csv", budget=40)
    first, again = (
        client.batches.submit("clerk", tmp_path / "rows.csv", idempotency_key="rows") for _ in "12"
    )
    with pytest.raises(TimeoutError, match=first.id):
        client.batches.wait(again.id, wait_seconds=0)
    gate.release()
    assert client.batches.wait(first.id).counts.succeeded == 1


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
def test_a_key_for_loopback_never_goes_to_a_proxy(client, monkeypatch, variable):
    with Receiver() as proxy:
        monkeypatch.setenv(variable, proxy.url)
        monkeypatch.setenv("no_proxy", "")
        with Client() as direct:
            assert direct.agents() == client.agents()
        with Client("http://api.test", retry_seconds=0) as far, suppress(TaskhandError, ValueError):
            far.submit("clerk", "hello")
        assert proxy.gets + proxy.posted_to == ["http://api.test/v1/jobs"]

"""A workflow is an agent like any other, and its questions reach every client."""

import json
import os
import pty
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import openai
import pytest

import taskhand
from harness import clean_environment, eventually
from harness.docs import examples
from taskhand import Client, InvalidInputError
from taskhand.testing import call

GUEST = {"name": "Ada", "seats": 2}
LARGE_CLAIM = {"customer": "ada", "cents": 50_000}

# What the two databases do differently is in test_questions.py.
pytestmark = pytest.mark.parametrize("shared_stack", ["sqlite"], indirect=True)


@pytest.fixture
def client(stack):
    with Client(stack.url, api_key=stack.env["TASKHAND_API_KEY"]) as client:
        yield client


@pytest.fixture
def cli(stack):
    def run(*arguments):
        process = stack.spawn(*arguments)
        assert process.wait() == 0, process.log
        return process.log

    return run


def at_a_terminal(stack, typed, *arguments):
    """The command's stdout and stderr."""
    keyboard, stdin = pty.openpty()
    os.write(keyboard, typed.encode())
    command, env = [sys.executable, "-m", "taskhand", *arguments], clean_environment(stack.env)
    with open(keyboard), open(stdin):
        done = subprocess.run(command, stdin=stdin, env=env, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


def test_the_manuals_examples_run(stack, client, asked, monkeypatch):
    for name in ("TASKHAND_URL", "TASKHAND_API_KEY"):
        monkeypatch.setenv(name, stack.env[name])
    names = {}
    exec("".join(examples("docs/write/workflows.md", "python")[1:]), names)
    assert client.wait(names["job"].id).output == "payment-ada: paid"

    job = stack.submit("claims", LARGE_CLAIM)
    question = asked(job)
    for line in "".join(examples("docs/write/workflows.md", "sh")).splitlines():
        line = line.replace("$JOB", job["id"]).replace("$QUESTION", question["id"])
        _, _, url, *rest = shlex.split(line.replace("http://127.0.0.1:8000", stack.url))
        assert (stack.http.post(url, content=rest[-1]) if rest else stack.http.get(url)).is_success
    assert stack.wait(job)["output"] == "payment-ada: paid"


def test_a_chat_loop_gets_each_question_as_a_reply(client):
    chat = client.conversation(agent="booking")
    assert chat.chat(GUEST) == "Outside?"
    with pytest.raises(InvalidInputError, match="boolean"):
        chat.chat("maybe")
    turn = chat.turn("no")
    assert [event.data["question"] for event in turn.events() if event.type == "question.asked"] == [
        "At what hour?"
    ]
    assert turn.result().question.schema == {"type": "integer"}
    reply = chat.run("9")
    assert (reply.text, reply.question, reply.job.id) == ("Ada in at 9", None, turn.job_id)


def test_an_answer_that_its_type_refuses_is_asked_for_again(stack, client):
    chat = client.conversation(agent="calendar")
    assert chat.chat("Hello") == "Which day?"
    assert "not accepted: Input should be a valid date" in chat.chat("tomorrow")
    turn = chat.turn("2030-01-01")
    stack.wait(turn.job_id, "waiting")  # so that it replays both answers
    client.signal(turn.job_id, "go")
    assert turn.result().output == "Tuesday"


def test_a_response_ends_at_a_question_and_the_next_answers_it(stack):
    sdk = openai.OpenAI(base_url=f"{stack.url}/openai/v1", api_key=stack.env["TASKHAND_API_KEY"])

    def respond(text, previous=None, **more):
        return sdk.responses.create(model="quiz", input=text, previous_response_id=previous, **more)

    first = respond("3")
    assert (first.status, first.output_text) == ("completed", "Question 0?")
    assert sdk.responses.retrieve(first.id).output_text == "Question 0?"
    second = respond("same", first.id)
    assert second.output_text == respond("same", first.id).output_text == "Question 1?"
    with pytest.raises(openai.APIStatusError, match="already answered"):
        respond("too late", first.id)
    created, *_, completed = respond("same", second.id, stream=True)
    assert (completed.response.id, completed.response.output_text) == (created.response.id, "Question 2?")
    assert json.loads(respond("last", created.response.id).output_text) == ["same", "same", "last"]
    said = sdk.chat.completions.create(model="loud", messages=[{"role": "user", "content": "hi"}])
    assert said.choices[0].message.content == "HI"
    sdk.close()


def test_the_commands_list_answer_and_signal(stack, cli, asked):
    job = stack.submit("claims", LARGE_CLAIM)
    question = asked(job)
    assert "Pay 50000 cents?  yes or no" in cli("questions", "list", "--job", job["id"])
    assert f"taskhand questions answer {question['id']}" in cli("jobs", "show", job["id"])
    cli("questions", "answer", question["id"], "yes")
    cli("jobs", "signal", job["id"], "bank", '{"status": "sent"}')
    assert stack.wait(job)["output"] == "payment-ada: sent"


@pytest.mark.parametrize(
    ("typed", "arguments"),
    [
        (json.dumps(GUEST) + "\nmaybe\ny\n8\n\x04", ["chat", "booking"]),
        ("maybe\ny\n8\n", ["submit", "booking", json.dumps(GUEST), "--wait"]),
        ("maybe\ny\n8\n", ["run", "booking", json.dumps(GUEST)]),
    ],
    ids=["chat", "submit", "run"],
)
def test_a_question_is_answered_at_the_terminal(stack, typed, arguments):
    output, shown = at_a_terminal(stack, typed, *arguments)
    assert output == "Ada out at 8\n"
    assert "Outside?\nAnswer (yes or no): error:" in shown


def test_with_no_server_a_function_answers_or_the_job_fails(shared_stack, config):
    def run(**options):
        return taskhand.run("front", "2", config=config, keep=False, **options)

    assert run(answer=lambda question, schema: question[-2]).output == ["0", "1"]
    assert run().error.code == "unanswered"


def test_batches_conversations_events_and_agent_calls(stack, client, say, tmp_path):
    (tmp_path / "rows.jsonl").write_text('"a"\n"b"\n')
    batch = client.batches.wait(client.batches.submit("loud", tmp_path / "rows.jsonl").id)
    assert [row["output"] for row in client.batches.results(batch.id)] == ["A", "B"]

    say("loud", "one")
    events = {event["type"]: event["data"] for event in stack.events(say("loud", "two").json())}
    assert (events["heard"], events["step.finished"]["name"]) == ({"earlier": 2}, "shout")

    delegation = call("agent_call", agent="booking", input_text=json.dumps(GUEST))
    stack.model.script = [delegation, lambda seen: seen.tool_results[0]]
    chat = client.conversation(agent="host")
    assert [chat.chat(text) for text in ("Book", "y", "6")] == ["Outside?", "At what hour?", "Ada out at 6"]


def test_cancel_retry_and_fork(stack, client, asked):
    waiting = stack.submit("front", "1")
    question = asked(waiting)
    assert client.cancel(waiting["id"]).status == client.question(question["id"]).status == "cancelled"

    failed = client.run("reader", "late.txt", check=False)
    assert failed.error.code == "workflow_error"
    (stack.safe_dir / "late.txt").write_text("first")
    made, *rest = client.wait(client.retry(failed.id).id).output
    (stack.safe_dir / "late.txt").write_text("second")
    [key] = [step.key for step in client.steps(failed.id) if step.name == "fetch"]
    assert rest == ["LATE.TXT", "first"]
    fork = client.fork(failed.id, key)
    client.approve(eventually(lambda: client.approvals(job_id=fork.id))[0].id)  # it may have an effect
    assert client.wait(fork.id).output == [made, "LATE.TXT", "second"]


def test_a_webhook_tells_of_a_childs_question_and_of_the_end(stack, client):
    heard = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        job = client.submit("front", "1", webhook_url=f"http://127.0.0.1:{server.server_port}")
        question = eventually(lambda: heard[0]["data"] if heard else None)
        client.answer(question["id"], "yes")
        eventually(lambda: len(heard) == 2)
        server.shutdown()
    assert [one["type"] for one in heard] == ["question.asked", "job.succeeded"]
    assert (question["root_job_id"], heard[1]["data"]["output"]) == (job.id, ["yes"])


def test_an_exported_workflow_replays_with_no_step_run_and_no_wait(stack, client, cli, config, tmp_path):
    (stack.safe_dir / "gone.txt").write_text("kept")
    chat = client.conversation(agent="errand")
    chat.chat("gone.txt")
    turn = chat.turn("yes")
    client.signal(turn.job_id, "go", {"by": "post"})
    assert turn.result().output == ["kept", "late", True, {"by": "post"}, "HI"]
    (stack.safe_dir / "gone.txt").unlink()
    for job_id in (turn.job_id, stack.run("errand", "gone.txt")["id"]):  # the second fails at its step
        cli("jobs", "export", job_id, "--config", config, "--out", tmp_path / job_id)
        exec((tmp_path / job_id).read_text(), {"__name__": "__main__"})


def test_flower_shows_a_workflow(stack):
    stack.start_flower()
    stack.wait_ready()

    def listed():
        stack.run("loud", "hi")  # Flower hears only of what happens once it listens
        return [
            task for task in stack.flower_http.get("/api/tasks").json().values() if task["state"] == "SUCCESS"
        ]

    assert "loud" in eventually(listed)[0]["name"]
    stack.flower.terminate()

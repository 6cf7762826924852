"""`taskhand submit`, `jobs`, `approvals` and `chat` against a real API and worker."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from harness import Stack, clean_environment, eventually
from taskhand._cli.display import live
from taskhand.testing import Gate, ScriptedModel, call, http_error, say

HOSTILE = "\x1b]0;title\x07[bold]x\x9b2J\r\u202e"
SHOWN = r"\u001b]0;title\u0007[bold]x\u009b2J\u000d\u202e"
REFUND = call("refund", order_id="A-1001", cents=4900)


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_submit_prints_the_id_and_passes_the_fields_on(cli, client, model):
    model.script = ["Done."]
    flags = ["--metadata", "a=b=c", "--priority", "high", "--context", '{"tier": "gold"}']
    job = client.wait(cli("submit", "clerk", "hello", *flags).stdout.strip())
    assert (job.input, job.metadata, job.priority) == ("hello", {"a": "b=c"}, "high")
    assert "gold" in json.dumps(model.requests[0].messages)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_submit_reads_a_file_or_stdin_however_it_was_saved(cli, stack, model, tmp_path, encoding):
    model.script = lambda request: request.user_text
    data = "Un café, s'il vous plaît.\r\nMerci.\r\n".encode(encoding)
    (tmp_path / "in.txt").write_bytes(data)
    expected = "Un café, s'il vous plaît.\nMerci.\n"
    submit = ["submit", "clerk", "--wait"]
    if encoding == "cp1252":
        assert "line 1 of <stdin> is not UTF-8" in cli(*submit, stdin=data, fails=True).error
        submit += ["--encoding", encoding]
    assert cli(*submit, "--input", tmp_path / "in.txt").stdout == expected
    assert cli(*submit, stdin=data).stdout == expected
    stack.safe_dir.mkdir(exist_ok=True)
    (stack.safe_dir / "in.txt").write_bytes(data)
    assert cli(*submit, "--input-file", "in.txt").stdout.strip() == expected.strip()


@pytest.mark.parametrize(("text", "cause"), [('{"text": "hi",}', "line 1"), ('{"text": null}', "text")])
def test_a_wrong_json_file_is_not_sent_as_text(cli, tmp_path, text, cause):
    (tmp_path / "in.json").write_text(text)
    assert cause in cli("submit", "triage", "--input", tmp_path / "in.json", fails=True).error


def test_submit_attaches_an_image(cli, model, tmp_path):
    model.script = ["A dot."]
    (tmp_path / "dot.png").write_bytes(b"dot")
    cli("submit", "clerk", "What is it?", "--attachment", tmp_path / "dot.png", "--wait")
    assert model.requests[0].messages[-1]["content"][-1]["image_url"]["url"] == "data:image/png;base64,ZG90"


def test_a_failed_job_exits_1_and_show_says_why(cli, model):
    model.script = [http_error(401, "No such key")]
    result = cli("submit", "clerk", "hello", "--wait", "--json", fails=True)
    assert "No such key" in result.error
    page = cli("jobs", "show", objects(result)[0]["id"]).stdout
    assert "failed (model_auth)" in page
    assert "No such key" in page


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["submit", "clerk"], "nothing to answer"),
        (["submit", "clerc", "hi"], '"clerk"'),
        (["submit", "clerk", "--input", "missing.txt"], "missing.txt"),
        (["submit", "clerk", "hi", "--context", "{"], "--context.*not JSON"),
        (["submit", "clerk", "hi", "--metadata", "a"], "KEY=VALUE"),
        (["submit", "clerk", "hi", "--run-at", "soon"], "--run-at"),
        (["submit", "clerk", "hi", "--budget-usd", "-1"], "--budget-usd"),
        (["submit", "clerk", "hi", "--budget-usd", "nan"], "--budget-usd"),
        (["jobs", "show", "nothing"], "nothing"),
        (["jobs", "list", "--status", "done"], "succeeded"),
        (["jobs", "cancel"], "--all"),
        (["jobs", "cancel", "--agent", "", "--since", "1h"], "empty"),
        (["jobs", "retry", "some-id", "--agent", "clerk"], "either"),
        (["approvals", "approve", "some-id", "--arguments", "[]"], "JSON object"),
        (["chat"], "name an agent"),
        (["chat", "suport"], '"support"'),
    ],
)
def test_bad_input_gets_one_line(cli, args, cause):
    assert re.fullmatch(f".*{cause}.*", cli(*args, fails=True).error)


def test_an_unreachable_server_gets_one_line(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = clean_environment({"TASKHAND_URL": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        command = [sys.executable, "-m", "taskhand", "jobs", "list"]
        result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch(r"error: cannot reach taskhand .*TASKHAND_URL\.\n", result.stderr)


def test_text_from_users_and_models_stays_text(cli, client, model):
    model.script = [call("refund", order_id=HOSTILE, cents=1), HOSTILE, HOSTILE, HOSTILE]
    job = client.submit("support", HOSTILE, metadata={"note": HOSTILE})
    [approval] = eventually(lambda: client.approvals(job_id=job.id))
    results = [cli("approvals", "list"), cli("approvals", "reject", approval.id, "--reason", HOSTILE)]
    results += [cli("jobs", command, job.id) for command in ("events", "show", "export")]
    results += [
        cli("jobs", "list"),
        cli("submit", "clerk", "hi", "--wait"),
        cli("chat", "clerk", stdin="hi\n"),
    ]
    for result in results:
        assert "[bold]x" in result.stdout
        assert not re.search("\x1b]|[\x07\x9b\r\u202e]", result.output)
    assert results[-1].stdout == results[-2].stdout == SHOWN + "\n"
    exact = cli("jobs", "show", job.id, "--json")
    assert exact.stdout.rstrip().isprintable()
    assert objects(exact)[0]["output"] == HOSTILE


def test_show_says_what_a_job_waits_for_and_an_edited_approval_runs(cli, client, model):
    model.script = [REFUND.with_usage(100, 20), "Done."]
    job = client.submit("support", "Refund my lamp")
    eventually(lambda: client.get(job.id).waiting_on == "approval")
    [approval] = objects(cli("approvals", "list", "--job", job.id, "--json"))
    page = cli("jobs", "show", job.id).stdout
    assert "waiting (approval)" in page
    assert f"taskhand approvals approve {approval['id']}" in page

    cli("approvals", "approve", approval["id"], "--arguments", '{"order_id": "A-1001", "cents": 2000}')
    assert "already" in cli("approvals", "reject", approval["id"], fails=True).error
    client.wait(job.id)
    page = cli("jobs", "show", job.id).stdout
    assert re.search(
        r"Refund my lamp.*calls refund.*Refunded \$20.00.*Done.*Timeline.*100 in, 20 out", page, re.S
    )
    [step] = objects(cli("jobs", "show", job.id, "--step", "round:1/model", "--json"))
    assert step["input"]["messages"][1] == {"role": "user", "content": "Refund my lamp"}


def test_retry_takes_a_filter_and_goes_past_a_refusal(cli, client, model):
    model.script = lambda _: http_error(401)
    ids = [client.run("clerk", "hi", metadata={"night": night}, check=False).id for night in "112"]
    model.script = lambda _: "Done."
    assert [job["id"] for job in objects(cli("jobs", "list", "--metadata", "night=1", "--json"))] == ids[
        1::-1
    ]
    wanted = ["--metadata", "night=1", "--error-code", "model_auth", "--since", "1h", "--json"]
    assert [job["status"] for job in objects(cli("jobs", "retry", *wanted, "--dry-run"))] == ["failed"] * 2
    assert [job["id"] for job in objects(cli("jobs", "retry", *wanted))] == ids[:2]
    assert [client.wait(id, check=False).status for id in ids] == ["succeeded", "succeeded", "failed"]
    assert ids[0] in cli("jobs", "retry", ids[0], ids[2], fails=True).stderr
    assert client.wait(ids[2]).output == "Done."


def test_cancel_takes_a_filter(cli, client):
    ids = [cli("submit", "clerk", "hi", "--run-at", "1h", "--conversation", c).stdout.strip() for c in "xxy"]
    cli("jobs", "cancel", "--conversation", "x")
    assert [client.get(id).status == "cancelled" for id in ids] == [True, True, False]
    assert cli("jobs", "cancel", ids[2]).stdout == f"{ids[2]} clerk cancelled\n"


def test_a_job_is_steered_while_its_agent_is_stopped(cli, client, model):
    model.script = lambda request: request.user_text
    assert cli("agents", "stop", "clerk").stdout == "clerk stopped\n"
    try:
        assert re.search(r"^clerk +stopped", cli("agents", "list").stdout, re.MULTILINE)
        assert re.search(r'^tools +\["stamp"\]', cli("agents", "show", "clerk").stdout, re.MULTILINE)
        job = client.submit("clerk", "hello")
        cli("jobs", "steer", job.id, "Rather this")
    finally:
        cli("agents", "start", "clerk")
    assert client.wait(job.id).output == "Rather this"
    assert "ended" in cli("jobs", "steer", job.id, "Too late", fails=True).stderr


def test_chat_asks_for_approvals_and_resumes(cli, client, model):
    model.script = [REFUND, "Refunded.", REFUND, "Declined.", REFUND, "Refunded again."]
    edit = 'e\n{"order_id": "A-1001", "cents": 100}'
    first = cli(
        "chat", "support", "-c", "shop", stdin=f"One\nwhat?\ne\n[\n{edit}\n\nTwo\nn\nToo much\nThree\n"
    )
    assert first.stdout == "Refunded.\nDeclined.\n"
    assert "Refunded $1.00" in model.requests[1].tool_results[0]
    assert "Too much" in model.requests[3].tool_results[0]
    assert "taskhand chat --conversation shop" in first.stderr
    assert len(client.approvals(conversation_id="shop")) == 1

    second = cli("chat", "--conversation", "shop", stdin="y\n")
    assert "support: Declined." in second.stderr
    assert second.stdout == "Refunded again.\n"


def test_ctrl_c_cancels_the_turn_and_the_chat_goes_on(stack, client, model):
    model.script = [say("Once upon a time").chunked(4).held(Gate(), after=1), "Short."]
    keyboard, terminal = pty.openpty()
    os.set_blocking(keyboard, False)
    screen = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            screen.extend(os.read(keyboard, 4096))
        return text in screen

    command = [sys.executable, "-m", "taskhand", "chat", "clerk", "-c", "story"]
    options = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    chat = subprocess.Popen(command, env=clean_environment(stack.env), cwd=stack.folder, **options)
    try:
        os.write(keyboard, b"Tell a story\n")
        eventually(lambda: shows(b"Once"))
        chat.send_signal(signal.SIGINT)
        eventually(lambda: shows(b"[cancelled]"))
        os.write(keyboard, b"Shorter\n")
        eventually(lambda: shows(b"Short."))
        eventually(lambda: shows(b"Short.\r\n> "))
        os.write(keyboard, b"\x04")
        assert chat.wait(60) == 0
    finally:
        chat.kill()
        os.close(keyboard)
        os.close(terminal)
    assert [job.status for job in client.jobs(conversation_id="story")] == ["succeeded", "cancelled"]


def test_a_job_that_starts_in_time_is_not_said_to_wait_for_a_worker(cli, model, monkeypatch):
    monkeypatch.setattr(live, "STUCK_SECONDS", 600)
    model.script = lambda request: "Done."
    assert "[waiting" not in cli("submit", "clerk", "hello", "--wait").stderr
    assert "[waiting" not in cli("chat", "clerk", stdin="hello\n").stderr


def test_an_address_that_ends_in_v1_is_named_with_the_fix(cli, stack):
    error = cli("jobs", "list", "--url", f"{stack.url}/v1/", fails=True).error
    assert f"{stack.url}/v1" in error and error.endswith(f"to {stack.url}")


def test_a_key_for_an_unknown_agent_is_made_with_a_warning(cli):
    made = cli("keys", "create", "mistyped", "--agents", "clerk,suport")
    assert made.stderr.count("warning") == 1 and 'Did you mean "support"?' in made.stderr


def test_a_job_that_stays_queued_is_said_to_wait_for_a_worker():
    with Stack({"agents/unserved.md": "---\nqueue: nowhere\n---\nWait."}, ScriptedModel()) as stack:
        stack.start_api()
        stack.start_worker(queues="default")
        stack.wait_ready()
        waiting = stack.spawn("submit", "unserved", "hello", "--wait")
        eventually(lambda: '[waiting: It needs a free worker on the queue "nowhere".]' in waiting.log)


def test_workers_are_listed_with_their_load(cli, client):
    (worker,) = client.workers()
    row = cli("workers").stdout.splitlines()[1].split()
    assert (row[:2], row[4]) == ([worker.id, "alive"], f"{worker.concurrency:,}")


def test_an_argument_that_is_not_text_is_refused(stack):
    command = [sys.executable, "-m", "taskhand", "submit", "clerk", "Привет".encode("cp1251")]
    before = stack.get("/v1/jobs", limit=1)["data"]
    env = clean_environment(stack.env | {"PYTHONUTF8": "1"})
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, "is not text" in done.stderr) == (1, True)
    assert [job["id"] for job in stack.get("/v1/jobs", limit=1)["data"]] == [job["id"] for job in before]

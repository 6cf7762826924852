"""Batches through HTTP, the client and the command line, with real processes."""

import csv
import io
import json
import re
import signal
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from click.testing import CliRunner

from harness import Stack, eventually, write_files
from harness.docs import ROOT
from taskhand import Client
from taskhand import _datasets as datasets
from taskhand._cli.remote.batch import batch as batch_command
from taskhand._core.messaging.envelope import list_name
from taskhand._store.db.tables.jobs import PRIORITIES
from taskhand.client._types import BatchOptions
from taskhand.errors import InvalidInputError
from taskhand.testing import Gate, ScriptedModel, http_error, say
from taskhand_api.jobs import batch_intake

KEY = "batch-test-admin-key-0123456789abcdef"
SLOTS, WINDOW = 10, 8
CONFIG = {
    "taskhand.toml": """
        [models.default]
        model_name = "scripted"
        input_usd_per_million = 0
        output_usd_per_million = 1000
        max_tokens = 10

        [models.unpriced]
        model_name = "nobody-knows"
    """,
    "agents/echo.md": "Repeat it.",
    "agents/unpriced.md": "---\nmodel: unpriced\n---\nRepeat it.",
    "agents/triage.md": """
        ---
        input_schema:
          type: object
          properties: {text: {type: string}, amount: {type: integer}}
          required: [text]
        output_schema:
          type: object
          properties: {category: {type: string}}
          required: [category]
        ---
        Sort it.
    """,
}


def answer(request):
    """Each call costs a cent."""
    reply = (
        {"category": json.loads(request.user_text)["text"]} if "Sort" in request.system else request.user_text
    )
    return say(reply).with_usage(1, 10)


@pytest.fixture(scope="module")
def running():
    env = {"TASKHAND_ADMIN_KEY": KEY, "TASKHAND_ALLOW_PRIVATE_URLS": "1"}
    env["TASKHAND_WEBHOOK_SECRET"] = "whsec_" + "a" * 32
    with Stack(CONFIG, ScriptedModel(answer), env=env) as stack:
        stack.start_api()
        stack.start_worker(concurrency=SLOTS)
        stack.wait_ready()
        yield stack


@pytest.fixture
def stack(running):
    running.model.reset(answer)
    yield running
    for batch in running.list("/v1/batches", status="running"):
        running.post(f"/v1/batches/{batch['id']}/cancel")


@pytest.fixture
def cli(stack):
    return lambda *args: CliRunner().invoke(batch_command, [*map(str, args)], env=stack.env)


@pytest.fixture
def file(tmp_path, request):
    """Twelve rows that no other test has."""
    path = tmp_path / "tickets.csv"
    path.write_text(table(12, request.node.name))
    return path


def table(count, prefix="row"):
    return "text\n" + "".join(f"{prefix} {n}\n" for n in range(count))


def send(stack, content, agent="triage", headers=None, **params):
    return stack.http.post("/v1/batches", content=content, params={"agent": agent, **params}, headers=headers)


def upload(stack, content, agent="triage", **options):
    response = send(stack, content, agent, **options)
    assert response.status_code == 202, response.text
    return f"/v1/batches/{response.json()['id']}"


def until(stack, path, status):
    def at_rest():
        batch = stack.get(path)
        assert (batch["status"], batch["counts"]["running"]) == (status, 0), batch
        return batch

    return eventually(at_rest)


def results(stack, path, **params):
    return [
        json.loads(line)
        for line in stack.http.get(f"{path}/results", params={"format": "jsonl", **params}).iter_lines()
    ]


def hold(stack, held=lambda request: True):
    gate = Gate()
    stack.model.script = lambda request: answer(request).held(gate) if held(request) else answer(request)
    return gate


def read_csv(text, **dialect):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline=""), **dialect))


def test_results_keep_the_order_and_the_text_of_the_file(stack):
    content = 'Tickets\n\nId;Text\n007;"two\nlines"\n008;=1+1\n0\x009;é\n'.encode("utf-16")
    stack.model.script = lambda request: answer(request).delayed(0.2 if "two" in request.user_text else 0)
    path = upload(stack, content)
    batch = until(stack, path, "finished")
    assert (batch["total"], batch["columns"], len(batch["notes"])) == (3, ["Id", "Text"], 1)
    assert batch["spent_usd"] == pytest.approx(0.03)
    rows = read_csv(stack.http.get(f"{path}/results").text, delimiter=";")
    assert [(row["Id"], row["output.category"], row["job.status"]) for row in rows] == [
        ("007", "two\nlines", "succeeded"),
        ("008", "'=1+1", "succeeded"),
        ("0\x009", "é", "succeeded"),
    ]
    job = stack.job(rows[1]["job.id"])
    assert (job["batch_id"], job["priority"], job["metadata"]) == (batch["id"], "low", {"row": 5})


def test_a_file_in_a_code_page_runs_only_once_that_is_named(stack):
    content = "id;text\r\n1;Děkuji\r\n".encode("cp1250")
    for named, cause in (
        ({}, "line 2 of the file is not UTF-8"),
        ({"encoding": "zlib"}, "not a text encoding"),
    ):
        refused = stack.http.post("/v1/batches", params={"agent": "echo", **named}, content=content)
        assert (refused.status_code, cause in refused.json()["detail"]) == (422, True)
    params = {"agent": "echo", "column": "text", "encoding": "cp1250"}
    path = f"/v1/batches/{stack.post('/v1/batches', params=params, content=content)['id']}"
    until(stack, path, "finished")
    assert [row["output"] for row in results(stack, path)] == ["Děkuji"]


def test_a_workbook_of_results_can_be_sent_back_as_a_form(stack):
    path = upload(stack, table(2))
    until(stack, path, "finished")
    workbook = stack.http.get(f"{path}/results", params={"format": "xlsx"}).content
    params = {"agent": "echo", "column": "output.category"}
    batch = stack.post("/v1/batches", params=params, files={"file": ("done.xlsx", workbook)})
    assert (batch["name"], batch["format"]) == ("done.xlsx", "xlsx")
    path = f"/v1/batches/{batch['id']}"
    until(stack, path, "finished")
    assert [row["output"] for row in results(stack, path)] == ["row 0", "row 1"]


def test_a_bad_last_row_is_named_and_nothing_runs_unless_it_is_skipped(stack):
    content = "text,amount\n" + "fine,1\n" * 3 + "late,n/a\n"
    before = stack.list("/v1/batches")
    problem = send(stack, content).json()
    assert (problem["status"], problem["code"], problem["bad_rows"]) == (422, "invalid_rows", 1)
    assert (problem["errors"][0]["row"], problem["errors"][0]["column"]) == (5, "amount")
    assert (len(stack.list("/v1/batches")), stack.model.calls) == (len(before), 0)
    path = upload(stack, content, skip_bad_rows=True)
    assert until(stack, path, "finished")["counts"]["succeeded"] == 3
    (skipped,) = results(stack, path, status="skipped")
    assert skipped["error"]["message"].startswith('row 5, column "amount"')


@pytest.mark.parametrize(
    ("content", "params", "status", "code"),
    [
        ("", {}, 422, "invalid_file"),
        ("title\nx\n", {}, 422, "invalid_file"),
        ("text,amount\na,b\n", {"skip_bad_rows": True}, 422, "invalid_rows"),
        (table(1), {"agent": "nobody"}, 404, "unknown_agent"),
        (table(1), {"budget": 5}, 422, "invalid_request"),
        (table(1), {"budget_usd": "nan"}, 422, "invalid_request"),
        (table(1), {"encoding": "klingon"}, 422, "invalid_request"),
        (table(1), {"agent": "unpriced", "budget_usd": 1}, 422, "model_not_priced"),
        (table(1), {"webhook_url": "nonsense"}, 422, "invalid_url"),
        ("junk", {"headers": {"Content-Type": "multipart/form-data; boundary=x"}}, 400, "bad_request"),
    ],
)
def test_a_bad_upload_is_refused_with_its_cause(stack, content, params, status, code):
    response = send(stack, content, **params)
    assert (response.status_code, response.json()["code"]) == (status, code)


def test_a_budget_in_a_form_is_refused_rather_than_ignored(stack):
    form = {"data": {"budget_usd": "1"}, "files": {"file": ("a.csv", table(1))}}
    response = stack.http.post("/v1/batches", params={"agent": "triage"}, **form)
    assert response.status_code == 400
    assert "query string" in response.json()["detail"]


def test_a_file_over_the_limit_is_refused_before_it_is_sent(stack):
    with socket.create_connection(("127.0.0.1", stack.port), timeout=60) as connection:
        head = f"POST /v1/batches?agent=triage HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n"
        connection.sendall(f"{head}Content-Length: {datasets.MAX_FILE_BYTES + 1}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_an_idempotency_key_makes_one_batch(stack):
    key = {"Idempotency-Key": "once"}
    assert upload(stack, table(2), headers=key) == upload(stack, table(2), headers=key)
    assert send(stack, table(3), headers=key).json()["code"] == "idempotency_conflict"


def test_a_chat_job_ends_while_every_call_of_a_large_batch_hangs(stack):
    gate = hold(stack, lambda request: "row" in request.user_text)
    path = upload(stack, table(5000))
    gate.wait(WINDOW)
    assert stack.run("echo", "hello")["output"] == "hello"
    assert len(stack.list("/v1/jobs", batch_id=stack.get(path)["id"])) == WINDOW
    statuses = [row["status"] for row in results(stack, path)]
    assert statuses == ["running"] * WINDOW + ["pending"] * (5000 - WINDOW)

    stack.post(f"{path}/cancel")
    assert until(stack, path, "cancelled")["counts"]["cancelled"] == 5000
    eventually(lambda: stack.model.hang_ups == WINDOW)
    assert {row["status"] for row in results(stack, path)} == {"cancelled"}
    assert stack.http.post(f"{path}/resume").json()["code"] == "batch_cancelled"


def test_pause_lets_running_rows_end_and_starts_no_more(stack):
    gate = hold(stack)
    path = upload(stack, table(12))
    gate.wait(WINDOW)
    assert stack.post(f"{path}/pause")["pause_reason"]["code"] == "requested"
    gate.release()
    assert until(stack, path, "paused")["counts"]["succeeded"] == stack.model.calls == WINDOW
    stack.post(f"{path}/resume")
    assert until(stack, path, "finished")["counts"]["succeeded"] == stack.model.calls == 12


@pytest.mark.parametrize(("status", "code"), [(402, "insufficient_quota"), (401, "model_auth")])
def test_spent_credit_or_a_bad_key_pauses_and_fails_no_row(stack, status, code):
    stack.model.script = lambda request: http_error(status)
    path = upload(stack, table(12))
    batch = until(stack, path, "paused")
    assert (batch["pause_reason"]["code"], batch["counts"]["pending"]) == (code, 12)
    assert stack.model.calls == WINDOW
    stack.model.script = answer
    stack.post(f"{path}/resume")
    assert until(stack, path, "finished")["counts"]["succeeded"] == 12


def test_the_budget_pauses_without_overshoot_and_a_higher_one_goes_on(stack):
    path = upload(stack, table(12), budget_usd=0.055)
    batch = until(stack, path, "paused")
    assert (batch["pause_reason"]["code"], batch["counts"]["failed"]) == ("budget_exceeded", 0)
    assert batch["spent_usd"] == pytest.approx(0.05)
    assert stack.http.post(f"{path}/resume").json()["code"] == "budget_exceeded"
    for budget, code in {0.055: "budget_exceeded", 0.04: "budget_too_low"}.items():
        assert stack.http.post(f"{path}/resume", json={"budget_usd": budget}).json()["code"] == code
    assert stack.http.post(f"{path}/retry").json()["code"] == "batch_paused"
    assert stack.http.patch(path, json={"budget_usd": 0.5}).json()["status"] == "paused"
    stack.post(f"{path}/resume", {"budget_usd": 1})
    assert until(stack, path, "finished")["counts"]["succeeded"] == stack.model.calls == 12


def test_a_budget_first_set_on_a_running_batch_covers_the_rows_under_way(stack, cli):
    gate = hold(stack)
    path = upload(stack, table(12))
    gate.wait(WINDOW)
    assert "of $0.095 spent" in cli("budget", path.rpartition("/")[2], 0.095).output
    gate.release()
    batch = until(stack, path, "paused")
    assert (stack.model.calls, batch["spent_usd"]) == (9, pytest.approx(0.09))


def test_a_preview_runs_nothing_and_names_bad_rows_and_the_earlier_batch(stack, cli, file):
    file.write_text("text;amount\npreviewed;1.000,0\nbad;n/a\n")
    shown = cli("preview", "triage", file)
    assert '{"text":"previewed","amount":1000}' in shown.output.replace(" ", "")
    assert 'row 3, column "amount": "n/a" is not a number' in shown.output
    assert (shown.exception.code, stack.model.calls) == ("invalid_rows", 0)
    with Client(stack.url, api_key=KEY) as client:
        batch = client.batches.wait(client.batches.submit("triage", file, skip_bad_rows=True).id)
        assert client.batches.preview("triage", file, skip_bad_rows=True).earlier.id == batch.id
        assert b";0,01;" in b"".join(client.batches.download(batch.id))
        assert b",0.01," in b"".join(client.batches.download(batch.id, delimiter=","))
    rows = stack.list(f"/v1/batches/{batch.id}/rows", limit=1)
    assert [(row["row"], row["status"]) for row in rows] == [(2, "succeeded"), (3, "skipped")]


def test_hanging_up_after_the_whole_file_is_sent_starts_nothing(stack):
    body = table(20_000, "hung up").encode()
    head = f"POST /v1/batches?agent=triage HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {KEY}\r\n"
    with socket.create_connection(("127.0.0.1", stack.port)) as sender:
        sender.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        (loading,) = eventually(lambda: stack.list("/v1/batches", status="preparing"))
    eventually(lambda: stack.http.get(f"/v1/batches/{loading['id']}").status_code == 404)
    assert stack.model.calls == 0


def test_failed_rows_are_retried_together_or_alone(stack):
    stack.model.script = lambda r: http_error(400) if re.search("row [12]", r.user_text) else answer(r)
    path = upload(stack, table(4))
    assert until(stack, path, "finished")["counts"]["failed"] == 2
    stack.model.reset(answer)
    stack.post(f"/v1/jobs/{results(stack, path, status='failed')[0]['job_id']}/retry")
    assert until(stack, path, "finished")["counts"]["failed"] == 1
    stack.post(f"{path}/retry")
    assert until(stack, path, "finished")["counts"]["succeeded"] == 4
    assert stack.model.calls == 2
    assert [row["error"] for row in results(stack, path)] == [None] * 4


@pytest.mark.parametrize(("earlier", "status"), [(None, None), ({"sample": 1}, "paused"), ({}, "finished")])
def test_a_webhook_hears_that_the_batch_has_finished(stack, earlier, status):
    content = table(2, f"hooked {status}")
    if earlier is not None:
        until(stack, upload(stack, content, **earlier), status)
    heard = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        Thread(target=server.handle_request, daemon=True).start()
        upload(stack, content, attach=True, webhook_url=f"http://127.0.0.1:{server.server_port}/")
        (message,) = eventually(lambda: heard)
    assert (message["type"], message["data"]["counts"]["succeeded"]) == ("batch.finished", 2)


def test_a_key_reaches_only_the_batches_of_its_agents_and_scopes(stack):
    def key(name, scopes):
        made = stack.post("/v1/keys", {"name": name, "scopes": scopes, "agents": ["echo"]})
        return {"Authorization": f"Bearer {made['key']}"}

    submitter, reader = key("submitter", ["submit", "read"]), key("reader", ["read"])
    foreign, own = upload(stack, table(1)), upload(stack, table(1), "echo", headers=submitter)
    refused = [send(stack, table(1), headers=submitter), send(stack, table(1), "echo", headers=reader)]
    refused += [stack.http.get(foreign + end, headers=submitter) for end in ("", "/results")]
    for change in ("pause", "resume", "cancel", "retry"):
        refused.append(stack.http.post(f"{foreign}/{change}", headers=submitter))
        refused.append(stack.http.post(f"{own}/{change}", headers=reader))
    refused.append(stack.http.delete(own, headers=submitter))
    assert {response.status_code for response in refused} == {403}
    listed = stack.http.get("/v1/batches", headers=reader).json()["data"]
    assert {batch["agent"] for batch in listed} == {"echo"}


def test_ctrl_c_leaves_the_batch_running_and_the_same_command_attaches(stack, cli, file):
    gate, out = hold(stack), file.with_name("out.csv")
    command = stack.spawn("batch", "run", "triage", file, "--out", out)
    command.wait_for("8 running")
    command.signal(signal.SIGINT)
    assert command.wait() == 130
    gate.release()
    again = cli("run", "triage", file, "--out", out)
    assert (again.exit_code, "Attached" in again.stderr, stack.model.calls) == (0, True, 12)
    assert [row["output.category"] for row in read_csv(out.read_text())] == file.read_text().splitlines()[1:]
    assert (cli("run", "triage", file, "--new").exit_code, stack.model.calls) == (0, 24)
    assert (cli("run", "triage", file, "--last-row", 2).exit_code, stack.model.calls) == (0, 25)


def test_a_sample_is_shown_with_a_projection_and_is_not_paid_for_again(stack, cli, file):
    sample = cli("run", "triage", file, "--sample", 3)
    assert (sample.exit_code, len(sample.stdout.splitlines()), stack.model.calls) == (0, 1 + 3, 3)
    assert "Projected: $0.120000 for all rows" in sample.stderr
    assert (cli("run", "triage", file, "--sample", 5).exit_code, stack.model.calls) == (0, 5)
    assert (cli("run", "triage", file).exit_code, stack.model.calls) == (0, 12)


def test_the_command_stops_at_the_budget_and_goes_on_with_a_higher_one(stack, cli, file):
    out = file.with_name("out.jsonl")
    stopped = cli("run", "triage", file, "--budget", 0.035, "--out", out)
    assert (stopped.exit_code, "--budget USD" in stopped.stderr) == (3, True)
    statuses = sorted(json.loads(line)["status"] for line in out.read_text().splitlines())
    assert statuses == ["pending"] * 9 + ["succeeded"] * 3
    assert (cli("run", "triage", file, "--budget", 1).exit_code, stack.model.calls) == (0, 12)


def test_the_same_command_does_not_undo_a_raised_budget(stack, cli, file):
    batch_id = json.loads(cli("run", "triage", file, "--budget", 0.035, "--json").stdout)["id"]
    cli("resume", batch_id, "--budget", 0.065)
    again = json.loads(cli("run", "triage", file, "--budget", 0.035, "--json").stdout)
    assert (again["id"], again["budget_usd"], again["counts"]["succeeded"]) == (batch_id, 0.065, 6)


def test_a_full_run_refuses_a_sample_and_stays_as_it_is(stack, cli, file):
    before = json.loads(cli("run", "triage", file, "--budget", 0.035, "--json").stdout)
    refused = cli("run", "triage", file, "--budget", 1, "--sample", 5)
    assert (refused.exception.code, "--new" in refused.exception.message) == ("batch_not_a_sample", True)
    after = stack.get(f"/v1/batches/{before['id']}")
    assert (after["status"], after["budget_usd"], stack.model.calls) == ("paused", 0.035, 3)
    assert "max_tokens" in after["pause_reason"]["message"]


def test_the_command_attaches_only_to_a_batch_of_the_same_definition(file):
    with Stack(CONFIG, ScriptedModel(answer)) as stack:
        stack.start_api()
        stack.start_worker()
        stack.wait_ready()

        def run(*flags):
            return CliRunner().invoke(batch_command, ["run", "echo", str(file), *flags], env=stack.env).stderr

        assert "has changed" not in run() + run()
        (stack.config / "agents/echo.md").write_text("Say it again.")
        stack.start_worker()
        stack.wait_ready()
        assert "The agent has changed since batch" in run()
        assert "Attached" in run()
        assert [request.system for request in stack.model.requests[12:]] == ["Say it again."] * 12


def test_edited_code_makes_a_new_batch_unless_a_full_run_goes_on_with_it():
    def flow(word):
        return f"""
            from taskhand import Context, workflow

            @workflow
            async def flow(ctx: Context, text: str) -> str:
                if text == "late":
                    await ctx.wait_for("go")
                return "{word}"
        """

    def upload(content, **options):
        query = {"agent": "flow", "name": "a.jsonl", "attach": True, **options}
        return stack.http.post("/v1/batches", params=query, content=content).raise_for_status().json()

    def outputs(batch, status="finished"):
        eventually(lambda: stack.get(f"/v1/batches/{batch['id']}")["status"] == status)
        return [row["output"] for row in stack.list(f"/v1/batches/{batch['id']}/rows")]

    with Stack({"agents/flows.py": flow("old")}, ScriptedModel(answer)) as stack:
        stack.start()
        assert outputs(upload('"a"\n')) == ["old"]
        assert "old" in outputs(upload('"a"\n"b"\n', sample=1), "paused")
        held = upload('"late"\n')
        [job] = eventually(lambda: stack.list("/v1/jobs", batch_id=held["id"], status="waiting"))
        stack.workers[0].terminate()
        write_files(stack.config, {"agents/flows.py": flow("new")})
        stack.start_worker()
        stack.wait_ready()

        assert outputs(upload('"a"\n')) == ["new"]
        assert outputs(upload('"a"\n"b"\n')) == ["new", "new"]
        assert upload('"late"\n')["id"] == held["id"]
        stack.post(f"/v1/jobs/{job['id']}/signals/go", {})
        assert outputs(held) == ["new"]
        assert upload('"late"\n')["id"] == held["id"]


def test_a_batch_whose_early_row_was_retried_on_a_mended_sub_agent_is_not_run_again():
    flows = """
        from taskhand import Context, workflow

        def check(text: str) -> None:
            assert text != "bad"

        @workflow
        async def inner(ctx: Context, text: str) -> None:
            await ctx.step(check, text)

        @workflow
        async def outer(ctx: Context, text: str) -> None:
            if text != "plain":
                await ctx.call_agent("inner", text)
    """
    content = '"bad"\n' + '"plain"\n' * 1000 + '"good"\n'
    upload = {"params": {"agent": "outer", "name": "a.jsonl", "attach": True}, "content": content}

    def failures():
        eventually(lambda: stack.get(path)["status"] == "finished", timeout=120)
        return stack.get(path)["counts"]["failed"]

    with Stack({"agents/flows.py": flows}, ScriptedModel(answer)) as stack:
        stack.start()
        path = f"/v1/batches/{stack.http.post('/v1/batches', **upload).json()['id']}"
        assert failures() == 1
        stack.workers[0].terminate()
        write_files(stack.config, {"agents/flows.py": flows.replace('"bad"', '"worse"')})
        stack.start_worker()
        stack.wait_ready()
        stack.post(f"{path}/retry")
        assert failures() == 0
        assert stack.http.post("/v1/batches", **upload).json()["attached"]


def test_the_command_names_flags_where_the_api_names_options(cli, file):
    file.write_text("a,b\nx,y\n")
    assert "set `--column`, `--header-row` or `--delimiter`" in cli("run", "triage", file).exception.message


def test_the_other_commands_steer_a_detached_batch(stack, cli, file):
    stack.model.script = lambda r: http_error(400, "No \x1b[31m") if " 7" in r.user_text else answer(r)
    batch_id = cli("run", "triage", file, "--detach").stdout.strip()
    watched = cli("watch", batch_id)
    assert (watched.exit_code, "row 9: model_bad_request" in watched.stderr) == (1, True)
    assert "\x1b" not in watched.stderr
    assert len(read_csv(cli("results", batch_id, "--status", "failed").stdout)) == 1
    cli("results", batch_id, "--json", "--out", file.with_name("out.csv"))
    assert len(read_csv(file.with_name("out.csv").read_text(encoding="utf-8"))) == 12
    assert batch_id in cli("list", "--limit", 1).stdout
    gate = hold(stack)
    cli("retry", batch_id)
    gate.wait()
    for command, status in (("pause", "paused"), ("resume", "running"), ("cancel", "cancelled")):
        assert json.loads(cli(command, batch_id, "--json").stdout)["status"] == status
    assert "11 succeeded, 1 cancelled" in cli("show", batch_id).stdout
    cli("delete", batch_id)
    assert stack.http.get(f"/v1/batches/{batch_id}").status_code == 404


def test_the_command_lists_bad_rows_and_names_the_flag_that_skips_them(cli, file):
    file.write_text("text,amount\na,1\nb,two\nc,3\n")
    refused = cli("run", "triage", file)
    assert 'row 3, column "amount": "two"' in refused.stderr
    assert "--skip-bad-rows" in refused.exception.message
    assert "2 succeeded, 1 skipped" in cli("run", "triage", file, "--skip-bad-rows").stderr


@pytest.mark.parametrize("out", ["out.txt", "missing/out.csv", "tickets.csv"])
def test_a_useless_out_is_refused_before_anything_is_paid(stack, cli, file, out):
    assert isinstance(cli("run", "triage", file, "--out", file.parent / out).exception, InvalidInputError)
    assert stack.model.calls == 0


def test_every_option_of_the_route_is_in_the_client_and_the_command():
    options = set(batch_intake.BatchOptions.model_fields) - {"agent"}
    assert set(BatchOptions.__annotations__) == options | {"idempotency_key"}
    assert options - {flag.name for flag in batch_command.commands["run"].params} == {"attach", "name"}


def test_the_pages_python_example_runs(stack, file, monkeypatch, capsys):
    page = (ROOT / "docs/datasets/batches.md").read_text()
    monkeypatch.chdir(file.parent)
    monkeypatch.setenv("TASKHAND_URL", stack.url)
    monkeypatch.setenv("TASKHAND_API_KEY", KEY)
    exec(re.search("```python\n(.*?)```", page, re.S)[1], {})
    assert len(capsys.readouterr().out.splitlines()) == 12


@pytest.mark.parametrize("fault", ["flush", "restart"])
def test_a_batch_whose_messages_redis_loses_runs_each_row_once(stack, fault):
    gate = hold(stack, lambda request: request.user_text == "busy")
    for _ in range(SLOTS):
        stack.submit("echo", "busy")
    gate.wait(SLOTS)
    path = upload(stack, table(20))
    rows = "taskhand:" + list_name("default", PRIORITIES["low"])
    eventually(lambda: stack.redis.client().llen(rows) >= WINDOW - 1)  # a pop under way may take one
    getattr(stack.redis, fault)()
    gate.release()
    assert until(stack, path, "finished")["counts"]["succeeded"] == stack.model.calls - SLOTS == 20


def test_a_batch_outlives_its_worker_and_its_api():
    with Stack(CONFIG, ScriptedModel(answer), env={"TASKHAND_LEASE_SECONDS": "2"}) as stack:
        stack.start_api()
        stack.start_worker(concurrency=SLOTS)
        stack.wait_ready()
        gate = hold(stack, lambda request: "row 20" in request.user_text)
        path = upload(stack, table(30))
        batch_id = eventually(lambda: (batch := stack.get(path))["counts"]["succeeded"] == 29 and batch["id"])
        stack.workers[0].kill()
        stack.api.kill()
        gate.release()
        stack.start()
        with Client(stack.url) as client:
            assert client.batches.wait(batch_id).counts.succeeded == 30
        assert (len(stack.list("/v1/jobs")), stack.model.calls) == (30, 31)

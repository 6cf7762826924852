"""What a tenant and a token learn of a model's failure, and where the operator finds the rest."""

import json
from functools import partial
from urllib.parse import urlsplit

import pytest

from harness import eventually
from harness.receiver import Receiver
from taskhand.testing import http_error

from .conftest import answer

ACCOUNT = "org-amber-vole"


@pytest.fixture
def host(stack, monkeypatch):
    """Of a server that answers an input such as `401` with that status, and names the account."""

    def script(request):
        if request.user_text.isdigit():
            return http_error(int(request.user_text), f"Ask {ACCOUNT}.", headers={"Retry-After": "600"})
        return answer(request)

    monkeypatch.setattr(stack.model, "script", script)
    return urlsplit(stack.env["OPENAI_BASE_URL"]).netloc


def assert_discreet(host, *read):
    text = json.dumps(read)
    assert [
        word for word in (host, ACCOUNT, "_API_KEY", "LACKING_KEY", "taskhand.toml") if word in text
    ] == []


@pytest.mark.parametrize(
    ("status", "code", "said"),
    [
        ("401", "model_auth", "has no key that it accepts"),
        ("402", "insufficient_quota", "has no credit"),
        ("404", "model_not_found", "cannot be used"),
        ("400", "model_bad_request", "Check the input"),
    ],
)
def test_a_tenant_learns_what_happened_and_the_operator_where(stack, customer, host, status, code, said):
    one = customer()
    with Receiver() as receiver:
        job = one.run("handy", status, webhook_url=receiver.url)
        [(_, webhook)] = receiver.wait()
    assert job["error"]["code"] == code and said in job["error"]["message"]
    chat = {"model": "handy", "messages": [{"role": "user", "content": status}]}
    served = one.http.post("/openai/v1/chat/completions", json=chat).text
    assert said in served
    memory, failures = one.list("/v1/agents/handy/memory", all_scopes=True), one.get("/v1/stats/failures")
    assert_discreet(host, job, one.steps(job), one.events(job), webhook.decode(), served, memory, failures)
    whole = stack.steps(job)[-1]["traceback"]
    assert host in whole and ACCOUNT in whole
    eventually(lambda: whole in stack.workers[0].log)


def test_a_tenant_is_not_told_which_variable_the_operator_lacks(stack, customer, host):
    one = customer()
    job = one.run("keyless", "Hello")
    assert job["error"]["code"] == "model_auth"
    assert_discreet(host, job, one.events(job), one.get("/v1/agents/keyless"))
    assert "LACKING_KEY" in stack.get("/v1/agents/keyless")["problem"]


def test_a_tenants_wait_names_only_the_model(stack, customer, host):
    one = customer()
    job = one.submit("support", "503")
    reason = eventually(lambda: (now := one.job(job))["waiting_on"] == "retry" and now["waiting_reason"])
    assert reason.startswith('The model "scripted" is not available at the moment. Trying again in ')
    assert_discreet(host, one.steps(job), one.events(job), one.get("/v1/stats"))
    assert host in stack.steps(job)[-1]["traceback"]
    one.post(f"/v1/jobs/{job['id']}/cancel")


def test_a_token_reads_less_of_the_operators_own_jobs_than_the_operator(stack, stranger, host):
    def read(path):
        return stranger.get(path, params={"token": token}).raise_for_status().json()

    failed = stack.run("handy", "401", conversation_id="visited")
    parent = stack.run("handy", "agent_call agent=support|input_text=401", conversation_id="visited")
    held = stack.submit("handy", "503", conversation_id="visited")
    reason = eventually(lambda: (now := stack.job(held))["waiting_on"] == "retry" and now["waiting_reason"])
    assert host in reason and host in failed["error"]["message"]
    assert host in stack.events(failed)[-1]["data"]["error"]["message"]
    assert 'The agent "support" failed: The model "scripted" has no key' in parent["output"]

    token = stack.post("/v1/conversations/visited/tokens")["token"]
    jobs = [read(f"/v1/jobs/{job['id']}") for job in (failed, parent, held)]
    assert "has no key" in jobs[0]["error"]["message"] and "not available" in jobs[2]["waiting_reason"]
    assert_discreet(
        host, jobs, *(read(f"/v1/conversations/visited/{part}") for part in ("events", "messages"))
    )
    assert_discreet(host, [request.body for request in stack.model.requests[-3:]])
    stack.post(f"/v1/jobs/{held['id']}/cancel")


def test_a_key_bound_to_default_reads_as_little(stack, host):
    wanted = {"name": "bound", "tenant": "default", "scopes": ["submit", "read"]}
    headers = {"Authorization": f"Bearer {stack.post('/v1/keys', wanted)['key']}"}
    job = stack.run("support", "401")
    upload = "/v1/batches?agent=support&column=q"
    paused, failed = stack.post(upload, content="q\n401\n"), stack.post(upload, content="q\n400\n")
    eventually(lambda: stack.get(f"/v1/batches/{paused['id']}")["status"] == "paused")
    eventually(lambda: stack.get(f"/v1/batches/{failed['id']}")["status"] == "finished")
    chat = {"model": "support", "messages": [{"role": "user", "content": "401"}]}
    for method, path, body in [
        ("GET", f"/v1/jobs/{job['id']}", None),
        ("GET", f"/v1/jobs/{job['id']}/steps", None),
        ("GET", f"/v1/jobs/{job['id']}/events", None),
        ("GET", "/v1/stats/failures", None),
        ("GET", f"/v1/batches/{paused['id']}", None),
        ("GET", f"/v1/batches/{failed['id']}/rows", None),
        ("GET", f"/v1/batches/{failed['id']}/results", None),
        ("GET", f"/openai/v1/responses/resp_{job['id']}", None),
        ("POST", "/openai/v1/chat/completions", chat),
    ]:
        assert host in stack.http.request(method, path, json=body).text, path
        read = stack.http.request(method, path, json=body, headers=headers).text
        assert "The model" in read, path
        assert_discreet(host, read)


def test_the_webhooks_of_a_key_bound_to_default_tell_as_little(stack, host):
    def told(name, tenant):
        key = stack.post("/v1/keys", {"name": name, "tenant": tenant, "scopes": ["submit"]})["key"]
        post = partial(stack.http.post, headers={"Authorization": f"Bearer {key}"})
        with Receiver() as receiver:
            post("/v1/jobs", json={"agent": "support", "input": "401", "webhook_url": receiver.url})
            post(f"/v1/batches?agent=support&column=q&webhook_url={receiver.url}", content="q\n401\n")
            return [json.loads(body)["data"] for _, body in receiver.wait(2)]

    assert all(host in json.dumps(data) for data in told("hooked-operator", None))
    bound = told("hooked-bound", "default")
    assert all("has no key" in json.dumps(data) and not data.get("worker") for data in bound)
    assert_discreet(host, bound)


def test_a_workflow_that_quotes_its_models_failure_tells_as_little(stack, host):
    output = stack.run("apologist", "401")["output"]
    assert "has no key" in output
    assert_discreet(host, output)


def test_a_tool_that_quotes_a_childs_failure_keeps_its_own_words(stack, host):
    output = stack.run("relaying", "relay text=401")["output"]
    assert "has no key" in output and "The refund was made." in output
    assert_discreet(host, output)


def test_a_page_on_ag_ui_reads_as_little(stack, stranger, host):
    pytest.importorskip("ag_ui")
    token = stack.post("/v1/conversations/paged/tokens", {"agent": "support"})["token"]
    run = {"threadId": "paged", "runId": "1", "messages": [{"id": "1", "role": "user", "content": "401"}]}
    sent = stranger.post("/ag-ui/support", params={"token": token}, json=run, timeout=None).text
    assert "has no key" in sent
    assert_discreet(host, sent)

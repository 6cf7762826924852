"""CORS, and what a conversation token can and cannot do."""

import base64
import json

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from harness.problems import refused
from taskhand.testing import call


@pytest.fixture
def browser(stack):
    """A client with no key, on another API process than the one that mints."""
    with httpx2.Client(base_url=stack.other.base_url, timeout=stack.other.timeout) as http:
        yield http


def mint(chat, **request):
    return chat.stack.post(f"{chat.path}/tokens", {"agent": "clerk", **request})["token"]


def test_only_the_named_origins_may_read_answers(browser):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    allowed = browser.options("/v1/jobs", headers=asking | {"Origin": "https://shop.example"})
    assert allowed.headers["access-control-allow-origin"] == "https://shop.example"
    assert "authorization" in allowed.headers["access-control-allow-headers"]
    other = browser.options("/v1/jobs", headers=asking | {"Origin": "https://other.example"})
    assert "access-control-allow-origin" not in other.headers
    refusal = browser.get("/v1/jobs", headers={"Origin": "https://shop.example"})
    refused(refusal, 401, "unauthorized")
    assert refusal.headers["access-control-allow-origin"] == "https://shop.example"


def test_a_token_chats_and_reads(chat, browser):
    token = mint(chat, actions=["add"])
    with chat.stream(http=browser, token=token) as stream:
        job = browser.post(
            "/v1/jobs", json={"input": "Hi"}, headers={"Authorization": f"Bearer {token}"}
        ).json()
        stream.until("job.succeeded")
    assert (stream.text, job["conversation_id"]) == ("re Hi", chat.id)
    with chat.socket(f"token={token}", http=browser) as rpc:
        assert rpc.call("add", amount=3)["result"] == 3
        assert rpc.call("close_till")["error"]["data"]["status"] == 403
        second = rpc.call("submit", input="More")["result"]
    browser.params = {"token": token}
    assert browser.get(f"/v1/jobs/{second['id']}", params={"wait": 60}).json()["output"] == "re More"
    assert browser.get(f"{chat.path}/state").json()["count"] == 3
    assert len(browser.get(f"{chat.path}/messages").json()["data"]) == 4
    assert token not in chat.stack.other_api.log


def test_a_token_neither_sets_nor_reads_the_metadata_that_tools_trust(stack, chat, browser):
    backends = chat.run("Hi", metadata={"margin": "hidden"})
    fixed, sent = {"customer": "hidden"}, {"customer": "bob"}
    for minted in {}, {"metadata": fixed, "user": "ada"}:
        token = mint(chat, actions=["whose_till"], **minted)
        assert b"hidden" not in base64.urlsafe_b64decode(token[4:].partition(".")[0] + "==")
        browser.params = {"token": token}
        stack.model.script = [call("whose"), lambda request: request.tool_results[-1]]
        job = browser.post("/v1/jobs", json={"input": "Hi", "metadata": sent}).json()
        whole = stack.wait(job, "succeeded")
        trusted = [minted.get("metadata", {}), minted.get("user")]
        assert json.loads(whole["output"]) == [*trusted, sent]
        assert (job["metadata"], whole["metadata"], whole["client_metadata"]) == (sent, trusted[0], sent)
        assert browser.post(f"{chat.path}/actions/whose_till").json()["result"] == [*trusted, {}]
    assert browser.post("/v1/jobs", json={"input": "Hi", "user": "bob"}).status_code == 403

    def listed(**filters):
        found = browser.get("/v1/jobs", params={"token": token, "conversation_id": chat.id, **filters})
        return [job["metadata"] for job in found.json()["data"]]

    assert listed() == [sent, sent, {}]
    assert (listed(metadata="customer:hidden"), listed(metadata="customer:bob")) == ([], [sent, sent])
    path = f"/v1/jobs/{backends['id']}"
    assert browser.get(path).json()["metadata"] == browser.post(f"{path}/cancel").json()["metadata"] == {}
    with chat.socket(f"token={token}", http=browser) as rpc:
        assert rpc.call("cancel", job_id=backends["id"])["result"]["metadata"] == {}
    refused(chat.request("POST", "tokens", {"metadata": {"a": "x" * 2000}}), 413, "too_large")


def test_a_token_can_do_nothing_else(stack, chat, browser):
    foreign = stack.run("clerk", "Private")
    stack.model.script = [call("refund", cents=500)]
    own = chat.submit("Refund me")
    (approval,) = chat.approvals()
    token = mint(chat)
    browser.headers["Authorization"] = f"Bearer {token}"
    elsewhere = f"/v1/conversations/{foreign['conversation_id']}"
    for method, path, body in [
        ("POST", f"/v1/approvals/{approval['id']}", {"approve": True}),
        ("PUT", f"{chat.path}/state", {}),
        ("PATCH", f"{chat.path}/state", {"count": 9}),
        ("PUT", f"{chat.path}/messages", []),
        ("DELETE", f"{chat.path}/messages", None),
        ("POST", f"{chat.path}/tokens", {}),
        ("POST", f"{chat.path}/actions/add", {"amount": 1}),
        ("POST", "/v1/jobs", {"input": "Hi", "agent": "guide"}),
        ("POST", "/v1/jobs", {"input": "Hi", "context": {"role": "manager"}}),
        ("POST", "/v1/jobs", {"input": "Hi", "conversation_id": foreign["conversation_id"]}),
        ("POST", f"/v1/jobs/{foreign['id']}/cancel", None),
        ("POST", f"/v1/jobs/{foreign['id']}/messages", {"content": "Hi"}),
        *(("GET", f"/v1/{name}", None) for name in ("jobs", "approvals", "agents", "tools", "workers")),
        *(("GET", f"/v1/jobs/{foreign['id']}{tail}", None) for tail in ("", "/events", "/steps")),
        *(("GET", f"{elsewhere}/{tail}", None) for tail in ("messages", "state", "events")),
        ("GET", f"/v1/jobs/{own['id']}/steps", None),
    ]:
        assert browser.request(method, path, json=body).status_code == 403, (method, path, body)
    with chat.socket("", http=browser) as rpc:
        assert rpc.call("cancel", job_id=foreign["id"])["error"]["data"]["code"] == "forbidden"
        assert rpc.call("cancel")["result"]["id"] == own["id"]


def test_only_a_whole_token_counts_and_never_a_key_in_the_address(stack, chat, browser):
    for token in (mint(chat)[:-2], "", "é", stack.env["TASKHAND_ADMIN_KEY"]):
        refused(browser.get(f"{chat.path}/state", params={"token": token}), 401, "invalid_token")
    with pytest.raises(InvalidStatus, match="401"), chat.socket(http=browser):
        pass


def test_streams_end_with_their_token(stack, chat, browser):
    job = chat.submit("Later", run_at="2999-01-01T00:00:00Z")
    token = mint(chat, expires_in_seconds=3)
    with (
        chat.socket(f"token={token}", http=browser) as by_socket,
        chat.stream(http=browser, token=token) as whole,
        chat.stream(job, http=browser, token=token) as own,
    ):
        whole.rest()
        own.rest()
        with pytest.raises(ConnectionClosed, match="1008"):
            by_socket.rest()
    refused(browser.get(f"{chat.path}/state", params={"token": token}), 401, "token_expired")

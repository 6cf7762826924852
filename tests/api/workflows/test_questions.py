"""Signals and questions, over HTTP."""

import uuid
from concurrent.futures import ThreadPoolExecutor

from harness.problems import refused
from harness.streams import open_socket, open_stream
from taskhand._core.schemas.jobs import Question
from taskhand.testing import call

GUEST = {"name": "Ada", "seats": 2}


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def question(response):
    assert response.status_code == 202, response.text
    return response.json()["question"]["question"]


def test_any_json_is_a_signal_and_a_repeat_is_not_another(stack):
    job = stack.submit("listener", "5")
    path, once = f"/v1/jobs/{job['id']}/signals/n", {"Idempotency-Key": "k"}
    for _ in range(2):
        assert stack.http.post(path, json={"a": 1}, headers=once).status_code == 202
    refused(stack.http.post(path, json=2, headers=once), 422, "idempotency_conflict")
    refused(stack.http.post(path, content="paid"), 400, "invalid_json")
    refused(stack.http.post(path, json="x" * 300_000), 413, "too_large")
    refused(stack.http.post(f"{path} n", json=1), 422, "invalid_input")
    refused(stack.http.post("/v1/jobs/none/signals/n"), 404, "unknown_job")
    refused(stack.http.post(f"/v1/jobs/{job['id']}/messages", json={"content": "Hi"}), 409, "not_steerable")
    for data in (False, "", [0], None):
        stack.post(path, data)
    assert stack.wait(job)["output"] == [{"a": 1}, False, "", [0], None]
    refused(stack.http.post(path, json=1), 409, "job_ended")


def test_a_question_is_listed_and_answered_once(stack, asked):
    job, other = stack.submit("booking", GUEST), stack.submit("front", "1")
    first, childs = asked(job), asked(other)
    assert first.keys() == Question.model_fields.keys()
    assert (first["question"], first["schema"], first["job_id"]) == (
        "Outside?",
        {"type": "boolean"},
        job["id"],
    )
    assert all(one in stack.list("/v1/questions", limit=1) for one in (first, childs))
    assert stack.list("/v1/questions", job_id=other["id"]) == [childs] and childs["agent"] == "quiz"
    path = f"/v1/questions/{first['id']}"
    assert "boolean" in refused(stack.http.post(path, json={"answer": "yes"}), 422, "invalid_answer")
    refused(stack.http.post(path, json={}), 422, "invalid_request")
    refused(stack.http.post("/v1/questions/none", json={"answer": 1}), 404, "unknown_question")
    assert stack.post(path, {"answer": False}) == stack.get(path) == first | {"status": "answered"}
    refused(stack.http.post(path, json={"answer": True}), 409, "already_answered")
    assert stack.list("/v1/questions", status="answered", job_id=job["id"]) == [stack.get(path)]
    assert (
        stack.get(f"/v1/jobs/{job['id']}", wait=60, until="question")["question"]["schema"]["type"]
        == "integer"
    )
    stack.post(f"/v1/jobs/{job['id']}/messages", {"content": "8"})
    stack.post(f"/v1/jobs/{other['id']}/messages", {"content": "to the child"})
    assert [stack.wait(one)["output"] for one in (job, other)] == ["Ada in at 8", ["to the child"]]


def test_a_key_and_a_token_reach_only_their_own(stack, asked):
    mine, theirs = stack.submit("front", "2"), stack.submit("booking", GUEST)
    own, foreign = asked(mine), asked(theirs)
    conversation = f"/v1/conversations/{mine['conversation_id']}"
    token = stack.post(f"{conversation}/tokens", {})["token"]
    key = stack.post(
        "/v1/keys", {"name": uuid.uuid4().hex, "scopes": ["read", "submit"], "agents": ["front"]}
    )
    for headers in (bearer(token), bearer(key["key"])):
        assert stack.http.get("/v1/questions", headers=headers).json()["data"] == [own]
        for method, path, body in (
            ("GET", f"/v1/questions/{foreign['id']}", None),
            ("GET", f"/v1/questions?job_id={theirs['id']}", None),
            ("POST", f"/v1/questions/{foreign['id']}", {"answer": True}),
            ("POST", f"/v1/jobs/{theirs['id']}/signals/n", 1),
            ("POST", "/v1/jobs", {"input": "yes", "conversation_id": theirs["conversation_id"]}),
        ):
            refused(stack.http.request(method, path, json=body, headers=headers), 403, "forbidden")
    refused(stack.http.post(f"/v1/jobs/{mine['id']}/signals/n", headers=bearer(token)), 403, "forbidden")
    with open_stream(stack.http, f"{conversation}/events?token={token}") as stream:
        assert stream.until("question.asked")["data"]["id"] == own["id"]
    with open_socket(stack.http, f"{conversation}/ws?token={token}") as socket:
        assert socket.call("questions.list")["result"] == [own]
        assert "error" in socket.call("questions.answer", id=foreign["id"], answer=True)
        assert socket.call("questions.answer", id=own["id"], answer="one")["result"]["status"] == "answered"
        asked(mine)
        assert socket.call("submit", input="two")["result"]["id"] == mine["id"]
    assert stack.wait(mine)["output"] == ["one", "two"] and asked(theirs) == foreign


def test_the_next_message_answers_and_is_read_by_the_schema(stack, say):
    began = say("booking", GUEST)
    assert question(began) == "Outside?"
    refused(say("booking", "perhaps"), 422, "invalid_answer")
    refused(say("booking", "yes", input_file="menu.txt"), 422, "invalid_answer")
    assert question(say("booking", "Yes!", if_busy="reject")) == "At what hour?"
    ended = say("booking", "7").json()
    assert (ended["id"], ended["output"]) == (began.json()["id"], "Ada out at 7")
    said = [one["content"] for one in stack.list(f"/v1/conversations/{say.conversation_id}/messages")]
    assert said[1:] == ["Outside?", "true", "At what hour?", "7", "Ada out at 7"]
    refused(say("booking", "7"), 422, "invalid_input")


def test_a_repeated_message_answers_nothing_more(stack, say):
    for _ in range(2):
        assert question(say("quiz", "2", key="start")) == "Question 0?"
    with ThreadPoolExecutor(3) as pool:
        assert {*pool.map(lambda _: question(say("quiz", "a", key="a")), range(3))} == {"Question 1?"}
    refused(say("quiz", "other", key="a"), 422, "idempotency_conflict")
    for _ in range(2):
        assert say("quiz", "b", key="b").json()["output"] == ["a", "b"]
    assert len(stack.list("/v1/jobs", conversation_id=say.conversation_id)) == 1


def test_an_interruption_or_another_agents_job_is_no_answer(stack, say):
    first = say("quiz", "1").json()
    behind = say("loud", "hello").json()
    assert (behind["waiting_on"], behind["question"]) == ("turn", first["question"])
    assert say("quiz", "0", if_busy="interrupt").json()["output"] == []
    assert stack.get(f"/v1/questions/{first['question']['id']}")["status"] == "cancelled"


def test_a_markdown_agent_asks_its_user(stack, say):
    stack.model.script = [call("ask_user", question="For how many?"), lambda seen: seen.tool_results[0]]
    assert question(say("host", "A table, please")) == "For how many?"
    assert say("host", "Four").json()["output"] == "Four"

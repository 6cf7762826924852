"""Approvals and questions, and who may answer and see what."""

import json
import uuid

from taskhand.testing import call, say


def test_approvals_of_one_round_are_asked_together_and_resumed_once(stack, page):
    stack.model.reset([call("refund", cents=100) + call("refund", cents=200), say("Done.")])
    first, second = page.run("Refund.").outcome["interrupts"]
    calls = [one["id"] for one in page.messages[-1]["toolCalls"]]
    assert ([first["toolCallId"], second["toolCallId"]], first["reason"]) == (calls, "tool_call")
    before = page.messages

    page.resume({"approved": True, "editedArgs": {"cents": 50}}, {"approved": False, "reason": "Too much."})
    shown = page.shown
    assert "Refunded 50." in shown and "Too much." in str(shown) and shown[-1] == "Done."
    assert page.open(messages=before).run(resume=page.answers).shown == shown
    assert page.custom("job.warning") == []

    late = [page.answers[0], page.answers[1] | {"payload": True}]
    assert page.run(resume=late).shown == shown
    assert [warning["code"] for warning in page.custom("job.warning")] == ["already_decided"]


def test_a_token_waits_for_an_approval_and_cannot_give_it(stack, page):
    stack.model.reset([call("refund", cents=100), say("Done.")])
    page.open(key=(token := page.token())).start("Refund.").until(name="approval.requested")
    id = page.events[-1]["value"]["id"]
    resume = [{"interruptId": f"approval:{id}:1", "status": "resolved", "payload": True}]
    body = {"threadId": page.thread, "runId": "2", "messages": [], "resume": resume}
    assert stack.http.post("/ag-ui/assistant", json=body, params={"token": token}).status_code == 403
    stack.post(f"/v1/approvals/{id}", {"approve": True})
    assert page.finish().shown == ["Refund.", 'refund({"cents":100})', "Refunded 100.", "Done."]


def test_a_workflow_asks_and_answers_and_keeps_its_steps_from_a_token(page):
    page.open("booking", page.token("booking")).run("Ada", forwardedProps={"plan": "gold"})
    asked = {one["message"]: one["responseSchema"]["type"] for one in page.outcome["interrupts"]}
    assert asked == {"Nights?": "integer", "Breakfast?": "boolean"}
    assert {"type": "STEP_FINISHED", "stepName": "look_up_margin"} in page.events
    assert ("40%" in str(page.events), page.custom("looked")) == (False, [{}])

    misfits = [{"interruptId": one["id"], "status": "resolved"} for one in page.outcome["interrupts"]]
    interrupted = page.events
    assert page.refusal(resume=misfits)["code"] == "invalid_answer"
    page.events = interrupted
    page.resume(*({"Nights?": 2, "Breakfast?": "yes"}[question] for question in asked))
    output = {"guest": "Ada", "nights": 2, "breakfast": True, "page": {"forwardedProps": {"plan": "gold"}}}
    assert page.events[-1]["result"] == json.loads(page.shown[-1]) == output
    assert (page.custom("looked"), len(page.jobs())) == ([], 1)


def test_a_key_sees_a_workflows_steps_and_declining_a_question_cancels_the_turn(page):
    assert page.open("booking").run("Ada").shown[1:] == ['look_up_margin({"guest":"Ada"})', "a margin of 40%"]
    assert page.resume(..., ...).outcome == {"type": "cancelled"}


def test_a_sub_agents_approval_interrupts_a_run_with_no_message(stack, page):
    stack.model.reset([call("refund", cents=100), say("Done.")])
    [interrupt] = page.open("manager").run().outcome["interrupts"]
    assert interrupt["metadata"] == {"tool": "refund", "arguments": {"cents": 100}}
    assert page.resume(True).shown == ["Done."]


def test_after_a_reload_a_message_answers_the_open_question(stack, page):
    stack.model.reset([call("ask_user", question="Which one?"), say("Blue it is.")])
    assert page.run("Paint it.").outcome["interrupts"][0]["message"] == "Which one?"
    page.open().run("Blue", context=[{"description": "Tab", "value": "Paint"}])
    assert (page.shown[-1], stack.model.requests[-1].tool_results) == ("Blue it is.", ["Blue"])
    assert (page.run().shown[-1], len(page.jobs())) == ("Blue it is.", 1)


def test_after_a_reload_the_loaded_history_is_no_answer(stack, page):
    stack.model.reset([call("ask_user", question="Which one?"), say("Blue it is.")])
    loaded = [one | {"id": str(uuid.uuid4())} for one in page.run("Paint it.").messages]
    assert page.open(messages=loaded).run().outcome["interrupts"][0]["message"] == "Which one?"
    page.resume("Blue")
    assert (stack.model.requests[-1].tool_results, len(page.jobs())) == (["Blue"], 1)


def test_after_a_reload_a_run_with_no_message_begins_no_second_turn(stack, page):
    stack.model.reset([call("refund", cents=100), say("Done.")])
    page.open("manager").run(forwardedProps={"order": 7}).open("manager").run(forwardedProps={"order": 7})
    assert page.resume(True).shown == ["Done."]
    assert [job["agent"] for job in page.jobs() if job["turn"]] == ["manager"]


def test_after_a_reload_a_message_brings_back_the_approval_that_it_waits_behind(stack, page):
    stack.model.reset([call("refund", cents=100), say("Refunded."), say("Hello.")])
    page.run("Refund.").open().run("Hello?")
    assert page.resume(True).shown[-3:] == ["Refunded 100.", "Refunded.", "Hello."]


def test_tokens_keys_and_tenants_reach_only_their_own(stack, page):
    def key(**fields):
        return stack.post("/v1/keys", {"name": uuid.uuid4().hex, "scopes": ["submit", "read"], **fields})[
            "key"
        ]

    stack.model.reset([call("ask_user", question="Which?"), say("Theirs.")])
    [interrupt] = page.run("Mine.").outcome["interrupts"]
    resume, mine = [{"interruptId": interrupt["id"], "status": "resolved", "payload": "x"}], page.messages[0]
    elsewhere = stack.post("/v1/conversations/elsewhere/tokens", {"agent": "assistant"})["token"]
    for agent, bearer, status in [
        ("assistant", "no-key", 401),
        ("assistant", elsewhere, 403),
        ("booking", page.token(), 403),
        ("assistant", key(agents=["booking"]), 403),
        ("booking", key(agents=["booking"]), 403),
        ("assistant", key(scopes=["submit"]), 403),
        ("assistant", key(scopes=["read"]), 403),
    ]:
        assert page.open(agent, bearer).refusal(mine, resume=resume)["status"] == status

    stack.http.put("/v1/tenants/acme", json={})
    theirs = key(tenant="acme")
    assert page.open(key=theirs).refusal(resume=resume)["code"] == "unknown_question"
    assert page.open(key=theirs).run(mine).shown == ["Mine.", "Theirs."]
    thread, page.thread = page.thread, "elsewhere"
    assert page.open(key=elsewhere).refusal(resume=resume)["status"] == 403
    assert "another thread" in page.open().refusal(resume=resume)["detail"]
    assert len(stack.list("/v1/questions", conversation_id=thread)) == 1

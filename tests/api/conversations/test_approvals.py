"""Tool calls that wait for a person."""

from concurrent.futures import ThreadPoolExecutor

from harness import eventually
from harness.problems import refused
from taskhand._core.schemas.jobs import Approval
from taskhand.testing import call


def decide(stack, approval, **decision):
    return stack.other.post(f"/v1/approvals/{approval['id']}", json=decision)


def refunds(chat):
    return sorted(event["data"]["cents"] for event in chat.events if event["type"] == "refunded")


def results(request):
    return " | ".join(request.tool_results)


def test_a_call_waits_for_a_person_and_holds_no_slot(stack, chat):
    stack.model.script = [call("refund", cents=500), results]
    job = chat.submit("Refund me")
    assert stack.wait(job, "waiting")["waiting_on"] == "approval"
    (approval,) = chat.approvals()
    assert approval.keys() == Approval.model_validate(approval).model_dump().keys()
    assert (approval["job_id"], approval["tool"], approval["arguments"]) == (
        job["id"],
        "refund",
        {"cents": 500},
    )
    assert (refunds(chat), sum(worker["running"] for worker in stack.list("/v1/workers"))) == ([], 0)
    decided = decide(stack, approval, approve=True).json()
    assert (decided["status"], decided["decided_by"]) == ("approved", "admin")
    assert stack.get(f"/v1/approvals/{approval['id']}") == decided
    assert stack.list("/v1/approvals", status="approved", job_id=job["id"]) == [decided]
    assert (stack.wait(job)["output"], refunds(chat)) == ("refunded 500", [500])
    refused(decide(stack, approval, approve=False), 409, "already_decided")
    told = [event for event in stack.events(job) if event["type"].startswith("approval.")]
    assert [(event["type"], event["data"]["id"]) for event in told] == [
        ("approval.requested", approval["id"]),
        ("approval.decided", approval["id"]),
    ]
    assert told[1]["data"]["status"] == "approved"


def test_several_in_one_round_are_approved_edited_and_rejected(stack, chat):
    calls = call("refund", cents=200) + call("refund", cents=300) + call("refund", cents=400)
    stack.model.script = [calls + call("refund", cents=1), results]
    job = chat.submit("Refund me")
    first, second, third = chat.approvals(3)
    assert "cents" in refused(decide(stack, second, approve=True, arguments={}), 422, "invalid_arguments")
    decide(stack, second, approve=True, arguments={"cents": 150})
    eventually(lambda: refunds(chat) == [1, 150])
    decide(stack, third, approve=False, reason="Outside the 30 days")
    assert chat.approvals(1) == [first]
    decide(stack, first, approve=True)
    approved, edited, rejected, small = stack.wait(job)["output"].split(" | ")
    assert (approved, small, refunds(chat)) == ("refunded 200", "refunded 1", [1, 150, 200])
    assert edited == 'refunded 150\n[A person changed the arguments to {"cents":150}]'
    assert "Outside the 30 days" in rejected


def test_of_two_decisions_at_once_one_counts(stack, chat):
    stack.model.script = [call("refund", cents=500), results]
    job = chat.submit("Refund me")
    path = f"/v1/approvals/{chat.approvals()[0]['id']}"
    with ThreadPoolExecutor(2) as pool:
        yes = pool.submit(stack.http.post, path, json={"approve": True})
        no = pool.submit(stack.other.post, path, json={"approve": False})
    assert {yes.result().status_code, no.result().status_code} == {200, 409}
    stack.wait(job, "succeeded")
    assert refunds(chat) == ([500] if yes.result().is_success else [])


def test_a_decision_that_comes_before_the_job_has_parked_is_not_lost(stack, chat):
    stack.model.script = [call("refund", cents=500) + call("linger"), results]
    job = chat.submit("Refund me")
    decide(stack, chat.approvals()[0], approve=True)
    assert stack.job(job)["status"] == "running"
    (stack.safe_dir / job["id"]).touch()
    assert stack.wait(job)["output"] == "refunded 500 | done"


def test_an_approval_expires(stack, chat):
    stack.model.script = [call("hurry"), results]
    assert "nobody approved it in time" in chat.run("Go")["output"]
    (approval,) = stack.list("/v1/approvals", status="expired", conversation_id=chat.id)
    refused(decide(stack, approval, approve=True), 409, "already_decided")


def test_cancel_withdraws_the_approval(stack, chat):
    stack.model.script = [call("refund", cents=500), "Fine"]
    job = chat.submit("Refund me")
    (approval,) = chat.approvals()
    stack.post(f"/v1/jobs/{job['id']}/cancel")
    assert "cancelled" in refused(decide(stack, approval, approve=True), 409, "already_decided")
    assert (chat.run("Never mind")["output"], refunds(chat)) == ("Fine", [])
    assert "was not made" in stack.model.requests[1].messages[3]["content"]


def test_a_call_repeated_after_an_unknown_outcome_needs_approval(stack, chat):
    stack.model.script = [
        call("wire", account="a"),
        call("wire", account="b"),
        call("wire", account="a"),
        results,
    ]
    job = chat.submit("Pay")
    (approval,) = chat.approvals()
    assert (approval["step"], approval["arguments"]) == ("round:2/tool:0", {"account": "a"})
    assert "unknown" in approval["why"]
    decide(stack, approval, approve=False, reason="It did arrive")
    assert "It did arrive" in stack.wait(job)["output"]


def test_the_root_stream_tells_of_a_childs_approval(stack, chat):
    stack.model.script = [call("delegate", task="Refund"), call("refund", cents=500), results, results]
    job = chat.submit("Go")
    with chat.stream(job) as stream:
        asked = stream.until("approval.requested")
        assert stack.job(asked["job_id"])["parent_id"] == job["id"]
        decide(stack, asked["data"], approve=True)
        assert stream.rest()[-1]["data"]["output"] == "refunded 500"
    assert [event["id"] for event in stream.stored] == list(range(1, len(stream.stored) + 1))
    assert [event["type"] for event in chat.events].count("approval.requested") == 1

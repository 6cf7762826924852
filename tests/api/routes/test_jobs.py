"""Submitting, reading and cancelling jobs."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from harness.problems import refused
from taskhand.testing import Gate, say


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def test_a_job_is_accepted_at_once_and_ends_later(stack):
    gate = Gate()
    stack.model.script = [say("Done").held(gate).with_usage(30, 6)]
    response = stack.http.post("/v1/jobs", json={"agent": "plain", "input": "Go"})
    job = response.json()
    assert (response.status_code, job["status"], job["waiting_on"]) == (202, "queued", "worker")
    gate.wait()
    assert stack.get(response.headers["location"], wait=0.05)["status"] == "running"
    gate.release()
    job = stack.get(response.headers["location"], wait=60)
    assert (job["status"], job["output"], job["error"], job["attempt"]) == ("succeeded", "Done", None, 1)
    assert (job["usage"]["input_tokens"], job["usage"]["output_tokens"]) == (30, 6)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert f"job={job['id']}" in stack.workers[0].wait_for(f".*{job['id']}.*")[0]


def test_wait_gives_200_only_if_the_job_has_ended(stack):
    ended = stack.http.post("/v1/jobs?wait=60", json={"agent": "plain", "input": "Hi"})
    assert (ended.status_code, ended.json()["output"]) == (200, "Hi")
    later = {"agent": "plain", "input": "Hi", "run_at": in_seconds(3600)}
    assert stack.http.post("/v1/jobs?wait=0.05", json=later).status_code == 202


def test_the_model_sees_the_context_and_never_the_metadata(stack):
    metadata = {"type": "note", "additional_kwargs": {"z": 1, "a": [None, "private-remark"]}}
    job = stack.run("plain", {"ask": "Hi"}, context={"plan": "gold"}, metadata=metadata)
    assert list(job["metadata"]["additional_kwargs"].items()) == list(metadata["additional_kwargs"].items())
    assert job["output"] == '{"ask":"Hi"}\n\nContext:\n{"plan":"gold"}'
    assert "private-remark" not in str(stack.model.requests[0].body)


def test_input_may_come_from_the_safe_folder(stack):
    (stack.safe_dir / "letter.txt").write_text("Dear shop")
    assert stack.run("plain", input_file="letter.txt")["output"] == "Dear shop"


def test_a_file_in_a_code_page_is_read_only_once_that_is_named(stack):
    (stack.safe_dir / "russian.txt").write_bytes("1\n2 Привет".encode("cp1251"))
    body = {"agent": "plain", "input_file": "russian.txt"}
    unnamed = stack.http.post("/v1/jobs", json=body)
    refused(unnamed, 422, "invalid_file")
    assert "line 2 of 'russian.txt'" in unnamed.json()["detail"]
    refused(stack.http.post("/v1/jobs", json=body | {"encoding": "rot13"}), 422, "invalid_request")
    job = stack.run("plain", input_file="russian.txt", encoding="cp1251")
    assert (job["output"], job["encoding"]) == ("1\n2 Привет", "cp1251")


def test_one_idempotency_key_makes_one_job_however_it_races(stack):
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    with ThreadPoolExecutor(8) as pool:
        jobs = list(pool.map(lambda _: stack.submit("plain", "Once", headers=headers), range(8)))
    assert len({job["id"] for job in jobs}) == 1
    reordered = stack.http.post("/v1/jobs?wait=60", json={"input": "Once", "agent": "plain"}, headers=headers)
    assert (reordered.status_code, reordered.json()["id"], stack.model.calls) == (200, jobs[0]["id"], 1)
    other = stack.http.post("/v1/jobs", json={"agent": "plain", "input": "Twice"}, headers=headers)
    refused(other, 422, "idempotency_conflict")


def test_a_repeat_neither_interrupts_nor_is_rejected_by_its_own_job(stack):
    for if_busy in ("interrupt", "reject"):
        fields = {"conversation_id": f"repeat-{if_busy}", "if_busy": if_busy, "run_at": in_seconds(3600)}
        first, again = (
            stack.submit("plain", "Hi", headers={"Idempotency-Key": if_busy}, **fields) for _ in "12"
        )
        assert again["id"] == first["id"]
        assert [job["status"] for job in stack.list("/v1/jobs", conversation_id=f"repeat-{if_busy}")] == [
            "queued"
        ]


def test_lists_filter_and_page_newest_first(stack):
    began, tag = in_seconds(0), {"run": "lists"}
    ids = [stack.run("plain", str(n), conversation_id="listed", metadata=tag)["id"] for n in range(4)]
    cancelled = stack.submit("handy", "Later", run_at=in_seconds(3600), metadata=tag | {"n": 7})["id"]
    stack.post(f"/v1/jobs/{cancelled}/cancel")

    def listed(**filters):
        return [
            job["id"] for job in stack.list("/v1/jobs", **{"metadata": "run:lists", "limit": 2} | filters)
        ]

    assert listed() == [cancelled, *reversed(ids)]
    assert listed(status="succeeded") == listed(conversation_id="listed") == ids[::-1]
    assert listed(agent="handy") == listed(error_code="cancelled") == listed(metadata="n:7") == [cancelled]
    assert listed(created_after=began) == listed()
    assert listed(created_before=began) == listed(parent_id=ids[0]) == listed(batch_id="none") == []
    assert stack.get("/v1/jobs", conversation_id="listed", limit=4)["next_cursor"] is None


def test_stored_events_count_from_one_and_page(stack):
    job = stack.run("plain", "Hi")
    path = f"/v1/jobs/{job['id']}/events"
    events = stack.list(path, limit=2)
    types = ["job.queued", "job.started", "step.started", "step.finished", "job.succeeded"]
    assert [(event["id"], event["type"]) for event in events] == list(enumerate(types, 1))
    assert events[3]["data"]["text"] == events[4]["data"]["output"] == "Hi"
    assert stack.list(path, after=3) == events[3:]


def test_cancel_after_finish_keeps_the_result(stack):
    job = stack.run("plain", "Hi")
    assert stack.post(f"/v1/jobs/{job['id']}/cancel") == job


def test_run_at_holds_a_job_until_then(stack):
    at = in_seconds(1)
    job = stack.submit("plain", "Hi", run_at=at)
    assert datetime.fromisoformat(stack.wait(job, "succeeded")["started_at"]) >= datetime.fromisoformat(at)
    assert stack.submit("plain", "Hi", run_at=in_seconds(3600))["waiting_on"] == "run_at"


def test_expires_at_ends_a_job_wherever_it_is(stack):
    stack.model.script = lambda _: say("Late").held(Gate())
    jobs = [
        stack.submit("plain", "Running", expires_at=in_seconds(1)),
        stack.submit("elsewhere", "No worker", expires_at=in_seconds(1)),
        stack.submit("plain", "Scheduled", expires_at=in_seconds(1), run_at=in_seconds(3600)),
    ]
    assert [stack.wait(job, "failed")["error"]["code"] for job in jobs] == ["expired"] * 3


def test_a_job_that_has_expired_already_costs_no_model_call(stack):
    job = stack.run("plain", "Hi", expires_at=in_seconds(-1))
    assert (job["status"], job["error"]["code"], stack.model.calls) == ("failed", "expired", 0)


def test_timeout_seconds_stops_a_running_job(stack):
    stack.model.script = lambda _: say("Late").held(Gate())
    job = stack.run("plain", "Hi", timeout_seconds=0.3)
    assert job["error"]["code"] == "timeout"
    assert "timeout_seconds" in job["error"]["message"]
    assert [(step["status"], step["error"]["code"]) for step in stack.steps(job)] == [
        ("failed", "interrupted")
    ]

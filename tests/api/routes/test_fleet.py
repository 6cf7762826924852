"""Agents, tools and workers as the API shows them, and what decides where a job runs."""

import re

from harness import Stack, eventually, write_files
from harness.problems import refused
from taskhand.testing import Gate, ScriptedModel, say


def test_agents_are_listed_with_their_schemas_and_status(stack):
    agents = {agent["name"]: agent for agent in stack.list("/v1/agents", limit=3)}
    assert list(agents) == ["elsewhere", "handy", "plain", "typed"]
    assert (agents["elsewhere"]["status"], agents["elsewhere"]["workers"]) == ("offline", 0)
    assert agents["typed"]["input_schema"]["required"] == ["text"]
    gate = Gate()
    stack.model.script = [say("Hi").held(gate)]
    job = stack.submit("handy", "Hi")
    gate.wait()
    busy = stack.get("/v1/agents/handy")
    assert (busy["status"], busy["running"], busy["description"]) == ("busy", 1, "Has tools")
    gate.release()
    stack.wait(job)
    assert stack.get("/v1/agents/handy")["status"] == "idle"


def test_tools_have_schemas_from_their_signatures(stack):
    add = next(tool for tool in stack.list("/v1/tools", limit=5) if tool["name"] == "add")
    assert (add["description"], add["idempotent"], add["approval"]) == ("Add two numbers.", True, False)
    assert add["parameters"]["required"] == ["a", "b"]


def test_a_broken_agent_file_is_reported_and_the_others_work(stack):
    (worker,) = stack.list("/v1/workers")
    (problem,) = worker["problems"]
    assert re.search(r'agents/broken\.md:3: .*"ad".*Did you mean "add"\?', problem)
    assert problem in stack.workers[0].log
    assert stack.run("plain", "Hi")["output"] == "Hi"


def test_a_named_queue_waits_for_its_worker_and_runs_by_priority(stack):
    given = ["low", "normal", "critical", "high", "normal"]
    jobs = [
        stack.submit("elsewhere", f"{priority} {n}", priority=priority) for n, priority in enumerate(given)
    ]
    stack.run("plain", "Meanwhile")
    assert '"reports"' in stack.job(jobs[0])["waiting_reason"]
    worker = stack.start_worker(queues="reports", concurrency=1)
    for job in jobs:
        stack.wait(job, "succeeded")
    worker.terminate()
    order = [request.user_text for request in stack.model.requests[1:]]
    assert order == ["critical 2", "high 3", "normal 1", "normal 4", "low 0"]


def test_an_edit_a_rollback_and_a_removal_need_no_command(database_url):
    files = {"agents/kept.md": "Old", "agents/dropped.md": "Hi"}
    with Stack(files, ScriptedModel(lambda request: request.system), database_url=database_url) as stack:
        stack.start(workers=0)
        refused(stack.http.get("/readyz"), 503, "no_agents")
        early = stack.http.post("/v1/jobs", json={"agent": "kept", "input": "Hi"})
        assert "taskhand worker" in refused(early, 503, "no_agents")
        assert early.headers["retry-after"] == "1"

        def becomes(prompt):
            eventually(lambda: stack.run("kept", "Hi")["output"] == prompt)

        old = stack.start_worker()
        stack.wait_ready()
        held = stack.submit("kept", "Hi", conversation_id="pin", run_at="2999-01-01T00:00:00Z")
        pinned = stack.submit("kept", "Hi", conversation_id="pin")
        edited = {"TASKHAND_CONFIG": write_files(stack.folder / "edited", {"agents/kept.md": "New"})}
        new = stack.start_worker(env=edited)
        becomes("New")
        stack.post(f"/v1/jobs/{held['id']}/cancel")
        assert stack.wait(pinned)["output"] == "Old"

        stack.run("dropped", "Hi", conversation_id="kept-history")
        old.terminate()
        assert [agent["name"] for agent in stack.list("/v1/agents")] == ["kept"]
        gone = stack.http.post("/v1/jobs", json={"agent": "dropped", "input": "Hi"})
        refused(gone, 404, "unknown_agent")
        assert "It was removed" in gone.json()["detail"]
        assert len(stack.list("/v1/conversations/kept-history/messages")) == 2

        old = stack.start_worker()
        stack.wait_ready()
        assert stack.run("kept", "Hi")["output"] == "New"  # an old worker that restarts reverts nothing
        new.terminate()
        becomes("Old")

"""In a rolling deploy, a definition that a process cannot read affects only its own agent."""

import pytest
import sqlalchemy as sa

from harness import Stack, eventually
from harness.problems import refused
from taskhand._store.db.tables.fleet import SPEC
from taskhand.testing import ScriptedModel, call

CONFIG = {
    "agents/modern.md": "---\nqueue: new\nspecializations: [news]\n---\nBe new.",
    "agents/caller.md": "---\ntools: [agent_call]\n---\nAsk.",
    "agents/plain.md": "Be plain.",
}
# By case: what a newer worker would have stored, and the field that the error names.
NEWER = {
    "strategy": ({"strategy": "swarm"}, "strategy"),
    "field": ({"guardrails": ["pii"]}, "guardrails"),
    "inner field": ({"output": {"redact": True}}, "output"),
}


def rewrite(stack, changes, *, new_hash):
    """Change the stored definition of "modern", wherever it is pinned."""
    old = stack.get("/v1/agents/modern")["spec_hash"]
    new = "0" * 32 if new_hash else old
    stack.api.kill()
    stack.workers[0].terminate()
    engine = sa.create_engine(stack.database_url)
    with engine.begin() as connection:
        body = connection.scalar(sa.select(SPEC.c.body).where(SPEC.c.hash == old))
        connection.execute(SPEC.update().where(SPEC.c.hash == old).values(hash=new, body=body | changes))
        for table in ("agent", "job", "batch", "conversation"):
            update = sa.text(f"UPDATE {table} SET spec_hash = :new WHERE spec_hash = :old")
            connection.execute(update, {"old": old, "new": new})
    engine.dispose()


@pytest.fixture
def stack():
    with Stack(CONFIG, ScriptedModel(lambda request: request.user_text)) as stack:
        stack.start_worker(queues="default")
        yield stack.start(workers=0)


@pytest.mark.parametrize("case", NEWER)
def test_the_api_and_the_workers_serve_every_other_agent(stack, case):
    changes, field = NEWER[case]
    stack.submit("modern", "Wait", conversation_id="talk")
    stack.post("/v1/batches?agent=modern", content="input\nA\n")
    rewrite(stack, changes, new_hash=True)
    (stack.config / "agents/modern.md").unlink()
    stack.start_worker(queues="default")
    stack.start(workers=0)

    problem = refused(
        stack.http.post("/v1/jobs", json={"agent": "modern", "input": "Hi"}), 503, "unreadable_agent"
    )
    assert problem.startswith('"modern" was published by a newer taskhand')
    assert f"cannot read its {field}. Upgrade" in problem
    agents = {agent["name"]: (agent["status"], agent["problem"]) for agent in stack.list("/v1/agents")}
    assert agents == {"caller": ("idle", None), "modern": ("error", problem), "plain": ("idle", None)}
    assert stack.get("/v1/agents/modern")["problem"] == problem
    assert [model["id"] for model in stack.list("/openai/v1/models")] == list(agents)
    response = stack.http.post("/openai/v1/responses", json={"model": "modern", "input": "Hi"})
    assert (response.status_code, response.json()["error"]["message"]) == (503, problem)
    for path in ("/v1/jobs", "/v1/batches", "/v1/tools", "/v1/stats", "/v1/agents/modern/memory"):
        stack.get(path)
    assert stack.http.get("/metrics").is_success

    assert stack.run("plain", "Hi")["output"] == "Hi"
    assert stack.run(None, "Hi", task_type="news")["scores"].keys() == {"caller", "plain"}
    turn = {"input": "Hi", "conversation_id": "talk"}  # it must not pass to another agent unasked
    refused(stack.http.post("/v1/jobs", json=turn), 503, "unreadable_agent")
    batch = stack.post("/v1/batches?agent=plain", content="input\nA\n")
    eventually(lambda: stack.get(f"/v1/batches/{batch['id']}")["counts"]["succeeded"] == 1)

    calls = call("agent_call", agent="modern", input_text="A") + call(
        "agent_call", agent="plain", input_text="B"
    )
    stack.model.reset([calls, "From plain", "Done"])
    assert stack.run("caller", "Go")["output"] == "Done"
    failed, answered = stack.model.requests[-1].tool_results
    assert problem in failed and answered == "From plain"


def test_a_worker_leaves_a_job_that_it_cannot_read_to_a_newer_one(stack):
    job = stack.submit("modern", "Wait")
    rewrite(stack, {"strategy": "swarm"}, new_hash=True)
    stack.start_worker(queues="new")
    stack.start(workers=0)
    waiting = eventually(lambda: (now := stack.job(job))["waiting_on"] == "agent_error" and now)
    assert "newer taskhand" in waiting["waiting_reason"]
    assert stack.post(f"/v1/jobs/{job['id']}/cancel")["status"] == "cancelled"


def test_a_new_field_that_the_agent_does_not_use_changes_nothing(stack):
    rewrite(stack, {"guardrails": []}, new_hash=False)  # a hash leaves out what is at its default
    stack.start_worker(queues="new")
    assert stack.start(workers=0).run("modern", "Hi")["output"] == "Hi"

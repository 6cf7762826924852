"""Which agent gets a job that names none."""

import json
import re

import pytest
import sqlalchemy as sa

from harness.docs import ROOT
from taskhand._core.settings import Settings
from taskhand._store.db.dialect import open_dialect
from taskhand._store.db.tables.jobs import JOB
from taskhand.testing import Gate, say


def submit(stack, *capabilities, headers=None, **fields):
    return stack.post(
        "/v1/jobs", {"input": "Hi", "required_capabilities": capabilities, **fields}, headers=headers
    )


def route(stack, *capabilities, **fields):
    job = stack.wait(submit(stack, *capabilities, **fields), "succeeded")
    stack.get("/v1/agents")  # so that the next job is routed by a fresh load
    return job


def refusal(stack, *capabilities, headers=None, **fields):
    body = {"input": "Hi", "required_capabilities": capabilities, **fields}
    response = stack.http.post("/v1/jobs", json=body, headers=headers)
    assert response.status_code == 422, response.text
    return response.json()["code"], response.json()["detail"]


def positive(job):
    return {name: score for name, score in job["scores"].items() if score}


def test_the_specialist_gets_the_job_and_the_scores_are_shown(stack):
    job = route(stack, "twin", task_type="rightwards")
    assert (job["agent"], job["output"]) == ("right", "You are right.")
    assert list(positive(job).items()) == [("right", 0.9), ("left", 0.6)]
    assert job["scores"]["solo"] == 0
    assert stack.run("left", "Hi")["scores"] is None


def test_complex_work_goes_to_an_agent_that_divides_it(stack):
    assert positive(route(stack, "lead", complexity=10)) == {"boss": 0.7, "solo": 0.5}
    assert positive(route(stack, "lead", complexity=1)) == {"solo": 0.7, "boss": 0.5}


def test_a_burst_is_shared_among_equal_agents_by_their_load(stack):
    gate = Gate()
    stack.model.script = lambda request: say("Done.").held(gate)
    jobs = [submit(stack, "twin") for _ in range(6)]
    gate.wait(6)
    gate.release()
    assert [stack.wait(job)["agent"] for job in jobs] == ["left", "right"] * 3
    assert positive(jobs[1]) == {"right": 0.6, "left": pytest.approx(0.6 - 0.25 / 9, abs=1e-6)}


def test_an_agent_that_no_worker_serves_loses_to_its_equal(stack):
    assert positive(route(stack, "reach")) == {"near": 0.6, "far": 0.35}


def test_a_refusal_names_the_missing_capability(stack):
    assert refusal(stack, "twin", "juge") == (
        "missing_capability",
        'No agent has the capability "juge". Did you mean "judge"?',
    )
    assert refusal(stack, "read", "count", "twin")[1].endswith('the nearest, "counter", lacks "twin".')
    assert refusal(stack, "count", agent="reader")[1] == '"reader" lacks the capability "count".'


def test_an_agent_whose_schema_refuses_the_input_is_passed_over(stack):
    assert route(stack, "read", input={"n": 1})["agent"] == "counter"
    assert positive(route(stack, "read")) == {"reader": 0.6}
    assert '"counter" cannot take this input' in refusal(stack, "count")[1]


def test_a_stopped_agent_is_not_chosen(stack):
    stack.post("/v1/agents/right/stop")
    assert route(stack, "twin", task_type="rightwards")["agent"] == "left"
    stack.post("/v1/agents/left/stop")
    assert refusal(stack, "twin") == (
        "no_suitable_agent",
        'No agent is suitable: "left" is stopped; "right" is stopped.',
    )
    for name in ("left", "right"):
        stack.post(f"/v1/agents/{name}/start")
    assert route(stack, "twin", task_type="rightwards")["agent"] == "right"


def test_an_agent_that_the_key_may_not_use_is_neither_chosen_nor_shown(stack):
    key = stack.post("/v1/keys", {"name": "narrow", "agents": ["left"]})["key"]
    headers = {"Authorization": f"Bearer {key}"}
    assert route(stack, "twin", task_type="rightwards", headers=headers)["scores"] == {"left": 0.6}
    assert refusal(stack, "judge", headers=headers)[1] == 'No agent has the capability "judge".'


def test_a_turn_that_asks_for_nothing_stays_with_its_agent(stack):
    assert route(stack, "twin", task_type="rightwards", conversation_id="chat")["agent"] == "right"
    assert route(stack, conversation_id="chat")["agent"] == "right"
    assert route(stack, "reach", conversation_id="chat")["agent"] == "near"


def test_a_repeat_gives_the_same_job_though_the_load_has_changed(stack):
    first, second = (submit(stack, "twin", headers={"Idempotency-Key": "once"}) for _ in range(2))
    assert (second["id"], second["scores"]) == (first["id"], first["scores"])
    stack.wait(first)


def test_an_agent_scores_itself_on_a_worker_and_zero_never_wins(stack):
    assert positive(route(stack, "judge", context={"score": 0.95})) == {"moody": 0.95, "steady": 0.6}
    assert (stack.safe_dir / "scored-by").read_text() == str(stack.workers[0].pid)
    assert route(stack, "judge", context={"score": 0})["agent"] == "steady"
    assert refusal(stack, "mood", context={"score": 0})[1].endswith('"moody" scored itself 0.')


@pytest.mark.parametrize("context", [{}, {"score": 7}, {"score": "0.9"}, {"score": 0.1, "sleep": 5}])
def test_an_override_that_fails_or_is_late_leaves_the_built_in_score(stack, context):
    assert positive(route(stack, "mood", context=context)) == {"moody": 0.6}
    assert stack.get("/v1/agents/moody")["status"] == "idle"


def test_scoring_leaves_no_job_in_the_list_and_no_copy_of_the_request(stack):
    job = route(stack, "mood", context={"score": 1})
    assert all(listed["input"] == "Hi" for listed in stack.list("/v1/jobs", agent=job["agent"]))
    engine = open_dialect(Settings(database_url=stack.database_url)).engine
    with engine.connect() as connection:
        assert set(connection.scalars(sa.select(JOB.c.input).where(JOB.c.kind == "suitability"))) == {None}
    engine.dispose()


def test_the_example_in_the_page_works(stack):
    page = (ROOT / "docs/write/routing.md").read_text()
    body = json.loads(re.search(r"-d '(.*?)'", page, re.DOTALL)[1])
    shown = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    job = route(stack, **body)
    assert {"agent": job["agent"], "scores": positive(job)} == shown
    assert route(stack, **body | {"context": {"language": "de"}})["agent"] == "german"

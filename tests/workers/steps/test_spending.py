"""Where spending stops, at a budget's edge and at a pause, and how it goes on. There is one worker."""

import pytest

from harness import Stack, eventually
from taskhand.testing import Gate, ScriptedModel, call, say

CONFIG = {
    "taskhand.toml": """
        [models.default]
        model_name = "scripted"
        input_usd_per_million = 0
        output_usd_per_million = 1

        [models.narrow]
        max_concurrency = 1

        [models.paced]
        tokens_per_minute = 3000
    """,
    "agents/narrow.md": "---\nmodel: narrow\n---\nnarrow",
    "agents/paced.md": "---\nmodel: paced\n---\npaced",
    "agents/manager.md": "---\ntools: [agent_call]\n---\nmanager",
    **{f"agents/{name}.md": name for name in ("essayist", "sorter", "thinker", "waiter")},
}


@pytest.fixture(scope="module")
def running():
    with Stack(CONFIG, ScriptedModel()) as stack:
        stack.start_api()
        stack.start_worker(concurrency=10)
        stack.wait_ready()
        yield stack


@pytest.fixture
def stack(running):
    running.model.reset()
    yield running
    running.model.verify()


def writing(tokens):
    """A model that obeys the cap."""

    def script(request):
        cap = request.body.get("max_tokens", tokens)
        return say("Done.", finish_reason="length" if cap < tokens else None).with_usage(9, min(cap, tokens))

    return script


def upload(stack, agent, rows, **options):
    lines = "".join(f'{{"text": "row {number}"}}\n' for number in range(rows))
    return "/v1/batches/" + stack.post("/v1/batches", content=lines, params={"agent": agent, **options})["id"]


def at_rest(stack, path):
    def look():
        batch = stack.get(path)
        return batch if batch["status"] != "running" and not batch["counts"]["running"] else None

    return eventually(look)


def test_a_call_that_the_money_would_cut_off_is_not_sent(stack):
    stack.model.script = writing(400)
    assert stack.run("essayist", "hi")["output"] == "Done."
    assert stack.run("essayist", "hi", budget_usd=0.00041)["output"] == "Done."
    job = stack.run("essayist", "hi", budget_usd=0.00039)
    assert (job["error"]["code"], stack.model.calls) == ("budget_exceeded", 2)
    assert "an answer of 400 tokens" in job["error"]["message"]


def test_the_default_cap_has_room_for_the_answers_that_the_agent_has_given(stack):
    stack.model.script = writing(9000)
    stack.run("thinker", "hi")
    assert (stack.run("thinker", "hi", budget_usd=1)["output"], stack.model.calls) == ("Done.", 2)


def test_no_row_is_paid_for_twice_at_the_edge_of_a_budget(stack):
    stack.model.script = writing(300)
    path = upload(stack, "sorter", 12, budget_usd=0.00175)
    for budget_usd in (0.00175, 0.00295):
        batch = at_rest(stack, path)
        assert batch["pause_reason"]["code"] == "budget_exceeded"
        assert budget_usd - 0.0012 < batch["spent_usd"] < budget_usd
        stack.post(f"{path}/resume", {"budget_usd": 0.00295 if budget_usd < 0.002 else 1})
    batch = at_rest(stack, path)
    assert batch["counts"]["succeeded"] == stack.model.calls == 12
    assert batch["spent_usd"] == pytest.approx(12 * 0.0003)


def test_a_cancelled_batch_has_not_spent_its_reservations(stack):
    gate = Gate()
    stack.model.script = writing(30)
    stack.run("waiter", "hi")
    stack.model.script = lambda request: say("never").held(gate)
    path = upload(stack, "waiter", 5, budget_usd=1)
    gate.wait(5)
    batch = stack.post(f"{path}/cancel")
    assert batch["spent_usd"] == batch["usage"]["cost_usd"] == pytest.approx(5 * 30e-6)
    assert batch["usage"]["unconfirmed_usd"] == pytest.approx(5 * (8192 - 30) * 1e-6)


def test_a_pause_stops_the_rows_that_wait_at_the_limiter(stack):
    gate = Gate()
    stack.model.script = lambda request: say("Done.").held(gate)
    path = upload(stack, "narrow", 6)
    gate.wait()
    eventually(lambda: stack.get(path)["counts"]["running"] == 6)
    stack.post(f"{path}/pause")
    gate.release()
    rows = {"batch_id": path.rpartition("/")[2], "status": "waiting"}
    eventually(lambda: [job["waiting_on"] for job in stack.list("/v1/jobs", **rows)] == ["batch_paused"] * 5)
    counts = at_rest(stack, path)["counts"]
    assert (counts["succeeded"], counts["pending"], stack.model.calls) == (1, 5, 1)
    stack.post(f"{path}/resume")
    assert at_rest(stack, path)["counts"]["succeeded"] == stack.model.calls == 6


def test_a_pause_stops_sub_agents_and_leaves_their_slots_to_other_batches(stack):
    gate, part = Gate(), call("agent_call", agent="sorter", input_text="part")

    def script(request):
        is_first = "manager" in request.system and not request.tool_results
        return (part + part + part).held(gate) if is_first else say("Done.")

    stack.model.script = script
    path = upload(stack, "manager", 3)
    gate.wait(3)
    stack.post(f"{path}/pause")
    gate.release()
    assert (at_rest(stack, path)["counts"]["pending"], stack.model.calls) == (3, 3)
    assert at_rest(stack, upload(stack, "sorter", 1))["status"] == "finished"
    stack.post(f"{path}/resume")
    assert (at_rest(stack, path)["status"], stack.model.calls) == ("finished", 3 * 5 + 1)


def test_a_job_that_gave_up_its_slot_is_called_back_once_the_line_has_room(stack):
    gate = Gate()
    stack.model.script = [say("first").with_usage(1, 1).held(gate), "last"]
    stack.submit("paced", "x" * 100_000)  # guessed to take over eight minutes of the limit
    gate.wait()
    cancelled, last = (stack.submit("paced", "hi") for _ in range(2))
    eventually(lambda: (stack.job(last)["status"], stack.job(last)["waiting_on"]) == ("queued", "rate_limit"))
    stack.post(f"/v1/jobs/{cancelled['id']}/cancel")
    gate.release()
    assert stack.wait(last)["output"] == "last"
    assert 0 < stack.get("/v1/usage", agent="paced")["total"]["rate_limit_seconds"] < 150

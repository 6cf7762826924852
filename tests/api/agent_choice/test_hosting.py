"""Starting and stopping agents, their hooks, status and load."""

from datetime import UTC, datetime, timedelta

from harness import Stack, eventually
from taskhand.testing import Gate, ScriptedModel, say


def hook_log(stack, name):
    path = stack.safe_dir / f"{name}.log"
    return path.read_text().split() if path.exists() else []


def switch(stack, name, verb):
    """Start or stop the agent, and wait for its hook to begin."""
    eventually(lambda: hook_log(stack, name))
    before = hook_log(stack, name)
    stack.post(f"/v1/agents/{name}/{verb}")
    eventually(lambda: verb in hook_log(stack, name)[len(before) :])


def standing(stack, name):
    agent = stack.get(f"/v1/agents/{name}")
    return agent["status"], agent["running"], agent["queued"], agent["load"]


def test_status_and_load_follow_the_work(stack):
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    stack.submit("solo", "Later", run_at=tomorrow)
    assert standing(stack, "solo") == ("idle", 0, 0, 0)
    gate = Gate()
    stack.model.script = lambda request: say("Done.").held(gate)
    jobs = [stack.submit("solo", "Hi") for _ in range(10)]
    gate.wait(8)
    assert standing(stack, "solo") == ("busy", 8, 2, 1.25)
    gate.release()
    for job in jobs:
        stack.wait(job, "succeeded")
    assert standing(stack, "solo") == ("idle", 0, 0, 0)


def test_a_stopped_agent_finishes_its_runs_cleans_up_and_lets_new_jobs_wait(stack):
    gate = Gate()
    stack.model.script = lambda request: say("Done.").held(gate)
    running = stack.submit("tidy", "Hi")
    gate.wait()
    before = hook_log(stack, "tidy")
    assert stack.post("/v1/agents/tidy/stop")["status"] == "stopped"
    waiting = stack.wait(stack.submit("tidy", "Hi"), "waiting")
    assert waiting["waiting_on"] == "agent_stopped"
    assert hook_log(stack, "tidy") == before

    gate.release()
    stack.wait(running, "succeeded")
    eventually(lambda: hook_log(stack, "tidy") == [*before, "stop"])
    assert stack.job(waiting)["status"] == "waiting"
    stack.post("/v1/agents/tidy/start")
    stack.wait(waiting, "succeeded")
    assert hook_log(stack, "tidy") == [*before, "stop", "start"]


def test_a_failed_set_up_shows_as_an_error_and_its_jobs_wait(stack):
    switch(stack, "tidy", "stop")
    (stack.safe_dir / "tidy.fail").touch()
    switch(stack, "tidy", "start")
    eventually(lambda: standing(stack, "tidy")[0] == "error")
    assert stack.get("/v1/agents/tidy")["problem"] == "The agent's on_start hook failed: OSError: no licence"
    job = stack.submit("tidy", "Hi")
    eventually(lambda: stack.job(job)["waiting_on"] == "agent_error")

    (stack.safe_dir / "tidy.fail").unlink()
    stack.wait(job, "succeeded")
    assert standing(stack, "tidy")[0] == "idle"


def test_a_slow_hook_delays_no_other_agent_and_outlives_a_cancelled_job(stack):
    switch(stack, "slow", "stop")
    (stack.safe_dir / "slow.hold").touch()
    switch(stack, "slow", "start")
    begun = hook_log(stack, "slow")
    cancelled, patient = (stack.wait(stack.submit("slow", "Hi"), "running") for _ in range(2))
    stack.post(f"/v1/jobs/{cancelled['id']}/cancel")
    switch(stack, "tidy", "stop")
    switch(stack, "tidy", "start")
    assert stack.steps(patient) == []

    (stack.safe_dir / "slow.hold").unlink()
    stack.wait(patient, "succeeded")
    assert hook_log(stack, "slow") == begun


def test_a_worker_does_not_set_up_the_agents_of_other_queues(stack):
    stack.run("tidy", "Hi")
    assert standing(stack, "far")[0] == "offline"
    assert hook_log(stack, "far") == []


def test_a_run_sets_up_and_cleans_up_only_its_own_agent(stack):
    with Stack(stack.config, ScriptedModel([say("Done.")])) as alone:
        assert alone.spawn("run", "tidy", "Hi").wait() == 0
        assert hook_log(alone, "tidy") == ["start", "stop"]
        assert hook_log(alone, "slow") == []

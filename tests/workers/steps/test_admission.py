"""Budgets, rate limits and usage, through the API of a running taskhand."""

import json
import re
import time

import pytest

from harness import Stack, eventually
from harness.docs import ROOT
from taskhand.testing import Gate, ScriptedModel, call, http_error, say

# Input is free and an output token costs a millionth, so a budget of $0.001 is 1,000 tokens.
PRICED = "input_usd_per_million = 0\noutput_usd_per_million = 1\n"
ENTRIES = {
    "open": PRICED,
    "capped": PRICED + "max_tokens = 100",
    "reading": "input_usd_per_million = 1\noutput_usd_per_million = 0",
    "dear": "input_usd_per_million = 1\noutput_usd_per_million = 10",
    "single": "max_concurrency = 1",
    "paced": "requests_per_minute = 9",
    "moody": "",
    "unpriced": "",
}
PAGE = (ROOT / "docs/datasets/limits-and-budgets.md").read_text()
EXAMPLES = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL))
CONFIG = {
    "taskhand.toml": EXAMPLES["toml"]
    + "".join(f"[models.{name}]\n{keys}\n" for name, keys in ENTRIES.items()),
    **{f"agents/{name}.md": f"---\nmodel: {name}\ntools: [agent_call]\n---\n{name}" for name in ENTRIES},
    "agents/generous.md": "---\nmodel: capped\nbudget_usd: 5\n---\ngenerous",
    "agents/documented.md": "---\nmodel: fast\n---\ndocumented",
    **{f"agents/{name}.md": f"---\nmodel: dear\n---\n{name}" for name in ("fragile", "lost")},
    "agents/counted.md": "---\nmodel: capped\n---\ncounted",
}


@pytest.fixture(scope="module")
def running():
    env = {"TASKHAND_LEASE_SECONDS": "6"}
    with Stack(CONFIG, ScriptedModel(), env=env) as stack:
        yield stack.start(workers=2)


@pytest.fixture
def stack(running):
    running.model.reset()
    yield running
    running.model.verify()


def caps(stack):
    return [request.body.get("max_tokens") for request in stack.model.requests]


def cost(job):
    return round(job["usage"]["cost_usd"] * 1e6)


def unconfirmed(job):
    return round(job["usage"]["unconfirmed_usd"] * 1e6)


def delegating(agent, count, reply):
    def script(request):
        if request.user_text == "part":
            return reply
        if request.tool_results:
            return say(" ".join(request.tool_results)).with_usage(1, 10)
        calls = [call("agent_call", agent=agent, input_text="part")] * count
        return sum(calls[1:], calls[0]).with_usage(1, 10)

    return script


def test_only_a_call_under_a_budget_is_capped_and_a_small_budget_is_usable(stack):
    stack.model.script = ["a", "b", "c"]
    for budget in ({}, {"budget_usd": 1}, {"budget_usd": 0.0002005}):
        assert stack.run("open", "hi", **budget)["status"] == "succeeded"
    assert caps(stack) == [None, 8192, 200]


def test_an_answer_that_the_money_cuts_off_fails_and_a_retry_may_raise_the_budget(stack):
    stack.model.script = [
        say("long", finish_reason="length").with_usage(1, 200),
        say("whole").with_usage(1, 300),
    ]
    job = stack.run("open", "hi", budget_usd=0.0002005)
    assert (job["error"]["code"], cost(job)) == ("budget_exceeded", 200)
    stack.post(f"/v1/jobs/{job['id']}/retry", {"budget_usd": 0.0010005})
    job = stack.wait(job)
    assert (job["output"], cost(job), caps(stack)) == ("whole", 500, [200, 800])


def test_the_default_cap_grows_for_a_long_answer_but_a_configured_one_holds(stack):
    stack.model.script = [say("long", finish_reason="length").with_usage(1, 8192), "whole"]
    assert stack.run("open", "hi", budget_usd=1)["output"] == "whole"
    stack.model.script = [say("long", finish_reason="length").with_usage(1, 100)]
    assert stack.run("capped", "hi", budget_usd=1)["error"]["code"] == "output_truncated"
    assert caps(stack) == [8192, 32768, 100]


def test_a_tree_cannot_overshoot_and_goes_on_after_a_raise_paying_nothing_twice(stack):
    def obedient(request):
        cap = request.body["max_tokens"]
        return say("ok", finish_reason="length" if cap < 100 else None).with_usage(1, cap).delayed(0.1)

    script = delegating("generous", 8, None)
    stack.model.script = lambda request: script(request) or obedient(request)
    job = stack.run("capped", "go", budget_usd=0.000415)
    assert (job["error"]["code"], cost(job)) == ("budget_exceeded", 410)
    stack.post(f"/v1/jobs/{job['id']}/retry", {"budget_usd": 1})
    job = stack.wait(job)
    assert (job["output"], cost(job), stack.model.calls) == (" ".join(["ok"] * 8), 820, 10)


def test_a_job_that_is_blocked_only_by_reservations_waits(stack):
    gate = Gate()
    stack.model.script = delegating("capped", 2, say("ok").with_usage(1, 5).held(gate))
    job = stack.submit("capped", "go", budget_usd=0.00015)
    eventually(lambda: any(c["waiting_on"] == "budget" for c in stack.list("/v1/jobs", parent_id=job["id"])))
    gate.release()
    job = stack.wait(job)
    assert (job["output"], cost(job)) == ("ok ok", 30)


@pytest.mark.parametrize("budget", [{}, {"budget_usd": 1}])
def test_a_cancelled_call_is_charged_an_estimate_and_the_rest_is_unconfirmed(stack, budget):
    gate, before = Gate(), stack.get("/v1/usage", agent="lost")["total"]
    stack.model.script = [say("never").held(gate)]
    job = stack.submit("lost", "word " * 800, **budget)
    gate.wait()
    job = stack.post(f"/v1/jobs/{job['id']}/cancel")
    assert 1000 < cost(job) == job["usage"]["input_tokens"] < 1100
    assert 81_920 < unconfirmed(job) < 83_000
    assert [step["usage"] for step in stack.steps(job)] == [job["usage"]]
    after = stack.get("/v1/usage", agent="lost")["total"]
    assert {name: after[name] - before[name] for name in job["usage"]} == pytest.approx(job["usage"])


def test_a_reply_that_breaks_off_leaves_the_rest_of_its_cost_unconfirmed(stack):
    stack.model.script = [say("x" * 80).chunked(40).cut(after=1), say("ok").with_usage(1, 7)]
    job = stack.run("capped", "hi")
    assert (cost(job), unconfirmed(job)) == (10 + 7, 90)


def test_steering_counts_against_the_budget(stack):
    gate = Gate()
    stack.model.script = [say("first").held(gate)]
    job = stack.submit("reading", "hi", budget_usd=0.005)
    gate.wait()
    stack.post(f"/v1/jobs/{job['id']}/messages", {"content": "x" * 12_000})
    gate.release()
    assert stack.wait(job)["error"]["code"] == "budget_exceeded"


def test_a_budget_needs_a_price_at_submit_and_on_the_worker(stack):
    refused = stack.http.post("/v1/jobs", json={"agent": "unpriced", "input": "hi", "budget_usd": 1})
    assert (refused.status_code, refused.json()["code"]) == (422, "model_not_priced")
    stack.model.script = delegating("unpriced", 1, None)
    job = stack.run("capped", "go", budget_usd=1)
    [child] = stack.list("/v1/jobs", parent_id=job["id"])
    assert child["error"]["code"] == "model_not_priced"


def test_waiting_at_the_limiter_is_shown_and_is_not_running_time(stack):
    gate = Gate()
    stack.model.script = [say("first").held(gate), "second"]
    stack.submit("single", "1")
    gate.wait()
    job = stack.submit("single", "2", timeout_seconds=3)
    eventually(lambda: stack.job(job)["waiting_on"] == "rate_limit")
    time.sleep(3.2)
    gate.release()
    assert stack.wait(job)["output"] == "second"
    assert stack.model.peak_in_flight == 1
    assert stack.get("/v1/usage", agent="single")["total"]["rate_limit_seconds"] > 3


def test_a_long_wait_gives_the_slot_up(stack):
    stack.model.script = ["first", "second"]
    stack.run("paced", "1")
    job = stack.submit("paced", "2")
    eventually(lambda: stack.job(job)["waiting_on"] == "rate_limit")
    assert stack.job(job)["status"] == "queued"
    assert stack.wait(job)["output"] == "second"
    assert [event["type"] for event in stack.events(job)].count("step.started") == 1


def test_a_429_holds_other_jobs_back_and_costs_no_attempt(stack):
    times = []

    def script(request):
        times.append(time.time())
        return http_error(429, headers={"Retry-After": "3"}) if len(times) == 1 else "ok"

    stack.model.script = script
    first = stack.submit("moody", "hi")
    eventually(lambda: stack.job(first)["waiting_on"] == "rate_limit")
    jobs = [first, *(stack.submit("moody", "hi") for _ in range(4))]
    assert {(job["output"], job["attempt"]) for job in map(stack.wait, jobs)} == {("ok", 1)}
    assert times[1] - times[0] >= 3
    assert stack.get("/v1/usage", model="moody")["total"]["rate_limited_calls"] == 1


def test_the_documented_entry_is_limited_and_priced_from_the_table(stack):
    stack.model.script = ["ok"]
    assert cost(stack.run("documented", "hi", budget_usd=0.01)) > 0
    assert stack.get("/v1/usage", model="gpt-6-luna")["total"]["rate_limit_seconds"] > 0


def test_usage_sums_failed_calls_too(stack):
    stack.model.script = [
        say("ok").with_usage(30, 20, cached_tokens=7, reasoning_tokens=5),
        say("no", finish_reason="content_filter").with_usage(10, 3),
        http_error(401),
    ]
    day = [stack.run("counted", "hi") for _ in range(3)][-1]["finished_at"][:10]
    [row] = stack.list("/v1/usage", agent="counted", until=day, group_by=["agent", "model"])
    assert row == {
        "agent": "counted",
        "model": "capped",
        "calls": 3,
        "failed_calls": 2,
        "rate_limited_calls": 0,
        "input_tokens": 40,
        "output_tokens": 23,
        "cached_tokens": 7,
        "reasoning_tokens": 5,
        "unpriced_calls": 0,
        "cost_usd": pytest.approx(23e-6),
        "unconfirmed_usd": 0,
        "rate_limit_seconds": 0,
    }
    assert stack.list("/v1/usage", limit=1) == stack.list("/v1/usage")
    assert stack.get("/v1/usage", until="2020-01-01")["total"]["calls"] == 0

    table = stack.spawn(*EXAMPLES["sh"].split()[1:], "--agent", "counted")
    lines = stack.spawn("usage", "--agent", "counted", "--group-by", "model", "--json")
    assert (table.wait(), lines.wait()) == (0, 0)
    assert table.log.splitlines()[-1].split() == ["total", "3", "2", "40", "7", "23", "5", "-", "$0.000023"]
    assert json.loads(lines.log)["calls"] == 3


@pytest.mark.parametrize(
    "query", ["group_by=job", "since=soon", "since=2030-01-02&until=2030-01-01", "cursor=x", "agent=%00"]
)
def test_a_bad_usage_query_is_refused(stack, query):
    assert stack.http.get(f"/v1/usage?{query}").status_code in (400, 422)


def test_a_call_lost_in_a_crash_does_not_use_up_the_budget(stack):
    gate = Gate()
    stack.model.script = [say("never").held(gate), say("ok").with_usage(30, 27)]
    job = stack.submit("fragile", "hi", budget_usd=0.05)
    gate.wait()
    [worker] = [each for each in stack.workers if f"-{each.pid}-" in stack.job(job)["worker"]]
    worker.kill()
    job = stack.wait(job)
    assert (job["output"], stack.steps(job)[0]["usage"]) == ("ok", job["usage"])
    assert 300 < cost(job) < 350
    assert cost(job) + unconfirmed(job) == pytest.approx(50_300, abs=10)
    shown = stack.spawn("usage", "--agent", "fragile")
    assert shown.wait() == 0
    assert "may have cost up to $0.0499" in shown.log

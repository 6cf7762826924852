"""Tenants' shares of the slots, and tools that guard a scarce thing, on two workers of four slots."""

import itertools
import time
from collections import Counter

import pytest

from harness import Stack, eventually
from taskhand.testing import ScriptedModel, call

MAX_BACKLOG = 40
CONFIG = {
    "agents/querier.md": "---\ntools: [query]\n---\nLook it up.",
    "agents/unserved.md": "---\nqueue: elsewhere\n---\nAnswer.",
    "tools/pool.py": '''
        import asyncio
        import time

        from taskhand import Context, tool

        def log(ctx, name, change):
            with (ctx.safe_dir / name).open("a") as file:
                file.write(f"{change}\\n")

        @tool(max_concurrency=2, timeout_seconds=1)
        async def query(ctx: Context) -> str:
            """Use one of two connections."""
            log(ctx, "query", 1)
            await asyncio.sleep(0.3)
            log(ctx, "query", -1)
            return "rows"

        @tool(max_concurrency=1, timeout_seconds=0.1)
        def overstay(ctx: Context) -> None:
            log(ctx, "overstay", 1)
            time.sleep(0.5)
            log(ctx, "overstay", -1)

        @tool(calls_per_minute=300)
        def quota() -> float:
            return time.time()
        ''',
    "agents/flows.py": """
        import asyncio
        import os
        from pathlib import Path

        from tools.pool import overstay, query, quota

        from taskhand import Context, workflow

        async def hold(ctx: Context, name: str) -> None:
            folder = Path(os.environ["TASKHAND_SAFE_DIR"])
            while not any((folder / file).exists() for file in (name, ctx.job_id)):
                await asyncio.sleep(0.05)

        @workflow
        async def holder(ctx: Context, name: str) -> None:
            await ctx.step(hold, name)

        @workflow
        async def user(ctx: Context, name: str) -> list:
            function = {"query": query, "overstay": overstay, "quota": quota}[name]
            results = await asyncio.gather(*(ctx.step(function) for _ in range(2)), return_exceptions=True)
            return [getattr(result, "code", result) for result in results]

        @workflow
        async def poller(ctx: Context, depth: int) -> int:
            if not depth:
                return 0
            child = asyncio.ensure_future(ctx.call_agent("poller", depth - 1))
            while not child.done():
                await asyncio.sleep(0.2)
            return child.result() + 1
        """,
}


@pytest.fixture(scope="module")
def stack():
    model = ScriptedModel(lambda request: request.tool_results[0] if request.tool_results else call("query"))
    env = {"TASKHAND_MAX_BACKLOG": str(MAX_BACKLOG), "TASKHAND_CONCURRENCY": "4"}
    with Stack(CONFIG, model, env=env) as stack:
        stack.start_api()
        for _ in range(2):
            stack.start_worker(queues="default")
        stack.wait_ready()
        yield stack


def tenant(stack, name, **terms):
    assert stack.http.put(f"/v1/tenants/{name}", json=terms).is_success
    return {"Taskhand-Tenant": name}


def most_at_once(stack, name):
    return max(itertools.accumulate(map(int, (stack.safe_dir / name).read_text().split())))


def running(stack):
    return stack.list("/v1/jobs", status="running")


def shares(stack):
    return Counter(job["tenant"] for job in running(stack))


def finish(stack, name, jobs):
    (stack.safe_dir / name).touch()
    assert {stack.wait(job)["status"] for job in jobs} == {"succeeded"}


def test_a_tool_keeps_to_its_places_for_agents_and_workflows_and_the_wait_is_off_both_clocks(stack):
    jobs = [stack.submit("user", "query") for _ in range(6)]
    jobs += [stack.submit("querier", "hi", timeout_seconds=1.5) for _ in range(2)]
    assert [stack.wait(job)["output"] for job in jobs] == [["rows", "rows"]] * 6 + ["rows"] * 2
    assert most_at_once(stack, "query") == 2


def test_a_thread_that_has_timed_out_keeps_its_place(stack):
    assert stack.run("user", "overstay")["output"] == ["timeout", "timeout"]
    assert most_at_once(stack, "overstay") == 1


def test_a_tool_keeps_to_its_rate(stack):
    began = time.time()
    jobs = [stack.submit("user", "quota") for _ in range(4)]
    times = sorted(at for job in jobs for at in stack.wait(job)["output"])
    assert all(count <= (at - began + 0.5) * 5 for count, at in enumerate(times))


def test_slots_go_by_weight_past_an_earlier_backlog_and_a_lost_redis_loses_no_job(stack):
    light, heavy = tenant(stack, "light"), tenant(stack, "heavy", weight=3)
    jobs = [stack.submit("holder", "weights", headers=light, priority="critical") for _ in range(24)]
    eventually(lambda: shares(stack) == {"light": 8})
    jobs += [stack.submit("holder", "weights", headers=heavy, priority="low") for _ in range(12)]
    urgent = stack.submit("holder", "weights", headers=heavy)
    redis = stack.redis.client()
    eventually(lambda: urgent["id"].encode() in (redis.lindex("taskhand:deal:default:hand", 0) or b""))
    for job in running(stack):
        (stack.safe_dir / job["id"]).touch()
    eventually(lambda: shares(stack).total() == 8 and shares(stack)["heavy"] >= 6)
    assert stack.job(urgent)["status"] == "running"
    stack.redis.flush()
    finish(stack, "weights", jobs)
    eventually(lambda: not redis.exists("taskhand:deal:default"))


def test_max_running_holds_across_workers_and_leaves_the_slots_to_others(stack):
    small = tenant(stack, "small", max_running=2)
    jobs = [stack.submit("holder", "limit", headers=small) for _ in range(10)]
    others = [stack.submit("holder", "limit") for _ in range(7)]
    eventually(lambda: shares(stack) == {"small": 2, "default": 6})
    finish(stack, "limit", jobs + others)
    ended = [stack.job(job) for job in jobs]
    changes = sorted([(job["started_at"], 1) for job in ended] + [(job["finished_at"], -1) for job in ended])
    assert max(itertools.accumulate(change for _, change in changes)) == 2


def test_a_parent_that_polls_leaves_its_only_place_to_its_child(stack):
    assert stack.run("poller", 2, headers=tenant(stack, "single", max_running=1))["output"] == 2


def test_a_full_backlog_refuses_only_its_own_tenant(stack):
    def submit(headers):
        return stack.http.post("/v1/jobs", json={"agent": "unserved", "input": "Hello"}, headers=headers)

    greedy = tenant(stack, "greedy")
    assert {submit(greedy).status_code for _ in range(MAX_BACKLOG)} == {202}
    assert eventually(lambda: submit(greedy).json().get("code")) == "backlog_full"
    assert submit(tenant(stack, "modest")).status_code == 202

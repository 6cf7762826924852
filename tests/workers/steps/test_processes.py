"""Tools in a process of their own, and sync tools that compute."""

import asyncio
import os
import threading

import pytest
from faults.rig import until

import taskhand
from harness import write_files
from taskhand_workers.base import threads, user_code

AGENTS = """
    import os
    import time

    from pydantic import BaseModel

    from taskhand import Agent, Context, ToolError, tool, workflow

    STARTED = []

    class Count(BaseModel):
        n: int = 0

    @tool(process=True, idempotent=True)
    def heavy(ctx: Context, count: Count) -> dict:
        before = ctx.state.n
        ctx.update_state(lambda state: Count(n=state.n + count.n))
        ctx.emit("half")
        echo = ctx.call_agent("echo", ctx.metadata["word"])
        return {"pid": os.getpid(), "started": STARTED, "echo": echo, "n": ctx.state.n}

    @tool(process=True)
    def deadly() -> None:
        os._exit(3)

    @tool(process=True, idempotent=True, timeout_seconds=0.2)
    def endless() -> None:
        while True:
            pass

    @tool(process=True)
    async def picky() -> None:
        raise KeyError("lamp")

    @workflow
    async def echo(word: str):
        return word

    @workflow(state_schema=Count, on_start=lambda: STARTED.append(os.getpid()))
    async def caller(ctx: Context):
        found = {"heavy": await ctx.step(heavy, Count(n=2))}
        for each in (picky, deadly, endless):
            try:
                await ctx.step(each)
            except (KeyError, ToolError) as error:
                found[each.__name__] = [getattr(error, "code", None), str(error)]
        return found
"""


def test_a_tool_in_its_own_process_has_its_context_and_harms_nobody_else(tmp_path):
    events = []
    config = write_files(tmp_path, {"agents/apart.py": AGENTS})
    job = taskhand.run("caller", config=config, keep=False, metadata={"word": "hi"}, on_event=events.append)
    assert job.error is None
    heavy = job.output["heavy"]
    assert heavy == {"pid": heavy["pid"], "started": [heavy["pid"]], "echo": "hi", "n": 2}
    assert heavy["pid"] != os.getpid() and [event.type for event in events].count("half") == 1
    assert job.output["picky"] == [None, "'lamp'"]
    assert job.output["deadly"][0] == "outcome_unknown" and "exited with 3" in job.output["deadly"][1]
    assert job.output["endless"][0] == "timeout" and "was stopped" in job.output["endless"][1]


@pytest.mark.parametrize("computes", [True, False])
async def test_only_a_function_that_computes_is_held_to_a_few_threads(computes):
    running, release = [], threading.Event()

    def hog():
        while not release.is_set():
            pass

    def work():
        running.append(1)
        return hog() if computes else release.wait()

    def start(function):
        return asyncio.create_task(user_code.call(function, {}, timeout_seconds=60))

    calls = [start(hog), *(start(work) for _ in range(20))]
    try:
        assert await start(lambda: "passes") == "passes"
        await until(lambda: len(running) >= (threads.MAX_BUSY_THREADS if computes else 20))
        await asyncio.sleep(0.3)
        assert (len(running) <= threads.MAX_OVERTAKING_THREADS) == computes
    finally:
        release.set()
        await asyncio.gather(*calls)
    assert len(running) == 20

"""What a bad job costs the others on its worker: tools that compute, huge results, and a tool that kills.

uv run --group ci benchmarks/neighbours.py
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from workload import harness

from taskhand.testing import Reply, Request, ScriptedModel, call, say

LEASE_SECONDS = 8
TOOLS = """
    import os
    import time

    from taskhand import tool

    @tool
    def quick() -> str:
        return "done"

    @tool
    def compute(wait_seconds: float, until: float) -> str:
        time.sleep(wait_seconds)
        while time.time() < until:
            sum(number * number for number in range(200_000))
        return "done"

    @tool
    def flood() -> str:
        return os.urandom(2_000_000).hex()

    @tool
    def unsafe(number: int) -> str:
        time.sleep(0.5)
        return "done"

    @tool(idempotent=True)
    def killer() -> str:
        time.sleep(0.3)
        os.kill(os.getpid(), 9)
"""
CONFIG = {
    "tools/all.py": TOOLS,
    "agents/player.md": "---\ntools: [quick, compute, flood, unsafe, killer]\n---\nGo.",
}


def script(request: Request) -> Reply:
    """The input lists each round's calls."""
    rounds = json.loads(request.user_text)
    if request.round >= len(rounds):
        return say("Done.")
    return sum((call(name, **arguments) for name, arguments in rounds[request.round]), Reply())


def submit(stack: Any, *rounds: list[Any], **fields: Any) -> dict[str, Any]:
    job: dict[str, Any] = stack.submit("player", json.dumps(rounds), **fields)
    return job


def quick_seconds(stack: Any) -> float:
    began = time.monotonic()
    assert stack.wait(submit(stack, [("quick", {})], [("quick", {})]))["status"] == "succeeded"
    return time.monotonic() - began


def beside_computing(stack: Any, tools: int, wait_seconds: float, seconds: float) -> None:
    until = time.time() + wait_seconds + 2 + seconds
    jobs = [
        submit(stack, [("compute", {"wait_seconds": wait_seconds, "until": until})]) for _ in range(tools)
    ]
    time.sleep(wait_seconds + 1)
    took = [quick_seconds(stack)]
    while time.time() < until:
        took.append(quick_seconds(stack))
    crashes = sum(stack.wait(job)["crashes"] for job in jobs)
    how = " that sleep first" if wait_seconds else ""
    print(f"Beside {tools} tools{how} that compute: at most {max(took):.2f} s; {crashes} crashes")


def beside_large_results(stack: Any) -> None:
    job, took = submit(stack, [("flood", {})] * 40), []
    while stack.job(job)["finished_at"] is None:
        took.append(quick_seconds(stack))
    print(f"Beside a round of 40 results of 4 MB: at most {max(took):.2f} s, over {len(took)} jobs")


def beside_a_killer(stack: Any) -> None:
    jobs = [submit(stack, *([("unsafe", {"number": n})] for n in range(5))) for _ in range(20)]
    killer, deaths = submit(stack, [("killer", {})]), 0
    while not all(stack.job(job)["finished_at"] for job in (killer, *jobs)):
        if not stack.workers[-1].alive:
            deaths += 1
            stack.start_worker()
        time.sleep(0.5)
    calls = Counter(step["status"] for job in jobs for step in stack.steps(job) if step["kind"] == "tool")
    print(f"A killer took its worker down {deaths} times; of its neighbours' 100 calls: {dict(calls)}")


CASES: dict[str, Callable[[Any], None]] = {
    "four": lambda stack: beside_computing(stack, 4, 0, 2),
    "eight": lambda stack: beside_computing(stack, 8, 0, 2),
    "many": lambda stack: beside_computing(stack, 200, 0, LEASE_SECONDS),
    "late": lambda stack: beside_computing(stack, 200, 3, 2 * LEASE_SECONDS),
    "large": beside_large_results,
    "killer": beside_a_killer,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    cases, env = (
        parser.parse_args().cases,
        {"TASKHAND_LEASE_SECONDS": LEASE_SECONDS, "TASKHAND_CONCURRENCY": 500},
    )
    with (
        harness.PostgresServer(fsync=True) as postgres,
        harness.RedisServer(real=True) as redis,
        harness.Stack(
            CONFIG,
            ScriptedModel(script, record=False),
            database_url=postgres.new_database(),
            redis=redis,
            env=env,
        ) as stack,
    ):
        stack.start()
        print(f"A small job alone: {min(quick_seconds(stack) for _ in range(5)):.2f} s")
        for case in cases:
            CASES[case](stack)


if __name__ == "__main__":
    main()

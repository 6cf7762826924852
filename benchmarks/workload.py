"""The standard job, and what the benchmarks share: the model's script, a load generator and a CPU meter."""

import asyncio
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import aiohttp
import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import harness as harness
from taskhand.testing import Reply, Request, call, say

MODEL_CALLS_PER_JOB = 3
CLIENTS = 20

CONFIG = {
    "agents/adder.md": "---\ntools: [add]\n---\nYou add numbers with the tool, and explain the result.\n",
    "tools/add.py": '''
        from taskhand import tool

        @tool
        def add(a: int, b: int) -> int:
            """Add two numbers."""
            return a + b
        ''',
}
_WORDS = "I added one to it and then added two more, using the tool for each of the two additions. " * 2


def answer_to(text: str) -> str:
    return f"{_WORDS}The result is {int(text) + 3}."


def standard_script(request: Request) -> Reply:
    """Three model calls and two tool calls. The answer is right only if both tools really ran."""
    results = request.tool_results
    if len(results) < 2:
        return call("add", a=int(results[-1] if results else request.user_text), b=len(results) + 1)
    return say(f"{_WORDS}The result is {results[-1]}.")


def submit_all(url: str, bodies: Sequence[dict[str, Any]], tenants: Sequence[str] = ()) -> list[str]:
    """Each job is one POST, from `CLIENTS` connections, and as each of `tenants` in turn. Gives the ids."""

    async def submit() -> list[str]:
        ids = [""] * len(bodies)
        numbered = enumerate(bodies)

        async def client(session: aiohttp.ClientSession) -> None:
            for index, body in numbered:
                headers = {"Taskhand-Tenant": tenants[index % len(tenants)]} if tenants else {}
                async with session.post(f"{url}/v1/jobs", json=body, headers=headers) as response:
                    response.raise_for_status()
                    ids[index] = (await response.json())["id"]

        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
        return ids

    return asyncio.run(submit())


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time of these processes and of all their children, living or gone."""
    total = 0.0
    for pid in pids:
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            try:
                total += sum(process.cpu_times()[:4])
            except psutil.NoSuchProcess:
                continue
    return total

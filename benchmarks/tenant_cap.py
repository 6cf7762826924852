"""200 jobs at once for each of two capped tenants, on three workers, against the model server's own bill.

uv run --group ci benchmarks/tenant_cap.py
"""

import asyncio
import random
import time
from collections import Counter
from contextlib import ExitStack

from workload import harness

from taskhand.testing import Reply, Request, ScriptedModel, say

WORKERS, JOBS = 3, 200
CAPS = {"acme": 0.25, "globex": 0.4}
USD_PER_MILLION = 10
CONFIG = {
    "agents/writer.md": "You write.",
    "taskhand.toml": f"""
        [models.default]
        model_name = "scripted"
        max_tokens = 400
        input_usd_per_million = {USD_PER_MILLION}
        output_usd_per_million = {USD_PER_MILLION}
    """,
}

tokens: Counter[str] = Counter()


async def answer(request: Request) -> Reply:
    wanted = random.randint(150, 350)
    written = min(wanted, request.body["max_tokens"])
    tokens[request.user_text] += 20 + written
    await asyncio.sleep(random.uniform(0.3, 1))
    return say("Done.", finish_reason="length" if written < wanted else None).with_usage(20, written)


def main() -> None:
    model = ScriptedModel(answer, record=False)
    with ExitStack() as cleanup:
        postgres = cleanup.enter_context(harness.PostgresServer())
        stack = cleanup.enter_context(harness.Stack(CONFIG, model, database_url=postgres.new_database()))
        stack.start(WORKERS)
        for name, cap in CAPS.items():
            stack.http.put(f"/v1/tenants/{name}", json={"monthly_budget_usd": cap}).raise_for_status()
        together = time.time() + 15
        jobs = [
            stack.submit("writer", name, headers={"Taskhand-Tenant": name}, run_at=together)
            for _ in range(JOBS)
            for name in CAPS
        ]
        ended = [stack.wait(job, timeout=120) for job in jobs]
        for name, cap in CAPS.items():
            billed, spent = (
                tokens[name] * USD_PER_MILLION / 1e6,
                stack.get(f"/v1/tenants/{name}")["spent_usd"],
            )
            ends = Counter(
                (job["error"] or {}).get("code", "succeeded") for job in ended if job["tenant"] == name
            )
            print(f"{name:7} ${billed:.5f} billed of ${cap}, ${spent:.5f} counted: {dict(ends)}")
            assert billed <= cap
        workers, deadlocks = len({job["worker"] for job in ended}), postgres.log.count("deadlock detected")
        print(f"{workers} workers, {model.peak_in_flight} calls at once, {deadlocks} deadlocks")


if __name__ == "__main__":
    main()

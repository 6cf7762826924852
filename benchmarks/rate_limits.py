"""Three workers against a model server that enforces its limits: rate used, 429s, and budget overshoot.

uv run benchmarks/rate_limits.py
"""

import argparse
import random
import time
from contextlib import ExitStack
from typing import Any

from workload import harness

from taskhand.testing import Reply, Request, ScriptedModel, http_error, say

WORKERS = 3
BURST_SECONDS = 1
"""The server's bucket holds this much of the minute's allowance."""
MEAN_TOKENS = 300
USD_PER_MILLION = 10


class Provider:
    """One model behind a token bucket. It obeys the cap on output, and keeps its own bill."""

    def __init__(self, per_minute: int, *, counts_tokens: bool, is_small: bool = False) -> None:
        self._sent, self._written = (20, (5, 15)) if is_small else (100, (50, 350))
        self.per_second, self._counts_tokens = per_minute / 60, counts_tokens
        self.served: list[tuple[float, int]] = []
        self.refused = self.tokens = 0
        self._full = max(2, self.per_second * BURST_SECONDS)
        self._level, self._at = self._full, time.monotonic()
        self._random = random.Random(0)

    def __call__(self, request: Request) -> Reply:
        now, cap = time.monotonic(), request.body.get("max_tokens", 10**9)
        refilled = self._level + (now - self._at) * self.per_second
        self._level, self._at = min(refilled, self._full), now
        sent, written = self._sent, min(self._random.randint(*self._written), cap)
        weight = sent + written if self._counts_tokens else 1
        if weight > self._level:
            self.refused += 1
            return http_error(429, headers={"Retry-After": "1"})
        self._level -= weight
        self.served.append((now, weight))
        self.tokens += sent + written
        reply = say("Done.", finish_reason="length" if written == cap else None)
        return reply.with_usage(sent, written).delayed(self._random.uniform(0.1, 0.9))

    def summary(self, since: float | None = None) -> str:
        """Of the time from `since`, or from the first call, to the last."""
        since = since or self.served[0][0]
        served = sum(weight for at, weight in self.served if at > since)
        used = served / (self.served[-1][0] - since) / self.per_second
        calls = len(self.served) + self.refused
        return f"{used:.1%} of the rate used, {self.refused / calls:.2%} of {calls:,} calls answered 429"


def run_batch(stack: Any, agent: str, rows: int, **options: float) -> dict[str, Any]:
    lines = "".join(f'{{"text": "Ticket {number}"}}\n' for number in range(rows))
    batch = stack.post("/v1/batches", content=lines, params={"agent": agent, **options})

    def at_rest() -> dict[str, Any] | None:
        found: dict[str, Any] = stack.get(f"/v1/batches/{batch['id']}")
        return found if found["status"] != "running" and not found["counts"]["running"] else None

    rested: dict[str, Any] = harness.eventually(at_rest, timeout=3600, interval=1)
    return rested


def run_jobs(stack: Any, agent: str, count: int) -> None:
    for job in [stack.submit(agent, f"Ticket {number}") for number in range(count)]:
        stack.wait(job, "succeeded")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rpm", type=int, default=1200, help="requests a minute")
    parser.add_argument("--seconds", type=int, default=60, help="of work at the full rate, in each case")
    parser.add_argument("--sqlite", action="store_true", help="instead of PostgreSQL")
    options = parser.parse_args()
    rpm, tpm, rows = options.rpm, options.rpm * MEAN_TOKENS, options.rpm * options.seconds // 60
    prices = f"input_usd_per_million = {USD_PER_MILLION}\noutput_usd_per_million = {USD_PER_MILLION}"
    cases = {
        "requests": (f"requests_per_minute = {rpm}", Provider(rpm, counts_tokens=False)),
        "tokens": (f"tokens_per_minute = {tpm}", Provider(tpm, counts_tokens=True)),
        "unconfigured": ("", Provider(rpm, counts_tokens=False)),
        "cancelled": ("requests_per_minute = 60", Provider(60, counts_tokens=False)),
        "small": ("tokens_per_minute = 18000", Provider(18_000, counts_tokens=True, is_small=True)),
        "budget": (f"{prices}\nmax_tokens = 400", Provider(10**9, counts_tokens=False)),
    }
    config = {f"agents/{name}.md": f"---\nmodel: {name}\n---\nYou sort tickets.\n" for name in cases}
    config["taskhand.toml"] = "".join(f"[models.{name}]\n{keys}\n" for name, (keys, _) in cases.items())
    model = ScriptedModel(lambda request: cases[request.model][1](request), record=False)

    with ExitStack() as cleanup:
        url = None if options.sqlite else cleanup.enter_context(harness.PostgresServer()).new_database()
        stack = cleanup.enter_context(harness.Stack(config, model, database_url=url)).start(WORKERS)
        for name in ("requests", "tokens", "unconfigured"):
            batch = run_batch(stack, name, rows)
            assert batch["counts"]["succeeded"] == rows, batch
            print(f"{name:13} {cases[name][1].summary()}", flush=True)
        for job in [stack.submit("cancelled", "Never mind") for _ in range(200)]:
            stack.post(f"/v1/jobs/{job['id']}/cancel")
        began = time.monotonic()
        run_jobs(stack, "cancelled", 12)
        print(f"{'cancelled':13} {cases['cancelled'][1].summary(began)}", flush=True)
        run_jobs(stack, "small", 150)
        print(f"{'small':13} {cases['small'][1].summary()}", flush=True)
        budget = rows * MEAN_TOKENS * USD_PER_MILLION / 1e6 / 2
        assert run_batch(stack, "budget", rows, budget_usd=budget)["status"] == "paused"
        billed = cases["budget"][1].tokens * USD_PER_MILLION / 1e6
        print(
            f"{'budget':13} ${billed:.4f} billed of ${budget:.4f}, overshoot ${max(0, billed - budget):.4f}"
        )


if __name__ == "__main__":
    main()

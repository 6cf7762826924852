"""The chaos run's jobs, and how their work is counted from outside."""

import itertools
import json
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from taskhand.testing import Reply, Request, call, say

INPUT_USD_PER_MILLION, OUTPUT_USD_PER_MILLION = 1, 4
CONFIG = {
    "taskhand.toml": f"""
        [models.default]
        model_name = "scripted"
        input_usd_per_million = {INPUT_USD_PER_MILLION}
        output_usd_per_million = {OUTPUT_USD_PER_MILLION}
        """,
    "agents/clerk.md": "---\ntools: [charge, reserve, notify]\n---\nYou fulfil orders.\n",
    "tools/shop.py": """
        import asyncio, os, time, uuid

        from taskhand import Context, tool

        def log(tool, order, ticket, key=None):
            result = uuid.uuid4().hex
            fields = (time.time(), os.environ["CHAOS_WORKER"], order, tool, ticket, result, key)
            with open(os.environ["CHAOS_LOG"], "a") as file:
                file.write(" ".join(map(str, fields)) + "\\n")
            return result

        @tool
        def charge(order: int, ticket: str) -> str:
            result = log("charge", order, ticket)
            time.sleep(0.1)
            return result

        @tool(idempotent=True)
        async def reserve(ctx: Context, order: int, ticket: str) -> str:
            result = log("reserve", order, ticket, ctx.idempotency_key)
            await ctx.emit("reserved", {})
            await asyncio.sleep(0.2)
            return result

        @tool
        async def notify(order: int, ticket: str) -> str:
            result = log("notify", order, ticket)
            await asyncio.sleep(0.1)
            return result
        """,
}
ROUNDS = (("charge",), ("reserve", "notify"), ())
UNSAFE_TOOLS = ("charge", "notify", "pack", "label")


@dataclass(frozen=True)
class Call:
    """A model call or a tool call, as its server or its log saw it begin."""

    at: float
    worker: str
    order: int
    step: str
    result: str
    """Unique to this call, so whoever passes it on shows which call was recorded."""
    builds_on: tuple[str, ...] = ()
    key: str | None = None


def count_repeats(calls: list[Call], freezes: list[tuple[str, float, float]]) -> dict[str, int]:
    """A step is known to be recorded once another call builds on its result."""
    by_result = {one.result: one for one in calls}
    by_step: dict[tuple[int, str], list[Call]] = defaultdict(list)
    recorded_by: dict[tuple[int, str], float] = {}
    used: dict[tuple[int, str], set[str]] = defaultdict(set)
    for one in sorted(calls, key=lambda one: one.at):
        by_step[one.order, one.step].append(one)
        for earlier in (by_result[result] for result in one.builds_on if result in by_result):
            recorded_by.setdefault((earlier.order, earlier.step), one.at)
            used[earlier.order, earlier.step].add(earlier.result)

    def was_in_flight(one: Call, recorded_at: float) -> bool:
        """A worker that froze as it made a call makes it on thawing, whatever has happened meanwhile."""
        return any(
            worker == one.worker and began < recorded_at and began < one.at < ended + 2
            for worker, began, ended in freezes
        )

    def ran_again(step: tuple[int, str], at: float) -> bool:
        return len(used[step]) > 1 or any(one.at > at and not was_in_flight(one, at) for one in by_step[step])

    def extra(is_wanted: Callable[[str], bool]) -> int:
        return sum(len(made) - 1 for (_, step), made in by_step.items() if is_wanted(step))

    return {
        "recorded steps repeated": sum(itertools.starmap(ran_again, recorded_by.items())),
        "unsafe tools run twice": extra(lambda step: step in UNSAFE_TOOLS),
        "idempotency keys changed": sum(len({one.key for one in made}) > 1 for made in by_step.values()),
        "model calls": sum(one.step.startswith("model") for one in calls),
        "model calls repeated": extra(lambda step: step.startswith("model")),
        "idempotent tools run again": extra(lambda step: step == "reserve"),
    }


def check_bill(bill_usd: float, usages: list[dict[str, Any]], total: dict[str, Any]) -> dict[str, float]:
    """`usages` are those of all root jobs, and `total` is that of /v1/usage."""
    cost, unconfirmed = (sum(one[name] or 0 for one in usages) for name in ("cost_usd", "unconfirmed_usd"))
    apart = abs(total["cost_usd"] - cost) + abs(total["unconfirmed_usd"] - unconfirmed)
    return {
        "bill_usd": round(bill_usd, 6),
        "cost_usd": round(cost, 6),
        "unconfirmed_usd": round(unconfirmed, 6),
        "percent off the bill": round(100 * (cost / bill_usd - 1), 2) if bill_usd else 0,
        "dollars billed and not shown": round(max(0, bill_usd - cost - unconfirmed), 6),
        "dollars between jobs and usage": round(apart, 6),
    }


def has_gap(events: list[dict[str, Any]], signals: int = 0) -> bool:
    """Whether an event is missing or came twice."""
    types = Counter(event["type"] for event in events)
    steps = sum(map(len, ROUNDS)) + len(ROUNDS)
    if signals:  # a workflow, whose races decide how many steps it has
        steps = len({event["data"]["step"] for event in events if event["type"] == "step.started"})
        types["step.finished"] = len({e["data"]["step"] for e in events if e["type"] == "step.finished"})
    return (
        [event["id"] for event in events] != list(range(1, len(events) + 1))
        or (types["step.finished"], types["reserved"], types["job.succeeded"]) != (steps, 1, 1)
        or types["signal.received"] != signals
        or events[-1]["type"] != "job.succeeded"
    )


class Model:
    """The script, its record of every call, and its bill. It bills a call whole, even if nobody listens."""

    def __init__(self, seed: int) -> None:
        self.calls: list[Call] = []
        self.last_call_at: dict[int, float] = {}
        self.answered: set[int] = set()
        self.unknown_outcomes: dict[int, int] = {}
        self.bill_usd = 0.0
        self._seed = seed

    def __call__(self, request: Request) -> Reply:
        order, round, ticket = int(request.user_text), request.round, f"ticket-{len(self.calls)}"
        worker = request.headers["Authorization"].removeprefix("Bearer ")
        results = tuple(request.tool_results)
        self.calls.append(Call(time.time(), worker, order, f"model:{round}", ticket, results))
        self.last_call_at[order] = time.time()
        reply = sum((call(tool, order=order, ticket=ticket) for tool in ROUNDS[round]), Reply())
        if not ROUNDS[round]:
            reply = say(ticket)
            self.answered.add(order)
            self.unknown_outcomes[order] = sum(text.startswith("Outcome unknown") for text in results)
        chance = random.Random(f"{self._seed} {order} {round}")
        return self._billed(request, reply.delayed(chance.uniform(0.05, 0.6)), chance.randint(20, 300))

    def _billed(self, request: Request, reply: Reply, output_tokens: int) -> Reply:
        input_tokens = len(json.dumps(request.body)) // 3
        self.bill_usd += (input_tokens * INPUT_USD_PER_MILLION + output_tokens * OUTPUT_USD_PER_MILLION) / 1e6
        return reply.with_usage(input_tokens, output_tokens)


def logged_call(line: str) -> Call:
    at, worker, order, tool, ticket, result, key = line.split()
    return Call(float(at), worker, int(order), tool, result, (ticket,), key)

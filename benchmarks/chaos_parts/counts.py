"""Counting the work from outside. An order's calls are kept only until it has been judged."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

UNSAFE_TOOLS = ("charge", "notify", "pack", "label", "adjust")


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
    """The tenant and the idempotency key, for the tool that logs them."""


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
        "unsafe tools run twice": extra(lambda step: step.partition(":")[0] in UNSAFE_TOOLS),
        "idempotency keys changed": sum(len({one.key for one in made}) > 1 for made in by_step.values()),
        "model calls": sum(one.step.startswith("model") for one in calls),
        "model calls repeated": extra(lambda step: step.startswith("model")),
        "idempotent tools run again": extra(lambda step: step == "reserve"),
    }


def check_bill(bill_usd: float, of_jobs: dict[str, float], total: dict[str, Any]) -> dict[str, float]:
    """`of_jobs` is the sum over all root jobs, and `total` is that of /v1/usage."""
    cost, unconfirmed = of_jobs["cost_usd"], of_jobs["unconfirmed_usd"]
    apart = abs(total["cost_usd"] - cost) + abs(total["unconfirmed_usd"] - unconfirmed)
    return {
        "bill_usd": round(bill_usd, 6),
        "cost_usd": round(cost, 6),
        "unconfirmed_usd": round(unconfirmed, 6),
        "percent off the bill": round(100 * (cost / bill_usd - 1), 2) if bill_usd else 0,
        "dollars billed and not shown": round(max(0, bill_usd - cost - unconfirmed), 6),
        "dollars between jobs and usage": round(apart, 6),
    }


def has_gap(events: list[dict[str, Any]], steps: int | None, signals: int = 0, own_events: int = 1) -> bool:
    """Whether an event is missing or came twice. `steps` is `None` where races decide how many there are."""
    own = [event for event in events if event["job_id"] == events[0]["job_id"]]
    types = Counter(event["type"] for event in own)
    started, finished = (
        {event["data"]["step"] for event in own if event["type"] == type}
        for type in ("step.started", "step.finished")
    )
    return (
        [event["id"] for event in events] != list(range(1, len(events) + 1))
        or started != finished
        or steps not in (None, types["step.finished"])
        or (types["reserved"], types["signal.received"], types["job.succeeded"]) != (own_events, signals, 1)
        or events[-1]["type"] != "job.succeeded"
    )


class Ledger:
    """The model's thread adds to it too."""

    def __init__(self, tools_log: Path) -> None:
        self.totals: Counter[str] = Counter()
        self.calls: dict[int, list[Call]] = {}
        self.freezes: list[tuple[str, float, float]] = []
        self._late: list[Call] = []
        tools_log.touch()
        self._log, self._unread = tools_log.open(), ""

    def close(self) -> None:
        self._log.close()

    def add(self, call: Call) -> None:
        self.calls.get(call.order, self._late).append(call)

    def read_log(self) -> None:
        *lines, self._unread = (self._unread + self._log.read()).split("\n")
        for line in lines:
            at, worker, order, tool, ticket, result, key = line.split()
            self.add(Call(float(at), worker, int(order), tool, result, (ticket,), key))
        while self._late:  # long after its job ended
            self._late.pop()
            self.totals["recorded steps repeated"] += 1

    def judge(self, order: int, tenant: str) -> None:
        self.read_log()
        calls = self.calls.pop(order)
        results = {one.result for one in calls}
        self.totals.update(count_repeats(calls, self.freezes))
        self.totals["results of another job used"] += sum(
            not results.issuperset(set(one.builds_on) - {"none", "Outcome-unknown"}) for one in calls
        )
        self.totals["calls for the wrong tenant"] += sum(
            one.step == "reserve" and not str(one.key).startswith(f"{tenant}/") for one in calls
        )

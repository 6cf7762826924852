"""Jobs with side effects, under seeded kills, freezes and restarts of every process and both servers.

    uv run --group frameworks benchmarks/chaos.py

Work is counted from outside, at the model server and in the tools' own log. It exits with 1 if a promise
was broken. The seed fixes the faults and their order; where each one lands depends on the machine.
"""

import argparse
import itertools
import json
import random
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import chaos_workflows
import httpx2
from chaos_work import CONFIG, Call, Model, check_bill, count_repeats, has_gap, logged_call

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import harness
from taskhand.testing import ScriptedModel

DECK = [
    *itertools.product(("worker", "api", "flower", "redis", "postgresql"), ("kill", "freeze", "restart")),
    ("redis", "flush"),
    *[("worker", "kill"), ("worker", "freeze")] * 2,
]
OVERLAP_CHANCE = 0.3
"""How often the next fault does not wait for the recovery from this one."""
RECOVERY_LIMIT_SECONDS = 90
WORKFLOW_EVERY = 5

MUST_BE_ZERO = (
    "jobs lost",
    "jobs made twice",
    "recorded steps repeated",
    "unsafe tools run twice",
    "idempotency keys changed",
    "signals lost",
    "signals doubled",
    "signals out of order",
    "gaps in events",
    "processes that died unasked",
    "dollars billed and not shown",
    "dollars between jobs and usage",
)


class Chaos:
    def __init__(self, options: argparse.Namespace, stack: Any, postgres: Any, model: Model) -> None:
        self.options, self.stack, self.model = options, stack, model
        self.servers = {"redis": stack.redis, "postgresql": postgres}
        self.chance = random.Random(options.seed)
        self.deadline = time.monotonic() + options.limit_seconds
        self.log = stack.folder / "tools.log"
        self.log.touch()
        self.accepted: dict[int, str] = {}
        self.freezes: list[tuple[str, float, float]] = []
        self.recoveries: dict[str, list[float]] = defaultdict(list)
        self.workers: dict[str, Any] = {}
        self.died_unasked = 0
        self.stopping = threading.Event()

    def run(self) -> dict[str, Any]:
        options, stack = self.options, self.stack
        decks = (self.chance.sample(DECK, len(DECK)) for _ in itertools.count())
        faults = list(itertools.islice(itertools.chain.from_iterable(decks), options.faults))
        stack.start_api()
        for _ in range(options.workers):
            self.start_worker()
        if any(target == "flower" for target, _ in faults):
            stack.start_flower()
        stack.wait_ready()
        began = time.monotonic()
        with ThreadPoolExecutor(64) as self.signallers, ThreadPoolExecutor(16) as clients:
            try:
                for number, (target, fault) in enumerate(faults):
                    # Each fault gets its share of the jobs, so that each finds some in every state.
                    orders = range(number, options.jobs, len(faults))
                    for place, order in enumerate(orders):
                        clients.submit(self.submit, order, time.monotonic() + 2 * place / len(orders))
                    time.sleep(self.chance.uniform(0.7, 1.7))
                    print(f"{time.monotonic() - began:4.0f} s  {fault} {target}", file=sys.stderr)
                    self.inflict(target, fault)
                self.wait_for(self.all_ended, RECOVERY_LIMIT_SECONDS)
            finally:
                self.stopping.set()
        return {"jobs": options.jobs, "faults": len(faults), "seconds": round(time.monotonic() - began)}

    def start_worker(self) -> None:
        name = f"worker-{len(self.stack.workers)}"
        env = {"OPENAI_API_KEY": name, "CHAOS_WORKER": name, "CHAOS_LOG": self.log}
        self.workers[name] = self.stack.start_worker(env=env)

    def submit(self, order: int, not_before: float) -> None:
        agent = "clerk" if order % WORKFLOW_EVERY else "fulfil"
        body = {"agent": agent, "input": str(order), "budget_usd": 0.02 if order % 2 else None}
        if response := self.insist("/v1/jobs", body, str(order), max(0.0, not_before - time.monotonic())):
            self.accepted[order] = response.json()["id"]
            if agent == "fulfil":
                self.signallers.submit(self.signal, order)

    def signal(self, order: int) -> None:
        """Some come early, some race a timeout, and some find the job without a worker."""
        chance, path = random.Random(order), f"/v1/jobs/{self.accepted[order]}/signals/news"
        for data in chaos_workflows.SIGNALS:
            self.insist(path, data, data, chance.choice((0, 0, 0.2, 0.2, 0.4, 2.5)))

    def insist(self, path: str, body: Any, key: str, pause: float) -> httpx2.Response | None:
        """As a careful client would: again and again under one key, until it is accepted."""
        while not self.stopping.wait(pause):
            pause = 0.25
            with suppress(httpx2.TransportError):
                response = self.stack.http.post(path, json=body, headers={"Idempotency-Key": key}, timeout=2)
                if response.is_success or response.status_code == 409:  # its job has failed
                    return response
        return None

    def inflict(self, target: str, fault: str) -> None:
        if time.monotonic() > self.deadline:
            raise TimeoutError(f"The run took over {self.options.limit_seconds} s.")
        # Drawn whatever the fault, so that the seed alone decides the sequence.
        pick, length, overlap = self.chance.random(), self.chance.uniform(0.3, 2), self.chance.random()
        seconds = length * self.options.lease_seconds
        if target in self.servers:
            since = self.disturb_server(self.servers[target], fault, seconds)
        else:
            since = self.disturb_process(target, fault, seconds, pick)
        if overlap >= OVERLAP_CHANCE and target != "flower":
            waiting = [order for order in list(self.accepted) if order not in self.model.answered]
            self.wait_for(lambda: self.have_moved(waiting, since), RECOVERY_LIMIT_SECONDS)
            if waiting or target == "api":
                moved_at = time.time() if target == "api" else self.first_calls_after(since, waiting)
                self.recoveries[f"{fault} {target}"].append(moved_at - since)

    def disturb_server(self, server: Any, fault: str, seconds: float) -> float:
        """Gives the time at which it was back."""
        if fault == "flush":
            server.flush()
        else:
            {"kill": server.kill, "freeze": server.freeze, "restart": server.stop}[fault]()
            time.sleep(seconds)
            (server.thaw if fault == "freeze" else server.start)()
        return time.time()

    def disturb_process(self, target: str, fault: str, seconds: float, pick: float) -> float:
        """Gives the time of the fault, or for a frozen API that of its thaw."""
        name = list(self.workers)[int(pick * len(self.workers))]
        process = self.workers[name] if target == "worker" else getattr(self.stack, target)
        if target == "worker":  # one that is still starting has no jobs to lose
            self.wait_for(lambda: " agents, on " in process.log or not process.alive, RECOVERY_LIMIT_SECONDS)
        self.died_unasked += not process.alive
        began = time.time()
        if fault == "freeze":
            process.freeze()
            time.sleep(seconds)
            process.thaw()
            if target == "worker":
                self.freezes.append((name, began, time.time()))
            return began if target == "worker" else time.time()
        (process.kill if fault == "kill" else process.terminate)()
        if target == "worker":
            del self.workers[name]
            self.start_worker()
        else:
            getattr(self.stack, f"start_{target}")()
        return began

    def have_moved(self, orders: list[int], since: float) -> bool:
        model = self.model
        moved = all(order in model.answered or model.last_call_at.get(order, 0) > since for order in orders)
        return moved and self.stack.http.get("/readyz").is_success

    def first_calls_after(self, since: float, orders: list[int]) -> float:
        """When the last of these jobs was next seen at the model; now, if one still has not been."""
        first = {one.order: one.at for one in reversed(self.model.calls) if one.at > since}
        return max(
            first.get(order, since if order in self.model.answered else time.time()) for order in orders
        )

    def all_ended(self) -> bool:
        statuses = ("waiting", "queued", "running") * 2
        unfinished = (self.stack.get("/v1/jobs", status=status)["data"] for status in statuses)
        return len(self.accepted) == self.options.jobs and not any(unfinished)

    def wait_for(self, check: Callable[[], bool], seconds: float) -> None:
        """Giving up is no error here: the counts at the end say what went wrong."""
        with suppress(AssertionError):
            harness.eventually(check, min(seconds, self.deadline - time.monotonic()), interval=0.1)

    def tally(self) -> dict[str, Any]:
        stack = self.stack
        jobs = {job["id"]: job for job in stack.list("/v1/jobs", limit=100)}
        succeeded = {
            order: jobs[id]
            for order, id in self.accepted.items()
            if jobs.get(id, {}).get("output") is not None
        }
        calls = [*self.model.calls, *map(logged_call, self.log.read_text().splitlines())]
        calls += [Call(_epoch(job), "", order, "end", "", _results(job)) for order, job in succeeded.items()]
        signals = {"clerk": 0, "fulfil": len(chaos_workflows.SIGNALS)}
        usages = [job["usage"] for job in jobs.values() if job["parent_id"] is None]
        processes = [stack.api, *self.workers.values(), *filter(None, [stack.flower])]
        return {
            "jobs lost": self.options.jobs - len(succeeded),
            "errors": dict(Counter(job["error"]["message"] for job in jobs.values() if job["error"])),
            "jobs made twice": len(jobs) - len({job["input"] for job in jobs.values()}),
            "gaps in events": sum(
                has_gap(stack.events(job), signals[job["agent"]]) for job in succeeded.values()
            ),
            "processes that died unasked": self.died_unasked + sum(not one.alive for one in processes),
            **count_repeats(calls, self.freezes),
            **chaos_workflows.count_signals(
                [job["output"] for job in succeeded.values() if signals[job["agent"]]]
            ),
            **check_bill(self.model.bill_usd, usages, stack.get("/v1/usage")["total"]),
            "tool outcomes unknown": sum(self.model.unknown_outcomes.values()),
            "jobs moved off a dead worker": sum(job["crashes"] > 0 for job in jobs.values()),
            "seconds to recover": {
                fault: [round(seconds, 1) for seconds in times]
                for fault, times in sorted(self.recoveries.items())
            },
        }


def _results(job: dict[str, Any]) -> tuple[str, ...]:
    """Of the last calls, on which its output builds."""
    return (job["output"],) if job["agent"] == "clerk" else tuple(job["output"]["results"])


def _epoch(job: dict[str, Any]) -> float:
    return datetime.fromisoformat(job["finished_at"]).timestamp()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--agent", choices=chaos_workflows.FOREIGN_AGENTS, default="pydantic-ai")
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--faults", type=int, default=2 * len(DECK), help=f"{len(DECK)} cover every kind")
    parser.add_argument("--lease-seconds", type=float, default=3)
    parser.add_argument("--limit-seconds", type=float, default=900, help="give up after this long")
    parser.add_argument("--cost-percent", type=float, default=2, help="how far the cost may be off the bill")
    options = parser.parse_args()
    if min(options.jobs, options.workers, options.faults, options.lease_seconds) < 1:
        parser.error("--jobs, --workers, --faults and --lease-seconds must each be at least 1")
    model, env = Model(options.seed), {"TASKHAND_LEASE_SECONDS": options.lease_seconds}
    config = CONFIG | chaos_workflows.config(options.agent)
    with (
        harness.PostgresServer(fsync=True) as postgres,
        harness.RedisServer(real=True) as redis,
        ScriptedModel(model, record=False) as server,
        harness.Stack(config, server, database_url=postgres.url, redis=redis, env=env) as stack,
    ):
        chaos = Chaos(options, stack, postgres, model)
        report = {"seed": options.seed} | chaos.run() | chaos.tally()
        is_off = abs(report["percent off the bill"]) > options.cost_percent
        if broken := is_off or any(report[name] for name in MUST_BE_ZERO):
            for title, lines in harness.process.take_logs():
                print(f"== {title}\n{lines}", file=sys.stderr)
    print(json.dumps(report, indent=2))
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())

"""Jobs of every kind, with side effects, under seeded kills, freezes and restarts of processes and servers.

    uv run --group frameworks benchmarks/chaos.py

Work is counted from outside, at the model server and in the tools' own log. It exits with 1 if a promise
was broken. The seed fixes the faults and their order; where each one lands depends on the machine.
After SIGTERM or Ctrl-C it begins nothing new, waits for the jobs under way, and reports on those that it ran.
"""

import argparse
import asyncio
import json
import os
import signal
import statistics
import sys
import time
from collections import defaultdict, deque
from contextlib import closing, suppress
from typing import Any

import aiohttp
import psutil
import uvloop
from chaos_parts import agents, workflows
from chaos_parts.clients import TENANTS, Clients, orders_with, tenant_of
from chaos_parts.counts import Ledger, check_bill
from chaos_parts.faults import DECK, RECOVERY_LIMIT_SECONDS, Faults
from workload import harness

from taskhand.testing import ScriptedModel

JOBS_PER_FAULT = 500
WARM_JOBS = 50_000
"""With fewer, caches are still filling after the first tenth."""
PROGRESS_SECONDS = 30
ADMIN_KEY = "the-chaos-runs-admin-key"

MUST_BE_ZERO = (
    "jobs lost",
    "jobs made twice",
    "jobs left open",
    "recorded steps repeated",
    "unsafe tools run twice",
    "idempotency keys changed",
    "results of another job used",
    "calls for the wrong tenant",
    "signals lost",
    "signals doubled",
    "signals out of order",
    "gaps in events",
    "batches miscounted",
    "processes that died unasked",
    "dollars billed and not shown",
    "dollars between jobs and usage",
)


class Chaos:
    def __init__(self, options: argparse.Namespace, faults: Faults, ledger: Ledger) -> None:
        self.options, self.faults, self.ledger = options, faults, ledger
        self.began, self.is_stopping = time.monotonic(), False
        self.submitted = self.ended = self.inflicted = 0
        self.memory: dict[str, list[tuple[int, int]]] = defaultdict(list)
        """By process: how many jobs had ended, and its resident bytes then."""
        self._unjudged: deque[tuple[float, range]] = deque()
        # A worker that was frozen may make its call long after another has ended the job.
        self._late_seconds = 2 * options.lease_seconds + 4

    async def run(self, planned: list[tuple[str, str]]) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop)
        if self.options.limit_seconds:
            loop.call_later(self.options.limit_seconds, self._stop)
        self._room = asyncio.Semaphore(self.options.at_once)
        connector, headers = aiohttp.TCPConnector(limit=0), {"Authorization": f"Bearer {ADMIN_KEY}"}
        async with aiohttp.ClientSession(connector=connector, headers=headers) as session:
            self.clients = Clients(session, self.faults.urls, self.ledger)
            async with asyncio.TaskGroup() as chores:
                watching = chores.create_task(self._watch())
                async with asyncio.TaskGroup() as self._serving:
                    await self._submit_under(planned)
                watching.cancel()
        self._sample_memory()
        await asyncio.sleep(2)  # for the calls of a worker that has only just thawed
        self._judge(float("inf"))

    def _stop(self) -> None:
        self.is_stopping = True
        self._say("stopping, once the jobs under way have ended")

    async def _submit_under(self, planned: list[tuple[str, str]]) -> None:
        """Each fault gets its share of the jobs, so that each finds some in every state."""
        jobs = self.options.jobs
        for number, (target, fault) in enumerate(planned):
            if self.is_stopping:
                return
            self._say(f"{fault} {target}")
            share = range(jobs * number // len(planned), jobs * (number + 1) // len(planned))
            inflicting = asyncio.to_thread(self.faults.inflict, target, fault, self.clients.under_way)
            await asyncio.gather(inflicting, self._submit(share))
            self.inflicted += 1

    async def _submit(self, share: range) -> None:
        began = time.monotonic()
        for place, order in enumerate(share):
            await asyncio.sleep(max(0, began + 2 * place / len(share) - time.monotonic()))
            if not self.is_stopping and (orders := orders_with(order, self.options.jobs)):
                await self._room.acquire()
                self.submitted += len(orders)
                self._serving.create_task(self._serve(orders))

    async def _serve(self, orders: range) -> None:
        await self.clients.serve(orders)
        self.ended += len(orders)
        self._unjudged.append((time.monotonic(), orders))
        self._room.release()

    async def _watch(self) -> None:
        said_at = time.monotonic()
        while True:
            self._sample_memory()
            self._judge(time.monotonic() - self._late_seconds)
            if time.monotonic() - said_at > PROGRESS_SECONDS:
                said_at, totals = time.monotonic(), self.ledger.totals
                broken = {name: totals[name] for name in MUST_BE_ZERO if totals[name]} | self.clients.errors
                held = ", ".join(f"{name} {sizes[-1][1] / 1e6:.0f} MB" for name, sizes in self.memory.items())
                self._say(f"{held}; broken: {broken or 'nothing'}")
            await asyncio.sleep(0.5)

    def _judge(self, ended_before: float) -> None:
        self.ledger.read_log()
        while self._unjudged and self._unjudged[0][0] < ended_before:
            for order in self._unjudged.popleft()[1]:
                self.ledger.judge(order, tenant_of(order))

    def _sample_memory(self) -> None:
        pids = {"steady worker": self.faults.steady_worker.pid, "steady API": self.faults.steady_api.pid}
        for name, pid in (pids | {"this script": os.getpid()}).items():
            with suppress(psutil.NoSuchProcess):
                self.memory[name].append((self.ended, psutil.Process(pid).memory_info().rss))

    def _say(self, text: str) -> None:
        print(f"{time.monotonic() - self.began:5.0f} s {self.ended:7,} jobs  {text}", file=sys.stderr)

    def report(self) -> dict[str, Any]:
        by_tenth = {name: self._by_tenth(sizes) for name, sizes in self.memory.items()}
        return {
            "seed": self.options.seed,
            "jobs": self.submitted,
            "stopped early": self.is_stopping,
            "faults": self.inflicted,
            "seconds": round(time.monotonic() - self.began),
            "succeeded": dict(self.clients.succeeded),
            "errors": dict(self.clients.errors),
            **dict.fromkeys(MUST_BE_ZERO, 0),
            **self.ledger.totals,
            "jobs lost": self.submitted - self.clients.succeeded.total(),
            "processes that died unasked": self.faults.died_unasked,
            "MB in each tenth": by_tenth,
            "percent more memory in the last tenth": {
                name: round(100 * (by_tenth[name][-1] / by_tenth[name][0] - 1), 1)
                for name in ("steady worker", "steady API")
            },
            "seconds to recover, median and most": {
                fault: [round(statistics.median(times), 1), round(max(times), 1)]
                for fault, times in sorted(self.faults.recoveries.items())
            },
        }

    def _by_tenth(self, sizes: list[tuple[int, int]]) -> list[int]:
        """The most, in each tenth of the jobs in which it was looked at."""
        most: dict[int, int] = defaultdict(int)
        for ended, size in sizes:
            tenth = min(9, 10 * ended // max(1, self.ended))
            most[tenth] = max(most[tenth], round(size / 1e6))
        return list(most.values())


def count_stored(postgres: Any) -> dict[str, int]:
    def left_open() -> int:
        return int(postgres.query("SELECT count(*) FROM job WHERE finished_at IS NULL")[0][0])

    with suppress(AssertionError):  # an action goes on when its API process has died
        harness.eventually(lambda: not left_open(), RECOVERY_LIMIT_SECONDS, interval=1)
    twice = "SELECT count(*) - count(DISTINCT (agent, input::text)) FROM job"
    return {"jobs made twice": postgres.query(twice)[0][0], "jobs left open": left_open()}


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--at-once", type=int, default=300, help="the most requests that are under way")
    parser.add_argument("--agent", choices=workflows.FOREIGN_AGENTS, default="pydantic-ai")
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--faults", type=int, help=f"{len(DECK)} cover every kind; by default, as jobs need")
    parser.add_argument("--lease-seconds", type=float, default=3)
    parser.add_argument("--limit-seconds", type=float, help="stop after this long, as for SIGTERM")
    parser.add_argument("--cost-percent", type=float, default=2, help="how far the cost may be off the bill")
    parser.add_argument(
        "--memory-percent",
        type=float,
        help=f"how far memory may grow from the first tenth to the last; 10 from {WARM_JOBS:,} jobs on",
    )
    options = parser.parse_args()
    if options.memory_percent is None:
        options.memory_percent = 10 if options.jobs >= WARM_JOBS else float("inf")
    if options.faults is None:
        options.faults = max(len(DECK), options.jobs // JOBS_PER_FAULT)
    if min(options.jobs, options.at_once, options.workers - 1, options.faults, options.lease_seconds) < 1:
        parser.error("--jobs, --at-once, --faults and --lease-seconds must be at least 1, and --workers 2")
    return options


def main() -> int:
    options = read_options()
    env = {"TASKHAND_LEASE_SECONDS": options.lease_seconds, "TASKHAND_ADMIN_KEY": ADMIN_KEY}
    config = agents.CONFIG | workflows.config(options.agent)
    with (
        harness.PostgresServer(fsync=True) as postgres,
        harness.RedisServer(real=True) as redis,
        ScriptedModel(record=False) as server,
        harness.Stack(config, server, database_url=postgres.url, redis=redis, env=env) as stack,
        closing(Ledger(stack.folder / "tools.log")) as ledger,
    ):
        stack.env["TMPDIR"] = str(stack.folder)  # so that what killed processes leave is removed
        server.script = model = agents.Model(options.seed, ledger)
        faults = Faults(options.seed, options.lease_seconds, stack, postgres, ledger)
        planned = faults.start(options.workers, options.faults)
        for name, terms in TENANTS.items():
            stack.http.put(f"/v1/tenants/{name}", json=terms).raise_for_status()
        chaos = Chaos(options, faults, ledger)
        uvloop.run(chaos.run(planned))
        report = chaos.report() | count_stored(postgres)
        usage = harness.eventually(lambda: stack.get("/v1/usage")["total"])
        report |= check_bill(model.bill_usd, chaos.clients.usage, usage)
        is_off = abs(report["percent off the bill"]) > options.cost_percent
        has_grown = max(report["percent more memory in the last tenth"].values()) > options.memory_percent
        if broken := is_off or has_grown or any(report[name] for name in MUST_BE_ZERO):
            for title, lines in harness.process.take_logs():
                print(f"== {title}\n{lines}", file=sys.stderr)
        living = sum(sum(one.cpu_times()[:4]) for one in psutil.Process().children(recursive=True))
        own = os.times()
        spent = {"this script": sum(own[:2]), "all": sum(own[:4]) + living}
        report["CPU seconds per 1,000 jobs"] = {
            name: round(1000 * seconds / max(1, chaos.submitted), 1) for name, seconds in spent.items()
        }
        print(json.dumps(report, indent=2), flush=True)
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())

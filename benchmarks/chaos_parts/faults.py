"""The processes, and what befalls them. It all blocks, so it runs in a thread."""

import itertools
import random
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from workload import harness

from chaos_parts.counts import Ledger

DECK = [
    *itertools.product(("worker", "api", "flower", "redis", "postgresql"), ("kill", "freeze", "restart")),
    ("redis", "flush"),
    *[("worker", "kill"), ("worker", "freeze")] * 2,
]
OVERLAP_CHANCE = 0.3
"""How often the next fault does not wait for the recovery from this one."""
RECOVERY_LIMIT_SECONDS = 90
STEADY_WORKER = "worker-0"


class Faults:
    """One worker and one API process are never ended, so that their memory can be followed."""

    def __init__(self, seed: int, lease_seconds: float, stack: Any, postgres: Any, ledger: Ledger) -> None:
        self._stack, self._ledger, self._lease_seconds = stack, ledger, lease_seconds
        self._servers = {"redis": stack.redis, "postgresql": postgres}
        self._chance = random.Random(seed)
        self._workers: dict[str, Any] = {}
        self._died_unasked = 0
        self.recoveries: dict[str, list[float]] = defaultdict(list)

    def start(self, workers: int, count: int) -> list[tuple[str, str]]:
        """Gives so many faults, each a target and what befalls it."""
        decks = (self._chance.sample(DECK, len(DECK)) for _ in itertools.count())
        faults = list(itertools.islice(itertools.chain.from_iterable(decks), count))
        port = harness.free_port()
        self.urls = (self._stack.url, f"http://127.0.0.1:{port}")
        self.steady_api = self._stack.spawn("api", "--port", port)
        self._stack.start_api()
        for _ in range(workers):
            self._start_worker()
        self.steady_worker = self._workers[STEADY_WORKER]
        if any(target == "flower" for target, _ in faults):
            self._stack.start_flower()
        self._stack.wait_ready()
        return faults

    @property
    def died_unasked(self) -> int:
        processes = [self._stack.api, self.steady_api, *self._workers.values(), self._stack.flower]
        return self._died_unasked + sum(not one.alive for one in processes if one)

    def _start_worker(self) -> None:
        name = f"worker-{len(self._stack.workers)}"
        env = {"OPENAI_API_KEY": name, "CHAOS_WORKER": name, "CHAOS_LOG": self._stack.folder / "tools.log"}
        self._workers[name] = self._stack.start_worker(env=env)

    def inflict(self, target: str, fault: str, under_way: set[int]) -> None:
        """`under_way` is kept to the orders that have been accepted and have not ended."""
        time.sleep(self._chance.uniform(0.7, 1.7))
        # Drawn whatever the fault, so that the seed alone decides the sequence.
        pick, length, overlap = self._chance.random(), self._chance.uniform(0.3, 2), self._chance.random()
        seconds = length * self._lease_seconds
        if target in self._servers:
            since = _disturb_server(self._servers[target], fault, seconds)
        else:
            since = self._disturb_process(target, fault, seconds, pick)
        if overlap < OVERLAP_CHANCE or target == "flower":
            return
        waiting = under_way.copy()

        def have_moved() -> bool:
            waiting.intersection_update(under_way)
            waiting.difference_update([order for order in waiting if self._has_moved(order, since)])
            return not waiting and self._stack.http.get("/readyz").is_success

        _wait_for(have_moved)
        self.recoveries[f"{fault} {target}"].append(time.time() - since)

    def _has_moved(self, order: int, since: float) -> bool:
        return any(one.at > since or one.step == "model:2" for one in self._ledger.calls.get(order, ()))

    def _disturb_process(self, target: str, fault: str, seconds: float, pick: float) -> float:
        """Gives the time of the fault, or for a frozen API that of its thaw."""
        names = [name for name in self._workers if fault == "freeze" or name != STEADY_WORKER]
        name = names[int(pick * len(names))]
        process = self._workers[name] if target == "worker" else getattr(self._stack, target)
        if target == "worker" and name != STEADY_WORKER:  # one that is still starting has no jobs to lose
            _wait_for(lambda: " agents, on " in process.log or not process.alive)
        began = time.time()
        if fault == "freeze":
            process.freeze()
            time.sleep(seconds)
            process.thaw()
            if target == "worker":
                self._ledger.freezes.append((name, began, time.time()))
            return began if target == "worker" else time.time()
        self._died_unasked += not process.alive
        (process.kill if fault == "kill" else process.terminate)()
        if target == "worker":
            del self._workers[name]
            self._start_worker()
        else:
            getattr(self._stack, f"start_{target}")()
        return began


def _disturb_server(server: Any, fault: str, seconds: float) -> float:
    """Gives the time at which it was back."""
    if fault == "flush":
        server.flush()
    else:
        {"kill": server.kill, "freeze": server.freeze, "restart": server.stop}[fault]()
        time.sleep(seconds)
        (server.thaw if fault == "freeze" else server.start)()
    return time.time()


def _wait_for(check: Callable[[], bool]) -> None:
    """Giving up is no error here: the counts at the end say what went wrong."""
    with suppress(AssertionError):
        harness.eventually(check, RECOVERY_LIMIT_SECONDS, interval=0.1)

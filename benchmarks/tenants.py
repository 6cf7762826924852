"""Fair shares, on PostgreSQL with three workers: a newcomer's wait, shares by weight, and many tenants' cost.

uv run --group ci benchmarks/tenants.py [newcomer] [weights] [cost]
"""

import asyncio
import statistics
import sys
import time
from bisect import bisect
from collections import Counter
from datetime import datetime
from functools import partial
from typing import Any

from workload import CONFIG, cpu_seconds, harness, standard_script, submit_all

from taskhand._core.messaging import broker
from taskhand._core.settings import Settings
from taskhand._store import Store
from taskhand._store.jobs import submission
from taskhand._store.records.agents.catalog import Catalog
from taskhand.testing import Reply, Request, ScriptedModel, say

WORKERS, SLOTS = 3, 20
CALLS_PER_MINUTE = 1200
SECONDS = {"quick": 0.5, "slow": 2.0, "limited": 0.2}
"""By agent, how long its one model call takes."""


class Bench:
    def __init__(self, postgres: Any, redis: Any) -> None:
        self.postgres, self.redis = postgres, redis
        self.callers: list[str] = []
        """The tenant of each call, in the order in which the model server got them."""
        self.called_at: list[float] = []
        config = CONFIG | {f"agents/{name}.md": f"---\nmodel: {name}\n---\nAnswer." for name in SECONDS}
        entries = "".join(f"[models.{name}]\n" for name in SECONDS)
        config["taskhand.toml"] = f"{entries}requests_per_minute = {CALLS_PER_MINUTE}\n"
        model = ScriptedModel(self._script, record=False)
        self.stack = harness.Stack(config, model, database_url=postgres.new_database(), redis=redis)

    def _script(self, request: Request) -> Reply:
        if request.model not in SECONDS:
            return standard_script(request)
        self.called_at.append(time.time())
        self.callers.append(request.user_text)
        return say("Done.").delayed(SECONDS[request.model])

    def sql(self, query: str) -> Any:
        return self.postgres.query(query, url=self.stack.database_url)

    def tenant(self, name: str, weight: float = 1) -> str:
        self.stack.http.put(f"/v1/tenants/{name}", json={"weight": weight}).raise_for_status()
        return name

    def queue_up(self, tenant: str, agent: str, count: int) -> None:
        """As the API does it, messages and all, less the HTTP."""

        async def submit() -> None:
            bells = broker.Broker(broker.connect(self.redis.url))
            store = Store(Settings(database_url=self.stack.database_url), bells.send)
            spec = await Catalog(store).current(agent)
            jobs = (submission.NewJob(spec=spec, tenant=tenant, input=tenant) for _ in range(count))
            await asyncio.gather(*(store.write(partial(submission.submit, new=new)) for new in jobs))
            await store.close()
            await bells.close()

        asyncio.run(submit())

    def clear(self) -> None:
        ended = "status = 'cancelled', finished_at = created_at, waiting_on = NULL, due_at = NULL"
        unfinished = "SELECT id FROM job WHERE status IN ('queued', 'running')"
        while self.sql(f"{unfinished} LIMIT 1"):
            free = f"{unfinished} AND status = 'queued' FOR UPDATE SKIP LOCKED"
            self.sql(f"UPDATE job SET {ended} WHERE id IN ({free}) RETURNING 1")
            self.redis.flush()
            time.sleep(0.5)


def newcomer(bench: Bench, backlog: int = 20_000) -> None:
    """The first newcomer finds all the backlog's messages on Redis."""
    for agent in ("quick", "limited"):
        bench.queue_up(bench.tenant("crowd"), agent, backlog + 1000)
        [(queued,)] = bench.sql("SELECT count(*) FROM job WHERE status = 'queued'")
        waits, passed = [], []
        for number in range(8):
            name = bench.tenant(f"newcomer-{number}")
            job = bench.stack.submit(agent, name, headers={"Taskhand-Tenant": name})
            job = bench.stack.wait(job, "succeeded")
            started, created = (datetime.fromisoformat(job[key]) for key in ("started_at", "created_at"))
            waits.append(f"{(started - created).total_seconds():.2f}")
            own = len(bench.callers) - 1 - bench.callers[::-1].index(name)
            passed.append([own - bisect(bench.called_at, at.timestamp()) for at in (created, started)])
        print(f"newcomer, {agent}: behind {queued:,} jobs, started after {', '.join(waits)} s")
        if agent == "limited":
            print(f"newcomer, {agent}: other calls before its own, since its submit and its start: {passed}")
        bench.clear()


def weights(bench: Bench, seconds: int = 12) -> None:
    """The lighter tenant's jobs are there first."""
    for heavy, light in (("quick", "quick"), ("quick", "slow"), ("limited", "limited")):
        count = 700 if heavy == "limited" else 2500
        bench.queue_up(bench.tenant("light"), light, count)
        bench.queue_up(bench.tenant("heavy", 3), heavy, count)
        time.sleep(3)
        began, calls, held, samples = time.monotonic(), len(bench.callers), Counter[str](), 0
        while time.monotonic() - began < seconds:
            held.update(
                dict(bench.sql("SELECT tenant, count(*) FROM job WHERE status = 'running' GROUP BY 1"))
            )
            samples += 1
            time.sleep(0.2)
        if heavy == "limited":
            what, shares = "calls", Counter(bench.callers[calls:])
            used = shares.total() / (time.monotonic() - began) / (CALLS_PER_MINUTE / 60)
        else:
            what, shares, used = "slots", held, held.total() / samples / (WORKERS * SLOTS)
        ratio = shares["heavy"] / shares["light"]
        print(f"weights, {heavy} against {light}: {what} {ratio:.2f} to 1, {used:.0%} in use")
        bench.clear()


def cost(bench: Bench, tenants: int = 1000, rounds: int = 5) -> None:
    """CPU for each standard job in the API, the workers, PostgreSQL and Redis, in rounds that alternate."""
    stack = bench.stack
    many = [bench.tenant(f"tenant-{number}") for number in range(tenants)]
    [(server,)] = bench.sql("SELECT pg_read_file('postmaster.pid')")
    pids = [process.pid for process in (stack.api, *stack.workers)]
    pids += [int(server.split()[0]), bench.redis.client().info()["process_id"]]

    def milliseconds(names: list[str]) -> float:
        before = cpu_seconds(pids)
        ids = submit_all(stack.url, [{"agent": "adder", "input": str(n)} for n in range(tenants)], names)
        while bench.sql("SELECT 1 FROM job WHERE status IN ('queued', 'running') LIMIT 1"):
            time.sleep(0.5)
        used = cpu_seconds(pids) - before
        assert bench.sql(f"SELECT DISTINCT status FROM job WHERE id >= '{min(ids)}'") == [("succeeded",)]
        return 1000 * used / tenants

    milliseconds(many)  # to warm up
    pairs = [(milliseconds([]), milliseconds(many)) for _ in range(rounds)]
    shown = ", ".join(f"{one:.1f} and {all:.1f}" for one, all in pairs)
    ratio = statistics.median(all / one for one, all in pairs)
    print(f"cost: one tenant and {tenants:,}, ms a job: {shown}; median ratio {ratio:.2f}")


MEASURES = {"newcomer": newcomer, "weights": weights, "cost": cost}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - MEASURES.keys():
        sys.exit(f"Unknown measure {unknown.pop()}. Choose from: {', '.join(MEASURES)}.")
    with harness.PostgresServer(fsync=True) as postgres, harness.RedisServer(real=True) as redis:
        bench = Bench(postgres, redis)
        with bench.stack as stack:
            stack.start_api()
            for _ in range(WORKERS):
                stack.start_worker(concurrency=SLOTS)
            stack.wait_ready()
            for wanted in sys.argv[1:] or MEASURES:
                MEASURES[wanted](bench)

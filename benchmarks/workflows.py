"""What workflows cost: beside DBOS, as they grow long, and while they sleep. Times are CPU times.

uv run --all-groups benchmarks/workflows.py [dbos] [steps] [waits] [rounds] [sleepers]
"""

import itertools
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import psycopg
from compare import SETTLE_SECONDS, Peer, check, install_peers
from workload import cpu_seconds, harness, submit_all

from taskhand._store.db.tables import metadata
from taskhand.testing import Reply, Request, ScriptedModel, call, say

COPY_ID = "'00000000-' || lpad(n::text, 27, '0')"

CONFIG = {
    "agents/flows.py": """
        from taskhand import Context, workflow

        def add(a: int, b: int) -> int:
            return a + b

        @workflow
        async def ten_steps(ctx: Context, text: str) -> str:
            total = int(text)
            for number in range(10):
                total = await ctx.step(add, total, number)
            return str(total)

        @workflow(timeout_seconds=3600)
        async def steps(ctx: Context, count: int) -> int:
            total = 0
            for number in range(count):
                total = await ctx.step(add, total, number)
            await ctx.wait_for("go")
            return total

        @workflow
        async def waits(ctx: Context, count: int) -> list[int]:
            await ctx.wait_for("go")
            return [await ctx.wait_for("n") for _ in range(count)]

        @workflow
        async def foreign(ctx: Context, count: int) -> str:
            from pydantic_ai import Agent, UsageLimits
            from pydantic_ai.models.openai import OpenAIChatModel
            from pydantic_ai.providers.openai import OpenAIProvider

            model = OpenAIChatModel("default", provider=OpenAIProvider(openai_client=ctx.openai()))
            agent = Agent(model, tools=[ctx.durable(add)])
            return (await agent.run(str(count), usage_limits=UsageLimits(request_limit=None))).output

        @workflow
        async def sleeper(ctx: Context):
            await ctx.sleep(86400)
        """
}
JOB_TABLES = ("step", "event", "message", "wait", "signal")


def add_until_done(request: Request) -> Reply:
    done = sum(message["role"] == "tool" for message in request.messages)
    return call("add", a=done, b=1) if done < int(request.user_text) else say(str(done))


class Bench:
    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.postgres = cleanup.enter_context(harness.PostgresServer(fsync=True, max_connections=200))
        self.url, redis = self.postgres.new_database(), cleanup.enter_context(harness.RedisServer(real=True))
        stack = harness.Stack(CONFIG, ScriptedModel(add_until_done), database_url=self.url, redis=redis)
        self.stack = cleanup.enter_context(stack).start()
        self.pids = [self.stack.api.pid, self.stack.workers[0].pid]
        self.database = self.connect(self.url)

    def connect(self, url: str) -> Any:
        return self.cleanup.enter_context(psycopg.connect(url, autocommit=True))

    @contextmanager
    def meter(self, pids: list[int], count: int) -> Iterator[list[float]]:
        """Afterwards, the milliseconds for each of `count`: of those processes, and of PostgreSQL."""
        meters, taken = (pids, [self.postgres.pid]), []
        before = [cpu_seconds(each) for each in meters]
        yield taken
        taken += [(cpu_seconds(each) - was) * 1000 / count for each, was in zip(meters, before, strict=True)]

    def signal(self, job_id: str, name: str, data: Any = 0) -> None:
        self.stack.post(f"/v1/jobs/{job_id}/signals/{name}", data)

    def until(self, query: str, *values: Any, database: Any = None, interval: float = 0.2) -> None:
        while not (database or self.database).execute(query, values).fetchone()[0]:
            time.sleep(interval)

    def stored_bytes(self, job_id: str) -> int:
        size = "SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM {} t WHERE job_id = %s"
        return sum(self.database.execute(size.format(name), (job_id,)).fetchone()[0] for name in JOB_TABLES)


def dbos(bench: Bench, jobs: int = 300, rounds: int = 5) -> None:
    url, numbers = bench.postgres.new_database(), itertools.count()
    peer, theirs = (
        Peer(bench.cleanup, install_peers(), "dbos_steps", {"DATABASE_URL": url}),
        bench.connect(url),
    )
    figures = defaultdict(list)
    for _, name in itertools.product(range(1 + rounds), ("taskhand", "DBOS")):
        texts = [str(next(numbers)) for _ in range(jobs)]
        with bench.meter(peer.pids if name == "DBOS" else bench.pids, jobs) as taken:
            if name == "DBOS":
                peer.submit(texts)
                unfinished = "SELECT count(*) = 0 FROM dbos.workflow_status WHERE status != 'SUCCESS'"
                bench.until(unfinished, database=theirs)
            else:
                ids = submit_all(bench.stack.url, [{"agent": "ten_steps", "input": text} for text in texts])
                bench.until("SELECT count(*) = 0 FROM job WHERE finished_at IS NULL AND id = ANY(%s)", ids)
            time.sleep(SETTLE_SECONDS)
        answers = peer.answers(texts) if name == "DBOS" else [bench.stack.job(id)["output"] for id in ids]
        check(name, answers == [str(int(text) + 45) for text in texts], "an answer is wrong")
        figures[name].append(taken)
    for name, (_, *measured) in figures.items():  # the first round warms up
        own, database = zip(*measured, strict=True)
        print(f"ten steps: {name} {spread(own)} ms a job, PostgreSQL {spread(database)}")
    ratios = [its[0] / ours[0] for ours, its in zip(*figures.values(), strict=True)]
    print(f"ten steps: DBOS takes {spread(ratios[1:])} times taskhand's")


def spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.1f} ({min(values):.1f}-{max(values):.1f})"


def steps(bench: Bench) -> None:
    for count in (1000, 10_000):
        with bench.meter(bench.pids, count) as first:
            job_id = bench.stack.submit("steps", count)["id"]
            bench.until("SELECT status NOT IN ('queued', 'running') FROM job WHERE id = %s", job_id)
        with bench.meter(bench.pids, count) as replay:
            bench.signal(job_id, "go")
            check("steps", bench.stack.wait(job_id)["output"] == sum(range(count)), "the answer is wrong")
        print(
            f"{count} steps, each: {first[0]:.2f} ms, PostgreSQL {first[1]:.2f}, "
            f"{bench.stored_bytes(job_id) / count:.0f} bytes; {replay[0]:.3f} ms in a replay"
        )


def waits(bench: Bench) -> None:
    is_open = "SELECT count(*) FROM wait WHERE job_id = %s AND name = %s AND status = 'open'"
    for is_early, count in itertools.product((True, False), (100, 1000)):
        with bench.meter(bench.pids, count) as taken:
            job_id = bench.stack.submit("waits", count)["id"]
            bench.until(is_open, job_id, "go", interval=0.01)
            if not is_early:
                bench.signal(job_id, "go")
            for number in range(count):
                if not is_early:
                    bench.until(is_open, job_id, "n", interval=0.01)
                bench.signal(job_id, "n", number)
            if is_early:
                bench.signal(job_id, "go")
            job = bench.stack.wait(job_id, timeout=300)
        check("waits", job["output"] == [*range(count)], "a signal is lost or doubled")
        print(
            f"{count} waits, signals {'early' if is_early else 'once it waits'}, each: {taken[0]:.2f} ms, "
            f"PostgreSQL {taken[1]:.2f}, {bench.stored_bytes(job_id) / count:.0f} bytes"
        )


def rounds(bench: Bench) -> None:
    for count in (20, 200):
        job = bench.stack.wait(bench.stack.submit("foreign", count), timeout=300)
        check("rounds", job["output"] == str(count), "the answer is wrong")
        print(f"{count} rounds of pydantic-ai, each: {bench.stored_bytes(job['id']) / count:.0f} bytes")


def sleepers(bench: Bench, count: int = 100_000, seconds: int = 30) -> None:
    """One job that really sleeps is copied, with its conversation, its steps and its wait."""
    job_id = bench.stack.wait(bench.stack.submit("sleeper"), "waiting")["id"]
    for name, column in (("conversation", "id"), ("job", "id"), ("step", "job_id"), ("wait", "job_id")):
        names = [f'"{each.name}"' for each in metadata.tables[name].c]
        copied = [COPY_ID if each in ('"id"', '"job_id"', '"conversation_id"') else each for each in names]
        source = f"generate_series(1, {count}) n, {name} WHERE {column} = %s"
        copy = f"INSERT INTO {name} ({', '.join(names)}) SELECT {', '.join(copied)} FROM {source}"
        bench.database.execute(copy, (job_id,))
    bench.database.execute("VACUUM ANALYZE")
    bench.database.execute("CHECKPOINT")
    with bench.meter(bench.pids[1:], 1000 * seconds) as share:
        time.sleep(seconds)
    [asleep] = bench.database.execute("SELECT count(*) FROM job WHERE waiting_on = 'sleep'").fetchone()
    check("sleepers", asleep > count, "some have woken")
    print(f"{count} asleep: the worker takes {share[0]:.2%} of a core, PostgreSQL {share[1]:.2%}")


MEASURES = {measure.__name__: measure for measure in (dbos, steps, waits, rounds, sleepers)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - MEASURES.keys():
        sys.exit(f"Unknown measure {unknown.pop()}. Choose from: {', '.join(MEASURES)}.")
    with ExitStack() as cleanup:
        bench = Bench(cleanup)
        for wanted in sys.argv[1:] or MEASURES:
            MEASURES[wanted](bench)

"""What submit, claim, list and the reaper cost with many finished jobs stored, against few.

uv run --group ci benchmarks/big_database.py [STORED_JOBS]
"""

import asyncio
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable
from functools import partial
from typing import Any, TypeVar

from workload import harness

from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._store import Store, migrate
from taskhand._store.db.tables import metadata
from taskhand._store.jobs import lifecycle, reading, recovery, runs, submission
from taskhand._store.reports import stats

T = TypeVar("T")

FEW = 10_000
SAMPLES = 200
SPEC = AgentSpec(name="adder")
# Ids begin with their time, so these sort before any new one.
OLD_ID = "'00000000-' || lpad(n::text, 27, '0')"


async def one_job(store: Store, taken: dict[str, list[float]]) -> str:
    async def timed(name: str, work: Awaitable[T]) -> T:
        began = time.perf_counter()
        result = await work
        taken[name].append((time.perf_counter() - began) * 1000)
        return result

    new = submission.NewJob(spec=SPEC, input="Add one and two.")
    await timed("submit", store.write(partial(submission.submit, new=new)))
    await timed("reaper", store.read(recovery.survey, store.dialect, ["default"]))
    claim = await timed(
        "claim", store.write(partial(runs.claim, job_id=new.id, worker_id="w"), job_id=new.id)
    )
    assert isinstance(claim, runs.Claim)
    await store.write(lambda tx: lifecycle.succeed(tx, tx.job(new.id), "Three."), job_id=new.id)
    filters = {"list": {}, "list by agent": {"agent": "adder"}, "list failed": {"status": "failed"}}
    for name, equal in filters.items():
        await timed(
            name,
            store.read(reading.page, store.dialect, reading.JobFilter(equal=equal), before=None, limit=100),
        )
    await timed("dashboard overview", store.read(stats.read, store.dialect, "30d", None))
    return new.id


def multiply(postgres: Any, url: str, job_id: str, copies: int) -> None:
    """Copy a finished job, with its conversation and its three events. One in fifty is a failure."""
    for table in ("conversation", "job", "event"):
        values = dict.fromkeys(("id", "job_id", "conversation_id"), OLD_ID)
        values["status"] = "CASE WHEN mod(n, 50) = 0 THEN 'failed' ELSE status END"
        values["finished_at"] = f"finished_at - {copies} + n"
        columns = ", ".join(
            values.get(column.name, f'"{column.name}"') for column in metadata.tables[table].c
        )
        names = ", ".join(f'"{column.name}"' for column in metadata.tables[table].c)
        source = (
            f"generate_series(1, {copies}) n, {table} WHERE {'job_id' if table == 'event' else 'id'} = %s"
        )
        postgres.query(f"INSERT INTO {table} ({names}) SELECT {columns} FROM {source}", (job_id,), url)
    postgres.query("VACUUM ANALYZE", url=url)
    postgres.query("CHECKPOINT", url=url)


async def main(many: int) -> None:
    with harness.PostgresServer(fsync=True, max_wal_size="4GB") as postgres:
        stores = {}
        for size in (FEW, many):
            url = postgres.new_database()
            migrate(Settings(database_url=url))
            stores[size] = Store(Settings(database_url=url), lambda _: None)
            # The writer's connection stays open, so it keeps the plans that it made for empty tables.
            samples = [await one_job(stores[size], defaultdict(list)) for _ in range(10)]
            multiply(postgres, url, samples[0], size)
        taken: dict[int, dict[str, list[float]]] = {size: defaultdict(list) for size in stores}
        for _ in range(SAMPLES):
            for size, store in stores.items():
                await one_job(store, taken[size])
        for store in stores.values():
            await store.close()
    print(f"| Median, ms | {FEW:,} jobs | {many:,} jobs | Ratio |\n|---|---|---|---|")
    for name in taken[FEW]:
        few, big = (statistics.median(taken[size][name]) for size in stores)
        print(f"| {name} | {few:.2f} | {big:.2f} | {big / few:.2f} |")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000))

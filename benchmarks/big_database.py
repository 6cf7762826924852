"""What each operation costs with many finished jobs stored, against few; and how fast retention deletes.

    uv run --group ci benchmarks/big_database.py [STORED_JOBS ...]

The jobs are copies, made in SQL, of a standard job that really ran, spread over ten days and a hundred
tenants. Only those that retention deletes have steps, messages and events. A rare value is on 120 of the
oldest jobs, so a search that begins with the newest and has no index reads them all.
It gives the CPU time of this process and of PostgreSQL, which other work on the machine hardly changes. It
needs Linux.
"""

import asyncio
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from workload import CONFIG, cpu_seconds, harness, standard_script

from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec, version_of
from taskhand._store import Store
from taskhand._store.db import scope
from taskhand._store.db.tables import metadata
from taskhand._store.jobs import lifecycle, reading, recovery, runs, submission
from taskhand._store.reports import retention, stats
from taskhand.testing import ScriptedModel

FEW = 3000
RARE = 120
SAMPLES = 20
SPAN_SECONDS = 10 * 86400
SPEC = AgentSpec(name="adder")
RARE_HASH = "ab" * 16


def rarely(group: int, value: str, otherwise: str) -> str:
    return f"CASE WHEN n / {RARE} = {group} THEN {value} ELSE {otherwise} END"


def fill(postgres: Any, url: str, job_id: str, copies: int, now: float) -> None:
    """Half of the jobs are the default tenant's, one in fifty has failed, and one in four has metadata."""
    tenant = rarely(1, "'rare'", "CASE WHEN mod(n, 2) = 0 THEN 'default' ELSE 'tenant-' || mod(n, 200) END")
    digits = "lpad(to_hex((at * 1000)::bigint), 12, '0') || '7' || left(md5(n::text), 19)"
    numbered = f"""
        CREATE TABLE copies AS SELECT n, at, owner, copy_id,
            CASE WHEN owner = 'default' THEN '' ELSE owner || chr(31) END || copy_id AS copy_conversation
        FROM generate_series(0, {copies - 1}) n,
            LATERAL (SELECT {now - SPAN_SECONDS} + n::float8 * {SPAN_SECONDS / copies} AS at) moment,
            LATERAL (SELECT {tenant} AS owner, ({digits})::uuid::text AS copy_id) names"""
    postgres.query(numbered, url=url)
    fails = f"(mod(n, 50) = 0 OR n / {RARE} = 2)"
    labels = "json_build_object('source', 'shop', 'ticket', n)"
    values = {
        "job_id": "copy_id",
        "conversation_id": "copy_conversation",
        "created_at": "at",
        "finished_at": "at + 1",
    }
    of_job = {
        "id": "copy_id",
        "tenant": "owner",
        "status": f"CASE WHEN {fails} THEN 'failed' ELSE {rarely(3, repr('cancelled'), 'status')} END",
        "error_code": rarely(2, "'rare'", f"CASE WHEN {fails} THEN 'common' END"),
        "agent": rarely(4, "'rare'", "agent"),
        "spec_hash": rarely(5, repr(RARE_HASH), "spec_hash"),
        "schedule": rarely(6, "'rare'", "NULL"),
        "batch_id": rarely(7, "'rare'", "NULL"),
        "conversation_id": rarely(8, "'rare'", "copy_conversation"),
        "parent_id": rarely(9, "'rare'", "NULL"),
        "meta": rarely(
            10, """'{"source": "rare"}'""", f"CASE WHEN mod(n, 4) = 0 THEN {labels} ELSE meta END"
        ),
    }
    for table in (metadata.tables["conversation"], *retention.BY_JOB, *retention.BY_CONVERSATION):
        own = {"job": of_job, "conversation": {"id": "copy_conversation"}}.get(table.name, {})
        columns = ", ".join((values | own).get(one.name, f'"{one.name}"') for one in table.c)
        names = ", ".join(f'"{one.name}"' for one in table.c)
        key = next(name for name in ("job_id", "conversation_id", "id") if name in table.c)
        source = f"copies, {table.name} WHERE {key} = '{job_id}' AND n < {copies if own else FEW}"
        postgres.query(f"INSERT INTO {table.name} ({names}) SELECT {columns} FROM {source}", url=url)
    postgres.query("UPDATE endings_mark SET summed_through = 0", url=url)
    postgres.query("VACUUM ANALYZE", url=url)


def lists(now: float, short_id: str, version: str) -> dict[str, tuple[str | None, dict[str, Any]]]:
    """Each with the tenant that asks, and its filter."""
    by_column = ("agent", "error_code", "schedule", "batch_id", "conversation_id", "parent_id")
    return {
        "list": (None, {}),
        "list of a large tenant": ("default", {}),
        "list of a rare tenant": ("rare", {}),
        "list of a large tenant's failed": ("default", {"equal": {"status": "failed"}}),
        "list of a rare tenant's succeeded": ("rare", {"equal": {"status": "succeeded"}}),
        "list by a rare status": (None, {"equal": {"status": "cancelled"}}),
        "list by a common agent": (None, {"equal": {"agent": "adder"}}),
        **{f"list by a rare {name}": (None, {"equal": {name: "rare"}}) for name in by_column},
        "list by a common version": (None, {"equal": {"agent": "adder"}, "version": version}),
        "list by a rare version": (None, {"equal": {"agent": "adder"}, "version": version_of(RARE_HASH)}),
        "list by common metadata": (None, {"metadata": {"source": "shop"}}),
        "list by rare metadata": (None, {"metadata": {"source": "rare"}}),
        "list by unique metadata": ("default", {"metadata": {"ticket": "4"}}),
        "list by short id": (None, {"short_id": short_id}),
        "list of conversations": (None, {"equal": {"agent": "adder"}, "turns": "last"}),
        "list created after": (None, {"created_after": now - 86400}),
        "list created before": (None, {"created_before": now - SPAN_SECONDS + 86400}),
        "list finished after": (None, {"finished_after": now - 86400}),
    }


async def one_round(
    store: Store, postgres: Any, wanted: dict[str, Any], taken: dict[str, list[float]]
) -> None:
    def in_postgres() -> dict[int, int]:
        """Nanoseconds by process: psutil counts in hundredths of a second."""
        spent = {}
        for pid in backends:
            with suppress(OSError):
                spent[pid] = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
        return spent

    async def timed(name: str, work: Callable[[], Awaitable[Any]], tenant: str | None = None) -> Any:
        token, before, began = scope.TENANT.set(tenant), in_postgres(), time.process_time()
        result = await work()
        own = time.process_time() - began
        await asyncio.sleep(0.002)  # the count is only brought up to date when a process stops running
        taken[name].append(own * 1000 + sum(ns - before[pid] for pid, ns in in_postgres().items()) / 1e6)
        scope.TENANT.reset(token)
        return result

    clients = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'"
    backends = [pid for (pid,) in postgres.query(clients)]
    new = submission.NewJob(spec=SPEC, input="Add one and two.")
    await timed("submit", partial(store.write, partial(submission.submit, new=new)))
    await timed("the reaper's pass", partial(store.read, recovery.survey, store.dialect, ["default"]))
    claim = partial(runs.claim, job_id=new.id, worker_id="w")
    assert isinstance(await timed("claim", partial(store.write, claim, job_id=new.id)), runs.Claim)
    await store.write(lambda tx: lifecycle.succeed(tx, tx.job(new.id), "Three."), job_id=new.id)
    for name, (tenant, fields) in wanted.items():
        read = partial(reading.page, dialect=store.dialect, wanted=reading.JobFilter(**fields))
        found, _ = await timed(name, partial(store.read, read, before=None, limit=100), tenant)
        assert found, f"The {name} is empty."
    for period in ("1h", "24h", "30d"):
        for whose, tenant in (("", None), (", of a small tenant", "tenant-1"), (", of a large", "default")):
            read_stats = partial(store.read, stats.read, store.dialect, period, None)
            await timed(f"Overview of {period}{whose}", read_stats, tenant)


async def prune(store: Store, postgres: Any, size: int, now: float) -> None:
    age = time.time() - (now - SPAN_SECONDS + (FEW - 1) * SPAN_SECONDS / size)
    began, cpu = time.monotonic(), (time.process_time(), cpu_seconds([postgres.pid]))
    jobs = (await retention.prune(store, age)).jobs
    own, theirs = time.process_time() - cpu[0], cpu_seconds([postgres.pid]) - cpu[1]
    print(
        f"retention, of {size:,}: {jobs:,} jobs at {jobs / (time.monotonic() - began):,.0f} a second; "
        f"{own / jobs * 1000:.2f} ms of CPU each, and {theirs / jobs * 1000:.2f} in PostgreSQL"
    )


async def compare(postgres: Any, urls: dict[int, str], version: str, now: float) -> None:
    stores = {size: Store(Settings(database_url=url), lambda _: None) for size, url in urls.items()}
    taken: dict[int, dict[str, list[float]]] = {size: defaultdict(list) for size in stores}
    oldest = "SELECT right(min(id), 8) FROM job"
    wanted = {size: lists(now, postgres.query(oldest, url=url)[0][0], version) for size, url in urls.items()}
    for size, store in stores.items():
        began = time.monotonic()
        while await store.read(stats.sum_endings, store.dialect):  # as workers would have, meanwhile
            pass
        print(f"summing {size:,} jobs for tenants' overviews: {time.monotonic() - began:.1f} s")
        postgres.query("VACUUM ANALYZE endings", url=urls[size])
    for _ in range(SAMPLES):
        for size, store in stores.items():
            await one_round(store, postgres, wanted[size], taken[size])
    print(f"| Median, ms of CPU | {' | '.join(f'{size:,} jobs' for size in stores)} | Ratio |")
    print("|---" * (len(stores) + 2) + "|")
    for name in taken[FEW]:
        times = [statistics.median(each[name]) for each in taken.values()]
        print(f"| {name} | {' | '.join(f'{ms:.1f}' for ms in times)} | {times[-1] / times[0]:.1f} |")
    for size, store in stores.items():
        await prune(store, postgres, size, now)
        await store.close()


def main(sizes: list[int]) -> None:
    with harness.PostgresServer(max_wal_size="8GB", shared_buffers="1GB", max_parallel_workers=0) as postgres:
        template, now, urls = postgres.new_database(), time.time(), {}
        with harness.Stack(CONFIG, ScriptedModel(standard_script), database_url=template) as stack:
            job = stack.start().run("adder", "1")
        server, _, name = template.rpartition("/")
        for size in sorted({FEW, *sizes}):
            harness.eventually(
                lambda size=size: not postgres.query(f"CREATE DATABASE jobs_{size} TEMPLATE {name}")
            )
            urls[size] = f"{server}/jobs_{size}"
            fill(postgres, urls[size], job["id"], size, now)
        asyncio.run(compare(postgres, urls, job["agent_version"], now))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [100_000, 1_000_000])

"""How much one worker holds, how workers add up, what a long job stores, and what idling and starting cost.

uv run --group ci benchmarks/capacity.py [MEASURE ...]
"""

import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

import httpx2
import psutil
from workload import CONFIG, cpu_seconds, harness, standard_script, submit_all

from taskhand._launch.resources import raise_open_file_limit
from taskhand._store.db.tables import metadata
from taskhand.testing import Gate, Reply, Request, ScriptedModel, call, say

SLOTS = 20


def bodies(count: int) -> list[dict[str, Any]]:
    return [{"agent": "adder", "input": str(number)} for number in range(count)]


def finished(stack: Any, ids: list[str]) -> list[dict[str, Any]]:
    jobs = [stack.wait(job_id, timeout=300) for job_id in reversed(ids)]
    assert {job["status"] for job in jobs} == {"succeeded"}
    return jobs


def seconds(job: dict[str, Any], field: str) -> float:
    return datetime.fromisoformat(job[field]).timestamp()


def in_flight(postgres: Any, jobs: int) -> None:
    """Every job is mid-answer at once, and gets a chunk a second for over two leases."""
    gate = Gate()
    reply = say("word " * 40).chunked(5, delay_seconds=1).held(gate, after=1)
    model = ScriptedModel(lambda _: reply, record=False)
    url = postgres.new_database()

    def query(sql: str) -> Any:
        return postgres.query(sql, url=url)[0][0]

    with harness.Stack(CONFIG, model, database_url=url) as stack:
        stack.start_api()
        worker = psutil.Process(stack.start_worker(concurrency=jobs).pid)
        stack.wait_ready()
        submit_all(stack.url, bodies(jobs))
        gate.wait(jobs, timeout_seconds=300)
        gate.release()
        cpu, began, peak, least_left = cpu_seconds([worker.pid]), time.monotonic(), 0, float("inf")
        calls, share = model.calls, None
        while query("SELECT count(*) FROM job WHERE finished_at IS NULL"):
            peak = max(peak, worker.memory_info().rss)
            least_left = min(least_left, query("SELECT expires_at - extract(epoch FROM now()) FROM worker"))
            if share is None and time.monotonic() - began > 35:
                share = (cpu_seconds([worker.pid]) - cpu) / (time.monotonic() - began)
            time.sleep(0.5)
        assert query("SELECT count(*) FROM job WHERE status = 'succeeded'") == calls == model.calls == jobs
        crashes = query("SELECT sum(crashes) FROM job")
    print(
        f"in flight: {jobs:,} streams, {peak / 1e6:.0f} MB at most, {share:.0%} of a core, "
        f"{crashes} leases lost; the lease always had {least_left:.1f} s left"
    )


def scale_out(postgres: Any, waves: int = 5) -> None:
    """The standard job against a model that takes a second a call."""
    model = ScriptedModel(lambda request: standard_script(request).delayed(1), record=False)
    with harness.Stack(CONFIG, model, database_url=postgres.new_database()) as stack:
        stack.start_api()
        rates = {}
        for workers in (1, 2, 4):
            while len(stack.workers) < workers:
                stack.start_worker(concurrency=SLOTS)
            stack.wait_ready()
            finished(stack, submit_all(stack.url, bodies(SLOTS * workers)))  # to warm up
            jobs = finished(stack, submit_all(stack.url, bodies(SLOTS * workers * waves)))
            took = max(seconds(job, "finished_at") for job in jobs) - min(
                seconds(job, "created_at") for job in jobs
            )
            rates[workers] = len(jobs) / took
            print(
                f"scale-out: {workers} workers, {rates[workers]:.1f} jobs/s, "
                f"{rates[workers] / rates[1] / workers:.0%} of linear"
            )
        ids = submit_all(stack.url, bodies(SLOTS * 5 * waves))
        stack.start_worker(concurrency=SLOTS)
        stack.wait_ready()
        newest = max(stack.list("/v1/workers"), key=lambda worker: worker["started_at"])
        jobs = finished(stack, ids)
        starts = sorted(seconds(job, "started_at") for job in jobs if job["worker"] == newest["id"])
        full = starts[SLOTS - 1] - seconds(newest, "started_at")
        shares = sorted(Counter(job["worker"] for job in jobs).values())
        print(f"scale-out: a fifth worker had all its slots busy {full:.2f} s after joining; shares {shares}")


def long_jobs(postgres: Any) -> None:
    def script(request: Request) -> Reply:
        return call("add", a=1, b=1) if request.round < int(request.user_text) - 1 else say("Done.")

    config = CONFIG | {"agents/long.md": "---\ntools: [add]\nmax_steps: 200\n---\nKeep adding."}
    url = postgres.new_database()
    with harness.Stack(config, ScriptedModel(script, record=False), database_url=url) as stack:
        stack.start()
        for rounds in (20, 200):
            [job] = finished(stack, [stack.submit("long", str(rounds))["id"]])
            size = "SELECT sum(pg_column_size(t.*)) FROM {} t WHERE job_id = %s"
            tables = ("step", "message", "event")
            stored = sum(postgres.query(size.format(table), (job["id"],), url)[0][0] for table in tables)
            print(f"long jobs: {rounds} rounds, {stored / rounds:.0f} bytes a round")


def turns(postgres: Any, rounds: int = 5, each: int = 20) -> None:
    """The turns around the 10th, the 100th and the 1,000th, measured by turns.

    Beside them are 10th turns with as long a history, which was loaded and not talked.
    """
    said, url = "Please tell me more about that, in a sentence or two. " * 2, postgres.new_database()
    model, count = ScriptedModel(lambda _: say(said * 2), record=False), rounds * each

    def talk(conversation: str) -> None:
        body = {"agent": "talker", "input": said, "conversation_id": conversation}
        job = stack.post("/v1/jobs?wait=60", body)
        assert job["status"] == "succeeded", job["error"]

    def begin(name: str, turns: int) -> str:
        for _ in range(turns):
            talk(name)
        return name

    def early(history: list[dict[str, str]]) -> list[str]:
        """Turns 6 to 15 of many conversations."""
        names = [str(uuid.uuid4()) for _ in range(count // 10)]
        for name in names:
            stack.http.put(f"/v1/conversations/{name}/messages?agent=talker", json=history).raise_for_status()
        return [name for name in names for name in [begin(name, 5)] * 10]

    with harness.Stack({"agents/talker.md": "Talk."}, model, database_url=url) as stack:
        stack.start()
        parts = {"API": stack.api.pid, "worker": stack.workers[0].pid, "PostgreSQL": postgres.pid}
        turn = [{"role": "user", "content": said}, {"role": "assistant", "content": said * 2}]
        as_one = [{"role": "user", "content": str(turn * 940)}, turn[1]]
        kinds = {
            "turn 10": early([]),
            "turn 100": [begin("long", 100 - count // 2)] * count,
            "turn 10, with the prompt of turn 100": early(turn * 90),
            "turn 1,000": [begin("longer", 1000 - count)] * count,
            "turn 10, with the prompt of turn 1,000": early(turn * 940),
            "turn 10, with as much text in one message": early(as_one),
        }
        spent: dict[str, Counter[str]] = {kind: Counter() for kind in kinds}
        for start in range(0, count, each):
            for kind, conversations in kinds.items():
                spent[kind].subtract({name: cpu_seconds([pid]) for name, pid in parts.items()})
                for conversation in conversations[start : start + each]:
                    talk(conversation)
                spent[kind].update({name: cpu_seconds([pid]) for name, pid in parts.items()})
    for kind, by_part in spent.items():
        shares = ", ".join(f"{name} {taken * 1000 / count:.1f}" for name, taken in by_part.items())
        print(f"turns: {kind}: {by_part.total() * 1000 / count:.1f} ms of CPU ({shares})")


def run_out(postgres: Any, stack: Any, jobs: int) -> None:
    """Submit them, and wait for all to succeed, with no request that would add to the load."""
    submit_all(stack.url, bodies(jobs))
    unfinished = "SELECT id FROM job WHERE status <> 'succeeded' LIMIT 1"
    harness.eventually(lambda: not postgres.query(unfinished, url=stack.database_url), 300, interval=0.2)


def footprint(postgres: Any, jobs: int = 2000, rounds: int = 6) -> None:
    """A burst leaves dead rows, whose room later jobs get after a vacuum. Ours stands in for autovacuum."""
    url = postgres.new_database()

    def size() -> int:
        return int(postgres.query("SELECT pg_database_size(current_database())", url=url)[0][0])

    with harness.Stack(CONFIG, ScriptedModel(standard_script, record=False), database_url=url) as stack:
        stack.start()
        for name, process in (("worker", stack.workers[0]), ("API", stack.api)):
            print(f"footprint: {name} at rest, {psutil.Process(process.pid).memory_info().rss / 1e6:.0f} MB")
        empty = before = size()
        for number in range(1, rounds + 1):
            run_out(postgres, stack, jobs)
            print(f"footprint: burst {number}: {(size() - before) / jobs / 1000:.1f} kB a job of {jobs}")
            postgres.query(f"VACUUM {', '.join(metadata.tables)}", url=url)
            before = size()
        postgres.query(f"VACUUM FULL {', '.join(metadata.tables)}", url=url)
        print(f"footprint: {(size() - empty) / jobs / rounds / 1000:.1f} kB a job after VACUUM FULL")


def retention(postgres: Any, kept_seconds: int = 5, jobs: int = 2000, rounds: int = 10) -> None:
    """One worker runs jobs as fast as it can, and prunes them too."""
    url, env = postgres.new_database(), {"TASKHAND_RETENTION_DAYS": kept_seconds / 86400}
    stored = "SELECT count(*), extract(epoch FROM now()) - min(finished_at) FROM job"
    model = ScriptedModel(standard_script, record=False)
    with harness.Stack(CONFIG, model, database_url=url, env=env) as stack:
        stack.start()
        began = time.monotonic()
        for number in range(1, rounds + 1):
            run_out(postgres, stack, jobs)
            [(count, age)] = postgres.query(stored, url=url)
            rate = number * jobs / (time.monotonic() - began)
            print(f"retention: {number * jobs} jobs, {rate:.0f}/s: {count} stored, the oldest {age:.0f} s")


def redis_commands(postgres: Any) -> None:
    """Every command that the server runs, Celery's and Flower's too, for jobs that no client streams."""
    model, url = ScriptedModel(standard_script, record=False), postgres.new_database()

    def measure(what: str, jobs: int, submit: Callable[[], object]) -> None:
        client.config_resetstat()
        cpu = cpu_seconds([stack.api.pid]), cpu_seconds([bystander.pid])
        submit()
        unfinished = "SELECT id FROM job WHERE finished_at IS NULL LIMIT 1"
        harness.eventually(lambda: not postgres.query(unfinished, url=url), timeout=200, interval=0.3)
        calls = {name[8:]: stat["calls"] / jobs for name, stat in client.info("commandstats").items()}
        sent = client.info("stats")["total_net_output_bytes"] / jobs
        most = ", ".join(f"{name} {count:.2f}" for name, count in Counter(calls).most_common(4))
        api, other = cpu_seconds([stack.api.pid]) - cpu[0], cpu_seconds([bystander.pid]) - cpu[1]
        print(
            f"redis: {what}: {sum(calls.values()):.2f} commands a job ({most}), {sent:.0f} bytes out; "
            f"{api / jobs * 1000:.2f} ms of CPU in its API process, {other / jobs * 1000:.2f} in another"
        )

    def one_by_one(query: str) -> None:
        for body in bodies(50):
            job = stack.post(f"/v1/jobs{query}", body)
            while job["status"] != "succeeded":
                time.sleep(0.02)
                job = stack.job(job)

    with (
        harness.RedisServer(real=True) as redis,
        harness.Stack(CONFIG, model, database_url=url, redis=redis) as stack,
    ):
        client, port = redis.client(), harness.free_port()
        bystander = stack.spawn("api", "--port", port)
        finished(stack.start(), submit_all(stack.url, bodies(SLOTS)))
        harness.eventually(lambda: stack.http.get(f"http://127.0.0.1:{port}/readyz").is_success)
        measure("one at a time", 50, partial(one_by_one, ""))
        measure("one at a time, each with ?wait", 50, partial(one_by_one, "?wait=60"))
        for jobs in (200, 2000):
            measure(f"{jobs} at once", jobs, partial(submit_all, stack.url, bodies(jobs)))
        model.script = lambda _: say("word " * 100).chunked(5, delay_seconds=0.025)
        for jobs in (10, 100):
            measure(f"{jobs} answers of 100 tokens", jobs, partial(submit_all, stack.url, bodies(jobs)))


def idle(postgres: Any, duration: int = 30) -> None:
    with harness.Stack(CONFIG, ScriptedModel(standard_script), database_url=postgres.new_database()) as stack:
        finished(stack.start(), submit_all(stack.url, bodies(SLOTS)))
        time.sleep(3)
        parts = {"worker": stack.workers[0].pid, "API": stack.api.pid}
        before = {name: cpu_seconds([pid]) for name, pid in parts.items()}
        time.sleep(duration)
        for name, pid in parts.items():
            print(f"idle: {name} {(cpu_seconds([pid]) - before[name]) / duration:.2%} of a core")


def start(_: Any, times: int = 5) -> None:
    def help_seconds() -> float:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "taskhand", "--help"], check=True, capture_output=True)
        return time.perf_counter() - began

    def up_seconds() -> float:
        port = harness.free_port()
        with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, httpx2.Client() as http:
            harness.write_files(f"{folder}/config", CONFIG)
            began = time.perf_counter()
            with harness.Process(
                "up", "--port", port, "--flower-port", harness.free_port(), env=model.env, cwd=folder
            ) as up:
                harness.eventually(
                    lambda: http.get(f"http://127.0.0.1:{port}/readyz").is_success, interval=0.05
                )
                took = time.perf_counter() - began
                up.terminate()
                return took

    for name, measure in (("--help", help_seconds), ("up, on a new database, until /readyz", up_seconds)):
        taken = [measure() for _ in range(times + 1)][1:]  # the first compiles the bytecode
        print(f"start: {name} {statistics.median(taken):.2f} s ({min(taken):.2f}-{max(taken):.2f})")


MEASURES = {
    "in-flight": partial(in_flight, jobs=1000),
    "many-in-flight": partial(in_flight, jobs=10_000),
    "scale-out": scale_out,
    "long-jobs": long_jobs,
    "turns": turns,
    "footprint": footprint,
    "retention": retention,
    "redis": redis_commands,
    "idle": idle,
    "start": start,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - MEASURES.keys():
        sys.exit(f"Unknown measure {unknown.pop()}. Choose from: {', '.join(MEASURES)}.")
    raise_open_file_limit()
    with harness.PostgresServer(fsync=True) as server:
        for wanted in sys.argv[1:] or MEASURES:
            MEASURES[wanted](server)

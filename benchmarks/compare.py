"""The standard job on taskhand and on its peers, interleaved: CPU per job, and one job's latency.

uv run --group ci benchmarks/compare.py
uv run --group ci benchmarks/compare.py --peers --commits COMMIT   # against an earlier taskhand
"""

import argparse
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

from workload import CONFIG, MODEL_CALLS_PER_JOB, answer_to, cpu_seconds, harness, standard_script, submit_all

from taskhand.testing import Reply, Request, ScriptedModel

PEERS = Path(__file__).parent / "peers"
REPOSITORY = Path(__file__).parent.parent
PEER_SCRIPTS = {
    "async queue": "async_queue",
    "plain Celery": "plain_celery",
    "DBOS": "dbos_queue",
    "LangGraph": "langgraph_postgres",
}
PEER_WORKERS = {
    "async_queue": "taskiq worker async_queue:broker --workers=1 --max-async-tasks=20 --log-level=ERROR",
    "plain_celery": "celery -q -A plain_celery worker -P threads -c 20 --without-gossip --without-mingle",
}
"""Of those that work in a process of their own."""
SETTLE_SECONDS = 0.3


class Contender(Protocol):
    pids: list[int]

    def submit(self, texts: list[str]) -> None: ...
    def answers(self, texts: list[str]) -> list[str]: ...
    def run(self, text: str) -> str: ...


class Taskhand:
    """Default settings, so streaming and Flower's events are on. The API and the worker are counted."""

    def __init__(self, stack: Any) -> None:
        self._stack = stack.start()
        self.pids = [stack.api.pid, stack.workers[0].pid]

    def submit(self, texts: list[str]) -> None:
        self._ids = submit_all(self._stack.url, [{"agent": "adder", "input": text} for text in texts])

    def answers(self, texts: list[str]) -> list[str]:
        return [self._stack.wait(job_id)["output"] for job_id in self._ids]

    def run(self, text: str) -> str:
        return self._stack.post("/v1/jobs?wait=60", {"agent": "adder", "input": text})["output"]


class Peer:
    """The process that submits and the one that works are counted; neither serves HTTP."""

    def __init__(self, cleanup: ExitStack, python: Path, script: str, env: dict[str, str]) -> None:
        def spawn(*arguments: str, **pipes: Any) -> "subprocess.Popen[str]":
            process = subprocess.Popen(
                [python, *arguments], cwd=PEERS, env=os.environ | env, text=True, process_group=0, **pipes
            )
            cleanup.callback(os.killpg, process.pid, signal.SIGKILL)
            return process

        self._client = spawn(f"{script}.py", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pids = [self._client.pid]
        if script in PEER_WORKERS:
            self.pids.append(spawn("-m", *PEER_WORKERS[script].split()).pid)
        self._reply()

    def submit(self, texts: list[str]) -> None:
        self._order("submit", texts)

    def answers(self, texts: list[str]) -> list[str]:
        return self._order("answers", texts)

    def run(self, text: str) -> str:
        return self._order("run", text)

    def _order(self, order: str, argument: Any) -> Any:
        print(json.dumps([order, argument]), file=self._client.stdin, flush=True)
        return self._reply()

    def _reply(self) -> Any:
        return json.loads(self._client.stdout.readline())


class Bench:
    def __init__(self, cleanup: ExitStack, peers: list[str], commits: list[str]) -> None:
        self.calls = 0
        self.figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self._numbers = itertools.count(1000)
        model = cleanup.enter_context(ScriptedModel(self._script, record=False))
        self._postgres = cleanup.enter_context(harness.PostgresServer(fsync=True, max_connections=200))
        programs = {"taskhand": None} | {commit: install_commit(cleanup, commit) for commit in commits}
        self._redises = [cleanup.enter_context(harness.RedisServer(real=True)) for _ in programs]
        self.contenders: dict[str, Contender] = {}
        for (name, program), redis in zip(programs.items(), self._redises, strict=True):
            database_url = self._postgres.new_database()
            stack = harness.Stack(CONFIG, model, database_url=database_url, redis=redis, program=program)
            self.contenders[name] = Taskhand(cleanup.enter_context(stack))
        python = install_peers() if peers else Path()
        for name in peers:
            env = {
                "DATABASE_URL": self._postgres.new_database(),
                "REDIS_URL": self._redises[0].url.removesuffix("/0") + "/1",
            }
            self.contenders[name] = Peer(cleanup, python, PEER_SCRIPTS[name], model.env | env)

    def _script(self, request: Request) -> Reply:
        self.calls += 1
        return standard_script(request)

    def measure_cpu(self, name: str, jobs: int) -> None:
        contender = self.contenders[name]
        texts = [str(next(self._numbers)) for _ in range(jobs)]
        redises = [redis.pid for redis in self._redises]
        meters = {"cpu": contender.pids, "postgres": [self._postgres.pid], "redis": redises}
        if name == "taskhand":
            meters["api"] = contender.pids[:1]
        before = {meter: cpu_seconds(pids) for meter, pids in meters.items()}
        expected, began = self.calls + MODEL_CALLS_PER_JOB * jobs, time.perf_counter()
        contender.submit(texts)
        harness.eventually(lambda: self.calls >= expected, timeout=600)
        self.figures[name]["rate"].append(jobs / (time.perf_counter() - began))
        time.sleep(SETTLE_SECONDS)  # for the last writes
        for meter, pids in meters.items():
            self.figures[name][meter].append((cpu_seconds(pids) - before[meter]) * 1000 / jobs)
        check(name, contender.answers(texts) == [answer_to(text) for text in texts], "an answer is wrong")
        check(name, self.calls == expected, f"{self.calls - expected} model calls too many")

    def measure_latency(self, jobs: int) -> None:
        """The contenders take turns job by job, since a shared machine's speed drifts."""
        taken = defaultdict(list)
        for _, (name, contender) in itertools.product(range(jobs), self.contenders.items()):
            text = str(next(self._numbers))
            began = time.perf_counter()
            answer = contender.run(text)
            taken[name].append((time.perf_counter() - began) * 1000)
            check(name, answer == answer_to(text), "an answer is wrong")
            time.sleep(0.02)
        for name, times in taken.items():
            self.figures[name]["latency"].append(statistics.median(times))


def check(name: str, holds: bool, fault: str) -> None:
    if not holds:
        raise SystemExit(f"{name}: {fault}")


def install_peers() -> Path:
    """In an environment of their own, outside the checkout."""
    folder = Path(tempfile.gettempdir(), "taskhand-benchmark-peers")
    subprocess.run(["uv", "venv", "-q", "--allow-existing", folder], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "-p", folder, "-r", PEERS / "requirements.txt"], check=True)
    return folder / "bin" / "python"


def install_commit(cleanup: ExitStack, commit: str) -> list[str]:
    """The command of taskhand as it was then, with the libraries that it pinned."""
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="taskhand-commit-")))
    for command in (
        ["git", "clone", "-q", "--no-checkout", REPOSITORY.resolve(), "."],
        ["git", "checkout", "-q", "--detach", commit],
        ["uv", "venv", "-q", "--python", sys.executable],
        ["uv", "pip", "install", "-q", "-p", ".venv", "-c", "constraints.txt", "."],
    ):
        subprocess.run(command, cwd=folder, check=True)
    return [str(folder / ".venv/bin/python"), "-m", "taskhand"]


def report(figures: dict[str, dict[str, list[float]]]) -> None:
    def spread(values: list[float]) -> str:
        return f"{statistics.median(values):.1f} ({min(values):.1f}-{max(values):.1f})"

    ours = figures["taskhand"]
    columns: dict[str, Callable[[dict[str, list[float]]], str]] = {
        "CPU per job, ms": lambda row: spread(row["cpu"]),
        "Times taskhand's": lambda row: spread([a / b for a, b in zip(row["cpu"], ours["cpu"], strict=True)]),
        "PostgreSQL, ms": lambda row: f"{statistics.median(row['postgres']):.2f}",
        "Redis, ms": lambda row: f"{statistics.median(row['redis']):.2f}",
        "Jobs a second": lambda row: f"{statistics.median(row['rate']):.0f}",
        "One job alone, ms": lambda row: spread(row["latency"]),
    }
    print(f"| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in figures.items():
        print(f"| {name} | {' | '.join(cell(row) for cell in columns.values())} |")
    print(f"\nMedians, with the range. Of taskhand's CPU, the API took {spread(ours['api'])} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=300, help="per contender and round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", nargs="*", choices=PEER_SCRIPTS, default=list(PEER_SCRIPTS))
    parser.add_argument("--commits", nargs="*", default=[], help="of taskhand, to measure beside this one")
    parser.add_argument("--chart", type=Path, help="also draw CPU per job into this SVG file")
    options = parser.parse_args()
    with ExitStack() as cleanup:
        bench = Bench(cleanup, options.peers, options.commits)
        for name in bench.contenders:
            bench.measure_cpu(name, 100)  # to warm up
        bench.figures.clear()
        for number in range(1, options.rounds + 1):
            print(f"Round {number} of {options.rounds}", file=sys.stderr)
            for name in bench.contenders:
                bench.measure_cpu(name, options.jobs)
            bench.measure_latency(20)
    report(bench.figures)
    if options.chart:
        bars = {name: statistics.median(row["cpu"]) for name, row in bench.figures.items()}
        options.chart.write_text(bar_chart("CPU per job, in milliseconds (less is better)", bars))


def bar_chart(title: str, bars: dict[str, float]) -> str:
    height = 50 + 34 * len(bars)
    shapes = [
        f'<rect width="640" height="{height}" fill="#fff"/>',
        f'<text x="16" y="26" font-weight="600">{title}</text>',
    ]
    for row, (name, value) in enumerate(bars.items()):
        y, width = 42 + 34 * row, 440 * value / max(bars.values())
        colour = "#2563eb" if row == 0 else "#9ca3af"
        shapes.append(
            f'<text x="16" y="{y + 17}">{name}</text>'
            f'<rect x="125" y="{y}" width="{width:.0f}" height="24" rx="3" fill="{colour}"/>'
            f'<text x="{133 + width:.0f}" y="{y + 17}">{value:.1f}</text>'
        )
    frame = f'xmlns="http://www.w3.org/2000/svg" width="640" height="{height}"'
    frame += ' font-family="sans-serif" font-size="14"'
    return "\n".join([f"<svg {frame}>", *shapes, "</svg>\n"])


if __name__ == "__main__":
    main()

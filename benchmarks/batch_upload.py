"""Uploading a batch: time and the API's memory by rows, and what other jobs feel of it.

uv run --group ci benchmarks/batch_upload.py [--postgres] [--rows 50000 500000]
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from workload import harness

from taskhand import Client
from taskhand.testing import Gate, ScriptedModel, say

CONFIG = {
    "agents/chat.md": "You chat.",
    "agents/triage.md": """
        ---
        input_schema:
          type: object
          properties: {id: {type: integer}, text: {type: string}}
          required: [id, text]
        ---
        You sort tickets.
    """,
}
CHAT_JOBS = 20
ROW = '{0},"Ticket {0}: I was charged twice for one order, and the refund has not reached my card.",web\n'


def write_file(folder: Path, rows: int) -> Path:
    path = folder / f"{rows}.csv"
    with path.open("w") as file:
        file.write("id,text,channel\n")
        file.writelines(ROW.format(number) for number in range(rows))
    return path


def start_delay(client: Client) -> float:
    """From the call that submits a chat job until a worker has started it."""
    began = time.time()
    job = client.run("chat", "Hello")
    assert job.started_at is not None
    return job.started_at.timestamp() - began


def measure(work: Callable[[], Any], api: psutil.Process, client: Client) -> tuple[Any, str]:
    """Its result, and a line with its time, the API's peak memory and the slowest start of a chat job."""
    megabytes, delays = [], []

    def timed() -> tuple[Any, float]:
        began = time.monotonic()
        return work(), time.monotonic() - began

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(timed)
        while not (delays and running.done()):
            megabytes.append(api.memory_info().rss / 2**20)
            delays.append(start_delay(client))
            time.sleep(0.25)
    result, seconds = running.result()
    return (
        result,
        f"{seconds:6.1f} s, API at most {max(megabytes):.0f} MB, slowest chat start {max(delays):.2f} s",
    )


def count_lines(client: Client, batch_id: str) -> int:
    return sum(piece.count(b"\n") for piece in client.batches.download(batch_id))


def behind_a_batch(client: Client, batch_id: str, label: str) -> None:
    time.sleep(5)
    before, began = client.batches.get(batch_id), time.monotonic()
    delays = sorted(start_delay(client) for _ in range(CHAT_JOBS))
    after = client.batches.get(batch_id)
    pace = (after.counts.succeeded - before.counts.succeeded) / (time.monotonic() - began)
    print(
        f"{label}: {after.counts.running} rows running, {pace:.0f} rows/s; "
        f"a chat job starts in {delays[CHAT_JOBS // 2]:.2f} s (median), {delays[-1]:.2f} s (slowest)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[50_000, 500_000])
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    arguments = parser.parse_args()
    with ExitStack() as cleanup:
        url = cleanup.enter_context(harness.PostgresServer()).new_database() if arguments.postgres else None
        model = ScriptedModel(lambda request: "Done.", record=False)
        stack = cleanup.enter_context(harness.Stack(CONFIG, model, database_url=url)).start()
        client = cleanup.enter_context(Client(stack.url, api_key=""))
        api = psutil.Process(stack.api.pid)
        start_delay(client)
        print(f"At rest the API has {api.memory_info().rss / 2**20:.0f} MB.")
        for rows in arguments.rows:
            # A sample of one row keeps the worker idle, so that only the upload is measured.
            upload = partial(client.batches.submit, "triage", write_file(stack.folder, rows), sample=1)
            batch, line = measure(upload, api, client)
            assert batch.total == rows
            print(f"{rows:>9,} rows in:  {line}")
            lines, line = measure(partial(count_lines, client, batch.id), api, client)
            assert lines == rows + 1
            began = time.monotonic()
            client.batches.get(batch.id)
            print(f"{rows:>9,} rows out: {line}; a GET takes {(time.monotonic() - began) * 1000:.0f} ms")
        client.batches.wait(batch.id)
        client.batches.resume(batch.id)
        behind_a_batch(client, batch.id, "With an instant model")
        gate = Gate()
        model.script = lambda request: say("Done.").held(gate) if "sort" in request.system else "Done."
        behind_a_batch(client, batch.id, "With a model that hangs")


if __name__ == "__main__":
    main()

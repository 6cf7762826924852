"""`taskhand workers`."""

import click

from taskhand._cli.display.terminal import echo_list, note
from taskhand._cli.remote.connection import RemoteCommand
from taskhand._core.schemas.jobs import WorkerInfo
from taskhand.client import Client


@click.command(cls=RemoteCommand)
def workers(client: Client, as_json: bool) -> None:
    """List the workers, with their load and the faults in their config folders."""
    found = client.workers()
    echo_list(found, as_json, ["ID", "STATUS", "RUNNING", "QUEUES", "AGENTS"], _row, "There are no workers.")
    for problem in () if as_json else sorted({problem for worker in found for problem in worker.problems}):
        note(problem)


def _row(worker: WorkerInfo) -> list[str]:
    load = f"{worker.running:,} of {worker.concurrency:,}"
    return [worker.id, worker.status, load, ", ".join(worker.queues), f"{len(worker.agents):,}"]

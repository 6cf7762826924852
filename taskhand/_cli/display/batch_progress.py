"""How a batch looks in a terminal: its progress bar, its summary and its sample."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from taskhand._cli.display.terminal import (
    EXIT_INTERRUPTED,
    dollars,
    duration,
    echo,
    echo_table,
    note,
    one_line,
)
from taskhand._core.schemas.batches import Batch
from taskhand.client import Client

LOG_SECONDS = 10
"""Without a terminal, progress is a line this often."""
SAMPLE_ROWS_SHOWN = 50
FAILURES_SHOWN = 3


def follow(client: Client, batch_id: str, noun: str, between: Callable[[Batch], None] | None = None) -> Batch:
    """Show progress until the batch ends or pauses, or exit at Ctrl-C. `between` is given each update."""

    def updates() -> Iterator[Batch]:
        for batch in client.batches.watch(batch_id):
            yield batch
            if between is not None:
                between(batch)

    try:
        return _draw(updates()) if sys.stderr.isatty() else _log(updates())
    except KeyboardInterrupt:
        advice = f"Run the same command to attach, or: taskhand batch cancel {batch_id}"
        echo(f"\nThe {noun} goes on. {advice}", err=True)
        sys.exit(EXIT_INTERRUPTED)


def _draw(updates: Iterable[Batch]) -> Batch:
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live:
        for batch in updates:
            bar = ProgressBar(batch.total - batch.counts.skipped, rows_done(batch), width=60)
            live.update(Group(Text(summary(batch)), Text(_hindrance(batch), "dim"), bar), refresh=True)
    return batch


def _log(updates: Iterable[Batch]) -> Batch:
    logged_at = time.monotonic() - LOG_SECONDS + 1
    for batch in updates:
        if time.monotonic() - logged_at >= LOG_SECONDS:
            logged_at = time.monotonic()
            note(f"{summary(batch)} {_hindrance(batch)}")
    return batch


def rows_done(batch: Batch) -> int:
    return batch.counts.succeeded + batch.counts.failed


def summary(batch: Batch) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in batch.counts if count)
    parts = [f"{batch.status}: {rows_done(batch):,} of {batch.total:,} rows ({counts})"]
    if batch.spent_usd is not None or batch.budget_usd is not None:
        of_budget = f" of ${batch.budget_usd:,g}" if batch.budget_usd else ""
        parts.append(f"{dollars(batch.spent_usd or 0)}{of_budget} spent")
    if batch.usage.unconfirmed_usd:
        parts.append(f"up to {dollars(batch.usage.unconfirmed_usd)} more unconfirmed")
    if batch.status == "running" and batch.remaining_seconds:
        parts.append(f"{duration(batch.remaining_seconds)} left")
    return "; ".join(parts) + "."


def _hindrance(batch: Batch) -> str:
    if batch.waiting_on is None:
        return ""
    return one_line(f"Waiting on {batch.waiting_on}. {batch.waiting_reason or ''}")


def report(client: Client, batch: Batch, *, err: bool) -> None:
    """Where it stands, what went wrong, and what to type next."""
    lines = [summary(batch), _hindrance(batch) if batch.status == "running" else ""]
    if batch.counts.failed:
        with closing(client.batches.results(batch.id, status=["failed"])) as failed:
            lines += [f"row {row['row']}: {_outcome(row)}" for row in islice(failed, FAILURES_SHOWN)]
        if batch.status != "cancelled":
            when = ", once it is resumed" if batch.status == "paused" else ""
            lines.append(f"To retry the failed rows{when}: taskhand batch retry {batch.id}")
    if reason := batch.pause_reason:
        budget = " --budget USD" if reason.code == "budget_exceeded" else ""
        lines += [reason.message, _projection(batch)]
        if reason.code != "tenant_budget_exceeded":  # which no resume can end
            lines.append(f"To go on: taskhand batch resume {batch.id}{budget}")
    for line in filter(None, lines):
        echo(one_line(line), err=err)


def _projection(batch: Batch) -> str:
    if not batch.counts.succeeded or batch.remaining_seconds is None:
        return ""
    cost = dollars(batch.projected_cost_usd)
    time_left = f"{duration(batch.remaining_seconds)} more at this pace"
    if batch.projected_cost_usd is None:
        return f"Projected: {time_left}. The cost is unknown, as the model has no known price."
    return f"Projected: {cost} for all rows, and {time_left}."


def show_sample(client: Client, batch: Batch) -> None:
    with closing(client.batches.results(batch.id, status=["succeeded", "failed"])) as results:
        rows = [
            [str(row["row"]), one_line(row["input"], 60), one_line(_outcome(row), 120)]
            for row in islice(results, SAMPLE_ROWS_SHOWN)
        ]
    echo_table(["ROW", "INPUT", "OUTPUT"], rows)


def _outcome(row: dict[str, object]) -> str:
    error = row["error"]
    return f"{error['code']}: {error['message']}" if isinstance(error, dict) else one_line(row["output"])

"""`taskhand batch`."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import click

from taskhand._cli.display import batch_progress
from taskhand._cli.display.terminal import (
    EXIT_INTERRUPTED,
    dollars,
    echo,
    echo_item,
    echo_json,
    echo_list,
    echo_table,
    note,
    one_line,
)
from taskhand._cli.remote import batch_output
from taskhand._cli.remote.connection import RemoteGroup
from taskhand._cli.values import local_file, positive
from taskhand._core.schemas.batches import MAX_SAMPLE_ROWS, BadRow, Batch, BatchStatus, Delimiter, RowStatus
from taskhand._datasets import MAX_FILE_BYTES, ReadOptions, ResultFormat
from taskhand.client import Client
from taskhand.errors import InvalidInputError, TooLargeError

EXIT_ROWS_FAILED = 1
EXIT_STOPPED = 3
"""It was paused or cancelled."""

_BAD_ROWS_SHOWN = 20
_OPTIONS_NAMED = re.compile(r"the option (`\w+`(?:(?:, | or )`\w+`)*)")

_id = click.argument("batch_id", metavar="ID")
out_option = click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Results go here: .csv, .jsonl or .xlsx."
)
budget_option = click.option(
    "--budget", "--budget-usd", "budget_usd", type=positive, metavar="USD", help="Pause before passing this."
)


def read_options(command: Callable[..., None]) -> Callable[..., None]:
    """A flag for each field of `ReadOptions`."""
    for name, field in reversed(ReadOptions.model_json_schema()["properties"].items()):
        flag, rules = "--" + name.replace("_", "-"), field.get("anyOf", [field])[0]
        kind: Any = click.Choice(rules["enum"]) if "enum" in rules else None
        if rules["type"] == "boolean":
            flag += f"/--no-{flag[2:]}"
        elif rules["type"] == "integer":
            kind = int
        command = click.option(flag, type=kind, default=field["default"], help=field["description"])(command)
    return command


@click.group(cls=RemoteGroup)
def batch() -> None:
    """Run an agent on every row of a file."""


@batch.command()
@click.argument("agent")
@click.argument("file", type=local_file)
@out_option
@budget_option
@click.option("--sample", type=click.IntRange(1, MAX_SAMPLE_ROWS), help="Try this many rows, then pause.")
@click.option("--new", is_flag=True, help="Start afresh, though this file has been run before.")
@click.option("--skip-bad-rows", is_flag=True, help="Run the rows that fit, and mark the others.")
@click.option("--detach", is_flag=True, help="Print the batch's id and leave it running.")
@click.option("--webhook-url", metavar="URL", help="Hears when the batch ends or pauses itself.")
@read_options
def run(
    client: Client,
    as_json: bool,
    agent: str,
    file: Path,
    out: Path | None,
    new: bool,
    detach: bool,
    **options: Any,
) -> None:
    """Run AGENT on every row of FILE. The same command again attaches to the same batch."""
    if detach and out is not None:
        raise InvalidInputError("--detach does not wait for results; get them with `taskhand batch results`")
    batch_output.check(out, source=file)
    started = _submit(client, agent, file, attach=not new, **options)
    if detach:
        echo_item(started, as_json, started.id)
    else:
        _follow(client, started.id, out, as_json, show_sample=options["sample"] is not None)


@batch.command()
@click.argument("agent")
@click.argument("file", type=local_file)
@read_options
def preview(client: Client, as_json: bool, agent: str, file: Path, **options: Any) -> None:
    """Show what AGENT would get for the first rows of FILE, and the rows that cannot run."""
    with uploading(file):
        found = client.batches.preview(agent, file, **options)
    if as_json:
        echo_json(found)
    else:
        rows = [[str(row.row), one_line(row.input, 160)] for row in found.rows if row.input is not None]
        echo_table(["ROW", "INPUT"], rows)
        for remark in [f"{file} has {found.total:,} rows.", *found.notes]:
            note(_name_flags(remark))
    if found.earlier:
        note(f"`batch run` would attach to batch {found.earlier.id}, which is {found.earlier.status}.")
    if found.bad_rows:
        raise _bad_rows(file, found.errors, found.bad_rows)


@contextmanager
def uploading(file: Path) -> Iterator[None]:
    """Around an upload: says what is wrong with the file in the command's own terms."""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise TooLargeError(f"{file} is larger than {MAX_FILE_BYTES:,} bytes; split it")
    note(f"Checking {file}...")
    try:
        yield
    except KeyboardInterrupt:
        echo("\nThe upload is stopped. If it had just been accepted, `taskhand batch list` has it.", err=True)
        sys.exit(EXIT_INTERRUPTED)
    except InvalidInputError as error:
        if error.code != "invalid_rows":
            error.message = _name_flags(error.message)
            raise
        listed = [BadRow(**fault) for fault in error.details["errors"]]
        raise _bad_rows(file, listed, error.details["bad_rows"]) from None


def _bad_rows(file: Path, listed: list[BadRow], count: int) -> InvalidInputError:
    for fault in listed[:_BAD_ROWS_SHOWN]:
        column = "" if fault.column is None else f', column "{fault.column}"'
        echo(one_line(f"{file}: row {fault.row}{column}: {_name_flags(fault.message)}"), err=True)
    message = f"{count:,} of the rows cannot run. Correct them, or add --skip-bad-rows."
    return InvalidInputError(message, code="invalid_rows")


def _submit(client: Client, agent: str, file: Path, **options: Any) -> Batch:
    with uploading(file):
        started = client.batches.submit(agent, file, **options)
    print_notes(started)
    if not started.attached:
        note(f"Batch {started.id} has {started.total:,} rows.")
    else:
        note(f"Attached to batch {started.id}, of the same file and options; --new starts afresh.")
    return started


def print_notes(found: Batch) -> None:
    for remark in found.notes:
        note(_name_flags(remark))
    if found.agent_changed:
        note(
            f"The agent {found.agent} has changed since, and this batch keeps the earlier version. "
            "`batch run` runs the new one."
        )


def _name_flags(message: str) -> str:
    """The API's messages name its own options, which are flags here."""
    message = message.replace("turn the option `quoting` off", "add `--no-quoting`")
    return _OPTIONS_NAMED.sub(lambda named: re.sub(r"`(?=\w)", "`--", named[1]).replace("_", "-"), message)


def _follow(client: Client, batch_id: str, out: Path | None, as_json: bool, *, show_sample: bool) -> None:
    last = batch_progress.follow(client, batch_id, "batch")
    if as_json:
        echo_json(last)
    elif show_sample:
        batch_progress.show_sample(client, last)
    batch_progress.report(client, last, err=True)
    if out is not None:
        batch_output.save(client, batch_id, out)
    else:
        note(f"For the results: taskhand batch results {batch_id} --out FILE")
    if last.status == "cancelled" or (last.pause_reason and last.pause_reason.code != "sample"):
        sys.exit(EXIT_STOPPED)
    if last.counts.failed:
        sys.exit(EXIT_ROWS_FAILED)


@batch.command()
@_id
@out_option
def watch(client: Client, as_json: bool, batch_id: str, out: Path | None) -> None:
    """Show a batch's progress until it ends or pauses."""
    batch_output.check(out)
    _follow(client, batch_id, out, as_json, show_sample=False)


@batch.command()
@_id
@out_option
@click.option("--format", type=click.Choice(get_args(ResultFormat)), help="[default: that of --out, or csv]")
@click.option("--status", type=click.Choice(get_args(RowStatus)), multiple=True, help="Only these rows.")
@click.option("--delimiter", type=click.Choice(get_args(Delimiter)), help="[default: that of the upload]")
def results(client: Client, as_json: bool, batch_id: str, out: Path | None, **wanted: Any) -> None:
    """Write every row as it stands, to --out or to standard output."""
    if out is not None:
        batch_output.check(out, format=wanted["format"])
        batch_output.save(client, batch_id, out, **wanted)
    elif sys.stdout.isatty():  # cells are other people's text, which a terminal might obey
        raise InvalidInputError("give --out FILE, or redirect standard output")
    else:
        wanted["format"] = wanted["format"] or ("jsonl" if as_json else "csv")
        sys.stdout.buffer.writelines(client.batches.download(batch_id, **wanted))


@batch.command("list")
@click.option("--status", type=click.Choice(get_args(BatchStatus)))
@click.option("--agent", metavar="NAME")
@click.option("--limit", type=click.IntRange(0), default=20, show_default=True, help="0 lists all.")
def list_batches(client: Client, as_json: bool, limit: int, **filters: Any) -> None:
    """List batches, newest first."""
    header = ["ID", "AGENT", "FILE", "STATUS", "ROWS", "FAILED", "SPENT"]
    echo_list(client.batches.list(limit=limit or None, **filters), as_json, header, _row, "No batch matches.")


def _row(found: Batch) -> list[str]:
    status = found.status + (f" ({found.pause_reason.code})" if found.pause_reason else "")
    rows = f"{batch_progress.rows_done(found):,} of {found.total:,}"
    spent = dollars(found.spent_usd)
    return [found.id, found.agent, found.name or "", status, rows, f"{found.counts.failed:,}", spent]


@batch.command()
@_id
def show(client: Client, as_json: bool, batch_id: str) -> None:
    """Show where a batch stands."""
    _print(client, client.batches.get(batch_id), as_json)


@batch.command()
@_id
def pause(client: Client, as_json: bool, batch_id: str) -> None:
    """Make no more model calls. Those in flight finish, and every row goes on at resume."""
    _print(client, client.batches.pause(batch_id), as_json)


@batch.command()
@_id
@budget_option
def resume(client: Client, as_json: bool, batch_id: str, budget_usd: float | None) -> None:
    """Go on after a pause or a sample."""
    _print(client, client.batches.resume(batch_id, budget_usd=budget_usd), as_json)


@batch.command()
@_id
@click.argument("budget_usd", metavar="USD", type=positive)
def budget(client: Client, as_json: bool, batch_id: str, budget_usd: float) -> None:
    """Replace the budget, which includes what is spent. A paused batch stays paused."""
    _print(client, client.batches.set_budget(batch_id, budget_usd), as_json)


@batch.command()
@_id
def cancel(client: Client, as_json: bool, batch_id: str) -> None:
    """Cancel every row that has not ended. The results so far are kept."""
    _print(client, client.batches.cancel(batch_id), as_json)


@batch.command()
@_id
def retry(client: Client, as_json: bool, batch_id: str) -> None:
    """Continue the failed rows, each from its last good step, or start them afresh on an edited agent."""
    retried = client.batches.retry(batch_id)
    print_notes(retried)
    _print(client, retried, as_json)


@batch.command()
@_id
def delete(client: Client, as_json: bool, batch_id: str) -> None:
    """Delete a batch that has ended, with its results."""
    client.batches.delete(batch_id)
    echo_json({"id": batch_id, "deleted": True}) if as_json else note(f"Deleted batch {batch_id}.")


def _print(client: Client, found: Batch, as_json: bool) -> None:
    if as_json:
        echo_json(found)
    else:
        batch_progress.report(client, found, err=False)

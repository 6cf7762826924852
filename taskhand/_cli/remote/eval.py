"""`taskhand eval`: through a running API, or through one of its own."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from taskhand._cli.display import batch_progress, eval_report
from taskhand._cli.display.terminal import echo, echo_item, echo_json, note, one_line
from taskhand._cli.remote import batch, batch_output
from taskhand._cli.remote.connection import RemoteCommand
from taskhand._cli.values import local_file
from taskhand._core.evals.plan import MAX_REPEAT
from taskhand._core.schemas.batches import Batch
from taskhand._core.schemas.evals import Eval
from taskhand._core.settings import Settings, load_settings
from taskhand._launch.embedded import find_redis
from taskhand._launch.private import private_system
from taskhand._launch.supervisor import Supervisor
from taskhand._local import MODEL_RETRY_SECONDS, with_defaults
from taskhand.client import Client
from taskhand.errors import ConfigError, ConflictError, InvalidInputError

EXIT_BELOW = 1
LOCAL_FOLDER = "evals"
"""In the data folder."""

_API_FLAGS = {"url": "--url", "act_as": "--tenant"}
_NOBODY = "Nobody is here to decide it."


@click.command(cls=RemoteCommand)
@click.argument("agents", nargs=-1, required=True, metavar="AGENT...")
@click.argument("file", type=local_file)
@click.option("--expect", multiple=True, metavar="COLUMN[:FIELD]", help="The right answers; repeatable.")
@click.option("--model", multiple=True, metavar="NAME", help="Run each agent on this model; repeatable.")
@click.option("--scorer", metavar="NAME", help="Score with this @scorer, and not by exact match.")
@click.option("--judge", metavar="AGENT", help="Score with this agent, and not by exact match.")
@click.option("--repeat", type=click.IntRange(1, MAX_REPEAT), default=1, help="Run each row this often.")
@click.option("--min-score", type=click.FloatRange(0, 1), help="Exit with 1 if a variant is below this.")
@batch.out_option
@batch.budget_option
@click.option("--new", is_flag=True, help="Start afresh, though the same eval has been run before.")
@click.option("--retry", is_flag=True, help="On attaching, run what failed again.")
@click.option("--skip-bad-rows", is_flag=True, help="Leave out the rows that do not fit.")
@click.option("--detach", is_flag=True, help="Print the eval's id and leave it running.")
@click.option("--webhook-url", metavar="URL", help="Hears when the eval ends or pauses itself.")
@click.option("--local", is_flag=True, help="Run here with no server, even if an API is configured.")
@click.option("--config", metavar="DIR", help="As --local, on this folder of agents.  [default: config]")
@batch.read_options
def eval(
    client: Client,
    as_json: bool,
    agents: tuple[str, ...],
    file: Path,
    out: Path | None,
    min_score: float | None,
    new: bool,
    retry: bool,
    detach: bool,
    local: bool,
    config: str | None,
    **options: Any,
) -> None:
    """Score each AGENT, or AGENT@VERSION, on the rows of FILE, and compare them.

    It uses the API of --url, TASKHAND_URL or this folder's `taskhand up`, and otherwise needs no server.
    The same command again attaches to the same eval.
    """
    settings = load_settings(config=config)
    local = _is_local(settings, asked=local or config is not None)
    if detach and (local or out is not None or min_score is not None):
        raise InvalidInputError("--detach needs a running API, and waits for neither --out nor --min-score")
    batch_output.check(out, source=file)
    with _connected(client, settings, local=local) as (client, between):
        with batch.uploading(file):
            started = client.evals.submit(agents, file, attach=not new, **options)
        _take_up(client, started, retry=retry, local=local)
        if detach:
            return echo_item(started, as_json, started.id)
        batch_progress.follow(client, started.id, "eval", between)
        report = client.evals.get(started.id)
        echo_json(report) if as_json else eval_report.show(report)
        if out is not None:
            batch_output.save(client, report.id, out)
    sys.exit(_exit_status(report, min_score, local=local))


def _is_local(settings: Settings, *, asked: bool) -> bool:
    source_of = click.get_current_context().get_parameter_source
    flags = [flag for name, flag in _API_FLAGS.items() if source_of(name) is ParameterSource.COMMANDLINE]
    if asked and flags:
        raise InvalidInputError(f"--local and --config use no API, so leave {flags[0]} out")
    if asked or flags or "url" in settings.model_fields_set:
        return asked
    try:
        find_redis(settings.data_dir)
    except ConfigError:
        return True
    return False


@contextmanager
def _connected(
    remote: Client, settings: Settings, *, local: bool
) -> Iterator[tuple[Client, Callable[[Batch], None] | None]]:
    if not local:
        yield remote, None
        return
    if not (folder := settings.agents_dir or settings.config).is_dir():
        raise ConfigError(f"there is no folder {folder}. Pass --config, or name an API with --url.")
    note(f"Running here, with no server; the results are kept in {settings.data_dir / LOCAL_FOLDER}.")
    settings = with_defaults(settings, log_level="ERROR", model_retry_seconds=MODEL_RETRY_SECONDS)
    with private_system(settings, settings.data_dir / LOCAL_FOLDER) as (client, parts):
        yield client, partial(_attend, client, parts)


def _attend(client: Client, parts: Supervisor, progress: Batch) -> None:
    """Nobody else can reach this API, so a job that waits for a person would wait for ever."""
    parts.tick()
    with suppress(ConflictError):  # it has ended meanwhile
        for approval in client.approvals():
            client.reject(approval.id, reason=_NOBODY)
    if progress.waiting_on in ("question", "signal", "children"):
        for job in client.jobs(status="waiting"):
            if job.waiting_on in ("question", "signal"):
                raise ConfigError(
                    f'"{job.agent}" waits for a {job.waiting_on}, and nobody is here to give it. '
                    "Run this eval on a server."
                )


def _take_up(client: Client, started: Eval, *, retry: bool, local: bool) -> None:
    progress = started.batch
    batch.print_notes(progress)
    if not progress.attached:
        return note(f"Eval {started.id} has {started.total:,} rows, which make {progress.total:,} runs.")
    note(f"Attached to eval {started.id}, of the same file, versions and options; --new starts afresh.")
    if retry and progress.counts.failed:
        progress = client.batches.retry(started.id)
    if local and progress.pause_reason and progress.pause_reason.code != "budget_exceeded":
        client.batches.resume(started.id)
    return None


def _exit_status(report: Eval, min_score: float | None, *, local: bool) -> int:
    if reason := report.batch.pause_reason:
        how = "run the same command" if local else f"taskhand batch resume {report.id}"
        budget = " with a higher --budget" if reason.code == "budget_exceeded" else ""
        advice = "" if reason.code == "tenant_budget_exceeded" else f" To go on: {how}{budget}"
        echo(one_line(f"Paused: {reason.message}{advice}"), err=True)
    if report.status != "finished":
        return batch.EXIT_STOPPED
    faults = [
        f"{one.label} scores {one.score:.4g}, which is below --min-score {min_score:g}."
        for one in report.variants
        if min_score is not None and one.score is not None and round(one.score, 12) < min_score
    ]
    if unscored := sum(one.unscored for one in report.variants):
        faults.append(
            f"The {report.scoring} failed on {unscored:,} of the answers; --retry scores them again."
        )
    if cancelled := report.batch.counts.cancelled:
        faults.append(f"Cancelled jobs left {cancelled:,} of the runs with no score; --new starts afresh.")
    for fault in faults:
        echo(one_line(fault), err=True)
    return EXIT_BELOW if faults else 0

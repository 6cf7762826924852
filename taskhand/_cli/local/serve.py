"""`taskhand api`, `worker`, `flower` and `migrate`: one part each."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from taskhand._cli.values import names, stacked
from taskhand._core import logs
from taskhand._core.settings import Settings, load_settings
from taskhand._launch.embedded import find_redis
from taskhand._launch.ports import LOOPBACK
from taskhand._launch.supervisor import Part, Supervisor

API_PORT = 8000
FLOWER_PORT = 5555
MAX_PROCESSES = 256

PORT = click.IntRange(1, 65535)
PROCESSES = click.IntRange(1, MAX_PROCESSES)

_LEVELS = click.Choice(["DEBUG", "INFO", "WARNING", "ERROR"], case_sensitive=False)
server_options = stacked(
    click.option("--config", metavar="DIR", help="The folder of agents and tools.  [default: config]"),
    click.option("--data-dir", metavar="DIR", help="The folder for local files.  [default: .taskhand]"),
    click.option("--log-format", type=click.Choice(["text", "json"]), help="[default: text]"),
    click.option("--log-level", type=_LEVELS, help="[default: info]"),
)
"""The flags that every server takes. Each is a setting of the same name."""


def prepare(**flags: Any) -> Settings:
    """Read the settings and set up logging."""
    settings = load_settings(**flags)
    logs.configure(settings)
    return settings


def _prepare_server(**flags: Any) -> Settings:
    # Until the server takes these over it holds nothing. An exception could be lost in an import.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    settings = load_settings(**flags)
    settings = settings.model_copy(update={"redis_url": settings.redis_url or find_redis(settings.data_dir)})
    logs.configure(settings)
    return settings


@click.command()
@click.option("--host", default=LOOPBACK, show_default=True, help="Beyond loopback it needs an admin key.")
@click.option("--port", type=PORT, default=API_PORT, show_default=True)
@click.option("--processes", type=PROCESSES, default=1, show_default=True, help="One uses one core.")
@server_options
def api(host: str, port: int, processes: int, **flags: Any) -> None:
    """Run the HTTP API."""
    settings = _prepare_server(**flags)
    resolve_name("taskhand_api.main:serve")(settings, host=host, port=port, processes=processes)


@click.command()
@click.option("--concurrency", type=click.IntRange(1), help="Jobs at once in a process.  [default: 1000]")
@click.option("--queues", type=names, metavar="A,B", help="[default: every queue that its agents name]")
@click.option("--processes", type=PROCESSES, default=1, show_default=True, help="One uses one core.")
@click.option(
    "--health-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Touch this file every second while the worker runs and reaches the database.",
)
@server_options
def worker(queues: list[str] | None, processes: int, health_file: Path | None, **flags: Any) -> None:
    """Run a worker. On SIGTERM or Ctrl-C it lets the steps in flight finish, then hands its jobs back."""
    if health_file and not os.access(health_file.parent, os.W_OK):
        raise click.BadParameter("its folder must exist and be writable.", param_hint="--health-file")
    settings = _prepare_server(**flags)
    if processes == 1:
        resolve_name("taskhand_workers.main:serve")(settings, queues=queues, health_file=health_file)
        return
    arguments = ["worker", f"--queues={','.join(queues)}"] if queues else ["worker"]
    own_files = []
    with Supervisor() as supervisor:
        for number in range(1, processes + 1):
            own_files += [Path(f"{health_file}.{number}")] if health_file else []
            health = [f"--health-file={file}" for file in own_files[-1:]]
            supervisor.start(Part.command(f"worker {number}", arguments + health, settings))
        while True:
            supervisor.tick()
            if health_file:
                _date_as_oldest(health_file, own_files)


def _date_as_oldest(file: Path, others: list[Path]) -> None:
    """So that one process in trouble is not hidden by the healthy ones."""
    with suppress(FileNotFoundError):  # one is still starting
        oldest = min(other.stat().st_mtime for other in others)
        file.open("a").close()
        os.utime(file, (oldest, oldest))


@click.command()
@click.option("--host", default=LOOPBACK, show_default=True)
@click.option("--port", type=PORT, default=FLOWER_PORT, show_default=True)
@server_options
def flower(host: str, port: int, **flags: Any) -> None:
    """Run Flower. Its login is TASKHAND_FLOWER_AUTH; without one, a password is made up and printed."""
    settings = _prepare_server(**flags)
    resolve_name("taskhand_workers.consumer.flower:serve")(settings, host=host, port=port)


@click.command()
@server_options
def migrate(**flags: Any) -> None:
    """Create or upgrade the database. The API and the workers also do this when they start."""
    resolve_name("taskhand._store:migrate")(prepare(**flags))
    click.echo("The database is up to date.")

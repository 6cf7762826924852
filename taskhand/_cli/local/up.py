"""`taskhand up`: every part on this machine."""

import logging
from typing import Any

import click

from taskhand._cli.local.serve import API_PORT, FLOWER_PORT, PORT, PROCESSES, prepare, server_options
from taskhand._launch.ports import LOOPBACK
from taskhand._launch.system import running_system
from taskhand._launch.watcher import edits
from taskhand.errors import ConfigError

log = logging.getLogger(__name__)


@click.command()
@click.option("--host", default=LOOPBACK, show_default=True, help="The API's. Flower stays on loopback.")
@click.option("--port", type=PORT, default=API_PORT, show_default=True)
@click.option("--flower-port", type=PORT, default=FLOWER_PORT, show_default=True)
@click.option("--workers", type=PROCESSES, default=1, show_default=True, help="Worker processes.")
@click.option("--reload", is_flag=True, help="Restart the workers when an agent or a tool is edited.")
@server_options
def up(host: str, port: int, flower_port: int, workers: int, reload: bool, **flags: Any) -> None:
    """Run the API, a worker and Flower together, and restart any that crashes.

    Without TASKHAND_REDIS_URL it starts a Redis of its own, which `taskhand worker` in this folder joins.
    """
    settings = prepare(**flags)
    if not (folder := settings.agents_dir or settings.config).is_dir():
        raise ConfigError(f"there is no folder {folder}. Run `taskhand init`, or pass --config.")
    watcher = edits(settings) if reload else None
    with running_system(settings, host=host, port=port, flower_port=flower_port, workers=workers) as system:
        click.echo(f"\ntaskhand is ready. Ctrl-C stops it.\n\n{system.addresses}\n")
        while True:
            system.supervisor.tick()
            if watcher and (changed := next(watcher)):
                log.info("%s changed; restarting the workers", ", ".join(path.name for path in changed[:5]))
                for part in system.workers:
                    system.supervisor.replace(part)

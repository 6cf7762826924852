"""The `taskhand` command. A command's module is imported only when it runs, so `--help` is instant."""

import gc
import os
import re
import sys
from importlib import import_module

import click

from taskhand import __version__
from taskhand.errors import TaskhandError

# Section -> command -> (module, summary). The module has a click command of the same name.
COMMANDS = {
    "Start": {
        "demo": ("local.demo", "Start everything and run example jobs."),
        "init": ("local.project", "Write a config folder and an .env with fresh secrets."),
        "check": ("local.project", "Validate the config folder."),
        "run": ("local.run", "Run one job with no server."),
        "eval": ("remote.eval", "Score and compare agents on a file, with or without a server."),
    },
    "Serve": {
        "up": ("local.up", "Run the API, a worker and Flower together."),
        "api": ("local.serve", "Run the HTTP API."),
        "worker": ("local.serve", "Run a worker."),
        "flower": ("local.serve", "Run Flower."),
        "migrate": ("local.serve", "Create or upgrade the database."),
        "prune": ("local.prune", "Delete finished work past an age."),
        "rekey": ("local.rekey", "Encrypt tenants' secrets again, with the newest key."),
    },
    "Use a running API": {
        "submit": ("remote.submit", "Submit a job."),
        "chat": ("remote.chat", "Chat with an agent."),
        "jobs": ("remote.jobs", "List, show, steer, signal, cancel, retry, fork and export jobs."),
        "files": ("remote.files", "Upload, list, download and delete files."),
        "approvals": ("remote.approvals", "List and decide the tool calls that wait for a person."),
        "questions": ("remote.questions", "List and answer the questions that jobs have asked."),
        "batch": ("remote.batch", "Run an agent on every row of a file."),
        "schedules": ("remote.schedules", "Submit jobs by the clock."),
        "agents": ("remote.agents", "List, stop and start agents, and roll out their versions."),
        "workers": ("remote.admin.workers", "List the workers and their load."),
        "usage": ("remote.admin.usage", "Sum tokens and cost by tenant, agent, model and day."),
        "keys": ("remote.admin.keys", "Create, list and revoke API keys."),
        "tenants": ("remote.admin.tenants", "Make, list and erase tenants: one for each customer."),
    },
}
_MODULES = {name: module for section in COMMANDS.values() for name, (module, _) in section.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"taskhand._cli.{_MODULES[cmd_name]}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary) for name, (_, summary) in section.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def taskhand() -> None:
    """Distributed workers for LLM agents."""


def main() -> None:
    # At the default of 700 objects, collecting takes a quarter of a worker's start.
    # The older generations then need lower counts, or ended jobs would lie there for hours.
    gc.set_threshold(50_000, 4, 2)
    try:
        for argument in sys.argv[1:]:
            # That is how Python keeps bytes that are no text, and a job would get U+FFFD for each.
            if re.search("[\udc80-\udcff]", argument) and not os.path.lexists(argument):
                advice = "Convert it to UTF-8, or give it as a file with --encoding."
                raise TaskhandError(f"the argument {argument[:40]!a} is not text in this locale. {advice}")
        taskhand(prog_name="taskhand")
    except TaskhandError as error:
        click.echo(f"error: {error.message}", err=True)
        sys.exit(1)

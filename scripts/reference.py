"""Writes docs/reference.md from the commands and the routes themselves."""

from collections.abc import Iterator
from pathlib import Path

import click

from taskhand._cli import taskhand
from taskhand._core.settings import Settings
from taskhand_api.app import create_app

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
INTRODUCTION = """\
# Commands and routes

Generated from the code. `--help` explains each flag, and a running API explains each route at `/docs`.
"""


def command_rows(command: click.Command, path: str) -> Iterator[str]:
    context = click.Context(command)
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            if (child := command.get_command(context, name)) is not None:
                yield from command_rows(child, f"{path} {name}")
        return
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    flags = [max(option.opts, key=len) for option in command.params if isinstance(option, click.Option)]
    summary = command.get_short_help_str(200)
    yield f"| `{' '.join([path, *arguments])}` | {summary} | {' '.join(f'`{flag}`' for flag in flags)} |"


def route_rows() -> Iterator[str]:
    for path, methods in create_app(Settings()).openapi()["paths"].items():
        for method, route in methods.items():
            query = [f"`{one['name']}`" for one in route.get("parameters", ()) if one["in"] == "query"]
            yield f"| `{method.upper()} {path}` | {route['summary'].capitalize()} | {' '.join(query)} |"


def render() -> str:
    commands = ["| Command | Does | Flags |", "|---|---|---|", *command_rows(taskhand, "taskhand")]
    routes = ["| Route | Does | Query |", "|---|---|---|", *route_rows()]
    return "\n".join([INTRODUCTION, "## Commands\n", *commands, "\n## Routes\n", *routes, ""])


if __name__ == "__main__":
    PAGE.write_text(render())

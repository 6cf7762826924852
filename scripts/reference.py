"""Writes docs/reference.md from the commands, the routes and the Python names themselves."""

import inspect
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path

import click
from pydantic import BaseModel

from taskhand._cli import taskhand
from taskhand._core.settings import Settings
from taskhand_api.app import create_app

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
INTRODUCTION = """\
# Commands, routes and Python names

This page is generated from the code. `--help` explains each flag, a running API explains each route and
field at `/docs`, and `help()` each Python name. [Settings](settings.md), [errors](errors.md) and
[limits](limits.md) have pages of their own.
"""
# Flags that several commands share are listed once. A command that has them all shows the name instead.
SHARED_FLAGS = {
    "server": "--config --data-dir --log-format --log-level",
    "client": "--url --json --tenant",
    "filters": "--agent --conversation --batch --schedule --parent --error-code --since --until --metadata",
    "job": "--input --input-file --encoding --attachment --conversation --if-busy --context --metadata "
    "--output-schema --user --memory-scope --priority --timeout-seconds --budget-usd --webhook-url",
    "upload": "--out --budget-usd --new --skip-bad-rows --detach --webhook-url --format --column --sheet "
    "--delimiter --quoting --encoding --header-row --first-row --last-row --decimal --date-order",
}
PAGING = {"limit", "cursor"}
MODULES = ["taskhand", "taskhand.client", "taskhand.testing", "taskhand.testing.replay"]
# The pages on agents, tools and workflows explain these members.
EXPLAINED = {"Agent", "Context", "ContextProvider"}


def code(names: Iterable[str]) -> str:
    return " ".join(f"`{name}`" for name in names)


def flags(command: click.Command) -> str:
    names = [max(option.opts, key=len) for option in command.params if isinstance(option, click.Option)]
    groups = {group: shared.split() for group, shared in SHARED_FLAGS.items()}
    had = {group: shared for group, shared in groups.items() if set(shared) <= set(names)}
    hidden = {flag for shared in had.values() for flag in shared}
    return " ".join([*(f"*{group}*" for group in had), code(name for name in names if name not in hidden)])


def command_lines(command: click.Command, path: str = "") -> Iterator[str]:
    context = click.Context(command)
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            if (child := command.get_command(context, name)) is not None:
                yield from command_lines(child, f"{path} {name}")
        return
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    usage = " ".join([path, *arguments]).strip()
    yield f"- `{usage}`: {command.get_short_help_str(200)} {flags(command).strip()}".rstrip()


def route_lines() -> Iterator[str]:
    for path, methods in create_app(Settings()).openapi()["paths"].items():
        for method, route in methods.items():
            query = [one["name"] for one in route.get("parameters", ()) if one["in"] == "query"]
            names = code(name for name in query if name not in PAGING)
            yield f"- `{method.upper()} {path}`: {route['summary'].capitalize()}. {names}".rstrip()


def python_lines() -> Iterator[str]:
    seen: set[object] = set()
    for module in map(import_module, MODULES):
        found = {
            name: getattr(module, name) for name in module.__all__ if not name.startswith(("_", "Async"))
        }
        yield f"- `{module.__name__}`: {code(spelt(name, value) for name, value in found.items())}"
        for name, value in found.items():
            if name not in EXPLAINED and (its := members(value)) and value not in seen:
                seen.add(value)
                yield f"  - `{name}`: {code(its)}"


def members(kind: object) -> list[str]:
    """The fields of the API's results are left to `/docs`."""
    if not inspect.isclass(kind) or issubclass(kind, dict | Exception):
        return []
    fields = {} if issubclass(kind, BaseModel) else dict.fromkeys(inspect.get_annotations(kind))
    found = {**fields, **vars(kind)}
    return [spelt(name, value) for name, value in found.items() if not name.startswith(("_", "model_c"))]


def spelt(name: str, value: object) -> str:
    """A function has its parameters, with `=` after those that are optional."""
    if not inspect.isfunction(value):
        return name
    parameters = [
        str(one.replace(annotation=one.empty, default=one.empty)) + ("" if one.default is one.empty else "=")
        for one in inspect.signature(value).parameters.values()
        if one.name != "self" and not one.name.startswith("_")
    ]
    return f"{name}({', '.join(parameters)})"


def render() -> str:
    lines = [
        INTRODUCTION,
        "## Commands\n",
        "Each follows `taskhand`, and is listed with its flags.\n",
        *command_lines(taskhand),
        "\nThe flags in italics stand for these:\n",
        *(f"- *{group}*: {code(shared.split())}" for group, shared in SHARED_FLAGS.items()),
        "\n## Routes\n",
        "Each is followed by the parameters of its query. A list also takes `limit` and `cursor`.\n",
        *route_lines(),
        "\n## Python\n",
        "`Client` and its handles, such as `Batches` at `client.batches`, have `Async` twins.\n",
        *python_lines(),
    ]
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(render())

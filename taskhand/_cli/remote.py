"""What the commands that call the API share: their options, their client and their one-line errors."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from taskhand._cli.terminal import one_line
from taskhand._core.jsonio import JsonObject, parse
from taskhand.client import Client
from taskhand.errors import TaskhandError

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class RemoteCommand(click.Command):
    """Adds `--url` and `--json`. Its function receives `client` and `as_json`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Print JSON, one object a line."),
            click.Option(["--url"], metavar="URL", help="The API.  [default: TASKHAND_URL]"),
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            raise TaskhandError(one_line(error.format_message())) from error

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with Client(ctx.params.pop("url")) as client:
                ctx.params["client"] = client
                return super().invoke(ctx)
        except TaskhandError as error:
            error.message = one_line(error.message)  # it may quote a model
            raise


class RemoteGroup(click.Group):
    command_class = RemoteCommand


def json_object(text: str) -> JsonObject:
    try:
        value = parse(text)
    except ValueError as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise ValueError('it must be a JSON object, such as {"cents": 500}')
    return value


def key_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ValueError(f"{text!r} is not KEY=VALUE")
    return key, value


def positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ValueError(f"{text!r} is not a number above 0")


def moment(direction: int) -> Callable[[str], datetime]:
    """Reads an ISO time, local unless it has a zone, or a span from now: past for -1, future for 1."""

    def read(text: str) -> datetime:
        try:
            if span := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", text):
                seconds = direction * float(span[1]) * _UNIT_SECONDS[span[2]]
                return datetime.now(UTC) + timedelta(seconds=seconds)
            return datetime.fromisoformat(text).astimezone(UTC)
        except (ValueError, OverflowError):
            raise ValueError(f"{text!r} is neither a time like 2030-01-31T09:00 nor a span like 2h") from None

    return read

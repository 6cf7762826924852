"""Flags, and reading their values. Each reader raises `BadParameter`, which click shows beside the flag."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import reduce
from pathlib import Path
from typing import Any

import click
from click import BadParameter

from taskhand._core.jsonio import JsonObject, parse

_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhd])")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several of click's decorators as one, in the order in which they would be written."""
    return lambda command: reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


def json_value(text: str) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        raise BadParameter(f"it is not JSON: {error}") from None


def json_object(text: str) -> JsonObject:
    if not isinstance(value := json_value(text), dict):
        raise BadParameter('it must be a JSON object, such as {"cents": 500}')
    return value


def key_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise BadParameter(f"{text!r} is not KEY=VALUE")
    return key, value


def positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise BadParameter(f"{text!r} is not a number above 0")


def names(text: str) -> list[str]:
    if not (listed := [name for part in text.split(",") if (name := part.strip())]):
        raise BadParameter("name at least one")
    return listed


def span(text: str) -> float:
    """A length of time, in seconds."""
    if not (found := _SPAN.fullmatch(text)):
        raise BadParameter(f"{text!r} is not a span like 30d, 12h, 15m or 0s")
    return float(found[1]) * _UNIT_SECONDS[found[2]]


def moment(direction: int) -> Callable[[str], datetime]:
    """Reads an ISO time, local unless it has a zone, or a span from now: past for -1, future for 1."""

    def read(text: str) -> datetime:
        try:
            if _SPAN.fullmatch(text):
                return datetime.now(UTC) + timedelta(seconds=direction * span(text))
            return datetime.fromisoformat(text).astimezone(UTC)
        except (ValueError, OverflowError):
            raise BadParameter(
                f"{text!r} is neither a time like 2030-01-31T09:00 nor a span like 2h"
            ) from None

    return read


local_file = click.Path(exists=True, dir_okay=False, path_type=Path)

"""Comparing an answer with what was expected, and reading a judge's verdict."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from taskhand._core import jsonio
from taskhand._core.evals.plan import Expectation
from taskhand._core.jsonio import JsonObject

JUDGE_INPUT = ("input", "output", "expected")
VERDICT_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "score": {"type": "number", "minimum": 0, "maximum": 1, "description": "0 is wrong, 1 is right."},
    },
    "required": ["reason", "score"],
    "additionalProperties": False,
}
"""Asked of a judge that has no output schema of its own."""

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,4})?")


def compared(output: Any, expect: Sequence[Expectation]) -> Any:
    """The part of the output that stands against the expected value; with several columns, by column."""
    parts = {one.column: _part(output, one) for one in expect}
    return parts if len(parts) > 1 else next(iter(parts.values()), output)


def _part(output: Any, one: Expectation) -> Any:
    if one.field is None:
        return output.get(one.column, output) if isinstance(output, dict) else output
    output = _parsed(output)
    if isinstance(output, dict) and one.field in output:
        return output[one.field]
    for name in one.field.split("."):
        output = output.get(name) if isinstance(output, dict) else None
    return output


def matches(got: Any, expected: Any) -> bool:
    """Equal but for case, outer spaces and how a number is written, at any depth."""
    if isinstance(got, dict | list) or isinstance(expected, dict | list):
        got, expected = _parsed(got), _parsed(expected)
    if isinstance(got, dict) and isinstance(expected, dict):
        return got.keys() == expected.keys() and all(matches(got[key], expected[key]) for key in got)
    if isinstance(got, list) and isinstance(expected, list):
        return len(got) == len(expected) and all(map(matches, got, expected))
    return normal(got) == normal(expected)


def normal(value: Any) -> str | Decimal:
    text = "" if value is None else unicodedata.normalize("NFC", jsonio.as_text(value).strip().casefold())
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def _parsed(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return jsonio.clean(jsonio.loads(value))
    return value


def score_in(verdict: Any) -> float | None:
    """`None` unless it is, or has as its `score`, a truth value or a number from 0 to 1."""
    score = verdict.get("score") if isinstance(verdict, dict) else verdict
    return float(score) if isinstance(score, int | float) and 0 <= score <= 1 else None

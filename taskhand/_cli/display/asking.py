"""Asking the person at the terminal."""

import sys
from typing import Any

from taskhand._cli.display.terminal import echo, one_line
from taskhand._core.jobs import answers
from taskhand._core.jsonio import JsonObject
from taskhand.errors import InvalidInputError


def read_line(prompt: str) -> str:
    if sys.stdin.isatty() and sys.stdout.isatty():
        return input(prompt)
    echo(prompt, err=True, nl=False)  # `input` would write it among the answers
    return input()


def read_answer(question: str, schema: JsonObject) -> Any:
    """Asks until the answer fits. Raises `EOFError` if the input ends first."""
    echo(question, err=True, bold=True)
    hint = one_line(answers.hint(schema))
    while True:
        try:
            if text := read_line(f"Answer ({hint}): " if hint else "Answer: ").strip():
                return answers.read(schema, text)
        except InvalidInputError as error:
            echo(f"error: {one_line(error.message)}", err=True, fg="red")

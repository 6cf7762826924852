"""Printing text from users, models and tools, so that a terminal shows it and never obeys it."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import click
from pydantic_core import to_json
from rich.cells import cell_len

Item = TypeVar("Item")

EXIT_INTERRUPTED = 130

# Controls other than tab and newline, and the characters that reorder or break a line unseen.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """Unsafe characters as JSON escapes. JSON text keeps its meaning."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def as_text(value: Any, *, indent: int | None = None) -> str:
    """A string as it is, anything else as JSON."""
    return value if isinstance(value, str) else to_json(value, indent=indent).decode()


def one_line(value: Any, width: int | None = None) -> str:
    text = " ".join(visible(as_text(value)).split())
    return text if width is None or len(text) <= width else text[: width - 3] + "..."


def echo(text: str = "", *, err: bool = False, nl: bool = True, **style: Any) -> None:
    text = visible(text)
    click.echo(click.style(text, **style) if style else text, err=err, nl=nl)


def note(text: str) -> None:
    """Progress, which stays out of a pipe."""
    echo(one_line(text), err=True, dim=True)


def echo_json(value: Any) -> None:
    echo(to_json(value).decode())


def echo_item(item: Any, as_json: bool, text: str) -> None:
    echo(to_json(item).decode() if as_json else text)


def echo_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    cells = [[one_line(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        echo("  ".join(padded).rstrip(), **({} if number else {"bold": True}))


def echo_list(
    items: Iterable[Item],
    as_json: bool,
    header: Sequence[str],
    row: Callable[[Item], Sequence[str]],
    none: str,
) -> None:
    """One JSON object a line, or a table. `none` is said in place of an empty table."""
    if as_json:
        for item in items:
            echo_json(item)
    elif rows := [row(item) for item in items]:
        echo_table(header, rows)
    else:
        note(none)


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def dollars(amount: float | None) -> str:
    return "" if amount is None else f"${amount:,.{2 if amount >= 1 or not amount else 6}f}"

"""Writing xlsx. The rows wait in temporary files, since the zip is made only after the last."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from itertools import chain
from math import isfinite
from typing import Any

from xlsxwriter import Workbook

from taskhand._core import jsonio
from taskhand._core.files import scratch
from taskhand._datasets.notation import Notation

MAX_CELL_CHARACTERS = 32_767

_CHUNK_BYTES = 2**16
_ROWS_PER_TURN = 1000
_CUT = " [cut: see the CSV or JSON Lines results]"
_EXACT_INTEGERS = 10**15
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d)?")
_FIRST_DATE = "1900-03-01"
"""Excel counts a 29 February 1900, so programs disagree about the days before."""
_DATE, _MOMENT = 14, 22
"""Built-in formats, which follow the reader's locale."""


@dataclass(frozen=True)
class Original:
    """The first columns, which are the uploaded file's, and what their text may stand for."""

    columns: int
    has_dates: bool
    notation: Notation | None


def write_workbook(header: list[str], rows: Iterator[list[Any]], original: Original) -> Iterator[bytes]:
    with scratch.folder() as folder:
        path = folder / "results.xlsx"
        with Workbook(path, {"constant_memory": True, "tmpdir": str(folder), "use_zip64": True}) as book:
            style = cache(lambda **properties: book.add_format(properties))
            sheet = book.add_worksheet("Results")
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, len(header) - 1, 20)
            for number, row in enumerate(chain([header], rows)):
                for column, value in enumerate(row):
                    is_original = number > 0 and column < original.columns
                    _write(sheet, (number, column), value, style, original if is_original else None)
                if number % _ROWS_PER_TURN == 0:
                    yield b""  # so that a download that was given up can stop
        with path.open("rb") as file:
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")


def _write(
    sheet: Any, at: tuple[int, int], value: Any, style: Callable[..., Any], original: Original | None
) -> None:
    """Never by `sheet.write`, which makes formulas and links of text."""
    if isinstance(value, bool):
        sheet.write_boolean(*at, value)
    elif (isinstance(value, float) and isfinite(value)) or (
        isinstance(value, int) and abs(value) < _EXACT_INTEGERS
    ):
        sheet.write_number(*at, value)
    elif value is not None and (text := _fitted(jsonio.as_text(value))):
        if original and original.has_dates and (moment := _moment(text)):
            sheet.write_datetime(*at, moment, style(num_format=_MOMENT if "T" in text else _DATE))
        elif original and original.notation and (figure := original.notation.figure(text)):
            sheet.write_number(*at, figure[0], style(num_format=figure[1]))
        elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter 3.2 takes it for its own XML
            sheet.write_rich_string(*at, text[0], text[1], text[2:])
        else:  # with quote_prefix, text stays text even after someone edits the cell
            sheet.write_string(*at, text, style(quote_prefix=True) if text[0] in "=+-@" else None)


def _fitted(text: str) -> str:
    """Excel counts UTF-16 units, and calls a workbook with a longer cell damaged."""
    if (
        len(text) * 2 <= MAX_CELL_CHARACTERS
        or len(units := text.encode("utf-16-le")) <= MAX_CELL_CHARACTERS * 2
    ):
        return text
    return units[: (MAX_CELL_CHARACTERS - len(_CUT)) * 2].decode("utf-16-le", "ignore") + _CUT


def _moment(text: str) -> datetime | None:
    with suppress(ValueError):
        if _ISO_DATE.fullmatch(text) and text >= _FIRST_DATE:
            return datetime.fromisoformat(text)
    return None

"""Writing xlsx. The rows wait in temporary files, since the zip is made only after the last."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain
from math import isfinite
from pathlib import Path
from typing import Any

from xlsxwriter import Workbook

from taskhand._core import jsonio

MAX_CELL_CHARACTERS = 32_767

_CHUNK_BYTES = 2**16
_ROWS_PER_TURN = 1000
_CUT = " [cut: see the CSV or JSON Lines results]"
_EXACT_INTEGERS = 10**15
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d)?")
_FIRST_DATE = "1900-03-01"
"""Excel counts a 29 February 1900, so programs disagree about the days before."""
# With quote_prefix, text stays text even after someone edits the cell.
_STYLES = {"date": {"num_format": 14}, "moment": {"num_format": 22}, "text": {"quote_prefix": True}}


def write_workbook(
    header: list[str], rows: Iterator[list[Any]], scratch_prefix: str, *, dated_columns: int
) -> Iterator[bytes]:
    """ISO dates in the first `dated_columns` become dates."""
    with tempfile.TemporaryDirectory(prefix=scratch_prefix) as folder:
        path = Path(folder, "results.xlsx")
        with Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book:
            styles = {name: book.add_format(style) for name, style in _STYLES.items()}
            sheet = book.add_worksheet("Results")
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, len(header) - 1, 20)
            for number, row in enumerate(chain([header], rows)):
                for column, value in enumerate(row):
                    _write(
                        sheet, (number, column), value, styles, dated=number > 0 and column < dated_columns
                    )
                if number % _ROWS_PER_TURN == 0:
                    yield b""  # so that a download that was given up can stop
        with path.open("rb") as file:
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")


def _write(sheet: Any, at: tuple[int, int], value: Any, styles: dict[str, Any], *, dated: bool) -> None:
    """Never by `sheet.write`, which makes formulas and links of text."""
    if isinstance(value, bool):
        sheet.write_boolean(*at, value)
    elif (isinstance(value, float) and isfinite(value)) or (
        isinstance(value, int) and abs(value) < _EXACT_INTEGERS
    ):
        sheet.write_number(*at, value)
    elif value is not None and (text := _fitted(jsonio.as_text(value))):
        if dated and (moment := _moment(text)):
            sheet.write_datetime(*at, moment, styles["moment" if "T" in text else "date"])
        elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter 3.2 takes it for its own XML
            sheet.write_rich_string(*at, text[0], text[1], text[2:])
        else:
            sheet.write_string(*at, text, styles["text"] if text[0] in "=+-@" else None)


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

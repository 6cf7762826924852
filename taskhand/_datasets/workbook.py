"""Reading xlsx as a stream: choosing the sheet, and giving its rows.

Spreadsheet libraries hold a whole sheet or its strings in memory, and read `#N/A` as an empty cell.
"""

import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from taskhand._datasets import limits
from taskhand._datasets.options import ReadOptions
from taskhand._datasets.source import Line, Source, is_blank, listed, name_key, quoted, unreadable
from taskhand._datasets.table import names_found, read_table
from taskhand._datasets.workbook_parts import DAMAGE, Attributes, Parts, damaged, local_name
from taskhand._datasets.workbook_values import SharedStrings, Values
from taskhand.errors import TooLargeError

_NOTES_ROWS = 20


def read_workbook(path: Path, wanted: set[str], options: ReadOptions, stack: ExitStack) -> Source:
    try:
        book = _Workbook(Parts(stack.enter_context(zipfile.ZipFile(path)), path.stat().st_size), stack)
    except DAMAGE as error:
        raise damaged() from error
    sheet = _named_sheet(book, options.sheet) if options.sheet else _data_sheet(book, wanted)
    source = read_table(book.lines(sheet), wanted, options, ragged=True)
    if options.sheet or len(book.sheets) == 1:
        return source
    return replace(source, notes=[f"Only the sheet {quoted(sheet)} is read.", *source.notes])


def _named_sheet(book: "_Workbook", name: str) -> str:
    by_position = {str(position): sheet for position, sheet in enumerate(book.sheets, 1)}
    choices = by_position | {name_key(sheet): sheet for sheet in book.sheets}
    if sheet := name if name in book.sheets else choices.get(name_key(name)):
        return sheet
    raise unreadable(f"the workbook has no sheet {quoted(name)}; its sheets are {listed(book.sheets)}")


def _data_sheet(book: "_Workbook", wanted: set[str]) -> str:
    """The one sheet that has the wanted columns, or else the one that is more than a few notes."""

    def promise(sheet: str) -> tuple[int, bool, bool]:
        rows = [cells for _, cells in islice(book.lines(sheet), _NOTES_ROWS)]
        wide = sum(sum(not is_blank(cell) for cell in cells) > 1 for cells in rows)
        names = max((names_found(cells, wanted) for cells in rows), default=0)
        return names, len(rows) > 1 if names else wide > 1 or len(rows) == _NOTES_ROWS, bool(rows)

    visible = [sheet for sheet in book.sheets if sheet not in book.hidden] or list(book.sheets)
    if len(visible) == 1:
        return visible[0]
    scores = {sheet: promise(sheet) for sheet in visible}
    best = [sheet for sheet in visible if scores[sheet] == max(scores.values())]
    if len(best) > 1 and any(scores[best[0]]):
        raise unreadable(f"the sheets {listed(best)} could each hold the rows; set the option `sheet`")
    return best[0]


class _Workbook:
    def __init__(self, parts: Parts, stack: ExitStack) -> None:
        self._parts = parts
        main = dict(parts.links("").values())["officeDocument"]
        links = parts.links(main)
        self.sheets: dict[str, str] = {}
        self.hidden: set[str] = set()
        is_1904 = False
        for tag, attributes in parts.elements(main):
            if tag == "workbookPr" and attributes.get("date1904") in ("1", "true"):
                is_1904 = True
            elif tag == "sheet":
                kind, part = links[{local_name(key): value for key, value in attributes.items()}["id"]]
                if kind == "worksheet":
                    self.sheets[attributes["name"]] = part
                if attributes.get("state", "visible") != "visible":
                    self.hidden.add(attributes["name"])
        if not self.sheets:
            raise damaged()
        if len(self.sheets) > limits.MAX_SHEETS:
            raise TooLargeError(f"the workbook has more than {limits.MAX_SHEETS} sheets; save one on its own")
        by_kind = dict(links.values())
        self._values = Values(parts, by_kind.get("styles"), is_1904=is_1904)
        self._strings = SharedStrings(stack.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
        if by_kind.get("sharedStrings", "") in parts:
            self._strings.load(parts, by_kind["sharedStrings"])

    def lines(self, sheet: str) -> Iterator[Line]:
        ready: list[Line] = []
        text: list[str] = []
        cells: list[Any] = []
        cell: Attributes = {}
        number = column = kept = size = total = 0
        phonetic = has_formula = False
        shared_string = lru_cache(maxsize=64)(self._strings.get)

        def start(tag: str, attributes: Attributes) -> None:
            nonlocal number, column, cell, phonetic, has_formula
            del text[kept:]
            tag = local_name(tag)
            if tag == "c":
                cell = attributes
                column = _column_number(cell["r"].rstrip("0123456789")) if "r" in cell else column + 1
            elif tag == "row":
                number, column = int(attributes.get("r", number + 1)), 0
            elif tag == "f":
                has_formula = True
            elif tag == "rPh":
                phonetic = True
            elif tag == "dimension":
                _check_range(sheet, attributes.get("ref", ""))

        def end(tag: str) -> None:
            nonlocal cells, kept, size, total, phonetic, has_formula
            tag = local_name(tag)
            if tag == "v" or (tag == "t" and not phonetic):
                kept = len(text)
            elif tag == "c":
                if raw := "".join(text[:kept]):
                    value = shared_string(raw) if cell.get("t") == "s" else self._values.read(raw, cell)
                    size += len(value) if isinstance(value, str) else 1
                    if column > limits.MAX_COLUMNS:
                        raise limits.too_wide(number)
                    if size > limits.MAX_ROW_CHARACTERS:
                        raise limits.too_long(number)
                    if column > len(cells):
                        cells += [""] * (column - len(cells))
                    cells[column - 1] = value
                elif has_formula and cell.get("t") != "str":
                    raise unreadable(
                        f"row {number}, column {column}: a formula has no saved result; "
                        "open the workbook in a spreadsheet and save it again"
                    )
                kept, phonetic, has_formula = 0, False, False
            elif tag == "row":
                if not all(map(is_blank, cells)):
                    ready.append((number, cells))
                cells, total, size = [], total + size, 0
                if total > limits.MAX_UNPACKED_BYTES:  # one shared string may fill any number of cells
                    raise TooLargeError(f"the sheet holds over {limits.MAX_UNPACKED_BYTES:,} characters")

        try:
            for _ in self._parts.parse(self.sheets[sheet], start, end, text):
                yield from ready
                ready.clear()
        except DAMAGE as error:
            raise damaged() from error


@lru_cache(maxsize=limits.MAX_COLUMNS)
def _column_number(letters: str) -> int:
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise damaged()
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _check_range(sheet: str, reference: str) -> None:
    corner = re.search(r"([A-Z]{1,3})(\d+)$", reference[-30:])
    if corner and _column_number(corner[1]) * int(corner[2]) > limits.MAX_ROWS * limits.MAX_COLUMNS:
        raise TooLargeError(
            f"the sheet {quoted(sheet)} reaches to cell {corner[0]}, past {limits.MAX_ROWS:,} rows of "
            f"{limits.MAX_COLUMNS:,} columns; delete the unused rows and columns, or save it as CSV"
        )

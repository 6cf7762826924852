"""Reading xlsx: choosing the sheet, and giving its cells as a spreadsheet shows them."""

import re
import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import cached_property
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.datetime import from_excel

from taskhand._datasets import limits
from taskhand._datasets.options import ReadOptions
from taskhand._datasets.source import Line, Source, is_blank, listed, name_key, quoted, unreadable
from taskhand._datasets.table import names_found, read_table
from taskhand.errors import TaskhandError, TooLargeError

_NOTES_ROWS = 20
_SMALL_BYTES = 2**24
_PIECE_END = re.compile(rb"</(\w+:)?(row|si)>")
_UNREAD_PART = re.compile(r"xl/(media|embeddings|model|pivotCache|externalLinks|calcChain)")
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")
"""How xlsx writes a character that XML cannot hold. openpyxl leaves it in the text."""
_EAST_ASIAN_DATE_FORMATS = {*range(27, 37), *range(50, 59)}
"""Built into Excel, but unknown to openpyxl."""


def read_workbook(path: Path, wanted: set[str], options: ReadOptions, stack: ExitStack) -> Source:
    warnings.filterwarnings("ignore", module="openpyxl")  # of features that saving would lose
    with _refusing_damage():
        _check_size(path)
        book = _Workbook(path, stack)
    sheet = _named_sheet(book, options.sheet) if options.sheet else _data_sheet(book, wanted)
    source = read_table(stack.enter_context(closing(book.lines(sheet))), wanted, options, ragged=True)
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

    visible = [name for name, sheet in book.sheets.items() if sheet.sheet_state == "visible"] or [
        *book.sheets
    ]
    if len(visible) == 1:
        return visible[0]
    scores = {sheet: promise(sheet) for sheet in visible}
    best = [sheet for sheet in visible if scores[sheet] == max(scores.values())]
    if len(best) > 1 and any(scores[best[0]]):
        raise unreadable(f"the sheets {listed(best)} could each hold the rows; set the option `sheet`")
    return best[0]


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except TaskhandError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a bad file
        raise unreadable(
            "the file is not an xlsx workbook, or it is damaged; save it again as an Excel Workbook or CSV"
        ) from error


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        # zipfile never unpacks more than a part declares, so these sizes can be trusted.
        unpacked = sum(part.file_size for part in archive.infolist())
        by_ratio = max(_SMALL_BYTES, path.stat().st_size * limits.MAX_UNPACK_RATIO)
        if unpacked > min(limits.MAX_UNPACKED_BYTES, by_ratio):
            raise TooLargeError(
                f"the workbook unpacks to {unpacked:,} bytes; the limit is {limits.MAX_UNPACKED_BYTES:,}, "
                f"or {limits.MAX_UNPACK_RATIO} times its size. Split it, or save it as CSV"
            )
        for part in archive.infolist():
            if part.file_size < limits.MAX_XML_BYTES or _UNREAD_PART.match(part.filename):
                continue
            fits = (
                "sharedstrings" not in part.filename.lower() or part.file_size <= limits.MAX_SHARED_TEXT_BYTES
            )
            with archive.open(part) as xml:
                while fits and len(block := xml.read(limits.MAX_XML_BYTES)) == limits.MAX_XML_BYTES:
                    fits = bool(_PIECE_END.search(block))
            if not fits:
                raise TooLargeError(f"the workbook's {quoted(part.filename)} is too large; save it as CSV")


class _Workbook:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path = path
        self._stack = stack
        self.sheets = self._load(data_only=False)
        if not self.sheets:
            raise ValueError("it has no sheet of cells")
        if len(self.sheets) > limits.MAX_SHEETS:
            raise TooLargeError(f"the workbook has more than {limits.MAX_SHEETS} sheets; save one on its own")

    @cached_property
    def _saved_results(self) -> dict[str, Any]:
        """openpyxl gives formulas or their results, and among results a missing one passes for no value."""
        return self._load(data_only=True)

    def _load(self, *, data_only: bool) -> dict[str, Any]:
        file = self._stack.enter_context(self._path.open("rb"))  # given a path, it would judge by the name
        book: Any = openpyxl.load_workbook(file, read_only=True, data_only=data_only, keep_links=False)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # the declared range may be too small, or the whole grid
        return {sheet.title: sheet for sheet in book.worksheets}

    def _rows(self, sheet: str) -> Iterator[tuple[int, Any]]:
        """Each row's number and cells, with saved results in place of formulas."""
        results = None
        for number, row in enumerate(self.sheets[sheet].iter_rows(), 1):
            if number > limits.MAX_ROW_NUMBER:
                raise limits.too_many_rows()
            formulas = [index for index, cell in enumerate(row) if cell.data_type == "f"]
            if formulas and results is None:
                results = self._saved_results[sheet].iter_rows(min_row=number)
            cells = row if results is None else next(results)
            for index in formulas:
                if cells[index].value is None and cells[index].data_type != "str":
                    raise unreadable(
                        f"row {number}, column {index + 1}: a formula has no saved result; "
                        "open the workbook in a spreadsheet and save it again"
                    )
            yield number, cells

    def lines(self, sheet: str) -> Generator[Line, None, None]:
        total = 0
        with _refusing_damage():
            for number, row in self._rows(sheet):
                cells = [_shown(cell) for cell in row]
                size = sum(len(cell) for cell in cells if isinstance(cell, str))
                total += size + len(cells)
                if size > limits.MAX_ROW_CHARACTERS:
                    raise limits.too_long(number)
                if total > limits.MAX_UNPACKED_BYTES:  # one shared text may fill any number of cells
                    raise TooLargeError(f"the sheet holds over {limits.MAX_UNPACKED_BYTES:,} characters")
                while cells and cells[-1] == "":
                    cells.pop()
                if len(cells) > limits.MAX_COLUMNS:
                    raise limits.too_wide(number)
                if not all(map(is_blank, cells)):
                    yield number, cells


def _shown(cell: Any) -> Any:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value) if "_x" in value else value
    if cell.data_type == "n":
        if not (cell.has_style and cell.style_array.numFmtId in _EAST_ASIAN_DATE_FORMATS):
            return _number(value, cell.number_format if cell.has_style else "")
        value = from_excel(value, cell.parent.parent.epoch)
    if isinstance(value, datetime):
        return (value + timedelta(seconds=0.5)).isoformat(timespec="seconds").removesuffix("T00:00:00")
    if isinstance(value, time):
        value = datetime.combine(date.min, value) - datetime.min
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return value.isoformat() if isinstance(value, date) else value


def _number(value: float, number_format: str) -> float | str:
    if isinstance(value, float):
        if not isfinite(value):
            return str(value)
        # A spreadsheet shows 15 digits, and stores the noise of binary fractions after them.
        value = float(f"{value:.15g}")
        if not value.is_integer() or abs(value) >= 2**63:
            return value
    zeros = re.sub(r'"[^"]*"|[\\_*].|\[[^\]]*\]|;.*', "", number_format[:255])
    is_padded = len(zeros) > 1 and not zeros.strip("0") and value >= 0
    return str(int(value)).zfill(len(zeros)) if is_padded else int(value)

"""Reading xlsx as a stream.

Spreadsheet libraries hold a whole sheet or its strings in memory, and read `#N/A` as an empty cell.
"""

import posixpath
import re
import tempfile
import zipfile
import zlib
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import Any, TypeAlias
from xml.parsers import expat

from taskhand._core import jsonio
from taskhand._datasets import limits
from taskhand._datasets.options import ReadOptions
from taskhand._datasets.source import Line, Source, is_blank, listed, name_key, quoted, unreadable
from taskhand._datasets.table import names_found, read_table
from taskhand.errors import TooLargeError

_Attributes: TypeAlias = dict[str, str]

_BLOCK_BYTES = 2**16
_MAX_INDEX_BYTES = 2**25
"""For each part that is read whole: the lists of sheets, links and styles."""
_SMALL_BYTES = 2**24
_NOTES_ROWS = 20
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|e[+-]', re.IGNORECASE)
_BUILT_IN_FORMATS = {
    **dict.fromkeys((*range(14, 18), 22, *range(27, 32), *range(34, 37), *range(50, 59)), "ymd"),
    **dict.fromkeys((*range(18, 22), 32, 33, 45, 46, 47), "hs"),
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, expat.ExpatError, EOFError, LookupError, ValueError, RuntimeError)


def read_workbook(path: Path, wanted: set[str], options: ReadOptions, stack: ExitStack) -> Source:
    try:
        book = _Workbook(stack.enter_context(zipfile.ZipFile(path)), path.stat().st_size, stack)
    except _DAMAGE as error:
        raise _damaged() from error
    sheet = _named_sheet(book, options.sheet) if options.sheet else _data_sheet(book, wanted)
    source = read_table(book.lines(sheet), wanted, options, ragged=True)
    if options.sheet or len(book.sheets) == 1:
        return source
    return replace(source, notes=[f"Only the sheet {quoted(sheet)} is read.", *source.notes])


def _damaged() -> Exception:
    return unreadable("the file is not an xlsx workbook, or it is damaged; save it again as xlsx or CSV")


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
    def __init__(self, archive: zipfile.ZipFile, size: int, stack: ExitStack) -> None:
        # zipfile never unpacks more than a part declares, so these sizes can be trusted.
        unpacked = sum(part.file_size for part in archive.infolist())
        self._allowance = min(limits.MAX_UNPACKED_BYTES, max(_SMALL_BYTES, size * limits.MAX_UNPACK_RATIO))
        if unpacked > self._allowance:
            raise TooLargeError(
                f"the workbook unpacks to {unpacked:,} bytes; the limit is {limits.MAX_UNPACKED_BYTES:,}, "
                f"or {limits.MAX_UNPACK_RATIO} times its size. Split it, or save it as CSV"
            )
        self._archive = archive
        self._parts = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        main = dict(self._links("").values())["officeDocument"]
        links = self._links(main)
        self.sheets: dict[str, str] = {}
        self.hidden: set[str] = set()
        self._is_1904 = False
        for tag, attributes in self._elements(main):
            if tag == "workbookPr" and attributes.get("date1904") in ("1", "true"):
                self._is_1904 = True
            elif tag == "sheet":
                kind, part = links[{_local(key): value for key, value in attributes.items()}["id"]]
                if kind == "worksheet":
                    self.sheets[attributes["name"]] = part
                if attributes.get("state", "visible") != "visible":
                    self.hidden.add(attributes["name"])
        if not self.sheets:
            raise _damaged()
        if len(self.sheets) > limits.MAX_SHEETS:
            raise TooLargeError(f"the workbook has more than {limits.MAX_SHEETS} sheets; save one on its own")
        by_kind = dict(links.values())
        self._formats = self._read_formats(by_kind["styles"]) if "styles" in by_kind else {}
        self._strings = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._string_ends = array("Q", [0])
        if by_kind.get("sharedStrings", "").lower() in self._parts:
            self._spool_strings(by_kind["sharedStrings"])

    def _parse(
        self,
        part: str,
        start: Callable[[str, _Attributes], None],
        end: Callable[[str], None] | None = None,
        text: list[str] | None = None,
    ) -> Iterator[None]:
        """Feed a part to the handlers, and its characters to `text`, pausing after each block."""

        def refuse_entities(*_: Any) -> None:
            raise _damaged()

        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = refuse_entities
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler = None if text is None else text.append
        with self._archive.open(self._parts[part.lower()]) as file:
            while block := file.read(_BLOCK_BYTES):
                parser.Parse(block)
                pending = file.tell() - parser.CurrentByteIndex
                if max(pending, sum(map(len, text or ()))) > limits.MAX_ROW_CHARACTERS:
                    raise TooLargeError(f"a cell is longer than {limits.MAX_ROW_CHARACTERS:,} characters")
                yield
        parser.Parse(b"", True)
        yield

    def _elements(self, part: str) -> Iterator[tuple[str, _Attributes]]:
        if self._archive.getinfo(self._parts[part.lower()]).file_size > _MAX_INDEX_BYTES:
            raise TooLargeError(f"the workbook's {quoted(part)} is too large; save the sheet as CSV")
        found: list[tuple[str, _Attributes]] = []
        for _ in self._parse(part, lambda tag, attributes: found.append((_local(tag), attributes))):
            yield from found
            found.clear()

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the path of each part that this one refers to, by id."""
        folder, name = posixpath.split(part)
        return {
            link["Id"]: (
                posixpath.basename(link["Type"]),
                posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/"),
            )
            for tag, link in self._elements(posixpath.join(folder, "_rels", f"{name}.rels"))
            if tag == "Relationship"
        }

    def _read_formats(self, part: str) -> dict[str, str]:
        """By style, the number formats that change what a value means: dates, times and leading zeros."""
        codes = dict(_BUILT_IN_FORMATS)
        styles: list[int] = []
        section = ""
        for tag, attributes in self._elements(part):
            if tag in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
                section = tag
            elif (section, tag) == ("numFmts", "numFmt"):
                code = _FORMAT_LITERAL.sub("", attributes["formatCode"][:255]).lower().partition(";")[0]
                codes[int(attributes["numFmtId"])] = code if re.search("[ymdhs]|^00+$", code) else ""
            elif (section, tag) == ("cellXfs", "xf"):
                styles.append(int(attributes.get("numFmtId", 0)))
        return {str(style): codes[number] for style, number in enumerate(styles) if codes.get(number)}

    def _spool_strings(self, part: str) -> None:
        text: list[str] = []
        kept = 0
        phonetic = False

        def start(tag: str, _: _Attributes) -> None:
            nonlocal phonetic
            del text[kept:]
            phonetic = phonetic or _local(tag) == "rPh"

        def end(tag: str) -> None:
            nonlocal kept, phonetic
            tag = _local(tag)
            if tag == "t" and not phonetic:
                kept = len(text)
            elif tag == "si":
                size = self._strings.write(_unescaped("".join(text[:kept])).encode())
                self._string_ends.append(self._string_ends[-1] + size)
                kept, phonetic = 0, False

        for _ in self._parse(part, start, end, text):
            pass

    def lines(self, sheet: str) -> Iterator[Line]:
        ready: list[Line] = []
        text: list[str] = []
        cells: list[Any] = []
        cell: _Attributes = {}
        number = column = kept = size = total = 0
        phonetic = has_formula = False
        shared_string = lru_cache(maxsize=64)(self._shared_string)

        def start(tag: str, attributes: _Attributes) -> None:
            nonlocal number, column, cell, phonetic, has_formula
            del text[kept:]
            tag = _local(tag)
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
            tag = _local(tag)
            if tag == "v" or (tag == "t" and not phonetic):
                kept = len(text)
            elif tag == "c":
                if raw := "".join(text[:kept]):
                    value = shared_string(raw) if cell.get("t") == "s" else self._value(raw, cell)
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
            for _ in self._parse(self.sheets[sheet], start, end, text):
                yield from ready
                ready.clear()
        except _DAMAGE as error:
            raise _damaged() from error

    def _shared_string(self, index: str) -> str:
        start, end = self._string_ends[int(index)], self._string_ends[int(index) + 1]
        self._strings.seek(start)
        return self._strings.read(end - start).decode()

    def _value(self, raw: str, cell: _Attributes) -> Any:
        kind = cell.get("t", "n")
        if kind == "b":
            return raw in ("1", "true")
        if kind != "n":
            return raw.removesuffix("T00:00:00") if kind == "d" else _unescaped(raw)
        # A spreadsheet shows 15 digits, and stores the noise of binary fractions after them.
        number = int(raw) if raw.isdecimal() else float(raw) if len(raw) < 17 else float(f"{float(raw):.15g}")
        if isinstance(number, float):
            if not isfinite(number):
                return raw
            if number.is_integer() and abs(number) < 2**63:
                number = int(number)
        code = self._formats.get(cell.get("s", "0"))
        if code is None or number < 0:
            return number
        if code.strip("0"):
            return self._moment(raw, code) or number
        return str(number).zfill(len(code)) if isinstance(number, int) else number

    def _moment(self, raw: str, code: str) -> str | None:
        """A date or a time, in ISO 8601."""
        try:
            seconds = round(float(raw) * 86_400)
            if not re.search("[yd]|mmm", code):
                return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
            # The 1900 system counts a 29 February that never was.
            first = (
                datetime(1904, 1, 1) if self._is_1904 else datetime(1899, 12, 31 if float(raw) < 60 else 30)
            )
            return (first + timedelta(seconds=seconds)).isoformat().removesuffix("T00:00:00")
        except OverflowError:
            return None


@lru_cache(maxsize=256)
def _local(tag: str) -> str:
    return tag.rpartition(":")[2]


@lru_cache(maxsize=limits.MAX_COLUMNS)
def _column_number(letters: str) -> int:
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise _damaged()
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _check_range(sheet: str, reference: str) -> None:
    corner = re.search(r"([A-Z]{1,3})(\d+)$", reference[-30:])
    if corner and _column_number(corner[1]) * int(corner[2]) > limits.MAX_ROWS * limits.MAX_COLUMNS:
        raise TooLargeError(
            f"the sheet {quoted(sheet)} reaches to cell {corner[0]}, past {limits.MAX_ROWS:,} rows of "
            f"{limits.MAX_COLUMNS:,} columns; delete the unused rows and columns, or save it as CSV"
        )


def _unescaped(text: str) -> str:
    """xlsx writes a character that XML cannot hold as `_x000D_`."""
    if "_x" not in text:
        return text
    units = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return jsonio.clean_text(units.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))

"""Writing xlsx as a stream. Spreadsheet libraries give no byte until they have the last row."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain, product
from math import isfinite
from string import ascii_uppercase
from typing import Any

from taskhand._core import jsonio

MAX_CELL_CHARACTERS = 32_767
MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_BYTES = 2**31 - 2**26
"""Below the size at which a zip entry needs the 64-bit form."""

_CHUNK_BYTES = 2**16
_CUT = " [cut: see the CSV or JSON Lines results]"
_EXACT_INTEGERS = 10**15
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d)?")
_SPECIAL = re.compile("[&<>\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_LETTERS = ["".join(letters) for size in (1, 2, 3) for letters in product(ascii_uppercase, repeat=size)]

_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f"{_SCHEMAS}/spreadsheetml/2006/main"
_LINKS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_SHEET_START = (
    f'{_XML}<worksheet xmlns="{_MAIN}"><sheetViews><sheetView workbookViewId="0">'
    '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
    '<sheetFormatPr defaultColWidth="20" defaultRowHeight="15"/><sheetData>'
)
_DATE_STYLE, _TIME_STYLE, _TEXT_STYLE = 1, 2, 3
_STYLES = (
    f'<styleSheet xmlns="{_MAIN}"><fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills count="2"><fill><patternFill patternType="none"/></fill>'
    '<fill><patternFill patternType="gray125"/></fill></fills>'
    '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
    '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>'
    '<cellXfs count="4"><xf numFmtId="0" xfId="0"/><xf numFmtId="14" xfId="0" applyNumberFormat="1"/>'
    '<xf numFmtId="22" xfId="0" applyNumberFormat="1"/>'
    # With quotePrefix, text stays text even after someone edits the cell.
    '<xf numFmtId="0" xfId="0" quotePrefix="1"/></cellXfs>'
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)


class _Pipe(io.RawIOBase):
    """A file that cannot seek, which makes zipfile write strictly forwards."""

    def __init__(self) -> None:
        self.held = bytearray()

    def write(self, data: Any) -> int:
        self.held += data
        return len(data)

    def drain(self) -> bytes:
        chunk, self.held = bytes(self.held), bytearray()
        return chunk


def write_workbook(header: list[str], rows: Iterator[list[Any]], *, dated_columns: int) -> Iterator[bytes]:
    """ISO dates in the first `dated_columns` become dates. Rows past a full sheet go on to another."""
    pipe = _Pipe()
    sheets = 0
    waiting: list[list[Any]] = []
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        while waiting or not sheets:
            sheets += 1
            with archive.open(f"xl/worksheets/sheet{sheets}.xml", "w") as sheet:
                size = sheet.write(_SHEET_START.encode() + _row(1, header, 0))
                remaining, waiting = chain(waiting, rows), []
                for number, row in enumerate(remaining, 2):
                    if number > MAX_SHEET_ROWS or size > MAX_SHEET_BYTES:
                        waiting = [row]
                        break
                    size += sheet.write(_row(number, row, dated_columns))
                    if len(pipe.held) >= _CHUNK_BYTES:
                        yield pipe.drain()
                sheet.write(b"</sheetData></worksheet>")
        for name, content in _index(range(1, sheets + 1)).items():
            archive.writestr(name, _XML + content)
    yield pipe.drain()


def _row(number: int, row: list[Any], dated_columns: int) -> bytes:
    cells = [
        f'<c r="{_LETTERS[index]}{number}"{_content(value, index < dated_columns)}</c>'
        for index, value in enumerate(row)
        if value is not None and value != ""
    ]
    return f'<row r="{number}">{"".join(cells)}</row>'.encode()


def _content(value: Any, dated: bool) -> str:
    if isinstance(value, bool):
        return f' t="b"><v>{value:d}</v>'
    if (
        isfinite(value)
        if isinstance(value, float)
        else isinstance(value, int) and abs(value) < _EXACT_INTEGERS
    ):
        return f"><v>{value!r}</v>"
    text = jsonio.as_text(value)
    if dated and (days := _serial(text)):
        return f' s="{_TIME_STYLE if "T" in text else _DATE_STYLE}"><v>{days!r}</v>'
    # Excel counts UTF-16 units, and calls a workbook with a longer cell damaged.
    if (
        len(text) * 2 > MAX_CELL_CHARACTERS
        and len(units := text.encode("utf-16-le")) > MAX_CELL_CHARACTERS * 2
    ):
        text = units[: (MAX_CELL_CHARACTERS - len(_CUT)) * 2].decode("utf-16-le", "ignore") + _CUT
    style = f' s="{_TEXT_STYLE}"' if text[0] in "=+-@" else ""
    text = _SPECIAL.sub(lambda match: _ENTITIES.get(match[0]) or f"_x{ord(match[0]):04X}_", text)
    return f'{style} t="inlineStr"><is><t xml:space="preserve">{text}</t></is>'


def _serial(text: str) -> float | None:
    if not _ISO_DATE.fullmatch(text):
        return None
    try:
        days = (datetime.fromisoformat(text) - datetime(1899, 12, 30)) / timedelta(days=1)
    except ValueError:
        return None
    return days if days > 60 else None


def _index(sheets: range) -> dict[str, str]:
    """The parts that say what the workbook holds."""

    def links(targets: list[tuple[str, str]]) -> str:
        items = "".join(
            f'<Relationship Id="rId{number}" Type="{_LINKS}/{kind}" Target="{target}"/>'
            for number, (kind, target) in enumerate(targets, 1)
        )
        return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{items}</Relationships>'

    parts = [*(("worksheet", f"worksheets/sheet{sheet}.xml") for sheet in sheets), ("styles", "styles.xml")]
    types = "".join(
        f'<Override PartName="/xl/{path}" ContentType="{_TYPE}.{kind}+xml"/>'
        for kind, path in [*parts, ("sheet.main", "workbook.xml")]
    )
    names = "".join(
        f'<sheet name="Results{f" {sheet}" if sheet > 1 else ""}" sheetId="{sheet}" r:id="rId{sheet}"/>'
        for sheet in sheets
    )
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f"{types}</Types>",
        "_rels/.rels": links([("officeDocument", "xl/workbook.xml")]),
        "xl/workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_LINKS}">'
        f"<bookViews><workbookView/></bookViews><sheets>{names}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": links(parts),
        "xl/styles.xml": _STYLES,
    }

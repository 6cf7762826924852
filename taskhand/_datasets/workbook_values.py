"""What a workbook's cells stand for: shared strings, and numbers that their style makes dates or codes."""

import re
from array import array
from datetime import datetime, timedelta
from math import isfinite
from typing import IO, Any

from taskhand._core import jsonio
from taskhand._datasets.workbook_parts import Attributes, Parts, local_name

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|e[+-]', re.IGNORECASE)
_BUILT_IN_FORMATS = {
    **dict.fromkeys((*range(14, 18), 22, *range(27, 32), *range(34, 37), *range(50, 59)), "ymd"),
    **dict.fromkeys((*range(18, 22), 32, 33, 45, 46, 47), "hs"),
}


class SharedStrings:
    """The texts that cells refer to by number. They wait in a file, since they may not fit in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._ends = array("Q", [0])

    def load(self, parts: Parts, part: str) -> None:
        text: list[str] = []
        kept = 0
        phonetic = False

        def start(tag: str, _: Attributes) -> None:
            nonlocal phonetic
            del text[kept:]
            phonetic = phonetic or local_name(tag) == "rPh"

        def end(tag: str) -> None:
            nonlocal kept, phonetic
            tag = local_name(tag)
            if tag == "t" and not phonetic:
                kept = len(text)
            elif tag == "si":
                size = self._file.write(_unescaped("".join(text[:kept])).encode())
                self._ends.append(self._ends[-1] + size)
                kept, phonetic = 0, False

        for _ in parts.parse(part, start, end, text):
            pass

    def get(self, index: str) -> str:
        start, end = self._ends[int(index)], self._ends[int(index) + 1]
        self._file.seek(start)
        return self._file.read(end - start).decode()


class Values:
    def __init__(self, parts: Parts, styles: str | None, *, is_1904: bool) -> None:
        self._formats = _read_formats(parts, styles) if styles else {}
        self._is_1904 = is_1904

    def read(self, raw: str, cell: Attributes) -> Any:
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


def _read_formats(parts: Parts, part: str) -> dict[str, str]:
    """By style, the number formats that change what a value means: dates, times and leading zeros."""
    codes = dict(_BUILT_IN_FORMATS)
    styles: list[int] = []
    section = ""
    for tag, attributes in parts.elements(part):
        if tag in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
            section = tag
        elif (section, tag) == ("numFmts", "numFmt"):
            code = _FORMAT_LITERAL.sub("", attributes["formatCode"][:255]).lower().partition(";")[0]
            codes[int(attributes["numFmtId"])] = code if re.search("[ymdhs]|^00+$", code) else ""
        elif (section, tag) == ("cellXfs", "xf"):
            styles.append(int(attributes.get("numFmtId", 0)))
    return {str(style): codes[number] for style, number in enumerate(styles) if codes.get(number)}


def _unescaped(text: str) -> str:
    """xlsx writes a character that XML cannot hold as `_x000D_`."""
    if "_x" not in text:
        return text
    units = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return jsonio.clean_text(units.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))

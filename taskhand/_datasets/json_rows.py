"""JSON Lines and JSON arrays, read one value at a time."""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any, TextIO

from taskhand._core import jsonio
from taskhand._datasets import limits
from taskhand._datasets.source import Record, Source, unreadable

VALUE_COLUMN = "input"
"""The column of a row that is a bare value, such as a string."""

_BLOCK_CHARACTERS = 2**16
_FILLER = re.compile(r"(?:[\s\ufeff]++|(?://|```)[^\r\n]*+)*+")
"""White space, comment lines, and the code fence around text that was copied from a chat."""
_ARRAY = re.compile(r'\[\s*(?:[{\]]|//|$|"(?:[^"\\]|\\.)*+(?:"\s*[,\]]|$)|-?\d[\d.]*\s*,)')
_OBJECT = re.compile(r'\{\s*(?:["\'}]|$)')
# NaN is how Python and pandas write a missing value.
_DECODER = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else name)
_TOO_DEEP = f"it is nested more than {jsonio.MAX_DEPTH} levels deep"


def opens_array(head: str) -> bool:
    return bool(_ARRAY.match(head, _past_filler(head, 0)))


def opens_object(head: str) -> bool:
    return bool(_OBJECT.match(head, _past_filler(head, 0)))


def read_json(file: TextIO, head: str, *, array: bool) -> Source:
    """Rows are numbered by line in JSON Lines, and otherwise by their place in the file."""
    indented = re.compile(r"\{[ \t]*[\r\n]").match(head, _past_filler(head, 0))
    records = _items(_Cursor(file)) if array or indented else _lines(file)
    columns: list[str] = []

    def noting_columns() -> Iterator[Record]:
        seen: set[str] = set()
        for record in records:
            number, cells, _ = record
            if not seen.issuperset(cells):
                columns.extend(name for name in cells if name not in seen)
                seen.update(cells)
                if len(seen) > limits.MAX_COLUMNS:
                    raise limits.too_wide(number)
            yield record

    is_bare = head[_past_filler(head, 0) :].removeprefix("[").lstrip().startswith('"')
    return Source(columns, noting_columns(), has_bare_values=is_bare)


def _past_filler(text: str, position: int) -> int:
    filler = _FILLER.match(text, position)
    return filler.end() if filler else position


def _record(number: int, value: Any) -> Record:
    try:
        value = jsonio.clean(value)
    except ValueError:
        return number, {}, _TOO_DEEP
    if isinstance(value, dict):
        return number, value, None
    return (
        number,
        {VALUE_COLUMN: value},
        None if isinstance(value, str) else "it is not an object or a string",
    )


def _lines(file: TextIO) -> Iterator[Record]:
    for number, line in enumerate(iter(lambda: file.readline(limits.MAX_ROW_CHARACTERS + 1), ""), 1):
        if len(line) > limits.MAX_ROW_CHARACTERS:
            raise limits.too_long(number)
        if number > limits.MAX_ROW_NUMBER:
            raise limits.too_many_rows()
        text = line[_past_filler(line, 0) :].rstrip().removesuffix(",")
        if not text:
            continue
        try:
            yield _record(number, _DECODER.decode(text))
        except (ValueError, RecursionError) as error:
            yield number, {}, _fault(error)


def _fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(0, error.pos - 20) : error.pos + 20]
        return f"it is not valid JSON: {error.msg.removesuffix(' at')} near {near!r}"
    return _TOO_DEEP if isinstance(error, RecursionError) else "it holds a number with too many digits"


class _Cursor:
    """A window on the text that always holds the whole of the next row.

    Not ijson: its C parser alters half a surrogate pair, and can crash the process on a very long integer.
    """

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._position = 0

    def _extend(self, number: int) -> bool:
        rest = self._text[self._position :]
        more = self._file.read(max(_BLOCK_CHARACTERS, len(rest)))
        if more and len(rest) > limits.MAX_ROW_CHARACTERS:
            raise limits.too_long(number)
        self._text, self._position = rest + more, 0
        return bool(more)

    def peek(self, number: int) -> str:
        """The next character that means something; empty at the end."""
        # The margin keeps the window from ending inside a comment's or a fence's opening mark.
        while (start := _past_filler(self._text, self._position)) + 3 > len(self._text):
            if not self._extend(number):
                start = _past_filler(self._text, 0)
                break
        self._position = start
        return self._text[start : start + 1]

    def take(self, mark: str, number: int) -> bool:
        found = self.peek(number) == mark
        self._position += found
        return found

    def value(self, number: int) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except (ValueError, RecursionError) as error:
                is_cut = isinstance(error, json.JSONDecodeError) and (
                    error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                )
                if is_cut and self._extend(number):
                    continue
                raise unreadable(f"row {number}: {_fault(error)}") from None
            size = end - self._position
            if size > limits.MAX_ROW_CHARACTERS:
                raise limits.too_long(number)
            # A number at the window's edge may have more digits to come.
            if end > len(self._text) - 3 and self._extend(number):
                continue
            self._position += size
            return value


def _items(cursor: _Cursor) -> Iterator[Record]:
    """The items of an array, or values that simply follow one another, as jq writes them."""
    in_array = cursor.take("[", 1)
    for number in count(1):
        if in_array and cursor.take("]", number):
            if cursor.peek(number):
                raise unreadable(f"text follows the end of the JSON array, after row {number - 1}; remove it")
            return
        if not cursor.peek(number):
            if in_array:
                raise unreadable(f"the JSON array is cut off after row {number - 1}: it has no closing ]")
            return
        yield _record(number, cursor.value(number))
        if not cursor.take(",", number) and in_array and cursor.peek(number) not in ("]", ""):
            raise unreadable(f"row {number}: it is not valid JSON: a comma must follow it")

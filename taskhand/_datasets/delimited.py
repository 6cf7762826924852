"""CSV and TSV: finding the delimiter, and splitting text into rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TextIO

from taskhand._datasets import limits
from taskhand._datasets.options import ReadOptions
from taskhand._datasets.source import Line, Source, unreadable
from taskhand._datasets.table import names_found, read_table

_ONE_COLUMN = "\x1f"
_SAMPLE_CHARACTERS = 2**18
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?[\r\n]', re.IGNORECASE)


def read_delimited(file: TextIO, wanted: set[str], options: ReadOptions) -> Source:
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_CHARACTERS))
    sample = file.read(_SAMPLE_CHARACTERS)
    file.seek(0)
    hint = _EXCEL_HINT.match(sample)
    if hint:  # Excel does not show this line, so it has no row number
        sample = sample[len(file.readline()) :]
    delimiter = options.delimiter or (hint[1] if hint else "\t" if options.format == "tsv" else None)
    if delimiter is None:
        delimiter = max((_ONE_COLUMN, ",", "\t", ";", "|"), key=lambda mark: _fit(sample, mark, wanted))
    lines = _lines(file, delimiter, options.quoting, padded=_is_padded(_split(sample, delimiter)))
    return replace(read_table(lines, wanted, options, ragged=False), delimiter=delimiter)


def _split(sample: str, delimiter: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
    return list(islice((row for row in rows if "".join(row).strip()), limits.SAMPLE_ROWS))


def _fit(sample: str, delimiter: str, wanted: set[str]) -> tuple[int, int, int, int]:
    """How well a delimiter explains the sample: by the names it uncovers, then by the table's shape."""
    rows = _split(sample, delimiter)
    split = rows if delimiter == _ONE_COLUMN else [row for row in rows if len(row) > 1]
    if not split:
        return 0, 0, 0, 0
    names = max(names_found(row[: limits.MAX_COLUMNS], wanted) for row in split)
    if delimiter == _ONE_COLUMN:
        return names, 1, 0, 0
    width, count = Counter(map(len, split)).most_common(1)[0]
    if len(rows[0]) > 1:
        is_table = len(split) * 2 > len(rows)
    else:  # a title above a table, or a single column of sentences with commas in them
        start = next(index for index, row in enumerate(rows) if len(row) == width)
        is_prose = width < 4 and any(cell.startswith(" ") for cell in rows[start])
        is_table = count > 1 and count >= 0.7 * (len(rows) - start) and not is_prose
    return names, 2 if is_table else 0, count, width


def _is_padded(rows: list[list[str]]) -> bool:
    """Whether the header, too, has a space after each delimiter, which is then no part of a cell."""
    table = [row for row in rows if len(row) > 1][:2]
    return bool(table) and all(cell.startswith(" ") for cell in max(table, key=len)[1:])


def _lines(file: TextIO, delimiter: str, quoting: bool, *, padded: bool) -> Iterator[Line]:
    number = size = 0

    def bounded() -> Iterator[str]:
        nonlocal size
        while line := file.readline(limits.MAX_ROW_CHARACTERS + 1):
            size += len(line)
            if size > limits.MAX_ROW_CHARACTERS:
                raise limits.too_long(number + 1)
            yield line

    # Strict, or a stray quote would silently swallow the rows after it.
    rows = csv.reader(
        bounded(),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=padded,
        strict=True,
    )
    try:
        for number, cells in enumerate(rows, 1):
            size = 0
            if number > limits.MAX_ROW_NUMBER:
                raise limits.too_many_rows()
            if "".join(cells).strip():
                if len(cells) > limits.MAX_COLUMNS and any(cells[limits.MAX_COLUMNS :]):
                    raise limits.too_wide(number)
                yield number, cells[: limits.MAX_COLUMNS]
    except csv.Error:
        raise unreadable(
            f"row {number + 1}: a cell opens with a quotation mark but does not end with one; write a quote "
            'inside a quoted cell as "", or turn the option `quoting` off if quotes are plain text here'
        ) from None

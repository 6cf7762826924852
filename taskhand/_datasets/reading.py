"""Opening a batch file of any format as checked rows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

from taskhand._core.files.decoding import NotTextError, open_text
from taskhand._core.jsonio import JsonObject
from taskhand._datasets import limits
from taskhand._datasets.delimited import read_delimited
from taskhand._datasets.inputs import Converter, RowError, converter, require_column, wanted_names
from taskhand._datasets.json_rows import opens_array, opens_object, read_json
from taskhand._datasets.notation import Notation, decimal_shown
from taskhand._datasets.options import FileFormat, ReadOptions
from taskhand._datasets.source import Record, Source, name_key, quoted, unreadable
from taskhand.errors import TooLargeError

_HEAD_CHARACTERS = 2**16
_NUL_IN_FIRST_LINE = re.compile(r"[^\r\n]*[\r\n]?\0")
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "an old xls workbook, or one with a password",
    b"\x1f\x8b": "compressed with gzip",
    b"%PDF-": "a PDF",
    b"PAR1\x15": "Parquet",
    b"SQLite format 3\0": "a SQLite database",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
}


@dataclass(frozen=True, slots=True)
class Problem:
    row: int
    column: str | None
    message: str

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {quoted(self.column)}"
        return f"row {self.row}{column}: {self.message}"


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    """As the user sees it: a spreadsheet's row, a JSON Lines file's line, or an array's item from 1."""
    cells: JsonObject
    """The original cells by column name, as JSON values. A workbook's dates are ISO 8601 text."""
    input: Any
    """What the agent gets; `None` if there is a problem."""
    problem: Problem | None = None
    trials: Sequence[tuple[Any, Any]] = ()
    """In an eval, the input and the expected value of each run on this row."""


@dataclass(frozen=True)
class Dataset:
    format: FileFormat
    columns: list[str]
    """Complete only once `rows` is exhausted: a late row may bring a JSON key or an unnamed column."""
    rows: Iterator[Row]
    notes: list[str]
    """Sentences for the user on what was left out, such as a title or other sheets."""
    delimiter: str | None = None
    """If it is one that spreadsheets know."""
    decimal: str | None = None
    """If it was given, or the first rows show it."""


@contextmanager
def open_dataset(
    path: Path | str,
    schema: JsonObject | None = None,
    options: ReadOptions | None = None,
    *,
    name: str | None = None,
    withheld: Sequence[str] = (),
) -> Iterator[Dataset]:
    """Read a file once, inside the `with` block, as input for an agent with this schema.

    A bad row is a `Row` with a `problem`. A bad file raises `InvalidInputError` or `TooLargeError`, on
    opening or from the block. `name` matters only for JSON Lines of bare strings, which look like CSV.
    The `withheld` columns must be there, and are no part of any input.
    """
    path, options = Path(path), options or ReadOptions()
    if path.stat().st_size > limits.MAX_FILE_BYTES:
        raise TooLargeError(f"the file is larger than {limits.MAX_FILE_BYTES:,} bytes; split it")
    wanted = wanted_names(schema, options)
    with ExitStack() as stack:
        file_format, source = _open_source(path, name or path.name, wanted, options, stack)
        first, last = options.first_row or 1, options.last_row or limits.MAX_ROW_NUMBER
        records = takewhile(lambda record: record[0] <= last, (r for r in source.records if r[0] >= first))
        sample = list(islice(records, limits.SAMPLE_ROWS))
        if not sample:
            raise unreadable("the file has no rows of data")
        if not source.columns:
            raise unreadable(f"row {sample[0][0]}: {sample[0][2] or 'it is empty'}")
        if file_format == "jsonl" and options.format is None and len(sample) == 1:
            _refuse_wrapped_rows(sample[0][1], wanted)
        convert = _converter(schema, options, source, [cells for _, cells, _ in sample], withheld)
        rows = _rows(chain(sample, records), convert)
        if source.delimiter is None:
            yield Dataset(file_format, source.columns, rows, source.notes)
            return
        delimiter = source.delimiter if source.delimiter in ",;|\t" else None
        figures = filter(Notation().figure, (cell for _, cells, _ in sample for cell in cells.values()))
        decimal = options.decimal or decimal_shown(figures)
        yield Dataset(file_format, source.columns, rows, source.notes, delimiter, decimal)


def _converter(
    schema: JsonObject | None,
    options: ReadOptions,
    source: Source,
    sample: list[JsonObject],
    withheld: Sequence[str],
) -> Converter:
    if not withheld:
        return converter(schema, options, source, sample)
    for name in withheld:
        require_column(name, source.columns)
    keys = set(map(name_key, withheld))

    def rest(cells: JsonObject) -> JsonObject:
        return {name: cell for name, cell in cells.items() if name_key(name) not in keys}

    if not (columns := list(rest(dict.fromkeys(source.columns)))):
        raise unreadable("the file has only the expected values; add a column for the agent's input")
    convert = converter(schema, options, replace(source, columns=columns), list(map(rest, sample)))
    return lambda cells: convert(rest(cells))


def _open_source(
    path: Path, name: str, wanted: set[str], options: ReadOptions, stack: ExitStack
) -> tuple[FileFormat, Source]:
    binary = stack.enter_context(path.open("rb"))
    start = binary.peek(16)
    if options.format == "xlsx" or start.startswith(b"PK\x03\x04"):
        from taskhand._datasets.workbook import read_workbook

        return "xlsx", read_workbook(path, wanted, options, stack)
    for mark, kind in _OTHER_FILES.items():
        if start.startswith(mark) and options.format is None:
            raise unreadable(f"the file is {kind}; save it as CSV, TSV, JSON Lines, a JSON array or xlsx")
    file = stack.enter_context(open_text(binary, "the file", options.encoding))
    head = file.read(_HEAD_CHARACTERS)
    file.seek(0)
    if _NUL_IN_FIRST_LINE.match(head):  # as in UTF-16 with no byte order mark
        raise NotTextError("the file", "has a NUL character", 1, head[:40])
    if options.format not in ("csv", "tsv"):
        if opens_array(head):
            return "json", read_json(file, head, array=True)
        is_named = name.lower().endswith((".jsonl", ".ndjson")) and head.startswith('"')
        if options.format or opens_object(head) or is_named:
            return "jsonl", read_json(file, head, array=False)
    source = read_delimited(file, wanted, options)
    return "tsv" if source.delimiter == "\t" else "csv", source


def _refuse_wrapped_rows(cells: JsonObject, wanted: set[str]) -> None:
    for key, value in cells.items():
        if isinstance(value, list) and value and isinstance(value[0], dict) and name_key(key) not in wanted:
            raise unreadable(
                f"the file is one JSON object, with a list under {quoted(key)}; save that list on its own, "
                "or set the option `format` to jsonl to run the object as one row"
            )


def _rows(records: Iterator[Record], convert: Converter) -> Iterator[Row]:
    for count, (number, cells, fault) in enumerate(records):
        if count == limits.MAX_ROWS:
            raise limits.too_many_rows()
        try:
            if fault:
                raise RowError(None, fault)
            row = Row(number, cells, convert(cells))
        except RowError as error:
            row = Row(number, cells, None, Problem(number, error.column, error.message))
        yield row

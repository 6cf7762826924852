"""From a grid of cells to named rows: finding the header, and telling data from what surrounds it."""

import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import Any

from taskhand._core import jsonio
from taskhand._datasets.limits import SAMPLE_ROWS
from taskhand._datasets.options import ReadOptions
from taskhand._datasets.source import Line, Record, Source, is_blank, listed, name_key, quoted, unreadable

_FIGURE = re.compile(r"[-+$€£\s]*\d[\d\s.,:/%-]*|\d\d?[- ][A-Za-z]{3}[- ]\d{2,4}")
_ADDRESS = re.compile(r"[^\s@]+@\w[\w-]*\.\S+|https?://\S+")
_STATEMENT = re.compile(r"\w{4}[.!]\s*$|\b(I|[Mm]y)\b")
_TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum|summe|gesamt|totale|totaal)\s*:?\s*", re.IGNORECASE)
_CODE_FENCE = "```"


def read_table(lines: Iterator[Line], wanted: set[str], options: ReadOptions, *, ragged: bool) -> Source:
    """`wanted` holds the keys of the names to look for. A `ragged` table's rows may outrun its header."""
    if options.header_row:
        lines = dropwhile(lambda line: line[0] < (options.header_row or 0), lines)
    sample = list(islice(lines, SAMPLE_ROWS))
    if options.header_row and (not sample or sample[0][0] != options.header_row):
        raise unreadable(f"the option `header_row` is {options.header_row}, but that row is empty")
    if not sample:
        raise unreadable("the file is empty")
    notes = []
    if options.header_row == 0:
        header: list[Any] = [""] * max(len(cells) for _, cells in sample)
    else:
        start = 0 if options.header_row else _find_header(sample, wanted)
        if start:
            notes.append(f"Row {sample[start][0]} is the header; the rows above it are left out.")
        header, sample = sample[start][1], sample[start + 1 :]
    names = _Names(header, sample, wanted)
    units_row = sample[0][0] if options.first_row is None and _starts_with_units(sample) else None

    def record(number: int, cells: list[Any], fault: str | None = None) -> Record:
        if number == units_row:
            fault = (
                f"it looks like units, not data; set the option `first_row` to {number + 1} "
                f"to leave it out, or to {number} to run it"
            )
        elif not ragged and len(cells) > len(header) and _filled(cells[len(header) :]):
            fault = (
                f"it has {len(cells)} cells but the header has {len(header)}; put quotes around a cell "
                "that holds the delimiter, or set the option `delimiter` or `header_row`"
            )
        return number, names.label(cells), fault

    def records() -> Iterator[Record]:
        held: Line | None = None
        for line in chain(sample, lines):
            if held:
                yield record(*held)
            held = line
        if held and _filled(held[1]) != [_CODE_FENCE]:
            yield record(*held, _totals_fault(*held) if options.last_row is None else None)

    return Source(names.columns, records(), notes)


def names_found(cells: list[Any], wanted: set[str]) -> int:
    return len(wanted.intersection(map(name_key, cells))) if wanted else 0


class _Names:
    """A name for each position. One that the header leaves blank is a column only once it has a value."""

    def __init__(self, header: list[Any], sample: list[Line], wanted: set[str]) -> None:
        self.columns: list[str] = []
        self._positions: list[int] = []
        self._header = header
        self._wanted = wanted
        used = {index for _, cells in sample for index, cell in enumerate(cells) if not is_blank(cell)}
        for index in sorted(used | {index for index, cell in enumerate(header) if not is_blank(cell)}):
            self._add(index)

    def _add(self, index: int) -> None:
        cell = self._header[index] if index < len(self._header) else None
        name = base = f"column {index + 1}" if is_blank(cell) else jsonio.clean_text(jsonio.as_text(cell))
        if name in self.columns and name_key(name) in self._wanted:
            raise unreadable(f"two columns are named {quoted(name)}; rename the one that is not the input")
        copies = 1
        while name in self.columns:
            copies += 1
            name = f"{base} ({copies})"
        self.columns.append(name)
        self._positions.append(index)
        self._in_place = self._positions == list(range(len(self._positions)))

    def label(self, cells: list[Any]) -> dict[str, Any]:
        if self._in_place and len(cells) == len(self.columns):
            return dict(zip(self.columns, cells, strict=True))
        for index in sorted(set(range(len(cells))).difference(self._positions)):
            if not is_blank(cells[index]):
                self._add(index)
        return {
            name: cells[index] if index < len(cells) else ""
            for name, index in zip(self.columns, self._positions, strict=True)
        }


def _find_header(sample: list[Line], wanted: set[str]) -> int:
    widths = [len(_filled(cells)) for _, cells in sample]
    found = [names_found(cells, wanted) for _, cells in sample]

    def stands_apart(index: int) -> bool:
        return sample[index][0] > sample[index - 1][0] + 1

    named = max(range(len(sample)), key=lambda index: (found[index], widths[index] > 1))
    # One name alone may be a value that happens to spell it, with data above it.
    if found[named] > 1 or (
        found[named] and (max(widths[:named], default=0) < widths[named] or stands_apart(named))
    ):
        return named

    def is_wide(index: int) -> bool:
        cells = sample[index][1]
        unnamed_index_column = is_blank(cells[0]) and widths[index] == len(cells) - 1 == max(widths) - 1
        return widths[index] * 2 > max(widths) or unnamed_index_column

    start = next(index for index in range(len(sample)) if is_wide(index))
    number, cells = sample[start]
    for later in range(start + 1, min(len(sample) - 1, start + 10)):
        is_header_like = widths[later] == max(widths) and not any(map(_is_figure, sample[later][1]))
        if stands_apart(later) and is_header_like and max(widths[:later]) < widths[later]:
            if later == start + 1:  # a title with the delimiter in it
                return later
            raise _which_header(sample[start], sample[later])
    if start and widths[start - 1] > 1 and not stands_apart(start):
        raise _which_header(sample[start - 1], sample[start])
    if _looks_like_data(cells, [below for _, below in sample[start + 1 :]]):
        raise unreadable(
            f"row {number} ({listed(_filled(cells))}) looks like data, not column names; set the option "
            f"`header_row` to {number} if it is the header, or to 0 if the file has none"
        )
    return start


def _looks_like_data(cells: list[Any], rows_below: list[list[Any]]) -> bool:
    alike = [row for row in rows_below if _is_alike(cells, row)]
    if any(map(_is_value, cells)):
        return bool(alike)
    if not alike or len(alike) < len(rows_below):  # text above a column of values names it
        return False
    return any(
        (index > 0 and cell == other) or _are_both_messages(str(cell), str(other))
        for row in alike
        if row != cells
        for index, (cell, other) in enumerate(zip(cells, row, strict=False))
        if not is_blank(cell)
    )


def _are_both_messages(first: str, below: str) -> bool:
    """A long name, or a survey's question above its answers, is no message."""
    if min(len(first.split(maxsplit=2)), len(below.split(maxsplit=2))) < 3:
        return False
    return below.rstrip().endswith("?") if first.rstrip().endswith("?") else bool(_STATEMENT.search(first))


def _is_alike(cells: list[Any], others: list[Any]) -> bool:
    """Whether two rows have their values in the same columns. An empty cell could be either."""
    pairs = [pair for pair in zip(cells, others, strict=False) if not any(map(is_blank, pair))]
    return bool(pairs) and all(_is_value(cell) == _is_value(other) for cell, other in pairs)


def _which_header(first: Line, second: Line) -> Exception:
    return unreadable(
        f"the column names may be in row {first[0]} ({listed(_filled(first[1]))}) or in row {second[0]} "
        f"({listed(_filled(second[1]))}); set the option `header_row`"
    )


def _starts_with_units(sample: list[Line]) -> bool:
    """Whether the first row holds nothing but short labels, each above a column of figures."""
    if len(sample) < 3 or len(_filled(sample[0][1])) >= len(_filled(sample[1][1])):
        return False
    return all(
        len(str(cell)) <= 12
        and not _is_figure(cell)
        and all(index < len(cells) and _is_figure(cells[index]) for _, cells in sample[1:3])
        for index, cell in enumerate(sample[0][1])
        if not is_blank(cell)
    )


def _totals_fault(number: int, cells: list[Any]) -> str | None:
    label, *rest = _filled(cells)
    if not (_TOTAL.fullmatch(str(label)) and rest and all(map(_is_figure, rest))):
        return None
    return (
        f"it looks like totals, not data; set the option `last_row` to {number - 1} "
        f"to leave it out, or to {number} to run it"
    )


def _filled(cells: list[Any]) -> list[Any]:
    return [cell for cell in cells if not is_blank(cell)]


def _is_value(cell: Any) -> bool:
    """Whether it is of a kind that hardly ever names a column."""
    return _is_figure(cell) or bool(_ADDRESS.fullmatch(cell))


def _is_figure(cell: Any) -> bool:
    return isinstance(cell, int | float) or bool(_FIGURE.fullmatch(cell))

"""How a row's cells become an agent's input."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeAlias

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._core.spelling import did_you_mean
from taskhand._core.validation import coerce_input, violation
from taskhand._datasets.fields import ANNOTATIONS, Field, alternatives, sole_branch
from taskhand._datasets.json_rows import VALUE_COLUMN
from taskhand._datasets.notation import Notation, date_order_shown, decimal_shown
from taskhand._datasets.options import ReadOptions
from taskhand._datasets.source import Source, is_blank, listed, name_key, quoted, unreadable
from taskhand.errors import InvalidInputError

Converter: TypeAlias = Callable[[JsonObject], Any]

_CHECKED_BY_FIELD = ANNOTATIONS | {"type", "properties", "required", "additionalProperties", "definitions"}


class RowError(Exception):
    def __init__(self, column: str | None, message: str) -> None:
        self.column = column
        self.message = message


def wanted_names(schema: JsonObject | None, options: ReadOptions) -> set[str]:
    """The keys of the column names to look for."""
    if options.column is not None:
        return {name_key(options.column)}
    return {name_key(name) for name in _properties(schema)}


def converter(
    schema: JsonObject | None, options: ReadOptions, source: Source, sample: list[JsonObject]
) -> Converter:
    """A function from cells to input that raises `RowError`. Refuses a file that lacks a needed column."""
    if options.column is not None:
        require_column(options.column, source.columns)
        return _one_column(schema, options.column)
    if source.has_bare_values:
        return _one_column(schema, VALUE_COLUMN, or_row=True)
    if schema is None:
        return _whole_row
    if _properties(schema):
        return _Typed(schema, options, source, sample)
    if any(branch.get("type", "object") == "object" for branch in alternatives(schema, schema)):
        return lambda cells: _coerced(schema, _whole_row(cells), None)
    if len(source.columns) > 1:
        raise unreadable(
            f"the agent takes one value; set the option `column` to one of {listed(source.columns)}"
        )
    return _one_column(schema, source.columns[0])


def _properties(schema: JsonObject | None) -> JsonObject:
    root = sole_branch(schema)
    properties: JsonObject = root.get("properties", {})
    return properties | {name: {} for name in root.get("required", ()) if name not in properties}


def find_column(name: str, columns: Iterable[str]) -> str | None:
    key = name_key(name)
    matches = [column for column in columns if name_key(column) == key]
    if name in matches:
        return name
    if len(matches) > 1:
        raise unreadable(f"the columns {listed(matches)} could each be {quoted(name)}; rename all but one")
    return matches[0] if matches else None


def require_column(name: str, columns: list[str]) -> None:
    if find_column(name, columns) is None:
        raise unreadable(
            f"the file has no column {quoted(name)}; its columns are {listed(columns)}."
            + did_you_mean(name, columns)
        )


def _whole_row(cells: JsonObject) -> JsonObject:
    if not cells:
        raise RowError(None, "it is empty")
    return {
        name: jsonio.clean_text(cell) if isinstance(cell, str) and "\0" in cell else cell
        for name, cell in cells.items()
    }


def _coerced(schema: JsonObject | None, value: Any, column: str | None) -> Any:
    try:
        return coerce_input(schema, value)
    except InvalidInputError as error:
        raise RowError(column, error.message) from None


def _one_column(schema: JsonObject | None, name: str, *, or_row: bool = False) -> Converter:
    def convert(cells: JsonObject) -> Any:
        if or_row and list(cells) != [name]:
            return _coerced(schema, _whole_row(cells), None)
        column = name if name in cells else find_column(name, cells)
        if column is None or is_blank(cells[column]):
            raise RowError(column or name, "it is empty")
        return _coerced(schema, jsonio.clean_text(jsonio.as_text(cells[column])), column)

    return convert


class _Typed:
    """Fills each field of the schema from the column of its name."""

    def __init__(self, schema: JsonObject, options: ReadOptions, source: Source, sample: list[JsonObject]):
        root = sole_branch(schema)
        self._fields = [
            Field(schema, name, rules, required=name in root.get("required", ()))
            for name, rules in _properties(schema).items()
        ]
        self._whole_schema = schema if root.keys() - _CHECKED_BY_FIELD else None
        # In JSON each row has keys of its own.
        self._plan = lru_cache(maxsize=64)(self._match)
        self._check_columns(source.columns)

        def texts(*kinds: str) -> list[str]:
            return [
                cells[column]
                for cells in sample
                for field, column in self._plan(tuple(cells))
                if column and isinstance(cells[column], str) and any(kind in field.kinds for kind in kinds)
            ]

        notation = Notation(
            decimal=options.decimal or decimal_shown(texts("integer", "number")),
            date_order=options.date_order or date_order_shown(texts("date", "date-time")),
            # Semicolons are what a spreadsheet writes where the decimal mark is a comma.
            point_is_usual=source.delimiter != ";",
        )
        for field in self._fields:
            field.notation = notation

    def _match(self, columns: tuple[str, ...]) -> list[tuple[Field, str | None]]:
        names = {field.name for field in self._fields}
        spare = [column for column in columns if column not in names]
        return [
            (field, field.name if field.name in columns else find_column(field.name, spare))
            for field in self._fields
        ]

    def _check_columns(self, columns: list[str]) -> None:
        keys = set(map(name_key, columns))
        absent = [field for field in self._fields if name_key(field.name) not in keys]
        missing = [field.name for field in absent if field.required]
        if missing or len(absent) == len(self._fields):
            need = "needs" if missing else "takes"
            raise unreadable(
                f"the agent {need} the column{'' if len(missing or absent) == 1 else 's'} "
                f"{listed(missing or [field.name for field in absent])}, but the file's columns are "
                f"{listed(columns)}; rename a column, or set the option `column`, `header_row` or `delimiter`"
            )

    def __call__(self, cells: JsonObject) -> JsonObject:
        value = {}
        empty = None
        has_content = False
        for field, column in self._plan(tuple(cells)):
            cell = None if column is None else cells[column]
            if not is_blank(cell):
                has_content = True
                try:
                    value[field.name] = field.value(cell)
                except ValueError as error:
                    raise RowError(column, str(error)) from None
                continue
            empty = empty or column
            if field.required:
                value[field.name] = _empty_value(field, column, cell)
            elif cell is None and column and field.nullable:
                value[field.name] = None
        if not has_content:
            raise RowError(empty, "it is empty")
        if self._whole_schema and (fault := violation(self._whole_schema, value)):
            raise RowError(None, fault)
        return value


def _empty_value(field: Field, column: str | None, cell: str | None) -> Any:
    if column is None:
        raise RowError(field.name, "it is missing")
    if field.nullable:
        return None
    try:
        if cell is not None and "string" in field.kinds:
            return field.value(cell)
    except ValueError:
        pass
    raise RowError(column, "it is empty")

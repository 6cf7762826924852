"""An eval's file: each row as every variant's input, and apart from that the values that are expected."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from taskhand._core import jsonio
from taskhand._core.evals.plan import MAX_TRIALS, Expectation, Plan
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec
from taskhand._core.spelling import did_you_mean
from taskhand._datasets.fields import Field, alternatives, sole_branch
from taskhand._datasets.inputs import RowError, find_column
from taskhand._datasets.notation import Notation
from taskhand._datasets.options import ReadOptions
from taskhand._datasets.reading import Dataset, Problem, Row, open_dataset
from taskhand._datasets.results import output_fields, output_schema_of
from taskhand._datasets.source import is_blank, listed, name_key, quoted, unreadable
from taskhand.errors import InvalidInputError, TooLargeError


def expectation(given: str, spec: AgentSpec, options: ReadOptions, *, exact: bool) -> Expectation:
    """From `COLUMN` or `COLUMN:FIELD`. An exact match takes the column's namesake, or the only field."""
    column, colon, field = given.rpartition(":")
    column, field = (column, field) if colon else (given, "")
    needed = [options.column] if options.column else (spec.input_schema or {}).get("required", ())
    if name_key(column) in map(name_key, needed):
        raise InvalidInputError(
            f'The agent "{spec.name}" would take {quoted(column)} as input, and so see what is expected of '
            "it. Keep the expected values in a column of their own."
        )
    fields = output_fields(output_schema_of(spec))
    if field and fields and not {field, field.partition(".")[0]} & set(fields):
        raise InvalidInputError(
            f'The output of "{spec.name}" has no field {quoted(field)}; it has {listed(fields)}.'
            + did_you_mean(field, fields)
        )
    if exact and not field:
        field = find_column(column, fields) or (fields[0] if len(fields) == 1 else "")
    return Expectation(column=column, field=field or None)


@contextmanager
def open_trials(
    path: Path, options: ReadOptions, *, name: str | None, plan: Plan, specs: Sequence[AgentSpec]
) -> Iterator[Dataset]:
    """As `open_dataset`, with each row's `trials`. A row is bad if it does not fit every variant."""
    withheld = [one.column for one in plan.variants[0].expect]
    schemas = {jsonio.dumps(spec.input_schema): spec.input_schema for spec in specs}
    reading_of = [list(schemas).index(jsonio.dumps(spec.input_schema)) for spec in specs]
    expected = [
        [_Expected(one, spec, options, exact=plan.matches_exactly) for one in variant.expect]
        for variant, spec in zip(plan.variants, specs, strict=True)
    ]

    def trials(readings: Sequence[Row]) -> Row:
        first = readings[0]
        problem = next((one.problem for one in readings if one.problem), None)
        if problem is None:
            try:
                values = [_values(first.cells, of_variant) for of_variant in expected]
            except RowError as error:
                problem = Problem(first.number, error.column, error.message)
            else:
                inputs = [readings[index].input for index in reading_of]
                return replace(first, trials=list(zip(inputs, values, strict=True)) * plan.repeat)
        return replace(first, problem=problem, trials=[(None, None)] * plan.trials_per_row)

    def rows(datasets: Sequence[Dataset]) -> Iterator[Row]:
        for count, readings in enumerate(zip_longest(*(one.rows for one in datasets)), 1):
            if len({one and one.number for one in readings}) > 1:
                raise unreadable("the agents' inputs suggest different headers; set the option `header_row`")
            if count * plan.trials_per_row > MAX_TRIALS:
                raise TooLargeError(
                    f"an eval may have {MAX_TRIALS:,} runs of a variant on a row; use fewer rows or repeats"
                )
            yield trials(readings)

    with ExitStack() as stack:
        datasets = [
            stack.enter_context(open_dataset(path, schema, options, name=name, withheld=withheld))
            for schema in schemas.values()
        ]
        yield replace(datasets[0], rows=rows(datasets))


def _values(cells: JsonObject, expected: Sequence["_Expected"]) -> Any:
    columns = [find_column(one.column, cells) for one in expected]
    found = [cells[column] if column else "" for column in columns]
    if expected and all(cell is not None and is_blank(cell) for cell in found):
        raise RowError(columns[0] or expected[0].column, "it has no expected value")
    values = {one.column: one.value(cell) for one, cell in zip(expected, found, strict=True)}
    return values if len(values) > 1 else next(iter(values.values()), None)


class _Expected:
    """For an exact match, a cell is read as the type that the agent gives: "1.234,5" or "yes", say."""

    def __init__(self, one: Expectation, spec: AgentSpec, options: ReadOptions, *, exact: bool) -> None:
        self.column, self._agent = one.column, spec.name
        schema = output_schema_of(spec) if exact else None
        self._of_fields = output_fields(schema) if one.field is None else []
        self._field = None
        rules = schema if one.field is None else sole_branch(schema).get("properties", {}).get(one.field)
        if schema and rules:
            # Only the type counts: an expected value that the agent cannot give is a miss, not a bad row.
            types = [
                {key: branch[key] for key in ("type", "format") if key in branch}
                for branch in alternatives(schema, rules)
            ]
            field = Field({}, one.column, {"anyOf": types}, required=True)
            field.notation = Notation(decimal=options.decimal, date_order=options.date_order)
            if field.kinds and set(field.kinds) <= {"number", "integer", "boolean", "date"}:
                self._field = field

    def value(self, cell: Any) -> Any:
        if is_blank(cell):
            return None
        if self._of_fields and not jsonio.as_text(cell).lstrip().startswith("{"):
            raise InvalidInputError(
                f'The output of "{self._agent}" has the fields {listed(self._of_fields)}. Say which to '
                f"compare, as in {self.column}:{self._of_fields[0]}."
            )
        try:
            return self._field.value(cell) if self._field else jsonio.clean(cell)
        except ValueError as error:
            raise RowError(self.column, str(error)) from None

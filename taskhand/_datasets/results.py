"""A batch's results as a stream of CSV, JSON Lines or xlsx."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from types import SimpleNamespace
from typing import Any, Literal, TypeAlias

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec
from taskhand._datasets.fields import alternatives
from taskhand._datasets.notation import Notation

ResultFormat: TypeAlias = Literal["csv", "jsonl", "xlsx"]

MEDIA_TYPES: dict[ResultFormat, str] = {
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/x-ndjson",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

_CHUNK_BYTES = 2**16
_JOB_COLUMNS = ("job.status", "job.error", "job.cost_usd", "job.id")
_TRIAL_KEYS = ("variant", "label", "repeat", "score", "reason", "judge_cost_usd")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_PLAIN_NUMBER = re.compile(r"\s*-[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?%?\s*")


@dataclass(frozen=True, slots=True)
class Result:
    cells: JsonObject
    input: Any
    status: str
    output: Any = None
    error: JsonObject | None = None
    """`{code, message}`"""
    cost_usd: float | None = None
    job_id: str | None = None
    number: int | None = None
    """The row's number in the original file."""
    trial: JsonObject = field(default_factory=dict)
    """In an eval, by the names in `_TRIAL_KEYS`."""

    def as_json(self) -> JsonObject:
        return {
            "input": self.input,
            "status": self.status,
            "output": self.output,
            "error": self.error,
            "cost_usd": self.cost_usd,
            "job_id": self.job_id,
            "row": self.number,
            "cells": self.cells,
            **self.trial,
        }


def output_schema_of(spec: AgentSpec) -> JsonObject | None:
    """With chunks or a handoff, the schema describes only a part of the work, and not the job's output."""
    return None if spec.chunking or spec.handoff else spec.output_schema


def write_results(
    file_format: ResultFormat,
    columns: Sequence[str],
    output_schema: JsonObject | None,
    results: Iterable[Result],
    *,
    source_format: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    is_eval: bool = False,
) -> Iterator[bytes]:
    """Chunks of the file, made as `results` is read.

    `source_format`, `delimiter` and `decimal` are the original file's. A CSV is written the same way, and in
    a workbook the original numbers, and a workbook's dates, are numbers and dates.
    """
    if file_format == "jsonl":
        return _chunked(jsonio.dump_bytes(result.as_json()) + b"\n" for result in results)
    fields = output_fields(output_schema)
    keys = _TRIAL_KEYS if is_eval else ()
    header = _header(columns, fields, keys)
    rows = ([*_row(columns, fields, result), *map(result.trial.get, keys)] for result in results)
    if file_format == "csv":
        # A spreadsheet that expects semicolons would take 1.5 for the first of May.
        has_comma = delimiter not in (None, ",") and (decimal == "comma" if decimal else delimiter == ";")
        return _chunked(_csv(chain([header], rows), delimiter or ",", "," if has_comma else "."))
    from taskhand._datasets.workbook_writer import Original, write_workbook

    notation = Notation(decimal, point_is_usual=delimiter != ";") if source_format in ("csv", "tsv") else None
    original = Original(len(columns), has_dates=source_format == "xlsx", notation=notation)
    return write_workbook(header, rows, original)


def output_fields(schema: JsonObject | None) -> list[str]:
    """The fields that get a column each; none unless columns can hold the whole output."""
    branches = list(alternatives(schema, schema)) if schema else []
    if any(not branch.get("properties") or branch.get("additionalProperties") for branch in branches):
        return []
    return list(dict.fromkeys(name for branch in branches for name in branch["properties"]))


def _header(columns: Sequence[str], fields: list[str], trial_keys: Sequence[str]) -> list[str]:
    added = [*([f"output.{name}" for name in fields] or ["output"]), *_JOB_COLUMNS]
    added += [f"eval.{key}" for key in trial_keys]
    taken = {name.strip().casefold() for name in columns}
    suffixes = chain([""], (f".{run}" for run in count(2)))
    suffix = next(end for end in suffixes if taken.isdisjoint((name + end).casefold() for name in added))
    return [*columns, *(name + suffix for name in added)]


def _row(columns: Sequence[str], fields: list[str], result: Result) -> list[Any]:
    output, error = result.output, result.error
    if fields and isinstance(output, dict):
        outputs = [output.get(name) for name in fields]
    else:  # after a handoff the output may have another shape than the schema's
        outputs = [output, *[None] * (len(fields) - 1)]
    message = ": ".join(str(error[key]) for key in ("code", "message") if error.get(key)) if error else None
    return [*map(result.cells.get, columns), *outputs, result.status, message, result.cost_usd, result.job_id]


def _chunked(lines: Iterable[bytes]) -> Iterator[bytes]:
    chunk = bytearray()
    for line in lines:
        chunk += line
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    if chunk:
        yield bytes(chunk)


def _csv(rows: Iterable[list[Any]], delimiter: str, decimal_mark: str) -> Iterator[bytes]:
    yield codecs.BOM_UTF8  # without it Excel reads UTF-8 as the local code page
    writer = csv.writer(SimpleNamespace(write=str.encode), delimiter=delimiter)
    for row in rows:  # `writerow` gives what `write` gives
        yield writer.writerow(_csv_text(cell, decimal_mark) for cell in row)


def _csv_text(cell: Any, decimal_mark: str) -> str:
    if isinstance(cell, float):
        return jsonio.dumps(cell).replace(".", decimal_mark)
    if not isinstance(cell, str):
        return "" if cell is None else jsonio.dumps(cell)
    return f"'{cell}" if _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell) else cell

"""Batch files, as streams: rows in from CSV, TSV, JSON and xlsx, and results out again."""

from taskhand._datasets.expected import expectation, open_trials
from taskhand._datasets.limits import MAX_FILE_BYTES, MAX_ROWS
from taskhand._datasets.options import ReadOptions
from taskhand._datasets.reading import Dataset, Problem, Row, open_dataset
from taskhand._datasets.results import (
    MEDIA_TYPES,
    Result,
    ResultFormat,
    output_schema_of,
    write_results,
)

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_ROWS",
    "MEDIA_TYPES",
    "Dataset",
    "Problem",
    "ReadOptions",
    "Result",
    "ResultFormat",
    "Row",
    "expectation",
    "open_dataset",
    "open_trials",
    "output_schema_of",
    "write_results",
]

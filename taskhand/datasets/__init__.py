"""Batch files, as streams: rows in from CSV, TSV, JSON and xlsx, and results out again."""

from taskhand.datasets.limits import MAX_FILE_BYTES, MAX_ROWS
from taskhand.datasets.options import ReadOptions
from taskhand.datasets.reading import Dataset, Problem, Row, open_dataset
from taskhand.datasets.results import MEDIA_TYPES, Result, ResultFormat, write_results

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
    "open_dataset",
    "write_results",
]
